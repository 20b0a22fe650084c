//! Scoring features, and those of a full match.

use super::conditions::ConditionId;
use super::pattern::Pattern;
use super::plan::Plan;
use crate::index::schema::IndexedField;
use crate::text::split_unigrams;

pub(crate) const WORD_WEIGHT: f32 = 1.0;
/// A whole term replaces its unigrams, which are then not scored.
const TERM_WEIGHT: f32 = 2.0;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FeatureSource {
    Term(IndexedField, String),
    /// Has a term frequency of 1 in each document that matches.
    Condition(ConditionId),
    /// Scored as `Condition`, but it repeats a clause, so it is not counted as another match.
    Clause(ConditionId),
}

impl FeatureSource {
    /// The postings that have the term frequencies of normalized `word`.
    pub(crate) fn from_word(word: &str) -> FeatureSource {
        let field = if split_unigrams(word).count() == 1 {
            IndexedField::Unigrams
        } else {
            IndexedField::Words
        };
        FeatureSource::Term(field, word.to_owned())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Feature {
    pub source: FeatureSource,
    /// Multiplies the inverse document frequency.
    pub weight: f32,
}

/// Returns the features of a tier whose `required` has one condition per clause.
pub(crate) fn build_full_match_features(plan: &Plan, required: &[ConditionId]) -> Vec<Feature> {
    let mut features: Vec<Feature> = Vec::new();
    let mut add_feature =
        |source, weight| match features.iter_mut().find(|feature| feature.source == source) {
            Some(feature) => feature.weight += weight,
            None => features.push(Feature { source, weight }),
        };
    let has_frequencies = |pattern: &Pattern| {
        !pattern.title_only
            && pattern.get_single_field().is_some_and(|field| field != IndexedField::Ngrams)
    };
    for (&condition, clause) in required.iter().zip(&plan.query.clauses) {
        match plan.list_patterns(condition)[..] {
            [only] if has_frequencies(only) => {
                add_feature(FeatureSource::from_word(&only.text), TERM_WEIGHT);
            }
            _ => add_feature(FeatureSource::Condition(condition), TERM_WEIGHT),
        }
        for term in clause.list_terms() {
            add_feature(FeatureSource::from_word(&term.text), WORD_WEIGHT);
        }
    }
    features
}
