//! Baidu's JSON feed, with a fallback to HTML if the feed's format is unrecognized.

use dom_query::Selection;
use html_escape::decode_html_entities;
use serde_json::Value;
use url::Url;

use super::{
    EngineRequest, HITS_PER_PAGE, ResultPage, SearchHit, TimeRange, read_text_unless_blocked,
};
use crate::servers::web::error::Result;
use crate::servers::web::net::{HttpRequest, ResponseBody, is_http_url};
use crate::servers::web::{html, parallel};

const MAX_CONCURRENT_REDIRECTS: usize = 4;

pub(crate) fn fetch_page(request: &EngineRequest, page: usize) -> Result<ResultPage> {
    let result_page = match request_page(request, page, &[("tn", "json")])? {
        ResultPage::Unrecognized => request_page(request, page, &[])?,
        result_page => result_page,
    };
    let ResultPage::Hits(hits) = result_page else { return Ok(result_page) };
    Ok(ResultPage::Hits(parallel::map_concurrently(&hits, MAX_CONCURRENT_REDIRECTS, |hit| {
        let url =
            resolve_redirect_link(request, &hit.url).map_or_else(|| hit.url.clone(), String::from);
        SearchHit { url, ..hit.clone() }
    })))
}

fn request_page(
    request: &EngineRequest,
    page_index: usize,
    format_parameters: &[(&str, &str)],
) -> Result<ResultPage> {
    let mut url = request.build_url("/s");
    url.query_pairs_mut()
        .append_pair("wd", &request.query.text)
        .append_pair("ie", "utf-8")
        .append_pair("rn", &HITS_PER_PAGE.to_string())
        .append_pair("pn", &(page_index * HITS_PER_PAGE).to_string())
        .extend_pairs(request.query.time_range.map(|period| ("gpc", format_time_range(period))))
        .extend_pairs(format_parameters);
    let response = request.client.send_request(&HttpRequest::get(url), request.deadline)?;
    if let Some(target) = response.head.get_redirect_target() {
        let is_challenge =
            target.domain() == Some("wappass.baidu.com") || target.path().contains("captcha");
        return Ok(if is_challenge { ResultPage::Blocked } else { ResultPage::Unrecognized });
    }
    let Some((_, text)) = read_text_unless_blocked(response)? else {
        return Ok(ResultPage::Blocked);
    };
    // The feed has raw control characters in its strings, which JSON forbids.
    let json = text.replace(|c: char| c.is_ascii_control(), " ");
    Ok(serde_json::from_str(&json).map_or_else(|_| parse_html(&text), |feed| parse_feed(&feed)))
}

fn format_time_range(period: TimeRange) -> String {
    let days = match period {
        TimeRange::Day => 1,
        TimeRange::Week => 7,
        TimeRange::Month => 30,
        TimeRange::Year => 365,
    };
    let now = jiff::Timestamp::now().as_second();
    format!("stf={},{now}|stftype=1", now - days * 86_400)
}

fn parse_feed(feed: &Value) -> ResultPage {
    let parse_entry = |entry: &Value| {
        let get_field = |name| entry[name].as_str().map(decode_html_entities);
        // Entities are decoded only with their semicolon, so `&copy=1` in a URL is preserved.
        SearchHit::new(
            &get_field("title")?,
            get_field("url")?.parse().ok()?,
            &get_field("abs").unwrap_or_default(),
        )
    };
    let entries = feed["feed"]["entry"].as_array();
    let hits: Vec<_> = entries.into_iter().flatten().filter_map(parse_entry).collect();
    let is_placeholder = |entry: &Value| entry.as_object().is_some_and(|fields| fields.is_empty());
    if !hits.is_empty() {
        ResultPage::Hits(hits)
    } else if feed["antiFlag"] == 1 {
        ResultPage::Blocked
    } else if entries.is_some_and(|entries| entries.iter().all(is_placeholder)) {
        ResultPage::Empty
    } else {
        ResultPage::Unrecognized
    }
}

fn parse_html(text: &str) -> ResultPage {
    let document = html::parse_document(text).document;
    let cards = document.select("#content_left > div.c-container:not([tpl=recommend_list])");
    let hits: Vec<_> =
        cards.iter().filter(|card| !is_ad(card)).filter_map(|card| parse_hit(&card)).collect();
    if !hits.is_empty() {
        ResultPage::Hits(hits)
    } else if document.select("div.nors, div.content_none").exists() {
        ResultPage::Empty
    } else if document.select(".passMod_dialog-wrapper").exists()
        || document.select("title").text().trim() == "百度安全验证"
    {
        ResultPage::Blocked
    } else {
        ResultPage::Unrecognized
    }
}

fn is_ad(card: &Selection) -> bool {
    // In a title or snippet, these words are query matches and are inside `<em>`.
    let is_label = |label: Selection| matches!(label.immediate_text().trim(), "广告" | "推广");
    card.has_attr("data-tuiguang")
        || card.select("[data-tuiguang]").exists()
        || card.select("span, a").iter().any(is_label)
}

fn parse_hit(card: &Selection) -> Option<SearchHit> {
    let link = card.select_single("h3 a");
    let href_url: Url = link.attr("href")?.parse().ok()?;
    let direct_url = card.attr("mu").and_then(|target| target.parse().ok()).filter(is_http_url);
    let selectors = ["[data-module=abstract]", "[class*=summary-gap_]", ".c-abstract"];
    let snippet =
        selectors.iter().map(|selector| card.select_single(selector)).find(Selection::exists);
    SearchHit::new(
        &link.text(),
        direct_url.unwrap_or(href_url),
        &snippet.unwrap_or_default().text(),
    )
}

/// Resolves a `/link?url=` redirect, which is opaque and needs a request to Baidu.
fn resolve_redirect_link(request: &EngineRequest, link: &str) -> Option<Url> {
    let link = Url::parse(link).ok().filter(|link| link.path() == "/link")?;
    if link.domain() != Some("www.baidu.com") && link.origin() != request.base_url.origin() {
        return None;
    }
    let mut url = request.build_url("/link");
    url.set_query(link.query());
    let response = request.client.send_request(&HttpRequest::get(url), request.deadline).ok()?;
    let target = response.head.get_redirect_target().or_else(|| {
        let (_, ResponseBody::Text { text, .. }) = response.read_body().ok()? else { return None };
        text.split_once("location.replace(\"")?.1.split_once('"')?.0.parse().ok()
    })?;
    (is_http_url(&target) && target.domain() != Some("wappass.baidu.com")).then_some(target)
}
