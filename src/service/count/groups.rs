//! Groups matches by period or by board, with the size of each group in the index.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::civil::Date;
use rustc_hash::FxHashMap;

use super::{CountGroup, ThreadCounts};
use crate::index::Snapshot;
use crate::index::schema::{decode_day, encode_date_range, encode_time};
use crate::model::{BoardName, Day, PostTime};
use crate::search::{Request, ThreadMatch};
use crate::service::search::PreparedSearch;

/// The length of a period, in months.
pub(crate) const YEAR: i32 = 12;
pub(crate) const MONTH: i32 = 1;
const UNDATED_KEY: &str = "undated";

/// Counts the stored threads within the filters of a request.
pub(crate) struct IndexScope<'a> {
    snapshot: &'a Snapshot,
    request: &'a Request,
    times: Range<u64>,
}

impl IndexScope<'_> {
    pub(crate) fn new(search: &PreparedSearch) -> IndexScope<'_> {
        let times = encode_date_range(search.request.dates).unwrap_or(0..u64::MAX);
        IndexScope { snapshot: &search.snapshot, request: &search.request, times }
    }

    /// Counts the threads in scope that started within `times`.
    pub(crate) fn count_threads(&self, times: Range<u64>) -> u64 {
        let times = times.start.max(self.times.start)..times.end.min(self.times.end);
        let Request { boards, excluded_boards, .. } = self.request;
        let count_on_board = |board| self.count_board_threads(board, &times);
        if !boards.is_empty() {
            let included = boards.iter().filter(|board| !excluded_boards.contains(board));
            return included.map(count_on_board).sum();
        }
        let segments = self.snapshot.segments.iter();
        let total: usize = segments.map(|it| it.get_timeline().count_threads(&times)).sum();
        let distinct_excluded = BTreeSet::from_iter(excluded_boards);
        total as u64 - distinct_excluded.into_iter().map(count_on_board).sum::<u64>()
    }

    fn count_board_threads(&self, board: &BoardName, times: &Range<u64>) -> u64 {
        let segments = self.snapshot.segments.iter();
        let timelines = segments.filter_map(|segment| {
            Some(segment.get_timeline().find_board(segment.boards.get(board)?.start))
        });
        timelines.map(|timeline| timeline.count_threads(times) as u64).sum()
    }
}

/// Returns the periods from the first match to the last, omitting those with no stored thread.
pub(crate) fn group_by_period(
    search: &PreparedSearch,
    matches: Vec<ThreadMatch>,
    month_count: i32,
) -> Vec<CountGroup> {
    let (mut periods, mut undated) = (BTreeMap::<i32, Vec<_>>::new(), Vec::new());
    for thread in matches {
        match decode_day(thread.time).map(Day::date) {
            Some(date) => {
                let month = i32::from(date.year()) * 12 + i32::from(date.month()) - 1;
                periods.entry(month / month_count).or_default().push(thread);
            }
            None => undated.push(thread),
        }
    }
    let scope = IndexScope::new(search);
    let build_group = |key, matches: &[_], times| CountGroup {
        key,
        counts: ThreadCounts::from_matches(&search.snapshot, matches),
        indexed_threads: scope.count_threads(times),
    };
    let bounds = periods.keys().next().zip(periods.keys().next_back());
    let dated_groups = bounds.into_iter().flat_map(|(&first, &last)| first..=last).map(|period| {
        let month = period * month_count;
        let key = match month_count {
            YEAR => period.to_string(),
            _ => format!("{}-{:02}", month / 12, month % 12 + 1),
        };
        let times = encode_month_start(month)..encode_month_start(month + month_count);
        build_group(key, periods.get(&period).map_or(&[][..], Vec::as_slice), times)
    });
    let mut groups: Vec<_> =
        dated_groups.filter(|group| group.counts.threads + group.indexed_threads > 0).collect();
    groups.extend((!undated.is_empty()).then(|| build_group(UNDATED_KEY.into(), &undated, 0..1)));
    groups
}

/// `month` counts from January of the year 0.
fn encode_month_start(month: i32) -> u64 {
    let date = Date::new((month / 12) as i16, (month % 12 + 1) as i8, 1);
    date.map_or(u64::MAX, |date| encode_time(Some(PostTime::from_day(Day::from_date(date)))))
}

pub(crate) fn group_by_board(
    search: &PreparedSearch,
    matches: Vec<ThreadMatch>,
) -> Vec<CountGroup> {
    let get_board = |thread: &ThreadMatch| {
        let segment = &search.snapshot.segments[thread.parent.segment_ord];
        &segment.get_timeline().find_board(thread.parent.doc_id).name
    };
    let mut boards = FxHashMap::<_, Vec<_>>::default();
    for run in matches.chunk_by(|left, right| std::ptr::eq(get_board(left), get_board(right))) {
        boards.entry(get_board(&run[0])).or_default().extend_from_slice(run);
    }
    let scope = IndexScope::new(search);
    let build_group = |(board, matches): (&BoardName, Vec<_>)| CountGroup {
        key: board.to_string(),
        counts: ThreadCounts::from_matches(&search.snapshot, &matches),
        indexed_threads: match search.request.dates.is_unbounded() {
            true => search.snapshot.stats().boards.get(board).map_or(0, |it| it.thread_count),
            false => scope.count_board_threads(board, &scope.times),
        },
    };
    sort_by_size(boards.into_iter().map(build_group).collect())
}

pub(crate) fn sort_by_size(mut groups: Vec<CountGroup>) -> Vec<CountGroup> {
    let get_size =
        |group: &CountGroup| Reverse((group.counts.threads, group.counts.distinct_threads));
    groups.sort_by(|a, b| get_size(a).cmp(&get_size(b)).then_with(|| a.key.cmp(&b.key)));
    groups
}
