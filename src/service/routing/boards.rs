//! Predicts the boards on which a question is discussed.

use std::collections::BTreeMap;

use crate::forum::Wording;
use crate::index::Snapshot;
use crate::model::{BoardName, find_boards_by_topic};
use crate::search::{Hit, MatchKind};

/// How many of the top local hits vote. A full match at rank 0 has one vote.
pub(crate) const VOTING_HIT_COUNT: u32 = 10;
/// The hit at this rank has half a vote.
const HALF_VOTE_RANK: f32 = 10.0;
const PARTIAL_HIT_VOTES: f32 = 0.15;
/// The votes of a wording of weight 1 whose keywords are all topics of one board.
const TOPIC_VOTES: f32 = 2.0;
/// Boards on which any subject comes up, with the votes that they always have.
const GENERAL_BOARDS: [(&str, f32); 3] = [("Talking", 0.75), ("Picture", 0.15), ("WorkLife", 0.1)];

/// Returns boards in descending order of votes, from `hits` and the topics of `wordings`.
pub(crate) fn predict_boards(
    hits: &[Hit],
    wordings: &[Wording],
    snapshot: &Snapshot,
) -> Vec<(BoardName, f32)> {
    let parse_board = |(name, votes): (&str, f32)| Some((name.parse().ok()?, votes));
    let mut votes: BTreeMap<BoardName, f32> =
        GENERAL_BOARDS.into_iter().filter_map(parse_board).collect();
    for (rank, hit) in hits.iter().enumerate() {
        let weight = if hit.kind == MatchKind::Partial { PARTIAL_HIT_VOTES } else { 1.0 };
        *votes.entry(hit.record.metadata.key.board.clone()).or_default() +=
            weight / (1.0 + rank as f32 / HALF_VOTE_RANK);
    }
    for wording in wordings {
        for (keyword, share) in &wording.keywords {
            // Of the boards with a topic, the larger ones have more threads about it.
            let mut boards = find_boards_by_topic(keyword);
            for (board, score) in &mut boards {
                let stats = snapshot.stats().boards.get(board);
                *score *= 1.0 + (stats.map_or(0, |stats| stats.thread_count) as f32).sqrt();
            }
            let total: f32 = boards.iter().map(|(_, score)| score).sum();
            for (board, score) in boards {
                *votes.entry(board).or_default() +=
                    TOPIC_VOTES * wording.weight * share * score / total;
            }
        }
    }
    let mut boards: Vec<_> = votes.into_iter().collect();
    boards.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    boards
}
