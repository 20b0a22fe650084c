//! sled: where each sync has got to, each board's coverage, and a second copy of the tombstones.
//!
//! It holds no text of the forum's, and nothing whose loss costs more than repeated requests.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::index::{catch_panic, get_io_error_kind};
use crate::model::{BoardCoverage, BoardName, Coverage, ThreadRef};
use crate::util::fs;

const CHECKPOINT_PREFIX: &str = "checkpoint/";
const BOARD_COVERAGE: &str = "coverage/";
const THREAD_TOMBSTONE_PREFIX: &str = "forgotten-thread/";
const BOARD_TOMBSTONE_PREFIX: &str = "forgotten-board/";
const TOMBSTONE_TIME_PREFIX: &str = "tombstone-time/";
/// Key and sidecar file name of the save counter. With a corrupt log, sled can accept writes and
/// silently drop them on reopening, which leaves the entry lower than the file.
const SAVE_COUNT_KEY: &str = "saves";

pub type Checkpoints = BTreeMap<String, Value>;

/// Values must be small: sled stores one over 128 KiB in a blob file that it may never delete.
type EntryMap = BTreeMap<String, Value>;

/// Opened only under the write lock, because sled supports a single process.
pub(crate) struct CheckpointDb {
    path: PathBuf,
    database: sled::Db,
    entries: EntryMap,
}

impl CheckpointDb {
    pub(crate) fn open(path: &Path) -> Result<CheckpointDb> {
        // sled releases its file lock a few milliseconds after it is dropped.
        let deadline = Instant::now() + Duration::from_secs(10);
        let mut was_rebuilt = false;
        loop {
            fs::create_directory(path)?;
            let error = match catch_panic(|| open_and_load(path)) {
                Ok((database, entries)) => {
                    fs::restrict_files(path)?;
                    return Ok(CheckpointDb { path: path.to_owned(), database, entries });
                }
                Err(error) => error,
            };
            let kind = get_io_error_kind(&error);
            let is_corruption = kind.is_none_or(|kind| {
                use ErrorKind::*;
                matches!(kind, InvalidData | UnexpectedEof | InvalidInput | NotFound)
            });
            // sled reports a held lock as `Other`, a kind that no OS error has.
            if kind == Some(ErrorKind::Other) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
            } else if is_corruption && !was_rebuilt {
                tracing::warn!(
                    "the sync ledger is damaged, and is rebuilt from the index: {error}"
                );
                std::fs::remove_dir_all(path)?;
                was_rebuilt = true;
            } else {
                return Err(error);
            }
        }
    }

    pub(crate) fn get_checkpoints(&self) -> Checkpoints {
        self.scan_prefix(CHECKPOINT_PREFIX)
            .map(|(key, value)| (key.to_owned(), value.clone()))
            .collect()
    }

    /// Whether a board's record is newer than in `committed`, as when the index alone was replaced
    /// by an older copy. The checkpoints then stand for posts that are not stored.
    pub(crate) fn is_ahead_of(&self, committed: &Coverage) -> bool {
        self.scan_prefix(BOARD_COVERAGE).any(|(name, value)| {
            let record = BoardCoverage::deserialize(value).unwrap_or_default();
            let board = name.parse().ok().and_then(|name: BoardName| committed.boards.get(&name));
            record.checked_at > board.and_then(|value| value.checked_at)
                || record.catalogued_at > board.and_then(|value| value.catalogued_at)
        })
    }

    /// Returns a `Coverage` with only the tombstones set, or `None` if nothing was ever saved.
    pub(crate) fn get_tombstones(&self) -> Option<Coverage> {
        self.entries.get(SAVE_COUNT_KEY)?;
        let threads = self
            .scan_prefix(THREAD_TOMBSTONE_PREFIX)
            .flat_map(|(_, value)| ThreadRef::deserialize(value));
        let boards = self
            .scan_prefix(BOARD_TOMBSTONE_PREFIX)
            .flat_map(|(_, value)| BoardName::deserialize(value));
        let times = self.scan_prefix(TOMBSTONE_TIME_PREFIX).filter_map(|(scope, time)| {
            Some((scope.parse().ok()?, Deserialize::deserialize(time).ok()?))
        });
        Some(Coverage {
            tombstone_times: times.collect(),
            forgotten_threads: threads.collect(),
            forgotten_boards: boards.collect(),
            ..Coverage::default()
        })
    }

    fn scan_prefix(&self, prefix: &'static str) -> impl Iterator<Item = (&str, &Value)> {
        self.entries.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }

    /// Atomically writes the entries that differ from the stored ones.
    pub(crate) fn save_changes(self, checkpoints: Checkpoints, coverage: &Coverage) -> Result<()> {
        let checkpoints = checkpoints
            .into_iter()
            .map(|(key, value)| (format!("{CHECKPOINT_PREFIX}{key}"), value));
        let threads = coverage.forgotten_threads.iter();
        let boards = coverage.forgotten_boards.iter();
        let records = get_board_records(coverage);
        let entries = checkpoints
            .chain(records.map(|(name, value)| (format!("{BOARD_COVERAGE}{name}"), json!(value))))
            .chain(
                threads.map(|thread| (format!("{THREAD_TOMBSTONE_PREFIX}{thread}"), json!(thread))),
            )
            .chain(boards.map(|board| (format!("{BOARD_TOMBSTONE_PREFIX}{board}"), json!(board))))
            .chain(
                coverage
                    .tombstone_times
                    .iter()
                    .map(|(scope, time)| (format!("{TOMBSTONE_TIME_PREFIX}{scope}"), json!(time))),
            )
            .chain([(SAVE_COUNT_KEY.to_owned(), get_save_count(&self.entries).into())]);
        let (old_entries, mut entries): (_, EntryMap) = (&self.entries, entries.collect());
        if *old_entries == entries {
            return Ok(());
        }
        let save_count = get_save_count(old_entries) + 1;
        entries.insert(SAVE_COUNT_KEY.to_owned(), save_count.into());
        let mut batch = sled::Batch::default();
        for key in old_entries.keys().filter(|key| !entries.contains_key(*key)) {
            batch.remove(key.as_bytes());
        }
        for (key, value) in
            entries.iter().filter(|&(key, value)| old_entries.get(key) != Some(value))
        {
            batch.insert(key.as_bytes(), serde_json::to_vec(value)?);
        }
        self.database.apply_batch(batch)?;
        self.database.flush()?;
        let mut file = fs::open_without_truncating(&self.path.join(SAVE_COUNT_KEY))?;
        file.write_all(format!("{save_count:<20}").as_bytes())?;
        Ok(fs::restrict_files(&self.path)?)
    }
}

/// Each board's coverage without the forum's text, the unbounded `unforgotten`, and
/// `feed_answered_at`, which tools write and should not have to open sled for.
fn get_board_records(coverage: &Coverage) -> impl Iterator<Item = (&BoardName, BoardCoverage)> {
    coverage.boards.iter().filter_map(|(name, board)| {
        let record = BoardCoverage {
            title: None,
            section: None,
            feed_answered_at: None,
            unforgotten: Default::default(),
            gaps: board.gaps.clone(),
            ..*board
        };
        (record != BoardCoverage::default()).then_some((name, record))
    })
}

pub(crate) fn has_same_board_records(left: &Coverage, right: &Coverage) -> bool {
    get_board_records(left).eq(get_board_records(right))
}

pub(crate) fn open_and_load(path: &Path) -> Result<(sled::Db, EntryMap)> {
    // After a kill or a full disk, sled would load its partially written snapshot as complete.
    for file in path.read_dir()?.flatten().map(|file| file.path()) {
        if file.extension().is_some_and(|extension| extension == "generating") {
            std::fs::remove_file(file)?;
        }
    }
    let config = sled::Config::new().path(path).cache_capacity(4 << 20).flush_every_ms(None);
    let database = config.open()?;
    let mut entries = EntryMap::default();
    for entry in database.iter() {
        let (key, value) = entry?;
        entries.insert(str::from_utf8(&key)?.to_owned(), serde_json::from_slice(&value)?);
    }
    let expected_count = std::fs::read_to_string(path.join(SAVE_COUNT_KEY)).unwrap_or_default();
    ensure!(
        expected_count.trim().parse().unwrap_or(0) <= get_save_count(&entries),
        "checkpoint database lost writes: its save count is below {}",
        expected_count.trim()
    );
    Ok((database, entries))
}

fn get_save_count(entries: &EntryMap) -> u64 {
    entries.get(SAVE_COUNT_KEY).and_then(Value::as_u64).unwrap_or(0)
}
