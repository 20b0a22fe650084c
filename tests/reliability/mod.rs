//! Crash, corruption, multi-process, soak and limit tests of the binaries; `docs/reliability.md`
//! lists the guarantees. `BYR_LONG_TESTS=1` selects long runs, which print measurements.

#[path = "../../benches/support/corpus.rs"]
mod corpus;

mod corruption;
mod crashes;
mod disk;
mod fuzz;
mod leaks;
#[cfg(target_os = "linux")]
mod limits;
mod multi_process;
mod soak;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::support::mock_forum::MockForum;
use crate::support::{ProcessOutput, Sandbox};
use crate::support::{is_long_run, select_scale};
use byr_mcp::store::Store;
use byr_mcp::util::cancellation::CancellationToken;
use serde_json::{Value, json};

const DEMO: &str = include_str!("../../fixtures/demo.jsonl");

/// The generated text depends on `posts`.
fn generate_corpus(posts: u64) -> String {
    let mut bytes = Vec::new();
    corpus::CorpusGenerator::new(1).write_posts(posts, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// Returns a cached corpus of 500 posts.
fn get_small_corpus() -> &'static str {
    static POSTS: LazyLock<String> = LazyLock::new(|| generate_corpus(500));
    &POSTS
}

fn build_post_line(thread: u64, floor: u64, body: &str) -> String {
    let post = json!({
        "board": "Test", "thread_id": thread, "post_id": thread + floor, "floor": floor,
        "title": "标题", "author": "u1", "posted_at": "2024-03-05T10:00:00+08:00", "body": body,
    });
    format!("{post}\n")
}

fn split_arguments(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

impl Sandbox {
    fn from_jsonl(lines: &str) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.import_jsonl(lines);
        sandbox
    }

    fn with_forum_session(self, forum: &MockForum) -> Sandbox {
        self.with_env("BYR_BASE_URL", &forum.url)
            .with_env("BYR_SESSION_COOKIE", forum.create_session_cookie())
    }

    fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.home().join(name), contents).unwrap();
    }

    #[track_caller]
    fn import_jsonl(&self, lines: &str) {
        self.write_file("lines.jsonl", lines);
        self.run_cli(&["import", "lines.jsonl"]).expect_success();
    }

    #[track_caller]
    fn export_jsonl(&self) -> String {
        self.run_cli(&["export"]).expect_success()
    }

    fn spawn_cli(&self, line: &str) -> ChildGuard {
        let mut command = self.build_cli_command(&split_arguments(line));
        ChildGuard(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    fn open_store(&self) -> Store {
        Store::new(&self.data_directory())
    }

    /// Copies the data directory, for [`Sandbox::restore_data_directory`].
    fn save_data_directory(&self) {
        copy_directory(&self.data_directory(), &self.home().join("remembered"));
    }

    fn restore_data_directory(&self) {
        copy_directory(&self.home().join("remembered"), &self.data_directory());
    }
}

/// A child process that is killed on drop.
struct ChildGuard(Child);

impl ChildGuard {
    fn send_signal(&self, name: &str) {
        run_shell(&format!("kill -{name} {}", self.0.id()));
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
fn run_shell(script: &str) {
    assert!(Command::new("sh").args(["-c", script]).status().unwrap().success(), "{script}");
}

/// Replaces `destination` with a copy of `source`, or removes it if `source` is absent.
fn copy_directory(source: &Path, destination: &Path) {
    let _ = fs::remove_dir_all(destination);
    if source.exists() {
        assert!(
            Command::new("cp").arg("-Rp").args([source, destination]).status().unwrap().success()
        );
    }
}

fn list_files_recursively(directory: &Path) -> BTreeSet<PathBuf> {
    let paths = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .flat_map(|path| if path.is_dir() { list_files_recursively(&path) } else { [path].into() })
        .collect()
}

fn get_directory_size(directory: &Path) -> u64 {
    list_files_recursively(directory)
        .iter()
        .flat_map(|file| file.metadata())
        .map(|file| file.len())
        .sum()
}

/// A line of `/proc/PID/status`, such as `RssAnon`, in kB.
#[cfg(target_os = "linux")]
fn read_status_kilobytes(pid: u32, name: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(name))?;
    line.split_whitespace().nth(1)?.parse().ok()
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !condition() {
        assert!(
            started_at.elapsed() < Duration::from_mins(2),
            "`condition` is still false after 2 minutes"
        );
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Returns the lines of `export` without fetch timestamps.
fn normalize_export(export: &str) -> BTreeSet<String> {
    fn strip_timestamps(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip_timestamps),
            Value::Object(fields) => {
                fields.retain(|name, _| {
                    name != "at" && (!name.ends_with("_at") || name == "posted_at")
                });
                fields.values_mut().for_each(strip_timestamps);
            }
            _ => {}
        }
    }
    let normalize_line = |line: &str| {
        if !line.starts_with(r#"{"kind""#) && !line.contains(r#""seen""#) {
            return line.to_owned();
        }
        let mut record: Value = serde_json::from_str(line).unwrap();
        strip_timestamps(&mut record);
        if record["kind"] == "checkpoint" {
            record["value"].take();
        }
        if let Some(titles) = record.get_mut("titles").and_then(Value::as_array_mut) {
            // A list and a page give the same title, and the later source is recorded.
            titles.iter_mut().for_each(|title| _ = title["seen"].take());
        }
        record.to_string()
    };
    export.lines().map(normalize_line).collect()
}

#[track_caller]
fn assert_same_lines(actual: &BTreeSet<String>, expected: &BTreeSet<String>) {
    let extra: Vec<_> = actual.difference(expected).take(3).collect();
    let missing: Vec<_> = expected.difference(actual).take(3).collect();
    assert!(actual == expected, "extra: {extra:#?}\nmissing: {missing:#?}");
}
