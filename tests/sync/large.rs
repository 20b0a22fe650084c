//! Sync tests against the reference server. `BYR_LONG_TESTS=1` uses 50,000 posts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::fixture::{
    BackgroundProcess, PostMap, assert_same_posts, export_records, parse_posts, select_scale,
    wait_until,
};
use crate::support::Sandbox;
use crate::support::reference_server::ReferenceServer;

const PRIVATE_BOARD: &str = "Job";
const FORBIDDEN_BOARD: &str = "Food";

fn start_reference_server(posts: u32, extra_arguments: &[&str]) -> (ReferenceServer, Sandbox) {
    let options =
        [&["--private", PRIVATE_BOARD, "--forbidden", FORBIDDEN_BOARD], extra_arguments].concat();
    let forum = ReferenceServer::start(posts, &options);
    let dump = forum.dump_posts();
    assert!(
        [PRIVATE_BOARD, FORBIDDEN_BOARD]
            .iter()
            .all(|board| dump.iter().any(|post| post["board"] == *board))
    );
    let sandbox = Sandbox::new().with_env("BYR_BASE_URL", &forum.url);
    let sandbox = sandbox.with_env("BYR_SESSION_COOKIE", forum.create_session_cookie());
    (forum, sandbox)
}

fn get_readable_posts(forum: &ReferenceServer) -> PostMap {
    let mut posts = parse_posts(&forum.dump_posts());
    posts.retain(|(board, _), _| board != FORBIDDEN_BOARD && board != "IWhisper");
    posts
}

/// The reference server adds emoticons, attachments and nicknames, so the dump's text need only be
/// a subsequence of the stored text.
#[track_caller]
fn assert_posts_stored(mut stored: PostMap, expected: &PostMap) {
    for (key, (.., text)) in &mut stored {
        let Some((.., plain)) = expected.get(key) else { continue };
        let mut stored_chars = text.chars();
        let is_subsequence = byr_mcp::text::sanitize_text(plain)
            .chars()
            .all(|c| stored_chars.any(|character| character == c))
            && text.len() < plain.len() + 200;
        if is_subsequence || plain.contains("[bbsemoji") || plain.contains('※') {
            text.clone_from(plain);
        }
    }
    assert_same_posts(&stored, expected);
}

fn count_sync_requests(forum: &ReferenceServer, sandbox: &Sandbox, sync: &str) -> u64 {
    forum.post_json("reset-stats", json!({}));
    sandbox.run_cli(&["sync", sync]).expect_success();
    let stats = forum.get_stats();
    assert_eq!((&stats["violations"], &stats["max_in_flight"]), (&json!([]), &json!(1)));
    println!("sync {sync}: {} requests, {}", stats["requests"], stats["by_surface"]);
    stats["requests"].as_u64().unwrap()
}

/// Counts one request for the board list, plus one per list page and thread page.
fn compute_min_requests(posts: &PostMap, boards: u64) -> u64 {
    let mut threads = BTreeMap::<_, BTreeMap<_, u64>>::new();
    for ((board, _), (thread, ..)) in posts {
        *threads.entry(board).or_default().entry(thread).or_default() += 1;
    }
    let pages = |board: &BTreeMap<_, u64>| {
        (board.len() as u64).div_ceil(30) - 1
            + board.values().map(|post_count| post_count.div_ceil(10)).sum::<u64>()
    };
    1 + boards + threads.values().map(pages).sum::<u64>()
}

#[test]
#[ignore = "needs ../shared"]
fn full_and_recent_sync_are_complete_and_efficient() {
    let (forum, sandbox) = start_reference_server(select_scale(5_000, 50_000), &[]);
    let full_requests = count_sync_requests(&forum, &sandbox, "full");
    let (lines, mut existing) = (export_records(&sandbox), get_readable_posts(&forum));
    assert_posts_stored(parse_posts(&lines), &existing);
    forum.assert_no_canary(serde_json::to_string(&lines).unwrap().as_bytes());
    let boards = lines.iter().filter(|line| line["kind"] == "board").count() as u64 - 1;
    let min_requests = compute_min_requests(&existing, boards);
    println!("{} posts; the least possible is {min_requests} requests", existing.len());
    assert!(full_requests * 100 <= min_requests * 105);

    let (rerun_requests, idle_requests) = (
        count_sync_requests(&forum, &sandbox, "full"),
        count_sync_requests(&forum, &sandbox, "recent"),
    );
    assert!(rerun_requests <= idle_requests && idle_requests <= 40);
    let ((board, _), (thread, ..)) =
        existing.iter().max_by_key(|(_, (_, floor, ..))| floor).unwrap();
    forum.post_json("reply", json!({"board": board, "thread_id": thread, "body": "新回复"}));
    assert!(count_sync_requests(&forum, &sandbox, "recent") <= rerun_requests + 4);

    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..select_scale(2, 8) {
        existing = get_readable_posts(&forum);
        std::thread::sleep(Duration::from_secs(1));
        apply_random_changes(&forum, &existing, &mut rng);
        count_sync_requests(&forum, &sandbox, "recent");
        let (mut new, mut stored) =
            (get_readable_posts(&forum), parse_posts(&export_records(&sandbox)));
        new.retain(|key, _| !existing.contains_key(key));
        stored.retain(|key, _| new.contains_key(key));
        assert!(!new.is_empty());
        assert_posts_stored(stored, &new);
    }
}

/// Half of the changes target the most recently changed threads.
fn apply_random_changes(forum: &ReferenceServer, posts: &PostMap, rng: &mut fastrand::Rng) {
    let mut posts: Vec<_> = posts
        .iter()
        .map(|((board, id), (thread, _, posted_at, _))| (posted_at, board, *thread, *id))
        .collect();
    posts.sort();
    for _ in 0..80 {
        let start_index = if rng.bool() { 0 } else { posts.len() - 40 };
        let (posted_at, board, thread, id) = posts.remove(rng.usize(start_index..posts.len()));
        let endpoint = match rng.u8(..10) {
            0..2 => "new-thread",
            2..5 => "delete-post",
            5 => "delete-thread",
            _ => "reply",
        };
        let body = format!("新内容{}", rng.u32(..));
        let arguments = json!({"board": board, "thread_id": thread, "post_id": id, "title": "新帖", "body": body});
        let response = forum.post_json(endpoint, arguments);
        match endpoint {
            "delete-thread" => posts.retain(|post| (post.1, post.2) != (board, thread)),
            "delete-post" => {}
            _ => posts.push((
                posted_at,
                board,
                response["thread_id"].as_u64().unwrap(),
                response["post_id"].as_u64().unwrap(),
            )),
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn random_kills_lose_no_posts() {
    let (forum, sandbox) = start_reference_server(select_scale(3_000, 50_000), &["--latency", "4"]);
    let mut rng = fastrand::Rng::with_seed(9);
    for _ in 0..select_scale(4, 20) {
        let mut sync = BackgroundProcess::start(sandbox.build_cli_command(&["sync", "full"]));
        std::thread::sleep(Duration::from_millis(rng.u64(100..4500)));
        println!("killed while running: {}", sync.child.try_wait().unwrap().is_none());
    }
    sandbox.run_cli(&["sync", "full"]).expect_success();
    assert_posts_stored(parse_posts(&export_records(&sandbox)), &get_readable_posts(&forum));
}

#[test]
#[ignore = "needs ../shared"]
fn completes_with_ten_percent_faults() {
    let (forum, sandbox) = start_reference_server(select_scale(3_000, 10_000), &[]);
    let kinds =
        ["500", "429", "reset", "truncate", "truncate-clean", "stall", "empty", "maintenance"];
    forum.post_json("faults", json!({"seed": 3, "rate": 0.1, "kinds": kinds, "seconds": 0.05}));
    let runs = (1..10).find(|_| sandbox.run_cli(&["sync", "full"]).code == Some(0)).unwrap();
    println!("{runs} runs, {} faults", forum.get_stats()["faults"]);
    let lines = export_records(&sandbox);
    assert_posts_stored(parse_posts(&lines), &get_readable_posts(&forum));
    assert!(
        !lines
            .iter()
            .any(|record| record["kind"] == "deleted_post" || record.get("deleted").is_some())
    );
}

#[test]
#[ignore = "needs ../shared"]
fn public_sync_uses_conditional_requests_and_skips_private_boards() {
    let (forum, sandbox) = start_reference_server(3_000, &[]);
    count_sync_requests(&forum, &sandbox, "public");
    let (stored, mut expected) =
        (parse_posts(&export_records(&sandbox)), get_readable_posts(&forum));
    assert!(stored.len() > 200 && !stored.keys().any(|(board, _)| board == PRIVATE_BOARD));
    expected.retain(|key, _| stored.contains_key(key));
    assert_posts_stored(stored, &expected);
    count_sync_requests(&forum, &sandbox, "public");
    let stats = forum.get_stats();
    assert_eq!(stats["not_modified"], stats["by_surface"]["rss_board"].as_u64().unwrap() - 2);
}

#[test]
#[ignore = "needs ../shared"]
fn agent_has_priority_over_watch_under_shared_rate_limit() {
    let (forum, sandbox) = start_reference_server(3_000, &["--latency", "20"]);
    let threads: Vec<Value> = forum
        .dump_posts()
        .into_iter()
        .filter(|post| post["board"] == PRIVATE_BOARD && post["floor"] == 0)
        .collect();
    sandbox.run_cli(&["sync", "full", "--catalog-only", "--board", PRIVATE_BOARD]).expect_success();
    let sandbox = sandbox.with_env("BYR_DELAY", "0.3");
    let mut servers = [sandbox.start_server(&[]), sandbox.start_server(&[])];
    forum.post_json("reset-stats", json!({}));
    let _watch = BackgroundProcess::start(sandbox.build_cli_command(&["sync", "watch"]));
    let requests = || forum.get_stats()["requests"].as_u64().unwrap();
    wait_until("the watch", || requests() > 3);
    for (index, thread) in threads.iter().take(6).enumerate() {
        let server = &mut servers[index % 2];
        let (started_at, before) = (Instant::now(), requests());
        let arguments = json!({"board": PRIVATE_BOARD, "thread_id": thread["thread_id"]});
        assert_eq!(server.call_tool("get_thread", arguments)["source"], "forum");
        println!(
            "get_thread: {:?}, {} requests meanwhile",
            started_at.elapsed(),
            requests() - before
        );
        assert!(
            server.call_tool("search_posts", json!({"board": PRIVATE_BOARD}))["hits"][0]
                .is_object()
        );
    }
    sandbox.run_cli(&["search", "实习"]).expect_success();
    let stats = forum.get_stats();
    println!("{stats}");
    assert_eq!((&stats["max_in_flight"], &stats["violations"]), (&json!(1), &json!([])));
    assert!(stats["min_gap_ms"].as_f64().unwrap() >= 300.0);
}
