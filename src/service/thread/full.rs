//! A thread with all its posts and no character budget, for the TUI.

use std::time::Duration;

use anyhow::Result;

use super::get_floor_page;
use crate::forum::Error;
use crate::model::{Coverage, PostTime, Thread, ThreadRef};
use crate::service::Service;
use crate::service::fetch::context::{self, FetchContext, FetchError, ProgressCallback};
use crate::service::views::{PostView, ThreadView};
use crate::sync::ThreadFetcher;
use crate::util::cancellation::CancellationToken;

#[derive(Clone, Debug)]
pub struct FullThreadView {
    pub thread: ThreadView,
    pub posts: Vec<PostView>,
    pub fetched_at: Option<PostTime>,
    /// Descriptions of fetch and write failures.
    pub notes: Vec<String>,
}

impl FullThreadView {
    fn new(thread: &Thread, notes: Vec<String>) -> FullThreadView {
        FullThreadView {
            thread: ThreadView::from_thread(thread),
            posts: thread
                .live_posts()
                .map(|post| PostView::new(&thread.metadata.key, post))
                .collect(),
            fetched_at: thread.metadata.fetched_at.map(|timestamp| timestamp.to_post_time()),
            notes,
        }
    }
}

fn is_empty_thread(thread: &Thread) -> bool {
    thread.metadata.titles.is_empty() && thread.posts.is_empty()
}

impl Service {
    /// Returns the stored thread at `key`, if any. Sends no request.
    pub fn get_stored_thread(&self, key: &ThreadRef) -> Result<Option<FullThreadView>> {
        let thread = context::load_stored_thread(&*self.store.load_snapshot()?, key)?;
        Ok((!is_empty_thread(&thread)).then(|| FullThreadView::new(&thread, Vec::new())))
    }

    /// Fetches and stores the missing pages of `key`, reporting page counts to `on_progress`. Fails
    /// if no page was fetched. Pages fetched before a cancellation are also stored.
    pub fn fetch_thread(
        &self,
        key: &ThreadRef,
        cancel: &CancellationToken,
        on_progress: ProgressCallback,
    ) -> Result<FullThreadView> {
        let (snapshot, mut notes) = (self.store.load_snapshot()?, Vec::new());
        let mut thread = context::load_stored_thread(&snapshot, key)?;
        let previous_fetched_at = thread.metadata.fetched_at;
        let page_count =
            get_floor_page(thread.metadata.reply_count.map_or(0, |count| count.replies));
        let fetch_result =
            self.with_fetch_context(cancel, Duration::MAX, &mut notes, |fetch_context, _| {
                let on_page = &mut |done| on_progress(done, page_count.max(done));
                fetch_context.refresh_thread(&mut thread, &snapshot.coverage, on_page)
            })?;
        match fetch_result {
            Err(reason) if thread.metadata.fetched_at == previous_fetched_at => {
                return Err(reason.into());
            }
            Err(reason) => notes.push(format!("Some pages were not read, because {reason}.")),
            Ok(()) if is_empty_thread(&thread) => return Err(Error::ThreadDeleted.into()),
            Ok(()) => {}
        }
        Ok(FullThreadView::new(&thread, notes))
    }
}

impl FetchContext<'_> {
    /// Updates `thread` from the forum. `on_page` receives the number of pages requested.
    fn refresh_thread(
        &mut self,
        thread: &mut Thread,
        coverage: &Coverage,
        on_page: &mut dyn FnMut(u32),
    ) -> Result<(), FetchError> {
        let (mut request_count, mut batches) = (0, Vec::new());
        let result = self.request_with_guest_fallback(|forum, context| {
            let mut fetcher = ThreadFetcher::new(thread.clone());
            fetcher.refetches_outdated = true;
            while fetcher.fetch_next_page(forum, context, coverage) {
                on_page(request_count + fetcher.pages_requested);
            }
            let fetch_result = fetcher.finish();
            request_count += fetch_result.pages_requested;
            batches.push(fetch_result.batch);
            *thread = fetch_result.thread;
            fetch_result.error.map_or(Ok(()), Err)
        });
        batches.into_iter().for_each(|batch| self.buffer_batch(batch));
        result
    }
}
