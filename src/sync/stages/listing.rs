//! Board listings: incremental, down to a watermark, and complete, for the catalog.

use std::collections::BTreeSet;

use anyhow::Result;

use super::discover_boards::BoardTask;
use super::list_cursor::{ListCursor, iter_anchors};
use crate::forum::{Error, ListPage, ListRow};
use crate::index::Snapshot;
use crate::model::{BoardCoverage, BoardName, Completeness, Day, PostTime, Precision, Timestamp};
use crate::sync::change_detection::changes_stored_thread;
use crate::sync::checkpoint::{
    BoardCountsSample, CatalogCheckpoint, Checkpoint, ListingCheckpoint, MarkedThreads,
};
use crate::sync::crawler::Crawler;

/// Days relisted if a cataloged board's checkpoint is lost, as a catalog crawl can take days.
const CATALOG_MARGIN_DAYS: i32 = 7;
/// Maximum age of unchanged counts that still prove that no row has shifted.
const COUNTS_TTL_SECONDS: i64 = 60;
const MAX_CONSECUTIVE_FAILURES: u32 = 2;
/// The most days that a round lists back for a stale thread. Older ones are left to `sync full`.
const MAX_BACKFILL_DAYS: i32 = 60;

/// Result of requesting a cursor's next page.
enum ListPageOutcome {
    Fetched(ListPage),
    /// The list has shrunk, and the cursor was rewound.
    OutOfRange,
    Failed,
}

impl Crawler<'_> {
    fn fetch_list_page(
        &self,
        board: &BoardName,
        cursor: &mut ListCursor,
        page: u32,
    ) -> Result<ListPageOutcome> {
        if !self.is_in_scope(board, &self.store.load_snapshot()?.coverage) {
            return Ok(ListPageOutcome::Failed);
        }
        let error = match self.forum.fetch_board_page(self.context, board, page) {
            // Without times, the watermark is never reached and each round lists every page.
            Ok(list)
                if list.rows.iter().any(|row| !row.is_sticky)
                    && iter_anchors(&list).count() == 0 =>
            {
                Error::Parse("a list without times".into())
            }
            Ok(list) => {
                cursor.advance_past(&list);
                return Ok(ListPageOutcome::Fetched(list));
            }
            Err(Error::PageOutOfRange { last, .. }) => {
                cursor.rewind_to(last);
                return Ok(ListPageOutcome::OutOfRange);
            }
            Err(error) => error,
        };
        self.handle_fetch_error(Some(board), format!("page {page} of board {board}"), error)?;
        Ok(ListPageOutcome::Failed)
    }

    /// Stores the changed rows of `page`. Returns the ids of threads to fetch: those with a reply
    /// since `watermark`, and changed ones that have stored posts.
    pub(crate) fn store_changed_rows(
        &self,
        page: ListPage,
        watermark: Option<PostTime>,
    ) -> Result<BTreeSet<u64>> {
        self.record_marks(&page.rows)?;
        let snapshot = self.store.load_snapshot()?;
        let (mut updates, mut changed) = (Vec::new(), BTreeSet::new());
        for update in page.rows.into_iter().map(|row| row.update) {
            let metadata = &update.thread.metadata;
            let completeness = snapshot
                .find_thread(&metadata.key)
                .map(|address| snapshot.read_fast_fields_at(address).completeness);
            let is_changed = changes_stored_thread(&snapshot, &update)?;
            let is_active = watermark.is_some_and(|watermark| {
                metadata.last_reply_at.is_none_or(|replied_at| !watermark.is_later_than(replied_at))
            });
            if is_active
                || is_changed
                    && completeness
                        .is_some_and(|completeness| completeness != Completeness::NotIndexed)
            {
                changed.insert(metadata.key.id);
            }
            updates.extend(is_changed.then_some(update));
        }
        self.add_updates(updates)?;
        Ok(changed)
    }

    /// Updates the `MarkedThreads` checkpoint from `rows`, which are all of one board.
    fn record_marks(&self, rows: &[ListRow]) -> Result<()> {
        let Some(first_row) = rows.first() else { return Ok(()) };
        let board = &first_row.update.thread.metadata.key.board;
        let MarkedThreads(mut ids) = self.get_checkpoint(board).unwrap_or_default();
        let mut has_changed = false;
        // A sticky row's icon replaces its mark.
        for row in rows.iter().filter(|row| !row.is_sticky) {
            let id = row.update.thread.metadata.key.id;
            has_changed |= if row.is_marked { ids.insert(id) } else { ids.remove(&id) };
        }
        if has_changed { self.save_checkpoint(board, &MarkedThreads(ids)) } else { Ok(()) }
    }

    /// Lists a board down to where the last listing began. A board that was never listed gets one
    /// page, or the pages back to `initial_watermark` and to its complete threads' last checks.
    /// Returns the list cursor unless a page failed.
    pub(crate) fn list_recent_pages(
        &self,
        board: &BoardTask,
        initial_watermark: Option<PostTime>,
    ) -> Result<Option<ListCursor>> {
        let (name, listed_at) = (&board.name, Timestamp::now());
        let mut listing = self.get_checkpoint(name).unwrap_or(ListingCheckpoint {
            listed_at,
            watermark: None,
            counts: None,
            pending_thread_ids: BTreeSet::new(),
        });
        let snapshot = self.store.load_snapshot()?;
        let board_coverage = snapshot.coverage.boards.get(name).cloned().unwrap_or_default();
        let watermark = listing
            .watermark
            .or_else(|| derive_watermark_from_coverage(&board_coverage, initial_watermark));
        // After the first listing, each commit keeps `stale_since` up to date.
        let stale_since = match (board_coverage.catalogued_at, board_coverage.listed_since) {
            (None, None) => find_earliest_verified_time(&snapshot, name)?,
            _ => board_coverage.stale_since,
        };
        drop(snapshot);
        let backfill_horizon = initial_watermark.and(stale_since).and_then(get_backfill_horizon);
        let stop_time = watermark.into_iter().chain(backfill_horizon).min();

        let (mut cursor, mut newest_reply_at) = (ListCursor::new(), None);
        while let Some(page) = cursor.next_page() {
            match self.fetch_list_page(name, &mut cursor, page)? {
                ListPageOutcome::Fetched(list) => {
                    newest_reply_at =
                        newest_reply_at.or(iter_anchors(&list).next().map(|row| row.last_reply_at));
                    listing.pending_thread_ids.extend(self.store_changed_rows(list, watermark)?);
                }
                ListPageOutcome::OutOfRange => continue,
                ListPageOutcome::Failed => {
                    // Clearing `counts` makes the board due again, or in a day if it is denied.
                    self.save_checkpoint(
                        name,
                        &ListingCheckpoint { listed_at, counts: None, ..listing },
                    )?;
                    return Ok(None);
                }
            }
            if stop_time.is_none_or(|stop_time| cursor.has_passed(stop_time)) {
                break;
            }
        }

        self.lock_report().boards_read += 1;
        let (listed_since, has_slid) = (cursor.get_listed_since(), cursor.has_shifted);
        self.update_coverage(name, move |coverage| {
            // A thread that moved to a page already read may have had an earlier reply too.
            if !has_slid {
                coverage.record_list_check(listed_at);
            }
            coverage.record_listed_since(listed_since.unwrap_or(listed_at.day().add_days(1)));
            stale_since.into_iter().for_each(|time| coverage.record_complete_thread(time));
            coverage.access = None;
            coverage.gaps.clear();
        })?;
        if cursor.next_page().is_none() {
            self.complete_catalog(name)?;
        }
        let watermark = Some(compute_next_watermark(newest_reply_at, listed_at));
        let counts = board.counts.clone().or(listing.counts);
        self.save_checkpoint(
            name,
            &ListingCheckpoint {
                listed_at,
                watermark,
                counts,
                pending_thread_ids: listing.pending_thread_ids,
            },
        )?;
        Ok(Some(cursor))
    }

    fn complete_catalog(&self, board: &BoardName) -> Result<()> {
        let now = Timestamp::now();
        self.update_coverage(board, move |coverage| coverage.record_catalog_end(now))?;
        self.save_checkpoint_by_key(Some(board), CatalogCheckpoint::build_key(board), None)
    }

    /// Lists up to `max_pages` more pages, resuming from `recent_cursor` or the checkpoint.
    pub(crate) fn catalog_board(
        &self,
        board: &BoardTask,
        recent_cursor: Option<ListCursor>,
        (max_pages, since): (Option<u32>, Option<Day>),
        mut on_page: impl FnMut(),
    ) -> Result<()> {
        let name = &board.name;
        let checkpoint = self.get_checkpoint::<CatalogCheckpoint>(name);
        let pages_done = checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.pages_done);
        let is_past_cutoff = |cursor: &ListCursor| {
            since.is_some_and(|since| cursor.has_passed(PostTime::from_day(since)))
        };
        let recent_cursor = recent_cursor.filter(|recent_cursor| {
            recent_cursor.get_progress().is_some_and(|(pages, _)| pages >= pages_done)
        });
        let mut cursor = match (recent_cursor, checkpoint) {
            (Some(recent_cursor), _) => recent_cursor,
            (None, None) => ListCursor::new(),
            (None, Some(checkpoint)) => {
                let mut cursor = ListCursor::resume_after(pages_done, checkpoint.anchor);
                if !is_past_cutoff(&cursor)
                    && !has_unchanged_counts(board, checkpoint.counts.as_ref())
                {
                    cursor.rewind_to(pages_done);
                }
                cursor
            }
        };
        let last_page = pages_done.saturating_add(max_pages.unwrap_or(u32::MAX));
        let (mut has_skipped_page, mut failure_count) = (false, 0);
        while let Some(page) = cursor.next_page() {
            if let Some((pages_done, anchor)) = cursor.get_progress().filter(|_| !has_skipped_page)
            {
                self.save_checkpoint(
                    name,
                    &CatalogCheckpoint { pages_done, anchor, counts: board.counts.clone() },
                )?;
                if let Some(day) = cursor.get_listed_since().filter(|_| !cursor.has_shifted) {
                    self.update_coverage(name, move |coverage| {
                        if coverage.listed_since.is_some() {
                            coverage.record_listed_since(day);
                        }
                    })?;
                }
            }
            if page > last_page
                || is_past_cutoff(&cursor)
                || failure_count == MAX_CONSECUTIVE_FAILURES
            {
                return Ok(());
            }
            match self.fetch_list_page(name, &mut cursor, page)? {
                ListPageOutcome::Fetched(list) => {
                    self.store_changed_rows(list, None)?;
                    failure_count = 0;
                    on_page();
                }
                ListPageOutcome::OutOfRange => {}
                ListPageOutcome::Failed => {
                    cursor.skip_page();
                    (has_skipped_page, failure_count) = (true, failure_count + 1);
                }
            }
        }
        if has_skipped_page || cursor.has_shifted && self.list_recent_pages(board, None)?.is_none()
        {
            return Ok(());
        }
        self.complete_catalog(name)
    }
}

fn has_unchanged_counts(board: &BoardTask, previous: Option<&BoardCountsSample>) -> bool {
    board.counts.as_ref().zip(previous).is_some_and(|(current, previous)| {
        current.sampled_at.age().as_secs() < COUNTS_TTL_SECONDS && current.has_same_counts(previous)
    })
}

/// The earliest time up to which a complete thread of `board` is verified.
fn find_earliest_verified_time(
    snapshot: &Snapshot,
    board: &BoardName,
) -> Result<Option<Timestamp>> {
    let mut verified_times = Vec::new();
    for address in snapshot.list_board_threads(board) {
        let summary = snapshot.read_fast_fields_at(address);
        if summary.completeness == Completeness::Complete && !summary.is_deleted {
            verified_times.extend(snapshot.read_thread_at(address)?.get_verified_at());
        }
    }
    Ok(verified_times.into_iter().min())
}

/// The time back to which a round lists a board in order to clear `stale_since`, if it does.
pub(crate) fn get_backfill_horizon(stale_since: Timestamp) -> Option<PostTime> {
    let day = stale_since.day();
    (Day::today().days_since(day) <= MAX_BACKFILL_DAYS)
        .then(|| PostTime::from_day(day.add_days(-1)))
}

/// Returns a watermark that precedes the catalog time, the last check and every recorded gap.
fn derive_watermark_from_coverage(
    board_coverage: &BoardCoverage,
    initial: Option<PostTime>,
) -> Option<PostTime> {
    let catalog_day = board_coverage
        .catalogued_at
        .map(|timestamp| timestamp.day().add_days(-CATALOG_MARGIN_DAYS));
    let checked_day = board_coverage.checked_at.filter(|_| initial.is_some()).map(Timestamp::day);
    let listed =
        board_coverage.get_list_checked_at().map(Timestamp::day).or(board_coverage.listed_since);
    let gaps = board_coverage.gaps.iter().map(|gap| gap.from.day());
    catalog_day
        .into_iter()
        .chain(checked_day)
        .chain(listed)
        .chain(gaps)
        .map(PostTime::from_day)
        .chain(initial)
        .min()
}

/// Returns a lower bound on the time of any post that this listing did not include.
fn compute_next_watermark(newest_reply_at: Option<PostTime>, listed_at: Timestamp) -> PostTime {
    let today = listed_at.day();
    match newest_reply_at {
        Some(time) if time.precision() == Precision::Day => {
            PostTime::from_day(time.day().add_days(1).min(today))
        }
        Some(time) => time.min(listed_at.to_post_time()),
        None => PostTime::from_day(today.add_days(-1)),
    }
}
