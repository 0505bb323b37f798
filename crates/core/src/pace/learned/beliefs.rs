//! The limits that are believed in, and which of them each episode is put down to.

use super::episode::{Episode, FIRST_PAUSE, SMALL_LIMIT};
use super::estimate::Opening;
use super::slots::{Counts, Slots};
use super::steady::{CRUISE_PER_LOSS, Steady};
use super::window::Window;
use crate::attempt::Candidate;
use crate::attempt::Ticket;
use crate::pace::history::{History, Place};
use crate::time::{Instant, Millis, SECOND};

/// A bucket is never shut for longer than one call's turn. A provider that is shut for this long,
/// and this many turns, has a long window or a penalty.
const LONG_SHUT: Millis = 1.2 * SECOND;
const LONG_SHUT_TURNS: f64 = 3.0;
/// If it keeps saying that it will open within a second, other users are more likely getting in first.
const LONG_DESPITE_HINT: Millis = 6.0 * SECOND;
/// A penalty after a burst looks just like a window with that quota. So an audit spreads the quota
/// over a little more than a usual window, and sees if more calls get in.
const SPREADS: [Millis; 3] = [1.2 * SECOND, 12.0 * SECOND, 72.0 * SECOND];
/// How many times slower than a ceiling, or than the last burst, such an audit goes.
const UNDER_CEILING: f64 = 1.07;
const UNDER_BURST: f64 = 1.2;
/// A penalty that is only suspected holds the pace for this many times its length.
const SUSPECTED_PENALTY: f64 = 6.0;

/// Any of them may hold at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Beliefs {
    pub steady: Option<Steady>,
    pub window: Option<Window>,
    pub slots: Option<Slots>,
    /// A pace that has given way to a limit in flight, in case both turn out to hold. Or one that
    /// was outrun: a deep limit takes a while to refuse, and then the count since is its measure.
    pub shelved: Option<Steady>,
    /// A pace that is part of a window's audit, and takes over if the window fails it.
    spread: Option<Steady>,
    opening: Option<Opening>,
    counts: Counts,
    /// The hint at the last long episode.
    long_hint: Option<Millis>,
}

impl Beliefs {
    pub fn only(steady: Steady, opening: Opening) -> Self {
        Self { steady: Some(steady), opening: Some(opening), ..Self::default() }
    }

    /// Takes note of the calls from `from` up to the episode, whatever that is put down to.
    pub fn note_served(&mut self, history: &History, from: Place, episode: &Episode) {
        self.counts.note_served(history, from, episode);
    }

    pub fn learn(&mut self, history: &History, episode: &Episode) {
        let opening = *self.opening.get_or_insert_with(|| Opening::of(history, episode));
        let is_long = is_long(history, episode);
        if !is_long && self.steady.is_none() {
            self.window.take_if(|window| window.is_refuted_by(history, episode));
            self.spread = self.spread.filter(|_| self.window.is_some());
        }
        if self.is_about_slots(history, episode, is_long) {
            self.slots = Some(Slots::new(episode, self.slots));
            self.shelved = self.steady.take().filter(|it| !it.is_guess).or(self.shelved);
            (self.window, self.spread) = (None, None);
        } else if self.window.as_mut().is_some_and(|it| it.explain(history, episode, is_long)) {
            // The window has made room for it.
        } else if is_long {
            self.learn_from_long(history, episode, opening);
        } else if let Some(shelved) = self.shelved.take() {
            let take_up = if shelved.is_outrun() { Steady::learn } else { Steady::resume };
            take_up(self.steady.insert(shelved), history, episode);
        } else if let Some(steady) = &mut self.steady {
            steady.learn(history, episode);
        } else {
            let gap = first_guess(history, episode);
            self.steady = Some(Steady::guess(history, episode, gap, opening));
        }
    }

    /// Called before the call joins the history. For `patience`, a call may yet be refused.
    pub fn on_start(&mut self, history: &History, ticket: &Ticket, patience: Millis) {
        let now = ticket.sent_at;
        let in_doubt = history.sent_since(now - patience) as Place;
        let [dropped, _] = [&mut self.steady, &mut self.spread]
            .map(|pace| pace.take_if(|pace| !pace.on_start(history, ticket, patience)));
        self.shelved = dropped.filter(Steady::is_outrun).or(self.shelved);
        self.slots.take_if(|slots| !slots.on_start(history, now));
        if self.window.take_if(|window| !window.on_start(history, now, in_doubt)).is_some() {
            self.steady = self.spread.take().or(self.steady);
        }
    }

    /// `echo` is how long refusals take to come back.
    pub fn opens_at(&self, history: &History, next: &Candidate, echo: Millis) -> Instant {
        let paces = self.steady.iter().chain(&self.spread);
        let paces = paces.map(|pace| pace.opens_at(next.size, next.is_retry));
        let window = self.window.as_ref().map(|window| window.opens_at(history, echo));
        let slots = self.slots.as_ref().map(|slots| slots.opens_at(history));
        paces.chain(window).chain(slots).fold(Instant::LONG_AGO, Instant::max)
    }

    pub fn are_none(&self) -> bool {
        self.steady.is_none() && self.window.is_none() && self.slots.is_none()
    }

    /// Whether a refusal now is one that they have been looking for.
    pub fn are_testing(&self, history: &History) -> bool {
        self.steady.as_ref().is_some_and(Steady::is_testing)
            || self.window.as_ref().is_some_and(|window| !window.is_clear(history))
            || self.slots.as_ref().is_some_and(Slots::is_testing)
    }

    /// The time per call.
    pub fn gap(&self) -> Option<Millis> {
        let window = self.window.filter(|window| window.audits > 0);
        let window = window.map(|window| window.span() / window.quota as f64);
        self.steady.map(|steady| steady.gap).into_iter().chain(window).reduce(f64::max)
    }

    fn is_about_slots(&mut self, history: &History, episode: &Episode, is_long: bool) -> bool {
        // A long wait is such a limit's only if it was asked for, and spreading calls has not helped.
        let may_be_long = episode.hint.is_some()
            && (self.slots.is_some()
                || self.spread.or(self.steady).is_some_and(|it| it.penalty > 0.0));
        let is_same = self.counts.add(history, episode, &mut self.slots, !is_long || may_be_long);
        // An even pace keeps the count even too, so that being refused at its peak shows little.
        let was_provoked = self.steady.is_some_and(|it| it.is_testing() && !it.is_guess);
        is_same && (self.slots.is_some() || !was_provoked)
    }

    fn learn_from_long(&mut self, history: &History, episode: &Episode, opening: Opening) {
        if let Some(steady) = self.steady.as_mut().filter(|it| it.penalty > 0.0 && it.is_testing())
        {
            return steady.back_off(history, episode);
        }
        let old = self.window;
        (self.window, self.spread) = (Window::fit(history, episode, old), None);
        // A guess that no short episode has confirmed was the start of this one, or a stray. But
        // under a small limit it keeps calls apart, where a burst's refusals might keep it shut.
        let is_small = self.window.is_some_and(|window| (window.quota as f64) < SMALL_LIMIT);
        self.steady.take_if(|it| it.is_guess && !is_small);
        // A penalty is always as long, while the wait for a window depends on when it filled.
        let last_hint = std::mem::replace(&mut self.long_hint, episode.hint);
        let may_be_penalty = old.is_none() || last_hint == episode.hint;
        if let Some(window) = self.window.filter(|_| may_be_penalty)
            && let Some(gap) = audit_gap(history, episode, &window, old.is_none())
        {
            let times =
                if is_at_ceiling(history, episode) { CRUISE_PER_LOSS } else { SUSPECTED_PENALTY };
            let spread = Steady::guess(history, episode, gap, opening);
            self.spread = Some(spread.with_penalty(episode.length(), times));
            self.window = Some(window.audited_after(1));
        }
    }
}

fn is_long(history: &History, episode: &Episode) -> bool {
    let place = episode.place(history);
    let from = history.burst_start(place, episode.length() / 2.0);
    let turn = (episode.shut_until - history.time(from)) / (place - from) as f64;
    let is_promised_soon = episode.hint.is_some() && episode.longest_hint <= SECOND;
    let least = if is_promised_soon { LONG_DESPITE_HINT } else { LONG_SHUT };
    episode.shut_for(history) > least.max(LONG_SHUT_TURNS * turn)
}

/// Whether the calls were going at about the configured ceiling, which is then likely to be right
/// but for their spacing.
fn is_at_ceiling(history: &History, episode: &Episode) -> bool {
    let sent = history.sent_since(episode.first.sent_at - SECOND) + f64::from(episode.refusals);
    sent * history.ceiling_gap >= SECOND / 2.0
}

/// Most limits are stated by the second, so the guess is what got through in the last one.
fn first_guess(history: &History, episode: &Episode) -> Millis {
    if is_at_ceiling(history, episode) {
        return history.ceiling_gap;
    }
    let since = history.end() - history.sent_since(episode.last.sent_at - SECOND) as Place;
    let calls = episode.place(history).saturating_sub(since).max(1) as f64;
    // So few calls may be all that a slow limit gives in much longer.
    let gap =
        if calls > 2.0 { SECOND / calls } else { (SECOND / calls).max(episode.shut_for(history)) };
    // A limit with no burst lets in one call, whatever its rate. The next that got in shows more.
    let place = episode.place(history);
    let reopened_in = history.time(place) - history.time(place.wrapping_sub(1));
    if calls == 1.0 && reopened_in > 0.0 { gap.min(reopened_in.max(FIRST_PAUSE)) } else { gap }
}

/// The time per call at which to see whether the window is only a penalty, if one is worth a try.
fn audit_gap(history: &History, episode: &Episode, window: &Window, is_first: bool) -> Option<f64> {
    let calls = window.quota as f64;
    let took = episode.first.sent_at - history.time(episode.place(history) - window.quota);
    if is_first && is_at_ceiling(history, episode) {
        return Some(history.ceiling_gap * UNDER_CEILING);
    } else if !is_first && window.audits == 0 && took > SECOND {
        return Some(took / calls * UNDER_BURST);
    }
    let spreads = if is_first { &SPREADS[..1] } else { &SPREADS[..] };
    let spread = spreads.iter().find(|&&spread| spread > took * UNDER_BURST)?;
    (*spread < window.span() / 2.0).then_some(spread / calls)
}
