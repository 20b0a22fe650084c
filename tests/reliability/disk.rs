//! Full disks and read-only data directories.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;

use super::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_byr-mcp");

#[track_caller]
fn assert_write_error(output: ProcessOutput) -> String {
    let stderr = output.expect_failure();
    assert!(stderr.contains("cannot be written") && stderr.lines().count() == 1, "{stderr}");
    stderr
}

/// A file size limit fails writes like a full disk, and needs no privileges.
#[test]
fn partial_write_loses_no_data() {
    let sandbox = Sandbox::from_jsonl(DEMO);
    let (before, files) =
        (sandbox.export_jsonl(), list_files_recursively(&sandbox.data_directory()));
    sandbox.write_file("more.jsonl", get_small_corpus());
    sandbox.write_file("backup.jsonl", "earlier");
    for blocks in [1, 60] {
        for line in ["import more.jsonl", "export backup.jsonl"] {
            let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {line}");
            let output = sandbox.build_command("sh", &["-c", &script, PROGRAM]).output().unwrap();
            let message = assert_write_error(output.into());
            if line.starts_with("import") {
                assert!(message.contains("space") && !message.contains("permissions"), "{message}");
            }
        }
        assert!(
            sandbox.export_jsonl() == before
                && list_files_recursively(&sandbox.data_directory()) == files
        );
        assert_eq!(fs::read(sandbox.home().join("backup.jsonl")).unwrap(), b"earlier");
    }
}

/// Re-executes itself in a mount namespace with a private tmpfs.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs unshare with user namespaces, and BYR_LONG_TESTS=1 in .ci/run"]
fn full_disk_loses_no_data() {
    const IN_NAMESPACE_VARIABLE: &str = "BYR_TEST_IN_NAMESPACE";
    if std::env::var_os(IN_NAMESPACE_VARIABLE).is_none() {
        let mut rerun = Command::new("unshare");
        rerun.arg("-rm").arg(std::env::current_exe().unwrap()).env(IN_NAMESPACE_VARIABLE, "1");
        rerun.args([
            "--exact",
            "reliability::disk::full_disk_loses_no_data",
            "--ignored",
            "--nocapture",
        ]);
        return assert!(rerun.status().unwrap().success());
    }
    let forum = MockForum::start();
    let sandbox = Sandbox::from_jsonl(DEMO).with_forum_session(&forum);
    sandbox.run_cli(&split_arguments("sync full --board Friends")).expect_success();
    sandbox.write_file("more.jsonl", get_small_corpus());
    sandbox.save_data_directory();
    let (data, mut failures) = (sandbox.data_directory().display().to_string(), 0);
    run_shell(&format!("mount -t tmpfs -o size=16m,mode=700 tmpfs {data}"));
    for line in ["import more.jsonl", "sync full", "forget --board Talking --yes", "read Job 100"] {
        let refill = || run_shell(&format!("cd {data} && rm -rf ./* && cp -Rp ../remembered/* ."));
        refill();
        let before = normalize_export(&sandbox.export_jsonl());
        sandbox.run_cli(&split_arguments(line)).expect_success();
        let after = normalize_export(&sandbox.export_jsonl());
        for free_kb in (0..100).step_by(4).chain((100..700).step_by(40)) {
            refill();
            let fill = "cat /dev/zero > filler 2>/dev/null";
            run_shell(&format!("cd {data}; {fill}; truncate -s -{free_kb}K filler"));
            let output = sandbox.run_cli(&split_arguments(line));
            if output.code != Some(0) {
                failures += 1;
                assert_write_error(output);
            }
            sandbox.run_cli(&["search", "宿舍"]).expect_success();
            fs::remove_file(sandbox.data_directory().join("filler")).unwrap();
            let current = normalize_export(&sandbox.export_jsonl());
            assert!(
                before.intersection(&after).all(|line| current.contains(line)),
                "{line} {free_kb}"
            );
            sandbox.run_cli(&split_arguments(line)).expect_success();
            assert_same_lines(&normalize_export(&sandbox.export_jsonl()), &after);
        }
    }
    run_shell(&format!("umount {data}"));
    eprintln!("a full disk: {failures} of 160 runs failed for lack of space");
    assert!(failures > 0);
}

#[test]
fn read_only_directory_supports_search_and_export() {
    const NOBODY_UID: u32 = 65_534;
    let sandbox = Sandbox::from_jsonl(DEMO);
    let (backup, home) = (sandbox.export_jsonl(), sandbox.home().display());
    let is_root = sandbox.home().metadata().unwrap().uid() == 0;
    // The build directory may be inaccessible to `NOBODY_UID`.
    run_shell(&format!("cp '{PROGRAM}' '{home}/program' && chmod -R a+rX,a-w '{home}'"));
    let run_unprivileged = |line: &str| -> ProcessOutput {
        let mut command =
            sandbox.build_command(sandbox.home().join("program"), &split_arguments(line));
        if is_root {
            command.uid(NOBODY_UID).gid(NOBODY_UID);
        }
        command.output().unwrap().into()
    };
    assert_eq!(run_unprivileged("search 宿舍 --json").expect_json()["hits"][0]["match"], "exact");
    assert_eq!(run_unprivileged("export").expect_success(), backup);
    assert_write_error(run_unprivileged("import lines.jsonl"));
    assert_write_error(run_unprivileged("import lines.jsonl --database elsewhere"));
    assert_write_error(run_unprivileged("export backup.jsonl"));
    assert_write_error(run_unprivileged("forget --board Talking --yes"));

    let files = list_files_recursively(&sandbox.data_directory()).into_iter();
    for file in files.filter(|file| !file.file_name().unwrap().to_string_lossy().contains("lease"))
    {
        run_shell(&format!("chmod a-r '{}'", file.display()));
        if byr_mcp::index::SegmentEntry::is_derived_file(&file) {
            assert_eq!(
                run_unprivileged("search 宿舍 --json").expect_json()["hits"][0]["match"],
                "exact"
            );
        } else {
            assert!(
                run_unprivileged("search 宿舍").expect_failure().contains("cannot be read"),
                "{file:?}"
            );
        }
        run_shell(&format!("chmod a+r '{}'", file.display()));
    }
    run_shell(&format!("chmod -R u+w '{home}'"));
}
