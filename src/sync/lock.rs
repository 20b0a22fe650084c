//! Lock that allows one long-running sync per data directory.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::Syncer;
use crate::model::Timestamp;
use crate::text::{sanitize_text, truncate_chars};
use crate::util::file_lock::{self, FileLock};
use crate::util::fs;

impl Syncer<'_> {
    /// Fails at once, naming the lock's owner, if another sync holds it.
    pub(super) fn acquire_sync_lock(&self, command: &str) -> Result<FileLock> {
        // Beginning a transaction creates the data directory, or reports why it is unusable.
        drop(self.store.begin_transaction(self.cancel)?);
        let path = self.store.path().join("sync.lock");
        let format_write_error =
            || format!("{} cannot be written; make it writable", path.display());
        let lock = fs::open_without_truncating(&path)
            .and_then(|file| FileLock::acquire(file, Duration::ZERO, self.cancel));
        let Some(lock) = lock.with_context(format_write_error)? else {
            let owner = file_lock::read_owner(&path).unwrap_or_else(|| "another sync".into());
            bail!(
                "{} is already running on this data directory; let it finish, or stop it first",
                truncate_chars(&sanitize_text(&owner), 100)
            )
        };
        let (pid, since) = (std::process::id(), Timestamp::now().to_post_time());
        let owner = format!("`byr-mcp sync {command}` (process {pid}, since {since})");
        file_lock::write_owner(&path, &owner).with_context(format_write_error)?;
        Ok(lock)
    }
}
