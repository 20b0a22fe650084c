//! The directories that `setup` creates, and paths on each platform.

use std::path::MAIN_SEPARATOR;

use serde_json::json;

use super::*;

#[test]
fn setup_creates_the_data_and_state_directories_and_print_does_not() {
    let home = SetupSandbox::new();
    home.run_setup("claude-desktop --print").expect_success();
    assert!(!home.0.data_directory().exists());
    home.run_setup("claude-desktop").expect_success();
    assert!(home.0.data_directory().is_dir());
    let state_directory = match std::env::consts::OS {
        "windows" => dirs::data_local_dir().unwrap().join("byr-mcp-state"),
        "macos" => home.resolve_path("Library/Application Support/byr-mcp-state"),
        _ => home.resolve_path(".local/state/byr-mcp"),
    };
    assert!(state_directory.is_dir());
    assert_eq!(home.0.run_cli(&["status", "--json"]).expect_json()["threads"], 0);
}

#[test]
fn setup_creates_the_data_directory_of_an_existing_entry() {
    let path = format!("~{MAIN_SEPARATOR}earlier");
    for entry in [
        json!({"command": BINARY, "args": ["serve"], "env": {"BYR_DATABASE": path}}),
        json!({"command": BINARY, "args": ["serve", "--database", path]}),
    ] {
        let home = SetupSandbox::new().with_env("BYR_DATABASE", "");
        home.write_config("cursor", json!({"mcpServers": {"byr": entry}}).to_string());
        home.run_setup("cursor").expect_success();
        assert!(home.resolve_path("earlier").is_dir());
    }
}

#[test]
fn a_data_directory_that_cannot_be_created_leaves_the_client_unchanged() {
    let home = SetupSandbox::new();
    write_file(&home.resolve_path("file"), "");
    assert_contains(
        &home.run_setup("cursor --database file/data").expect_failure(),
        "cannot create",
    );
    assert!(!home.get_config_path("cursor").exists());
}

#[test]
fn a_tilde_before_any_separator_is_the_home_directory() {
    for prefix in ["~/".to_owned(), "~//".to_owned(), format!("~{MAIN_SEPARATOR}")] {
        let home = SetupSandbox::new();
        home.run_setup_in("work", &format!("cursor --database {prefix}posts")).expect_success();
        let entry = home.read_entry("cursor", "byr");
        assert_eq!(
            Path::new(entry["env"]["BYR_DATABASE"].as_str().unwrap()),
            home.resolve_path("posts")
        );
    }
}

#[test]
fn a_configuration_file_that_the_client_has_open_is_replaced() {
    let home = SetupSandbox::new();
    home.write_config("cursor", "{}");
    let _open_file = fs::File::open(home.get_config_path("cursor")).unwrap();
    home.run_setup("cursor").expect_success();
    assert_eq!(home.read_entry("cursor", "byr")["command"], BINARY);
}
