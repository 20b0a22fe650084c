//! Reconciles a thread's title history, which ends with the current title.

use crate::model::{Post, Source, Timestamp, Title};

/// The posts that accompany a title. Orders imported titles, which have no fetch time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TitleOrigin {
    /// A first post that was not yet stored; its title becomes the current one.
    NewFirstPost,
    /// Only replies, whose titles may differ from the thread's.
    Replies,
    Other,
}

impl TitleOrigin {
    pub(crate) fn from_posts(stored: &[Post], incoming: &[Post]) -> TitleOrigin {
        let is_first_post = |post: &Post| post.floor == 0;
        match incoming.iter().any(is_first_post) {
            true if !stored.first().is_some_and(is_first_post) => TitleOrigin::NewFirstPost,
            false if !incoming.is_empty() => TitleOrigin::Replies,
            _ => TitleOrigin::Other,
        }
    }
}

pub(crate) fn merge_titles(titles: &mut Vec<Title>, incoming: Vec<Title>, origin: TitleOrigin) {
    // Iterate from newest to oldest, inserting each title before its successor.
    let mut next_index = None;
    for title in incoming.into_iter().rev().filter(|title| !title.text.is_empty()) {
        let end = if origin == TitleOrigin::Replies { 0 } else { titles.len() };
        let mut index = insert_title(titles, title, next_index.unwrap_or(end));
        if origin == TitleOrigin::NewFirstPost && next_index.is_none() {
            titles[index..].rotate_left(1);
            index = titles.len() - 1;
        }
        next_index = Some(index);
    }
    titles.sort_by_key(get_priority);
}

/// Inserts `incoming` at `index`, or merges it with an existing variant. Returns its final index.
fn insert_title(titles: &mut Vec<Title>, mut incoming: Title, mut index: usize) -> usize {
    if let Some(existing_index) =
        titles.iter().position(|existing| is_truncated_variant(&incoming, existing))
    {
        let existing = &mut titles[existing_index];
        if (get_priority(&incoming), incoming.provenance)
            > (get_priority(existing), existing.provenance)
        {
            existing.provenance = incoming.provenance;
        }
        return existing_index;
    }
    while let Some(existing_index) =
        titles.iter().position(|existing| is_truncated_variant(existing, &incoming))
    {
        let truncated = titles.remove(existing_index);
        if get_priority(&truncated) > get_priority(&incoming) {
            incoming.provenance = truncated.provenance;
        }
        index = if existing_index < index { index - 1 } else { existing_index };
    }
    titles.insert(index, incoming);
    index
}

/// All forum endpoints return the current title, so they tie on source and order by fetch time.
fn get_priority(title: &Title) -> (Source, Option<Timestamp>) {
    (title.provenance.source.min(Source::Feed), title.provenance.fetched_at)
}

/// Whether `title` equals `full_title`, its truncation in a listing, or an imported `Re: ` form.
fn is_truncated_variant(title: &Title, full_title: &Title) -> bool {
    // The forum truncates at 59 GBK bytes, possibly inside a character or an emoji tag.
    const MIN_TRUNCATED_BYTES: usize = 52;
    let is_imported = title.provenance.source == Source::Import;
    let unprefixed = title.text.strip_prefix("Re: ").filter(|_| is_imported).unwrap_or(&title.text);
    let count_gbk_bytes = || title.text.chars().map(|c| c.len_utf8().min(2)).sum::<usize>();
    title.text == full_title.text
        || unprefixed == full_title.text
        || full_title.text.len() > unprefixed.len()
            && full_title.text.starts_with(unprefixed.trim_end_matches(['\u{FFFD}', '…', '.', ' ']))
            && count_gbk_bytes() >= MIN_TRUNCATED_BYTES
}
