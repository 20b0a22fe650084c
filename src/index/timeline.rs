//! A segment's live threads in time order, for the size of a period and for recent activity.

use std::ops::Range;

use tantivy::DocId;

use super::Segment;
use crate::model::BoardName;

/// All times are encoded with `schema::encode_time`.
pub struct Timeline {
    /// Sorted by `first_doc`.
    boards: Vec<BoardTimeline>,
    /// The sorted start times of the threads of all boards.
    start_times: Vec<u64>,
}

pub struct BoardTimeline {
    pub name: BoardName,
    first_doc: DocId,
    start_times: Vec<u64>,
}

fn count_in_range(sorted_times: &[u64], range: &Range<u64>) -> usize {
    let find_index = |bound| sorted_times.partition_point(|&time| time < bound);
    find_index(range.end).saturating_sub(find_index(range.start))
}

impl BoardTimeline {
    /// Counts the threads that started within `times`.
    pub fn count_threads(&self, times: &Range<u64>) -> usize {
        count_in_range(&self.start_times, times)
    }
}

impl Timeline {
    pub(super) fn from_segment(segment: &Segment) -> Timeline {
        let build_board = |(name, docs): (&BoardName, &Range<DocId>)| {
            let mut start_times: Vec<_> =
                segment.iter_live_parents(docs).map(|doc| segment.times.get_val(doc)).collect();
            start_times.sort_unstable();
            BoardTimeline { name: name.clone(), first_doc: docs.start, start_times }
        };
        let mut boards: Vec<_> = segment.boards.iter().map(build_board).collect();
        boards.sort_unstable_by_key(|board| board.first_doc);
        let mut start_times: Vec<_> =
            boards.iter().flat_map(|board| &board.start_times).copied().collect();
        start_times.sort_unstable();
        Timeline { boards, start_times }
    }

    /// Counts the threads of all boards that started within `times`.
    pub fn count_threads(&self, times: &Range<u64>) -> usize {
        count_in_range(&self.start_times, times)
    }

    pub fn find_board(&self, doc: DocId) -> &BoardTimeline {
        let next_index = self.boards.partition_point(|board| board.first_doc <= doc);
        &self.boards[next_index.saturating_sub(1)]
    }
}

/// Returns the time of each live thread's newest document with its parent, newest first.
pub(super) fn sort_by_last_activity(segment: &Segment) -> Vec<(u64, DocId)> {
    let find_last_time = |parent_doc| {
        let times = segment.get_block_range(parent_doc).map(|doc| segment.times.get_val(doc));
        (times.max().unwrap_or(0), parent_doc)
    };
    let mut threads: Vec<_> =
        segment.iter_live_parents(&(0..segment.max_doc())).map(find_last_time).collect();
    threads.sort_unstable_by(|left, right| right.cmp(left));
    threads
}
