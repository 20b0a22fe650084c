//! Word segmentation, used for scoring and to distinguish words from incidental substrings.

use std::ops::Range;

use tantivy::tokenizer::{TokenStream, Tokenizer};
use tantivy_jieba::JiebaTokenizer;

use super::is_han;

/// jieba over normalized text. Its dictionary is loaded on first use.
pub struct Segmenter(JiebaTokenizer);

impl Default for Segmenter {
    fn default() -> Segmenter {
        // The HMM merges campus words with adjacent characters (住学六), and is slow.
        let mut tokenizer = JiebaTokenizer::with_search_mode(false);
        tokenizer.set_hmm(false);
        Segmenter(tokenizer)
    }
}

impl Segmenter {
    /// Emits the range of each dictionary word and single Han character of `text`, in order.
    pub fn segment_text(&mut self, text: &str, mut emit: impl FnMut(Range<usize>)) {
        let mut tokens = self.0.token_stream(text);
        while let Some(token) = tokens.next() {
            if token.text.chars().all(is_han) {
                emit(token.offset_from..token.offset_to);
            }
        }
    }

    /// Emits the Han words of `text`, which may overlap.
    ///
    /// Besides jieba's words, these are the bigrams inside a longer word (保研 in 保研率), and a single
    /// character followed by another (学六, 内推) or by a short number (学6), with any space between
    /// them. A bigram that crosses into a longer word is not emitted: 学一 in 同学一起.
    pub fn for_each_word<'a>(&mut self, text: &'a str, mut emit: impl FnMut(&'a str)) {
        let mut previous_single: Option<Range<usize>> = None;
        self.segment_text(text, |range| {
            let word = &text[range.clone()];
            let first_end = word.ceil_char_boundary(1);
            let is_single_char = first_end == word.len();
            // jieba reads 学六楼 as 学 and "sixth floor".
            let is_building_number = matches!(&word[first_end..], "楼" | "号楼" | "公寓");
            if let Some(previous) = previous_single.take()
                && matches!(&text[previous.end..range.start], "" | " ")
                && (is_single_char || is_building_number)
            {
                emit(&text[previous.start..range.start + first_end]);
            }
            if is_single_char {
                let digits_start = range.end + usize::from(text[range.end..].starts_with(' '));
                let digit_count =
                    text[digits_start..].bytes().take_while(u8::is_ascii_digit).count();
                if (1..=2).contains(&digit_count) {
                    emit(&text[range.start..digits_start + digit_count]);
                }
                previous_single = Some(range);
                return;
            }
            emit(word);
            if word.ceil_char_boundary(first_end + 1) < word.len() {
                split_ngrams(word, 2).for_each(&mut emit);
            }
        });
    }
}

/// Returns each window of `size` characters.
fn split_ngrams(text: &str, size: usize) -> impl Iterator<Item = &str> {
    let starts = text.char_indices().map(|(offset, _)| offset);
    let ends = starts.clone().chain([text.len()]).skip(size);
    starts.zip(ends).map(|(start, end)| &text[start..end])
}

/// Returns the trigrams used for infix matching: `torch` in `pytorch`.
pub fn split_trigrams(letters: &str) -> impl Iterator<Item = &str> {
    split_ngrams(letters, 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_word_in(word: &str, text: &str) -> bool {
        let mut is_emitted = false;
        Segmenter::default().for_each_word(text, |emitted| is_emitted |= emitted == word);
        is_emitted
    }

    #[test]
    fn distinguishes_words_from_incidental_bigrams() {
        for (word, text) in [
            ("学六", "我住学六"),
            ("学六", "学六楼下"),
            ("保研", "今年保研率很高"),
            ("教三", "在教三楼上课"),
        ] {
            assert!(is_word_in(word, text), "{word} in {text}");
        }
        for (word, text) in [("学一", "和同学一起"), ("学十", "住在学十三"), ("学六", "大学六级")]
        {
            assert!(!is_word_in(word, text), "{word} in {text}");
        }
    }
}
