//! Recognizes the status text that a bot posts before its answer. Discord has no flag for it.
//!
//! A false positive costs a wait until the overall timeout, and a false negative is a wrong answer,
//! so the rules are broad.

const MAX_PLACEHOLDER_CHARS: usize = 120;
const STREAMING_CURSORS: [char; 5] = ['▌', '▍', '▋', '█', '●'];
/// Matched in the punctuation and emoji that end the text.
const SUFFIXES: [&str; 8] = ["..", "…", "⋯", "。。", ":", "：", "⏳", "⌛"];
/// Matched at the start of the first word.
const PREFIXES: [&str; 21] = [
    "analysing",
    "analyzing",
    "checking",
    "fetching",
    "generating",
    "let me check",
    "let me find",
    "let me look",
    "let me see",
    "let me search",
    "let me think",
    "loading",
    "looking",
    "processing",
    "querying",
    "researching",
    "searching",
    "thinking",
    "typing",
    "working",
    "正在",
];
/// Matched anywhere. `<a:` starts an animated emoji.
const PHRASES: [&str; 25] = [
    "<a:",
    "⏳",
    "⌛",
    "a moment",
    "hang on",
    "hold on",
    "is thinking",
    "is typing",
    "just a sec",
    "one moment",
    "one sec",
    "please wait",
    "stand by",
    "working on it",
    "稍等",
    "稍候",
    "思考中",
    "处理中",
    "查询中",
    "搜索中",
    "检索中",
    "生成中",
    "加载中",
    "让我",
    "我查一下",
];

pub(crate) fn is_placeholder(text: &str) -> bool {
    let text = text.trim().to_lowercase();
    if text.ends_with(STREAMING_CURSORS) {
        return true;
    }
    let is_symbol = |character: char| !character.is_alphanumeric();
    let first_words = text.trim_start_matches(is_symbol);
    let trailing_symbols = &text[text.trim_end_matches(is_symbol).len()..];
    text.chars().count() <= MAX_PLACEHOLDER_CHARS
        && (first_words.is_empty()
            || SUFFIXES.iter().any(|suffix| trailing_symbols.contains(suffix))
            || PREFIXES.iter().any(|prefix| first_words.starts_with(prefix))
            || PHRASES.iter().any(|phrase| text.contains(phrase)))
}
