//! Values found once by key, and from then on by a small id.

use siphasher::sip::SipHasher13;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::{Index, IndexMut};

/// A key for `text` within the family of keys named by `salt`.
pub fn fingerprint(salt: u64, text: &str) -> u64 {
    SipHasher13::new_with_keys(salt, 0).hash(text.as_bytes())
}

#[derive(Debug, Default)]
pub struct Table<T> {
    entries: Vec<(u64, T)>,
    vacant: Vec<u32>,
    ids: HashMap<u64, u32, BuildHasherDefault<Unchanged>>,
}

impl<T: Default> Table<T> {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn find(&self, key: u64) -> Option<u32> {
        self.ids.get(&key).copied()
    }

    pub fn find_or_add(&mut self, key: u64) -> u32 {
        self.find(key).unwrap_or_else(|| {
            let id = self.vacant.pop().unwrap_or_else(|| {
                self.entries.push(Default::default());
                self.entries.len() as u32 - 1
            });
            self.entries[id as usize].0 = key;
            self.ids.insert(key, id);
            id
        })
    }

    pub fn remove(&mut self, id: u32) {
        let (key, _) = std::mem::take(&mut self.entries[id as usize]);
        self.ids.remove(&key);
        self.vacant.push(id);
    }

    /// In the order of their ids, which is the same on every backend.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..)
            .zip(&self.entries)
            .filter_map(|(id, (key, value))| (self.find(*key) == Some(id)).then_some((id, value)))
    }
}

impl<T> Index<u32> for Table<T> {
    type Output = T;

    fn index(&self, id: u32) -> &T {
        &self.entries[id as usize].1
    }
}

impl<T> IndexMut<u32> for Table<T> {
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.entries[id as usize].1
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
