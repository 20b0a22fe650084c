//! `get_thread`: a range of posts within a budget, from the forum or else the stored copy.

mod arguments;
mod cursor;
mod filter;
pub(crate) mod full;
mod page_range;
mod pagination;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use super::fetch::context::{self, FetchError, ProgressCallback, RequestedBoard, ResultSource};
use super::views::{PostView, ThreadView, UNTRUSTED_TEXT_NOTICE, format_count};
use super::{Service, budget};
use crate::forum::Error;
use crate::model::{Completeness, PAGE_SIZE, Post, PostTime, Thread};
use crate::util::cancellation::CancellationToken;
pub use arguments::ThreadArguments;
use arguments::{StartPosition, ThreadRequest};
use filter::PostFilter;
use page_range::{PageRangeFetcher, PostRange};
use pagination::ResponsePage;

#[derive(Debug, Serialize, JsonSchema)]
pub struct ThreadResult {
    pub notice: &'static str,
    #[serde(flatten)]
    pub thread: ThreadView,
    /// The forum's page on which `posts` begin.
    pub page: u32,
    pub total_pages: u32,
    pub source: ResultSource,
    /// When the thread was last read from the forum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetched_at: Option<PostTime>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The arguments that continue, with nothing repeated or skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<NextPageArguments>,
    pub posts: Vec<PostView>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct NextPageArguments {
    pub board: String,
    pub thread_id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_post_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_op: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_chars_per_post: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_chars: Option<u32>,
}

pub(super) fn get_floor_page(floor: u32) -> u32 {
    floor / PAGE_SIZE + 1
}

impl Service {
    pub fn get_thread(
        &self,
        arguments: &ThreadArguments,
        cancel: &CancellationToken,
        on_progress: ProgressCallback,
    ) -> Result<ThreadResult> {
        let mut notes = Vec::new();
        let snapshot = self.store.load_snapshot()?;
        let (board, request) = arguments.to_request(&snapshot, &mut notes)?;
        let mut filter = PostFilter::new(self, arguments, &mut notes)?;
        let mut fetcher = PageRangeFetcher::new(
            context::load_stored_thread(&snapshot, &request.key)?,
            &snapshot.coverage,
        );
        let fetch_result = self.with_fetch_context(
            cancel,
            self.fetch_timeout,
            &mut notes,
            |fetch_context, notes| {
                let fetch_result =
                    fetcher.fetch_range(fetch_context, &request, &filter, on_progress, notes);
                fetcher.drain_updates_into(fetch_context);
                fetch_result
            },
        )?;
        let thread = fetcher.pages.thread();
        let post_range = match fetch_result {
            Ok(post_range) => post_range,
            Err(FetchError::Forum(error @ Error::PageOutOfRange { .. })) => match request.start {
                StartPosition::Floor(floor) => bail!("there is no floor {floor}: {error}"),
                _ => bail!(error),
            },
            Err(reason) => select_stored_range(thread, &request, board, reason, &mut notes)?,
        };
        if snapshot.coverage.is_forgotten(&request.key) {
            notes.push("It is not stored, because `byr-mcp forget` has removed it.".to_owned());
        }
        filter.enable_partial_fallback(thread, &mut notes);
        let posts = filter.select_posts(thread, &post_range.ids, &request);
        if let (StartPosition::Floor(floor), [], false) =
            (request.start, &posts[..], request.spans_pages)
        {
            let last = thread.live_posts().map(|post| post.floor).max().unwrap_or(0);
            bail!("there is no floor {floor}; the last is floor {last}");
        }
        let builder =
            ResponseBuilder { arguments, request: &request, thread, post_range, posts, notes };
        Ok(budget::fit_response(request.max_chars, request.max_chars, |available_chars| {
            builder.build_response(available_chars)
        }))
    }
}

/// Selects the stored posts to return when the fetch failed with `reason`.
fn select_stored_range(
    thread: &Thread,
    request: &ThreadRequest,
    board: RequestedBoard,
    reason: FetchError,
    notes: &mut Vec<String>,
) -> Result<PostRange> {
    let last_floor = thread.live_posts().map(|post| post.floor).max();
    if last_floor.is_none()
        && (thread.metadata.deleted.is_none() || thread.metadata.titles.is_empty())
    {
        return Err(board.into_error(reason));
    }
    let reply_count = thread.metadata.reply_count.map(|count| count.replies);
    let total_pages = get_floor_page(last_floor.max(reply_count).unwrap_or(0));
    let page = match request.start {
        StartPosition::Page(page) => page,
        StartPosition::Floor(floor) => get_floor_page(floor),
        StartPosition::Post(_) => total_pages,
    };
    let first = thread.live_posts().find(|post| request.start.includes_post(post));
    let last =
        thread.live_posts().rfind(|post| request.spans_pages || get_floor_page(post.floor) == page);
    let ids = match (first, last) {
        (Some(first), Some(last)) if first.id <= last.id => first.id..last.id.saturating_add(1),
        _ if matches!(request.start, StartPosition::Post(_)) || last_floor.is_none() => 0..0,
        _ if page > total_pages => {
            bail!(
                "the stored copy has no page {page}, as its last is page {total_pages}, and {reason}"
            )
        }
        _ => bail!("that part of the thread is not stored, and {reason}"),
    };
    notes.push(match reason {
        FetchError::Forum(Error::ThreadDeleted) => {
            "The forum has deleted this thread, so this is the stored copy.".to_owned()
        }
        reason => reason.format_fallback_note(),
    });
    if thread.completeness() != Completeness::Complete {
        let stored_count = format_count(thread.live_posts().count() as u64, "post");
        notes.push(format!("The copy has {stored_count}, and others may be missing."));
    }
    let has_more = !ids.is_empty() && thread.live_posts().any(|post| post.id >= ids.end);
    Ok(PostRange { ids, page, total_pages, has_more, source: ResultSource::Local })
}

/// The inputs of a `ThreadResult`, which can be built for any character budget.
struct ResponseBuilder<'a> {
    arguments: &'a ThreadArguments,
    request: &'a ThreadRequest,
    thread: &'a Thread,
    post_range: PostRange,
    /// The posts in `post_range` that pass the filter, possibly more than fit.
    posts: Vec<&'a Post>,
    notes: Vec<String>,
}

impl ResponseBuilder<'_> {
    fn build_response(&self, available_chars: usize) -> ThreadResult {
        let ResponseBuilder { arguments, request, thread, post_range, .. } = self;
        let response_page = ResponsePage::new(&self.posts, request, available_chars);
        let mut notes = self.notes.clone();
        let truncated: Vec<_> = response_page.posts.iter().filter(|post| post.truncated).collect();
        if !truncated.is_empty() {
            let floors: Vec<_> = truncated.iter().map(|post| post.floor.to_string()).collect();
            notes.push(format!("Cut at floor {}; `next` gives the rest.", floors.join(", ")));
        } else if response_page.is_full {
            notes.push("max_chars is full; `next` gives the rest.".to_owned());
        } else if response_page.posts.is_empty()
            && thread.completeness() != Completeness::NotIndexed
        {
            notes.push(match (arguments.only_op, arguments.get_non_empty_query()) {
                (false, None) => "There is no later post.".to_owned(),
                _ => "No post in the part that was read passes the filters.".to_owned(),
            });
        }
        ThreadResult {
            notice: UNTRUSTED_TEXT_NOTICE,
            thread: ThreadView::from_thread(thread),
            page: response_page
                .posts
                .first()
                .map_or(post_range.page, |post| get_floor_page(post.floor)),
            total_pages: post_range.total_pages,
            source: post_range.source,
            fetched_at: thread.metadata.fetched_at.map(|timestamp| timestamp.to_post_time()),
            notes,
            next: self.build_next_arguments(&response_page),
            posts: response_page.posts,
        }
    }

    fn build_next_arguments(&self, response_page: &ResponsePage) -> Option<NextPageArguments> {
        let (arguments, defaults) = (self.arguments, ThreadArguments::default());
        let after_post_id = match response_page.posts.last() {
            _ if response_page.cursor.is_some() => None,
            Some(last) if response_page.is_full => Some(last.post_id),
            _ if self.post_range.has_more => Some(self.post_range.ids.end.saturating_sub(1)),
            _ => return None,
        };
        // When resuming a truncated post, raise the per-post limit to the full budget.
        let max_chars_per_post = match response_page.cursor {
            Some(_) => arguments.max_chars_per_post.max(arguments.max_chars),
            None => arguments.max_chars_per_post,
        };
        // Keep the cursor for partially returned posts beyond `post_range`.
        let remaining_cursor =
            self.request.cursor.zip(after_post_id).and_then(|(cursor, id)| cursor.advance_past(id));
        let cursor = response_page.cursor.or(remaining_cursor);
        Some(NextPageArguments {
            board: self.request.key.board.to_string(),
            thread_id: self.request.key.id,
            after_post_id: after_post_id.filter(|_| cursor.is_none()),
            cursor: cursor.map(|cursor| cursor.to_string()),
            only_op: arguments.only_op,
            query: arguments.get_non_empty_query().map(str::to_owned),
            max_chars_per_post: Some(max_chars_per_post)
                .filter(|&limit| limit != defaults.max_chars_per_post),
            max_chars: Some(arguments.max_chars).filter(|&limit| limit != defaults.max_chars),
        })
    }
}
