//! Tracks where a thread may have posts that no fetched page has covered.
//!
//! Counting cannot find them: a deletion moves a post onto a page that was already fetched, and
//! the stored copy of the deleted post then makes up the count.

use std::collections::BTreeSet;

use super::pages::MAX_PAGE_FETCH_GAP_MILLIS;
use crate::model::{PageSpan, Post, Source, Thread, Timestamp};

/// Updates `gaps_after` for a whole page, before `page_posts` are merged into `thread`.
pub(crate) fn update_gaps(
    thread: &mut Thread,
    page_posts: &[Post],
    page: PageSpan,
    has_count_decreased: bool,
) {
    let (Some(first), Some(last)) = (page_posts.first(), page_posts.last()) else { return };
    let find_index = |post: &Post| thread.posts.binary_search_by_key(&post.id, |it| it.id);
    let (first_index, last_index) = (find_index(first), find_index(last));
    let gap_before =
        first_index.err().map(|index| thread.posts[..index].last().map_or(0, |post| post.id));
    let has_successor = last_index.is_ok() && thread.live_posts().any(|post| post.id > last.id);
    let gap_after = (!has_successor).then_some(last.id);

    // Posts only move to lower floors, so two adjacent pages have no post between them if the
    // lower one was fetched later. In the other order, that needs a short interval with no deletion.
    let first_fetched_at = first_index.ok().and_then(|index| get_fetch_time(&thread.posts[index]));
    let previous = thread.live_posts().find(|post| {
        let is_recent = |at: Timestamp| {
            page.fetched_at.millis() - at.millis() < MAX_PAGE_FETCH_GAP_MILLIS
                && !has_count_decreased
                && first_fetched_at <= Some(at)
        };
        post.id < first.id
            && first.floor.checked_sub(1) == Some(post.floor)
            && get_fetch_time(post).is_some_and(|at| at >= page.fetched_at || is_recent(at))
    });
    let next = thread.live_posts().find(|post| {
        post.id > last.id
            && post.floor.checked_sub(1) == Some(last.floor)
            && get_fetch_time(post).is_some_and(|at| at <= page.fetched_at)
    });
    let start = if page.is_first { 0 } else { previous.unwrap_or(first).id };
    let end = if page.is_last { u64::MAX } else { next.unwrap_or(last).id };

    let gaps = &mut thread.metadata.gaps_after;
    gaps.extend(gap_before.into_iter().chain(gap_after));
    gaps.retain(|id| !(start..end).contains(id));
}

/// Returns the ids of the posts whose successor, after a merge, is not in the same source. A
/// deletion between the two reads may have shifted the floors, so their adjacency proves nothing.
pub fn find_import_gaps(stored: &Thread, imported: &Thread) -> Vec<u64> {
    let sources = [stored, imported]
        .map(|thread| thread.posts.iter().map(|post| post.id).collect::<BTreeSet<_>>());
    let ids: Vec<_> = sources[0].union(&sources[1]).copied().collect();
    let is_gap =
        |pair: &&[u64]| !sources.iter().any(|source| pair.iter().all(|id| source.contains(id)));
    ids.windows(2).filter(is_gap).map(|pair| pair[0]).collect()
}

fn get_fetch_time(post: &Post) -> Option<Timestamp> {
    post.provenance.fetched_at.filter(|_| post.provenance.source == Source::Page)
}
