//! Request pipeline: rate limiting, cookies, redirects, retries and the circuit breaker.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use url::{Position, Url};

use super::request::{CookieSource, Request};
use super::robots;
use super::transport::Response;
use crate::forum::AccountHash;
use crate::forum::cookies::CookieJar;
use crate::forum::error::build_parse_error;
use crate::forum::throttle::rate_limiter::RequestPermit;
use crate::forum::throttle::state_file::ThrottleState;
use crate::forum::{
    Backoff, BackoffReason, Error, ForumClient, Priority, RequestContext, Result, parse,
};
use crate::model::Timestamp;

const MAX_REDIRECTS: usize = 3;
const MAX_CONSECUTIVE_FAILURES: u32 = 20;
/// A longer `Retry-After` opens the circuit breaker.
const MAX_RETRY_AFTER_DELAY: Duration = Duration::from_mins(2);
/// Allowance for connection setup, which delays a request's arrival at the forum.
const CONNECT_ALLOWANCE_MILLIS: i64 = 100;

impl ForumClient {
    /// Sends `request`, retrying transient errors with exponential backoff.
    pub(crate) fn fetch_with_retry<T>(
        &self,
        context: RequestContext,
        request: &Request,
        parse_response: impl Fn(&Response) -> Result<T>,
    ) -> Result<T> {
        if context.fails_fast {
            self.state_file.read_state_unlocked().check_outage(context)?;
        }
        let started_at = Instant::now();
        let mut attempt_count = 0;
        loop {
            let url = self.resolve_allowed_url(context, &request.target)?;
            let mut failed_turn = None;
            let error = match self.fetch_following_redirects(
                context,
                url,
                request,
                &parse_response,
                &mut failed_turn,
            ) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            attempt_count += 1;
            let max_attempts = match (&error, context.priority) {
                _ if context.bypass_circuit_breaker
                    || matches!(request.cookie_source, CookieSource::Explicit(_)) =>
                {
                    1
                }
                _ if context.previously_failed => 1,
                (_, Priority::Agent) if started_at.elapsed() >= self.options.timeout => 1,
                (Error::Unavailable(_), Priority::Agent) => 3,
                (Error::Unavailable(_), Priority::Background) => 4,
                (Error::Parse(_) | Error::Unreachable(_), _) => 2,
                _ => 1,
            };
            if let Some(permit) = failed_turn
                && (attempt_count >= max_attempts || started_at.elapsed() >= self.options.timeout)
            {
                self.record_outage(&permit, &error, started_at.elapsed());
            }
            if attempt_count >= max_attempts {
                return Err(error);
            }
            tracing::debug!(target = request.target, %error, "trying again");
            let base_delay =
                self.settings.delay.clamp(Duration::from_millis(5), Duration::from_secs(2));
            let retry_delay = base_delay * (1 << attempt_count);
            self.record_next_request_delay(retry_delay);
            context.cancel.sleep(retry_delay)?;
        }
    }

    /// Resolves `target`. Rejects other origins, to protect cookies, and paths robots.txt forbids.
    fn resolve_allowed_url(&self, context: RequestContext, target: &str) -> Result<Url> {
        let base = &self.settings.base_url;
        let url =
            base.join(target).map_err(|_| build_parse_error("a redirect to an invalid URL"))?;
        if url.origin() != base.origin() {
            let other_origin = url.origin().ascii_serialization();
            return Err(build_parse_error(format!(
                "a redirect to {other_origin}, which is not followed"
            )));
        }
        let target = &url[Position::BeforePath..Position::AfterQuery];
        if target != robots::ROBOTS_PATH && !self.is_allowed_by_robots(context, target)? {
            return Err(Error::Disallowed(url.path().to_owned()));
        }
        Ok(url)
    }

    /// Whether a redirect of robots.txt to `url` may be followed. The file's own rules are not yet
    /// known, so only the built-in ones apply.
    fn is_robots_location_allowed(&self, url: &Url) -> bool {
        url.origin() == self.settings.base_url.origin() && !robots::is_always_disallowed(url.path())
    }

    /// After a failure, `failed_turn` receives the turn if that is still held.
    fn fetch_following_redirects<T>(
        &self,
        context: RequestContext,
        mut url: Url,
        request: &Request,
        parse_response: impl Fn(&Response) -> Result<T>,
        failed_turn: &mut Option<RequestPermit>,
    ) -> Result<T> {
        let is_robots = request.target == robots::ROBOTS_PATH;
        let max_redirects = if is_robots { robots::MAX_REDIRECTS } else { MAX_REDIRECTS };
        let mut redirect_count = 0;
        loop {
            let (permit, response) = self.send_throttled_request(context, &url, request)?;
            // Hold the permit until the outcome is recorded if it may open or close the breaker.
            let is_probe = permit.state.backoff.is_some();
            let account = permit.account;
            let is_account_probe = permit.state.get_account_pause(account).is_some();
            let held_permit = (is_probe || is_account_probe || response.is_err()).then_some(permit);
            let may_redirect = redirect_count < max_redirects && request.form.is_none();
            let redirect = response.as_ref().ok().filter(|_| may_redirect).and_then(|response| {
                let location = response.location.as_ref().filter(|_| response.status / 100 == 3)?;
                url.join(location).ok().filter(|redirect_url| {
                    !is_robots || self.is_robots_location_allowed(redirect_url)
                })
            });
            if let Some(redirect_url) = redirect {
                drop(held_permit);
                redirect_count += 1;
                url = if is_robots {
                    redirect_url
                } else {
                    self.resolve_allowed_url(context, redirect_url.as_str())?
                };
                continue;
            }
            let result = match response.and_then(|response| parse_response(&response)) {
                Err(Error::NeedsLogin(_))
                    if matches!(request.cookie_source, CookieSource::Account) =>
                {
                    Err(Error::SessionExpired)
                }
                result => result,
            };
            // robots.txt is a static file, so success does not show that the forum is healthy.
            if !(is_robots && result.is_ok()) {
                let error = result.as_ref().err();
                let record_outcome = |state: &mut ThrottleState| {
                    if let (Some(Error::RateLimited), Some(account)) = (error, account) {
                        return Some(state.start_account_pause(account));
                    }
                    if is_account_probe && error.is_none() && !context.bypass_circuit_breaker {
                        state.end_account_pause(account);
                    }
                    record_outcome(state, error, context, is_probe)
                };
                match self.state_file.update_state(record_outcome) {
                    Ok(Some(backoff)) => return Err(Error::BackoffActive(backoff)),
                    Ok(None) | Err(Error::LockTimeout(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            *failed_turn = held_permit.filter(|_| result.is_err());
            return result;
        }
    }

    /// Acquires a permit, sends `request` and updates the throttle state. An outer `Err` means that
    /// nothing was sent.
    fn send_throttled_request(
        &self,
        context: RequestContext,
        url: &Url,
        request: &Request,
    ) -> Result<(RequestPermit, Result<Response>)> {
        let (mut permit, session) =
            self.acquire_permit_and_session(context, &request.cookie_source)?;
        let cookies = match (&request.cookie_source, &session) {
            (_, Some(session)) => session.with_rotated_key(&permit.state.rotated_keys),
            (CookieSource::Guest, _) => self.guest_cookies.lock().clone(),
            (CookieSource::Explicit(cookies), _) => cookies.clone(),
            _ => CookieJar::default(),
        };
        self.request_count.fetch_add(1, Ordering::Relaxed);
        self.record_next_request_delay(Duration::ZERO);
        let response = self.send_request(context.cancel, url, request, &cookies);
        let status = response.as_ref().ok().map(|response| response.status);
        tracing::debug!(path = url.path(), status, "asked the forum");
        permit.is_server_down = matches!(status, None | Some(502..=504));

        let long_backoff = self.state_file.update_state(|state| {
            let add_connect_allowance = |started_at: Timestamp| {
                Timestamp::from_millis(started_at.millis() + CONNECT_ALLOWANCE_MILLIS)
            };
            state.started_at = state
                .started_at
                .map(|started_at| add_connect_allowance(started_at).min(Timestamp::now()));
            let response = response.as_ref().ok()?;
            state.outage.take_if(|_| response.status < 500);
            if let Some(session) = &session {
                session.record_rotation(&response.cookies, &mut state.rotated_keys);
            }
            let retry_after = response.retry_after.filter(|_| response.status >= 400)?;
            if retry_after <= MAX_RETRY_AFTER_DELAY {
                (state.started_at, state.retry_after) = (Some(Timestamp::now()), retry_after);
                return None;
            }
            Some(*state.backoff.insert(Backoff::from_previous(
                state.backoff,
                BackoffReason::RetryAfter,
                retry_after,
            )))
        })?;
        let response = response.and_then(|mut response| {
            if matches!(request.cookie_source, CookieSource::Guest) {
                self.guest_cookies.lock().merge_from(&response.cookies);
            }
            let status = response.status;
            let error = (parse::parse_rate_limit_error(&response.body))
                .or(long_backoff.map(Error::BackoffActive))
                .or((status == 429 || status >= 500)
                    .then(|| Error::Unavailable(format!("status {status}"))))
                .or((session.is_some() && response.cookies.is_guest())
                    .then_some(Error::SessionExpired))
                .or(response.body_error.take());
            error.map_or(Ok(response), Err)
        });
        Ok((permit, response))
    }

    /// Loads the session before acquiring the permit, as the keyring may be slow. Repeats if a
    /// login or logout occurred while waiting.
    fn acquire_permit_and_session(
        &self,
        context: RequestContext,
        cookie_source: &CookieSource,
    ) -> Result<(RequestPermit, Option<CookieJar>)> {
        if !matches!(cookie_source, CookieSource::Account) {
            let account = match cookie_source {
                CookieSource::Login(account) => Some(*account),
                CookieSource::Explicit(session) => session.user().map(AccountHash::new),
                _ => None,
            };
            return Ok((self.acquire_permit(context, account)?, None));
        }
        loop {
            let login_epoch = self.state_file.read_login_epoch()?;
            let session = self.require_session(context)?;
            let permit = self.acquire_permit(context, session.user().map(AccountHash::new))?;
            if permit.state.login_epoch == login_epoch {
                return Ok((permit, Some(session)));
            }
        }
    }
}

/// Updates the circuit breaker with a request's outcome. Returns the backoff that it starts.
fn record_outcome(
    state: &mut ThrottleState,
    error: Option<&Error>,
    context: RequestContext,
    is_probe: bool,
) -> Option<Backoff> {
    let reason = match error {
        Some(Error::RateLimited) => BackoffReason::RateLimited,
        Some(Error::Banned) => BackoffReason::Banned,
        // A local connection failure or a cancellation puts no load on the forum.
        Some(Error::Unreachable(_) | Error::Cancelled | Error::BackoffActive(_)) => return None,
        _ if context.bypass_circuit_breaker => return None,
        Some(Error::Unavailable(_) | Error::Parse(_)) if context.previously_failed => return None,
        Some(Error::Unavailable(_) | Error::Parse(_)) => {
            state.consecutive_failures = state.consecutive_failures.saturating_add(1);
            if !is_probe
                && (state.consecutive_failures < MAX_CONSECUTIVE_FAILURES
                    || state.backoff.is_some())
            {
                return None;
            }
            BackoffReason::Failures
        }
        _ => {
            state.consecutive_failures = 0;
            state.backoff = state.backoff.filter(|_| !is_probe);
            return None;
        }
    };
    let backoff = Backoff::from_previous(state.backoff, reason, Duration::ZERO);
    tracing::info!("{backoff}");
    Some(*state.backoff.insert(backoff))
}
