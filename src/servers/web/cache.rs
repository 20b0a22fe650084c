//! In-memory cache with a TTL and FIFO eviction.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MAX_ENTRIES: usize = 128;
const MAX_BYTES: usize = 32 << 20;

pub(crate) struct TtlCache<K, V> {
    ttl: Duration,
    /// Oldest first.
    entries: Mutex<VecDeque<CacheEntry<K, V>>>,
}

struct CacheEntry<K, V> {
    key: K,
    value: Arc<V>,
    bytes: usize,
    inserted_at: Instant,
}

impl<K: PartialEq, V> TtlCache<K, V> {
    pub(crate) fn new(ttl: Duration) -> Self {
        TtlCache { ttl, entries: Mutex::default() }
    }

    pub(crate) fn get(&self, key: &K) -> Option<Arc<V>> {
        let mut entries = self.entries.lock();
        entries.retain(|entry| entry.inserted_at.elapsed() < self.ttl);
        entries.iter().find(|entry| entry.key == *key).map(|entry| entry.value.clone())
    }

    pub(crate) fn insert(&self, key: K, bytes: usize, value: V) -> Arc<V> {
        let value = Arc::new(value);
        let mut entries = self.entries.lock();
        entries.retain(|entry| entry.key != key);
        let mut total_bytes = bytes + entries.iter().map(|entry| entry.bytes).sum::<usize>();
        while (total_bytes > MAX_BYTES || entries.len() >= MAX_ENTRIES)
            && let Some(oldest) = entries.pop_front()
        {
            total_bytes -= oldest.bytes;
        }
        entries.push_back(CacheEntry {
            key,
            value: value.clone(),
            bytes,
            inserted_at: Instant::now(),
        });
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evicts_oldest_and_expired_entries() {
        let cache = TtlCache::new(Duration::MAX);
        for key in 0..3 {
            cache.insert(key, MAX_BYTES / 2, ());
        }
        assert_eq!([0, 1, 2].map(|key| cache.get(&key).is_some()), [false, true, true]);
        let cache = TtlCache::new(Duration::ZERO);
        cache.insert(0, 1, ());
        assert!(cache.get(&0).is_none());
    }
}
