//! `sync recent` and `sync public`: one incremental crawl round.

use anyhow::Result;

use crate::model::{Day, PostTime, Timestamp};
use crate::sync::checkpoint::{FeedCheckpoint, ListingCheckpoint};
use crate::sync::crawler::Crawler;
use crate::sync::stages::discover_boards::{BoardTask, is_older_than_one_day};
use crate::sync::writer::WriterMessage;
use crate::sync::{SyncJob, SyncReport, Syncer};

/// Days to list on a board that has never been checked.
const INITIAL_LOOKBACK_DAYS: i32 = 3;
/// A new reply and the deletion of one of today's posts cancel out in all counts. So each round
/// also lists this many unchanged boards with posts today, least recently listed first.
const ACTIVE_BOARDS_PER_ROUND: usize = 8;
/// Extra boards per changed board after the first, as such misses are likelier on a busy forum.
const ACTIVE_BOARDS_PER_CHANGE: usize = 3;
/// A round that lists fewer boards than this adds others whose counts are ambiguous.
/// With the section pages and the top ten, a quiet round stays within 40 requests.
const LISTINGS_PER_QUIET_ROUND: usize = 15;

impl Syncer<'_> {
    /// Discovers the boards, and reads the top ten and every feed. Never uses the account.
    pub fn sync_public(&self) -> Result<SyncReport> {
        self.run_job(SyncJob::Public, |crawler| {
            crawler.discover_boards()?;
            crawler.sync_top_ten()?;
            crawler.sync_feeds(&crawler.list_board_tasks()?)?;
            crawler.fetch_unforgotten_threads()
        })
    }

    /// Stores every new post or, as a guest, the first post of every new thread.
    pub fn sync_recent(&self) -> Result<SyncReport> {
        self.run_job(SyncJob::Recent, |crawler| {
            crawler.reject_forgotten_boards()?;
            crawler.discover_boards_if_due()?;
            if crawler.boards.is_empty() {
                crawler.sync_top_ten()?;
            }
            if crawler.is_logged_in {
                crawler.run_listing_round()?
            } else {
                crawler.run_feed_round()?
            }
            crawler.fetch_unforgotten_threads()?;
            let (started_at, is_complete) = {
                let report = crawler.lock_report();
                (report.started_at, report.skipped.is_empty() && crawler.boards.is_empty())
            };
            if is_complete {
                crawler.send_update(WriterMessage::RoundFinished { started_at })
            } else {
                Ok(())
            }
        })
    }
}

impl Crawler<'_> {
    fn sync_feeds(&self, boards: &[BoardTask]) -> Result<()> {
        for (index, board) in boards.iter().enumerate() {
            self.emit_progress("Reading feeds", index, boards.len(), "boards");
            self.sync_feed(&board.name)?;
        }
        Ok(())
    }

    fn run_feed_round(&self) -> Result<()> {
        let note = format!(
            "Without a login only new threads are seen, not replies: {}.",
            self.format_login_hint()
        );
        self.lock_report().notes.push(note);
        let mut boards = self.list_board_tasks()?;
        boards.retain(|board| {
            let confirmed_empty_at = self
                .get_checkpoint::<FeedCheckpoint>(&board.name)
                .and_then(|checkpoint| checkpoint.confirmed_empty_at);
            self.boards.contains(&board.name)
                || confirmed_empty_at.is_none_or(|timestamp| {
                    is_older_than_one_day(timestamp)
                        || board.slot.is_due(timestamp, Timestamp::now())
                })
        });
        self.sync_feeds(&boards)
    }

    fn run_listing_round(&self) -> Result<()> {
        let boards = self.fetch_board_tasks_with_counts()?;
        let snapshot = self.store.load_snapshot()?;
        let get_listing = |board: &BoardTask| self.get_checkpoint::<ListingCheckpoint>(&board.name);
        let (mut due, mut unchanged): (Vec<_>, Vec<_>) = boards.iter().partition(|board| {
            self.may_have_changed(board, &snapshot)
                || get_listing(board).is_some_and(|checkpoint| {
                    board.slot.is_due(checkpoint.listed_at, Timestamp::now())
                })
        });
        unchanged
            .sort_by_cached_key(|board| get_listing(board).map(|checkpoint| checkpoint.listed_at));
        let is_active = |board: &mut &BoardTask| {
            board.counts.as_ref().is_some_and(|sample| sample.counts.posts_today > 0)
                && !self.is_inaccessible(&board.name, &snapshot.coverage)
        };
        let changed_count =
            due.iter().filter(|board| self.may_have_changed(board, &snapshot)).count();
        let extra_count =
            ACTIVE_BOARDS_PER_ROUND + ACTIVE_BOARDS_PER_CHANGE * changed_count.saturating_sub(1);
        due.extend(unchanged.extract_if(.., is_active).take(extra_count));
        let spare_count = LISTINGS_PER_QUIET_ROUND.saturating_sub(due.len());
        let is_ambiguous = |board: &mut &BoardTask| self.is_ambiguous(board, &snapshot);
        due.extend(unchanged.extract_if(.., is_ambiguous).take(spare_count));

        let unchecked_count =
            unchanged.iter().filter(|checkpoint| self.is_ambiguous(checkpoint, &snapshot)).count();
        if unchecked_count > 0 {
            self.lock_report().notes.push(format!(
                "Boards left for later rounds: {unchecked_count}. Their counts are unchanged, \
                 but a deletion can offset a reply."
            ));
        }
        unchanged
            .into_iter()
            .try_for_each(|board| self.record_unchanged_board(board, &snapshot))?;
        drop(snapshot);
        let initial_watermark = PostTime::from_day(Day::today().add_days(-INITIAL_LOOKBACK_DAYS));
        for (index, board) in due.iter().enumerate() {
            self.emit_progress("Listing boards", index, due.len(), "boards");
            self.list_recent_pages(board, Some(initial_watermark))?;
        }
        self.fetch_changed_threads(&boards)
    }
}
