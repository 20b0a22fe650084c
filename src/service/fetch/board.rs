//! `get_board`: a page of a board's threads.

use std::cmp::Reverse;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::context::{self, FetchContext, FetchError, RequestedBoard, ResultSource};
use crate::forum::{Error, FeedResponse, ListRow};
use crate::index::Snapshot;
use crate::model::{BoardName, PostTime};
use crate::service::Service;
use crate::service::views::{ThreadView, UNTRUSTED_TEXT_NOTICE, format_count};
use crate::util::cancellation::CancellationToken;

/// Equal to the forum's page size.
const ROWS_PER_PAGE: usize = 30;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct BoardArguments {
    /// A board's name or Chinese title.
    pub board: String,
    #[serde(default = "default_page")]
    #[schemars(range(min = 1))]
    pub page: u32,
}

fn default_page() -> u32 {
    1
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct BoardResult {
    pub notice: &'static str,
    pub board: BoardName,
    pub page: u32,
    pub total_pages: u32,
    pub source: ResultSource,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The most recently active first.
    pub threads: Vec<RowView>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct RowView {
    #[serde(flatten)]
    pub thread: ThreadView,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_reply_at: Option<PostTime>,
    /// Pinned to the top of the board.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sticky: bool,
}

impl Service {
    pub fn get_board(
        &self,
        arguments: &BoardArguments,
        cancel: &CancellationToken,
    ) -> Result<BoardResult> {
        ensure!(arguments.page > 0, "pages count from 1");
        let (snapshot, page, mut notes) = (self.store.load_snapshot()?, arguments.page, Vec::new());
        let requested_board = RequestedBoard::new(&snapshot, &arguments.board)?;
        let board = requested_board.name.clone();
        let fetch_result = self.with_fetch_context(
            cancel,
            self.fetch_timeout,
            &mut notes,
            |fetch_context, notes| fetch_rows(fetch_context, &board, page, notes),
        )?;
        let (threads, total_pages, source) = match fetch_result {
            Ok((rows, total_pages)) => {
                let build_row_view = |ListRow { update, is_sticky: sticky, .. }| {
                    let thread = context::load_merged_thread(&snapshot, update)?;
                    let last_reply_at = thread.metadata.last_reply_at;
                    Ok(RowView { thread: ThreadView::from_thread(&thread), last_reply_at, sticky })
                };
                (
                    rows.into_iter().map(build_row_view).collect::<Result<_>>()?,
                    total_pages,
                    ResultSource::Forum,
                )
            }
            Err(FetchError::Forum(error @ Error::PageOutOfRange { .. })) => bail!(error),
            Err(reason) => match load_stored_rows(&snapshot, &board, page)? {
                (_, 0) => return Err(requested_board.into_error(reason)),
                (rows, thread_count) => {
                    let page_count = thread_count.div_ceil(ROWS_PER_PAGE) as u32;
                    ensure!(
                        page <= page_count,
                        "the stored list has no page {page}, as its last is page {page_count}, and {reason}"
                    );
                    let thread_count = format_count(thread_count as u64, "thread");
                    notes.push(format!(
                        "{} It has {thread_count}, and the board may have more.",
                        reason.format_fallback_note()
                    ));
                    (rows, page_count, ResultSource::Local)
                }
            },
        };
        Ok(BoardResult {
            notice: UNTRUSTED_TEXT_NOTICE,
            board,
            page,
            total_pages,
            source,
            notes,
            threads,
        })
    }
}

/// Returns the rows and the page count. Listing needs a login, so a guest gets the feed as page 1.
fn fetch_rows(
    fetch_context: &mut FetchContext,
    board: &BoardName,
    page: u32,
    notes: &mut Vec<String>,
) -> Result<(Vec<ListRow>, u32), FetchError> {
    match fetch_context.send_request(|forum, context| forum.fetch_board_page(context, board, page))
    {
        Ok(list) => {
            fetch_context.batch.updates.extend(list.rows.iter().map(|row| row.update.clone()));
            Ok((list.rows, list.total_pages))
        }
        Err(reason @ FetchError::Forum(Error::NeedsLogin(_) | Error::SessionExpired))
            if page == 1 =>
        {
            let FeedResponse::Modified(feed) = fetch_context
                .send_request(|forum, context| forum.fetch_feed(context, board, None))?
            else {
                return Err(reason);
            };
            let build_row = |update| ListRow { update, is_sticky: false, is_marked: false };
            let rows = feed.threads.iter().cloned().map(build_row).collect();
            fetch_context.buffer_feed(board, feed);
            notes.push(format!(
                "These are only the newest threads, from the board's feed. As for the whole list, \
                 {reason}."
            ));
            Ok((rows, 1))
        }
        Err(reason) => Err(reason),
    }
}

/// Returns `page` of the stored threads, newest stored post first, and the total thread count.
fn load_stored_rows(
    snapshot: &Snapshot,
    board: &BoardName,
    page: u32,
) -> Result<(Vec<RowView>, usize)> {
    let mut addresses = snapshot.list_board_threads(board);
    addresses.sort_by_cached_key(|&address| {
        let fields = snapshot.read_fast_fields_at(address);
        Reverse((fields.last_day.max(fields.day), fields.id))
    });
    let rows =
        addresses.chunks(ROWS_PER_PAGE).nth(page as usize - 1).unwrap_or_default().iter().map(
            |&address| {
                let thread_record = snapshot.read_thread_record_at(address)?;
                let last_reply_at = thread_record.metadata.last_reply_at;
                Ok(RowView {
                    thread: ThreadView::from_record(&thread_record),
                    last_reply_at,
                    sticky: false,
                })
            },
        );
    Ok((rows.collect::<Result<_>>()?, addresses.len()))
}
