//! Post cleaning on all three surfaces: the author's text is kept, and no canary is.

use byr_mcp::forum::parse;
use byr_mcp::model::apply_update;
use byr_mcp::model::{Post, Thread, Timestamp};
use html_escape::encode_text;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::support::Sandbox;
use crate::support::mock_forum::{CANARIES, Fault};

const HEADER: &str = "发信人: u1 (虚构昵称), 信区: Job<br/>标&nbsp;&nbsp;题: 标题<br/>\
                      发信站: 北邮人论坛 (Tue Mar  5 10:00:00 2024), 站内<br/><br/>";
const SOURCE_LINE: &str = "<font class=\"f005\">※ 来源:·北邮人论坛 <a href=\"http://m.example\">\
                           手机版</a>·[FROM: 203.0.113.*]</font>";
const EDIT_LINE: &str = "※ 修改:·u1 于 Mar  6 08:00:00 2024 修改本文·[FROM: 203.0.113.*]";
const SIGNATURE: &str = "虚构签名<br/>-----<br/>QQ 2718281828 \
                         <img src=\"https://bbs.byr.cn/att/Picture/2718281828/1\"/>";

fn parse_desktop_content(content: &str) -> Post {
    let pager = "<ul><li class=\"page-pre\"><i>1</i></li><li><ol class=\"page-main\">\
                 <li class=\"page-select\">1</li></ol></li></ul>";
    let post = (include_str!("../../fixtures/pages/post.html").replace("{floor}", "0"))
        .replace("{id}", "1")
        .replace("{board}", "Job")
        .replace("{content}", &format!("{HEADER}{content}"));
    let page = post + pager;
    let page = parse::parse_desktop_thread(
        &encoding_rs::GBK.encode(&page).0,
        &build_thread_ref("Job", 1),
        Timestamp::now(),
    );
    page.unwrap().update.thread.posts.remove(0)
}

fn render_feed(content: &str) -> String {
    format!(
        "<rss><channel><item><title>标题</title><link>/article/Job/1</link><author>u1</author>\
         <description><![CDATA[{HEADER}{content}]]></description></item></channel></rss>"
    )
}

fn parse_feed(content: &str) -> Post {
    let xml = render_feed(content);
    let feed = parse::parse_board_feed(
        &encoding_rs::GBK.encode(&xml).0,
        &parse_board("Job"),
        Timestamp::now(),
    );
    feed.unwrap().threads.remove(0).thread.posts.remove(0)
}

fn parse_mobile_content(content: &str) -> Post {
    let poster = json!({"id": "u1", "user_name": "虚构昵称", "qq": "2718281828"});
    let article =
        json!({"id": 1, "pos": 0, "time": "2024-03-05", "content": content, "poster": poster});
    let data = json!({"articles": [article], "pagination": {"current": 1, "total": 1}});
    let response = json!({"success": true, "data": data}).to_string();
    let page = parse::parse_mobile_thread(
        response.as_bytes(),
        &build_thread_ref("Job", 1),
        Timestamp::now(),
    );
    page.unwrap().update.thread.posts.remove(0)
}

/// A line's markup, and the text expected from it, if any.
fn generate_line() -> impl Strategy<Value = (String, Option<String>)> {
    let prefixes =
        ["", "--", "-- ", "-----", "※ ", "※ 来源：", "※ 来源: ", "※ 修改意见：", ": ", "  "];
    let text = (prop::sample::select(prefixes.to_vec()), "[a-z0-9宿舍暖气<&：]{1,8}")
        .prop_map(|(prefix, text)| format!("{prefix}{text}"));
    let literal = prop_oneof![6 => text, 2 => Just("--".to_owned()), 1 => Just(String::new())];
    let special_lines = vec![
        ("<a href=\"mailto:hr@example.com\">投递</a>".to_owned(), Some("投递 (hr@example.com)")),
        (
            "<a href=\"https://example.com/jobs\">jobs</a>".into(),
            Some("jobs (https://example.com/jobs)"),
        ),
        ("【 在 u2 (虚构昵称) 的大作中提到: 】".into(), Some("【 在 u2 的大作中提到: 】")),
        (format!("※ 来源：校报{SOURCE_LINE}附注"), Some("※ 来源：校报附注")),
        (format!(": {EDIT_LINE}"), None),
        (EDIT_LINE.into(), None),
    ];
    prop_oneof![
        4 => literal.prop_map(|text| (encode_text(&text).replace("  ", "&nbsp;&nbsp;"), Some(text))),
        1 => prop::sample::select(special_lines).prop_map(|(markup, text)| (markup, text.map(String::from))),
    ]
}

/// The forum's four ways of showing an attachment.
fn render_attachment(style: usize, path: &str, name: &str) -> String {
    let size = "<font color=\"blue\">附件(1.5MB)</font>";
    match style {
        0 => format!("<br />{size}&nbsp;<a href=\"{path}\" target=\"_blank\">{name}</a>"),
        1 => format!(
            "<br /><a href=\"{path}\" target=\"_blank\" {size} {name}(在新窗口打开)</a><br />\
             <div class=\"a-audio\" _src=\"{path}\"></div>"
        ),
        2 => format!("<br /><a href=\"{path}\"><img title=\"{name}\" src=\"{path}\"/></a>"),
        _ => format!(
            "<br /><a href=\"{path}\">单击此查看原图(52KB)</a><br />\
             <img src=\"{path}/middle\" alt=\"{name}\"/>"
        ),
    }
}

#[derive(Clone, Debug)]
enum Edit {
    None,
    AboveDelimiter,
    BelowDelimiter,
    JoinedToDelimiter,
    DelimiterRemoved,
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn author_text_is_kept_and_no_canary_is(
        lines in prop::collection::vec(generate_line(), 0..8),
        edit in prop::sample::select(vec![
            Edit::None,
            Edit::AboveDelimiter,
            Edit::BelowDelimiter,
            Edit::JoinedToDelimiter,
            Edit::DelimiterRemoved,
        ]),
        attachments in prop::collection::vec((0..4usize, "[简章a-z]{1,5}表\\.(pdf|jpg)"), 0..3),
        is_attachment_inline: bool,
    ) {
        let (markup, text): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
        let mut markup = [vec!["开头".to_owned()], markup, vec!["结尾".to_owned()]].concat().join("<br/>");
        let mut expected = [vec!["开头".to_owned()], text.into_iter().flatten().collect(), vec!["结尾".to_owned()]].concat();
        let (update, footer) = match edit {
            Edit::None => (None, format!("--<br/>{SIGNATURE}<br/>")),
            Edit::AboveDelimiter => (None, format!("--<br/><br/>{EDIT_LINE}")),
            Edit::BelowDelimiter => (Some("--\n已出"), format!("--<br/>已出<br/>{EDIT_LINE}")),
            Edit::JoinedToDelimiter => (Some("--已出"), format!("--已出<br/>{EDIT_LINE}")),
            Edit::DelimiterRemoved => (None, EDIT_LINE.to_owned()),
        };
        expected.extend(update.map(String::from));
        let (mut links, mut expected_urls) = (String::new(), Vec::new());
        for (index, (style, name)) in attachments.iter().enumerate() {
            let (path, name) = (format!("/att/Job/1/{index}"), format!("{index}{name}"));
            links += &render_attachment(*style, &path, &name);
            expected_urls.push(format!("https://bbs.byr.cn{path}"));
            expected.push(name);
        }
        if is_attachment_inline {
            markup.insert_str(0, &std::mem::take(&mut links));
        }
        let content = format!("{markup}<br/>{footer}<br/>{SOURCE_LINE}<br/>{links}");
        let mobile_content = match edit {
            Edit::None | Edit::AboveDelimiter => format!("{markup}<br>--{links}"),
            _ => content.clone(),
        };
        for post in [parse_desktop_content(&content), parse_feed(&content), parse_mobile_content(&mobile_content)] {
            prop_assert_eq!(&post.body, &expected.join("\n"));
            prop_assert_eq!(&post.attachments, &expected_urls);
            prop_assert!(!CANARIES.iter().any(|canary| format!("{post:?}").contains(canary)), "{:?}", post);
        }
    }
}

#[test]
fn update_survives_a_mobile_page_that_ends_at_the_delimiter() {
    let link = render_attachment(0, "/att/Job/1/2", "车况.pdf");
    let content = format!("出车<br/>--<br/>已出<br/>{EDIT_LINE}<br/>{SOURCE_LINE}{link}");
    let mobile_post = || parse_mobile_content(&format!("出车<br>--{link}"));
    let merge_posts = |mut posts: [Post; 2]| {
        let mut thread = Thread::new(build_thread_ref("Job", 1));
        for (post, millis) in posts.iter_mut().zip([1000, 2000]) {
            post.provenance.fetched_at = Some(Timestamp::from_millis(millis));
            apply_update(
                &mut thread,
                Thread { posts: vec![post.clone()], ..Thread::new(build_thread_ref("Job", 1)) }
                    .into(),
            );
        }
        thread.posts.remove(0).body
    };
    for post in [parse_feed(&content), parse_desktop_content(&content)] {
        assert_eq!(merge_posts([post.clone(), mobile_post()]), "出车\n--\n已出\n车况.pdf");
        assert_eq!(merge_posts([mobile_post(), post]), "出车\n--\n已出\n车况.pdf");
    }
    let without_update = parse_desktop_content(&format!("出车<br/>--<br/>{EDIT_LINE}{link}"));
    assert_eq!(merge_posts([parse_desktop_content(&content), without_update]), "出车\n车况.pdf");
}

#[test]
fn only_generated_image_names_are_dropped() {
    let get_body = |name| parse_mobile_content(&render_attachment(2, "/att/Job/1/2", name)).body;
    for name in ["IMG_1.JPG", "微信图片_20240305.png", "3.jpg", "单击此在新窗口浏览图片"]
    {
        assert_eq!(get_body(name), "");
    }
    for name in ["2024.pdf", "课表2024.png", "face.jpg", "附件(一)报名表.doc"] {
        assert_eq!(get_body(name), name);
    }
}

#[test]
fn link_and_player_targets_are_kept_once() {
    for (markup, expected) in [
        ("<a href='mailto:a@example.com'>a@example.com</a>", "a@example.com"),
        ("<a href='http://www.example.com/'>www.example.com</a>", "www.example.com"),
        ("<a href='ftp://example.com/a'>课件</a>", "课件 (ftp://example.com/a)"),
        (
            "听<div _src='http://example.com/a'><embed src='http://example.com/a'></div>",
            "听 http://example.com/a",
        ),
        ("<a href='javascript:void(0)'>展开</a> <a href='/user/query/u2'>@u2</a>", "展开 @u2"),
    ] {
        assert_eq!(parse_mobile_content(markup).body, expected);
    }
}

#[test]
fn addresses_are_dropped_from_wrapped_footers_and_forwarded_mail() {
    let markup = "转发<br/>来  源: 203.0.113.7<br/>来 源: 校报<br/>※ 来源:·北邮人论坛·<br/>\
                  [FROM: 203.0.113.*]<br/>: ※ 转载:·北邮人论坛·[FROM: 2001:db8";
    assert_eq!(parse_mobile_content(markup).body, "转发\n来 源: 校报");
}

#[test]
fn updates_file_names_and_mail_addresses_are_searchable() {
    let mock = MockForum::start();
    let content = format!(
        "<a href=\"mailto:jobs@example.org\">邮箱</a><br/>--<br/>名额已满<br/>{EDIT_LINE}<br/>{SOURCE_LINE}{}",
        render_attachment(0, "/att/Job/1/2", "朱雀宣讲材料.pdf")
    );
    mock.inject_fault("/rss/topten", 1, Fault::Text(render_feed(&content)));
    let sandbox = Sandbox::new().with_env("BYR_BASE_URL", &mock.url);
    sandbox.run_cli(&["top10"]).expect_success();
    for query in ["名额已满", "朱雀宣讲材料", "jobs@example.org"] {
        let result = sandbox.run_cli(&["search", query, "--json"]).expect_json();
        assert_eq!(result["hits"][0]["thread_id"], 1, "{result}");
    }
    assert!(!sandbox.run_cli(&["export"]).expect_success().contains("203.0.113."));
}
