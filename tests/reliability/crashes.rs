//! SIGKILL at any point loses no committed data, and a rerun completes the operation.

use std::os::unix::process::ExitStatusExt;

use super::*;

fn is_post(line: &&String) -> bool {
    !line.starts_with(r#"{"kind""#)
}

/// Repeatedly kills the command `line`, restoring the data directory before each attempt.
fn assert_survives_kills(sandbox: &Sandbox, line: &str) {
    sandbox.save_data_directory();
    let before = normalize_export(&sandbox.export_jsonl());
    let started_at = Instant::now();
    sandbox.run_cli(&split_arguments(line)).expect_success();
    let (run_duration, after) = (started_at.elapsed(), normalize_export(&sandbox.export_jsonl()));
    assert_ne!(before, after);

    let (mut rng, index) = (fastrand::Rng::with_seed(7), sandbox.data_directory().join("index"));
    let opstamp = || {
        let manifest = byr_mcp::index::Manifest::read(&index).ok();
        manifest.filter(|manifest| !manifest.segments.is_empty()).map(|manifest| manifest.opstamp)
    };
    let (mut kills, mut kills_after_commit) = (0, 0);
    for attempt in 0.. {
        if kills == select_scale(3, 40) {
            break;
        }
        sandbox.restore_data_directory();
        let (files, commit) = (list_files_recursively(&index), opstamp());
        let mut process = sandbox.spawn_cli(line);
        // Commits are a small fraction of a run, so two of three kills target them.
        let mut has_exited = || process.0.try_wait().unwrap().is_some();
        match attempt % 3 {
            0 => wait_until(|| list_files_recursively(&index) != files || has_exited()),
            1 => wait_until(|| opstamp() != commit || has_exited()),
            _ => {}
        }
        let span = [run_duration / 10, Duration::from_micros(500), run_duration][attempt % 3];
        std::thread::sleep(span.mul_f64(rng.f64()));
        process.0.kill().unwrap();
        if process.0.wait().unwrap().signal().is_none() {
            continue;
        }
        kills += 1;

        sandbox.run_cli(&["search", "宿舍"]).expect_success();
        let current = normalize_export(&sandbox.export_jsonl());
        kills_after_commit += u32::from(current != before);
        assert!(before.intersection(&after).filter(is_post).all(|line| current.contains(line)));
        sandbox.run_cli(&split_arguments(line)).expect_success();
        assert_same_lines(&normalize_export(&sandbox.export_jsonl()), &after);
        let segments = sandbox.open_store().load_snapshot().unwrap().segments.clone();
        segments.iter().for_each(|segment| segment.verify_checksums().unwrap());
        let referenced_file_count: usize =
            segments.iter().map(|segment| segment.entry.list_files().len()).sum();
        assert_eq!(
            list_files_recursively(&index).len(),
            referenced_file_count + 1,
            "files were left behind"
        );
    }
    eprintln!("`{line}`: {kills} kills, {kills_after_commit} of them after a commit");
}

#[test]
fn restore_survives_kill() {
    let sandbox = Sandbox::new();
    let records = include_str!("../../fixtures/format-1/contents.jsonl");
    // In a long run these fill the first batch without indexing cost.
    let edits = (1..select_scale(1, 200)).map(|id| {
        let (provenance, body) = (json!({"source": "import", "at": null}), "x".repeat(300_000));
        let edit = json!({"kind": "edit", "board": "Test", "thread_id": id, "post_id": id, "seen": provenance, "body": body});
        format!("{edit}\n")
    });
    sandbox.write_file(
        "backup.jsonl",
        generate_corpus(select_scale(500, 10_000)) + &String::from_iter(edits) + records,
    );
    assert_survives_kills(&sandbox, "import backup.jsonl");
}

#[test]
fn merging_import_survives_kill() {
    let corpus = generate_corpus(select_scale(600, 20_000));
    let alternate_lines =
        |start| String::from_iter(corpus.split_inclusive('\n').skip(start).step_by(2));
    let sandbox = Sandbox::from_jsonl(&alternate_lines(0));
    sandbox.import_jsonl(DEMO);
    sandbox.write_file("more.jsonl", alternate_lines(1));
    assert_survives_kills(&sandbox, "import more.jsonl");
}

#[test]
fn sync_survives_kill() {
    let forum = MockForum::start();
    for thread in 0..select_scale(10, 120) {
        let id = forum.create_thread("Job", &format!("第{thread}帖"), "正文");
        (0..thread % 25).for_each(|_| _ = forum.add_reply("Job", id, "回复"));
    }
    // A long run lasts long enough for intermediate commits.
    let sandbox = Sandbox::from_jsonl(DEMO)
        .with_forum_session(&forum)
        .with_env("BYR_DELAY", select_scale(0.0, 0.01));
    assert_survives_kills(&sandbox, "sync full");
}

#[test]
fn forget_survives_kill() {
    let sandbox = Sandbox::from_jsonl(
        &(generate_corpus(select_scale(500, 20_000)) + &build_post_line(1, 0, "请忘掉")),
    );
    assert_survives_kills(&sandbox, "forget https://bbs.byr.cn/article/Test/1 --yes");
}

#[test]
fn tool_write_survives_kill() {
    let forum = MockForum::start();
    assert_survives_kills(
        &Sandbox::from_jsonl(get_small_corpus()).with_forum_session(&forum),
        "read Job 100",
    );
}
