//! The end of a post: the `--` delimiter, the signature, and the forum's source and edit lines.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// What the forum writes about a post's origin. An author's `※ 来源：学生处` does not match.
static FOOTER: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"※ ?(来源|修改|转载|转寄)[^※]*?\[FROM[^\]]*\]?",
        // The two halves of a footer that was wrapped or truncated.
        r"※ (来源|修改):·[^※]*",
        r"\[FROM: [0-9A-Fa-f.:]+\*\]",
        // The header of a forwarded mail.
        r"^[: ]*来  ?源: [0-9A-Fa-f]+([.:]+[0-9A-Fa-f*]+){3,} *$",
    ];
    Regex::new(&patterns.join("|")).expect("a valid pattern")
});

pub(crate) fn is_delimiter(line: &str) -> bool {
    line.trim_end() == "--"
}

/// Returns the index of the delimiter that ends the author's text, if the rest is to be dropped.
///
/// In an edited post, the text after the last delimiter is usually an update, so it is kept.
pub(crate) fn find_signature(lines: &[&str]) -> Option<usize> {
    let index = lines.iter().rposition(|line| is_delimiter(line))?;
    let trailer = &lines[index + 1..];
    // Footers above the delimiter were pasted from another post, unless there is none below it.
    let own_lines = if contains_footer(trailer, "※") { trailer } else { lines };
    let has_text = |line: &&str| strip_footers(line).is_some_and(|text| !text.trim().is_empty());
    let has_update = contains_footer(own_lines, "※ 修改") && trailer.iter().any(has_text);
    (!has_update).then_some(index)
}

/// Whether an unquoted line has a footer that starts with `prefix`.
fn contains_footer(lines: &[&str], prefix: &str) -> bool {
    (lines.iter().filter(|line| !line.starts_with(": ")))
        .flat_map(|line| FOOTER.find_iter(line))
        .any(|footer| footer.as_str().starts_with(prefix))
}

/// Removes the footers from `line`. Returns `None` if that leaves only a quotation's prefix.
pub(crate) fn strip_footers(line: &str) -> Option<Cow<'_, str>> {
    // Most lines have no footer, and this is much faster than the pattern.
    if !["※", "[FROM", "源: "].iter().any(|marker| line.contains(marker)) {
        return Some(line.into());
    }
    let text = FOOTER.replace_all(line, "");
    (text.len() == line.len() || !text.trim_matches([':', ' ']).is_empty()).then_some(text)
}
