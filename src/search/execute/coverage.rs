//! Measures how much of a query a post's titles and its best passage cover.

use std::ops::Range;

/// Body matches within this many bytes of each other count as one passage.
const PASSAGE_BYTES: usize = 180;
/// A word that occurs less often than once in this many bytes of a body counts for less.
const BYTES_PER_OCCURRENCE: f32 = 300.0;
const MIN_BODY_STRENGTH: f32 = 0.4;
const MAX_BODY_STRENGTH: f32 = 0.9;
/// Multiplies the strength of a match outside the best passage.
const SCATTERED_FACTOR: f32 = 0.4;
/// Bounds the work on a post that repeats one word.
const MAX_BODY_OFFSETS: usize = 8;

/// The occurrences in one post of a query word, or of a substitute for some words.
pub(crate) struct MatchEvidence {
    word_indexes: Range<usize>,
    /// The fraction of each word that an occurrence covers.
    strength: f32,
    pub is_in_title: bool,
    /// At most [`MAX_BODY_OFFSETS`].
    body_offsets: Vec<usize>,
}

impl MatchEvidence {
    pub(crate) fn new(word_indexes: Range<usize>, strength: f32) -> MatchEvidence {
        MatchEvidence { word_indexes, strength, is_in_title: false, body_offsets: Vec::new() }
    }

    pub(crate) fn is_present(&self) -> bool {
        self.is_in_title || !self.body_offsets.is_empty()
    }

    /// Does not advance `matches` if a title matches, as the body then adds nothing.
    pub(crate) fn add_body_matches(&mut self, matches: impl Iterator<Item = Range<usize>>) {
        let max_count = if self.is_in_title { 0 } else { MAX_BODY_OFFSETS };
        for range in matches.take(max_count.saturating_sub(self.body_offsets.len())) {
            if !self.body_offsets.contains(&range.start) {
                self.body_offsets.push(range.start);
            }
        }
    }

    /// A word that occurs once in a long body is probably a passing mention.
    fn compute_body_strength(&self, body_bytes: usize) -> f32 {
        let density = BYTES_PER_OCCURRENCE * self.body_offsets.len() as f32 / body_bytes as f32;
        self.strength * density.sqrt().clamp(MIN_BODY_STRENGTH, MAX_BODY_STRENGTH)
    }
}

/// Returns the covered fraction of `word_weights`, from 0 to 1.
pub(crate) fn compute_coverage(
    word_weights: &[f32],
    evidence: &[MatchEvidence],
    body_bytes: usize,
) -> f32 {
    let raise = |strengths: &mut [f32], item: &MatchEvidence, strength: f32| {
        for current in &mut strengths[item.word_indexes.clone()] {
            *current = current.max(strength);
        }
    };
    let sum_weights = |strengths: &[f32]| -> f32 {
        strengths.iter().zip(word_weights).map(|(strength, weight)| strength * weight).sum()
    };
    let (mut base_strengths, mut occurrences) = (vec![0.0; word_weights.len()], Vec::new());
    for item in evidence {
        if item.is_in_title {
            raise(&mut base_strengths, item, item.strength);
        } else if !item.body_offsets.is_empty() {
            let strength = item.compute_body_strength(body_bytes);
            raise(&mut base_strengths, item, strength * SCATTERED_FACTOR);
            occurrences.extend(item.body_offsets.iter().map(|&offset| (offset, item, strength)));
        }
    }
    occurrences.sort_unstable_by_key(|&(offset, ..)| offset);
    let (mut covered_weight, mut strengths) = (sum_weights(&base_strengths), Vec::new());
    for (index, &(start, ..)) in occurrences.iter().enumerate() {
        strengths.clone_from(&base_strengths);
        let passage = occurrences[index..].iter();
        for &(_, item, strength) in passage.take_while(|item| item.0 < start + PASSAGE_BYTES) {
            raise(&mut strengths, item, strength);
        }
        covered_weight = covered_weight.max(sum_weights(&strengths));
    }
    covered_weight / word_weights.iter().sum::<f32>().max(f32::MIN_POSITIVE)
}

/// Returns the coverage at which a partial match has high confidence. It falls as the query grows,
/// because a long question has more words that its answer need not repeat.
pub(crate) fn compute_min_coverage(word_weights: &[f32], is_present: &[bool]) -> f32 {
    const SCALE: f32 = 1.1;
    const LOWER_LIMIT: f32 = 0.4;
    const UPPER_LIMIT: f32 = 0.75;
    const MISSING_RAREST_PENALTY: f32 = 0.05;
    // The inverse square root of the effective number of words.
    let concentration = word_weights.iter().map(|weight| weight * weight).sum::<f32>().sqrt()
        / word_weights.iter().sum::<f32>().max(f32::MIN_POSITIVE);
    let rarest = word_weights.iter().zip(is_present).max_by(|a, b| a.0.total_cmp(b.0));
    let has_rarest = rarest.is_some_and(|(_, &is_present)| is_present);
    (SCALE * concentration).clamp(LOWER_LIMIT, UPPER_LIMIT)
        + if has_rarest { 0.0 } else { MISSING_RAREST_PENALTY }
}
