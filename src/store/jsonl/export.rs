//! Exports all stored data in a deterministic order, independent of insertion order.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use super::records::{PostLine, TaggedRecord};
use super::user_files::UserFile;
use crate::model::{
    BoardCoverage, BoardName, Coverage, Provenance, Source, Thread, ThreadMetadata, Title,
    TombstoneScope,
};
use crate::store::{Checkpoints, Store, spool};
use crate::text::sanitize_json;
use crate::util::cancellation::CancellationToken;

#[derive(Debug, Default, Serialize)]
pub struct ExportReport {
    pub threads: u64,
    pub posts: u64,
    pub posts_behind_login: u64,
    /// What could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<String>,
}

/// Writes the store to `output`, calling `on_progress(threads_written, total_threads)`.
pub fn export_jsonl(
    store: &Store,
    output: impl Write,
    cancel: &CancellationToken,
    on_progress: &mut dyn FnMut(u64, u64),
) -> Result<ExportReport> {
    store.repair(cancel);
    let checkpoints = flush_spool_and_load_checkpoints(store, cancel)?;
    // Opened after reading the checkpoints, so that no checkpoint is newer than the posts.
    let snapshot = store.load_snapshot()?;
    snapshot.segments.iter().try_for_each(|segment| segment.verify_checksums())?;
    let mut writer = ExportWriter::new(output);
    writer.write_undo_records(&snapshot.coverage)?;
    let stats = snapshot.stats();
    for address in stats.boards.keys().flat_map(|board| snapshot.list_board_threads(board)) {
        cancel.check_cancelled()?;
        writer.write_thread(snapshot.read_thread_at(address)?)?;
        on_progress(writer.report.threads, stats.total.thread_count);
    }
    writer.write_coverage(snapshot.coverage.clone())?;
    for (key, value) in checkpoints {
        writer.write_line(&TaggedRecord::Checkpoint { key, value })?;
    }
    writer.write_user_files(store)?;
    writer.finish()
}

/// Commits the spool and returns the checkpoints. Returns none for a read-only directory, which
/// only causes repeated requests after a restore.
fn flush_spool_and_load_checkpoints(
    store: &Store,
    cancel: &CancellationToken,
) -> Result<Checkpoints> {
    let data_directory = &store.data_directory;
    if !data_directory.check_format()?
        || !data_directory.get_checkpoint_db_path().exists()
            && spool::list_pending_files(&data_directory.spool_path()).is_empty()
    {
        return Ok(Checkpoints::new());
    }
    let result = store.begin_transaction(cancel).and_then(|mut transaction| {
        let checkpoints = transaction.checkpoints_mut()?.clone();
        transaction.commit().map(|_| checkpoints)
    });
    cancel.check_cancelled()?;
    Ok(result.unwrap_or_else(|error| {
        tracing::warn!("the export omits the sync checkpoints: {error:#}");
        Checkpoints::new()
    }))
}

pub(crate) struct ExportWriter<W> {
    output: W,
    pub report: ExportReport,
    thread_counts: BTreeMap<BoardName, u64>,
    /// Without any, thread counts are omitted, so that a migration alone changes no export.
    has_format_2_data: bool,
}

impl<W: Write> ExportWriter<W> {
    pub(crate) fn new(output: W) -> ExportWriter<W> {
        let (report, thread_counts) = Default::default();
        ExportWriter { output, report, thread_counts, has_format_2_data: false }
    }

    /// Call this before `write_thread`: an import drops the posts under a tombstone that it has
    /// not yet removed.
    pub(crate) fn write_undo_records(&mut self, coverage: &Coverage) -> Result<()> {
        for (scope, &changed_at) in &coverage.tombstone_times {
            if !coverage.get_tombstone_state(scope).is_forgotten {
                let TombstoneScope { board, thread_id } = scope.clone();
                self.write_line(&TaggedRecord::Unforgotten { board, thread_id, changed_at })?;
            }
        }
        Ok(())
    }

    pub(crate) fn write_line(&mut self, line: &impl Serialize) -> Result<()> {
        Ok(writeln!(self.output, "{}", sanitize_json(serde_json::to_string(line)?))?)
    }

    pub(crate) fn write_thread(&mut self, thread: Thread) -> Result<()> {
        let key = thread.metadata.key.clone();
        *self.thread_counts.entry(key.board.clone()).or_default() += 1;
        self.has_format_2_data |= thread.metadata.list_entry.is_some()
            || thread.posts.iter().any(|post| post.cleaner_version > 0);
        // An archive title on a post line would be re-imported with `Source::Import`.
        let title =
            thread.metadata.titles.last().filter(|title| title.provenance.source > Source::Archive);
        let title = title.map_or_default(|title| title.text.clone());
        if thread.posts.is_empty() || thread.metadata != derive_implied_metadata(&thread, &title) {
            self.write_line(&TaggedRecord::Thread(thread.metadata.into()))?;
        }
        self.report.threads += 1;
        for post in thread.posts {
            self.report.posts += u64::from(post.deleted_at.is_none());
            self.report.posts_behind_login += u64::from(post.behind_login);
            let (deleted_at, post) = (post.deleted_at, PostLine::new(&key, &title, post));
            match deleted_at {
                Some(deleted_at) => {
                    self.write_line(&TaggedRecord::DeletedPost { deleted_at, post })?
                }
                None => self.write_line(&post)?,
            }
        }
        thread
            .revisions
            .into_iter()
            .try_for_each(|revision| self.write_line(&TaggedRecord::from_revision(&key, revision)))
    }

    pub(crate) fn write_coverage(&mut self, coverage: Coverage) -> Result<()> {
        for (board, coverage) in coverage.boards {
            // `feed_answered_at` is valid only for this installation.
            let coverage = BoardCoverage { feed_answered_at: None, ..coverage };
            if coverage != BoardCoverage::default() {
                let count = self.thread_counts.get(&board).filter(|_| self.has_format_2_data);
                let thread_count = count.copied().unwrap_or(0);
                self.write_line(&TaggedRecord::Board { board, coverage, thread_count })?;
            }
        }
        let boards = coverage.forgotten_boards.iter().map(TombstoneScope::from);
        for scope in boards.chain(coverage.forgotten_threads.iter().map(TombstoneScope::from)) {
            let changed_at = coverage.tombstone_times.get(&scope).copied();
            let TombstoneScope { board, thread_id } = scope;
            self.write_line(&TaggedRecord::Forgotten { board, thread_id, changed_at })?;
        }
        coverage.recent_sync_at.into_iter().try_for_each(|timestamp| {
            self.write_line(&TaggedRecord::RecentSync { started_at: timestamp })
        })
    }

    pub(crate) fn write_user_files(&mut self, store: &Store) -> Result<()> {
        for file in UserFile::ALL {
            match file.read_records(store) {
                Ok(records) => records.iter().try_for_each(|record| self.write_line(record))?,
                Err(error) => self.report.losses.push(format!("{error:#}")),
            }
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<ExportReport> {
        self.output.flush()?;
        Ok(self.report)
    }
}

/// Returns the metadata that importing only the post lines of `thread` would produce.
fn derive_implied_metadata(thread: &Thread, title: &str) -> ThreadMetadata {
    let mut metadata = ThreadMetadata::new(thread.metadata.key.clone());
    if !title.is_empty() {
        metadata.titles.push(Title { text: title.to_owned(), provenance: Provenance::default() });
    }
    if let Some(first_post) = thread.posts.first().filter(|post| post.id == metadata.key.id) {
        (metadata.author, metadata.posted_at) = (first_post.author.clone(), first_post.posted_at);
    }
    metadata
}
