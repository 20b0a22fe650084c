//! Locates a query's matches in text, and builds snippets from them.

mod snippet;

use std::cmp::Reverse;
use std::ops::Range;

use super::MatchKind;
use super::query::{ConditionId, FeatureSource, Plan};
use crate::index::schema::IndexedField;
use crate::text::{NormalizedText, find_term, is_han};
pub use snippet::Snippet;

/// Bounds the work on a post that repeats one word.
const MAX_SPANS_PER_TERM: usize = 1000;

/// One match in normalized text.
#[derive(Clone, Debug)]
pub(crate) struct MatchSpan {
    pub range: Range<usize>,
    /// Identifies the clause or feature that matched.
    pub term_index: usize,
}

fn build_spans(
    ranges: impl Iterator<Item = Range<usize>>,
    term_index: usize,
) -> impl Iterator<Item = MatchSpan> {
    ranges.take(MAX_SPANS_PER_TERM).map(move |range| MatchSpan { range, term_index })
}

/// Returns the sorted, disjoint spans to highlight in normalized `text` for a hit of `kind`.
pub(crate) fn find_match_spans(plan: &Plan, text: &str, kind: MatchKind) -> Vec<MatchSpan> {
    merge_spans(plan, text, kind, find_term_spans(plan, text, kind))
}

/// Sorts and merges `spans`. If there are none, a partial hit falls back to single characters.
fn merge_spans(
    plan: &Plan,
    text: &str,
    kind: MatchKind,
    mut spans: Vec<MatchSpan>,
) -> Vec<MatchSpan> {
    if spans.is_empty() && kind == MatchKind::Partial {
        for (term_index, feature) in plan.get_relaxed_query().features.iter().enumerate() {
            if let FeatureSource::Term(IndexedField::Unigrams, unigram) = &feature.source {
                spans.extend(build_spans(find_term(text, unigram), term_index));
            }
        }
    }
    spans.sort_by_key(|span| (span.range.start, Reverse(span.range.end)));
    spans.dedup_by(|next, previous| {
        let overlaps = next.range.start < previous.range.end;
        if overlaps {
            previous.range.end = previous.range.end.max(next.range.end);
        }
        overlaps
    });
    spans
}

/// Returns the unsorted matches of the query's clauses and, for a partial hit, of its words.
pub(crate) fn find_term_spans(plan: &Plan, text: &str, kind: MatchKind) -> Vec<MatchSpan> {
    let find_condition = |condition: ConditionId, term_index: usize| {
        let patterns = plan.list_patterns(condition).into_iter();
        build_spans(patterns.flat_map(move |pattern| pattern.find_matches(text)), term_index)
    };
    let mut spans = Vec::new();
    for (term_index, clause) in plan.clauses.iter().enumerate() {
        match kind {
            MatchKind::Exact => spans.extend(find_condition(clause.literal, term_index)),
            MatchKind::Partial if clause.is_stop_word => {}
            _ => spans.extend(find_condition(clause.equivalent, term_index)),
        }
    }
    if kind != MatchKind::Partial {
        return spans;
    }
    for (feature_index, feature) in plan.get_relaxed_query().features.iter().enumerate() {
        let term_index = plan.clauses.len() + feature_index;
        match &feature.source {
            // The clause has been searched above.
            FeatureSource::Clause(_) => {}
            FeatureSource::Condition(condition) => {
                spans.extend(find_condition(*condition, term_index));
            }
            FeatureSource::Term(field, word) => {
                if *field == IndexedField::Words || !word.starts_with(is_han) {
                    spans.extend(build_spans(find_term(text, word), term_index));
                }
            }
        }
    }
    spans
}

/// Returns the index of the first of the sorted, disjoint `matches` that starts the window of
/// `window_bytes` with the highest score. Only the first `max_windows` are scored.
pub fn find_best_window<T>(
    matches: &[T],
    get_range: impl Fn(&T) -> &Range<usize>,
    window_bytes: usize,
    max_windows: usize,
    score_window: impl Fn(&[T]) -> usize,
) -> Option<usize> {
    (0..matches.len().min(max_windows)).rev().max_by_key(|&first| {
        let (rest, end) = (&matches[first..], get_range(&matches[first]).start + window_bytes);
        score_window(&rest[..rest.partition_point(|item| get_range(item).end <= end)])
    })
}

/// Maps sorted `spans` to ranges of the original text, merging adjacent ones.
pub(crate) fn map_to_original(text: &NormalizedText, spans: &[MatchSpan]) -> Vec<Range<usize>> {
    let mut ranges: Vec<_> = spans.iter().map(|span| text.map_range(span.range.clone())).collect();
    ranges.dedup_by(|next, previous| {
        let is_adjacent = next.start <= previous.end;
        if is_adjacent {
            previous.end = previous.end.max(next.end);
        }
        is_adjacent
    });
    ranges
}
