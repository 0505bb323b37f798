//! A min-heap of small ids, any of which can be moved or removed in place.

use super::Id;

const ABSENT: u32 = u32::MAX;

/// Lower goes first: by the number, then by the turn.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Rank(pub f64, pub u64);

#[derive(Debug, Default)]
pub struct Heap<I> {
    entries: Vec<(Rank, I)>,
    positions: Vec<u32>,
}

impl<I: Id> Heap<I> {
    #[inline]
    pub fn first(&self) -> Option<(Rank, I)> {
        self.entries.first().copied()
    }

    #[inline]
    pub fn rank(&self, id: I) -> Option<Rank> {
        Some(self.entries[self.position(id)?].0)
    }

    /// In no useful order.
    pub fn entries(&self) -> &[(Rank, I)] {
        &self.entries
    }

    /// Inserts `id`, or moves it.
    pub fn set(&mut self, id: I, rank: Rank) {
        let position = self.position(id).unwrap_or_else(|| {
            if self.positions.len() <= id.index() {
                self.positions.resize(id.index() + 1, ABSENT);
            }
            self.entries.push((rank, id));
            self.entries.len() - 1
        });
        self.sift(position, (rank, id));
    }

    #[inline]
    pub fn remove(&mut self, id: I) {
        let Some(position) = self.position(id) else { return };
        self.positions[id.index()] = ABSENT;
        if let Some(last) = self.entries.pop().filter(|last| last.1 != id) {
            self.sift(position, last);
        }
    }

    pub fn pop(&mut self) -> Option<I> {
        self.first().map(|(_, id)| id).inspect(|&id| self.remove(id))
    }

    #[inline]
    fn position(&self, id: I) -> Option<usize> {
        self.positions.get(id.index()).filter(|&&at| at != ABSENT).map(|&at| at as usize)
    }

    fn sift(&mut self, mut at: usize, entry: (Rank, I)) {
        while at > 0 && entry.0 < self.entries[(at - 1) / 2].0 {
            self.put(at, self.entries[(at - 1) / 2]);
            at = (at - 1) / 2;
        }
        while let Some(child) = self.lesser_child(at).filter(|&c| self.entries[c].0 < entry.0) {
            self.put(at, self.entries[child]);
            at = child;
        }
        self.put(at, entry);
    }

    fn lesser_child(&self, at: usize) -> Option<usize> {
        let left = 2 * at + 1;
        let rank = self.entries.get(left)?.0;
        Some(left + usize::from(self.entries.get(left + 1).is_some_and(|right| right.0 < rank)))
    }

    fn put(&mut self, at: usize, entry: (Rank, I)) {
        self.entries[at] = entry;
        self.positions[entry.1.index()] = at as u32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::CallId;

    #[test]
    fn the_lowest_rank_is_first_after_any_moves_and_removals() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut heap, mut ranks) = (Heap::default(), [None; 40]);
        for turn in 0..5000 {
            let (id, rank) = (random.usize(..ranks.len()), Rank(random.u8(..9).into(), turn));
            ranks[id] = random.bool().then_some(rank);
            match ranks[id] {
                Some(rank) => heap.set(CallId::at(id), rank),
                None => heap.remove(CallId::at(id)),
            }
            let lowest = ranks.iter().flatten().copied().reduce(|a, b| if b < a { b } else { a });
            assert_eq!(heap.first().map(|(rank, _)| rank), lowest);
        }
    }
}
