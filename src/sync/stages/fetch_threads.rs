//! Thread fetch workers and their task selection.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use parking_lot::Mutex;

use super::discover_boards::BoardTask;
use crate::forum::Error;
use crate::forum::thread_fetcher::ThreadFetcher;
use crate::index::Snapshot;
use crate::model::{BoardName, Thread, ThreadRef, inherit_clock};
use crate::sync::SyncJob;
use crate::sync::checkpoint::{Checkpoint, FailedThreads, ListingCheckpoint};
use crate::sync::crawler::Crawler;
use crate::sync::frontier::{FetchTask, Frontier, TaskFilter, count_completable_by_feed};

/// One worker parses while the other's request is in flight. Requests are still serialized.
const WORKER_COUNT: usize = 2;
/// A long thread is flushed to the writer after this many pages.
const PAGES_PER_FLUSH: u32 = 10;
/// With this many unfetched threads, a feed is requested just to prove the board public.
const MIN_THREADS_FOR_FEED_CHECK: u64 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FetchOutcome {
    /// The thread needs no further fetch.
    Complete,
    /// Fetched up to the page limit, or as far as possible.
    Partial,
    Failed,
}

/// Limits on which and how many threads are fetched.
#[derive(Clone, Copy)]
pub(crate) struct FetchLimits<'a> {
    pub filter: TaskFilter,
    pub max_threads: Option<usize>,
    /// Checked before each thread.
    pub is_past_deadline: &'a (dyn Fn() -> bool + Sync),
}

impl FetchLimits<'_> {
    pub(crate) const UNLIMITED: FetchLimits<'static> = FetchLimits {
        filter: TaskFilter { since: None, max_pages: None },
        max_threads: None,
        is_past_deadline: &|| false,
    };
}

impl Crawler<'_> {
    fn fetch_thread(&self, key: &ThreadRef, max_pages: u32) -> Result<FetchOutcome> {
        let snapshot = self.store.load_snapshot()?;
        let coverage = &snapshot.coverage;
        if coverage.is_forgotten(key) {
            return Ok(FetchOutcome::Complete);
        }
        if self.is_inaccessible(&key.board, coverage) {
            return Ok(FetchOutcome::Failed);
        }
        // `sync query` also refetches stored pages, to detect edits.
        let stored =
            snapshot.read_thread(key)?.filter(|_| self.lock_report().job != SyncJob::Query);
        let mut fetcher = ThreadFetcher::new(stored.unwrap_or_else(|| Thread::new(key.clone())));
        fetcher.refetches_outdated =
            matches!(self.lock_report().job, SyncJob::Full | SyncJob::Backlog);
        let had_failed =
            self.get_checkpoint(&key.board).is_some_and(|FailedThreads(ids)| ids.contains(&key.id));
        let context = self.context.with_previously_failed(had_failed);
        while fetcher.pages_requested < max_pages
            && fetcher.fetch_next_page(self.forum, context, coverage)
        {
            if fetcher.pages_requested.is_multiple_of(PAGES_PER_FLUSH) {
                self.add_batch(fetcher.take_partial_batch())?;
            }
        }
        let fetch_result = fetcher.finish();
        self.add_batch(fetch_result.batch)?;
        match fetch_result.error {
            Some(Error::Unavailable(_) | Error::Parse(_)) => self.set_thread_failed(key, true)?,
            None if had_failed => self.set_thread_failed(key, false)?,
            _ => {}
        }
        if let Some(error) = fetch_result.error {
            self.handle_fetch_error(Some(&key.board), key.url(), error)?;
            return Ok(FetchOutcome::Failed);
        }
        if !fetch_result.is_finished && fetch_result.pages_requested < max_pages {
            self.record_skipped_item(key.url(), "it kept changing while it was read");
            return Ok(FetchOutcome::Failed);
        }
        self.lock_report().threads_read += 1;
        if coverage.boards.get(&key.board).is_some_and(|board| board.access.is_some()) {
            self.update_coverage(&key.board, |coverage| coverage.access = None)?;
        }
        let thread = fetch_result.thread;
        let is_complete = !thread.has_unfetched_posts() && !thread.has_outdated_posts()
            || thread.metadata.deleted.is_some();
        Ok(if is_complete { FetchOutcome::Complete } else { FetchOutcome::Partial })
    }

    fn set_thread_failed(&self, key: &ThreadRef, has_failed: bool) -> Result<()> {
        let FailedThreads(mut ids) = self.get_checkpoint(&key.board).unwrap_or_default();
        _ = if has_failed { ids.insert(key.id) } else { ids.remove(&key.id) };
        let value = (!ids.is_empty()).then(|| serde_json::json!(ids));
        self.save_checkpoint_by_key(Some(&key.board), FailedThreads::build_key(&key.board), value)
    }

    /// Fetches `tasks` in order, and calls `on_done` with each outcome.
    pub(crate) fn fetch_threads(
        &self,
        tasks: &[FetchTask],
        limits: FetchLimits,
        on_done: impl FnMut(&FetchTask, FetchOutcome) + Send,
    ) -> Result<()> {
        let (next_index, has_failed, on_done) =
            (AtomicUsize::new(0), AtomicBool::new(false), Mutex::new(on_done));
        let run_worker = || {
            while !has_failed.load(Relaxed) && !(limits.is_past_deadline)() {
                let Some(task) = tasks.get(next_index.fetch_add(1, Relaxed)) else { break };
                let result =
                    self.fetch_thread(&task.key, limits.filter.max_pages.unwrap_or(u32::MAX));
                let outcome = result.inspect_err(|_| has_failed.store(true, Relaxed))?;
                on_done.lock()(task, outcome);
            }
            anyhow::Ok(())
        };
        // As a guest, two workers could both request the feed that proves a board public.
        let worker_count = if self.is_logged_in { WORKER_COUNT.min(tasks.len()) } else { 1 };
        std::thread::scope(|scope| {
            let workers: Vec<_> =
                (0..worker_count).map(|_| scope.spawn(inherit_clock(run_worker))).collect();
            workers.into_iter().try_for_each(|worker| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    /// Fetches `tasks`, reporting progress as `stage`. Returns the threads that did not fail.
    pub(crate) fn fetch_threads_with_progress(
        &self,
        stage: &'static str,
        tasks: &[FetchTask],
    ) -> Result<HashSet<ThreadRef>> {
        let (mut fetched, mut attempted_count) = (HashSet::new(), 0);
        self.fetch_threads(tasks, FetchLimits::UNLIMITED, |task, outcome| {
            fetched.extend((outcome != FetchOutcome::Failed).then(|| task.key.clone()));
            attempted_count += 1;
            self.emit_progress(stage, attempted_count, tasks.len(), "threads");
        })?;
        Ok(fetched)
    }

    pub(crate) fn filter_accessible_boards(
        &self,
        boards: &[BoardTask],
        snapshot: &Snapshot,
    ) -> Vec<BoardName> {
        let names = boards.iter().map(|board| board.name.clone());
        names.filter(|board| !self.is_inaccessible(board, &snapshot.coverage)).collect()
    }

    /// Reads the stored threads that lack posts or have outdated ones. Those that still do
    /// afterwards are added to `excluded`, and not retried while they are in it.
    pub(crate) fn fetch_incomplete_threads(
        &self,
        boards: &[BoardTask],
        limits: FetchLimits,
        excluded: &mut HashSet<ThreadRef>,
    ) -> Result<()> {
        // A feed would add threads outside `limits`.
        if self.is_logged_in && limits.max_threads.is_none() && limits.filter.since.is_none() {
            self.prefetch_feeds(boards, limits)?;
        }
        let (mut threads_done, mut pages_done) = (0, 0);
        loop {
            let snapshot = self.flush_writer()?;
            let boards = self.filter_accessible_boards(boards, &snapshot);
            let Frontier { mut batch, thread_count: mut remaining_count, page_count: mut pages } =
                Frontier::from_snapshot(&snapshot, &boards, limits.filter, excluded, |board| {
                    self.get_checkpoint(board)
                })?;
            drop(snapshot);
            let remaining_quota = limits.max_threads.map_or(usize::MAX, |max| max - threads_done);
            if remaining_quota <= batch.len() {
                batch.truncate(remaining_quota);
                pages = batch.iter().map(|task| task.estimated_pages as usize).sum();
            }
            let (is_last, total_pages) =
                (batch.len() >= remaining_count.min(remaining_quota), pages_done + pages);
            let outcome = self.fetch_threads(&batch, limits, |task, outcome| {
                excluded.extend((outcome != FetchOutcome::Complete).then(|| task.key.clone()));
                (threads_done, remaining_count) = (threads_done + 1, remaining_count - 1);
                pages_done += task.estimated_pages as usize;
                self.emit_progress("Reading threads", pages_done, total_pages, "pages");
            });
            self.lock_report().threads_left =
                Some(remaining_count as u64).filter(|&remaining_count| remaining_count > 0);
            if outcome.is_err() || is_last || (limits.is_past_deadline)() {
                return outcome;
            }
        }
    }

    fn prefetch_feeds(&self, boards: &[BoardTask], limits: FetchLimits) -> Result<()> {
        let snapshot = self.flush_writer()?;
        let should_prefetch = |board: &BoardName| {
            let stats = snapshot.stats().boards.get(board).cloned().unwrap_or_default();
            let is_large = stats.thread_count - stats.with_body_count >= MIN_THREADS_FOR_FEED_CHECK;
            !snapshot.coverage.is_public(board) && is_large
                || count_completable_by_feed(&snapshot, board, |_| true) > 1
        };
        let mut boards = self.filter_accessible_boards(boards, &snapshot);
        boards.retain(should_prefetch);
        for (index, board) in boards.iter().enumerate().take_while(|_| !(limits.is_past_deadline)())
        {
            self.emit_progress("Reading feeds", index, boards.len(), "boards");
            self.fetch_first_posts_from_feed(board)?;
        }
        Ok(())
    }

    /// Returns tasks for the changed threads that are still incomplete and not in `fetched`, and
    /// removes all other ids from the listing checkpoints.
    pub(crate) fn collect_pending_tasks(
        &self,
        boards: &[BoardTask],
        fetched: &HashSet<ThreadRef>,
    ) -> Result<Vec<FetchTask>> {
        let (snapshot, mut tasks) = (self.flush_writer()?, Vec::new());
        for board in boards.iter().map(|board| &board.name) {
            let Some(mut listing) = self.get_checkpoint::<ListingCheckpoint>(board) else {
                continue;
            };
            listing.pending_thread_ids.retain(|&id| {
                let key = ThreadRef { board: board.clone(), id };
                let thread =
                    snapshot.find_thread(&key).map(|address| snapshot.read_fast_fields_at(address));
                let incomplete = thread
                    .filter(|fields| fields.flags.has_unfetched_posts() && !fields.is_deleted);
                let incomplete = incomplete.filter(|_| !fetched.contains(&key));
                tasks.extend(incomplete.map(|thread| FetchTask::from_fast_fields(board, &thread)));
                incomplete.is_some()
            });
            self.save_checkpoint(board, &listing)?;
        }
        tasks.sort_by(|a, b| b.cmp(a));
        Ok(tasks)
    }

    /// Fetches the threads that listings marked as changed.
    pub(crate) fn fetch_changed_threads(&self, boards: &[BoardTask]) -> Result<()> {
        let changed = self.collect_pending_tasks(boards, &HashSet::new())?;
        let snapshot = self.store.load_snapshot()?;
        let changed_boards: HashSet<_> = changed.iter().map(|task| &task.key.board).collect();
        for board in changed_boards {
            let pending_ids = self
                .get_checkpoint::<ListingCheckpoint>(board)
                .map_or_default(|checkpoint| checkpoint.pending_thread_ids);
            if count_completable_by_feed(&snapshot, board, |id| pending_ids.contains(&id)) > 1 {
                self.fetch_first_posts_from_feed(board)?;
            }
        }
        let changed = self.collect_pending_tasks(boards, &HashSet::new())?;
        let fetched = self.fetch_threads_with_progress("Reading changed threads", &changed)?;
        self.collect_pending_tasks(boards, &fetched).map(drop)
    }

    /// Fetches threads restored by `forget --undo`, which may not reappear in any listing.
    pub(crate) fn fetch_unforgotten_threads(&self) -> Result<()> {
        let coverage = &self.flush_writer()?.coverage;
        let boards = coverage.boards.iter().filter(|(board, _)| self.is_in_scope(board, coverage));
        let keys = boards.flat_map(|(board, board_coverage)| {
            board_coverage.unforgotten.iter().map(|&id| ThreadRef { board: board.clone(), id })
        });
        let tasks: Vec<_> = keys.map(FetchTask::without_priority).collect();
        for ThreadRef { board, id } in
            self.fetch_threads_with_progress("Reading threads again", &tasks)?
        {
            self.update_coverage(&board, move |board_coverage| {
                _ = board_coverage.unforgotten.remove(&id)
            })?;
        }
        Ok(())
    }
}
