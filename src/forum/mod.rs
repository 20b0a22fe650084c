//! The forum client. No other module sends requests to the forum.
//!
//! [`ForumClient`] has one method per operation. Each takes a [`RequestContext`], waits for the
//! rate limiter, retries transient errors, and falls back to another endpoint on a parse error.
//!
//! | Operation | Method | Login |
//! |---|---|---|
//! | Discover the boards | [`ForumClient::fetch_boards`] | no |
//! | Detect changed boards | [`ForumClient::fetch_section_counts`] | yes |
//! | List a board | [`ForumClient::fetch_board_page`] | yes |
//! | Read a thread | [`ForumClient::fetch_thread_page`] | unless the board is public |
//! | Today's top ten | [`ForumClient::fetch_top_ten`] | no |
//! | A board's newest threads | [`ForumClient::fetch_feed`] | no |
//! | Search a board's titles | [`ForumClient::search_titles`] | yes |
//!
//! Invariants:
//!
//! - A user's processes share one rate limit per base URL, with one request in flight, and send
//!   nothing during a [`Backoff`]. Agent requests have priority over background requests.
//! - The permit is released before parsing, so threads that share a client overlap parsing with
//!   fetching. The parsers in [`parse`] take bytes and do no I/O.
//! - A `ThreadUpdate` contains only what its endpoint returned. A truncated or unparsable page is
//!   an [`Error`], never an empty result.
//! - Denied access never triggers a fallback, and login is the only POST request.
//! - No value, error or log line contains a cookie, or any user data except the id.

pub(crate) mod auth;
mod backoff;
mod cookies;
mod endpoints;
mod error;
pub(crate) mod http;
pub mod parse;
mod probe;
mod request_context;
mod responses;
pub(crate) mod thread_fetcher;
pub(crate) mod throttle;
mod title_search;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::{self, Settings};
use crate::model::{BoardName, Timestamp};

pub use auth::account::{AccountStatus, LogoutResult, SessionSource};
pub use backoff::{AccountHash, Backoff, BackoffReason};
pub use error::{Error, Result};
pub use request_context::{LockOwner, Priority, RequestContext};
pub use responses::{
    BoardCounts, EndpointKind, Feed, FeedResponse, LastModified, ListPage, ListRow, SectionCounts,
    SectionPage, ThreadPage, TopTen,
};
pub use throttle::state_file::get_default_state_directory;
pub use title_search::{TitleSearch, TitleSearchPlan, TitleSearchSummary, Wording};

pub const SESSION_COOKIE_ENV_VAR: &str = "BYR_SESSION_COOKIE";

/// Where the session comes from.
#[derive(Clone)]
pub enum Credentials {
    Keyring,
    /// A user-supplied `Cookie` header value.
    Cookie(String),
    Guest,
}

/// Client options. [`ForumClient::new`] uses the defaults, which read the environment.
#[derive(Clone)]
pub struct ClientOptions {
    pub credentials: Credentials,
    /// Directory of the shared rate limiter state. `None` selects the per-user default.
    pub state_directory: Option<PathBuf>,
    /// Per-request timeout. An agent request waits slightly longer than this for its permit.
    pub timeout: Duration,
}

impl Default for ClientOptions {
    fn default() -> ClientOptions {
        let cookie = config::get_env_var(SESSION_COOKIE_ENV_VAR);
        ClientOptions {
            credentials: cookie.map_or(Credentials::Keyring, Credentials::Cookie),
            state_directory: None,
            timeout: Duration::from_secs(20),
        }
    }
}

/// A rate-limited forum client. Create one per process and share it between threads.
pub struct ForumClient {
    settings: Settings,
    options: ClientOptions,
    state_file: throttle::state_file::StateFile,
    agent: OnceLock<ureq::Agent>,
    session: Mutex<Option<auth::session::CachedSession>>,
    guest_cookies: Mutex<cookies::CookieJar>,
    robots: Mutex<Option<http::robots::RobotsRules>>,
    robots_fetch_lock: Mutex<()>,
    /// Per board: whether the last feed request returned a feed, and when it was sent.
    feed_results: Mutex<HashMap<BoardName, (bool, Timestamp)>>,
    request_count: AtomicU64,
    /// Start time of the last request, or the scheduled time of the next one.
    active_at: Mutex<Instant>,
    /// Consecutive parse failures of desktop thread pages in background requests.
    desktop_parse_failures: AtomicU64,
}

impl ForumClient {
    /// Performs no file, keyring or network I/O.
    pub fn new(settings: &Settings) -> ForumClient {
        ForumClient::with_options(settings, ClientOptions::default())
    }

    pub fn with_options(settings: &Settings, options: ClientOptions) -> ForumClient {
        ForumClient {
            state_file: throttle::state_file::StateFile::new(
                options.state_directory.clone(),
                &settings.base_url,
            ),
            settings: settings.clone(),
            options,
            agent: OnceLock::new(),
            session: Mutex::default(),
            guest_cookies: Mutex::default(),
            robots: Mutex::default(),
            robots_fetch_lock: Mutex::default(),
            feed_results: Mutex::default(),
            request_count: AtomicU64::new(0),
            active_at: Mutex::new(Instant::now()),
            desktop_parse_failures: AtomicU64::new(0),
        }
    }

    /// Number of requests this client has sent, including retries and redirects.
    pub fn request_count(&self) -> u64 {
        self.request_count.load(Ordering::Relaxed)
    }

    /// Time since the last request started, excluding rate limit and retry delays.
    pub fn get_idle_duration(&self) -> Duration {
        self.active_at.lock().elapsed()
    }

    fn record_next_request_delay(&self, delay: Duration) {
        let mut active_at = self.active_at.lock();
        *active_at = (Instant::now() + delay).max(*active_at);
    }

    /// The pause that stops this client's requests now, if any. Never waits or writes, so until
    /// the keyring has been read, any account's pause counts.
    pub fn get_active_backoff(&self) -> Option<Backoff> {
        let state = self.state_file.read_state_unlocked();
        let account = self.peek_account().unwrap_or_else(|| state.account_pauses.last()?.account);
        state.get_active_pause(account)
    }

    /// Closes the circuit breaker. A successful login or live probe calls this.
    pub fn clear_backoff(&self) -> Result<()> {
        let account = self.peek_account().flatten();
        self.state_file.update_state(|state| {
            (state.backoff, state.consecutive_failures) = (None, 0);
            state.end_account_pause(account);
        })
    }
}
