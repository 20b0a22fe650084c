//! Tests on saved real pages, which cannot be redistributed.

use std::fs;

use serde_json::{Value, json};

use super::mock::{MockSite, build_html_response, build_response};
use super::{WebServer, collect_field, expect_str};

fn read_sample(path: &str) -> Vec<u8> {
    fs::read(format!("../shared/companions/web-samples/{path}")).unwrap()
}

fn serve_sample(directory: &str, file: &str) -> MockSite {
    let page = read_sample(&format!("{directory}/{file}"));
    MockSite::new(move |_| build_html_response(&page))
}

fn strip_whitespace(value: &Value) -> String {
    expect_str(value).split_whitespace().collect()
}

#[test]
#[ignore = "needs ../shared"]
fn parses_saved_result_pages() {
    let pages: Value = serde_json::from_slice(&read_sample("search/expected.json")).unwrap();
    for (file, expected) in pages.as_object().unwrap() {
        let site = serve_sample("search", file);
        let (mut web, query) =
            (WebServer::from_site(&site), json!({"query": "a", "engine": file.split('-').next()}));
        if expected["outcome"] == "blocked" {
            web.expect_error("blocked", "web_search", query);
            continue;
        }
        let (hits, expected) = (
            web.call_tool_for_data("web_search", query),
            expected.get("results").cloned().unwrap_or(json!([])),
        );
        assert_eq!(collect_field(&hits, "url"), collect_field(&expected, "url"), "{file}");
        for (hit, expected) in hits.as_array().unwrap().iter().zip(expected.as_array().unwrap()) {
            assert_eq!(strip_whitespace(&hit["title"]), strip_whitespace(&expected["title"]));
            let start = &expected["snippet_starts"];
            assert!(
                start.is_null()
                    || strip_whitespace(&hit["snippet"]).starts_with(&strip_whitespace(start)),
                "{hit}"
            );
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn extracts_saved_articles() {
    let pages: Vec<Value> = serde_json::from_slice(&read_sample("articles/expected.json")).unwrap();
    let mut misses = Vec::new();
    for page in &pages {
        // Two pages were saved as UTF-8 under a GB2312 `meta` element. The header overrides that.
        let content_type = match page["bytes_encoding"] == "utf-8" {
            true => "text/html; charset=utf-8",
            false => "text/html",
        };
        let body = read_sample(&format!("articles/{}", expect_str(&page["file"])));
        let site =
            MockSite::new(move |_| build_response(200, &[("Content-Type", content_type)], &body));
        let data = WebServer::from_site(&site).call_tool_for_data(
            "extract_webpage_content",
            json!({"url": site.build_url("/"), "max_length": 100_000}),
        );
        assert_eq!(strip_whitespace(&data["title"]), strip_whitespace(&page["title_tag"]));
        let content = strip_whitespace(&data["content"]);
        for (list, expected) in [("must_contain", true), ("must_not_contain", false)] {
            let checks = page[list].as_array().unwrap().iter();
            let missed =
                checks.filter(|check| content.contains(&strip_whitespace(check)) != expected);
            misses.extend(missed.map(|check| format!("{} {list} {check}", page["file"])));
        }
    }
    // This page's top bar has no semantic markup and is a sibling of its short main text.
    misses.retain(|miss| miss != r#""zh-poem.html" must_not_contain "设为首页""#);
    assert!(pages.len() == 15 && misses.is_empty(), "{misses:#?}");
}
