//! Parses untrusted HTML within resource limits, and sanitizes its text.

use std::cell::Cell;
use std::time::{Duration, Instant};

use dom_query::{Document, NodeId};
use encoding_rs::Encoding;
use html5ever::tendril::TendrilSink;
use html5ever::tree_builder::{Tracer, TreeBuilderOpts};
use html5ever::{ParseOpts, TokenizerResult};

use crate::text::sanitize_text;

/// Browsers flatten deeper nesting. Parse time is quadratic in the depth.
const MAX_DEPTH: usize = 512;
/// Misnested tags are cloned, so a small page can produce a very large tree.
const MAX_NODES: usize = 200_000;
/// Bounds other slow inputs, such as one tag with a million attributes.
const PARSE_TIMEOUT: Duration = Duration::from_secs(2);
const CHUNK_BYTES: usize = 1024;

pub(crate) struct ParsedDocument {
    pub document: Document,
    /// The parser reached a limit before the end of the input.
    pub truncated: bool,
}

pub(crate) fn parse_document(html: &str) -> ParsedDocument {
    parse_until(html, |_| false)
}

/// The encoding of the first `meta` element that declares a known one.
pub(crate) fn find_meta_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let mut encoding = None;
    parse_until(&String::from_utf8_lossy(bytes), |label| {
        encoding = Encoding::for_label(label.as_bytes());
        encoding.is_some()
    });
    // Markup that is readable as ASCII is not UTF-16, whatever it declares.
    encoding.map(Encoding::output_encoding)
}

/// Stops early if `accept_encoding` returns true for the label in a `meta` element.
fn parse_until(html: &str, mut accept_encoding: impl FnMut(&str) -> bool) -> ParsedDocument {
    let started_at = Instant::now();
    // Without scripting, the content of `noscript` is parsed as markup.
    let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..Default::default() };
    let options = ParseOpts { tree_builder, ..Default::default() };
    let parser = html5ever::parse_document(Document::default(), options);
    let mut remaining = html;
    'input: while !remaining.is_empty() {
        let (builder, open_elements) = (&parser.tokenizer.sink, OpenElementCounter::default());
        builder.trace_handles(&open_elements);
        builder.sink.errors.borrow_mut().clear();
        if open_elements.0.get() > MAX_DEPTH
            || builder.sink.tree.len() > MAX_NODES
            || started_at.elapsed() > PARSE_TIMEOUT
        {
            break;
        }
        let (chunk, suffix) = remaining.split_at(remaining.floor_char_boundary(CHUNK_BYTES));
        parser.input_buffer.push_back(chunk.into());
        loop {
            match parser.tokenizer.feed(&parser.input_buffer) {
                TokenizerResult::Done => break,
                TokenizerResult::EncodingIndicator(label) if accept_encoding(&label) => {
                    break 'input;
                }
                _ => {}
            }
        }
        remaining = suffix;
    }
    ParsedDocument { document: parser.finish(), truncated: !remaining.is_empty() }
}

#[derive(Default)]
struct OpenElementCounter(Cell<usize>);

impl Tracer for OpenElementCounter {
    type Handle = NodeId;

    fn trace_handle(&self, _: &NodeId) {
        self.0.set(self.0.get() + 1);
    }
}

/// Collapses whitespace in `text`, sanitizes it and truncates it to `max_chars`.
pub(crate) fn sanitize_line(text: &str, max_chars: usize) -> String {
    // Icon fonts use characters from the private use area.
    let parts = text.split(|c: char| c.is_whitespace() || matches!(c, '\u{E000}'..='\u{F8FF}'));
    let words: Vec<_> = parts.filter(|word| !word.is_empty()).take(max_chars).collect();
    crate::text::truncate_chars(&sanitize_text(&words.join(" ")), max_chars).into_owned()
}
