//! Finds boards by subject, from the keywords in `data/board-topics.tsv`.

use std::sync::LazyLock;

use super::BoardName;
use crate::text::fold;

/// A board lists its main subjects first; the keyword at this index has half the weight.
const HALF_WEIGHT_INDEX: f32 = 10.0;
/// The length weight of a Latin keyword, equal to that of a two-character Han word.
const LATIN_KEYWORD_WEIGHT: f32 = 2.0;

/// Each board with its normalized keywords.
static BOARD_TOPICS: LazyLock<Vec<(BoardName, Vec<String>)>> = LazyLock::new(|| {
    let parse_row = |line: &str| {
        let (name, keywords) = line.split_once('\t')?;
        Some((name.parse().ok()?, keywords.split(' ').map(fold).collect()))
    };
    include_str!("../../data/board-topics.tsv").lines().filter_map(parse_row).collect()
});

/// Returns the boards with a topic keyword in `text`, a word or a whole question, in descending
/// order of score. A matching keyword scores about 1 per Han character, so a longer one wins.
pub fn find_boards_by_topic(text: &str) -> Vec<(BoardName, f32)> {
    let text = fold(text);
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"+#".contains(c);
    let latin_words: Vec<_> = text.split(is_separator).filter(|word| !word.is_empty()).collect();
    let score_keyword = |(index, keyword): (usize, &String)| {
        let weight = match keyword.contains(is_separator) {
            true => text.contains(keyword).then(|| keyword.chars().count() as f32),
            false => latin_words.contains(&keyword.as_str()).then_some(LATIN_KEYWORD_WEIGHT),
        };
        Some(weight? / (1.0 + index as f32 / HALF_WEIGHT_INDEX))
    };
    let score_board = |(board, keywords): &(BoardName, Vec<String>)| {
        let score: f32 = keywords.iter().enumerate().filter_map(score_keyword).sum();
        (score > 0.0).then(|| (board.clone(), score))
    };
    let mut boards: Vec<_> = BOARD_TOPICS.iter().filter_map(score_board).collect();
    boards.sort_by(|left, right| right.1.total_cmp(&left.1));
    boards
}
