//! The state that a user's processes share about one base URL, in a small owner-only file.
//!
//! A lock is held only while the file is read and rewritten. The file is never synced: losing it
//! costs a skipped backoff or one more login at worst.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::forum::cookies::RotatedSessionKey;
use crate::forum::{Backoff, Error, LockOwner, Result};
use crate::model::Timestamp;
use crate::util::cancellation::CancellationToken;
use crate::util::file_lock::FileLock;
use crate::util::fs;

const STATE_FILE: &str = "state.json";
/// Separate from `STATE_FILE`, because on Windows a locked file cannot be read.
const LOCK_FILE: &str = "state.lock";
/// Under a second, as this wait cannot be cancelled.
const LOCK_TIMEOUT: Duration = Duration::from_millis(800);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ThrottleState {
    /// Start time of the latest request.
    #[serde(rename = "started")]
    pub started_at: Option<Timestamp>,
    /// The process that sent the latest request.
    #[serde(rename = "holder")]
    pub lock_owner: Option<LockOwner>,
    /// The `Retry-After` delay, measured from `started_at`.
    #[serde(rename = "rest")]
    pub retry_after: Duration,
    /// Number of consecutive failed requests.
    #[serde(rename = "failures")]
    pub consecutive_failures: u32,
    #[serde(rename = "pause")]
    pub backoff: Option<Backoff>,
    /// At most one for each account.
    pub account_pauses: Vec<Backoff>,
    pub outage: Option<Outage>,
    /// Changes at each login and logout, so that running processes read the keyring again.
    #[serde(rename = "logins")]
    pub login_epoch: u64,
    #[serde(rename = "rotated")]
    pub rotated_keys: Vec<RotatedSessionKey>,
}

/// The latest failure that showed the whole forum to be down. Any valid response clears it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outage {
    pub detected_at: Timestamp,
    pub cause: String,
}

impl ThrottleState {
    /// Clamps future timestamps, so that setting the clock back does not extend any delay.
    fn clamp_timestamps_to_now(&mut self) {
        let now = Timestamp::now();
        self.started_at = self.started_at.map(|started_at| started_at.min(now));
        for backoff in self.backoff.iter_mut().chain(&mut self.account_pauses) {
            backoff.started_at = backoff.started_at.min(now);
        }
    }
}

pub(crate) struct StateFile {
    directory: Option<PathBuf>,
}

impl StateFile {
    pub(crate) fn new(parent: Option<PathBuf>, base_url: &Url) -> StateFile {
        let origin = base_url.origin().ascii_serialization().replace("://", "-");
        let name = origin.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        StateFile {
            directory: parent.or_else(get_default_state_directory).map(|parent| parent.join(name)),
        }
    }

    pub(crate) fn resolve_path(&self, name: &str) -> Result<PathBuf> {
        let build_no_home_error =
            || Error::StateDirectory("no home directory is known; set HOME".into());
        Ok(self.directory.as_ref().ok_or_else(build_no_home_error)?.join(name))
    }

    /// Opens the file `name` in the state directory, creating both if necessary.
    pub(crate) fn open_file(&self, name: &str) -> Result<File> {
        let path = self.resolve_path(name)?;
        let open = || fs::build_open_options().read(true).write(true).create(true).open(&path);
        let result = open().or_else(|_| {
            fs::create_directory(path.parent().unwrap_or(&path))?;
            open()
        });
        result.map_err(|error| self.wrap_io_error(&error))
    }

    pub(crate) fn wrap_io_error(&self, error: &io::Error) -> Error {
        let directory = self.directory.clone().unwrap_or_default();
        Error::StateDirectory(format!(
            "the rate limiter's state directory {} cannot be written ({error}); make it writable",
            directory.display()
        ))
    }

    /// Reads the state without locking. The result may be stale, so use it only for display.
    pub(crate) fn read_state_unlocked(&self) -> ThrottleState {
        let bytes = self.resolve_path(STATE_FILE).ok().and_then(|path| std::fs::read(path).ok());
        let mut state = decode_state(&bytes.unwrap_or_default());
        state.clamp_timestamps_to_now();
        state
    }

    pub(crate) fn read_login_epoch(&self) -> Result<u64> {
        match self.update_state(|state| state.login_epoch) {
            Err(Error::LockTimeout(_)) => Ok(self.read_state_unlocked().login_epoch),
            other => other,
        }
    }

    pub(crate) fn update_state<T>(
        &self,
        mutate: impl FnOnce(&mut ThrottleState) -> T,
    ) -> Result<T> {
        let mut file = self.open_file(STATE_FILE)?;
        let Some(_lock) = self.acquire_lock(LOCK_FILE, LOCK_TIMEOUT)? else {
            return Err(Error::LockTimeout(self.read_state_unlocked().lock_owner));
        };
        let rewrite = || {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            let previous = decode_state(&bytes);
            let mut state = previous.clone();
            state.clamp_timestamps_to_now();
            let result = mutate(&mut state);
            if state != previous {
                // Pad to the old length, so that one write replaces the contents even if killed.
                let mut text = serde_json::to_vec(&state)?;
                text.resize(text.len().max(bytes.len()), b' ');
                file.rewind()?;
                file.write_all(&text)?;
            }
            Ok(result)
        };
        rewrite().map_err(|error: io::Error| self.wrap_io_error(&error))
    }

    /// Locks the file `name` in the state directory. Returns `None` after `timeout`.
    pub(crate) fn acquire_lock(&self, name: &str, timeout: Duration) -> Result<Option<FileLock>> {
        FileLock::acquire(self.open_file(name)?, timeout, &CancellationToken::default())
            .map_err(|error| self.wrap_io_error(&error))
    }
}

fn decode_state(bytes: &[u8]) -> ThrottleState {
    serde_json::from_slice(bytes).unwrap_or_default()
}

/// Ignores `XDG_*` variables: MCP clients do not pass them to their servers, which would then use
/// a separate rate limiter.
pub fn get_default_state_directory() -> Option<PathBuf> {
    if cfg!(any(windows, target_os = "macos")) {
        Some(dirs::data_local_dir()?.join("byr-mcp-state"))
    } else {
        Some(dirs::home_dir()?.join(".local/state/byr-mcp"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_every_field_of_format_1() {
        let bytes = include_bytes!("../../../fixtures/format-1/state.json");
        let mut expected: serde_json::Map<_, _> = serde_json::from_slice(bytes).unwrap();
        expected["rotated"] = serde_json::json!([{"session": 5, "key": "1", "number": "2"}]);
        let state = decode_state(&serde_json::to_vec(&expected).unwrap());
        let actual = serde_json::to_value(state).unwrap();
        expected.iter().for_each(|(name, value)| assert_eq!(&actual[name], value, "{name}"));
    }
}
