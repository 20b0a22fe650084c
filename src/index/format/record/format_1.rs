//! Decodes the records of format 1. The order of the fields below is that format.

use anyhow::Result;
use serde::Deserialize;

use super::ThreadRecord;
use crate::model::{
    DeletionMark, Post, PostRevision, PostTime, Provenance, ReplyCount, ThreadMetadata, ThreadRef,
    Timestamp, Title, Top10Entry,
};

pub(crate) const HEAD: u8 = b'H';
pub(crate) const POST: u8 = b'P';

#[derive(Deserialize)]
struct ThreadHeadRecord {
    key: ThreadRef,
    titles: Vec<Title>,
    author: Option<String>,
    posted_at: Option<PostTime>,
    count: Option<ReplyCount>,
    last_reply_at: Option<PostTime>,
    top10: Vec<Top10Entry>,
    sighted_at: Option<Timestamp>,
    fetched_at: Option<Timestamp>,
    deleted: Option<DeletionMark>,
}

#[derive(Deserialize)]
struct PostRecord {
    id: u64,
    floor: u32,
    author: Option<String>,
    posted_at: Option<PostTime>,
    body: String,
    attachments: Vec<String>,
    behind_login: bool,
    deleted_at: Option<Timestamp>,
    seen: Provenance,
}

impl From<ThreadHeadRecord> for ThreadMetadata {
    fn from(record: ThreadHeadRecord) -> ThreadMetadata {
        ThreadMetadata {
            titles: record.titles,
            author: record.author,
            posted_at: record.posted_at,
            reply_count: record.count,
            last_reply_at: record.last_reply_at,
            top10: record.top10,
            last_seen_at: record.sighted_at,
            fetched_at: record.fetched_at,
            deleted: record.deleted,
            ..ThreadMetadata::new(record.key)
        }
    }
}

impl From<PostRecord> for Post {
    fn from(record: PostRecord) -> Post {
        Post {
            id: record.id,
            floor: record.floor,
            author: record.author,
            posted_at: record.posted_at,
            body: record.body,
            attachments: record.attachments,
            behind_login: record.behind_login,
            deleted_at: record.deleted_at,
            provenance: record.seen,
            cleaner_version: 0,
        }
    }
}

/// Returns the thread record and the bytes that follow it.
pub(crate) fn decode_head(bytes: &[u8]) -> Result<(ThreadRecord, &[u8])> {
    let (thread, rest) = postcard::take_from_bytes::<ThreadHeadRecord>(bytes)?;
    let ((replies, body, _repost_digest, posts), rest): ((_, _, Option<u64>, _), _) =
        postcard::take_from_bytes(rest)?;
    Ok((
        ThreadRecord {
            metadata: thread.into(),
            reply_count: replies,
            completeness: body,
            post_count: posts,
        },
        rest,
    ))
}

/// Decodes the deleted posts and the edits that follow a thread record.
pub(crate) fn decode_history(bytes: &[u8]) -> Result<(Vec<Post>, Vec<PostRevision>)> {
    let (posts, edits): (Vec<PostRecord>, _) = postcard::from_bytes(bytes)?;
    Ok((posts.into_iter().map(Post::from).collect(), edits))
}

/// Returns the post and the bytes of its body.
pub(crate) fn decode_post(bytes: &[u8]) -> Result<(Post, &[u8])> {
    let (post, body) = postcard::take_from_bytes::<PostRecord>(bytes)?;
    Ok((post.into(), body))
}
