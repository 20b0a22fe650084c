//! Pipelined import: one thread parses the next batch while others index the previous one.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::Serialize;

use super::batch::ImportBatch;
use super::lines::{GzipCorruptionError, LineReadResult, LineReader, MAX_LINE_BYTES};
use super::parse::parse_line;
use super::records::{ExportLine, TaggedRecord};
use super::spill::SpillFiles;
use super::sync_state::SyncState;
use super::user_files::{UserFile, append_lines};
use crate::index::Snapshot;
use crate::model::{
    BoardName, Coverage, PostRevision, Thread, ThreadRef, ThreadUpdate, TombstoneStates,
    find_import_gaps,
};
use crate::store::{CommitStats, Store};
use crate::util::cancellation::CancellationToken;

const MAX_REPORTED_BAD_LINES: usize = 20;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Default, Serialize)]
pub struct ImportReport {
    /// Number of post lines read, including posts that were already stored.
    pub posts: u64,
    #[serde(flatten)]
    pub changes: CommitStats,
    pub bad_line_count: u64,
    /// The first `MAX_REPORTED_BAD_LINES` invalid lines.
    pub bad_lines: Vec<BadLine>,
    /// The error that stopped reading before the end of the input.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "stopped")]
    pub stop_reason: Option<String>,
    /// Checkpoints, coverage and deletion marks ignored because the data directory was not empty.
    pub records_not_adopted: u64,
    /// Tombstones that were added without erasing text stored before the import.
    pub new_tombstones: u64,
    /// Tombstones that were removed, because the input has a later `forget --undo`.
    pub undone_tombstones: u64,
    /// Boards whose sync state was not restored, because the input lacks some of their threads.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub partial_boards: BTreeSet<BoardName>,
    /// Tombstones that would erase stored text. They are not applied: the user must confirm them.
    #[serde(skip)]
    pub pending_tombstones: TombstoneStates,
    /// Not written yet, because the query history must first be filtered against the index.
    #[serde(skip)]
    pub user_files: BTreeMap<UserFile, Vec<u8>>,
}

#[derive(Debug, Serialize)]
pub struct BadLine {
    pub line: u64,
    pub cause: String,
}

enum ReaderMessage {
    /// Threads, and the tombstone records read so far.
    Batch(Vec<Thread>, TombstoneStates),
    End(Result<Box<ImportReader>>),
}

/// Imports every valid line of `input`. Calls `on_tick` periodically for progress reporting.
pub fn import_jsonl(
    store: &Store,
    input: impl Read + Send + 'static,
    cancel: &CancellationToken,
    on_tick: &mut dyn FnMut(),
) -> Result<ImportReport> {
    // A corrupt column could hide a stored thread from the merge.
    store.repair(cancel);
    // Lock first, so that an unwritable directory fails before the input is read.
    let transaction = store.begin_transaction(cancel)?;
    let is_unused = transaction.snapshot.is_empty() && transaction.coverage == Coverage::default();
    let is_restore = is_unused || transaction.coverage.restoring;
    let initial_snapshot = transaction.snapshot.clone();
    drop(transaction);
    let begin_transaction = || {
        let mut transaction = store.begin_transaction(cancel)?;
        (transaction.is_import, transaction.coverage.restoring) = (true, is_restore);
        anyhow::Ok(transaction)
    };

    let (sender, receiver) = crossbeam_channel::bounded(0);
    let reader = ImportReader::new(sender.clone(), is_restore, initial_snapshot);
    let spill_files = SpillFiles::new(store.path());
    // Not a scoped thread: it may be blocked on a pipe when the import is cancelled.
    std::thread::spawn(move || {
        sender.send(ReaderMessage::End(reader.read_input(input, spill_files)))
    });

    let (mut commit_stats, mut undone_count) = (CommitStats::default(), 0);
    let mut reader = loop {
        match receive_message(&receiver, cancel, on_tick)? {
            ReaderMessage::End(reader) => {
                break reader.map_err(|error| store.data_directory.wrap_write_error(error))?;
            }
            ReaderMessage::Batch(threads, tombstones) => {
                let mut transaction = begin_transaction()?;
                undone_count += apply_undo_records(&mut transaction.coverage, &tombstones);
                transaction.add_updates(threads.into_iter().map(ThreadUpdate::from));
                commit_stats += transaction.commit()?;
            }
        }
    };

    let threads = reader.take_threads()?;
    let ImportReader { mut report, mut sync_state, tombstones, initial_snapshot, .. } = *reader;
    let mut transaction = begin_transaction()?;
    report.undone_tombstones =
        undone_count + apply_undo_records(&mut transaction.coverage, &tombstones);
    for (scope, state) in tombstones {
        if state <= transaction.coverage.get_tombstone_state(&scope) {
            continue;
        }
        if initial_snapshot.count_threads(&scope) > 0 {
            report.pending_tombstones.insert(scope, state);
        } else if transaction.coverage.merge_tombstone(&scope, state) {
            report.new_tombstones += 1;
            // The commit purges what earlier batches stored under this tombstone.
            commit_stats.forgotten_threads += transaction.snapshot.count_threads(&scope);
        }
    }
    // Windows cannot remove the files that it maps.
    drop(initial_snapshot);
    transaction.add_updates(threads.into_iter().map(ThreadUpdate::from));
    commit_stats += transaction.commit()?;

    // Sync state asserts that its posts are stored, so it is applied last, and only from a fully
    // valid file. Otherwise `restoring` stays set, so a corrected file can finish the restore.
    let is_valid =
        report.stop_reason.is_none() && (report.bad_line_count == 0 || sync_state.is_empty());
    if is_restore && is_valid {
        let mut transaction = begin_transaction()?;
        report.partial_boards = sync_state.discard_partial_boards(&transaction.snapshot);
        let SyncState { coverage, checkpoints, .. } = sync_state;
        transaction.coverage.boards.extend(coverage.boards);
        transaction.coverage.recent_sync_at =
            transaction.coverage.recent_sync_at.max(coverage.recent_sync_at);
        if !checkpoints.is_empty() {
            transaction.checkpoints_mut()?.extend(checkpoints);
            commit_stats += transaction.commit()?;
            transaction = begin_transaction()?;
        }
        transaction.coverage.restoring = !report.partial_boards.is_empty();
        commit_stats += transaction.commit()?;
    }
    report.changes = commit_stats;
    Ok(report)
}

/// Merges the records of `forget --undo` into `coverage`. Returns how many tombstones they remove.
fn apply_undo_records(coverage: &mut Coverage, tombstones: &TombstoneStates) -> u64 {
    let undo_records = tombstones.iter().filter(|(_, state)| !state.is_forgotten);
    undo_records.map(|(scope, &state)| u64::from(coverage.merge_tombstone(scope, state))).sum()
}

fn receive_message(
    receiver: &Receiver<ReaderMessage>,
    cancel: &CancellationToken,
    on_tick: &mut dyn FnMut(),
) -> Result<ReaderMessage> {
    // Sleep between batches, so that other processes can acquire the write lock.
    cancel.sleep(Duration::from_millis(10))?;
    loop {
        on_tick();
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(message) => return Ok(message),
            Err(RecvTimeoutError::Timeout) => cancel.check_cancelled()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(anyhow!("the import's reader thread exited"));
            }
        }
    }
}

struct ImportReader {
    sender: Sender<ReaderMessage>,
    is_restore: bool,
    /// The index before the import.
    initial_snapshot: Arc<Snapshot>,
    tombstones: TombstoneStates,
    batch: ImportBatch,
    /// Key hashes of the threads in earlier batches.
    committed_thread_hashes: FxHashSet<u64>,
    sync_state: SyncState,
    report: ImportReport,
}

impl ImportReader {
    fn new(
        sender: Sender<ReaderMessage>,
        is_restore: bool,
        initial_snapshot: Arc<Snapshot>,
    ) -> Box<ImportReader> {
        Box::new(ImportReader {
            sender,
            is_restore,
            initial_snapshot,
            tombstones: TombstoneStates::new(),
            batch: ImportBatch::default(),
            committed_thread_hashes: FxHashSet::default(),
            sync_state: SyncState::default(),
            report: ImportReport::default(),
        })
    }

    /// Reads all of `input`. Fails only if the index cannot be read or `spill_files` written.
    fn read_input(
        mut self: Box<Self>,
        input: impl Read,
        mut spill_files: SpillFiles,
    ) -> Result<Box<ImportReader>> {
        let read_error = match LineReader::new(input) {
            Ok(mut lines) => self.read_lines(&mut lines, &mut spill_files)?,
            Err(error) => Some(error),
        };
        self.report.stop_reason = read_error.as_ref().map(|error| format!("{error:#}"));
        if read_error.is_some_and(|error| error.is::<GzipCorruptionError>()) {
            // Any decompressed line may be corrupt, so discard everything uncommitted.
            (self.batch, self.sync_state, self.tombstones, self.report.user_files) =
                Default::default();
            return Ok(self);
        }
        let report = std::mem::take(&mut self.report);
        spill_files.for_each_line(|line| match self.process_line(parse_line(line)?) {
            Some(thread) => self.add_thread(thread),
            None => Ok(()),
        })?;
        self.report = report;
        Ok(self)
    }

    /// Returns the input error, if any, that stopped reading early.
    fn read_lines(
        &mut self,
        lines: &mut LineReader,
        spill_files: &mut SpillFiles,
    ) -> Result<Option<anyhow::Error>> {
        loop {
            let cause = match lines.read_line() {
                Err(error) => return Ok(Some(error)),
                Ok(None) => return Ok(None),
                Ok(Some(LineReadResult::TooLong)) => {
                    anyhow!("it is over {} MB", MAX_LINE_BYTES >> 20)
                }
                Ok(Some(LineReadResult::Line(bytes))) => match parse_line(bytes) {
                    Err(cause) => cause,
                    Ok(line) => {
                        let Some(thread) = self.process_line(line) else { continue };
                        let hash = FxBuildHasher.hash_one(&thread.metadata.key);
                        match self.committed_thread_hashes.contains(&hash) {
                            true => spill_files.append_line(hash, bytes)?,
                            false => self.add_thread(thread)?,
                        }
                        continue;
                    }
                },
            };
            self.report.bad_line_count += 1;
            if self.report.bad_lines.len() < MAX_REPORTED_BAD_LINES {
                self.report
                    .bad_lines
                    .push(BadLine { line: lines.line_number, cause: format!("{cause:#}") });
            }
        }
    }

    /// Returns the thread data in `line`, or records its sync state and returns `None`.
    fn process_line(&mut self, line: ExportLine) -> Option<Thread> {
        let record = match line {
            ExportLine::Other(record) => record,
            ExportLine::Post(post) => {
                self.report.posts += 1;
                return Some(post.into_thread(None));
            }
        };
        match record {
            TaggedRecord::Thread(line) => {
                let mut thread =
                    Thread { metadata: line.into(), posts: Vec::new(), revisions: Vec::new() };
                let is_stored =
                    || self.initial_snapshot.find_thread(&thread.metadata.key).is_some();
                let ignored_mark =
                    thread.metadata.deleted.take_if(|_| !self.is_restore && is_stored());
                self.report.records_not_adopted += u64::from(ignored_mark.is_some());
                return Some(thread);
            }
            TaggedRecord::DeletedPost { deleted_at, post } => {
                return Some(post.into_thread(Some(deleted_at)));
            }
            TaggedRecord::Edit { board, thread_id, post_id, provenance, body } => {
                let mut thread = Thread::new(ThreadRef { board, id: thread_id });
                thread.revisions.push(PostRevision { post_id, provenance, body });
                return Some(thread);
            }
            TaggedRecord::Forgotten { .. } | TaggedRecord::Unforgotten { .. } => {
                let (scope, state) = record.to_tombstone()?;
                let latest = self.tombstones.entry(scope).or_default();
                *latest = state.max(*latest);
            }
            TaggedRecord::UserFile { name, content } => {
                append_lines(self.report.user_files.entry(name).or_default(), &Vec::from(content));
            }
            _ if !self.is_restore => self.report.records_not_adopted += 1,
            TaggedRecord::Board { board, mut coverage, thread_count } => {
                coverage.feed_answered_at = None;
                self.sync_state.thread_counts.insert(board.clone(), thread_count);
                self.sync_state.coverage.boards.insert(board, coverage);
            }
            TaggedRecord::RecentSync { started_at: timestamp } => {
                self.sync_state.coverage.recent_sync_at = Some(timestamp)
            }
            TaggedRecord::Checkpoint { key, value } => {
                _ = self.sync_state.checkpoints.insert(key, value)
            }
        }
        None
    }

    /// Takes the batch, and marks a gap wherever its posts adjoin those stored before the import.
    fn take_threads(&mut self) -> Result<Vec<Thread>> {
        let mut threads = self.batch.take_threads();
        for thread in &mut threads {
            if let Some(stored) = self.initial_snapshot.read_thread(&thread.metadata.key)? {
                let gaps = find_import_gaps(&stored, thread);
                thread.metadata.gaps_after.extend(gaps);
            }
        }
        Ok(threads)
    }

    fn add_thread(&mut self, thread: Thread) -> Result<()> {
        if self.batch.is_full_before(&thread.metadata.key) {
            let threads = self.take_threads()?;
            self.committed_thread_hashes
                .extend(threads.iter().map(|thread| FxBuildHasher.hash_one(&thread.metadata.key)));
            let send_result =
                self.sender.send(ReaderMessage::Batch(threads, self.tombstones.clone()));
            send_result.map_err(|_| anyhow!("the import has stopped"))?;
        }
        self.batch.add_line(thread);
        Ok(())
    }
}
