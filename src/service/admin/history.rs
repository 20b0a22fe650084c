//! Keeps forgotten text out of the query history, on `forget` and on a restore.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use crate::index::{DocAddress, Snapshot};
use crate::model::{BoardName, Thread, ThreadRef};
use crate::search::{self, Request};
use crate::service::{MAX_QUERY_CHARS, Service};
use crate::store::jsonl::{ImportReport, UserFile};
use crate::text::{fold, is_han, truncate_chars};

/// A shorter fragment, such as one Han character, identifies nothing.
const MIN_FRAGMENT_BYTES: usize = 4;

/// The threads and boards that a `forget` removes.
#[derive(Default)]
pub(crate) struct Tombstones {
    pub threads: BTreeSet<ThreadRef>,
    pub boards: BTreeSet<BoardName>,
}

impl Tombstones {
    pub(crate) fn contains(&self, thread: &ThreadRef) -> bool {
        self.boards.contains(&thread.board) || self.threads.contains(thread)
    }
}

impl Service {
    /// The path of the query history; `None` for the demo, which keeps none.
    pub fn get_history_path(&self) -> Option<PathBuf> {
        (!self.is_demo()).then(|| self.store.path().join(UserFile::SearchHistory.get_name()))
    }

    /// The number of forgotten threads and boards; 0 if the index cannot be read.
    pub fn count_tombstones(&self) -> usize {
        self.store.load_snapshot().map_or(0, |snapshot| {
            snapshot.coverage.forgotten_threads.len() + snapshot.coverage.forgotten_boards.len()
        })
    }

    /// Merges the user files of `imported` into the data directory, and returns those that
    /// changed. If the input held forgotten threads, only queries for stored text are restored.
    pub fn restore_user_files(&self, imported: &ImportReport) -> Result<Vec<UserFile>> {
        let mut changed_files = Vec::new();
        for (&file, content) in &imported.user_files {
            let mut content = content.clone();
            if file == UserFile::SearchHistory && imported.changes.forgotten_threads > 0 {
                content = filter_queries(&content, |query| self.is_query_text_stored(query))?;
            }
            let has_changed = match file {
                UserFile::SavedSearches => self.restore_saved_searches(&content)?,
                _ => file.restore(&self.store, &content)?,
            };
            if has_changed {
                changed_files.push(file);
            }
        }
        Ok(changed_files)
    }

    /// Whether `query` has a hit and every fragment of it is in the index, so that it cannot
    /// reveal forgotten text.
    pub fn is_query_text_stored(&self, query: &str) -> Result<bool> {
        let snapshot = self.store.load_snapshot()?;
        let probe = PurgeSearchProbe {
            service: self,
            snapshot: &snapshot,
            excluded: &Tombstones::default(),
        };
        Ok(probe.has_hit(query, false)? && probe.find_unmatched_fragments(query)?.is_empty())
    }

    /// Removes from the history each query that finds only threads under `tombstones`, or that
    /// has a fragment which only they contain. `addresses` are those threads in `snapshot`.
    /// Returns the number of queries removed.
    pub(crate) fn purge_history(
        &self,
        snapshot: &Snapshot,
        tombstones: &Tombstones,
        addresses: &[DocAddress],
    ) -> Result<u64> {
        let history = UserFile::SearchHistory.read(&self.store)?;
        if history.is_empty() || addresses.is_empty() {
            return Ok(0);
        }
        let history = String::from_utf8_lossy_owned(history);
        let before = PurgeSearchProbe { service: self, snapshot, excluded: &Tombstones::default() };
        let after = PurgeSearchProbe { service: self, snapshot, excluded: tombstones };
        let mut purged_queries = BTreeSet::new();
        let mut unmatched_fragments = Vec::new();
        for query in history.lines().collect::<BTreeSet<_>>() {
            let exact_only = before.has_hit(query, true)?;
            if !after.has_hit(query, exact_only)? && before.has_hit(query, exact_only)? {
                purged_queries.insert(query);
            } else {
                let fragments = after.find_unmatched_fragments(query)?;
                unmatched_fragments.extend(fragments.into_iter().map(|text| (text, query)));
            }
        }
        // The records are scanned, because edits and deleted posts are not indexed.
        for &address in addresses {
            if unmatched_fragments.is_empty() {
                break;
            }
            let text = fold_all_text(&snapshot.read_thread_at(address)?);
            let matches =
                unmatched_fragments.extract_if(.., |(fragment, _)| text.contains(&**fragment));
            purged_queries.extend(matches.map(|(_, query)| query));
        }
        if !purged_queries.is_empty() {
            // Read again, to keep what a running `byr-search` has appended.
            let history = UserFile::SearchHistory.read(&self.store)?;
            let retained = filter_queries(&history, |query| Ok(!purged_queries.contains(query)))?;
            UserFile::SearchHistory.write(&self.store, &retained)?;
        }
        Ok(purged_queries.len() as u64)
    }
}

/// Searches `snapshot` as if the threads under `excluded` were already purged.
struct PurgeSearchProbe<'a> {
    service: &'a Service,
    snapshot: &'a Snapshot,
    excluded: &'a Tombstones,
}

impl PurgeSearchProbe<'_> {
    fn has_hit(&self, query: &str, exact_only: bool) -> Result<bool> {
        let PurgeSearchProbe { service, snapshot, excluded } = *self;
        let boards = snapshot.stats().boards.keys();
        let boards: Vec<_> =
            boards.filter(|board| !excluded.boards.contains(board)).cloned().collect();
        // An empty filter would select every board.
        if boards.is_empty() {
            return Ok(false);
        }
        let (_, matcher) =
            service.compile_query(&truncate_chars(query, MAX_QUERY_CHARS), &mut Vec::new())?;
        let limit = excluded.threads.len() + 1;
        let request = Request { boards, exact_only, limit, ..Request::default() };
        let page = search::execute_search(snapshot, &matcher, &request)?;
        Ok(page.hits.iter().any(|hit| !excluded.contains(&hit.record.metadata.key)))
    }

    /// Returns the fragments of `query` with no exact hit. A fragment is a folded run of Han
    /// characters, or of other letters and digits.
    fn find_unmatched_fragments(&self, query: &str) -> Result<Vec<String>> {
        let folded = fold(query);
        let han_runs = folded.split(|c| !is_han(c));
        let other_runs = folded.split(|c: char| is_han(c) || !c.is_alphanumeric());
        let mut fragments = Vec::new();
        for fragment in han_runs.chain(other_runs).filter(|run| run.len() >= MIN_FRAGMENT_BYTES) {
            if !self.has_hit(fragment, true)? {
                fragments.push(fragment.to_owned());
            }
        }
        Ok(fragments)
    }
}

fn fold_all_text(thread: &Thread) -> String {
    let titles = thread.metadata.titles.iter().map(|title| &title.text);
    let posts = thread.posts.iter().map(|post| &post.body);
    let edits = thread.revisions.iter().map(|edit| &edit.body);
    titles.chain(posts).chain(edits).map(|text| fold(text) + "\n").collect()
}

/// Returns the lines of `history` for which `should_keep` is true.
fn filter_queries(history: &[u8], should_keep: impl Fn(&str) -> Result<bool>) -> Result<Vec<u8>> {
    let mut retained = Vec::new();
    for query in String::from_utf8_lossy(history).lines() {
        if should_keep(query)? {
            retained.extend(query.bytes().chain(*b"\n"));
        }
    }
    Ok(retained)
}
