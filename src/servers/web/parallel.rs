//! Bounded concurrency for blocking requests.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Runs `task` on up to `max_concurrency` items at a time. Results are in the order of `items`.
pub(crate) fn map_concurrently<T: Sync, R: Send + Sync>(
    items: &[T],
    max_concurrency: usize,
    task: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let results: Vec<OnceLock<R>> = items.iter().map(|_| OnceLock::new()).collect();
    let next_index = AtomicUsize::new(0);
    let worker = || {
        while let index = next_index.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(index)
        {
            results[index].get_or_init(|| task(item));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..max_concurrency.min(items.len()) {
            scope.spawn(worker);
        }
        worker();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
