//! Arguments of `get_thread`, and their validation.

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::cursor::PageCursor;
use super::get_floor_page;
use crate::index::Snapshot;
use crate::model::{Post, ThreadRef, ThreadUrl};
use crate::service::budget::{
    self, DEFAULT_RESPONSE_CHARS, MAX_RESPONSE_CHARS, MIN_RESPONSE_CHARS,
};
use crate::service::fetch::context::RequestedBoard;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ThreadArguments {
    /// A board's name or Chinese title. Give it with `thread_id`, or give `url`.
    pub board: Option<String>,
    pub thread_id: Option<u64>,
    /// A link to the thread, or to one of its pages or floors.
    pub url: Option<String>,
    /// The forum's page of ten posts.
    #[schemars(range(min = 1))]
    pub page: u32,
    /// Start at this floor. The opening post is floor 0.
    pub floor: Option<u32>,
    /// Start after this post, and run on across pages.
    pub after_post_id: Option<u64>,
    /// From `next`: continues inside posts that were cut.
    pub cursor: Option<String>,
    /// Only the posts of the thread's author, across pages.
    pub only_op: bool,
    /// Only the posts that match this, across pages.
    pub query: Option<String>,
    #[schemars(range(min = 1))]
    pub max_chars_per_post: u32,
    /// For the whole reply.
    #[schemars(range(min = MIN_RESPONSE_CHARS, max = MAX_RESPONSE_CHARS))]
    pub max_chars: u32,
}

impl Default for ThreadArguments {
    fn default() -> ThreadArguments {
        ThreadArguments {
            board: None,
            thread_id: None,
            url: None,
            page: 1,
            floor: None,
            after_post_id: None,
            cursor: None,
            only_op: false,
            query: None,
            max_chars_per_post: 2000,
            max_chars: DEFAULT_RESPONSE_CHARS,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StartPosition {
    Page(u32),
    Floor(u32),
    /// The first post whose id is at least this.
    Post(u64),
}

impl StartPosition {
    pub(crate) fn includes_post(self, post: &Post) -> bool {
        match self {
            StartPosition::Page(page) => get_floor_page(post.floor) >= page,
            StartPosition::Floor(floor) => post.floor >= floor,
            StartPosition::Post(id) => post.id >= id,
        }
    }
}

/// Validated `ThreadArguments`.
pub(crate) struct ThreadRequest {
    pub key: ThreadRef,
    pub start: StartPosition,
    /// Whether the response may continue past the page on which it starts.
    pub spans_pages: bool,
    pub cursor: Option<PageCursor>,
    pub max_chars: usize,
    pub max_chars_per_post: usize,
}

impl ThreadArguments {
    pub(super) fn get_non_empty_query(&self) -> Option<&str> {
        self.query.as_deref().filter(|query| !query.trim().is_empty())
    }

    pub(super) fn to_request(
        &self,
        snapshot: &Snapshot,
        notes: &mut Vec<String>,
    ) -> Result<(RequestedBoard, ThreadRequest)> {
        ensure!(self.page > 0, "pages count from 1");
        ensure!(self.max_chars_per_post > 0, "max_chars_per_post must be at least 1");
        let link = self.url.as_deref().map(ThreadUrl::parse_reference).transpose()?;
        let (board, id) = self.resolve_thread(snapshot, link.as_ref())?;
        let cursor = self.cursor.as_deref().map(|text| {
            PageCursor::parse(text)
                .context("that is not a cursor; pass on the one in `next` as it is")
        });
        let cursor = cursor.transpose()?;
        let start = self.resolve_start(cursor, link.as_ref(), notes);
        let request = ThreadRequest {
            key: ThreadRef { board: board.name.clone(), id },
            spans_pages: self.only_op
                || self.get_non_empty_query().is_some()
                || matches!(start, StartPosition::Post(_)),
            start,
            cursor,
            max_chars: budget::validate_max_chars(self.max_chars)?,
            max_chars_per_post: self.max_chars_per_post as usize,
        };
        Ok((board, request))
    }

    fn resolve_thread(
        &self,
        snapshot: &Snapshot,
        link: Option<&ThreadUrl>,
    ) -> Result<(RequestedBoard, u64)> {
        let board = self.board.as_deref().map(|text| RequestedBoard::new(snapshot, text));
        match (link, board.transpose()?, self.thread_id.filter(|&id| id > 0)) {
            (Some(ThreadUrl { thread, .. }), board, id) => {
                ensure!(
                    board.is_none_or(|board| board.name == thread.board)
                        && id.is_none_or(|id| id == thread.id),
                    "the url names {thread}, and board and thread_id name another; give only one"
                );
                Ok((RequestedBoard::new(snapshot, thread.board.as_str())?, thread.id))
            }
            (None, Some(board), Some(id)) => Ok((board, id)),
            _ => bail!("name the thread by its url, or by both its board and its thread_id"),
        }
    }

    /// Returns the most specific start position. Models tend to fill every field, so a value that
    /// denotes the start of the thread has the lowest precedence.
    fn resolve_start(
        &self,
        cursor: Option<PageCursor>,
        link: Option<&ThreadUrl>,
        notes: &mut Vec<String>,
    ) -> StartPosition {
        let after = self.after_post_id.map(|id| StartPosition::Post(id.saturating_add(1)));
        let positions = [
            ("cursor", cursor.map(|cursor| StartPosition::Post(cursor.post_id))),
            ("after_post_id", after.filter(|_| self.after_post_id != Some(0))),
            ("floor", self.floor.filter(|&floor| floor > 0).map(StartPosition::Floor)),
            ("page", Some(self.page).filter(|&page| page > 1).map(StartPosition::Page)),
        ];
        let mut positions = positions.into_iter().filter_map(|(name, start)| Some((name, start?)));
        let Some((selected_name, start)) = positions.next() else {
            let get_link_position = |link: &ThreadUrl| {
                link.floor.map(StartPosition::Floor).or(link.page.map(StartPosition::Page))
            };
            let link_position = link.filter(|_| self.floor.is_none()).and_then(get_link_position);
            return link_position.or(after).unwrap_or(StartPosition::Page(1));
        };
        notes.extend(
            positions.map(|(name, _)| format!("{name} was ignored, as {selected_name} is given.")),
        );
        start
    }
}
