//! Write transactions. Each holds the cross-process write lock for one commit.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Store;
use super::checkpoint_db::{CheckpointDb, Checkpoints, has_same_board_records};
use super::segment::commit::{PendingCommit, garbage_collect_files};
use super::segment::merge_policy::MAX_SEGMENT_BYTES;
use super::spool::{self, WriteBatch};
use super::write_lock::WriteLock;
use crate::index::{DocAddress, Snapshot};
use crate::model::{Completeness, Coverage, Thread, ThreadRef, ThreadUpdate, apply_update};
use crate::util::cancellation::CancellationToken;

/// Changes that become visible atomically at [`WriteTransaction::commit`]. Drop rolls them back.
///
/// Never hold one across a request to the forum or a keyring call.
pub struct WriteTransaction<'a> {
    store: &'a Store,
    /// The latest commit, which cannot change while the write lock is held.
    pub snapshot: Arc<Snapshot>,
    /// Adding a tombstone purges the matching threads from the index files on commit.
    pub coverage: Coverage,
    updates: Vec<ThreadUpdate>,
    checkpoint_db: Option<(CheckpointDb, Checkpoints)>,
    /// Maximum bytes of existing segments that the commit may merge.
    pub(super) merge_budget_bytes: usize,
    /// If false, a commit that changes threads clears `restoring`, ending an interrupted restore.
    pub(super) is_import: bool,
    cancel: CancellationToken,
    /// Dropped last.
    _lock: WriteLock,
}

/// Counts of the threads and posts that a commit changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct CommitStats {
    pub new_threads: u64,
    pub updated_threads: u64,
    pub new_posts: u64,
    /// Threads skipped because they have a tombstone.
    pub forgotten_threads: u64,
}

impl std::ops::AddAssign for CommitStats {
    fn add_assign(&mut self, other: CommitStats) {
        self.new_threads += other.new_threads;
        self.updated_threads += other.updated_threads;
        self.new_posts += other.new_posts;
        self.forgotten_threads += other.forgotten_threads;
    }
}

impl<'a> WriteTransaction<'a> {
    pub(super) fn begin(
        store: &'a Store,
        acquire_lock: WriteLock,
        cancel: &CancellationToken,
    ) -> Result<WriteTransaction<'a>> {
        let snapshot = store.open_for_writing(&acquire_lock, cancel)?;
        Ok(WriteTransaction {
            store,
            coverage: snapshot.coverage.clone(),
            snapshot,
            updates: Vec::new(),
            checkpoint_db: None,
            merge_budget_bytes: MAX_SEGMENT_BYTES,
            is_import: false,
            cancel: cancel.clone(),
            _lock: acquire_lock,
        })
    }

    pub fn add_updates(&mut self, updates: impl IntoIterator<Item = ThreadUpdate>) {
        self.updates.extend(updates);
    }

    pub(super) fn add_batch(&mut self, batch: WriteBatch) {
        self.add_updates(batch.updates);
        for (board, timestamp) in batch.feeds_answered {
            let feed_answered_at =
                &mut self.coverage.boards.entry(board).or_default().feed_answered_at;
            *feed_answered_at = Some(timestamp).max(*feed_answered_at);
        }
    }

    /// Returns all sync checkpoints for modification. They must not contain forum text.
    pub fn checkpoints_mut(&mut self) -> Result<&mut Checkpoints> {
        Ok(&mut self.open_checkpoint_db()?.1)
    }

    pub(super) fn open_checkpoint_db(&mut self) -> Result<&mut (CheckpointDb, Checkpoints)> {
        let data_directory = &self.store.data_directory;
        let db_and_checkpoints = match self.checkpoint_db.take() {
            Some(db_and_checkpoints) => db_and_checkpoints,
            None => {
                let checkpoint_db = CheckpointDb::open(&data_directory.get_checkpoint_db_path())
                    .map_err(|error| data_directory.wrap_write_error(error))?;
                let checkpoints = match checkpoint_db.is_ahead_of(&self.snapshot.coverage) {
                    true => Checkpoints::new(),
                    false => checkpoint_db.get_checkpoints(),
                };
                (checkpoint_db, checkpoints)
            }
        };
        Ok(self.checkpoint_db.insert(db_and_checkpoints))
    }

    /// Deletes the files of earlier commits. Returns whether all were deleted.
    pub fn garbage_collect_files(&self) -> bool {
        garbage_collect_files(
            &self.store.data_directory.get_index_path(),
            self.snapshot.segments.iter().map(|segment| &segment.entry),
        )
    }

    /// Commits the index, then the checkpoints, so a crash in between only causes a refetch.
    pub fn commit(mut self) -> Result<CommitStats> {
        let data_directory = &self.store.data_directory;
        let spool_files = spool::list_pending_files(&data_directory.spool_path());
        let own_updates = std::mem::take(&mut self.updates);
        for path in &spool_files {
            self.add_batch(
                spool::read_batch(path).map_err(|error| data_directory.wrap_write_error(error))?,
            );
        }
        self.add_updates(own_updates);
        let snapshot = self.snapshot.clone();
        let mut pending_commit = PendingCommit::new(&snapshot);
        let stats = self.apply_updates(&mut pending_commit)?;
        self.purge_forgotten(&mut pending_commit)?;
        let has_tombstone_changes = self.coverage.forgotten_threads
            != snapshot.coverage.forgotten_threads
            || self.coverage.forgotten_boards != snapshot.coverage.forgotten_boards
            || self.coverage.tombstone_times != snapshot.coverage.tombstone_times;
        if has_tombstone_changes || !has_same_board_records(&self.coverage, &snapshot.coverage) {
            self.open_checkpoint_db()?;
        }
        self.coverage.restoring &= self.is_import || pending_commit.is_empty();
        let write_commit = || {
            // Files orphaned by a crash may contain purged text or occupy needed disk space.
            self.garbage_collect_files();
            if !pending_commit.is_empty() || self.coverage != snapshot.coverage {
                pending_commit.select_merges(self.merge_budget_bytes);
                pending_commit.commit(
                    &data_directory.get_index_path(),
                    self.coverage.clone(),
                    &self.cancel,
                )?;
            }
            spool::remove_committed_files(&data_directory.spool_path(), &spool_files)?;
            if has_tombstone_changes {
                spool::purge_forgotten(&data_directory.spool_path(), &self.coverage)?;
            }
            match self.checkpoint_db.take() {
                Some((checkpoint_db, checkpoints)) => {
                    checkpoint_db.save_changes(checkpoints, &self.coverage)
                }
                None => Ok(()),
            }
        };
        write_commit().map_err(|error| data_directory.wrap_write_error(error))?;
        Ok(stats)
    }

    fn apply_updates(&mut self, pending_commit: &mut PendingCommit) -> Result<CommitStats> {
        let mut stats = CommitStats::default();
        // Keep arrival order, so that an import's segments follow the order of its input.
        let mut grouped: Vec<(ThreadRef, Vec<ThreadUpdate>)> = Vec::new();
        let mut group_indexes = FxHashMap::default();
        for update in std::mem::take(&mut self.updates) {
            match group_indexes.entry(update.thread.metadata.key.clone()) {
                Entry::Vacant(entry) => {
                    grouped.push((entry.key().clone(), vec![update]));
                    entry.insert(grouped.len() - 1);
                }
                Entry::Occupied(entry) => grouped[*entry.get()].1.push(update),
            }
        }
        for (key, updates) in grouped {
            self.cancel.check_cancelled()?;
            if self.coverage.is_forgotten(&key) {
                stats.forgotten_threads += 1;
                continue;
            }
            let address: Option<DocAddress> = self.snapshot.find_thread(&key);
            let stored =
                address.map(|address| self.snapshot.read_thread_at(address)).transpose()?;
            if let Some((address, _)) =
                address.zip(stored.as_ref()).filter(|pair| pair.1.metadata.key != key)
            {
                // A key mismatch implies a corrupt column; the checksum error names the file.
                self.snapshot.segments[address.segment_ord].verify_checksums()?;
            }
            let mut thread = stored.clone().unwrap_or_else(|| Thread::new(key));
            updates.into_iter().for_each(|update| apply_update(&mut thread, update));
            let has_no_content = thread.metadata.titles.is_empty() && thread.posts.is_empty();
            match &stored {
                Some(stored) if *stored == thread => continue,
                Some(_) => stats.updated_threads += 1,
                None if has_no_content
                    && thread.revisions.is_empty()
                    && thread.metadata.top10.is_empty() =>
                {
                    continue;
                }
                None => stats.new_threads += 1,
            }
            thread.record_arrivals(stored.as_ref(), self.snapshot.opstamp + 1);
            stats.new_posts +=
                (thread.posts.len() - stored.map_or(0, |stored| stored.posts.len())) as u64;
            if let Some(board) = self.coverage.boards.get_mut(&thread.metadata.key.board)
                && let Some(verified_at) = thread.get_verified_at()
                && thread.metadata.deleted.is_none()
                && thread.completeness() == Completeness::Complete
            {
                board.record_complete_thread(verified_at);
            }
            pending_commit.upsert_thread(thread, address);
        }
        Ok(stats)
    }

    fn purge_forgotten(&self, pending_commit: &mut PendingCommit) -> Result<()> {
        let (previous, current) = (&self.snapshot.coverage, &self.coverage);
        let threads = current.forgotten_threads.difference(&previous.forgotten_threads);
        let mut segment_ords: Vec<_> = threads
            .flat_map(|thread| self.snapshot.find_thread_versions(thread))
            .map(|address| address.segment_ord)
            .collect();
        for board in current.forgotten_boards.difference(&previous.forgotten_boards) {
            let segments = self.snapshot.segments.iter().enumerate();
            let matching_segments =
                segments.filter(|(_, segment)| segment.boards.contains_key(board));
            segment_ords.extend(matching_segments.map(|(segment_ord, _)| segment_ord));
        }
        segment_ords.sort_unstable();
        segment_ords.dedup();
        segment_ords
            .into_iter()
            .try_for_each(|segment_ord| pending_commit.schedule_rewrite(segment_ord))
    }
}
