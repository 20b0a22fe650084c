//! The function words of `data/stop-words.txt`, which never make a partial hit.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use crate::text::is_han;

/// These are also forum subjects (IT, US, Go), so they are stop words only in an English sentence.
const SENTENCE_STOP_WORDS: [&str; 8] = ["it", "us", "go", "not", "no", "get", "got", "up"];

/// `word` is normalized.
pub(crate) fn is_stop_word(word: &str) -> bool {
    static STOP_WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
        let lines = include_str!("../../../data/stop-words.txt").lines();
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
    });
    STOP_WORDS.contains(word) || is_a_not_a_question(word)
}

/// Whether `word` has the form of 够不够 or 去没去.
fn is_a_not_a_question(word: &str) -> bool {
    word.split_once(['不', '没'])
        .is_some_and(|(left, right)| left == right && left.strip_prefix(is_han) == Some(""))
}

pub(crate) fn is_sentence_stop_word(word: &str) -> bool {
    // A contraction is read by its first part: `I'm`, `what's`.
    let word = word.split(['\'', '’']).next().unwrap_or(word);
    is_stop_word(word) || SENTENCE_STOP_WORDS.contains(&word)
}
