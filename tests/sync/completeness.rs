//! Which threads the binary reports as complete, and which it fetches again.

use byr_mcp::model::{Day, PostTime};
use serde_json::{Value, json};

use super::fixture::{SyncFixture, export_records};
use crate::support::Sandbox;
use crate::support::mock_forum::Fault;

fn import_lines(fixture: &SyncFixture, lines: &[Value]) {
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    std::fs::write(fixture.sandbox.home().join("in"), text).unwrap();
    fixture.run_for_report("import in");
}

/// Moves to an empty data directory and imports the previous one's export, edited by `edit_line`.
fn restore_export(fixture: SyncFixture, edit_line: impl FnMut(&mut Value)) -> SyncFixture {
    let mut lines = export_records(&fixture.sandbox);
    lines.iter_mut().for_each(edit_line);
    let user = Sandbox::new().with_env("BYR_BASE_URL", &fixture.forum.url);
    let fixture = SyncFixture { sandbox: user, ..fixture }.log_in();
    import_lines(&fixture, &lines);
    fixture
}

/// A restored index in which every post lacks its last character, as if a cleaner had dropped it.
fn build_outdated_index() -> SyncFixture {
    let fixture = SyncFixture::new_logged_in();
    fixture.run_for_report("sync full");
    restore_export(fixture, |line| {
        let fields = line.as_object_mut().unwrap();
        fields.remove("list_entry");
        if fields.remove("cleaner_version").is_some() {
            line["body"] = line["body"].as_str().unwrap().trim_end_matches('楼').into();
        }
    })
}

fn search_thread(fixture: &SyncFixture, query: &str) -> Value {
    fixture.run_for_report(&format!("search {query}"))["hits"][0].take()
}

fn replace_last_reply(fixture: &SyncFixture, time: PostTime) {
    fixture.forum.edit_thread("Job", 100, |thread| _ = thread.posts.pop());
    fixture.forum.add_reply("Job", 100, "替补的回复");
    fixture.forum.edit_thread("Job", 100, |thread| thread.posts.last_mut().unwrap().time = time);
}

#[test]
fn a_reply_that_replaced_another_after_yesterdays_sync_is_fetched() {
    let get_time = |hour: i64| {
        PostTime::from_unix_seconds(Day::today().add_days(-1).start_seconds() + hour * 3600)
    };
    let fixture = SyncFixture::new_logged_in();
    replace_last_reply(&fixture, get_time(9));
    fixture.run_for_report("sync full");
    let fixture = restore_export(fixture, |line| {
        for path in ["/seen/at", "/count/at", "/list_entry/at", "/fetched_at", "/value/listed_at"] {
            if let Some(at) = line.pointer_mut(path) {
                *at = json!(get_time(10));
            }
        }
    });
    assert_eq!(search_thread(&fixture, "面经")["body"], "complete");
    replace_last_reply(&fixture, get_time(15));
    fixture.run_for_report("sync recent");
    fixture.assert_synced();
    assert_eq!(search_thread(&fixture, "面经")["body"], "complete");
    assert_eq!(fixture.collect_requests("sync recent", "/article/"), [""; 0]);
}

#[test]
fn a_reply_that_replaced_one_that_a_guest_fetched_is_fetched() {
    let fixture = SyncFixture::new_guest();
    let id = fixture.forum.create_thread("Job", "内推", "正文");
    fixture.forum.add_reply("Job", id, "将被删除");
    fixture.run_for_report(&format!("read Job {id}"));
    fixture.forum.edit_thread("Job", id, |thread| _ = thread.posts.pop());
    fixture.forum.add_reply("Job", id, "替补的回复");
    let fixture = fixture.log_in();
    fixture.run_for_report("sync recent");
    assert_eq!(search_thread(&fixture, "替补的回复")["body"], "complete");
}

#[test]
fn an_imported_thread_is_partial_until_it_is_fetched() {
    for command in ["gather 面经", "sync full --content-only"] {
        let fixture = SyncFixture::new_guest();
        let line = json!({
            "board": "Job", "thread_id": 100, "post_id": 100, "floor": 0, "title": "面经",
            "posted_at": "2024-03-05", "body": "正文",
        });
        import_lines(&fixture, &[line]);
        let hit = search_thread(&fixture, "面经");
        assert_eq!((&hit["body"], &hit["replies"]), (&json!("partial"), &Value::Null));
        fixture.run_for_report(command);
        let hit = search_thread(&fixture, "面经");
        assert_eq!((&hit["body"], &hit["replies"]), (&json!("complete"), &json!(22)), "{command}");
    }
}

#[test]
fn a_thread_over_the_forums_post_limit_is_partial_and_is_fetched_once() {
    let fixture = SyncFixture::new_logged_in();
    fixture.add_old_thread("Friends", 300, 5123);
    fixture.forum.lock_state().post_limit = Some(5120);
    fixture.run_for_report("sync full");
    let fixture = restore_export(fixture, |_| {});
    for reply_count in [5122, 5123] {
        let hit = search_thread(&fixture, "旧帖300");
        assert_eq!((&hit["body"], &hit["replies"]), (&json!("partial"), &json!(reply_count)));
        assert_eq!(hit["partial_reason"], "the forum serves only the first 5,120 posts");
        fixture.forum.add_reply("Friends", 300, "看不到的回复");
        for command in ["sync recent", "sync full"] {
            assert_eq!(fixture.collect_requests(command, "/article/"), [""; 0], "{command}");
        }
    }
}

#[test]
fn a_sticky_row_of_a_deleted_thread_is_fetched_again_only_when_it_changes() {
    let fixture = SyncFixture::new_logged_in();
    fixture.forum.edit_thread("Friends", 100, |thread| thread.sticky = true);
    let page = include_str!("../../fixtures/pages/error.html");
    let page = page.replace("{message}", "指定的文章不存在或链接错误");
    fixture.forum.inject_fault("/article/Friends/100?", 9, Fault::Text(page));
    for expected_count in [1, 0, 0] {
        fixture.forum.create_thread("Friends", "新帖", "正文");
        assert_eq!(
            fixture.collect_requests("sync full", "/article/Friends/100?").len(),
            expected_count
        );
    }
    assert_eq!(search_thread(&fixture, "周末爬山")["deleted"], true);
    fixture.forum.clear_faults();
    fixture.forum.add_reply("Friends", 100, "恢复了");
    fixture.run_for_report("sync full");
    fixture.assert_synced();
}

#[test]
fn a_full_sync_fetches_outdated_posts_last_and_once() {
    let fixture = build_outdated_index();
    assert_eq!(fixture.collect_requests("sync recent", "/article/"), [""; 0]);
    fixture.add_old_thread("Friends", 1, 2);
    fixture.sandbox.start_server(&[]).call_tool("get_board", json!({"board": "Friends"}));
    let first = fixture.collect_requests("sync full --content-only --max-threads 1", "/article/");
    assert_eq!(first, ["/article/Friends/1?p=1"]);
    assert_eq!(fixture.collect_requests("sync full", "/article/Job/100?").len(), 3);
    fixture.assert_synced();
    assert!(export_records(&fixture.sandbox).iter().all(|line| line["kind"] != "edit"));
    let fixture = restore_export(fixture, |_| {});
    assert_eq!(fixture.collect_requests("sync full", "/article/"), [""; 0]);
}

#[test]
fn a_tool_fetches_the_outdated_posts_of_a_thread_that_it_opens() {
    for (command, expected_repeat_count) in [("read Job 100", 1), ("gather 面经", 0)] {
        let fixture = build_outdated_index();
        assert_eq!(fixture.collect_requests(command, "/article/").len(), 3, "{command}");
        let stored = fixture.get_stored_posts();
        for (key, post) in fixture.get_forum_posts() {
            assert_eq!(stored[&key] == post, key.0 == "Job" && post.0 == 100, "{key:?}");
        }
        assert_eq!(search_thread(&fixture, "面经")["body"], "complete");
        assert_eq!(fixture.collect_requests(command, "/article/").len(), expected_repeat_count);
    }
}

#[test]
fn an_export_that_lacks_threads_restores_no_catalog_of_their_board() {
    let fixture = SyncFixture::new_logged_in();
    fixture.run_for_report("sync full");
    let expected = super::fixture::parse_posts(&export_records(&fixture.sandbox));
    let mut lines = export_records(&fixture.sandbox);
    lines.retain(|line| line["board"] != "Job" || line["thread_id"] != 100);
    std::fs::remove_dir_all(fixture.sandbox.data_directory()).unwrap();
    import_lines(&fixture, &lines);
    let restored = export_records(&fixture.sandbox);
    let is_cataloged = |board: &str| {
        let mut lines = restored.iter();
        lines.any(|line| line["board"] == board && line["coverage"]["catalogued_at"].is_string())
    };
    assert!(!is_cataloged("Job") && is_cataloged("Friends"));
    fixture.run_for_report("sync full");
    assert_eq!(super::fixture::parse_posts(&export_records(&fixture.sandbox)), expected);
}

#[test]
fn a_post_between_two_imports_with_adjacent_floors_is_fetched() {
    let fixture = SyncFixture::new_logged_in();
    fixture.add_old_thread("Job", 1000, 45);
    let build_line = |post_id: u64, floor: u64| {
        json!({
            "board": "Job", "thread_id": 1000, "post_id": post_id, "floor": floor, "body": "旧",
        })
    };
    import_lines(&fixture, &Vec::from_iter((0..25).map(|floor| build_line(1000 + floor, floor))));
    fixture.forum.edit_thread("Job", 1000, |thread| _ = thread.posts.remove(22));
    import_lines(&fixture, &Vec::from_iter((25..44).map(|floor| build_line(1001 + floor, floor))));
    fixture.run_for_report("sync full --content-only");
    assert!(export_records(&fixture.sandbox).iter().any(|line| line["post_id"] == 1025));
}
