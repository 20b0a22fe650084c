//! Call queues and back-pressure.

use std::io::{self, BufRead, BufReader, Write, pipe};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use byr_mcp::mcp::runtime::{McpServer, NoArguments, Tool, ToolContext};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::test_server;

#[test]
fn queued_network_calls_neither_run_nor_delay_local_calls() {
    let (server, stops) = test_server::build_server();
    let mut client = test_server::connect_client(server.limit_network_calls(2)).0;
    client.initialize();
    let ids: Vec<_> = (0..300).map(|_| client.send_call("stall", json!({}))).collect();
    assert_eq!(client.call_tool("echo", json!({"id": 1})), json!({"id": 1}));
    client.cancel_request(ids[2]);
    client.cancel_request(ids[0]);
    // A call reports progress when it starts.
    client.wait_for_message(|message| message["params"]["progressToken"] == ids[3]);
    client.close_input();
    assert!(stops.try_iter().count() <= 3);
}

#[test]
fn a_full_network_queue_rejects_only_network_calls() {
    let mut client =
        test_server::connect_client(test_server::build_server().0.limit_network_calls(1)).0;
    client.initialize();
    (0..4096).for_each(|_| _ = client.send_call("stall", json!({})));
    assert!(client.call_tool_expecting_error("stall", json!({})).contains("4096 network calls"));
    assert_eq!(client.call_tool("echo", json!({})), json!({}));
}

#[derive(Serialize, JsonSchema)]
struct LargeResult {
    text: String,
}

#[test]
fn unread_output_stops_calls_and_input_until_it_is_read() {
    const REQUEST_COUNT: usize = 800;
    let [started_count, sent_count] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let counter = started_count.clone();
    let run = move |_: NoArguments, _: &ToolContext| {
        // The first results are enough to fill the pipe.
        let length = if counter.fetch_add(1, Ordering::Relaxed) < 50 { 100_000 } else { 1 };
        Ok(LargeResult { text: "x".repeat(length) })
    };
    let server =
        McpServer::new("test", "").with_tool(Tool::new("large", "Large", "Returns text.", run));
    let ((input, mut to_server), (from_server, output)) = (pipe().unwrap(), pipe().unwrap());
    thread::spawn(move || server.serve_streams(BufReader::new(input), output));
    let counter = sent_count.clone();
    thread::spawn(move || -> io::Result<()> {
        let params =
            json!({"name": "large", "_meta": crate::support::client::build_request_meta()});
        let padding = " ".repeat(64 << 10);
        for id in 0..REQUEST_COUNT {
            let fields = format!(r#""id":{id},"method":"tools/call","params":{params}"#);
            writeln!(to_server, r#"{{"jsonrpc":"2.0",{padding}{fields}}}"#)?;
            counter.fetch_add(1, Ordering::Relaxed);
        }
        Ok(())
    });

    // A slow machine can only lower the counts.
    let mut previous_count = 0;
    while previous_count == 0 || previous_count != sent_count.load(Ordering::Relaxed) {
        previous_count = sent_count.load(Ordering::Relaxed);
        thread::sleep(Duration::from_millis(200));
    }
    assert!(previous_count < 600, "{previous_count} requests were read");
    assert!(started_count.load(Ordering::Relaxed) < 50, "{started_count:?} calls started");
    assert_eq!(BufReader::new(from_server).lines().count(), REQUEST_COUNT);
}
