//! The Discord HTTP client: authentication, rate limiting, retries and deadlines.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Request, Response};

use super::rate_limits::RateLimits;
use super::{DiscordError, Result, Route};
use crate::servers::wiki::{Clock, WikiConfig};
use crate::util::cancellation::CancellationToken;
use crate::util::http::{self};

/// Discord requires this format, and Cloudflare may block others.
const USER_AGENT: &str =
    concat!("DiscordBot (https://docs.rs/byr-mcp, ", env!("CARGO_PKG_VERSION"), ")");
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a request that starts before the deadline may continue after it.
const DEADLINE_GRACE_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];
/// Discord deduplicates a nonce for "a few minutes". A later retry could post a duplicate.
const NONCE_TTL: Duration = Duration::from_secs(90);
const MAX_RESPONSE_BYTES: usize = 16 << 20;

pub(crate) struct DiscordClient {
    agent: ureq::Agent,
    base_url: String,
    token: String,
    clock: Arc<dyn Clock>,
    rate_limits: Mutex<RateLimits>,
}

/// The client with the deadline and cancellation token of one tool call.
pub(crate) struct ApiContext<'a> {
    client: &'a DiscordClient,
    cancel: &'a CancellationToken,
    pub deadline: Duration,
}

impl DiscordClient {
    pub(crate) fn new(config: &WikiConfig, clock: Arc<dyn Clock>) -> DiscordClient {
        let mut agent_config = http::build_agent_config(REQUEST_TIMEOUT).user_agent(USER_AGENT);
        if http::is_loopback(&config.api_base) {
            // A proxy would receive the token in plaintext.
            agent_config = agent_config.proxy(None);
        }
        DiscordClient {
            agent: agent_config.build().into(),
            base_url: config.api_base.as_str().trim_end_matches('/').to_owned(),
            token: config.token.clone(),
            clock,
            rate_limits: Mutex::default(),
        }
    }

    pub(crate) fn create_context<'a>(
        &'a self,
        timeout: Duration,
        cancel: &'a CancellationToken,
    ) -> ApiContext<'a> {
        ApiContext { client: self, cancel, deadline: self.clock.now() + timeout }
    }

    /// Whether `text` contains the token. Ignores a token under 8 bytes, which matches by chance.
    pub(crate) fn contains_token(&self, text: &str) -> bool {
        self.token.len() >= 8 && text.contains(&self.token)
    }

    fn lock_rate_limits(&self) -> MutexGuard<'_, RateLimits> {
        self.rate_limits.lock()
    }

    /// Sends one request, with no retry. A body that is not JSON is returned as `Value::Null`.
    fn execute_request(
        &self,
        route: &Route,
        body: Option<&Value>,
        timeout: Duration,
    ) -> std::result::Result<Response<Value>, ureq::Error> {
        let request = Request::builder()
            .uri(format!("{}/{}", self.base_url, route.path))
            .header("Authorization", format!("Bot {}", self.token));
        let response = match body {
            Some(body) => {
                let request = request.method("POST").header("Content-Type", "application/json");
                http::send_with_timeout(&self.agent, request.body(body.to_string())?, timeout)
            }
            None => http::send_with_timeout(&self.agent, request.body(())?, timeout),
        };
        let (head, body) = response?.into_parts();
        tracing::debug!(path = route.path, status = head.status.as_u16(), "{}", route.name);
        let body = match http::read_limited_body(body.into_reader(), MAX_RESPONSE_BYTES) {
            Ok(body) => body.bytes,
            // A 4xx status is sufficient, and must not be retried as a network error.
            Err(_) if head.status.is_client_error() => Vec::new(),
            Err(error) => return Err(error.into()),
        };
        let mut json = serde_json::from_slice(&body).unwrap_or_default();
        self.redact_token(&mut json);
        Ok(Response::from_parts(head, json))
    }

    /// Redacts the token, which a thread message or a gateway's error may contain.
    fn redact_token(&self, json: &mut Value) {
        match json {
            Value::String(text) if self.contains_token(text) => {
                *text = text.replace(&self.token, "[token]");
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_token(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_token(field)),
            _ => {}
        }
    }
}

impl ApiContext<'_> {
    pub(super) fn get_json<T: DeserializeOwned>(&self, route: Route) -> Result<T> {
        self.send_with_retry(&route, None, &mut None)
    }

    /// `body` must contain a nonce, since it may be sent more than once.
    pub(super) fn post_json<T: DeserializeOwned>(&self, route: Route, body: &Value) -> Result<T> {
        let mut maybe_delivered_at = None;
        self.send_with_retry(&route, Some(body), &mut maybe_delivered_at).map_err(|error| {
            match maybe_delivered_at {
                Some(_) => DiscordError::DeliveryUnknown(Box::new(error)),
                None => error,
            }
        })
    }

    /// Sets `maybe_delivered_at` to the time of the first attempt that Discord may have processed.
    fn send_with_retry<T: DeserializeOwned>(
        &self,
        route: &Route,
        body: Option<&Value>,
        maybe_delivered_at: &mut Option<Duration>,
    ) -> Result<T> {
        let DiscordClient { clock, .. } = self.client;
        let mut retry_delays = RETRY_DELAYS.into_iter();
        loop {
            let deadline = match body.and(*maybe_delivered_at) {
                Some(first_sent_at) => self.deadline.min(first_sent_at + NONCE_TTL),
                None => self.deadline,
            };
            self.wait_for_rate_limit(route, deadline)?;
            let sent_at = clock.now();
            let remaining = (deadline + DEADLINE_GRACE_TIMEOUT)
                .checked_sub(sent_at)
                .ok_or(DiscordError::Timeout)?;
            let response = self.client.execute_request(route, body, remaining.min(REQUEST_TIMEOUT));
            if let Ok(response) = &response {
                self.client.lock_rate_limits().record_response(route, response, clock.now());
            }
            let was_sent = !response.as_ref().is_err_and(http::is_connect_error);
            let reason = match response {
                Ok(response) if response.status() == 429 => continue,
                Ok(response) if response.status().is_success() => {
                    maybe_delivered_at.get_or_insert(sent_at);
                    return serde_json::from_value(response.into_body())
                        .map_err(|error| DiscordError::Parse(error.to_string()));
                }
                Ok(response) if response.status().is_server_error() => {
                    response.status().to_string()
                }
                Ok(response) => return Err(parse_api_error(&response)),
                Err(error) => error.to_string(),
            };
            *maybe_delivered_at = maybe_delivered_at.or(was_sent.then_some(sent_at));
            match retry_delays
                .next()
                .map(|delay| clock.now() + delay)
                .filter(|retry_at| *retry_at <= deadline)
            {
                Some(retry_at) => clock.sleep_until(retry_at, self.cancel)?,
                None => return Err(DiscordError::Network(reason)),
            }
        }
    }

    /// Rechecks after each sleep, as a 429 in a concurrent call may have extended the delay.
    fn wait_for_rate_limit(&self, route: &Route, deadline: Duration) -> Result<()> {
        loop {
            let reset_at = self.client.lock_rate_limits().get_reset_time(route);
            match reset_at.saturating_sub(self.client.clock.now()) {
                Duration::ZERO => return Ok(self.cancel.check_cancelled()?),
                delay if reset_at > deadline => return Err(DiscordError::RateLimited(delay)),
                _ => self.client.clock.sleep_until(reset_at, self.cancel)?,
            }
        }
    }
}

fn parse_api_error(response: &Response<Value>) -> DiscordError {
    let message = response.body()["message"].as_str().or(response.status().canonical_reason());
    DiscordError::Api {
        status: response.status().as_u16(),
        code: response.body()["code"].as_u64().unwrap_or_default(),
        message: message.unwrap_or_default().chars().take(200).collect(),
    }
}
