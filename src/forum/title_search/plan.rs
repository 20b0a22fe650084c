//! Chooses title searches greedily: each is the one expected to find the most that the earlier
//! ones have not. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::{TitleSearch, TitleSearchSummary};
use crate::model::BoardName;

const MAX_PAGES_PER_SEARCH: u32 = 3;
/// The fraction of a wording's threads on a board that a search for all its keywords finds, if
/// the result fits one page and if it does not.
const RECALL: f32 = 0.8;
const TRUNCATED_RECALL: f32 = 0.3;
/// Discounts for a second word, which a title may lack, and for each further page.
const SECOND_WORD_FACTOR: f32 = 0.7;
const NEXT_PAGE_FACTOR: f32 = 0.3;
/// Multiply the weights of a search's board and word after an empty result.
const EMPTY_BOARD_FACTOR: f32 = 0.7;
const EMPTY_WORD_FACTOR: f32 = 0.6;

/// One way to phrase a question.
#[derive(Clone, Debug, PartialEq)]
pub struct Wording {
    pub weight: f32,
    /// Each keyword with its share of the wording's selectivity. The shares sum to 1.
    pub keywords: Vec<(String, f32)>,
}

impl Wording {
    /// The share of the keywords that contain a word of `search`; 0 unless every word is in one.
    fn compute_share(&self, search: &TitleSearch) -> f32 {
        let get_share = |word: &str| -> f32 {
            let keywords = self.keywords.iter().filter(|(keyword, _)| keyword.contains(word));
            keywords.map(|(_, share)| share).sum()
        };
        match search.iter_words().all(|word| get_share(word) > 0.0) {
            true => search.iter_words().map(get_share).sum::<f32>().min(1.0),
            false => 0.0,
        }
    }
}

struct PlannedBoard {
    name: BoardName,
    weight: f32,
    /// It is searched before any board is searched twice.
    is_required: bool,
    /// For each wording, the weight that no search on this board has covered.
    remaining_weights: Vec<f32>,
}

/// Yields searches through [`select_next_search`](Self::select_next_search). The caller answers
/// each with [`record_result`](Self::record_result) or [`remove_board`](Self::remove_board).
pub struct TitleSearchPlan {
    wordings: Vec<Wording>,
    boards: Vec<PlannedBoard>,
    results: Vec<(TitleSearch, TitleSearchSummary)>,
    /// Words that matched more than a page of titles, and so may be paired with a second word.
    common_words: BTreeSet<String>,
    word_factors: BTreeMap<String, f32>,
}

impl TitleSearchPlan {
    /// `boards` have their relative weights. Each of the first `required_count` is searched.
    pub fn new(
        wordings: Vec<Wording>,
        boards: impl IntoIterator<Item = (BoardName, f32)>,
        required_count: usize,
    ) -> TitleSearchPlan {
        let boards = boards.into_iter().enumerate().map(|(index, (name, weight))| PlannedBoard {
            name,
            weight,
            is_required: index < required_count,
            remaining_weights: wordings.iter().map(|wording| wording.weight).collect(),
        });
        TitleSearchPlan {
            boards: boards.collect(),
            wordings,
            results: Vec::new(),
            common_words: BTreeSet::new(),
            word_factors: BTreeMap::new(),
        }
    }

    /// Whether a required board has not been searched.
    pub fn has_required_search(&self) -> bool {
        self.boards.iter().any(|board| board.is_required)
    }

    /// Returns `None` if no search could find a title that the earlier ones have not.
    pub fn select_next_search(&self) -> Option<TitleSearch> {
        let boards = match self.boards.iter().position(|board| board.is_required) {
            Some(index) => &self.boards[index..=index],
            None => &self.boards[..],
        };
        let scored_searches = boards.iter().flat_map(|board| {
            let searches = self.list_candidates(&board.name).into_iter();
            searches.map(|search| (self.estimate_value(board, &search), search))
        });
        // Of equal values, `min_by` keeps the first, which is the earliest in the query.
        scored_searches.min_by(|(a, _), (b, _)| b.total_cmp(a)).map(|(_, search)| search)
    }

    fn list_candidates(&self, board: &BoardName) -> Vec<TitleSearch> {
        let build_search = |word: &String, second_word: Option<&String>| TitleSearch {
            board: board.clone(),
            word: word.clone(),
            second_word: second_word.cloned(),
            page: 1,
        };
        let mut searches = Vec::new();
        for wording in &self.wordings {
            let words = || wording.keywords.iter().map(|(word, _)| word);
            for word in words() {
                searches.push(build_search(word, None));
                if self.common_words.contains(word) {
                    let others = words().filter(|other| !word.contains(other.as_str()));
                    searches.extend(others.map(|other| build_search(word, Some(other))));
                }
            }
        }
        searches.retain_mut(|search| self.advance_to_unread_page(search));
        searches
    }

    /// Sets `search.page` to its first unread page. Returns false if no page can have a new title.
    fn advance_to_unread_page(&self, search: &mut TitleSearch) -> bool {
        for (earlier, summary) in &self.results {
            if earlier.subsumes(search) && !summary.has_next_page {
                return false;
            }
            if earlier.subsumes(search) && search.subsumes(earlier) {
                search.page = earlier.page + 1;
            }
        }
        search.page <= MAX_PAGES_PER_SEARCH
    }

    fn estimate_value(&self, board: &PlannedBoard, search: &TitleSearch) -> f32 {
        let wordings = self.wordings.iter().zip(&board.remaining_weights);
        let covered_weight: f32 =
            wordings.map(|(wording, weight)| weight * wording.compute_share(search)).sum();
        let word_factors = search.iter_words().filter_map(|word| self.word_factors.get(word));
        let second_word_factor = search.second_word.as_ref().map_or(1.0, |_| SECOND_WORD_FACTOR);
        board.weight
            * covered_weight
            * word_factors.product::<f32>()
            * second_word_factor
            * NEXT_PAGE_FACTOR.powi(search.page.cast_signed() - 1)
    }

    pub fn record_result(&mut self, search: TitleSearch, summary: TitleSearchSummary) {
        if let Some(board) = self.boards.iter_mut().find(|board| board.name == search.board) {
            let recall = if summary.has_next_page { TRUNCATED_RECALL } else { RECALL };
            for (wording, weight) in self.wordings.iter().zip(&mut board.remaining_weights) {
                *weight *= 1.0 - recall * wording.compute_share(&search).sqrt();
            }
            board.is_required = false;
            if summary.row_count == 0 {
                board.weight *= EMPTY_BOARD_FACTOR;
            }
        }
        if summary.has_next_page {
            self.common_words.insert(search.word.clone());
        } else if summary.row_count == 0 && search.second_word.is_none() {
            *self.word_factors.entry(search.word.clone()).or_insert(1.0) *= EMPTY_WORD_FACTOR;
        }
        self.results.push((search, summary));
    }

    pub fn remove_board(&mut self, name: &BoardName) {
        self.boards.retain(|board| board.name != *name);
    }

    /// Whether the normalized `title` has every keyword of a wording.
    pub fn is_full_match(&self, title: &str) -> bool {
        let mut wordings = self.wordings.iter();
        wordings.any(|wording| wording.keywords.iter().all(|(word, _)| title.contains(word)))
    }
}
