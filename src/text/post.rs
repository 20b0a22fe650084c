//! The parts of a post's body: its author's own text, and quotations.

use std::borrow::Cow;

use super::markup::strip_markup;
use super::{fold, split_unigrams, truncate_chars};

const QUOTATION_CHARS: usize = 60;

fn is_attribution_line(line: &str) -> bool {
    let line = line.trim();
    line.starts_with('【') && line.ends_with('】') && line.contains("的大作中提到")
}

fn is_quoted(line: &str) -> bool {
    line.starts_with(": ") || line.trim_end() == ":"
}

/// Each line, and whether it belongs to a quotation.
fn classify_lines(body: &str) -> impl Iterator<Item = (&str, bool)> {
    let mut is_in_quotation = false;
    body.lines().map(move |line| {
        // The forum ends a long quotation with a line of dots.
        let is_ellipsis = line.len() > 5 && line.trim_end().bytes().all(|byte| byte == b'.');
        is_in_quotation =
            is_attribution_line(line) || is_quoted(line) || is_in_quotation && is_ellipsis;
        (line, is_in_quotation)
    })
}

/// Returns `body` without quotations and markup. A blank line replaces each quotation, so no exact
/// match spans it.
pub fn extract_own_text(body: &str) -> Cow<'_, str> {
    if !body.contains(':') && !body.contains("大作")
        || !classify_lines(body).any(|(_, quoted)| quoted)
    {
        return strip_markup(body);
    }
    let output_lines: Vec<_> =
        classify_lines(body).map(|(line, quoted)| if quoted { "" } else { line }).collect();
    strip_markup(&output_lines.join("\n")).trim().to_owned().into()
}

/// Truncates each quotation to its attribution line and the start of its first line.
pub fn shorten_quotations(body: &str) -> String {
    let mut output_lines: Vec<Cow<str>> = Vec::new();
    let mut quoted_line_count = 0;
    for (line, quoted) in classify_lines(body) {
        quoted_line_count =
            if quoted && !is_attribution_line(line) { quoted_line_count + 1 } else { 0 };
        match (quoted_line_count, output_lines.last_mut()) {
            (0, _) => output_lines.push(line.into()),
            (1, _) => output_lines.push(truncate_chars(line, QUOTATION_CHARS)),
            (_, Some(first)) if !first.ends_with('…') => first.to_mut().push('…'),
            _ => {}
        }
    }
    output_lines.join("\n")
}

/// Whether `own_text` has no content: a bump, a bookmark or only an emoticon.
pub fn is_filler(own_text: &str) -> bool {
    const FILLER_PHRASES: [&str; 27] = [
        "bd",
        "bdbd",
        "dd",
        "ddd",
        "up",
        "mark",
        "m",
        "cy",
        "re",
        "rt",
        "zt",
        "t",
        "顶",
        "帮顶",
        "顶顶",
        "顶一下",
        "顶起",
        "自顶",
        "帮",
        "同问",
        "蹲",
        "蹲蹲",
        "插眼",
        "沙发",
        "板凳",
        "前排",
        "谢谢分享",
    ];
    if own_text.len() > 48 {
        return false;
    }
    let folded = fold(own_text);
    if matches!(folded.as_str(), "+1" | "1") {
        return true;
    }
    let words = split_unigrams(&folded).map(|unigram| &folded[unigram.start..unigram.end]);
    let alphanumeric_text: String =
        words.filter(|word| word.starts_with(char::is_alphanumeric)).collect();
    let is_emoticon_tag = folded.starts_with("[em") && folded.ends_with(']');
    let is_repetition_of = |phrase: &&str| alphanumeric_text.split(*phrase).all(str::is_empty);
    alphanumeric_text.is_empty() || is_emoticon_tag || FILLER_PHRASES.iter().any(is_repetition_of)
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &str =
        "是的\n【 在 u1 (某) 的大作中提到: 】\n: 第一行\n: : 第二行\n...........\n还行 :)";

    #[test]
    fn own_text_excludes_quotations() {
        assert_eq!(fold(&extract_own_text(REPLY)), "是的 还行 :)");
        assert_eq!(extract_own_text(":) 时间: 8:30"), ":) 时间: 8:30");
    }

    #[test]
    fn shortens_quotations() {
        let expected = "是的\n【 在 u1 (某) 的大作中提到: 】\n: 第一行…\n还行 :)";
        assert_eq!(shorten_quotations(REPLY), expected);
    }

    #[test]
    fn distinguishes_filler_from_short_answers() {
        for text in ["bd", "BD！", "顶顶顶", "+1", "😂😂", "", "[ema4]", "帮顶~"] {
            assert!(is_filler(text), "{text}");
        }
        for text in ["有", "不能", "顶楼很热", "11", "bd是什么"] {
            assert!(!is_filler(text), "{text}");
        }
    }
}
