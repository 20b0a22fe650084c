//! When derived files are rebuilt: on opening, after a background verification, and on request.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use tantivy::Index;

use super::rebuild::RebuildSource;
use crate::index::{
    CorruptionError, Manifest, OutdatedFormat, PrivateDirectory, Segment, SegmentEntry, Snapshot,
    schema,
};
use crate::store::Store;
use crate::store::segment::commit::garbage_collect_files;
use crate::store::write_lock::WriteLock;
use crate::util::cancellation::CancellationToken;
use crate::util::cancellation::CancelledError;

/// Keeps the first verification from competing with a launch for the disk.
pub const VERIFY_DELAY: Duration = Duration::from_millis(300);
pub const VERIFY_INTERVAL: Duration = Duration::from_hours(1);

/// Receives the number of documents rebuilt, and their total.
pub type ProgressCallback = Arc<dyn Fn(u64, u64) + Send + Sync>;

#[derive(Debug, Default, Serialize)]
pub struct ReindexReport {
    pub segments: usize,
    pub threads: u64,
    pub posts: u64,
}

/// Calls [`Store::repair`] periodically until it is dropped.
pub struct BackgroundVerifier {
    _stop_sender: mpsc::Sender<()>,
}

impl Store {
    /// Rebuilds every derived file.
    pub fn reindex(&self, cancel: &CancellationToken) -> Result<ReindexReport> {
        if !self.data_directory.check_format()? {
            return Ok(ReindexReport::default());
        }
        let lock = WriteLock::acquire(&self.data_directory, cancel)?;
        let source = RebuildSource::open(&self.data_directory.get_index_path())?;
        let segment_ords = Vec::from_iter(0..source.manifest.segments.len());
        self.commit_rebuild(&lock, source, &segment_ords, cancel)?;
        let snapshot = self.open_latest_commit()?;
        let total = &snapshot.stats().total;
        let segments = snapshot.segments.len();
        Ok(ReindexReport { segments, threads: total.thread_count, posts: total.post_count })
    }

    /// Verifies every derived file, and rebuilds the segments that are corrupt or outdated. Takes
    /// the write lock only if there is one. A failure is only logged: reads report their own.
    pub fn repair(&self, cancel: &CancellationToken) {
        let repair = || {
            if self.data_directory.check_format()? {
                let source = RebuildSource::open(&self.data_directory.get_index_path())?;
                if !source.find_stale_segments(cancel)?.is_empty() {
                    let lock = WriteLock::acquire(&self.data_directory, cancel)?;
                    self.rebuild_stale_segments(&lock, cancel)?;
                }
            }
            anyhow::Ok(())
        };
        if let Err(error) = repair() {
            tracing::info!("the index was not repaired: {error:#}");
        }
    }

    /// The first run is after `initial_delay`, or at once if the index needs a migration.
    pub fn spawn_verifier(&self, initial_delay: Duration) -> BackgroundVerifier {
        let mut store = Store::new(self.path());
        store.on_rebuild_progress = self.on_rebuild_progress.clone();
        let (stop_sender, stop_receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut delay = if store.is_outdated() { Duration::ZERO } else { initial_delay };
            while stop_receiver.recv_timeout(delay) == Err(RecvTimeoutError::Timeout) {
                store.repair(&CancellationToken::default());
                delay = VERIFY_INTERVAL;
            }
        });
        BackgroundVerifier { _stop_sender: stop_sender }
    }

    /// Whether the next read or write will migrate the index first.
    pub fn is_outdated(&self) -> bool {
        Manifest::read(&self.data_directory.get_index_path())
            .is_ok_and(|manifest| manifest.check_format().is_err())
    }

    /// Opens the latest commit for a writer, rebuilding it first if necessary.
    pub(in crate::store) fn open_for_writing(
        &self,
        lock: &WriteLock,
        cancel: &CancellationToken,
    ) -> Result<Arc<Snapshot>> {
        match self.open_latest_commit() {
            Ok(snapshot) if !snapshot.is_in_memory => return Ok(snapshot),
            Err(error) if !is_rebuildable(&error) => return Err(error),
            _ => {}
        }
        self.rebuild_stale_segments(lock, cancel)?;
        *self.cached_snapshot.lock() = Default::default();
        self.open_latest_commit()
    }

    /// Opens the latest commit for a reader. If it needs a rebuild and the data directory is
    /// read-only or full, the rebuilt segments stay in memory.
    pub(in crate::store) fn open_for_reading(&self) -> Result<Arc<Snapshot>> {
        match self.open_latest_commit() {
            Err(error) if is_rebuildable(&error) => {}
            result => return result,
        }
        let cancel = CancellationToken::default();
        let lock = match self.rebuild_timeout {
            Some(timeout) => {
                WriteLock::try_acquire(&self.data_directory, timeout, &cancel).transpose()
            }
            None => Some(WriteLock::acquire(&self.data_directory, &cancel)),
        };
        let lock = lock.with_context(|| {
            let owner = WriteLock::describe_owner(&self.data_directory);
            format!("{owner} is rebuilding the index; retry in a minute")
        })?;
        match lock.and_then(|lock| self.open_for_writing(&lock, &cancel)) {
            Err(error) if !error.is::<CorruptionError>() && !error.is::<CancelledError>() => {
                tracing::warn!("rebuilding the index in memory, because {error:#}");
                self.rebuild_in_memory(&cancel)
            }
            result => result,
        }
    }

    fn rebuild_stale_segments(&self, lock: &WriteLock, cancel: &CancellationToken) -> Result<()> {
        let source = RebuildSource::open(&self.data_directory.get_index_path())?;
        let segment_ords = source.find_stale_segments(cancel)?;
        match source.manifest.check_format() {
            Err(outdated) => tracing::warn!("{outdated}; migrating it, which happens once"),
            Ok(()) if segment_ords.is_empty() => return Ok(()),
            Ok(()) => tracing::warn!("an index file is corrupt; rebuilding it from the posts"),
        }
        self.commit_rebuild(lock, source, &segment_ords, cancel)
    }

    /// Writes the new segments beside the old ones, which stay valid until the commit.
    fn commit_rebuild(
        &self,
        _lock: &WriteLock,
        source: RebuildSource,
        segment_ords: &[usize],
        cancel: &CancellationToken,
    ) -> Result<()> {
        let directory = self.data_directory.get_index_path();
        // An interrupted rebuild may have left files in the space that this one needs.
        garbage_collect_files(&directory, &source.manifest.segments);
        let commit = || {
            let report_progress = &*self.on_rebuild_progress;
            let segments =
                source.rebuild_segments(segment_ords, &source.index, cancel, report_progress)?;
            // Before the commit, so that an older release never opens the new segments.
            self.data_directory.write_format()?;
            let manifest =
                Manifest::after(source.manifest.opstamp, source.manifest.coverage.clone());
            Manifest { segments, ..manifest }.write(&PrivateDirectory::open(&directory)?)
        };
        let result = commit();
        drop(source);
        if let Ok(manifest) = Manifest::read(&directory) {
            garbage_collect_files(&directory, &manifest.segments);
        }
        result.map_err(|error| self.data_directory.wrap_write_error(error))
    }

    fn rebuild_in_memory(&self, cancel: &CancellationToken) -> Result<Arc<Snapshot>> {
        let directory = self.data_directory.get_index_path();
        let mut latest = self.cached_snapshot.lock();
        let commit_id = Manifest::read_prefix(&directory)?;
        if latest.0 == commit_id {
            return Ok(latest.1.clone());
        }
        let source = RebuildSource::open(&directory)?;
        let memory_index = Index::create_in_ram(schema::get_schema().clone());
        let segment_ords = source.find_stale_segments(cancel)?;
        let report_progress = &*self.on_rebuild_progress;
        let entries =
            source.rebuild_segments(&segment_ords, &memory_index, cancel, report_progress)?;
        let segments = entries.iter().map(|entry| {
            let is_on_disk = source.manifest.segments.contains(entry);
            let index = if is_on_disk { &source.index } else { &memory_index };
            Segment::open(index, &directory, entry).map(Arc::new)
        });
        let segments = segments.collect::<Result<_>>()?;
        let mut snapshot = Snapshot::new(source.manifest, segments);
        snapshot.is_in_memory = true;
        *latest = (commit_id, Arc::new(snapshot));
        Ok(latest.1.clone())
    }
}

fn is_rebuildable(error: &anyhow::Error) -> bool {
    error.is::<OutdatedFormat>()
        || error
            .downcast_ref()
            .is_some_and(|CorruptionError(path)| SegmentEntry::is_derived_file(path))
}
