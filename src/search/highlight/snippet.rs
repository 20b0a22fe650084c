//! Extracts the passage of a post that contains its matches.

use std::fmt;
use std::ops::Range;

use super::{MatchSpan, find_best_window, find_term_spans, map_to_original, merge_spans};
use crate::model::ThreadMetadata;
use crate::search::MatchKind;
use crate::search::query::Plan;
use crate::text::{NormalizedText, sanitize_text};

const SNIPPET_CHARS: usize = 110;
/// The context before the first match.
const LEFT_CONTEXT_CHARS: usize = 24;

/// One sanitized line of original text. `Display` wraps each highlight in `**`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snippet {
    pub text: String,
    /// Sorted, disjoint byte ranges of `text`.
    pub highlights: Vec<Range<usize>>,
}

impl Snippet {
    /// If only a title matches, the snippet is that title followed by the start of `text`.
    pub(in crate::search) fn new(
        plan: &Plan,
        kind: MatchKind,
        thread: &ThreadMetadata,
        text: &NormalizedText,
    ) -> Snippet {
        let mut snippet = Snippet::default();
        // Also returns whether a term or word matched, rather than only single characters.
        let find_spans = |text: &str| {
            let spans = find_term_spans(plan, text, kind);
            (!spans.is_empty(), merge_spans(plan, text, kind, spans))
        };
        let (has_word_match, mut spans) = find_spans(&text.text);
        if !has_word_match {
            for title in thread.titles.iter().rev().map(|title| NormalizedText::new(&title.text)) {
                let (has_title_word_match, title_spans) = find_spans(&title.text);
                if has_title_word_match || spans.is_empty() && !title_spans.is_empty() {
                    snippet.push_passage(&title, &title_spans, SNIPPET_CHARS);
                    spans.clear();
                    break;
                }
            }
        }
        if !text.text.is_empty() {
            let remaining_chars =
                if snippet.text.is_empty() { SNIPPET_CHARS } else { SNIPPET_CHARS * 2 / 3 };
            snippet.text.push_str(if snippet.text.is_empty() { "" } else { " | " });
            snippet.push_passage(text, &spans, remaining_chars);
        }
        snippet
    }

    /// Splits `text` into substrings, each with whether it is a highlight.
    pub fn split_at_highlights(&self) -> impl Iterator<Item = (&str, bool)> {
        let boundaries = self
            .highlights
            .iter()
            .flat_map(|highlight| [highlight.start, highlight.end])
            .chain([self.text.len()]);
        let starts = std::iter::once(0).chain(boundaries.clone());
        starts
            .zip(boundaries)
            .map(|(start, end)| &self.text[start..end])
            .zip([false, true].into_iter().cycle())
    }

    fn push_passage(&mut self, text: &NormalizedText, spans: &[MatchSpan], max_chars: usize) {
        let original = text.original.trim_end();
        let highlights = map_to_original(text, &spans[find_densest_window(spans)..]);
        let first = highlights.first().map_or(0, |highlight| highlight.start);
        let following_chars = original[first..].chars().take(max_chars).count();
        let context_chars = LEFT_CONTEXT_CHARS.max(max_chars - following_chars);
        let start = original[..first]
            .char_indices()
            .rev()
            .take(context_chars)
            .last()
            .map_or(0, |(offset, _)| offset);
        let end = original[start..]
            .char_indices()
            .nth(max_chars)
            .map_or(original.len(), |(offset, _)| start + offset);
        // Matches in the left context are highlighted too, and no match is truncated.
        let highlights = map_to_original(text, spans);
        let highlights =
            highlights.iter().filter(|highlight| highlight.end > start && highlight.start < end);
        let mut offset =
            highlights.clone().next().map_or(start, |highlight| highlight.start.min(start));
        self.text.push_str(if offset > 0 { "…" } else { "" });
        for highlight in highlights {
            self.push_sanitized(&original[offset..highlight.start]);
            let highlight_start = self.text.len();
            self.push_sanitized(&remove_line_wraps(&original[highlight.clone()]));
            self.highlights.push(highlight_start..self.text.len());
            offset = highlight.end;
        }
        self.push_sanitized(&original[offset..end.max(offset)]);
        self.text.push_str(if end.max(offset) < original.len() { "…" } else { "" });
    }

    fn push_sanitized(&mut self, text: &str) {
        for c in sanitize_text(text).chars() {
            let c = if c.is_whitespace() { ' ' } else { c };
            // A literal `**` would be parsed as a highlight delimiter.
            let is_repeated = matches!(c, ' ' | '*') && self.text.ends_with(c);
            if !is_repeated && (c != ' ' || !self.text.is_empty()) {
                self.text.push(c);
            }
        }
    }
}

/// Joins Chinese text that matched across a line wrap.
fn remove_line_wraps(matched: &str) -> std::borrow::Cow<'_, str> {
    if matched.contains('\n') && !matched.is_ascii() {
        matched.replace('\n', "").into()
    } else {
        matched.into()
    }
}

/// Returns the index of the span that starts the window with the most distinct terms.
fn find_densest_window(spans: &[MatchSpan]) -> usize {
    let window_bytes = 3 * (SNIPPET_CHARS - LEFT_CONTEXT_CHARS);
    let count_distinct_terms = |window: &[MatchSpan]| {
        window.iter().fold(0u64, |mask, span| mask | 1 << (span.term_index % 64)).count_ones() as _
    };
    find_best_window(spans, |span| &span.range, window_bytes, usize::MAX, count_distinct_terms)
        .unwrap_or(0)
}

impl fmt::Display for Snippet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.split_at_highlights().try_for_each(|(text, is_highlighted)| match is_highlighted {
            true => write!(f, "**{text}**"),
            false => f.write_str(text),
        })
    }
}

impl serde::Serialize for Snippet {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
