//! Extracts a post's body, stripping its header, signature, IP addresses and nicknames.

use std::collections::HashSet;

use scraper::{ElementRef, Node};

use super::attachment::{Attachment, is_size_label};
use super::{clean_text, footer, html, parse_user_id, sanitize_line, time};
use crate::forum::Result;
use crate::model::{Post, PostTime};

const BLOCK_ELEMENTS: [&str; 6] = ["div", "p", "pre", "li", "tr", "blockquote"];

#[derive(Default)]
pub(crate) struct PostContent {
    pub author: Option<String>,
    /// The full title; titles in lists and page headings may be truncated.
    pub title: Option<String>,
    pub posted_at: Option<PostTime>,
    /// The author's text, then the attachments' file names, one on each line.
    pub body: String,
    pub attachments: Vec<String>,
}

impl PostContent {
    /// Parses a post from a desktop page or a feed.
    pub(crate) fn parse_with_header(element: ElementRef) -> PostContent {
        let (text, attachments) = extract_text_and_attachments(element);
        let mut lines = text.trim_start().lines().peekable();
        // Only the first three lines are the header: a body may contain pasted headers.
        let mut next_header_field = |names: &[&str]| {
            let line = lines.next_if(|line| {
                names.iter().any(|name| line.starts_with(name)) && line.contains(':')
            })?;
            Some(line.split_once(':')?.1)
        };
        let sender = next_header_field(&["发信人", "寄信人"]);
        let title = sender.and_then(|_| next_header_field(&["标"]));
        let station_line = sender.and_then(|_| next_header_field(&["发信站"]));
        PostContent {
            author: sender
                .and_then(|value| parse_user_id(value.trim_start().split([' ', '(', ',']).next()?)),
            title: title.map(sanitize_line).filter(|title| !title.is_empty()),
            posted_at: station_line.and_then(|value| {
                time::parse_header_time(value.split_once('(')?.1.split(')').next()?)
            }),
            ..PostContent::from_lines(&lines.collect::<Vec<_>>(), attachments)
        }
    }

    /// Parses a post from the mobile endpoint, which omits the header.
    pub(crate) fn parse_without_header(markup: &str) -> Result<PostContent> {
        let (text, attachments) =
            extract_text_and_attachments(html::parse_html(markup)?.root_element());
        Ok(PostContent::from_lines(&text.lines().collect::<Vec<_>>(), attachments))
    }

    /// Builds the body and the attachment list from the `lines` that follow the header.
    fn from_lines(lines: &[&str], mut attachments: Vec<Attachment>) -> PostContent {
        let signature_index = footer::find_signature(lines);
        if signature_index.is_some() {
            attachments.retain(|parse_attachment_url| {
                parse_attachment_url.is_uploaded || !parse_attachment_url.is_in_trailer
            });
        }
        let mut body = body(&lines[..signature_index.unwrap_or(lines.len())]);
        // The surfaces position attachments differently, so only appending gives them equal bodies.
        let (mut seen_names, mut seen_urls) = (HashSet::new(), HashSet::new());
        for name in attachments
            .iter()
            .filter_map(|parse_attachment_url| parse_attachment_url.file_name.as_ref())
        {
            if seen_names.insert(name) {
                body.extend([if body.is_empty() { "" } else { "\n" }, name]);
            }
        }
        let urls = attachments.into_iter().map(|parse_attachment_url| parse_attachment_url.url);
        let attachments = urls.filter(|url| seen_urls.insert(url.clone())).collect();
        PostContent { body, attachments, ..PostContent::default() }
    }

    pub(crate) fn into_post(self) -> Post {
        let PostContent { author, posted_at, body, attachments, .. } = self;
        Post { author, posted_at, body, attachments, ..Post::default() }
    }
}

/// Returns the text of `root` with line breaks, and its attachment URLs.
fn extract_text_and_attachments(root: ElementRef) -> (String, Vec<Attachment>) {
    enum TraversalStep<N> {
        Enter(N),
        EndBlock,
        /// A link's URL, and the offset of its label in the output.
        EndLink(String, usize),
    }
    let (mut text, mut attachments) = (String::new(), Vec::new());
    let end_line = |text: &mut String| text.extend((!text.ends_with('\n')).then_some('\n'));
    let mut steps = vec![TraversalStep::Enter(*root)];
    while let Some(step) = steps.pop() {
        let node = match step {
            TraversalStep::Enter(node) => node,
            TraversalStep::EndBlock => {
                end_line(&mut text);
                continue;
            }
            TraversalStep::EndLink(url, label_offset) => {
                if !contains_target(&text[label_offset..], &url) {
                    text += &format!(" ({url})");
                }
                continue;
            }
        };
        let element = match node.value() {
            Node::Text(text_node) => {
                let follows_size_label =
                    node.prev_sibling().and_then(ElementRef::wrap).is_some_and(is_size_label);
                if !(follows_size_label && text_node.trim().is_empty()) {
                    text += text_node;
                }
                continue;
            }
            Node::Element(element) => element,
            _ => continue,
        };
        // `nice_view` holds copies of popular replies.
        if matches!(element.name(), "script" | "style") || element.attr("id") == Some("nice_view") {
            continue;
        }
        let Some(element_ref) = ElementRef::wrap(node).filter(|it| !is_size_label(*it)) else {
            continue;
        };
        let url = ["href", "src", "_src"].iter().find_map(|name| element.attr(name));
        if let Some(link) = url.and_then(|url| Attachment::parse(element_ref, url)) {
            let is_uploaded = link.is_uploaded;
            attachments.push((text.len(), link));
            // A relative link has a generated label; an absolute one was typed by the author.
            if is_uploaded {
                continue;
            }
        }
        let external_url = url.and_then(get_external_target);
        match (element.name(), external_url) {
            ("br", _) => text.push('\n'),
            ("a", Some(url)) => steps.push(TraversalStep::EndLink(url.to_owned(), text.len())),
            // A player repeats its URL in nested elements.
            (_, Some(url)) if !text.trim_end().ends_with(url) => {
                text += &format!(" {url} ");
            }
            (name, _) if BLOCK_ELEMENTS.contains(&name) => {
                end_line(&mut text);
                steps.push(TraversalStep::EndBlock);
            }
            _ => {}
        }
        steps.extend(node.children().rev().map(TraversalStep::Enter));
    }
    let trailer_lines =
        text.rsplit('\n').take_while(|line| !footer::is_delimiter(&clean_text(line)));
    let trailer_length: usize = trailer_lines.map(|line| line.len() + 1).sum();
    let attachments = attachments.into_iter().map(|(offset, parse_attachment_url)| Attachment {
        is_in_trailer: offset + trailer_length > text.len(),
        ..parse_attachment_url
    });
    (strip_upload_tags(&clean_text(&text)), attachments.collect())
}

fn is_forum_image(url: &str) -> bool {
    ["/img/ubb/", "/uploadFace/", "byr.cn/att/"].iter().any(|part| url.contains(part))
}

/// The URL or mail address that the author supplied as a link's or an embedded object's target.
fn get_external_target(url: &str) -> Option<&str> {
    let is_external = match url.split_once(':')?.0.to_ascii_lowercase().as_str() {
        "mailto" => return url.get("mailto:".len()..),
        "javascript" | "data" => false,
        scheme => scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()),
    };
    (is_external && !is_forum_image(url)).then_some(url)
}

/// Whether a link's `label` already spells out its `target`, with or without the scheme.
fn contains_target(label_offset: &str, target: &str) -> bool {
    label_offset
        .contains(target.split_once("://").map_or(target, |(_, rest)| rest).trim_end_matches('/'))
}

fn body(lines: &[&str]) -> String {
    let kept = lines.iter().filter_map(|line| footer::strip_footers(line));
    let kept = kept.map(|line| strip_nickname(&line).trim_end().to_owned());
    kept.collect::<Vec<_>>().join("\n").trim_start_matches('\n').trim_end().to_owned()
}

/// Strips the nickname that follows the user id in a quote attribution or a pasted header.
fn strip_nickname(line: &str) -> String {
    let strip = |(prefix, suffix): (&str, &str)| {
        let id_start = line.find(prefix)? + prefix.len();
        let nickname_start = id_start + line[id_start..].find(' ')?;
        let end = nickname_start + line[nickname_start..].rfind(suffix)?;
        let between = line[nickname_start..end].trim();
        (between.starts_with('(') && between.ends_with(')'))
            .then(|| format!("{}{}", &line[..nickname_start], &line[end..]))
    };
    let delimiters = [("【 在 ", " 的大作中提到"), ("发信人: ", ", 信区")];
    delimiters.into_iter().find_map(strip).unwrap_or_else(|| line.to_owned())
}

/// Strips `[upload=1][/upload]`, which remains where the forum could not embed an attachment.
fn strip_upload_tags(text: &str) -> String {
    const TAG_PREFIX: &str = "[upload=";
    let mut parts = text.split(TAG_PREFIX);
    let mut output = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix("][/upload]") {
            Some(rest) => output += rest,
            None => output.extend([TAG_PREFIX, part]),
        }
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_body(markup: &str, expected: &str) {
        assert_eq!(PostContent::parse_without_header(markup).unwrap().body, expected);
    }

    #[test]
    fn strips_signature_after_last_separator() {
        assert_body(
            "上<br>--<br>中<br>-----<br>下<br>--<br>签名<br>-----",
            "上\n--\n中\n-----\n下",
        );
        assert_body("上<br>--后来加的<br>※ 修改:·u1 于 May 8·[FROM: 192.0.2.*]", "上\n--后来加的");
    }

    #[test]
    fn strips_ip_addresses_and_nicknames() {
        assert_body("好※ 来源:·x·[FROM: 2001:db8::*]<br>: ※ 来源:·x·[FROM: 192.0.2.*]", "好");
        assert_body(": 【 在 u1 (小 (明)) 的大作中提到: 】", ": 【 在 u1 的大作中提到: 】");
        assert_body("转<br>发信人: u1 (小明), 信区: Job", "转\n发信人: u1, 信区: Job");
    }

    #[test]
    fn converts_markup_to_text() {
        assert_body(
            "a&nbsp;&nbsp;&lt;b&gt;\x1b[1;31m<img src='/img/ubb/em/1.gif'>[upload=1][/upload]",
            "a  <b>",
        );
        assert_body("<a href='https://example.com/x'>这里</a>", "这里 (https://example.com/x)");
        assert_body(
            "<a href='https://example.com/x'>https://example.com/x</a>",
            "https://example.com/x",
        );
        assert_body("[bbsemoji27]c", "c");
    }
}
