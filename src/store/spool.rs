//! On-disk queue of write batches, used while another process holds the write lock.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::model::{BoardName, Coverage, ThreadUpdate, Timestamp};
use crate::util::fs;

const BATCH_EXTENSION: &str = "findings";
const TEMP_EXTENSION: &str = "unfinished-findings";
const QUARANTINE_EXTENSION: &str = "corrupt-findings";
/// A temporary file older than this was left by a killed process.
const STALE_TEMP_FILE_SECONDS: u64 = 60;

/// The thread updates and feed results of one tool call.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WriteBatch {
    #[serde(rename = "sightings")]
    pub updates: Vec<ThreadUpdate>,
    /// Boards whose feed request succeeded, which proves that they are public.
    pub feeds_answered: Vec<(BoardName, Timestamp)>,
}

impl WriteBatch {
    /// Removes the updates of tombstoned threads. Returns whether any were removed.
    pub(super) fn remove_tombstoned_updates(&mut self, coverage: &Coverage) -> bool {
        let previous_count = self.updates.len();
        self.updates.retain(|update| !coverage.is_forgotten(&update.thread.metadata.key));
        self.updates.len() < previous_count
    }
}

/// Spools `batch`. Returns `None` if [`purge_forgotten`] deleted the file during the write.
pub(crate) fn write_batch(spool_directory: &Path, batch: &WriteBatch) -> Result<Option<PathBuf>> {
    fs::create_directory(spool_directory)?;
    let name = format!("{}-{:x}.{BATCH_EXTENSION}", Timestamp::now().millis(), fastrand::u64(..));
    let path = spool_directory.join(name);
    Ok(write_atomically(&path, batch)?.then_some(path))
}

fn write_atomically(path: &Path, batch: &WriteBatch) -> Result<bool> {
    let suffix = format!(".{TEMP_EXTENSION}");
    let spool_directory = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new().suffix(&suffix).tempfile_in(spool_directory)?;
    file.write_all(&serde_json::to_vec(batch)?)?;
    file.as_file().sync_data()?;
    Ok(ignore_not_found(file.persist(path).map_err(|failure| failure.error))?.is_some())
}

/// Lists the spooled batch files, oldest first.
pub(crate) fn list_pending_files(spool_directory: &Path) -> Vec<PathBuf> {
    list_files(spool_directory, BATCH_EXTENSION)
}

fn list_files(spool_directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = spool_directory.read_dir().into_iter().flatten().flatten().map(|file| file.path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|actual| actual == extension)).collect();
    paths.sort();
    paths
}

/// A file that does not parse is quarantined with a warning, and yields nothing.
pub(crate) fn read_batch(path: &Path) -> Result<WriteBatch> {
    match parse_file(path) {
        Err(error) if error.is::<serde_json::Error>() => {
            let quarantine_path = path.with_extension(QUARANTINE_EXTENSION);
            ignore_not_found(std::fs::rename(path, &quarantine_path))?;
            tracing::warn!(
                "a spooled page was not stored, because it does not parse; it is kept as {}",
                quarantine_path.display()
            );
            Ok(WriteBatch::default())
        }
        result => result,
    }
}

/// A file that another process has removed is empty.
pub(crate) fn parse_file(path: &Path) -> Result<WriteBatch> {
    match ignore_not_found(std::fs::read(path))? {
        Some(bytes) => Ok(serde_json::from_slice(&bytes)?),
        None => Ok(WriteBatch::default()),
    }
}

pub(crate) fn remove_batch_file(path: &Path) -> Result<()> {
    Ok(ignore_not_found(std::fs::remove_file(path)).map(drop)?)
}

/// Deletes the `committed` files and stale temporary files.
pub(crate) fn remove_committed_files(spool_directory: &Path, committed: &[PathBuf]) -> Result<()> {
    let is_stale = |path: &PathBuf| {
        let modified_at = path.metadata().and_then(|metadata| metadata.modified());
        modified_at.is_ok_and(|time| {
            time.elapsed().is_ok_and(|age| age.as_secs() > STALE_TEMP_FILE_SECONDS)
        })
    };
    let temp_files = list_files(spool_directory, TEMP_EXTENSION);
    let stale_files = temp_files.iter().filter(|path| is_stale(path));
    committed.iter().chain(stale_files).try_for_each(|path| remove_batch_file(path))
}

/// Removes tombstoned threads from batches spooled while the tombstones were being committed.
pub(crate) fn purge_forgotten(spool_directory: &Path, coverage: &Coverage) -> Result<()> {
    list_files(spool_directory, TEMP_EXTENSION)
        .iter()
        .try_for_each(|path| remove_batch_file(path))?;
    for path in list_pending_files(spool_directory) {
        let mut batch = read_batch(&path)?;
        if batch.remove_tombstoned_updates(coverage) {
            write_atomically(&path, &batch)?;
        }
    }
    remove_quarantined(spool_directory)
}

/// Returns the files that [`read_batch`] could not parse.
pub(crate) fn list_quarantined_files(spool_directory: &Path) -> Vec<PathBuf> {
    list_files(spool_directory, QUARANTINE_EXTENSION)
}

/// Removes every quarantined file, since any of them may hold forgotten text.
fn remove_quarantined(spool_directory: &Path) -> Result<()> {
    for path in list_quarantined_files(spool_directory) {
        tracing::warn!("removing {}: it is corrupt, and may hold forgotten text", path.display());
        remove_batch_file(&path)?;
    }
    Ok(())
}

impl Store {
    /// Completes a `forget` that was killed between its commit and its [`purge_forgotten`].
    pub fn remove_quarantined_spool_files(&self) -> Result<()> {
        remove_quarantined(&self.data_directory.spool_path())
            .map_err(|error| self.data_directory.wrap_write_error(error))
    }
}

/// Maps `NotFound` to `None`. The spool has no lock, so files can be deleted concurrently.
fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
