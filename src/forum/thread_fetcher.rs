//! Updates one thread with the fewest page requests.
//!
//! Replies are only appended or deleted. So if a page starts with a stored post, and the stored
//! posts before it exactly fill the preceding floors, the skipped pages are unchanged. Otherwise a
//! binary search over the skipped pages locates each deletion.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::{EndpointKind, Error, ForumClient, RequestContext, ThreadPage};
use crate::model::{
    Completeness, Coverage, PAGE_SIZE, PageAccumulator, Post, ReplyCount, Thread, Timestamp,
};
use crate::store::WriteBatch;

/// The fetch is aborted if the reply count changes more often than this.
const MAX_RESTARTS: u32 = 8;
const MAX_FAILED_PAGES: usize = 2;

/// Result of fetching a thread.
#[derive(Debug)]
pub struct ThreadFetchResult {
    /// The thread with `batch` applied.
    pub thread: Thread,
    /// Updates to store in order, even if `error` is set.
    pub batch: WriteBatch,
    /// Number of pages requested, including failed ones.
    pub pages_requested: u32,
    /// Whether every post was fetched, or the forum has deleted the thread.
    pub is_finished: bool,
    /// The last error. A deleted thread is not an error: it sets `thread.metadata.deleted`.
    pub error: Option<Error>,
}

/// Fetches the first page of `stored` ([`Thread::new`] if the thread is not indexed), then each
/// page that has changes, up to `max_pages` in total.
pub fn refresh_thread(
    forum: &ForumClient,
    context: RequestContext,
    coverage: &Coverage,
    stored: Thread,
    max_pages: u32,
) -> ThreadFetchResult {
    let mut fetcher = ThreadFetcher::new(stored);
    while fetcher.pages_requested < max_pages && fetcher.fetch_next_page(forum, context, coverage) {
    }
    fetcher.finish()
}

/// State machine for [`refresh_thread`], advanced one page at a time.
pub struct ThreadFetcher {
    pub pages_requested: u32,
    /// Also fetch the pages of outdated posts, after those that hold something new.
    pub refetches_outdated: bool,
    /// The floors of the replies that readers voted up, once page 1 has been fetched.
    pub popular_floors: Vec<u32>,
    /// The stored thread, including batches returned by `take_partial_batch`.
    stored: Thread,
    pending_batch: WriteBatch,
    /// Its baseline is `stored` plus `pending_batch`: the state when `reply_count` last changed.
    pages: PageAccumulator,
    /// Post id range of each page fetched at the current `reply_count`; `None` if it failed.
    page_id_ranges: BTreeMap<u32, Option<RangeInclusive<u64>>>,
    reply_count: Option<ReplyCount>,
    total_pages: u32,
    restart_count: u32,
    stop_reason: Option<StopReason>,
    error: Option<Error>,
}

/// Consecutive stored posts on pages that have not been fetched.
struct StoredPostRun {
    post_count: u32,
    /// Number of leading posts whose floors equal the expected ones.
    aligned_count: u32,
    /// The page of the last aligned post, or else the first unfetched page.
    last_page: u32,
}

#[derive(PartialEq)]
enum StopReason {
    Deleted,
    Aborted,
}

impl ThreadFetcher {
    pub fn new(stored: Thread) -> ThreadFetcher {
        ThreadFetcher {
            pages_requested: 0,
            refetches_outdated: false,
            popular_floors: Vec::new(),
            pages: PageAccumulator::new(stored.clone()),
            stored,
            pending_batch: WriteBatch::default(),
            page_id_ranges: BTreeMap::new(),
            reply_count: None,
            total_pages: 1,
            restart_count: 0,
            stop_reason: None,
            error: None,
        }
    }

    /// Fetches one page. Returns false if no page remains.
    pub fn fetch_next_page(
        &mut self,
        forum: &ForumClient,
        context: RequestContext,
        coverage: &Coverage,
    ) -> bool {
        let page = self.find_due_page();
        page.inspect(|&page| self.fetch_page(forum, context, coverage, page)).is_some()
    }

    /// The page that [`Self::fetch_next_page`] would request.
    pub fn find_due_page(&self) -> Option<u32> {
        self.select_next_page().or_else(|| self.find_outdated_page())
    }

    /// Fetches `page` out of order. Page 1 must have been fetched.
    pub fn fetch_page(
        &mut self,
        forum: &ForumClient,
        context: RequestContext,
        coverage: &Coverage,
        page: u32,
    ) {
        self.pages_requested += 1;
        let requested_at = Timestamp::now();
        match forum.fetch_thread_page(context, &self.pages.thread().metadata.key, page, coverage) {
            Ok(thread_page) => self.apply_page(thread_page),
            Err(Error::PageOutOfRange { last, .. }) => {
                self.restart_scan();
                self.total_pages = last;
            }
            Err(Error::ThreadDeleted) => {
                self.restart_scan();
                self.pages.insert_deletion(requested_at);
                self.stop_reason = Some(StopReason::Deleted);
            }
            Err(error) => {
                self.page_id_ranges.insert(page, None);
                let failed_count =
                    self.page_id_ranges.values().filter(|id_range| id_range.is_none()).count();
                let is_page_error = matches!(error, Error::Unavailable(_) | Error::Parse(_));
                if !is_page_error || failed_count >= MAX_FAILED_PAGES {
                    self.stop_reason = Some(StopReason::Aborted);
                }
                self.error = Some(error);
            }
        }
    }

    /// The stored thread with the pages fetched so far.
    pub fn thread(&self) -> &Thread {
        self.pages.thread()
    }

    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    pub fn total_pages(&self) -> u32 {
        self.total_pages
    }

    pub fn has_requested(&self, page: u32) -> bool {
        self.page_id_ranges.contains_key(&page)
    }

    /// Counts the requests for pages, and for the feed that proved the board public.
    pub fn count_requests(&self) -> u32 {
        self.pages_requested + self.pending_batch.feeds_answered.len() as u32
    }

    fn apply_page(&mut self, thread_page: ThreadPage) {
        let ThreadPage { update, page, total_pages, endpoint_kind, feed, popular_floors } =
            thread_page;
        self.popular_floors.extend(popular_floors);
        if let Some(feed) = feed {
            let key = &self.pages.thread().metadata.key;
            self.pending_batch.feeds_answered.push((key.board.clone(), feed.fetched_at));
            let others = feed.threads.into_iter().filter(|other| other.thread.metadata.key != *key);
            self.pending_batch.updates.extend(others);
        }
        let reply_count = update.thread.metadata.reply_count;
        if self
            .reply_count
            .zip(reply_count)
            .is_some_and(|(earlier, later)| are_counts_different(earlier, later))
        {
            self.restart_scan();
        }
        (self.reply_count, self.total_pages) = (reply_count, total_pages);
        let posts = &update.thread.posts;
        self.page_id_ranges
            .insert(page, posts.first().zip(posts.last()).map(|(first, last)| first.id..=last.id));
        self.pages.insert_update(page, update);
        if endpoint_kind == EndpointKind::Feed {
            self.stop_reason = Some(StopReason::Aborted);
        }
    }

    /// Restarts after a reply count change. Floors may have shifted, so fetched pages are treated
    /// like stored data and must be verified again.
    fn restart_scan(&mut self) {
        self.flush_page_updates();
        self.page_id_ranges.clear();
        self.reply_count = None;
        self.restart_count += 1;
        if self.restart_count > MAX_RESTARTS {
            self.stop_reason = Some(StopReason::Aborted);
        }
    }

    /// Moves the updates in `pages` to `pending_batch`, except pages that would mask a missed post.
    fn flush_page_updates(&mut self) {
        let masks_missing_post = |(&page, id_range): (&u32, &Option<RangeInclusive<u64>>)| {
            let follows_fetched_page =
                page == 1 || matches!(self.page_id_ranges.get(&(page - 1)), Some(Some(_)));
            let is_adjacent = |post: &Post| post.floor + 1 >= (page - 1) * PAGE_SIZE;
            let first_id = *id_range.as_ref()?.start();
            let earlier = self.pages.thread().live_posts().rfind(|post| post.id < first_id);
            (!follows_fetched_page
                && !self.is_contiguous_with_stored(first_id)
                && earlier.is_some_and(is_adjacent))
            .then_some(page)
        };
        if let Some(page) = self.page_id_ranges.iter().find_map(masks_missing_post) {
            self.pages.truncate_from(page);
        }
        self.pending_batch.updates.extend(self.pages.drain_updates());
    }

    /// Whether a page starting at `first_id` is contiguous with stored posts. False if the merge
    /// marked the preceding post as deleted, as it may only have shifted to an earlier page.
    fn is_contiguous_with_stored(&self, first_id: u64) -> bool {
        let find_previous_id = |thread: &Thread| {
            thread.live_posts().rfind(|post| post.id < first_id).map(|post| post.id)
        };
        self.pages.baseline().posts.binary_search_by_key(&first_id, |post| post.id).is_ok()
            && find_previous_id(self.pages.baseline()) == find_previous_id(self.pages.thread())
    }

    fn select_next_page(&self) -> Option<u32> {
        match self.stop_reason {
            Some(_) => None,
            None => self
                .find_misaligned_page()
                .or_else(|| self.find_tail_page())
                .or_else(|| self.find_gap_page()),
        }
    }

    /// An unfetched page on either side of a gap.
    fn find_gap_page(&self) -> Option<u32> {
        let neighbors = self.pages.thread().metadata.gaps_after.iter().flat_map(|&id| {
            let previous = self.pages.thread().live_posts().rfind(|post| post.id <= id);
            previous.into_iter().chain(self.pages.thread().live_posts().find(|post| post.id > id))
        });
        self.find_unfetched_page(neighbors)
    }

    fn find_outdated_page(&self) -> Option<u32> {
        if !self.refetches_outdated || self.stop_reason.is_some() {
            return None;
        }
        self.find_unfetched_page(self.pages.thread().live_posts().filter(|post| post.is_outdated()))
    }

    fn find_unfetched_page<'a>(&self, posts: impl Iterator<Item = &'a Post>) -> Option<u32> {
        posts
            .map(Post::get_page_number)
            .find(|page| *page <= self.total_pages && !self.page_id_ranges.contains_key(page))
    }

    /// Iterates over each fetched page and its last post id, starting with a sentinel page 0.
    fn iter_page_end_ids(&self) -> impl Iterator<Item = (u32, Option<u64>)> {
        let fetched = self
            .page_id_ranges
            .iter()
            .map(|(&page, id_range)| (page, id_range.as_ref().map(|range| *range.end())));
        std::iter::once((0, Some(0))).chain(fetched)
    }

    /// Measures the stored posts after `page`, with ids between `last_id` and `end_id`, exclusive.
    fn measure_stored_run(&self, page: u32, last_id: u64, end_id: u64) -> StoredPostRun {
        let posts = || {
            self.pages.thread().live_posts().filter(|post| post.id > last_id && post.id < end_id)
        };
        let aligned_count =
            posts().zip(page * PAGE_SIZE..).take_while(|(post, floor)| post.floor == *floor);
        let aligned_count = aligned_count.count() as u32;
        let last_page = page + aligned_count.div_ceil(PAGE_SIZE).max(1);
        StoredPostRun { post_count: posts().count() as u32, aligned_count, last_page }
    }

    /// Returns a skipped page where the stored posts no longer match their expected floors.
    fn find_misaligned_page(&self) -> Option<u32> {
        self.iter_page_end_ids().zip(&self.page_id_ranges).find_map(
            |((previous_page, last_id), (&following_page, id_range))| {
                let (last_id, first_id) = (last_id?, *id_range.as_ref()?.start());
                let gap_capacity = (following_page - previous_page - 1) * PAGE_SIZE;
                if gap_capacity == 0 {
                    return None;
                }
                if !self.is_contiguous_with_stored(first_id) {
                    return Some(following_page - 1);
                }
                match self.measure_stored_run(previous_page, last_id, first_id) {
                    run if run.post_count > gap_capacity => {
                        Some(previous_page.midpoint(following_page))
                    }
                    run => (run.aligned_count < gap_capacity)
                        .then_some(run.last_page.min(following_page - 1)),
                }
            },
        )
    }

    /// Returns the last stored page after those fetched, or else the next page.
    fn find_tail_page(&self) -> Option<u32> {
        let (page, last_id) =
            self.iter_page_end_ids().last().filter(|&(page, _)| page < self.total_pages)?;
        let next = last_id
            .map_or(page + 1, |last_id| self.measure_stored_run(page, last_id, u64::MAX).last_page);
        Some(next.min(self.total_pages))
    }

    /// Takes the updates that are safe to store before a long thread is fully fetched.
    pub fn take_partial_batch(&mut self) -> WriteBatch {
        let is_unverified = self.pages.thread().completeness() == Completeness::Complete
            && self.select_next_page().is_some();
        if self.find_misaligned_page().is_some() || is_unverified {
            return WriteBatch::default();
        }
        self.flush_page_updates();
        self.stored = self.pages.thread().clone();
        std::mem::take(&mut self.pending_batch)
    }

    pub fn finish(mut self) -> ThreadFetchResult {
        let is_finished = match &self.stop_reason {
            Some(reason) => *reason == StopReason::Deleted,
            None => self.error.is_none() && self.select_next_page().is_none(),
        };
        self.flush_page_updates();
        let ThreadFetcher { stored, pending_batch: mut batch, pages_requested, error, .. } = self;
        let mut thread = self.pages.into_thread();
        // One unfetched reply and one undetected deletion cancel out in `reply_count`. Discard the
        // update, or the thread would be marked `Complete` and never fetched again.
        if !is_finished
            && thread.completeness() == Completeness::Complete
            && stored.completeness() != Completeness::Complete
        {
            batch.updates.retain(|other| other.thread.metadata.key != thread.metadata.key);
            thread = stored;
        }
        ThreadFetchResult { thread, batch, pages_requested, is_finished, error }
    }
}

/// Compares by page if either count is a lower bound, as on mobile pages other than the last.
fn are_counts_different(a: ReplyCount, b: ReplyCount) -> bool {
    let unit = if a.is_lower_bound || b.is_lower_bound { PAGE_SIZE } else { 1 };
    a.replies / unit != b.replies / unit
}
