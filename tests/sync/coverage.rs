//! Coverage claims no more than syncs have checked.

use byr_mcp::model::{DateRange, Day, Timestamp};
use byr_mcp::sync::FullSyncOptions;
use serde_json::{Value, json};

use super::fixture::SyncFixture;
use super::installation::User::{Guest, Member};
use super::installation::{Installation, advance_days, advance_minutes, start_forum};
use crate::support::mock_forum::{Access, MockForum};

/// Adds boards that have a thread with one reply each. Returns their names and thread ids.
fn add_boards(forum: &MockForum, board_count: usize) -> Vec<(String, u64)> {
    let add_board = |index| {
        let name = format!("Club{index:02}");
        forum.add_board(&name, Access::Public);
        let thread_id = forum.create_thread(&name, "招新", "欢迎报名");
        forum.add_reply(&name, thread_id, "第一条回复");
        (name, thread_id)
    };
    (0..board_count).map(add_board).collect()
}

/// Leaves the board's totals unchanged. Returns the id of the new reply.
fn replace_last_reply(forum: &MockForum, board: &str, thread_id: u64) -> u64 {
    forum.edit_thread(board, thread_id, |thread| _ = thread.posts.pop());
    forum.add_reply(board, thread_id, "替换的回复")
}

/// Replies to thread 100 of ML_DM, and then fills the first two list pages over ten days.
fn add_reply_below_newer_threads(forum: &MockForum) -> u64 {
    advance_days(1);
    let reply_id = forum.add_reply("ML_DM", 100, "换一张显卡");
    for _ in 0..10 {
        advance_days(1);
        (0..7).for_each(|_| _ = forum.create_thread("ML_DM", "论文讨论", "求推荐"));
    }
    advance_days(5);
    reply_id
}

/// A forum in which ML_DM has many threads older than 100, none of them in the top ten.
fn start_forum_with_long_list() -> MockForum {
    let forum = start_forum();
    for _ in 0..10 {
        let thread_id = forum.create_thread("Job", "热门", "内容");
        (0..3).for_each(|_| _ = forum.add_reply("Job", thread_id, "回复"));
    }
    (0..70).for_each(|_| _ = forum.create_thread("ML_DM", "旧帖", "内容"));
    advance_days(10);
    forum
}

#[test]
fn guest_rounds_report_missing_replies_for_every_date_range() {
    let forum = start_forum();
    let installation = Installation::new(&forum);
    installation.sync_full(&[], FullSyncOptions::default());
    let list_checked_at = installation.get_board("Job").replies_checked_at.unwrap();
    for _ in 0..4 {
        advance_days(10);
        forum.add_reply("Job", 200, "还招人吗");
        installation.sync_recent(Guest, &[]);
    }
    for end in [None, Some(Day::today().add_days(-20)), Some(Day::today().add_days(-100))] {
        let end = end.map(|day| day.to_string());
        let text =
            installation.get_coverage(&["Job"], DateRange::parse(None, end.as_deref()).unwrap());
        assert!(text.contains(&format!("those after {list_checked_at} may be missing")), "{text}");
    }
    installation.sync_recent(Member, &[]);
    let text = installation.get_coverage(&["Job"], DateRange::default());
    assert!(text.contains(&format!("New posts were checked up to {}", Day::today())), "{text}");
    assert_eq!(installation.get_thread("Job", 200).unwrap().posts.len(), 5);
}

#[test]
fn narrowed_round_names_its_boards_and_leaves_recent_sync_at_unset() {
    let fixture = SyncFixture::new_logged_in();
    let get_coverage = || fixture.run_for_report("search 爬山")["coverage"].to_string();
    let path = fixture.sandbox.home().join("posts.jsonl");
    let post =
        json!({"board": "Friends", "thread_id": 100, "post_id": 100, "floor": 0, "body": "爬山"});
    std::fs::write(&path, post.to_string()).unwrap();
    fixture.sandbox.run_cli(&["import", path.to_str().unwrap()]).expect_success();
    fixture.run_for_report("sync recent --board Job");
    assert!(get_coverage().contains("were checked on Job only, up to"), "{}", get_coverage());
    assert_eq!(fixture.run_for_report("status")["recent_sync_at"], Value::Null);
    assert!(
        fixture.run_for_report("search 爬山 --board Friends")["coverage"]
            .to_string()
            .contains("not been checked")
    );

    fixture.run_for_report("sync recent");
    assert!(get_coverage().contains("New posts were checked up to"), "{}", get_coverage());
    let recent_sync_at = fixture.load_coverage().recent_sync_at.unwrap();
    fixture.run_for_report("sync recent --board Job");
    assert_eq!(fixture.load_coverage().recent_sync_at, Some(recent_sync_at));
}

#[test]
fn board_that_was_never_checked_is_named_as_an_exception() {
    let forum = start_forum();
    add_boards(&forum, 4);
    let installation = Installation::new(&forum);
    installation.sync_recent(Member, &[]);
    let post =
        json!({"board": "IWhisper", "thread_id": 5, "post_id": 5, "floor": 0, "body": "树洞"});
    installation.import_lines(&post.to_string());
    let text = installation.get_coverage(&[], DateRange::default());
    assert!(text.contains("were checked on all boards except IWhisper, up to"), "{text}");
}

#[test]
fn unchanged_counts_of_an_active_board_are_not_a_check() {
    let forum = start_forum();
    let boards = add_boards(&forum, 30);
    let installation = Installation::new(&forum);
    installation.sync_full(&[], FullSyncOptions::default());
    advance_minutes(5);
    let reply_ids: Vec<_> =
        boards.iter().map(|(board, id)| replace_last_reply(&forum, board, *id)).collect();
    let changed_at = Timestamp::now();
    let mut stored_counts = Vec::new();
    for _ in 0..3 {
        advance_minutes(15);
        let report = installation.sync_recent(Member, &[]);
        assert!(report.notes[0].starts_with("Boards left for later rounds"));
        let mut stored_count = 0;
        for ((board, thread_id), &reply_id) in boards.iter().zip(&reply_ids) {
            let is_stored = installation.has_post(board, *thread_id, reply_id);
            assert_eq!(installation.is_checked_since(board, changed_at), is_stored, "{board}");
            stored_count += usize::from(is_stored);
        }
        let text = installation.get_coverage(&[], DateRange::default());
        assert_eq!(text.contains("up to 2025-03-03T09:0"), stored_count < 30, "{text}");
        assert!(installation.is_checked_since("Job", changed_at), "Job has no post of today");
        stored_counts.push(stored_count);
    }
    assert!(stored_counts[0] < 30 && stored_counts[2] == 30, "{stored_counts:?}");
}

#[test]
fn full_sync_lists_every_board_whose_counts_are_ambiguous() {
    let forum = start_forum();
    let boards = add_boards(&forum, 20);
    let installation = Installation::new(&forum);
    installation.sync_full(&[], FullSyncOptions::default());
    advance_minutes(5);
    let reply_ids: Vec<_> =
        boards.iter().map(|(board, id)| replace_last_reply(&forum, board, *id)).collect();
    installation.sync_full(&[], FullSyncOptions::default());
    for ((board, thread_id), reply_id) in boards.iter().zip(reply_ids) {
        assert!(installation.has_post(board, *thread_id, reply_id), "{board}");
    }
}

#[test]
fn counts_after_midnight_do_not_cover_the_previous_evening() {
    let forum = start_forum();
    let boards = add_boards(&forum, 30);
    advance_minutes(24 * 60 + 14 * 60 + 45);
    let installation = Installation::new(&forum);
    installation.sync_full(&[], FullSyncOptions::default());
    advance_minutes(5);
    let reply_ids: Vec<_> =
        boards.iter().map(|(board, id)| replace_last_reply(&forum, board, *id)).collect();
    let changed_at = Timestamp::now();
    for round in 0..3 {
        advance_minutes(15);
        forum.take_requests();
        installation.sync_recent(Member, &[]);
        let requests = forum.take_requests();
        assert!(requests.iter().filter(|target| target.starts_with("/board/")).count() <= 15);
        for ((board, thread_id), &reply_id) in boards.iter().zip(&reply_ids) {
            let is_stored = installation.has_post(board, *thread_id, reply_id);
            assert_eq!(installation.is_checked_since(board, changed_at), is_stored, "{board}");
            assert!(is_stored || round < 2, "{board}");
        }
    }
}

#[test]
fn first_round_lists_back_to_a_thread_that_was_read_earlier() {
    let forum = start_forum_with_long_list();
    let installation = Installation::new(&forum);
    installation.read_page(Guest, "ML_DM", 100, 1).unwrap();
    let reply_id = add_reply_below_newer_threads(&forum);
    let started_at = Timestamp::now();
    installation.sync_recent(Member, &[]);
    assert!(installation.has_post("ML_DM", 100, reply_id));
    assert!(installation.is_checked_since("ML_DM", started_at));
    assert_eq!(installation.get_board("ML_DM").catalogued_at, None);
}

#[test]
fn reading_an_earlier_page_does_not_verify_the_last_reply() {
    let forum = start_forum();
    let installation = Installation::new(&forum);
    (1..=3).for_each(|page| installation.read_page(Member, "Job", 100, page).unwrap());
    let read_day = Day::today();
    advance_days(1);
    replace_last_reply(&forum, "Job", 100);
    advance_days(9);
    installation.read_page(Member, "Job", 100, 1).unwrap();
    let verified_at = installation.get_thread("Job", 100).unwrap().get_verified_at();
    assert_eq!(verified_at.map(Timestamp::day), Some(read_day));
}

#[test]
fn limited_catalog_claims_only_up_to_an_unlisted_complete_thread() {
    let forum = start_forum_with_long_list();
    let installation = Installation::new(&forum);
    installation.read_page(Member, "ML_DM", 100, 1).unwrap();
    let read_day = Day::today();
    let reply_id = add_reply_below_newer_threads(&forum);
    let one_page = FullSyncOptions {
        max_pages_per_board: Some(1),
        catalog_only: true,
        ..FullSyncOptions::default()
    };
    assert_eq!(installation.sync_full(&["ML_DM"], one_page).requests, 1);
    let text = installation.get_coverage(&["ML_DM"], DateRange::default());
    assert!(text.contains(&format!("New posts were checked up to {read_day}")), "{text}");

    let started_at = Timestamp::now();
    installation.sync_full(
        &["ML_DM"],
        FullSyncOptions { since: Some(read_day.add_days(-2)), ..FullSyncOptions::default() },
    );
    assert!(installation.has_post("ML_DM", 100, reply_id));
    assert!(installation.is_checked_since("ML_DM", started_at));
}

#[test]
fn importing_an_older_complete_thread_lowers_the_claim_until_the_next_round() {
    let forum = start_forum_with_long_list();
    let source = Installation::new(&forum);
    source.read_page(Member, "ML_DM", 100, 1).unwrap();
    let backup = source.export_lines();
    let reply_id = add_reply_below_newer_threads(&forum);
    let (installation, started_at) = (Installation::new(&forum), Timestamp::now());
    installation.sync_recent(Member, &[]);
    assert!(installation.is_checked_since("ML_DM", started_at));
    installation.import_lines(&backup);
    assert!(!installation.is_checked_since("ML_DM", started_at));
    installation.sync_recent(Member, &[]);
    assert!(installation.has_post("ML_DM", 100, reply_id));
    assert!(installation.is_checked_since("ML_DM", started_at));
}

#[test]
fn unforgotten_thread_is_reported_until_it_is_fetched_again() {
    let fixture = SyncFixture::new_logged_in();
    let is_reported =
        || fixture.run_for_report("status")["coverage"].to_string().contains("--undo`: 1 thread");
    fixture.run_for_report("sync full");
    fixture.run_for_report("forget https://bbs.byr.cn/article/Job/200 --yes");
    fixture.run_for_report("forget https://bbs.byr.cn/article/Job/200 --undo");
    assert!(is_reported());
    fixture.run_for_report("sync recent");
    assert!(!is_reported());
}

#[test]
fn checkpoint_db_has_one_coverage_record_per_board() {
    let fixture = SyncFixture::new_logged_in();
    fixture.run_for_report("sync full");
    fixture.run_for_report("forget --board Friends --yes");
    let database = sled::open(fixture.sandbox.data_directory().join("ledger")).unwrap();
    let records: Vec<_> = database.scan_prefix("coverage/").map(Result::unwrap).collect();
    let keys: Vec<_> = records.iter().map(|(key, _)| str::from_utf8(key).unwrap()).collect();
    assert_eq!(keys, ["coverage/Advice", "coverage/Job", "coverage/ML_DM"]);
    let job = fixture.load_board_coverage("Job");
    assert_eq!(
        serde_json::from_slice::<Value>(&records[1].1).unwrap(),
        json!({"catalogued_at": job.catalogued_at.unwrap(), "checked_at": job.checked_at.unwrap()})
    );
}

#[test]
fn drops_checkpoints_newer_than_the_index() {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    fixture.run_for_report("sync full --catalog-only --max-pages-per-board 1");
    let (index, copy) =
        (fixture.sandbox.data_directory().join("index"), fixture.sandbox.home().join("copy"));
    std::fs::create_dir(&copy).unwrap();
    for entry in index.read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), copy.join(entry.file_name())).unwrap();
    }
    fixture.forum.add_reply("Job", 200, "新回复");
    fixture.run_for_report("sync full --catalog-only --max-pages-per-board 2");
    std::fs::remove_dir_all(&index).unwrap();
    std::fs::rename(&copy, &index).unwrap();
    fixture.run_for_report("sync full");
    fixture.assert_synced();
}
