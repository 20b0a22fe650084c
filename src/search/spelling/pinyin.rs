//! Converts toneless pinyin to the most probable sequence of indexed words: `baoyan` to 保研.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::Result;

use super::SpellingCorrector;
use super::lattice::{Lattice, MAX_POSITION};
use super::readings::{MAX_SYLLABLE_BYTES, get_syllable_chars};
use crate::index::schema::IndexedField;

/// A shorter Latin word is more probably an abbreviation.
const MIN_LETTERS: usize = 4;
const MAX_CANDIDATES: usize = 4;
/// A candidate's log probability is at most this far below the best one's.
const MAX_SCORE_GAP: f32 = 5.0;
/// Single characters that may stand between words. The index has no word frequencies for them.
const PARTICLES: [(&str, &str); 12] = [
    ("de", "的"),
    ("le", "了"),
    ("ma", "吗"),
    ("ne", "呢"),
    ("he", "和"),
    ("bu", "不"),
    ("wo", "我"),
    ("qu", "去"),
    ("zai", "在"),
    ("shi", "是"),
    ("you", "有"),
    ("hao", "好"),
];
/// The log probability of a particle.
const PARTICLE_SCORE: f32 = -6.0;

/// Whether `word`, which must be valid pinyin, is also English.
pub(crate) fn is_english_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let lines = include_str!("../../../data/english-words.txt").lines();
        lines.filter(|line| !line.starts_with('#')).flat_map(|line| line.split(' ')).collect()
    });
    WORDS.contains(word)
}

/// A cheap necessary condition for a syllable, which avoids building the table of readings.
pub(crate) fn is_syllable_candidate(word: &str) -> bool {
    let is_vowel = |c| "aeiouv".contains(c);
    let rest = word.trim_start_matches(|c: char| c.is_ascii_lowercase() && !is_vowel(c));
    let ending = rest.trim_start_matches(is_vowel);
    !rest.is_empty() && matches!(ending, "" | "n" | "ng" | "r")
}

/// Iterates over the end offset of each syllable that starts at `start`, with its letters. An
/// apostrophe or a space after a syllable is skipped.
fn iter_syllables(letters: &str, start: usize) -> impl Iterator<Item = (usize, &str)> {
    let ends = start + 1..=letters.len().min(start + MAX_SYLLABLE_BYTES);
    ends.filter(move |&end| !get_syllable_chars(&letters[start..end]).is_empty()).map(move |end| {
        (end + usize::from(letters[end..].starts_with(['\'', ' '])), &letters[start..end])
    })
}

/// Returns, for each offset, whether the rest of `letters` is a sequence of syllables.
fn mark_valid_suffixes(letters: &str) -> Vec<bool> {
    let mut is_valid = vec![true; letters.len() + 1];
    for start in (0..letters.len()).rev() {
        is_valid[start] = iter_syllables(letters, start).any(|(end, _)| is_valid[end]);
    }
    is_valid
}

impl SpellingCorrector<'_> {
    /// Returns the conversions of ASCII `letters`, the most probable first. There are none if it
    /// is English, is not pinyin, or is common in the index as typed.
    pub(super) fn convert_pinyin(&self, letters: &str) -> Result<Vec<String>> {
        let joined = letters.replace(['\'', ' '], "");
        if joined.len() < MIN_LETTERS
            || letters.len() > MAX_POSITION
            || self.synonyms.contains(letters)
        {
            return Ok(Vec::new());
        }
        let counts = (
            self.count_docs_if_rare(IndexedField::Unigrams, &joined)?,
            // The term of two Latin words in a row; see `format_spaced_bigram`.
            self.count_docs_if_rare(IndexedField::Ngrams, &format!("{joined} "))?,
        );
        let (Some(joined_count), Some(spaced_count)) = counts else { return Ok(Vec::new()) };
        let is_valid = mark_valid_suffixes(letters);
        if !is_valid[0]
            || !get_syllable_chars(letters).is_empty()
            || letters.split(' ').all(is_english_word)
        {
            return Ok(Vec::new());
        }

        // Viterbi search: the best conversions of each prefix, with their log probabilities.
        let mut paths: Vec<Vec<(f32, String)>> = vec![Vec::new(); letters.len() + 1];
        paths[0].push((0.0, String::new()));
        for start in 0..letters.len() {
            let best_path = paths[start].iter().max_by(|a, b| a.0.total_cmp(&b.0)).cloned();
            let Some((score, prefix)) = best_path.filter(|_| is_valid[start]) else { continue };
            for word in self.find_words(&build_lattice(&letters[start..], &is_valid[start..]))? {
                if word.is_frequent_relative_to(joined_count + spaced_count) {
                    let path = (score + self.score_word(&word), format!("{prefix}{}", word.text));
                    paths[start + word.end].push(path);
                }
            }
            for (end, syllable) in iter_syllables(letters, start) {
                if let Some((_, particle)) =
                    PARTICLES.iter().find(|(reading, _)| *reading == syllable)
                {
                    paths[end].push((score + PARTICLE_SCORE, format!("{prefix}{particle}")));
                }
            }
        }
        let mut conversions = paths.pop().unwrap_or_default();
        let is_particle = |c| PARTICLES.iter().any(|(_, particle)| particle.contains(c));
        conversions.retain(|(_, text)| !text.chars().all(is_particle));
        conversions.sort_by(|a, b| b.0.total_cmp(&a.0));
        let min_score = conversions.first().map_or(0.0, |(score, _)| score - MAX_SCORE_GAP);
        let probable = conversions.into_iter().take_while(|(score, _)| *score >= min_score);
        Ok(probable.take(MAX_CANDIDATES).map(|(_, text)| text).collect())
    }
}

/// Builds the lattice of every division of `letters` into syllables.
fn build_lattice(letters: &str, is_valid_suffix: &[bool]) -> Lattice {
    let mut lattice = Lattice::new();
    for start in 0..letters.len() {
        for (end, syllable) in
            iter_syllables(letters, start).filter(|&(end, _)| is_valid_suffix[end])
        {
            lattice.add_edges(start, end, get_syllable_chars(syllable));
        }
    }
    lattice
}
