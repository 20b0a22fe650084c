//! Per-call fetch context: a deadline, guest fallback and a write buffer.

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::forum::{self, Feed, ForumClient, RequestContext};
use crate::index::Snapshot;
use crate::model::apply_update;
use crate::model::{BoardName, Thread, ThreadRef, ThreadUpdate};
use crate::service::Service;
use crate::store::{SaveOutcome, WriteBatch};
use crate::util::cancellation::CancellationToken;

/// Below MCP clients' tool timeouts, which are 30 seconds or more.
pub(crate) const FETCH_TIMEOUT: Duration = Duration::from_secs(25);
/// Each retry waits a quarter of a second for the write lock.
const MAX_COMMIT_RETRIES: u32 = 6;

/// Where a result comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ResultSource {
    Forum,
    Local,
}

/// Receives `(completed_steps, estimated_total_steps)`.
pub type ProgressCallback<'a> = &'a mut dyn FnMut(u32, u32);

/// The reason why a fetch from the forum did not succeed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum FetchError {
    #[error("the demo never uses the network")]
    Demo,
    #[error("the {} seconds for reading the forum ran out; try again", FETCH_TIMEOUT.as_secs())]
    Timeout,
    #[error(transparent)]
    Forum(forum::Error),
}

impl FetchError {
    /// Formats the note for a result with [`ResultSource::Local`].
    pub(crate) fn format_fallback_note(&self) -> String {
        format!("This is the stored copy, because {self}.")
    }
}

pub(crate) struct FetchContext<'a> {
    service: &'a Service,
    deadline_token: CancellationToken,
    is_session_expired: bool,
    is_expiry_reported: bool,
    pub batch: WriteBatch,
}

impl FetchContext<'_> {
    pub(crate) fn send_request<T>(
        &self,
        operation: impl FnOnce(&ForumClient, RequestContext) -> forum::Result<T>,
    ) -> Result<T, FetchError> {
        if self.deadline_token.is_local_only && !self.service.is_demo() {
            self.deadline_token.cancel();
            return Err(FetchError::Timeout);
        }
        self.call_client(operation)
    }

    /// Runs `operation` even in a local-only call, where it must therefore send no request.
    pub(crate) fn call_client<T>(
        &self,
        operation: impl FnOnce(&ForumClient, RequestContext) -> forum::Result<T>,
    ) -> Result<T, FetchError> {
        if self.service.is_demo() {
            return Err(FetchError::Demo);
        }
        let context = RequestContext::for_agent(&self.deadline_token).with_fail_fast();
        let context = if self.is_session_expired { context.as_guest() } else { context };
        operation(&self.service.forum, context).map_err(|error| match error {
            forum::Error::Cancelled => FetchError::Timeout,
            forum::Error::NeedsLogin(_) if self.is_session_expired => {
                FetchError::Forum(forum::Error::SessionExpired)
            }
            error => FetchError::Forum(error),
        })
    }

    /// Runs `operation`. If the session has expired, runs it and all later requests as a guest.
    pub(crate) fn request_with_guest_fallback<T>(
        &mut self,
        mut operation: impl FnMut(&ForumClient, RequestContext) -> forum::Result<T>,
    ) -> Result<T, FetchError> {
        match self.send_request(&mut operation) {
            Err(FetchError::Forum(forum::Error::SessionExpired)) if !self.is_session_expired => {
                self.is_session_expired = true;
                self.send_request(operation)
            }
            result => result,
        }
    }

    /// Formats `reason` for a note. An expired session is then not reported a second time.
    pub(crate) fn format_reason(&mut self, reason: &FetchError) -> String {
        self.is_expiry_reported |= *reason == FetchError::Forum(forum::Error::SessionExpired);
        reason.to_string()
    }

    /// Cancelled with the call, or when its time for requests has run out.
    pub(crate) fn deadline_token(&self) -> &CancellationToken {
        &self.deadline_token
    }

    pub(crate) fn buffer_feed(&mut self, board: &BoardName, feed: Feed) {
        self.batch.feeds_answered.push((board.clone(), feed.fetched_at));
        self.batch.updates.extend(feed.threads);
    }

    pub(crate) fn buffer_batch(&mut self, batch: WriteBatch) {
        self.batch.feeds_answered.extend(batch.feeds_answered);
        self.batch.updates.extend(batch.updates);
    }

    /// Stores `batch`. A write error only adds to `notes`, so the caller still gets its result.
    pub(crate) fn flush_batch(&mut self, notes: &mut Vec<String>) {
        self.save_batch(0, notes);
    }

    /// Like `flush_batch`, but waits longer for the write lock. Returns whether `batch` was
    /// committed, and so is searchable.
    pub(crate) fn commit_batch(&mut self, notes: &mut Vec<String>) -> bool {
        self.save_batch(MAX_COMMIT_RETRIES, notes)
    }

    fn save_batch(&mut self, max_retries: u32, notes: &mut Vec<String>) -> bool {
        let batch = std::mem::take(&mut self.batch);
        if batch.updates.is_empty() && batch.feeds_answered.is_empty() {
            return true;
        }
        let mut outcome = self.service.store.save_batch(batch);
        for _ in 0..max_retries {
            let is_spooled = matches!(outcome, Ok(SaveOutcome::Spooled { .. }));
            if !is_spooled || self.deadline_token.check_cancelled().is_err() {
                break;
            } else if self.service.store.try_commit_spool().unwrap_or(false) {
                outcome = Ok(SaveOutcome::Committed);
            }
        }
        let note = match outcome {
            Ok(SaveOutcome::Committed) => return true,
            Ok(SaveOutcome::Spooled { lock_owner }) => {
                format!("What was read becomes searchable when {lock_owner} has finished writing.")
            }
            Err(error) => format!("What was read is not stored: {error}."),
        };
        if !notes.contains(&note) {
            notes.push(note);
        }
        false
    }
}

impl Service {
    /// Runs `operation` with a context whose requests are cancelled `timeout` after the call was
    /// received, then stores its buffered updates. Fails only if `cancel` is set.
    pub(crate) fn with_fetch_context<T>(
        &self,
        cancel: &CancellationToken,
        timeout: Duration,
        notes: &mut Vec<String>,
        operation: impl FnOnce(&mut FetchContext, &mut Vec<String>) -> T,
    ) -> Result<T> {
        cancel.check_cancelled()?;
        let elapsed = cancel.received_at.map_or_default(|received_at| received_at.elapsed());
        let mut fetch_context = FetchContext {
            service: self,
            deadline_token: cancel.with_timeout(timeout.saturating_sub(elapsed)),
            is_session_expired: false,
            is_expiry_reported: false,
            batch: WriteBatch::default(),
        };
        let result = operation(&mut fetch_context, notes);
        fetch_context.flush_batch(notes);
        if fetch_context.is_session_expired && !fetch_context.is_expiry_reported {
            let expired = forum::Error::SessionExpired;
            notes.push(format!("The forum was asked as a guest, because {expired}."));
        }
        cancel.check_cancelled()?;
        Ok(result)
    }
}

/// Returns the stored thread at `key`, or an empty one if it is absent or tombstoned.
pub(crate) fn load_stored_thread(snapshot: &Snapshot, key: &ThreadRef) -> Result<Thread> {
    let thread =
        if snapshot.coverage.is_forgotten(key) { None } else { snapshot.read_thread(key)? };
    Ok(thread.unwrap_or_else(|| Thread::new(key.clone())))
}

/// Returns the stored thread with `update` applied, without writing it.
pub(crate) fn load_merged_thread(snapshot: &Snapshot, update: ThreadUpdate) -> Result<Thread> {
    let mut thread = load_stored_thread(snapshot, &update.thread.metadata.key)?;
    apply_update(&mut thread, update);
    Ok(thread)
}

/// A board to request from the forum, which may be absent from the local board list.
pub(crate) struct RequestedBoard {
    pub name: BoardName,
    /// Set if `name` did not resolve locally; suggests similar names.
    resolve_error: Option<anyhow::Error>,
}

impl RequestedBoard {
    pub(crate) fn new(snapshot: &Snapshot, text: &str) -> Result<RequestedBoard> {
        match (crate::service::resolve_board(snapshot, text), text.parse()) {
            (Ok(name), _) => Ok(RequestedBoard { name, resolve_error: None }),
            (Err(resolve_error), Ok(name)) => {
                Ok(RequestedBoard { name, resolve_error: Some(resolve_error) })
            }
            (_, Err(parse_error)) if text.contains(['/', '\\', '?', '#', '%']) => {
                Err(parse_error.into())
            }
            (Err(resolve_error), _) => Err(resolve_error),
        }
    }

    /// Builds the error for a fetch that failed with `reason` when nothing is stored.
    pub(crate) fn into_error(self, reason: FetchError) -> anyhow::Error {
        match (self.resolve_error, reason) {
            (Some(resolve_error), FetchError::Forum(forum::Error::NoSuchBoard)) => resolve_error,
            (Some(resolve_error), reason) => anyhow::anyhow!("{resolve_error} (also, {reason})"),
            (None, FetchError::Demo) => anyhow::anyhow!("the demo does not hold that"),
            (None, reason) => reason.into(),
        }
    }
}
