//! Evaluates a query against one post's text, without the index.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use super::MatchKind;
use super::highlight::{find_match_spans, find_term_spans, map_to_original};
use super::query::{Clause, ConditionId, Pattern, Plan, Query, SynonymMap};
use crate::model::ThreadMetadata;
use crate::text::{NormalizedText, fold};

/// The searchable text of a post: its own text, and its thread's current and former titles.
pub struct NormalizedPost<'a> {
    pub titles: Vec<String>,
    pub text: NormalizedText<'a>,
}

impl<'a> NormalizedPost<'a> {
    pub fn new(thread: &ThreadMetadata, own_text: &'a str) -> NormalizedPost<'a> {
        let titles = thread.titles.iter().map(|title| fold(&title.text)).collect();
        NormalizedPost { titles, text: NormalizedText::new(own_text) }
    }

    pub(super) fn contains_any(&self, patterns: &[Pattern]) -> bool {
        patterns.iter().any(|pattern| {
            let body = (!pattern.title_only).then_some(&self.text.text);
            self.titles.iter().chain(body).any(|text| pattern.find_matches(text).next().is_some())
        })
    }
}

/// A compiled query with its alternatives.
pub struct Matcher {
    plan: Plan,
    alternatives: Vec<Plan>,
}

impl Matcher {
    pub fn new(query: &Query, synonyms: &Arc<SynonymMap>) -> Matcher {
        Matcher { plan: Plan::new(query, synonyms), alternatives: Vec::new() }
    }

    /// Adds another wording, which the query's filters and exclusions bind. Its own board and
    /// thread filters are ignored. Returns false if `text` has no term or repeats a wording.
    pub fn add_alternative(&mut self, text: &str) -> bool {
        let (parsed, mut query) = (Query::parse(text), self.plan.query.clone());
        query.clauses = parsed.clauses;
        query.excluded.extend(parsed.excluded);
        query.only_op |= parsed.only_op;
        let is_repeat = |plan: &Plan| plan.query.has_same_terms(&query);
        if query.clauses.is_empty() || self.list_plans().any(is_repeat) {
            return false;
        }
        let mut plan = Plan::new(&query, self.plan.get_synonyms());
        plan.alternative_text = Some(text.trim().to_owned());
        self.alternatives.push(plan);
        true
    }

    pub fn get_synonyms(&self) -> &Arc<SynonymMap> {
        self.plan.get_synonyms()
    }

    /// Returns the text and the parsed form of each alternative.
    pub fn list_alternatives(&self) -> impl Iterator<Item = (&str, &Query)> {
        let plans = self.alternatives.iter();
        plans.filter_map(|plan| Some((plan.alternative_text.as_deref()?, &plan.query)))
    }

    /// Returns the wordings to search. A query with no term only filters its alternatives.
    pub(super) fn list_plans(&self) -> impl Iterator<Item = &Plan> {
        let is_searched = !self.plan.clauses.is_empty() || self.alternatives.is_empty();
        is_searched.then_some(&self.plan).into_iter().chain(&self.alternatives)
    }

    pub(super) fn get_plan(&self, matched_query: Option<&str>) -> &Plan {
        let mut plans = self.alternatives.iter();
        plans.find(|plan| plan.alternative_text.as_deref() == matched_query).unwrap_or(&self.plan)
    }

    /// Returns a matcher whose every wording also requires `term`, which must have a clause.
    pub fn intersect_with(&self, term: &Query) -> Matcher {
        let mut plans = Vec::from_iter(self.list_plans().map(|plan| {
            let mut query = plan.query.clone();
            query.clauses.extend_from_slice(&term.clauses);
            query.excluded.extend_from_slice(&term.excluded);
            query.only_op |= term.only_op;
            Plan::new(&query, plan.get_synonyms())
        }));
        Matcher { plan: plans.remove(0), alternatives: plans }
    }

    /// Whether a negated top-level clause removes the post of `thread` that has `own_text`.
    pub fn is_excluded(&self, thread: &ThreadMetadata, own_text: &str) -> bool {
        !self.plan.query.excluded.is_empty()
            && is_match(&self.plan, self.plan.exclusion, &NormalizedPost::new(thread, own_text))
    }

    /// Classifies `post` by the wording `matched_query`, or by the query itself for `None`.
    /// Returns `None` if it does not match. Filters such as `is:op` are not applied.
    pub fn classify_match(
        &self,
        post: &NormalizedPost,
        matched_query: Option<&str>,
    ) -> Option<MatchKind> {
        let plan = self.get_plan(matched_query);
        let matches_all = |select: fn(&Clause) -> ConditionId| {
            plan.clauses.iter().all(|clause| is_match(plan, select(clause), post))
        };
        if is_match(plan, plan.exclusion, post) {
            None
        } else if matches_all(|clause| clause.literal) {
            Some(MatchKind::Exact)
        } else if matches_all(|clause| clause.equivalent) {
            Some(MatchKind::Equivalent)
        } else {
            let is_partial = plan.allows_partial
                && plan
                    .list_mandatory_conditions()
                    .all(|condition| is_match(plan, condition, post))
                && has_partial_match(plan, post);
            is_partial.then_some(MatchKind::Partial)
        }
    }

    /// Counts the distinct terms and words in normalized `text`, for the wording that has most.
    /// Single characters of a longer term do not count.
    pub fn count_distinct_matches(&self, text: &str) -> usize {
        let count_matches = |plan| {
            let spans = find_term_spans(plan, text, MatchKind::Partial);
            let mut term_indexes: Vec<_> = spans.iter().map(|span| span.term_index).collect();
            term_indexes.sort_unstable();
            term_indexes.dedup();
            term_indexes.len()
        };
        self.list_plans().map(count_matches).max().unwrap_or(0)
    }

    /// Returns the byte ranges to highlight in `text`, which is not normalized.
    pub fn find_highlights(&self, text: &str, kind: MatchKind) -> Vec<Range<usize>> {
        let normalized = NormalizedText::new(text);
        let mut spans = find_match_spans(&self.plan, &normalized.text, kind);
        for plan in &self.alternatives {
            spans.extend(find_term_spans(plan, &normalized.text, kind));
        }
        spans.sort_by_key(|span| span.range.start);
        map_to_original(&normalized, &spans)
    }
}

fn is_match(plan: &Plan, condition: ConditionId, post: &NormalizedPost) -> bool {
    let match_leaf = |_, patterns: &[Pattern]| Ok::<_, Infallible>(post.contains_any(patterns));
    plan.evaluate_condition(condition, &match_leaf) == Ok(true)
}

pub(super) fn has_partial_match(plan: &Plan, post: &NormalizedPost) -> bool {
    let mut texts = post.titles.iter().chain([&post.text.text]);
    texts.any(|text| !find_match_spans(plan, text, MatchKind::Partial).is_empty())
}
