//! Normalization of width, case, accents, traditional characters, radicals, invisible characters,
//! markup, whitespace and hard line wraps.

use std::ops::Range;
use std::sync::LazyLock;

use hanconv::RawDictionary;
use icu_properties::CodePointSetData;
use icu_properties::props::{DefaultIgnorableCodePoint, Radical};
use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;

use super::is_han;
use super::markup::split_at_markup;

const COMMON_HAN: Range<u32> = 0x4E00..0xA000;

/// Maps each character without context, so that normalization preserves substrings.
struct HanSimplifier {
    common: Vec<char>,
    rare: FxHashMap<char, char>,
}

static SIMPLIFIER: LazyLock<HanSimplifier> = LazyLock::new(|| {
    let pairs = RawDictionary::TSCharacters.iter();
    let map: FxHashMap<char, char> =
        pairs.filter_map(|(from, to)| from.chars().next().zip(to.chars().next())).collect();
    // Twice, because the table holds the chain 薴 → 苧 → 苎.
    let simplify_once = |c: char| map.get(&c).copied().unwrap_or(c);
    let mut common: Vec<char> = COMMON_HAN.filter_map(char::from_u32).collect();
    let mut rare = FxHashMap::default();
    for &from in map.keys() {
        match common.get_mut((from as u32).wrapping_sub(COMMON_HAN.start) as usize) {
            Some(slot) => *slot = simplify_once(simplify_once(from)),
            None => drop(rare.insert(from, simplify_once(simplify_once(from)))),
        }
    }
    HanSimplifier { common, rare }
});

impl HanSimplifier {
    fn simplify_common(&self, c: char) -> Option<char> {
        self.common.get((c as u32).wrapping_sub(COMMON_HAN.start) as usize).copied()
    }

    fn simplify_char(&self, c: char) -> char {
        self.simplify_common(c).or_else(|| self.rare.get(&c).copied()).unwrap_or(c)
    }
}

/// Whitespace that has been read but not yet emitted.
#[derive(Clone, Copy, PartialEq)]
enum PendingWhitespace {
    None,
    LineBreak,
    Space,
}

/// Calls `emit` with each folded character and the offset of the character that it came from.
#[inline]
fn for_each_folded(text: &str, mut emit: impl FnMut(char, usize)) {
    let simplifier = &*SIMPLIFIER;
    let (mut pending, mut pending_offset, mut previous) = (PendingWhitespace::None, 0, None);
    let mut push = |c: char, offset: usize| {
        if c <= ' ' {
            if c != '\r' {
                let is_first = pending == PendingWhitespace::None;
                pending_offset = if is_first { offset } else { pending_offset };
                pending = if is_first && c == '\n' {
                    PendingWhitespace::LineBreak
                } else {
                    PendingWhitespace::Space
                };
            }
            return;
        }
        if pending != PendingWhitespace::None {
            // Chinese wraps at any character, so a single line break beside it is removed.
            let is_separator =
                |before| pending == PendingWhitespace::Space || !(is_han(before) || is_han(c));
            if previous.is_some_and(is_separator) {
                emit(' ', pending_offset);
            }
            pending = PendingWhitespace::None;
        }
        previous = Some(c);
        emit(c, offset);
    };
    for range in split_at_markup(text) {
        for (index, c) in text[range.clone()].char_indices() {
            let offset = range.start + index;
            let fast_path = match c {
                '\0'..='\x7F' => Some(c.to_ascii_lowercase()),
                '、' | '。' | '〈'..='】' | '‘'..='”' | '—' | '·' => Some(c),
                '\u{3000}' | '\u{A0}' => Some(' '),
                '！'..='～' => char::from_u32(c as u32 - 0xFEE0).map(|c| c.to_ascii_lowercase()),
                // These ligatures would expand a post elevenfold.
                '\u{FDFA}' | '\u{FDFB}' => Some(c),
                _ => simplifier.simplify_common(c),
            };
            match fast_path {
                Some(folded) => push(folded, offset),
                None => fold_rare_char(c).for_each(|part| {
                    push(
                        if part.is_whitespace() { ' ' } else { simplifier.simplify_char(part) },
                        offset,
                    );
                }),
            }
        }
    }
}

fn is_accent(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36F}')
}

/// NFKC and lower case, without accents and invisible characters. A radical that has no
/// decomposition becomes the ideograph that it is confusable with.
fn fold_rare_char(c: char) -> impl Iterator<Item = char> {
    let is_visible = |c: &char| !CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(*c);
    let replace_radical = |c: char| match CodePointSetData::new::<Radical>().contains(c) {
        true => unicode_security::skeleton(c.encode_utf8(&mut [0; 4])).next().unwrap_or(c),
        false => c,
    };
    let decomposed = std::iter::once(c).filter(is_visible).nfkd().flat_map(char::to_lowercase);
    decomposed.filter(|&c| !is_accent(c)).map(replace_radical).nfc()
}

pub fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    fold_into(text, &mut folded);
    folded
}

/// Overwrites `folded`, so that a loop can reuse one buffer.
pub fn fold_into(text: &str, folded: &mut String) {
    folded.clear();
    for_each_folded(text, |c, _| folded.push(c));
}

/// Normalized text with an offset map to the original.
pub struct NormalizedText<'a> {
    pub original: &'a str,
    pub text: String,
    /// Pairs of (normalized, original) offsets, after which both advance equally.
    anchors: Vec<(usize, usize)>,
}

impl<'a> NormalizedText<'a> {
    pub fn new(original: &'a str) -> NormalizedText<'a> {
        let mut text = String::with_capacity(original.len());
        let mut anchors = vec![(0, 0)];
        let mut shift = 0;
        for_each_folded(original, |c, offset| {
            if offset.wrapping_sub(text.len()) != shift {
                shift = offset.wrapping_sub(text.len());
                anchors.push((text.len(), offset));
            }
            text.push(c);
        });
        NormalizedText { original, text, anchors }
    }

    /// Maps a non-empty `range` of `text` to the corresponding range of `original`.
    pub fn map_range(&self, range: Range<usize>) -> Range<usize> {
        let map_offset = |position: usize| {
            let (folded, original) =
                self.anchors[self.anchors.partition_point(|&(folded, _)| folded <= position) - 1];
            original + (position - folded)
        };
        let last = map_offset(self.text.floor_char_boundary(range.end - 1));
        let rest = &self.original[self.original.ceil_char_boundary(last + 1)..];
        map_offset(range.start)..self.original.len() - rest.trim_start_matches(is_accent).len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folds_width_case_and_traditional_characters() {
        assert_eq!(fold(" ＧＰＡ３．８\u{3000}\t實驗室 薴 ① É "), "gpa3.8 实验室 苎 1 e");
        assert_eq!(
            fold("⻢⾞ 考\u{2062}研 re\u{301}sumé が한 [u]下[/u]划"),
            "马车 考研 resume が한 下划"
        );
    }

    #[test]
    fn removes_only_single_line_breaks_beside_han() {
        assert_eq!(fold("宿\r\n舍 学\n6 a\nb 沙\n\n河"), "宿舍 学6 a b 沙 河");
    }

    #[test]
    fn maps_ranges_to_original_text() {
        let original = "ＧＰＡ ㍿ 實\n驗室ok";
        let folded = NormalizedText::new(original);
        for (term, expected) in [("gpa", "ＧＰＡ"), ("式会", "㍿"), ("实验", "實\n驗"), ("k", "k")]
        {
            let offset = folded.text.find(term).unwrap();
            assert_eq!(&original[folded.map_range(offset..offset + term.len())], expected);
        }
    }
}
