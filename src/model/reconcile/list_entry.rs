//! Reconciles a thread's row in a board's list with its pages, where the two disagree.

use crate::model::{DEFAULT_POST_LIMIT, PAGE_SIZE, PageSpan, ThreadMetadata};

/// Merges `new.list_entry` into `head`, and removes from `new` what a stale row must not change.
pub(crate) fn merge_list_entry(head: &mut ThreadMetadata, new: &mut ThreadMetadata) {
    let Some(entry) = new.list_entry else { return };
    let previous = head.list_entry;
    if previous.is_some_and(|previous| previous.at >= entry.at) {
        return;
    }
    let is_duplicate = previous.is_some_and(|previous| previous.is_duplicated_by(&entry));
    if !is_duplicate {
        head.list_entry = Some(entry);
        // A deletion moves another post below the limit, and any other limit is only inferred.
        let has_decreased = previous.is_some_and(|previous| entry.replies < previous.replies);
        head.post_limit.take_if(|&mut limit| {
            limit != DEFAULT_POST_LIMIT || has_decreased || entry.replies < limit
        });
    }
    // Exported metadata also contains the values parsed from the thread's pages.
    let Some(previous) = previous.filter(|_| new.fetched_at.is_none()) else { return };
    if entry.may_be_orphaned && head.deleted.is_some() && previous.is_consistent_with(&entry) {
        new.last_seen_at = None;
    }
    let page_count = head.reply_count.filter(|count| {
        is_duplicate
            && !count.is_lower_bound
            && previous.at < count.fetched_at
            && count.fetched_at < entry.at
    });
    match page_count {
        // The same row before and after the pages were fetched: no deletion explains the shortfall.
        Some(count) if count.replies < entry.replies => head.post_limit = Some(count.replies + 1),
        Some(count) if count.replies > entry.replies && entry.may_be_orphaned => {
            new.reply_count = None
        }
        _ => {}
    }
}

/// Infers `post_limit` from the count on `page`, which has been merged into `head`.
pub(crate) fn update_post_limit(head: &mut ThreadMetadata, page: PageSpan) {
    let Some(count) =
        head.reply_count.filter(|it| it.fetched_at == page.fetched_at && !it.is_lower_bound)
    else {
        return;
    };
    let served = count.replies.saturating_add(1);
    let listed = head.list_entry.map(|entry| entry.replies);
    let shortfall = listed.map_or(0, |listed| listed.saturating_sub(count.replies));
    let is_truncated = head.post_limit == Some(served)
        || served == DEFAULT_POST_LIMIT && listed != Some(count.replies)
        || served.is_multiple_of(PAGE_SIZE) && shortfall >= PAGE_SIZE;
    head.post_limit = is_truncated.then_some(served);
}
