//! Forum errors, with user-facing messages.

use super::{Backoff, LockOwner};
use crate::util::cancellation::CancelledError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Contains the keyring error if the stored session could not be read.
    #[error("the forum shows this only after a login; {}", .0.as_deref().unwrap_or("run `byr-mcp auth login`"))]
    NeedsLogin(Option<String>),
    #[error(
        "the forum session has expired; log in again with `byr-mcp auth login`, or renew BYR_SESSION_COOKIE if that is set"
    )]
    SessionExpired,
    #[error("the forum has no such board; `byr-mcp boards` lists the names")]
    NoSuchBoard,
    /// The only error that may mark a thread as deleted.
    #[error("the forum has no such thread: it was deleted, or the link is wrong")]
    ThreadDeleted,
    /// A bare 404, which does not prove that the thread was deleted.
    #[error("the forum answered status 404 for that thread; it may have been deleted")]
    ThreadNotFound,
    #[error("the forum does not let this account read that board")]
    AccessDenied,
    #[error("there is no page {requested}; the last is page {last}")]
    PageOutOfRange { requested: u32, last: u32 },
    /// `ForumClient` methods convert this to [`Error::BackoffActive`].
    #[error("the forum says that this account is logging in too often; wait five minutes")]
    RateLimited,
    /// `ForumClient` methods convert this to [`Error::BackoffActive`].
    #[error("the forum refuses this network address; try later or from another network")]
    Banned,
    #[error("{0}; `byr-mcp doctor --live` tries sooner")]
    BackoffActive(Backoff),
    #[error("timed out waiting for the request lock, held by {}; resume or stop that process, or try again", .0.map_or("another byr-mcp process".into(), |owner| owner.to_string()))]
    LockTimeout(Option<LockOwner>),
    /// No connection was established, so the cause is probably the local network.
    #[error("the forum could not be reached ({0}); check the network and any proxy, and try again")]
    Unreachable(String),
    #[error("the forum is not answering properly ({0}); try again later")]
    Unavailable(String),
    /// No request was sent, because a recent one failed with `cause`.
    #[error(
        "{cause} (no request is sent for {retry_seconds} more seconds; `byr-mcp doctor --live` tries sooner)"
    )]
    Outage { cause: String, retry_seconds: i64 },
    #[error(
        "the forum's reply was not understood ({0}); if this lasts, report what `byr-mcp doctor --live` prints"
    )]
    Parse(String),
    #[error("the forum's robots.txt forbids {0}, so it was not requested")]
    Disallowed(String),
    #[error("the forum refused the login: {0}")]
    LoginRejected(String),
    #[error(
        "BYR_SESSION_COOKIE {0}; copy the whole Cookie header from a browser that is logged in to the forum, or unset it"
    )]
    InvalidCookie(&'static str),
    #[error("BYR_SESSION_COOKIE is set and is used instead of the keyring; unset it first")]
    CookieIsSet,
    #[error("{0}")]
    Keyring(String),
    #[error("{0}")]
    StateDirectory(String),
    #[error("stopped before the work was done")]
    Cancelled,
}

impl Error {
    /// Whether later requests would also fail, so that a sync must abort instead of skipping.
    pub fn is_fatal_for_sync(&self) -> bool {
        !matches!(
            self,
            Error::NoSuchBoard
                | Error::ThreadDeleted
                | Error::ThreadNotFound
                | Error::AccessDenied
                | Error::PageOutOfRange { .. }
                | Error::Unavailable(_)
                | Error::Parse(_)
                | Error::Disallowed(_)
        )
    }

    /// Whether another endpoint may be tried: true for parse errors, never for denied access.
    pub(super) fn allows_fallback(&self) -> bool {
        matches!(self, Error::Parse(_))
    }
}

/// Builds an [`Error::Parse`]. `detail` must not quote a page, which may contain personal data.
pub(super) fn build_parse_error(detail: impl Into<String>) -> Error {
    Error::Parse(detail.into())
}

impl From<CancelledError> for Error {
    fn from(_: CancelledError) -> Error {
        Error::Cancelled
    }
}
