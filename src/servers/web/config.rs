//! The server's `MCP_*` environment variables. An invalid value is a startup error.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use ureq::Proxy;
use ureq::http::HeaderValue;
use url::Url;

use super::browser;
use super::net::{AddressPolicy, NetworkConfig, is_http_url};
use super::rate_limiter::RateLimiter;
use super::search::SearchEngine;
use crate::config::{get_env_var, parse_seconds};
use crate::mcp::runtime::InvalidInputPolicy;
use crate::util::http;

/// In the order of `SearchEngine::ALL`.
const ENGINE_VARIABLES: [&str; 3] =
    ["MCP_DUCKDUCKGO_DOMAIN", "MCP_BING_DOMAIN", "MCP_BAIDU_DOMAIN"];

pub(crate) struct WebConfig {
    pub network: NetworkConfig,
    pub timeout: Duration,
    pub obey_robots: bool,
    pub engine: SearchEngine,
    pub engine_base_urls: [Option<Url>; 3],
    pub search_limiter: RateLimiter,
    pub http_limiter: RateLimiter,
    pub extract_limiter: RateLimiter,
    pub browser_path: Option<PathBuf>,
    pub invalid_input_policy: InvalidInputPolicy,
}

impl WebConfig {
    pub(crate) fn from_environment() -> Result<WebConfig> {
        let timeout = read_variable("MCP_DEFAULT_TIMEOUT", "from 1 to 120 seconds", |text| {
            parse_seconds(text).filter(|timeout| (1.0..=120.0).contains(&timeout.as_secs_f64()))
        })?;
        let engine = read_variable("MCP_SEARCH_ENGINE", "duckduckgo, bing or baidu", |text| {
            SearchEngine::ALL.into_iter().find(|engine| engine.as_str().eq_ignore_ascii_case(text))
        })?;
        let browser =
            read_variable("MCP_BROWSER_PATH", "the path of Chromium, Chrome or Edge", |path| {
                which::which(crate::config::expand_home(path)).ok()
            });
        let [duckduckgo, bing, baidu] = ENGINE_VARIABLES.map(read_engine_base_url);
        Ok(WebConfig {
            network: read_network_config()?,
            timeout: timeout.unwrap_or(Duration::from_secs(30)),
            obey_robots: !read_flag("MCP_IGNORE_ROBOTS")?,
            engine: engine.unwrap_or(SearchEngine::DuckDuckGo),
            engine_base_urls: [duckduckgo?, bing?, baidu?],
            search_limiter: build_rate_limiter("MCP_RATE_LIMIT_SEARCH", 5)?,
            http_limiter: build_rate_limiter("MCP_RATE_LIMIT_HTTP", 30)?,
            extract_limiter: build_rate_limiter("MCP_RATE_LIMIT_EXTRACT", 10)?,
            // A missing browser disables only `screenshot_webpage`.
            browser_path: browser
                .map(|configured_path| configured_path.or_else(browser::find_executable))
                .unwrap_or_else(|error| {
                    tracing::warn!("{error}; screenshot_webpage is left out");
                    None
                }),
            invalid_input_policy: read_invalid_input_policy(),
        })
    }
}

fn read_network_config() -> Result<NetworkConfig> {
    let address_policy = match read_flag("MCP_SSRF_CHECK_DISABLED")? {
        true => AddressPolicy::new_disabled(),
        false => {
            AddressPolicy::from_allowlist(&get_env_var("MCP_ALLOW_HOSTS").unwrap_or_default())?
        }
    };
    // ureq reads the standard variables into a single proxy for both schemes.
    let read_proxy = |scheme: &str| {
        let standard_variables = [format!("{scheme}_PROXY"), "ALL_PROXY".to_owned()];
        let standard_variables =
            standard_variables.iter().flat_map(|name| [name.to_lowercase(), name.clone()]);
        let parse = |text: &str| Proxy::new(text).ok();
        let configured_proxy = read_variable(
            &format!("MCP_{scheme}_PROXY"),
            "a proxy such as http://127.0.0.1:7890",
            parse,
        );
        configured_proxy.map(|configured_proxy| {
            configured_proxy.or_else(|| {
                standard_variables.filter_map(|name| parse(&get_env_var(&name)?)).next()
            })
        })
    };
    let user_agent = read_variable("MCP_USER_AGENT", "one line of text", |text| {
        HeaderValue::from_str(text).is_ok().then(|| text.to_owned())
    })?;
    let max_bytes = read_variable(
        "MCP_MAX_RESPONSE_BYTES",
        "a number of bytes from 1 to 1073741824",
        |text| text.parse().ok().filter(|bytes| (1..=1 << 30).contains(bytes)),
    )?;
    let usual_proxy = http::find_proxy();
    let (http_proxy, https_proxy) = match (read_proxy("HTTP")?, read_proxy("HTTPS")?) {
        // No variable is set, so this is the operating system's proxy.
        (None, None) => (usual_proxy.clone(), usual_proxy.clone()),
        proxies => proxies,
    };
    Ok(NetworkConfig {
        address_policy,
        http_proxy,
        https_proxy,
        environment_proxy: usual_proxy,
        user_agent: user_agent.unwrap_or_else(|| http::USER_AGENT.to_owned()),
        max_response_bytes: max_bytes.unwrap_or(5 << 20),
    })
}

/// The error omits the value, as a proxy URL may contain a password.
fn read_variable<T>(
    name: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let parse_value =
        |text: String| parse(&text).with_context(|| format!("{name} must be {expected}"));
    get_env_var(name).map(parse_value).transpose()
}

fn read_flag(name: &str) -> Result<bool> {
    let value = read_variable(name, "true or false", |text| match &*text.to_ascii_lowercase() {
        "true" | "1" | "yes" | "on" => Some(true),
        "false" | "0" | "no" | "off" => Some(false),
        _ => None,
    })?;
    Ok(value.unwrap_or(false))
}

fn build_rate_limiter(name: &'static str, default: usize) -> Result<RateLimiter> {
    let limit =
        read_variable(name, "a number of calls a minute, 1 or more", |text| text.parse().ok())?;
    Ok(RateLimiter::new(name, limit.or(NonZeroUsize::new(default)).expect("no default is 0")))
}

fn read_engine_base_url(name: &str) -> Result<Option<Url>> {
    read_variable(name, "a host such as cn.bing.com, or an http(s) address", |text| {
        let scheme = if text.contains("://") { "" } else { "https://" };
        Url::parse(&format!("{scheme}{text}")).ok().filter(is_http_url)
    })
}

fn read_invalid_input_policy() -> InvalidInputPolicy {
    let policy = get_env_var("MCP_STDIN_INVALID_INPUT_POLICY").map(|text| text.parse());
    policy.unwrap_or(Ok(InvalidInputPolicy::Warn)).unwrap_or_else(|error| {
        tracing::warn!("MCP_STDIN_INVALID_INPUT_POLICY: {error}; using warn");
        InvalidInputPolicy::Warn
    })
}
