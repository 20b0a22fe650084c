//! Board routing: finds threads that the index lacks, through the forum's title search and feeds.

mod boards;
mod discovery;
mod keywords;
mod request_budget;
mod request_cache;

use anyhow::Result;

use super::search::alternatives::MAX_ALTERNATIVES;
use super::{SearchRequest, Service};
use crate::forum::{TitleSearchPlan, Wording};
use crate::model::{ANONYMOUS_BOARD, AccessRestriction, BoardName, Coverage, DateRange};
use crate::search::{Query, Sort, list_subject_queries};
use crate::sync::QueryDiscovery;
use crate::util::cancellation::CancellationToken;
pub(super) use discovery::{Discovery, DiscoveryReport};
pub(super) use request_budget::{MAX_REQUESTS, RequestBudget};
pub(super) use request_cache::{RequestCache, is_fresh};

const MAX_PREDICTED_BOARDS: usize = 6;
/// This many of the top predicted boards are always searched, or their feeds fetched.
const REQUIRED_BOARD_COUNT: usize = 2;
/// A further board with a smaller share of the votes is not worth a request.
const MIN_VOTE_SHARE: f32 = 0.02;
/// Flattens the vote shares, which come from few hits, into weights.
const VOTE_SHARE_EXPONENT: f32 = 0.7;
const MAX_TITLE_SEARCHES: u32 = 10;
/// A sync has no deadline, so its limit grows with the number of named boards.
const SYNC_SEARCHES_PER_BOARD: u32 = 4;

/// The boards and words with which to look for a question on the forum.
pub(super) struct Route {
    /// With their shares of the votes, in descending order.
    boards: Vec<(BoardName, f32)>,
    /// The caller named `boards`, so they are not a prediction.
    is_named: bool,
    wordings: Vec<Wording>,
    dates: DateRange,
}

impl Route {
    fn count_required_boards(&self) -> usize {
        self.boards.len().min(if self.is_named { usize::MAX } else { REQUIRED_BOARD_COUNT })
    }

    fn iter_required_boards(&self) -> impl Iterator<Item = &BoardName> {
        self.boards[..self.count_required_boards()].iter().map(|(board, _)| board)
    }

    /// Plans searches on the boards of which the index lacks titles.
    fn plan_title_searches(&self, coverage: &Coverage) -> TitleSearchPlan {
        let lacks_titles = |board: &&BoardName| !coverage.has_all_titles(board);
        let boards = self.boards.iter().filter(|(board, _)| lacks_titles(&board));
        TitleSearchPlan::new(
            self.wordings.clone(),
            boards.map(|(board, share)| (board.clone(), share.powf(VOTE_SHARE_EXPONENT))),
            self.iter_required_boards().filter(lacks_titles).count(),
        )
    }

    pub(crate) fn plan_query_discovery(&self, coverage: &Coverage) -> QueryDiscovery {
        let boards = self.iter_required_boards().filter(|board| !coverage.has_all_titles(board));
        let feed_boards: Vec<_> = boards.cloned().collect();
        let min_searches = feed_boards.len() as u32 * SYNC_SEARCHES_PER_BOARD;
        QueryDiscovery {
            plan: self.plan_title_searches(coverage),
            max_searches: self.estimate_search_count(coverage).max(min_searches),
            feed_boards,
        }
    }

    /// The number of title searches that are worthwhile: fewer if the likely boards are cataloged.
    fn estimate_search_count(&self, coverage: &Coverage) -> u32 {
        let boards = self.boards.iter().filter(|(board, _)| !coverage.has_all_titles(board));
        let share: f32 = boards.map(|(_, share)| share).sum();
        (share * MAX_TITLE_SEARCHES as f32).round() as u32
    }
}

/// The outcome of [`Service::search_forum`].
#[derive(Debug)]
pub struct ForumSearchResult {
    /// Which boards were searched, and what was left out.
    pub notes: Vec<String>,
}

impl Service {
    pub(super) fn plan_route(
        &self,
        search: &SearchRequest,
        cancel: &CancellationToken,
    ) -> Result<Route> {
        let (limit, sort) = (boards::VOTING_HIT_COUNT, Sort::Relevance);
        let output = self
            .execute_search(&SearchRequest { limit, sort, offset: 0, ..search.clone() }, cancel)?;
        let (request, snapshot) = (&output.request, &output.snapshot);
        let synonyms = self.get_synonyms().0;
        let mut texts: Vec<_> =
            search.alternatives.iter().take(MAX_ALTERNATIVES).cloned().collect();
        texts.extend(output.corrected_query.clone());
        if let Some(address) = search.similar_to.as_ref().and_then(|key| snapshot.find_thread(key))
        {
            texts.extend(list_subject_queries(snapshot, &synonyms, address)?);
        }
        let other_queries = texts.iter().map(|text| Query::parse(text));
        let queries: Vec<_> = std::iter::once(output.query.clone()).chain(other_queries).collect();
        let wordings = keywords::build_wordings(&queries, &synonyms, snapshot)?;
        let is_named = !request.boards.is_empty() || !output.query.boards.is_empty();
        let mut boards = if is_named {
            request.boards.iter().map(|board| (board.clone(), 1.0)).collect()
        } else if wordings.is_empty() || !output.query.threads.is_empty() {
            Vec::new()
        } else {
            boards::predict_boards(&output.page.hits, &wordings, snapshot)
        };
        boards.retain(|(board, _)| {
            let is_predictable = !board.as_str().eq_ignore_ascii_case(ANONYMOUS_BOARD)
                && snapshot.coverage.get_access(board) != Some(AccessRestriction::Refused);
            (is_named || is_predictable)
                && !request.excluded_boards.contains(board)
                && !snapshot.coverage.forgotten_boards.contains(board)
        });
        if !is_named {
            let total: f32 = boards.iter().map(|(_, votes)| votes).sum();
            let likely_count = boards.partition_point(|(_, votes)| votes / total >= MIN_VOTE_SHARE);
            boards.truncate(likely_count.clamp(REQUIRED_BOARD_COUNT, MAX_PREDICTED_BOARDS));
        }
        let total: f32 = boards.iter().map(|(_, votes)| votes).sum();
        boards.iter_mut().for_each(|(_, votes)| *votes /= total);
        Ok(Route { boards, is_named, wordings, dates: request.dates })
    }

    /// Stores the threads that the forum lists for `search`, calling `on_stored` after each commit.
    pub fn search_forum(
        &self,
        search: &SearchRequest,
        cancel: &CancellationToken,
        on_stored: &mut dyn FnMut(),
    ) -> Result<ForumSearchResult> {
        anyhow::ensure!(!self.is_demo(), "the demo never uses the network");
        let (route, mut notes) = (self.plan_route(search, cancel)?, Vec::new());
        let report =
            self.with_fetch_context(cancel, self.fetch_timeout, &mut notes, |context, notes| {
                let cache = RequestCache::open(self, context)?;
                let on_progress = &mut |_, _| {};
                let budget = &mut RequestBudget::new(on_progress);
                Discovery::new(self, context, budget, &cache, notes).discover_threads(
                    &route,
                    search.limit,
                    on_stored,
                )
            })??;
        let summary = report.describe_sources();
        if summary.is_none() && notes.is_empty() {
            notes.push(match route.wordings.is_empty() {
                true => "The query has no word to search the forum for.".to_owned(),
                false => "Nothing was requested: the likely boards' titles are stored.".to_owned(),
            });
        }
        Ok(ForumSearchResult { notes: summary.into_iter().chain(notes).collect() })
    }
}
