//! Login, logout and session status.

use serde::Serialize;

use super::keyring;
use crate::forum::AccountHash;
use crate::forum::cookies::CookieJar;
use crate::forum::error::build_parse_error;
use crate::forum::http::request::{CookieSource, Request};
use crate::forum::{Credentials, Error, ForumClient, RequestContext, Result, parse};
use crate::util::cancellation::CancellationToken;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionSource {
    Keyring,
    Environment,
}

/// The stored session and whether the forum accepts it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AccountStatus {
    pub logged_in: bool,
    /// Absent if no session is stored. With `logged_in` false, the session has expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    pub source: SessionSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct LogoutResult {
    /// Whether a session was removed from the keyring.
    pub removed: bool,
    #[serde(rename = "forum_told")]
    pub forum_notified: bool,
}

impl ForumClient {
    /// Checks that the keyring is writable. Call it before prompting for a password.
    pub fn prepare_login(&self, cancel: &CancellationToken) -> Result<()> {
        self.require_keyring()?;
        keyring::check_writable(&self.settings, cancel)
    }

    /// Posts `password` once, and saves the cookies in the keyring. Success clears any backoff.
    pub fn login(
        &self,
        cancel: &CancellationToken,
        user: &str,
        password: &str,
    ) -> Result<AccountStatus> {
        self.require_keyring()?;
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("id", user), ("passwd", password), ("CookieDate", "3")])
            .finish();
        let fetch_account_status = AccountHash::new(user);
        let request = Request {
            form: Some(form),
            ..Request::new_ajax("/user/ajax_login.json", CookieSource::Login(fetch_account_status))
        };
        let (user, cookies) = self.fetch_with_retry(
            RequestContext::with_circuit_breaker_bypass(cancel),
            &request,
            |response| {
                Ok((
                    parse::parse_login_response(response.require_body()?)?,
                    response.cookies.to_header_value(),
                ))
            },
        )?;
        CookieJar::from_cookie_header(&cookies)
            .map_err(|_| build_parse_error("the login set no session"))?;
        keyring::write_session(&self.settings, cancel, cookies)?;
        self.state_file.update_state(|state| {
            state.login_epoch = fastrand::u64(..);
            state.end_account_pause(Some(fetch_account_status));
        })?;
        self.clear_backoff()?;
        Ok(AccountStatus { logged_in: true, user: Some(user), source: SessionSource::Keyring })
    }

    /// Validates the stored session with the forum. Sends no request if none is stored.
    pub fn fetch_account_status(&self, context: RequestContext) -> Result<AccountStatus> {
        let source = match self.options.credentials {
            Credentials::Cookie(_) => SessionSource::Environment,
            _ => SessionSource::Keyring,
        };
        let Some(session) = self.load_session(context)? else {
            return Ok(AccountStatus { logged_in: false, user: None, source });
        };
        let request = Request::new_ajax("/user/ajax_session.json", CookieSource::Account);
        let confirmed_user = match self.fetch_with_retry(context, &request, |response| {
            parse::parse_session_response(response.require_body()?)
        }) {
            Err(Error::SessionExpired) => None,
            other => other?,
        };
        let logged_in = confirmed_user.is_some();
        Ok(AccountStatus {
            logged_in,
            user: confirmed_user.or(session.user().map(str::to_owned)),
            source,
        })
    }

    /// Removes the session from the keyring, even if the logout request then fails.
    pub fn logout(&self, cancel: &CancellationToken) -> Result<LogoutResult> {
        self.require_keyring()?;
        let stored_cookie = keyring::read_session(&self.settings, cancel)?;
        keyring::delete_session(&self.settings, cancel)?;
        let session =
            stored_cookie.as_deref().and_then(|cookie| CookieJar::from_cookie_header(cookie).ok());
        let current_cookies = self.state_file.update_state(|state| {
            state.login_epoch = fastrand::u64(..);
            let session = session?;
            let current_cookies = session.with_rotated_key(&state.rotated_keys);
            session.remove_rotated_key(&mut state.rotated_keys);
            Some(current_cookies)
        })?;
        let forum_notified = current_cookies.is_some_and(|cookies| {
            let request =
                Request::new_ajax("/user/ajax_logout.json", CookieSource::Explicit(cookies));
            self.fetch_with_retry(RequestContext::for_agent(cancel), &request, |response| {
                parse::parse_session_response(response.require_body()?)
            })
            .is_ok()
        });
        Ok(LogoutResult { removed: stored_cookie.is_some(), forum_notified })
    }

    fn require_keyring(&self) -> Result<()> {
        match self.options.credentials {
            Credentials::Cookie(_) => Err(Error::CookieIsSet),
            _ => Ok(()),
        }
    }
}
