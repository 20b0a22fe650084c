//! Detects whether a list row or feed item would change the stored thread.

use anyhow::Result;

use crate::index::Snapshot;
use crate::model::apply_update;
use crate::model::{Thread, ThreadUpdate};

pub(crate) fn changes_stored_thread(snapshot: &Snapshot, update: &ThreadUpdate) -> Result<bool> {
    let key = &update.thread.metadata.key;
    let Some(address) = snapshot.find_thread(key) else {
        return Ok(!snapshot.coverage.is_forgotten(key));
    };
    let stored = match update.thread.posts.is_empty() {
        true => Thread {
            metadata: snapshot.read_thread_record_at(address)?.metadata,
            ..Thread::new(key.clone())
        },
        false => snapshot.read_thread_at(address)?,
    };
    let mut merged = stored.clone();
    apply_update(&mut merged, update.clone());
    Ok(extract_content(&merged) != extract_content(&stored))
}

pub(crate) fn filter_changed_updates(
    snapshot: &Snapshot,
    updates: Vec<ThreadUpdate>,
) -> Result<Vec<ThreadUpdate>> {
    let keep_if_changed = |update| Ok(changes_stored_thread(snapshot, &update)?.then_some(update));
    updates.into_iter().map(keep_if_changed).filter_map(Result::transpose).collect()
}

/// Returns the comparable content of `thread`, excluding provenance.
fn extract_content(thread: &Thread) -> impl PartialEq {
    let metadata = &thread.metadata;
    let count = metadata.reply_count.map(|count| (count.replies, count.is_lower_bound));
    let posts = thread
        .posts
        .iter()
        .map(|post| (post.id, &post.body, post.posted_at, post.deleted_at, post.is_outdated()));
    let times = (metadata.posted_at, metadata.last_reply_at, metadata.deleted);
    let listing = (metadata.list_entry, metadata.post_limit);
    (
        metadata.title(),
        &metadata.author,
        count,
        times,
        listing,
        &metadata.top10,
        posts.collect::<Vec<_>>(),
    )
}
