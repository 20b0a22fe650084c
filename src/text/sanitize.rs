//! Sanitizes, truncates and decodes forum text for display.

use std::borrow::Cow;

fn is_control_or_bidi(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
        || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Removes control and bidirectional override characters, except line feeds and tabs.
pub fn sanitize_text(text: &str) -> Cow<'_, str> {
    if text.contains(is_control_or_bidi) {
        text.replace(is_control_or_bidi, "").into()
    } else {
        text.into()
    }
}

/// Escapes the control and bidirectional override characters that serde leaves in `json`.
pub fn sanitize_json(json: String) -> String {
    if !json.contains(is_control_or_bidi) {
        return json;
    }
    let escape = |c| if is_control_or_bidi(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    json.chars().map(escape).collect()
}

/// Returns at most `max_chars` characters, ending in `…` if `text` was truncated.
pub fn truncate_chars(text: &str, max_chars: usize) -> Cow<'_, str> {
    let mut offsets =
        text.char_indices().map(|(offset, _)| offset).skip(max_chars.saturating_sub(1));
    match (offsets.next(), offsets.next()) {
        _ if max_chars == 0 => "".into(),
        (Some(last), Some(_)) => format!("{}…", &text[..last]).into(),
        _ => text.into(),
    }
}

/// Decodes the forum's `[bbsemoji55357,56877]`: decimal UTF-16 units.
pub fn decode_emoji(text: &str) -> String {
    const TAG_PREFIX: &str = "[bbsemoji";
    let decode = |part: &str| {
        let (units, rest) = part.split_once(']')?;
        let units: Option<Vec<u16>> = units.split(',').map(|unit| unit.parse().ok()).collect();
        Some(String::from_utf16(&units?).ok()? + rest)
    };
    let mut parts = text.split(TAG_PREFIX);
    let mut decoded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        decoded += &decode(part).unwrap_or_else(|| format!("{TAG_PREFIX}{part}"));
    }
    decoded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_control_characters() {
        assert_eq!(sanitize_text("a\x1b[2J\u{9b}\u{202E}b\r\n"), "a[2Jb\n");
    }

    #[test]
    fn truncates_by_characters() {
        assert_eq!(
            [
                truncate_chars("学六宿舍", 4),
                truncate_chars("学六宿舍", 3),
                truncate_chars("学六", 0)
            ],
            ["学六宿舍", "学六…", ""]
        );
    }

    #[test]
    fn decodes_only_complete_emoji_tags() {
        assert_eq!(decode_emoji("a[bbsemoji55356,57183]b[bbsemoji5535"), "a🍟b[bbsemoji5535");
    }
}
