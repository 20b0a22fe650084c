//! The official SDKs call every tool, and validate each result against its schema.

use std::process::Command;

use super::*;
use crate::support::sdk;

fn call_all_tools(sdk: fn(&Command, Value) -> [Value; 2]) {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    sandbox
        .run_cli(&["import", concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/demo.jsonl")])
        .expect_success();
    let calls = json!([
        {"tool": "search_posts", "arguments": {"query": "学六宿舍怎么样？"}},
        {"tool": "get_thread", "arguments": {"board": "Job", "thread_id": 100}},
        {"tool": "gather_posts", "arguments": {"query": "秋招面经"}},
        {"tool": "get_board", "arguments": {"board": "Job"}},
        {"tool": "get_top10"},
        {"tool": "list_boards", "arguments": {"query": "招聘"}},
        {"tool": "get_index_status"},
        {"tool": "search_posts", "arguments": {"query": "\"没有人写过这句话\""}},
        {"tool": "search_posts", "arguments": {"start_date": "2024-02-30"}, "is_error": true},
        {"tool": "count_posts", "arguments": {"query": "宿舍", "group_by": "year", "compact": true}},
        {"tool": "get_saved_searches"},
    ]);
    for report in sdk(&sandbox.build_cli_command(&["serve"]), calls) {
        let result = |call: usize| &report["results"][call]["structuredContent"];
        assert_contains(&result(0)["hits"][0]["snippet"], "学六");
        assert_eq!(collect_floors(result(1)), Vec::from_iter(0..10));
        assert!(!as_array(&result(2)["threads"][0]["posts"]).is_empty());
        assert_eq!(result(7)["hits"], json!([]));
        let tools = as_array(&report["tools"]);
        assert!(tools.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));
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
