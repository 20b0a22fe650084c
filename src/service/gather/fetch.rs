//! Forum requests for `gather_posts`: finds threads that the index lacks, then fetches those that
//! are missing or stale, all within one request budget.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::archive::has_imported_threads;
use super::pages::{CandidateFetcher, needs_fetch};
use super::{Selection, select_threads};
use crate::model::ThreadRef;
use crate::search::{Confidence, Hit};
use crate::service::fetch::context::{FetchContext, ProgressCallback};
use crate::service::routing::{
    Discovery, DiscoveryReport, MAX_REQUESTS, RequestBudget, RequestCache,
};
use crate::service::{SearchOutput, SearchRequest, Service};
use crate::util::cancellation::CancellationToken;

/// How many hits beyond the limit are searched for replacements.
const RESERVE_HIT_COUNT: u32 = 40;
const PAGES_PER_THREAD: u32 = 2;

/// What a call learned on the forum, besides threads. It is cached, so it holds no query text.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FetchReport {
    pub discovery: DiscoveryReport,
    pub notes: Vec<String>,
}

impl Service {
    /// Runs `search` and selects its threads. Deleted threads with no stored post are dropped, and
    /// hits that satisfy `is_unreadable` are listed only if there are too few others.
    pub(super) fn select_readable_threads(
        &self,
        search: &SearchRequest,
        cancel: &CancellationToken,
        is_deleted: impl Fn(&ThreadRef) -> bool,
        is_unreadable: impl Fn(&Hit) -> bool,
    ) -> Result<(SearchOutput, Selection)> {
        let is_dropped = |hit: &Hit| {
            let metadata = &hit.record.metadata;
            hit.record.post_count == 0 && (metadata.deleted.is_some() || is_deleted(&metadata.key))
        };
        let is_demoted = |hit: &Hit| hit.record.post_count == 0 && is_unreadable(hit);
        let mut output = self.execute_search(search, cancel)?;
        if output.page.has_more
            && output.page.hits.iter().any(|hit| is_dropped(hit) || is_demoted(hit))
        {
            let limit = search.limit + RESERVE_HIT_COUNT;
            output = self.execute_search(&SearchRequest { limit, ..search.clone() }, cancel)?;
        }
        let (hits, limit) = (&mut output.page.hits, search.limit as usize);
        hits.retain(|hit| !is_dropped(hit));
        output.page.has_more |= hits.len() > limit;
        let mut demoted_hits: Vec<_> = hits.extract_if(.., |hit| is_demoted(hit)).collect();
        hits.truncate(limit);
        // The title of a thread on the subject is worth more than the text of a chance overlap.
        if demoted_hits.iter().any(|hit| hit.confidence == Confidence::High) {
            demoted_hits.extend(hits.extract_if(.., |hit| hit.confidence == Confidence::Low));
        }
        let mut selection = select_threads(&mut output)?;
        demoted_hits.append(&mut selection.listed_hits);
        demoted_hits.sort_by_key(|hit| hit.confidence);
        demoted_hits.truncate(limit - selection.candidates.len());
        selection.listed_hits = demoted_hits;
        Ok((output, selection))
    }

    /// Selects the threads of `search` after consulting the forum, unless the same question was
    /// answered recently.
    pub(super) fn fetch_selection(
        &self,
        search: &SearchRequest,
        cancel: &CancellationToken,
        on_progress: ProgressCallback,
    ) -> Result<(SearchOutput, Selection, FetchReport)> {
        // Rejects an invalid `search` before any download.
        self.execute_search(search, cancel)?;
        let (mut budget, mut notes) = (RequestBudget::new(on_progress), Vec::new());
        let (output, selection, mut report) = self.with_fetch_context(
            cancel,
            self.fetch_timeout,
            &mut notes,
            |fetch_context, notes| {
                notes.extend(self.download_missing_archive(cancel));
                let cache = RequestCache::open(self, fetch_context)?;
                // A later import adds titles that the earlier call could not choose from.
                let key =
                    (format!("{search:?}"), has_imported_threads(&*self.store.load_snapshot()?));
                let _lock = cache.lock_entry(&key, fetch_context.deadline_token());
                if let Some(report) = cache.get_entry(&key) {
                    // The stored posts may have changed the ranking since the threads were chosen.
                    let is_unread = |hit: &Hit| hit.confidence == Confidence::High;
                    let (output, selection) =
                        self.select_readable_threads(search, cancel, |_| false, is_unread)?;
                    return Ok((output, selection, report));
                }
                let mut report = FetchReport::default();
                let route = self.plan_route(search, cancel)?;
                report.discovery =
                    Discovery::new(self, fetch_context, &mut budget, &cache, &mut report.notes)
                        .discover_threads(&route, search.limit, &mut || {})?;
                let (output, selection) = self.fetch_threads(
                    search,
                    cancel,
                    fetch_context,
                    &mut budget,
                    &mut report.notes,
                )?;
                if fetch_context.commit_batch(&mut report.notes)
                    && !budget.is_retryable
                    && budget.request_count > 0
                {
                    cache.insert_entry(&key, &report);
                }
                anyhow::Ok((output, selection, report))
            },
        )??;
        report.notes.splice(0..0, notes);
        Ok((output, selection, report))
    }

    /// Fetches the first page of each selected thread, replacing those that cannot be read, and
    /// then further pages while the budget lasts.
    fn fetch_threads(
        &self,
        search: &SearchRequest,
        cancel: &CancellationToken,
        fetch_context: &mut FetchContext,
        budget: &mut RequestBudget,
        notes: &mut Vec<String>,
    ) -> Result<(SearchOutput, Selection)> {
        let max_requests = budget.request_count + PAGES_PER_THREAD * (search.limit + 1);
        let mut fetcher = CandidateFetcher::new(fetch_context, budget);
        loop {
            let (output, mut selection) = self.select_readable_threads(
                search,
                cancel,
                |key| fetcher.is_deleted(key),
                |hit| fetcher.is_unreadable(&hit.record.metadata.key),
            )?;
            let coverage = &output.snapshot.coverage;
            let threads = selection.candidates.iter().map(|candidate| &candidate.thread);
            let stale_threads: Vec<_> = threads.filter(|thread| needs_fetch(thread)).collect();
            if fetcher.fetch_first_pages(&stale_threads, coverage) {
                fetcher.fetch_later_pages(max_requests.min(MAX_REQUESTS), coverage);
                fetcher.finish(&mut selection.candidates, notes);
                return Ok((output, selection));
            }
        }
    }
}
