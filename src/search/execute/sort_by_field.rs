//! Sorts one segment's candidates by date or by reply count.
//!
//! A thread is represented by a post whose own text matches, or else by its first matching post.

use anyhow::Result;

use super::candidates::CandidateGenerator;
use super::collector::{ScoredDoc, TopThreadsCollector};
use crate::index::schema::TIME_BITS;
use crate::index::{DocAddress, DocBitSet, DocKind, Segment};
use crate::search::Sort;
use crate::search::query::ConditionId;

/// An exclusive upper bound on time values.
const TIME_LIMIT: u64 = 1 << TIME_BITS;

/// Higher keys rank first. An unknown time ranks last in both date orders.
fn compute_key(sort: Sort, time: u64, activity: u64) -> u64 {
    match sort {
        Sort::Oldest => (TIME_LIMIT - time) % TIME_LIMIT,
        Sort::Replies => activity.min((1 << 24) - 1) * TIME_LIMIT + time,
        Sort::Newest | Sort::Relevance => time,
    }
}

/// An upper bound on the keys in `segment`.
pub(crate) fn get_max_key(sort: Sort, segment: &Segment) -> u64 {
    let time = match sort {
        Sort::Oldest => segment.times.min_value().max(1),
        _ => segment.times.max_value(),
    };
    compute_key(sort, time, segment.activity.max_value()) << 1 | 1
}

pub(crate) fn collect_segment(
    generator: &CandidateGenerator,
    sort: Sort,
    required: &[ConditionId],
    segment_ord: usize,
    candidate_docs: &DocBitSet,
    collector: &mut TopThreadsCollector,
) -> Result<()> {
    let segment = &*generator.snapshot.segments[segment_ord];
    let matching_docs =
        required.iter().map(|&condition| generator.get_matching_docs(condition, segment_ord));
    let matching_docs: Vec<_> =
        matching_docs.filter_map(Result::transpose).collect::<Result<_>>()?;
    let mut next_doc = candidate_docs.next_set_bit(0);
    while let Some(first_doc) = next_doc {
        let block = segment.get_block_range(segment.find_parent_doc(first_doc));
        next_doc = candidate_docs.next_set_bit(block.end);
        let activity = if sort == Sort::Replies { segment.activity.get_val(first_doc) } else { 0 };
        if sort == Sort::Replies
            && compute_key(sort, TIME_LIMIT - 1, activity) << 1 < collector.threshold()
        {
            continue;
        }
        let mut first_time = None;
        for doc in first_doc..block.end {
            if !candidate_docs.contains(doc) || !generator.passes_filters(segment, doc) {
                continue;
            }
            let first_time = *first_time.get_or_insert_with(|| segment.times.get_val(doc));
            let has_body_match = segment.doc_kind(doc) != DocKind::Filler
                && matching_docs.iter().any(|docs| docs.contains(doc));
            let time = match sort {
                Sort::Newest if has_body_match => segment.times.get_val(doc),
                _ => first_time,
            };
            let key = compute_key(sort, time, activity) << 1
                | u64::from(sort == Sort::Replies && has_body_match);
            collector.collect_doc(ScoredDoc {
                key,
                parent_doc: block.start,
                post: DocAddress { segment_ord, doc_id: doc },
            });
        }
    }
    Ok(())
}
