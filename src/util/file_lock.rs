//! Exclusive locks between processes.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use super::cancellation::CancellationToken;
use super::fs;

const MIN_POLL_INTERVAL: Duration = Duration::from_micros(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(4);
/// The owner is in a sibling of the lock file, because Windows cannot read a locked file.
const OWNER_EXTENSION: &str = "pid";

/// Released on drop, and by the operating system when the process dies.
pub(crate) struct FileLock(File);

impl FileLock {
    /// Returns `None` if `file` is still locked after `timeout`, or when `cancel` is set.
    pub(crate) fn acquire(
        file: File,
        timeout: Duration,
        cancel: &CancellationToken,
    ) -> io::Result<Option<FileLock>> {
        let started_at = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(FileLock(file))),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) => {}
            }
            let elapsed = started_at.elapsed();
            let poll_interval = (MIN_POLL_INTERVAL + elapsed / 8).min(MAX_POLL_INTERVAL);
            if elapsed >= timeout || cancel.sleep(poll_interval).is_err() {
                return Ok(None);
            }
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a child process that is being spawned may share the descriptor.
        let _ = self.0.unlock();
    }
}

/// Records the lock owner at `lock_path`. Overwrites in place, which works on a full disk.
pub(crate) fn write_owner(lock_path: &Path, owner: &str) -> io::Result<()> {
    let mut file = fs::open_without_truncating(&lock_path.with_extension(OWNER_EXTENSION))?;
    let width = file.metadata()?.len().min(u16::MAX.into()) as usize;
    file.write_all(format!("{owner:width$}").as_bytes())
}

/// Returns what the latest owner of the lock at `lock_path` passed to [`write_owner`].
pub(crate) fn read_owner(lock_path: &Path) -> Option<String> {
    let owner = std::fs::read_to_string(lock_path.with_extension(OWNER_EXTENSION)).ok()?;
    Some(owner.trim().to_owned())
}
