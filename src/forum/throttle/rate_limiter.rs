//! Rate limiter shared by all threads and processes.
//!
//! A permit is a file lock held while a request is in flight; the OS releases it if the process
//! dies. Waiters queue as ticket files whose names sort by priority, then arrival. Each renews its
//! file's mtime, so the ticket of a killed or stopped process expires after `TICKET_TTL`.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use super::state_file::{StateFile, ThrottleState};
use crate::forum::{AccountHash, Error, ForumClient, LockOwner, Priority, RequestContext, Result};
use crate::model::Timestamp;
use crate::util::file_lock::FileLock;

const REQUEST_LOCK_FILE: &str = "turn.lock";
const QUEUE_DIRECTORY: &str = "queue";
const TICKET_TTL: Duration = Duration::from_secs(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(25);
const LOCK_WARNING_DELAY: Duration = Duration::from_secs(5);

/// Permission to send one request. Releases the request lock on drop.
pub(crate) struct RequestPermit {
    _lock: FileLock,
    /// The throttle state when the permit was acquired.
    pub state: ThrottleState,
    /// Whose request it is. `None` is a guest's.
    pub account: Option<AccountHash>,
    /// Whether the request got no response, or only a gateway's error.
    pub is_server_down: bool,
}

impl ForumClient {
    pub(crate) fn acquire_permit(
        &self,
        context: RequestContext,
        account: Option<AccountHash>,
    ) -> Result<RequestPermit> {
        let timeout = self.options.timeout * 5 / 4 + self.settings.delay * 2;
        let mut ticket = QueueTicket::new(&self.state_file, context.priority)?;
        let wait_start = Instant::now();
        let mut held_since = wait_start;
        let mut has_warned = false;
        loop {
            context.cancel.check_cancelled()?;
            let mut poll_interval =
                (Duration::from_micros(100) + wait_start.elapsed() / 16).min(MAX_POLL_INTERVAL);
            if ticket.is_first()?
                && let Some(lock) =
                    self.state_file.acquire_lock(REQUEST_LOCK_FILE, Duration::ZERO)?
            {
                match self
                    .state_file
                    .update_state(|state| self.try_start_request(context, account, state))
                {
                    Ok(Ok(Ok(state))) => {
                        return Ok(RequestPermit {
                            _lock: lock,
                            state,
                            account,
                            is_server_down: false,
                        });
                    }
                    Ok(Ok(Err(delay)))
                        if context.priority == Priority::Agent && delay > timeout =>
                    {
                        let message =
                            format!("the next request is allowed in {} seconds", delay.as_secs());
                        return Err(Error::Unavailable(message));
                    }
                    Ok(Ok(Err(delay))) => {
                        self.record_next_request_delay(delay);
                        (poll_interval, held_since) = (delay.min(TICKET_TTL / 8), Instant::now());
                    }
                    Err(Error::LockTimeout(_)) => {}
                    Ok(Err(error)) | Err(error) => return Err(error),
                }
            }
            if context.priority == Priority::Agent && wait_start.elapsed() > timeout {
                return Err(Error::LockTimeout(self.state_file.read_state_unlocked().lock_owner));
            }
            if !has_warned && held_since.elapsed() > LOCK_WARNING_DELAY {
                let ThrottleState { lock_owner: owner, started_at, .. } =
                    self.state_file.read_state_unlocked();
                let is_stuck = started_at
                    .is_some_and(|timestamp| timestamp.age().unsigned_abs() > LOCK_WARNING_DELAY);
                if let Some(owner) =
                    owner.filter(|candidate| is_stuck && candidate.pid != std::process::id())
                {
                    tracing::warn!("waiting for {owner}, which holds the request lock");
                    has_warned = true;
                }
            }
            context.cancel.sleep(poll_interval)?;
        }
    }

    /// Records the start of a request, or returns the remaining delay as the inner `Err`.
    fn try_start_request(
        &self,
        context: RequestContext,
        account: Option<AccountHash>,
        state: &mut ThrottleState,
    ) -> Result<Result<ThrottleState, Duration>> {
        if let Some(backoff) =
            state.get_active_pause(account).filter(|_| !context.bypass_circuit_breaker)
        {
            return Err(Error::BackoffActive(backoff));
        }
        state.check_outage(context)?;
        let min_interval = self.settings.delay.max(state.retry_after);
        if let Some(started_at) = state.started_at.filter(|_| !min_interval.is_zero()) {
            // Add 1 ms, because both timestamps are truncated to milliseconds.
            let required_interval = min_interval + Duration::from_millis(1);
            let delay = required_interval.saturating_sub(started_at.age().unsigned_abs());
            if !delay.is_zero() {
                return Ok(Err(delay));
            }
        }
        state.started_at = Some(Timestamp::now());
        state.retry_after = Duration::ZERO;
        state.lock_owner = Some(LockOwner { pid: std::process::id(), priority: context.priority });
        Ok(Ok(state.clone()))
    }
}

/// A waiter's entry in the queue directory.
struct QueueTicket<'a> {
    state_file: &'a StateFile,
    name: String,
    queue_directory: PathBuf,
    renewed_at: Option<Instant>,
}

impl<'a> QueueTicket<'a> {
    fn new(state_file: &'a StateFile, priority: Priority) -> Result<QueueTicket<'a>> {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        let (arrival_millis, serial) =
            (Timestamp::now().millis(), NEXT_SERIAL.fetch_add(1, Ordering::Relaxed));
        let name =
            format!("{}-{arrival_millis:015}-{}-{serial:012}", priority as u8, std::process::id());
        Ok(QueueTicket {
            state_file,
            name,
            queue_directory: state_file.resolve_path(QUEUE_DIRECTORY)?,
            renewed_at: None,
        })
    }

    fn is_first(&mut self) -> Result<bool> {
        let wrap_io_error = |error| self.state_file.wrap_io_error(&error);
        if self.renewed_at.is_none_or(|renewed_at| renewed_at.elapsed() > TICKET_TTL / 4) {
            let file = self.state_file.open_file(&format!("{QUEUE_DIRECTORY}/{}", self.name))?;
            file.set_modified(SystemTime::now()).map_err(wrap_io_error)?;
            self.renewed_at = Some(Instant::now());
        }
        for other in fs::read_dir(&self.queue_directory).map_err(wrap_io_error)?.flatten() {
            if other.file_name().as_encoded_bytes() >= self.name.as_bytes() {
                continue;
            }
            let Ok(renewed_at) = other.metadata().and_then(|file| file.modified()) else {
                continue;
            };
            if renewed_at.elapsed().unwrap_or_else(|clock_error| clock_error.duration())
                < TICKET_TTL
            {
                return Ok(false);
            }
            let _ = fs::remove_file(other.path());
        }
        Ok(true)
    }
}

impl Drop for QueueTicket<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.queue_directory.join(&self.name));
    }
}
