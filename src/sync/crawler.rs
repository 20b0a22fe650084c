//! State shared by the stages of one sync run, and their error handling.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::Sender;
use parking_lot::{Mutex, MutexGuard};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::checkpoint::Checkpoint;
use super::writer::{self, WriterMessage};
use super::{SkippedItem, SyncEvent, SyncJob, SyncReport, Syncer};
use crate::forum::{self, ForumClient, RequestContext};
use crate::index::Snapshot;
use crate::model::{
    ANONYMOUS_BOARD, AccessRestriction, BoardCoverage, BoardName, Coverage, ThreadUpdate,
    inherit_clock,
};
use crate::store::{Checkpoints, CommitStats, Store, WriteBatch};

/// Time allowed for the final commit after Ctrl-C. An aborted batch is refetched by the next run.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(600);

pub(crate) struct Crawler<'a> {
    /// For snapshots only: stages write through `update_sender`.
    pub store: &'a Store,
    pub forum: &'a ForumClient,
    /// The boards that the user named. Empty for all.
    pub boards: &'a [BoardName],
    pub crawl_delay: Duration,
    pub observer: &'a (dyn Fn(SyncEvent) + Sync),
    pub context: RequestContext<'a>,
    pub is_logged_in: bool,
    update_sender: Sender<WriterMessage>,
    /// Includes changes that were sent to the writer but are not yet committed.
    checkpoints: Mutex<Checkpoints>,
    report: Mutex<SyncReport>,
}

impl Syncer<'_> {
    /// Calls `run_stages` alongside a writer thread. Fetched data is committed even if it fails.
    pub(super) fn run_job(
        &self,
        job: SyncJob,
        run_stages: impl FnOnce(&Crawler) -> Result<()>,
    ) -> Result<SyncReport> {
        let (started_at, initial_request_count) = (Instant::now(), self.forum.request_count());
        let context = RequestContext::for_background(self.cancel);
        let context = if job == SyncJob::Public { context.as_guest() } else { context };
        let (update_sender, update_receiver) =
            crossbeam_channel::bounded(writer::MAX_BATCH_UPDATES);
        let is_logged_in = self.forum.get_user_id(context)?.is_some();
        let checkpoints =
            Mutex::new(self.store.begin_transaction(self.cancel)?.checkpoints_mut()?.clone());
        let report = Mutex::new(SyncReport::new(job));
        let Syncer { store, forum, boards, crawl_delay, observer, .. } = *self;
        let crawler = Crawler {
            store,
            forum,
            boards,
            crawl_delay,
            observer,
            context,
            is_logged_in,
            update_sender,
            checkpoints,
            report,
        };

        let (writer_cancel, mut commit_stats) =
            (self.cancel.with_grace_period(SHUTDOWN_TIMEOUT), CommitStats::default());
        let mut report = std::thread::scope(|scope| {
            let writer = scope.spawn(inherit_clock(|| {
                writer::run_writer(self.store, update_receiver, &writer_cancel, &mut commit_stats)
            }));
            let result = run_stages(&crawler);
            let Crawler { update_sender, report, .. } = { crawler };
            drop(update_sender);
            let write_result =
                writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let report = report.into_inner();
            SyncReport { stop_error: write_result.and(result).err(), ..report }
        });
        if report.stop_error.is_some() && self.cancel.check_cancelled().is_err() {
            report.stop_error = Some(anyhow!("stopped; run the same command again to go on"));
        }
        report.changes = commit_stats;
        report.requests = self.forum.request_count() - initial_request_count;
        report.seconds = started_at.elapsed().as_millis() as f64 / 1000.0;
        Ok(report)
    }
}

/// Writes and checkpoints.
impl Crawler<'_> {
    pub(crate) fn send_update(&self, update: WriterMessage) -> Result<()> {
        // `run_job` replaces this error with the writer's more specific one.
        self.update_sender.send(update).map_err(|_| anyhow!("the index could not be written"))
    }

    pub(crate) fn add_updates(&self, updates: Vec<ThreadUpdate>) -> Result<()> {
        if updates.is_empty() {
            Ok(())
        } else {
            self.send_update(WriterMessage::ThreadUpdates(updates))
        }
    }

    pub(crate) fn add_batch(&self, batch: WriteBatch) -> Result<()> {
        for (board, timestamp) in batch.feeds_answered {
            self.update_coverage(&board, move |coverage| {
                coverage.feed_answered_at = Some(timestamp)
            })?;
        }
        self.add_updates(batch.updates)
    }

    pub(crate) fn update_coverage(
        &self,
        board: &BoardName,
        mutate: impl FnOnce(&mut BoardCoverage) + Send + 'static,
    ) -> Result<()> {
        self.send_update(WriterMessage::Board(board.clone(), Box::new(mutate)))
    }

    /// Blocks until all sent updates are committed, and returns the resulting snapshot.
    pub(crate) fn flush_writer(&self) -> Result<Arc<Snapshot>> {
        let (ack_sender, ack_receiver) = crossbeam_channel::bounded(1);
        self.send_update(WriterMessage::Flush(ack_sender))?;
        ack_receiver.recv().map_err(|_| anyhow!("the index could not be written"))?;
        self.store.load_snapshot()
    }

    /// Returns `None` if the checkpoint at `key` is missing or, with a warning, does not parse.
    pub(crate) fn get_checkpoint_by_key<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let result = T::deserialize(self.checkpoints.lock().get(key)?);
        let log_error = |error: &_| {
            tracing::warn!("checkpoint {key} does not parse ({error}), so its work is repeated")
        };
        result.inspect_err(log_error).ok()
    }

    pub(crate) fn get_checkpoint<T: Checkpoint>(&self, board: &BoardName) -> Option<T> {
        self.get_checkpoint_by_key(&T::build_key(board))
    }

    pub(crate) fn save_checkpoint<T: Checkpoint>(
        &self,
        board: &BoardName,
        checkpoint: &T,
    ) -> Result<()> {
        self.save_checkpoint_by_key(
            Some(board),
            T::build_key(board),
            Some(serde_json::to_value(checkpoint)?),
        )
    }

    pub(crate) fn save_checkpoint_by_key(
        &self,
        board: Option<&BoardName>,
        key: String,
        new_value: Option<Value>,
    ) -> Result<()> {
        let old_value = match new_value.clone() {
            Some(value) => self.checkpoints.lock().insert(key.clone(), value),
            None => self.checkpoints.lock().remove(&key),
        };
        if old_value == new_value {
            return Ok(());
        }
        self.send_update(WriterMessage::Checkpoint { board: board.cloned(), key, value: new_value })
    }
}

/// Scope, errors and progress.
impl Crawler<'_> {
    pub(crate) fn lock_report(&self) -> MutexGuard<'_, SyncReport> {
        self.report.lock()
    }

    pub(crate) fn emit_progress(
        &self,
        stage: &'static str,
        done: usize,
        total: usize,
        unit: &'static str,
    ) {
        (self.observer)(SyncEvent::Progress {
            stage,
            done: done as u64,
            total: total as u64,
            unit,
        });
    }

    pub(crate) fn format_login_hint(&self) -> String {
        let keyring_error =
            self.forum.get_keyring_error(self.context).map(|reason| format!(", but {reason}"));
        format!("run `byr-mcp auth login`{}", keyring_error.unwrap_or_default())
    }

    pub(crate) fn is_in_scope(&self, board: &BoardName, coverage: &Coverage) -> bool {
        let is_selected = match self.boards {
            [] => !board.as_str().eq_ignore_ascii_case(ANONYMOUS_BOARD),
            named => named.contains(board),
        };
        is_selected && !coverage.forgotten_boards.contains(board)
    }

    /// Whether requests for the threads of `board` are known to be denied.
    pub(crate) fn is_inaccessible(&self, board: &BoardName, coverage: &Coverage) -> bool {
        let stored_access = coverage.boards.get(board).and_then(|board| board.access);
        let is_denied = |access| access == AccessRestriction::Refused || !self.is_logged_in;
        self.lock_report().unreadable_boards.contains_key(board)
            || stored_access.is_some_and(is_denied) && !self.boards.contains(board)
    }

    /// Records that `board` is inaccessible. Reported as skipped only if the user named it.
    pub(crate) fn mark_inaccessible(
        &self,
        board: &BoardName,
        access: AccessRestriction,
        cause: impl Display,
    ) -> Result<()> {
        let is_new = self.lock_report().unreadable_boards.insert(board.clone(), access).is_none();
        if is_new && self.boards.contains(board) {
            self.record_skipped_item(format!("board {board}"), cause);
        }
        // Keep a stored `Refused`: a guest request cannot show that the account is also denied.
        self.update_coverage(board, move |coverage| {
            coverage.access = coverage
                .access
                .filter(|&existing| existing == AccessRestriction::Refused)
                .or(Some(access));
        })
    }

    pub(crate) fn record_skipped_item(&self, location: impl Display, cause: impl Display) {
        let skipped = SkippedItem { location: location.to_string(), cause: cause.to_string() };
        tracing::info!("skipped {skipped}");
        self.lock_report().skipped.push(skipped);
    }

    /// Records `error` in the report, or returns it if it is fatal for the sync.
    pub(crate) fn handle_fetch_error(
        &self,
        board: Option<&BoardName>,
        location: impl Display,
        error: forum::Error,
    ) -> Result<()> {
        match (board, &error) {
            (Some(board), forum::Error::AccessDenied | forum::Error::NoSuchBoard) => {
                self.mark_inaccessible(board, AccessRestriction::Refused, error)
            }
            (Some(board), forum::Error::NeedsLogin(_)) if !self.is_logged_in => {
                self.mark_inaccessible(board, AccessRestriction::NeedsLogin, error)
            }
            _ if error.is_fatal_for_sync() => Err(error.into()),
            _ => {
                self.record_skipped_item(location, error);
                Ok(())
            }
        }
    }
}
