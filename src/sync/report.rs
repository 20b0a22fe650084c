//! Progress events and the final report of a sync.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::SkippedItem;
use crate::model::{AccessRestriction, BoardName, CoverageGap, Timestamp};
use crate::store::CommitStats;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SyncJob {
    Discovery,
    Public,
    Query,
    Full,
    Recent,
    /// Older threads, read between the rounds of a watch.
    Backlog,
    /// The feeds of busy boards, polled between the rounds of a guest's watch.
    BusyFeeds,
}

#[derive(Debug)]
pub enum SyncEvent<'a> {
    Progress {
        stage: &'static str,
        done: u64,
        total: u64,
        unit: &'static str,
    },
    /// The estimated cost of a full sync, emitted before most of its requests.
    Estimate {
        requests: u64,
        duration: Duration,
        marks_as_read: bool,
    },
    /// `sync watch` has completed a round or a backlog run.
    Finished(&'a SyncReport),
}

#[derive(Debug, Serialize)]
pub struct SyncReport {
    pub job: SyncJob,
    #[serde(rename = "began_at")]
    pub started_at: Timestamp,
    pub seconds: f64,
    pub requests: u64,
    /// Number of boards whose list or feed was fetched.
    pub boards_read: u64,
    pub threads_read: u64,
    #[serde(flatten)]
    pub changes: CommitStats,
    /// Number of threads still incomplete when a limit or an error ended the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads_left: Option<u64>,
    /// Boards that denied access. These do not count as failures.
    pub unreadable_boards: BTreeMap<BoardName, AccessRestriction>,
    /// Time ranges missed because a feed overflowed.
    pub gaps: BTreeMap<BoardName, CoverageGap>,
    pub notes: Vec<String>,
    /// Failed items, which the next sync retries.
    pub skipped: Vec<SkippedItem>,
    /// The error that ended the sync early. Data fetched before it is stored.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "serialize_error_chain")]
    #[serde(rename = "stopped")]
    pub stop_error: Option<anyhow::Error>,
}

impl SyncReport {
    pub(super) fn new(job: SyncJob) -> SyncReport {
        SyncReport {
            job,
            started_at: Timestamp::now(),
            seconds: 0.0,
            requests: 0,
            boards_read: 0,
            threads_read: 0,
            changes: CommitStats::default(),
            threads_left: None,
            unreadable_boards: BTreeMap::new(),
            gaps: BTreeMap::new(),
            notes: Vec::new(),
            skipped: Vec::new(),
            stop_error: None,
        }
    }
}

fn serialize_error_chain<S: Serializer>(
    error: &Option<anyhow::Error>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    error.as_ref().map(|error| format!("{error:#}")).serialize(serializer)
}
