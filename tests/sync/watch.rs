//! `sync watch`.

use serde_json::Value;

use super::fixture::{BackgroundProcess, SyncFixture, wait_until};
use crate::support::Sandbox;
use crate::support::mock_forum::Fault;

fn spawn_watch(sandbox: &Sandbox, extra_arguments: &[&str]) -> BackgroundProcess {
    BackgroundProcess::start(
        sandbox
            .build_cli_command(&[&["sync", "watch", "--interval", "1"], extra_arguments].concat()),
    )
}

#[test]
fn backfills_follows_new_posts_and_reports_expired_session() {
    let fixture = SyncFixture::new_logged_in();
    fixture.run_for_report("sync full --catalog-only");
    let mut watch = spawn_watch(&fixture.sandbox, &["--json"]);
    let round: Value = serde_json::from_str(&watch.wait_for_line("\"job\"")).unwrap();
    assert_eq!(round["job"], "recent");
    let is_synced = || fixture.get_stored_posts() == fixture.get_forum_posts();
    wait_until("the older threads", is_synced);

    fixture.forum.inject_fault("/", 6, Fault::Status(502));
    fixture.forum.add_reply("Friends", 100, "新回复");
    wait_until("the reply", is_synced);

    fixture.forum.expire_sessions();
    watch.wait_for_line("session has expired");
    assert!(watch.child.try_wait().unwrap().is_none());
    #[cfg(unix)]
    assert_eq!(watch.send_interrupt(), Some(0));
}

#[test]
fn survives_network_failure_without_recording_round() {
    let sandbox = Sandbox::new();
    let mut watch = spawn_watch(&sandbox, &[]);
    watch.wait_for_line("could not be reached");
    watch.wait_for_line("could not be reached");
    assert!(watch.child.try_wait().unwrap().is_none());
    assert_eq!(super::fixture::load_coverage(&sandbox), Default::default());
}

#[test]
#[cfg(target_os = "linux")]
fn sends_next_request_only_after_backoff() {
    let fixture = SyncFixture::new_logged_in();
    fixture.forum.inject_fault("/section/", 1, Fault::Text("您的IP地址不允许访问".into()));
    let watch = spawn_watch(&fixture.sandbox, &[]);
    watch.wait_for_line("paused until");
    let request_count = fixture.forum.lock_state().log.len();
    // Sets the backoff to twice the interval instead of five minutes.
    crate::forum::rate_limit::edit_state(fixture.sandbox.home(), |state| {
        state["pause"]["seconds"] = 2.into();
    });
    wait_until("the next round", || fixture.forum.lock_state().log.len() > request_count);
    let log = &fixture.forum.lock_state().log;
    let gap = log[request_count].received_at - log[request_count - 1].received_at;
    assert!(gap.as_millis() >= 1990, "{gap:?}");
}
