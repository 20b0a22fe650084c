//! Merges the pages of one thread, which may be fetched in any order.

use std::collections::BTreeMap;

use super::{DeletionMark, Thread, ThreadUpdate, Timestamp, apply_update};

/// Applies updates in page order, because a page renumbers the floors after it.
pub struct PageAccumulator {
    /// The baseline with `updates` applied.
    thread: Thread,
    /// Cloned from `thread` before the first update.
    baseline: Option<Thread>,
    updates: BTreeMap<u32, ThreadUpdate>,
}

impl PageAccumulator {
    pub fn new(baseline: Thread) -> PageAccumulator {
        PageAccumulator { thread: baseline, baseline: None, updates: BTreeMap::new() }
    }

    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    pub fn baseline(&self) -> &Thread {
        self.baseline.as_ref().unwrap_or(&self.thread)
    }

    pub fn into_thread(self) -> Thread {
        self.thread
    }

    pub fn get_update(&self, page: u32) -> Option<&ThreadUpdate> {
        self.updates.get(&page)
    }

    pub fn insert_update(&mut self, page: u32, update: ThreadUpdate) {
        self.baseline.get_or_insert_with(|| self.thread.clone());
        let is_in_order = self.updates.keys().all(|&earlier| earlier < page);
        self.updates.insert(page, update.clone());
        if is_in_order { apply_update(&mut self.thread, update) } else { self.rebuild_thread() }
    }

    /// Records, after all pages, that the forum reported the thread as deleted at `requested_at`.
    pub fn insert_deletion(&mut self, requested_at: Timestamp) {
        let mut deleted = Thread::new(self.thread.metadata.key.clone());
        deleted.metadata.deleted = Some(DeletionMark { first: requested_at, latest: requested_at });
        self.insert_update(u32::MAX, deleted.into());
    }

    /// Discards the updates of `page` and all later pages.
    pub fn truncate_from(&mut self, page: u32) {
        self.updates.split_off(&page);
        self.rebuild_thread();
    }

    /// Takes the updates in page order, and makes the merged thread the new baseline.
    pub fn drain_updates(&mut self) -> impl Iterator<Item = ThreadUpdate> + use<> {
        self.baseline = None;
        std::mem::take(&mut self.updates).into_values()
    }

    fn rebuild_thread(&mut self) {
        self.thread = self.baseline().clone();
        self.updates.values().for_each(|update| apply_update(&mut self.thread, update.clone()));
    }
}
