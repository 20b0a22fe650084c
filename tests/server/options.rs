//! Short options, aliases, and mistyped commands and options.

use super::filters::{create_dated_sandbox, list_thread_ids};
use crate::support::{ProcessOutput, Sandbox};

/// Runs `line` through `byr-mcp search` and through `byr-search`.
fn run_both_programs(sandbox: &Sandbox, line: &str) -> [ProcessOutput; 2] {
    let arguments: Vec<_> = ["--json"].into_iter().chain(line.split(' ')).collect();
    let mut command = sandbox.build_command(env!("CARGO_BIN_EXE_byr-search"), &arguments);
    [sandbox.run_cli(&[&["search"], &arguments[..]].concat()), command.output().unwrap().into()]
}

#[test]
fn obeys_short_options_and_aliases() {
    let sandbox = create_dated_sandbox();
    for (line, expected) in [
        ("实习 --sort newest -n 2", &[1, 4][..]),
        ("-n1 实习 --sort newest", &[1]),
        ("实习 -社招 -b JobInfo", &[4, 501]),
        ("实习 -bJob -b=Talking", &[1, 21, 201]),
        ("实习 --since 3m --until=2d", &[4, 21]),
        ("c++ -java -bug -port -boarding -board:JobInfo", &[1, 21, 201]),
        ("--since 7d -- 实习 -x -limit", &[1, 4]),
    ] {
        for output in run_both_programs(&sandbox, line) {
            assert_eq!(list_thread_ids(&output.expect_json()), expected, "{line}");
        }
    }
    let gather = ["gather", "实习", "-n", "1", "-b", "Talking", "--no-fetch", "--json"];
    assert_eq!(list_thread_ids(&sandbox.run_cli(&gather).expect_json()), [201]);
}

#[test]
fn rejects_mistyped_options() {
    let sandbox = Sandbox::new();
    for (line, expected) in [
        ("实习 --limt 2", "did you mean --limit?"),
        ("实习 --start_date 2024", "did you mean --start-date?"),
        ("实习 -limit 2", "did you mean --limit?"),
        ("实习 -borad=Job", "did you mean --board?"),
        ("实习 -srot newest", "did you mean --sort?"),
        ("实习 ——since 7d", "did you mean --since?"),
        ("实习 -l 2", "put it after --"),
        ("实习 -n", "--limit needs a value"),
        ("实习 -b --exact", "--board needs a value"),
    ] {
        for output in run_both_programs(&sandbox, line) {
            let error = output.expect_failure();
            assert!(error.lines().count() == 1 && error.contains(expected), "{line}: {error}");
        }
    }
}

#[test]
fn names_nearest_command() {
    let sandbox = Sandbox::new();
    for (arguments, expected) in [
        (&["login"][..], "`byr-mcp auth login`"),
        (&["serach", "实习"], "`byr-mcp search`"),
        (&["list_boards"], "`byr-mcp boards`"),
        (&["auth", "stats"], "`byr-mcp auth status`"),
        (&["sync", "histroy"], "`byr-mcp sync history`"),
        (&["宿舍"], "`byr-mcp search`"),
        (&["auth", "xyz"], "login, status, logout"),
    ] {
        let error = sandbox.run_cli(arguments).expect_failure();
        assert!(error.contains(expected), "{error}");
    }
    let help = sandbox.run_cli(&["help", "search"]).expect_success();
    assert!(help.contains("-n, --limit"), "{help}");
}

#[test]
fn reads_thread_by_board_and_id() {
    let sandbox = create_dated_sandbox();
    for reference in ["JobInfo/4", "jobinfo/4", "article/JobInfo/4"] {
        let result = sandbox.run_cli(&["read", reference, "--json"]).expect_json();
        assert_eq!(result["title"], "实习第3篇");
    }
    let error = sandbox.run_cli(&["read", "Jbo/4x"]).expect_failure();
    assert!(error.contains("no thread id"), "{error}");
}
