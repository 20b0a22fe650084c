use encoding_rs::{BIG5, GBK};
use serde_json::{Value, json};

use super::mock::{MockSite, build_html_response, build_not_found, build_redirect, build_response};
use super::{NOTICE_HTML, WebServer, assert_contains, collect_field, create_sandbox, expect_str};

const EXTRACT_TOOL: &str = "extract_webpage_content";

fn extract_with_content_type(kind: &'static str, page: impl Into<Vec<u8>>) -> Value {
    let page = page.into();
    let site = MockSite::new(move |_| build_response(200, &[("Content-Type", kind)], &page));
    WebServer::from_site(&site)
        .call_tool(EXTRACT_TOOL, json!({"url": site.build_url("/"), "include_links": true}))
}

fn extract_html(page: impl Into<Vec<u8>>) -> Value {
    extract_with_content_type("text/html", page)
}

#[test]
fn keeps_structure_and_strips_boilerplate() {
    let data = &extract_html(NOTICE_HTML)["data"];
    let content = expect_str(&data["content"]);
    assert!(content.starts_with("# 关于秋季学期奖学金评审的通知\n\n各学院："), "{content}");
    for part in [
        "评审办法见评审细则，",
        "## 申请条件\n\n3. 课程全部合格，没有违纪记录；\n4. 导师同意推荐。",
        "> 材料一经提交",
        "| 学院 | 等级 | 名额 |\n| - | - | - |\n| 信息学院 | 一等 | 12 |\n| 信息学院 | 二等 | 30 |\n| 合计 |",
        "```sh\nzip 学院_汇总.zip *.xlsx\n  ls -l\n```",
    ] {
        assert_contains(content, part);
    }
    assert!(!["脚本里的字", "机构设置", "版权所有"].iter().any(|part| content.contains(part)));
    assert_eq!(data["title"], "示例大学研究生院");
    assert_eq!(collect_field(&data["headings"], "level"), [1, 2, 2]);
    assert_eq!(
        collect_field(&data["links"], "text"),
        ["评审细则", "申请表", "学校首页", "机构设置", "网站地图"]
    );
    assert_eq!(data["links"][0]["url"], format!("{}news/rules.html", expect_str(&data["url"])));
}

#[test]
fn keeps_semantic_markup() {
    let added = "<h3><button>何时截止？</button></h3><p><del>5日</del>9日，10<sup>3</sup>元</p>";
    let data = extract_html(NOTICE_HTML.replacen("<h2", &format!("{added}<h2"), 1))["data"].take();
    assert_contains(expect_str(&data["content"]), "### 何时截止？\n\n~~5日~~9日，10^3元");
}

#[test]
fn result_is_independent_of_encoding() {
    let content =
        |kind, page: &[u8]| extract_with_content_type(kind, page)["data"]["content"].take();
    let clean = content("text/html", NOTICE_HTML.as_bytes());
    let utf16: Vec<u8> =
        format!("\u{feff}{NOTICE_HTML}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(content("text/html; charset=gbk", &GBK.encode(NOTICE_HTML).0), clean);
    assert_eq!(
        content("TEXT/HTML; charset=UTF-8", NOTICE_HTML.replace('\n', "\r\n").as_bytes()),
        clean
    );
    assert_eq!(content("", format!("\u{feff}{NOTICE_HTML}").as_bytes()), clean);
    assert_eq!(content("text/html", &utf16), clean);
    let traditional = "本學期的獎學金申請即將開始，請同學們準時繳交資料。";
    assert_eq!(content("text/plain", &BIG5.encode(traditional).0), traditional);
}

#[test]
fn passes_plain_text_without_escapes() {
    assert_eq!(
        extract_with_content_type("text/markdown", "# a_b <c>\n\x1b[2J")["data"]["content"],
        "# a_b <c>\n[2J"
    );
}

#[test]
fn falls_back_to_full_page() {
    let article = "<p>这段正文要等脚本运行之后才会显示出来，但它本来就在页面里。</p>".repeat(20);
    let hidden =
        extract_html(format!("<p>请稍候</p><div style='visibility: hidden'>{article}</div>"));
    assert_contains(&hidden["data"]["content"], "本来就在页面里");
    assert_contains(&hidden["notes"], "whole page");

    let item = |n| format!("<li><a href=/{n}>第{n}号通知：关于放假的安排</a>");
    let list = extract_html(format!(
        "<ul>{}</ul><p>版权所有，示例大学，地址：示例路一号，邮编：000000</p>",
        (0..80).map(item).collect::<String>()
    ));
    assert_contains(&list["data"]["content"], "第79号通知");
    assert_eq!(collect_field(&list["data"]["links"], "url").len(), 50);
}

#[test]
fn converts_layout_table_to_paragraphs() {
    let article = "<p>很久以前的网页，整个版面都是一张表格，正文只是其中的一格。</p>".repeat(8);
    let page = extract_html(format!(
        "<table><tr><td>左<td>右<tr><td><a href=/>首页</a><td>{article}</table>"
    ));
    assert_contains(expect_str(&page["data"]["content"]), "一格。\n\n很久以前");
}

#[test]
fn empty_page_has_diagnostic_note() {
    assert_contains(
        &extract_html("<div id=app></div><script src=a.js></script>")["notes"],
        "Scripts are not run",
    );
    assert_contains(
        &extract_html("<meta http-equiv=Refresh content='0; URL=/new?a=1'>")["notes"],
        "/new?a=1",
    );
    assert_contains(&extract_html("<frameset><frame src=inner.html>")["notes"], "/inner.html");
    assert_eq!(extract_html("")["data"]["content"], "");
}

#[test]
fn paginates_with_one_request() {
    let site = MockSite::new(|_| build_html_response(NOTICE_HTML));
    let mut web = WebServer::start(create_sandbox(&site).with_env("MCP_RATE_LIMIT_EXTRACT", 1));
    let (mut joined, mut start) = (String::new(), json!(0));
    while !start.is_null() {
        let part = web.call_tool_for_data(
            EXTRACT_TOOL,
            json!({"url": site.build_url("/"), "max_length": 100, "start_index": start}),
        );
        joined += expect_str(&part["content"]);
        start = part["next_start_index"].clone();
    }
    assert_eq!(extract_html(NOTICE_HTML)["data"]["content"], joined);
    assert_eq!(site.get_request_paths(), ["/robots.txt", "/"]);
}

#[test]
fn checks_cached_robots_txt_on_each_redirect() {
    let site = MockSite::new(|request| match request.path() {
        "/robots.txt" => build_redirect(301, "/rules"),
        "/rules" => build_html_response(
            "User-agent: *\nDisallow: /\n\nUser-agent: byr-mcp\nDisallow: /private",
        ),
        "/door" => build_redirect(302, "/private/b"),
        _ => build_html_response("hello"),
    });
    let (mut web, url_arguments) =
        (WebServer::from_site(&site), |path| json!({"url": site.build_url(path)}));
    web.call_tool(EXTRACT_TOOL, url_arguments("/open"));
    assert_contains(
        web.expect_error("robots", EXTRACT_TOOL, url_arguments("/private/a")),
        "MCP_IGNORE_ROBOTS",
    );
    web.expect_error("robots", EXTRACT_TOOL, url_arguments("/door"));
    assert_eq!(site.get_request_paths(), ["/robots.txt", "/rules", "/open", "/door"]);
    web.call_tool("http_request", url_arguments("/private/a"));
    WebServer::start(create_sandbox(&site).with_env("MCP_IGNORE_ROBOTS", true))
        .call_tool(EXTRACT_TOOL, url_arguments("/private/a"));
}

#[test]
fn maps_robots_txt_status_to_policy() {
    for (status, kind) in [(401, "robots"), (403, "robots"), (503, "robots"), (404, "http_status")]
    {
        let site = MockSite::new(move |request| {
            if request.path() == "/" { build_not_found() } else { build_response(status, &[], "") }
        });
        WebServer::from_site(&site).expect_error(
            kind,
            EXTRACT_TOOL,
            json!({"url": site.build_url("/")}),
        );
    }
}

#[test]
fn declared_encodings_follow_browser_precedence() {
    let encode_gbk = |text: &str| GBK.encode(text).0.into_owned();
    let split_character = b"<meta name=description content='\xE9\x80\x9A\xE7\x9F'>";
    let build_damaged_page =
        |head: &str| [head.as_bytes(), split_character, "未登录".as_bytes()].concat();
    let late_meta = format!("<script>{}</script><meta charset=utf-8>", "f();".repeat(5000));
    for (content_type, page) in [
        ("text/html; charset=utf-8", build_damaged_page("")),
        ("text/html", build_damaged_page("<meta charset=UTF-8>")),
        ("text/html", build_damaged_page(&late_meta)),
        ("text/html", build_damaged_page("<meta charset=utf-16>")),
        (
            "text/html",
            build_damaged_page("<!-- <meta charset=gbk> --><meta charset=x><meta charset=utf8>"),
        ),
        ("text/html; charset=gbk", build_damaged_page("\u{feff}")),
        ("text/plain; Charset=\"GBK\"", encode_gbk("未登录")),
        ("text/html; charset=gbk", encode_gbk("<meta charset=utf-8>未登录")),
        ("text/html; charset=unknown", encode_gbk("<meta charset=gb2312>未登录")),
        (
            "text/html",
            encode_gbk("<meta http-equiv=content-type content='text/html; charset=gbk'>未登录"),
        ),
    ] {
        let description = format!("{content_type}: {:.80}", String::from_utf8_lossy(&page));
        assert_eq!(
            extract_with_content_type(content_type, page)["data"]["content"],
            "未登录",
            "{description}"
        );
    }
    let source_code = "<meta charset=gbk> 写在网页的开头";
    assert_eq!(
        extract_with_content_type("text/plain", source_code)["data"]["content"],
        source_code
    );
}

#[test]
fn an_undeclared_encoding_is_detected_from_the_whole_body() {
    let page = "<p>图书馆下周一起延长开放时间，请同学们凭校园卡入馆。</p>".repeat(3);
    assert_contains(&extract_html(GBK.encode(&page).0)["data"]["content"], "凭校园卡入馆");
}

#[test]
fn an_article_in_noscript_or_a_hidden_element_is_returned() {
    let boilerplate = "<p>关注本号，获取更多校园资讯，点击右上角，可以分享给朋友，也可以收藏。</p>";
    let paragraph = "<p>宣讲会定于周五下午举行，地点在教三楼，请带上简历，现场安排面试。</p>";
    for (start_tag, end_tag, paragraph_count, boilerplate_count) in [
        ("<noscript>", "</noscript>", 1, 0),
        ("<noscript>", "</noscript>", 10, 6),
        ("<noscript>", "</noscript>", 5, 10),
        ("<div id=js_content style='visibility: hidden; opacity: 0'>", "</div>", 10, 8),
        ("<div id=js_content style='VISIBILITY:hidden'>", "</div>", 2, 20),
        ("<section style='visibility:hidden'>", "</section>", 8, 10),
        ("<div style='display: none'>", "</div>", 12, 8),
        ("<div hidden>", "</div>", 12, 8),
    ] {
        let page = format!(
            "<body><div>{start_tag}{}{end_tag}</div><div><div>{}</div></div>",
            paragraph.repeat(paragraph_count),
            boilerplate.repeat(boilerplate_count)
        );
        let content = extract_html(page)["data"]["content"].take();
        assert_eq!(
            expect_str(&content).matches("现场安排面试").count(),
            paragraph_count,
            "{start_tag}"
        );
    }
}

#[test]
fn article_excludes_script_warnings_and_small_hidden_elements() {
    let extras = "<noscript>Please enable JavaScript.</noscript><noscript><img src=a.gif></noscript>\
                  <p style='visibility:hidden'>已复制</p><p hidden>加载失败</p><h2";
    let page = NOTICE_HTML.replacen("<h2", extras, 1);
    assert_eq!(extract_html(page)["data"]["content"], extract_html(NOTICE_HTML)["data"]["content"]);

    let data = extract_html(
        "<head><noscript><img src=a.gif></noscript><title>标题</title></head>正文",
    )["data"]
        .take();
    assert_eq!([&data["title"], &data["content"]], ["标题", "正文"]);
}
