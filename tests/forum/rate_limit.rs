//! Rate limiting, backoff, retries and cookies. Separate `ForumClient` values share only files,
//! like processes.

use std::assert_matches;
use std::path::Path;
use std::thread::scope;
use std::time::Duration;

use byr_mcp::forum::{BackoffReason, Error};
use byr_mcp::model::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::support::mock_forum::Fault;

const TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) fn edit_state(home: &Path, edit: impl FnOnce(&mut Value)) {
    let mut directories = std::fs::read_dir(home.join(".local/state/byr-mcp")).unwrap();
    let path = directories.next().unwrap().unwrap().path().join("state.json");
    let mut state = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    edit(&mut state);
    std::fs::write(path, state.to_string()).unwrap();
}

pub(crate) fn offset_now_by_hours(hours: i64) -> Value {
    json!(Timestamp::from_millis(Timestamp::now().millis() + hours * 3_600_000))
}

pub(crate) fn wait_for_request(mock: &MockForum, prefix: &str) {
    crate::support::wait_until(prefix, || {
        mock.lock_state().log.iter().any(|request| request.target.starts_with(prefix))
    });
}

#[test]
fn agent_has_priority_under_shared_rate_limit() {
    let (mock, _, home) = create_logged_in_client();
    let delay = Duration::from_millis(150);
    let client =
        || crate::support::mock_forum::create_client(&mock.url, home.path(), None, delay, TIMEOUT);
    let (sync, server, stop) = (client(), client(), CancellationToken::default());
    scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                while sync
                    .fetch_feed(RequestContext::for_background(&stop), &parse_board("Job"), None)
                    .is_ok()
                {}
            });
        }
        wait_for_request(&mock, "/rss/board");
        let before = mock.lock_state().log.len();
        let result = server.fetch_top_ten(create_agent_context());
        stop.cancel();
        result.unwrap();
        let log = mock.lock_state().log.clone();
        assert!(
            log.iter().position(|request| request.target == "/rss/topten").unwrap() <= before + 2
        );
        assert!(log.windows(2).all(|pair| pair[1].received_at - pair[0].received_at >= delay));
        assert_eq!(log.iter().filter(|request| request.target == "/robots.txt").count(), 1);
    });
}

#[test]
fn cancels_stalled_call_and_reports_lock_owner() {
    let (mock, forum, home) = create_logged_in_client();
    mock.inject_fault("/board/", 1, Fault::Stall(TIMEOUT));
    let short_timeout_client = crate::support::mock_forum::create_client(
        &mock.url,
        home.path(),
        None,
        Duration::ZERO,
        TIMEOUT / 100,
    );
    let cancel = CancellationToken::default();
    scope(|threads| {
        let stalled = threads.spawn(|| {
            forum.fetch_board_page(RequestContext::for_background(&cancel), &parse_board("Job"), 1)
        });
        wait_for_request(&mock, "/board/");
        let message =
            short_timeout_client.fetch_top_ten(create_agent_context()).unwrap_err().to_string();
        cancel.cancel();
        assert!(message.contains(&format!("process {} (a sync)", std::process::id())), "{message}");
        assert_eq!(stalled.join().unwrap(), Err(Error::Cancelled));
    });
    assert_eq!(mock.take_requests().len(), 1);
    forum.fetch_top_ten(create_agent_context()).unwrap();
}

#[test]
fn rotation_causes_one_relogin() {
    let (mock, _, home) = create_logged_in_client();
    let cookie = mock.create_session_cookie();
    for rotations in 1..=2 {
        mock.rotate_session_keys();
        scope(|threads| {
            for _ in 0..4 {
                let forum = mock.create_client(home.path(), Some(cookie.clone()));
                threads.spawn(move || fetch_page(&forum, "Job", 100, 1).unwrap());
            }
        });
        assert_eq!(mock.lock_state().relogin_count, rotations);
    }
    edit_state(home.path(), |state| assert!(!state.to_string().contains("MockSecret")));
}

#[test]
fn rate_limit_opens_shared_circuit_breaker() {
    let (mock, forum, home) = create_logged_in_client();
    let other = mock.create_client(home.path(), None);
    mock.inject_fault("/article/", 1, Fault::Text("您的IP地址不允许访问".into()));
    let Err(Error::BackoffActive(backoff)) = fetch_page(&forum, "Job", 100, 1) else { panic!() };
    assert_eq!((backoff.reason, backoff.seconds), (BackoffReason::Banned, 300));
    assert_eq!(other.fetch_top_ten(create_agent_context()), Err(Error::BackoffActive(backoff)));
    assert_eq!(mock.take_requests().len(), 1);

    edit_state(home.path(), |state| state["pause"]["since"] = offset_now_by_hours(-1));
    mock.inject_fault("/rss/", 1, Fault::Status(500));
    assert_matches!(other.fetch_top_ten(create_agent_context()), Err(Error::BackoffActive(backoff)) if backoff.seconds == 600);
    assert_eq!(mock.take_requests().len(), 1);

    edit_state(home.path(), |state| state["pause"]["since"] = offset_now_by_hours(-1));
    other.fetch_top_ten(create_agent_context()).unwrap();
    edit_state(home.path(), |state| assert_eq!(state["pause"], Value::Null));
}

#[test]
fn login_rate_limit_pauses_only_that_account() {
    let (mock, forum, home) = create_logged_in_client();
    let same_account = mock.create_client(home.path(), Some(mock.create_session_cookie()));
    let other_account = mock.create_client(
        home.path(),
        Some(mock.create_session_cookie().replace(crate::support::mock_forum::USER, "carol")),
    );
    let guest = mock.create_client(home.path(), None);
    mock.inject_fault("/article/Job", 2, Fault::Text("请勿频繁登录".into()));
    let Err(Error::BackoffActive(backoff)) = fetch_page(&forum, "Job", 100, 1) else { panic!() };
    assert_eq!((backoff.reason, backoff.seconds), (BackoffReason::RateLimited, 300));

    forum.fetch_top_ten(create_agent_context()).unwrap();
    fetch_page(&guest, "Job", 100, 1).unwrap();
    fetch_page(&other_account, "ML_DM", 100, 1).unwrap();
    assert!(
        guest
            .probe_endpoints(&NEVER_CANCELLED)
            .unwrap()
            .iter()
            .all(|check| check.status != CheckStatus::Failed)
    );
    assert_eq!(
        (
            guest.get_active_backoff(),
            other_account.get_active_backoff(),
            forum.get_active_backoff()
        ),
        (None, None, Some(backoff))
    );
    mock.take_requests();
    assert_eq!(fetch_page(&same_account, "Job", 100, 1), Err(Error::BackoffActive(backoff)));
    assert!(mock.take_requests().is_empty());

    let expire_pause = || {
        edit_state(home.path(), |state| {
            state["account_pauses"][0]["since"] = offset_now_by_hours(-1)
        })
    };
    expire_pause();
    assert_matches!(fetch_page(&forum, "Job", 100, 1), Err(Error::BackoffActive(backoff)) if backoff.seconds == 600);
    expire_pause();
    fetch_page(&forum, "Job", 100, 1).unwrap();
    edit_state(home.path(), |state| assert_eq!(state["account_pauses"], json!([])));
}

#[test]
fn format_1_state_file_is_read() {
    let (mock, forum, home) = create_logged_in_client();
    forum.fetch_top_ten(create_agent_context()).unwrap();
    edit_state(home.path(), |state| {
        *state = json!({
            "started": offset_now_by_hours(0), "holder": {"pid": 1, "priority": "Agent"},
            "rest": {"secs": 0, "nanos": 0}, "failures": 0, "logins": 7,
            "pause": {"reason": "too_often", "since": offset_now_by_hours(0), "seconds": 600},
            "rotated": [{"session": 1, "key": "2", "number": "3"}],
        });
    });
    mock.take_requests();
    assert_matches!(fetch_page(&forum, "Job", 100, 1), Err(Error::BackoffActive(backoff)) if backoff.seconds == 600);
    assert!(mock.take_requests().is_empty());
    forum.clear_backoff().unwrap();
    edit_state(home.path(), |state| assert_eq!(state["rotated"][0]["key"], "2"));
}

/// On Windows a locked file cannot be read, so the lock must be on another file.
#[test]
fn pause_is_readable_while_the_state_is_locked() {
    let (mock, forum, home) = create_logged_in_client();
    mock.inject_fault("/rss/", 1, Fault::RateLimited(3600));
    forum.fetch_top_ten(create_agent_context()).unwrap_err();
    let mut directories = std::fs::read_dir(home.path().join(".local/state/byr-mcp")).unwrap();
    let lock_path = directories.next().unwrap().unwrap().path().join("state.lock");
    let lock_file = std::fs::File::open(lock_path).unwrap();
    lock_file.lock().unwrap();
    assert_eq!(forum.get_active_backoff().unwrap().seconds, 3600);
}

#[test]
fn robots_redirects_are_followed_on_the_same_origin() {
    let (mock, forum, home) = create_logged_in_client();
    mock.inject_fault("/robots.txt", 1, Fault::Redirect("/moved/0".into()));
    for hop in 0..4 {
        mock.inject_fault(
            &format!("/moved/{hop}"),
            1,
            Fault::Redirect(format!("/moved/{}", hop + 1)),
        );
    }
    mock.inject_fault("/moved/4", 1, Fault::Text("User-agent: *\nDisallow: /".into()));
    for client in [forum, mock.create_client(home.path(), None)] {
        assert_matches!(client.fetch_top_ten(create_agent_context()), Err(Error::Disallowed(_)));
    }
    assert_eq!(mock.take_requests(), Vec::from_iter((0..5).map(|hop| format!("/moved/{hop}"))));
}

#[test]
fn robots_redirect_that_cannot_be_followed_counts_as_no_file() {
    let other_origin = MockForum::start();
    for location in [&other_origin.url, "/att/Job/1/2", "/robots.txt"] {
        let (mock, forum, _home) = create_logged_in_client();
        mock.inject_fault("/robots.txt", 99, Fault::Redirect(location.into()));
        forum.fetch_top_ten(create_agent_context()).unwrap();
        assert_eq!(mock.take_requests(), ["/rss/topten"]);
    }
    assert!(other_origin.lock_state().log.is_empty());
}

#[test]
fn tolerates_clock_rollback() {
    let (mock, _, home) = create_logged_in_client();
    let forum = crate::support::mock_forum::create_client(
        &mock.url,
        home.path(),
        None,
        Duration::from_millis(10),
        TIMEOUT,
    );
    forum.fetch_top_ten(create_agent_context()).unwrap();
    edit_state(home.path(), |state| state["started"] = offset_now_by_hours(9));
    forum.fetch_top_ten(create_agent_context()).unwrap();
}

#[test]
fn retries_until_circuit_breaker_opens() {
    let (mock, forum, _home) = create_logged_in_client();
    for fault in [
        Fault::Status(502),
        Fault::TruncatedBody,
        Fault::Text(String::new()),
        Fault::RateLimited(1),
    ] {
        mock.inject_fault("/article/", 1, fault);
        assert_eq!(fetch_page(&forum, "Job", 100, 1).unwrap().update.thread.posts.len(), 10);
    }
    let log = std::mem::take(&mut mock.lock_state().log);
    assert!(log[8].received_at - log[7].received_at >= Duration::from_secs(1));

    mock.inject_fault("/", 99, Fault::Status(500));
    while let Err(Error::Unavailable(_)) = forum.fetch_top_ten(create_agent_context()) {}
    assert_eq!(forum.get_active_backoff().unwrap().reason, BackoffReason::Failures);
    assert_eq!(mock.take_requests().len(), 20);

    forum.clear_backoff().unwrap();
    mock.clear_faults();
    mock.inject_fault("/", 1, Fault::RateLimited(3600));
    assert_matches!(forum.fetch_top_ten(create_agent_context()), Err(Error::BackoffActive(backoff)) if backoff.seconds == 3600);
}

#[test]
fn applies_robots_and_origin_checks_to_redirects() {
    let (mock, forum, _home) = create_logged_in_client();
    let other_origin = MockForum::start();
    mock.lock_state().robots = "User-agent: *\nDisallow: /board/".into();
    assert_matches!(
        forum.fetch_board_page(create_agent_context(), &parse_board("Job"), 1),
        Err(Error::Disallowed(_))
    );
    assert!(mock.take_requests().is_empty());

    let search = |location: &str, times| {
        mock.clear_faults();
        mock.inject_fault("/s/", times, Fault::Redirect(location.into()));
        forum.search_titles(create_agent_context(), &parse_board("Job"), ("实习", None), 1)
    };
    assert_eq!(search("/s/article?b=ML_DM", 1).unwrap().rows.len(), 1);
    assert_matches!(search("/att/Job/1/2", 1), Err(Error::Disallowed(_)));
    assert_matches!(search("/s/article", 99), Err(Error::Parse(_)));
    assert_matches!(search(&other_origin.url, 99), Err(Error::Parse(_)));
    assert!(other_origin.lock_state().log.is_empty());
}

#[test]
fn rejects_oversized_response() {
    let (mock, forum, _home) = create_logged_in_client();
    mock.inject_fault("/rss/", 2, Fault::Text("a".repeat(5 << 20)));
    let error = forum.fetch_feed(create_agent_context(), &parse_board("Job"), None).unwrap_err();
    assert!(error.to_string().contains("larger than 4 MiB"));
}
