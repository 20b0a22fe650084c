//! Thread identifiers and URLs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{BoardName, PAGE_SIZE, ParseError, quote_input};
use crate::config::FORUM_URL;

/// A board, and the id of the thread's first post.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ThreadRef {
    pub board: BoardName,
    pub id: u64,
}

impl ThreadRef {
    pub fn url(&self) -> String {
        format!("{FORUM_URL}/article/{}/{}", self.board, self.id)
    }

    pub fn format_floor_url(&self, floor: u32) -> String {
        match floor {
            0 => self.url(),
            _ => format!("{}?p={}#a{floor}", self.url(), floor / PAGE_SIZE + 1),
        }
    }
}

impl fmt::Display for ThreadRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.board, self.id)
    }
}

/// A parsed thread URL, in any format of the forum's desktop and mobile sites.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadUrl {
    pub thread: ThreadRef,
    pub page: Option<u32>,
    pub floor: Option<u32>,
}

impl ThreadUrl {
    /// Parses a URL or `Board/id`. The latter is not in `from_str`, as `tcp/80` in a query is text.
    pub fn parse_reference(text: &str) -> Result<ThreadUrl, ParseError> {
        let path = text.trim().trim_start_matches("article/").trim_start_matches('/');
        let is_short_form = path.split_once('/').is_some_and(|(board, rest)| {
            !board.ends_with(".cn")
                && board.parse::<BoardName>().is_ok()
                && rest.starts_with(|c: char| c.is_ascii_digit())
        });
        if is_short_form { format!("/article/{path}").parse() } else { text.parse() }
    }
}

impl FromStr for ThreadUrl {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let build_error = |reason: &str| {
            let example = format!("{FORUM_URL}/article/Job/123");
            ParseError(format!(
                "{} {reason}; a thread's link looks like {example}",
                quote_input(text)
            ))
        };
        let url_text = text.trim().replacen("/#!", "/", 1).replace("%5F", "_").replace("%5f", "_");
        let url_text = match url_text {
            path if path.starts_with('/') => format!("{FORUM_URL}{path}"),
            schemeless if !schemeless.contains("://") => format!("https://{schemeless}"),
            absolute => absolute,
        };
        let url = Url::parse(&url_text).map_err(|_| build_error("is not a link"))?;
        if !matches!(url.scheme(), "http" | "https")
            || !matches!(url.host_str(), Some("bbs.byr.cn" | "bbs6.byr.cn" | "m.byr.cn"))
        {
            return Err(build_error("is not on the BYR forum"));
        }
        let parts: Vec<_> = url.path().split('/').filter(|part| !part.is_empty()).collect();
        let (["article", board, id] | ["n", "article", board, id]) = parts[..] else {
            return Err(build_error("does not name a thread"));
        };
        let id = id.parse().map_err(|_| build_error("has no thread id"))?;
        let page = url.query_pairs().find(|(name, _)| name == "p");
        Ok(ThreadUrl {
            thread: ThreadRef { board: board.parse()?, id },
            page: page.and_then(|(_, page)| page.parse().ok()).filter(|&page| page > 0),
            floor: url.fragment().and_then(|anchor| anchor.strip_prefix('a')?.parse().ok()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_all_thread_url_formats() {
        for text in [
            "https://bbs.byr.cn/article/ML_DM/7",
            "https://bbs.byr.cn/#!article/ml_dm/7",
            "http://bbs6.byr.cn/n/article/ML%5FDM/7/",
            " m.byr.cn/article/ML_DM/7 ",
            "/article/ML_DM/7",
        ] {
            assert_eq!(text.parse::<ThreadUrl>().unwrap().thread.to_string(), "ML_DM/7", "{text}");
        }
    }

    #[test]
    fn floor_url_round_trips() {
        let thread = ThreadRef { board: "Job".parse().unwrap(), id: 7 };
        let parsed: ThreadUrl = thread.format_floor_url(20).parse().unwrap();
        assert_eq!(parsed, ThreadUrl { thread, page: Some(3), floor: Some(20) });
    }

    #[test]
    fn rejects_non_thread_urls() {
        for text in [
            "https://example.com/article/Job/7",
            "https://bbs.byr.cn@example.com/article/Job/7",
            "https://bbs.byr.cn/article/../user/7",
            "https://bbs.byr.cn/board/Job",
            "https://bbs.byr.cn/article/Job/x",
        ] {
            assert!(text.parse::<ThreadUrl>().is_err(), "{text}");
        }
    }
}
