//! Extracts a page's main content from HTML as Markdown. Performs no I/O.

mod hidden;
mod markdown;
mod tables;

use dom_query::{Document, NodeRef, Selection};
use dom_smoothie::{Config, Readability};
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use super::error::{ErrorKind, Result};
use super::html::{self, sanitize_line};
use super::net::is_http_url;

const MAX_HEADINGS: usize = 20;
const MAX_LINKS: usize = 50;
const MAX_URL_BYTES: usize = 2000;
const MAX_LABEL_CHARS: usize = 200;
/// A complete Chinese notice can be this short.
const MIN_ARTICLE_CHARS: usize = 140;
/// About 1 second of Readability's CPU time, in the units that `prune_tree` returns.
const MAX_READABILITY_COST: usize = 150_000_000;
/// The converters recurse once per nesting level, up to `html::MAX_DEPTH`.
const STACK_BYTES: usize = 32 << 20;

const NON_TEXT_TAGS: [&str; 8] =
    ["script", "style", "template", "svg", "canvas", "select", "textarea", "video"];

#[derive(Debug, Default)]
pub struct ExtractedPage {
    pub title: String,
    pub markdown: String,
    pub headings: Vec<Heading>,
    /// Links in the main content come first.
    pub links: Vec<Link>,
    /// The input was truncated by a download or parser limit.
    pub truncated: bool,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Heading {
    pub level: u8,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Link {
    pub text: String,
    pub url: String,
}

pub fn extract_page(html: &str, url: &Url) -> Result<ExtractedPage> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        thread.spawn_scoped(scope, || parse_page(html, url)).ok()?.join().ok()
    })
    .ok_or_else(|| {
        ErrorKind::UnsupportedType
            .into_error("this page could not be converted; http_request gives its HTML")
    })
}

fn parse_page(html: &str, url: &Url) -> ExtractedPage {
    let html::ParsedDocument { document: full_document, truncated } = html::parse_document(html);
    let cost = prune_tree(&full_document.root(), 0);
    let base_url = full_document
        .base_uri()
        .and_then(|base_url| url.join(&base_url).ok())
        .unwrap_or_else(|| url.clone());
    let mut page = ExtractedPage {
        title: extract_title(&full_document),
        truncated,
        ..ExtractedPage::default()
    };
    if truncated {
        page.notes
            .push("The page is too large or too deeply nested; only its start was read.".into());
    }

    let body = full_document.select_single("body");
    // Text or an image in the head's `noscript` ends the head, so the title may be in the body.
    body.select("title").remove();
    let hidden_blocks = hidden::unhide_blocks(&body);
    let min_chars = compute_min_article_chars(&body);
    let article = (cost <= MAX_READABILITY_COST)
        .then(|| extract_article(&full_document, min_chars))
        .flatten();
    let main_content = article.as_ref().map(|article| article.select_single("#readability-page-1"));
    // Readability discards link lists, and text that is hidden until a script shows it.
    let main_content = main_content
        .filter(|main_content| count_chars(main_content) >= min_chars.min(count_chars(&body) / 2));
    if let Some(main_content) = &main_content {
        hidden::restore_blocks(main_content, &hidden_blocks);
    }
    page.links = extract_links(main_content.iter().chain([&body]), &base_url);
    match &main_content {
        Some(main_content) => restore_headline(main_content, &body, &page.title),
        None => page.notes.push("No main text stood out, so this is the whole page.".into()),
    }
    let content = main_content.as_ref().unwrap_or(&body);
    page.headings = extract_headings(content);
    if count_chars(content) < MIN_ARTICLE_CHARS {
        page.notes.extend(diagnose_short_content(&full_document, html, &base_url));
    }
    if let image_count @ 1.. = content.select("img").length() {
        page.notes.push(format!("Pictures are left out: {image_count}."));
    }
    page.markdown = content.nodes().first().map_or_default(markdown::convert_to_markdown);
    page
}

/// Removes comments and `NON_TEXT_TAGS`, and returns Readability's estimated cost for the rest:
/// it visits each node once per ancestor.
fn prune_tree(parent: &NodeRef, depth: usize) -> usize {
    const NODE_BYTES: usize = 32;
    let prune_node = |node: NodeRef| {
        if node.is_comment() || has_any_tag_name(&node, &NON_TEXT_TAGS) {
            node.remove_from_parent();
            return 0;
        }
        if node.has_name("button")
            && has_any_tag_name(parent, &["h2", "h3", "h4", "h5", "h6", "dt"])
        {
            // The question of a collapsible FAQ, which would be removed with the other buttons.
            node.rename("span");
        }
        let bytes = if node.is_text() { node.text().len() } else { 0 };
        depth * (NODE_BYTES + bytes) + prune_tree(&node, depth + 1)
    };
    parent.children().into_iter().map(prune_node).sum()
}

fn has_any_tag_name(node: &NodeRef, names: &[&str]) -> bool {
    node.qual_name_ref().is_some_and(|name| names.contains(&&*name.local))
}

fn count_chars(selection: &Selection) -> usize {
    selection.nodes().iter().map(NodeRef::normalized_char_count).sum()
}

fn count_non_link_chars(selection: &Selection) -> usize {
    count_chars(selection).saturating_sub(count_chars(&selection.select("a")))
}

fn extract_title(document: &Document) -> String {
    let selectors = ["title", "meta[property='og:title']", "h1"].into_iter();
    let texts = selectors.map(|selector| document.select_single(selector));
    let mut texts = texts.map(|node| node.attr("content").unwrap_or_else(|| node.text()));
    texts
        .find(|text| !text.trim().is_empty())
        .map(|text| sanitize_line(&text, MAX_LABEL_CHARS))
        .unwrap_or_default()
}

/// Returns the minimum length of an acceptable article, based on the non-link text of `body`.
fn compute_min_article_chars(body: &Selection) -> usize {
    let non_link_chars = count_non_link_chars(body);
    (non_link_chars / 5).clamp(MIN_ARTICLE_CHARS, 1000).max(non_link_chars / 20)
}

/// Readability disables its filters one by one until the text reaches `char_threshold`.
fn extract_article(full_document: &Document, char_threshold: usize) -> Option<Document> {
    let config = Config { keep_classes: true, char_threshold, ..Config::default() };
    let mut readability =
        Readability::with_document(full_document.clone(), None, Some(config)).ok()?;
    readability.parse().ok()?;
    Some(readability.doc)
}

/// Readability removes the `<h1>` headline, which many sites omit from `<title>`.
fn restore_headline(main_content: &Selection, body: &Selection, title: &str) {
    let headlines = body.select("h1");
    let texts =
        headlines.nodes().iter().map(|headline| sanitize_line(&headline.text(), MAX_LABEL_CHARS));
    let texts: Vec<_> = texts.filter(|text| !text.is_empty()).take(MAX_HEADINGS).collect();
    let title_prefix = texts.iter().find(|text| title.starts_with(text.as_str()));
    let headline = title_prefix.or(texts.first().filter(|_| texts.len() == 1));
    let (Some(headline), Some(root)) = (headline, main_content.nodes().first()) else { return };
    let subheading = main_content.select("h2");
    match subheading
        .nodes()
        .iter()
        .find(|subheading| sanitize_line(&subheading.text(), MAX_LABEL_CHARS) == *headline)
    {
        Some(demoted) => demoted.rename("h1"),
        None => {
            let heading = root.tree.new_element("h1");
            heading.set_text(headline.as_str());
            root.prepend_child(&heading);
        }
    }
}

fn extract_headings(content: &Selection) -> Vec<Heading> {
    let elements = content.select("h1, h2, h3, h4, h5, h6");
    let headings = elements.nodes().iter().filter_map(|node| {
        let level = node.node_name()?.strip_prefix('h')?.parse().ok()?;
        Some(Heading { level, text: sanitize_line(&node.text(), MAX_LABEL_CHARS) })
    });
    headings.filter(|heading| !heading.text.is_empty()).take(MAX_HEADINGS).collect()
}

fn extract_links<'a>(
    selections: impl Iterator<Item = &'a Selection<'a>>,
    base_url: &Url,
) -> Vec<Link> {
    let mut links: Vec<Link> = Vec::new();
    for anchor in selections.flat_map(|selection| selection.select("a[href]").nodes().to_vec()) {
        let href = anchor.attr_or("href", "");
        let Ok(url) = base_url.join(&href) else { continue };
        let is_excluded =
            href.starts_with('#') || !is_http_url(&url) || url.as_str().len() > MAX_URL_BYTES;
        if is_excluded || links.iter().any(|link| link.url == url.as_str()) {
            continue;
        }
        let text = sanitize_line(&anchor.text(), MAX_LABEL_CHARS);
        if !text.is_empty() {
            links.push(Link { text, url: url.into() });
        }
        if links.len() == MAX_LINKS {
            break;
        }
    }
    links
}

fn diagnose_short_content(document: &Document, html: &str, base_url: &Url) -> Option<String> {
    let refresh = document.select_single("meta[http-equiv='refresh' i]").attr("content");
    let refresh_target = refresh.as_ref().and_then(|refresh| Some(refresh.split_once('=')?.1));
    let frame = document.select_single("frame[src], iframe[src]").attr("src");
    let target = refresh_target
        .or(frame.as_deref())
        .and_then(|href| base_url.join(href.trim_matches(['\'', '"', ' '])).ok());
    match target.filter(|url| is_http_url(url) && url.as_str().len() <= MAX_URL_BYTES) {
        Some(target) => Some(format!("The page forwards to or embeds {target}")),
        None => {
            html.contains("<script").then(|| "Scripts are not run, and may hold the text.".into())
        }
    }
}
