//! Web search by scraping result pages, with no API key.

mod baidu;
mod bing;
mod duckduckgo;
mod query;

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::error::{ErrorKind, Result, WebError};
use super::html::sanitize_line;
use super::net::{
    Deadline, HttpClient, NetworkConfig, ResponseBody, ResponseHead, StreamingResponse, is_http_url,
};
pub(crate) use query::{SearchQuery, TimeRange};

const HITS_PER_PAGE: usize = 10;
const PAGE_DELAY: Duration = Duration::from_millis(500);
const BACKOFF_DELAY: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SearchEngine {
    DuckDuckGo,
    Bing,
    Baidu,
}

impl SearchEngine {
    pub(crate) const ALL: [SearchEngine; 3] =
        [SearchEngine::DuckDuckGo, SearchEngine::Bing, SearchEngine::Baidu];

    pub(crate) fn as_str(self) -> &'static str {
        ["duckduckgo", "bing", "baidu"][self as usize]
    }

    fn get_default_base_url(self) -> Url {
        let base_urls =
            ["https://html.duckduckgo.com", "https://www.bing.com", "https://www.baidu.com"];
        Url::parse(base_urls[self as usize]).expect("the default base URLs are valid")
    }

    fn format_fallback_hint(self) -> String {
        let others = SearchEngine::ALL.into_iter().filter(|other| *other != self);
        format!(
            "set `engine` to {}",
            others.map(SearchEngine::as_str).collect::<Vec<_>>().join(" or ")
        )
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct SearchHit {
    pub title: String,
    pub url: String,
    pub snippet: String,
}

impl SearchHit {
    fn new(title: &str, url: Url, snippet: &str) -> Option<SearchHit> {
        let is_valid = is_http_url(&url) && !title.trim().is_empty();
        is_valid.then(|| SearchHit {
            title: sanitize_line(title, 200),
            url: url.into(),
            snippet: sanitize_line(snippet, 500),
        })
    }
}

#[derive(Default)]
pub(crate) struct SearchResults {
    pub hits: Vec<SearchHit>,
    pub notes: Vec<String>,
}

/// A classified result page. Hits are checked first, as a snippet may contain "captcha".
enum ResultPage {
    Hits(Vec<SearchHit>),
    Empty,
    Blocked,
    Unrecognized,
}

/// The parameters of one search on one engine.
struct EngineRequest<'a> {
    client: &'a HttpClient,
    base_url: &'a Url,
    query: &'a SearchQuery,
    deadline: &'a Deadline,
}

impl EngineRequest<'_> {
    fn build_url(&self, path: &str) -> Url {
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}{path}", self.base_url.path().trim_end_matches('/')));
        url
    }
}

/// Returns the response text, or `None` if the status (202, 403 or 429) indicates a block.
fn read_text_unless_blocked(response: StreamingResponse) -> Result<Option<(ResponseHead, String)>> {
    if matches!(response.head.status.as_u16(), 202 | 403 | 429) {
        return Ok(None);
    }
    response.head.require_success()?;
    Ok(Some(match response.read_body()? {
        (head, ResponseBody::Text { text, .. }) => (head, text),
        (head, ResponseBody::Binary { .. }) => (head, String::new()),
    }))
}

fn get_query_parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

pub(crate) struct WebSearcher {
    client: HttpClient,
    base_urls: [Url; 3],
    backoff_until: Mutex<[Option<Instant>; 3]>,
}

impl WebSearcher {
    /// `base_urls` are user-configured overrides in the order of `SearchEngine::ALL`. They are
    /// exempt from the address policy, for searches only.
    pub(crate) fn new(network: &NetworkConfig, base_urls: &[Option<Url>; 3]) -> WebSearcher {
        let mut network = network.clone();
        base_urls.iter().flatten().for_each(|base_url| network.address_policy.allow_host(base_url));
        let resolve_base_url = |engine: SearchEngine| {
            base_urls[engine as usize].clone().unwrap_or_else(|| engine.get_default_base_url())
        };
        let (client, base_urls) =
            (HttpClient::new(&network), SearchEngine::ALL.map(resolve_base_url));
        WebSearcher { client, base_urls, backoff_until: Mutex::default() }
    }

    /// Fails while `engine` is in backoff after a block.
    pub(crate) fn check_backoff(&self, engine: SearchEngine) -> Result<()> {
        let until = self.backoff_until.lock()[engine as usize];
        match until.and_then(|until| until.checked_duration_since(Instant::now())) {
            Some(remaining) => Err(build_blocked_error(engine, remaining)),
            None => Ok(()),
        }
    }

    pub(crate) fn run_search(
        &self,
        engine: SearchEngine,
        query: &SearchQuery,
        deadline: &Deadline,
    ) -> Result<SearchResults> {
        let request = EngineRequest {
            client: &self.client,
            base_url: &self.base_urls[engine as usize],
            query,
            deadline,
        };
        match engine {
            SearchEngine::DuckDuckGo => {
                let mut form = Some(duckduckgo::build_first_form(query));
                self.collect_hits(engine, &request, |_| duckduckgo::fetch_page(&request, &mut form))
            }
            SearchEngine::Bing => {
                let fetch_first_page =
                    |page| if page == 0 { bing::fetch_page(&request).map(Some) } else { Ok(None) };
                let mut results = self.collect_hits(engine, &request, fetch_first_page)?;
                results.notes.extend(bing::build_notes(query, &results.hits));
                Ok(results)
            }
            SearchEngine::Baidu => {
                let mut results = self.collect_hits(engine, &request, |page| {
                    baidu::fetch_page(&request, page).map(Some)
                })?;
                results
                    .notes
                    .extend(query.region.as_ref().map(|_| "baidu ignores `region`.".into()));
                Ok(results)
            }
        }
    }

    /// Fetches only the pages that `query.count` needs. `fetch_page` returns `None` after the last.
    fn collect_hits(
        &self,
        engine: SearchEngine,
        request: &EngineRequest,
        mut fetch_page: impl FnMut(usize) -> Result<Option<ResultPage>>,
    ) -> Result<SearchResults> {
        let mut results = SearchResults::default();
        for page in 0..request.query.max_hits.div_ceil(HITS_PER_PAGE) {
            if page > 0 {
                request.deadline.cancel.sleep(PAGE_DELAY)?;
            }
            let hits = match self.extract_hits(engine, fetch_page(page)) {
                Ok(hits) => hits,
                Err(error) if page == 0 => return Err(error),
                Err(error) => {
                    results.notes.push(format!("Later results are missing: {error}."));
                    break;
                }
            };
            let previous_count = results.hits.len();
            for hit in hits {
                if results.hits.iter().all(|existing| existing.url != hit.url) {
                    results.hits.push(hit);
                }
            }
            if results.hits.len() == previous_count || results.hits.len() >= request.query.max_hits
            {
                break;
            }
        }
        results.hits.truncate(request.query.max_hits);
        if results.hits.is_empty() {
            results
                .notes
                .push(format!("{} found nothing; try other or fewer words.", engine.as_str()));
        }
        Ok(results)
    }

    fn extract_hits(
        &self,
        engine: SearchEngine,
        page: Result<Option<ResultPage>>,
    ) -> Result<Vec<SearchHit>> {
        match page {
            Ok(Some(ResultPage::Hits(hits))) => Ok(hits),
            Ok(Some(ResultPage::Empty) | None) => Ok(Vec::new()),
            Ok(Some(ResultPage::Blocked)) => {
                let mut backoff_until = self.backoff_until.lock();
                backoff_until[engine as usize] = Some(Instant::now() + BACKOFF_DELAY);
                Err(build_blocked_error(engine, BACKOFF_DELAY))
            }
            Ok(Some(ResultPage::Unrecognized)) => Err(ErrorKind::LayoutChanged.into_error(format!(
                "{} returned a page with an unrecognized layout, which does not imply zero results; {}",
                engine.as_str(),
                engine.format_fallback_hint()
            ))),
            Err(error) => {
                Err(WebError { message: format!("{error}, or {}", engine.format_fallback_hint()), ..error })
            }
        }
    }
}

fn build_blocked_error(engine: SearchEngine, remaining: Duration) -> WebError {
    let (name, seconds) = (engine.as_str(), remaining.as_secs_f64().ceil() as u64);
    let hint = engine.format_fallback_hint();
    ErrorKind::Blocked
        .into_error(format!(
            "{name} is turning this machine away, and is left alone for {seconds} s; {hint}"
        ))
        .with_retry_after(seconds)
}
