//! `gather_posts` on threads that the index has never seen.

use super::*;
use crate::support::mock_forum::{Access, Fault};

/// Adds Talking and Health, the boards predicted for 智齿, with one thread about it on Health.
pub(super) fn start_forum() -> MockForum {
    let forum = MockForum::start();
    for board in ["Talking", "Health", "Picture", "WorkLife", "IWhisper"] {
        forum.add_board(board, Access::Public);
    }
    let id = forum.create_thread("Health", "拔智齿能报销吗", "下周打算去拔");
    forum.add_reply("Health", id, "先去校医院开转诊单，之后可以报销九成");
    forum
}

/// Pushes the earlier threads of `board` out of its feed.
fn fill_feed(forum: &MockForum, board: &str) {
    (0..20).for_each(|index| {
        _ = forum.create_thread(board, &format!("随手记{index}"), "今天天气不错")
    });
}

pub(super) fn run_gather(sandbox: &Sandbox, query: &str) -> Value {
    sandbox.start_server(&[]).call_tool("gather_posts", json!({"query": query}))
}

/// Drains the request log, and returns each title search as its board and words.
fn take_searches(forum: &MockForum) -> Vec<String> {
    let targets = forum.take_requests();
    let queries = targets.iter().filter_map(|target| target.strip_prefix("/s/article?"));
    let format_search = |query: &str| {
        let pairs = url::form_urlencoded::parse(query.as_bytes());
        let pairs = pairs.filter(|(name, _)| ["b", "t1", "t2"].contains(&&**name));
        Vec::from_iter(pairs.map(|(_, value)| value)).join(" ")
    };
    queries.map(format_search).collect()
}

#[test]
fn searches_titles_on_boards_predicted_by_topic() {
    let forum = start_forum();
    fill_feed(&forum, "Health");
    let result = run_gather(&create_logged_in_sandbox(&forum), "请问拔智齿可以报销吗？");
    assert_contains(&result["threads"][0]["posts"], "转诊单");
    assert_contains(&result["coverage"], "Titles were searched live on Health");
    let searches = take_searches(&forum);
    assert!(searches.contains(&"Health 智齿".to_owned()), "{searches:?}");
    assert!(searches.len() <= 10 && !searches.concat().contains("请问"), "{searches:?}");
}

#[test]
fn local_hits_and_alternatives_choose_boards_and_keywords() {
    let forum = start_forum();
    forum.create_thread("Job", "鹈鹕计划答疑", "名额一共二十个");
    let sandbox = create_logged_in_sandbox(&forum);
    import_lines(&sandbox, &build_import_lines(1, "鹈鹕来了", &["只是路过"]));
    let arguments = json!({"query": "pelican programme", "alternative_queries": ["鹈鹕"]});
    assert_contains(
        sandbox.start_server(&[]).call_tool("gather_posts", arguments),
        "名额一共二十个",
    );
    assert_eq!(take_searches(&forum)[0], "Job 鹈鹕");
}

#[test]
fn common_keyword_is_refined_with_a_second_one() {
    let forum = start_forum();
    forum.create_thread("Talking", "暖气漏水找谁", "打后勤的电话就有人来修");
    for index in 0..90 {
        forum.create_thread("Talking", &format!("暖气{index}"), "很热");
        forum.create_thread("Talking", &format!("漏水{index}"), "很湿");
    }
    let arguments = json!({"query": "暖气 漏水", "board": "Talking"});
    let result =
        create_logged_in_sandbox(&forum).start_server(&[]).call_tool("gather_posts", arguments);
    assert_contains(&result["threads"][0]["posts"], "后勤");
    assert!(forum.take_requests().len() <= 22);
}

#[test]
fn guest_gets_feeds_and_a_login_hint() {
    let forum = start_forum();
    let sandbox = create_guest_sandbox(&forum);
    let result = run_gather(&sandbox, "智齿");
    assert_contains(&result["threads"][0]["posts"], "转诊单");
    assert_contains(&result["coverage"], "After `byr-mcp auth login`, all titles on Health");
    assert_eq!(forum.take_requests()[..2], ["/rss/board-Health", "/rss/board-Talking"]);
    let arguments = json!({"query": "智齿", "compact": true});
    let compact = sandbox.start_server(&[]).call_tool("gather_posts", arguments);
    assert_contains(&compact["coverage"], "read live on Health");
    assert_eq!(forum.take_requests(), [""; 0]);
}

#[test]
fn skips_anonymous_excluded_forgotten_and_cataloged_boards() {
    let forum = start_forum();
    forum.create_thread("IWhisper", "智齿好疼", "匿名的内容");
    let sandbox = create_logged_in_sandbox(&forum);
    let mut lines = build_import_lines(1, "智齿发炎", &["旧的内容"]);
    lines[0]["board"] = "IWhisper".into();
    import_lines(&sandbox, &lines);
    sandbox.run_cli(&["forget", "--board", "Picture", "--yes"]).expect_success();
    sandbox.run_cli(&["sync", "full", "--board", "Health", "--catalog-only"]).expect_success();
    run_gather(&sandbox, "智齿 -board:WorkLife");
    let searches = take_searches(&forum);
    assert_eq!(searches[0], "Talking 智齿");
    assert!(searches.iter().all(|search| search.starts_with("Talking ")), "{searches:?}");
    assert_contains(run_gather(&sandbox, "智齿 board:IWhisper"), "匿名的内容");
}

#[test]
fn repeated_question_sends_no_request_and_stores_no_query_text() {
    let forum = start_forum();
    let sandbox = create_logged_in_sandbox(&forum);
    let first = run_gather(&sandbox, "智齿 quokka");
    assert!(take_searches(&forum).contains(&"Health quokka".to_owned()));
    let second = run_gather(&sandbox, "智齿 quokka");
    assert_eq!(forum.take_requests(), [""; 0]);
    assert_eq!((&second["threads"], &second["coverage"]), (&first["threads"], &first["coverage"]));

    run_gather(&sandbox, "智齿");
    assert!(!take_searches(&forum).contains(&"Health 智齿".to_owned()));
    let files = read_all_files(&sandbox.data_directory().join("recent-requests"));
    let text = String::from_iter(
        files
            .iter()
            .map(|(path, bytes)| format!("{}{}", path.display(), String::from_utf8_lossy(bytes))),
    );
    assert!(!files.is_empty() && !text.contains("quokka") && !text.contains("智齿"), "{text}");
}

#[test]
fn concurrent_servers_send_each_request_once() {
    let forum = start_forum();
    let sandbox = create_logged_in_sandbox(&forum);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_contains(run_gather(&sandbox, "智齿"), "转诊单"));
        }
    });
    let mut requests = forum.take_requests();
    requests.sort();
    assert!(requests.windows(2).all(|pair| pair[0] != pair[1]), "{requests:?}");
}

#[test]
fn undo_and_new_login_search_again() {
    let forum = start_forum();
    fill_feed(&forum, "Health");
    let sandbox = create_guest_sandbox(&forum);
    assert_eq!(run_gather(&sandbox, "智齿")["threads"], json!([]));
    let sandbox = sandbox.with_env("BYR_SESSION_COOKIE", forum.create_session_cookie());
    assert_contains(run_gather(&sandbox, "智齿"), "转诊单");

    for target in [&["https://bbs.byr.cn/article/Health/1001"][..], &["--board", "Health"]] {
        sandbox.run_cli(&[&["forget", "--yes"], target].concat()).expect_success();
        assert_eq!(run_gather(&sandbox, "智齿")["threads"], json!([]));
        sandbox.run_cli(&[&["forget", "--undo"], target].concat()).expect_success();
        assert_contains(run_gather(&sandbox, "智齿"), "转诊单");
    }

    forum.create_thread("Health", "智齿拔完了", "一共花了八百");
    let sandbox = sandbox.with_env("BYR_SESSION_COOKIE", forum.create_session_cookie());
    assert_contains(run_gather(&sandbox, "智齿"), "一共花了八百");
}

#[test]
fn refused_board_is_left_out_and_not_asked_again() {
    let forum = start_forum();
    forum.create_thread("Talking", "智齿的故事", "拔完肿了三天");
    forum.lock_state().boards.get_mut("Health").unwrap().access = Access::Refused;
    let sandbox = create_logged_in_sandbox(&forum);
    for query in ["智齿", "智齿", "智齿 故事"] {
        let result = run_gather(&sandbox, query);
        assert_contains(&result["threads"], "肿了三天");
        assert_contains(&result["notes"], "Health was not searched on the forum");
    }
    assert_eq!(forum.take_requests().iter().filter(|target| target.contains("Health")).count(), 1);
}

#[test]
fn expired_login_falls_back_to_feeds() {
    let forum = start_forum();
    let sandbox = create_logged_in_sandbox(&forum);
    forum.expire_sessions();
    let result = run_gather(&sandbox, "智齿");
    assert_contains(&result["threads"], "转诊单");
    assert_contains(&result["notes"], "session has expired");
    assert_eq!(take_searches(&forum).len(), 1);
}

#[test]
fn changed_search_page_falls_back_to_feeds_and_is_retried() {
    let forum = start_forum();
    let sandbox = create_logged_in_sandbox(&forum);
    forum.inject_fault("/s/", 99, Fault::Text("<p>新版搜索</p>".into()));
    let result = run_gather(&sandbox, "智齿");
    assert_contains(&result["threads"], "转诊单");
    assert_contains(&result["notes"], "title search stopped, because the forum's reply");
    forum.clear_faults();
    assert_contains(&run_gather(&sandbox, "智齿")["coverage"], "searched live on Health");
}

#[test]
fn failing_search_and_feeds_leave_known_threads_readable() {
    let forum = start_forum();
    let sandbox = create_logged_in_sandbox(&forum);
    sandbox.start_server(&[]).call_tool("get_board", json!({"board": "Health"}));
    for prefix in ["/s/", "/rss/"] {
        forum.inject_fault(prefix, 99, Fault::Text("<p>新版页面</p>".into()));
    }
    assert_contains(&run_gather(&sandbox, "智齿")["threads"], "转诊单");
}

#[test]
fn deleted_threads_are_replaced_by_the_next() {
    let forum = start_forum();
    let create_thread =
        |index| forum.create_thread("Job", "选调答疑", &format!("第{index}场的记录"));
    let ids: Vec<_> = (0..6).map(create_thread).collect();
    let sandbox = create_logged_in_sandbox(&forum);
    let mut client = sandbox.start_server(&[]);
    client.call_tool("get_board", json!({"board": "Job"}));
    let hits = client.call_tool("search_posts", json!({"query": "选调", "limit": 3}));
    let deleted_ids = collect_numbers(&hits["hits"], "thread_id");
    deleted_ids.iter().for_each(|&id| forum.delete_thread("Job", id));
    for _ in 0..2 {
        let result = client.call_tool("gather_posts", json!({"query": "选调", "max_threads": 3}));
        let mut result_ids = collect_numbers(&result["threads"], "thread_id");
        result_ids.extend(&deleted_ids);
        result_ids.sort_unstable();
        assert_eq!(result_ids, ids);
        assert!(as_array(&result["threads"]).iter().all(|thread| collect_floors(thread) == [0]));
        assert_contains(&result["notes"], "Left out 3 threads that the forum has deleted");
    }
}

#[test]
fn long_thread_is_read_at_its_popular_and_last_pages() {
    for create_sandbox in [create_logged_in_sandbox, create_guest_sandbox] {
        let forum = start_forum();
        (2..95)
            .for_each(|floor| _ = forum.add_reply("Health", 1001, &format!("我也想知道{floor}")));
        forum.lock_state().popular_floor = Some(63);
        let sandbox = create_sandbox(&forum);
        let arguments = json!({"query": "智齿", "max_threads": 1});
        sandbox.start_server(&[]).call_tool("gather_posts", arguments);
        let mut targets = forum.take_requests();
        targets.retain(|target| target.contains("article/Health"));
        let pages = targets.iter().map(|target| target.rsplit('=').next().unwrap());
        assert_eq!(Vec::from_iter(pages), ["1", "7", "10", "2"]);
        let report = sandbox.run_cli(&["sync", "full", "--content-only", "--json"]).expect_json();
        assert_eq!(report["new_posts"], 60);
    }
}
