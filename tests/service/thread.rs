use byr_mcp::config::Settings;
use byr_mcp::model::ThreadRef;
use byr_mcp::service::{Service, ThreadArguments};
use byr_mcp::store::Store;
use byr_mcp::util::cancellation::CancellationToken;

use super::*;
use crate::support::mock_forum::Fault;

const URL: &str = "https://bbs.byr.cn/article/Job/100";

#[test]
fn fetched_page_is_immediately_searchable() {
    let forum = MockForum::start();
    for sandbox in [create_guest_sandbox(&forum), create_logged_in_sandbox(&forum)] {
        let mut client = sandbox.start_server(&[]);
        let page =
            client.call_tool("get_thread", json!({"board": "job", "thread_id": 100, "page": 2}));
        assert_eq!(collect_floors(&page), Vec::from_iter(10..20));
        assert_eq!([&page["page"], &page["total_pages"]], [2, 3]);
        assert_eq!([&page["source"], &page["body"]], ["forum", "partial"]);
        assert_eq!(page["posts"][1]["url"], format!("{URL}?p=2#a11"));
        assert_eq!(
            collect_floors(&client.call_tool("get_thread", page["next"].clone())),
            [20, 21, 22]
        );
        let result =
            client.call_tool("search_posts", json!({"query": "第11楼", "exact_only": true}));
        assert_eq!(result["hits"][0]["floor"], 11);
    }
}

#[test]
fn resolves_each_position_argument() {
    let forum = MockForum::start();
    for (arguments, expected) in [
        (json!({"url": format!("{URL}?p=3")}), vec![20, 21, 22]),
        (json!({"url": format!("{URL}?p=2#a18"), "page": 1}), vec![18, 19]),
        (json!({"url": URL, "floor": 21, "page": 1, "after_post_id": 0}), vec![21, 22]),
        (json!({"url": URL, "floor": 0, "page": 3, "query": ""}), vec![20, 21, 22]),
        (json!({"url": URL, "after_post_id": 117}), vec![18, 19, 20, 21, 22]),
        (json!({"url": URL, "after_post_id": 122}), vec![]),
        (json!({"url": URL, "only_op": true}), vec![0, 3, 6, 9, 12, 15, 18, 21]),
        (json!({"url": URL, "only_op": true, "page": 2}), vec![12, 15, 18, 21]),
        (json!({"url": URL, "query": "第21楼 OR 第4楼"}), vec![4, 21]),
    ] {
        let sandbox = create_logged_in_sandbox(&forum);
        let result = sandbox.start_server(&[]).call_tool("get_thread", arguments.clone());
        assert_eq!(collect_floors(&result), expected, "{arguments}");
    }
}

#[test]
fn query_matches_only_post_text() {
    let sandbox = Sandbox::new();
    let quoting = "是的\n【 在 u1 的大作中提到: 】\n: 暖气很足";
    import_lines(
        &sandbox,
        &build_import_lines(1, "学六怎么样", &["如题", "暖气很足", quoting, "学六很旧", "网速慢"]),
    );
    let mut client = sandbox.start_server(&[]);
    for (query, expected) in
        [("学六 暖气", vec![1]), ("学六", vec![0, 3]), ("网速好不好", vec![4]), ("食堂", vec![])]
    {
        let arguments = json!({"board": "Job", "thread_id": 1, "query": query});
        assert_eq!(collect_floors(&client.call_tool("get_thread", arguments)), expected, "{query}");
    }
}

#[test]
fn pagination_survives_deletion() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    let mut client = sandbox.start_server(&[]);
    let first = client.call_tool("get_thread", json!({"url": URL}));
    forum.edit_thread("Job", 100, |thread| drop(thread.posts.remove(4)));
    let rest = client.call_tool("get_thread", first["next"].clone());
    assert_eq!(collect_numbers(&rest["posts"], "post_id"), Vec::from_iter(110..123));
    let stored = disconnect_forum(sandbox).run_cli(&["read", URL, "--json"]).expect_json();
    assert_eq!(
        collect_numbers(&stored["posts"], "post_id"),
        [100, 101, 102, 103, 105, 106, 107, 108, 109, 110]
    );
}

#[test]
fn continuation_fetches_few_pages() {
    let forum = MockForum::start();
    let ids = Vec::from_iter((0..300).map(|n| forum.add_reply("Job", 200, &format!("回帖{n}号"))));
    let sandbox = create_logged_in_sandbox(&forum);
    let mut client = sandbox.start_server(&[]);
    let tail_arguments = json!({"board": "Job", "thread_id": 200, "after_post_id": ids[296]});
    assert_eq!(collect_floors(&client.call_tool("get_thread", tail_arguments)), [298, 299, 300]);
    assert!(forum.take_requests().len() <= 7);

    let search = json!({"board": "Job", "thread_id": 200, "query": "回帖150号"});
    let exact = json!({"board": "Job", "thread_id": 200, "query": "\"回帖150号\""});
    let responses = follow_pagination(&mut client, exact);
    assert_eq!((responses.len(), join_post_texts(&responses).len()), (4, 1));
    forum.take_requests();
    assert_eq!(collect_floors(&client.call_tool("get_thread", search)), [151]);
    assert_eq!(forum.take_requests().len(), 3, "the first page, the match's and the last");
}

#[test]
fn falls_back_to_stored_copy_with_note() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    sandbox.run_cli(&["read", URL]).expect_success();
    forum.inject_fault("/", 100, Fault::Status(500));
    let local_result = sandbox.run_cli(&["read", URL, "--json"]).expect_json();
    assert_eq!(
        (&local_result["source"], collect_floors(&local_result).len()),
        (&json!("local"), 10)
    );
    assert_contains(&local_result["notes"], "status 500");
    assert!(local_result.get("deleted").is_none() && local_result["fetched_at"].is_string());
    assert_contains(
        sandbox.run_cli(&["read", URL, "--page", "2"]).expect_failure(),
        "is not stored",
    );
    assert_contains(
        disconnect_forum(sandbox).run_cli(&["read", "Job", "200"]).expect_failure(),
        "could not be reached",
    );
}

#[test]
fn marks_deleted_thread_and_keeps_text() {
    let forum = MockForum::start();
    for (sandbox, board, id) in [
        (create_logged_in_sandbox(&forum), "Job", "100"),
        (create_guest_sandbox(&forum), "ML_DM", "100"),
    ] {
        let before = sandbox.run_cli(&["read", board, id, "--json"]).expect_json();
        forum.delete_thread(board, 100);
        let after = sandbox.run_cli(&["read", board, id, "--json"]).expect_json();
        assert_eq!((&after["deleted"], &after["source"]), (&json!(true), &json!("local")));
        assert_eq!(after["posts"], before["posts"]);
        let result = sandbox.run_cli(&["search", "第1楼", "--json"]).expect_json();
        assert_eq!(result["hits"][0]["deleted"], true);
    }
}

#[test]
fn expired_session_falls_back_to_guest() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    forum.expire_sessions();
    assert_contains(
        &sandbox.run_cli(&["read", URL, "--json"]).expect_json()["notes"],
        "log in again",
    );
    assert_contains(sandbox.run_cli(&["read", "Friends", "100"]).expect_failure(), "log in again");
    forum.take_requests();
    assert_contains(
        create_guest_sandbox(&forum).run_cli(&["read", "Friends", "100"]).expect_failure(),
        "only after a login",
    );
    assert!(forum.take_requests().iter().all(|target| target.starts_with("/rss/")));
}

#[test]
fn reads_unknown_board() {
    let forum = MockForum::start();
    let board = forum.lock_state().boards.remove("ML_DM").unwrap();
    forum.lock_state().boards.insert("BrandNew".into(), board);
    assert_contains(
        create_logged_in_sandbox(&forum).run_cli(&["read", "brandnew", "100"]).expect_success(),
        "显存不够怎么办的第1楼",
    );
}

#[test]
fn rejects_invalid_input_without_writing() {
    let forum = MockForum::start();
    let sandbox = create_logged_in_sandbox(&forum);
    sandbox.run_cli(&["read", "Job", "200"]).expect_success();
    let before = read_all_files(&sandbox.data_directory());
    for (arguments, message) in [
        (&["https://example.com/article/Job/100"][..], "is not on the BYR forum"),
        (&["../user", "100"], "is not a board name"),
        (&["Jobb", "100"], "did you mean Job"),
        (&["Job", "x"], "is not a thread id"),
        (&["Job", "100", "--page", "9"], "the last is page 3"),
        (&["Job", "100", "--page", "0"], "count from 1"),
        (&["Job", "100", "--cursor", "1-2"], "not a cursor"),
        (&["Job", "999"], "it was deleted"),
        (&["Advice", "100"], "does not let this account"),
    ] {
        assert_contains(
            sandbox.run_cli(&[&["read"], arguments].concat()).expect_failure(),
            message,
        );
        assert!(read_all_files(&sandbox.data_directory()) == before, "{arguments:?}");
    }
    assert_contains(
        sandbox.run_cli(&["read", "Job", "200", "--floor", "5"]).expect_failure(),
        "last is floor 0",
    );
    let sandbox = sandbox.with_env("BYR_SESSION_COOKIE", "nonsense");
    assert_contains(sandbox.run_cli(&["read", URL]).expect_failure(), "BYR_SESSION_COOKIE");
    let conflict = json!({"url": URL, "thread_id": 200});
    assert_contains(
        sandbox.start_server(&[]).call_tool_expecting_error("get_thread", conflict),
        "give only one",
    );
}

fn build_settings(forum: &MockForum, sandbox: &Sandbox) -> Settings {
    let base_url = forum.url.parse().unwrap();
    Settings { database: sandbox.data_directory(), delay: std::time::Duration::ZERO, base_url }
}

fn create_service(forum: &MockForum, sandbox: &Sandbox) -> Service {
    Service::new(build_settings(forum, sandbox))
        .with_forum_client(forum.create_client(sandbox.home(), Some(forum.create_session_cookie())))
}

#[test]
fn fetches_full_thread_once() {
    let (forum, sandbox, cancel) =
        (MockForum::start(), Sandbox::new(), CancellationToken::default());
    let service = create_service(&forum, &sandbox);
    let key = ThreadRef { board: "Job".parse().unwrap(), id: 100 };
    assert!(service.get_stored_thread(&key).unwrap().is_none());
    let mut steps = Vec::new();
    let thread = service.fetch_thread(&key, &cancel, &mut |done, _| steps.push(done)).unwrap();
    assert_eq!((thread.posts.len(), steps), (23, vec![1, 2, 3]));
    forum.take_requests();
    assert_eq!(service.get_stored_thread(&key).unwrap().unwrap().posts.len(), 23);
    assert!(forum.take_requests().is_empty());
}

#[test]
fn skips_tombstoned_thread() {
    let (forum, cancel) = (MockForum::start(), CancellationToken::default());
    let sandbox = create_logged_in_sandbox(&forum);
    sandbox.run_cli(&["read", URL]).expect_success();
    let service = create_service(&forum, &sandbox);
    let key = ThreadRef { board: "Job".parse().unwrap(), id: 100 };
    let store = Store::new(service.data_directory());
    let mut transaction = store.begin_transaction(&cancel).unwrap();
    transaction.coverage.forgotten_threads.insert(key.clone());
    transaction.commit().unwrap();
    assert_contains(sandbox.run_cli(&["read", URL]).expect_success(), "It is not stored");
    assert!(service.get_stored_thread(&key).unwrap().is_none());
    assert_contains(
        disconnect_forum(sandbox).run_cli(&["read", URL]).expect_failure(),
        "could not be reached",
    );
}

#[test]
fn demo_sends_no_requests() {
    let (forum, sandbox, cancel) =
        (MockForum::start(), Sandbox::new(), CancellationToken::default());
    let demo = Service::new_demo(build_settings(&forum, &sandbox))
        .unwrap()
        .with_forum_client(forum.create_client(sandbox.home(), None));
    let key = demo.search_posts(&Default::default()).unwrap().hits[0].thread_key();
    let arguments = ThreadArguments { url: Some(key.url()), ..Default::default() };
    assert!(!demo.get_thread(&arguments, &cancel, &mut |_, _| {}).unwrap().posts.is_empty());
    assert!(demo.fetch_thread(&key, &cancel, &mut |_, _| {}).is_err());
    let board = serde_json::from_value(json!({"board": key.board})).unwrap();
    assert!(!demo.get_board(&board, &cancel).unwrap().threads.is_empty());
    let gather: byr_mcp::service::GatherArguments =
        serde_json::from_value(json!({"query": "宿舍", "board": key.board})).unwrap();
    demo.gather_posts(&gather.to_request(&demo).unwrap(), &cancel, &mut |_, _| {}).unwrap();
    let _ = demo.get_top10(&Default::default(), &cancel);
    assert!(forum.lock_state().log.is_empty());
}
