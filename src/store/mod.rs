//! The data directory's only writer, and the source of snapshots.
//!
//! Any number of processes share a data directory. Readers open a [`Snapshot`] without locking. A
//! writer holds a [`WriteTransaction`] for one commit.

mod checkpoint_db;
mod data_directory;
pub mod jsonl;
pub mod recovery;
pub mod saved_searches;
pub(crate) mod segment;
mod spool;
mod transaction;
mod write_lock;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use crate::index::{Manifest, Snapshot};
use crate::util::cancellation::CancellationToken;
pub use checkpoint_db::Checkpoints;
use data_directory::DataDirectory;
pub use recovery::{
    BackgroundVerifier, ProgressCallback, ReindexReport, VERIFY_DELAY, VERIFY_INTERVAL,
};
pub use spool::WriteBatch;
pub use transaction::{CommitStats, WriteTransaction};
use write_lock::WriteLock;

/// How long a tool call waits for the write lock before it spools its batch.
const TOOL_LOCK_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Store {
    data_directory: DataDirectory,
    /// The last opened snapshot, keyed by its manifest prefix.
    cached_snapshot: Mutex<(Vec<u8>, Arc<Snapshot>)>,
    pub on_rebuild_progress: ProgressCallback,
    /// How long a reader waits for another thread's or process's rebuild; `None` is unlimited.
    pub rebuild_timeout: Option<Duration>,
}

/// Whether a `WriteBatch` was committed or spooled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SaveOutcome {
    Committed,
    /// Stored by the next commit. `lock_owner` describes the process that holds the write lock.
    Spooled {
        lock_owner: String,
    },
}

impl Store {
    /// Performs no I/O: the first write creates `data_directory`.
    pub fn new(data_directory: &Path) -> Store {
        Store {
            data_directory: DataDirectory::new(data_directory),
            cached_snapshot: Mutex::default(),
            on_rebuild_progress: Arc::new(|_, _| {}),
            rebuild_timeout: None,
        }
    }

    pub fn path(&self) -> &Path {
        self.data_directory.path()
    }

    /// The latest commit of any process. Waits only if derived files must be rebuilt first.
    pub fn load_snapshot(&self) -> Result<Arc<Snapshot>> {
        self.open_for_reading()
    }

    fn open_latest_commit(&self) -> Result<Arc<Snapshot>> {
        let index_directory = self.data_directory.get_index_path();
        let manifest_prefix = Manifest::read_prefix(&index_directory).ok();
        let mut cached_snapshot = self.cached_snapshot.lock();
        if manifest_prefix.as_ref() != Some(&cached_snapshot.0) {
            let snapshot = match self.data_directory.check_format()? {
                true => Snapshot::open(&index_directory, &cached_snapshot.1)?,
                false => Snapshot::default(),
            };
            *cached_snapshot = (manifest_prefix.unwrap_or_default(), Arc::new(snapshot));
        }
        Ok(cached_snapshot.1.clone())
    }

    /// Blocks until the write lock is acquired, logging its owner after 5 seconds.
    pub fn begin_transaction(&self, cancel: &CancellationToken) -> Result<WriteTransaction<'_>> {
        WriteTransaction::begin(self, WriteLock::acquire(&self.data_directory, cancel)?, cancel)
    }

    /// Commits `batch`, or spools it if the write lock is not free within `TOOL_LOCK_TIMEOUT`.
    pub fn save_batch(&self, mut batch: WriteBatch) -> Result<SaveOutcome> {
        if let Some(mut transaction) = self.try_begin_tool_transaction()? {
            transaction.add_batch(batch);
            return transaction.commit().map(|_| SaveOutcome::Committed);
        }
        let wrap_write_error = |error| self.data_directory.wrap_write_error(error);
        batch.remove_tombstoned_updates(&self.load_snapshot()?.coverage);
        loop {
            let spool_path = spool::write_batch(&self.data_directory.spool_path(), &batch)
                .map_err(wrap_write_error)?;
            // Recheck tombstones: a concurrent `forget` may have just purged the spool.
            match (spool_path, batch.remove_tombstoned_updates(&self.load_snapshot()?.coverage)) {
                (Some(_), false) => {
                    return Ok(SaveOutcome::Spooled { lock_owner: self.describe_lock_owner() });
                }
                (Some(path), true) => spool::remove_batch_file(&path).map_err(wrap_write_error)?,
                (None, _) => {}
            }
        }
    }

    /// Commits the spooled batches. Returns false if the write lock is not free within
    /// `TOOL_LOCK_TIMEOUT`.
    pub fn try_commit_spool(&self) -> Result<bool> {
        Ok(self.try_begin_tool_transaction()?.map(WriteTransaction::commit).transpose()?.is_some())
    }

    fn try_begin_tool_transaction(&self) -> Result<Option<WriteTransaction<'_>>> {
        let cancel = CancellationToken::default();
        let lock = WriteLock::try_acquire(&self.data_directory, TOOL_LOCK_TIMEOUT, &cancel)?;
        let mut transaction =
            lock.map(|lock| WriteTransaction::begin(self, lock, &cancel)).transpose()?;
        // Limit merging to bound the tool call's latency.
        transaction.iter_mut().for_each(|transaction| {
            transaction.merge_budget_bytes = segment::merge_policy::SMALL_SEGMENT_BYTES
        });
        Ok(transaction)
    }

    /// Describes the process that last acquired the write lock.
    fn describe_lock_owner(&self) -> String {
        WriteLock::describe_owner(&self.data_directory)
    }
}
