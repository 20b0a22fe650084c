//! Editing existing configuration files.

use super::*;

const EXISTING_JSON: &str = r#"// 我的设置
{
    "theme": "dark", /* for now */
    "big": 12345678901234567890123,
    "mcpServers": {
        // the other one
        "other": { "command": "other", "env": { "KEY": "${OTHER_KEY}" } },
    },
    "last": [1.50, "\u00e9",],
}
"#;

const EXISTING_TOML: &str = r#"# 我的设置
model = 'big'   # for now

[mcp_servers.other]
command = "other"

[profiles.quick]
model = "small"
# effort = "low"
"#;

/// Registers twice, asserts that the second run changes nothing, and returns the file's text.
#[track_caller]
fn register_server_twice(client: &str, before: Option<&str>) -> String {
    let home = SetupSandbox::new();
    if let Some(text) = before {
        home.write_config(client, text);
    }
    let first = home.run_setup(&format!("{client} --json")).expect_json();
    assert!(first["started"]["tools"].as_array().unwrap().contains(&"search_posts".into()));
    let modified = || home.get_config_path(client).metadata().unwrap().modified().unwrap();
    let after = (home.read_config(client), modified());
    assert_contains(&home.run_setup(client).expect_success(), "nothing changed");
    assert_eq!((home.read_config(client), modified()), after);
    after.0
}

#[test]
fn populates_missing_or_empty_file() {
    for client in CLIENTS {
        for before in [None, Some(""), Some(" \r\n"), Some("\u{FEFF}")] {
            assert_contains(&register_server_twice(client, before), "BYR_DATABASE");
        }
    }
}

#[test]
fn preserves_all_existing_lines() {
    for client in CLIENTS {
        let plain = if client == "codex" { EXISTING_TOML } else { EXISTING_JSON };
        for before in [plain.to_owned(), format!("\u{FEFF}{}", plain.replace('\n', "\r\n"))] {
            let after = register_server_twice(client, Some(&before));
            let mut lines = after.split_inclusive('\n');
            for line in before.split_inclusive('\n') {
                assert!(lines.any(|retained| retained == line), "{line:?} is lost from:\n{after}");
            }
            let line_ends = if before.contains('\r') { after.matches('\n').count() } else { 0 };
            assert_eq!(after.matches("\r\n").count(), line_ends, "{after:?}");
        }
    }
}

#[test]
fn keeps_trailing_comments_in_their_table() {
    assert!(register_server_twice("codex", Some(EXISTING_TOML)).starts_with(EXISTING_TOML));
}

#[test]
fn parses_all_toml_table_syntaxes() {
    for before in [
        "mcp_servers = { other = { command = 'other' } }",
        "mcp_servers.other.command = 'other'",
        "[mcp_servers]\nother = { command = 'other' }\nbyr = { command = 'byr-mcp' }",
        "[mcp_servers]\nother.command = 'other'\nbyr.command = 'byr-mcp'\nbyr.env.BYR_LOG = 'warn'",
        "[mcp_servers.\"byr\".env]\nBYR_LOG = 'warn'\n[mcp_servers.other]\ncommand = 'other'",
    ] {
        let after: toml_edit::DocumentMut =
            register_server_twice("codex", Some(before)).parse().unwrap();
        assert_eq!(after["mcp_servers"]["other"]["command"].as_str(), Some("other"));
        assert_eq!(after["mcp_servers"]["byr"]["command"].as_str(), Some(BINARY));
    }
}

#[test]
fn edits_effective_servers_key() {
    for before in [r#"{"mcpServers": null}"#, r#"{"mcpServers": {"a": {}}, "mcpServers": {}}"#] {
        let after: Value =
            serde_json::from_str(&register_server_twice("cursor", Some(before))).unwrap();
        assert_eq!(after["mcpServers"]["byr"]["command"], BINARY);
    }
}

#[test]
fn reports_syntax_error_line_without_writing() {
    let cases: [(&str, &[u8], &str); 8] = [
        ("cursor", b"{\n\"a\": 1,\n\"key\": hunter2\n}", "line 3 "),
        ("gemini", b"{\r\n\"a\": 1 \"b\": 2\r\n}", "line 2 "),
        ("claude-code", b"{\n'a': 1}", "line 2 "),
        ("claude-desktop", b"{\n\n\"path\": \"C:\\Users\"}", "line 3 "),
        ("cursor", b"\n[]", "line 2 "),
        ("cursor", b"{\"mcpServers\": []}", "\"mcpServers\""),
        ("codex", b"a = 1\n\nkey = \"hunter2\n", "line 3 "),
        ("codex", b"a = 1\n# \xC9\xE8\xD6\xC3\n", "line 2 "),
    ];
    for (client, before, location) in cases {
        let home = SetupSandbox::new();
        home.write_config(client, before);
        let message = home.run_setup(client).expect_failure();
        assert_contains(&message, location);
        assert!(message.lines().count() == 1 && !message.contains("hunter2"), "{message}");
        assert_eq!(fs::read(home.get_config_path(client)).unwrap(), before);
    }
}

#[test]
fn warns_about_syntax_client_rejects() {
    for (client, before, note) in [
        ("gemini", "\u{FEFF}{}", "byte order mark on line 1"),
        ("gemini", "// fine\n{\"a\": 1,}", "trailing comma on line 2"),
        ("claude-desktop", "{\n// mine\n}", "comment on line 2"),
    ] {
        let home = SetupSandbox::new();
        home.write_config(client, before);
        assert_contains(&home.run_setup(client).expect_success(), note);
    }
}

#[test]
fn print_is_dry_run() {
    for client in CLIENTS {
        let home = SetupSandbox::new();
        let stdout = home.run_setup(&format!("{client} --print")).expect_success();
        assert_eq!(home.resolve_path("").read_dir().unwrap().count(), 0);
        home.run_setup(client).expect_success();
        assert_eq!(home.read_config(client).trim_end(), stdout.trim_end());
    }
}

#[test]
fn honors_config_directory_variables() {
    for (client, variable, file) in [
        ("claude-code", "CLAUDE_CONFIG_DIR", "moved/.claude.json"),
        ("codex", "CODEX_HOME", "moved/config.toml"),
        ("gemini", "GEMINI_CLI_HOME", "moved/.gemini/settings.json"),
    ] {
        let home = SetupSandbox::new().with_env(variable, "moved");
        home.run_setup(client).expect_success();
        assert!(
            home.resolve_path(file).exists() && !home.get_config_path(client).exists(),
            "{client}"
        );
    }
}

#[test]
fn local_scope_uses_working_directory() {
    let home = SetupSandbox::new();
    for (client, file) in [
        ("codex", "work/.codex/config.toml"),
        ("cursor", "work/.cursor/mcp.json"),
        ("gemini", "work/.gemini/settings.json"),
    ] {
        home.run_setup_in("work", &format!("{client} --scope local")).expect_success();
        assert!(
            home.resolve_path(file).exists() && !home.get_config_path(client).exists(),
            "{client}"
        );
    }
    assert_contains(
        &home.run_setup("claude-desktop --scope local").expect_failure(),
        "leave out --scope local",
    );
}

#[test]
fn claude_code_project_is_git_root() {
    let home = SetupSandbox::new();
    fs::create_dir_all(home.resolve_path("work/.git/worktrees/second")).unwrap();
    home.run_setup_in("work/src", "claude-code --scope local").expect_success();
    let projects = read_json(&home.get_config_path("claude-code"))["projects"].take();
    let (project, settings) = projects.as_object().unwrap().iter().next().unwrap();
    assert!(project.ends_with("/work"), "{project}");
    assert_eq!(settings["mcpServers"]["byr"]["command"], BINARY);

    write_file(
        &home.resolve_path("second/.git"),
        format!("gitdir: {project}/.git/worktrees/second\n"),
    );
    assert_contains(
        &home.run_setup_in("second", "claude-code --scope local").expect_success(),
        "nothing changed",
    );
}

#[test]
fn rejects_read_only_file() {
    let home = SetupSandbox::new();
    home.write_config("cursor", "{}");
    let mut permissions = home.get_config_path("cursor").metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(home.get_config_path("cursor"), permissions).unwrap();
    assert_contains(&home.run_setup("cursor").expect_failure(), "read-only");
    assert_eq!(home.read_config("cursor"), "{}");
}

#[cfg(unix)]
#[test]
fn preserves_symlinks_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    for (client, mode) in [("cursor", Some(0o640)), ("codex", Some(0o664)), ("gemini", None)] {
        let home = SetupSandbox::new();
        let (link, target) = (home.get_config_path(client), home.resolve_path("dotfiles/kept"));
        if let Some(mode) = mode {
            write_file(&target, "");
            fs::set_permissions(&target, PermissionsExt::from_mode(mode)).unwrap();
        }
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink("../dotfiles/kept", &link).unwrap();
        home.run_setup(client).expect_success();
        assert!(link.is_symlink());
        assert_contains(&fs::read_to_string(&target).unwrap(), "byr");
        assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, mode.unwrap_or(0o600));
        assert_eq!(home.resolve_path("dotfiles").read_dir().unwrap().count(), 1);
    }
}
