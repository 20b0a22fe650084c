//! SSRF protection, redirects and proxies. Unit tests cover non-loopback addresses.

use serde_json::json;

use super::mock::{MockSite, build_html_response, build_not_found, build_redirect, build_response};
use super::{WebServer, assert_contains, create_sandbox};

const FETCH_TOOLS: [&str; 3] = ["http_request", "fetch_json", "extract_webpage_content"];

#[test]
fn blocks_loopback_by_default() {
    let site = MockSite::new(|_| build_html_response("secret"));
    let mut web = WebServer::start(create_sandbox(&site).with_env("MCP_ALLOW_HOSTS", ""));
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        let url = site.build_url("/").replace("127.0.0.1", host);
        for tool in FETCH_TOOLS {
            assert_contains(
                web.expect_error("address_refused", tool, json!({"url": url})),
                "MCP_ALLOW_HOSTS",
            );
        }
        assert_eq!(
            web.call_tool_for_data("batch_http_request", json!({"urls": [url]}))[0]["error"],
            "address_refused"
        );
    }
    assert!(site.get_requests().is_empty());
}

#[test]
fn allowlist_or_flag_permits_loopback() {
    let site = MockSite::new(|_| build_html_response("hello"));
    for (name, value) in [("MCP_ALLOW_HOSTS", "127.0.0.0/8"), ("MCP_SSRF_CHECK_DISABLED", " True ")]
    {
        let mut web = WebServer::start(
            create_sandbox(&site).with_env("MCP_ALLOW_HOSTS", "").with_env(name, value),
        );
        assert_eq!(
            web.call_tool_for_data("http_request", json!({"url": site.build_url("/")}))["body"],
            "hello"
        );
    }
}

#[test]
fn blocks_redirect_outside_allowlist() {
    let private = MockSite::new(|_| build_html_response("secret"));
    let site = MockSite::new(|request| {
        request
            .get_parameter("to")
            .map_or_else(build_not_found, |location| build_redirect(302, &location))
    });
    let mut web = WebServer::from_site(&site);
    for location in [
        private.build_url("/"),
        private.build_url("/").replace("127.0.0.1", "localhost"),
        "file:///x".into(),
    ] {
        for tool in FETCH_TOOLS {
            web.expect_error(
                "address_refused",
                tool,
                json!({"url": site.build_url(&format!("/?to={location}"))}),
            );
        }
    }
    assert!(private.get_requests().is_empty());
}

#[test]
fn strips_credentials_on_cross_origin_redirect() {
    let other = MockSite::new(|_| build_html_response("there"));
    let cross_origin_url = other.build_url("/end");
    let site = MockSite::new(move |request| {
        build_redirect(307, if request.path() == "/" { "/next" } else { &cross_origin_url })
    });
    let mut web = WebServer::start(create_sandbox(&site).with_env("MCP_ALLOW_HOSTS", "127.0.0.1"));
    let secrets = [
        "authorization",
        "proxy-authorization",
        "cookie",
        "x-api-key",
        "x-auth-token",
        "private-token",
    ];
    let mut headers = json!({"Accept-Language": "zh"});
    secrets.iter().for_each(|name| headers[name] = "secret".into());
    let data = web.call_tool_for_data(
        "http_request",
        json!({"url": site.build_url("/"), "headers": headers}),
    );
    assert_eq!(data["final_url"], other.build_url("/end"));
    let (same_origin, cross_origin) =
        (&site.get_requests()[1].headers, &other.get_requests()[0].headers);
    for name in secrets {
        assert_eq!(
            (same_origin.contains_key(name), cross_origin.contains_key(name)),
            (true, false),
            "{name}"
        );
    }
    assert_eq!(cross_origin["accept-language"], "zh");

    web.call_tool("http_request", json!({"url": format!("http://me:secret@{}/", site.host)}));
    assert!(site.get_requests()[3].headers.contains_key("authorization"));
    assert!(!other.get_requests()[1].headers.contains_key("authorization"));
}

#[test]
fn uses_proxy_per_scheme_and_checks_target() {
    let site = MockSite::new(|_| build_html_response("direct"));
    let (http_proxy, https_proxy) = (
        MockSite::new(|_| build_html_response("proxied")),
        MockSite::new(|_| build_response(403, &[], "")),
    );
    let configured = create_sandbox(&site)
        .with_env("MCP_HTTP_PROXY", http_proxy.build_url(""))
        .with_env("MCP_HTTPS_PROXY", https_proxy.build_url(""));
    let mut web = WebServer::start(configured);
    assert_eq!(
        web.call_tool_for_data("http_request", json!({"url": site.build_url("/a")}))["body"],
        "proxied"
    );
    web.expect_error("connect", "http_request", json!({"url": format!("https://{}/", site.host)}));
    for url in
        [http_proxy.build_url("/"), http_proxy.build_url("/").replace("127.0.0.1", "localhost")]
    {
        web.expect_error("address_refused", "http_request", json!({"url": url}));
    }
    assert_eq!(
        (http_proxy.get_request_paths(), https_proxy.get_request_paths()),
        (vec![site.build_url("/a")], vec![site.host.clone()])
    );
    assert_eq!(https_proxy.get_requests()[0].method, "CONNECT");
    assert!(site.get_requests().is_empty());
}

#[test]
fn honors_proxy_variables_without_bypass() {
    let (site, proxy) = (
        MockSite::new(|_| build_html_response("direct")),
        MockSite::new(|_| build_html_response("proxied")),
    );
    for (no_proxy, body) in [("elsewhere.invalid", "proxied"), ("127.0.0.1", "direct")] {
        let configured = create_sandbox(&site)
            .with_env("HTTP_PROXY", proxy.build_url(""))
            .with_env("NO_PROXY", no_proxy);
        let mut web =
            WebServer::start(configured.with_env("HTTPS_PROXY", crate::support::CLOSED_URL));
        assert_eq!(
            web.call_tool_for_data("http_request", json!({"url": site.build_url("/")}))["body"],
            body
        );
        web.expect_error("address_refused", "http_request", json!({"url": proxy.build_url("/")}));
    }
}
