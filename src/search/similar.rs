//! Derives keyword queries for the subject of a stored thread, as in a more-like-this search.

use std::collections::BTreeMap;

use anyhow::Result;

use super::query::{SynonymMap, is_sentence_stop_word};
use crate::index::schema::IndexedField;
use crate::index::{DocAddress, Snapshot};
use crate::text::{Segmenter, UnigramKind, extract_own_text, fold, split_unigrams};

const MAX_KEYWORDS: usize = 6;
/// Each pair of this many top keywords is a query, so that there are full matches to sort by date.
const PAIRED_KEYWORDS: usize = 3;
/// The weight of a word in the title, relative to one occurrence in the opening post.
const TITLE_WEIGHT: f32 = 3.0;
/// Only this prefix of the opening post is read.
const MAX_BODY_BYTES: usize = 3000;

#[derive(Default)]
struct TermOccurrences {
    is_in_title: bool,
    body_count: u32,
}

/// Returns queries for the thread at `parent`, the broadest first. There are none if it has no
/// content word.
pub fn list_subject_queries(
    snapshot: &Snapshot,
    synonyms: &SynonymMap,
    parent: DocAddress,
) -> Result<Vec<String>> {
    let keywords = extract_keywords(snapshot, synonyms, parent)?;
    let mut queries = Vec::from_iter((!keywords.is_empty()).then(|| keywords.join(" ")));
    if keywords.len() > 2 {
        for (index, second) in keywords.iter().enumerate().take(PAIRED_KEYWORDS) {
            queries.extend(keywords[..index].iter().map(|first| format!("{first} {second}")));
        }
    }
    Ok(queries)
}

/// Returns the words of the title and the opening post with the highest TF-IDF, best first.
fn extract_keywords(
    snapshot: &Snapshot,
    synonyms: &SynonymMap,
    parent: DocAddress,
) -> Result<Vec<String>> {
    let record = snapshot.read_thread_record_at(parent)?;
    let title = fold(record.metadata.title());
    let body = match record.post_count {
        0 => String::new(),
        _ => {
            let post = snapshot.segments[parent.segment_ord].read_post(parent.doc_id + 1)?;
            fold(&extract_own_text(&post.body))
        }
    };
    let mut words = BTreeMap::<&str, TermOccurrences>::new();
    for word in split_content_words(&title, synonyms) {
        words.entry(word).or_default().is_in_title = true;
    }
    for word in split_content_words(&body[..body.floor_char_boundary(MAX_BODY_BYTES)], synonyms) {
        words.entry(word).or_default().body_count += 1;
    }

    let mut excluded_threads = Vec::from_iter(snapshot.get_repost_groups().iter_reposts(parent));
    excluded_threads.push(parent);
    let doc_count = snapshot.count_docs() as f32;
    let mut keywords = Vec::new();
    for (word, occurrences) in words {
        let doc_freq = count_other_docs(snapshot, word, &excluded_threads)?;
        // Smoothed, because a word of one or two documents is seldom a subject.
        let idf = (1.0 + doc_count / (doc_freq + 5) as f32).ln();
        let title_weight = if occurrences.is_in_title { TITLE_WEIGHT } else { 0.0 };
        let score = idf * (title_weight + (occurrences.body_count as f32).sqrt());
        keywords.push((doc_freq > 0, score, word));
    }
    keywords.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
    // A word that no other thread has can match only through a synonym, so it is a fallback.
    let shared_count = keywords.partition_point(|&(is_shared, ..)| is_shared);
    Ok(keywords
        .into_iter()
        .take(shared_count.clamp(1, MAX_KEYWORDS))
        .map(|(.., word)| word.to_owned())
        .collect())
}

/// Returns the Han words, vocabulary bigrams and Latin words of normalized `text`.
fn split_content_words<'a>(text: &'a str, synonyms: &SynonymMap) -> Vec<&'a str> {
    const OPERATORS: [&str; 3] = ["or", "and", "not"];
    let mut words = Vec::new();
    Segmenter::default().segment_text(text, |range| {
        let bigram = &text[range.start..text.ceil_char_boundary(range.end + 1)];
        match text[range.clone()].chars().count() {
            1 if bigram.len() > range.len() && synonyms.contains(bigram) => {
                words.push(bigram.trim_end())
            }
            1 => {}
            _ => words.push(&text[range]),
        }
    });
    let latin_words = split_unigrams(text).filter(|unigram| unigram.kind == UnigramKind::Letters);
    words.extend(latin_words.map(|unigram| &text[unigram.start..unigram.end]));
    words.retain(|word| {
        word.chars().count() > 1 && !is_sentence_stop_word(word) && !OPERATORS.contains(word)
    });
    words
}

/// Counts the documents that contain `word`. For a rare word, those of `excluded_threads` and
/// superseded ones are not counted.
fn count_other_docs(
    snapshot: &Snapshot,
    word: &str,
    excluded_threads: &[DocAddress],
) -> Result<usize> {
    const MAX_DECODED_POSTINGS: u32 = 128;
    let is_unigram = split_unigrams(word).count() == 1;
    let field = if is_unigram { IndexedField::Unigrams } else { IndexedField::Words };
    let mut doc_freq = 0;
    for (segment_ord, segment) in snapshot.segments.iter().enumerate() {
        let is_other = |&doc: &u32| {
            let parent = DocAddress { segment_ord, doc_id: segment.find_parent_doc(doc) };
            segment.is_live(doc) && !excluded_threads.contains(&parent)
        };
        doc_freq += match segment.get_term_info(field, word)? {
            None => 0,
            Some(term_info) if term_info.doc_freq > MAX_DECODED_POSTINGS => {
                term_info.doc_freq as usize
            }
            Some(term_info) => {
                segment.read_doc_ids(field, &term_info)?.into_iter().filter(is_other).count()
            }
        };
    }
    Ok(doc_freq)
}
