//! Reduces queries to keywords for the forum's title search, weighted by their selectivity.

use anyhow::Result;

use crate::forum::Wording;
use crate::index::Snapshot;
use crate::index::schema::IndexedField;
use crate::search::{Query, SynonymMap, is_stop_word};
use crate::text::{Segmenter, for_each_bigram, is_han, split_unigrams};

/// A longer run of Han characters is segmented, as a title seldom contains it verbatim.
const MAX_UNSEGMENTED_CHARS: usize = 3;
/// A longer term, or a query with more keywords, is a sentence, most of whose words no title has.
const MAX_TERM_CHARS: usize = 6;
const MAX_TERMS: usize = 4;
const SENTENCE_WEIGHT: f32 = 0.4;
const SYNONYM_WEIGHT: f32 = 0.4;
/// One character matches inside many unrelated words.
const SINGLE_CHARACTER_FACTOR: f32 = 0.3;
const MAX_KEYWORDS: usize = 6;
const MAX_OR_COMBINATIONS: usize = 4;
const MAX_SYNONYMS: usize = 2;

/// Returns a wording for each combination of the `OR` operands of each of `queries`, and for
/// synonyms of its most selective keyword.
pub(crate) fn build_wordings(
    queries: &[Query],
    synonyms: &SynonymMap,
    snapshot: &Snapshot,
) -> Result<Vec<Wording>> {
    let mut wordings = Vec::new();
    for terms in queries.iter().flat_map(expand_disjunctions) {
        let mut words: Vec<&str> = Vec::new();
        for word in terms.iter().flat_map(|term| split_term(term, synonyms)) {
            if !words.contains(&word) {
                words.push(word);
            }
        }
        let is_sentence = words.len() > MAX_TERMS
            || terms
                .iter()
                .any(|term| term.chars().filter(|&c| is_han(c)).count() > MAX_TERM_CHARS);
        let weight = if is_sentence { SENTENCE_WEIGHT } else { 1.0 };
        let keywords = weigh_keywords(&words, snapshot)?;
        let Some((top_keyword, _)) = keywords.first() else { continue };
        let variants = synonyms.list_synonyms(top_keyword).into_iter().take(MAX_SYNONYMS);
        let variants: Vec<_> = variants
            .map(|synonym| {
                let mut keywords = keywords.clone();
                keywords[0].0 = synonym.to_owned();
                Wording { weight: weight * SYNONYM_WEIGHT, keywords }
            })
            .collect();
        wordings.push(Wording { weight, keywords });
        // Alternative queries are better evidence of other wordings than the synonym map.
        if queries.len() == 1 {
            wordings.extend(variants);
        }
    }
    Ok(wordings)
}

/// Returns lists of terms, each with one term of every clause of `query`.
fn expand_disjunctions(query: &Query) -> Vec<Vec<&str>> {
    query.clauses.iter().fold(vec![Vec::new()], |combinations, clause| {
        let terms = clause.list_terms();
        if terms.is_empty() {
            return combinations;
        }
        let extended = combinations.iter().flat_map(|prefix| {
            terms.iter().map(move |term| [&prefix[..], &[term.text.as_str()]].concat())
        });
        extended.take(MAX_OR_COMBINATIONS).collect()
    })
}

/// Splits the normalized `term` into content words.
fn split_term<'a>(term: &'a str, synonyms: &SynonymMap) -> Vec<&'a str> {
    let mut words = Vec::new();
    let characters: Vec<_> = term.char_indices().collect();
    for run in characters.chunk_by(|(_, a), (_, b)| is_han(*a) == is_han(*b)) {
        let ((start, first), (last_start, last)) = (run[0], run[run.len() - 1]);
        let text = &term[start..last_start + last.len_utf8()];
        if !is_han(first) {
            // A digit or a letter inside a Han term, as in 学6, selects nothing by itself.
            let is_word = |word: &&str| {
                split_unigrams(word).next().is_some() && (word.len() > 1 || text == term)
            };
            words.extend(text.split(' ').filter(is_word));
        } else if run.len() <= MAX_UNSEGMENTED_CHARS || synonyms.contains(text) {
            words.push(text);
        } else {
            words.extend(segment_han_run(text, synonyms));
        }
    }
    words.retain(|word| !is_stop_word(word));
    if words.is_empty() && !is_stop_word(term) { vec![term] } else { words }
}

/// Returns jieba's words in `text`. Its dictionary lacks campus words and splits them into
/// characters, so those are joined again: by the synonym map, or else if they form a short run.
fn segment_han_run<'a>(text: &'a str, synonyms: &SynonymMap) -> Vec<&'a str> {
    let mut ranges = Vec::new();
    Segmenter::default().segment_text(text, |range| ranges.push(range));
    let (mut words, mut index) = (Vec::new(), 0);
    while let Some(first) = ranges.get(index) {
        let join_segments = |count: usize| &text[first.start..ranges[index + count - 1].end];
        let single_count = ranges[index..]
            .iter()
            .map(|range| &text[range.clone()])
            .take_while(|word| word.chars().count() == 1 && !is_stop_word(word))
            .count();
        let known_count = (2..=(ranges.len() - index).min(MAX_UNSEGMENTED_CHARS))
            .rfind(|&count| synonyms.contains(join_segments(count)));
        let count = known_count.unwrap_or(if single_count == 2 { 2 } else { 1 });
        words.push(join_segments(count));
        index += count;
    }
    if words.iter().any(|word| word.chars().count() > 1 && !is_stop_word(word)) {
        words.retain(|word| word.chars().count() > 1);
    }
    words
}

/// Returns the most selective of `words` first, with shares that sum to 1.
fn weigh_keywords(words: &[&str], snapshot: &Snapshot) -> Result<Vec<(String, f32)>> {
    let doc_count: u32 = snapshot.segments.iter().map(|segment| segment.max_doc()).sum();
    let mut keywords = Vec::new();
    for &word in words {
        let frequency = estimate_doc_frequency(word, snapshot)?;
        let idf = (1.0 + (doc_count + 1) as f32 / (frequency + 1) as f32).ln();
        let factor = if word.chars().count() == 1 { SINGLE_CHARACTER_FACTOR } else { 1.0 };
        keywords.push((word.to_owned(), idf * idf * factor));
    }
    keywords.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    keywords.truncate(MAX_KEYWORDS);
    let total: f32 = keywords.iter().map(|(_, weight)| weight).sum();
    keywords.iter_mut().for_each(|(_, weight)| *weight /= total);
    Ok(keywords)
}

/// An upper bound: the document frequency of the rarest unigram or bigram of `word`.
fn estimate_doc_frequency(word: &str, snapshot: &Snapshot) -> Result<u32> {
    let to_term = |unigram: crate::text::Unigram| {
        (IndexedField::Unigrams, word[unigram.start..unigram.end].to_owned())
    };
    let mut terms: Vec<_> = split_unigrams(word).map(to_term).collect();
    for_each_bigram(word, |bigram, _| terms.push((IndexedField::Ngrams, bigram.to_owned())));
    let mut frequencies = Vec::new();
    for (field, text) in terms {
        let mut frequency = 0;
        for segment in &snapshot.segments {
            frequency += segment.get_term_info(field, &text)?.map_or(0, |info| info.doc_freq);
        }
        frequencies.push(frequency);
    }
    Ok(frequencies.into_iter().min().unwrap_or(0))
}
