//! Downloads the top-ten archive for the first question, once across all processes.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::index::Snapshot;
use crate::model::{Source, Timestamp, inherit_clock};
use crate::service::Service;
use crate::service::views::format_count;
use crate::store::Store;
use crate::sync::archive::ArchiveSource;
use crate::sync::sync_history;
use crate::util::cancellation::CancellationToken;
use crate::util::file_lock::FileLock;
use crate::util::fs;

/// Held by the process that downloads.
const LOCK_FILE: &str = "archive.lock";
/// Holds the start time of the last automatic download.
const ATTEMPT_FILE: &str = "archive-attempt.json";
const RETRY_INTERVAL_HOURS: i64 = 24;
/// A call waits this long. The download then continues in the background.
const WAIT_TIMEOUT: Duration = Duration::from_secs(8);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const PENDING_NOTE: &str = "The top-ten archive (titles of 2018 to 2024) is still downloading and \
    was left out. Ask again later, or run `byr-mcp sync history`.";

/// Whether the index has a thread from the archive or from `import`.
pub(crate) fn has_imported_threads(snapshot: &Snapshot) -> bool {
    let mut source_counts = Source::ALL.into_iter().zip(snapshot.stats().total.source_counts);
    source_counts
        .any(|(source, count)| count > 0 && matches!(source, Source::Archive | Source::Import))
}

/// Whether the index holds only what tool calls have fetched: nothing imported or synced.
fn is_unpopulated(snapshot: &Snapshot) -> bool {
    let mut boards = snapshot.coverage.boards.values();
    !has_imported_threads(snapshot)
        && boards.all(|board| board.checked_at.is_none() && board.catalogued_at.is_none())
}

fn has_recent_attempt(data_directory: &Path) -> bool {
    let bytes = std::fs::read(data_directory.join(ATTEMPT_FILE)).unwrap_or_default();
    serde_json::from_slice(&bytes).is_ok_and(|started_at: Timestamp| {
        (0..RETRY_INTERVAL_HOURS).contains(&started_at.age().as_hours())
    })
}

impl Service {
    /// The archive to offer or download unasked: `None` if the index is populated, or if
    /// `BYR_BASE_URL` is set without `BYR_ARCHIVE_URL`.
    pub fn find_missing_archive(&self) -> Result<Option<ArchiveSource>> {
        if self.is_demo() || !is_unpopulated(&*self.store.load_snapshot()?) {
            return Ok(None);
        }
        ArchiveSource::resolve_automatic(&self.settings)
    }

    /// Fills an unpopulated index from the archive. Returns a note on the outcome, if it tried.
    pub(super) fn download_missing_archive(&self, cancel: &CancellationToken) -> Option<String> {
        self.try_download_missing_archive(cancel)
            .unwrap_or_else(|error| Some(format!("The top-ten archive was left out: {error}.")))
    }

    fn try_download_missing_archive(&self, cancel: &CancellationToken) -> Result<Option<String>> {
        let Some(source) = self.find_missing_archive()? else { return Ok(None) };
        if cancel.is_local_only {
            // The call is queued again with a network permit.
            cancel.cancel();
            return Ok(None);
        }
        let (directory, deadline) =
            (self.store.path().to_owned(), cancel.with_timeout(WAIT_TIMEOUT));
        fs::create_directory(&directory)?;
        let lock_file = fs::open_without_truncating(&directory.join(LOCK_FILE))?;
        let Some(lock) = FileLock::acquire(lock_file, Duration::MAX, &deadline)? else {
            return Ok(Some(PENDING_NOTE.to_owned()));
        };
        if self.find_missing_archive()?.is_none() {
            return Ok(None);
        } else if has_recent_attempt(&directory) {
            let note = "The top-ten archive was left out, because its last download did not \
                finish; `byr-mcp sync history` tries again.";
            return Ok(Some(note.to_owned()));
        }
        // Written first, as the process may exit before a stalled download fails.
        fs::replace_atomically(
            &directory.join(ATTEMPT_FILE),
            &serde_json::to_vec(&Timestamp::now())?,
        )?;
        let download = thread::spawn(inherit_clock(move || {
            let _lock = lock;
            let store = Store::new(&directory);
            let report = sync_history(&store, &source, &CancellationToken::default(), |_| {})?;
            let titles = format_count(report.threads as u64, "title");
            anyhow::Ok(format!(
                "Downloaded the top-ten archive from {source}, and stored {titles}."
            ))
        }));
        while !download.is_finished() {
            if deadline.sleep(POLL_INTERVAL).is_err() {
                return Ok(Some(PENDING_NOTE.to_owned()));
            }
        }
        download.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(Some)
    }
}
