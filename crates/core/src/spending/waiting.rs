//! The calls that wait for room. Each budget has a line for each sort, and none holds up another.

use super::Room;
use crate::collections::Rank;
use crate::ids::CallId;
use std::collections::VecDeque;

#[derive(Debug, Default)]
pub struct Waiting {
    /// Each in order of rank. A call that leaves is dropped at the front.
    lines: Vec<(u64, VecDeque<(Rank, CallId)>)>,
}

impl Waiting {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn push(&mut self, line: u64, rank: Rank, call: CallId) {
        match self.lines.iter_mut().find(|it| it.0 == line) {
            Some((_, calls)) => {
                calls.insert(calls.partition_point(|it| it.0 <= rank), (rank, call));
            }
            None => self.lines.push((line, [(rank, call)].into())),
        }
    }

    /// Takes out the calls that can never start, and one of each line that can: the room that it
    /// will take is not yet reserved. `room` gives nothing for a call that no longer waits.
    pub fn ready(&mut self, room: impl Fn(u64, CallId) -> Option<Room>) -> Vec<CallId> {
        let mut ready = Vec::new();
        self.lines.retain_mut(|(line, calls)| {
            while let Some(&(_, call)) = calls.front() {
                let room = room(*line, call);
                if room == Some(Room::Later) {
                    break;
                }
                calls.pop_front();
                ready.extend(room.map(|_| call));
                if room == Some(Room::Now) {
                    break;
                }
            }
            !calls.is_empty()
        });
        ready
    }
}
