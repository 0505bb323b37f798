//! Values found once by key, and from then on by a small id.

use super::Id;
use siphasher::sip::SipHasher13;
use slab::Slab;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// A key for `text` within the family of keys named by `salt`.
pub fn fingerprint(salt: u64, text: &str) -> u64 {
    SipHasher13::new_with_keys(salt, 0).hash(text.as_bytes())
}

/// A key for a number. It is one to one, and spreads a change in any bit over all of them.
pub fn scatter(bits: u64) -> u64 {
    let mixed = (bits ^ (bits >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ (mixed >> 32)
}

#[derive(Debug, Default)]
pub struct Table<I, T> {
    entries: Slab<(u64, T)>,
    indexes: HashMap<u64, usize, BuildHasherDefault<Unchanged>>,
    id: PhantomData<I>,
}

impl<I: Id, T: Default> Table<I, T> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn find(&self, key: u64) -> Option<I> {
        self.indexes.get(&key).copied().map(I::at)
    }

    pub fn find_or_add(&mut self, key: u64) -> I {
        self.find(key).unwrap_or_else(|| {
            // Most tables only ever have one entry, and a scope is large.
            self.entries.reserve_exact(usize::from(self.entries.capacity() == 0));
            let index = self.entries.insert((key, T::default()));
            self.indexes.insert(key, index);
            I::at(index)
        })
    }

    pub fn get(&self, id: I) -> Option<&T> {
        self.entries.get(id.index()).map(|(_, value)| value)
    }

    pub fn remove(&mut self, id: I) {
        let (key, _) = self.entries.remove(id.index());
        self.indexes.remove(&key);
    }

    /// In the order of their ids, which is the same on every backend.
    pub fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        self.entries.iter().map(|(index, (_, value))| (I::at(index), value))
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.entries[id.index()].1
    }
}

impl<I: Id, T> IndexMut<I> for Table<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.entries[id.index()].1
    }
}

/// Keys are hashes already.
#[derive(Default)]
struct Unchanged(u64);

impl Hasher for Unchanged {
    fn write(&mut self, _: &[u8]) {}

    fn write_u64(&mut self, key: u64) {
        self.0 = key;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
