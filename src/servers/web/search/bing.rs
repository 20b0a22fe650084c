//! Bing's first result page. Later pages and time ranges require JavaScript.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use dom_query::Selection;
use url::Url;

use super::{
    EngineRequest, HITS_PER_PAGE, ResultPage, SearchEngine, SearchHit, SearchQuery,
    get_query_parameter, read_text_unless_blocked,
};
use crate::servers::web::error::Result;
use crate::servers::web::html;
use crate::servers::web::net::HttpRequest;
use crate::text::{fold, split_unigrams};

pub(crate) fn fetch_page(engine_request: &EngineRequest) -> Result<ResultPage> {
    let mut url = engine_request.build_url("/search");
    url.query_pairs_mut()
        .append_pair("q", &engine_request.query.text)
        .extend_pairs(
            engine_request.query.region.iter().map(|region| ("mkt", region.format_market_code())),
        )
        .append_pair("adlt", "moderate");
    let request = HttpRequest::get(url)
        .with_header("accept-language", &engine_request.query.format_accept_language())?;
    let response = read_text_unless_blocked(
        engine_request.client.fetch_response(request, engine_request.deadline)?,
    )?;
    Ok(response.map_or(ResultPage::Blocked, |(head, text)| parse_page(&text, &head.url)))
}

fn parse_page(text: &str, base: &Url) -> ResultPage {
    let document = html::parse_document(text).document;
    document.select("span.algoSlug_icon").remove();
    let blocks = document.select("#b_results > li.b_algo:not(.b_ad)");
    let hits: Vec<_> = blocks.iter().filter_map(|block| parse_hit(&block, base)).collect();
    let contains_text = |phrase| document.select("#b_results").text().contains(phrase);
    if !hits.is_empty() {
        ResultPage::Hits(hits)
    } else if document.select("div.captcha, #turnstile-widget").exists() {
        ResultPage::Blocked
    } else if document.select(".b_no, #b_results:empty").exists()
        || contains_text("There are no results for")
    {
        ResultPage::Empty
    } else {
        ResultPage::Unrecognized
    }
}

fn parse_hit(block: &Selection, base: &Url) -> Option<SearchHit> {
    let link = block.select_single("h2 a");
    let mut url = base.join(&link.attr("href")?).ok()?;
    let is_bing_url = url.origin() == base.origin()
        || url.domain().is_some_and(|name| name.ends_with(".bing.com"));
    if is_bing_url && url.path() == "/ck/a" {
        let encoded = get_query_parameter(&url, "u")?;
        let target =
            BASE64_URL_SAFE_NO_PAD.decode(encoded.strip_prefix("a1")?.trim_end_matches('='));
        url = str::from_utf8(&target.ok()?).ok()?.parse().ok()?;
    }
    if url.path() == "/aclick" {
        return None;
    }
    let caption = block.select_single(".b_caption p");
    let snippet = if caption.exists() { caption } else { block.select_single("p") };
    SearchHit::new(&link.text(), url, &snippet.text())
}

pub(crate) fn build_notes(query: &SearchQuery, hits: &[SearchHit]) -> Vec<String> {
    let hint = SearchEngine::Bing.format_fallback_hint();
    let mut notes = Vec::new();
    if query.time_range.is_some() {
        notes.push(format!("bing ignores `time`; to use it, {hint}."));
    }
    if query.max_hits > hits.len().max(HITS_PER_PAGE) {
        notes.push("bing gives one page of results only.".into());
    }
    if hits.is_empty() || !has_query_overlap(&query.text, hits) {
        notes.push(format!(
            "bing sends no results or unrelated ones when it suspects a robot, and may have here; {hint}."
        ));
    }
    notes
}

/// Whether `hits` contain at least a third of the terms of `query`. Adjacent Han characters are
/// matched as bigrams, as single ones are too frequent.
fn has_query_overlap(query: &str, hits: &[SearchHit]) -> bool {
    let query = fold(query);
    let unigrams: Vec<_> = split_unigrams(&query).collect();
    let terms = unigrams.iter().enumerate().filter_map(|(index, unigram)| {
        let term = &query[unigram.start..unigram.end];
        let next = unigrams.get(index + 1).filter(|next| next.start == unigram.end);
        if term.chars().count() > 1 { Some(term) } else { Some(&query[unigram.start..next?.end]) }
    });
    let texts = hits.iter().map(|hit| format!("{} {} {} ", hit.title, hit.snippet, hit.url));
    let text = fold(&texts.collect::<String>());
    let (present, absent): (Vec<_>, Vec<_>) = terms.partition(|term| text.contains(term));
    present.len() * 2 >= absent.len()
}
