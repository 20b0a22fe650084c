//! Converts HTML to Markdown, keeping text and structure but dropping URLs and images.

use dom_query::NodeRef;
use htmd::HtmlToMarkdown;
use htmd::element_handler::{Element, HandlerResult, Handlers};
use htmd::options::{BulletListMarker, HrStyle, Options};

use super::{has_any_tag_name, tables};
use crate::text::sanitize_text;

/// Each level indents all nested lines, so the output size grows with the depth.
const MAX_INDENT_DEPTH: usize = 8;

pub(crate) fn convert_to_markdown(root: &NodeRef) -> String {
    tables::normalize_tables(root);
    simplify_tree(root, 0);
    root.strip_elements(&["a", "span", "font"]);
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        hr_style: HrStyle::Dashes,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .add_handler(vec!["del", "s", "strike"], convert_strikethrough)
        .add_handler(vec!["sup"], convert_superscript)
        .build();
    let markdown = converter.convert(&*root.inner_html()).expect("no depth limit is set");
    sanitize_text(markdown.trim()).into_owned()
}

/// Emits `~~text~~`, so that deleted text is distinguishable from current text.
fn convert_strikethrough(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let text = handlers.walk_children_content(element.node, element.context);
    Some(if text.trim().is_empty() { text } else { format!("~~{}~~", text.trim()) }.into())
}

/// Prefixes a numeric superscript with `^`, so that 10³ does not become 103.
fn convert_superscript(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let text = handlers.walk_children_content(element.node, element.context);
    let is_exponent = text.trim_start_matches(['\\', '-', '−', '+']).starts_with(char::is_numeric);
    Some(if is_exponent { format!("^{text}") } else { text }.into())
}

fn simplify_tree(parent: &NodeRef, indent_depth: usize) {
    for node in parent.element_children() {
        let is_indenting = has_any_tag_name(&node, &["blockquote", "ul", "ol"]);
        if has_any_tag_name(&node, &["img", "iframe", "button"]) {
            node.remove_from_parent();
            continue;
        }
        if indent_depth >= MAX_INDENT_DEPTH && (is_indenting || node.has_name("li")) {
            node.rename("div");
        }
        // `class` gives a code block's language, and `start` an ordered list's first number.
        let keeps_attributes = has_any_tag_name(&node, &["pre", "code", "ol"]);
        node.retain_attrs(if keeps_attributes { &["class", "start"] } else { &[] });
        simplify_tree(
            &node,
            indent_depth + usize::from(is_indenting || node.has_name("li") && !is_list(parent)),
        );
    }
}

fn is_list(node: &NodeRef) -> bool {
    has_any_tag_name(node, &["ul", "ol"])
}
