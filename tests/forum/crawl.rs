//! Client tests against the independently written reference server.

use std::time::{Duration, Instant};

use byr_mcp::forum::{EndpointKind, Error, FeedResponse};
use byr_mcp::model::{Post, PostTime};
use byr_mcp::text::{decode_emoji, sanitize_text};
use serde_json::{Value, json};

use super::*;
use crate::support::reference_server::ReferenceServer;

fn create_client(
    reference_server: &ReferenceServer,
    home: &TempDir,
    cookie: Option<String>,
) -> ForumClient {
    crate::support::mock_forum::create_client(
        &reference_server.url,
        home.path(),
        cookie,
        Duration::ZERO,
        Duration::from_secs(20),
    )
}

fn get_thread_ref(post: &Value) -> ThreadRef {
    build_thread_ref(post["board"].as_str().unwrap(), post["thread_id"].as_u64().unwrap())
}

fn normalize_text(text: &str) -> String {
    sanitize_text(&decode_emoji(text)).split_whitespace().collect()
}

fn assert_post_matches(post: &Post, expected: &Value, endpoint_kind: EndpointKind) {
    let time: PostTime = expected["posted_at"].as_str().unwrap().parse().unwrap();
    let time =
        if endpoint_kind == EndpointKind::Mobile { PostTime::from_day(time.day()) } else { time };
    assert_eq!(
        (json!([post.id, post.floor, post.author]), post.posted_at),
        (json!([expected["post_id"], expected["floor"], expected["author"]]), Some(time))
    );
    let lines = expected["body"].as_str().unwrap().lines();
    let body: String =
        lines.filter(|line| !line.contains("※ 来源:·") && !line.contains("※ 修改:·")).collect();
    assert_eq!(normalize_text(&post.body), normalize_text(&body), "{expected}");
}

/// Fetches a thread page by page and compares it with the reference server's dump.
fn check_thread(forum: &ForumClient, posts: &[Value], debug_output: &mut String) -> Result<()> {
    for (expected, number) in posts.chunks(10).zip(1..) {
        let page = forum.fetch_thread_page(
            create_agent_context(),
            &get_thread_ref(&posts[0]),
            number,
            &Coverage::default(),
        )?;
        let thread = &page.update.thread;
        *debug_output += &format!("{page:?}");
        if page.endpoint_kind == EndpointKind::Feed {
            assert_post_matches(&thread.posts[0], &posts[0], EndpointKind::Feed);
            return Err(Error::Parse("only the feed's first post".into()));
        }
        assert_eq!(
            (thread.posts.len(), page.total_pages as usize),
            (expected.len(), posts.len().div_ceil(10))
        );
        assert!(page.update.page.is_some());
        thread.posts.iter().zip(expected).for_each(|(post, expected_post)| {
            assert_post_matches(post, expected_post, page.endpoint_kind)
        });
        let (title, full_title) = (
            normalize_text(thread.metadata.title()),
            normalize_text(posts[0]["title"].as_str().unwrap()),
        );
        let may_be_truncated = page.endpoint_kind == EndpointKind::Mobile || number > 1;
        assert!(
            title == full_title || may_be_truncated && full_title.starts_with(&title),
            "{title} for {full_title}"
        );
    }
    Ok(())
}

fn group_by_thread(dump: &[Value]) -> impl Iterator<Item = &[Value]> {
    dump.chunk_by(|a, b| get_thread_ref(a) == get_thread_ref(b))
}

#[test]
#[ignore = "needs ../shared"]
fn threads_match_dump() {
    let reference_server =
        ReferenceServer::start(5000, &["--private", "Job", "--forbidden", "Talking"]);
    let (dump, home, mut debug_output) =
        (reference_server.dump_posts(), TempDir::new().unwrap(), String::new());
    for cookie in [Some(reference_server.create_session_cookie()), None] {
        let is_guest = cookie.is_none();
        let (forum, started_at, mut refused) =
            (create_client(&reference_server, &home, cookie), Instant::now(), 0);
        for posts in group_by_thread(&dump) {
            let expected = match posts[0]["board"].as_str().unwrap() {
                "Job" | "Talking" | "IWhisper" if is_guest => Err(Error::NeedsLogin(None)),
                "Talking" => Err(Error::AccessDenied),
                _ => Ok(()),
            };
            refused += usize::from(expected.is_err());
            assert_eq!(check_thread(&forum, posts, &mut debug_output), expected);
        }
        assert!(refused > 0);
        println!(
            "guest {is_guest}: {} requests in {:?}",
            forum.request_count(),
            started_at.elapsed()
        );
        assert!(forum.fetch_boards(create_agent_context()).unwrap().len() >= 286);
        let checks = forum.probe_endpoints(&NEVER_CANCELLED).unwrap();
        assert!(checks.iter().all(|check| check.status != CheckStatus::Failed), "{checks:#?}");
    }
    assert_eq!(reference_server.get_stats()["violations"], json!([]));
    reference_server.assert_no_canary(debug_output.as_bytes());
}

#[test]
#[ignore = "needs ../shared"]
fn lists_counts_and_feeds_match_dump() {
    let reference_server = ReferenceServer::start(5000, &[]);
    let (dump, home) = (reference_server.dump_posts(), TempDir::new().unwrap());
    let forum =
        create_client(&reference_server, &home, Some(reference_server.create_session_cookie()));
    let counts = forum.fetch_section_counts(create_agent_context()).unwrap();
    assert!(counts.failed_sections.is_empty() && forum.request_count() <= 21);
    assert_eq!(counts.boards.iter().map(|counts| counts.posts as usize).sum::<usize>(), dump.len());

    let mut listed = std::collections::BTreeMap::new();
    for board in counts.boards.iter().map(|counts| &counts.board) {
        for number in 1.. {
            let page = forum.fetch_board_page(create_agent_context(), board, number).unwrap();
            let threads = page.rows.into_iter().map(|row| row.update.thread);
            listed.extend(threads.map(|thread| {
                (thread.metadata.key.clone(), thread.reply_count().unwrap() as usize + 1)
            }));
            if number == page.total_pages {
                break;
            }
        }
        let FeedResponse::Modified(feed) =
            forum.fetch_feed(create_agent_context(), board, None).unwrap()
        else {
            assert_eq!(board.as_str(), "IWhisper");
            continue;
        };
        reference_server.assert_no_canary(format!("{feed:?}").as_bytes());
        for thread in feed.threads.iter().map(|update| &update.thread) {
            let first = dump.iter().find(|post| {
                post["post_id"] == thread.metadata.key.id && post["board"] == board.as_str()
            });
            assert_post_matches(&thread.posts[0], first.unwrap(), EndpointKind::Feed);
        }
    }
    assert_eq!(
        listed,
        group_by_thread(&dump).map(|posts| (get_thread_ref(&posts[0]), posts.len())).collect()
    );
    assert_eq!(forum.fetch_top_ten(create_agent_context()).unwrap().threads.len(), 10);
}

#[test]
#[ignore = "needs ../shared"]
fn faults_yield_correct_result_or_error() {
    let reference_server = ReferenceServer::start(600, &[]);
    let (dump, home, cookie) = (
        reference_server.dump_posts(),
        TempDir::new().unwrap(),
        reference_server.create_session_cookie(),
    );
    let forums = [0, 1].map(|_| create_client(&reference_server, &home, Some(cookie.clone())));
    let check = |forum, posts| check_thread(forum, posts, &mut String::new());
    let first = group_by_thread(&dump).next().unwrap();

    reference_server.post_json("rotate", json!({}));
    forums.iter().chain(&forums).for_each(|forum| check(forum, first).unwrap());
    assert_eq!(reference_server.get_stats()["relogins"], 1);

    for kind in
        ["500", "429", "reset", "truncate", "truncate-clean", "stall", "empty", "maintenance"]
    {
        reference_server
            .post_json("faults", json!({"seed": 1, "rate": 0.3, "kinds": [kind], "seconds": 0.02}));
        let outcomes: Vec<_> =
            group_by_thread(&dump).take(30).map(|posts| check(&forums[0], posts)).collect();
        let errors: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
        let is_expected_error =
            |error: &Error| matches!(error, Error::Unavailable(_) | Error::Parse(_));
        assert!(errors.len() < 6 && errors.iter().all(is_expected_error), "{kind}: {errors:?}");
    }
    for kind in ["too-often", "banned"] {
        reference_server.post_json("faults", json!({"kinds": [kind]}));
        reference_server.post_json("reset-stats", json!({}));
        assert!(
            forums.iter().all(|forum| matches!(check(forum, first), Err(Error::BackoffActive(_))))
        );
        assert_eq!(reference_server.get_stats()["requests"], 1);
        forums[0].clear_backoff().unwrap();
    }
    reference_server.post_json("faults", json!({}));
    reference_server.post_json("expire", json!({}));
    assert_eq!(check(&forums[1], first), Err(Error::SessionExpired));
}
