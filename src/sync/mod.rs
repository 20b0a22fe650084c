//! The crawler: scheduling, and the workers that fetch, parse and store pages.
//!
//! [`Syncer`] has one method per sync command. Invariants:
//!
//! - A thread's missing posts are derived from the index. Checkpoints only save requests, contain
//!   no forum text, and are never committed before the posts they cover.
//! - A failed page is recorded neither as fetched nor as deleted.
//! - Unchanged data is not written, as any update rewrites the entire thread.

pub mod archive;
mod change_detection;
mod checkpoint;
pub(crate) mod commands;
mod crawler;
mod feed_schedule;
mod frontier;
mod lock;
mod report;
pub(crate) mod stages;
mod writer;

use std::time::Duration;

use crate::forum::ForumClient;
pub use crate::forum::thread_fetcher::{ThreadFetchResult, ThreadFetcher, refresh_thread};
use crate::model::BoardName;
use crate::store::Store;
use crate::util::cancellation::CancellationToken;
pub use archive::SkippedItem;
pub use checkpoint::reset_board_checkpoints;
pub use commands::full::FullSyncOptions;
pub use commands::history::{ArchiveImportReport, sync_history};
pub use commands::query::QueryDiscovery;
pub use report::{SyncEvent, SyncJob, SyncReport};

/// Dependencies and options shared by all sync commands.
#[derive(Clone, Copy)]
pub struct Syncer<'a> {
    pub store: &'a Store,
    pub forum: &'a ForumClient,
    pub cancel: &'a CancellationToken,
    /// Minimum interval between requests, used for time estimates.
    pub crawl_delay: Duration,
    /// The boards that the user named. Empty for all.
    pub boards: &'a [BoardName],
    pub observer: &'a (dyn Fn(SyncEvent) + Sync),
}
