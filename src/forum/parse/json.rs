//! Lenient parsing of the forum's non-conforming JSON.

use std::fmt::Write;

use serde_json::Value;

use super::error_message;
use crate::forum::error::{Error, Result, build_parse_error};

pub(crate) fn parse_json(text: &str) -> Result<Value> {
    let text = text.trim_start_matches('\u{feff}');
    let value = serde_json::from_str(text).or_else(|_| serde_json::from_str(&repair_escapes(text)));
    value.map_err(|_| {
        error_message::parse_bare_error(text)
            .unwrap_or_else(|| build_parse_error("invalid or truncated JSON"))
    })
}

/// Escapes the backslashes and control characters that the forum's encoder leaves unescaped.
fn repair_escapes(text: &str) -> String {
    let mut repaired = String::with_capacity(text.len());
    let mut in_string = false;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c, chars.as_str().as_bytes()) {
            ('\\', [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..]) => {
                repaired.extend([c].into_iter().chain(chars.next()));
            }
            ('\\', [b'u', hex @ ..])
                if hex.get(..4).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)) =>
            {
                repaired.push(c);
            }
            ('\\', _) => repaired.push_str("\\\\"),
            _ if in_string && c < ' ' => drop(write!(repaired, "\\u{:04x}", c as u32)),
            _ => {
                in_string ^= c == '"';
                repaired.push(c);
            }
        }
    }
    repaired
}

/// Returns the `data` field of a response from a `/n/b/` endpoint.
pub(crate) fn parse_mobile_response(bytes: &[u8]) -> Result<Value> {
    let text = String::from_utf8_lossy(bytes);
    if text.trim_start().starts_with("sys exception") {
        return Err(Error::Unavailable("an exception on the server".into()));
    }
    let mut response = parse_json(&text)?;
    if response["success"] == true {
        return Ok(response["data"].take());
    }
    let forum_error = response["message"].as_str().and_then(error_message::find_error_in_message);
    Err(forum_error.unwrap_or_else(|| build_parse_error("a failure that is not known")))
}

/// Parses a count or id, which the forum encodes as either a number or a string.
pub(crate) fn parse_number<T: TryFrom<u64>>(value: &Value) -> Option<T> {
    value.as_u64().or_else(|| value.as_str()?.trim().parse().ok())?.try_into().ok()
}

/// Parses a name, which the forum encodes as a number if it is all digits.
pub(crate) fn parse_string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| Some(value.as_number()?.to_string()))
}

/// Returns `(page, total_pages)`.
pub(crate) fn parse_pagination(data: &Value) -> Result<(u32, u32)> {
    let pages = &data["pagination"];
    let parsed = parse_number::<u32>(&pages["current"]).zip(parse_number::<u32>(&pages["total"]));
    let (page, total) = parsed.ok_or_else(|| build_parse_error("no pagination"))?;
    Ok((page.max(1), total.max(page).max(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_unescaped_backslashes_and_controls() {
        let value = parse_json("{\n\"a\":\"好\\(^o^)/ \\\\ \\\" \\u597d \\user\t\"}").unwrap();
        assert_eq!(value["a"], "好\\(^o^)/ \\ \" 好 \\user\t");
    }
}
