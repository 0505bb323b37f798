//! A limiter's scopes, in bounded memory.

use super::Scope;
use crate::collections::Table;
use crate::ids::{ScopeId, ScopeKey};
use crate::schedule::Address;
use crate::time::Instant;
use std::ops::{Index, IndexMut};

/// Idle scopes are forgotten once this many newer ones have appeared.
const REMEMBERED: usize = 1024;
/// Past this many, even one with a pause or a stop in force is forgotten.
const MOST_REMEMBERED: usize = 65_536;

#[derive(Debug, Default)]
struct Entry {
    scope: Scope,
    /// The calls, the guests and the current order that need its id to stay valid.
    users: u32,
    used_at: Instant,
    is_used_since_sweep: bool,
}

#[derive(Debug, Default)]
pub struct Scopes {
    table: Table<ScopeId, Entry>,
    len_after_sweep: usize,
}

impl Scopes {
    pub fn find(&self, key: ScopeKey) -> Option<ScopeId> {
        self.table.find(Self::hash(key))
    }

    /// `None` if it has been forgotten.
    #[inline]
    pub fn get(&self, id: ScopeId) -> Option<&Scope> {
        self.table.get(id).map(|entry| &entry.scope)
    }

    pub fn find_or_add(&mut self, now: Instant, key: ScopeKey) -> ScopeId {
        let id = self.table.find_or_add(Self::hash(key));
        let entry = &mut self.table[id];
        (entry.scope.key, entry.used_at, entry.is_used_since_sweep) = (key, now, true);
        id
    }

    pub fn named(&mut self, now: Instant, name: &str) -> ScopeId {
        let id = self.find_or_add(now, ScopeKey::of(name));
        if self[id].name.is_empty() {
            self[id].name.push_str(name);
        }
        id
    }

    /// A scope keeps the first host that it is given, and is never the guest of its own guest.
    pub fn set_host(&mut self, guest: ScopeId, host: ScopeId) {
        if self[guest].host.is_none() && self.users(guest) == 0 && guest != host {
            self[guest].host = Some(host);
            self[host].guests.push(guest);
            self.retain(host);
        }
    }

    #[inline]
    pub fn address(&self, scope: ScopeId) -> Address {
        let Scope { host, key, .. } = self[scope];
        Address { scope, hosts: [host, host.and_then(|it| self[it].host)], key }
    }

    /// Keeps the scope until the matching `release`.
    #[inline]
    pub fn retain(&mut self, id: ScopeId) {
        self.table[id].users += 1;
    }

    #[inline]
    pub fn release(&mut self, id: ScopeId) {
        self.table[id].users -= 1;
    }

    pub fn users(&self, id: ScopeId) -> u32 {
        self.table[id].users
    }

    pub fn used_at(&self, id: ScopeId) -> Instant {
        self.table[id].used_at
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (ScopeId, &Scope)> {
        self.table.iter().map(|(id, entry)| (id, &entry.scope))
    }

    /// A key's last bit is always clear, and the table picks a bucket by the last bits.
    fn hash(key: ScopeKey) -> u64 {
        key.bits().rotate_right(32)
    }

    /// Returns those that it forgets, whose ids will be used again.
    #[inline]
    pub fn forget_idle(&mut self, now: Instant) -> Vec<ScopeId> {
        let count = self.table.len();
        if count < self.len_after_sweep + REMEMBERED.max(self.len_after_sweep / 2) {
            return Vec::new();
        }
        let mut ids: Vec<_> = self.table.iter().map(|(id, _)| id).collect();
        for &id in &ids {
            let entry = &mut self.table[id];
            let is_recent = std::mem::take(&mut entry.is_used_since_sweep);
            let is_kept = entry.scope.is_binding(now) && count <= MOST_REMEMBERED;
            if entry.users == 0 && !is_recent && !is_kept {
                let host = entry.scope.host;
                self.table.remove(id);
                host.into_iter().for_each(|host| self.release(host));
            }
        }
        for &id in &ids {
            let Some(scope) = self.get(id) else { continue };
            let is_left = |other: &ScopeId| self.get(*other).is_some();
            let guests = scope.guests.iter().copied().filter(is_left).collect();
            self[id].guests = guests;
        }
        self.len_after_sweep = self.table.len();
        ids.retain(|&id| self.get(id).is_none());
        ids
    }
}

impl Index<ScopeId> for Scopes {
    type Output = Scope;

    #[inline]
    fn index(&self, id: ScopeId) -> &Scope {
        &self.table[id].scope
    }
}

impl IndexMut<ScopeId> for Scopes {
    #[inline]
    fn index_mut(&mut self, id: ScopeId) -> &mut Scope {
        &mut self.table[id].scope
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_100_000_scopes_only_the_recent_the_used_and_the_paused_are_kept() {
        let (mut scopes, now) = (Scopes::default(), Instant(0.0));
        let [idle, used, paused] = ["idle", "used", "paused"].map(ScopeKey::of);
        let [_, used_id, paused_id] = [idle, used, paused].map(|key| scopes.find_or_add(now, key));
        scopes.retain(used_id);
        scopes[paused_id].gates.pause.extend(Instant(1.0));
        for name in 0..100_000 {
            scopes.forget_idle(now);
            scopes.find_or_add(now, ScopeKey::of(&name.to_string()));
        }
        assert_eq!([idle, used, paused].map(|key| scopes.find(key).is_some()), [false, true, true]);
        assert!((REMEMBERED..3 * REMEMBERED).contains(&scopes.len()));
    }
}
