//! Pagination cursor over a board list that changes concurrently.
//!
//! Rows are sorted by last reply. A new post shifts rows down, which only repeats one. A deletion
//! shifts them up, possibly onto a page that was already read, so the cursor then rewinds.

use rustc_hash::FxHashMap;

use crate::forum::{ListPage, ListRow};
use crate::model::{Day, PostTime};
use crate::sync::checkpoint::ListAnchor;

pub(crate) struct ListCursor {
    page_number: u32,
    total_pages: u32,
    pub total_threads: Option<u32>,
    anchor: Option<ListAnchor>,
    /// Rows may have shifted up, so pages are read in reverse until one reaches `anchor`.
    is_seeking: bool,
    /// `(page, reply count)` of each row read so far, keyed by thread id.
    seen_rows: FxHashMap<u64, (u32, u32)>,
    /// Whether an unread thread may have moved to the top of the list.
    pub has_shifted: bool,
}

impl ListCursor {
    pub(crate) fn new() -> ListCursor {
        ListCursor::resume_after(0, None)
    }

    /// Resumes after `pages_done` pages. The list must not have changed since.
    pub(crate) fn resume_after(pages_done: u32, anchor: Option<ListAnchor>) -> ListCursor {
        let page_number = pages_done.saturating_add(1);
        ListCursor {
            page_number,
            total_pages: page_number,
            total_threads: None,
            anchor,
            is_seeking: false,
            seen_rows: FxHashMap::default(),
            has_shifted: false,
        }
    }

    /// Rewinds to `page_number`, and seeks backwards from there to `anchor`.
    pub(crate) fn rewind_to(&mut self, page_number: u32) {
        (self.page_number, self.is_seeking, self.has_shifted) = (page_number.max(1), true, true);
    }

    pub(crate) fn next_page(&self) -> Option<u32> {
        Some(self.page_number).filter(|&next| next <= self.total_pages)
    }

    /// Returns the number of fully read pages and the anchor, or `None` while seeking.
    pub(crate) fn get_progress(&self) -> Option<(u32, Option<ListAnchor>)> {
        (!self.is_seeking).then_some((self.page_number - 1, self.anchor))
    }

    /// Whether every row with a reply at `time` or later has been read.
    pub(crate) fn has_passed(&self, time: PostTime) -> bool {
        let anchor = self.get_progress().and_then(|(_, anchor)| anchor);
        anchor.is_some_and(|anchor| time.is_later_than(anchor.last_reply_at))
    }

    /// The first day from which every row with a reply has been read.
    pub(crate) fn get_listed_since(&self) -> Option<Day> {
        Some(self.get_progress()?.1?.last_reply_at.day().add_days(1))
    }

    pub(crate) fn skip_page(&mut self) {
        (self.page_number, self.anchor, self.is_seeking) = (self.page_number + 1, None, false);
    }

    pub(crate) fn advance_past(&mut self, page: &ListPage) {
        let has_shrunk = self.total_threads.zip(page.total_threads).is_some_and(|(a, b)| b < a);
        (self.total_pages, self.total_threads) = (page.total_pages, page.total_threads);
        let rewind_page = self.record_rows(page);
        if let Some(previous_page) = rewind_page {
            (self.page_number, self.anchor, self.is_seeking) = (previous_page, None, false);
        } else if (has_shrunk || self.is_seeking) && !self.reaches_anchor(page) {
            self.rewind_to(page.page - 1);
        } else {
            self.anchor = iter_anchors(page).next_back().or(self.anchor);
            (self.page_number, self.is_seeking) = (page.page + 1, false);
        }
    }

    /// Returns the earliest previous page of any thread that lost a reply and moved down to `page`.
    /// That shifts the rows in between up without changing `total_threads`.
    fn record_rows(&mut self, page: &ListPage) -> Option<u32> {
        let record_row = |row: &ListRow| {
            let metadata = &row.update.thread.metadata;
            let replies = metadata.reply_count.map_or(0, |count| count.replies);
            let (previous_page, previous_replies) =
                self.seen_rows.insert(metadata.key.id, (page.page, replies))?;
            self.has_shifted = true;
            (replies < previous_replies && previous_page < page.page).then_some(previous_page)
        };
        page.rows.iter().filter(|row| !row.is_sticky).filter_map(record_row).min()
    }

    fn reaches_anchor(&self, page: &ListPage) -> bool {
        let Some(anchor) = self.anchor.filter(|_| page.page > 1) else { return true };
        iter_anchors(page).any(|row| {
            let is_anchor_thread = row.thread_id == anchor.thread_id;
            row.last_reply_at.is_later_than(anchor.last_reply_at)
                || is_anchor_thread && !anchor.last_reply_at.is_later_than(row.last_reply_at)
        })
    }
}

/// Iterates over the non-sticky rows of `page`, which are sorted by last reply time.
pub(crate) fn iter_anchors(page: &ListPage) -> impl DoubleEndedIterator<Item = ListAnchor> {
    page.rows.iter().filter(|row| !row.is_sticky).filter_map(|row| {
        let metadata = &row.update.thread.metadata;
        Some(ListAnchor { thread_id: metadata.key.id, last_reply_at: metadata.last_reply_at? })
    })
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BTreeSet;

    use super::*;
    use crate::forum::EndpointKind;
    use crate::model::{ReplyCount, Thread, ThreadRef, Timestamp};

    /// Each thread's id, and the times of its posts.
    type SimulatedBoard = Vec<(u64, Vec<i64>)>;

    fn build_page(board: &mut SimulatedBoard, page: u32) -> Result<ListPage, u32> {
        board.sort_by_key(|(id, times)| Reverse((times.last().copied(), *id)));
        let total_pages = board.len().div_ceil(30) as u32;
        let build_row = |(id, times): &(u64, Vec<i64>)| {
            let mut thread = Thread::new(ThreadRef { board: "Job".parse().unwrap(), id: *id });
            let replies = times.len() as u32 - 1;
            thread.metadata.reply_count =
                Some(ReplyCount { replies, is_lower_bound: false, fetched_at: Timestamp::now() });
            thread.metadata.last_reply_at = times
                .last()
                .map(|&seconds| PostTime::from_day(PostTime::from_unix_seconds(seconds).day()));
            ListRow { update: thread.into(), is_sticky: false, is_marked: false }
        };
        let rows = board.chunks(30).nth(page as usize - 1).ok_or(total_pages)?;
        let (rows, total_threads) =
            (rows.iter().map(build_row).collect(), Some(board.len() as u32));
        Ok(ListPage {
            rows,
            page,
            total_pages,
            total_threads,
            endpoint_kind: EndpointKind::Desktop,
        })
    }

    #[test]
    fn visits_every_stable_row_during_concurrent_changes() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let generate_thread = |id| {
                let first = rng.i64(0..2_000_000);
                (id, vec![first, first + rng.i64(0..2_000_000)])
            };
            let mut board: SimulatedBoard = (0..200).map(generate_thread).collect();
            let mut unvisited: BTreeSet<u64> = (0..200).collect();
            let (mut cursor, mut changes) = (ListCursor::new(), 200..206);
            while let Some(next) = cursor.next_page() {
                match build_page(&mut board, next) {
                    Ok(page) => {
                        cursor.advance_past(&page);
                        for row in page.rows {
                            unvisited.remove(&row.update.thread.metadata.key.id);
                        }
                    }
                    Err(last) => cursor.rewind_to(last),
                }
                let Some(id) = changes.next() else { continue };
                let index = rng.usize(..board.len());
                match rng.u8(..4) {
                    0 => board.push((id, vec![9_000_000])),
                    1 if board[index].1.len() > 1 => _ = board[index].1.pop(),
                    2 => {
                        board[index].1.push(9_000_000);
                        unvisited.remove(&board[index].0);
                    }
                    _ => _ = unvisited.remove(&board.remove(index).0),
                }
            }
            assert_eq!(unvisited, BTreeSet::new(), "seed {seed}");
        }
    }
}
