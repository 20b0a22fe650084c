//! Finds the unread threads of saved searches, and marks them as read once they are delivered.
//!
//! A thread is unread if it has a recent matching post above its read mark. That depends on no
//! commit or segment, so it survives a reindex, a migration and a restore.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::find_search;
use crate::index::{DocAddress, DocFilter, PostSelection, Snapshot};
use crate::model::{
    BoardName, MAX_NEW_POST_AGE_SECONDS, PostTime, SYNC_LAG_SECONDS, ThreadRef, Timestamp,
};
use crate::service::search::PreparedSearch;
use crate::service::{HitView, SearchFilter, Service, UNTRUSTED_TEXT_NOTICE, format_count};
use crate::store::saved_searches::{ReadMarks, SavedSearch};
use crate::util::cancellation::CancellationToken;

const DEFAULT_HITS: u32 = 20;
const MAX_HITS: u32 = 100;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SavedSearchesArguments {
    /// One saved search; all unless given.
    pub name: Option<String>,
    /// Hits for each search.
    #[schemars(range(min = 1, max = MAX_HITS))]
    pub limit: u32,
}

impl Default for SavedSearchesArguments {
    fn default() -> SavedSearchesArguments {
        SavedSearchesArguments { name: None, limit: DEFAULT_HITS }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SavedSearchesResult {
    pub notice: &'static str,
    /// What the index holds and lacks. It comes first so that a cut reply keeps it.
    pub coverage: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub searches: Vec<UnreadSearch>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct UnreadSearch {
    pub name: String,
    pub query: String,
    /// The unread threads, newest first.
    pub hits: Vec<HitView>,
    /// More are unread than the limit allows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_more: bool,
    /// The search could not run, so its `checked_at` must not advance.
    #[serde(skip)]
    has_failed: bool,
}

impl SavedSearch {
    /// The time before which a post is a backfill.
    fn get_earliest_new_time(&self) -> PostTime {
        let get_seconds = |time: Timestamp| time.to_post_time().seconds();
        PostTime::from_unix_seconds(i64::max(
            get_seconds(self.created_at) - SYNC_LAG_SECONDS,
            get_seconds(self.checked_at) - MAX_NEW_POST_AGE_SECONDS,
        ))
    }

    fn select_unread_posts(&self, snapshot: &Snapshot) -> Result<Arc<DocFilter>> {
        let earliest = self.get_earliest_new_time();
        let filter = DocFilter::from_recent_posts(snapshot, earliest, |segment, parent_doc| {
            let board = &segment.get_timeline().find_board(parent_doc).name;
            Ok(match self.marks.get(board, segment.thread_ids.get_val(parent_doc)) {
                None => PostSelection::All,
                Some(ReadMarks::SHOWN) => PostSelection::None,
                Some(post_id) => PostSelection::IdsAbove(post_id),
            })
        });
        filter.map(Arc::new)
    }

    fn has_shown(&self, thread: &ThreadRef) -> bool {
        self.marks.get(&thread.board, thread.id) == Some(ReadMarks::SHOWN)
    }
}

/// Marks the recent threads that `search` matches now, up to their last stored post.
pub(crate) fn mark_stored_matches(
    saved: &mut SavedSearch,
    search: &mut PreparedSearch,
) -> Result<()> {
    search.request.doc_filter = Some(saved.select_unread_posts(&search.snapshot)?);
    for thread in search.find_matches(&search.matcher)? {
        let segment = &search.snapshot.segments[thread.parent.segment_ord];
        let last_doc = segment.get_block_range(thread.parent.doc_id).end - 1;
        let key = search.snapshot.get_thread_key(thread.parent);
        saved.marks.insert(&key, segment.read_post_id(last_doc)?);
    }
    Ok(())
}

/// Returns up to `limit` unread hits, and whether there are more.
fn find_unread_hits(
    saved: &SavedSearch,
    search: &mut PreparedSearch,
    limit: usize,
) -> Result<(Vec<HitView>, bool)> {
    let snapshot = search.snapshot.clone();
    search.request.doc_filter = Some(saved.select_unread_posts(&snapshot)?);
    let mut matches = search.find_matches(&search.matcher)?;
    matches.sort_by_key(|thread| std::cmp::Reverse(thread.time));
    let mut unread = BTreeSet::<DocAddress>::new();
    let mut has_more = false;
    for parent in matches.iter().map(|thread| thread.parent) {
        let is_shown = |it| unread.contains(&it) || saved.has_shown(&snapshot.get_thread_key(it));
        if snapshot.get_repost_groups().iter_reposts(parent).any(is_shown) {
            continue;
        }
        has_more = unread.len() == limit;
        if has_more {
            break;
        }
        unread.insert(parent);
    }
    if unread.is_empty() {
        return Ok((Vec::new(), false));
    }
    let filter = search.request.doc_filter.take().map(|it| it.retain_threads(&snapshot, &unread));
    (search.request.doc_filter, search.request.limit) = (filter.map(Arc::new), unread.len());
    let hits = search.find_page()?.hits.into_iter().map(|hit| HitView::new(hit, &snapshot));
    Ok((hits.collect::<Result<_>>()?, has_more))
}

/// Describes the feed gaps in which `saved` may have missed a thread since its last check.
fn describe_gaps(saved: &SavedSearch, search: &PreparedSearch) -> Vec<String> {
    let request = &search.request;
    let is_searched = |board: &BoardName| {
        (request.boards.is_empty() || request.boards.contains(board))
            && !request.excluded_boards.contains(board)
    };
    let min_seconds = i64::max(
        saved.created_at.to_post_time().seconds(),
        saved.checked_at.to_post_time().seconds() - SYNC_LAG_SECONDS,
    );
    let boards = search.snapshot.coverage.boards.iter();
    let gaps = boards.flat_map(|(board, it)| it.gaps.iter().map(move |gap| (board, gap)));
    gaps.filter(|(board, gap)| gap.to.get_end_seconds() >= min_seconds && is_searched(board))
        .map(|(board, gap)| {
            format!(
                "{board} has a gap from {} to {}, as its feed overflowed, so new threads may be \
                 missing; a sync with a login fills it.",
                gap.from, gap.to
            )
        })
        .collect()
}

/// Returns the search called `name`, or all of `searches`.
fn select_searches<'a>(
    searches: &'a [SavedSearch],
    name: Option<&str>,
) -> Result<&'a [SavedSearch]> {
    let index = name.map(|name| find_search(searches, name)).transpose()?;
    Ok(index.map_or(searches, |index| &searches[index..=index]))
}

/// Adds `boards` to `union`, where `None` and an empty `boards` mean all boards.
fn unite_boards(union: &mut Option<BTreeSet<BoardName>>, boards: &[BoardName]) {
    union.take_if(|_| boards.is_empty());
    union.iter_mut().for_each(|union| union.extend(boards.iter().cloned()));
}

impl Service {
    /// Returns the unread hits of each selected search, and marks nothing.
    pub fn get_saved_searches(
        &self,
        arguments: &SavedSearchesArguments,
        cancel: &CancellationToken,
    ) -> Result<SavedSearchesResult> {
        self.find_unread(&self.store.read_saved_searches()?, arguments, cancel)
    }

    /// Passes the unread hits to `deliver`, and marks them as read if it succeeds. A concurrent
    /// check waits, so only a crash between the two steps can repeat a hit.
    pub fn check_saved_searches(
        &self,
        arguments: &SavedSearchesArguments,
        cancel: &CancellationToken,
        deliver: impl FnOnce(&mut SavedSearchesResult) -> Result<()>,
    ) -> Result<()> {
        if !self.store.has_saved_searches() {
            return deliver(&mut self.find_unread(&[], arguments, cancel)?);
        }
        let (mut transaction, now) = (self.store.lock_saved_searches(cancel)?, Timestamp::now());
        let mut result = self.find_unread(&transaction.searches, arguments, cancel)?;
        for unread in &result.searches {
            let index = find_search(&transaction.searches, &unread.name)?;
            let saved = &mut transaction.searches[index];
            unread
                .hits
                .iter()
                .for_each(|hit| saved.marks.insert(&hit.thread_key(), ReadMarks::SHOWN));
            if !unread.has_more && !unread.has_failed {
                saved.checked_at = now;
            }
        }
        deliver(&mut result)?;
        transaction.commit().map(drop)
    }

    /// Marks `thread` as read in the search called `name`.
    pub fn mark_thread_read(&self, name: &str, thread: &ThreadRef) -> Result<()> {
        let mut transaction = self.store.lock_saved_searches(&CancellationToken::default())?;
        let index = find_search(&transaction.searches, name)?;
        transaction.searches[index].marks.insert(thread, ReadMarks::SHOWN);
        transaction.commit().map(drop)
    }

    /// Returns the boards that the selected searches need refreshed; `None` means all boards.
    pub fn list_saved_search_boards(&self, name: Option<&str>) -> Result<Option<Vec<BoardName>>> {
        let mut boards = Some(BTreeSet::new());
        let cancel = CancellationToken::default();
        for saved in select_searches(&self.store.read_saved_searches()?, name)? {
            // `find_unread` reports a search that cannot run.
            let Ok(search) = self.prepare_saved_search(saved, &cancel) else { continue };
            let mut needed = search.request.boards;
            if needed.is_empty() {
                needed.extend(search.query.threads.into_iter().map(|thread| thread.board));
            }
            unite_boards(&mut boards, &needed);
        }
        let forgotten = &self.store.load_snapshot()?.coverage.forgotten_boards;
        Ok(boards.map(|boards| boards.difference(forgotten).cloned().collect()))
    }

    fn prepare_saved_search(
        &self,
        saved: &SavedSearch,
        cancel: &CancellationToken,
    ) -> Result<PreparedSearch> {
        let search = self.prepare_search(&saved.definition.to_request()?, cancel)?;
        anyhow::ensure!(search.has_boards, "it names no known board");
        Ok(search)
    }

    fn find_unread(
        &self,
        searches: &[SavedSearch],
        arguments: &SavedSearchesArguments,
        cancel: &CancellationToken,
    ) -> Result<SavedSearchesResult> {
        anyhow::ensure!(arguments.limit > 0, "the limit must be 1 or more, but is 0");
        let snapshot = self.store.load_snapshot()?;
        let (mut notes, mut results) = (BTreeSet::new(), Vec::new());
        let mut boards = Some(BTreeSet::new());
        for saved in select_searches(searches, arguments.name.as_deref())? {
            let (name, limit) = (&saved.name, arguments.limit as usize);
            let search = self.prepare_saved_search(saved, cancel);
            let has_failed = search.is_err();
            let (hits, has_more) = match search {
                Ok(mut search) => {
                    notes.extend(describe_gaps(saved, &search));
                    unite_boards(&mut boards, &search.request.boards);
                    find_unread_hits(saved, &mut search, limit)?
                }
                Err(error) => {
                    notes.insert(format!("{name} was not checked: {error:#}."));
                    Default::default()
                }
            };
            if has_more {
                let threads = format_count(limit as u64, "unread thread");
                notes.insert(format!("{name} has more than these {threads}."));
            }
            let query = saved.definition.query.clone();
            results.push(UnreadSearch { name: name.clone(), query, hits, has_more, has_failed });
        }
        if searches.is_empty() {
            notes.insert("No search is saved; add one with `byr-mcp saved add NAME QUERY`.".into());
        }
        let boards = boards.into_iter().flatten().collect();
        Ok(SavedSearchesResult {
            notice: UNTRUSTED_TEXT_NOTICE,
            coverage: self
                .describe_coverage(&snapshot, &SearchFilter { boards, ..Default::default() }),
            notes: notes.into_iter().collect(),
            searches: results,
        })
    }
}
