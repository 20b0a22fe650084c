//! `sync watch`: runs a round at each interval, and fetches busy feeds and the backlog in between.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;

use crate::forum::Error;
use crate::model::{BoardName, ThreadRef, Timestamp};
use crate::sync::feed_schedule::estimate_poll_intervals;
use crate::sync::stages::discover_boards::is_older_than_one_day;
use crate::sync::stages::fetch_threads::FetchLimits;
use crate::sync::{SyncEvent, SyncJob, SyncReport, Syncer};

/// Monotonic timers stop during system suspend, so the wall clock is polled at this interval.
const CLOCK_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Initial delay after a network error. Doubles on each retry, up to the watch interval.
const INITIAL_RETRY_DELAY: Duration = Duration::from_secs(15);

/// A wall-clock start time and duration. Also expires if the clock is set back before its start.
#[derive(Clone, Copy)]
struct WallClockTimer(Timestamp, Duration);

impl WallClockTimer {
    fn remaining_duration(self) -> Duration {
        Duration::try_from(self.0.age()).map_or(Duration::ZERO, |age| self.1.saturating_sub(age))
    }
}

/// The timers of the boards whose feeds could overflow before the next round.
type FeedTimers = Vec<(BoardName, WallClockTimer)>;

impl Syncer<'_> {
    /// Runs until cancelled, or until a non-retryable error occurs. A guest also polls the feeds of
    /// busy boards between rounds, each at most once per `min_poll_interval`.
    pub fn sync_watch(&self, interval: Duration, min_poll_interval: Duration) -> Result<()> {
        let _lock = self.acquire_sync_lock("watch")?;
        let result = self.run_watch_loop(interval, min_poll_interval);
        if self.cancel.check_cancelled().is_err() { Ok(()) } else { result }
    }

    fn run_watch_loop(&self, interval: Duration, min_poll_interval: Duration) -> Result<()> {
        let (mut excluded, mut excluded_since) = (HashSet::new(), Timestamp::now());
        let mut retry_delay = INITIAL_RETRY_DELAY;
        loop {
            let mut timer = WallClockTimer(Timestamp::now(), interval);
            let mut forum_error = self.emit_report(self.sync_recent()?)?;
            let (mut polled_at, mut has_backlog) = (HashMap::new(), true);
            while forum_error.is_none() && !timer.remaining_duration().is_zero() {
                if is_older_than_one_day(excluded_since) {
                    (excluded, excluded_since) = (HashSet::new(), Timestamp::now());
                }
                let feed_timers = self.schedule_feeds(timer.0, &polled_at, min_poll_interval)?;
                let timers = feed_timers.iter().map(|&(_, timer)| timer).chain([timer]);
                let next_timer = timers.min_by_key(|it| it.remaining_duration()).unwrap_or(timer);
                if has_backlog && !next_timer.remaining_duration().is_zero() {
                    forum_error = self.fetch_backlog(next_timer, &mut excluded)?;
                    has_backlog = next_timer.remaining_duration().is_zero();
                }
                if forum_error.is_none() {
                    self.wait_for_timer(next_timer)?;
                }
                if forum_error.is_none() && !timer.remaining_duration().is_zero() {
                    forum_error = self.poll_due_feeds(feed_timers, &mut polled_at)?;
                }
            }
            if let Some(Error::Unreachable(_) | Error::LockTimeout(_)) = forum_error {
                timer = WallClockTimer(Timestamp::now(), retry_delay.min(interval));
                retry_delay = retry_delay.saturating_mul(2);
            } else {
                retry_delay = INITIAL_RETRY_DELAY;
            }
            self.wait_for_timer(timer)?;
        }
    }

    /// Also waits for the end of a backoff that the forum has imposed.
    fn wait_for_timer(&self, timer: WallClockTimer) -> Result<()> {
        while !timer.remaining_duration().is_zero() || self.forum.get_active_backoff().is_some() {
            let remaining = Some(timer.remaining_duration()).filter(|it| !it.is_zero());
            self.cancel.sleep(remaining.unwrap_or(CLOCK_POLL_INTERVAL).min(CLOCK_POLL_INTERVAL))?;
        }
        Ok(())
    }

    fn fetch_backlog(
        &self,
        deadline: WallClockTimer,
        excluded: &mut HashSet<ThreadRef>,
    ) -> Result<Option<Error>> {
        let limits = FetchLimits {
            is_past_deadline: &|| deadline.remaining_duration().is_zero(),
            ..FetchLimits::UNLIMITED
        };
        self.emit_report(self.run_job(SyncJob::Backlog, |crawler| {
            crawler.fetch_incomplete_threads(&crawler.list_board_tasks()?, limits, excluded)
        })?)
    }

    /// Schedules only the boards that the current round checked through their feeds, so a watch
    /// with a login schedules none.
    fn schedule_feeds(
        &self,
        round_started_at: Timestamp,
        polled_at: &HashMap<BoardName, Timestamp>,
        min_interval: Duration,
    ) -> Result<FeedTimers> {
        let snapshot = self.store.load_snapshot()?;
        let create_timer = |(board, interval): (BoardName, Duration)| {
            let coverage =
                snapshot.coverage.boards.get(&board).filter(|it| it.is_checked_by_feed)?;
            let checked_at = coverage.checked_at.filter(|&time| time >= round_started_at)?;
            let started_at = polled_at.get(&board).map_or(checked_at, |&time| time.max(checked_at));
            let is_watched = self.boards.is_empty() || self.boards.contains(&board);
            is_watched.then(|| (board, WallClockTimer(started_at, interval.max(min_interval))))
        };
        Ok(estimate_poll_intervals(&snapshot).into_iter().filter_map(create_timer).collect())
    }

    /// Records each attempt in `polled_at`, so that a failing feed also waits for its interval.
    fn poll_due_feeds(
        &self,
        mut timers: FeedTimers,
        polled_at: &mut HashMap<BoardName, Timestamp>,
    ) -> Result<Option<Error>> {
        timers.retain(|(_, timer)| timer.remaining_duration().is_zero());
        self.emit_report(self.run_job(SyncJob::BusyFeeds, |crawler| {
            timers.into_iter().try_for_each(|(board, _)| {
                polled_at.insert(board.clone(), Timestamp::now());
                crawler.sync_feed(&board)
            })
        })?)
    }

    /// Emits `report`, and returns its forum error, if any. Any other error is returned as `Err`.
    fn emit_report(&self, mut report: SyncReport) -> Result<Option<Error>> {
        self.cancel.check_cancelled()?;
        let forum_error =
            report.stop_error.as_ref().and_then(|error| error.downcast_ref::<Error>());
        let forum_error = forum_error.cloned();
        if let Some(error) = report.stop_error.take_if(|_| forum_error.is_none()) {
            return Err(error);
        }
        let is_notable = match report.job {
            SyncJob::Backlog => report.requests > 0,
            SyncJob::BusyFeeds => {
                report.changes.new_threads > 0
                    || forum_error.is_some()
                    || !report.skipped.is_empty()
            }
            _ => true,
        };
        if is_notable {
            (self.observer)(SyncEvent::Finished(&report));
        }
        Ok(forum_error)
    }
}
