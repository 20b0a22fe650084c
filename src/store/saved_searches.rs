//! `saved-searches.jsonl`: the saved searches, and the threads that each has shown.
//!
//! The file is replaced atomically under `saved-searches.lock`, so readers take no lock. It names
//! threads by board and id, and holds no forum text.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Store;
use super::jsonl::UserFile;
use crate::model::{BoardName, ThreadRef, Timestamp};
use crate::util::cancellation::CancellationToken;
use crate::util::file_lock::FileLock;
use crate::util::fs;

/// Keeps each line far below the line limit of an import.
const IDS_PER_LINE: usize = 1000;
/// A check holds the lock while it prints, which a pager can stall.
const LOCK_TIMEOUT: Duration = Duration::from_mins(1);

/// A query and its filters. Dates are kept as typed, so that a relative one moves with the clock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SearchDefinition {
    pub query: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub alternative_queries: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub boards: Vec<BoardName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excluded_boards: Vec<BoardName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_date: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_date: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact_only: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedSearch {
    pub name: String,
    #[serde(flatten)]
    pub definition: SearchDefinition,
    pub created_at: Timestamp,
    /// When all its unread threads were last shown.
    pub checked_at: Timestamp,
    #[serde(skip)]
    pub marks: ReadMarks,
}

/// For each marked thread, the highest post id that is not new.
#[derive(Clone, Debug, Default)]
pub struct ReadMarks(BTreeMap<BoardName, BTreeMap<u64, u64>>);

impl ReadMarks {
    /// The mark of a thread that was shown, none of whose posts is ever new again.
    pub const SHOWN: u64 = u64::MAX;

    pub fn get(&self, board: &BoardName, thread_id: u64) -> Option<u64> {
        self.0.get(board)?.get(&thread_id).copied()
    }

    /// Raises the mark of `thread` to at least `post_id`.
    pub fn insert(&mut self, thread: &ThreadRef, post_id: u64) {
        self.extend(&thread.board, [(thread.id, post_id)]);
    }

    fn extend(&mut self, board: &BoardName, marks: impl IntoIterator<Item = (u64, u64)>) {
        let board_marks = self.0.entry(board.clone()).or_default();
        for (thread_id, post_id) in marks {
            let mark = board_marks.entry(thread_id).or_default();
            *mark = post_id.max(*mark);
        }
    }

    pub fn remove_matching(&mut self, predicate: impl Fn(&ThreadRef) -> bool) {
        for (board, marks) in &mut self.0 {
            marks.retain(|&id, _| !predicate(&ThreadRef { board: board.clone(), id }));
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum FileLine {
    Search(SavedSearch),
    /// Belongs to the preceding search.
    Marks {
        board: BoardName,
        shown: Vec<u64>,
        /// Thread ids with their last post ids, from when the search was saved.
        known: Vec<(u64, u64)>,
    },
}

pub fn parse_searches(content: &[u8]) -> Result<Vec<SavedSearch>> {
    let mut searches: Vec<SavedSearch> = Vec::new();
    for line in serde_json::Deserializer::from_slice(content).into_iter() {
        match line? {
            FileLine::Search(search) => searches.push(search),
            FileLine::Marks { board, shown, known } => {
                let search = searches.last_mut().context("marks precede the first search")?;
                let shown = shown.into_iter().map(|thread_id| (thread_id, ReadMarks::SHOWN));
                search.marks.extend(&board, shown.chain(known));
            }
        }
    }
    Ok(searches)
}

fn serialize_searches(searches: &[SavedSearch]) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    let mut write_line =
        |line: FileLine| serde_json::to_writer(&mut content, &line).map(|()| content.push(b'\n'));
    for search in searches {
        write_line(FileLine::Search(search.clone()))?;
        for (board, marks) in &search.marks.0 {
            for chunk in Vec::from_iter(marks.clone()).chunks(IDS_PER_LINE) {
                let (shown, known): (Vec<_>, _) =
                    chunk.iter().partition(|(_, post_id)| *post_id == ReadMarks::SHOWN);
                let shown = shown.into_iter().map(|(thread_id, _)| thread_id).collect();
                write_line(FileLine::Marks { board: board.clone(), shown, known })?;
            }
        }
    }
    Ok(content)
}

/// Adds `restored` to `searches`. Copies of one search unite their marks, and another search
/// whose name is taken gets a numbered name.
pub fn merge_searches(searches: &mut Vec<SavedSearch>, restored: Vec<SavedSearch>) {
    for mut search in restored {
        let taken_names: BTreeSet<_> = searches.iter().map(|it| it.name.clone()).collect();
        let is_copy = |existing: &&mut SavedSearch| {
            let is_renamed = existing.created_at == search.created_at
                && existing.name.starts_with(&format!("{}-", search.name));
            existing.definition == search.definition && (existing.name == search.name || is_renamed)
        };
        if let Some(existing) = searches.iter_mut().find(is_copy) {
            existing.created_at = existing.created_at.min(search.created_at);
            existing.checked_at = existing.checked_at.max(search.checked_at);
            search
                .marks
                .0
                .into_iter()
                .for_each(|(board, marks)| existing.marks.extend(&board, marks));
            continue;
        }
        let (original_name, mut suffix) = (search.name.clone(), 1);
        while taken_names.contains(&search.name) {
            suffix += 1;
            search.name = format!("{original_name}-{suffix}");
        }
        searches.push(search);
    }
}

/// The saved searches under an exclusive lock. Dropping it discards uncommitted changes.
pub struct SavedSearchTransaction<'a> {
    store: &'a Store,
    pub searches: Vec<SavedSearch>,
    _lock: FileLock,
}

impl SavedSearchTransaction<'_> {
    /// Returns whether the file changed.
    pub fn commit(self) -> Result<bool> {
        let content = serialize_searches(&self.searches)?;
        let has_changed = content != UserFile::SavedSearches.read(self.store)?;
        if has_changed {
            UserFile::SavedSearches.write(self.store, &content)?;
        }
        Ok(has_changed)
    }
}

impl Store {
    pub fn read_saved_searches(&self) -> Result<Vec<SavedSearch>> {
        let path = UserFile::SavedSearches.get_path(self);
        parse_searches(&UserFile::SavedSearches.read(self)?)
            .with_context(|| format!("{} is invalid; correct or delete that line", path.display()))
    }

    pub fn has_saved_searches(&self) -> bool {
        UserFile::SavedSearches.get_path(self).metadata().is_ok_and(|file| file.len() > 0)
    }

    /// Waits up to `LOCK_TIMEOUT` for another process that is changing the saved searches.
    pub fn lock_saved_searches(
        &self,
        cancel: &CancellationToken,
    ) -> Result<SavedSearchTransaction<'_>> {
        self.data_directory.check_format()?;
        let acquire_lock = || {
            fs::create_directory(self.path())?;
            let lock = fs::open_without_truncating(&self.path().join("saved-searches.lock"))?;
            FileLock::acquire(lock, LOCK_TIMEOUT, cancel)
        };
        let lock = acquire_lock().map_err(|it| self.data_directory.wrap_write_error(it.into()))?;
        cancel.check_cancelled()?;
        let lock = lock.context("another `saved check` has held the saved searches for a minute; let it finish, or stop it")?;
        Ok(SavedSearchTransaction {
            store: self,
            searches: self.read_saved_searches()?,
            _lock: lock,
        })
    }
}
