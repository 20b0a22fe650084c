//! Fetches the pages of `gather_posts`' threads: every thread's first page, and then the pages
//! likeliest to hold an answer, one per thread in each round.

use std::collections::{BTreeMap, BTreeSet};

use super::CandidateThread;
use crate::forum::Error;
use crate::forum::thread_fetcher::ThreadFetcher;
use crate::model::{BoardName, Coverage, Day, PAGE_SIZE, Thread, ThreadRef, Timestamp};
use crate::service::fetch::context::{FetchContext, FetchError};
use crate::service::routing::{RequestBudget, is_fresh};
use crate::service::views::format_count;

const MAX_PAGES_PER_THREAD: u32 = 5;
/// A thread observed to have no new post for this long is considered inactive.
const INACTIVITY_DAYS: i32 = 14;

pub(crate) fn needs_fetch(thread: &Thread) -> bool {
    let metadata = &thread.metadata;
    if thread.has_outdated_posts() {
        return true;
    }
    if metadata.deleted.is_some() || is_fresh(metadata.fetched_at) {
        return false;
    }
    let counted_at = metadata.reply_count.map(|count| count.fetched_at);
    let observed_until = counted_at.map_or_else(Day::today, Timestamp::day);
    let last_post = thread.live_posts().filter_map(|post| post.posted_at).max();
    let was_active =
        last_post.is_some_and(|last| observed_until.days_since(last.day()) < INACTIVITY_DAYS);
    thread.has_unfetched_posts() || was_active && !is_fresh(counted_at)
}

/// Returns the unstored page likeliest to answer: one with a reply that readers voted up, then the
/// last, which has the outcome, then the earliest. `None` leaves the choice to `fetcher`.
fn select_likeliest_page(fetcher: &ThreadFetcher) -> Option<u32> {
    let stored_pages: BTreeSet<_> =
        fetcher.thread().live_posts().map(|post| post.get_page_number()).collect();
    let popular_pages = fetcher.popular_floors.iter().map(|floor| floor / PAGE_SIZE + 1);
    let total_pages = fetcher.total_pages();
    // A page is only joined to a stored predecessor that has been verified in the same fetch.
    let is_joinable =
        |page: u32| fetcher.has_requested(page - 1) || !stored_pages.contains(&(page - 1));
    popular_pages.chain([total_pages]).chain(2..total_pages).find(|&page| {
        (2..=total_pages).contains(&page)
            && !stored_pages.contains(&page)
            && !fetcher.has_requested(page)
            && is_joinable(page)
    })
}

pub(crate) struct CandidateFetcher<'a, 'context, 'budget> {
    fetch_context: &'a mut FetchContext<'context>,
    budget: &'a mut RequestBudget<'budget>,
    /// The threads whose first page was fetched, in rank order.
    fetchers: Vec<ThreadFetcher>,
    /// The other threads that were due, with the reason. `None` means that the budget ran out.
    unfetched_threads: BTreeMap<ThreadRef, Option<FetchError>>,
    unreadable_boards: BTreeMap<BoardName, FetchError>,
}

impl<'a, 'context, 'budget> CandidateFetcher<'a, 'context, 'budget> {
    pub(crate) fn new(
        fetch_context: &'a mut FetchContext<'context>,
        budget: &'a mut RequestBudget<'budget>,
    ) -> Self {
        let (fetchers, unfetched_threads, unreadable_boards) = Default::default();
        CandidateFetcher { fetch_context, budget, fetchers, unfetched_threads, unreadable_boards }
    }

    fn find_thread(&self, key: &ThreadRef) -> Option<&Thread> {
        self.fetchers.iter().map(ThreadFetcher::thread).find(|thread| thread.metadata.key == *key)
    }

    pub(crate) fn is_deleted(&self, key: &ThreadRef) -> bool {
        self.find_thread(key).is_some_and(|thread| thread.metadata.deleted.is_some())
    }

    pub(crate) fn is_unreadable(&self, key: &ThreadRef) -> bool {
        // The first selection is tried regardless, so that its threads are counted in a note.
        let has_given_up = !self.budget.can_request() && !self.unfetched_threads.is_empty();
        self.find_thread(key).is_none()
            && (has_given_up
                || self.unreadable_boards.contains_key(&key.board)
                || self.unfetched_threads.contains_key(key))
    }

    /// Tries each of `threads` once. Returns false if a thread with no stored post could not be
    /// read, so that another should be selected instead.
    pub(crate) fn fetch_first_pages(&mut self, threads: &[&Thread], coverage: &Coverage) -> bool {
        let mut is_selection_final = true;
        for thread in threads {
            let key = &thread.metadata.key;
            if self.find_thread(key).is_some() || self.unfetched_threads.contains_key(key) {
                continue;
            }
            match self.fetch_first_page(thread, coverage) {
                Ok(fetcher) => self.fetchers.push(fetcher),
                Err(reason) => _ = self.unfetched_threads.insert(key.clone(), reason),
            }
            is_selection_final &=
                !thread.posts.is_empty() || !self.is_deleted(key) && !self.is_unreadable(key);
        }
        is_selection_final
    }

    fn fetch_first_page(
        &mut self,
        thread: &Thread,
        coverage: &Coverage,
    ) -> Result<ThreadFetcher, Option<FetchError>> {
        let board = &thread.metadata.key.board;
        if let Some(reason) = self.unreadable_boards.get(board) {
            return Err(Some(reason.clone()));
        } else if !self.budget.can_request() {
            return Err(self.budget.stop_reason.clone());
        }
        let result = self.fetch_context.request_with_guest_fallback(|forum, context| {
            let mut fetcher = ThreadFetcher::new(thread.clone());
            fetcher.refetches_outdated = true;
            fetcher.fetch_next_page(forum, context, coverage);
            fetcher.error().cloned().map_or(Ok(fetcher), Err)
        });
        // A guest's first request on a board is for its feed, which is repeated if it is empty.
        self.budget.record_requests(match &result {
            Ok(fetcher) => fetcher.count_requests(),
            Err(FetchError::Forum(Error::NeedsLogin(_) | Error::SessionExpired)) => 2,
            Err(_) => 1,
        });
        result.map_err(|reason| {
            self.budget.record_failure(&reason);
            if let FetchError::Forum(
                Error::NeedsLogin(_)
                | Error::SessionExpired
                | Error::AccessDenied
                | Error::NoSuchBoard,
            ) = reason
            {
                self.unreadable_boards.insert(board.clone(), reason.clone());
            }
            Some(reason)
        })
    }

    /// Fetches further pages until the call has sent `max_requests`.
    pub(crate) fn fetch_later_pages(&mut self, max_requests: u32, coverage: &Coverage) {
        self.budget.max_requests = max_requests;
        for _ in 1..MAX_PAGES_PER_THREAD {
            for fetcher in self.fetchers.iter_mut().filter(|fetcher| fetcher.error().is_none()) {
                if !self.budget.can_request() {
                    return;
                } else if fetcher.find_due_page().is_none() {
                    continue;
                }
                let result = self.fetch_context.send_request(|forum, context| {
                    match select_likeliest_page(fetcher) {
                        Some(page) => fetcher.fetch_page(forum, context, coverage, page),
                        None => _ = fetcher.fetch_next_page(forum, context, coverage),
                    }
                    fetcher.error().cloned().map_or(Ok(()), Err)
                });
                self.budget.record_requests(1);
                // A repeated call would not fetch the thread again, so this is not retryable.
                let was_retryable = self.budget.is_retryable;
                if let Err(reason) = result {
                    self.budget.record_failure(&reason);
                }
                self.budget.is_retryable = was_retryable;
            }
        }
    }

    /// Buffers the fetched pages, applies them to `candidates`, and notes what was left out.
    pub(crate) fn finish(self, candidates: &mut [CandidateThread], notes: &mut Vec<String>) {
        let (mut deleted_count, mut incomplete_count) = (0, 0);
        for result in self.fetchers.into_iter().map(ThreadFetcher::finish) {
            self.fetch_context.buffer_batch(result.batch);
            let (thread, mut candidates) = (result.thread, candidates.iter_mut());
            let is_deleted = thread.metadata.deleted.is_some();
            deleted_count += u64::from(is_deleted && thread.posts.is_empty());
            if let Some(candidate) =
                candidates.find(|candidate| candidate.thread.metadata.key == thread.metadata.key)
            {
                incomplete_count += u64::from(!is_deleted && thread.has_unfetched_posts());
                candidate.thread = thread;
            }
        }
        let format_threads = |count| format_count(count, "thread");
        if deleted_count > 0 {
            notes.push(format!(
                "Left out {} that the forum has deleted.",
                format_threads(deleted_count)
            ));
        }
        if incomplete_count > 0 {
            notes
                .push(format!("Some pages of {} were not read.", format_threads(incomplete_count)));
        }
        let mut counts_by_reason = BTreeMap::<String, u64>::new();
        for reason in self.unfetched_threads.into_values() {
            self.budget.is_retryable |= reason.is_none();
            let reason = reason.map_or("one call asks only so much; try again".into(), |error| {
                self.fetch_context.format_reason(&error)
            });
            *counts_by_reason.entry(reason).or_default() += 1;
        }
        for (reason, count) in counts_by_reason {
            let cause = match notes.last().is_some_and(|note| note.contains(&reason)) {
                true => "for the same reason".to_owned(),
                false => format!("because {reason}"),
            };
            notes.push(format!(
                "Only what is stored is given for {}, {cause}.",
                format_threads(count)
            ));
        }
    }
}
