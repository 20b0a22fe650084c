//! Unigrams, the tokens that a match may not split, and the definition of an exact match.

use std::ops::Range;

use icu_properties::CodePointSetData;
use icu_properties::props::Emoji;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnigramKind {
    /// One character of an unspaced script, or one emoji.
    Character,
    /// A run of letters. A single letter includes a following `++` or `#`.
    Letters,
    Digits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unigram {
    pub start: usize,
    pub end: usize,
    pub kind: UnigramKind,
}

pub fn is_han(c: char) -> bool {
    matches!(c, '\u{4E00}'..='\u{9FFF}' | '\u{3400}'..='\u{4DBF}' | '〇' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{3FFFF}')
}

/// The kind of unigram that contains `c`; `None` for whitespace and punctuation.
#[inline]
pub fn classify_char(c: char) -> Option<UnigramKind> {
    match c {
        '\u{4E00}'..='\u{9FFF}' | '\u{2600}'..='\u{27BF}' | '\u{1F300}'..='\u{1FAFF}' => {
            Some(UnigramKind::Character)
        }
        '0'..='9' => Some(UnigramKind::Digits),
        '\u{2190}'..='\u{2BFF}' | '\u{1F000}'.. if CodePointSetData::new::<Emoji>().contains(c) => {
            Some(UnigramKind::Character)
        }
        _ if !c.is_alphanumeric() => None,
        ..'\u{2E80}' => Some(UnigramKind::Letters),
        _ => Some(UnigramKind::Character),
    }
}

/// Tokenizes normalized `text`, skipping whitespace and punctuation.
pub fn split_unigrams(text: &str) -> impl Iterator<Item = Unigram> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let (start, first, kind) = text[offset..]
            .char_indices()
            .find_map(|(index, c)| Some((offset + index, c, classify_char(c)?)))?;
        offset = start + first.len_utf8();
        if kind != UnigramKind::Character {
            let rest = &text[offset..];
            offset += match rest.find(|c| classify_char(c) != Some(kind)).unwrap_or(rest.len()) {
                0 if kind == UnigramKind::Letters && rest.starts_with("++") => 2,
                0 if kind == UnigramKind::Letters && rest.starts_with('#') => 1,
                run_length => run_length,
            };
        }
        Some(Unigram { start, end: offset, kind })
    })
}

fn is_inside_unigram(text: &str, offset: usize) -> bool {
    let (before, after) = text.split_at(offset);
    let ends_in_single_letter = |text: &str| {
        let mut kinds = text.chars().rev().map(classify_char);
        kinds.next() == Some(Some(UnigramKind::Letters))
            && kinds.next() != Some(Some(UnigramKind::Letters))
    };
    // Most matches are bounded by Han characters, which end every unigram.
    if after.is_empty() || after.starts_with(is_han) {
        return false;
    }
    let previous_kind = before.chars().next_back().and_then(classify_char);
    let is_inside_run = previous_kind.is_some_and(|kind| kind != UnigramKind::Character)
        && after.chars().next().and_then(classify_char) == previous_kind;
    is_inside_run
        || (after.starts_with("++") || after.starts_with('#')) && ends_in_single_letter(before)
        || after.starts_with('+') && before.strip_suffix('+').is_some_and(ends_in_single_letter)
}

/// If a decimal point is at `offset`, returns the text before the number. The dots of a date, a
/// version (`3.8.10`) or a list item (`1.2027届`, `1.27届`) are not decimal points.
fn strip_decimal(text: &str, offset: usize) -> Option<&str> {
    if text.as_bytes().get(offset) != Some(&b'.') {
        return None;
    }
    let (before, after) = (&text[..offset], &text[offset + 1..]);
    let is_digit = |c: char| c.is_ascii_digit();
    let (prefix, suffix) = (before.trim_end_matches(is_digit), after.trim_start_matches(is_digit));
    let is_decimal = (1..=3).contains(&(before.len() - prefix.len()))
        && (1..=2).contains(&(after.len() - suffix.len()))
        && !prefix.strip_suffix('.').is_some_and(|rest| rest.ends_with(is_digit))
        && !suffix.strip_prefix('.').is_some_and(|rest| rest.starts_with(is_digit))
        && !suffix.trim_start().starts_with('届')
        && !is_list_marker(text, prefix.len()..offset);
    is_decimal.then_some(prefix)
}

/// Whether the digits in `range`, which a dot follows, number a list item as in `1.3个月 2.包住`:
/// a nearby marker has an adjacent number while none has theirs.
fn is_list_marker(text: &str, range: Range<usize>) -> bool {
    const WINDOW_BYTES: usize = 300;
    let Ok(number) = text[range.clone()].parse::<u32>() else { return false };
    let window_start = text.floor_char_boundary(range.start.saturating_sub(WINDOW_BYTES));
    let window_end = text.floor_char_boundary(range.end + WINDOW_BYTES);
    let (before, after) = (&text[window_start..range.start], &text[range.end..window_end]);
    let has_marker = |window: &str, number: u32| {
        window.match_indices(&format!("{number}.")).any(|(start, marker)| {
            !window[..start].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '.')
                && window[start + marker.len()..].starts_with(|c: char| !c.is_ascii_digit())
        })
    };
    // `1.5k` and `2.5万` are amounts wherever they stand.
    let unit = after[1..].trim_start_matches(|c: char| c.is_ascii_digit());
    number > 0
        && !unit.starts_with(['k', 'w', '千', '万'])
        && (has_marker(after, number + 1) || has_marker(before, number - 1))
        && !has_marker(before, number)
        && !has_marker(after, number)
}

/// Whether `range` splits neither a unigram nor a decimal number. `python3` still matches in
/// `python3.8`.
pub(super) fn is_token_aligned(text: &str, range: &Range<usize>) -> bool {
    let is_version = |prefix: &str| prefix.ends_with(|c: char| c.is_ascii_alphabetic());
    !is_inside_unigram(text, range.start)
        && !is_inside_unigram(text, range.end)
        && strip_decimal(text, range.start.wrapping_sub(1)).is_none()
        && strip_decimal(text, range.end).is_none_or(is_version)
}

/// Finds the non-overlapping matches that start with `prefix`. `match_at` receives the offset of
/// each occurrence of `prefix`, and returns the end of the match.
pub(super) fn find_aligned_matches(
    text: &str,
    prefix: &str,
    match_at: impl Fn(usize) -> Option<usize>,
) -> impl Iterator<Item = Range<usize>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        loop {
            let rest = text.as_bytes().get(offset..).filter(|_| !prefix.is_empty())?;
            let start = offset + memchr::memmem::find(rest, prefix.as_bytes())?;
            let range = match_at(start).map(|end| start..end);
            if let Some(range) = range.filter(|range| is_token_aligned(text, range)) {
                offset = range.end;
                return Some(range);
            }
            // No match starts inside this unigram, so skipping it keeps the scan linear.
            let starts_unigram = text[start..].starts_with(|c| classify_char(c).is_some());
            let unigram = starts_unigram.then(|| split_unigrams(&text[start..]).next()).flatten();
            offset = start + unigram.map_or(1, |unigram| unigram.end);
        }
    })
}

/// Finds the exact matches of `term` in `text`, left to right. Both are normalized.
pub fn find_term(text: &str, term: &str) -> impl Iterator<Item = Range<usize>> {
    find_aligned_matches(text, term, |start| Some(start + term.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_at_script_changes() {
        let text = "用rtx4090写c++11,c# ab#🍟⭐→";
        let tokens: Vec<_> =
            split_unigrams(text).map(|unigram| &text[unigram.start..unigram.end]).collect();
        assert_eq!(tokens, ["用", "rtx", "4090", "写", "c++", "11", "c#", "ab", "🍟", "⭐"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::util::build_proptest_config(2000))]

        #[test]
        fn matcher_and_tokenizer_agree_on_boundaries(text in "[ac1+#学 ]{1,8}") {
            for (offset, _) in text.char_indices() {
                let expected = split_unigrams(&text)
                    .any(|unigram| unigram.start < offset && offset < unigram.end);
                assert_eq!(is_inside_unigram(&text, offset), expected, "{text:?} at {offset}");
            }
        }
    }

    #[test]
    fn match_does_not_split_decimal_number() {
        for (term, text, expected) in [
            ("8k", "月租1.8k", false),
            ("1", "月租1.8k", false),
            ("1.8k", "月租1.8k", true),
            ("python3", "python3.12", true),
            ("2025", "2025.3", true),
            ("3.12", "3.12.1", true),
            ("26届", "1.26届毕业", true),
            ("3个月", "要求:1.3个月以上2.每周到岗", true),
            ("4天", "1.在校生 2.4天每周", true),
            ("3个月", "平均1.3个月", false),
            ("5小时", "1.通勤1.5小时 2.包住", false),
            ("5k", "1.朝南,月租2.5k", false),
            ("985", "2.985院校", true),
        ] {
            assert_eq!(find_term(text, term).next().is_some(), expected, "{term} in {text}");
        }
    }
}
