//! All of a scope's gates as one.

use crate::attempt::Ticket;
use crate::diagnosis::Diagnosis;
use crate::gate::{Admission, Candidate, Gate, Observation, Reaction, Used, View};
use crate::gate::{Cap, Ceilings, Pause, PendingRefusals, Stop};
use crate::pace::Pace;
use crate::protocol::{Lane, PerLane, ScopeLimits};
use crate::time::Instant;

/// Declares `Gates`, which passes everything on to each of its fields. A list of trait objects
/// would do the same at the cost of an indirect call for each gate, several times for each item.
macro_rules! gates {
    ($($name:ident: $type:ty,)*) => {
        #[derive(Debug, Default)]
        pub struct Gates {
            $(pub $name: $type,)*
        }

        impl Gate for Gates {
            #[inline]
            fn admit(&mut self, view: &View, next: &Candidate) -> Admission {
                Admission::Start$(.and(self.$name.admit(view, next)))*
            }

            #[inline]
            fn is_transparent(&self, now: Instant) -> bool {
                $(self.$name.is_transparent(now))&&*
            }

            #[inline]
            fn on_start(&mut self, view: &View, sent: &Ticket) {
                $(self.$name.on_start(view, sent);)*
            }

            #[inline]
            fn on_answer(&mut self, view: &View, seen: &Observation) -> Option<Reaction> {
                let mut reaction = None;
                $(reaction = Reaction::and(reaction, self.$name.on_answer(view, seen));)*
                reaction
            }

            fn on_body_ended(&mut self, view: &View, sent: &Ticket) {
                $(self.$name.on_body_ended(view, sent);)*
            }

            fn on_usage(&mut self, view: &View, sent: &Ticket, used: &Used) {
                $(self.$name.on_usage(view, sent, used);)*
            }

            fn configure(&mut self, limits: &ScopeLimits) {
                $(self.$name.configure(limits);)*
            }

            fn tighten(&self, lane: Lane, pace: &mut Pace) {
                $(self.$name.tighten(lane, pace);)*
            }
        }
    };
}

gates! {
    stop: Stop,
    pause: Pause,
    pending: PendingRefusals,
    // A gate that counts calls is `PerLane`, or a task and its request would count as two.
    cap: PerLane<Cap>,
    ceilings: PerLane<Ceilings>,
    diagnosis: PerLane<Diagnosis>,
}
