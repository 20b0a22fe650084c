//! Blocking HTTP helpers shared by the forum client and the optional servers.

mod proxy;

use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Context, bail};
use ureq::config::ConfigBuilder;
use ureq::http::HeaderMap;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use url::{Host, Url};

pub(crate) use proxy::find_proxy;

pub(crate) const USER_AGENT: &str = concat!("byr-mcp/", env!("CARGO_PKG_VERSION"));
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The settings that every client starts from. The proxy comes from [`find_proxy`].
///
/// Every status is a reply, so that `Retry-After` can be read. Redirects are left to the caller,
/// which knows what may be sent where.
pub(crate) fn build_agent_config(timeout: Duration) -> ConfigBuilder<AgentScope> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, which is accepted")]
    let tls_config = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
        .build();
    ureq::Agent::config_builder()
        .tls_config(tls_config)
        .proxy(find_proxy())
        .user_agent(USER_AGENT)
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_resolve(Some(CONNECT_TIMEOUT.min(timeout)))
        .timeout_connect(Some(CONNECT_TIMEOUT.min(timeout)))
        .timeout_global(Some(timeout))
}

/// Sends `request` with a per-request `timeout`.
#[cfg(any(feature = "web", feature = "wiki"))]
pub(crate) fn send_with_timeout(
    agent: &ureq::Agent,
    request: ureq::http::Request<impl ureq::AsSendBody>,
    timeout: Duration,
) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
    agent.run(agent.configure_request(request).timeout_global(Some(timeout)).build())
}

/// Whether `error` occurred before connecting, so that no request bytes were sent.
#[cfg(any(feature = "web", feature = "wiki"))]
pub(crate) fn is_connect_error(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Io(error) => error.kind() == io::ErrorKind::ConnectionRefused,
        ureq::Error::ConnectionFailed
        | ureq::Error::Timeout(ureq::Timeout::Resolve | ureq::Timeout::Connect) => true,
        _ => false,
    }
}

/// A decompressed response body, truncated to a size limit.
pub(crate) struct LimitedBody {
    pub bytes: Vec<u8>,
    /// Whether the body exceeded `max_bytes`.
    pub truncated: bool,
}

pub(crate) fn read_limited_body(body: impl Read, max_bytes: usize) -> io::Result<LimitedBody> {
    let mut bytes = Vec::new();
    body.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    let truncated = bytes.len() > max_bytes;
    bytes.truncate(max_bytes);
    Ok(LimitedBody { bytes, truncated })
}

/// Parses `Retry-After`, in seconds or as an HTTP date, into a delay.
pub(crate) fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?.trim();
    if let Ok(seconds) = value.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let retry_at = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    Some(retry_at.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Validates the URL of a service that receives credentials. Errors name `setting_name`.
pub(crate) fn parse_service_url(setting_name: &str, value: &str) -> anyhow::Result<Url> {
    let url = Url::parse(value.trim())
        .with_context(|| format!("{setting_name} must be an address that starts with https://"))?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        _ => {
            bail!("{setting_name} must start with https://; plain http is allowed only on loopback")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allows_plain_http_only_on_loopback() {
        for valid_url in
            ["https://example.com", "http://127.0.0.1:8", "http://[::1]", "http://localhost"]
        {
            assert!(parse_service_url("X", valid_url).is_ok(), "{valid_url}");
        }
        for invalid_url in
            ["http://example.com", "http://localhost.example.com", "ftp://127.0.0.1", "x"]
        {
            assert!(parse_service_url("X", invalid_url).is_err(), "{invalid_url}");
        }
    }

    #[test]
    fn parses_retry_after_seconds_and_dates() {
        let parse_delay = |value: &str| {
            let mut headers = HeaderMap::new();
            headers.insert("retry-after", value.parse().unwrap());
            parse_retry_after(&headers)
        };
        assert_eq!(parse_delay("1.5"), Some(Duration::from_millis(1500)));
        assert_eq!(parse_delay("Thu, 27 Jul 2017 07:13:10 GMT"), Some(Duration::ZERO));
        assert_eq!(parse_delay("-1"), None);
    }

    #[test]
    fn truncates_unbounded_body() {
        let body = read_limited_body(io::repeat(7), 10).unwrap();
        assert_eq!((body.bytes.len(), body.truncated), (10, true));
        assert!(!read_limited_body(&[7; 10][..], 10).unwrap().truncated);
    }
}
