//! Reorders the top partial hits by what only their stored text shows.

use std::collections::VecDeque;

use super::verifier::RankedHit;
use crate::index::Snapshot;
use crate::index::schema::TIME_BITS;

/// Added to the coverage, so that a hit on single characters retains part of its BM25 score.
const BASE_COVERAGE: f32 = 0.5;
/// A question is answered by a discussion: a thread with replies, or one that asks too.
const DISCUSSION_BOOST: f32 = 0.15;
const QUESTION_TITLE_BOOST: f32 = 0.25;
const QUESTION_CHARS: [char; 7] = ['?', '？', '吗', '呢', '么', '求', '问'];
/// `DISCUSSION_BOOST` is reached at 2⁴ − 1 replies.
const MAX_ACTIVITY_LOG: u32 = 4;

/// Sorts `hits` by confidence, and then by their BM25 score times their coverage.
pub(crate) fn rerank_hits(
    hits: Vec<RankedHit>,
    snapshot: &Snapshot,
    is_question: bool,
) -> VecDeque<RankedHit> {
    let compute_score = |RankedHit { hit, key, .. }: &RankedHit| {
        let mut boost = 1.0;
        if is_question {
            let segment = &snapshot.segments[hit.address.segment_ord];
            let activity_log = (segment.activity.get_val(hit.address.doc_id) + 1).ilog2();
            boost += DISCUSSION_BOOST * activity_log.min(MAX_ACTIVITY_LOG) as f32
                / MAX_ACTIVITY_LOG as f32;
            if hit.record.metadata.title().contains(QUESTION_CHARS) {
                boost += QUESTION_TITLE_BOOST;
            }
        }
        (key >> TIME_BITS) as f32 * (BASE_COVERAGE + hit.coverage) * boost
    };
    let mut scored: Vec<_> =
        hits.into_iter().map(|ranked| (compute_score(&ranked), ranked)).collect();
    scored.sort_by(|a, b| a.1.hit.confidence.cmp(&b.1.hit.confidence).then(b.0.total_cmp(&a.0)));
    scored.into_iter().map(|(_, ranked)| ranked).collect()
}
