//! `sync full`.

use std::time::Duration;

use byr_mcp::model::AccessRestriction;
use serde_json::json;

use super::fixture::{BackgroundProcess, SyncFixture, export_records, strip_timestamps};
use crate::support::Sandbox;
use crate::support::mock_forum::Fault;

#[test]
fn stores_posts_once_then_fetches_only_counts() {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    fixture.forum.edit_thread("ML_DM", 3, |thread| thread.sticky = true);
    let first = fixture.run_command("sync full");
    assert!(first.stderr.contains("requests and 0.0 hours"), "{first:?}");
    assert!(first.stderr.contains("mark the posts as read"));
    assert!(first.expect_success().contains("Refused by the forum: Advice."));
    fixture.assert_synced();

    let mut requests = fixture.forum.take_requests();
    let request_count = requests.len();
    requests.sort();
    requests.dedup();
    assert_eq!(requests.len(), request_count, "a page was requested twice");
    assert!(!requests.contains(&"/article/ML_DM/99?p=1".into()), "the feed had all of it");
    assert_eq!(fixture.load_board_coverage("Advice").access, Some(AccessRestriction::Refused));
    let board_coverage = fixture.load_board_coverage("ML_DM");
    assert!(board_coverage.catalogued_at.is_some() && board_coverage.checked_at.is_some());
    assert_eq!(
        (board_coverage.title.unwrap(), board_coverage.section.unwrap()),
        ("ML_DM版".into(), "校园".into())
    );

    let before = strip_timestamps(export_records(&fixture.sandbox));
    let rerun = fixture.collect_requests("sync full", "/");
    assert!(rerun.iter().all(|target| target.contains("section")), "{rerun:?}");
    assert_eq!(strip_timestamps(export_records(&fixture.sandbox)), before);
    let stored = serde_json::to_string(&before).unwrap();
    assert!(!crate::support::mock_forum::CANARIES.iter().any(|canary| stored.contains(canary)));
}

#[test]
fn skips_anonymous_board_unless_named() {
    let fixture = SyncFixture::new_logged_in();
    let board = fixture.forum.lock_state().boards.remove("Friends").unwrap();
    fixture.forum.lock_state().boards.insert("IWhisper".into(), board);
    for sync in ["sync full", "sync recent", "sync public"] {
        assert!(
            !fixture.collect_requests(sync, "/").iter().any(|target| target.contains("IWhisper"))
        );
    }
    fixture.run_for_report("sync full --board iwhisper");
    fixture.assert_synced();
}

#[test]
fn honors_limits_and_resumes() {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    let catalog_command = "sync full --catalog-only --max-pages-per-board 2";
    let collect_list_requests = |line| fixture.collect_requests(line, "/board/ML_DM");
    assert_eq!(collect_list_requests(catalog_command), ["/board/ML_DM?p=1", "/board/ML_DM?p=2"]);
    assert_eq!(fixture.load_board_coverage("ML_DM").catalogued_at, None);
    assert_eq!(collect_list_requests(catalog_command), ["/board/ML_DM?p=3", "/board/ML_DM?p=4"]);
    assert!(fixture.load_board_coverage("ML_DM").catalogued_at.is_some());
    assert!(fixture.get_stored_posts().is_empty());

    let line = "sync full --content-only --max-threads 1 --max-pages-per-thread 2";
    assert_eq!(
        fixture.collect_requests(line, "/"),
        ["/article/Job/100?p=1", "/article/Job/100?p=2"]
    );
    assert_eq!(fixture.run_for_report("sync full --content-only --since 2024")["threads_read"], 4);
    assert_eq!(fixture.get_stored_posts().len(), 28);
    fixture.run_for_report("sync full --content-only");
    fixture.assert_synced();
}

#[test]
fn since_limits_catalog_and_coverage() {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    assert_eq!(fixture.collect_requests("sync full --since 2024-01", "/board/ML_DM").len(), 1);
    assert_eq!(fixture.collect_requests("sync full --since 2024-01", "/board/").len(), 0);
    assert_eq!(fixture.load_board_coverage("ML_DM").catalogued_at, None);
    assert_eq!(fixture.get_stored_posts().len(), 28);
}

#[test]
fn handles_rows_shifting_during_listing() {
    for is_deletion in [true, false] {
        let fixture = SyncFixture::new_logged_in().with_long_list();
        let change = || match is_deletion {
            true => (60..63).for_each(|id| fixture.forum.delete_thread("ML_DM", id)),
            false => _ = fixture.forum.add_reply("ML_DM", 5, "顶上去"),
        };
        fixture.run_with_concurrent_change("/board/ML_DM?p=2", change, || {
            fixture.run_for_report("sync full")
        });
        fixture.assert_synced();
    }
}

#[test]
fn handles_rows_shifting_between_runs() {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    fixture.run_for_report("sync full --catalog-only --max-pages-per-board 3");
    (20..55).for_each(|id| fixture.forum.delete_thread("ML_DM", id));
    fixture.forum.add_reply("ML_DM", 2, "顶上去");
    fixture.run_for_report("sync full");
    fixture.assert_synced();
}

#[test]
fn reports_and_retries_failed_page() {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    fixture.forum.inject_fault("/board/ML_DM?p=2", 4, Fault::Status(500));
    fixture.forum.inject_fault("/article/Job/100?p=2", 4, Fault::Status(500));
    let failed = fixture.run_command("sync full");
    assert!(failed.stdout.contains("Skipped page 2 of board ML_DM"), "{failed:?}");
    assert!(failed.stdout.contains("Skipped https://bbs.byr.cn/article/Job/100"));
    assert!(failed.expect_failure().contains("skipped 2"));
    assert_eq!(fixture.get_stored_posts().len(), fixture.get_forum_posts().len() - 30 - 10);
    assert_eq!(fixture.load_board_coverage("ML_DM").catalogued_at, None);
    fixture.run_for_report("sync full");
    fixture.assert_synced();
}

#[test]
fn falls_back_to_mobile_only_after_repeated_failures() {
    let fixture = SyncFixture::new_logged_in();
    fixture.forum.inject_fault("/article/Job/100?p=2", 4, Fault::TruncatedBody);
    fixture.run_for_report("sync full");
    fixture.assert_synced();
    fixture.forum.add_reply("Job", 100, "新回复");
    fixture.forum.inject_fault("/article/", 99, Fault::Text("改版了".into()));
    assert_eq!(fixture.run_for_report("sync recent")["new_posts"], 1);
}

#[test]
fn expired_session_stops_crawl_without_overwriting() {
    let fixture = SyncFixture::new_logged_in();
    fixture.run_for_report("sync full --board Friends");
    let before = fixture.get_stored_posts();
    fixture.forum.add_reply("Friends", 100, "新回复");
    let sync = || fixture.run_command("sync full");
    let stopped = fixture.run_with_concurrent_change(
        "/board/Friends",
        || fixture.forum.expire_sessions(),
        sync,
    );
    assert!(stopped.expect_failure().contains("session has expired"));
    assert!(fixture.forum.take_requests().last().unwrap().starts_with("/board/Job"));
    assert_eq!(fixture.get_stored_posts(), before);
    assert_eq!(fixture.load_board_coverage("Job").access, None);
    let fixture = fixture.log_in();
    fixture.run_for_report("sync recent --board Friends");
    assert_eq!(fixture.get_stored_posts().len(), 3);
}

#[test]
fn resumes_after_random_kills() {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    fixture.add_old_thread("Friends", 300, 250);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..6 {
        let _killed = BackgroundProcess::start(
            fixture.sandbox.build_cli_command(&["sync", "full", "--delay", "0.02"]),
        );
        std::thread::sleep(Duration::from_millis(rng.u64(50..2600)));
    }
    fixture.run_for_report("sync full");
    fixture.assert_synced();
    let other = Sandbox::new().with_env("BYR_BASE_URL", &fixture.forum.url);
    let other = other.with_env("BYR_SESSION_COOKIE", fixture.forum.create_session_cookie());
    other.run_cli(&["sync", "full"]).expect_success();
    assert_eq!(
        strip_timestamps(export_records(&fixture.sandbox)),
        strip_timestamps(export_records(&other))
    );
}

#[cfg(unix)]
#[test]
fn sigint_saves_progress_and_concurrent_sync_is_rejected() {
    let fixture = SyncFixture::new_logged_in();
    fixture.forum.inject_fault("/article/Job/100?p=3", 1, Fault::Stall(Duration::from_mins(10)));
    let mut first = BackgroundProcess::start(fixture.sandbox.build_cli_command(&["sync", "full"]));
    fixture.wait_for_request("/article/Job/100?p=3");
    for second in ["sync full", "sync watch"] {
        let stderr = fixture.run_command(second).expect_failure();
        assert!(
            stderr.contains(&format!("`byr-mcp sync full` (process {}", first.child.id())),
            "{stderr}"
        );
    }
    assert_eq!(first.send_interrupt(), Some(1));
    first.wait_for_line("run the same command again");
    assert_eq!(fixture.collect_requests("sync full", "/board/"), [""; 0]);
    fixture.assert_synced();
}

#[test]
fn refused_board_fails_only_if_named() {
    let fixture = SyncFixture::new_logged_in();
    assert_eq!(
        fixture.run_for_report("sync full")["unreadable_boards"],
        json!({"Advice": "refused"})
    );
    for sync in ["full", "recent"] {
        let stderr = fixture.run_command(&format!("sync {sync} --board Advice")).expect_failure();
        assert!(stderr.contains("does not let this account read"), "{stderr}");
    }
}

#[test]
fn accepts_unknown_board_name() {
    let fixture = SyncFixture::new_logged_in();
    let board = fixture.forum.lock_state().boards.remove("Job").unwrap();
    fixture.forum.lock_state().boards.insert("Brandnew".into(), board);
    assert_eq!(fixture.run_for_report("sync full --board brandnew")["new_posts"], 24);
}

#[test]
fn reports_invalid_options_in_one_line() {
    let fixture = SyncFixture::new_logged_in();
    for (line, expected_error) in [
        ("sync full --catalog-only --content-only", "one or neither"),
        ("sync full --since 2024-13", "2024-13"),
        ("sync full --max-threads 0", "--max-threads"),
        ("sync full --board Jobb", "did you mean Job"),
        ("sync recent --board ,", "--board is empty"),
        ("sync watch --interval soon", "--interval 900"),
        ("sync query", "give a query"),
        ("sync query 实习 --limit 0", "from 1 to 100"),
    ] {
        let stderr = fixture.run_command(line).expect_failure();
        assert!(stderr.contains(expected_error) && stderr.lines().count() == 1, "{line}: {stderr}");
    }
    assert!(
        SyncFixture::new_guest().run_command("sync full").expect_failure().contains("auth login")
    );
}

#[test]
fn help_has_examples() {
    let syncs = ["history", "public", "query", "full", "recent", "watch"]
        .map(|subcommand| vec!["sync", subcommand]);
    for command in syncs.into_iter().chain([vec!["forget"]]) {
        let help = Sandbox::new().run_cli(&[&command[..], &["--help"]].concat()).expect_success();
        let examples = help.split_once("Examples:").unwrap().1;
        assert!(examples.contains(&format!("byr-mcp {}", command.join(" "))), "{help}");
    }
}

#[test]
fn failing_threads_do_not_starve_sync() {
    let fixture = SyncFixture::new_logged_in();
    for _ in 0..8 {
        let id = fixture.forum.create_thread("Friends", "总是出错", "正文");
        fixture.forum.add_reply("Friends", id, "回复");
        fixture.forum.inject_fault(&format!("/article/Friends/{id}?"), 999, Fault::Status(500));
    }
    for _ in 0..3 {
        // A successful `doctor --live` probe ends the backoff, as a login does.
        fixture.run_command("doctor --live");
        fixture.run_command("sync full");
    }
    assert!(fixture.run_command("sync full").expect_failure().contains("skipped 8 pages"));
    assert_eq!(fixture.get_stored_posts().len(), 23 + 1 + 2 + 2);
    fixture.forum.clear_faults();
    fixture.run_for_report("sync full");
    fixture.assert_synced();
}
