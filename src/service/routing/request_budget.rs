//! Counts one call's forum requests, and stops them after a fatal error.

use std::time::{Duration, Instant};

use crate::forum::Error;
use crate::service::fetch::context::{FetchError, ProgressCallback};

/// At the default crawl delay, more requests would exceed the call's timeout.
pub(crate) const MAX_REQUESTS: u32 = 22;
const MAX_FAILURES: u32 = 2;
/// The client sends a request up to this many times before it returns a transient error.
const MAX_ATTEMPTS: u32 = 3;

pub(crate) struct RequestBudget<'a> {
    pub request_count: u32,
    pub max_requests: u32,
    /// The error that stopped further requests.
    pub stop_reason: Option<FetchError>,
    /// Something was left out that a repeated call could fetch.
    pub is_retryable: bool,
    failure_count: u32,
    started_at: Instant,
    on_progress: ProgressCallback<'a>,
}

impl<'a> RequestBudget<'a> {
    pub(crate) fn new(on_progress: ProgressCallback<'a>) -> RequestBudget<'a> {
        RequestBudget {
            request_count: 0,
            max_requests: MAX_REQUESTS,
            stop_reason: None,
            is_retryable: false,
            failure_count: 0,
            started_at: Instant::now(),
            on_progress,
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started_at.elapsed()
    }

    pub(crate) fn can_request(&self) -> bool {
        self.stop_reason.is_none() && self.request_count < self.max_requests
    }

    pub(crate) fn record_requests(&mut self, count: u32) {
        self.request_count += count;
        (self.on_progress)(self.request_count, self.max_requests.max(self.request_count));
    }

    /// Records that a request, already counted once, failed with `reason`.
    pub(crate) fn record_failure(&mut self, reason: &FetchError) {
        let is_fatal = match reason {
            // These recur until the next login, and affect only one board or thread.
            FetchError::Forum(
                Error::NeedsLogin(_)
                | Error::AccessDenied
                | Error::NoSuchBoard
                | Error::ThreadNotFound
                | Error::Disallowed(_),
            ) => return,
            // Public boards remain readable as a guest.
            FetchError::Forum(Error::SessionExpired) => false,
            FetchError::Forum(Error::Unavailable(_) | Error::Parse(_)) => {
                self.request_count += MAX_ATTEMPTS - 1;
                self.failure_count += 1;
                self.failure_count >= MAX_FAILURES
            }
            FetchError::Forum(error) => error.is_fatal_for_sync(),
            FetchError::Demo | FetchError::Timeout => true,
        };
        self.is_retryable = true;
        if is_fatal {
            self.stop_reason = Some(reason.clone());
        }
    }

    /// Failures of one endpoint say nothing about another, so each phase has its own allowance.
    pub(crate) fn reset_failure_count(&mut self) {
        if std::mem::take(&mut self.failure_count) >= MAX_FAILURES {
            self.stop_reason = None;
        }
    }
}
