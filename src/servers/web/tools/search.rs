//! `web_search` and `web_search_and_extract`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::paging::{self, PaginationInfo};
use super::{SuccessEnvelope, WebService, pages, wrap_success};
use crate::mcp::runtime::ToolContext;
use crate::servers::web::error::{Result, WebError};
use crate::servers::web::net::{HttpRequest, parse_url};
use crate::servers::web::parallel;
use crate::servers::web::search::{SearchEngine, SearchHit, SearchQuery, SearchResults, TimeRange};

const MAX_CONCURRENT_PAGES: usize = 5;
const MAX_TOTAL_CHARS: usize = 100_000;

#[derive(Deserialize, JsonSchema)]
struct CommonSearchArguments {
    query: String,
    /// Country and language, such as cn-zh or us-en; wt-wt is everywhere.
    #[serde(default = "default_region")]
    region: String,
    /// Only pages of the past day, week, month or year.
    time: Option<TimeRange>,
    /// Leave out unless the user's own engine fails. baidu and bing work in mainland China.
    engine: Option<SearchEngine>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SearchArguments {
    #[serde(flatten)]
    search: CommonSearchArguments,
    #[serde(default = "default_number::<10>")]
    #[schemars(range(min = 1, max = 50))]
    num_results: usize,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SearchAndExtractArguments {
    #[serde(flatten)]
    search: CommonSearchArguments,
    #[serde(default = "default_number::<3>")]
    #[schemars(range(min = 1, max = 50))]
    num_results: usize,
    /// The most characters to return of each page.
    #[serde(default = "default_number::<5000>")]
    #[schemars(range(min = 100, max = 100_000))]
    max_content_length: usize,
}

fn default_region() -> String {
    "wt-wt".into()
}

fn default_number<const N: usize>() -> usize {
    N
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct SearchAndExtractResult {
    query: String,
    results: Vec<ExtractedHit>,
}

#[derive(Serialize, JsonSchema)]
struct ExtractedHit {
    #[serde(flatten)]
    hit: SearchHit,
    /// Markdown. extract_webpage_content reads on from `next_start_index`.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    #[serde(flatten)]
    extent: Option<PaginationInfo>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extract_error: Option<WebError>,
}

pub(crate) fn search_web(
    web: &WebService,
    arguments: SearchArguments,
    context: &ToolContext,
) -> Result<SuccessEnvelope<Vec<SearchHit>>> {
    let (engine, query) = validate_search(web, &arguments.search, arguments.num_results)?;
    web.config.search_limiter.acquire_permit(context.cancel())?;
    let SearchResults { hits, notes } =
        web.searcher.run_search(engine, &query, &web.create_deadline(None, context))?;
    wrap_success(hits, notes)
}

pub(crate) fn search_and_extract(
    web: &WebService,
    arguments: SearchAndExtractArguments,
    context: &ToolContext,
) -> Result<SuccessEnvelope<SearchAndExtractResult>> {
    let (engine, query) = validate_search(web, &arguments.search, arguments.num_results)?;
    web.config.extract_limiter.check_capacity()?;
    web.config.search_limiter.acquire_permit(context.cancel())?;
    web.config.extract_limiter.acquire_permit(context.cancel())?;
    let SearchResults { hits, mut notes } =
        web.searcher.run_search(engine, &query, &web.create_deadline(None, context))?;
    let fetch_hit_page =
        |hit: &SearchHit| pages::fetch_page(web, HttpRequest::get(parse_url(&hit.url)?), context);
    let pages = parallel::map_concurrently(&hits, MAX_CONCURRENT_PAGES, fetch_hit_page);

    let texts = pages.iter().flatten().map(|fetched| fetched.1.markdown.as_str());
    let max_chars =
        paging::compute_fair_limit(texts, arguments.max_content_length, MAX_TOTAL_CHARS);
    if max_chars < arguments.max_content_length {
        notes.push(format!("To fit in one reply, each page is cut at {max_chars} characters."));
    }
    let results = hits.into_iter().zip(pages).map(|(hit, fetched)| {
        let notes = fetched.as_ref().map_or_default(|fetched| fetched.1.notes.clone());
        let slice = fetched.and_then(|fetched| {
            paging::slice_text(&fetched.1.markdown, fetched.1.truncated, 0, max_chars)
        });
        let extract_error = slice.as_ref().err().cloned();
        let (content, pagination) = slice.ok().unzip();
        ExtractedHit { hit, content, extent: pagination, notes, extract_error }
    });
    wrap_success(
        SearchAndExtractResult { query: arguments.search.query, results: results.collect() },
        notes,
    )
}

/// Runs before the rate limiters, so that an invalid call consumes no permit.
fn validate_search(
    web: &WebService,
    arguments: &CommonSearchArguments,
    max_hits: usize,
) -> Result<(SearchEngine, SearchQuery)> {
    let query = SearchQuery::new(&arguments.query, max_hits, &arguments.region, arguments.time)?;
    let engine = arguments.engine.unwrap_or(web.config.engine);
    web.searcher.check_backoff(engine)?;
    Ok((engine, query))
}
