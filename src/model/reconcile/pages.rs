//! Infers deleted posts from complete pages.

use std::ops::RangeInclusive;

use crate::model::{PAGE_SIZE, PageSpan, Post, Provenance, Source, Timestamp};

/// Consecutive pages fetched within this interval are treated as one consistent read.
pub(crate) const MAX_PAGE_FETCH_GAP_MILLIS: i64 = 5 * 60 * 1000;

/// Marks `stored` posts in the page's range but not in `page_posts` as deleted; renumbers floors.
pub(crate) fn mark_missing_posts(stored: &mut [Post], page_posts: &[Post], page: PageSpan) {
    let (Some(first), Some(last)) = (page_posts.first(), page_posts.last()) else { return };
    let start_id = if page.is_first { 0 } else { first.id };
    let end_id = if page.is_last { u64::MAX } else { last.id };
    let (mut floor_shift, mut next_floor) = (0, last.floor + 1);
    for post in stored.iter_mut().filter(|post| post.deleted_at.is_none() && post.id >= start_id) {
        if post.provenance.fetched_at >= Some(page.fetched_at) {
            floor_shift = 0;
        } else if post.id > end_id {
            // A floor fetched after the deletions is already shifted.
            floor_shift = floor_shift.min(post.floor.saturating_sub(next_floor));
            post.floor = (post.floor - floor_shift).max(next_floor);
            next_floor = post.floor + 1;
        } else if let Some(fetched) = page_posts.iter().find(|fetched| fetched.id == post.id) {
            floor_shift = post.floor.saturating_sub(fetched.floor);
        } else if post.posted_at.is_none_or(|posted| posted <= page.fetched_at.to_post_time()) {
            post.deleted_at = Some(page.fetched_at);
            floor_shift += 1;
        }
    }
}

/// Marks stored posts between two adjacent pages as deleted if both neighbors, one of them in
/// `page_id_range`, were later fetched on consecutive floors.
///
/// If `outdated_count_at` is set, the reply count has decreased since then, so a post may instead
/// have shifted onto a page that was fetched by that time.
pub(crate) fn mark_deleted_between(
    posts: &mut [Post],
    page_id_range: RangeInclusive<u64>,
    outdated_count_at: Option<Timestamp>,
) {
    let get_page_fetch_time = |post: &Post| match post.provenance {
        Provenance { source: Source::Page, fetched_at } if post.deleted_at.is_none() => fetched_at,
        _ => None,
    };
    for before_index in 0..posts.len() {
        let is_last_on_page = posts[before_index].floor % PAGE_SIZE == PAGE_SIZE - 1;
        let Some(before_fetched_at) =
            get_page_fetch_time(&posts[before_index]).filter(|_| is_last_on_page)
        else {
            continue;
        };
        let (floor, before_id) = (posts[before_index].floor + 1, posts[before_index].id);
        let later_posts = &mut posts[before_index + 1..];
        let nearby = later_posts.iter().enumerate().take(10 * PAGE_SIZE as usize);
        let next_page_starts = nearby.filter(|(_, post)| post.floor == floor);
        let after_index = next_page_starts
            .filter_map(|(index, post)| Some((get_page_fetch_time(post)?, index)))
            .max();
        if let Some((after_fetched_at, after_index)) = after_index
            && (page_id_range.contains(&before_id)
                || page_id_range.contains(&later_posts[after_index].id))
            && after_fetched_at.millis() - before_fetched_at.millis() < MAX_PAGE_FETCH_GAP_MILLIS
            && (after_fetched_at <= before_fetched_at
                || outdated_count_at < Some(before_fetched_at))
        {
            let deleted_at = before_fetched_at.min(after_fetched_at);
            for post in later_posts[..after_index]
                .iter_mut()
                .filter(|post| post.provenance.fetched_at < Some(deleted_at))
            {
                post.deleted_at.get_or_insert(deleted_at);
            }
        }
    }
}
