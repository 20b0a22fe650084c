//! A mock forum on loopback, with mutable state, fault injection and a request log.
//!
//! It starts with these threads, and the account `USER` / `PASSWORD`:
//!
//! | Board | Access | Threads |
//! |---|---|---|
//! | Job | public | 100 (23 posts), 200 (1 post) |
//! | ML_DM | public, in a directory | 100 (2 posts) |
//! | Friends | needs a login | 100 (2 posts) |
//! | Advice | refused | 100 (1 post) |
//!
//! It shares the clock of the thread that starts it: see `byr_mcp::model::advance_clock`.

mod pages;

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use byr_mcp::config::Settings;
use byr_mcp::forum::{ClientOptions, Credentials, ForumClient};
use byr_mcp::model::{PostTime, Timestamp, inherit_clock};

pub(crate) const USER: &str = "alice";
pub(crate) const PASSWORD: &str = "open sesame&=%";
/// Strings in the pages and cookies that must never be stored or printed.
pub(crate) const CANARIES: [&str; 6] =
    ["虚构昵称", "虚构签名", "203.0.113.", "2718281828", "uploadFace", "MockSecret"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    Public,
    Login,
    Refused,
}

pub(crate) struct Board {
    pub access: Access,
    pub threads: BTreeMap<u64, Thread>,
    /// The icon (`m`, `g` or `b`) of each thread that a moderator has marked, by thread id.
    pub marks: BTreeMap<u64, char>,
    last_id: u64,
}

#[derive(Clone)]
pub(crate) struct Thread {
    pub title: String,
    pub sticky: bool,
    /// A post's floor is its index.
    pub posts: Vec<Post>,
}

#[derive(Clone)]
pub(crate) struct Post {
    pub id: u64,
    pub author: String,
    pub time: PostTime,
    pub body: String,
}

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    Status(u16),
    /// A 429 with this `Retry-After`.
    RateLimited(u32),
    /// A 200 with this text in GBK, such as `请勿频繁登录` or nothing.
    Text(String),
    /// The first half of the normal response body.
    TruncatedBody,
    /// The normal response, after this delay.
    Stall(Duration),
    Redirect(String),
}

#[derive(Clone, Debug)]
pub(crate) struct LoggedRequest {
    /// The path and query.
    pub target: String,
    pub cookie: String,
    pub received_at: Instant,
}

#[derive(Default)]
pub(crate) struct ForumState {
    pub boards: BTreeMap<String, Board>,
    pub robots: String,
    /// The most posts that a thread's desktop pages serve. Lists count them all.
    pub post_limit: Option<usize>,
    /// The floor that every thread lists as a popular reply.
    pub popular_floor: Option<usize>,
    pub log: Vec<LoggedRequest>,
    /// Number of logins caused by a stale session key.
    pub relogin_count: u32,
    faults: VecDeque<(String, Fault)>,
    valid_keys: Vec<u32>,
    last_key: u32,
    expiry_count: u32,
}

pub(crate) struct MockForum {
    pub url: String,
    server: Arc<tiny_http::Server>,
    state: Arc<Mutex<ForumState>>,
}

impl MockForum {
    pub(crate) fn start() -> MockForum {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let url = format!("http://{}", server.server_addr());
        let mock = MockForum { url, server: server.clone(), state: Arc::default() };
        let state = mock.state.clone();
        std::thread::spawn(inherit_clock(move || {
            for request in server.incoming_requests() {
                let state = state.clone();
                std::thread::spawn(inherit_clock(move || handle_request(&state, request)));
            }
        }));
        mock.seed_threads();
        mock
    }

    fn seed_threads(&self) {
        use Access::*;
        let mut state = self.lock_state();
        for (board, access, id, title, posts) in [
            ("Job", Public, 100, "秋招面经 & 心得", 23),
            ("Job", Public, 200, "实习生招聘", 1),
            ("ML_DM", Public, 100, "显存不够怎么办", 2),
            ("Friends", Login, 100, "周末爬山", 2),
            ("Advice", Refused, 100, "内部讨论", 1),
        ] {
            let post = |floor: u64| Post {
                id: id + floor,
                author: format!("user{}", floor % 3),
                time: PostTime::from_unix_seconds(1_709_604_000 + (id + floor - 100) as i64 * 3600),
                body: format!("{title}的第{floor}楼"),
            };
            let new_board = || Board {
                access,
                threads: BTreeMap::new(),
                marks: BTreeMap::new(),
                last_id: 1000,
            };
            let posts = (0..posts).map(post).collect();
            let thread = Thread { title: title.into(), sticky: false, posts };
            state.boards.entry(board.into()).or_insert_with(new_board).threads.insert(id, thread);
        }
    }

    /// Locks the state, for mutations without a method: edits, deletions, renames, access,
    /// robots.txt.
    pub(crate) fn lock_state(&self) -> MutexGuard<'_, ForumState> {
        self.state.lock().unwrap()
    }

    pub(crate) fn add_board(&self, name: &str, access: Access) {
        let board =
            Board { access, threads: BTreeMap::new(), marks: BTreeMap::new(), last_id: 1000 };
        self.lock_state().boards.insert(name.into(), board);
    }

    /// Creates a thread at the current time and returns its id.
    pub(crate) fn create_thread(&self, board: &str, title: &str, body: &str) -> u64 {
        let mut state = self.lock_state();
        let board = state.boards.get_mut(board).unwrap();
        let post = board.create_post(body);
        let thread = Thread { title: title.into(), sticky: false, posts: vec![post] };
        board.threads.insert(board.last_id, thread);
        board.last_id
    }

    /// Adds a reply at the current time and returns its post id.
    pub(crate) fn add_reply(&self, board: &str, thread: u64, body: &str) -> u64 {
        let mut state = self.lock_state();
        let board = state.boards.get_mut(board).unwrap();
        let post = board.create_post(body);
        board.threads.get_mut(&thread).unwrap().posts.push(post);
        board.last_id
    }

    pub(crate) fn edit_thread(&self, board: &str, thread: u64, change: impl FnOnce(&mut Thread)) {
        change(self.lock_state().boards.get_mut(board).unwrap().threads.get_mut(&thread).unwrap());
    }

    pub(crate) fn delete_thread(&self, board: &str, thread: u64) {
        self.lock_state().boards.get_mut(board).unwrap().threads.remove(&thread).unwrap();
    }

    /// Applies `fault` to the next `times` requests whose target starts with `prefix`.
    pub(crate) fn inject_fault(&self, prefix: &str, times: usize, fault: Fault) {
        self.lock_state().faults.extend(std::iter::repeat_n((prefix.to_owned(), fault), times));
    }

    pub(crate) fn clear_faults(&self) {
        self.lock_state().faults.clear();
    }

    /// Creates a session and returns its `BYR_SESSION_COOKIE` value.
    pub(crate) fn create_session_cookie(&self) -> String {
        self.lock_state().log_in().join("; ")
    }

    /// Invalidates all session keys; the next request with a stale key causes a re-login.
    pub(crate) fn rotate_session_keys(&self) {
        self.lock_state().valid_keys.clear();
    }

    /// Expires all sessions; their requests are then served as a guest's.
    pub(crate) fn expire_sessions(&self) {
        self.rotate_session_keys();
        self.lock_state().expiry_count += 1;
    }

    /// Drains the request log and returns its targets, except `/robots.txt`.
    pub(crate) fn take_requests(&self) -> Vec<String> {
        let log = std::mem::take(&mut self.lock_state().log);
        log.into_iter()
            .map(|request| request.target)
            .filter(|target| target != "/robots.txt")
            .collect()
    }

    /// Creates a client with no crawl delay and all its files under `home`.
    pub(crate) fn create_client(&self, home: &Path, cookie: Option<String>) -> ForumClient {
        create_client(&self.url, home, cookie, Duration::ZERO, Duration::from_secs(20))
    }
}

/// Creates a client that shares its rate limiter with commands configured for the same `url` and
/// `home`.
pub(crate) fn create_client(
    url: &str,
    home: &Path,
    cookie: Option<String>,
    delay: Duration,
    timeout: Duration,
) -> ForumClient {
    let settings = Settings { database: home.join("data"), delay, base_url: url.parse().unwrap() };
    let credentials = cookie.map_or(Credentials::Guest, Credentials::Cookie);
    let state_directory = Some(home.join(".local/state/byr-mcp"));
    ForumClient::with_options(&settings, ClientOptions { credentials, state_directory, timeout })
}

/// Configures `command` to use the forum at `url`, isolated from the real home and keyring.
pub(crate) fn configure_command(url: &str, command: &mut Command, home: &Path) {
    command.env("BYR_BASE_URL", url).env("BYR_DELAY", "0").env_remove("BYR_SESSION_COOKIE");
    command.env("HOME", home).env("BYR_DATABASE", home.join("data"));
    command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", home.join("bus").display()));
}

impl Drop for MockForum {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

impl Board {
    fn create_post(&mut self, body: &str) -> Post {
        self.last_id += 1;
        Post {
            id: self.last_id,
            author: "bob".into(),
            time: Timestamp::now().to_post_time(),
            body: body.into(),
        }
    }
}

impl ForumState {
    fn log_in(&mut self) -> [String; 4] {
        self.last_key += 1;
        self.valid_keys.push(self.last_key);
        [
            format!("nforum[UTMPKEY]={}", self.last_key),
            format!("nforum[UTMPNUM]={}", self.last_key),
            format!("nforum[UTMPUSERID]={USER}"),
            format!("nforum[PASSWORD]=MockSecret{}%3D", self.expiry_count),
        ]
    }

    /// Returns whether `cookie` authenticates the account, and the cookies to set.
    fn authenticate_cookie(&mut self, cookie: &str) -> (bool, Vec<String>) {
        if self.valid_keys.iter().any(|key| cookie.contains(&format!("[UTMPKEY]={key};"))) {
            (true, vec![])
        } else if cookie.contains(&format!("=MockSecret{}%3D", self.expiry_count)) {
            self.relogin_count += 1;
            (true, self.log_in()[..2].to_vec())
        } else {
            (false, vec!["nforum[UTMPUSERID]=guest".into()])
        }
    }
}

fn handle_request(state: &Mutex<ForumState>, mut request: tiny_http::Request) {
    let mut form = String::new();
    request.as_reader().read_to_string(&mut form).unwrap();
    let header = |name: &'static str| {
        let matching_header = request.headers().iter().find(|header| header.field.equiv(name));
        matching_header.map_or_default(|header| header.value.to_string())
    };
    let (target, cookie) = (request.url().to_owned(), header("Cookie"));

    let mut state = state.lock().unwrap();
    let received_at = Instant::now();
    state.log.push(LoggedRequest { target: target.clone(), cookie: cookie.clone(), received_at });
    let fault_index = state.faults.iter().position(|(prefix, _)| target.starts_with(prefix));
    let fault = fault_index.and_then(|index| state.faults.remove(index)).map(|(_, fault)| fault);
    let (mut logged_in, mut cookies) = state.authenticate_cookie(&cookie);
    let fields: Vec<_> =
        url::form_urlencoded::parse(form.as_bytes()).map(|(_, value)| value).collect();
    if target == "/user/ajax_login.json" && fields.len() > 1 && fields[..2] == [USER, PASSWORD] {
        logged_in = true;
        cookies.extend(state.log_in());
    }
    let (is_ajax, if_modified_since) =
        (!header("X-Requested-With").is_empty(), header("If-Modified-Since"));
    let mut response = pages::route_request(
        &state,
        &pages::PageRequest { target, logged_in, is_ajax, if_modified_since },
    );
    drop(state);

    response.headers.extend(cookies.iter().map(|cookie| format!("Set-Cookie: {cookie}; path=/")));
    match fault {
        Some(Fault::Status(status)) => response = pages::Response::from_status(status),
        Some(Fault::RateLimited(seconds)) => {
            response =
                pages::Response::from_status(429).with_header(format!("Retry-After: {seconds}"));
        }
        Some(Fault::Redirect(location)) => {
            response =
                pages::Response::from_status(302).with_header(format!("Location: {location}"))
        }
        Some(Fault::Text(text)) => response = pages::Response::from_gbk_text(&text),
        Some(Fault::TruncatedBody) => response.body.truncate(response.body.len() / 2),
        Some(Fault::Stall(delay)) => std::thread::sleep(delay),
        None => {}
    }
    // One write and no keep-alive: tiny_http's buffering and thread pool would add latency.
    let headers: String = response.headers.iter().map(|header| format!("{header}\r\n")).collect();
    let (status, length) = (response.status, response.body.len());
    let response_head = format!(
        "HTTP/1.1 {status} X\r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n"
    );
    let mut writer = request.into_writer();
    let _ = writer
        .write_all(&[response_head.as_bytes(), &response.body].concat())
        .and_then(|()| writer.flush());
}
