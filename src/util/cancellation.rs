//! Cooperative cancellation of blocking work.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

#[derive(Debug, thiserror::Error)]
#[error("stopped before the work was done")]
pub struct CancelledError;

/// Cancelled by Ctrl-C, a client or a deadline, each of which interrupts `sleep`. Clones and
/// derived tokens share `cancel`.
#[derive(Clone, Debug, Default)]
pub struct CancellationToken {
    shared: Arc<SharedState>,
    deadline: Option<Instant>,
    /// The delay between `cancel` and its effect on this token.
    grace_period: Duration,
    /// When a server received the call, which may have been queued since.
    pub received_at: Option<Instant>,
    /// The call holds no network permit, so it must cancel itself instead of sending a request.
    pub is_local_only: bool,
}

#[derive(Debug, Default)]
struct SharedState {
    cancelled_at: OnceLock<Instant>,
    sleep_lock: Mutex<()>,
    sleepers: Condvar,
}

impl CancellationToken {
    pub fn for_call(received_at: Instant, is_local_only: bool) -> CancellationToken {
        CancellationToken { received_at: Some(received_at), is_local_only, ..Self::default() }
    }

    /// Derives a token that is also cancelled `timeout` from now.
    pub fn with_timeout(&self, timeout: Duration) -> CancellationToken {
        let deadline = select_earliest_instant(self.deadline, Instant::now().checked_add(timeout));
        CancellationToken { deadline, ..self.clone() }
    }

    /// Derives a token that is cancelled `grace_period` after the call to `cancel`.
    pub fn with_grace_period(&self, grace_period: Duration) -> CancellationToken {
        CancellationToken { grace_period, ..self.clone() }
    }

    pub fn cancel(&self) {
        let _guard = self.shared.sleep_lock.lock();
        self.shared.cancelled_at.get_or_init(Instant::now);
        self.shared.sleepers.notify_all();
    }

    fn get_expiry(&self) -> Option<Instant> {
        let cancelled_at = self.shared.cancelled_at.get();
        select_earliest_instant(self.deadline, cancelled_at.map(|&time| time + self.grace_period))
    }

    pub fn check_cancelled(&self) -> Result<(), CancelledError> {
        let is_expired = self.get_expiry().is_some_and(|expiry| expiry <= Instant::now());
        if is_expired { Err(CancelledError) } else { Ok(()) }
    }

    pub fn sleep(&self, duration: Duration) -> Result<(), CancelledError> {
        let end = Instant::now().checked_add(duration);
        let mut guard = self.shared.sleep_lock.lock();
        loop {
            match select_earliest_instant(end, self.get_expiry()) {
                Some(time) if time <= Instant::now() => return self.check_cancelled(),
                Some(time) => _ = self.shared.sleepers.wait_until(&mut guard, time),
                None => self.shared.sleepers.wait(&mut guard),
            }
        }
    }
}

/// `None` means never.
fn select_earliest_instant(first: Option<Instant>, second: Option<Instant>) -> Option<Instant> {
    first.into_iter().chain(second).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeout_interrupts_sleep_without_cancelling_parent() {
        let parent = CancellationToken::default();
        assert!(parent.with_timeout(Duration::from_millis(1)).sleep(Duration::MAX).is_err());
        assert!(parent.with_timeout(Duration::MAX).sleep(Duration::from_millis(1)).is_ok());
    }

    #[test]
    fn cancel_reaches_derived_tokens_after_their_grace_period() {
        let parent = CancellationToken::default();
        let child = parent.with_grace_period(Duration::from_millis(1));
        let sleeper = std::thread::spawn(move || child.sleep(Duration::MAX));
        parent.cancel();
        assert!(sleeper.join().unwrap().is_err());
        assert!(parent.with_timeout(Duration::MAX).check_cancelled().is_err());
        assert!(parent.with_grace_period(Duration::from_hours(1)).check_cancelled().is_ok());
    }
}
