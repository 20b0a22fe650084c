//! Loads and caches the session cookies.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use super::keyring::PendingKeyringRead;
use crate::forum::AccountHash;
use crate::forum::cookies::CookieJar;
use crate::forum::{Credentials, Error, ForumClient, RequestContext, Result};

const KEYRING_RETRY_INTERVAL: Duration = Duration::from_mins(1);
/// A restarted keyring never completes earlier reads, so a pending read is reissued after this.
const KEYRING_PROMPT_INTERVAL: Duration = Duration::from_mins(2);

/// The latest keyring read, invalidated by a login or logout.
pub(crate) struct CachedSession {
    keyring_read: PendingKeyringRead,
    login_epoch: u64,
}

impl ForumClient {
    /// Returns the stored session's user id without validating the session with the forum. Returns
    /// `None` if the keyring is unreadable.
    pub fn get_user_id(&self, context: RequestContext) -> Result<Option<String>> {
        match self.require_session(context) {
            Ok(session) => Ok(session.user().map(str::to_owned)),
            Err(Error::NeedsLogin(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns a digest that differs for each login, or `None` for a guest.
    pub fn hash_session(&self, context: RequestContext) -> Result<Option<u64>> {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        match self.require_session(context) {
            Ok(session) => Ok(Some(hasher.hash_one(session.to_header_value()))),
            Err(Error::NeedsLogin(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns the error message if the keyring could not be read.
    pub fn get_keyring_error(&self, context: RequestContext) -> Option<String> {
        match self.require_session(context) {
            Err(Error::NeedsLogin(reason)) => reason,
            _ => None,
        }
    }

    /// Returns the session's account, or `Some(None)` for a guest, without waiting for the
    /// keyring. `None` means that the keyring has not been read.
    pub(crate) fn peek_account(&self) -> Option<Option<AccountHash>> {
        let cookie = match &self.options.credentials {
            Credentials::Guest => None,
            Credentials::Cookie(header) => Some(header.clone()),
            Credentials::Keyring => {
                let keyring_read = self.session.lock().as_ref()?.keyring_read.clone();
                keyring_read.result()?.clone().ok().flatten()
            }
        };
        let session = cookie.and_then(|cookie| CookieJar::from_cookie_header(&cookie).ok());
        Some(session.and_then(|session| session.user().map(AccountHash::new)))
    }

    /// The session as it was stored, or [`Error::NeedsLogin`].
    pub(crate) fn require_session(&self, context: RequestContext) -> Result<CookieJar> {
        match self.load_session(context) {
            Ok(session) => session.ok_or(Error::NeedsLogin(None)),
            Err(Error::Keyring(reason)) => Err(Error::NeedsLogin(Some(reason))),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn load_session(&self, context: RequestContext) -> Result<Option<CookieJar>> {
        match &self.options.credentials {
            _ if context.is_guest => Ok(None),
            Credentials::Guest => Ok(None),
            Credentials::Cookie(header) => CookieJar::from_cookie_header(header).map(Some),
            Credentials::Keyring => self.load_keyring_session(context),
        }
    }

    fn load_keyring_session(&self, context: RequestContext) -> Result<Option<CookieJar>> {
        let login_epoch = self.state_file.read_login_epoch()?;
        let is_current = |cached: &CachedSession| {
            let ttl = match cached.keyring_read.result() {
                Some(Ok(Some(_))) => Duration::MAX,
                Some(_) => KEYRING_RETRY_INTERVAL,
                None => KEYRING_PROMPT_INTERVAL,
            };
            cached.login_epoch == login_epoch && cached.keyring_read.started_at.elapsed() < ttl
        };
        let keyring_read = {
            let mut cache = self.session.lock();
            let start_read = || CachedSession {
                keyring_read: PendingKeyringRead::start(&self.settings),
                login_epoch,
            };
            let cached = cache.take().filter(is_current).unwrap_or_else(start_read);
            cache.insert(cached).keyring_read.clone()
        };
        // An unparsable entry counts as no session; the next login replaces it.
        Ok(keyring_read
            .wait_for_result(context.cancel)?
            .and_then(|cookie| CookieJar::from_cookie_header(&cookie).ok()))
    }
}
