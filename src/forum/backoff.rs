//! A pause of requests, after a rate limit, ban or repeated failures.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::Timestamp;

const MIN_BACKOFF_SECONDS: u64 = 5 * 60;
const MAX_BACKOFF_SECONDS: u64 = 24 * 3600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BackoffReason {
    #[serde(rename = "too_often")]
    RateLimited,
    Banned,
    Failures,
    RetryAfter,
}

/// Identifies an account in the state file, which holds no user id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AccountHash(u32);

impl AccountHash {
    pub(crate) fn new(user_id: &str) -> AccountHash {
        AccountHash(crc32fast::hash(user_id.trim().to_ascii_lowercase().as_bytes()))
    }
}

/// When it is over, one request probes the forum. If that fails, the next pause is twice as long.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Backoff {
    pub reason: BackoffReason,
    #[serde(rename = "since")]
    pub started_at: Timestamp,
    pub seconds: u64,
    /// The only account whose requests are paused. `None` pauses all requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<AccountHash>,
}

impl Backoff {
    pub(crate) fn from_previous(
        previous: Option<Backoff>,
        reason: BackoffReason,
        min_duration: Duration,
    ) -> Backoff {
        let doubled = previous.map_or(0, |previous| previous.seconds.saturating_mul(2));
        let seconds =
            doubled.max(min_duration.as_secs()).clamp(MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS);
        Backoff { reason, started_at: Timestamp::now(), seconds, account: None }
    }

    pub fn end_time(&self) -> Timestamp {
        Timestamp::from_millis(
            self.started_at.millis() + self.seconds.min(MAX_BACKOFF_SECONDS) as i64 * 1000,
        )
    }

    pub fn remaining_duration(&self) -> Duration {
        (-self.end_time().age()).try_into().unwrap_or_default()
    }
}

impl fmt::Display for Backoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = match self.reason {
            BackoffReason::RateLimited => "the forum said that this account logs in too often",
            BackoffReason::Banned => "the forum refused this network address",
            BackoffReason::Failures => "many requests to the forum failed in a row",
            BackoffReason::RetryAfter => "the forum sent a Retry-After of over 2 minutes",
        };
        let scope = if self.account.is_some() { "its" } else { "all" };
        write!(
            f,
            "{reason}, so {scope} requests are paused until {}",
            self.end_time().to_post_time()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_backoff_up_to_maximum() {
        let next_backoff = |previous| {
            Some(Backoff::from_previous(previous, BackoffReason::Banned, Duration::ZERO))
        };
        let backoffs =
            std::iter::successors(next_backoff(None), |&previous| next_backoff(Some(previous)));
        let minutes: Vec<_> = backoffs.take(11).map(|backoff| backoff.seconds / 60).collect();
        assert_eq!(minutes, [5, 10, 20, 40, 80, 160, 320, 640, 1280, 1440, 1440]);
    }
}
