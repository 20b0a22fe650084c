//! Fetches the forum pages that contain a requested range of posts.

use std::ops::Range;

use super::{PostFilter, ResponsePage, StartPosition, ThreadRequest, get_floor_page};
use crate::forum::{EndpointKind, Error};
use crate::model::{Coverage, PageAccumulator, Post, Thread, Timestamp};
use crate::service::fetch::context::{FetchContext, FetchError, ProgressCallback, ResultSource};

/// Maximum number of forum pages that one call fetches after locating its start.
const MAX_PAGES_PER_CALL: u32 = 10;
/// Sorts the feed's update before all pages.
const FEED_UPDATE_KEY: u32 = 0;

/// The range of post ids that a response may include.
pub(crate) struct PostRange {
    pub ids: Range<u64>,
    /// The page on which the range starts.
    pub page: u32,
    pub total_pages: u32,
    /// Whether the thread continues after the range.
    pub has_more: bool,
    pub source: ResultSource,
}

pub(crate) struct PageRangeFetcher<'a> {
    pub pages: PageAccumulator,
    coverage: &'a Coverage,
    total_pages: u32,
    is_from_feed: bool,
}

impl<'a> PageRangeFetcher<'a> {
    pub(crate) fn new(thread: Thread, coverage: &'a Coverage) -> PageRangeFetcher<'a> {
        let pages = PageAccumulator::new(thread);
        PageRangeFetcher { pages, coverage, total_pages: 1, is_from_feed: false }
    }

    /// Fails only if the range's first page cannot be fetched, or the thread was deleted.
    pub(crate) fn fetch_range(
        &mut self,
        fetch_context: &mut FetchContext,
        request: &ThreadRequest,
        filter: &PostFilter,
        on_progress: ProgressCallback,
        notes: &mut Vec<String>,
    ) -> Result<PostRange, FetchError> {
        if filter.only_op && self.pages.thread().metadata.author.is_none() {
            self.load_page_ids(fetch_context, 1)?;
        }
        let page = match request.start {
            StartPosition::Page(page) => page,
            StartPosition::Floor(floor) => get_floor_page(floor),
            StartPosition::Post(id) => self.find_page_before(fetch_context, id)?,
        };
        let mut ids = self.load_page_ids(fetch_context, page)?;
        ids.start = match request.start {
            StartPosition::Page(_) => ids.start,
            StartPosition::Post(id) => id,
            floor => {
                let mut posts = self.get_page_posts(page).iter();
                posts.find(|post| floor.includes_post(post)).map_or(ids.end, |post| post.id)
            }
        };
        let (mut last_page, mut request_count) = (page, 1);
        while request.spans_pages
            && last_page < self.total_pages
            && !self.exceeds_budget(&ids, request, filter)
        {
            if request_count == MAX_PAGES_PER_CALL {
                notes.push(format!("It was read as far as page {last_page}; `next` goes on."));
                break;
            }
            on_progress(
                request_count,
                MAX_PAGES_PER_CALL.min(request_count + self.total_pages - last_page),
            );
            let next = self.select_next_page(last_page, filter);
            match self.load_page_ids(fetch_context, next) {
                Ok(next_ids) => {
                    (ids.end, last_page, request_count) = (next_ids.end, next, request_count + 1)
                }
                Err(FetchError::Forum(Error::PageOutOfRange { .. })) => {
                    self.total_pages = last_page
                }
                Err(reason @ FetchError::Forum(Error::ThreadDeleted)) => return Err(reason),
                Err(reason) => {
                    let reason = fetch_context.format_reason(&reason);
                    notes.push(format!("Page {next} was not read, because {reason}."));
                    break;
                }
            }
        }
        if last_page + 1 - page > request_count {
            let note = "Pages whose stored posts were not wanted were not read again, so edits there are not seen.";
            notes.push(note.to_owned());
        }
        if self.is_from_feed {
            notes.push(
                "The forum's pages were not understood, so this is only the first post, \
                from the board's feed."
                    .to_owned(),
            );
        }
        let (total_pages, has_more) = (self.total_pages, last_page < self.total_pages);
        self.refetch_outdated_pages(fetch_context, MAX_PAGES_PER_CALL - request_count);
        Ok(PostRange { ids, page, total_pages, has_more, source: ResultSource::Forum })
    }

    /// Fetches up to `max_pages` other pages that have outdated posts. The reply does not show
    /// them, so after an error they are left for the next call.
    fn refetch_outdated_pages(&mut self, fetch_context: &mut FetchContext, max_pages: u32) {
        for _ in 0..max_pages {
            let outdated = self.pages.thread().live_posts().filter(|post| post.is_outdated());
            let page = outdated
                .map(Post::get_page_number)
                .find(|page| *page <= self.total_pages && self.pages.get_update(*page).is_none());
            if page.is_none_or(|page| self.fetch_page(fetch_context, page).is_err()) {
                break;
            }
        }
    }

    pub(crate) fn drain_updates_into(&mut self, fetch_context: &mut FetchContext) {
        fetch_context.batch.updates.extend(self.pages.drain_updates());
    }

    fn exceeds_budget(
        &self,
        ids: &Range<u64>,
        request: &ThreadRequest,
        filter: &PostFilter,
    ) -> bool {
        ResponsePage::new(
            &filter.select_posts(self.pages.thread(), ids, request),
            request,
            request.max_chars,
        )
        .is_full
    }

    /// Returns the next page to fetch, skipping stored pages with no match, but never the last.
    fn select_next_page(&self, page: u32, filter: &PostFilter) -> u32 {
        if self.pages.thread().has_unfetched_posts() {
            return page + 1;
        }
        let mut later =
            self.pages.thread().live_posts().filter(|post| get_floor_page(post.floor) > page);
        let next_match = later.find(|post| {
            post.is_outdated() || filter.matches_post(&self.pages.thread().metadata, post)
        });
        next_match.map_or(u32::MAX, |post| get_floor_page(post.floor)).min(self.total_pages)
    }

    /// Binary-searches for the last page that starts no later than the post before `id`. Deletions
    /// shift floors, so the stored floor is only the initial estimate.
    fn find_page_before(
        &mut self,
        fetch_context: &mut FetchContext,
        id: u64,
    ) -> Result<u32, FetchError> {
        let stored_post = self.pages.thread().live_posts().rfind(|post| post.id <= id);
        let guess = stored_post.map_or(1, |post| get_floor_page(post.floor));
        let (mut page, mut low, mut high) = (guess, 1, u32::MAX);
        loop {
            match self.load_page_ids(fetch_context, page) {
                Ok(ids) if ids.start > id && page > low => high = page - 1,
                Ok(ids) if ids.end < id && page < high.min(self.total_pages) => {
                    (low, high) = (page, high.min(self.total_pages));
                }
                Ok(_) => return Ok(page),
                Err(FetchError::Forum(Error::PageOutOfRange { last, .. })) if page > low => {
                    high = last.clamp(low, page - 1);
                }
                Err(reason) => return Err(reason),
            }
            page = if page == guess && high < guess { high } else { high - (high - low) / 2 };
        }
    }

    /// Returns the post id range of `page`, fetching it at most once.
    fn load_page_ids(
        &mut self,
        fetch_context: &mut FetchContext,
        page: u32,
    ) -> Result<Range<u64>, FetchError> {
        if self.pages.get_update(page).is_none() {
            self.fetch_page(fetch_context, page)?;
        }
        let posts = self.get_page_posts(page);
        let first_and_last = posts.first().zip(posts.last());
        Ok(first_and_last.map_or(0..0, |(first, last)| first.id..last.id.saturating_add(1)))
    }

    fn get_page_posts(&self, page: u32) -> &[Post] {
        self.pages.get_update(page).map_or(&[], |update| &update.thread.posts)
    }

    fn fetch_page(
        &mut self,
        fetch_context: &mut FetchContext,
        page: u32,
    ) -> Result<(), FetchError> {
        let (key, requested_at) = (self.pages.thread().metadata.key.clone(), Timestamp::now());
        let result = fetch_context.request_with_guest_fallback(|forum, context| {
            forum.fetch_thread_page(context, &key, page, self.coverage)
        });
        let is_stored = !self.pages.thread().metadata.titles.is_empty()
            || !self.pages.thread().posts.is_empty();
        if is_stored && result == Err(FetchError::Forum(Error::ThreadDeleted)) {
            self.pages.insert_deletion(requested_at);
        }
        let thread_page = result?;
        if let Some(mut feed) = thread_page.feed {
            // The feed has the exact time and the full title, which the mobile endpoint lacks.
            let own_update =
                feed.threads.extract_if(.., |update| update.thread.metadata.key == key).next();
            if let Some(update) = own_update {
                self.pages.insert_update(FEED_UPDATE_KEY, update);
            }
            fetch_context.buffer_feed(&key.board, feed);
        }
        (self.total_pages, self.is_from_feed) =
            (thread_page.total_pages, thread_page.endpoint_kind == EndpointKind::Feed);
        self.pages.insert_update(page, thread_page.update);
        Ok(())
    }
}
