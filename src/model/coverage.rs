//! Sync coverage of each board, and tombstones created by `forget`.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BoardName, Day, PostTime, ThreadRef, Timestamp, TombstoneScope};

/// Stored in each commit's payload, so it is always consistent with the documents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    pub boards: BTreeMap<BoardName, BoardCoverage>,
    /// When the last finished round of `sync recent` over all boards began.
    pub recent_sync_at: Option<Timestamp>,
    pub forgotten_threads: BTreeSet<ThreadRef>,
    pub forgotten_boards: BTreeSet<BoardName>,
    /// When each scope was last forgotten or, if it has no tombstone, when that was undone.
    pub tombstone_times: BTreeMap<TombstoneScope, Timestamp>,
    /// Whether an import into an empty data directory has started and not completed.
    pub restoring: bool,
}

impl Coverage {
    pub fn is_forgotten(&self, thread: &ThreadRef) -> bool {
        self.forgotten_boards.contains(&thread.board) || self.forgotten_threads.contains(thread)
    }

    /// Whether a listing of all the threads of `board` was finished.
    pub fn is_cataloged(&self, board: &BoardName) -> bool {
        self.boards.get(board).is_some_and(|board| board.catalogued_at.is_some())
    }

    /// Whether `board` is cataloged, and no thread is known to have been missed since.
    pub fn has_all_titles(&self, board: &BoardName) -> bool {
        self.is_cataloged(board) && self.boards[board].gaps.is_empty()
    }

    pub fn get_access(&self, board: &BoardName) -> Option<AccessRestriction> {
        self.boards.get(board)?.access
    }

    /// Whether a request for the feed of `board` succeeded in the last 24 hours.
    pub fn is_public(&self, board: &BoardName) -> bool {
        let feed_answered_at = self.boards.get(board).and_then(|board| board.feed_answered_at);
        feed_answered_at
            .is_some_and(|timestamp| (0..24 * 3600).contains(&timestamp.age().as_secs()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BoardCoverage {
    /// The Chinese title, where the forum gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section: Option<String>,
    /// Why the board could not be read when it was last tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<AccessRestriction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feed_answered_at: Option<Timestamp>,
    /// When a listing of all the board's threads was finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalogued_at: Option<Timestamp>,
    /// When the board was last looked at for new threads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_at: Option<Timestamp>,
    /// That look was at its feed, which shows no replies.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_checked_by_feed: bool,
    /// With `is_checked_by_feed`, the time of the last check that included replies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list_checked_at: Option<Timestamp>,
    /// Until `catalogued_at` is set, only threads active on or after this day have been listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listed_since: Option<Day>,
    /// The earliest time at which a complete thread was checked, if `listed_since` is not before
    /// it. Replies after this time may be missing, whatever `checked_at` is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale_since: Option<Timestamp>,
    /// Spans in which threads are known to have been missed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<CoverageGap>,
    /// The ids of threads that are no longer forgotten, until a sync has fetched them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unforgotten: BTreeSet<u64>,
}

impl BoardCoverage {
    /// The time of the last check of the board's list or counts, which include replies.
    pub fn get_list_checked_at(&self) -> Option<Timestamp> {
        if self.is_checked_by_feed { self.list_checked_at } else { self.checked_at }
    }

    /// The time up to which every complete thread of the board holds all its posts.
    pub fn get_replies_checked_at(&self) -> Option<Timestamp> {
        let checked_at = self.get_list_checked_at()?;
        Some(self.stale_since.map_or(checked_at, |stale_since| stale_since.min(checked_at)))
    }

    /// The time up to which the board was checked for new threads.
    pub fn get_threads_checked_at(&self) -> Option<Timestamp> {
        if self.is_checked_by_feed { self.checked_at } else { self.get_replies_checked_at() }
    }

    /// Resets everything except the board's title and section.
    pub fn clear_sync_state(&mut self) {
        let BoardCoverage { title, section, .. } = std::mem::take(self);
        *self = BoardCoverage { title, section, ..BoardCoverage::default() };
    }

    pub fn record_feed_check(&mut self, checked_at: Timestamp) {
        self.list_checked_at = self.get_list_checked_at();
        (self.checked_at, self.is_checked_by_feed) = (Some(checked_at), true);
    }

    pub fn record_list_check(&mut self, checked_at: Timestamp) {
        self.list_checked_at = None;
        (self.checked_at, self.is_checked_by_feed) = (Some(checked_at), false);
    }

    /// Records that every thread active on or after `day` has been listed.
    pub fn record_listed_since(&mut self, day: Day) {
        if self.catalogued_at.is_none() {
            self.listed_since = Some(self.listed_since.map_or(day, |known| known.min(day)));
            self.stale_since = self.stale_since.filter(|&time| !self.is_listed_after(time));
        }
    }

    pub fn record_catalog_end(&mut self, finished_at: Timestamp) {
        (self.catalogued_at, self.listed_since, self.stale_since) = (Some(finished_at), None, None);
    }

    /// Records a thread that was complete at `verified_at`, which no listing may have shown since.
    pub fn record_complete_thread(&mut self, verified_at: Timestamp) {
        let has_listing = self.listed_since.is_some() || self.get_list_checked_at().is_some();
        if has_listing && !self.is_listed_after(verified_at) {
            self.stale_since = self.stale_since.into_iter().chain([verified_at]).min();
        }
    }

    /// Whether listings included every thread with a reply after `time`. The comparison is strict
    /// because `time` is by the local clock and `listed_since` by the forum's.
    fn is_listed_after(&self, time: Timestamp) -> bool {
        self.catalogued_at.is_some() || self.listed_since.is_some_and(|day| day < time.day())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Access")]
pub enum AccessRestriction {
    NeedsLogin,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Gap")]
pub struct CoverageGap {
    pub from: PostTime,
    pub to: PostTime,
}
