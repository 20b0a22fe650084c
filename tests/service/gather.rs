use std::time::Duration;

use byr_mcp::config::Settings;
use byr_mcp::service::{GatherRequest, Service};

use super::*;
use crate::support::mock_forum::Fault;

fn call_gather(sandbox: &Sandbox, arguments: Value) -> Value {
    sandbox.start_server(&[]).call_tool("gather_posts", arguments)
}

/// Drains the request log, and counts the requests for thread pages.
fn count_page_requests(forum: &MockForum) -> usize {
    forum.take_requests().iter().filter(|target| target.contains("/article/")).count()
}

#[test]
fn selects_relevant_posts_and_skips_filler() {
    let sandbox = Sandbox::new();
    let answer = "住过两年，四人间上床下桌，就是离食堂有点远。";
    let follow_up = "补充一下：已经入住，房间朝南，比想象中好很多。";
    let on_topic =
        ["求过来人介绍", "bd", answer, "顶", follow_up, answer, "[ema3]", "哦", "谢谢大家"];
    let off_topic =
        ["随便聊聊", "今天中午的红烧肉很不错", "学六的电梯又坏了", "明天据说要下很大的雨"];
    import_lines(
        &sandbox,
        &[
            build_import_lines(1, "学六怎么样", &on_topic),
            build_import_lines(100, "灌水", &off_topic),
        ]
        .concat(),
    );
    let result = call_gather(&sandbox, json!({"query": "学六"}));
    assert_eq!(
        Vec::from_iter(as_array(&result["threads"]).iter().map(collect_floors)),
        [vec![0, 2, 4], vec![0, 2]]
    );
    assert_eq!(result["threads"][0]["match"], "exact");
    assert_eq!(
        result["threads"][1]["posts"][1]["url"],
        "https://bbs.byr.cn/article/Job/100?p=1#a2"
    );
    assert_eq!(
        collect_floors(&call_gather(&sandbox, json!({"query": "学六 -食堂"}))["threads"][0]),
        [0, 4]
    );
    assert_contains(&call_gather(&sandbox, json!({"query": "zzz"}))["notes"], "The index has no");
    assert_contains(
        sandbox.start_server(&[]).call_tool_expecting_error("gather_posts", json!({"query": ""})),
        "`query`",
    );
    assert_contains(sandbox.run_cli(&["gather"]).expect_failure(), "query is empty");
}

#[test]
fn splits_budget_and_truncates_around_match() {
    let sandbox = Sandbox::new();
    let long =
        |n: u64| format!("{}第{n}个人说暖气很足{}", "前言".repeat(900), "后记\"".repeat(900));
    let thread = |id: u64| {
        build_import_lines(
            id * 100,
            "冬天",
            &Vec::from_iter((0..id * 5).map(|n| long(id * 100 + n))),
        )
    };
    import_lines(&sandbox, &Vec::from_iter((1..=8).flat_map(thread)));
    let mut client = sandbox.start_server(&[]);
    for max_chars in (1500..30_000).step_by(1300) {
        let result =
            client.call_tool("gather_posts", json!({"query": "暖气", "max_chars": max_chars}));
        assert!(
            (max_chars - 600..=max_chars).contains(&count_chars(&result)),
            "{max_chars}: {result}"
        );
        let threads = as_array(&result["threads"]);
        let sizes = threads.iter().map(count_chars);
        assert!(sizes.clone().max().unwrap() - sizes.min().unwrap() < 450, "{result}");
        assert!(max_chars < 6000 || threads.len() == 8);
        for post in threads.iter().flat_map(|thread| as_array(&thread["posts"])) {
            assert_contains(&post["text"], "暖气");
            assert_eq!(post["truncated"], true);
        }
    }
}

/// Creates ten three-page threads about 宿舍 and stores only their titles.
fn create_cataloged_sandbox(forum: &MockForum) -> Sandbox {
    for n in 0..10 {
        let id = forum.create_thread("Job", &format!("宿舍问题{n}"), &format!("第{n}栋住着怎么样"));
        (0..25).for_each(|reply_index| {
            _ = forum.add_reply("Job", id, &format!("住了一年，我觉得还可以，理由{reply_index}"))
        });
    }
    let sandbox = create_logged_in_sandbox(forum);
    sandbox.start_server(&[]).call_tool("get_board", json!({"board": "Job"}));
    forum.take_requests();
    sandbox
}

#[test]
fn fetches_only_missing_threads_with_progress() {
    let forum = MockForum::start();
    let sandbox = create_cataloged_sandbox(&forum);
    let mut client = sandbox.start_server(&[]);
    let stored = client.call_tool("gather_posts", json!({"query": "宿舍", "fetch": false}));
    assert_contains(&stored["notes"], "Fetching is off");
    assert!(forum.take_requests().is_empty());

    let arguments = json!({"query": "宿舍", "max_threads": 10});
    let call =
        json!({"name": "gather_posts", "arguments": arguments, "_meta": {"progressToken": 1}});
    let result = client.request_result("tools/call", call)["structuredContent"].take();
    assert!(
        as_array(&result["threads"]).iter().all(|thread| collect_floors(thread).len() > 1),
        "{result}"
    );
    assert_eq!((as_array(&result["threads"]).len(), forum.take_requests().len()), (10, 22));
    let is_progress = |message: &&Value| message["method"] == "notifications/progress";
    assert_eq!(client.pending_messages.iter().filter(is_progress).count(), 22);

    client.call_tool("gather_posts", arguments);
    assert!(forum.take_requests().is_empty());
}

#[test]
fn follows_ranking_and_allocates_no_budget_to_low_confidence_threads() {
    let forum = MockForum::start();
    let id = forum.create_thread("Job", "房东不退押金", "求办法");
    forum.add_reply("Job", id, "可以先打电话投诉试一试，我上次就是这样要回来的");
    forum.create_thread("Job", "房东养了猫", "很可爱");
    let sandbox = create_logged_in_sandbox(&forum);
    let mut client = sandbox.start_server(&[]);
    client.call_tool("get_board", json!({"board": "Job"}));
    let advert = format!("{}入职无需押金", "团队负责平台建设。".repeat(80));
    import_lines(&sandbox, &build_import_lines(9000, "招聘", &[advert]));
    forum.take_requests();
    for (fetch, expected_floors) in [(false, vec![]), (true, vec![0, 1])] {
        let arguments = json!({
            "query": "租的房子到期了钱拿不回来", "alternative_queries": ["房东 押金"], "fetch": fetch,
        });
        let result = client.call_tool("gather_posts", arguments);
        let (first, others) = as_array(&result["threads"]).split_first().unwrap();
        assert_eq!([&first["confidence"], &first["matched_query"]], ["high", "房东 押金"]);
        assert_eq!((&first["thread_id"], collect_floors(first)), (&json!(id), expected_floors));
        assert!(collect_numbers(&result["threads"], "thread_id").contains(&9000), "{result}");
        for thread in others {
            assert_eq!([&thread["confidence"], &thread["posts"]], [&json!("low"), &json!([])]);
        }
        assert_eq!(count_page_requests(&forum), usize::from(fetch));
    }
    for command in ["search", "gather"] {
        let stdout =
            sandbox.run_cli(&[command, "退钱", "--alternative", "房东 押金"]).expect_success();
        let (high, low) = stdout.split_once("Low confidence").unwrap();
        assert!(high.contains("不退") && low.contains("招聘"), "{stdout}");
    }
}

#[test]
fn searches_named_board_on_forum() {
    let forum = MockForum::start();
    for sandbox in [create_guest_sandbox(&forum), create_logged_in_sandbox(&forum)] {
        assert_contains(
            sandbox.run_cli(&["gather", "显存", "--board", "ML_DM"]).expect_success(),
            "的第1楼",
        );
    }
    assert_contains(
        create_logged_in_sandbox(&forum)
            .run_cli(&["gather", "爬山", "--board", "Friends"])
            .expect_success(),
        "的第1楼",
    );
}

#[test]
fn returns_stored_posts_when_forum_is_down() {
    let forum = MockForum::start();
    let sandbox = create_cataloged_sandbox(&forum);
    let hits = sandbox.run_cli(&["search", "宿舍", "--json"]).expect_json()["hits"].take();
    let stored_id = &hits[0]["thread_id"];
    sandbox.run_cli(&["read", "Job", &stored_id.to_string()]).expect_success();
    forum.take_requests();
    forum.inject_fault("/", 100, Fault::Status(500));
    let result = call_gather(&sandbox, json!({"query": "宿舍", "max_threads": 4}));
    assert_contains(&result["notes"], "Only what is stored");
    assert_eq!(&result["threads"][0]["thread_id"], stored_id);
    assert!(!collect_floors(&result["threads"][0]).is_empty());
    assert_eq!(count_page_requests(&forum), 6, "two threads, each tried three times");
}

#[test]
fn returns_fetched_threads_after_fetch_timeout() {
    let forum = MockForum::start();
    let sandbox = create_cataloged_sandbox(&forum);
    sandbox.run_cli(&["gather", "宿舍问题3", "--max-threads", "1"]).expect_success();
    forum.inject_fault("/article", 9, Fault::Stall(Duration::from_mins(10)));
    let (database, base_url) = (sandbox.data_directory(), forum.url.parse().unwrap());
    let service = Service::new(Settings { database, delay: Duration::ZERO, base_url })
        .with_forum_client(forum.create_client(sandbox.home(), Some(forum.create_session_cookie())))
        .with_fetch_timeout(Duration::from_millis(50));
    let request = GatherRequest { query: "宿舍".into(), max_threads: 10, ..Default::default() };
    let result =
        json!(service.gather_posts(&request, &Default::default(), &mut |_, _| {}).unwrap());
    assert_contains(&result["notes"], "seconds for reading the forum ran out");
    assert!(as_array(&result["threads"]).iter().any(|thread| !collect_floors(thread).is_empty()));
}
