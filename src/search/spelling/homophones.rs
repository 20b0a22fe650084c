//! Corrects characters that an input method replaced with homophones: 保妍 for 保研.
//!
//! Such a typo leaves a bigram that the index lacks, and usually a character that belongs to no word.
//! A real word of two characters is never changed: 期中 does not become 其中.

use std::ops::Range;

use anyhow::Result;

use super::lattice::Lattice;
use super::readings::get_homophones;
use super::{SpellingCorrector, SpellingReplacement, is_dictionary_word};
use crate::index::schema::IndexedField;
use crate::search::query::is_personal_name;
use crate::text::Segmenter;

const MAX_WORD_CHARS: usize = 4;
/// Words of this length seldom have homophones, and jieba's dictionary has misspellings of them
/// (图书管), so they are corrected even if it lists them.
const UNAMBIGUOUS_WORD_CHARS: usize = 3;
/// Function words and numerals, which correctly stand alone.
const STANDALONE_CHARS: &str = "的地得了着过吗呢吧啊呀么嘛哦啦是在有没不别和与或及但看用我你他她它这那哪谁啥咋\
    个些都也还就才又再很太更最要想能会可该去来到把被给让对从向比为上下里中后前好多少\
    零一二两三四五六七八九十百千万几";
/// The negative log probability of each replaced character.
const REPLACEMENT_COST: f32 = 3.0;

/// A run of Han characters, split into words.
struct SegmentedRun {
    chars: Vec<char>,
    /// For each offset in `0..=chars.len()`, whether a word starts or ends there.
    is_boundary: Vec<bool>,
    is_replaceable: Vec<bool>,
}

struct Candidate {
    /// In characters.
    range: Range<usize>,
    text: String,
    score: f32,
}

impl SpellingCorrector<'_> {
    /// Returns the replacements for `run`, which consists of Han characters.
    pub(super) fn correct_homophones(&self, run: &str) -> Result<Vec<SpellingReplacement>> {
        let offsets: Vec<_> =
            run.char_indices().map(|(offset, _)| offset).chain([run.len()]).collect();
        let count_bigram = |window: &[usize]| {
            self.count_docs_if_rare(IndexedField::Ngrams, &run[window[0]..window[2]])
        };
        let bigram_counts: Vec<_> = offsets.windows(3).map(count_bigram).collect::<Result<_>>()?;
        if bigram_counts.iter().all(Option::is_none) {
            return Ok(Vec::new());
        }
        let segmented = self.segment_run(run, &offsets);
        let mut candidates = Vec::new();
        for start in (0..bigram_counts.len()).filter(|&start| segmented.is_boundary[start]) {
            candidates.extend(self.list_candidates(&segmented, start, &bigram_counts)?);
        }
        candidates
            .sort_by(|a, b| b.range.len().cmp(&a.range.len()).then(b.score.total_cmp(&a.score)));
        let mut replacements: Vec<SpellingReplacement> = Vec::new();
        for Candidate { range, text, .. } in candidates {
            let range = offsets[range.start]..offsets[range.end];
            let overlaps = |other: &SpellingReplacement| {
                other.range.start < range.end && range.start < other.range.end
            };
            if !replacements.iter().any(overlaps) {
                replacements.push(SpellingReplacement { range, candidates: vec![text] });
            }
        }
        Ok(replacements)
    }

    fn segment_run(&self, run: &str, offsets: &[usize]) -> SegmentedRun {
        let chars: Vec<_> = run.chars().collect();
        let mut is_boundary = vec![true; offsets.len()];
        let mut is_replaceable: Vec<_> =
            chars.iter().map(|&c| !STANDALONE_CHARS.contains(c)).collect();
        // A bigram is looked up only once it has a candidate, as loading jieba's dictionary is slow.
        if chars.len() > 2 {
            Segmenter::default().segment_text(run, |word| {
                let [start, end] = [word.start, word.end]
                    .map(|target| offsets.partition_point(|&offset| offset < target));
                is_boundary[start + 1..end].fill(false);
                if end - start > 1 && ![end - start, chars.len()].contains(&UNAMBIGUOUS_WORD_CHARS)
                {
                    is_replaceable[start..end].fill(false);
                }
            });
        }
        for start in 0..chars.len() {
            for end in start + 2..=chars.len().min(start + MAX_WORD_CHARS) {
                if self.synonyms.contains(&run[offsets[start]..offsets[end]]) {
                    is_replaceable[start..end].fill(false);
                }
            }
        }
        SegmentedRun { chars, is_boundary, is_replaceable }
    }

    /// Lists the words that could replace the characters of `run` from `start`.
    fn list_candidates(
        &self,
        run: &SegmentedRun,
        start: usize,
        bigram_counts: &[Option<u64>],
    ) -> Result<Vec<Candidate>> {
        let chars = &run.chars;
        // Returns an upper bound on the frequency of `start..end`, if that range may be a typo.
        let count_suspect = |end: usize| {
            let is_function_bigram =
                end - start == 2 && chars[start..end].iter().any(|&c| STANDALONE_CHARS.contains(c));
            let is_suspect = run.is_boundary[end]
                && run.is_replaceable[start..end].contains(&true)
                && !is_function_bigram;
            bigram_counts[start..end - 1].iter().flatten().min().copied().filter(|_| is_suspect)
        };
        let mut ends = start + 2..=chars.len().min(start + MAX_WORD_CHARS);
        let Some(last_end) = ends.rfind(|&end| count_suspect(end).is_some()) else {
            return Ok(Vec::new());
        };
        let mut lattice = Lattice::new();
        for (position, index) in (start..last_end).enumerate() {
            let typed = [(chars[index], 0.0)];
            let edges =
                if run.is_replaceable[index] { get_homophones(chars[index]) } else { &typed };
            lattice.add_edges(position, position + 1, edges);
        }

        let is_name = is_personal_name(&String::from_iter(chars), self.synonyms);
        let mut candidates = Vec::new();
        for word in self.find_words(&lattice)? {
            let range = start..start + word.end;
            if !count_suspect(range.end).is_some_and(|count| word.is_frequent_relative_to(count)) {
                continue;
            }
            let typed = &chars[range.clone()];
            let replaced_count = word.text.chars().zip(typed).filter(|(a, b)| a != *b).count();
            let is_whole_run = range.len() == chars.len();
            // Any two adjacent characters may be indexed as a word, so weaker evidence needs a
            // word from a dictionary.
            let is_plausible = match (replaced_count, is_whole_run, is_name) {
                (1, true, false) => {
                    word.cost == 0.0 && word.doc_freq > 1 || self.is_known_word(&word.text)
                }
                (1, true, true) | (1, false, false) | (2, true, false) => {
                    self.is_known_word(&word.text)
                }
                _ => false,
            };
            // A full name is not corrected to that of another person.
            let is_other_name =
                is_name && chars.len() > 2 && is_personal_name(&word.text, self.synonyms);
            if is_plausible
                && !is_other_name
                && (typed.len() == UNAMBIGUOUS_WORD_CHARS
                    || !is_dictionary_word(&String::from_iter(typed)))
            {
                let score = self.score_word(&word) - REPLACEMENT_COST * replaced_count as f32;
                candidates.push(Candidate { range, text: word.text, score });
            }
        }
        Ok(candidates)
    }
}
