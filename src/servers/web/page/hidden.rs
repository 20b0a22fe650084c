//! Main text that Readability discards: in `noscript`, or hidden until a script shows it.

use dom_query::{Matcher, NodeRef, Selection};

use super::{MIN_ARTICLE_CHARS, count_non_link_chars};

/// Elements that a page marks as its main text.
const CONTENT_SELECTOR: &str = "article, main, [itemprop=articleBody], [id*=content i], \
                                [class*=content i], [id*=article i], [class*=article i]";

#[derive(Clone, Copy, PartialEq)]
enum Visibility {
    Visible,
    Noscript,
    /// Keeps its space in the layout, as an article does while its page loads.
    Invisible,
    /// Takes no space, as menus and dialogs do.
    Collapsed,
}

/// Makes `noscript` content and hidden articles visible to Readability. Returns the elements that
/// hold too much of the page's text to be omitted, for [`restore_blocks`].
pub(crate) fn unhide_blocks<'a>(body: &Selection<'a>) -> Vec<NodeRef<'a>> {
    let page_chars = count_non_link_chars(body);
    let content_matcher = Matcher::new(CONTENT_SELECTOR).expect("the selector is valid");
    let mut blocks = Vec::new();
    let mut stack: Vec<_> = body.children().nodes().iter().rev().copied().collect();
    while let Some(node) = stack.pop() {
        let visibility = get_visibility(&node);
        if visibility == Visibility::Visible {
            stack.extend(node.element_children().into_iter().rev());
            continue;
        }
        if visibility == Visibility::Noscript && is_script_warning(&node) {
            node.remove_from_parent();
            continue;
        }
        let is_content = visibility != Visibility::Collapsed && node.is_match(&content_matcher);
        let min_percent = match visibility {
            Visibility::Collapsed => 50,
            _ if is_content => 5,
            _ => 25,
        };
        let block_chars = count_non_link_chars(&node.into());
        let is_significant = block_chars * 100 > page_chars * min_percent
            && !node.is("dialog, [role*=dialog], [aria-modal]");
        if visibility == Visibility::Noscript {
            node.rename("div");
        } else if is_significant && is_content {
            node.remove_attrs(&["style", "aria-hidden"]);
        }
        blocks.extend(is_significant.then_some(node));
    }
    blocks
}

/// Appends to `main` each of `blocks` that it lacks, judged by the block's longest text node.
pub(crate) fn restore_blocks(main: &Selection, blocks: &[NodeRef]) {
    let main_text = main.text();
    for block in blocks {
        let texts = block.descendants_it().filter(NodeRef::is_text).map(|node| node.text());
        let sample_text = texts.max_by_key(|text| text.trim().len()).unwrap_or_default();
        if !main_text.contains(sample_text.trim()) {
            main.append_html(block.html());
        }
    }
}

fn get_visibility(node: &NodeRef) -> Visibility {
    let style = node.attr_or("style", "").split_whitespace().collect::<String>().to_lowercase();
    if node.has_name("noscript") {
        Visibility::Noscript
    } else if style.contains("display:none") || node.has_attr("hidden") {
        Visibility::Collapsed
    } else if style.contains("visibility:hidden") {
        Visibility::Invisible
    } else if node.attr("aria-hidden").is_some_and(|value| &*value == "true") {
        Visibility::Collapsed
    } else {
        Visibility::Visible
    }
}

/// Whether a `noscript` element has no text, or only asks for scripts to be enabled.
fn is_script_warning(node: &NodeRef) -> bool {
    let text = node.text().to_lowercase();
    let mentions_scripts = text.contains("javascript") || text.contains("启用脚本");
    text.trim().is_empty() || mentions_scripts && node.normalized_char_count() < MIN_ARTICLE_CHARS
}
