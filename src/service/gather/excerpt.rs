//! Truncates a post around its best-matching passage.

use std::collections::HashSet;
use std::ops::Range;

use crate::model::{Post, ThreadRef};
use crate::search::{MatchKind, Matcher, find_best_window};
use crate::service::budget::split_at_char;
use crate::service::views::PostView;
use crate::text::{extract_own_text, sanitize_text, truncate_chars};

const MAX_ATTACHMENT_CHARS: usize = 130;
/// Matches within this many bytes of each other count as one passage.
const PASSAGE_BYTES: usize = 450;
const MAX_CANDIDATE_PASSAGES: usize = 200;

pub(crate) struct Excerpt {
    full_view: PostView,
    /// The text without quotations, which are dropped first when truncating.
    unquoted_text: String,
    /// Character offset of the best passage in `unquoted_text`.
    passage_start: usize,
}

impl Excerpt {
    /// `min_chars` is the smallest `max_chars` that [`Excerpt::truncate_to`] will receive.
    pub(crate) fn new(
        thread: &ThreadRef,
        post: &Post,
        matcher: &Matcher,
        min_chars: usize,
    ) -> Excerpt {
        let mut full_view = PostView::new(thread, post);
        full_view.limit_attachments(MAX_ATTACHMENT_CHARS);
        full_view.text = compact_whitespace(&full_view.text);
        let unquoted_text = compact_whitespace(&sanitize_text(&extract_own_text(&post.body)));
        let is_long = unquoted_text.chars().nth(min_chars).is_some();
        let match_ranges = if is_long {
            matcher.find_highlights(&unquoted_text, MatchKind::Partial)
        } else {
            Vec::new()
        };
        let passage_start = find_best_passage(&unquoted_text, &match_ranges)
            .map_or(0, |offset| unquoted_text[..offset].chars().count());
        Excerpt { full_view, unquoted_text, passage_start }
    }

    pub(crate) fn truncate_to(&self, max_chars: usize) -> PostView {
        let mut view = self.full_view.clone();
        if view.text.chars().nth(max_chars).is_none() {
            return view;
        }
        let length = self.unquoted_text.chars().count();
        let text = if length <= max_chars || self.passage_start < max_chars * 2 / 3 {
            truncate_chars(&self.unquoted_text, max_chars).into_owned()
        } else {
            let start = (self.passage_start - max_chars / 4).min(length + 1 - max_chars);
            format!(
                "…{}",
                truncate_chars(split_at_char(&self.unquoted_text, start).1, max_chars - 1)
            )
        };
        (view.text, view.truncated) = (text, length > max_chars);
        view
    }
}

/// Removes blank lines and indentation, which would waste the character budget.
fn compact_whitespace(text: &str) -> String {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Returns the byte offset of the first passage with the most distinct matched characters.
fn find_best_passage(text: &str, match_ranges: &[Range<usize>]) -> Option<usize> {
    let score_passage = |window: &[Range<usize>]| {
        let distinct_terms: HashSet<_> = window.iter().map(|range| &text[range.clone()]).collect();
        distinct_terms.iter().map(|word| word.chars().count()).sum()
    };
    find_best_window(
        match_ranges,
        |range| range,
        PASSAGE_BYTES,
        MAX_CANDIDATE_PASSAGES,
        score_passage,
    )
    .map(|best| match_ranges[best].start)
}
