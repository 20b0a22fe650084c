//! Bigrams: the index terms that record what is adjacent, as the index has no positions.

use std::ops::Range;

use super::unigrams::{Unigram, UnigramKind, classify_char, split_unigrams};

/// Characters that join the parts of a Latin name: `wi-fi`, `node.js`, `tcp/ip`.
pub(super) const CONNECTORS: [char; 5] = ['-', '.', '_', '/', '\''];
/// Marks that are indexed with the unigram that follows them.
const OPENING_MARKS: [char; 12] =
    ['《', '〈', '【', '〔', '『', '[', '<', '#', '\'', '‘', '+', '*'];

/// Writes the bigram of two unigrams that a space or a connector separates. For two runs of letters
/// the space goes last, so that `nodejs` finds `node.js` without knowing the split point.
pub fn format_spaced_bigram(left: &str, right: &str, bigram: &mut String) {
    let is_letters =
        |unigram: &str| unigram.starts_with(|c| classify_char(c) == Some(UnigramKind::Letters));
    bigram.clear();
    match is_letters(left) && is_letters(right) {
        true => bigram.extend([left, right, " "]),
        false => bigram.extend([left, " ", right]),
    }
}

/// Calls `emit` with each bigram of normalized `text` and its source range. A bigram is two
/// adjacent unigrams, two spaced ones, or a unigram with a wrapping mark (`《三`, `python.`).
#[inline]
pub fn for_each_bigram(text: &str, mut emit: impl FnMut(&str, Range<usize>)) {
    let mut buffer = String::new();
    let mut previous: Option<Unigram> = None;
    for next in split_unigrams(text).map(Some).chain([None]) {
        let gap_start = previous.map_or(0, |left| left.end);
        let gap = &text[gap_start..next.map_or(text.len(), |right| right.start)];
        if let (Some(left), Some(right)) = (previous, next) {
            let is_latin = ![left.kind, right.kind].contains(&UnigramKind::Character);
            if gap.is_empty() {
                emit(&text[left.start..right.end], left.start..right.end);
                previous = next;
                continue;
            } else if gap == " " || is_latin && gap.strip_prefix(CONNECTORS) == Some("") {
                let (left_text, right_text) =
                    (&text[left.start..left.end], &text[right.start..right.end]);
                format_spaced_bigram(left_text, right_text, &mut buffer);
                emit(&buffer, left.start..right.end);
            }
        }
        if let Some(left) = previous
            && (gap.starts_with('*') || gap.starts_with('.') && left.kind == UnigramKind::Letters)
        {
            emit(&text[left.start..=left.end], left.start..left.end + 1);
        }
        if let (Some(rest), Some(right)) = (gap.strip_suffix(OPENING_MARKS), next) {
            let range = gap_start + rest.len()..right.end;
            emit(&text[range.clone()], range);
        }
        previous = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emits_adjacent_spaced_and_marked_bigrams() {
        let mut bigrams = Vec::new();
        for_each_bigram("《三体》,我 的vue.js-3", |bigram, _| {
            bigrams.push(bigram.to_owned())
        });
        assert_eq!(bigrams, ["《三", "三体", "我 的", "的vue", "vuejs ", "vue.", "js 3"]);
    }
}
