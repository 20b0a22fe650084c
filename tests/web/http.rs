use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use serde_json::json;

use super::mock::{MockSite, build_html_response, build_not_found, build_redirect, build_response};
use super::{WebServer, assert_contains, collect_field, create_sandbox, expect_str};

#[test]
fn sends_method_and_body_unchanged() {
    let site = MockSite::new(|_| build_response(418, &[("X-Tag", "a"), ("X-Tag", "b")], "茶"));
    let mut web = WebServer::from_site(&site);
    let url = site.build_url("/学 六?q=a|b^{c}`#part");
    for method in ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"] {
        let data = web.call_tool_for_data(
            "http_request",
            json!({"url": url, "method": method.to_lowercase()}),
        );
        assert_eq!(
            (&data["status_code"], expect_str(&data["headers"]["x-tag"])),
            (&json!(418), "a, b")
        );
        assert_eq!(data["body"], if method == "HEAD" { "" } else { "茶" });
        let request = site.get_requests().pop().unwrap();
        assert_eq!((&*request.method, request.path()), (method, "/%E5%AD%A6%20%E5%85%AD"));
        assert!(request.headers["user-agent"].starts_with("byr-mcp/"));
    }
    for (mut arguments, kind, body) in [
        (json!({"method": "POST", "json_data": {"a": [1]}}), "application/json", r#"{"a":[1]}"#),
        (json!({"method": "DELETE", "json_data": r#"{"a":1}"#}), "application/json", r#"{"a":1}"#),
        (
            json!({"method": "PUT", "body": "a=学", "headers": {"Content-Type": "x/y", "Content-Length": 1}}),
            "x/y",
            "a=学",
        ),
    ] {
        arguments["url"] = url.clone().into();
        web.call_tool("http_request", arguments);
        let request = site.get_requests().pop().unwrap();
        assert_eq!((&*request.headers["content-type"], &*request.body), (kind, body));
    }
    web.expect_error("invalid_input", "http_request", json!({"url": url, "body": "lost"}));
}

#[test]
fn only_307_and_308_preserve_method() {
    let site = MockSite::new(|request| {
        request.path()[1..]
            .parse()
            .map_or_else(|_| build_html_response(""), |status| build_redirect(status, "/end"))
    });
    let mut web = WebServer::from_site(&site);
    for (status, method, body) in
        [(301, "GET", ""), (302, "GET", ""), (303, "GET", ""), (307, "PUT", "x"), (308, "PUT", "x")]
    {
        web.call_tool(
            "http_request",
            json!({"url": site.build_url(&format!("/{status}")), "method": "PUT", "body": "x"}),
        );
        let request = site.get_requests().pop().unwrap();
        assert_eq!((request.path(), &*request.method, &*request.body), ("/end", method, body));
    }
}

#[test]
fn continuation_uses_cached_response() {
    let site = MockSite::new(|_| build_html_response("学".repeat(100) + &"六".repeat(50)));
    let mut web = WebServer::from_site(&site);
    let part = |method, start| json!({"url": site.build_url("/"), "method": method, "max_length": 100, "start_index": start});
    web.expect_error("invalid_input", "http_request", part("POST", 100));
    for method in ["GET", "POST", "GET"] {
        let first = web.call_tool_for_data("http_request", part(method, 0));
        assert_eq!([&first["total_length"], &first["next_start_index"]], [150, 100]);
        let rest = web.call_tool_for_data("http_request", part(method, 100));
        assert_eq!(
            (expect_str(&rest["body"]), rest.get("next_start_index")),
            (&*"六".repeat(50), None)
        );
    }
    assert_contains(
        web.expect_error("invalid_input", "http_request", part("GET", 151)),
        "150 characters",
    );
    assert_eq!(site.get_requests().len(), 3);
}

#[test]
fn parses_json_or_reports_error_kind() {
    let site = MockSite::new(|request| match request.path() {
        "/bom" => build_response(200, &[], "\u{feff}[\"学\", null]"),
        "/html" => build_html_response("<p>"),
        "/long" => build_response(200, &[], format!("[{}1]", "1,".repeat(100))),
        _ => build_not_found(),
    });
    let mut web = WebServer::start(create_sandbox(&site).with_env("MCP_MAX_RESPONSE_BYTES", 100));
    assert_eq!(
        web.call_tool_for_data("fetch_json", json!({"url": site.build_url("/bom")})),
        json!(["学", null])
    );
    for (path, kind) in [("/html", "not_json"), ("/long", "too_large"), ("/gone", "http_status")] {
        web.expect_error(kind, "fetch_json", json!({"url": site.build_url(path)}));
    }
}

#[test]
fn batch_is_concurrent_ordered_and_isolates_errors() {
    let barrier = Barrier::new(18);
    let site = MockSite::new(move |request| {
        barrier.wait();
        if request.path() == "/3" {
            Box::new(std::io::empty())
        } else {
            build_html_response(request.path().repeat(5000))
        }
    });
    let mut urls: Vec<_> = (0..20).map(|n| site.build_url(&format!("/{n}"))).collect();
    (urls[7], urls[9]) = ("ftp://x".into(), "nonsense".into());
    let items = WebServer::from_site(&site)
        .call_tool_for_data("batch_http_request", json!({"urls": urls, "max_concurrent": 20}));
    assert_eq!(collect_field(&items, "url"), urls.iter().map(String::as_str).collect::<Vec<_>>());
    for (n, item) in items.as_array().unwrap().iter().enumerate() {
        match n {
            3 => assert_eq!(item["error"], "connect"),
            7 | 9 => assert_eq!(item["error"], "invalid_input"),
            _ => assert!(
                item["success"] == true && expect_str(&item["body"]).starts_with(&format!("/{n}/"))
            ),
        }
    }
    let bodies = collect_field(&items, "body").into_iter().filter_map(|body| body.as_str());
    assert!((39_000..=40_000).contains(&bodies.map(str::len).sum::<usize>()));
}

#[test]
fn batch_respects_max_concurrent() {
    let current_and_peak = Arc::new(Mutex::new((0, 0)));
    let counts = current_and_peak.clone();
    let site = MockSite::new(move |_| {
        counts.lock().map(|mut count| *count = (count.0 + 1, count.1.max(count.0 + 1))).unwrap();
        std::thread::sleep(Duration::from_millis(30));
        counts.lock().unwrap().0 -= 1;
        build_html_response("")
    });
    WebServer::from_site(&site).call_tool(
        "batch_http_request",
        json!({"urls": vec![site.build_url("/"); 8], "max_concurrent": 2}),
    );
    assert!(current_and_peak.lock().unwrap().1 <= 2 && site.get_requests().len() == 8);
}

#[test]
fn fetch_json_keeps_every_digit() {
    let body = "{\n \"id\": 123456789012345678901234567890,\r\n \"a \\\" b\": [0.10000000000000000001, \"\\u5b66 \\n\"]}\n";
    let site = MockSite::new(move |_| build_html_response(body));
    let home = create_sandbox(&site);
    let mut client = home.start_server(&["web"]);
    let result = client.call_tool_raw("fetch_json", json!({"url": site.build_url("/")}));
    let expected =
        r#"{"id":123456789012345678901234567890,"a \" b":[0.10000000000000000001,"学 \n"]}"#;
    assert!(result["content"][0]["text"].as_str().unwrap().contains(expected), "{result}");
}
