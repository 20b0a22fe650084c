//! Index statistics, derived from the fast fields so that they always match the documents.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Segment, ThreadFastFields};
use crate::model::{BoardName, Completeness, Day, Source};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThreadStats {
    pub thread_count: u64,
    /// Threads with at least one post.
    pub with_body_count: u64,
    /// Threads with all their posts.
    pub complete_count: u64,
    pub post_count: u64,
    pub earliest_day: Option<Day>,
    pub latest_day: Option<Day>,
    /// Number of threads with data from each of [`Source::ALL`].
    pub source_counts: [u64; Source::ALL.len()],
}

impl ThreadStats {
    pub fn from_fast_fields(thread: &ThreadFastFields) -> ThreadStats {
        ThreadStats {
            thread_count: 1,
            with_body_count: u64::from(thread.completeness != Completeness::NotIndexed),
            complete_count: u64::from(thread.completeness == Completeness::Complete),
            post_count: thread.stored_post_count.into(),
            earliest_day: thread.day,
            latest_day: thread.day.max(thread.last_day),
            source_counts: Source::ALL.map(|source| thread.flags.has_source(source).into()),
        }
    }

    pub fn merge(&mut self, other: &ThreadStats) {
        self.thread_count += other.thread_count;
        self.with_body_count += other.with_body_count;
        self.complete_count += other.complete_count;
        self.post_count += other.post_count;
        self.earliest_day = self.earliest_day.into_iter().chain(other.earliest_day).min();
        self.latest_day = self.latest_day.max(other.latest_day);
        self.source_counts
            .iter_mut()
            .zip(other.source_counts)
            .for_each(|(count, other_count)| *count += other_count);
    }
}

#[derive(Clone, Debug, Default)]
pub struct IndexStats {
    pub total: ThreadStats,
    /// Only boards that have threads.
    pub boards: BTreeMap<BoardName, ThreadStats>,
    pub threads_by_year: BTreeMap<i16, u64>,
    /// Keyed by thread posting day. Populated only in per-segment statistics.
    pub days: FxHashMap<Day, ThreadStats>,
}

impl IndexStats {
    pub fn from_segment(segment: &Segment) -> IndexStats {
        let mut index_stats = IndexStats::default();
        for (board, docs) in &segment.boards {
            let mut stats = ThreadStats::default();
            for thread in segment.iter_live_parents(docs).map(|head| segment.read_fast_fields(head))
            {
                let thread_stats = ThreadStats::from_fast_fields(&thread);
                stats.merge(&thread_stats);
                thread
                    .day
                    .into_iter()
                    .for_each(|day| index_stats.days.entry(day).or_default().merge(&thread_stats));
            }
            if stats.thread_count > 0 {
                index_stats.total.merge(&stats);
                index_stats.boards.insert(board.clone(), stats);
            }
        }
        for (day, stats) in &index_stats.days {
            *index_stats.threads_by_year.entry(day.date().year()).or_default() +=
                stats.thread_count;
        }
        index_stats
    }

    pub fn merge(&mut self, other: &IndexStats) {
        self.total.merge(&other.total);
        for (board, stats) in &other.boards {
            self.boards.entry(board.clone()).or_default().merge(stats);
        }
        for (&year, thread_count) in &other.threads_by_year {
            *self.threads_by_year.entry(year).or_default() += thread_count;
        }
    }
}
