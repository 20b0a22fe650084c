//! JSON-RPC batches, which MCP 2025-03-26 requires.

use serde_json::{Value, json};

use super::test_server;

/// Pipes `lines` to a server after the handshake, and returns its later output, less progress.
fn exchange_lines(lines: &[Value]) -> Vec<Value> {
    let initialize = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {
        "protocolVersion": "2025-03-26",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "0"},
    }});
    let input: String = [initialize].iter().chain(lines).map(|line| format!("{line}\n")).collect();
    let output = tempfile::NamedTempFile::new().unwrap();
    test_server::build_server()
        .0
        .serve_streams(input.as_bytes(), output.reopen().unwrap())
        .unwrap();
    let output = std::fs::read_to_string(output).unwrap();
    let mut messages = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(messages.next().unwrap()["result"]["protocolVersion"], "2025-03-26");
    messages.collect()
}

fn build_call(id: u64, tool: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool}})
}

fn build_cancellation(id: u64) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

fn sort_responses(batch: &Value) -> Vec<Value> {
    let mut responses = batch.as_array().unwrap().clone();
    responses.sort_by_key(|response| response["id"].as_u64());
    responses
}

#[test]
fn a_batch_gets_one_array_with_a_response_for_each_request() {
    let output = exchange_lines(&[json!([
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        build_call(1, "echo"),
        build_call(2, "missing"),
        {"jsonrpc": "2.0", "id": 3, "method": 5},
        {"jsonrpc": "2.0", "id": 4, "method": "ping"},
    ])]);
    assert_eq!(output.len(), 1);
    let responses = sort_responses(&output[0]);
    assert_eq!(responses.len(), 4);
    assert_eq!(responses[0]["result"]["content"][0]["text"], "{}");
    assert_eq!(responses[1]["error"]["code"], -32602);
    assert_eq!(responses[2]["error"]["code"], -32600);
    assert_eq!(responses[3]["result"], json!({}));
}

#[test]
fn cancelled_requests_are_omitted_and_no_empty_array_is_sent() {
    let output = exchange_lines(&[
        json!([build_call(1, "stall"), build_call(2, "echo")]),
        json!([build_call(3, "stall")]),
        json!([build_cancellation(1), build_cancellation(3)]),
        json!([]),
    ]);
    assert_eq!(output.len(), 1, "{output:?}");
    assert_eq!(output[0].as_array().unwrap().len(), 1);
    assert_eq!(output[0][0]["id"], 2);
}

#[test]
fn a_batch_over_the_size_limit_is_rejected() {
    for (size, field) in [(100, "result"), (101, "error")] {
        let output = exchange_lines(&[(1..=size).map(|id| build_call(id, "echo")).collect()]);
        let responses = sort_responses(&output[0]);
        assert_eq!(responses.len() as u64, size);
        assert!(responses.iter().all(|response| response[field].is_object()));
    }
}
