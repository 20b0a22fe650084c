//! The options and priority of a request.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::util::cancellation::CancellationToken;

/// Queue priority of a request at the rate limiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Priority {
    /// Interactive: served first, and fails with `Error::LockTimeout` after a timeout.
    Agent,
    /// Waits without a timeout, and logs the lock's owner.
    Background,
}

/// The process that holds the request lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockOwner {
    pub pid: u32,
    pub priority: Priority,
}

impl fmt::Display for LockOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let process_kind = match self.priority {
            Priority::Agent => "a server or command",
            Priority::Background => "a sync",
        };
        write!(f, "byr-mcp process {} ({process_kind})", self.pid)
    }
}

/// Per-operation cancellation token, priority and retry options.
#[derive(Clone, Copy, Debug)]
pub struct RequestContext<'a> {
    pub(super) cancel: &'a CancellationToken,
    pub(super) priority: Priority,
    pub(super) is_guest: bool,
    /// Explicitly requested by the user: sent once, even during a backoff.
    pub(super) bypass_circuit_breaker: bool,
    /// The page failed before: one attempt, whose failure the circuit breaker does not count.
    pub(super) previously_failed: bool,
    /// During a known outage, it fails with `Error::Outage` and sends no request.
    pub(super) fails_fast: bool,
}

impl<'a> RequestContext<'a> {
    pub fn new(cancel: &'a CancellationToken, priority: Priority) -> RequestContext<'a> {
        RequestContext {
            cancel,
            priority,
            is_guest: false,
            bypass_circuit_breaker: false,
            previously_failed: false,
            fails_fast: false,
        }
    }

    pub fn for_agent(cancel: &'a CancellationToken) -> RequestContext<'a> {
        RequestContext::new(cancel, Priority::Agent)
    }

    pub fn for_background(cancel: &'a CancellationToken) -> RequestContext<'a> {
        RequestContext::new(cancel, Priority::Background)
    }

    /// Returns a copy that uses no session and never accesses the keyring.
    pub fn as_guest(self) -> RequestContext<'a> {
        RequestContext { is_guest: true, ..self }
    }

    /// Returns a copy for a caller that can fall back to stored data.
    pub fn with_fail_fast(self) -> RequestContext<'a> {
        RequestContext { fails_fast: true, ..self }
    }

    pub fn with_previously_failed(self, previously_failed: bool) -> RequestContext<'a> {
        RequestContext { previously_failed, ..self }
    }

    pub(super) fn with_circuit_breaker_bypass(cancel: &'a CancellationToken) -> RequestContext<'a> {
        RequestContext { bypass_circuit_breaker: true, ..RequestContext::for_agent(cancel) }
    }
}
