//! A cache that is bounded in both size and time.

use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use lru::LruCache;

const ENTRIES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// Keeps a keyed hash of each key, so that an entry's size does not depend on names that users choose.
pub struct Recent<T> {
    entries: Mutex<LruCache<u64, (Instant, T)>>,
    hasher: RandomState,
    lifetime: Duration,
}

impl<T: Clone> Recent<T> {
    pub fn new(lifetime: Duration) -> Self {
        Self { entries: Mutex::new(LruCache::new(ENTRIES)), hasher: RandomState::new(), lifetime }
    }

    pub fn get(&self, key: impl Hash) -> Option<T> {
        let key = self.hasher.hash_one(key);
        self.entries().get(&key).filter(|(since, _)| since.elapsed() < self.lifetime).map(|(_, value)| value.clone())
    }

    pub fn put(&self, key: impl Hash, value: T) {
        self.entries().put(self.hasher.hash_one(key), (Instant::now(), value));
    }

    fn entries(&self) -> MutexGuard<'_, LruCache<u64, (Instant, T)>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forgets_the_least_used_when_full() {
        let cache = Recent::new(Duration::MAX);
        (0..=ENTRIES.get()).for_each(|key| cache.put(key, key));
        assert_eq!((cache.get(0_usize), cache.get(1_usize)), (None, Some(1)));
    }

    #[test]
    fn forgets_what_is_too_old() {
        let cache = Recent::new(Duration::ZERO);
        cache.put("key", ());
        assert_eq!(cache.get("key"), None);
    }
}
