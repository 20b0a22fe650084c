//! A clock trait, so that tests can substitute virtual time.

use std::time::{Duration, Instant};

use crate::util::cancellation::CancellationToken;
use crate::util::cancellation::CancelledError;

pub trait Clock: Send + Sync {
    /// Returns monotonic time since an arbitrary origin.
    fn now(&self) -> Duration;

    fn sleep_until(
        &self,
        deadline: Duration,
        cancel: &CancellationToken,
    ) -> Result<(), CancelledError>;
}

pub(super) struct SystemClock(Instant);

impl SystemClock {
    pub(crate) fn new() -> SystemClock {
        SystemClock(Instant::now())
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        self.0.elapsed()
    }

    fn sleep_until(
        &self,
        deadline: Duration,
        cancel: &CancellationToken,
    ) -> Result<(), CancelledError> {
        cancel.sleep(deadline.saturating_sub(self.now()))
    }
}
