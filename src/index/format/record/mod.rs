//! Encoding of stored records.
//!
//! A record is a CRC-32, a tag byte and postcard data. A post's body follows as UTF-16, which is
//! two thirds the size of UTF-8 for Chinese and needs no decompression.

mod format_1;

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tantivy::DocId;
use tantivy::store::StoreReader;

use crate::index::schema::RECORD_FIELD;
use crate::model::{Completeness, Post, PostRevision, Thread, ThreadMetadata};

/// Prefix of a serialized tantivy document: the value count (1), the field id and the type code for
/// bytes. The payload length follows.
pub const DOC_PREFIX: [u8; 6] = [0x81, RECORD_FIELD.field_id() as u8, 0, 0, 0, 4];
const THREAD_TAG: u8 = b'h';
/// A thread record that is preceded by its `ArrivalLog`.
const RECENT_THREAD_TAG: u8 = b'r';
const POST_TAG: u8 = b'p';

/// The parent document of a block: thread metadata and the post aggregates shown in a hit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreadRecord {
    pub metadata: ThreadMetadata,
    pub reply_count: Option<u32>,
    pub completeness: Completeness,
    /// Number of post documents that follow this one.
    pub post_count: u32,
}

impl ThreadRecord {
    pub fn from_thread(thread: &Thread) -> ThreadRecord {
        ThreadRecord {
            metadata: thread.metadata.clone(),
            reply_count: thread.reply_count(),
            completeness: thread.completeness(),
            post_count: thread.live_posts().count() as u32,
        }
    }
}

/// Deleted posts and earlier revisions. Stored after the `ThreadRecord` and not indexed.
pub type ThreadHistory = (Vec<Post>, Vec<PostRevision>);

pub fn encode_thread_record(
    thread_record: &ThreadRecord,
    history: &ThreadHistory,
) -> Result<Vec<u8>> {
    let arrivals = &thread_record.metadata.arrivals;
    let tag = if arrivals.is_empty() { THREAD_TAG } else { RECENT_THREAD_TAG };
    let mut record = vec![0, 0, 0, 0, tag];
    if tag == RECENT_THREAD_TAG {
        postcard::to_extend(arrivals, &mut record)?;
    }
    postcard::to_extend(&(thread_record, history), &mut record)?;
    Ok(write_checksum(record))
}

pub fn encode_post(mut post: Post) -> Result<Vec<u8>> {
    let body = std::mem::take(&mut post.body);
    let mut code_units = vec![0; body.len()];
    let length = encoding_rs::mem::convert_str_to_utf16(&body, &mut code_units);
    let mut record = Vec::with_capacity(64 + 2 * length);
    record.extend([0, 0, 0, 0, POST_TAG]);
    postcard::to_extend(&post, &mut record)?;
    record.extend(code_units[..length].iter().flat_map(|unit| unit.to_le_bytes()));
    Ok(write_checksum(record))
}

fn write_checksum(mut record: Vec<u8>) -> Vec<u8> {
    let checksum = crc32fast::hash(&record[4..]);
    record[..4].copy_from_slice(&checksum.to_le_bytes());
    record
}

/// Returns the record's byte range, as declared by the document at the start of `bytes`.
pub fn find_payload_range(bytes: &[u8]) -> Option<Range<usize>> {
    const STOP_BIT: u8 = 0x80;
    let rest = bytes.strip_prefix(&DOC_PREFIX)?;
    let length_bytes = &rest[..=rest.iter().take(4).position(|byte| byte & STOP_BIT != 0)?];
    let length =
        length_bytes.iter().rfold(0, |length, byte| length << 7 | usize::from(byte & !STOP_BIT));
    let start = DOC_PREFIX.len() + length_bytes.len();
    Some(start..start + length)
}

fn read_record<T>(
    store: &StoreReader,
    doc: DocId,
    decode: impl FnOnce(u8, &[u8]) -> Result<T>,
) -> Result<T> {
    // tantivy's decoder would allocate an unbounded buffer for a corrupt length.
    let document = store.get_document_bytes(doc)?;
    let record = find_payload_range(&document).and_then(|range| document.get(range));
    let (checksum, payload) = record.and_then(<[u8]>::split_first_chunk).context("no record")?;
    ensure!(crc32fast::hash(payload) == u32::from_le_bytes(*checksum), "a wrong checksum");
    let (&tag, bytes) = payload.split_first().context("no record")?;
    decode(tag, bytes)
}

/// Returns the thread record and the bytes that follow it.
fn decode_head(tag: u8, bytes: &[u8]) -> Result<(ThreadRecord, &[u8])> {
    match tag {
        THREAD_TAG => Ok(postcard::take_from_bytes(bytes)?),
        RECENT_THREAD_TAG => {
            let (arrivals, bytes) = postcard::take_from_bytes(bytes)?;
            let (mut thread_record, rest) = decode_head(THREAD_TAG, bytes)?;
            thread_record.metadata.arrivals = arrivals;
            Ok((thread_record, rest))
        }
        format_1::HEAD => format_1::decode_head(bytes),
        _ => bail!("a record out of place"),
    }
}

pub fn read_thread_record(store: &StoreReader, doc: DocId) -> Result<ThreadRecord> {
    read_record(store, doc, |tag, bytes| Ok(decode_head(tag, bytes)?.0))
}

pub fn read_post(store: &StoreReader, doc: DocId) -> Result<Post> {
    read_record(store, doc, |tag, bytes| {
        let (mut post, body): (Post, _) = match tag {
            POST_TAG => postcard::take_from_bytes(bytes)?,
            format_1::POST => format_1::decode_post(bytes)?,
            _ => bail!("a record out of place"),
        };
        let code_units: Vec<u16> =
            body.as_chunks().0.iter().map(|&b| u16::from_le_bytes(b)).collect();
        post.body = "\0".repeat(3 * code_units.len());
        let length = encoding_rs::mem::convert_utf16_to_str(&code_units, &mut post.body);
        post.body.truncate(length);
        Ok(post)
    })
}

/// Reads the thread at parent `doc`. Skips a corrupt post if `on_corrupt_post` returns `Ok`.
pub fn read_thread(
    store: &StoreReader,
    doc: DocId,
    mut on_corrupt_post: impl FnMut(anyhow::Error) -> Result<()>,
) -> Result<Thread> {
    let (thread_record, (mut posts, revisions)): (ThreadRecord, ThreadHistory) =
        read_record(store, doc, |tag, bytes| {
            let (thread_record, rest) = decode_head(tag, bytes)?;
            match tag {
                format_1::HEAD => Ok((thread_record, format_1::decode_history(rest)?)),
                _ => Ok((thread_record, postcard::from_bytes(rest)?)),
            }
        })?;
    for post_doc in doc + 1..=doc + thread_record.post_count {
        match read_post(store, post_doc) {
            Ok(post) => posts.push(post),
            Err(error) => on_corrupt_post(error)?,
        }
    }
    posts.sort_by_key(|post| post.id);
    Ok(Thread { metadata: thread_record.metadata, posts, revisions })
}
