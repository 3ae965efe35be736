//! A hash map that predicts and prefetches the next lookup, for iterating over objects by key.

use indexmap::IndexMap;
use madake_module::expansion::prefetch;
use std::hash::Hash;

/// A hash map for keys that are looked up in the same order again and again, as objects are in
/// every frame. Each entry remembers which entry was looked up after it, so a correctly predicted
/// lookup needs no hashing, and its value is already prefetched.
pub struct PrefetchingHashMap<K, V> {
    entries: IndexMap<K, Entry<V>, foldhash::fast::RandomState>,
    /// The index of the entry that was looked up last. This index and every `Entry::next` are only
    /// hints, and are checked before use.
    last: usize,
}

struct Entry<V> {
    next: usize,
    value: V,
}

impl<K, V> Default for PrefetchingHashMap<K, V> {
    fn default() -> Self {
        Self { entries: IndexMap::default(), last: 0 }
    }
}

#[expect(missing_docs, reason = "they are as in a `HashMap`")]
impl<K: Copy + Eq + Hash, V> PrefetchingHashMap<K, V> {
    #[inline]
    fn find(&mut self, key: K) -> Option<usize> {
        let (last, &Entry { next, .. }) = self.entries.get_index(self.last)?;
        if self.entries.get_index(next).is_some_and(|(guess, _)| *guess == key) {
            self.last = next;
            if let Some((_, upcoming)) = self.entries.get_index(self.entries[next].next) {
                prefetch(upcoming);
            }
        } else if *last != key {
            let found = self.entries.get_index_of(&key)?;
            self.entries[self.last].next = found;
            self.last = found;
        }
        Some(self.last)
    }

    pub fn get(&self, key: K) -> Option<&V> {
        self.entries.get(&key).map(|entry| &entry.value)
    }

    #[inline]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        self.find(key).map(|index| &mut self.entries[index].value)
    }

    #[inline]
    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let index = self.find(key).unwrap_or_else(|| {
            let next = self.entries.len() + 1;
            self.entries.insert_full(key, Entry { next, value: make() }).0
        });
        &mut self.entries[index].value
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        self.last = 0;
        self.entries.swap_remove(&key).map(|entry| entry.value)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (K, &V)> {
        self.entries.iter().map(|(key, entry)| (*key, &entry.value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn lookups_in_any_order_agree_with_a_hash_map() {
        let mut map = PrefetchingHashMap::default();
        let mut plain = HashMap::new();
        for step in 0..20_000_u32 {
            let noise = step.wrapping_mul(0x9E37_79B9) >> 16;
            let key = if step / 100 % 2 == 0 { step % 7 } else { noise % 11 };
            match noise % 5 {
                0 => assert_eq!(map.remove(key), plain.remove(&key)),
                1 => assert_eq!(
                    map.get_or_insert_with(key, || step),
                    plain.entry(key).or_insert(step)
                ),
                _ => assert_eq!(map.get_mut(key), plain.get_mut(&key)),
            }
            assert_eq!((map.get(key), map.iter().len()), (plain.get(&key), plain.len()));
        }
    }
}
