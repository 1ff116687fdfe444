//! What has been read about code, for as long as that code keeps turning up in samples.

use std::collections::HashMap;
use std::hash::Hash;
use std::mem;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::memory::Memory;

/// What was not used for a whole generation is forgotten. Either of these ends one.
const GENERATION_ENTRIES: usize = 15_000;
const GENERATION_TIME: Duration = Duration::from_secs(60);

/// A key must change if other code comes to lie in the same place.
pub struct Cache<K, V>(Mutex<Generations<K, V>>);

struct Generations<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
    since: Instant,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Generations {
            young: HashMap::new(),
            old: HashMap::new(),
            since: Instant::now(),
        }))
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub fn get(&self, key: K, memory: &Memory, read: impl FnOnce() -> Option<V>) -> Option<V> {
        self.get_if(key, memory, |_| true, read)
    }

    /// For a key that cannot tell by itself. `holds` and `read` may block, so they run unlocked.
    pub fn get_if(
        &self,
        key: K,
        memory: &Memory,
        holds: impl FnOnce(&V) -> bool,
        read: impl FnOnce() -> Option<V>,
    ) -> Option<V> {
        let known = self.0.lock().unwrap().find(&key);
        if let Some(known) = known.filter(holds) {
            return Some(known);
        }
        let value = read()?;
        memory.saw_new_code.set(true);
        self.0.lock().unwrap().add(key, value.clone());
        Some(value)
    }
}

impl<K: Eq + Hash, V: Clone> Generations<K, V> {
    fn find(&mut self, key: &K) -> Option<V> {
        self.young.get(key).cloned().or_else(|| {
            let (key, value) = self.old.remove_entry(key)?;
            self.young.insert(key, value.clone());
            Some(value)
        })
    }

    fn add(&mut self, key: K, value: V) {
        if self.young.len() >= GENERATION_ENTRIES || self.since.elapsed() > GENERATION_TIME {
            self.old = mem::take(&mut self.young);
            self.since = Instant::now();
        }
        self.young.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_in_use_outlasts_any_amount_that_is_seen_once() {
        let (cache, memory) = (Cache::default(), Memory::gone());
        cache.get(0, &memory, || Some("in use"));
        for key in 1..3 * GENERATION_ENTRIES {
            cache.get(key, &memory, || Some("seen once"));
            assert_eq!(cache.get(0, &memory, || None), Some("in use"));
        }
        assert_eq!(cache.get(1, &memory, || None), None);
    }
}
