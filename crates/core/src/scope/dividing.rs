//! Where a limiter meets the [`Division`] of an origin into its budgets.

use super::Division;
use super::division::{Denial, LONG_WAIT, Outcome, Reading, Trial};
use super::{Answer, Providers};
use crate::classify::Signal;
use crate::content::Labels;
use crate::gate::Admission;
use crate::ids::{CallId, ScopeId};
use crate::protocol::{Failure, FailureCode, Lane, Obstacle};
use crate::schedule::{Call, Scheduler, Terms};
use crate::time::{Millis, before_rounding};

impl Providers {
    /// The scope for the next attempt of a call on these terms.
    #[inline]
    pub(super) fn scope_for(&mut self, terms: &Terms) -> ScopeId {
        let (home, Some(labels)) = (terms.home.scope, &terms.labels) else {
            return terms.home.scope;
        };
        let part = self.part(home, labels);
        if part != home && self.scopes[part].name.is_empty() {
            let mut name = self.scopes[home].name.clone();
            if !terms.model.is_empty() && self.division(home).is_by_model() {
                name = name + "/" + &terms.model;
            }
            self.scopes[part].name = name;
        }
        part
    }

    fn part(&mut self, home: ScopeId, labels: &Labels) -> ScopeId {
        let origin = &self.scopes[home];
        let Some(key) = origin.division.as_ref().and_then(|it| it.key_for(origin.key, labels))
        else {
            return home;
        };
        let part = self.scopes.find_or_add(self.now, key);
        self.scopes.set_host(part, home);
        part
    }

    /// Moves the waiting calls of `home` that now belong in another scope.
    pub(super) fn reroute(&mut self, calls: &mut Scheduler, home: ScopeId) {
        for id in calls.find(&|it| it.terms.home.scope == home && it.phase().is_waiting()) {
            let (old, scope) = (calls[id].scope(), self.scope_for(&calls[id].terms));
            if scope != old {
                self.scopes.retain(scope);
                self.scopes.release(old);
                calls.transfer(id, self.scopes.address(scope));
            }
        }
    }

    /// Comes before the scope hears of a request's answer. False if that is another part's news.
    pub(super) fn divide_by_answer(
        &mut self,
        calls: &mut Scheduler,
        id: CallId,
        answer: &Answer,
    ) -> bool {
        let Some(labels) = calls[id].terms.labels else { return true };
        let (route, scope) = (calls[id].terms.clone(), calls[id].scope());
        let (sent_at, heard_at) = (calls[id].ticket.sent_at, self.now);
        let division = self.division(route.home.scope);
        let is_moved = answer.resource != 0 && division.on_resource(&labels, answer.resource);
        let reading = || Reading { labels, scope, sent_at, limits: answer.published.into() };
        let is_divided = !answer.published.is_empty() && division.on_published(reading());
        division.latest = labels;
        // A budget that is spent holds its scope with no refusal.
        let spent = answer.published.iter().find(|it| it.remaining < 1.0);
        if let Some(shut_for) = spent.and_then(|it| Some(it.reset? - it.reset_error))
            && shut_for > LONG_WAIT
            && answer.verdict.signal == Signal::Served
        {
            let shut_until = sent_at + shut_for;
            division.denial = Some(Denial { labels, scope, sent_at, heard_at, shut_until });
            self.try_dividing(calls, route.home.scope, None, false);
        }
        if is_moved || is_divided {
            self.reroute(calls, route.home.scope);
        }
        // A probe that is refused may have met the origin's limit, and its scope must not learn that.
        match calls[id].visit.is_probe {
            true => answer.verdict.signal != Signal::Refused,
            false => self.scope_for(&route) == scope,
        }
    }

    /// Comes after the scope has heard how a request's attempt ended.
    pub(super) fn learn_of_parts(
        &mut self,
        calls: &mut Scheduler,
        id: CallId,
        signal: Signal,
        hint: Option<Millis>,
    ) {
        let (now, call) = (self.now, &mut calls[id]);
        let (home, scope, sent_at) = (call.terms.home.scope, call.scope(), call.ticket.sent_at);
        let Some(labels) = call.terms.labels else { return };
        let was_probe = std::mem::take(&mut call.visit.is_probe);
        let division = self.division(home);
        if let Some(trial) = division.trial.as_mut().filter(|_| was_probe) {
            trial.on_answer(signal == Signal::Served);
            self.conclude_trial(calls, home);
        } else if signal == Signal::Refused {
            let shut_until = sent_at + hint.map_or(0.0, before_rounding);
            if division.on_refusal(Denial { labels, scope, sent_at, heard_at: now, shut_until }) {
                self.reroute(calls, home);
            } else if division.denial.is_some_and(|first| first.heard_at == now) {
                self.try_dividing(calls, home, None, false);
            }
        }
    }

    /// Comes before a stop fails the scope's calls, as it may not hold for them all.
    pub(super) fn spare_other_parts(
        &mut self,
        calls: &mut Scheduler,
        scope: ScopeId,
        stop: Failure,
    ) {
        use FailureCode::{Quota, Unauthorized, WaitTooLong};
        let (now, home) = (self.now, self.origin_of(scope));
        let Some(division) = self.scopes[home].division.as_deref() else { return };
        let (labels, is_for_part) =
            (division.latest, matches!(stop.code, Quota | Unauthorized | WaitTooLong));
        if let Some(shut_until) = stop.retry_at.filter(|_| is_for_part)
            && self.part(home, &labels) == scope
        {
            let denial = Denial { labels, scope, sent_at: now, heard_at: now, shut_until };
            self.division(home).denial = Some(denial);
            self.try_dividing(calls, home, None, true);
        }
    }

    /// A request of another part that comes while the origin is shut is as good as one that waited.
    #[inline]
    pub fn on_request_submitted(&mut self, calls: &mut Scheduler, id: CallId) {
        let Some(labels) = calls[id].terms.labels else { return };
        let route = calls[id].terms.clone();
        let (now, has_store) = (self.now, self.fleet.is_some());
        let division = &mut self.scopes[route.home.scope].division;
        let division = division.get_or_insert_with(|| Division::new(labels, has_store).into());
        division.on_arrival(labels);
        if let Some(denial) = division.denial.filter(|it| now < it.shut_until) {
            self.conclude_trial(calls, route.home.scope);
            let is_stop = self.scopes.get(denial.scope).is_some_and(|it| it.stop(now).is_some());
            self.try_dividing(calls, route.home.scope, Some(labels), is_stop);
        }
    }

    /// The trial that the call would be a probe of, if there is one.
    #[inline]
    pub(super) fn trial_for(&mut self, call: &Call) -> Option<&mut Trial> {
        let route = &call.terms;
        let labels = route.labels.as_ref()?;
        self.scopes[route.home.scope]
            .division
            .as_mut()?
            .trial
            .as_mut()
            .filter(|it| it.is_about(labels))
    }

    #[inline]
    pub(super) fn wait_for_trial(&mut self, call: &Call) -> Admission {
        let now = self.now;
        match self.trial_for(call) {
            Some(it) if !it.has_room(now) => Admission::after_a_call(Obstacle::Throttled, it.due()),
            _ => Admission::Start,
        }
    }

    /// Says whether there was a trial, and it has ended.
    pub(super) fn conclude_trial(&mut self, calls: &mut Scheduler, home: ScopeId) -> bool {
        let (now, origin) = (self.now, &mut self.scopes[home]);
        let Some(outcome) = origin.division.as_mut().and_then(|it| it.conclude(now)) else {
            return false;
        };
        let lesson = origin.gates.pace[Lane::Request].pacer.hunch();
        for guest in origin.guests.clone() {
            calls.note_change(guest);
            // The calls that have been waiting would otherwise all go at once.
            let pacer = &mut self.scopes[guest].gates.pace[Lane::Request].pacer;
            if let Some(lesson) = lesson.filter(|_| outcome == Outcome::Apart && pacer.is_free()) {
                pacer.adopt(lesson);
            }
        }
        if outcome == Outcome::Shared {
            self.reroute(calls, home);
        }
        true
    }

    /// Begins a trial if there are calls to try with: those that wait, or one that is `arriving`.
    fn try_dividing(
        &mut self,
        calls: &mut Scheduler,
        home: ScopeId,
        arriving: Option<Labels>,
        is_stop: bool,
    ) {
        let now = self.now;
        let division = self.division(home);
        let aspects = division.worth_trying(now, is_stop);
        let Some(denial) = division.denial.filter(|_| !aspects.is_empty()) else { return };
        let Some(refused) = self.scopes.get(denial.scope) else { return };
        let rate = refused.gates.pace[Lane::Request].pacer.recent_rate(now);
        for aspect in aspects {
            let trial = Trial::new(now, aspect, &denial, rate);
            let can_probe = |call: &&Call| {
                call.scope() == denial.scope
                    && call.phase().is_waiting()
                    && (is_stop || call.attempts.tries() == 0)
                    && call.terms.labels.is_some_and(|labels| trial.is_about(&labels))
            };
            let waiting = calls.iter().map(|(_, call)| call).filter(can_probe);
            let has_enough = || waiting.count() >= trial.needed as usize;
            let is_worth_it = arriving.map_or_else(has_enough, |labels| trial.is_about(&labels));
            if is_worth_it {
                self.division(home).begin(trial);
                let heir = self.part(home, &denial.labels);
                self.inherit_hold(heir, denial.scope);
                return self.reroute(calls, home);
            }
        }
        if arriving.is_none() && now >= denial.shut_until {
            self.division(home).put_off(now);
        }
    }

    /// With a store, the part that was refused has to move too.
    fn inherit_hold(&mut self, heir: ScopeId, from: ScopeId) {
        let (until, stop) =
            (self.scopes[from].gates.pause.until(), self.scopes[from].stop(self.now));
        self.scopes[heir].gates.pause.extend(until);
        stop.into_iter().for_each(|stop| _ = self.scopes[heir].on_stop(self.now, stop));
    }

    /// The scope that has the division which `scope` is a part of.
    fn origin_of(&self, scope: ScopeId) -> ScopeId {
        let is_origin = self.scopes[scope].division.is_some();
        self.scopes[scope].host.filter(|_| !is_origin).unwrap_or(scope)
    }

    fn division(&mut self, home: ScopeId) -> &mut Division {
        self.scopes[home].division.as_mut().expect("an origin that has had a request")
    }
}
