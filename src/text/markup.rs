//! Formatting codes that are not text: ANSI escape sequences and UBB tags.

use std::borrow::Cow;
use std::ops::Range;

/// `url`, `img` and `email` are omitted because their arguments are searchable.
const TAG_NAMES: [&str; 14] = [
    "b", "i", "u", "color", "size", "face", "font", "move", "fly", "glow", "shadow", "code", "md",
    "upload",
];
const MAX_CODE_BYTES: usize = 48;

/// Returns the length of the control sequence `ESC [ parameters letter` that starts `bytes`.
fn parse_escape_sequence(bytes: &[u8]) -> Option<usize> {
    let rest = bytes.strip_prefix(b"\x1b[")?;
    let index = rest.iter().position(|byte| !(b'0'..=b'?').contains(byte))?;
    rest[index].is_ascii_alphabetic().then_some(index + 3)
}

/// Parses the tag that starts `bytes` into its index in `TAG_NAMES`, whether it closes, and its
/// length.
fn parse_tag(bytes: &[u8]) -> Option<(usize, bool, usize)> {
    let content = &bytes.strip_prefix(b"[")?[..memchr::memchr(b']', bytes)? - 1];
    let name = content.strip_prefix(b"/").unwrap_or(content).split(|&byte| byte == b'=').next()?;
    let index = TAG_NAMES.iter().position(|tag| tag.as_bytes().eq_ignore_ascii_case(name))?;
    Some((index, content.starts_with(b"/"), content.len() + 2))
}

/// Returns the ranges of the markup in `text`, in order. An opening tag counts only if it is closed
/// later, so the `[i]` of `a[i]` is text.
pub(super) fn find_markup(text: &str) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let mut is_closed = [false; TAG_NAMES.len()];
    for start in memchr::memrchr2_iter(b'[', 0x1b, text.as_bytes()) {
        let limit = ranges.last().map_or(text.len(), |next| next.start);
        let bytes = &text.as_bytes()[start..limit.min(start + MAX_CODE_BYTES)];
        let length = parse_escape_sequence(bytes).or_else(|| {
            let (index, is_closing, length) = parse_tag(bytes)?;
            is_closed[index] |= is_closing;
            is_closed[index].then_some(length)
        });
        ranges.extend(length.map(|length| start..start + length));
    }
    ranges.reverse();
    ranges
}

/// Returns the ranges of `text` between its markup.
pub(super) fn split_at_markup(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let markup = find_markup(text).into_iter().chain(std::iter::once(text.len()..text.len()));
    markup.map(move |code| std::mem::replace(&mut start, code.end)..code.start)
}

pub(super) fn strip_markup(text: &str) -> Cow<'_, str> {
    match find_markup(text).is_empty() {
        true => text.into(),
        false => split_at_markup(text).map(|range| &text[range]).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strips_escape_sequences_and_closed_tags() {
        assert_eq!(strip_markup("\x1b[0;31m红\x1b[m[B]字[/b][size=4]大[/size]"), "红字大");
        assert_eq!(strip_markup("a[i] [实习] [] [b"), "a[i] [实习] [] [b");
    }
}
