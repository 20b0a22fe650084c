//! Contents of a server entry, on creation and on update.

use serde_json::json;

use super::*;

fn create_home_with_entry(entry: Value) -> SetupSandbox {
    let home = SetupSandbox::new().with_env("BYR_DATABASE", "").with_env("BYR_DELAY", "");
    home.write_config("cursor", json!({"mcpServers": {"byr": entry}}).to_string());
    home
}

#[test]
fn writes_absolute_paths() {
    let home = SetupSandbox::new();
    home.run_setup("cursor --database 论坛").expect_success();
    let entry = home.read_entry("cursor", "byr");
    assert_eq!((&entry["command"], &entry["args"]), (&json!(BINARY), &json!(["serve"])));
    let directory = Path::new(entry["env"]["BYR_DATABASE"].as_str().unwrap());
    assert!(directory.is_absolute() && directory.ends_with("论坛"), "{entry}");
}

#[test]
fn preserves_user_fields() {
    let home = create_home_with_entry(json!({
        "command": "/moved/byr-mcp",
        "args": ["serve", "--delay", 2],
        "env": {"BYR_LOG": "debug", "BYR_DATABASE": "chosen"},
        "autoApprove": ["search_posts"],
    }));
    assert_contains(&home.run_setup("cursor").expect_success(), "Updated");
    let entry = home.read_entry("cursor", "byr");
    assert_eq!(entry["command"], BINARY);
    assert_eq!(entry["args"], json!(["serve", "--delay", "2"]));
    assert_eq!(entry["autoApprove"], json!(["search_posts"]));
    assert_eq!([&entry["env"]["BYR_LOG"], &entry["env"]["BYR_DATABASE"]], ["debug", "chosen"]);
}

#[test]
fn preserves_user_fields_in_toml() {
    let home = SetupSandbox::new();
    let before = "[mcp_servers.byr]\r\n# moved\r\ncommand = '/moved/byr-mcp' # mine\r\n\
                  env_vars = ['MINE']\r\nstartup_timeout_sec = 20\r\nenv = { BYR_LOG = 'warn' }\r\n";
    home.write_config("codex", before);
    home.run_setup("codex").expect_success();
    let after = home.read_config("codex");
    for retained in ["# moved\r\n", " # mine\r\n", "['MINE', ", "sec = 20\r\n", "BYR_LOG = 'warn'"]
    {
        assert_contains(&after, retained);
    }
    assert!(!after.contains("/moved/"), "{after}");
}

#[test]
fn only_explicit_options_override_existing() {
    let args = json!(["--database=old", "serve", "--delay", "2"]);
    let home = create_home_with_entry(json!({"command": BINARY, "args": args}));
    home.run_setup("cursor").expect_success();
    assert_eq!(home.read_entry("cursor", "byr")["args"], args);

    home.run_setup("cursor --database new --delay 3").expect_success();
    let entry = home.read_entry("cursor", "byr");
    assert_eq!((&entry["args"], &entry["env"]["BYR_DELAY"]), (&json!(["serve"]), &json!("3")));
    assert!(entry["env"]["BYR_DATABASE"].as_str().unwrap().ends_with("new"));
}

#[test]
fn migrates_python_tool_entry() {
    for (command, args) in [
        ("uv", json!(["run", "byr-mcp", "serve"])),
        ("/venv/bin/byr-mcp", json!(["--database", "forum.sqlite3", "serve"])),
    ] {
        let home = create_home_with_entry(json!({"command": command, "args": args}));
        write_file(&home.resolve_path("forum.sqlite3"), "");
        let report = home.run_setup("cursor --print --json").expect_json();
        let snippet: Value = serde_json::from_str(report["snippet"].as_str().unwrap()).unwrap();
        let entry = &snippet["mcpServers"]["byr"];
        assert_eq!((&entry["command"], &entry["args"]), (&json!(BINARY), &json!(["serve"])));
        assert!(entry["env"]["BYR_DATABASE"].as_str().unwrap().ends_with("byr-mcp"));
    }
}

#[cfg(unix)]
#[test]
fn preserves_wrapper_command() {
    let home =
        create_home_with_entry(json!({"command": "/usr/bin/env", "args": [BINARY, "serve"]}));
    home.run_setup("cursor").expect_success();
    assert_eq!(home.read_entry("cursor", "byr")["command"], "/usr/bin/env");
}

#[test]
fn preserves_remote_server_with_same_name() {
    let entry = json!({"url": crate::support::CLOSED_URL});
    let home = create_home_with_entry(entry.clone());
    assert_contains(&home.run_setup("cursor").expect_failure(), "rename or remove it");
    assert_eq!(home.read_entry("cursor", "byr"), entry);
}

#[test]
fn reports_server_startup_error() {
    let home = create_home_with_entry(json!({"command": BINARY, "args": ["serve", "--fast"]}));
    let message = home.run_setup("cursor").expect_failure();
    assert_contains(&message, "does not start");
    assert_contains(&message, "--fast");
}

#[test]
fn invalid_input_writes_nothing() {
    let home = SetupSandbox::new();
    assert_contains(
        &home.run_setup("claude").expect_failure(),
        "claude-code, claude-desktop, codex",
    );
    assert_contains(&home.run_setup("cursor --scope project").expect_failure(), "user, local");
    assert_contains(&home.run_setup("cursor --delay soon").expect_failure(), "--delay 1");
    assert_contains(&home.run_setup("gemini --database a${b}").expect_failure(), "without `$`");
    assert_eq!(home.resolve_path("").read_dir().unwrap().count(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn passes_dbus_address() {
    const BUS_VARIABLE: &str = "DBUS_SESSION_BUS_ADDRESS";
    for client in CLIENTS {
        assert_contains(
            &SetupSandbox::new().run_setup(&format!("{client} --print")).expect_success(),
            BUS_VARIABLE,
        );
    }
    let home = SetupSandbox::new();
    home.run_setup("cursor").expect_success();
    assert!(
        home.read_entry("cursor", "byr")["env"][BUS_VARIABLE]
            .as_str()
            .unwrap()
            .starts_with("unix:path=")
    );

    let transient_address = format!("unix:path={},guid=01", home.resolve_path("no-bus").display());
    let home = home.with_env(BUS_VARIABLE, &transient_address);
    home.run_setup("cursor").expect_success();
    assert_eq!(
        home.read_entry("cursor", "byr")["env"][BUS_VARIABLE],
        format!("${{env:{BUS_VARIABLE}}}")
    );
    assert_contains(&home.run_setup("claude-desktop").expect_success(), "until you log out");
    assert_eq!(home.read_entry("claude-desktop", "byr")["env"][BUS_VARIABLE], transient_address);
}

#[cfg(feature = "web")]
#[test]
fn web_entry_has_only_web_settings() {
    let home = SetupSandbox::new()
        .with_env("MCP_SEARCH_ENGINE", "baidu")
        .with_env("MCP_CLIENT_SECRET", "hunter2")
        .with_env("BYR_SESSION_COOKIE", "a=hunter2");
    let report = home.run_setup("cursor --server web --json").expect_json();
    assert!(report["started"]["tools"].as_array().unwrap().contains(&"web_search".into()));
    let expected =
        json!({"command": BINARY, "args": ["web"], "env": {"MCP_SEARCH_ENGINE": "baidu"}});
    assert_eq!(home.read_entry("cursor", "byr-web"), expected);
}

#[cfg(not(feature = "web"))]
#[test]
fn rejects_server_disabled_at_build_time() {
    let sandbox = SetupSandbox::new();
    assert_contains(&sandbox.run_setup("cursor --server web").expect_failure(), "--features web");
    assert!(!sandbox.get_config_path("cursor").exists());
}
