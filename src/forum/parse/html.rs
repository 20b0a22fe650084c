//! Parses the desktop site's malformed HTML with bounded cost.

use scraper::{ElementRef, Html};

use super::error_message;
use crate::forum::error::{Error, Result, build_parse_error};

/// A selector that is compiled once.
macro_rules! css {
    ($selector:literal) => {{
        static COMPILED: std::sync::LazyLock<scraper::Selector> = std::sync::LazyLock::new(|| {
            scraper::Selector::parse($selector).expect("a valid selector")
        });
        &*COMPILED
    }};
}
pub(super) use css;

/// Limit on the sum of all tags' depths. A page of ten long posts costs about 50,000.
const MAX_PARSE_COST: usize = 2_000_000;
const MAX_TAG_BYTES: usize = 8192;
const VOID_ELEMENTS: [&str; 8] = ["br", "img", "input", "hr", "link", "meta", "embed", "param"];

pub(crate) fn parse_html(html: &str) -> Result<Html> {
    if !is_within_bounds(&html.to_ascii_lowercase()) {
        return Err(build_parse_error("its markup is nested too deeply"));
    }
    Ok(Html::parse_fragment(html))
}

/// Checks an upper bound on parse cost in one pass. HTML5 parsing is proportional to tag count
/// times depth, in time and possibly memory, and quadratic in one tag's attribute count.
fn is_within_bounds(mut rest: &str) -> bool {
    let mut open_elements: Vec<&str> = Vec::new();
    let mut cost = 0;
    while let Some((_, tag)) = rest.split_once('<') {
        let closing_tag = tag.strip_prefix('/');
        let body = closing_tag.unwrap_or(tag);
        if !body.starts_with(|c: char| c.is_ascii_alphabetic()) {
            let comment = tag.strip_prefix('!').filter(|text| text.starts_with("--"));
            rest =
                comment.map_or(tag, |text| text.split_once("-->").map_or("", |(_, after)| after));
            continue;
        }
        let length = find_tag_end(body);
        let name = body[..length].split([' ', '\t', '\n', '\r', '/']).next().unwrap_or_default();
        rest = &body[length..];
        if closing_tag.is_some() {
            // The forum leaves some `<a>` elements unclosed.
            let match_depth =
                open_elements.iter().rev().take(2).position(|open_name| *open_name == name);
            if let Some(depth) =
                match_depth.filter(|&depth| depth == 0 || open_elements.last() == Some(&"a"))
            {
                open_elements.truncate(open_elements.len() - 1 - depth);
            }
        } else if name == "script" || name == "style" {
            rest = rest.split_once(&format!("</{name}")).map_or("", |(_, after)| after);
        } else if !VOID_ELEMENTS.contains(&name) {
            open_elements.push(name);
        }
        cost += 1 + open_elements.len();
        if cost > MAX_PARSE_COST || length > MAX_TAG_BYTES {
            return false;
        }
    }
    true
}

/// Returns the offset of the first `>` in `tag` outside quoted attribute values.
fn find_tag_end(tag: &str) -> usize {
    let (mut quote, mut previous) = (None, 0);
    let end = tag.bytes().position(|byte| {
        match quote {
            Some(open_quote) if byte == open_quote => quote = None,
            None if previous == b'=' && matches!(byte, b'"' | b'\'') => quote = Some(byte),
            _ => {}
        }
        previous = if byte.is_ascii_whitespace() { previous } else { byte };
        quote.is_none() && byte == b'>'
    });
    end.unwrap_or(tag.len())
}

pub(crate) fn extract_text(element: ElementRef) -> String {
    element.text().collect()
}

pub(crate) fn parse_number(element: ElementRef) -> Option<u32> {
    extract_text(element).trim().parse().ok()
}

/// Returns the forum's error message on `page`, or else a parse error naming `element_name`.
pub(crate) fn diagnose_missing_element(page: &Html, element_name: &str) -> Error {
    let root = page.root_element();
    let error_box_text: String = root.select(css!("div.error li")).map(extract_text).collect();
    let is_visible = |name: &str| name != "script" && name != "style";
    let visible_elements =
        root.descendent_elements().filter(|element| is_visible(element.value().name()));
    let page_text: String = visible_elements
        .flat_map(|element| element.children())
        .filter_map(|node| Some(&**node.value().as_text()?))
        .collect();
    let forum_error = if error_box_text.is_empty() {
        error_message::parse_bare_error(&page_text)
    } else {
        error_message::find_error_in_message(&error_box_text)
    };
    forum_error.unwrap_or_else(|| match error_box_text.is_empty() {
        true => build_parse_error(format!("a page with no {element_name}")),
        false => build_parse_error("an error message that is not known"),
    })
}

/// Fails unless `end_tag` follows the last `start_tag`. The HTML parser hides such truncation.
pub(crate) fn require_closing_tag(html: &str, start_tag: &str, end_tag: &str) -> Result<()> {
    let is_closed = html.rsplit_once(start_tag).is_some_and(|(_, after)| after.contains(end_tag));
    if is_closed { Ok(()) } else { Err(build_truncation_error()) }
}

pub(crate) fn build_truncation_error() -> Error {
    build_parse_error("the page is cut short")
}

pub(crate) struct PagerInfo {
    pub page: u32,
    pub total_pages: u32,
    /// Posts or threads on all pages.
    pub total_items: u32,
}

/// Parses the pager after the posts or rows. Its presence proves that they are not truncated.
pub(crate) fn parse_trailing_pager(html: &str, page: &Html) -> Result<PagerInfo> {
    let parts = page.root_element().select(css!("div.a-wrap, table.board-list, li.page-pre"));
    let last = parts
        .last()
        .filter(|last| last.value().name() == "li")
        .ok_or_else(build_truncation_error)?;
    let pager = last.parent().and_then(ElementRef::wrap).ok_or_else(build_truncation_error)?;
    require_closing_tag(html, "page-main\"", "</ol>")?;
    let parse_pager = || {
        Some(PagerInfo {
            page: parse_number(pager.select(css!("li.page-select")).next()?)
                .filter(|&page| page > 0)?,
            total_pages: pager.select(css!("ol.page-main li")).filter_map(parse_number).max()?,
            total_items: parse_number(last.select(css!("i")).next()?)?,
        })
    };
    parse_pager().ok_or_else(|| build_parse_error("a pager without its numbers"))
}
