//! Where a limiter meets the [`Division`] of an origin into its budgets.

use super::{Answer, Limiter};
use crate::classify::Signal;
use crate::content::Labels;
use crate::gate::Admission;
use crate::ids::{CallId, ScopeId};
use crate::protocol::{Failure, FailureCode, Lane, Obstacle};
use crate::schedule::Call;
use crate::scope::division::{Denial, LONG_WAIT, Outcome, Reading, Trial};
use crate::scope::{Division, Route};
use crate::time::{Millis, before_rounding};

impl Limiter {
    /// Comes before the scope hears of a request's answer. False if that is another part's news.
    pub(super) fn divide_by_answer(&mut self, id: CallId, answer: &Answer) -> bool {
        let (route, scope) = (self.calls[id].terms.route, self.calls[id].scope);
        let Some(labels) = route.labels else { return true };
        let (sent_at, heard_at) = (self.calls[id].ticket.sent_at, self.now);
        let division = self.division(route.home);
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
            self.try_dividing(route.home, None, false);
        }
        if is_moved || is_divided {
            self.reroute(route.home);
        }
        // A probe that is refused may have met the origin's limit, and its scope must not learn that.
        match self.calls[id].is_probe {
            true => answer.verdict.signal != Signal::Refused,
            false => self.scope_for(&route) == scope,
        }
    }

    /// Comes after the scope has heard how a request's attempt ended.
    pub(super) fn learn_of_parts(&mut self, id: CallId, signal: Signal, hint: Option<Millis>) {
        let (now, call) = (self.now, &mut self.calls[id]);
        let (home, scope, sent_at) = (call.terms.route.home, call.scope, call.ticket.sent_at);
        let Some(labels) = call.terms.route.labels else { return };
        let was_probe = std::mem::take(&mut call.is_probe);
        let division = self.division(home);
        if let Some(trial) = division.trial.as_mut().filter(|_| was_probe) {
            trial.on_answer(signal == Signal::Served);
            self.conclude_trial(home);
        } else if signal == Signal::Refused {
            let shut_until = sent_at + hint.map_or(0.0, before_rounding);
            if division.on_refusal(Denial { labels, scope, sent_at, heard_at: now, shut_until }) {
                self.reroute(home);
            } else if division.denial.is_some_and(|first| first.heard_at == now) {
                self.try_dividing(home, None, false);
            }
        }
    }

    /// Comes before a stop fails the scope's calls, as it may not hold for them all.
    pub(super) fn spare_other_parts(&mut self, scope: ScopeId, stop: Failure) {
        use FailureCode::{Quota, Unauthorized, WaitTooLong};
        let (now, home) = (self.now, self.origin_of(scope));
        let Some(division) = self.scopes[home].division.as_deref() else { return };
        let (labels, is_for_part) =
            (division.latest, matches!(stop.code, Quota | Unauthorized | WaitTooLong));
        let route = Route { home, labels: Some(labels) };
        if let Some(shut_until) = stop.retry_at.filter(|_| is_for_part)
            && self.scope_for(&route) == scope
        {
            let denial = Denial { labels, scope, sent_at: now, heard_at: now, shut_until };
            self.division(home).denial = Some(denial);
            self.try_dividing(home, None, true);
        }
    }

    /// A request of another part that comes while the origin is shut is as good as one that waited.
    #[inline]
    pub(super) fn on_request_submitted(&mut self, id: CallId) {
        let route = self.calls[id].terms.route;
        let Some(labels) = route.labels else { return };
        let (now, has_store) = (self.now, self.fleet.is_some());
        let division = &mut self.scopes[route.home].division;
        let division = division.get_or_insert_with(|| Division::new(labels, has_store).into());
        division.on_arrival(labels);
        if let Some(denial) = division.denial.filter(|it| now < it.shut_until) {
            self.conclude_trial(route.home);
            let is_stop = self.scopes.get(denial.scope).is_some_and(|it| it.stop(now).is_some());
            self.try_dividing(route.home, Some(labels), is_stop);
        }
    }

    /// The trial that the call would be a probe of, if there is one.
    #[inline]
    pub(super) fn trial_for(&mut self, id: CallId) -> Option<&mut Trial> {
        let route = &self.calls[id].terms.route;
        let labels = route.labels.as_ref()?;
        self.scopes[route.home].division.as_mut()?.trial.as_mut().filter(|it| it.is_about(labels))
    }

    #[inline]
    pub(super) fn wait_for_trial(&mut self, id: CallId) -> Admission {
        let now = self.now;
        match self.trial_for(id) {
            Some(it) if !it.has_room(now) => Admission::after_a_call(Obstacle::Throttled, it.due()),
            _ => Admission::Start,
        }
    }

    /// Says whether there was a trial, and it has ended.
    pub(super) fn conclude_trial(&mut self, home: ScopeId) -> bool {
        let (now, origin) = (self.now, &mut self.scopes[home]);
        let Some(outcome) = origin.division.as_mut().and_then(|it| it.conclude(now)) else {
            return false;
        };
        let lesson = origin.gates.pace[Lane::Request].pacer.hunch();
        for guest in origin.guests.clone() {
            self.ready.note_change(guest);
            // The calls that have been waiting would otherwise all go at once.
            let pacer = &mut self.scopes[guest].gates.pace[Lane::Request].pacer;
            if let Some(lesson) = lesson.filter(|_| outcome == Outcome::Apart && pacer.is_free()) {
                pacer.adopt(lesson);
            }
        }
        if outcome == Outcome::Shared {
            self.reroute(home);
        }
        true
    }

    /// Begins a trial if there are calls to try with: those that wait, or one that is `arriving`.
    fn try_dividing(&mut self, home: ScopeId, arriving: Option<Labels>, is_stop: bool) {
        let now = self.now;
        let division = self.division(home);
        let aspects = division.worth_trying(now, is_stop);
        let Some(denial) = division.denial.filter(|_| !aspects.is_empty()) else { return };
        let Some(refused) = self.scopes.get(denial.scope) else { return };
        let rate = refused.gates.pace[Lane::Request].pacer.recent_rate(now);
        for aspect in aspects {
            let trial = Trial::new(now, aspect, &denial, rate);
            let can_probe = |call: &&Call| {
                call.scope == denial.scope
                    && call.phase.is_waiting()
                    && (is_stop || call.attempts.tries() == 0)
                    && call.terms.route.labels.is_some_and(|labels| trial.is_about(&labels))
            };
            let waiting = self.calls.ids().filter_map(|id| self.calls.get(id)).filter(can_probe);
            let has_enough = || waiting.count() >= trial.needed as usize;
            if arriving.map_or_else(has_enough, |labels| trial.is_about(&labels)) {
                self.division(home).begin(trial);
                let heir = self.scope_for(&Route { home, labels: Some(denial.labels) });
                self.inherit_hold(heir, denial.scope);
                return self.reroute(home);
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
