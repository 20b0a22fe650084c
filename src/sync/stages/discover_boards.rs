//! Board discovery, and selection of the boards to list.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::listing::get_backfill_horizon;
use crate::index::Snapshot;
use crate::model::{AccessRestriction, BoardName, Day, Timestamp, get_built_in_boards};
use crate::sync::checkpoint::{BoardCountsSample, DISCOVERY_KEY, ListingCheckpoint};
use crate::sync::crawler::Crawler;
use crate::sync::{SyncJob, SyncReport, Syncer};

const MILLIS_PER_DAY: i64 = 86_400_000;
/// Approximate number of section pages. Listing fewer boards than this directly is cheaper.
const SECTION_PAGE_COUNT: usize = 20;

/// A board in scope.
pub(crate) struct BoardTask {
    pub name: BoardName,
    /// `None` if no section page had the board, which must then be assumed changed.
    pub counts: Option<BoardCountsSample>,
    pub slot: DailySlot,
}

impl BoardTask {
    /// The time of `counts`, if they prove that the board has no post since its last list check.
    ///
    /// Equal totals are no proof, as a deletion offsets a reply. Only the count of today's posts
    /// is: it must be zero, and the last check must be of today.
    pub(crate) fn get_confirmed_at(&self, snapshot: &Snapshot) -> Option<Timestamp> {
        let recorded = snapshot.coverage.boards.get(&self.name)?;
        let BoardCountsSample { sampled_at, counts } = self.counts.as_ref()?;
        let is_confirmed = recorded.access.is_none()
            && counts.posts_today == 0
            && recorded.get_list_checked_at()?.day() == Day::today();
        is_confirmed.then_some(*sampled_at)
    }
}

/// A board's offset into the day, in milliseconds. Its daily work runs in the first round after
/// that time, which spreads the load evenly over rounds at any interval.
#[derive(Clone, Copy)]
pub(crate) struct DailySlot(i64);

impl DailySlot {
    fn new(index: usize, board_count: usize) -> DailySlot {
        DailySlot(MILLIS_PER_DAY * index as i64 / board_count as i64)
    }

    pub(crate) fn is_due(self, since: Timestamp, now: Timestamp) -> bool {
        let day_index =
            |timestamp: Timestamp| (timestamp.millis() - self.0).div_euclid(MILLIS_PER_DAY);
        day_index(since) != day_index(now)
    }
}

/// Also true if `timestamp` is in the future, because the clock was set back.
pub(crate) fn is_older_than_one_day(timestamp: Timestamp) -> bool {
    !(0..MILLIS_PER_DAY).contains(&(Timestamp::now().millis() - timestamp.millis()))
}

impl Syncer<'_> {
    /// Fetches and stores only the board names, titles and sections.
    pub fn discover_boards(&self) -> Result<SyncReport> {
        self.run_job(SyncJob::Discovery, |crawler| crawler.discover_boards())
    }
}

impl Crawler<'_> {
    pub(crate) fn discover_boards(&self) -> Result<()> {
        let boards = match self.forum.fetch_boards(self.context) {
            Ok(boards) => boards,
            Err(error) => return self.handle_fetch_error(None, "the list of boards", error),
        };
        for board in boards {
            let non_empty = |text: String| Some(text).filter(|text| !text.is_empty());
            self.update_coverage(&board.name, move |coverage| {
                coverage.title = non_empty(board.title).or(coverage.title.take());
                coverage.section = non_empty(board.section).or(coverage.section.take());
            })?;
        }
        self.save_checkpoint_by_key(
            None,
            DISCOVERY_KEY.into(),
            Some(serde_json::to_value(Timestamp::now())?),
        )
    }

    pub(crate) fn reject_forgotten_boards(&self) -> Result<()> {
        let forgotten = &self.store.load_snapshot()?.coverage.forgotten_boards;
        match self.boards.iter().find(|board| forgotten.contains(board)) {
            Some(board) => bail!(
                "{board} has been forgotten; `byr-mcp forget --board {board} --undo` lets syncs fetch it again"
            ),
            None => Ok(()),
        }
    }

    pub(crate) fn discover_boards_if_due(&self) -> Result<()> {
        let is_due = self.get_checkpoint_by_key(DISCOVERY_KEY).is_none_or(is_older_than_one_day);
        if is_due && self.boards.is_empty() { self.discover_boards() } else { Ok(()) }
    }

    /// The boards that were named, or else all that were discovered or have threads.
    pub(crate) fn list_board_tasks(&self) -> Result<Vec<BoardTask>> {
        Ok(self.build_board_tasks(BTreeMap::new(), &*self.flush_writer()?))
    }

    /// Like `list_board_tasks`, with current counts, unless listing the boards directly is cheaper.
    pub(crate) fn fetch_board_tasks_with_counts(&self) -> Result<Vec<BoardTask>> {
        if (1..=SECTION_PAGE_COUNT).contains(&self.boards.len()) {
            return self.list_board_tasks();
        }
        let sampled_at = Timestamp::now();
        let sections = self.forum.fetch_section_counts(self.context)?;
        for (section, error) in sections.failed_sections {
            tracing::info!(section, %error, "its boards are listed one by one instead");
        }
        let samples = sections.boards.into_iter();
        let samples = samples
            .map(|counts| (counts.board.clone(), Some(BoardCountsSample { sampled_at, counts })));
        Ok(self.build_board_tasks(samples.collect(), &*self.flush_writer()?))
    }

    fn build_board_tasks(
        &self,
        mut boards: BTreeMap<BoardName, Option<BoardCountsSample>>,
        snapshot: &Snapshot,
    ) -> Vec<BoardTask> {
        let coverage = &snapshot.coverage;
        let is_undiscovered =
            boards.is_empty() && coverage.boards.values().all(|board| board.title.is_none());
        let built_in =
            get_built_in_boards().iter().filter(|_| is_undiscovered).map(|board| &board.name);
        let stored = coverage.boards.keys().chain(snapshot.stats().boards.keys());
        for name in stored.chain(built_in).chain(self.boards) {
            boards.entry(name.clone()).or_default();
        }
        boards.retain(|name, _| self.is_in_scope(name, coverage));
        let board_count = boards.len();
        let build_task = |(index, (name, counts))| BoardTask {
            name,
            counts,
            slot: DailySlot::new(index, board_count),
        };
        boards.into_iter().enumerate().map(build_task).collect()
    }

    /// Whether `board` needs listing: its counts changed, or its last listing is over a day old.
    pub(crate) fn may_have_changed(&self, board: &BoardTask, snapshot: &Snapshot) -> bool {
        let Some(listing) = self.get_checkpoint::<ListingCheckpoint>(&board.name) else {
            return true;
        };
        let recorded = snapshot.coverage.boards.get(&board.name);
        let access = recorded.and_then(|coverage| coverage.access);
        let needs_backfill =
            recorded.and_then(|coverage| get_backfill_horizon(coverage.stale_since?)).is_some();
        let counts = board.counts.as_ref().zip(listing.counts.as_ref());
        is_older_than_one_day(listing.listed_at)
            || match access {
                Some(AccessRestriction::Refused) => self.boards.contains(&board.name),
                Some(AccessRestriction::NeedsLogin) => true,
                None => {
                    needs_backfill
                        || counts
                            .is_none_or(|(current, previous)| !current.has_same_counts(previous))
                }
            }
    }

    /// Whether the board is readable and its counts, even if unchanged, may hide a new reply.
    pub(crate) fn is_ambiguous(&self, board: &BoardTask, snapshot: &Snapshot) -> bool {
        board.get_confirmed_at(snapshot).is_none()
            && !self.is_inaccessible(&board.name, &snapshot.coverage)
    }

    /// Records a check of a board that is not listed, if its counts prove that nothing is new.
    pub(crate) fn record_unchanged_board(
        &self,
        board: &BoardTask,
        snapshot: &Snapshot,
    ) -> Result<()> {
        match board.get_confirmed_at(snapshot) {
            Some(sampled_at) => self.update_coverage(&board.name, move |coverage| {
                coverage.record_list_check(sampled_at)
            }),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 286 boards each round lists, and how often each board is listed in all.
    fn simulate_rounds(interval_minutes: i64, rounds: i64) -> (Vec<usize>, Vec<usize>) {
        let round_time =
            |round| Timestamp::from_millis(1_800_000_123_456 + round * interval_minutes * 60_000);
        let is_due = |board, round| {
            DailySlot::new(board, 286).is_due(round_time(round), round_time(round + 1))
        };
        let by_round =
            (0..rounds).map(|round| (0..286).filter(|&board| is_due(board, round)).count());
        let by_board =
            (0..286).map(|board| (0..rounds).filter(|&round| is_due(board, round)).count());
        (by_round.collect(), by_board.collect())
    }

    #[test]
    fn spreads_daily_listings_across_rounds() {
        let (by_round, by_board) = simulate_rounds(15, 96);
        assert_eq!(by_round.iter().max(), Some(&3));
        assert_eq!(by_board, [1; 286]);
    }

    #[test]
    fn lists_more_boards_after_longer_interval() {
        assert_eq!(simulate_rounds(12 * 60, 2).0, [143, 143]);
        assert_eq!(simulate_rounds(3 * 24 * 60, 1).0, [286]);
    }
}
