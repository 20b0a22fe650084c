//! The web server's only network access. Every request and redirect, including the browser's, is
//! checked against the `AddressPolicy` here.

mod address;
mod encoding;
mod request;
mod resolver;
mod response;
mod robots;

use std::time::{Duration, Instant};

use ureq::http::{Method, Uri};
use ureq::unversioned::transport::DefaultConnector;
use ureq::{Agent, AsSendBody, Proxy, Timeout};
use url::Url;

use super::error::{ErrorKind, Result, WebError};
use crate::util::cancellation::CancellationToken;
use crate::util::http::{self, is_connect_error};
pub(crate) use address::AddressPolicy;
pub use encoding::decode;
pub(crate) use request::{HttpRequest, is_http_url, parse_url};
pub(crate) use response::{Response, ResponseBody, ResponseHead, StreamingResponse};
pub(crate) use robots::RobotsPolicy;

const MAX_REDIRECTS: usize = 5;
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(150)];

/// One deadline for an entire fetch: robots.txt, retries, redirects and the body.
#[derive(Clone, Debug)]
pub(crate) struct Deadline {
    started_at: Instant,
    timeout: Duration,
    pub cancel: CancellationToken,
}

impl Deadline {
    pub(crate) fn from_timeout(timeout: Duration, cancel: &CancellationToken) -> Deadline {
        Deadline { started_at: Instant::now(), timeout, cancel: cancel.clone() }
    }

    pub(crate) fn get_remaining_time(&self) -> Result<Duration> {
        self.cancel.check_cancelled()?;
        self.timeout
            .checked_sub(self.started_at.elapsed())
            .ok_or_else(|| self.build_timeout_error("the page"))
    }

    fn build_timeout_error(&self, subject: &str) -> WebError {
        let seconds = self.timeout.as_secs_f64();
        ErrorKind::Timeout
            .into_error(format!("{subject} did not finish within {seconds} s; try again later"))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct NetworkConfig {
    pub address_policy: AddressPolicy,
    pub http_proxy: Option<Proxy>,
    pub https_proxy: Option<Proxy>,
    /// Used only for its `NO_PROXY` list.
    pub environment_proxy: Option<Proxy>,
    pub user_agent: String,
    /// Applies to the decompressed body.
    pub max_response_bytes: usize,
}

/// Clones share a connection pool. Cookies are not stored.
#[derive(Clone)]
pub(crate) struct HttpClient {
    address_policy: AddressPolicy,
    direct_agent: Agent,
    http_agent: Agent,
    https_agent: Agent,
    environment_proxy: Option<Proxy>,
    max_response_bytes: usize,
}

impl HttpClient {
    pub(crate) fn new(network: &NetworkConfig) -> HttpClient {
        let build_agent = |proxy: &Option<Proxy>| {
            // Each request sets its own timeout.
            let config =
                http::build_agent_config(http::CONNECT_TIMEOUT).user_agent(&network.user_agent);
            let resolver = resolver::FilteringResolver(network.address_policy.clone());
            Agent::with_parts(
                config.proxy(proxy.clone()).build(),
                DefaultConnector::new(),
                resolver,
            )
        };
        HttpClient {
            address_policy: network.address_policy.clone(),
            direct_agent: build_agent(&None),
            http_agent: build_agent(&network.http_proxy),
            https_agent: build_agent(&network.https_proxy),
            environment_proxy: network.environment_proxy.clone(),
            max_response_bytes: network.max_response_bytes,
        }
    }

    /// Sends `request` and follows up to `MAX_REDIRECTS` redirects.
    pub(crate) fn fetch_response(
        &self,
        request: HttpRequest,
        deadline: &Deadline,
    ) -> Result<StreamingResponse> {
        self.fetch_with_url_check(request, deadline, |_| Ok(()))
    }

    /// Follows redirects, calling `check_url` before each request.
    pub(crate) fn fetch_with_url_check(
        &self,
        mut request: HttpRequest,
        deadline: &Deadline,
        check_url: impl Fn(&Url) -> Result<()>,
    ) -> Result<StreamingResponse> {
        for _ in 0..=MAX_REDIRECTS {
            check_url(&request.url)?;
            let response = self.send_request(&request, deadline)?;
            let Some(target) = response.head.get_redirect_target() else { return Ok(response) };
            if !is_http_url(&target) {
                return Err(ErrorKind::AddressRefused.into_error(format!(
                    "the page redirects to a {}: address, and only http and https are followed",
                    crate::text::truncate_chars(target.scheme(), 20)
                )));
            }
            request = request.into_redirect(response.head.status.as_u16(), target);
        }
        Err(ErrorKind::HttpStatus.into_error(format!(
            "the page redirects more than {MAX_REDIRECTS} times, as those that need a login do; \
             try another source"
        )))
    }

    /// Follows no redirects. Retries only failures to connect, so no request is sent twice.
    pub(crate) fn send_request(
        &self,
        request: &HttpRequest,
        deadline: &Deadline,
    ) -> Result<StreamingResponse> {
        let url = &request.url;
        let uri: Uri = url.as_str().parse().map_err(|cause| {
            ErrorKind::InvalidInput
                .into_error(format!("`url` is not a valid URI ({cause}); percent-encode it"))
        })?;
        let agent = if url.scheme() == "https" { &self.https_agent } else { &self.http_agent };
        let bypasses_proxy =
            self.environment_proxy.as_ref().is_some_and(|proxy| proxy.is_no_proxy(&uri));
        let proxy = agent.config().proxy().filter(|_| !bypasses_proxy);
        if proxy.is_some() {
            let dns_timeout = deadline.get_remaining_time()?.min(http::CONNECT_TIMEOUT) / 2;
            resolver::check_proxied_target(
                &self.address_policy,
                url,
                &uri,
                agent.config(),
                dns_timeout,
            )?;
        }
        let agent = if proxy.is_some() { agent } else { &self.direct_agent };
        let expects_body = matches!(request.method, Method::POST | Method::PUT | Method::PATCH);
        let mut retry_delays = RETRY_DELAYS.into_iter();
        let response = loop {
            let result = match request.body.as_deref().or(expects_body.then_some(&[])) {
                Some(body) => {
                    execute_request(agent, request, &uri, body, deadline.get_remaining_time()?)
                }
                None => execute_request(agent, request, &uri, (), deadline.get_remaining_time()?),
            };
            match (result, retry_delays.next()) {
                (Ok(response), _) => break response,
                (Err(error), Some(delay)) if is_connect_error(&error) => {
                    deadline.cancel.sleep(delay)?
                }
                (Err(error), _) if is_connect_error(&error) && proxy.is_some() => {
                    return Err(ErrorKind::Connect.into_error(format!(
                        "failed to connect through the proxy ({error}); check that it is running"
                    )));
                }
                (Err(error), _) => return Err(convert_transport_error(error, url, deadline)),
            }
        };
        let (parts, body) = response.into_parts();
        let head = ResponseHead { url: url.clone(), status: parts.status, headers: parts.headers };
        Ok(StreamingResponse {
            head,
            body,
            max_bytes: self.max_response_bytes,
            deadline: deadline.clone(),
        })
    }
}

fn execute_request(
    agent: &Agent,
    request: &HttpRequest,
    uri: &Uri,
    body: impl AsSendBody,
    timeout: Duration,
) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
    let mut http_request =
        ureq::http::Request::builder().method(&request.method).uri(uri).body(body)?;
    *http_request.headers_mut() = request.headers.clone();
    http::send_with_timeout(agent, http_request, timeout)
}

fn convert_transport_error(error: ureq::Error, url: &Url, deadline: &Deadline) -> WebError {
    let host = url.host_str().unwrap_or_default();
    match &error {
        ureq::Error::Other(cause) if let Some(policy_error) = cause.downcast_ref::<WebError>() => {
            policy_error.clone()
        }
        ureq::Error::Timeout(reason) if *reason != Timeout::Connect => {
            deadline.build_timeout_error(host)
        }
        ureq::Error::LargeResponseHeader(..) => ErrorKind::TooLarge
            .into_error(format!("{host} sent oversized headers; try another source")),
        _ => ErrorKind::Connect.into_error(format!(
            "the request to {host} failed ({error}); check the URL and the network"
        )),
    }
}
