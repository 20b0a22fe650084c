//! `byr-search` without a terminal.

use std::process::{Command, Stdio};

use crate::support::{ProcessOutput, Sandbox};

fn build_search_command(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    sandbox.build_command(env!("CARGO_BIN_EXE_byr-search"), arguments)
}

#[test]
fn piped_output_matches_search_command() {
    let sandbox = Sandbox::new();
    let stdout =
        ProcessOutput::from(build_search_command(&sandbox, &["--demo", "学六"]).output().unwrap())
            .expect_success();
    assert!(stdout.contains("**学六**"), "{stdout}");
    assert_eq!(stdout, sandbox.run_cli(&["search", "--demo", "学六"]).expect_success());
}

#[test]
fn exits_cleanly_on_closed_pipe() {
    let sandbox = Sandbox::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        build_search_command(&sandbox, &["--demo"]).stdout(writer).stderr(Stdio::piped()).output();
    let process_output = ProcessOutput::from(output.unwrap());
    assert_eq!((process_output.code, process_output.stderr.as_str()), (Some(0), ""));
}

#[test]
fn help_describes_tui() {
    let help =
        ProcessOutput::from(build_search_command(&Sandbox::new(), &["--help"]).output().unwrap())
            .expect_success();
    for part in ["full screen", "--start-date", "\n  byr-search --demo\n"] {
        assert!(help.contains(part), "{help}");
    }
}
