//! Bounds on the work that a client can have in flight.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Local calls are CPU-bound. This also bounds the results in memory while stdout is blocked.
const MAX_RUNNING_LOCAL_CALLS: usize = 16;
pub(super) const DEFAULT_MAX_RUNNING_NETWORK_CALLS: usize = 128;
/// Queued and running. These take about half of the input budget, leaving the rest to local calls.
const MAX_PENDING_NETWORK_CALLS: usize = 4096;
/// Twice the longest line, so that any message fits.
const INPUT_BUDGET_BYTES: usize = 32 << 20;
/// The estimated memory of a pending request, apart from its text.
const MESSAGE_OVERHEAD_BYTES: usize = 4096;

/// Back-pressure: stdin is not read while unanswered messages hold the whole budget.
pub(super) struct InputBudget(Arc<Semaphore>);

impl InputBudget {
    pub(crate) fn new() -> InputBudget {
        InputBudget(Arc::new(Semaphore::new(INPUT_BUDGET_BYTES)))
    }

    pub(crate) async fn reserve_bytes(&self, byte_count: usize) -> OwnedSemaphorePermit {
        acquire_permits(&self.0, byte_count + MESSAGE_OVERHEAD_BYTES).await
    }
}

/// Separate FIFO queues for local and network calls. A queued call has no thread and does not poll.
pub(super) struct CallLimiter {
    running_local: Arc<Semaphore>,
    running_network: Arc<Semaphore>,
    pending_network: Arc<Semaphore>,
}

/// Held for as long as a call runs.
pub(super) struct CallPermit {
    _running: OwnedSemaphorePermit,
    _pending: Option<OwnedSemaphorePermit>,
}

impl CallLimiter {
    pub(crate) fn new(max_running_network_calls: usize) -> CallLimiter {
        CallLimiter {
            running_local: Arc::new(Semaphore::new(MAX_RUNNING_LOCAL_CALLS)),
            running_network: Arc::new(Semaphore::new(max_running_network_calls)),
            pending_network: Arc::new(Semaphore::new(MAX_PENDING_NETWORK_CALLS)),
        }
    }

    pub(crate) fn is_network_saturated(&self) -> bool {
        self.running_network.available_permits() == 0
    }

    /// Waits until the call may run. Fails at once if the network queue is full.
    pub(crate) async fn acquire_permit(&self, uses_network: bool) -> Result<CallPermit> {
        if !uses_network {
            let running = acquire_permits(&self.running_local, 1).await;
            return Ok(CallPermit { _running: running, _pending: None });
        }
        let pending = self.pending_network.clone().try_acquire_owned().ok().with_context(|| {
            format!(
                "{MAX_PENDING_NETWORK_CALLS} network calls are already pending; retry when some \
                 have finished"
            )
        })?;
        let running = acquire_permits(&self.running_network, 1).await;
        Ok(CallPermit { _running: running, _pending: Some(pending) })
    }
}

async fn acquire_permits(semaphore: &Arc<Semaphore>, count: usize) -> OwnedSemaphorePermit {
    let permits = semaphore.clone().acquire_many_owned(count as u32).await;
    permits.expect("the semaphore is never closed")
}
