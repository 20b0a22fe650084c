//! Command-line behavior.

use super::create_demo_sandbox;
use crate::support::{ProcessOutput, Sandbox};

#[test]
fn searches_demo_without_setup() {
    let sandbox = Sandbox::new();
    let mut command =
        sandbox.build_command(env!("CARGO_BIN_EXE_byr-search"), &["--demo", "学六宿舍怎么样？"]);
    let stdout = ProcessOutput::from(command.output().unwrap()).expect_success();
    assert!(
        stdout.lines().next().unwrap().contains("学六") && stdout.contains("made-up"),
        "{stdout}"
    );
    assert!(!stdout.contains('\x1b') && !sandbox.data_directory().exists());
}

#[test]
fn parses_dashed_word_and_help_as_query() {
    let sandbox = create_demo_sandbox();
    let count = |query: &[&str]| {
        let result = sandbox
            .run_cli(&[&["--json", "search", "--exact", "--limit=100"], query].concat())
            .expect_json();
        result["hits"].as_array().unwrap().len()
    };
    assert!((1..count(&["宿舍"])).contains(&count(&["宿舍", "-学六"])));
    assert_eq!(count(&["help"]), 0);
}

#[test]
fn reports_invalid_input_in_one_line() {
    let sandbox = create_demo_sandbox();
    let before = sandbox.run_cli(&["export"]).expect_success();
    std::fs::write(sandbox.home().join("forum.sqlite3"), "SQLite format 3").unwrap();
    for (arguments, expected) in [
        (&["import", "nowhere.jsonl"][..], "check the path"),
        (&["search", "a", "--board", "招聘"], "did you mean"),
        (&["search", "a", "--end-date", "2023-02-29"], "write a real one"),
        (&["search", "a", "--limit", "0"], "from 1 to 100"),
        (&["search", "a", "--sort", "best"], "choose relevance"),
        (&["search", &"长".repeat(1001)], "over 1000 characters"),
        (&["status", "--database", "forum.sqlite3"], "byr-mcp import"),
        (&["sync", "full", "--max-threads", "0"], "a whole number from 1"),
        (&["forget", "--board", "Jbo"], "did you mean Job"),
        (&["stat"], "--help"),
    ] {
        let error = sandbox.run_cli(arguments).expect_failure();
        assert!(error.lines().count() == 1 && error.contains(expected), "{error}");
    }
    assert_eq!(sandbox.run_cli(&["export"]).expect_success(), before);
}

#[test]
#[cfg(target_os = "linux")]
fn reports_export_to_full_disk() {
    let sandbox = create_demo_sandbox();
    for arguments in [&["export"][..], &["export", "/dev/full"]] {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let output = ProcessOutput::from(
            sandbox.build_cli_command(arguments).stdout(full).output().unwrap(),
        );
        let error = output.expect_failure();
        assert!(error.contains("choose another path"), "{arguments:?}: {error}");
    }
}

#[test]
fn status_and_boards_report_index_contents() {
    let sandbox = create_demo_sandbox();
    let status = sandbox.run_cli(&["status"]).expect_success();
    assert!(status.contains("44 threads and 200 posts") && status.contains("2023 █"), "{status}");
    let boards = sandbox.run_cli(&["boards", "招聘信息", "--json"]).expect_json();
    assert_eq!(boards["boards"][0]["name"], "JobInfo");
    assert!(boards["boards"][0]["threads"].as_u64() > Some(0));
}

#[test]
fn help_has_examples_for_all_commands() {
    let sandbox = Sandbox::new();
    let mut pending = vec![Vec::<String>::new()];
    let mut command_count = 0;
    while let Some(path) = pending.pop() {
        let words: Vec<_> = path.iter().map(String::as_str).chain(["--help"]).collect();
        let help = sandbox.run_cli(&words).expect_success();
        assert!(help.contains("Examples:"), "{path:?} has none");
        let command_section =
            help.split("\n\n").find(|part| part.starts_with("Commands:")).unwrap_or_default();
        let names = command_section.lines().skip(1).filter(|line| !line.starts_with("   "));
        let names = names.filter_map(|line| line.split_whitespace().next());
        pending.extend(names.map(|name| [&path[..], &[name.to_owned()]].concat()));
        command_count += 1;
    }
    assert!(command_count > 20, "only {command_count} commands were found");
}
