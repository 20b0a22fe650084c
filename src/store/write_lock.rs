//! The file lock that admits one writer at a time to a data directory.

use std::time::Duration;

use anyhow::Result;

use super::data_directory::DataDirectory;
use crate::util::cancellation::CancellationToken;
use crate::util::file_lock::{self, FileLock};
use crate::util::fs;

pub(super) const LOCK_FILE: &str = "lease.lock";

pub(super) struct WriteLock {
    _lock: FileLock,
}

impl WriteLock {
    /// Waits without a timeout, and logs the lock's owner if that takes long.
    pub(super) fn acquire(
        directory: &DataDirectory,
        cancel: &CancellationToken,
    ) -> Result<WriteLock> {
        let mut timeout = Duration::from_secs(5);
        loop {
            if let Some(lock) = WriteLock::try_acquire(directory, timeout, cancel)? {
                return Ok(lock);
            }
            let owner = WriteLock::describe_owner(directory);
            tracing::warn!("waiting for {owner}, which is writing to the data directory");
            timeout = Duration::from_mins(1);
        }
    }

    /// Returns `None` if the lock is still held after `timeout`. Initializes a new `directory`.
    pub(super) fn try_acquire(
        directory: &DataDirectory,
        timeout: Duration,
        cancel: &CancellationToken,
    ) -> Result<Option<WriteLock>> {
        directory.check_format()?;
        let acquire = || {
            fs::create_directory(directory.path())?;
            let path = directory.path().join(LOCK_FILE);
            let file = fs::open_without_truncating(&path)?;
            let Some(lock) = FileLock::acquire(file, timeout, cancel)? else {
                cancel.check_cancelled()?;
                return Ok(None);
            };
            file_lock::write_owner(&path, &std::process::id().to_string())?;
            directory.initialize_index()?;
            Ok(Some(WriteLock { _lock: lock }))
        };
        acquire().map_err(|error| directory.wrap_write_error(error))
    }

    /// Names the process that last acquired the lock.
    pub(super) fn describe_owner(directory: &DataDirectory) -> String {
        match file_lock::read_owner(&directory.path().join(LOCK_FILE)) {
            Some(pid) if pid.parse::<u32>().is_ok() => format!("process {pid}"),
            _ => "another process".to_owned(),
        }
    }
}
