use std::io::{self, Read, Write};
use std::time::Duration;

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use super::mock::{
    MockSite, build_html_response, build_not_found, build_redirect, build_response,
    build_streaming_response,
};
use super::{WebServer, assert_contains, create_sandbox, expect_str};

const EXTRACT_TOOL: &str = "extract_webpage_content";

struct SlowReader;

impl Read for SlowReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        std::thread::sleep(Duration::from_millis(50));
        b"x".as_slice().read(buffer)
    }
}

#[track_caller]
fn assert_memory_bounded(web: &WebServer) {
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{}/status", web.client.pid())).unwrap();
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        assert!(peak.parse::<u32>().unwrap() < 400_000, "{peak} kB");
    }
}

#[test]
fn truncates_oversized_responses() {
    let mut member = GzEncoder::new(Vec::new(), Compression::best());
    member.write_all(&vec![b'a'; 8 << 20]).unwrap();
    let gigabyte = member.finish().unwrap().repeat(128);
    let site = MockSite::new(move |request| match request.path() {
        "/endless" => {
            build_streaming_response(200, &[("Content-Type", "text/html")], io::repeat(b'a'))
        }
        "/huge" => {
            build_streaming_response(200, &[("Content-Length", "999999999999")], io::repeat(b'a'))
        }
        "/bomb" => build_response(200, &[("Content-Encoding", "gzip")], &gigabyte),
        "/headers" => Box::new(b"HTTP/1.1 200 OK\r\nX: ".chain(io::repeat(b'a'))),
        _ => build_not_found(),
    });
    let mut web = WebServer::from_site(&site);
    for path in ["/endless", "/huge", "/bomb"] {
        let url = json!({"url": site.build_url(path)});
        for tool in ["http_request", EXTRACT_TOOL] {
            let result = web.call_tool(tool, url.clone());
            assert_contains(&result["notes"], "MCP_MAX_RESPONSE_BYTES");
            assert!(result["data"]["truncated"] == true && result.to_string().len() < 11_000);
        }
        web.expect_error("too_large", "fetch_json", url);
    }
    web.expect_error("too_large", "http_request", json!({"url": site.build_url("/headers")}));
    assert_memory_bounded(&web);
}

#[test]
fn slow_response_times_out() {
    let site = MockSite::new(|request| match request.path() {
        "/body" => build_streaming_response(200, &[], SlowReader),
        "/headers" => Box::new(b"HTTP/1.1 200 OK\r\nX: ".chain(SlowReader)),
        _ => build_not_found(),
    });
    let mut web = WebServer::start(create_sandbox(&site).with_env("MCP_DEFAULT_TIMEOUT", 1));
    web.expect_error("timeout", EXTRACT_TOOL, json!({"url": site.build_url("/body")}));
    let message = web.expect_error(
        "timeout",
        "http_request",
        json!({"url": site.build_url("/headers"), "timeout": 1.5}),
    );
    assert_contains(message, "1.5 s");
}

#[test]
fn stops_after_five_redirects() {
    let site = MockSite::new(|_| build_redirect(302, "/again"));
    let mut web = WebServer::from_site(&site);
    assert_contains(
        web.expect_error("http_status", "http_request", json!({"url": site.build_url("/")})),
        "redirects",
    );
    assert_eq!(site.get_requests().len(), 6);
    web.expect_error("http_status", EXTRACT_TOOL, json!({"url": site.build_url("/")}));
}

#[test]
fn bounds_pathological_html() {
    let numbered =
        |count, format_item: fn(usize) -> String| (0..count).map(format_item).collect::<String>();
    let pages = [
        ("deep", "<div>".repeat(500_000), true),
        ("deep inline", "<b><i>x".repeat(500_000), true),
        ("deep tables", "<table><tr><td>".repeat(200_000), true),
        ("deep templates", "<template>".repeat(200_000), true),
        (
            "cloned",
            format!("<p>{}{}", numbered(200, |n| format!("<b id={n}>")), "<p>x".repeat(500_000)),
            true,
        ),
        (
            "deep and full",
            "<div>".repeat(490) + &"<p>A line, and a longer one.".repeat(50_000),
            false,
        ),
        ("attributes", format!("<p {}>", numbered(500_000, |n| format!("a{n} "))), false),
        (
            "indented",
            format!("{}<pre>{}", "<blockquote><ul><li>".repeat(150), "x\n".repeat(100_000)),
            false,
        ),
        (
            "merged",
            format!("<table>{}", "<tr><td colspan=9999999 rowspan=9999999>x<td>y".repeat(5000)),
            false,
        ),
    ];
    for (name, markup, is_truncated) in pages {
        let site = MockSite::new(move |_| {
            build_html_response(format!("<p>The opening line.</p>{markup}"))
        });
        let mut web = WebServer::start(create_sandbox(&site).with_env("MCP_IGNORE_ROBOTS", true));
        let result = web.call_tool(EXTRACT_TOOL, json!({"url": site.build_url("/")}));
        assert!(result["data"]["total_length"].as_u64().unwrap() < 3_000_000, "{name}");
        if is_truncated {
            assert_contains(&result["notes"], "only its start");
            assert_contains(expect_str(&result["data"]["content"]), "The opening line.");
            assert_eq!(result["data"]["truncated"], true);
        }
        assert_memory_bounded(&web);
    }
}

#[test]
fn reports_only_metadata_for_binary_body() {
    let site = MockSite::new(|request| match request.path() {
        "/declared" => build_streaming_response(
            200,
            &[("Content-Type", "application/pdf"), ("Content-Length", "9")],
            SlowReader,
        ),
        "/mislabelled" => build_html_response(b"\x89PNG\r\n\0\0\0"),
        "/unlabelled" => build_response(200, &[], "%PDF-1.7\n"),
        _ => build_not_found(),
    });
    let mut web = WebServer::from_site(&site);
    for path in ["/declared", "/mislabelled", "/unlabelled"] {
        let url = json!({"url": site.build_url(path)});
        let data = web.call_tool_for_data("http_request", url.clone());
        assert_eq!((expect_str(&data["body"]), &data["binary"]["size"]), ("", &json!(9)));
        assert_contains(web.expect_error("unsupported_type", EXTRACT_TOOL, url.clone()), "9 bytes");
        web.expect_error("not_json", "fetch_json", url);
    }
}

#[test]
fn invalid_arguments_send_no_request() {
    let site = MockSite::new(|_| build_html_response(""));
    let (mut web, url) = (WebServer::from_site(&site), site.build_url("/"));
    let too_long = site.build_url(&"/a".repeat(10_000));
    for invalid_value in [
        "file:///x",
        "ftp://x/",
        "javascript:1",
        "data:text/html,x",
        "x.invalid/a",
        "http://",
        &too_long,
    ] {
        for tool in ["http_request", "fetch_json", EXTRACT_TOOL] {
            assert!(
                web.expect_error("invalid_input", tool, json!({"url": invalid_value})).len() < 250
            );
        }
    }
    for (tool, arguments, expected_error) in [
        ("http_request", json!({"url": url, "headers": {"X": "a\r\nY: b"}}), "line break"),
        ("http_request", json!({"url": url, "headers": {"X\nY": "b"}}), "name"),
        ("http_request", json!({"url": url, "headers": {"X": "a".repeat(40_000)}}), "32 KiB"),
        ("http_request", json!({"url": url, "method": "TRACE"}), "GET, POST"),
        ("http_request", json!({"url": url, "timeout": 0}), "1 to 120"),
        ("batch_http_request", json!({"urls": vec![&url; 21]}), "1 to 20"),
        ("web_search", json!({"query": " "}), "`query`"),
        ("web_search", json!({"query": "字".repeat(500)}), "499"),
        ("web_search", json!({"query": "a", "region": "cn\r\n-zh"}), "`region`"),
    ] {
        assert_contains(web.expect_error("invalid_input", tool, arguments), expected_error);
    }
    assert!(site.get_requests().is_empty());
}
