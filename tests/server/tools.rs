//! MCP behavior of the forum tools. `tests/stdio` covers the shared runtime.

use serde_json::{Value, json};

use super::{DEMO_PATH, create_demo_sandbox};
use crate::support::client::{Client, build_request_meta};
use crate::support::{Sandbox, schema};

#[test]
fn schema_files_are_current() {
    schema::check_tools("forum.json", &Sandbox::new().start_server(&[]).list_tools());
    let line = schemars::schema_for!(byr_mcp::store::jsonl::ExportLine);
    schema::check_file("jsonl.json", line.as_value());
}

#[test]
fn accepts_either_protocol_after_discovery() {
    let sandbox = create_demo_sandbox();
    let mut legacy_client = Client::spawn(sandbox.build_cli_command(&["serve"]));
    legacy_client.request_response("server/discover", json!({}));
    assert!(legacy_client.initialize()["instructions"].as_str().unwrap().contains("untrusted"));
    assert_eq!(legacy_client.call_tool("get_index_status", json!({}))["threads"], 44);

    let mut modern_client = Client::spawn(sandbox.build_cli_command(&[]));
    modern_client.request_result("server/discover", json!({"_meta": build_request_meta()}));
    let call = json!({"name": "get_index_status", "arguments": {}, "_meta": build_request_meta()});
    assert_eq!(modern_client.request_result("tools/call", call)["structuredContent"]["posts"], 200);
}

#[test]
fn empty_index_returns_sync_hint() {
    let sandbox = Sandbox::new().with_env("BYR_LOG", "trace");
    let mut client = sandbox.start_server(&[]);
    let result = client.call_tool("search_posts", json!({"query": "学六宿舍怎么样"}));
    assert!(result["coverage"].as_str().unwrap().contains("byr-mcp sync history"));
    assert_eq!(client.call_tool("get_index_status", json!({}))["recent_sync_at"], Value::Null);
    client.wait_for_exit().expect_success();
    assert!(!sandbox.data_directory().exists(), "a read created the data directory");
}

#[test]
fn coerces_tool_arguments() {
    let sandbox = create_demo_sandbox();
    let mut client = sandbox.start_server(&[]);
    let plain = client.call_tool("search_posts", json!({"query": "宿舍", "limit": 2}));
    assert_eq!((plain["hits"].as_array().unwrap().len(), &plain["next_offset"]), (2, &json!(2)));
    for limit in [json!("2"), json!(2.0)] {
        let uncoerced = json!({"query": "宿舍", "limit": limit, "board": "", "start_date": null});
        assert_eq!(client.call_tool("search_posts", uncoerced), plain);
    }
    let error =
        client.call_tool_expecting_error("search_posts", json!({"query": "宿舍", "limit": "many"}));
    assert!(error.contains("limit") && error.contains("100"), "{error}");
    let error = client
        .call_tool_expecting_error("search_posts", json!({"query": "宿舍", "board": "JobInof"}));
    assert!(error.contains("did you mean JobInfo"), "{error}");
    let result = client
        .call_tool("search_posts", json!({"query": 4090, "start_date": 2021, "author": "u1"}));
    assert!(result["notes"][0].as_str().unwrap().contains("author"), "{result}");
    assert_eq!(result["hits"][0]["match"], "exact");
}

#[test]
fn text_and_cli_match_structured_result() {
    let sandbox = create_demo_sandbox();
    let result =
        sandbox.start_server(&[]).call_tool_raw("search_posts", json!({"query": "学六 暖气"}));
    let text: Value = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(text, result["structuredContent"]);
    assert_eq!(text, sandbox.run_cli(&["search", "学六", "暖气", "--json"]).expect_json());
    assert!(text["notice"].as_str().unwrap().contains("untrusted"));
    assert!(text["hits"][0]["url"].as_str().unwrap().starts_with("https://bbs.byr.cn/article/"));
}

#[test]
fn reports_unsupported_format_as_tool_error() {
    let sandbox = create_demo_sandbox();
    std::fs::write(sandbox.data_directory().join("FORMAT"), "99\n").unwrap();
    let mut client = sandbox.start_server(&[]);
    assert!(!client.list_tools().as_array().unwrap().is_empty());
    assert!(
        client
            .call_tool_expecting_error("search_posts", json!({"query": "宿舍"}))
            .contains("upgrade")
    );
}

#[test]
fn servers_see_external_import() {
    let sandbox = Sandbox::new();
    let mut clients = [sandbox.start_server(&[]), sandbox.start_server(&[])];
    let hits = |client: &mut Client| {
        client.call_tool("search_posts", json!({"query": "保研"}))["hits"].clone()
    };
    assert_eq!(clients.each_mut().map(hits), [json!([]), json!([])]);
    sandbox.run_cli(&["import", DEMO_PATH]).expect_success();
    let expected = &sandbox.run_cli(&["search", "保研", "--json"]).expect_json()["hits"];
    assert_eq!(clients.each_mut().map(hits), [expected.clone(), expected.clone()]);
    assert_ne!(expected, &json!([]));
}

#[test]
fn prompt_includes_question() {
    let request = json!({"name": "ask_forum", "arguments": {"question": "学六怎么样"}});
    let prompt = Sandbox::new().start_server(&[]).request_result("prompts/get", request);
    let text = prompt["messages"][0]["content"]["text"].as_str().unwrap();
    assert!(
        ["学六怎么样", "link", "opinions", "untrusted"]
            .iter()
            .all(|fragment| text.contains(fragment)),
        "{text}"
    );
}

#[test]
fn local_calls_complete_while_network_calls_wait_for_unresponsive_forum() {
    let silent_forum = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let base_url = format!("http://{}", silent_forum.local_addr().unwrap());
    let sandbox = create_demo_sandbox().with_env("BYR_BASE_URL", base_url);
    let mut client = sandbox.start_server(&[]);
    for thread_id in 1..=200 {
        client.send_call("get_thread", json!({"board": "Job", "thread_id": thread_id}));
    }
    assert!(client.call_tool("search_posts", json!({"query": "宿舍"}))["hits"][0].is_object());
    let gathered = client.call_tool("gather_posts", json!({"query": "宿舍", "fetch": "false"}));
    assert!(gathered["threads"][0].is_object());
    assert_eq!(client.call_tool("get_top10", json!({"end_date": "2024"}))["source"], "local");
    let is_response = |message: &Value| message.get("id").is_some();
    assert!(!client.pending_messages.iter().any(is_response), "a network call finished first");
}

#[test]
fn a_board_list_may_be_an_array_or_its_json_text() {
    let sandbox = create_demo_sandbox();
    let mut client = sandbox.start_server(&[]);
    for (tool, field) in [("search_posts", "hits"), ("gather_posts", "threads")] {
        let mut call_with_board = |board: Value| {
            let arguments = json!({"query": "实习", "board": board, "fetch": false});
            client.call_tool(tool, arguments)[field].take()
        };
        let expected = call_with_board(json!("Job,ParttimeJob"));
        assert!(expected[0].is_object());
        assert_eq!(call_with_board(json!(["Job", "ParttimeJob"])), expected);
        assert_eq!(call_with_board(json!(r#"["Job", "ParttimeJob"]"#)), expected);
    }
}
