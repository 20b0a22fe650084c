//! Remembers recent requests and questions, in files that all processes of a data directory share.
//!
//! A file's name is a digest of the request and the session, and no file holds query text. The
//! cache only saves requests, so its I/O errors are logged and otherwise ignored.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::Timestamp;
use crate::service::Service;
use crate::service::fetch::context::FetchContext;
use crate::util::cancellation::CancellationToken;
use crate::util::file_lock::FileLock;
use crate::util::fs;

/// Data fetched more recently than this is not refetched.
pub(crate) const FRESHNESS_TTL_MINUTES: i64 = 30;
const DIRECTORY_NAME: &str = "recent-requests";

pub(crate) fn is_fresh(timestamp: Option<Timestamp>) -> bool {
    timestamp
        .is_some_and(|timestamp| (0..FRESHNESS_TTL_MINUTES).contains(&timestamp.age().as_mins()))
}

pub(crate) struct RequestCache {
    directory: PathBuf,
    /// Has hashed everything besides the key that an entry's validity depends on.
    scope: DefaultHasher,
    pub is_logged_in: bool,
}

impl RequestCache {
    /// Opens the entries of the current session, and removes expired ones.
    pub(crate) fn open(service: &Service, fetch_context: &FetchContext) -> Result<RequestCache> {
        // The first request fails in the same way, and reports the error.
        let session = fetch_context.call_client(|forum, context| forum.hash_session(context));
        let coverage = &service.store.load_snapshot()?.coverage;
        let mut scope = DefaultHasher::new();
        (&service.settings.base_url, session.as_ref().ok()).hash(&mut scope);
        // Rows of forgotten threads are dropped, so a call that overlaps an undo must not count.
        (coverage.forgotten_threads.len(), coverage.forgotten_boards.len()).hash(&mut scope);
        let directory = service.store.path().join(DIRECTORY_NAME);
        remove_files(&directory, Duration::from_mins(FRESHNESS_TTL_MINUTES.unsigned_abs()));
        Ok(RequestCache { directory, scope, is_logged_in: session != Ok(None) })
    }

    /// Removes the entries of every session in `data_directory`.
    pub(crate) fn clear(data_directory: &Path) {
        remove_files(&data_directory.join(DIRECTORY_NAME), Duration::ZERO);
    }

    fn build_path(&self, key: &impl Hash, extension: &str) -> PathBuf {
        let mut hasher = self.scope.clone();
        key.hash(&mut hasher);
        self.directory.join(format!("{:016x}.{extension}", hasher.finish()))
    }

    pub(crate) fn get_entry<T: DeserializeOwned>(&self, key: &impl Hash) -> Option<T> {
        let bytes = std::fs::read(self.build_path(key, "json")).ok()?;
        let (stored_at, value) = serde_json::from_slice(&bytes).ok()?;
        is_fresh(Some(stored_at)).then_some(value)
    }

    pub(crate) fn insert_entry(&self, key: &impl Hash, value: &impl Serialize) {
        let write_file = || {
            fs::create_directory(&self.directory)?;
            let bytes = serde_json::to_vec(&(Timestamp::now(), value))?;
            fs::replace_atomically(&self.build_path(key, "json"), &bytes)
        };
        if let Err::<(), io::Error>(error) = write_file() {
            tracing::debug!(%error, "failed to write a request cache entry");
        }
    }

    /// Waits until no other call holds the lock for `key`, or until `deadline` is cancelled.
    pub(crate) fn lock_entry(
        &self,
        key: &impl Hash,
        deadline: &CancellationToken,
    ) -> Option<FileLock> {
        fs::create_directory(&self.directory).ok()?;
        let file = fs::open_without_truncating(&self.build_path(key, "lock")).ok()?;
        FileLock::acquire(file, Duration::MAX, deadline).ok()?
    }
}

fn remove_files(directory: &Path, min_age: Duration) {
    for file in directory.read_dir().into_iter().flatten().flatten() {
        let modified_at = file.metadata().and_then(|metadata| metadata.modified());
        if modified_at.is_ok_and(|time| time.elapsed().unwrap_or_default() >= min_age) {
            let _ = std::fs::remove_file(file.path());
        }
    }
}
