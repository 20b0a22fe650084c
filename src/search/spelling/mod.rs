//! Spelling correction from the index's own words: homophone typos and toneless pinyin.
//!
//! Only text that is absent or very rare in the index is corrected, so an ordinary query costs one
//! term lookup per bigram.

mod homophones;
mod lattice;
mod pinyin;
mod readings;

use std::cell::Cell;
use std::ops::Range;

use anyhow::Result;

use self::pinyin::is_syllable_candidate;
use super::query::{Query, SynonymMap, Token, tokenize_query};
use crate::index::schema::IndexedField;
use crate::index::{DocBitSet, Snapshot};
use crate::text::{NormalizedText, Segmenter, fold, is_han};
use lattice::{Lattice, WordMatch};

/// Text is rare if it is in at most this many documents, plus one per `DOCS_PER_RARE_DOC`.
const MAX_RARE_DOC_FREQ: u64 = 2;
const DOCS_PER_RARE_DOC: u64 = 100_000;
/// A correction is at least this many times as frequent as the typed text.
const MIN_FREQUENCY_RATIO: u64 = 10;
/// Added to the log probability of a word of the vocabulary.
const VOCABULARY_BONUS: f32 = 1.5;
/// Bounds the time that a long query takes. Its remainder is not corrected.
const MAX_DICTIONARY_WALKS: u32 = 24;

/// Returns `raw_query`, which parses to `query`, with its typos and pinyin corrected, if it has
/// any. Operators, filters, quoted terms and excluded terms are unchanged.
pub fn correct_query(
    snapshot: &Snapshot,
    synonyms: &SynonymMap,
    raw_query: &str,
    query: &Query,
) -> Result<Option<String>> {
    let corrector = SpellingCorrector {
        snapshot,
        synonyms,
        doc_count: snapshot.count_docs(),
        remaining_walks: Cell::new(MAX_DICTIONARY_WALKS),
    };
    let runs = list_runs(raw_query, query);
    let mut replacements = Vec::new();
    for run in &runs {
        if run.text.is_ascii() {
            let candidates = corrector.convert_pinyin(&run.text)?;
            let replacement = SpellingReplacement { range: run.range.clone(), candidates };
            replacements.extend(Some(replacement).filter(|it| !it.candidates.is_empty()));
            continue;
        }
        for SpellingReplacement { range, candidates } in corrector.correct_homophones(&run.text)? {
            let range = NormalizedText::new(&raw_query[run.range.clone()]).map_range(range);
            let range = run.range.start + range.start..run.range.start + range.end;
            replacements.push(SpellingReplacement { range, candidates });
        }
    }
    if replacements.is_empty() {
        return Ok(None);
    }
    replacements.sort_by_key(|replacement| replacement.range.start);
    // Two replacements can map to one ligature, such as ㍿.
    replacements.dedup_by(|next, previous| next.range.start < previous.range.end);
    let (mut corrected, mut copied_end) = (String::new(), 0);
    for replacement in &replacements {
        let others = replacements.iter().filter(|other| other.range != replacement.range);
        let context =
            others.map(|other| &*other.candidates[0]).chain(runs.iter().map(|run| &*run.text));
        corrected += &raw_query[copied_end..replacement.range.start];
        corrected += corrector.select_candidate(&replacement.candidates, context)?;
        copied_end = replacement.range.end;
    }
    Ok(Some(corrected + &raw_query[copied_end..]))
}

struct SpellingReplacement {
    /// The byte range of the typed text.
    range: Range<usize>,
    /// Not empty; the most probable first.
    candidates: Vec<String>,
}

/// A run of Han characters, a Latin word, or syllables with spaces between them.
struct Run {
    /// The byte range in the raw query.
    range: Range<usize>,
    /// Normalized.
    text: String,
}

/// Lists the runs of the terms that may be corrected.
fn list_runs(raw_query: &str, query: &Query) -> Vec<Run> {
    let mut terms: Vec<_> = query.clauses.iter().flat_map(|clause| clause.list_terms()).collect();
    terms.retain(|term| !term.is_quoted);
    let is_letter = |c: char| c.is_ascii_lowercase() || c == '\'';
    let mut runs: Vec<Run> = Vec::new();
    for token in tokenize_query(raw_query) {
        let Token::Word(word) = token else { continue };
        let word_start = word.as_ptr().addr() - raw_query.as_ptr().addr();
        let normalized = NormalizedText::new(word);
        let mut start = 0;
        while let Some(first) = normalized.text[start..].chars().next() {
            let rest = &normalized.text[start..];
            let length = match first {
                'a'..='z' => rest.find(|c| !is_letter(c)),
                _ if is_han(first) => rest.find(|c| !is_han(c)),
                _ => {
                    start += first.len_utf8();
                    continue;
                }
            };
            let text = rest[..length.unwrap_or(rest.len())].trim_end_matches('\'');
            let range = normalized.map_range(start..start + text.len());
            let range = word_start + range.start..word_start + range.end;
            start += text.len();
            // Letters beside digits or punctuation are part of a name or an address.
            let is_correctable = terms.iter().any(|term| match text.is_ascii() {
                true => term.text.split(is_han).any(|part| part == text),
                false => term.text.contains(text),
            });
            match runs.last_mut() {
                _ if !is_correctable || fold(&raw_query[range.clone()]) != text => {}
                Some(last) if range.start < last.range.end => {}
                Some(last)
                    if raw_query[last.range.end..range.start].trim().is_empty()
                        && last.text.split(' ').chain([text]).all(is_syllable_candidate) =>
                {
                    last.range.end = range.end;
                    last.text.extend([" ", text]);
                }
                _ => runs.push(Run { range, text: text.to_owned() }),
            }
        }
    }
    runs
}

struct SpellingCorrector<'a> {
    snapshot: &'a Snapshot,
    synonyms: &'a SynonymMap,
    doc_count: u64,
    remaining_walks: Cell<u32>,
}

impl SpellingCorrector<'_> {
    /// Returns the document frequency of `term`, or `None` as soon as it is known not to be rare.
    fn count_docs_if_rare(&self, field: IndexedField, term: &str) -> Result<Option<u64>> {
        let mut doc_freq = 0;
        for segment in &self.snapshot.segments {
            doc_freq +=
                segment.get_term_info(field, term)?.map_or(0, |info| u64::from(info.doc_freq));
            if doc_freq > MAX_RARE_DOC_FREQ + self.doc_count / DOCS_PER_RARE_DOC {
                return Ok(None);
            }
        }
        Ok(Some(doc_freq))
    }

    fn find_words(&self, lattice: &Lattice) -> Result<Vec<WordMatch>> {
        match self.remaining_walks.replace(self.remaining_walks.get().saturating_sub(1)) {
            0 => Ok(Vec::new()),
            _ => lattice.find_words(self.snapshot),
        }
    }

    /// Returns the log probability of `word`, which is negative.
    fn score_word(&self, word: &WordMatch) -> f32 {
        let penalty = if self.synonyms.contains(&word.text) { 0.0 } else { VOCABULARY_BONUS };
        (word.doc_freq as f32 / (self.doc_count + 1) as f32).ln() - word.cost - penalty
    }

    fn is_known_word(&self, text: &str) -> bool {
        self.synonyms.contains(text) || is_dictionary_word(text)
    }

    /// Returns the one of `candidates` that is most associated with the words of `context`, or else
    /// the first: `qizhong` is 期中 beside 考试.
    fn select_candidate<'c>(
        &self,
        candidates: &'c [String],
        context: impl Iterator<Item = &'c str>,
    ) -> Result<&'c str> {
        const MAX_CONTEXT_WORDS: usize = 4;
        let context: Vec<_> =
            context.filter(|word| !word.is_ascii()).take(MAX_CONTEXT_WORDS).collect();
        let (mut best, mut best_association) = (&candidates[0], 0.0);
        if candidates.len() == 1 || context.is_empty() {
            return Ok(best);
        }
        let mut counts = vec![(0, 0); candidates.len()];
        for segment in &self.snapshot.segments {
            let read_docs = |word: &str| match segment.get_term_info(IndexedField::Words, word)? {
                Some(term_info) => segment.read_doc_ids(IndexedField::Words, &term_info),
                None => Ok(Vec::new()),
            };
            let mut context_docs = DocBitSet::new(segment.max_doc());
            for word in &context {
                read_docs(word)?.into_iter().for_each(|doc| context_docs.insert(doc));
            }
            for (candidate, (shared_count, doc_freq)) in candidates.iter().zip(&mut counts) {
                let docs = read_docs(candidate)?;
                *shared_count += docs.iter().filter(|&&doc| context_docs.contains(doc)).count();
                *doc_freq += docs.len();
            }
        }
        for (candidate, (shared_count, doc_freq)) in candidates.iter().zip(counts) {
            // The cosine similarity of the two document sets, up to a constant factor.
            let association = shared_count as f32 / (doc_freq.max(1) as f32).sqrt();
            if association > best_association {
                (best, best_association) = (candidate, association);
            }
        }
        Ok(best)
    }
}

impl WordMatch {
    fn is_frequent_relative_to(&self, typed_doc_freq: u64) -> bool {
        self.doc_freq >= MIN_FREQUENCY_RATIO * typed_doc_freq
    }
}

/// Whether `text` is one word of jieba's dictionary.
fn is_dictionary_word(text: &str) -> bool {
    let mut is_word = false;
    Segmenter::default().segment_text(text, |word| is_word |= word.len() == text.len());
    is_word
}
