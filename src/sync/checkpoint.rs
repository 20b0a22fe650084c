//! Per-board sync checkpoints. Losing one only causes repeated requests.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::forum::{BoardCounts, LastModified};
use crate::model::{BoardName, PostTime, Timestamp};
use crate::store::Checkpoints;

/// Key of the time of the last board discovery.
pub(crate) const DISCOVERY_KEY: &str = "discovery";

pub(crate) trait Checkpoint: Serialize + DeserializeOwned {
    const KIND: &'static str;

    fn build_key(board: &BoardName) -> String {
        format!("{}/{}", Self::KIND, board.as_str().to_ascii_lowercase())
    }
}

/// State of the last incremental listing of a board.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ListingCheckpoint {
    pub listed_at: Timestamp,
    /// In forum time. The next listing stops at the first row whose last reply is earlier.
    #[serde(rename = "horizon")]
    pub watermark: Option<PostTime>,
    /// The board's counts from its section page, sampled just before the listing.
    pub counts: Option<BoardCountsSample>,
    /// Ids of changed threads that have not been fetched yet.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[serde(rename = "unread")]
    pub pending_thread_ids: BTreeSet<u64>,
}

impl Checkpoint for ListingCheckpoint {
    const KIND: &'static str = "listing";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct BoardCountsSample {
    #[serde(rename = "counted_at")]
    pub sampled_at: Timestamp,
    #[serde(flatten)]
    pub counts: BoardCounts,
}

impl BoardCountsSample {
    pub(crate) fn has_same_counts(&self, previous: &BoardCountsSample) -> bool {
        let is_same_day = self.sampled_at.day() == previous.sampled_at.day();
        let posts_today = if is_same_day { previous.counts.posts_today } else { 0 };
        self.counts == BoardCounts { posts_today, ..previous.counts.clone() }
    }
}

/// Progress of an unfinished catalog crawl.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CatalogCheckpoint {
    pub pages_done: u32,
    pub anchor: Option<ListAnchor>,
    pub counts: Option<BoardCountsSample>,
}

impl Checkpoint for CatalogCheckpoint {
    const KIND: &'static str = "catalogue";
}

/// The last row read, used to resynchronize the cursor after rows shift between pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ListAnchor {
    pub thread_id: u64,
    pub last_reply_at: PostTime,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FeedCheckpoint {
    #[serde(rename = "version")]
    pub last_modified: Option<LastModified>,
    #[serde(rename = "newest_thread")]
    pub newest_thread_id: Option<u64>,
    /// Start of the current run of empty responses, which an overloaded forum also returns.
    pub empty_since: Option<Timestamp>,
    /// When a repeated request last confirmed that the board has no feed.
    #[serde(rename = "silent_at")]
    pub confirmed_empty_at: Option<Timestamp>,
}

impl Checkpoint for FeedCheckpoint {
    const KIND: &'static str = "feed";
}

/// Ids of threads whose last fetch failed. Without this, a few permanent failures would open the
/// circuit breaker in every sync before it reached the other threads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FailedThreads(pub BTreeSet<u64>);

impl Checkpoint for FailedThreads {
    const KIND: &'static str = "failed";
}

/// Ids of threads that had a moderator's mark when they were last listed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct MarkedThreads(pub BTreeSet<u64>);

impl Checkpoint for MarkedThreads {
    const KIND: &'static str = "marked";
}

/// Removes all checkpoints of `board`, so that the next sync starts it from scratch.
pub fn reset_board_checkpoints(checkpoints: &mut Checkpoints, board: &BoardName) {
    for key in [
        ListingCheckpoint::build_key(board),
        CatalogCheckpoint::build_key(board),
        FeedCheckpoint::build_key(board),
        FailedThreads::build_key(board),
        MarkedThreads::build_key(board),
    ] {
        checkpoints.remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_round_trip<T: Checkpoint>(key: &str, json: &str) {
        assert_eq!(T::build_key(&"Job".parse().unwrap()), key);
        let checkpoint: T = serde_json::from_str(json).unwrap();
        let expected: serde_json::Value = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_value(checkpoint).unwrap(), expected);
    }

    #[test]
    fn keeps_every_field_of_format_1() {
        let time = r#""2024-03-05T10:00:00+08:00""#;
        let counts = format!(
            r#"{{"counted_at":{time},"board":"Job","threads":2,"posts":9,"posts_today":1,
            "newest_thread":[7,{time}]}}"#
        );
        assert_round_trip::<ListingCheckpoint>(
            "listing/job",
            &format!(r#"{{"listed_at":{time},"horizon":{time},"counts":{counts},"unread":[7]}}"#),
        );
        assert_round_trip::<CatalogCheckpoint>(
            "catalogue/job",
            &format!(
                r#"{{"pages_done":3,"anchor":{{"thread_id":7,"last_reply_at":{time}}},
                "counts":{counts}}}"#
            ),
        );
        assert_round_trip::<FeedCheckpoint>(
            "feed/job",
            &format!(
                r#"{{"version":"Tue, 05 Mar 2024 02:00:00 GMT","newest_thread":7,
                "empty_since":{time},"silent_at":{time}}}"#
            ),
        );
        assert_round_trip::<FailedThreads>("failed/job", "[7,8]");
    }
}
