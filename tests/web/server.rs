//! Configuration, rate limits and protocol behavior.

use serde_json::json;

use super::mock::{MockSite, build_html_response, build_response};
use super::{WebServer, assert_contains, collect_field, create_sandbox, search};
use crate::support::{schema, sdk};

#[test]
fn tools_match_schema_and_screenshot_requires_browser() {
    let site = MockSite::new(|_| build_html_response(""));
    // Any executable is enough for the tool to be listed.
    let tools = |browser| {
        WebServer::start(create_sandbox(&site).with_env("MCP_BROWSER_PATH", browser))
            .client
            .list_tools()
    };
    let all = tools(env!("CARGO_BIN_EXE_byr-mcp"));
    schema::check_tools("web.json", &all);
    assert_eq!(all[6]["name"], "screenshot_webpage");
    assert_eq!(collect_field(&tools("no-such-browser"), "name"), collect_field(&all, "name")[..6]);
    if cfg!(target_os = "linux") {
        let without = WebServer::start(create_sandbox(&site).with_env("PATH", "/nowhere"))
            .client
            .list_tools();
        assert_eq!(collect_field(&without, "name"), collect_field(&all, "name")[..6]);
    }
}

#[test]
fn ignores_forum_session_and_data_directory() {
    let site = MockSite::new(|_| build_response(200, &[("Set-Cookie", "a=b")], ""));
    let home = create_sandbox(&site)
        .with_env("BYR_BASE_URL", site.build_url(""))
        .with_env("BYR_SESSION_COOKIE", "a=secret");
    let mut web = WebServer::start(home.with_env("MCP_USER_AGENT", "mine/1"));
    web.call_tool("extract_webpage_content", json!({"url": site.build_url("/")}));
    let headers = &site.get_requests()[1].headers;
    assert_eq!((headers.get("cookie"), &*headers["user-agent"]), (None, "mine/1"));
    assert!(!web.home.data_directory().exists());
}

#[test]
fn rate_limits_count_each_url() {
    let site = MockSite::new(search::serve_duckduckgo_page);
    let home = create_sandbox(&site)
        .with_env("MCP_RATE_LIMIT_HTTP", 3)
        .with_env("MCP_RATE_LIMIT_SEARCH", 2);
    let mut web = WebServer::start(home.with_env("MCP_RATE_LIMIT_EXTRACT", 2));
    let (url, query) = (json!({"url": site.build_url("/notice")}), json!({"query": "a"}));
    web.call_tool("http_request", url.clone());
    let items = web.call_tool_for_data(
        "batch_http_request",
        json!({"urls": vec![site.build_url("/"); 3], "max_concurrent": 1}),
    );
    assert_eq!(collect_field(&items, "success"), [true, true, false]);
    assert!((11..=60).contains(&items[2]["retry_after"].as_u64().unwrap()));
    assert_contains(
        web.expect_error("rate_limited", "fetch_json", url.clone()),
        "MCP_RATE_LIMIT_HTTP",
    );

    web.call_tool("web_search_and_extract", query.clone());
    web.call_tool("web_search", query.clone());
    web.call_tool("extract_webpage_content", url.clone());
    assert_contains(web.expect_error("rate_limited", "web_search", query), "MCP_RATE_LIMIT_SEARCH");
    assert_contains(
        web.expect_error("rate_limited", "extract_webpage_content", url),
        "MCP_RATE_LIMIT_EXTRACT",
    );
}

#[test]
fn applies_invalid_input_policy() {
    let site = MockSite::new(|_| build_html_response(""));
    let send_invalid_line = |policy: &str, continues: bool| {
        let mut web = WebServer::start(
            create_sandbox(&site).with_env("MCP_STDIN_INVALID_INPUT_POLICY", policy),
        );
        web.client.send_line("  ");
        web.client.list_tools();
        web.client.send_line("x".repeat(200));
        if continues {
            web.client.list_tools();
        }
        let output = web.client.wait_for_exit();
        assert_eq!((output.code == Some(0), &*output.stdout), (continues, ""));
        output.stderr
    };
    assert_contains(send_invalid_line("", true), "dropped a line");
    assert_eq!(send_invalid_line("ignore", true), "");
    assert_contains(send_invalid_line(" Strict ", false), &format!("\"{}\"", "x".repeat(120)));
    let unknown = send_invalid_line("loud", true);
    assert!(unknown.contains("using warn") && unknown.contains("dropped a line"));
}

#[test]
fn reports_invalid_setting_without_its_value() {
    let site = MockSite::new(|_| build_html_response(""));
    for (name, value) in [
        ("MCP_SEARCH_ENGINE", "secret"),
        ("MCP_RATE_LIMIT_HTTP", "0"),
        ("MCP_DEFAULT_TIMEOUT", "nan"),
        ("MCP_HTTP_PROXY", "ftp://me:secret@127.0.0.1"),
        ("MCP_SSRF_CHECK_DISABLED", "maybe"),
        ("MCP_ALLOW_HOSTS", "*"),
        ("MCP_BING_DOMAIN", "ftp://x"),
    ] {
        let message =
            create_sandbox(&site).with_env(name, value).run_cli(&["web"]).expect_failure();
        assert!(message.contains(name) && !message.contains("secret"), "{message}");
    }
}

#[test]
#[ignore = "needs Chromium and the official SDKs"]
fn official_sdks_call_all_tools() {
    let site = MockSite::new(|request| {
        if request.path() == "/json" {
            build_html_response("[1]")
        } else {
            search::serve_duckduckgo_page(request)
        }
    });
    let (url, missing_url) = (site.build_url("/notice"), site.build_url("/gone"));
    let calls = json!([
        {"tool": "http_request", "arguments": {"url": url}},
        {"tool": "fetch_json", "arguments": {"url": site.build_url("/json")}},
        {"tool": "fetch_json", "arguments": {"url": missing_url}, "is_error": true},
        {"tool": "batch_http_request", "arguments": {"urls": [url, "ftp://x"]}},
        {"tool": "web_search", "arguments": {"query": "奖学金"}},
        {"tool": "extract_webpage_content", "arguments": {"url": url, "include_links": true}},
        {"tool": "web_search_and_extract", "arguments": {"query": "奖学金"}},
        {"tool": "screenshot_webpage", "arguments": {"url": url}},
    ]);
    let home = create_sandbox(&site);
    for client in [sdk::run_python_client, sdk::run_typescript_client] {
        for report in client(&home.build_cli_command(&["web"]), calls.clone()) {
            assert_contains(&report["results"][6], "秋季学期");
            assert_contains(&report["results"][7], "image/png");
        }
    }
}
