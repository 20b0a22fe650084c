//! `sync recent` with a login.

use byr_mcp::model::Timestamp;
use serde_json::json;

use super::fixture::{SyncFixture, assert_same_posts, export_records};
use crate::support::mock_forum::Fault;

fn create_synced_fixture() -> SyncFixture {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    fixture.run_for_report("sync full");
    fixture
}

#[test]
fn idle_round_fetches_no_thread_and_reply_costs_three_requests() {
    let fixture = create_synced_fixture();
    assert_eq!(fixture.load_coverage().recent_sync_at, None);
    let started_at = Timestamp::now();
    assert_eq!(fixture.collect_requests("sync recent", "/article/"), [""; 0]);
    assert!(fixture.load_coverage().recent_sync_at >= Some(started_at));
    assert!(fixture.load_board_coverage("Job").checked_at >= Some(started_at));
    assert_eq!(fixture.run_for_report("sync recent")["updated_threads"], 0);

    fixture.forum.add_reply("Job", 100, "新回复");
    let mut requests = fixture.collect_requests("sync recent", "/");
    requests.retain(|target| target.contains("Job"));
    assert_eq!(requests, ["/board/Job?p=1", "/article/Job/100?p=1", "/article/Job/100?p=3"]);
    fixture.assert_synced();
}

#[test]
fn lists_all_boards_after_one_day() {
    let fixture = create_synced_fixture();
    let yesterday = json!(Timestamp::from_millis(Timestamp::now().millis() - 86_400_000));
    fixture.modify_store(|transaction| {
        let listings = transaction.checkpoints_mut().unwrap().values_mut();
        listings
            .filter_map(|checkpoint| checkpoint.get_mut("listed_at"))
            .for_each(|listed_at| *listed_at = yesterday.clone());
    });
    assert_eq!(fixture.collect_requests("sync recent", "/board/").len(), 4);
}

#[test]
fn stores_new_posts_after_random_changes() {
    let fixture = create_synced_fixture();
    let mut rng = fastrand::Rng::with_seed(4);
    for round in 0..6 {
        let existing = fixture.get_forum_posts();
        // List timestamps have one-second resolution.
        std::thread::sleep(std::time::Duration::from_secs(1));
        for _ in 0..rng.usize(1..60) {
            let board = ["Job", "ML_DM", "ML_DM", "Friends"][rng.usize(..4)];
            let ids: Vec<_> =
                fixture.forum.lock_state().boards[board].threads.keys().copied().collect();
            let id = ids[rng.usize(..ids.len())];
            match rng.u8(..10) {
                0..2 => _ = fixture.forum.create_thread(board, "新帖", "新内容"),
                2 if ids.len() > 2 => fixture.forum.delete_thread(board, id),
                3..5 => fixture.forum.edit_thread(board, id, |thread| {
                    if thread.posts.len() > 1 {
                        thread.posts.remove(rng.usize(..thread.posts.len()));
                    }
                }),
                _ => _ = fixture.forum.add_reply(board, id, &format!("第{round}轮")),
            }
        }
        fixture.run_for_report("sync recent");
        let (mut new, mut stored) = (fixture.get_forum_posts(), fixture.get_stored_posts());
        new.retain(|key, _| !existing.contains_key(key));
        stored.retain(|key, _| new.contains_key(key));
        assert_same_posts(&stored, &new);
    }
}

#[test]
fn detects_reply_masked_by_deletion() {
    let fixture = create_synced_fixture();
    fixture.forum.add_reply("Job", 100, "会被删");
    fixture.run_for_report("sync recent");
    std::thread::sleep(std::time::Duration::from_secs(1));
    fixture.forum.edit_thread("Job", 100, |thread| _ = thread.posts.pop());
    fixture.forum.add_reply("Job", 100, "补上");
    fixture.run_for_report("sync recent");
    fixture.assert_synced();
}

#[test]
fn detects_edits_renames_and_deletions_on_refetch() {
    let fixture = create_synced_fixture();
    fixture.forum.edit_thread("Job", 100, |thread| {
        (thread.title, thread.sticky) = ("改过的标题".into(), true);
        thread.posts[0].body = "改过的内容".into();
    });
    fixture.forum.add_reply("Job", 100, "新回复");
    fixture.forum.edit_thread("Friends", 100, |thread| _ = thread.posts.remove(0));
    fixture.run_for_report("sync recent");
    fixture.assert_synced();
    let lines = export_records(&fixture.sandbox);
    assert!(
        lines
            .iter()
            .any(|record| record["kind"] == "edit" && record["body"] == "秋招面经 & 心得的第0楼")
    );
    assert!(
        lines
            .iter()
            .any(|record| record["kind"] == "deleted_post" && record["post"]["board"] == "Friends")
    );
    assert_eq!(fixture.run_for_report("search 秋招面经")["hits"][0]["title"], "改过的标题");
}

#[test]
fn next_round_completes_skipped_work() {
    for failing in ["/board/ML_DM?p=2", "/article/ML_DM/7?"] {
        let fixture = create_synced_fixture();
        (1..70).for_each(|id| _ = fixture.forum.add_reply("ML_DM", id, "新回复"));
        fixture.forum.inject_fault(failing, 4, Fault::Status(503));
        assert!(fixture.run_command("sync recent").expect_failure().contains("skipped"));
        assert_eq!(fixture.load_coverage().recent_sync_at, None);
        fixture.run_for_report("sync recent");
        fixture.assert_synced();
    }
}

#[test]
fn recovers_from_lost_checkpoints() {
    let fixture = create_synced_fixture();
    (1..40).for_each(|id| _ = fixture.forum.add_reply("ML_DM", id, "新回复"));
    fixture.modify_store(|transaction| transaction.checkpoints_mut().unwrap().clear());
    fixture.run_for_report("sync recent");
    fixture.assert_synced();
}

#[test]
fn lists_boards_if_section_page_fails() {
    let fixture = create_synced_fixture();
    fixture.forum.add_reply("Job", 200, "新回复");
    fixture.forum.inject_fault("/section/1", 4, Fault::Status(500));
    fixture.run_for_report("sync recent");
    fixture.assert_synced();
}

#[test]
fn first_round_fetches_only_recent_and_top_ten() {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    fixture.forum.add_reply("ML_DM", 5, "新回复");
    let mut requests = fixture.collect_requests("sync recent", "/article/ML_DM/");
    requests.sort();
    assert_eq!(
        requests,
        ["/article/ML_DM/100?p=1", "/article/ML_DM/5?p=1"],
        "100 is in the top ten"
    );
    assert_eq!(fixture.load_board_coverage("ML_DM").catalogued_at, None);
}

#[test]
fn logs_checkpoint_that_does_not_parse() {
    let fixture = create_synced_fixture();
    let store = byr_mcp::store::Store::new(&fixture.sandbox.data_directory());
    let mut transaction = store.begin_transaction(&Default::default()).unwrap();
    transaction.checkpoints_mut().unwrap().insert("listing/job".into(), "text".into());
    transaction.commit().unwrap();
    let output = fixture.sandbox.run_cli(&["sync", "recent"]);
    assert!(output.stderr.contains("checkpoint listing/job does not parse"), "{output:?}");
    fixture.assert_synced();
}
