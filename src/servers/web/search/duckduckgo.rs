//! DuckDuckGo's HTML-only result pages.

use dom_query::{Document, Selection};
use ureq::http::Method;
use url::{Url, form_urlencoded};

use super::{
    EngineRequest, ResultPage, SearchHit, SearchQuery, TimeRange, get_query_parameter,
    read_text_unless_blocked,
};
use crate::servers::web::error::Result;
use crate::servers::web::html;
use crate::servers::web::net::HttpRequest;

type FormFields = Vec<(String, String)>;

pub(crate) fn build_first_form(query: &SearchQuery) -> FormFields {
    // An unquoted `!word` is a bang, which redirects the search to another site.
    let words =
        query.text.split(' ').map(|word| match word.starts_with('!') || word.ends_with('!') {
            true => format!("'{word}'"),
            false => word.to_owned(),
        });
    let region = match &query.region {
        Some(region) => format!("{}-{}", region.country, region.language),
        None => "wt-wt".into(),
    };
    let period = query.time_range.map_or("", |period| match period {
        TimeRange::Day => "d",
        TimeRange::Week => "w",
        TimeRange::Month => "m",
        TimeRange::Year => "y",
    });
    let text = words.collect::<Vec<_>>().join(" ");
    [("q", &*text), ("b", ""), ("kl", &region), ("df", period)]
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into()
}

/// Posts `form`, and replaces it with the next page's form, or `None` after the last page.
pub(crate) fn fetch_page(
    engine_request: &EngineRequest,
    form: &mut Option<FormFields>,
) -> Result<Option<ResultPage>> {
    let Some(fields) = form.take() else { return Ok(None) };
    let url = engine_request.build_url("/html/");
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(&fields).finish();
    let request = HttpRequest::new(Method::POST, url.clone())
        .with_header("referer", url.as_str())?
        .with_header("accept-language", &engine_request.query.format_accept_language())?
        .with_header("sec-fetch-dest", "document")?
        .with_header("sec-fetch-mode", "navigate")?
        .with_header("sec-fetch-site", "same-origin")?
        .with_header("sec-fetch-user", "?1")?
        .with_body("application/x-www-form-urlencoded", body);
    let response = engine_request.client.send_request(&request, engine_request.deadline)?;
    if response.head.status == 303 {
        return Ok(Some(ResultPage::Empty));
    }
    let Some((_, text)) = read_text_unless_blocked(response)? else {
        return Ok(Some(ResultPage::Blocked));
    };
    let document = html::parse_document(&text).document;
    // The `cn` region has no second page, and responds to a request for one with a block.
    if engine_request.query.region.as_ref().is_none_or(|region| region.country != "cn") {
        *form = parse_next_form(&document, &fields);
    }
    Ok(Some(parse_page(&document, &url)))
}

fn parse_page(document: &Document, base: &Url) -> ResultPage {
    let blocks = document.select("#links > div.web-result:not(.result--ad)");
    let hits: Vec<_> = blocks.iter().filter_map(|block| parse_hit(&block, base)).collect();
    if !hits.is_empty() {
        ResultPage::Hits(hits)
    } else if document.select("form#challenge-form, form[action*='anomaly.js']").exists() {
        ResultPage::Blocked
    } else if document.select(".no-results, .result--no-result").exists() {
        ResultPage::Empty
    } else {
        ResultPage::Unrecognized
    }
}

fn parse_hit(block: &Selection, base: &Url) -> Option<SearchHit> {
    let link = block.select_single("a.result__a");
    let is_duckduckgo_url =
        |url: &Url| url.domain() == Some("duckduckgo.com") || url.origin() == base.origin();
    let mut url = base.join(&link.attr("href")?).ok()?;
    if is_duckduckgo_url(&url) && url.path() == "/l/" {
        url = get_query_parameter(&url, "uddg")?.parse().ok()?;
    }
    if is_duckduckgo_url(&url) && url.path() == "/y.js" {
        return None;
    }
    SearchHit::new(&link.text(), url, &block.select_single(".result__snippet").text())
}

/// Requires the `vqd` token: paginating without it gets the client's IP address blocked.
fn parse_next_form(document: &Document, previous: &FormFields) -> Option<FormFields> {
    // The previous page's form precedes the next page's.
    let form = document.select(".nav-link form:not(:has(input[value='Previous']))").last();
    let inputs = form.select("input[type=hidden][name]");
    let to_field =
        |input: Selection| (input.attr_or("name", "").into(), input.attr_or("value", "").into());
    let mut fields: FormFields = inputs.iter().map(to_field).collect();
    if fields.iter().all(|(name, _)| name != "df") {
        fields.extend(previous.iter().find(|(name, _)| name == "df").cloned());
    }
    fields.iter().any(|(name, value)| name == "vqd" && !value.is_empty()).then_some(fields)
}
