//! Which failures concern the whole forum, and which only one page.

use std::assert_matches;
use std::time::Duration;

use byr_mcp::forum::Error;
use serde_json::json;

use super::rate_limit::{edit_state, offset_now_by_hours, wait_for_request};
use super::*;
use crate::support::Sandbox;
use crate::support::mock_forum::Fault;

/// With this delay, a call's retries take over a second, which is what opens the breaker.
const DELAY: Duration = Duration::from_millis(170);

fn create_client(
    mock: &MockForum,
    home: &TempDir,
    delay: Duration,
    timeout: Duration,
) -> ForumClient {
    crate::support::mock_forum::create_client(
        &mock.url,
        home.path(),
        Some(mock.create_session_cookie()),
        delay,
        timeout,
    )
}

fn fetch_list(forum: &ForumClient, name: &str) -> Result<()> {
    forum.fetch_board_page(create_agent_context().with_fail_fast(), &parse_board(name), 1).map(drop)
}

#[test]
fn timeout_fails_queued_and_later_calls_until_the_breaker_expires() {
    let (mock, forum, home) = create_logged_in_client();
    fetch_list(&forum, "Job").unwrap();
    mock.take_requests();
    mock.inject_fault("/board/", 1, Fault::Stall(Duration::from_secs(20)));
    let first_client = create_client(&mock, &home, Duration::ZERO, Duration::from_millis(500));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            assert_matches!(fetch_list(&first_client, "Job"), Err(Error::Unavailable(_)))
        });
        wait_for_request(&mock, "/board/");
        assert_matches!(fetch_list(&forum, "ML_DM"), Err(Error::Outage { .. }));
    });
    assert_matches!(fetch_list(&forum, "Job"), Err(Error::Outage { .. }));
    assert_eq!(mock.take_requests().len(), 1);

    edit_state(home.path(), |state| state["outage"]["detected_at"] = offset_now_by_hours(-1));
    fetch_list(&forum, "Job").unwrap();
}

#[test]
fn single_failing_page_is_not_an_outage() {
    let (mock, _, home) = create_logged_in_client();
    let forum = create_client(&mock, &home, DELAY, Duration::from_secs(20));
    mock.inject_fault("/board/Job", 99, Fault::Status(500));
    assert_matches!(fetch_list(&forum, "Job"), Err(Error::Unavailable(_)));
    fetch_list(&forum, "ML_DM").unwrap();
}

#[test]
fn stored_copy_is_returned_without_a_request_until_the_forum_responds() {
    let mock = MockForum::start();
    let sandbox = (Sandbox::new().with_env("BYR_BASE_URL", &mock.url))
        .with_env("BYR_SESSION_COOKIE", mock.create_session_cookie())
        .with_env("BYR_DELAY", DELAY.as_secs_f64());
    let mut client = sandbox.start_server(&[]);
    let mut get_thread =
        || client.call_tool("get_thread", json!({"board": "Job", "thread_id": 200}));
    assert_eq!(get_thread()["source"], "forum");
    mock.inject_fault("/", 99, Fault::Status(503));
    assert_eq!(get_thread()["source"], "local");

    mock.take_requests();
    let result = get_thread();
    assert_eq!(result["source"], "local");
    assert!(result["notes"].to_string().contains("status 503"), "{result}");
    assert!(sandbox.run_cli(&["read", "Job", "200"]).expect_success().contains("实习生招聘"));
    assert!(mock.take_requests().is_empty());

    mock.clear_faults();
    sandbox.run_cli(&["auth", "status"]).expect_success();
    assert_eq!(get_thread()["source"], "forum");
}

#[test]
fn empty_404_fails_only_that_thread() {
    let mock = MockForum::start();
    mock.inject_fault("/n/b/article/Job/200", 1, Fault::Status(404));
    let sandbox = Sandbox::new().with_env("BYR_BASE_URL", &mock.url);
    sandbox.run_cli(&["sync", "public"]).expect_success();
    let sync_board = || sandbox.run_cli(&["sync", "full", "--content-only"]);
    let output = sync_board();
    assert!(format!("{output:?}").contains("404"), "{output:?}");
    let export = sandbox.run_cli(&["export"]).expect_success();
    assert!(export.contains("第22楼") && !export.contains("refused"), "{export}");
    assert!(!export.contains("\"deleted\""), "{export}");

    mock.take_requests();
    sync_board().expect_success();
    assert!(mock.take_requests().iter().any(|target| target.starts_with("/n/b/article/Job/200")));
}
