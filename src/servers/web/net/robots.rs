//! robots.txt checks for content extraction and screenshots.

use std::sync::Arc;
use std::time::Duration;

use url::{Origin, Url};

use super::{Deadline, HttpClient, HttpRequest};
use crate::servers::web::cache::TtlCache;
use crate::servers::web::error::{ErrorKind, Result};

const PRODUCT_TOKEN: &str = "byr-mcp";
const CACHE_TTL: Duration = Duration::from_hours(1);

/// Clones share one cache.
#[derive(Clone)]
pub(crate) struct RobotsPolicy {
    is_enabled: bool,
    rules_by_origin: Arc<TtlCache<Origin, robotxt::Robots>>,
}

impl RobotsPolicy {
    pub(crate) fn new(is_enabled: bool) -> RobotsPolicy {
        RobotsPolicy { is_enabled, rules_by_origin: Arc::new(TtlCache::new(CACHE_TTL)) }
    }

    pub(crate) fn check_url(
        &self,
        client: &HttpClient,
        url: &Url,
        deadline: &Deadline,
    ) -> Result<()> {
        if !self.is_enabled {
            return Ok(());
        }
        let rules = match self.rules_by_origin.get(&url.origin()) {
            Some(rules) => rules,
            None => {
                let rules = fetch_robots_txt(client, url, deadline)?;
                let bytes =
                    rules.rules().iter().map(|rule| size_of_val(rule) + rule.pattern().len());
                self.rules_by_origin.insert(url.origin(), bytes.sum(), rules)
            }
        };
        if rules.is_url_allowed(url) {
            return Ok(());
        }
        Err(ErrorKind::Robots.into_error(format!(
            "the robots.txt of {} asks programs not to read this page; the user can open it in a \
             browser, or set MCP_IGNORE_ROBOTS=true",
            url.host_str().unwrap_or_default()
        )))
    }
}

/// A network or 5xx failure is an error, so it is neither treated as allow-all nor cached.
fn fetch_robots_txt(
    client: &HttpClient,
    page_url: &Url,
    deadline: &Deadline,
) -> Result<robotxt::Robots> {
    let url = page_url.join("/robots.txt").expect("an http(s) URL is a valid base");
    let mut response = match client.fetch_response(HttpRequest::get(url), deadline) {
        // RFC 9309 treats too many redirects as an unavailable robots.txt.
        Err(error) if error.kind == ErrorKind::HttpStatus => {
            return Ok(robotxt::Robots::allow_all());
        }
        result => result?,
    };
    response.max_bytes = robotxt::BYTE_LIMIT + 1;
    match response.head.status.as_u16() {
        200..=299 => Ok(robotxt::Robots::parse(&response.read_bytes()?.1.bytes, PRODUCT_TOKEN)),
        401 | 403 => Ok(robotxt::Robots::disallow_all()),
        ..500 => Ok(robotxt::Robots::allow_all()),
        status => Err(ErrorKind::Robots.into_error(format!(
            "the robots.txt of {} answered {status}, so its rules are unknown; try again later",
            page_url.host_str().unwrap_or_default()
        ))),
    }
}
