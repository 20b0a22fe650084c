//! Tests of the `byr-mcp wiki` binary, on the system clock.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::fake::*;
use super::{assert_contains_all, build_follow_up, build_question};
use crate::support::client::Client;
use crate::support::{CLOSED_URL, Sandbox, schema, sdk};

fn create_sandbox(fake: &FakeDiscord) -> Sandbox {
    let base_sandbox = Sandbox::new()
        .with_env("PYTHIA_POLL_INTERVAL_SECONDS", 0.02)
        .with_env("PYTHIA_SILENCE_TIMEOUT_SECONDS", 0.05);
    fake.build_env_variables()
        .into_iter()
        .fold(base_sandbox, |sandbox, (name, value)| sandbox.with_env(name, value))
}

#[test]
fn tool_list_matches_schema_file() {
    let tools =
        create_sandbox(&FakeDiscord::with_system_clock()).start_server(&["wiki"]).list_tools();
    schema::check_tools("wiki.json", &tools);
    for tool in tools.as_array().unwrap() {
        assert_eq!(tool["annotations"]["readOnlyHint"], tool["name"] != "wiki_ask");
    }
}

#[test]
fn startup_reports_all_invalid_variables() {
    let bare = Sandbox::new().with_env("PYTHIA_API_BASE", CLOSED_URL);
    let missing =
        bare.with_env("PYTHIA_COURIER_TOKEN", "${PYTHIA_COURIER_TOKEN}").run_cli(&["wiki"]);
    let all =
        "PYTHIA_COURIER_TOKEN, PYTHIA_GUILD_ID, PYTHIA_ORACLE_CHANNEL_ID, PYTHIA_ORACLE_BOT_ID";
    assert_contains_all(missing.expect_failure(), &[all]);

    let invalid = [
        ("PYTHIA_COURIER_TOKEN", "two words"),
        ("PYTHIA_GUILD_ID", TOKEN),
        ("PYTHIA_ORACLE_BOT_ID", ""),
        ("PYTHIA_POLL_INTERVAL_SECONDS", "0"),
        ("PYTHIA_OVERALL_TIMEOUT_SECONDS", "0.05"),
        ("PYTHIA_API_BASE", "ftp://127.0.0.1"),
    ];
    let fake = FakeDiscord::with_system_clock();
    let sandbox = invalid
        .iter()
        .fold(create_sandbox(&fake), |sandbox, pair| sandbox.with_env(pair.0, pair.1));
    let error = sandbox.run_cli(&["wiki"]).expect_failure();
    assert_contains_all(&error, &invalid.map(|(name, _)| name));
    assert!(!error.contains(TOKEN) && error.lines().count() == 1, "{error}");
}

#[test]
fn startup_logs_invalid_ids_and_permissions() {
    let fake = FakeDiscord::with_system_clock();
    fake.lock_state().guild["roles"][1]["permissions"] =
        (INVITE_PERMISSIONS - 2048).to_string().into();
    let sandbox = create_sandbox(&fake).with_env("PYTHIA_ORACLE_BOT_ID", 7);
    let mut command = sandbox.build_cli_command(&["wiki"]);
    command.stdin(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let log = BufReader::new(child.stderr.take().unwrap()).lines();
    let log: String = log.take(2).map(Result::unwrap).collect();
    assert_contains_all(log, &["PYTHIA_ORACLE_BOT_ID", "lacks Send Messages;"]);
    assert!(child.wait().unwrap().success());
}

#[test]
fn unresponsive_api_blocks_neither_handshake_nor_exit() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let sandbox =
        create_sandbox(&FakeDiscord::with_system_clock()).with_env("PYTHIA_API_BASE", url);
    let mut client = sandbox.start_server(&["wiki"]);
    client.send_call("wiki_ask", build_question());
    assert_eq!(client.list_tools().as_array().unwrap().len(), 4);
    let output = client.wait_for_exit();
    // The process exited before any check could time out.
    assert_eq!(output.stderr, "");
    assert_contains_all(output.expect_success(), &["stdin closed"]);
}

#[test]
fn trace_output_omits_token() {
    let fake = FakeDiscord::with_system_clock();
    fake.lock_state()
        .script
        .push((0.0, build_oracle_post(&format!("I found {TOKEN} in the wiki."))));
    let sandbox =
        create_sandbox(&fake).with_env("BYR_LOG", "trace").with_env("ALL_PROXY", CLOSED_URL);
    let mut client = Client::start(sandbox.build_cli_command(&["wiki"]));
    let answer = client.call_tool("wiki_ask", build_question());
    assert_contains_all(&answer, &["I found [token]"]);
    let thread = json!({"thread_id": answer["thread_id"]});
    let mut results = client.call_tool("wiki_read_thread", thread.clone()).to_string();
    fake.inject_response(
        "",
        0.0,
        99,
        Response::from_error(401, 0, &format!("Bot {TOKEN} is not valid")),
    );
    for (tool, arguments) in [
        ("wiki_status", json!({})),
        ("wiki_threads", json!({})),
        ("wiki_ask", build_question()),
        ("wiki_read_thread", thread),
    ] {
        let result = client.call_tool_raw(tool, arguments).to_string();
        assert_contains_all(&result, &["401"]);
        results += &result;
    }
    let output = client.wait_for_exit();
    assert_contains_all(&output.stderr, &["DEBUG", "users/@me"]);
    assert!(!(results + &output.stdout + &output.stderr).contains(TOKEN));
}

fn call_all_tools(sdk: fn(&Command, Value) -> [Value; 2]) {
    let fake = FakeDiscord::with_system_clock();
    let thread = fake.lock_state().add_thread(CHANNEL).to_string();
    let calls = json!([
        {"tool": "wiki_status"},
        {"tool": "wiki_ask", "arguments": build_question()},
        {"tool": "wiki_ask", "arguments": build_follow_up(&thread)},
        {"tool": "wiki_ask", "arguments": build_follow_up("x"), "is_error": true},
        {"tool": "wiki_threads"},
        {"tool": "wiki_read_thread", "arguments": {"thread_id": thread}},
    ]);
    for report in sdk(&create_sandbox(&fake).build_cli_command(&["wiki"]), calls) {
        assert_eq!(report["results"][0]["structuredContent"]["ready"], true);
        assert_eq!(report["results"][1]["structuredContent"]["answer"], "Use the script.");
        assert_eq!(report["results"][2]["structuredContent"]["thread_id"], thread);
        assert_eq!(report["tools"][0]["annotations"]["readOnlyHint"], false);
    }
}

#[test]
#[ignore = "needs the Python SDK; see tests/support/sdk.rs"]
fn python_sdk_calls_all_tools() {
    call_all_tools(sdk::run_python_client);
}

#[test]
#[ignore = "needs the TypeScript SDK; see tests/support/sdk.rs"]
fn typescript_sdk_calls_all_tools() {
    call_all_tools(sdk::run_typescript_client);
}
