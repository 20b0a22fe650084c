//! Discord's rate limits, tracked from response headers.

use std::time::Duration;

use rustc_hash::FxHashMap;
use serde_json::Value;
use ureq::http::Response;

use super::{Route, Snowflake};
use crate::config;
use crate::util::http;

/// Used for a 429 response that specifies no delay.
const DEFAULT_RETRY_DELAY: Duration = Duration::from_secs(5);
/// Repeated 429 responses get the IP address banned, so a retry is never immediate.
const MIN_RETRY_DELAY: Duration = Duration::from_millis(100);

/// All times are values of `Clock::now`.
#[derive(Default)]
pub(crate) struct RateLimits {
    /// Routes may share a bucket. A route with an unknown bucket uses its own name as the key.
    bucket_by_route: FxHashMap<&'static str, String>,
    /// Keyed by bucket and major parameter (channel or guild).
    blocked_until: FxHashMap<(String, Option<Snowflake>), Duration>,
    global_blocked_until: Duration,
}

impl RateLimits {
    pub(crate) fn get_reset_time(&self, route: &Route) -> Duration {
        let bucket = self.blocked_until.get(&self.get_bucket_key(route)).copied();
        bucket.unwrap_or_default().max(self.global_blocked_until)
    }

    pub(crate) fn record_response(
        &mut self,
        route: &Route,
        response: &Response<Value>,
        now: Duration,
    ) {
        let get_header =
            |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok());
        if let Some(bucket) = get_header("x-ratelimit-bucket") {
            self.bucket_by_route.insert(route.name, bucket.to_owned());
        }
        self.blocked_until.retain(|_, until| *until > now);
        let reset = get_header("x-ratelimit-reset-after").and_then(config::parse_seconds);
        if let Some(delay) = reset.filter(|_| get_header("x-ratelimit-remaining") == Some("0")) {
            self.block_route(route, now + delay);
        }
        if response.status() == 429 {
            let delay = config::parse_seconds(&response.body()["retry_after"].to_string())
                .or_else(|| http::parse_retry_after(response.headers()))
                .or(reset);
            let until =
                now.saturating_add(delay.unwrap_or(DEFAULT_RETRY_DELAY).max(MIN_RETRY_DELAY));
            if response.body()["global"] == true
                || get_header("x-ratelimit-global").is_some()
                || get_header("x-ratelimit-scope") == Some("global")
            {
                self.global_blocked_until = self.global_blocked_until.max(until);
            } else {
                self.block_route(route, until);
            }
        }
    }

    fn block_route(&mut self, route: &Route, until: Duration) {
        let key = self.get_bucket_key(route);
        let blocked_until = self.blocked_until.entry(key).or_default();
        *blocked_until = until.max(*blocked_until);
    }

    fn get_bucket_key(&self, route: &Route) -> (String, Option<Snowflake>) {
        let bucket = self.bucket_by_route.get(route.name).map_or(route.name, String::as_str);
        (bucket.to_owned(), route.scope)
    }
}
