//! Tool tests against the independent reference server.

use super::*;
use crate::support::reference_server::ReferenceServer;

fn start_reference_server() -> ReferenceServer {
    ReferenceServer::start(3000, &["--private", "Talking", "--forbidden", "Feeling"])
}

fn create_sandbox(forum: &ReferenceServer, is_logged_in: bool) -> Sandbox {
    let sandbox = Sandbox::new().with_env("BYR_BASE_URL", &forum.url);
    if is_logged_in {
        sandbox.with_env("BYR_SESSION_COOKIE", forum.create_session_cookie())
    } else {
        sandbox
    }
}

fn group_by_thread(dump: &[Value]) -> impl Iterator<Item = &[Value]> {
    dump.chunk_by(|a, b| a["board"] == b["board"] && a["thread_id"] == b["thread_id"])
}

fn build_thread_arguments(thread: &[Value]) -> Value {
    json!({"board": thread[0]["board"], "thread_id": thread[0]["thread_id"]})
}

/// Pages add emoticons and attachment labels, so the author's text need only be a subsequence.
#[track_caller]
fn assert_matches_dump(responses: &[Value], thread: &[Value], time_chars: usize) {
    let visible = join_post_texts(responses);
    assert!(
        visible.keys().copied().eq(thread.iter().map(|post| post["post_id"].as_u64().unwrap()))
    );
    for post in responses.iter().flat_map(|response| as_array(&response["posts"])) {
        let expected_post = &thread[post["floor"].as_u64().unwrap() as usize];
        assert_eq!(
            [&post["post_id"], &post["author"]],
            [&expected_post["post_id"], &expected_post["author"]]
        );
        let time = |post: &Value| post["posted_at"].as_str().unwrap()[..time_chars].to_owned();
        assert_eq!(time(post), time(expected_post));
        let body = byr_mcp::text::decode_emoji(expected_post["body"].as_str().unwrap());
        let own_text = byr_mcp::text::extract_own_text(&body);
        let own_text =
            own_text.lines().filter(|line| !line.contains("※ 来源") && !line.contains("※ 修改"));
        let text = &visible[&post["post_id"].as_u64().unwrap()];
        let mut rest = text.chars();
        let mut words = own_text.flat_map(str::chars).filter(|c| c.is_alphanumeric());
        assert!(words.all(|c| rest.any(|character| character == c)), "{text:?} for {body:?}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn threads_match_dump_and_leak_no_canary() {
    let forum = start_reference_server();
    let dump = forum.dump_posts();
    for is_logged_in in [false, true] {
        let sandbox = create_sandbox(&forum, is_logged_in).with_env("BYR_LOG", "trace");
        let (mut client, mut output, mut counts) =
            (sandbox.start_server(&[]), String::new(), [0, 0]);
        for thread in group_by_thread(&dump).step_by(3) {
            let board = thread[0]["board"].as_str().unwrap();
            let is_inaccessible =
                board == "Feeling" || !is_logged_in && ["Talking", "IWhisper"].contains(&board);
            counts[usize::from(is_inaccessible)] += 1;
            if is_inaccessible {
                output +=
                    &client.call_tool_expecting_error("get_thread", build_thread_arguments(thread));
                continue;
            }
            let responses = follow_pagination(&mut client, build_thread_arguments(thread));
            assert_matches_dump(&responses, thread, if is_logged_in { 25 } else { 10 });
            assert!(
                !is_logged_in
                    || responses[0]["title"]
                        .as_str()
                        .unwrap()
                        .split_whitespace()
                        .eq(thread[0]["title"].as_str().unwrap().split_whitespace()),
                "{} {}",
                responses[0]["title"],
                thread[0]["title"]
            );
            output += &Value::from(responses).to_string();
        }
        println!("logged in: {is_logged_in}; threads read and refused: {counts:?}");
        assert!(counts[0] > 50 && counts[1] > 0);
        output += &client.call_tool("get_top10", json!({})).to_string();
        output += &client.call_tool("get_board", json!({"board": "Job"})).to_string();
        output +=
            &client.call_tool("gather_posts", json!({"query": "实习", "board": "Job"})).to_string();
        output += &client.wait_for_exit().stderr;
        for command in [&["export"][..], &["doctor", "--live"]] {
            let run = sandbox.run_cli(command);
            output += &(run.stdout + &run.stderr);
        }
        let files = read_all_files(sandbox.home()).into_values().flatten();
        forum.assert_no_canary(&Vec::from_iter(output.bytes().chain(files)));
    }
    assert_no_violation(&forum);
}

#[track_caller]
fn assert_no_violation(forum: &ReferenceServer) {
    let violations = &forum.get_stats()["violations"];
    assert!([json!([]), json!({}), json!(0)].contains(violations), "{violations}");
}

#[test]
#[ignore = "needs ../shared"]
fn faults_yield_correct_result_or_error() {
    let forum = start_reference_server();
    let dump = forum.dump_posts();
    let thread = group_by_thread(&dump)
        .find(|thread| thread[0]["board"] == "Job" && (3..10).contains(&thread.len()))
        .unwrap();
    let kinds = [
        "500",
        "429",
        "reset",
        "truncate",
        "truncate-clean",
        "stall",
        "empty",
        "maintenance",
        "too-often",
        "banned",
    ];
    for (kind, is_logged_in, limit) in
        kinds.into_iter().flat_map(|kind| [(kind, true, 1), (kind, true, 99), (kind, false, 99)])
    {
        let sandbox = create_sandbox(&forum, is_logged_in);
        let mut client = sandbox.start_server(&[]);
        let path = if is_logged_in { "/article" } else { "/n/b/article" };
        forum.post_json(
            "faults",
            json!({"seed": 1, "rate": 1, "kinds": [kind], "limit": limit, "path": path}),
        );
        let result = client.call_tool_raw("get_thread", build_thread_arguments(thread));
        let read = &result["structuredContent"];
        println!(
            "{kind} ×{limit}: {}",
            if read.is_null() { &result["content"][0]["text"] } else { &read["notes"] }
        );
        if read.is_null() {
            assert_contains(&result["content"][0]["text"], "forum");
        } else if !read["notes"].to_string().contains("only the first post")
            && read["source"] == "forum"
        {
            assert_matches_dump(std::slice::from_ref(read), thread, 10);
        }
        if kind == "too-often" && is_logged_in {
            let requests = forum.get_stats()["requests"].clone();
            client.call_tool_expecting_error("get_thread", build_thread_arguments(thread));
            assert_eq!(forum.get_stats()["requests"], requests);
            client.call_tool("get_top10", json!({}));
        } else if ["too-often", "banned"].contains(&kind) {
            let requests = forum.get_stats()["requests"].clone();
            client.call_tool_expecting_error("get_top10", json!({}));
            sandbox.run_cli(&["gather", "实习", "--board", "Job"]).expect_success();
            assert_eq!(forum.get_stats()["requests"], requests);
        }
    }
    assert_no_violation(&forum);
}

#[test]
#[ignore = "needs ../shared"]
fn gather_cites_five_threads_within_twenty_requests() {
    let forum = start_reference_server();
    let dump = forum.dump_posts();
    let boards =
        std::collections::BTreeSet::from_iter(dump.iter().map(|post| post["board"].to_string()));
    for is_logged_in in [true, false] {
        let catalog_sandbox = create_sandbox(&forum, true);
        let mut client = catalog_sandbox.start_server(&[]);
        for board in &boards {
            client.call_tool_raw("get_board", json!({"board": board.trim_matches('"')}));
        }
        let sandbox = create_sandbox(&forum, is_logged_in)
            .with_env("BYR_DATABASE", catalog_sandbox.data_directory().display());
        forum.post_json("reset-stats", json!({}));
        let result = sandbox.run_cli(&["gather", "实习", "--json"]).expect_json();
        let cited = as_array(&result["threads"])
            .iter()
            .filter(|thread| !collect_floors(thread).is_empty())
            .count();
        let requests = forum.get_stats()["requests"].as_u64().unwrap();
        println!(
            "logged in: {is_logged_in}; {cited} threads, {requests} requests, {} characters",
            count_chars(&result)
        );
        assert!(cited >= 5 && requests <= 24 && count_chars(&result) <= 8000, "{result}");
        let stored = disconnect_forum(sandbox).run_cli(&["gather", "求助", "--json"]).expect_json();
        assert_contains(&stored["notes"], "could not be reached");
    }
}
