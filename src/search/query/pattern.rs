//! A string to match in text, with the index terms that approximate it.

use std::ops::Range;
use std::sync::OnceLock;

use crate::index::schema::{IndexedField, MAX_TERM_BYTES};
use crate::text::{
    UnigramKind, find_matches_ignoring_spacing, find_term, for_each_bigram, format_spaced_bigram,
    is_han, split_trigrams, split_unigrams,
};

pub(crate) type IndexTerm = (IndexedField, String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PatternKind {
    Literal,
    /// A literal that the segmenter indexed as a word. Only the index can check that.
    WholeWord,
    /// Letters inside a longer Latin word.
    Infix,
    /// The text with at least one optional separator. It complements `Literal`.
    Respaced,
    /// Another spelling or a synonym: any spacing, and a whole word if it is an ambiguous bigram.
    Variant,
}

#[derive(Debug)]
pub(crate) struct Pattern {
    /// Normalized. For `Respaced` and `Variant`, it has no optional separators.
    pub text: String,
    pub title_only: bool,
    kind: PatternKind,
    /// Lazy, because a search often ends before the tier that needs this pattern.
    term_groups: OnceLock<Vec<Vec<IndexTerm>>>,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        (self.kind, self.title_only, &self.text) == (other.kind, other.title_only, &other.text)
    }
}

/// Whether `text` often occurs across a word boundary: 学一 in 同学一起, 学6 in 大学6级.
pub(crate) fn is_ambiguous_bigram(text: &str) -> bool {
    let Some(rest) = text.strip_prefix(is_han) else { return false };
    rest.strip_prefix(is_han) == Some("")
        || (1..=2).contains(&rest.len()) && rest.bytes().all(|byte| byte.is_ascii_digit())
}

impl Pattern {
    pub(crate) fn new(kind: PatternKind, text: &str, title_only: bool) -> Pattern {
        let is_literal = kind == PatternKind::WholeWord && !is_ambiguous_bigram(text);
        let kind = if is_literal { PatternKind::Literal } else { kind };
        Pattern { text: text.to_owned(), title_only, kind, term_groups: OnceLock::new() }
    }

    /// Returns an `Infix` pattern if `text` is a Latin word of at least three letters.
    pub(crate) fn from_infix(text: &str) -> Option<Pattern> {
        let is_word = split_unigrams(text).all(|unigram| unigram.kind == UnigramKind::Letters)
            && text.ends_with(char::is_alphabetic)
            && split_trigrams(text).next().is_some();
        is_word.then(|| Pattern::new(PatternKind::Infix, text, false))
    }

    /// The approximation in conjunctive normal form: a matching document has a term of each group.
    pub(crate) fn get_term_groups(&self) -> &[Vec<IndexTerm>] {
        self.term_groups.get_or_init(|| {
            let text = self.text.as_str();
            let word = || (IndexedField::Words, text.to_owned());
            let spaced_word = || {
                let (left, right) = text.split_at(text.ceil_char_boundary(1));
                (IndexedField::Words, format!("{left} {right}"))
            };
            match self.kind {
                PatternKind::Literal => build_literal_groups(text),
                PatternKind::WholeWord => vec![vec![word()]],
                PatternKind::Infix => split_trigrams(text)
                    .map(|gram| vec![(IndexedField::Ngrams, gram.to_owned())])
                    .collect(),
                PatternKind::Variant if is_ambiguous_bigram(text) => {
                    vec![vec![word(), spaced_word()]]
                }
                // `保 研` is a respacing, but the `沙 河` of `长沙 河南` is not.
                PatternKind::Respaced if is_ambiguous_bigram(text) && text.ends_with(is_han) => {
                    vec![vec![spaced_word()]]
                }
                PatternKind::Variant => build_respaced_groups(text),
                PatternKind::Respaced => {
                    let mut groups = build_respaced_groups(text);
                    let spaced = groups.iter().flatten().filter(|(_, term)| term.contains(' '));
                    groups.push(spaced.cloned().collect());
                    groups
                }
            }
        })
    }

    /// Returns the field whose postings for `text` are the whole approximation, if there is one.
    pub(crate) fn get_single_field(&self) -> Option<IndexedField> {
        let [group] = self.get_term_groups() else { return None };
        let [(field, term)] = &group[..] else { return None };
        (*term == self.text && term.len() < MAX_TERM_BYTES && !term.contains(' ')).then_some(*field)
    }

    /// Returns a pattern that needs no verification, and whose matches are a subset of this one's.
    pub(crate) fn to_sufficient(&self) -> Option<Pattern> {
        let with_kind = |kind| Pattern { kind, ..Pattern::new(kind, &self.text, self.title_only) };
        let is_word = self.kind != PatternKind::Respaced && self.text.chars().all(is_han);
        let candidates = [Some(self.kind), is_word.then_some(PatternKind::WholeWord)];
        candidates.into_iter().flatten().map(with_kind).find(|it| !it.needs_verification())
    }

    /// Returns the `WholeWord` form of a literal that can match across a word boundary.
    pub(crate) fn to_whole_word(&self) -> Option<Pattern> {
        (self.kind == PatternKind::Literal && is_ambiguous_bigram(&self.text))
            .then(|| Pattern::new(PatternKind::WholeWord, &self.text, self.title_only))
    }

    /// Whether the approximation can have false positives.
    pub(crate) fn needs_verification(&self) -> bool {
        // A number may be part of a decimal number.
        let is_digit = |c: char| c.is_ascii_digit();
        self.get_single_field().is_none()
            || self.text.starts_with(is_digit)
            || self.text.ends_with(is_digit)
    }

    /// Finds the matches in normalized `text`.
    pub(crate) fn find_matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> {
        let (mut literal, mut respaced, mut infix) = (None, None, None);
        match self.kind {
            PatternKind::Literal | PatternKind::WholeWord => {
                literal = Some(find_term(text, &self.text))
            }
            PatternKind::Respaced | PatternKind::Variant => {
                respaced = Some(find_matches_ignoring_spacing(text, &self.text));
            }
            PatternKind::Infix => infix = Some(text.match_indices(&self.text)),
        }
        let infix = infix.into_iter().flatten().map(|(start, infix)| start..start + infix.len());
        literal.into_iter().flatten().chain(respaced.into_iter().flatten()).chain(infix)
    }
}

/// Every bigram of `text`, and the unigrams that no bigram contains verbatim.
fn build_literal_groups(text: &str) -> Vec<Vec<IndexTerm>> {
    let (mut groups, mut covered_ranges) = (Vec::new(), Vec::new());
    for_each_bigram(text, |bigram, range| {
        groups.push(vec![(IndexedField::Ngrams, bigram.to_owned())]);
        covered_ranges.extend((*bigram == text[range.clone()]).then_some(range));
    });
    for unigram in split_unigrams(text) {
        if !covered_ranges.iter().any(|range| range.contains(&unigram.start)) {
            groups
                .push(vec![(IndexedField::Unigrams, text[unigram.start..unigram.end].to_owned())]);
        }
    }
    groups
}

/// For each adjacent pair of unigrams: their bigram, their spaced bigram, or a split of either one.
fn build_respaced_groups(text: &str) -> Vec<Vec<IndexTerm>> {
    let unigrams: Vec<_> = split_unigrams(text).collect();
    let mut groups = Vec::new();
    for (index, unigram) in unigrams.iter().enumerate() {
        let left = &text[unigram.start..unigram.end];
        let mut group: Vec<_> = list_split_terms(left).collect();
        if let Some(next) = unigrams.get(index + 1).filter(|next| next.start == unigram.end) {
            let right = &text[next.start..next.end];
            let mut spaced_bigram = String::new();
            format_spaced_bigram(left, right, &mut spaced_bigram);
            group.extend([
                (IndexedField::Ngrams, [left, right].concat()),
                (IndexedField::Ngrams, spaced_bigram),
            ]);
            group.extend(list_split_terms(right));
        } else if index > 0 && unigrams[index - 1].end == unigram.start {
            continue;
        } else {
            group.push((IndexedField::Unigrams, left.to_owned()));
        }
        groups.push(group);
    }
    groups
}

/// If a Latin word is written in several parts, the first two parts form one of these bigrams.
fn list_split_terms(unigram: &str) -> impl Iterator<Item = IndexTerm> {
    let ends = unigram.char_indices().map(|(offset, c)| offset + c.len_utf8());
    let is_word = unigram.chars().all(char::is_alphabetic);
    ends.skip(1).take(if is_word { MAX_TERM_BYTES } else { 0 }).map(|end| {
        let (left, right) = unigram[..end].split_at(unigram.ceil_char_boundary(1));
        let mut bigram = String::new();
        format_spaced_bigram(left, right, &mut bigram);
        (IndexedField::Ngrams, bigram)
    })
}
