//! No secret reaches a file or the terminal.

use serde_json::json;

use super::*;

#[track_caller]
fn assert_no_secret(home: &SetupSandbox, client: &str, output: &ProcessOutput) {
    for text in [&home.read_config(client), &output.stdout, &output.stderr] {
        assert!(!text.contains("hunter2"), "{client}: {text}");
    }
}

#[test]
fn passes_cookie_and_proxy_password_by_reference() {
    for client in CLIENTS {
        let home = SetupSandbox::new()
            .with_env("BYR_SESSION_COOKIE", "nforum[PASSWORD]=hunter2")
            .with_env("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:1")
            .with_env("ALL_PROXY", "me:hunter2@127.0.0.1:1");
        let output = home.run_setup(client);
        assert_no_secret(&home, client, &output);
        // Claude Desktop cannot expand variables, so the output names them instead.
        let named = if client == "claude-desktop" {
            output.expect_success()
        } else {
            home.read_config(client)
        };
        for name in ["BYR_SESSION_COOKIE", "HTTPS_PROXY", "ALL_PROXY"] {
            assert_contains(&named, name);
        }
    }
}

#[test]
fn inlines_proxy_only_without_variable_expansion() {
    let home = SetupSandbox::new().with_env("HTTPS_PROXY", crate::support::CLOSED_URL);
    for (client, value) in
        [("claude-desktop", crate::support::CLOSED_URL), ("gemini", "${HTTPS_PROXY}")]
    {
        home.run_setup(client).expect_success();
        assert_eq!(home.read_entry(client, "byr")["env"]["HTTPS_PROXY"], value);
    }
}

#[test]
fn preserves_and_redacts_user_secret() {
    let home = SetupSandbox::new().with_env("BYR_SESSION_COOKIE", "a=b");
    let entry = json!({"command": "byr-mcp", "env": {"BYR_SESSION_COOKIE": "a=hunter2"}});
    home.write_config("cursor", json!({"mcpServers": {"byr": entry}}).to_string());
    for arguments in ["cursor --print", "cursor --json", "cursor"] {
        let output = home.run_setup(arguments);
        assert!(output.code == Some(0) && !format!("{output:?}").contains("hunter2"), "{output:?}");
    }
    assert_eq!(home.read_entry("cursor", "byr")["env"]["BYR_SESSION_COOKIE"], "a=hunter2");
}

#[cfg(feature = "wiki")]
mod wiki {
    use super::*;

    fn create_wiki_home() -> SetupSandbox {
        SetupSandbox::new()
            .with_env("PYTHIA_API_BASE", crate::support::CLOSED_URL)
            .with_env("PYTHIA_COURIER_TOKEN", "hunter2")
            .with_env("PYTHIA_GUILD_ID", "1001")
            .with_env("PYTHIA_ORACLE_CHANNEL_ID", "1002")
            .with_env("PYTHIA_ORACLE_BOT_ID", "1003")
    }

    #[test]
    fn writes_ids_but_not_token() {
        for client in CLIENTS {
            let home = create_wiki_home();
            let output = home.run_setup(&format!("{client} --server wiki"));
            assert_no_secret(&home, client, &output);
            ["1001", "1002", "1003"]
                .iter()
                .for_each(|id| assert_contains(&home.read_config(client), id));
            match client {
                "claude-desktop" => {
                    assert_contains(&output.expect_failure(), "PYTHIA_COURIER_TOKEN must be set")
                }
                _ => assert_contains(&output.expect_success(), "listed 4 tools"),
            }
        }
    }

    #[test]
    fn reports_missing_ids_and_accepts_them_later() {
        let home =
            create_wiki_home().with_env("PYTHIA_GUILD_ID", "").with_env("PYTHIA_ORACLE_BOT_ID", "");
        let output = home.run_setup("cursor --server wiki");
        assert_contains(&output.stdout, "Not set: PYTHIA_GUILD_ID, PYTHIA_ORACLE_BOT_ID.");
        output.expect_failure();

        let home = home.with_env("PYTHIA_GUILD_ID", "1").with_env("PYTHIA_ORACLE_BOT_ID", "3");
        let home = home.with_env("PYTHIA_ORACLE_CHANNEL_ID", "");
        assert!(!home.run_setup("cursor --server wiki").expect_success().contains("Not set"));
    }

    #[test]
    fn rejects_token_as_id() {
        let home = create_wiki_home().with_env("PYTHIA_ORACLE_BOT_ID", "hunter2");
        let message = home.run_setup("cursor --server wiki").expect_failure();
        assert!(message.contains("PYTHIA_ORACLE_BOT_ID") && !message.contains("hunter2"));
        assert!(!home.get_config_path("cursor").exists());
    }

    #[test]
    fn sets_codex_tool_timeout() {
        let home = create_wiki_home().with_env("PYTHIA_OVERALL_TIMEOUT_SECONDS", "300");
        home.run_setup("codex --server wiki").expect_success();
        assert_contains(&home.read_config("codex"), "tool_timeout_sec = 330");
        assert_contains(&home.run_setup("codex --server wiki").expect_success(), "nothing changed");
    }
}
