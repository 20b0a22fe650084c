//! Parsers from response bytes to values, with no I/O. `fetched_at` is the request's start time.
//!
//! A parser succeeds if the expected structure is present. It searches for the forum's error
//! messages only otherwise, because posts may quote them.

mod account;
mod attachment;
mod boards;
mod error_message;
mod feed;
mod footer;
mod html;
mod json;
mod list;
mod post;
mod thread;
mod time;

use std::borrow::Cow;

use super::error::{Result, build_parse_error};
use crate::model::{BoardName, Provenance, Source, Thread, ThreadRef, ThreadUrl, Timestamp, Title};
use crate::text::{decode_emoji, sanitize_text};

pub use account::{parse_login_response, parse_session_response};
pub use boards::{BoardListEntry, parse_board_list, parse_board_tree, parse_section_page};
pub use error_message::parse_rate_limit_error;
pub use feed::{parse_board_feed, parse_top_ten_feed};
pub use list::{parse_desktop_list, parse_home_page, parse_mobile_list};
pub use thread::{parse_desktop_thread, parse_mobile_thread};

/// The placeholder author of a thread whose first post was deleted.
const FIRST_POST_DELETED: &str = "原帖已删除";

/// Decodes lossily as GB18030. The forum declares GBK or GB2312, and truncates mid-character.
fn decode_gbk(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::GB18030.decode_without_bom_handling(bytes).0
}

/// Strips partial characters, ANSI escape sequences and control characters from `text`.
fn clean_text(text: &str) -> String {
    let text = text.replace('\u{fffd}', "").replace('\u{a0}', " ");
    let mut parts = text.split("\x1b[");
    let mut stripped = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let code = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        stripped += code.trim_prefix(|c: char| c.is_ascii_alphabetic());
    }
    sanitize_text(&decode_emoji(&stripped)).into_owned()
}

fn sanitize_line(text: &str) -> String {
    clean_text(text).replace(['\n', '\t'], " ").trim().to_owned()
}

/// Sanitizes a possibly truncated title, and strips a trailing partial emoji tag.
fn clean_truncated_title(text: &str) -> String {
    const EMOJI_TAG_PREFIX: &str = "[bbsemoji";
    let mut title = sanitize_line(text);
    if let Some(offset) = title.rfind('[') {
        let is_at_length_limit = encoding_rs::GB18030.encode(text).0.len() >= 58;
        let is_partial_tag = match title[offset..].strip_prefix(EMOJI_TAG_PREFIX) {
            Some(units) => units.bytes().all(|byte| byte.is_ascii_digit() || byte == b','),
            None => is_at_length_limit && EMOJI_TAG_PREFIX.starts_with(&title[offset..]),
        };
        if is_partial_tag {
            title.truncate(title[..offset].trim_end().len());
        }
    }
    title
}

/// Strips `Re: `: if the first post was deleted, the forum uses the first reply's title.
fn strip_reply_prefix(title: &str) -> &str {
    title.trim_prefix("Re: ")
}

fn parse_user_id(text: &str) -> Option<String> {
    Some(sanitize_line(text)).filter(|id| !id.is_empty() && id != FIRST_POST_DELETED)
}

/// Builds a thread with `title` and its provenance, last seen at `fetched_at`.
fn build_fetched_thread(
    key: ThreadRef,
    title: &str,
    source: Source,
    fetched_at: Timestamp,
) -> Thread {
    let mut thread = Thread::new(key);
    thread.metadata.last_seen_at = Some(fetched_at);
    if !title.is_empty() {
        thread.metadata.titles.push(Title {
            text: title.into(),
            provenance: Provenance { source, fetched_at: Some(fetched_at) },
        });
    }
    thread
}

/// Parses the thread in `link`. The host is ignored, as the link is never followed.
fn parse_thread_link(link: &str) -> Result<ThreadRef> {
    let link = link.find("/article/").and_then(|offset| link[offset..].parse::<ThreadUrl>().ok());
    Ok(link.ok_or_else(|| build_parse_error("a link that names no thread"))?.thread)
}

/// Returns the `returned` name for its letter case. Fails if it is not the `requested` board.
fn resolve_board_name(requested: &BoardName, returned: Option<&str>) -> Result<BoardName> {
    match returned.and_then(|name| name.parse::<BoardName>().ok()) {
        Some(returned) if returned == *requested => Ok(returned),
        Some(_) => Err(build_parse_error("it is of another board")),
        None => Ok(requested.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strips_partial_character_or_tag_from_title() {
        assert_eq!(clean_truncated_title("薯条[bbsemoji55356,57183]好\u{fffd}"), "薯条🍟好");
        assert_eq!(clean_truncated_title("薯条 [bbsemoji55356,5"), "薯条");
        assert_eq!(clean_truncated_title(&format!("{}[bbse", "长".repeat(27))), "长".repeat(27));
        assert_eq!(clean_truncated_title("数组 a[b"), "数组 a[b");
    }
}
