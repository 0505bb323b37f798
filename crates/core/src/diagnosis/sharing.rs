//! One diagnosis for a fleet. While any replica is pressed, each tells the others of its calls and
//! their answers, and weighs theirs as it does its own. So all believe in the same whole limit.

use super::belief::Limit;
use super::inquiry::{Outcome, Sent};
use super::peers::{OWN, Peers};
use super::{CALM_TIME, Diagnosis};
use crate::attempt::Ticket;
use crate::classify::Signal;
use crate::fleet::{NOTE_LIFE, News, Note, SIGNALS, fleet_box};
use crate::gate::{Observation, Reaction, View};
use crate::retry::MANY_CALLS;
use crate::time::{DAY, Instant, MINUTE, Millis, SECOND};
use std::collections::VecDeque;

/// Calls are shared for this long after any replica was pressed, or for a minute under a long limit.
const AFTERMATH: Millis = 10.0 * SECOND;
/// Such a share of failures may be due to a limit that no replica reaches by itself.
const NOISY: f32 = 0.1;
/// The starts and answers that are kept to tell of, should sharing begin.
const MOST_UNTOLD: usize = 256;
/// A replica that fails so often in a row, while another is served, has trouble of its own.
const OWN_TROUBLE: u32 = 3;

/// What a scope keeps once its limiter has a store.
#[derive(Debug, Default)]
pub struct Sharing {
    id: u32,
    untold: VecDeque<(Instant, News)>,
    /// Until when calls are shared, and until when a refusal is reason enough.
    until: Instant,
    refused_until: Instant,
    /// As last told, and when that is to be repeated.
    is_waiting: bool,
    status_at: Instant,
    /// The limit that was last left for newcomers, and when that is to be renewed.
    lesson: Option<(Limit, Instant)>,
    /// This replica's waves of failures in a row, when the first was sent, and when the last came.
    failures: u32,
    failing_since: Instant,
    failed_at: Instant,
    peer_served_at: Instant,
    /// It neither tells nor listens, until the provider answers a call of its own.
    is_apart: bool,
}

impl Diagnosis {
    /// Comes before anything else in a fleet. Says whether there may be anything to share.
    #[inline]
    pub fn enrol(&mut self, now: Instant, id: u32) -> bool {
        if self.sharing.is_none() {
            self.sharing = fleet_box(|| Sharing { id, ..Sharing::default() });
            // The others' calls may be older than this replica's clock.
            if self.served_at == Instant::default() {
                self.served_at = now - DAY;
            }
        }
        let (Some(sharing), Some(inquiry)) = (&self.sharing, &mut self.inquiry) else {
            return false;
        };
        let has_ended =
            inquiry.peers.take_if(|_| now > sharing.until || sharing.is_apart).is_some();
        // The end of an outage that was only heard of may have been missed.
        if has_ended && sharing.failures == 0 && self.next_test(now).is_some() {
            (self.inquiry, self.outage) = (None, None);
        }
        true
    }

    pub fn is_apart(&self) -> bool {
        self.sharing.as_ref().is_some_and(|it| it.is_apart)
    }

    /// While calls are shared.
    pub fn peers(&self) -> Option<&Peers> {
        self.inquiry.as_ref()?.peers.as_deref()
    }

    /// The store has passed on all that the others did by `heard_until`.
    pub fn on_news(&mut self, heard_until: Instant) {
        self.inquiry.iter_mut().for_each(|inquiry| inquiry.on_news(heard_until));
    }

    /// Ends a step, and says when the next is due. `is_waiting` says whether calls wait for the
    /// provider, unless that is hidden by a wait for the store.
    pub fn review_sharing(&mut self, now: Instant, is_waiting: Option<bool>) -> Option<Instant> {
        let sharing = self.sharing.as_ref().filter(|it| !it.is_apart)?;
        let is_waiting = is_waiting.unwrap_or(sharing.is_waiting);
        let is_due = is_waiting != sharing.is_waiting || (is_waiting && now >= sharing.status_at);
        if is_due && if is_waiting { self.is_pressed(now) } else { self.peers().is_some() } {
            self.tell_status(now, is_waiting);
            self.leave_lesson(now);
        }
        Some(self.sharing.as_ref()?.status_at).filter(|&at| is_waiting && now < at)
    }

    /// The next thing to tell the others, with the time for its note.
    pub fn poll_news(&mut self, now: Instant) -> Option<(Instant, News)> {
        let (at, mut news) = self.sharing.as_mut()?.untold.pop_front()?;
        if let News::Sent { ago, .. } | News::Answered { ago, .. } = &mut news {
            *ago = now - at;
        }
        Some((at.max(now), news))
    }

    pub fn on_note(&mut self, view: &View, Note { from, at, news, .. }: Note) -> Option<Reaction> {
        self.sharing.as_ref().filter(|it| !it.is_apart)?;
        match news {
            News::Status { is_waiting, time_of_day, down_for } => {
                self.share(view.now, time_of_day - at.0)?.on_status(at, from, is_waiting);
                if is_waiting {
                    self.inquiry.as_mut()?.on_peer_waiting();
                }
                // The notes of an outage's beginning are gone by the time that a newcomer asks.
                let since = at - down_for;
                if down_for > NOTE_LIFE && self.served_at < since && !self.is_down(view.now) {
                    return self.assume_outage(view, from, since);
                }
            }
            News::Sent { ago, serial, size, beside } if self.peers().is_some() => {
                let sent = Sent { from, at: at - ago, serial, size: size as f32, beside };
                self.sent_at = self.sent_at.max(sent.at);
                self.inquiry.as_mut()?.on_sent(sent);
            }
            News::Answered { ago, serial, signal, hint, is_explained, is_retry, is_suspect } => {
                let (at, signal) =
                    (at - ago, SIGNALS.get(signal as usize).map_or(Signal::None, |&it| it));
                let peers = self.inquiry.as_mut()?.peers.as_mut()?;
                let sent = peers.on_answer(at, from, serial, is_turned_away(signal))?;
                let ticket = Ticket { sent_at: sent.at, is_retry, is_suspect, ..Ticket::default() };
                return self.on_peer_answer(
                    view,
                    sent,
                    seen(at, ticket, signal, hint),
                    is_explained,
                );
            }
            News::Lesson { lesson, time_of_day } if view.now < at => {
                let limit =
                    self.inquire(view.now, time_of_day - at.0)?.on_lesson(view.now, lesson)?;
                self.sharing.as_mut()?.lesson = Some((limit, at - (CALM_TIME - MINUTE)));
            }
            _ => {}
        }
        None
    }

    #[inline]
    pub(super) fn share_start(&mut self, &Ticket { sent_at, serial, size, beside, .. }: &Ticket) {
        if let Some(sharing) = &mut self.sharing {
            sharing.record(sent_at, News::Sent { ago: 0.0, serial, size: size.into(), beside });
        }
    }

    #[inline]
    pub(super) fn share_answer(&mut self, now: Instant, seen: &Observation, is_explained: bool) {
        let Some(sharing) = &mut self.sharing else { return };
        let (Ticket { sent_at, serial, is_retry, is_suspect, .. }, hint) = (seen.sent, seen.wait);
        let signal = SIGNALS.iter().position(|&it| it == seen.signal).unwrap_or(0) as u32;
        sharing.record(
            now,
            News::Answered { ago: 0.0, serial, signal, is_explained, is_retry, is_suspect, hint },
        );
        sharing.on_answer(now, sent_at, seen.signal);
        // Whether headers explain a refusal is not known until they have come with a success.
        let is_open_question = self.budgets.is_free() || now - self.served_at < DAY;
        if seen.signal == Signal::Refused && !is_explained && is_open_question {
            let is_waiting = sharing.is_waiting;
            sharing.refused_until = now + hint.unwrap_or(0.0) + AFTERMATH;
            if self.peers().is_none() {
                self.tell_status(now, is_waiting);
            }
        }
        if let Some(peers) = self.inquiry.as_mut().and_then(|it| it.peers.as_mut()) {
            peers.on_answer(now, OWN, serial, is_turned_away(seen.signal));
        }
    }

    /// A stray failure is no reason to share, and nor is a budget that each replica reads for itself.
    fn is_pressed(&self, now: Instant) -> bool {
        let is_noisy = self.inquiry.as_ref().is_some_and(|it| it.noise() > NOISY);
        self.sharing.as_ref().is_some_and(|it| now < it.refused_until)
            || self.next_test(now).is_some()
            || (self.budgets.is_free() && (is_noisy || self.limit().is_some()))
    }

    fn inquire(&mut self, now: Instant, wall_clock: Millis) -> Option<&mut super::Inquiry> {
        if self.inquiry.is_none() {
            self.open_inquiry(0, wall_clock);
        }
        (self.troubled_at, self.calm_calls) = (self.troubled_at.max(now), 0);
        self.inquiry.as_deref_mut()
    }

    /// Begins to share calls, or goes on for longer.
    fn share(&mut self, now: Instant, wall_clock: Millis) -> Option<&mut Peers> {
        self.inquire(now, wall_clock);
        let period = self.limit().and_then(|limit| limit.period).unwrap_or(0.0);
        let (sharing, inquiry) = (self.sharing.as_mut()?, self.inquiry.as_mut()?);
        sharing.until = now + period.clamp(AFTERMATH, MINUTE);
        if inquiry.peers.is_none() {
            let sent_at = if sharing.untold.is_empty() { Instant::LONG_AGO } else { self.sent_at };
            inquiry.peers = fleet_box(|| Peers::new(now, sharing.id, sent_at));
        }
        inquiry.peers.as_deref_mut()
    }

    fn tell_status(&mut self, now: Instant, is_waiting: bool) -> Option<()> {
        let wall_clock = self.inquiry.as_ref()?.wall_clock;
        let down_for =
            self.next_test(now).and(self.outage).map_or(0.0, |it| now - it.deadline(0.0));
        let every = self.share(now, wall_clock)?.status_every();
        let sharing = self.sharing.as_mut()?;
        (sharing.is_waiting, sharing.status_at) = (is_waiting, now + every);
        let status = News::Status { is_waiting, time_of_day: now.0 + wall_clock, down_for };
        // It goes first, as a replica ignores calls until it has heard why they are shared.
        sharing.untold.push_front((now, status));
        Some(())
    }

    /// Leaves a note of the limit for those who come later, unless much the same one is there.
    fn leave_lesson(&mut self, now: Instant) -> Option<()> {
        let (inquiry, sharing) = (self.inquiry.as_ref()?, self.sharing.as_mut()?);
        let (limit, until) = (inquiry.limit()?, now + CALM_TIME);
        let is_like = |it: Limit| {
            it.period == limit.period
                && (it.amount / limit.amount - 1.0).abs() < crate::pace::NOTABLE
        };
        if sharing.lesson.is_none_or(|(left, due)| now >= due || !is_like(left)) {
            let (lesson, time_of_day) = (inquiry.lesson()?, until.0 + inquiry.wall_clock);
            sharing.lesson = Some((limit, now + MINUTE));
            sharing.untold.push_back((until, News::Lesson { lesson, time_of_day }));
        }
        Some(())
    }

    fn on_peer_answer(
        &mut self,
        view: &View,
        sent: Sent,
        seen: Observation,
        is_explained: bool,
    ) -> Option<Reaction> {
        let (outcome, at) = (Outcome::of(&seen, is_explained)?, sent.at + seen.latency);
        self.inquiry.as_mut()?.on_answer(at, sent, outcome);
        let sharing = self.sharing.as_mut()?;
        match outcome {
            Outcome::Served => {
                sharing.peer_served_at = sharing.peer_served_at.max(sent.at);
                self.on_served(sent.at);
                None
            }
            Outcome::Explained => None,
            Outcome::Failed(_) => {
                let wait = seen.wait.map(|hint| hint - (view.now - at));
                if seen.signal == Signal::Refused {
                    sharing.refused_until = view.now + wait.unwrap_or(0.0) + AFTERMATH;
                }
                self.on_failed(view, &Observation { wait, ..seen })
            }
        }
    }

    /// Weighs the fewest failures that confirm an outage which has lasted from `since` until now.
    fn assume_outage(&mut self, view: &View, from: u32, since: Instant) -> Option<Reaction> {
        (1..=MANY_CALLS).fold(None, |_, serial| {
            let at = if serial < MANY_CALLS { since } else { view.now };
            let sent = Sent { from, at, serial, ..Sent::default() };
            self.inquiry.as_mut()?.insert(sent);
            let ticket = Ticket { sent_at: at, ..Ticket::default() };
            self.on_peer_answer(view, sent, seen(at, ticket, Signal::TimedOut, None), false)
        })
    }
}

impl Sharing {
    fn record(&mut self, at: Instant, news: News) {
        if self.untold.len() >= MOST_UNTOLD && (at > self.until || self.is_apart) {
            self.untold.pop_front();
        }
        self.untold.push_back((at, news));
    }

    fn on_answer(&mut self, now: Instant, sent_at: Instant, signal: Signal) {
        if signal.is_trouble() {
            self.failing_since = if self.failures == 0 { sent_at } else { self.failing_since };
            if sent_at >= self.failed_at {
                (self.failures, self.failed_at) = (self.failures + 1, now);
            }
            self.is_apart |=
                self.failures >= OWN_TROUBLE && self.peer_served_at >= self.failing_since;
        } else if signal != Signal::None {
            (self.failures, self.is_apart) = (0, false);
            self.failed_at = Instant::LONG_AGO;
        }
    }
}

fn is_turned_away(signal: Signal) -> bool {
    !matches!(signal, Signal::Served | Signal::TimedOut | Signal::None)
}

/// A peer's answer, which came `at` that time.
fn seen(at: Instant, sent: Ticket, signal: Signal, wait: Option<Millis>) -> Observation<'static> {
    let latency = at - sent.sent_at;
    Observation { sent, latency, is_direct: true, signal, wait, published: &[], wall_clock: 0.0 }
}
