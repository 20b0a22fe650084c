//! Reconciles updates with stored threads. A lower-priority source never overwrites a higher one.

mod gaps;
mod list_entry;
mod pages;
mod posts;
mod titles;

use super::{
    DeletionMark, PAGE_SIZE, PostTime, ReplyCount, Thread, ThreadMetadata, ThreadUpdate, Top10Entry,
};
pub use gaps::find_import_gaps;
use titles::TitleOrigin;

pub fn apply_update(thread: &mut Thread, update: ThreadUpdate) {
    let ThreadUpdate { thread: Thread { mut metadata, posts, revisions }, page } = update;
    let title_origin = TitleOrigin::from_posts(&thread.posts, &posts);
    titles::merge_titles(
        &mut thread.metadata.titles,
        std::mem::take(&mut metadata.titles),
        title_origin,
    );
    let previous_count = thread.metadata.reply_count;
    if page.is_some() {
        // The page's count is about to replace the one from which the entry may be derived.
        thread.metadata.list_entry = thread.metadata.get_list_entry();
    }
    list_entry::merge_list_entry(&mut thread.metadata, &mut metadata);
    merge_metadata(&mut thread.metadata, metadata);
    let outdated_counts =
        previous_count.zip(thread.metadata.reply_count).filter(|&(a, b)| has_decreased(a, b));
    let outdated_counts = outdated_counts.map(|(count, _)| count.fetched_at);
    let page_id_range = posts.first().zip(posts.last()).map(|(first, last)| first.id..=last.id);
    if let Some(page) = page {
        pages::mark_missing_posts(&mut thread.posts, &posts, page);
        gaps::update_gaps(thread, &posts, page, outdated_counts.is_some());
        list_entry::update_post_limit(&mut thread.metadata, page);
    }
    revisions
        .into_iter()
        .for_each(|revision| posts::insert_revision(&mut thread.revisions, revision));
    posts::merge_posts(thread, posts);
    if let Some(page_id_range) = page_id_range.filter(|_| page.is_some()) {
        pages::mark_deleted_between(&mut thread.posts, page_id_range, outdated_counts);
    }
    if let Some(first_post) = thread.posts.first().filter(|post| post.id == thread.metadata.key.id)
    {
        let metadata = &mut thread.metadata;
        if first_post.author.is_some() && metadata.author != first_post.author {
            metadata.author.clone_from(&first_post.author);
        }
        metadata.posted_at = select_more_precise_time(first_post.posted_at, metadata.posted_at);
    }
}

/// Returns `preferred`, unless `other` has a higher precision.
fn select_more_precise_time(
    preferred: Option<PostTime>,
    other: Option<PostTime>,
) -> Option<PostTime> {
    if other.map(PostTime::precision) > preferred.map(PostTime::precision) {
        other
    } else {
        preferred
    }
}

fn merge_metadata(metadata: &mut ThreadMetadata, incoming: ThreadMetadata) {
    incoming.top10.into_iter().for_each(|entry| merge_top10_entry(&mut metadata.top10, entry));
    metadata.author = metadata.author.take().or(incoming.author);
    metadata.posted_at = select_more_precise_time(metadata.posted_at, incoming.posted_at);
    let is_newer = incoming.reply_count.map(|count| count.fetched_at)
        > metadata.reply_count.map(|count| count.fetched_at);
    metadata.last_reply_at = match (metadata.last_reply_at, incoming.last_reply_at) {
        // The last reply has been deleted.
        (Some(stored), Some(listed)) if is_newer && stored.is_later_than(listed) => Some(listed),
        (stored, listed) => stored.max(listed),
    };
    metadata.reply_count = match (metadata.reply_count, incoming.reply_count) {
        (Some(a), Some(b)) => Some(if a.fetched_at <= b.fetched_at {
            merge_reply_counts(a, b)
        } else {
            merge_reply_counts(b, a)
        }),
        (a, b) => a.or(b),
    };
    metadata.last_seen_at = metadata.last_seen_at.max(incoming.last_seen_at);
    // Only an import has these.
    if incoming.fetched_at.is_none() || incoming.fetched_at > metadata.fetched_at {
        metadata.gaps_after.extend(incoming.gaps_after);
        metadata.post_limit = incoming.post_limit.or(metadata.post_limit);
    }
    metadata.fetched_at = metadata.fetched_at.max(incoming.fetched_at);
    let marks = [metadata.deleted, incoming.deleted].into_iter().flatten();
    let valid_times = marks.flat_map(|mark| [mark.first, mark.latest]);
    let valid_times = valid_times.filter(|&timestamp| Some(timestamp) >= metadata.last_seen_at);
    let span = valid_times.clone().min().zip(valid_times.max());
    metadata.deleted = span.map(|(first, latest)| DeletionMark { first, latest });
}

/// Returns `later`, unless it is only a lower bound on the same page as an exact `earlier`.
fn merge_reply_counts(earlier: ReplyCount, later: ReplyCount) -> ReplyCount {
    let has_same_page_count = earlier.replies / PAGE_SIZE == later.replies / PAGE_SIZE;
    if later.is_lower_bound && !earlier.is_lower_bound && has_same_page_count {
        earlier
    } else {
        later
    }
}

fn has_decreased(earlier: ReplyCount, later: ReplyCount) -> bool {
    let unit = if earlier.is_lower_bound || later.is_lower_bound { PAGE_SIZE } else { 1 };
    later.replies / unit < earlier.replies / unit
}

fn merge_top10_entry(top10: &mut Vec<Top10Entry>, incoming: Top10Entry) {
    let priority = |entry: &Top10Entry| (entry.count, u32::MAX - entry.rank);
    match top10.binary_search_by_key(&incoming.day, |entry| entry.day) {
        Ok(index) if priority(&incoming) > priority(&top10[index]) => top10[index] = incoming,
        Ok(_) => {}
        Err(index) => top10.insert(index, incoming),
    }
}
