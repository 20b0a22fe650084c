//! Optional spacing: `AI产品` and `AI 产品`, `nodejs` and `Node.js`.

use std::borrow::Cow;
use std::ops::Range;

use super::numerals::is_chinese_numeral;
use crate::text::bigrams::CONNECTORS;
use crate::text::unigrams::{UnigramKind, classify_char, find_aligned_matches};

/// Whether `separator` is optional between `left` and `right`. It never is between two digits.
fn is_optional_separator(left: char, separator: char, right: char) -> bool {
    use UnigramKind::{Character, Digits};
    if separator != ' ' && !CONNECTORS.contains(&separator) {
        return false;
    }
    match (classify_char(left), classify_char(right)) {
        (Some(Digits), Some(Digits)) | (_, None) => false,
        // The suffix of `c++` or `c#`.
        (None, _) => separator == ' ' && matches!(left, '+' | '#'),
        (Some(Character), _) | (_, Some(Character)) => separator == ' ',
        _ => true,
    }
}

/// Removes the optional separators from normalized `term`.
pub fn remove_spacing(term: &str) -> Cow<'_, str> {
    if !term.contains(|c| c == ' ' || CONNECTORS.contains(&c)) {
        return term.into();
    }
    let chars: Vec<char> = term.chars().collect();
    let is_optional = |index: usize| {
        matches!(chars.get(index.saturating_sub(1)..index + 2), Some(&[left, separator, right])
            if is_optional_separator(left, separator, right))
    };
    (0..chars.len()).filter(|&index| !is_optional(index)).map(|index| chars[index]).collect()
}

/// Finds `term`, a result of [`remove_spacing`], with any optional separators in normalized `text`.
/// A match does not split a Chinese number: `三个月` is not found in `十三个月`.
pub fn find_matches_ignoring_spacing(text: &str, term: &str) -> impl Iterator<Item = Range<usize>> {
    let match_at = move |start: usize| {
        let mut text_chars = text[start..].chars();
        let mut previous = text_chars.next()?;
        for expected in term.chars().skip(1) {
            let mut actual = text_chars.next()?;
            if actual != expected && is_optional_separator(previous, actual, expected) {
                actual = text_chars.next()?;
            }
            previous = (actual == expected).then_some(actual)?;
        }
        let end = text.len() - text_chars.as_str().len();
        let splits_number = |offset: usize| {
            text[..offset].ends_with(is_chinese_numeral)
                && text[offset..].starts_with(is_chinese_numeral)
        };
        (!splits_number(start) && !splits_number(end)).then_some(end)
    };
    find_aligned_matches(text, &term[..term.ceil_char_boundary(1)], match_at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_across_optional_separators_only() {
        for (term, text, expected) in [
            ("ai产品", "做 ai 产 品经理", Some("ai 产 品")),
            ("aspnetcore", "用asp.net core写", Some("asp.net core")),
            ("gpt-4", "gpt 4o", Some("gpt 4")),
            ("c++ 开发", "c++开发", Some("c++开发")),
            ("38", "3 8, 3.8", None),
            ("vuejs", "vue.json", None),
            ("沙河", "长沙-河南", None),
            ("三天", "十三天", None),
        ] {
            let term = remove_spacing(term);
            let matched =
                find_matches_ignoring_spacing(text, &term).next().map(|range| &text[range]);
            assert_eq!(matched, expected, "{term} in {text}");
        }
    }
}
