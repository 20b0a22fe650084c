//! `sync public`, `sync query`, and `sync recent` as a guest.

use byr_mcp::model::AccessRestriction;
use serde_json::json;

use super::fixture::{SyncFixture, export_records, strip_timestamps};
use crate::support::mock_forum::Fault;

#[test]
fn public_sync_is_anonymous_and_idempotent() {
    let fixture = SyncFixture::new_logged_in();
    let report = fixture.run_for_report("sync public");
    assert_eq!((&report["new_posts"], &report["gaps"]), (&json!(3), &json!({})));
    assert!(fixture.forum.lock_state().log.iter().all(|request| !request.cookie.contains("alice")));
    assert_eq!(fixture.load_board_coverage("Friends").access, Some(AccessRestriction::NeedsLogin));
    assert!(fixture.load_coverage().is_public(&"Job".parse().unwrap()));
    assert_eq!(
        (fixture.load_board_coverage("Job").catalogued_at, fixture.load_coverage().recent_sync_at),
        (None, None)
    );

    let stored = || {
        strip_timestamps(export_records(&fixture.sandbox))
            .into_iter()
            .filter(|record| record["kind"] != "checkpoint")
    };
    let before = stored();
    assert_eq!(fixture.run_for_report("sync public")["updated_threads"], 0);
    assert!(stored().eq(before));
    fixture.run_for_report("sync full");
    assert_eq!(fixture.load_board_coverage("Friends").access, None);
    fixture.assert_synced();
}

#[test]
fn single_empty_feed_does_not_mark_board_private() {
    let fixture = SyncFixture::new_guest();
    fixture.forum.inject_fault("/rss/board-Job", 1, Fault::Text(String::new()));
    fixture.run_for_report("sync public");
    assert_eq!(fixture.load_board_coverage("Job").access, None);
}

#[test]
fn feed_overflow_records_gap_until_login() {
    let fixture = SyncFixture::new_guest().with_long_list();
    fixture.run_for_report("sync recent");
    (0..19).for_each(|_| _ = fixture.forum.create_thread("ML_DM", "新帖", "内容"));
    assert_eq!(fixture.run_for_report("sync recent")["new_posts"], 19);
    assert_eq!(fixture.load_board_coverage("ML_DM").gaps, []);

    (0..45).for_each(|_| _ = fixture.forum.create_thread("ML_DM", "新帖", "内容"));
    assert!(fixture.run_command("sync recent").expect_success().contains("ML_DM has a gap"));
    assert_eq!(fixture.load_board_coverage("ML_DM").gaps.len(), 1);
    assert!(
        fixture.run_for_report("search 新帖")["coverage"]
            .as_str()
            .unwrap()
            .contains("gaps on ML_DM")
    );

    let fixture = fixture.log_in();
    fixture.run_for_report("sync recent");
    assert_eq!(
        fixture.get_stored_posts().values().filter(|(.., text)| text == "内容").count(),
        19 + 45
    );
    assert_eq!(fixture.load_board_coverage("ML_DM").gaps, []);
}

#[test]
fn board_without_feed_fails_only_if_named() {
    let fixture = SyncFixture::new_guest();
    fixture.run_for_report("sync recent");
    assert!(fixture.load_coverage().recent_sync_at.is_some());
    assert!(
        fixture.run_command("sync recent --board Friends").expect_failure().contains("auth login")
    );
}

#[test]
fn query_fetches_all_floors_of_partial_hits() {
    let fixture = SyncFixture::new_guest();
    fixture.run_for_report("sync public");
    fixture.run_for_report("sync query 秋招面经怎么写 --limit 1");
    assert_eq!(fixture.get_stored_posts().len(), 23 + 2);
    fixture.forum.add_reply("Job", 100, "新回复");
    assert_eq!(fixture.run_for_report("sync query 秋招")["new_posts"], 1);
}

#[test]
fn guest_skips_boards_without_feed() {
    let fixture = SyncFixture::new_logged_in();
    fixture.run_for_report("sync full --catalog-only");
    let fixture =
        SyncFixture { sandbox: fixture.sandbox.with_env("BYR_SESSION_COOKIE", ""), ..fixture };
    for sync in ["sync query 周末爬山", "sync full --content-only"] {
        assert_eq!(fixture.collect_requests(sync, "/n/b/article/Friends"), [""; 0]);
    }
    assert_eq!(fixture.load_board_coverage("Friends").access, Some(AccessRestriction::NeedsLogin));
    assert_eq!(fixture.get_stored_posts().len(), 26);
}

#[test]
fn query_searches_titles_until_board_is_cataloged() {
    let fixture = SyncFixture::new_logged_in();
    assert!(!fixture.collect_requests("sync query 爬山 --board Friends", "/s/").is_empty());
    assert_eq!(fixture.get_stored_posts().len(), 2);
    assert_eq!(fixture.load_board_coverage("Friends").catalogued_at, None);
    fixture.run_for_report("sync full --catalog-only");
    assert_eq!(fixture.collect_requests("sync query 爬山 --board Friends", "/s/").len(), 0);
}

#[test]
fn query_finds_unseen_thread_on_predicted_board() {
    for (fixture, expected_target) in [
        (SyncFixture::new_logged_in(), "/s/article?b=Job&"),
        (SyncFixture::new_guest(), "/rss/board-Job"),
    ] {
        let targets = fixture.collect_requests("sync query 秋招 面经", "/");
        assert!(targets[0].starts_with(expected_target), "{targets:?}");
        assert!(fixture.get_stored_posts().contains_key(&("Job".to_owned(), 122)));
    }
}

#[test]
fn retries_empty_feed_on_next_sync() {
    let fixture = SyncFixture::new_guest();
    fixture.run_for_report("sync recent");
    fixture.forum.inject_fault("/rss/board-Job", 99, Fault::Text(String::new()));
    assert!(fixture.run_command("sync recent").expect_failure().contains("the feed of Job"));
    assert_eq!(fixture.load_board_coverage("Job").access, None);
    fixture.forum.clear_faults();
    fixture.forum.create_thread("Job", "新帖", "内容");
    assert_eq!(fixture.run_for_report("sync recent")["new_posts"], 1);
}

#[test]
fn feed_check_does_not_count_as_reply_coverage() {
    let fixture = SyncFixture::new_guest();
    let coverage = |fixture: &SyncFixture| {
        fixture.run_for_report("search 秋招 --board Job")["coverage"].to_string()
    };
    fixture.run_for_report("sync recent");
    assert!(coverage(&fixture).contains("but replies need a login"));
    let fixture = fixture.log_in();
    fixture.run_for_report("sync recent");
    assert!(coverage(&fixture).contains("New posts were checked"));
}

#[test]
fn query_detects_edit_on_any_page() {
    let fixture = SyncFixture::new_guest();
    fixture.run_for_report("sync public");
    fixture.run_for_report("sync query 秋招面经");
    fixture.forum.edit_thread("Job", 100, |thread| thread.posts[15].body = "改过了".into());
    fixture.run_for_report("sync query 秋招面经");
    assert_eq!(fixture.run_for_report("search 改过了 --exact")["hits"][0]["floor"], 15);
}
