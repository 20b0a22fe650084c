//! Analyzes a query for partial matching: its content words, their substitutes, and the features
//! that score them.

use std::ops::Range;

use super::conditions::{ConditionArena, ConditionId};
use super::features::{Feature, FeatureSource, WORD_WEIGHT};
use super::pattern::{Pattern, is_ambiguous_bigram};
use super::plan::Clause;
use super::related::{MAX_EXPRESSION_BYTES, list_related_terms};
use super::stop_words::{is_sentence_stop_word, is_stop_word};
use super::syntax_tree::{Query, Term};
use crate::text::{Segmenter, UnigramKind, is_han, split_unigrams};

/// Feature weights. A campus word has no unigram features, so its own weight is higher.
const CAMPUS_WORD_WEIGHT: f32 = 3.0;
const GENERAL_WORD_WEIGHT: f32 = 1.5;
const RELATED_TERM_WEIGHT: f32 = 2.0;
/// A question is further from the wording of titles than keywords are.
const QUESTION_RELATED_TERM_WEIGHT: f32 = 3.5;
const LATIN_WORD_WEIGHT: f32 = 2.5;
/// Unigrams match paraphrases, and are unaffected by segmentation errors.
const UNIGRAM_WEIGHT: f32 = 1.8;
const SINGLE_CHAR_WORD_WEIGHT: f32 = 1.5;
const INFIX_WEIGHT: f32 = 0.7;
/// Multiplies the weight of a word of an English sentence that the vocabulary lacks.
const UNTRANSLATED_FACTOR: f32 = 0.3;
/// These multiply the weight of a content word in coverage.
const SINGLE_CHAR_FACTOR: f32 = 0.8;
const VOCABULARY_FACTOR: f32 = 1.3;
const WORD_PART_STRENGTH: f32 = 0.5;
const RELATED_TERM_STRENGTH: f32 = 0.75;
/// Applies to every related term of an expression but the first.
const SECONDARY_TERM_FACTOR: f32 = 0.75;
/// Later content words are scored, but do not count toward coverage or `missing`.
const MAX_CONTENT_WORDS: usize = 32;
const MAX_RELATED_TERMS: usize = 12;
const MIN_SENTENCE_WORDS: usize = 3;

/// A word of the query that is not a stop word.
pub(crate) struct ContentWord {
    /// Normalized.
    pub text: String,
    pub source: FeatureSource,
    /// Multiplies the inverse document frequency.
    pub weight: f32,
    pub clause_index: usize,
    /// The byte range in the query's terms, joined by spaces.
    pub range: Range<usize>,
}

impl ContentWord {
    pub(crate) fn is_single_char(&self) -> bool {
        is_single_han_char(&self.text)
    }
}

/// Text that stands in for some content words: a related term, or a part of one word.
pub(crate) struct SubstituteTerm {
    pub source: FeatureSource,
    /// Indexes into [`RelaxedQuery::content_words`].
    pub word_indexes: Range<usize>,
    /// The fraction of each word that it covers.
    pub strength: f32,
    pub is_related_term: bool,
}

pub(crate) struct RelaxedQuery {
    /// Extends the plan's arena, so the plan's ids remain valid.
    pub conditions: ConditionArena,
    pub features: Vec<Feature>,
    pub content_words: Vec<ContentWord>,
    pub substitutes: Vec<SubstituteTerm>,
    /// The query has a stop word, as a question does and keywords do not.
    pub is_question: bool,
}

/// The position of a term in its query, and the weight of its untranslated words.
#[derive(Clone, Copy)]
struct TermContext {
    clause_index: usize,
    offset: usize,
    weight: f32,
}

impl RelaxedQuery {
    /// `clauses` are the compiled clauses of `query`.
    pub(crate) fn new(
        query: &Query,
        clauses: &[Clause],
        conditions: ConditionArena,
    ) -> RelaxedQuery {
        let mut relaxed = RelaxedQuery {
            conditions,
            features: Vec::new(),
            content_words: Vec::new(),
            substitutes: Vec::new(),
            is_question: clauses.iter().any(|clause| clause.is_stop_word),
        };
        let is_sentence = is_english_sentence(query);
        let mut joined_terms = String::new();
        for (clause_index, (expression, clause)) in query.clauses.iter().zip(clauses).enumerate() {
            let mut context = TermContext { clause_index, offset: joined_terms.len(), weight: 1.0 };
            match expression.as_term().filter(|_| clause.is_optional) {
                Some(term) => {
                    joined_terms.extend([&term.text, " "]);
                    if is_sentence && term.text.is_ascii() {
                        context.weight = UNTRANSLATED_FACTOR;
                    }
                    if !(clause.is_stop_word || is_sentence && is_sentence_stop_word(&term.text)) {
                        relaxed.add_optional_term(term, clause.equivalent, context);
                    }
                }
                None => {
                    joined_terms.push_str("\n ");
                    let source = FeatureSource::Clause(clause.equivalent);
                    relaxed.add_content_word(&clause.raw_text, 0..1, source, context);
                    for term in expression.list_terms() {
                        relaxed.add_term_features(term, 1.0);
                    }
                }
            }
        }
        relaxed.content_words.truncate(MAX_CONTENT_WORDS);
        relaxed.add_word_parts();
        relaxed.add_related_terms(&joined_terms);
        relaxed
    }

    fn add_feature(&mut self, source: FeatureSource, weight: f32) {
        if self.features.iter().all(|feature| feature.source != source) {
            self.features.push(Feature { source, weight });
        }
    }

    fn add_content_word(
        &mut self,
        text: &str,
        range: Range<usize>,
        source: FeatureSource,
        context: TermContext,
    ) {
        let weight = match text {
            _ if is_single_han_char(text) => SINGLE_CHAR_FACTOR,
            _ if self.conditions.synonyms.contains(text) => VOCABULARY_FACTOR,
            _ => 1.0,
        };
        if self.content_words.iter().all(|word| word.text != text) {
            self.content_words.push(ContentWord {
                text: text.to_owned(),
                source,
                weight: context.weight * weight,
                clause_index: context.clause_index,
                range: context.offset + range.start..context.offset + range.end,
            });
        }
    }

    fn add_optional_term(&mut self, term: &Term, equivalent: ConditionId, context: TermContext) {
        let text = &term.text;
        let is_known = self.conditions.synonyms.contains(text);
        let context =
            TermContext { weight: if is_known { 1.0 } else { context.weight }, ..context };
        let words = self.add_term_features(term, context.weight);
        if text.is_ascii() {
            // `Node.js` shares no unigram with `nodejs`, so only this feature scores it.
            if !is_known {
                self.add_feature(FeatureSource::Clause(equivalent), WORD_WEIGHT * context.weight);
            }
            self.add_content_word(text, 0..text.len(), FeatureSource::Clause(equivalent), context);
            return;
        }
        for (range, source) in words {
            self.add_content_word(&text[range.clone()], range, source, context);
        }
    }

    /// Adds the features of `term`, and returns its content words in order.
    fn add_term_features(
        &mut self,
        term: &Term,
        weight: f32,
    ) -> Vec<(Range<usize>, FeatureSource)> {
        // `rest` lacks every vocabulary word; `scored` retains the general ones.
        let (mut rest, mut scored, mut words) = (term.text.clone(), term.text.clone(), Vec::new());
        let synonyms = self.conditions.synonyms.clone();
        let is_known = |word: &str| !term.is_quoted && synonyms.contains(word);
        for range in find_maximal_matches(&term.text, synonyms.max_word_bytes(), is_known) {
            let word = &term.text[range.clone()];
            let source = FeatureSource::Condition(self.conditions.compile_variants(word, false));
            if synonyms.is_general_word(word) {
                self.add_feature(source.clone(), GENERAL_WORD_WEIGHT);
            } else {
                // A campus word replaces its unigrams, so its scattered characters never match.
                self.add_feature(source.clone(), CAMPUS_WORD_WEIGHT);
                self.add_feature(FeatureSource::from_word(word), WORD_WEIGHT);
                self.add_infix(word, weight);
                blank_range(&mut scored, range.clone());
            }
            blank_range(&mut rest, range.clone());
            words.push((range, source));
        }
        let remove_stop_word = |range| {
            blank_range(&mut scored, range);
            self.is_question = true;
        };
        for range in merge_stop_words(&rest, segment_words(&rest), remove_stop_word) {
            words.push((range.clone(), FeatureSource::from_word(&rest[range])));
        }
        for word in split_words(&scored) {
            self.add_feature(FeatureSource::from_word(word), WORD_WEIGHT * weight);
        }
        for unigram in split_unigrams(&scored) {
            let range = unigram.start..unigram.end;
            let text = &scored[range.clone()];
            let is_word = words.iter().any(|(word_range, _)| *word_range == range);
            let unigram_weight = match unigram.kind {
                UnigramKind::Character if is_word => SINGLE_CHAR_WORD_WEIGHT,
                UnigramKind::Character => UNIGRAM_WEIGHT,
                _ => LATIN_WORD_WEIGHT,
            };
            self.add_feature(FeatureSource::from_word(text), unigram_weight * weight);
            self.add_infix(text, weight);
            if !text.starts_with(is_han) && rest.get(range.clone()) == Some(text) {
                words.push((range, FeatureSource::from_word(text)));
            }
        }
        words.sort_by_key(|(range, _)| range.start);
        words
    }

    /// The words of an English sentence, whose `weight` is below 1, get no infix feature.
    fn add_infix(&mut self, word: &str, weight: f32) {
        let singular = word.strip_suffix('s').filter(|stem| stem.len() > 3).unwrap_or(word);
        if let Some(pattern) = Pattern::from_infix(singular).filter(|_| weight >= 1.0) {
            let condition = self.conditions.intern_patterns([pattern]);
            self.add_feature(FeatureSource::Condition(condition), INFIX_WEIGHT);
        }
    }

    /// Lets the first or last two characters of a long word cover part of it: 论文 for 毕业论文.
    fn add_word_parts(&mut self) {
        for (index, word) in self.content_words.iter().enumerate() {
            let starts: Vec<_> = word.text.char_indices().map(|(start, _)| start).collect();
            if starts.len() > 2 && word.text.chars().all(is_han) {
                let parts = [&word.text[..starts[2]], &word.text[starts[starts.len() - 2]..]];
                self.substitutes.extend(parts.map(|part| SubstituteTerm {
                    source: FeatureSource::from_word(part),
                    word_indexes: index..index + 1,
                    strength: WORD_PART_STRENGTH,
                    is_related_term: false,
                }));
            }
        }
    }

    fn add_related_terms(&mut self, joined_terms: &str) {
        let has_related_terms = |expression: &str| !list_related_terms(expression).is_empty();
        let weight =
            if self.is_question { QUESTION_RELATED_TERM_WEIGHT } else { RELATED_TERM_WEIGHT };
        let mut term_count = 0;
        for range in find_maximal_matches(joined_terms, MAX_EXPRESSION_BYTES, has_related_terms) {
            let words = &self.content_words;
            let first = words.partition_point(|word| word.range.end <= range.start);
            let word_indexes = first..words.partition_point(|word| word.range.start < range.end);
            let terms = list_related_terms(&joined_terms[range]).into_iter();
            let terms = terms.filter(|term| !joined_terms.contains(term));
            for (index, term) in terms.take(MAX_RELATED_TERMS - term_count).enumerate() {
                let source =
                    FeatureSource::Condition(self.conditions.compile_variants(term, false));
                let closeness = if index == 0 { 1.0 } else { SECONDARY_TERM_FACTOR };
                self.add_feature(source.clone(), weight * closeness);
                self.substitutes.push(SubstituteTerm {
                    source,
                    word_indexes: word_indexes.clone(),
                    strength: RELATED_TERM_STRENGTH * closeness,
                    is_related_term: true,
                });
                term_count += 1;
            }
        }
    }
}

fn is_english_sentence(query: &Query) -> bool {
    let terms = query.clauses.iter().filter_map(|clause| clause.as_term());
    let mut words = terms.map(|term| &*term.text).filter(|text| text.is_ascii());
    words.clone().count() >= MIN_SENTENCE_WORDS && words.any(is_stop_word)
}

fn is_single_han_char(text: &str) -> bool {
    text.strip_prefix(is_han) == Some("")
}

fn blank_range(text: &mut String, range: Range<usize>) {
    text.replace_range(range.clone(), &" ".repeat(range.len()));
}

/// Text with fewer than three Han characters is segmented without loading jieba's dictionary.
fn needs_segmenter(text: &str) -> bool {
    text.chars().filter(|&c| is_han(c)).nth(2).is_some()
}

/// Returns the disjoint Han words and single characters of `text`.
fn segment_words(text: &str) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    if needs_segmenter(text) {
        Segmenter::default().segment_text(text, |range| ranges.push(range));
        return ranges;
    }
    for (start, c) in text.char_indices().filter(|&(_, c)| is_han(c)) {
        let previous = ranges.pop_if(|previous| previous.end == start);
        ranges.push(previous.map_or(start, |previous| previous.start)..start + c.len_utf8());
    }
    ranges
}

/// Calls `remove` for each longest run of `segments` that is a stop word, as 有 + 什么 is. Returns
/// the other segments.
fn merge_stop_words(
    text: &str,
    segments: Vec<Range<usize>>,
    mut remove: impl FnMut(Range<usize>),
) -> Vec<Range<usize>> {
    const MAX_RUN_SEGMENTS: usize = 4;
    let (mut retained, mut removed_end) = (Vec::new(), 0);
    for (index, first) in segments.iter().enumerate() {
        if first.start < removed_end {
            continue;
        }
        let runs =
            segments[index..].iter().take(MAX_RUN_SEGMENTS).map(|last| first.start..last.end);
        match runs.rev().find(|run| is_stop_word(&text[run.clone()])) {
            Some(run) => {
                removed_end = run.end;
                remove(run);
            }
            None => retained.push(first.clone()),
        }
    }
    retained
}

/// Returns the words of `text` as the index has them, which may overlap.
fn split_words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    if needs_segmenter(text) {
        Segmenter::default().for_each_word(text, |word| words.push(word));
    } else {
        let unigrams: Vec<_> = split_unigrams(text).collect();
        let bigrams = unigrams.windows(2).map(|pair| &text[pair[0].start..pair[1].end]);
        words.extend(bigrams.filter(|bigram| is_ambiguous_bigram(bigram)));
    }
    words
}

/// Returns the leftmost-longest ranges of `text` that satisfy `is_entry`. One or two Han characters
/// must also be segmented as a word.
fn find_maximal_matches(
    text: &str,
    max_bytes: usize,
    is_entry: impl Fn(&str) -> bool,
) -> Vec<Range<usize>> {
    let unigrams: Vec<_> = split_unigrams(text).collect();
    let is_match = |range: &Range<usize>| {
        let entry = &text[range.clone()];
        let is_delimited = !text[..range.start].ends_with(|c| c != ' ')
            && !text[range.end..].starts_with(|c| c != ' ');
        let is_word = || match entry.strip_prefix(is_han) {
            Some("") => segment_words(text).contains(range),
            _ => !is_ambiguous_bigram(entry) || split_words(text).contains(&entry),
        };
        is_entry(entry) && (is_delimited || is_word())
    };
    let mut matches: Vec<Range<usize>> = Vec::new();
    for (index, first) in unigrams.iter().enumerate() {
        if matches.last().is_none_or(|previous| previous.end <= first.start) {
            let ranges = unigrams[index..].iter().map(|last| first.start..last.end);
            matches.extend(
                ranges.take_while(|range| range.len() <= max_bytes).filter(is_match).last(),
            );
        }
    }
    matches
}
