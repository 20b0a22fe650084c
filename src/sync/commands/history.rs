//! `sync history`: storing the top-ten archive.

use anyhow::Result;
use serde::Serialize;

use crate::model::{Day, ThreadUpdate};
use crate::store::{CommitStats, Store};
use crate::sync::SkippedItem;
use crate::sync::archive::{self, ArchiveProgress, ArchiveSource};
use crate::util::cancellation::CancellationToken;

/// Counts of the archive's contents, and of the changes that importing it made.
#[derive(Debug, Serialize)]
pub struct ArchiveImportReport {
    pub threads: usize,
    pub boards: usize,
    pub days: usize,
    pub first_day: Option<Day>,
    pub last_day: Option<Day>,
    #[serde(flatten)]
    pub changes: CommitStats,
    pub skipped: Vec<SkippedItem>,
}

/// Imports the archive at `source` in one commit. Idempotent.
pub fn sync_history(
    store: &Store,
    source: &ArchiveSource,
    cancel: &CancellationToken,
    on_progress: impl FnMut(ArchiveProgress),
) -> Result<ArchiveImportReport> {
    // Reject a data directory in a newer format before downloading.
    store.load_snapshot()?;
    let archive::Top10Archive { threads, days, skipped } =
        archive::read_archive(source, cancel, on_progress)?;
    let boards = threads.chunk_by(|a, b| a.metadata.key.board == b.metadata.key.board).count();
    let thread_count = threads.len();
    let mut transaction = store.begin_transaction(cancel)?;
    transaction.add_updates(threads.into_iter().map(ThreadUpdate::from));
    Ok(ArchiveImportReport {
        threads: thread_count,
        boards,
        days: days.len(),
        first_day: days.first().copied(),
        last_day: days.last().copied(),
        changes: transaction.commit()?,
        skipped,
    })
}
