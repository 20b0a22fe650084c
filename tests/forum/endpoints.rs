use std::assert_matches;

use byr_mcp::forum::{EndpointKind, Error, FeedResponse};
use byr_mcp::model::Timestamp;

use super::*;
use crate::support::mock_forum::{CANARIES, Fault};

fn build_unknown_page_fault() -> Fault {
    Fault::Text("<html><h1>新版上线</h1></html>".into())
}

#[test]
fn fetches_thread_with_exact_times_and_no_personal_data() {
    let (mock, forum, _home) = create_logged_in_client();
    let title = "很长的标题".repeat(7);
    let body = "指定的文章不存在或链接错误\n  请勿频繁登录 <b>";
    mock.edit_thread("Job", 100, |thread| {
        (thread.title, thread.posts[0].body) = (title.clone(), body.into())
    });
    let page = fetch_page(&forum, "job", 100, 1).unwrap();
    let thread = &page.update.thread;
    assert_eq!(
        (thread.metadata.title(), thread.reply_count(), page.total_pages),
        (&*title, Some(22), 3)
    );
    assert_eq!(thread.posts[0].body, body);
    assert_eq!(thread.posts[1].posted_at.unwrap().to_string(), "2024-03-05T11:00:00+08:00");
    assert!(page.update.page.is_some_and(|span| span.is_first && !span.is_last));
    assert!(thread.posts.iter().all(|post| post.behind_login));
    assert!(!CANARIES.iter().any(|canary| format!("{page:?}").contains(canary)));
    assert_eq!((mock.take_requests().len(), forum.request_count()), (1, 2));
}

#[test]
fn guest_reads_only_boards_with_feed() {
    let (mock, _, home) = create_logged_in_client();
    let guest = mock.create_client(home.path(), None);
    let first = fetch_page(&guest, "Job", 100, 1).unwrap();
    assert_eq!(first.feed.unwrap().threads.len(), 2);
    assert_eq!(first.update.thread.reply_count(), None);
    assert_eq!(first.update.thread.metadata.posted_at.unwrap().to_string(), "2024-03-05");
    assert_eq!(fetch_page(&guest, "Job", 100, 3).unwrap().update.thread.reply_count(), Some(22));
    assert_eq!(mock.take_requests().len(), 3);

    assert_eq!(fetch_page(&guest, "Friends", 100, 1), Err(Error::NeedsLogin(None)));
    assert_eq!(
        guest.fetch_board_page(create_agent_context(), &parse_board("Job"), 1),
        Err(Error::NeedsLogin(None))
    );
    assert!(mock.take_requests().iter().all(|target| target == "/rss/board-Friends"));

    let mut coverage = Coverage::default();
    coverage.boards.entry(parse_board("ML_DM")).or_default().feed_answered_at =
        Some(Timestamp::now());
    guest
        .fetch_thread_page(create_agent_context(), &build_thread_ref("ML_DM", 100), 1, &coverage)
        .unwrap();
    assert_eq!(mock.take_requests(), ["/n/b/article/ML_DM/100.json?page=1"]);
}

#[test]
fn classifies_each_error_in_one_request() {
    let (mock, forum, _home) = create_logged_in_client();
    assert_eq!(fetch_page(&forum, "Job", 7, 1), Err(Error::ThreadDeleted));
    assert_eq!(fetch_page(&forum, "Nowhere", 7, 1), Err(Error::NoSuchBoard));
    assert_eq!(fetch_page(&forum, "Advice", 100, 1), Err(Error::AccessDenied));
    assert_eq!(
        fetch_page(&forum, "Job", 100, 9),
        Err(Error::PageOutOfRange { requested: 9, last: 3 })
    );
    mock.expire_sessions();
    assert_eq!(fetch_page(&forum, "Job", 100, 1), Err(Error::SessionExpired));
    assert_eq!(mock.take_requests().len(), 5);

    let as_guest = |id| {
        forum.fetch_thread_page(
            create_agent_context().as_guest(),
            &build_thread_ref("Job", id),
            1,
            &Coverage::default(),
        )
    };
    assert_eq!(as_guest(7), Err(Error::ThreadDeleted));
    mock.inject_fault("/n/b/", 9, Fault::Text("sys exception: \"down\" in /srv/db.php".into()));
    assert_matches!(as_guest(100), Err(Error::Unavailable(_)));
}

#[test]
fn falls_back_to_next_endpoint_on_parse_error() {
    let (mock, forum, _home) = create_logged_in_client();
    for prefix in ["/article/", "/board/", "/rss/topten", "/n/b/section"] {
        mock.inject_fault(prefix, 99, build_unknown_page_fault());
    }
    mock.inject_fault(
        "/section/ajax_list.json?root=list-section&bo",
        99,
        build_unknown_page_fault(),
    );
    assert_eq!(fetch_page(&forum, "Job", 100, 2).unwrap().endpoint_kind, EndpointKind::Mobile);
    let list = forum.fetch_board_page(create_agent_context(), &parse_board("Job"), 1).unwrap();
    assert_eq!(
        (list.endpoint_kind, list.rows[1].update.thread.reply_count()),
        (EndpointKind::Mobile, Some(22))
    );
    let top = forum.fetch_top_ten(create_agent_context()).unwrap();
    assert_eq!(top.threads[0].thread.metadata.top10_count(), Some(23));
    assert_eq!(forum.fetch_boards(create_agent_context()).unwrap().len(), 4);

    assert_matches!(fetch_page(&forum, "Friends", 100, 1), Err(Error::Parse(_)));
    assert!(!mock.take_requests().iter().any(|target| target.starts_with("/n/b/article/Friends")));

    mock.inject_fault("/n/b/article/", 99, Fault::TruncatedBody);
    let page = fetch_page(&forum, "Job", 100, 1).unwrap();
    assert_eq!((page.endpoint_kind, page.update.thread.posts.len()), (EndpointKind::Feed, 1));
}

#[test]
fn fetches_feed_conditionally() {
    let (mock, forum, _home) = create_logged_in_client();
    let feed =
        |name, since| forum.fetch_feed(create_agent_context(), &parse_board(name), since).unwrap();
    let FeedResponse::Modified(first) = feed("Job", None) else { panic!() };
    assert_eq!(first.threads[1].thread.metadata.title(), "秋招面经 & 心得");
    assert_eq!(first.threads[1].thread.posts[0].body, "秋招面经 & 心得的第0楼");
    assert_matches!(feed("Job", first.last_modified.as_ref()), FeedResponse::NotModified { .. });
    mock.create_thread("Job", "新帖", "正文");
    mock.inject_fault("/rss/", 1, Fault::Text(String::new()));
    assert_matches!(feed("Job", first.last_modified.as_ref()), FeedResponse::Modified(_));
    assert_eq!(feed("Friends", None), FeedResponse::NoFeed);
    assert!(mock.lock_state().log.iter().all(|request| !request.cookie.contains("PASSWORD")));

    mock.edit_thread("Job", 100, |thread| thread.title = "a<b> & </item>".into());
    let top = forum.fetch_top_ten(create_agent_context()).unwrap().threads;
    assert_eq!(top[0].thread.metadata.title(), "a<b> & </item>");
    assert_eq!(
        (&top[1].thread.metadata.key, top[1].thread.metadata.top10[0].rank),
        (&build_thread_ref("ML_DM", 100), 2)
    );
}

#[test]
fn lists_counts_and_searches_reflect_changes() {
    let (mock, forum, _home) = create_logged_in_client();
    mock.add_reply("Job", 100, "顶");
    mock.edit_thread("Job", 100, |thread| drop(thread.posts.remove(0)));
    mock.edit_thread("Job", 200, |thread| thread.sticky = true);
    let rows = forum.fetch_board_page(create_agent_context(), &parse_board("Job"), 1).unwrap().rows;
    let metadata = &rows[1].update.thread.metadata;
    assert_eq!(
        (rows[0].is_sticky, rows[1].is_sticky, &metadata.author, metadata.posted_at),
        (true, false, &None, None)
    );
    assert_eq!(
        metadata.last_reply_at,
        Some(mock.lock_state().boards["Job"].threads[&100].posts[22].time)
    );

    let counts = forum.fetch_section_counts(create_agent_context()).unwrap();
    let counts: Vec<_> = counts
        .boards
        .iter()
        .map(|board_counts| (board_counts.board.as_str(), board_counts.posts))
        .collect();
    assert_eq!(counts, [("Advice", 1), ("Friends", 2), ("Job", 24), ("ML_DM", 2)]);

    let search = |word| {
        forum
            .search_titles(create_agent_context(), &parse_board("Job"), (word, None), 1)
            .unwrap()
            .rows
    };
    assert_eq!((search("面经 & 心").len(), search("C++ %&b=x").len()), (1, 0));
    let sent = mock.take_requests().pop().unwrap();
    assert_eq!(sent, "/s/article?b=Job&t1=C%252B%252B%20%2525%26b%3Dx&au=&p=1");
}

#[test]
fn successful_probe_ends_backoff() {
    let (mock, forum, _home) = create_logged_in_client();
    mock.inject_fault("/", 2, Fault::Text("您的IP地址不允许访问".into()));
    assert_matches!(forum.fetch_top_ten(create_agent_context()), Err(Error::BackoffActive(_)));
    assert_eq!(forum.probe_endpoints(&NEVER_CANCELLED).unwrap()[0].status, CheckStatus::Failed);
    assert_eq!((forum.request_count(), forum.get_active_backoff().unwrap().seconds), (2, 600));

    let checks = forum.probe_endpoints(&NEVER_CANCELLED).unwrap();
    assert!(checks.iter().all(|check| check.status == CheckStatus::Ok), "{checks:#?}");
    assert!(
        format!("{checks:?}").is_ascii()
            && !format!("{checks:?}").contains(crate::support::mock_forum::USER)
    );
    assert_eq!(
        (forum.request_count(), forum.get_active_backoff()),
        (2 + checks.len() as u64, None)
    );
}
