//! Reconciles two versions of a post: selects the current body and keeps the other as a revision.

use std::cmp::Ordering;

use super::select_more_precise_time;
use crate::model::{Post, PostRevision, Precision, Source, Thread};

pub(crate) fn merge_posts(thread: &mut Thread, mut incoming: Vec<Post>) {
    let Thread { posts, revisions, .. } = thread;
    let stored_count = posts.len();
    incoming.sort_by_key(|post| post.id);
    for post in incoming {
        let stored = posts[..stored_count].binary_search_by_key(&post.id, |stored| stored.id).ok();
        let duplicate_index = posts.len().checked_sub(1).filter(|&last| posts[last].id == post.id);
        match stored.or(duplicate_index) {
            Some(index) => merge_post(&mut posts[index], post, revisions),
            None => posts.push(post),
        }
    }
    if !posts[stored_count.saturating_sub(1)..].is_sorted_by_key(|post| post.id) {
        posts.sort_by_key(|post| post.id);
    }
}

fn strip_whitespace(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| !c.is_whitespace())
}

fn is_same_text(a: &str, b: &str) -> bool {
    a == b || strip_whitespace(a).eq(strip_whitespace(b))
}

/// Whether `text` is empty or a truncated preview of `full_text`.
fn is_prefix_of(text: &str, full_text: &str) -> bool {
    let mut full_text = strip_whitespace(full_text);
    strip_whitespace(text.trim_end().trim_end_matches(['…', '.']))
        .all(|c| full_text.next() == Some(c))
}

fn is_subsequence(text: &str, full_text: &str) -> bool {
    let mut full_text = full_text.chars();
    strip_whitespace(text).all(|expected| full_text.any(|actual| actual == expected))
}

/// Whether `post` is `other` without the text after its first `--` line, which the mobile surface
/// omits. Only that surface has no exact times. Attachment names end both bodies.
fn is_cut_at_delimiter(post: &Post, other: &Post) -> bool {
    let is_mobile = post.posted_at.is_some_and(|time| time.precision() < Precision::Second);
    (is_mobile || post.provenance.fetched_at < other.provenance.fetched_at)
        && other.body.split_once("\n--\n").is_some_and(|(before, after)| {
            post.body.strip_prefix(before.trim_end()).is_some_and(|names| after.ends_with(names))
        })
}

fn merge_post(post: &mut Post, mut other: Post, revisions: &mut Vec<PostRevision>) {
    let is_unchanged = is_same_text(&post.body, &other.body);
    let prefers_other = match other.provenance.cmp(&post.provenance) {
        // Imports have no fetch time: a different body wins unless it is a known older version.
        Ordering::Equal => {
            !is_unchanged
                && !is_prefix_of(&other.body, &post.body)
                && find_revision(revisions, post.id, &other.body).is_none()
        }
        order => order.is_gt(),
    };
    let last_fetched_at = post.provenance.fetched_at.max(other.provenance.fetched_at);
    // Only a locally fetched page marks a stored post as deleted; see `pages::mark_missing_posts`.
    let deleted_at = post.deleted_at.filter(|&deleted_at| Some(deleted_at) >= last_fetched_at);
    if prefers_other {
        std::mem::swap(post, &mut other);
    }
    // From here on, `post` is the higher-priority version.
    let has_newer_cleaner = other.is_outdated() && other.cleaner_version < post.cleaner_version;
    let is_cut = post.provenance.source == Source::Page && is_cut_at_delimiter(post, &other);
    post.deleted_at = deleted_at;
    post.posted_at = select_more_precise_time(post.posted_at, other.posted_at);
    post.author = post.author.take().or(other.author);
    if post.provenance == other.provenance {
        post.floor = post.floor.min(other.floor);
        post.behind_login |= other.behind_login;
    }
    // An empty attachment list is authoritative only from `Source::Page`.
    if post.attachments.is_empty() && post.provenance.source < Source::Page {
        post.attachments = other.attachments;
    }
    if is_unchanged {
        return;
    }
    // The difference is the cleaner's, not an edit.
    if has_newer_cleaner && is_subsequence(&other.body, &post.body) {
        return;
    }
    if is_cut || post.provenance.source < Source::Page && is_prefix_of(&post.body, &other.body) {
        post.body = other.body;
        post.behind_login |= other.behind_login;
    } else if (prefers_other || other.provenance.source == post.provenance.source)
        && strip_whitespace(&other.body).next().is_some()
        && (other.provenance.source == Source::Page || !is_prefix_of(&other.body, &post.body))
    {
        insert_revision(
            revisions,
            PostRevision { post_id: post.id, provenance: other.provenance, body: other.body },
        );
    }
}

pub(crate) fn insert_revision(revisions: &mut Vec<PostRevision>, mut incoming: PostRevision) {
    if let Some(index) = find_revision(revisions, incoming.post_id, &incoming.body) {
        let existing = revisions.remove(index);
        incoming =
            PostRevision { provenance: existing.provenance.max(incoming.provenance), ..existing };
    }
    revisions.insert(revisions.partition_point(|revision| *revision < incoming), incoming);
}

fn find_revision(revisions: &[PostRevision], post_id: u64, body: &str) -> Option<usize> {
    let first = revisions.partition_point(|revision| revision.post_id < post_id);
    let mut indexes =
        (first..revisions.len()).take_while(|&index| revisions[index].post_id == post_id);
    indexes.find(|&index| is_same_text(&revisions[index].body, body))
}
