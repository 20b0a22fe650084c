//! Format compatibility: existing data directories stay readable; newer or foreign ones are not
//! modified.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::*;
use crate::support::Sandbox;

/// An export with every record kind.
pub(crate) const ALL_RECORD_KINDS: &str = include_str!("../../fixtures/format-1/contents.jsonl");

fn get_fixture_path() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/format-1/folder.tar.gz")
}

/// Unpacks the format 1 fixture as the data directory of a new sandbox.
fn unpack_fixture() -> Sandbox {
    let sandbox = Sandbox::new();
    let gzip = flate2::read::GzDecoder::new(std::fs::File::open(get_fixture_path()).unwrap());
    tar::Archive::new(gzip).unpack(sandbox.home()).unwrap();
    sandbox
}

#[test]
fn migrates_format_1_without_loss() {
    let sandbox = unpack_fixture();
    assert!(sandbox.run_cli(&["doctor"]).stdout.contains("format 1"));
    let backup = sandbox.run_cli(&["export"]).stdout;
    let without_padding = backup.lines().filter(|line| !line.contains(r#""thread_id":500"#));
    assert_eq!(join_lines(without_padding), ALL_RECORD_KINDS);
    assert_eq!(std::fs::read_to_string(sandbox.data_directory().join("FORMAT")).unwrap(), "2\n");

    // Ranking and matching use the indexed terms, which an export does not read.
    let fresh = Sandbox::new();
    std::fs::write(fresh.home().join("in"), backup).unwrap();
    fresh.run_cli(&["import", "in"]).expect_success();
    for (query, thread) in [
        ("会考c++", 100),
        ("秋招时间线", 100),
        ("真题 银行", 100),
        ("十大", 200),
        ("4090 学6", 300),
        ("torch", 300),
        ("粮", 400),
    ] {
        let hits = |sandbox: &Sandbox| {
            sandbox.run_cli(&["search", query, "--json"]).expect_json()["hits"].take()
        };
        assert_eq!(hits(&sandbox)[0]["thread_id"], thread, "{query}");
        assert_eq!(hits(&sandbox)[0], hits(&fresh)[0], "{query}");
    }
}

#[test]
fn commits_format_1_spool_file() {
    let sandbox = unpack_fixture();
    let spool_directory = sandbox.data_directory().join("spool");
    std::fs::create_dir(&spool_directory).unwrap();
    let batch = include_bytes!("../../fixtures/format-1/spool.findings");
    std::fs::write(spool_directory.join("1-a.findings"), batch).unwrap();
    std::fs::write(sandbox.home().join("in"), ALL_RECORD_KINDS).unwrap();
    sandbox.run_cli(&["import", "in"]).expect_success();
    let result = sandbox.run_cli(&["search", "周末自提", "--json"]).expect_json();
    assert_eq!(result["hits"][0]["title"], "二手显示器");
    assert_eq!(spool_directory.read_dir().unwrap().count(), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn obeys_backoff_in_format_1_state_file() {
    let sandbox = Sandbox::new();
    let directory = sandbox.home().join(".local/state/byr-mcp/http-127.0.0.1-1");
    std::fs::create_dir_all(&directory).unwrap();
    let state = include_str!("../../fixtures/format-1/state.json");
    std::fs::write(directory.join("state.json"), state).unwrap();
    // A start time in the future counts as now, so the backoff is active on any day.
    crate::forum::rate_limit::edit_state(sandbox.home(), |state| {
        state["pause"]["since"] = crate::forum::rate_limit::offset_now_by_hours(1);
    });
    let message = sandbox.run_cli(&["read", "Job", "100"]).expect_failure();
    assert!(message.contains("refused this network address"), "{message}");
}

#[test]
fn concurrent_servers_migrate_once() {
    let sandbox = unpack_fixture();
    let mut clients = [(); 4].map(|()| sandbox.start_server(&[]));
    for client in &mut clients {
        let result = client.call_tool("search_posts", json!({"query": "秋招时间线"}));
        assert_eq!(result["hits"][0]["thread_id"], 100);
    }
    let logs = clients.map(|mut client| {
        client.close_input();
        client.wait_for_exit().stderr
    });
    assert_eq!(logs.concat().matches("migrating").count(), 1, "{logs:?}");
}

#[test]
fn resumes_migration_after_format_file_was_written() {
    let (sandbox, expected) =
        (unpack_fixture(), unpack_fixture().run_cli(&["export"]).expect_success());
    let orphan = sandbox.data_directory().join("index/0123456789abcdef0123456789abcdef.store");
    std::fs::write(&orphan, "half").unwrap();
    std::fs::write(sandbox.data_directory().join("FORMAT"), "2\n").unwrap();
    assert_eq!(sandbox.run_cli(&["export"]).expect_success(), expected);
    assert!(!orphan.exists());
}

/// A file size limit fails writes as a full or read-only disk does, and needs no privileges.
#[test]
#[cfg(unix)]
fn reads_format_1_when_migration_cannot_write() {
    let (sandbox, expected) =
        (unpack_fixture(), unpack_fixture().run_cli(&["export"]).expect_success());
    let index_files = read_all_files(&sandbox.data_directory().join("index"));
    let run_limited = |command: &str| -> crate::support::ProcessOutput {
        let script = format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" {command}");
        let arguments = ["-c", &script, env!("CARGO_BIN_EXE_byr-mcp")];
        sandbox.build_command("sh", &arguments).output().unwrap().into()
    };
    assert_eq!(run_limited("search 秋招时间线 --json").expect_json()["hits"][0]["thread_id"], 100);
    let drop_checkpoints =
        |export: &str| join_lines(export.lines().filter(|line| !line.contains(r#""checkpoint""#)));
    assert_eq!(
        drop_checkpoints(&run_limited("export").expect_success()),
        drop_checkpoints(&expected)
    );
    assert!(run_limited("reindex").expect_failure().contains("cannot be written"));
    assert_eq!(read_all_files(&sandbox.data_directory().join("index")), index_files);
    assert_eq!(std::fs::read_to_string(sandbox.data_directory().join("FORMAT")).unwrap(), "1\n");
}

fn read_all_files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match std::fs::read(&path) {
        Ok(bytes) => BTreeMap::from([(path, bytes)]),
        Err(_) => read_all_files(&path),
    };
    paths.flat_map(read).collect()
}

#[test]
fn rejects_newer_format_without_writing() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.home().join("in"), ALL_RECORD_KINDS).unwrap();
    sandbox.run_cli(&["import", "in"]).expect_success();
    std::fs::write(sandbox.data_directory().join("FORMAT"), "3\n").unwrap();
    let before = read_all_files(&sandbox.data_directory());
    for command in ["search 银行", "status", "import in", "export", "export --salvage", "reindex"]
    {
        let stderr = sandbox.run_cli(&Vec::from_iter(command.split(' '))).expect_failure();
        assert!(stderr.contains("format 3") && stderr.contains("upgrade"), "{command}: {stderr}");
    }
    assert_eq!(read_all_files(&sandbox.data_directory()), before);
}

#[test]
fn preserves_foreign_files() {
    for (subdirectory, is_refused) in [("index", true), ("ledger", true), ("spool", false)] {
        let sandbox = Sandbox::new();
        let file = sandbox.data_directory().join(subdirectory).join("accounts.json");
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(&file, "mine").unwrap();
        std::fs::write(sandbox.home().join("in"), ALL_RECORD_KINDS).unwrap();
        assert_eq!(
            sandbox.run_cli(&["import", "in"]).code != Some(0),
            is_refused,
            "{subdirectory}"
        );
        assert_eq!(std::fs::read_to_string(file).unwrap(), "mine");
    }
}
