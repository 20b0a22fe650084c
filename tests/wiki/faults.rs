use serde_json::json;

use super::fake::ScriptStep::OpenThread;
use super::fake::*;
use super::{assert_contains_all, build_question, connect_client};

#[test]
fn dropped_response_posts_one_message() {
    let fake = FakeDiscord::new();
    let mut losses = 0..2;
    fake.set_fault_injector(move |request| {
        (request.line.starts_with("POST") && losses.next().is_some()).then_some(Fault::DropResponse)
    });
    let mut client = connect_client(&fake);
    assert_eq!(client.call_tool("wiki_ask", build_question())["answer"], "Use the script.");
    assert_eq!(
        (fake.get_request_times("POST").len(), fake.lock_state().get_courier_messages().len()),
        (3, 1)
    );
    client.call_tool("wiki_ask", build_question());
    assert_eq!(fake.lock_state().get_courier_messages().len(), 2);
}

#[test]
fn does_not_retry_post_after_nonce_expiry() {
    let fake = FakeDiscord::new();
    let mut faults =
        [Fault::DropResponse, Fault::ReplaceResponse(Response::from_rate_limit(150.0, false))]
            .into_iter();
    fake.set_fault_injector(move |request| {
        request.line.starts_with("POST").then(|| faults.next())?
    });
    assert_contains_all(
        connect_client(&fake).call_tool_expecting_error("wiki_ask", build_question()),
        &["may have been posted"],
    );
    assert_eq!(fake.get_request_times("POST").len(), 2);
}

#[test]
fn retries_server_errors_three_times() {
    let fake = FakeDiscord::new();
    fake.inject_response("active", 0.0, 99, Response::from_error(502, 0, "Bad Gateway"));
    assert_contains_all(
        connect_client(&fake).call_tool_expecting_error("wiki_threads", json!({})),
        &["502", "try again"],
    );
    assert_eq!(fake.get_request_times("active"), [0.0, 0.5, 1.5, 3.5]);
}

#[test]
fn does_not_retry_client_errors_or_redirects() {
    let other_origin = FakeDiscord::new();
    for (response, hint) in [
        (Response::from_error(401, 0, "401: Unauthorized"), "PYTHIA_COURIER_TOKEN"),
        (Response::from_error(403, 50013, "Missing Permissions"), "wiki_status"),
        (Response::from_error(400, 200000, "Blocked by AutoMod"), "reword"),
        (
            Response::from_json(307, json!({})).with_header("Location", &other_origin.url),
            "redirect",
        ),
    ] {
        let fake = FakeDiscord::new();
        fake.inject_response("POST", 0.0, 99, response);
        assert_contains_all(
            connect_client(&fake).call_tool_expecting_error("wiki_ask", build_question()),
            &[hint],
        );
        assert_eq!(fake.get_request_times("POST").len(), 1);
    }
    assert!(other_origin.get_request_times("").is_empty());
}

#[test]
fn rate_limit_wait_does_not_count_toward_silence_timeout() {
    let fake = FakeDiscord::with_oracle([
        (0.0, OpenThread),
        (0.0, build_oracle_post("One.")),
        (25.0, build_oracle_post("Two.")),
    ]);
    fake.inject_response("?after", 4.0, 1, Response::from_rate_limit(22.5, false));
    assert_eq!(
        connect_client(&fake).call_tool("wiki_ask", build_question())["answer"],
        "One.\n\nTwo."
    );
    assert_eq!(fake.get_request_times("?after")[..4], [0.0, 2.0, 4.0, 26.5]);
}

#[test]
fn non_json_429_uses_retry_after_header() {
    let fake = FakeDiscord::new();
    let page = Response { status: 429, headers: Vec::new(), body: "<html>".into() };
    fake.inject_response("active", 0.0, 1, page.with_header("Retry-After", 7));
    connect_client(&fake).call_tool("wiki_threads", json!({}));
    assert_eq!(fake.get_request_times("active"), [0.0, 7.0]);
}

#[test]
fn fails_fast_when_retry_after_exceeds_deadline() {
    let fake = FakeDiscord::new();
    fake.inject_response("?after", 2.0, 1, Response::from_rate_limit(600.0, true));
    let mut client = connect_client(&fake);
    let answer = client.call_tool("wiki_ask", build_question());
    assert_eq!(
        (&answer["answer"], &answer["complete"]),
        (&json!("Use the script."), &json!(false))
    );
    assert_eq!(fake.clock.get_elapsed_seconds(), 2.0);
    // The limit was global, so no other route is tried either.
    assert_contains_all(client.call_tool_expecting_error("wiki_threads", json!({})), &["600.0 s"]);
    assert!(fake.get_request_times("active").is_empty());
}

#[test]
fn waits_for_exhausted_bucket_per_channel() {
    let fake = FakeDiscord::new();
    fake.set_fault_injector(|request| {
        let headers = [
            ("X-RateLimit-Bucket", "shared"),
            ("X-RateLimit-Remaining", "0"),
            ("X-RateLimit-Reset-After", "4.25"),
        ];
        let headers = headers.map(|(name, value)| (name, value.to_owned()));
        request.line.contains("/messages").then(|| Fault::Headers(headers.into()))
    });
    let mut client = connect_client(&fake);
    client.call_tool("wiki_ask", build_question());
    let polls = fake.get_request_times("?after");
    assert_eq!(polls[..3], [0.0, 4.25, 8.5]);
    let start = fake.clock.get_elapsed_seconds();
    client.call_tool("wiki_ask", build_question());
    assert_eq!(fake.get_request_times("channels/200/messages")[2..], [start, start + 4.25]);
}

#[test]
fn error_after_post_includes_thread_id() {
    let fake = FakeDiscord::new();
    fake.inject_response("?after", 0.0, 99, Response::from_error(403, 50001, "Missing Access"));
    let error = connect_client(&fake).call_tool_expecting_error("wiki_ask", build_question());
    assert_contains_all(error, &["was posted", "Missing Access", "wiki_read_thread"]);
    assert_eq!(fake.get_request_times("?after").len(), 1);
}
