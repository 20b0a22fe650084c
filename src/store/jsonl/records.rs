//! Line types of the JSON Lines format.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::user_files::{FileContent, UserFile};
use crate::model::{
    BoardCoverage, BoardName, DeletionMark, ListEntry, Post, PostRevision, PostTime, Provenance,
    ReplyCount, Thread, ThreadMetadata, ThreadRef, Timestamp, Title, TombstoneScope,
    TombstoneState, Top10Entry,
};

/// One line of byr-mcp's JSON Lines: a post, or a record with a `kind`.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Line")]
pub enum ExportLine {
    Post(PostLine),
    Other(TaggedRecord),
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PostLine {
    pub board: BoardName,
    /// The id of the thread's first post.
    pub thread_id: u64,
    /// Unique within a board.
    pub post_id: u64,
    /// From 0.
    pub floor: u32,
    /// The thread's.
    pub title: String,
    pub author: Option<String>,
    pub posted_at: Option<PostTime>,
    /// The latest text, quotations included.
    pub body: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attachments: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub behind_login: bool,
    /// Where and when the text was read; left out for an import.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "seen")]
    pub provenance: Provenance,
    /// The version of the cleaner that extracted `body` from the forum's markup.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cleaner_version: u8,
}

impl PostLine {
    pub fn new(thread: &ThreadRef, title: &str, post: Post) -> PostLine {
        PostLine {
            board: thread.board.clone(),
            thread_id: thread.id,
            post_id: post.id,
            floor: post.floor,
            title: title.to_owned(),
            author: post.author,
            posted_at: post.posted_at,
            body: post.body,
            attachments: post.attachments,
            behind_login: post.behind_login,
            provenance: post.provenance,
            cleaner_version: post.cleaner_version,
        }
    }

    pub fn into_thread(self, deleted_at: Option<Timestamp>) -> Thread {
        let PostLine {
            floor, author, posted_at, body, attachments, behind_login, provenance, ..
        } = self;
        let mut thread = Thread::new(ThreadRef { board: self.board, id: self.thread_id });
        thread.metadata.titles =
            vec![Title { text: self.title, provenance: Provenance::default() }];
        let id = self.post_id;
        thread.posts = vec![Post {
            id,
            floor,
            author,
            posted_at,
            body,
            attachments,
            behind_login,
            deleted_at,
            provenance,
            cleaner_version: self.cleaner_version,
        }];
        thread
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schemars(rename = "Record")]
pub enum TaggedRecord {
    /// What is known of a thread beyond what its posts' lines say.
    Thread(ThreadLine),
    /// A post that the forum no longer shows.
    DeletedPost { deleted_at: Timestamp, post: PostLine },
    /// A text that a post had before.
    Edit {
        board: BoardName,
        thread_id: u64,
        post_id: u64,
        #[serde(rename = "seen")]
        provenance: Provenance,
        body: String,
    },
    /// What syncs have learned about a board.
    Board {
        board: BoardName,
        coverage: BoardCoverage,
        /// The number of the board's threads in this file. With fewer, `coverage` is not restored.
        #[serde(default, skip_serializing_if = "is_default")]
        thread_count: u64,
    },
    /// When the last finished round of `sync recent` began.
    RecentSync {
        #[serde(rename = "at")]
        started_at: Timestamp,
    },
    /// A thread that `forget` removed or, with no `thread_id`, a board.
    Forgotten {
        board: BoardName,
        #[serde(default, skip_serializing_if = "is_default")]
        thread_id: Option<u64>,
        #[serde(rename = "at", default, skip_serializing_if = "is_default")]
        changed_at: Option<Timestamp>,
    },
    /// A `forget --undo`. It cancels an earlier `forgotten` record of that thread or board.
    Unforgotten {
        board: BoardName,
        #[serde(default, skip_serializing_if = "is_default")]
        thread_id: Option<u64>,
        #[serde(rename = "at")]
        changed_at: Timestamp,
    },
    /// Where a sync has got to.
    Checkpoint { key: String, value: serde_json::Value },
    /// A file that the user authored or, for a large one, some of its lines.
    UserFile { name: UserFile, content: FileContent },
}

impl TaggedRecord {
    /// Returns the content of a `Forgotten` or `Unforgotten` record.
    pub fn to_tombstone(&self) -> Option<(TombstoneScope, TombstoneState)> {
        let (board, thread_id, changed_at, is_forgotten) = match *self {
            TaggedRecord::Forgotten { ref board, thread_id, changed_at } => {
                (board.clone(), thread_id, changed_at, true)
            }
            TaggedRecord::Unforgotten { ref board, thread_id, changed_at } => {
                (board.clone(), thread_id, Some(changed_at), false)
            }
            _ => return None,
        };
        Some((TombstoneScope { board, thread_id }, TombstoneState { changed_at, is_forgotten }))
    }

    pub fn from_revision(
        thread: &ThreadRef,
        PostRevision { post_id, provenance, body }: PostRevision,
    ) -> TaggedRecord {
        TaggedRecord::Edit {
            board: thread.board.clone(),
            thread_id: thread.id,
            post_id,
            provenance,
            body,
        }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ThreadLine {
    board: BoardName,
    thread_id: u64,
    /// Former titles, and then the current one.
    titles: Vec<Title>,
    #[serde(default, skip_serializing_if = "is_default")]
    author: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    posted_at: Option<PostTime>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "count")]
    reply_count: Option<ReplyCount>,
    #[serde(default, skip_serializing_if = "is_default")]
    last_reply_at: Option<PostTime>,
    #[serde(default, skip_serializing_if = "is_default")]
    top10: Vec<Top10Entry>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "sighted_at")]
    last_seen_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    fetched_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    deleted: Option<DeletionMark>,
    #[serde(default, skip_serializing_if = "is_default")]
    list_entry: Option<ListEntry>,
    /// The ids of posts that an unfetched post may follow; 0 is the thread's start.
    #[serde(default, skip_serializing_if = "is_default")]
    gaps_after: BTreeSet<u64>,
    /// The number of posts that the forum serves, if the thread has more.
    #[serde(default, skip_serializing_if = "is_default")]
    post_limit: Option<u32>,
}

impl From<ThreadMetadata> for ThreadLine {
    fn from(metadata: ThreadMetadata) -> ThreadLine {
        ThreadLine {
            board: metadata.key.board,
            thread_id: metadata.key.id,
            titles: metadata.titles,
            author: metadata.author,
            posted_at: metadata.posted_at,
            reply_count: metadata.reply_count,
            last_reply_at: metadata.last_reply_at,
            top10: metadata.top10,
            last_seen_at: metadata.last_seen_at,
            fetched_at: metadata.fetched_at,
            deleted: metadata.deleted,
            list_entry: metadata.list_entry,
            gaps_after: metadata.gaps_after,
            post_limit: metadata.post_limit,
        }
    }
}

impl From<ThreadLine> for ThreadMetadata {
    fn from(line: ThreadLine) -> ThreadMetadata {
        ThreadMetadata {
            key: ThreadRef { board: line.board, id: line.thread_id },
            titles: line.titles,
            author: line.author,
            posted_at: line.posted_at,
            reply_count: line.reply_count,
            last_reply_at: line.last_reply_at,
            top10: line.top10,
            last_seen_at: line.last_seen_at,
            fetched_at: line.fetched_at,
            deleted: line.deleted,
            list_entry: line.list_entry,
            gaps_after: line.gaps_after,
            post_limit: line.post_limit,
            arrivals: Default::default(),
        }
    }
}
