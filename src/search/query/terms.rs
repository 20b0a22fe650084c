//! Builds terms from a lexer word: splits at inner punctuation and strips wrapping marks.

use super::syntax_tree::{Expression, Term};
use crate::text::{UnigramKind, classify_char, fold, for_each_bigram, is_han, split_unigrams};

const OPENING_BRACKETS: &str = "《〈【〔〖『［[";
const CLOSING_BRACKETS: &str = "》〉】〕〗』］]";
/// These separate terms only beside a Han character, so `tcp/ip` and `8:30` are one term.
const HAN_SEPARATORS: &str = "/／:：…—~～";
/// Stripped from both ends of a normalized term, as brackets are.
const WRAPPING_MARKS: &str = "<>{}'‘’`*#~_-.—·";

/// Returns `None` if `phrase` has no unigram.
pub(crate) fn parse_phrase(phrase: &str, title_only: bool) -> Option<Expression> {
    let text = fold(phrase);
    split_unigrams(&text).next()?;
    let raw_text = phrase.to_owned();
    Some(Expression::Term(Term { raw_text, text, is_quoted: true, title_only, ..Term::default() }))
}

/// Returns `None` if `word` has no unigram.
pub(crate) fn parse_word(word: &str, title_only: bool) -> Option<Expression> {
    let parse_parts = |parts: Vec<&str>| {
        parts.into_iter().filter_map(|part| parse_term(part, title_only)).collect()
    };
    if word.contains("://") {
        parse_term(word, title_only)
    } else if let Some((left, right)) = split_unspaced_disjunction(word) {
        Expression::from_disjuncts(parse_parts(vec![left, right]))
    } else {
        Expression::from_conjuncts(parse_parts(split_word(word)))
    }
}

/// Splits `北京或上海` or `考研or工作`. Longer operands are parts of a sentence, whose scope is
/// unknown.
fn split_unspaced_disjunction(word: &str) -> Option<(&str, &str)> {
    let is_han_word =
        |text: &str| (2..=3).contains(&text.chars().count()) && text.chars().all(is_han);
    let is_latin_word = |text: &str| text.is_ascii() && split_unigrams(text).next().is_some();
    ["或者", "或", "or", "OR"].into_iter().find_map(|operator| {
        let (left, right) = word.split_once(operator)?;
        let is_operand = |text| is_han_word(text) || !operator.is_ascii() && is_latin_word(text);
        // 或许, 或是 and 或多或少 are words.
        let is_compound = right.starts_with(['许', '者', '是', '多']);
        (is_operand(left) && is_operand(right) && !is_compound).then_some((left, right))
    })
}

/// Splits outside brackets, and at `+` and `HAN_SEPARATORS`. Brackets stay with their content.
fn split_word(word: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (offset, c) in word.char_indices() {
        let end = offset + c.len_utf8();
        let (before, after) = (&word[start..offset], &word[end..]);
        let is_subscript = c == '[' && before.ends_with(|c: char| c.is_ascii_alphanumeric());
        let is_separator = matches!(c, '+' | '＋') && is_plus_separator(before, after)
            || HAN_SEPARATORS.contains(c)
                && (before.ends_with(is_han) || after.starts_with(is_han));
        let (part_end, next_start) = if is_separator {
            (offset, end)
        } else if OPENING_BRACKETS.contains(c) && !is_subscript {
            (offset, offset)
        } else if CLOSING_BRACKETS.contains(c) {
            (end, end)
        } else {
            continue;
        };
        parts.push(&word[start..part_end]);
        start = next_start;
    }
    parts.push(&word[start..]);
    parts
}

/// Whether a `+` joins two terms (`考研+数学`, `c+++java`), unlike in `c++`, `A+学科` or `2+2`.
fn is_plus_separator(before: &str, after: &str) -> bool {
    let before = fold(before);
    let left = split_unigrams(&before).last().filter(|left| left.end == before.len());
    match (left, after.chars().next().and_then(classify_char)) {
        (Some(left), Some(right_kind)) => match left.kind {
            UnigramKind::Character => true,
            UnigramKind::Letters => left.end - left.start > 1,
            UnigramKind::Digits => right_kind != UnigramKind::Digits,
        },
        _ => false,
    }
}

fn parse_term(raw_text: &str, title_only: bool) -> Option<Expression> {
    let marked_text = fold(raw_text);
    let first = split_unigrams(&marked_text).next()?;
    let last = split_unigrams(&marked_text).last()?;
    let is_mark = |c| {
        [WRAPPING_MARKS, OPENING_BRACKETS, CLOSING_BRACKETS].iter().any(|marks| marks.contains(c))
    };
    let prefix = &marked_text[..first.start];
    // The dot of `.NET` is part of the name.
    let is_dotted_name =
        first.kind == UnigramKind::Letters && prefix.ends_with('.') && !prefix.ends_with("..");
    let kept_prefix = prefix.trim_start_matches(|c| c == '+' || is_mark(c));
    let start = first.start - kept_prefix.len().max(is_dotted_name.into());
    let end = last.end + marked_text[last.end..].trim_end_matches(is_mark).len();
    let text = marked_text[start..end].to_owned();
    // Ranking by a mark that has no bigram would scan the stored text of every match.
    let has_indexed_mark = count_bigrams(&marked_text) > count_bigrams(&text);
    Some(Expression::Term(Term {
        raw_text: raw_text.to_owned(),
        text,
        marked_text: has_indexed_mark.then_some(marked_text),
        title_only,
        ..Term::default()
    }))
}

fn count_bigrams(text: &str) -> usize {
    let mut count = 0;
    for_each_bigram(text, |_, _| count += 1);
    count
}
