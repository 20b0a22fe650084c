//! Parsed response types.

use serde::{Deserialize, Serialize};

use super::Error;
use crate::model::{BoardName, PostTime, ThreadUpdate, Timestamp};

/// The forum interface that served a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndpointKind {
    /// Times to the second; the first post has the full title.
    Desktop,
    /// Times to the day, titles truncated to 59 bytes, and no posting dates in lists.
    Mobile,
    /// First posts only.
    Feed,
}

/// Up to ten posts of a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadPage {
    pub update: ThreadUpdate,
    pub page: u32,
    /// Always 1 for [`EndpointKind::Feed`], which has no reply data.
    pub total_pages: u32,
    pub endpoint_kind: EndpointKind,
    /// The board's feed, if it was fetched to prove the board public. The caller should store it.
    pub feed: Option<Feed>,
    /// The floors of the replies that readers voted up. Only page 1 lists them.
    pub popular_floors: Vec<u32>,
}

/// A page of a board's threads by last reply, or of search hits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListPage {
    /// In the forum's order, each thread once.
    pub rows: Vec<ListRow>,
    pub page: u32,
    pub total_pages: u32,
    /// Rows on all pages, so a sticky thread may count twice.
    pub total_threads: Option<u32>,
    pub endpoint_kind: EndpointKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListRow {
    /// Metadata only. Times are exact for the current day, and have day precision afterwards.
    pub update: ThreadUpdate,
    /// Pinned to the top, and so out of order.
    pub is_sticky: bool,
    /// A moderator has marked the thread as worth keeping.
    pub is_marked: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopTen {
    /// Sorted by rank, each with today's `Top10Entry` and, from the feed, usually its first post.
    pub threads: Vec<ThreadUpdate>,
    pub endpoint_kind: EndpointKind,
}

/// A board's newest threads, about twenty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feed {
    /// Newest first, each with its first post unless that was deleted.
    pub threads: Vec<ThreadUpdate>,
    /// The parse error of the first skipped item.
    pub item_error: Option<super::Error>,
    /// Pass to the next [`fetch_feed`](super::ForumClient::fetch_feed) for a conditional request.
    pub last_modified: Option<LastModified>,
    /// For `BoardCoverage::feed_answered_at`.
    pub fetched_at: Timestamp,
}

/// A feed's `Last-Modified`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastModified(pub(super) String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FeedResponse {
    Modified(Feed),
    /// HTTP 304, which also shows that the board is still public.
    NotModified {
        fetched_at: Timestamp,
    },
    /// The board is private or does not exist; the response does not distinguish the two.
    NoFeed,
}

/// A board's row on its section page. Any changed count indicates a changed board, except that
/// `posts_today` resets at midnight.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoardCounts {
    pub board: BoardName,
    pub threads: u32,
    /// Replies included.
    pub posts: u32,
    pub posts_today: u32,
    /// Id and time of the newest thread (not reply). `None` if access to the board is denied.
    pub newest_thread: Option<(u64, Option<PostTime>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SectionPage {
    pub boards: Vec<BoardCounts>,
    /// Names of subdirectories, each with its own section page.
    pub directories: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SectionCounts {
    /// One entry per board. A missing board may have changed, so the caller must list it.
    pub boards: Vec<BoardCounts>,
    /// The sections and directories whose page could not be read.
    pub failed_sections: Vec<(String, Error)>,
}
