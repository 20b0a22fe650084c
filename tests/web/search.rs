use serde_json::json;

use super::mock::{
    MockSite, Request, Response, build_html_response, build_not_found, build_redirect,
    build_response,
};
use super::{NOTICE_HTML, WebServer, assert_contains, collect_field, create_sandbox, expect_str};

/// Serves DuckDuckGo result pages and the pages they link to.
pub(crate) fn serve_duckduckgo_page(request: &Request) -> Response {
    let page = include_str!("../../fixtures/web/duckduckgo.html");
    match request.path() {
        "/html/" if request.get_parameter("s").is_some() => {
            build_html_response(page.replace("{site}", "https://later.example"))
        }
        "/html/" => build_html_response(
            page.replace("{site}", &format!("http://{}", request.headers["host"])),
        ),
        "/notice" => build_html_response(NOTICE_HTML),
        _ => build_not_found(),
    }
}

#[test]
fn duckduckgo_is_default_and_drops_ads_and_duplicates() {
    let site = MockSite::new(serve_duckduckgo_page);
    let hits = WebServer::from_site(&site)
        .call_tool_for_data("web_search", json!({"query": "!w 奖学金 a&b=c"}));
    let first = json!({
        "title": "奖学金 通知",
        "url": site.build_url("/notice?a=1&b=%E5%AD%A6"),
        "snippet": "Solve the captcha, says this snippet.",
    });
    assert_eq!(
        hits,
        json!([first, {"title": "Gone", "url": site.build_url("/missing"), "snippet": ""}])
    );
    let [request] = &site.get_requests()[..] else { panic!("one page was enough") };
    assert_eq!(
        ["q", "kl", "df"].map(|name| request.get_parameter(name).unwrap()),
        ["'!w' 奖学金 a&b=c", "wt-wt", ""]
    );
}

#[test]
fn duckduckgo_paginates_except_in_china() {
    let site = MockSite::new(serve_duckduckgo_page);
    let mut web = WebServer::from_site(&site);
    let mut search = |region| {
        web.call_tool_for_data(
            "web_search",
            json!({"query": "a", "num_results": 20, "region": region, "time": "w"}),
        )
    };
    assert_eq!(collect_field(&search("us-en"), "url").len(), 4);
    assert_eq!(site.get_requests()[1].body, "s=10&vqd=4-1&df=w");
    assert_eq!(collect_field(&search("zh-CN"), "url").len(), 2);
    assert_eq!(site.get_requests()[2].get_parameter("kl").unwrap(), "cn-zh");
}

#[test]
fn block_on_later_page_keeps_earlier_hits() {
    let site = MockSite::new(|request| {
        if request.get_parameter("s").is_some() {
            build_response(403, &[], "")
        } else {
            serve_duckduckgo_page(request)
        }
    });
    let result = WebServer::from_site(&site)
        .call_tool("web_search", json!({"query": "a", "num_results": 50}));
    assert_eq!((collect_field(&result["data"], "url").len(), site.get_requests().len()), (2, 2));
    assert_contains(&result["notes"], "Later results are missing");
}

#[test]
fn bing_decodes_links_and_flags_unrelated_results() {
    let site = MockSite::new(|_| build_html_response(include_str!("../../fixtures/web/bing.html")));
    let mut web = WebServer::start(create_sandbox(&site).with_env("MCP_SEARCH_ENGINE", "Bing"));
    let result = web.call_tool("web_search", json!({"query": "奖学金评审", "region": "cn-zh"}));
    assert_eq!(
        collect_field(&result["data"], "url"),
        ["https://a.example/?q=??%3E", "https://b.example/"]
    );
    assert_eq!(collect_field(&result["data"], "snippet"), ["评审即将开始", "Plain"]);
    assert_eq!(result.get("notes"), None);
    let request = &site.get_requests()[0];
    assert_eq!(
        (&*request.get_parameter("mkt").unwrap(), &*request.headers["accept-language"]),
        ("zh-CN", "zh-CN,zh;q=0.9")
    );
    let notes =
        &web.call_tool("web_search", json!({"query": "学六宿舍 wifi", "time": "d"}))["notes"];
    assert_contains(notes, "ignores `time`");
    assert_contains(notes, "unrelated");
}

#[test]
fn baidu_requests_json_first() {
    let feed = "{\"feed\":{\"entry\":[{\"title\":\"A &amp; B\",\"url\":\"https://a.example/?a=1&copy=2\",\
        \"abs\":\"one\ntwo\u{1}\"},{\"title\":\"no address\"},{}]}}";
    let site = MockSite::new(move |_| build_response(200, &[], feed));
    let hits = WebServer::from_site(&site)
        .call_tool_for_data("web_search", json!({"query": "a", "engine": "baidu", "time": "d"}));
    assert_eq!(
        hits,
        json!([{"title": "A & B", "url": "https://a.example/?a=1&copy=2", "snippet": "one two"}])
    );
    let range = site.get_requests()[0].get_parameter("gpc").unwrap();
    let ends: Vec<i64> =
        range.split(['=', ',', '|']).filter_map(|part| part.parse().ok()).collect();
    assert_eq!((ends[1] - ends[0], site.get_requests().len()), (86_400, 1));
}

#[test]
fn baidu_falls_back_to_html_and_resolves_links() {
    let site =
        MockSite::new(|request| match (request.path(), request.get_parameter("url").as_deref()) {
            ("/s", _) if request.get_parameter("tn").is_some() => {
                build_response(200, &[], r#"{"other": "shape"}"#)
            }
            ("/s", _) => build_html_response(include_str!("../../fixtures/web/baidu.html")),
            (_, Some("moved")) => build_redirect(302, "https://b.example/"),
            (_, Some("script")) => build_html_response(
                r#"<script>window.location.replace("https://c.example/")</script>"#,
            ),
            _ => build_not_found(),
        });
    let hits = WebServer::from_site(&site)
        .call_tool_for_data("web_search", json!({"query": "广告", "engine": "baidu"}));
    let urls = [
        "https://a.example/",
        "https://b.example/",
        "https://c.example/",
        "http://www.baidu.com/link?url=broken",
    ];
    assert_eq!(collect_field(&hits, "url"), urls);
    assert_eq!(collect_field(&hits, "snippet"), ["招生简章", "旧版摘要", "", ""]);
    assert_eq!(site.get_request_paths(), ["/s", "/s", "/link", "/link", "/link"]);
}

#[test]
fn distinguishes_empty_blocked_and_layout_changed() {
    for (engine, status, page, outcome) in [
        ("duckduckgo", 200, "<div id=links><div class=no-results>No results.", "empty"),
        ("duckduckgo", 303, "", "empty"),
        ("duckduckgo", 202, "", "blocked"),
        ("duckduckgo", 429, "", "blocked"),
        ("duckduckgo", 200, "<form id=challenge-form>", "blocked"),
        (
            "duckduckgo",
            200,
            "<div id=links><article><a href=https://a.example>a</a>",
            "layout_changed",
        ),
        ("duckduckgo", 500, "", "http_status"),
        ("bing", 200, "<ol id=b_results><li>There are no results for <b>a</b>", "empty"),
        ("bing", 200, "<div class=captcha><div id=turnstile-widget>", "blocked"),
        ("bing", 200, "<ol id=b_results><li class=b_algo><h3>a</h3>", "layout_changed"),
        ("baidu", 200, "<div class=nors>未找到相关结果", "empty"),
        ("baidu", 200, r#"{"feed": {"entry": []}}"#, "empty"),
        ("baidu", 200, r#"{"antiFlag": 1}"#, "blocked"),
        ("baidu", 200, "<title>百度安全验证</title>", "blocked"),
        ("baidu", 302, "", "blocked"),
        ("baidu", 200, r#"{"feed": {"entry": [{"name": "a"}]}}"#, "layout_changed"),
    ] {
        let site = MockSite::new(move |_| {
            build_response(status, &[("Location", "/static/captcha/a.html")], page)
        });
        let (mut web, query) =
            (WebServer::from_site(&site), json!({"query": "a", "engine": engine}));
        if outcome == "empty" {
            assert_eq!(web.call_tool_for_data("web_search", query), json!([]), "{page}");
            continue;
        }
        assert_contains(web.expect_error(outcome, "web_search", query.clone()), "set `engine` to");
        if outcome == "blocked" {
            web.expect_error(outcome, "web_search", query);
            assert_eq!(site.get_requests().len(), 1, "{engine} is left alone");
        }
    }
}

#[test]
fn search_and_extract_isolates_failures() {
    let site = MockSite::new(serve_duckduckgo_page);
    let mut web = WebServer::start(create_sandbox(&site).with_env("MCP_RATE_LIMIT_EXTRACT", 1));
    let data = web.call_tool_for_data(
        "web_search_and_extract",
        json!({"query": "奖学金", "max_content_length": 100}),
    );
    let (extracted, missing) = (&data["results"][0], &data["results"][1]);
    assert_eq!(expect_str(&extracted["content"]).chars().count(), 100);
    assert_eq!(missing["extract_error"]["error"], "http_status");
    let rest = web.call_tool_for_data(
        "extract_webpage_content",
        json!({"url": extracted["url"], "start_index": extracted["next_start_index"]}),
    );
    assert_contains(&rest["content"], "申请表");
}

#[test]
fn applies_ssrf_check_to_hits() {
    let site = MockSite::new(serve_duckduckgo_page);
    let mut web = WebServer::start(create_sandbox(&site).with_env("MCP_ALLOW_HOSTS", ""));
    let data = web.call_tool_for_data("web_search_and_extract", json!({"query": "a"}));
    assert_eq!(data["results"][0]["extract_error"]["error"], "address_refused");
    assert_eq!(site.get_request_paths(), ["/html/"]);
}
