//! The top ten and the boards' feeds, which need no account.

use anyhow::Result;

use super::discover_boards::is_older_than_one_day;
use crate::forum::{Error, Feed, FeedResponse};
use crate::model::{
    AccessRestriction, BoardCoverage, BoardName, CoverageGap, ThreadUpdate, Timestamp,
};
use crate::sync::change_detection::filter_changed_updates;
use crate::sync::checkpoint::{FeedCheckpoint, ListingCheckpoint};
use crate::sync::crawler::Crawler;
use crate::sync::frontier::FEED_ITEM_COUNT;

/// Tolerance for the local clock being ahead of the forum's.
const CLOCK_SKEW_SECONDS: i64 = 600;
/// Beyond this, a board's oldest gaps are merged, as every commit serializes the coverage.
const MAX_GAPS: usize = 16;
/// A feed that stays empty for this long indicates a board that was closed to guests.
const MAX_OUTAGE_MINUTES: i64 = 60;

impl Crawler<'_> {
    pub(crate) fn add_changed_updates(&self, updates: Vec<ThreadUpdate>) -> Result<()> {
        self.add_updates(filter_changed_updates(&*self.store.load_snapshot()?, updates)?)
    }

    pub(crate) fn sync_top_ten(&self) -> Result<()> {
        match self.forum.fetch_top_ten(self.context) {
            Ok(top_ten) => self.add_changed_updates(top_ten.threads),
            Err(error) => self.handle_fetch_error(None, "the top ten", error),
        }
    }

    /// Stores the new threads in the feed of `board`, and records a gap if the feed overflowed.
    pub(crate) fn sync_feed(&self, board: &BoardName) -> Result<()> {
        let checkpoint: FeedCheckpoint = self.get_checkpoint(board).unwrap_or_default();
        let fetch_feed =
            || self.forum.fetch_feed(self.context, board, checkpoint.last_modified.as_ref());
        let response = match fetch_feed() {
            // An overloaded forum also returns an empty body. Conditional requests already retry.
            Ok(FeedResponse::NoFeed)
                if checkpoint.last_modified.is_none() && checkpoint.empty_since.is_none() =>
            {
                fetch_feed()
            }
            response => response,
        };
        let (fetched_at, gap, checkpoint) = match response {
            Ok(FeedResponse::Modified(feed)) => {
                let gap = self.detect_gap(board, &feed, &checkpoint)?;
                let ids = feed.threads.iter().map(|item| item.thread.metadata.key.id);
                let newest_thread_id = ids.max().max(checkpoint.newest_thread_id);
                self.add_changed_updates(feed.threads)?;
                if let Some(error) = feed.item_error {
                    self.record_skipped_item(format!("an item in the feed of {board}"), error);
                    return self.update_coverage(board, move |coverage| {
                        coverage.feed_answered_at = Some(feed.fetched_at)
                    });
                }
                (
                    feed.fetched_at,
                    gap,
                    FeedCheckpoint {
                        last_modified: feed.last_modified,
                        newest_thread_id,
                        ..FeedCheckpoint::default()
                    },
                )
            }
            Ok(FeedResponse::NotModified { fetched_at }) => (fetched_at, None, checkpoint),
            Ok(FeedResponse::NoFeed) if !self.record_empty_feed(board)? => {
                self.record_skipped_item(
                    format!("the feed of {board}"),
                    "it came back empty, and had threads before",
                );
                return Ok(());
            }
            Ok(FeedResponse::NoFeed) => {
                return self.mark_inaccessible(
                    board,
                    AccessRestriction::NeedsLogin,
                    Error::NeedsLogin(None),
                );
            }
            Err(error) => {
                return self.handle_fetch_error(Some(board), format!("the feed of {board}"), error);
            }
        };
        self.lock_report().boards_read += 1;
        self.lock_report().gaps.extend(gap.map(|gap| (board.clone(), gap)));
        self.update_coverage(board, move |coverage| {
            (coverage.access, coverage.feed_answered_at) = (None, Some(fetched_at));
            coverage.record_feed_check(fetched_at);
            gap.into_iter().for_each(|gap| add_gap(coverage, gap));
        })?;
        self.save_checkpoint(board, &checkpoint)
    }

    /// Records an empty feed response. Returns whether `board` is now assumed to have no feed.
    fn record_empty_feed(&self, board: &BoardName) -> Result<bool> {
        let (checkpoint, now) =
            (self.get_checkpoint::<FeedCheckpoint>(board).unwrap_or_default(), Timestamp::now());
        let has_no_feed = checkpoint.newest_thread_id.is_none()
            || checkpoint
                .empty_since
                .is_some_and(|timestamp| timestamp.age().as_mins() >= MAX_OUTAGE_MINUTES);
        let confirmed_empty_at = checkpoint.empty_since.filter(|_| has_no_feed).and(Some(now));
        let empty_since = checkpoint.empty_since.or(Some(now));
        self.update_coverage(board, |coverage| coverage.feed_answered_at = None)?;
        self.save_checkpoint(
            board,
            &FeedCheckpoint { last_modified: None, empty_since, confirmed_empty_at, ..checkpoint },
        )?;
        Ok(has_no_feed)
    }

    /// Returns the gap between the last check and the oldest item of a full `feed`, if any.
    fn detect_gap(
        &self,
        board: &BoardName,
        feed: &Feed,
        checkpoint: &FeedCheckpoint,
    ) -> Result<Option<CoverageGap>> {
        let stored_coverage = &self.store.load_snapshot()?.coverage;
        let checked_at = stored_coverage
            .boards
            .get(board)
            .and_then(|coverage| coverage.checked_at.or(coverage.catalogued_at));
        let oldest = feed.threads.last().filter(|_| feed.threads.len() >= FEED_ITEM_COUNT);
        let (Some(checked_at), Some(oldest)) = (checked_at, oldest) else { return Ok(None) };
        let counts_sample =
            self.get_checkpoint::<ListingCheckpoint>(board).and_then(|listing| listing.counts);
        let newest_listed_id =
            counts_sample.and_then(|sample| sample.counts.newest_thread).map(|(id, _)| id);
        let (from, to) = (
            checked_at.to_post_time(),
            oldest.thread.metadata.posted_at.unwrap_or(feed.fetched_at.to_post_time()),
        );
        let has_gap = Some(oldest.thread.metadata.key.id)
            > checkpoint.newest_thread_id.max(newest_listed_id)
            && to.seconds() > from.seconds() - CLOCK_SKEW_SECONDS;
        Ok(has_gap.then_some(CoverageGap { from: from.min(to), to }))
    }

    /// Stores first posts from the feed, to save page requests. Ignores non-fatal errors.
    pub(crate) fn fetch_first_posts_from_feed(&self, board: &BoardName) -> Result<()> {
        let checkpoint = self.get_checkpoint::<FeedCheckpoint>(board).unwrap_or_default();
        let confirmed_empty_at = checkpoint.confirmed_empty_at.or(checkpoint.empty_since);
        if confirmed_empty_at.is_some_and(|timestamp| !is_older_than_one_day(timestamp)) {
            return Ok(());
        }
        match self.forum.fetch_feed(self.context, board, None) {
            Ok(FeedResponse::Modified(Feed { threads, fetched_at, .. })) => {
                self.add_changed_updates(threads)?;
                self.update_coverage(board, move |coverage| {
                    coverage.feed_answered_at = Some(fetched_at)
                })
            }
            Ok(_) => self.record_empty_feed(board).map(drop),
            Err(error) if error.is_fatal_for_sync() => Err(error.into()),
            Err(_) => Ok(()),
        }
    }
}

fn add_gap(board: &mut BoardCoverage, gap: CoverageGap) {
    if !board.gaps.iter().any(|existing| existing.from <= gap.from && gap.to <= existing.to) {
        board.gaps.push(gap);
    }
    if board.gaps.len() > MAX_GAPS {
        let oldest = board.gaps.remove(0);
        board.gaps[0].from = board.gaps[0].from.min(oldest.from);
    }
}
