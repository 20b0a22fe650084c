//! A mock forum and a sandbox, with helpers to compare their posts.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use byr_mcp::model::{BoardCoverage, Coverage, PostTime, Timestamp};
use byr_mcp::store::{Store, WriteTransaction};
use byr_mcp::util::cancellation::CancellationToken;
use serde_json::Value;

use crate::support::mock_forum::{Access, Fault, MockForum};
use crate::support::{ProcessOutput, Sandbox};
pub(crate) use crate::support::{select_scale, wait_until};

/// Maps (board, post id) to (thread id, floor, time, text without whitespace).
pub(crate) type PostMap = BTreeMap<(String, u64), (u64, u64, String, String)>;

pub(crate) struct SyncFixture {
    pub forum: MockForum,
    pub sandbox: Sandbox,
}

impl SyncFixture {
    pub(crate) fn new_guest() -> SyncFixture {
        let forum = MockForum::start();
        SyncFixture { sandbox: Sandbox::new().with_env("BYR_BASE_URL", &forum.url), forum }
    }

    pub(crate) fn new_logged_in() -> SyncFixture {
        SyncFixture::new_guest().log_in()
    }

    pub(crate) fn log_in(self) -> SyncFixture {
        SyncFixture {
            sandbox: self
                .sandbox
                .with_env("BYR_SESSION_COOKIE", self.forum.create_session_cookie()),
            ..self
        }
    }

    /// Runs a command that must succeed, and returns its report.
    #[track_caller]
    pub(crate) fn run_for_report(&self, line: &str) -> Value {
        self.run_command(&format!("{line} --json")).expect_json()
    }

    pub(crate) fn run_command(&self, line: &str) -> ProcessOutput {
        self.sandbox.run_cli(&line.split(' ').collect::<Vec<_>>())
    }

    /// Runs `line` and returns the request targets that start with `prefix`.
    #[track_caller]
    pub(crate) fn collect_requests(&self, line: &str, prefix: &str) -> Vec<String> {
        self.forum.take_requests();
        self.run_for_report(line);
        self.forum.take_requests().into_iter().filter(|target| target.starts_with(prefix)).collect()
    }

    /// Adds a thread of 2023 whose ids start at `id`. A lower id is older.
    pub(crate) fn add_old_thread(&self, board: &str, id: u64, posts: u64) {
        let post = |id| crate::support::mock_forum::Post {
            id,
            author: "carol".into(),
            time: PostTime::from_unix_seconds(1_680_000_000 + id as i64 * 20_000),
            body: format!("旧帖内容{id}"),
        };
        let posts = (id..id + posts).map(post).collect();
        let thread =
            crate::support::mock_forum::Thread {
                title: format!("旧帖{id}"), sticky: false, posts
            };
        self.forum.lock_state().boards.get_mut(board).unwrap().threads.insert(id, thread);
    }

    /// Gives ML_DM four pages of threads, with the ids 1 to 100.
    pub(crate) fn with_long_list(self) -> SyncFixture {
        (1..100).for_each(|id| self.add_old_thread("ML_DM", id, 1));
        self
    }

    pub(crate) fn get_forum_posts(&self) -> PostMap {
        let mut posts = PostMap::new();
        let state = self.forum.lock_state();
        for (name, board) in
            state.boards.iter().filter(|(_, board)| board.access != Access::Refused)
        {
            for (&id, thread) in &board.threads {
                for (post, floor) in thread.posts.iter().zip(0..) {
                    let post_fields =
                        (id, floor, post.time.to_string(), strip_whitespace(&post.body));
                    posts.insert((name.clone(), post.id), post_fields);
                }
            }
        }
        posts
    }

    pub(crate) fn get_stored_posts(&self) -> PostMap {
        parse_posts(&export_records(&self.sandbox))
    }

    #[track_caller]
    pub(crate) fn assert_synced(&self) {
        assert_same_posts(&self.get_stored_posts(), &self.get_forum_posts());
    }

    pub(crate) fn load_coverage(&self) -> Coverage {
        load_coverage(&self.sandbox)
    }

    pub(crate) fn load_board_coverage(&self, name: &str) -> BoardCoverage {
        self.load_coverage().boards.remove(&name.parse().unwrap()).unwrap_or_default()
    }

    /// Applies `change` to the store in one write transaction.
    pub(crate) fn modify_store(&self, change: impl FnOnce(&mut WriteTransaction)) {
        let store = Store::new(&self.sandbox.data_directory());
        let mut transaction = store.begin_transaction(&CancellationToken::default()).unwrap();
        change(&mut transaction);
        transaction.commit().unwrap();
    }

    /// Runs `operation`, applying `change` after the response to `target` is rendered and before it
    /// is sent.
    pub(crate) fn run_with_concurrent_change<T>(
        &self,
        target: &str,
        change: impl FnOnce() + Send,
        operation: impl FnOnce() -> T,
    ) -> T {
        self.forum.take_requests();
        self.forum.inject_fault(target, 1, Fault::Stall(Duration::from_millis(700)));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                self.wait_for_request(target);
                change();
            });
            operation()
        })
    }

    pub(crate) fn wait_for_request(&self, prefix: &str) {
        wait_until(prefix, || {
            self.forum.lock_state().log.iter().any(|request| request.target.starts_with(prefix))
        });
    }
}

pub(crate) fn load_coverage(sandbox: &Sandbox) -> Coverage {
    Store::new(&sandbox.data_directory()).load_snapshot().unwrap().coverage.clone()
}

pub(crate) fn strip_whitespace(text: &str) -> String {
    text.split_whitespace().collect()
}

pub(crate) fn export_records(sandbox: &Sandbox) -> Vec<Value> {
    let lines = sandbox.run_cli(&["export"]).expect_success();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Panics on a duplicate post.
pub(crate) fn parse_posts(lines: &[Value]) -> PostMap {
    let mut posts = PostMap::new();
    for line in lines.iter().filter(|line| line.get("kind").is_none()) {
        let number = |name: &str| line[name].as_u64().unwrap();
        let text = |name: &str| strip_whitespace(line[name].as_str().unwrap());
        let post_fields = (number("thread_id"), number("floor"), text("posted_at"), text("body"));
        assert_eq!(posts.insert((text("board"), number("post_id")), post_fields), None, "{line}");
    }
    posts
}

#[track_caller]
pub(crate) fn assert_same_posts(stored: &PostMap, expected: &PostMap) {
    let keys = stored.keys().chain(expected.keys());
    let pairs = keys.map(|key| (key, stored.get(key), expected.get(key)));
    let mismatches: Vec<_> =
        pairs.filter(|(_, stored, expected)| stored != expected).take(5).collect();
    assert!(mismatches.is_empty(), "(post, stored, expected): {mismatches:#?}");
}

/// Clears the timestamps of the last hour in `lines`.
pub(crate) fn strip_timestamps(lines: Vec<Value>) -> Vec<Value> {
    fn is_recent(time: PostTime) -> bool {
        time.seconds() > Timestamp::now().to_post_time().seconds() - 3600
    }
    fn clear_recent_timestamps(value: &mut Value) {
        match value {
            Value::String(text) if text.parse::<PostTime>().is_ok_and(is_recent) => text.clear(),
            Value::Array(items) => items.iter_mut().for_each(clear_recent_timestamps),
            Value::Object(fields) => fields.values_mut().for_each(clear_recent_timestamps),
            _ => {}
        }
    }
    let mut lines = lines;
    lines.iter_mut().for_each(clear_recent_timestamps);
    lines
}

/// A child process that is killed on drop.
pub(crate) struct BackgroundProcess {
    pub child: Child,
    lines: Receiver<String>,
}

impl BackgroundProcess {
    pub(crate) fn start(mut command: Command) -> BackgroundProcess {
        let (reader, writer) = std::io::pipe().unwrap();
        command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(reader)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        BackgroundProcess { child: command.spawn().unwrap(), lines }
    }

    /// Returns the next stdout or stderr line that contains `text`.
    #[track_caller]
    pub(crate) fn wait_for_line(&self, text: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(90);
        let next =
            || self.lines.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok();
        std::iter::from_fn(next).find(|line| line.contains(text)).expect(text)
    }

    /// Sends SIGINT and returns the exit code.
    #[cfg(unix)]
    pub(crate) fn send_interrupt(&mut self) -> Option<i32> {
        let line = format!("kill -INT {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
        self.child.wait().unwrap().code()
    }
}

impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
