use serde_json::json;

use super::test_server;
use crate::support::client::build_request_meta;

#[test]
fn accepts_either_protocol_after_discovery() {
    for handshake in [true, false] {
        let mut client = test_server::connect_client(test_server::build_server().0).0;
        assert!(client.request_response("server/discover", json!({}))["error"].is_object());
        let discovery =
            client.request_result("server/discover", json!({"_meta": build_request_meta()}));
        assert!(discovery["supportedVersions"].as_array().unwrap().contains(&json!("2026-07-28")));
        assert!(discovery["capabilities"]["tools"].is_object() && discovery["ttlMs"].is_number());
        let mut call = json!({"name": "echo", "arguments": {"id": 1}});
        if handshake {
            let server = client.initialize();
            assert_eq!(server["serverInfo"]["name"], "toy");
            assert_eq!(server["instructions"], "Plays.");
        } else {
            call["_meta"] = build_request_meta();
        }
        let result = client.request_result("tools/call", call);
        assert_eq!(result["structuredContent"], json!({"id": 1}));
        assert_eq!(result["content"], json!([{"type": "text", "text": "{\"id\":1}"}]));
        assert_eq!(result["resultType"] == "complete", !handshake);
    }
}

#[test]
fn unknown_version_lists_supported_versions() {
    let mut client = test_server::connect_client(test_server::build_server().0).0;
    let mut meta = build_request_meta();
    meta["io.modelcontextprotocol/protocolVersion"] = json!("2099-01-01");
    let error = &client.request_response("tools/list", json!({"_meta": meta}))["error"];
    assert_eq!(error["code"], -32022);
    assert!(error["data"].to_string().contains("2026-07-28"));
    let list = client.request_result("tools/list", json!({"_meta": build_request_meta()}));
    assert!(list["ttlMs"].is_number() && list["cacheScope"].is_string());
}

#[test]
fn annotations_are_explicit() {
    let tools = test_server::start_client().list_tools();
    let hints = |index: usize| {
        ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"]
            .map(|hint| tools[index]["annotations"][hint].as_bool().unwrap())
    };
    assert_eq!(hints(0), [true, false, true, false]);
    assert_eq!(hints(2), [false, true, false, false]);
    assert_eq!(hints(5), [true, false, true, true]);
}

#[test]
fn failures_and_panics_are_tool_errors() {
    let mut client = test_server::start_client();
    assert_eq!(client.call_tool_expecting_error("fail", json!({})), "cannot save: no disk");
    assert!(client.call_tool_expecting_error("panic", json!({})).contains("hit a bug"));
    assert_eq!(client.call_tool("echo", json!({})), json!({}));
}

#[test]
fn unknown_tools_and_malformed_requests_are_protocol_errors() {
    let mut client = test_server::start_client();
    assert_eq!(
        client.request_response("tools/call", json!({"name": "nope"}))["error"]["code"],
        -32602
    );
    let array_arguments = json!({"name": "echo", "arguments": [1]});
    assert_eq!(client.request_response("tools/call", array_arguments)["error"]["code"], -32602);
    assert_eq!(client.request_response("no/such", json!({}))["error"]["code"], -32601);
    client.send_line(r#"{"jsonrpc": "2.0", "id": 99, "method": 5}"#);
    assert_eq!(client.wait_for_response(99)["error"]["code"], -32600);
    client.send_line(r#"{"jsonrpc":"2.0","id":98,"method":"tools/call","params":{"a":"\ud83d"}}"#);
    assert_eq!(client.wait_for_response(98)["error"]["code"], -32600);
}

#[test]
fn supports_images_and_structured_errors() {
    let mut client = test_server::start_client();
    let image = json!({"type": "image", "mimeType": "image/png", "data": "cG5n"});
    assert_eq!(client.call_tool_raw("draw", json!({"topic": "cat"}))["content"][1], image);
    for (arguments, kind) in [(json!({"topic": "dog"}), "other"), (json!({}), "invalid_input")] {
        let result = client.call_tool_raw("draw", arguments);
        assert_eq!(result["isError"], true);
        assert_eq!(result["structuredContent"], json!({"success": false, "error": kind}));
        assert_eq!(result["content"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn lists_and_renders_prompts() {
    let mut client = test_server::start_client();
    assert_eq!(
        client.request_result("prompts/list", json!({}))["prompts"][0]["arguments"],
        json!([{"name": "topic", "description": "What it is about.", "required": true}])
    );
    let prompt =
        client.request_result("prompts/get", json!({"name": "ask", "arguments": {"topic": "猫"}}));
    assert_eq!(prompt["messages"][0]["content"]["text"], "On 猫?");
    assert_eq!(
        client.request_response("prompts/get", json!({"name": "ask"}))["error"]["code"],
        -32602
    );
}
