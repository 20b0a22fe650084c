//! Parser tests on captured forum pages.

use std::collections::HashSet;

use byr_mcp::forum::parse;
use byr_mcp::model::{PostTime, Thread, Timestamp};
use byr_mcp::text::extract_own_text;
use serde_json::{Value, json};

use super::*;

fn read_capture(name: &str) -> Vec<u8> {
    std::fs::read(crate::support::reference_server::resolve_shared_path("forum/samples").join(name))
        .unwrap()
}

fn get_capture_time() -> Timestamp {
    "2026-04-30T15:58:00+08:00".parse().unwrap()
}

fn parse_time(text: &str) -> Option<PostTime> {
    Some(text.parse().unwrap())
}

fn assert_no_personal_data(thread: &Thread) {
    let debug_text = format!("{thread:?}");
    let personal =
        ["192.0.2.", "198.51.100.", "203.0.113.", "2001:db8", "示例昵称", "uploadFace", "双鱼座"];
    for text in personal {
        assert!(!debug_text.contains(text), "{text} in {debug_text}");
    }
}

fn parse_thread_capture(id: u64, page: u32) -> ThreadPage {
    let bytes = read_capture(&format!("desktop-thread-IWhisper-{id}-p{page}.html"));
    let parsed =
        parse::parse_desktop_thread(&bytes, &build_thread_ref("IWhisper", id), get_capture_time())
            .unwrap();
    assert!(parsed.page == page && parsed.update.page.is_some());
    assert_no_personal_data(&parsed.update.thread);
    parsed
}

#[test]
#[ignore = "needs ../shared"]
fn parses_board_page() {
    let list = parse::parse_desktop_list(
        &read_capture("desktop-board-IWhisper-p1.html"),
        get_capture_time(),
    )
    .unwrap();
    assert_eq!((list.page, list.total_pages, list.total_threads), (1, 134, Some(4016)));
    assert_eq!(
        Vec::from_iter(list.rows.iter().map(|row| row.is_sticky)),
        Vec::from_iter((0..30).map(|n| n < 9))
    );
    for (row, id, title_end, author, posted, replies, replied) in [
        (1, 5738890, "等商业或", "user03", "2023-05-17", 0, "2023-05-17"),
        (10, 8840031, "1/5吗？", "IWhisper#383", "2026-04-30 13:27:35", 10, "2026-04-30 15:57:31"),
        (30, 8830220, "磕一个", "IWhisper#796", "2026-04-25", 27, "2026-04-30 15:43:27"),
    ] {
        let thread = &list.rows[row - 1].update.thread;
        let metadata = &thread.metadata;
        assert_eq!(
            (metadata.key.id, metadata.author.as_deref(), thread.reply_count()),
            (id, Some(author), Some(replies))
        );
        assert_eq!(
            (metadata.posted_at, metadata.last_reply_at),
            (parse_time(posted), parse_time(replied))
        );
        assert!(metadata.title().ends_with(title_end));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn parses_long_thread() {
    let mut posts = Vec::new();
    for page in [parse_thread_capture(8830220, 1), parse_thread_capture(8830220, 2)] {
        let thread = page.update.thread;
        assert_eq!((page.total_pages, thread.reply_count(), thread.posts.len()), (3, Some(27), 10));
        assert!(
            thread.metadata.title().starts_with("暑期大调查")
                && thread.metadata.title().ends_with("磕一个")
        );
        posts.extend(thread.posts);
    }
    for (floor, id, author, posted_at, start, end) in [
        (0, 8830220, 796, "2026-04-25 18:07:24", "想收集下", "没有的点踩"),
        (2, 8830269, 811, "2026-04-25 18:49:37", "真的假的", "真的假的"),
        (7, 8830903, 791, "2026-04-26 09:55:33", "没找到", "部门"),
        (9, 8831211, 897, "2026-04-26 12:53:33", "t", "t"),
        (10, 8831255, 920, "2026-04-26 13:25:36", "", ""),
        (15, 8833014, 838, "2026-04-27 15:57:40", "这也能被踩", ""),
        (19, 8834081, 73, "2026-04-28 10:02:36", "bd", "bd"),
    ] {
        let post = &posts[floor as usize];
        assert_eq!((post.floor, post.id, post.posted_at), (floor, id, parse_time(posted_at)));
        assert_eq!(post.author, Some(format!("IWhisper#{author}")));
        let own_text = extract_own_text(&post.body);
        assert!(own_text.starts_with(start) && own_text.ends_with(end), "{own_text}");
        assert!(start != end || own_text == start, "{own_text}");
    }
    assert!(posts[7].body.contains("的大作中提到") && !posts[7].body.contains(") 的大作"));
}

#[test]
#[ignore = "needs ../shared"]
fn parses_thread_with_pasted_headers() {
    let page = parse_thread_capture(5738890, 1);
    let Thread { metadata, posts, .. } = &page.update.thread;
    assert_eq!((page.total_pages, posts.len(), metadata.author.as_deref()), (1, 1, Some("user03")));
    assert_eq!(metadata.posted_at, parse_time("2023-05-17 23:47:07"));
    assert!(metadata.title().ends_with("商业或宣传信息"));
    let body = &posts[0].body;
    assert!(body.starts_with("相关提醒") && body.ends_with("抄送id版。"), "{body}");
    assert_eq!(body.matches("发信站").count(), 6);
}

#[test]
#[ignore = "needs ../shared"]
fn parses_home_page() {
    let top =
        parse::parse_home_page(&read_capture("desktop-home-widgets.html"), get_capture_time())
            .unwrap()
            .threads;
    assert_eq!(
        HashSet::<_>::from_iter(top.iter().map(|update| &update.thread.metadata.key)).len(),
        8
    );
    for (rank, thread, count, title_end) in [
        (1, "Joke/740372", 7, " 2026.5.4"),
        (3, "Talking/6450836", 3, "'s Daily【127】"),
        (8, "WorkLife/1234544", 1, ""),
    ] {
        let metadata = &top[rank - 1].thread.metadata;
        assert_eq!((&*metadata.key.to_string(), metadata.top10_count()), (thread, Some(count)));
        assert!(metadata.title().ends_with(title_end));
    }
}

/// Wraps the captured user object and text in the mobile and feed response formats.
#[test]
#[ignore = "needs ../shared"]
fn parses_single_post() {
    let bytes = read_capture("desktop-single-post-Cycling-174199.json");
    let real: Value = serde_json::from_str(&encoding_rs::GBK.decode(&bytes).0).unwrap();
    let article = json!({"id": real["id"], "pos": 1, "content": "", "poster": real["user"]});
    let data = json!({"articles": [article], "pagination": {"current": 1, "total": 1}});
    let response = json!({"success": true, "data": data}).to_string();
    let page = parse::parse_mobile_thread(
        response.as_bytes(),
        &build_thread_ref("Cycling", 173829),
        get_capture_time(),
    )
    .unwrap();
    let post = &page.update.thread.posts[0];
    assert_eq!((post.id, post.author.as_deref()), (174199, Some("user35")));
    assert_no_personal_data(&page.update.thread);

    let item = json!({"link": "/article/Cycling/174199", "description": real["content"]});
    let post = &parse_feed_items(&[item])[0].posts[0];
    assert_eq!(
        (&*post.body, post.posted_at),
        ("@user36 memit", Some(PostTime::from_unix_seconds(1683797473)))
    );
}

fn parse_feed_items(items: &[Value]) -> Vec<Thread> {
    let item = |item: &Value| {
        let field = |name| format!("<{name}>{}</{name}>", item[name].as_str().unwrap_or_default());
        let fields = ["title", "link", "author", "pubDate"].map(field).concat();
        let text = item["description"].as_str().unwrap();
        format!("<item>{fields}<description><![CDATA[{text}]]></description></item>")
    };
    let xml =
        format!("<rss><channel>{}</channel></rss>", String::from_iter(items.iter().map(item)));
    let top =
        parse::parse_top_ten_feed(&encoding_rs::GBK.encode(&xml).0, get_capture_time()).unwrap();
    top.threads.into_iter().map(|update| update.thread).inspect(assert_no_personal_data).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn parses_feed_items() {
    let items: Vec<Value> =
        serde_json::from_slice(&read_capture("topten-feed-items-2016-2017.json")).unwrap();
    let threads = parse_feed_items(&items);
    let post = |item: usize| &threads[item - 1].posts[0];
    assert_eq!(threads[0].metadata.posted_at, parse_time("2017-07-27 01:15:04"));
    assert_eq!((&*post(2).body, &*post(4).body,), ("1年制的", "沉了吧"));
    assert!(post(5).body.starts_with("如题\n--\n好人") && post(5).body.ends_with("哈哈"));
    assert_eq!(post(4).posted_at, parse_time("2017-05-08 01:05:28"));
    assert!(post(3).body.contains("(>_<)") && post(6).body.contains("\n--应该是"));
    for (item, link) in
        [(7, "MathModel/15825/265"), (8, "KaraOK/100627/227"), (9, "DigiLife/300469/383")]
    {
        assert_eq!(post(item).attachments, [format!("https://bbs.byr.cn/att/{link}")]);
    }
    assert_eq!((&*post(7).body, &*post(8).body), ("", ""));
    assert!(post(9).body.starts_with("刚刚") && !post(9).body.contains("upload"));
    assert!(
        post(10).body.starts_with("[搓我](http") && post(10).body.ends_with("&songid=1234567890)")
    );
    let last = &threads[10];
    assert_eq!(
        (&last.metadata.key, last.posts.len(), last.metadata.posted_at),
        (&build_thread_ref("ML_DM", 20774), 0, None)
    );
}
