//! Reads concurrent with other calls and processes.

use std::time::{Duration, Instant};

use byr_mcp::store::Store;
use byr_mcp::util::cancellation::CancellationToken;

use super::*;
use crate::support::mock_forum::Fault;

fn wait_for_request(forum: &MockForum) {
    crate::support::wait_until("a request", || !forum.take_requests().is_empty());
}

#[test]
fn stalled_fetch_blocks_neither_search_nor_exit() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    let mut client = sandbox.start_server(&[]);
    client.call_tool("get_thread", json!({"board": "Job", "thread_id": 200}));
    forum.take_requests();
    forum.inject_fault("/article", 1, Fault::Stall(Duration::from_mins(10)));
    client.send_call("get_thread", json!({"board": "Job", "thread_id": 100}));
    wait_for_request(&forum);
    let started_at = Instant::now();
    assert_eq!(
        client.call_tool("search_posts", json!({"query": "实习"}))["hits"][0]["thread_id"],
        200
    );
    client.wait_for_exit().expect_success();
    assert_eq!(sandbox.run_cli(&["read", "Job", "100", "--json"]).expect_json()["source"], "forum");
    assert!(started_at.elapsed() < Duration::from_secs(15), "the time-out is 20 seconds");
}

#[test]
fn gather_queues_behind_network_calls_only_if_it_needs_a_request() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    import_lines(&sandbox, &build_import_lines(7, "xylophone", &["partial thread"]));
    let mut client = sandbox.start_server(&[]);
    client.call_tool("get_thread", json!({"board": "Job", "thread_id": 200}));
    // Its title searches are remembered, so asking again needs no request.
    client.call_tool("gather_posts", json!({"query": "实习"}));
    forum.take_requests();
    forum.inject_fault("/article", 1, Fault::Stall(Duration::from_mins(10)));
    let arguments = json!({"board": "Job", "thread_id": 100});
    let stalled = Vec::from_iter((0..9).map(|_| client.send_call("get_thread", arguments.clone())));
    wait_for_request(&forum);
    let queued = client.send_call("gather_posts", json!({"query": "xylophone"}));
    let local = client.send_call("gather_posts", json!({"query": "实习"}));
    let first_response = client.wait_for_message(|message| message.get("id").is_some());
    assert_eq!(first_response["id"], local);
    assert_eq!(first_response["result"]["structuredContent"]["threads"][0]["thread_id"], 200);
    stalled.into_iter().for_each(|call| client.cancel_request(call));
    assert_eq!(client.wait_for_response(queued)["result"]["isError"], false);
    assert!(forum.take_requests().iter().any(|target| target.contains("/Job/7")));
}

#[test]
fn answers_piped_calls_despite_crawl_delay() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum).with_env("BYR_DELAY", "1.2");
    let mut client = sandbox.start_server(&[]);
    let call = client.send_call("get_thread", json!({"board": "Job", "thread_id": 200}));
    client.close_input();
    assert_eq!(client.wait_for_response(call)["result"]["structuredContent"]["source"], "forum");
}

#[test]
fn cancellation_stops_requests() {
    let forum = MockForum::start();
    (0..60).for_each(|_| _ = forum.add_reply("Job", 100, "再来一帖"));
    let sandbox = create_logged_in_sandbox(&forum).with_env("BYR_DELAY", "0.5");
    let mut client = sandbox.start_server(&[]);
    let call =
        client.send_call("get_thread", json!({"board": "Job", "thread_id": 100, "only_op": true}));
    wait_for_request(&forum);
    client.cancel_request(call);
    // Requests are served in order, so a call that kept running would alternate with these.
    for _ in 0..3 {
        client.call_tool("get_thread", json!({"board": "Job", "thread_id": 200}));
    }
    let requests = forum.take_requests();
    assert!(requests.iter().filter(|target| target.contains("/100")).count() <= 1, "{requests:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn connects_to_unresponsive_keyring_once() {
    let forum = MockForum::start();
    let sandbox = create_guest_sandbox(&forum);
    let path = sandbox.home().join("silent-bus");
    let bus = std::os::unix::net::UnixListener::bind(&path).unwrap();
    let sandbox =
        sandbox.with_env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", path.display()));
    let (mut client, thread) =
        (sandbox.start_server(&[]), json!({"board": "Job", "thread_id": 100}));
    let mut call = client.send_call("get_thread", thread.clone());
    let _connection = bus.accept().unwrap();
    for _ in 0..3 {
        client.cancel_request(call);
        call = client.send_call("get_thread", thread.clone());
        client.call_tool("get_index_status", json!({}));
    }
    client.cancel_request(call);
    client.wait_for_exit().expect_success();
    bus.set_nonblocking(true).unwrap();
    assert!(bus.accept().is_err());
}

#[test]
fn spools_thread_during_concurrent_write() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    let store = Store::new(&sandbox.data_directory());
    let transaction = store.begin_transaction(&CancellationToken::default()).unwrap();
    let (mut first_client, mut second_client) =
        (sandbox.start_server(&[]), sandbox.start_server(&[]));
    let responses = follow_pagination(&mut first_client, json!({"board": "Job", "thread_id": 100}));
    assert_eq!(join_post_texts(&responses).len(), 23);
    assert_contains(&responses[0]["notes"], "has finished writing");
    transaction.commit().unwrap();
    assert_eq!(
        second_client.call_tool("search_posts", json!({"query": "面经"}))["hits"][0]["body"],
        "complete"
    );
}

#[test]
fn returns_thread_when_store_fails() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    std::fs::create_dir_all(sandbox.data_directory().join("lease.lock")).unwrap();
    let result = sandbox.run_cli(&["read", "Job", "100", "--json"]).expect_json();
    assert_eq!(collect_floors(&result).len(), 10);
    assert_contains(&result["notes"], "is not stored");
}

#[test]
fn servers_share_relogin_after_rotation() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    let mut servers = [sandbox.start_server(&[]), sandbox.start_server(&[])];
    for _ in 0..2 {
        for server in &mut servers {
            let result =
                server.call_tool("get_thread", json!({"board": "Friends", "thread_id": 100}));
            assert_eq!(result["source"], "forum");
        }
        forum.rotate_session_keys();
    }
    assert_eq!(forum.lock_state().relogin_count, 1);
}
