use std::time::Duration;

use byr_mcp::mcp::runtime::InvalidInputPolicy;
use serde_json::json;

use super::test_server;

#[test]
fn stalled_call_blocks_nothing_and_cancels_silently() {
    let (server, cancellations) = test_server::build_server();
    let mut client = test_server::connect_client(server).0;
    client.initialize();
    let stalled = client.send_call("stall", json!({}));
    let report = client.wait_for_message(|message| message["method"] == "notifications/progress");
    assert_eq!(
        report["params"],
        json!({"progressToken": stalled, "progress": 1.0, "total": 2.0, "message": "stalling"})
    );
    client.call_tool("echo", json!({}));
    client.cancel_request(stalled);
    cancellations.recv_timeout(Duration::from_mins(1)).unwrap();
    client.close_input();
    assert!(client.pending_messages.is_empty(), "{:?}", client.pending_messages);
}

#[test]
fn eof_cancels_network_calls_and_finishes_local_calls() {
    let (server, cancellations) = test_server::build_server();
    let (mut client, server_thread) = test_server::connect_client(server);
    client.initialize();
    let [stalled, uncancellable, slow] =
        ["stall", "deaf", "slow"].map(|t| client.send_call(t, json!({})));
    client.close_input();
    server_thread.join().unwrap().unwrap();
    cancellations.try_recv().unwrap();
    assert_eq!(client.wait_for_response(stalled)["result"]["isError"], true);
    assert_eq!(client.wait_for_response(uncancellable)["result"]["isError"], true);
    assert_eq!(client.wait_for_response(slow)["result"]["isError"], false);
}

#[test]
fn answers_all_piped_requests() {
    let mut client = test_server::start_client();
    let ids: Vec<_> = (0..2000).map(|id| client.send_call("echo", json!({"id": id}))).collect();
    client.close_input();
    for (number, id) in ids.into_iter().enumerate() {
        assert_eq!(client.wait_for_response(id)["result"]["structuredContent"]["id"], number);
    }
}

#[test]
fn exits_cleanly_on_empty_input() {
    test_server::build_server().0.serve_streams(&b""[..], std::io::sink()).unwrap();
}

#[test]
fn drops_invalid_lines() {
    for policy in ["warn", " IGNORE "] {
        let mut client = test_server::connect_client(
            test_server::build_server().0.with_invalid_input_policy(policy.parse().unwrap()),
        )
        .0;
        for line in [&b"hello"[..], b"{}", b"[1]", b"\xff\xfe", b"{\"id\": 1", b"", b" \r"] {
            client.send_line(line);
        }
        client.send_line(r#"{"jsonrpc": "2.0", "id": 7, "result": {}}"#);
        client.send_line(vec![b'x'; 17 << 20]);
        client.initialize();
        client.send_line("\u{feff}{\"jsonrpc\": \"2.0\", \"id\": 9, \"method\": \"ping\"}\r");
        assert_eq!(client.wait_for_response(9)["result"], json!({}));
        client.close_input();
        assert!(client.pending_messages.is_empty(), "{:?}", client.pending_messages);
    }
    assert!("loud".parse::<InvalidInputPolicy>().is_err());
}

#[test]
fn rejects_each_request_in_batch() {
    let mut client = test_server::connect_client(test_server::build_server().0).0;
    client.initialize();
    let ping = |id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
    client.send_line(json!([ping(8), {"jsonrpc": "2.0", "method": "x"}, ping(9)]).to_string());
    for id in [8, 9] {
        assert_eq!(client.wait_for_response(id)["error"]["code"], -32600);
    }
}

#[test]
fn strict_policy_stops_at_first_invalid_line() {
    let (mut client, server_thread) = test_server::connect_client(
        test_server::build_server().0.with_invalid_input_policy(InvalidInputPolicy::Strict),
    );
    client.send_line("  ");
    client.initialize();
    client.send_line("字".repeat(200));
    let error = server_thread.join().unwrap().unwrap_err().to_string();
    assert_eq!(error.matches('字').count(), 120);
}
