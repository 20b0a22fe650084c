//! Registration through the clients' own CLIs, tested with fake executables.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// Installs a fake that logs its arguments, one a line, and then runs `script`.
fn install_fake_cli(home: &SetupSandbox, program: &str, script: &str) {
    let path = home.resolve_path("bin").join(program);
    write_file(&path, format!("#!/bin/sh\nprintf '%s\\n' \"$@\" >> \"$HOME/calls\"\n{script}\n"));
    fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

fn read_logged_calls(home: &SetupSandbox) -> String {
    fs::read_to_string(home.resolve_path("calls")).unwrap_or_default().replace('\n', "|")
}

#[test]
fn first_registration_invokes_client_cli_once() {
    for (program, arguments, start, before_binary) in [
        ("claude", "claude-code", "mcp|add|--scope|user|byr|--env|", "|--|"),
        ("claude", "claude-code --scope local", "mcp|add|--scope|local|byr|--env|", "|--|"),
        ("codex", "codex", "mcp|add|byr|--env|", "|--|"),
        ("gemini", "gemini", "mcp|add|--scope|user|--env|", "|byr|"),
    ] {
        let home = SetupSandbox::new().with_env("BYR_SESSION_COOKIE", "a=hunter2");
        install_fake_cli(&home, program, "");
        home.run_setup_in("work", &format!("{arguments} --print")).expect_success();
        home.run_setup_in("work", arguments).expect_success();
        home.run_setup_in("work", arguments).expect_success();
        let calls = read_logged_calls(&home);
        assert!(calls.starts_with(start) && calls.matches("mcp|add|").count() == 1, "{calls}");
        assert!(calls.ends_with(&format!("{before_binary}{BINARY}|serve|")), "{calls}");
        assert!(!calls.contains("hunter2"), "{calls}");
    }
}

#[test]
fn preserves_and_completes_cli_entry() {
    let home = SetupSandbox::new();
    let written =
        r#"{"id": 7, "mcpServers": {"byr": {"type": "stdio", "env": {"BYR_DELAY": "cut"}}}}"#;
    install_fake_cli(&home, "claude", &format!("echo '{written}' > \"$HOME/.claude.json\""));
    home.run_setup("claude-code").expect_success();
    assert_eq!(read_json(&home.get_config_path("claude-code"))["id"], 7);
    let entry = home.read_entry("claude-code", "byr");
    assert_eq!([&entry["type"], &entry["env"]["BYR_DELAY"]], ["stdio", "0"]);
}

#[test]
fn skips_client_cli_if_lossy() {
    for (client, program, before) in [
        ("codex", "codex", "model = 'big'\r\n"),
        ("gemini", "gemini", r#"{"mcpServers": {"other": {"env": {"KEY": "${KEY}"}}}}"#),
        ("claude-code", "claude", r#"{"mcpServers": {"byr": {"timeout": 5000}}}"#),
    ] {
        let home = SetupSandbox::new();
        home.write_config(client, before);
        install_fake_cli(&home, program, "");
        home.run_setup(client).expect_success();
        assert_eq!(read_logged_calls(&home), "");
    }
}

#[test]
fn propagates_client_cli_error() {
    let home = SetupSandbox::new();
    install_fake_cli(&home, "claude", "printf '\\033[31mblocked by policy\\033[0m\\n' >&2; exit 1");
    assert_contains(&home.run_setup("claude-code").expect_failure(), "(blocked by policy)");
    assert!(!home.get_config_path("claude-code").exists());
}

#[test]
fn registers_symlink_on_path() {
    let home = SetupSandbox::new();
    let link = home.resolve_path("bin/byr-mcp");
    fs::create_dir(home.resolve_path("bin")).unwrap();
    std::os::unix::fs::symlink(BINARY, &link).unwrap();
    home.run_setup("cursor").expect_success();
    assert_eq!(home.read_entry("cursor", "byr")["command"], link.to_str().unwrap());
}
