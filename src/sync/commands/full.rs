//! `sync full`: catalogs every board, then fetches the threads' posts.

use std::collections::HashSet;

use anyhow::Result;

use crate::forum::Error;
use crate::index::Snapshot;
use crate::model::{Day, PAGE_SIZE};
use crate::sync::checkpoint::CatalogCheckpoint;
use crate::sync::crawler::Crawler;
use crate::sync::frontier::{Frontier, TaskFilter, count_outdated};
use crate::sync::stages::discover_boards::BoardTask;
use crate::sync::stages::fetch_threads::FetchLimits;
use crate::sync::stages::list_cursor::ListCursor;
use crate::sync::{SyncEvent, SyncJob, SyncReport, Syncer};

const ROWS_PER_PAGE: u64 = 30;
/// Used in estimates when only a board's thread count is known.
const AVERAGE_POSTS_PER_THREAD: u64 = 8;
/// Used in estimates: the mean unused fraction of a thread's last page.
const AVERAGE_UNUSED_PAGE_FRACTION: f64 = 0.65;

#[derive(Clone, Copy, Debug, Default)]
pub struct FullSyncOptions {
    pub catalog_only: bool,
    pub content_only: bool,
    /// Only threads last active on or after this day.
    pub since: Option<Day>,
    /// Limit per run; the next run resumes from the checkpoint.
    pub max_pages_per_board: Option<u32>,
    pub max_threads: Option<usize>,
    pub max_pages_per_thread: Option<u32>,
}

impl FullSyncOptions {
    fn to_task_filter(self) -> TaskFilter {
        TaskFilter { since: self.since, max_pages: self.max_pages_per_thread }
    }
}

/// A board, and its list cursor if this run has already listed its newest pages.
type BoardCursor<'a> = (&'a BoardTask, Option<ListCursor>);

impl Syncer<'_> {
    pub fn sync_full(&self, options: &FullSyncOptions) -> Result<SyncReport> {
        let _lock = self.acquire_sync_lock("full")?;
        self.run_job(SyncJob::Full, |crawler| {
            crawler.reject_forgotten_boards()?;
            let boards = match options.content_only {
                true => crawler.load_stored_boards(options)?,
                false => crawler.catalog_boards(options)?,
            };
            if !options.catalog_only {
                let (filter, max_threads) = (options.to_task_filter(), options.max_threads);
                crawler.fetch_unforgotten_threads()?;
                let limits = FetchLimits { filter, max_threads, ..FetchLimits::UNLIMITED };
                crawler.fetch_incomplete_threads(&boards, limits, &mut HashSet::new())?;
            }
            crawler.collect_pending_tasks(&boards, &HashSet::new()).map(drop)
        })
    }
}

impl Crawler<'_> {
    fn load_stored_boards(&self, options: &FullSyncOptions) -> Result<Vec<BoardTask>> {
        let (boards, snapshot) = (self.list_board_tasks()?, self.store.load_snapshot()?);
        let accessible = self.filter_accessible_boards(&boards, &snapshot);
        let frontier = Frontier::from_snapshot(
            &snapshot,
            &accessible,
            options.to_task_filter(),
            &HashSet::new(),
            |board| self.get_checkpoint(board),
        )?;
        if frontier.thread_count == 0
            && snapshot.compute_thread_stats(self.boards, Default::default()).thread_count == 0
        {
            let note = "No thread is listed yet; run `byr-mcp sync full` without --content-only.";
            self.lock_report().notes.push(note.into());
        }
        self.emit_estimate(0, (frontier.thread_count as u64, frontier.page_count as u64), options);
        Ok(boards)
    }

    fn catalog_boards(&self, options: &FullSyncOptions) -> Result<Vec<BoardTask>> {
        if !self.is_logged_in {
            let (login_hint, alternatives) =
                (self.format_login_hint(), "`sync public` and `sync full --content-only`");
            return Err(
                Error::NeedsLogin(Some(format!("{login_hint}; {alternatives} need none"))).into()
            );
        }
        if self.boards.is_empty() {
            self.discover_boards()?;
        }
        let (boards, snapshot) =
            (self.fetch_board_tasks_with_counts()?, self.store.load_snapshot()?);
        let mut board_cursors: Vec<BoardCursor> =
            boards.iter().map(|board| (board, None)).collect();
        // Without section counts, board sizes come from their first list pages.
        let has_counts = boards.iter().any(|board| board.counts.is_some());
        if has_counts {
            self.estimate_requests(&board_cursors, &snapshot, options);
        }
        let mut failed = HashSet::new();
        for (index, (board, cursor)) in board_cursors.iter_mut().enumerate() {
            self.emit_progress("Listing boards", index, boards.len(), "boards");
            if !self.may_have_changed(board, &snapshot) && !self.is_ambiguous(board, &snapshot) {
                self.record_unchanged_board(board, &snapshot)?;
                continue;
            }
            *cursor = self.list_recent_pages(board, None)?;
            failed.extend(cursor.is_none().then_some(&board.name));
        }
        let snapshot = self.flush_writer()?;
        if !has_counts {
            self.estimate_requests(&board_cursors, &snapshot, options);
        }

        board_cursors.retain(|(board, _)| {
            !failed.contains(&board.name) && self.needs_catalog(board, &snapshot)
        });
        let count_remaining = |board_cursor: &BoardCursor| {
            self.count_remaining_list_pages(board_cursor, options)
                - u64::from(board_cursor.1.is_some())
        };
        let total = board_cursors.iter().map(count_remaining).sum::<u64>() as usize;
        drop(snapshot);
        let mut pages_done = 0;
        for (board, cursor) in board_cursors {
            self.catalog_board(
                board,
                cursor,
                (options.max_pages_per_board, options.since),
                || {
                    pages_done += 1;
                    self.emit_progress(
                        "Listing threads",
                        pages_done,
                        total.max(pages_done),
                        "pages",
                    );
                },
            )?;
        }
        Ok(boards)
    }

    fn needs_catalog(&self, board: &BoardTask, snapshot: &Snapshot) -> bool {
        !snapshot.coverage.is_cataloged(&board.name)
            && !self.is_inaccessible(&board.name, &snapshot.coverage)
    }

    fn count_remaining_list_pages(
        &self,
        board_cursor: &BoardCursor,
        options: &FullSyncOptions,
    ) -> u64 {
        let pages_done = self
            .get_checkpoint::<CatalogCheckpoint>(&board_cursor.0.name)
            .map_or(0, |checkpoint| checkpoint.pages_done);
        let remaining = estimate_board_size(board_cursor)
            .0
            .div_ceil(ROWS_PER_PAGE)
            .saturating_sub(pages_done.into())
            .max(1);
        remaining.min(options.max_pages_per_board.unwrap_or(u32::MAX).max(1).into())
    }

    fn estimate_requests(
        &self,
        boards: &[BoardCursor],
        snapshot: &Snapshot,
        options: &FullSyncOptions,
    ) {
        let (mut list_pages, mut threads, mut thread_pages) = (0, 0, 0.0);
        for board_cursor @ (board, _) in boards {
            if self.is_inaccessible(&board.name, &snapshot.coverage) {
                continue;
            }
            let stored = snapshot.stats().boards.get(&board.name).cloned().unwrap_or_default();
            let (total_threads, total_posts) = estimate_board_size(board_cursor);
            let pages = match self.needs_catalog(board, snapshot) {
                true => self.count_remaining_list_pages(board_cursor, options),
                false => u64::from(
                    self.may_have_changed(board, snapshot) || self.is_ambiguous(board, snapshot),
                ),
            };
            let listed_threads = total_threads.min(stored.thread_count + pages * ROWS_PER_PAGE);
            let posts = (total_posts * listed_threads / total_threads.max(1))
                .saturating_sub(stored.post_count);
            let incomplete_threads =
                listed_threads.saturating_sub(stored.complete_count).min(posts);
            list_pages += pages;
            let (outdated_threads, outdated_pages) = count_outdated(snapshot, &board.name);
            threads += incomplete_threads + outdated_threads;
            thread_pages += outdated_pages as f64;
            thread_pages += posts as f64 / f64::from(PAGE_SIZE)
                + incomplete_threads as f64 * AVERAGE_UNUSED_PAGE_FRACTION;
        }
        self.emit_estimate(list_pages, (threads, thread_pages as u64), options);
    }

    fn emit_estimate(
        &self,
        list_pages: u64,
        (threads, pages): (u64, u64),
        options: &FullSyncOptions,
    ) {
        let thread_limit = options.max_threads.map_or(threads, |max| threads.min(max as u64));
        let thread_limit = if options.catalog_only { 0 } else { thread_limit };
        let page_limit =
            options.max_pages_per_thread.map_or(u64::MAX, |max| thread_limit * u64::from(max));
        let requests =
            list_pages + (pages * thread_limit / threads.max(1)).max(thread_limit).min(page_limit);
        (self.observer)(SyncEvent::Estimate {
            requests,
            duration: self.crawl_delay.mul_f64(requests as f64),
            marks_as_read: self.is_logged_in && !options.catalog_only,
        });
    }
}

/// Returns a board's `(threads, posts)` from its counts, or else estimated from its cursor.
fn estimate_board_size((board, cursor): &BoardCursor) -> (u64, u64) {
    match &board.counts {
        Some(sample) => (sample.counts.threads.into(), sample.counts.posts.into()),
        None => {
            let threads =
                cursor.as_ref().and_then(|cursor| cursor.total_threads).map_or(0, u64::from);
            (threads, threads * AVERAGE_POSTS_PER_THREAD)
        }
    }
}
