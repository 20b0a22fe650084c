//! The circuit breaker: a backoff stops all requests, and an outage only those that fail fast.

use std::time::Duration;

use super::rate_limiter::RequestPermit;
use super::state_file::{Outage, ThrottleState};
use crate::forum::{
    AccountHash, Backoff, BackoffReason, Error, ForumClient, RequestContext, Result,
};
use crate::model::Timestamp;

const OPEN_SECONDS: i64 = 60;
/// A failure that took less is cheap to repeat, and repeating it detects recovery sooner.
const MIN_FAILURE_LATENCY: Duration = Duration::from_secs(1);
/// More than one call's attempts, so that one broken page does not count as an outage.
const MIN_CONSECUTIVE_FAILURES: u32 = 5;

impl ThrottleState {
    /// Returns the pause of `account`, which may have expired.
    pub(crate) fn get_account_pause(&self, account: Option<AccountHash>) -> Option<Backoff> {
        self.account_pauses.iter().copied().find(|backoff| backoff.account == account)
    }

    /// Returns the unexpired pause that stops the requests of `account`, or a guest's if `None`.
    pub(crate) fn get_active_pause(&self, account: Option<AccountHash>) -> Option<Backoff> {
        let backoffs = self.backoff.into_iter().chain(self.get_account_pause(account));
        backoffs
            .filter(|backoff| !backoff.remaining_duration().is_zero())
            .max_by_key(Backoff::end_time)
    }

    pub(crate) fn start_account_pause(&mut self, account: AccountHash) -> Backoff {
        let account = Some(account);
        let previous = self.get_account_pause(account);
        let backoff = Backoff {
            account,
            ..Backoff::from_previous(previous, BackoffReason::RateLimited, Duration::ZERO)
        };
        self.end_account_pause(account);
        self.account_pauses.push(backoff);
        backoff
    }

    pub(crate) fn end_account_pause(&mut self, account: Option<AccountHash>) {
        self.account_pauses.retain(|backoff| backoff.account != account);
    }

    /// Fails with [`Error::Outage`] if `context` fails fast and the breaker is open.
    pub(crate) fn check_outage(&self, context: RequestContext) -> Result<()> {
        let Some(outage) = self.outage.as_ref().filter(|_| context.fails_fast) else {
            return Ok(());
        };
        let age = outage.detected_at.age();
        if age.is_negative() || age.as_secs() >= OPEN_SECONDS {
            return Ok(());
        }
        let retry_seconds = OPEN_SECONDS - age.as_secs();
        Err(Error::Outage { cause: outage.cause.clone(), retry_seconds })
    }
}

impl ForumClient {
    /// Opens the breaker if `error`, which took `latency` to get, concerns the whole forum.
    /// `permit` is still held, so no queued call can start before the breaker opens.
    pub(crate) fn record_outage(&self, permit: &RequestPermit, error: &Error, latency: Duration) {
        let is_forum_wide =
            permit.is_server_down || permit.state.consecutive_failures >= MIN_CONSECUTIVE_FAILURES;
        if is_forum_wide
            && matches!(error, Error::Unreachable(_) | Error::Unavailable(_))
            && latency >= MIN_FAILURE_LATENCY.min(self.options.timeout)
        {
            let outage = Outage { detected_at: Timestamp::now(), cause: error.to_string() };
            // The caller reports `error`, which matters more than a failure to record it.
            let _ = self.state_file.update_state(|state| state.outage = Some(outage));
        }
    }
}
