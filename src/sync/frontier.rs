//! The crawl frontier: incomplete stored threads, highest priority first. It is computed from the
//! fast fields one batch at a time, so memory use is independent of the forum's size.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use anyhow::Result;

use super::checkpoint::MarkedThreads;
use crate::index::{DocAddress, Snapshot, ThreadFastFields};
use crate::model::{BoardName, Completeness, Day, PAGE_SIZE, Source, ThreadRef};

/// Number of threads in a full feed.
pub(crate) const FEED_ITEM_COUNT: usize = 20;

const BATCH_SIZE: usize = 10_000;
/// Doubling a thread's reply count raises its priority as much as being this many days newer.
const DAYS_PER_DOUBLING: f64 = 180.0;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FetchTask {
    /// False if it only has outdated posts, which orders it after all others.
    has_unfetched_posts: bool,
    /// A moderator's mark outranks any `priority`.
    is_marked: bool,
    priority: i64,
    pub key: ThreadRef,
    /// Estimated number of page requests.
    pub estimated_pages: u32,
}

impl FetchTask {
    /// Creates a task with priority 0, for a thread that may not be stored.
    pub(crate) fn without_priority(key: ThreadRef) -> FetchTask {
        FetchTask {
            has_unfetched_posts: true,
            is_marked: false,
            priority: 0,
            key,
            estimated_pages: 1,
        }
    }

    pub(crate) fn from_fast_fields(board: &BoardName, thread: &ThreadFastFields) -> FetchTask {
        let day = thread.day.max(thread.last_day).map_or(0, |day| day.start_seconds() / 86_400);
        let activity_bonus = DAYS_PER_DOUBLING * (f64::from(thread.activity) + 1.0).log2();
        let unfetched_pages =
            thread.activity.saturating_sub(thread.stored_post_count) / PAGE_SIZE + 1;
        let stored_pages = match thread.flags.has_outdated_posts() {
            true => thread.stored_post_count.saturating_sub(1) / PAGE_SIZE,
            false => u32::from(thread.stored_post_count > PAGE_SIZE),
        };
        FetchTask {
            has_unfetched_posts: thread.flags.has_unfetched_posts(),
            is_marked: false,
            priority: day + activity_bonus as i64,
            key: ThreadRef { board: board.clone(), id: thread.id },
            estimated_pages: unfetched_pages + stored_pages,
        }
    }
}

/// Selects the threads that enter the frontier.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TaskFilter {
    /// Last active on or after this day.
    pub since: Option<Day>,
    /// Skips threads that already have this many pages stored.
    pub max_pages: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Frontier {
    /// Up to `BATCH_SIZE` tasks, in descending priority.
    pub batch: Vec<FetchTask>,
    /// Total over all matching threads, including those beyond `batch`.
    pub thread_count: usize,
    pub page_count: usize,
}

impl Frontier {
    pub(crate) fn from_snapshot(
        snapshot: &Snapshot,
        boards: &[BoardName],
        filter: TaskFilter,
        excluded: &HashSet<ThreadRef>,
        get_marked_threads: impl Fn(&BoardName) -> Option<MarkedThreads>,
    ) -> Result<Frontier> {
        let (mut frontier, mut top_tasks) = (Frontier::default(), BinaryHeap::new());
        for board in boards {
            let MarkedThreads(marked_ids) = get_marked_threads(board).unwrap_or_default();
            for address in snapshot.list_board_threads(board) {
                if !filter.needs_fetch(snapshot, address)? {
                    continue;
                }
                let mut task =
                    FetchTask::from_fast_fields(board, &snapshot.read_fast_fields_at(address));
                if excluded.contains(&task.key) {
                    continue;
                }
                task.is_marked = marked_ids.contains(&task.key.id);
                task.estimated_pages =
                    task.estimated_pages.min(filter.max_pages.unwrap_or(u32::MAX));
                frontier.thread_count += 1;
                frontier.page_count += task.estimated_pages as usize;
                top_tasks.push(Reverse(task));
                if top_tasks.len() > BATCH_SIZE {
                    top_tasks.pop();
                }
            }
        }
        frontier.batch = top_tasks.into_sorted_vec().into_iter().map(|task| task.0).collect();
        Ok(frontier)
    }
}

impl TaskFilter {
    fn needs_fetch(&self, snapshot: &Snapshot, address: DocAddress) -> Result<bool> {
        let thread = snapshot.read_fast_fields_at(address);
        let read_metadata = || anyhow::Ok(snapshot.read_thread_record_at(address)?.metadata);
        let is_incomplete = match thread.is_deleted {
            // Refetch on a later day to confirm the deletion, as `forget --deleted` requires.
            true => {
                let mark = read_metadata()?.deleted.filter(|_| thread.stored_post_count > 0);
                mark.is_some_and(|mark| !mark.is_confirmed() && mark.latest.day() < Day::today())
            }
            false => {
                let is_below_page_limit = |pages| thread.stored_post_count / PAGE_SIZE < pages;
                (thread.flags.has_unfetched_posts() || thread.flags.has_outdated_posts())
                    && self.max_pages.is_none_or(is_below_page_limit)
            }
        };
        if !is_incomplete || thread.day.max(thread.last_day) >= self.since {
            return Ok(is_incomplete);
        }
        let metadata = read_metadata()?;
        let last_top_ten_day = metadata.top10.last().map(|entry| entry.day);
        Ok(metadata.last_reply_at.map(|time| time.day()).max(last_top_ten_day) >= self.since)
    }
}

/// The board's threads that are queued only for their outdated posts, and their pages.
pub(crate) fn count_outdated(snapshot: &Snapshot, board: &BoardName) -> (u64, u64) {
    let threads = snapshot
        .list_board_threads(board)
        .into_iter()
        .map(|address| snapshot.read_fast_fields_at(address));
    let outdated = threads.filter(|mark| {
        mark.completeness == Completeness::Complete && mark.flags.has_outdated_posts()
    });
    outdated.fold((0, 0), |(thread_count, page_count), thread| {
        (thread_count + 1, page_count + u64::from(thread.stored_post_count.div_ceil(PAGE_SIZE)))
    })
}

/// Counts the threads of `board` that satisfy `is_requested` and that its feed would complete:
/// those among the newest `FEED_ITEM_COUNT` that are listed with no replies.
pub(crate) fn count_completable_by_feed(
    snapshot: &Snapshot,
    board: &BoardName,
    is_requested: impl Fn(u64) -> bool,
) -> usize {
    let threads = snapshot
        .list_board_threads(board)
        .into_iter()
        .rev()
        .map(|address| snapshot.read_fast_fields_at(address));
    let is_completable = |thread: &ThreadFastFields| {
        thread.completeness == Completeness::NotIndexed
            && thread.activity == 0
            && thread.flags.has_source(Source::List)
    };
    let newest = threads.filter(|thread| !thread.is_deleted).take(FEED_ITEM_COUNT);
    newest.filter(is_completable).filter(|thread| is_requested(thread.id)).count()
}
