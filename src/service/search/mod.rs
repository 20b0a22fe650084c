//! `search_posts`: validates the request, runs the query and builds the hit views.

pub(crate) mod alternatives;
pub(crate) mod no_hits;
mod request;
mod rewrite;
pub(crate) mod synonym_cache;

use std::sync::Arc;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;

use super::views::{self, ThreadView, UNTRUSTED_TEXT_NOTICE};
use super::{IndexCursor, SearchFilter, Service, resolve_board};
use crate::index::Snapshot;
use crate::model::{BoardName, ThreadRef};
use crate::search::{
    self, Confidence, Hit, MatchKind, Matcher, Page, Query, Request, Snippet, Sort,
};
use crate::util::cancellation::CancellationToken;
pub use request::{SearchArguments, SearchRequest};
pub use rewrite::parse_similar_to;

pub const MAX_QUERY_CHARS: usize = 1000;
const MAX_LISTED_REPOSTS: usize = 5;

#[derive(Debug, Serialize, JsonSchema)]
pub struct SearchResult {
    pub notice: &'static str,
    /// What the index holds and lacks. It comes first so that a cut reply keeps it.
    pub coverage: String,
    /// The filter that `coverage` describes, including the query's board operators.
    #[serde(skip)]
    pub filter: SearchFilter,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The spelling that was also searched, for a typo or pinyin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrected_query: Option<String>,
    pub hits: Vec<HitView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<u32>,
    /// Pass it as `since_cursor` later, to get only what is new.
    pub index_cursor: String,
}

/// A thread, with the `url`, `author` and `posted_at` of its best post.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct HitView {
    #[serde(flatten)]
    pub thread: ThreadView,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub floor: Option<u32>,
    /// Matches stand between `**`.
    #[schemars(with = "String")]
    pub snippet: Snippet,
    #[serde(rename = "match")]
    pub kind: MatchKind,
    pub confidence: Confidence,
    /// The alternative that found the thread, if `query` did not. `match` refers to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_query: Option<String>,
    /// The words that a partial hit lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// Links to reposts of the thread, the newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_at: Vec<String>,
}

/// A page of raw hits, with the snapshot, query and request that produced it.
pub struct SearchOutput {
    pub snapshot: Arc<Snapshot>,
    pub query: Query,
    pub matcher: Matcher,
    pub request: Request,
    pub corrected_query: Option<String>,
    pub similar_to: Option<ThreadRef>,
    pub page: Page,
    pub notes: Vec<String>,
}

/// A compiled search, from which a page of hits or all matches can be found.
pub(super) struct PreparedSearch {
    pub snapshot: Arc<Snapshot>,
    pub query: Query,
    pub matcher: Matcher,
    pub request: Request,
    pub notes: Vec<String>,
    corrected_query: Option<String>,
    /// False if the query's `board:` operators leave no board, so that nothing matches.
    pub has_boards: bool,
}

impl PreparedSearch {
    /// Returns every thread that `matcher` finds within this search's filters.
    pub(crate) fn find_matches(&self, matcher: &Matcher) -> Result<Vec<search::ThreadMatch>> {
        match self.has_boards {
            true => search::find_matching_threads(&self.snapshot, matcher, &self.request),
            false => Ok(Vec::new()),
        }
    }

    pub(crate) fn find_page(&self) -> Result<Page> {
        match self.has_boards {
            true => search::execute_search(&self.snapshot, &self.matcher, &self.request),
            false => Ok(Page::default()),
        }
    }
}

impl Service {
    /// Parses `raw_query`, adding warnings to `notes`. Fails only beyond `MAX_QUERY_CHARS`.
    pub fn compile_query(
        &self,
        raw_query: &str,
        notes: &mut Vec<String>,
    ) -> Result<(Query, Matcher)> {
        self.compile_query_with_mode(raw_query, false, notes)
    }

    fn compile_query_with_mode(
        &self,
        raw_query: &str,
        exact_only: bool,
        notes: &mut Vec<String>,
    ) -> Result<(Query, Matcher)> {
        ensure!(
            raw_query.chars().nth(MAX_QUERY_CHARS).is_none(),
            "the query is over {MAX_QUERY_CHARS} characters; shorten it to its key terms"
        );
        let (synonyms, synonym_errors) = self.get_synonyms();
        let mut query = Query { has_literal_exclusions: exact_only, ..Query::parse(raw_query) };
        notes.extend(std::mem::take(&mut query.notes).into_iter().chain(synonym_errors));
        let matcher = Matcher::new(&query, &synonyms);
        Ok((query, matcher))
    }

    pub fn execute_search(
        &self,
        search: &SearchRequest,
        cancel: &CancellationToken,
    ) -> Result<SearchOutput> {
        search.validate_limit()?;
        let prepared = self.compile_search(search, true, cancel)?;
        let page = prepared.find_page()?;
        let PreparedSearch { snapshot, query, matcher, request, corrected_query, notes, .. } =
            prepared;
        let similar_to = search.similar_to.clone();
        Ok(SearchOutput {
            snapshot,
            query,
            matcher,
            request,
            corrected_query,
            similar_to,
            page,
            notes,
        })
    }

    /// Corrects no spelling: a count or a saved search of a rare term is about that term.
    pub(super) fn prepare_search(
        &self,
        search: &SearchRequest,
        cancel: &CancellationToken,
    ) -> Result<PreparedSearch> {
        self.compile_search(search, false, cancel)
    }

    /// Compiles the query of `search`, and resolves its filters against the latest snapshot.
    fn compile_search(
        &self,
        search: &SearchRequest,
        corrects_spelling: bool,
        cancel: &CancellationToken,
    ) -> Result<PreparedSearch> {
        let SearchFilter { boards, mut excluded_boards, dates, exact_only, since_cursor } =
            search.filter.clone();
        let mut notes = Vec::new();
        let (mut query, mut matcher) =
            self.compile_query_with_mode(&search.query, exact_only, &mut notes)?;
        let snapshot = self.store.load_snapshot()?;
        let corrected_query = match corrects_spelling {
            true => rewrite::correct_spelling(&snapshot, search, &query, &matcher, &mut notes)?,
            false => None,
        };
        if let Some(thread) = &search.similar_to {
            let raw_query = corrected_query.as_ref().unwrap_or(&search.query);
            rewrite::compile_similar_query(&snapshot, thread, raw_query, &mut query, &mut matcher)?;
        }
        alternatives::add_alternatives(&mut matcher, &search.alternatives, &mut notes)?;
        if let (Some(corrected_query), None) = (&corrected_query, &search.similar_to) {
            matcher.add_alternative(corrected_query);
        }
        excluded_boards.extend(resolve_boards(&snapshot, &query.excluded_boards, &mut notes));
        let mut request = Request {
            boards,
            excluded_boards,
            dates,
            doc_filter: since_cursor
                .map(|it| it.select_new_posts(&snapshot))
                .transpose()?
                .map(Arc::new),
            sort: search.sort,
            exact_only,
            offset: search.offset as usize,
            limit: search.limit as usize,
            cancel: cancel.clone(),
        };
        let missing_threads =
            query.threads.iter().filter(|thread| snapshot.find_thread(thread).is_none());
        notes.extend(missing_threads.map(|thread| {
            format!("{} is not stored; read it with get_thread or `byr-mcp read`.", thread.url())
        }));
        let has_terms = !query.clauses.is_empty() || matcher.list_alternatives().next().is_some();
        if !has_terms && query.threads.is_empty() && request.sort == Sort::Relevance {
            notes.push("There is no term to find, so the newest threads are listed.".to_owned());
        }
        let has_boards = apply_board_operators(&snapshot, &query, &mut request, &mut notes);
        Ok(PreparedSearch { snapshot, query, matcher, request, corrected_query, notes, has_boards })
    }

    /// Adds a diagnostic note to `output` if it has no hits.
    pub fn add_no_hits_note(&self, mut output: SearchOutput) -> Result<SearchOutput> {
        let has_no_board = !output.query.boards.is_empty() && output.request.boards.is_empty();
        let has_missing_thread =
            output.query.threads.iter().any(|thread| output.snapshot.find_thread(thread).is_none());
        let has_note = has_no_board || has_missing_thread;
        if output.page.hits.is_empty() && !output.snapshot.is_empty() && !has_note {
            output.notes.push(no_hits::diagnose_no_hits(&output, &self.get_synonyms().0)?);
        }
        Ok(output)
    }

    /// Resolves `arguments` and searches, with no cancellation.
    pub fn search_posts(&self, arguments: &SearchArguments) -> Result<SearchResult> {
        self.search(&arguments.to_request(self)?, &CancellationToken::default())
    }

    /// Fails with `Cancelled` soon after `cancel` is set.
    pub fn search(
        &self,
        search: &SearchRequest,
        cancel: &CancellationToken,
    ) -> Result<SearchResult> {
        let SearchOutput { snapshot, request, corrected_query, page, mut notes, .. } =
            self.add_no_hits_note(self.execute_search(search, cancel)?)?;
        if request.offset == 0 {
            notes.extend(format_low_confidence_note(
                page.hits.iter().map(|hit| hit.confidence),
                search,
            ));
        }
        let hits = page.hits.into_iter().map(|hit| HitView::new(hit, &snapshot));
        Ok(SearchResult {
            notice: UNTRUSTED_TEXT_NOTICE,
            coverage: self.describe_coverage(&snapshot, &SearchFilter::from(&request)),
            filter: SearchFilter::from(&request),
            notes,
            corrected_query,
            hits: hits.collect::<Result<_>>()?,
            next_offset: page.has_more.then(|| search.offset + search.limit),
            index_cursor: IndexCursor::from_snapshot(&snapshot).to_string(),
        })
    }
}

/// Returns what to try next, if there are hits and all their `confidences` are low.
pub(crate) fn format_low_confidence_note(
    confidences: impl Iterator<Item = Confidence>,
    search: &SearchRequest,
) -> Option<String> {
    let advice = match search.sort {
        Sort::Relevance if search.alternatives.is_empty() => {
            "Try short Chinese keywords that a title would use, several at once with \
             alternative_queries (--alternative)."
        }
        Sort::Relevance => "Try broader keywords or fewer filters; the index may lack the subject.",
        _ => "Sort by relevance to see the closest threads first.",
    };
    (confidences.min() == Some(Confidence::Low)).then(|| {
        format!("No hit shown has high confidence: these may be about something else. {advice}")
    })
}

/// Intersects the query's `board:` operators with `request.boards`. Returns false if none remains.
fn apply_board_operators(
    snapshot: &Snapshot,
    query: &Query,
    request: &mut Request,
    notes: &mut Vec<String>,
) -> bool {
    if query.boards.is_empty() {
        return true;
    }
    let filter_boards = std::mem::take(&mut request.boards);
    for board in resolve_boards(snapshot, &query.boards, notes) {
        if filter_boards.is_empty() || filter_boards.contains(&board) {
            request.boards.push(board);
        } else {
            notes.push(format!("board:{board} is outside the board filter; drop one."));
        }
    }
    !request.boards.is_empty()
}

/// Returns the distinct boards that `names` refer to, and adds a note for each unknown name.
fn resolve_boards(
    snapshot: &Snapshot,
    names: &[String],
    notes: &mut Vec<String>,
) -> Vec<BoardName> {
    let mut boards = Vec::new();
    for name in names {
        match resolve_board(snapshot, name) {
            Ok(board) if boards.contains(&board) => {}
            Ok(board) => boards.push(board),
            Err(error) => notes.push(format!("In the query, {error}")),
        }
    }
    boards
}

impl HitView {
    pub fn new(hit: Hit, snapshot: &Snapshot) -> Result<HitView> {
        let mut thread = ThreadView::from_record(&hit.record);
        if let Some(post) = &hit.post {
            if post.floor > 0 {
                thread.url = hit.record.metadata.key.format_floor_url(post.floor);
            }
            thread.author = views::format_author(post.author.as_deref());
            thread.posted_at = post.posted_at.or(thread.posted_at);
        }
        Ok(HitView {
            also_at: list_repost_urls(&hit, snapshot)?,
            thread,
            floor: hit.post.map(|post| post.floor),
            snippet: hit.snippet,
            kind: hit.kind,
            confidence: hit.confidence,
            matched_query: hit.matched_query,
            missing: hit.missing,
        })
    }

    pub fn thread_key(&self) -> ThreadRef {
        ThreadRef { board: self.thread.board.clone(), id: self.thread.thread_id }
    }
}

fn list_repost_urls(hit: &Hit, snapshot: &Snapshot) -> Result<Vec<String>> {
    snapshot
        .get_repost_groups()
        .iter_reposts(hit.address)
        .take(MAX_LISTED_REPOSTS)
        .map(|address| Ok(snapshot.read_thread_record_at(address)?.metadata.key.url()))
        .collect()
}
