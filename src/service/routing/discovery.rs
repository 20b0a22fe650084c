//! Sends a route's title searches, or fetches its feeds, and stores the rows as they arrive.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{MAX_REQUESTS, RequestBudget, RequestCache, Route, is_fresh};
use crate::forum::{Error, FeedResponse, TitleSearch, TitleSearchPlan, TitleSearchSummary};
use crate::model::{BoardName, Coverage, Day};
use crate::service::Service;
use crate::service::fetch::context::{FetchContext, FetchError};
use crate::service::views::format_board_list;
use crate::text::fold;

/// No optional search starts later in a call than this, which leaves time to fetch threads.
const SEARCH_TIME_LIMIT: Duration = Duration::from_secs(13);
/// Searching stops at this many fully matching titles for each requested thread.
const MATCHES_PER_THREAD: usize = 3;
/// A call for few threads sends at most this many more searches than threads.
const EXTRA_SEARCHES: u32 = 4;
const MAX_FEEDS: usize = 3;
/// A named board's feed is fetched only if the dates include this many latest days.
const FEED_DAYS: i32 = 14;

/// The boards that were consulted on the forum.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct DiscoveryReport {
    searched_boards: Vec<BoardName>,
    /// Boards whose feed stood in for a title search.
    feed_boards: Vec<BoardName>,
    /// Boards whose titles would have been searched with a login.
    login_boards: Vec<BoardName>,
}

impl DiscoveryReport {
    /// The sentences that extend the coverage statement.
    pub(crate) fn describe_sources(&self) -> Option<String> {
        let format_boards = |boards: &[BoardName]| format_board_list(boards, boards.len());
        let sentences = [
            format_boards(&self.searched_boards)
                .map(|boards| format!("Titles were searched live on {boards}.")),
            format_boards(&self.feed_boards)
                .map(|boards| format!("Only the newest threads were read live on {boards}.")),
            format_boards(&self.login_boards).map(|boards| {
                format!("After `byr-mcp auth login`, all titles on {boards} would be searched.")
            }),
        ];
        let sentences: Vec<_> = sentences.into_iter().flatten().collect();
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}

pub(crate) struct Discovery<'a, 'context, 'budget> {
    service: &'a Service,
    fetch_context: &'a mut FetchContext<'context>,
    budget: &'a mut RequestBudget<'budget>,
    cache: &'a RequestCache,
    notes: &'a mut Vec<String>,
    report: DiscoveryReport,
    /// Boards that the forum refused or does not have.
    refused_boards: Vec<BoardName>,
    full_match_count: usize,
}

impl<'a, 'context, 'budget> Discovery<'a, 'context, 'budget> {
    pub(crate) fn new(
        service: &'a Service,
        fetch_context: &'a mut FetchContext<'context>,
        budget: &'a mut RequestBudget<'budget>,
        cache: &'a RequestCache,
        notes: &'a mut Vec<String>,
    ) -> Self {
        let (report, refused_boards) = Default::default();
        Discovery {
            service,
            fetch_context,
            budget,
            cache,
            notes,
            report,
            refused_boards,
            full_match_count: 0,
        }
    }

    /// Looks for `thread_count` threads along `route`, calling `on_stored` after each commit.
    pub(crate) fn discover_threads(
        mut self,
        route: &Route,
        thread_count: u32,
        on_stored: &mut dyn FnMut(),
    ) -> Result<DiscoveryReport> {
        let coverage = &self.service.store.load_snapshot()?.coverage;
        let has_login =
            self.cache.is_logged_in && self.search_titles(route, coverage, thread_count, on_stored);
        let is_recent = route.dates.overlaps(Day::today().add_days(-FEED_DAYS), Day::today());
        let mut boards: Vec<_> = route.iter_required_boards().collect();
        boards.retain(|board| !self.refused_boards.contains(board));
        for board in boards.into_iter().take(MAX_FEEDS) {
            let is_unsearched =
                !coverage.has_all_titles(board) && !self.report.searched_boards.contains(board);
            if is_unsearched && !has_login {
                self.report.login_boards.push(board.clone());
            }
            // A quiet board's newest threads can be of any date.
            if (is_unsearched || route.is_named && is_recent)
                && self.fetch_feed(board, coverage, on_stored)
                && is_unsearched
            {
                self.report.feed_boards.push(board.clone());
            }
        }
        if self.budget.stop_reason.is_some() {
            // A login would not have helped.
            self.report.login_boards.clear();
        }
        self.budget.reset_failure_count();
        Ok(self.report)
    }

    /// Returns false if the session turns out to have expired.
    fn search_titles(
        &mut self,
        route: &Route,
        coverage: &Coverage,
        thread_count: u32,
        on_stored: &mut dyn FnMut(),
    ) -> bool {
        let mut plan = route.plan_title_searches(coverage);
        let max_requests = (MAX_REQUESTS / 2).min(MAX_REQUESTS.saturating_sub(thread_count).max(2));
        let max_searches = route.estimate_search_count(coverage).min(thread_count + EXTRA_SEARCHES);
        for search_count in 0.. {
            let is_sufficient = search_count >= max_searches
                || self.full_match_count >= MATCHES_PER_THREAD * thread_count as usize
                || self.budget.elapsed() >= SEARCH_TIME_LIMIT;
            let is_finished = self.budget.request_count >= max_requests
                || is_sufficient && !plan.has_required_search();
            let Some(search) = plan.select_next_search().filter(|_| !is_finished) else { break };
            match self.load_search_result(&search, &plan, on_stored) {
                Ok(summary) => {
                    if !self.report.searched_boards.contains(&search.board) {
                        self.report.searched_boards.push(search.board.clone());
                    }
                    plan.record_result(search, summary);
                }
                Err(reason @ FetchError::Forum(Error::NeedsLogin(_) | Error::SessionExpired)) => {
                    self.budget.record_failure(&reason);
                    return false;
                }
                Err(reason @ FetchError::Forum(Error::AccessDenied | Error::NoSuchBoard)) => {
                    self.record_failure(&search.board, &reason);
                    plan.remove_board(&search.board);
                    self.refused_boards.push(search.board);
                }
                Err(reason) => {
                    self.budget.record_failure(&reason);
                    self.notes.push(format!("The forum's title search stopped, because {reason}."));
                    break;
                }
            }
        }
        true
    }

    fn load_search_result(
        &mut self,
        search: &TitleSearch,
        plan: &TitleSearchPlan,
        on_stored: &mut dyn FnMut(),
    ) -> Result<TitleSearchSummary, FetchError> {
        let refusal_key = ("refused", &search.board);
        if let Some(summary) = self.cache.get_entry(search) {
            return Ok(summary);
        } else if self.cache.get_entry::<()>(&refusal_key).is_some() {
            return Err(FetchError::Forum(Error::AccessDenied));
        }
        let result = self
            .fetch_context
            .request_with_guest_fallback(|forum, context| search.send_request(forum, context));
        self.budget.record_requests(1);
        if result == Err(FetchError::Forum(Error::AccessDenied)) {
            self.cache.insert_entry(&refusal_key, &());
        }
        let list = result?;
        let summary = TitleSearchSummary::from_page(&list);
        for row in list.rows {
            let title = fold(row.update.thread.metadata.title());
            self.full_match_count += usize::from(plan.is_full_match(&title));
            self.fetch_context.batch.updates.push(row.update);
        }
        if summary.row_count == 0 || self.store_batch(on_stored) {
            self.cache.insert_entry(search, &summary);
        }
        Ok(summary)
    }

    /// Returns whether the newest threads of `board` are now stored.
    fn fetch_feed(
        &mut self,
        board: &BoardName,
        coverage: &Coverage,
        on_stored: &mut dyn FnMut(),
    ) -> bool {
        let key = ("feed", board);
        let checked_at = coverage.boards.get(board).and_then(|board| board.checked_at);
        if let Some(has_feed) = self.cache.get_entry(&key) {
            return has_feed;
        } else if coverage.get_access(board).is_some() || !self.budget.can_request() {
            return false;
        } else if is_fresh(checked_at) {
            return true;
        }
        let result = self
            .fetch_context
            .send_request(|forum, context| forum.fetch_feed(context, board, None));
        // An empty response is requested twice.
        self.budget.record_requests(1 + u32::from(result == Ok(FeedResponse::NoFeed)));
        match result {
            Ok(FeedResponse::Modified(feed)) => {
                self.fetch_context.buffer_feed(board, feed);
                if self.store_batch(on_stored) {
                    self.cache.insert_entry(&key, &true);
                }
                return true;
            }
            Ok(_) => self.cache.insert_entry(&key, &false),
            Err(reason) => self.record_failure(board, &reason),
        }
        false
    }

    /// Returns whether the buffered rows are searchable.
    fn store_batch(&mut self, on_stored: &mut dyn FnMut()) -> bool {
        let is_committed = self.fetch_context.commit_batch(self.notes);
        self.budget.is_retryable |= !is_committed;
        on_stored();
        is_committed
    }

    fn record_failure(&mut self, board: &BoardName, reason: &FetchError) {
        self.notes.push(format!("{board} was not searched on the forum, because {reason}."));
        self.budget.record_failure(reason);
    }
}
