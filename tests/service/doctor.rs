use byr_mcp::store::Store;
use byr_mcp::util::cancellation::CancellationToken;

use super::*;
use crate::support::mock_forum::{CANARIES, Fault, USER};

/// Creates a sandbox with a checkpoint database and a segment that has deletions.
fn create_populated_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    import_lines(
        &sandbox,
        &Vec::from_iter(
            (1..30).flat_map(|n| build_import_lines(n * 10, "学六", &["暖气", "网速"])),
        ),
    );
    import_lines(&sandbox, &build_import_lines(10, "学六", &["暖气", "网速", "电梯"]));
    let store = Store::new(&sandbox.data_directory());
    let mut transaction = store.begin_transaction(&CancellationToken::default()).unwrap();
    transaction.checkpoints_mut().unwrap().insert("job".into(), json!(1));
    transaction.commit().unwrap();
    sandbox
}

#[track_caller]
fn find_corrupt_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let before = read_all_files(&sandbox.data_directory());
    let output = sandbox.run_cli(&["doctor", "--json"]);
    assert!(
        read_all_files(&sandbox.data_directory()) == before,
        "doctor changed the data directory"
    );
    assert!(!output.stdout.contains(sandbox.home().to_str().unwrap()), "{output:?}");
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let files = as_array(&report["damaged_files"]);
    assert_eq!(output.code, Some(i32::from(!files.is_empty())), "{output:?}");
    let mut files = Vec::from_iter(
        files.iter().map(|path| sandbox.data_directory().join(path.as_str().unwrap())),
    );
    files.sort();
    files
}

#[test]
fn passes_valid_directory_and_creates_none() {
    assert!(find_corrupt_files(&create_populated_sandbox()).is_empty());
    let sandbox = Sandbox::new();
    assert_contains(sandbox.run_cli(&["doctor"]).expect_success(), "nothing is stored yet");
    assert!(!sandbox.data_directory().exists());
}

#[test]
fn reports_each_corrupt_or_missing_file() {
    let sandbox = create_populated_sandbox();
    let files = read_all_files(&sandbox.data_directory().join("index"));
    for (path, bytes) in &files {
        let mut flipped = bytes.clone();
        flipped[0] ^= 1;
        for corrupted in [Some(&flipped[..]), Some(&bytes[..bytes.len() / 2]), Some(&[][..]), None]
        {
            match corrupted {
                Some(corrupted) => std::fs::write(path, corrupted).unwrap(),
                None => std::fs::remove_file(path).unwrap(),
            }
            assert_eq!(find_corrupt_files(&sandbox), std::slice::from_ref(path));
        }
        std::fs::write(path, bytes).unwrap();
    }
    files.keys().for_each(|path| std::fs::write(path, "spoiled").unwrap());
    assert_eq!(find_corrupt_files(&sandbox), Vec::from_iter(files.into_keys()));
}

#[test]
fn salvage_hint_recovers_data() {
    let sandbox = create_populated_sandbox();
    let files = read_all_files(&sandbox.data_directory().join("index")).into_keys();
    files
        .filter(|path| path.extension().unwrap() == "json")
        .for_each(|path| std::fs::remove_file(path).unwrap());
    assert_contains(sandbox.run_cli(&["doctor"]).stdout, "export --salvage saved.jsonl");
    sandbox.run_cli(&["export", "--salvage", "saved.jsonl"]).expect_success();
    std::fs::rename(sandbox.data_directory(), sandbox.home().join("aside")).unwrap();
    sandbox.run_cli(&["import", "saved.jsonl"]).expect_success();
    assert_contains(sandbox.run_cli(&["doctor"]).expect_success(), "threads: 29, posts: 59");
}

#[test]
fn checks_checkpoint_db_spool_and_format() {
    let sandbox = create_populated_sandbox();
    let resolve_path = |name: &str| sandbox.data_directory().join(name);
    std::fs::create_dir_all(resolve_path("spool")).unwrap();
    for file in ["FORMAT", "ledger/conf", "spool/1-a.findings"] {
        std::fs::write(resolve_path(file), "spoiled, and long enough to be read as a whole file")
            .unwrap();
    }
    assert_eq!(
        find_corrupt_files(&sandbox),
        ["FORMAT", "ledger", "spool/1-a.findings"].map(resolve_path)
    );
    std::fs::write(resolve_path("FORMAT"), "999").unwrap();
    assert_contains(sandbox.run_cli(&["doctor"]).stdout, "upgrade");
}

#[cfg(unix)]
#[test]
fn warns_about_world_readable_directory() {
    let sandbox = create_populated_sandbox();
    assert!(!sandbox.run_cli(&["doctor"]).expect_success().contains("chmod"));
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(sandbox.data_directory(), permissions).unwrap();
    assert_contains(sandbox.run_cli(&["doctor"]).expect_success(), "chmod");
}

#[test]
fn only_live_check_sends_requests_and_leaks_nothing() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    sandbox.run_cli(&["doctor"]).expect_success();
    assert!(forum.lock_state().log.is_empty());
    let report = sandbox.run_cli(&["doctor", "--live"]).expect_success();
    assert_contains(&report, "ok      desktop thread");
    for secret in CANARIES.into_iter().chain([USER, "UTMP", sandbox.home().to_str().unwrap()]) {
        assert!(!report.contains(secret), "{report}");
    }
    assert!(!sandbox.data_directory().exists());
    forum.inject_fault("/default", 1, Fault::Text("<html>改版了</html>".into()));
    let output = sandbox.run_cli(&["doctor", "--live"]);
    assert_contains(&output.stdout, "FAILED  home page");
    assert_contains(output.expect_failure(), "1 check failed");
}
