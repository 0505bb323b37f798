//! Whose turn is next. Each replica that wants one gets one in its turn, so none gets more than
//! another that wants as many, and what one does not want goes to the rest.

use crate::attempt::precedes;
use std::collections::VecDeque;

/// More turns than can be given while a want is on its way.
const REMEMBERED: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Want {
    pub replica: u32,
    pub turns: u32,
}

#[derive(Debug, Default)]
pub struct Rota {
    line: VecDeque<Want>,
    /// The latest turns, by number and replica.
    given: VecDeque<(u32, u32)>,
}

impl Rota {
    /// Replaces the replica's last want. It had not heard of the turns from number `from` on.
    pub fn on_want(&mut self, mut want: Want, from: u32) {
        let unheard = self.given.iter().rev().take_while(|it| !precedes(it.0, from));
        let unheard = unheard.filter(|it| it.1 == want.replica).count();
        want.turns = want.turns.saturating_sub(unheard as u32);
        match self.line.iter_mut().find(|it| it.replica == want.replica) {
            Some(old) => *old = want,
            None => self.line.push_back(want),
        }
    }

    pub fn next(&mut self) -> Option<Want> {
        while self.line.pop_front_if(|it| it.turns == 0).is_some() {}
        self.line.front().copied()
    }

    /// Gives a turn to the replica that is next.
    pub fn give(&mut self, number: u32) {
        let Some(want) = self.line.pop_front() else { return };
        self.line.push_back(Want { turns: want.turns - 1, ..want });
        if self.given.len() == REMEMBERED {
            self.given.pop_front();
        }
        self.given.push_back((number, want.replica));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn want(replica: u32, turns: u32) -> Want {
        Want { replica, turns }
    }

    fn order(rota: &mut Rota) -> Vec<u32> {
        let next = |number| rota.next().inspect(|_| rota.give(number));
        (0..).map_while(next).map(|want| want.replica).collect()
    }

    #[test]
    fn turns_go_round_and_what_one_does_not_want_goes_to_the_rest() {
        let mut rota = Rota::default();
        [want(1, 4), want(2, 1), want(3, 2)].into_iter().for_each(|it| rota.on_want(it, 0));
        assert_eq!(order(&mut rota), [1, 2, 3, 1, 3, 1, 1]);
    }

    #[test]
    fn a_want_that_crossed_two_turns_on_its_way_is_two_less() {
        let mut rota = Rota::default();
        rota.on_want(want(1, 3), 0);
        order(&mut rota);
        rota.on_want(want(1, 3), 1);
        assert_eq!(order(&mut rota), [1]);
    }
}
