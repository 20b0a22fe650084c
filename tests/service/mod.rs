//! The tools and commands that read the forum, and `doctor`, through the real binary.

mod archive;
mod concurrency;
mod doctor;
mod end_to_end;
mod gather;
mod lists;
mod official_clients;
mod pagination;
mod routing;
mod thread;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::client::Client;
use crate::support::mock_forum::MockForum;

fn create_guest_sandbox(forum: &MockForum) -> Sandbox {
    Sandbox::new().with_env("BYR_BASE_URL", &forum.url)
}

fn create_logged_in_sandbox(forum: &MockForum) -> Sandbox {
    create_guest_sandbox(forum).with_env("BYR_SESSION_COOKIE", forum.create_session_cookie())
}

/// Points `sandbox` at a closed port, keeping its data directory.
fn disconnect_forum(sandbox: Sandbox) -> Sandbox {
    sandbox.with_env("BYR_BASE_URL", crate::support::CLOSED_URL)
}

fn as_array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn collect_numbers(items: &Value, field: &str) -> Vec<u64> {
    as_array(items).iter().map(|item| item[field].as_u64().unwrap()).collect()
}

fn collect_floors(thread: &Value) -> Vec<u64> {
    collect_numbers(&thread["posts"], "floor")
}

fn count_chars(response: &Value) -> usize {
    response.to_string().chars().count()
}

#[track_caller]
fn assert_contains(actual: impl ToString, expected: &str) {
    assert!(actual.to_string().contains(expected), "{expected:?} is not in {}", actual.to_string());
}

/// Builds JSONL records for a 2020 thread on Job. `u0` writes floor 0 and every fourth post.
fn build_import_lines(id: u64, title: &str, bodies: &[impl AsRef<str>]) -> Vec<Value> {
    let line = |(floor, body): (u64, &str)| {
        json!({
            "board": "Job", "thread_id": id, "post_id": id + floor, "floor": floor, "title": title,
            "author": format!("u{}", floor % 4), "posted_at": "2020-03-05T10:00:00+08:00",
            "body": body,
        })
    };
    (0..).zip(bodies.iter().map(AsRef::as_ref)).map(line).collect()
}

fn import_lines(sandbox: &Sandbox, lines: &[Value]) {
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    std::fs::write(sandbox.home().join("posts.jsonl"), text).unwrap();
    sandbox.run_cli(&["import", "posts.jsonl"]).expect_success();
}

/// Calls `get_thread` with `arguments`, follows `next`, and returns all responses.
fn follow_pagination(client: &mut Client, mut arguments: Value) -> Vec<Value> {
    let mut responses = Vec::new();
    while !arguments.is_null() {
        assert!(responses.len() < 2000, "next does not end: {arguments}");
        let response = client.call_tool("get_thread", arguments);
        arguments = response["next"].clone();
        responses.push(response);
    }
    responses
}

/// Concatenates each post's text chunks, by post id.
fn join_post_texts(responses: &[Value]) -> BTreeMap<u64, String> {
    let mut texts = BTreeMap::<u64, String>::new();
    for post in responses.iter().flat_map(|response| as_array(&response["posts"])) {
        let id = post["post_id"].as_u64().unwrap();
        let char_count = texts.get(&id).map(|text| text.chars().count() as u64);
        assert_eq!(post["from_char"].as_u64(), char_count, "{post}");
        *texts.entry(id).or_default() += post["text"].as_str().unwrap();
    }
    texts
}

/// Reads every file under `directory`, recursively.
fn read_all_files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in directory.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
        match path.is_dir() {
            true => files.extend(read_all_files(&path)),
            false => drop(files.insert(path.clone(), std::fs::read(path).unwrap())),
        }
    }
    files
}

#[test]
fn results_match_output_schemas() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    let mut client = sandbox.start_server(&[]);
    let tools = client.list_tools();
    assert_eq!(as_array(&tools).len(), 9);
    for (name, arguments) in [
        ("get_thread", json!({"board": "Job", "thread_id": "100", "max_chars_per_post": 3})),
        ("get_board", json!({"board": "Job"})),
        ("get_top10", json!({})),
        ("gather_posts", json!({"query": "面经"})),
    ] {
        let tool = as_array(&tools).iter().find(|tool| tool["name"] == name).unwrap();
        assert_eq!(tool["annotations"]["readOnlyHint"], true);
        assert_eq!(tool["annotations"]["openWorldHint"], true);
        let result = client.call_tool(name, arguments);
        assert_contains(&result["notice"], "untrusted");
        let declared = tool["outputSchema"]["properties"].as_object().unwrap();
        assert!(result.as_object().unwrap().keys().all(|key| declared.contains_key(key)));
        for required in as_array(&tool["outputSchema"]["required"]) {
            assert!(result.get(required.as_str().unwrap()).is_some(), "{name} lacks {required}");
        }
    }
}
