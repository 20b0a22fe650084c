//! Filters a thread's posts by `only_op` and `query`.

use std::ops::Range;

use anyhow::Result;

use super::{ThreadArguments, ThreadRequest};
use crate::model::{Post, Thread, ThreadMetadata};
use crate::search::{MatchKind, Matcher, NormalizedPost, Query};
use crate::service::Service;
use crate::text::extract_own_text;

/// Lower bound on the JSON size of a post with no text.
const MIN_POST_JSON_CHARS: usize = 64;

pub(crate) struct PostFilter {
    pub only_op: bool,
    query: Option<(Query, Matcher)>,
    allows_partial: bool,
}

impl PostFilter {
    pub(crate) fn new(
        service: &Service,
        arguments: &ThreadArguments,
        notes: &mut Vec<String>,
    ) -> Result<PostFilter> {
        let query = arguments
            .get_non_empty_query()
            .map(|raw_query| service.compile_query(raw_query, notes))
            .transpose()?;
        Ok(PostFilter { only_op: arguments.only_op, query, allows_partial: false })
    }

    pub(crate) fn matches_post(&self, metadata: &ThreadMetadata, post: &Post) -> bool {
        let is_first_post = post.id == metadata.key.id;
        if self.only_op
            && !is_first_post
            && (post.author.is_none() || post.author != metadata.author)
        {
            return false;
        }
        let Some((query, matcher)) = &self.query else { return true };
        if query.only_op && !is_first_post {
            return false;
        }
        let unquoted_text = extract_own_text(&post.body);
        let normalized = NormalizedPost::new(metadata, &unquoted_text);
        // Some terms may match in the title, but a title-only match selects only the first post.
        match matcher.classify_match(&normalized, None) {
            None => false,
            Some(MatchKind::Partial) => {
                self.allows_partial && matcher.count_distinct_matches(&normalized.text.text) > 0
            }
            Some(kind) => {
                is_first_post
                    || query.clauses.is_empty()
                    || !matcher.find_highlights(&unquoted_text, kind).is_empty()
            }
        }
    }

    /// Allows partial matches if no post of `thread` matches the full query.
    pub(crate) fn enable_partial_fallback(&mut self, thread: &Thread, notes: &mut Vec<String>) {
        if self.only_op && thread.metadata.author.is_none() {
            notes.push("The thread's author is not known, so only_op finds no reply.".to_owned());
        }
        let has_match = |filter: &PostFilter| {
            thread.live_posts().any(|post| filter.matches_post(&thread.metadata, post))
        };
        if self.query.is_some() && !has_match(self) {
            self.allows_partial = true;
            if has_match(self) {
                notes.push("No post holds the whole query; these hold part of it.".to_owned());
            }
        }
    }

    /// Returns the matching posts in `ids`, capped just above the number that fit in `max_chars`.
    pub(crate) fn select_posts<'a>(
        &self,
        thread: &'a Thread,
        ids: &Range<u64>,
        request: &ThreadRequest,
    ) -> Vec<&'a Post> {
        let has_unread_text =
            |post: &Post| request.cursor.is_none_or(|cursor| cursor.has_unread_text(post));
        let posts =
            thread.live_posts().filter(|post| ids.contains(&post.id) && has_unread_text(post));
        let posts = posts.filter(|post| self.matches_post(&thread.metadata, post));
        posts.take(request.max_chars / MIN_POST_JSON_CHARS + 2).collect()
    }
}
