//! A min-heap of small ids, any of which can be moved or removed in place.

const ABSENT: u32 = u32::MAX;

/// Lower goes first: by the number, then by the turn.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Rank(pub f64, pub u64);

#[derive(Debug, Default)]
pub struct Heap {
    entries: Vec<(Rank, u32)>,
    positions: Vec<u32>,
}

impl Heap {
    #[inline]
    pub fn first(&self) -> Option<(Rank, u32)> {
        self.entries.first().copied()
    }

    #[inline]
    pub fn rank(&self, id: u32) -> Option<Rank> {
        Some(self.entries[self.position(id)?].0)
    }

    /// Inserts `id`, or moves it.
    pub fn set(&mut self, id: u32, rank: Rank) {
        let position = self.position(id).unwrap_or_else(|| {
            if self.positions.len() <= id as usize {
                self.positions.resize(id as usize + 1, ABSENT);
            }
            self.entries.push((rank, id));
            self.entries.len() - 1
        });
        self.sift(position, (rank, id));
    }

    #[inline]
    pub fn remove(&mut self, id: u32) {
        let Some(position) = self.position(id) else { return };
        self.positions[id as usize] = ABSENT;
        if let Some(last) = self.entries.pop().filter(|last| last.1 != id) {
            self.sift(position, last);
        }
    }

    #[inline]
    fn position(&self, id: u32) -> Option<usize> {
        self.positions.get(id as usize).filter(|&&at| at != ABSENT).map(|&at| at as usize)
    }

    fn sift(&mut self, mut at: usize, entry: (Rank, u32)) {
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

    fn put(&mut self, at: usize, entry: (Rank, u32)) {
        self.entries[at] = entry;
        self.positions[entry.1 as usize] = at as u32;
    }
}
