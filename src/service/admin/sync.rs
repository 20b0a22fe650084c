//! The sync commands: resolves their boards and queries, and runs the crawler.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::model::BoardName;
use crate::service::{SearchFilter, SearchRequest, Service};
pub use crate::store::CommitStats;
use crate::store::{BackgroundVerifier, VERIFY_INTERVAL};
pub use crate::sync::archive::{ArchiveProgress, ArchiveSource};
use crate::sync::{self, Syncer};
pub use crate::sync::{
    ArchiveImportReport, FullSyncOptions, SkippedItem, SyncEvent, SyncJob, SyncReport,
};
use crate::util::cancellation::CancellationToken;
use crate::util::http;

/// A shorter interval would put continuous load on the forum.
const MIN_WATCH_INTERVAL: Duration = Duration::from_mins(1);

impl Service {
    /// Verifies and repairs the index now, as a sync may end before a background verification
    /// would, and then periodically until the returned guard is dropped.
    pub fn prepare_sync(&self) -> BackgroundVerifier {
        self.store.repair(&CancellationToken::default());
        self.store.spawn_verifier(VERIFY_INTERVAL)
    }

    /// Imports the top-ten archive at `source` in one commit. Idempotent.
    pub fn import_archive(
        &self,
        source: &ArchiveSource,
        cancel: &CancellationToken,
        on_progress: impl FnMut(ArchiveProgress),
    ) -> Result<ArchiveImportReport> {
        sync::sync_history(&self.store, source, cancel, on_progress)
    }
}

/// Runs syncs against the forum. A `boards` parameter holds user input, and is empty for all.
#[derive(Clone, Copy)]
pub struct SyncSession<'a> {
    pub service: &'a Service,
    pub cancel: &'a CancellationToken,
    pub observer: &'a (dyn Fn(SyncEvent) + Sync),
}

impl<'a> SyncSession<'a> {
    pub fn sync_public(self) -> Result<SyncReport> {
        self.create_syncer(&[]).sync_public()
    }

    pub fn sync_recent(self, boards: &[String]) -> Result<SyncReport> {
        self.create_syncer(&self.resolve_boards(boards)?).sync_recent()
    }

    pub fn sync_full(self, boards: &[String], options: &FullSyncOptions) -> Result<SyncReport> {
        self.create_syncer(&self.resolve_boards(boards)?).sync_full(options)
    }

    pub fn sync_watch(self, boards: &[String], interval: Duration) -> Result<()> {
        let is_loopback = http::is_loopback(&self.service.settings.base_url);
        ensure!(
            interval >= MIN_WATCH_INTERVAL || is_loopback,
            "--interval is {interval:?}; it must be 60 seconds or more, to limit the load on the \
             forum; try --interval 900"
        );
        let min_poll_interval =
            if is_loopback { Duration::from_secs(1) } else { MIN_WATCH_INTERVAL };
        self.create_syncer(&self.resolve_boards(boards)?).sync_watch(interval, min_poll_interval)
    }

    /// Fetches the top `limit` hits of `query` in full.
    pub fn sync_query(self, query: String, boards: &[String], limit: u32) -> Result<SyncReport> {
        let filter = SearchFilter { boards: self.resolve_boards(boards)?, ..Default::default() };
        ensure!(!query.trim().is_empty(), "give a query, as in `sync query 学六 宿舍`");
        let request = SearchRequest { query, filter, limit, ..SearchRequest::default() };
        // Validates `request` before any forum request, and parses the query's `board:` filter.
        let output = self.service.execute_search(&request, self.cancel)?;
        let find_hit_keys = || {
            let hits = self.service.execute_search(&request, self.cancel)?.page.hits;
            Ok(hits.into_iter().map(|hit| hit.record.metadata.key).collect())
        };
        let route = self.service.plan_route(&request, self.cancel)?;
        let discovery = route.plan_query_discovery(&output.snapshot.coverage);
        let mut report =
            self.create_syncer(&output.request.boards).sync_query(discovery, find_hit_keys)?;
        report.notes.extend(output.notes);
        Ok(report)
    }

    pub(in crate::service) fn create_syncer(self, boards: &'a [BoardName]) -> Syncer<'a> {
        let SyncSession { service, cancel, observer } = self;
        let (store, forum) = (&service.store, &service.forum);
        Syncer { store, forum, cancel, crawl_delay: service.settings.delay, boards, observer }
    }

    /// An unknown board may be new, so board discovery runs before a name is rejected.
    fn resolve_boards(self, raw_names: &[String]) -> Result<Vec<BoardName>> {
        let boards = self.service.resolve_boards(raw_names).or_else(|_| {
            self.create_syncer(&[]).discover_boards()?;
            self.service.resolve_boards(raw_names)
        })?;
        ensure!(
            raw_names.is_empty() || !boards.is_empty(),
            "--board is empty; name a board or leave it out"
        );
        Ok(boards)
    }
}
