//! HTTP transport: a single request and its response.

use std::io::ErrorKind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use url::Url;

use super::request::Request;
use crate::forum::cookies::CookieJar;
use crate::forum::error::build_parse_error;
use crate::forum::{Error, ForumClient, Result};
use crate::model::Timestamp;
use crate::util::cancellation::CancellationToken;
use crate::util::http::{self};

/// Limit on the decompressed body, twenty times the largest real page.
const MAX_BODY_BYTES: usize = 4 << 20;
/// Long enough that a nearly complete response still has its cookies saved after cancellation.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) struct Response {
    pub status: u16,
    pub body: Vec<u8>,
    /// The error from reading the body, if any. The headers remain valid.
    pub body_error: Option<Error>,
    /// The cookies from the `Set-Cookie` headers.
    pub cookies: CookieJar,
    pub location: Option<String>,
    pub last_modified: Option<String>,
    pub retry_after: Option<Duration>,
    /// When the request was sent: a lower bound on the time of the page's contents.
    pub fetched_at: Timestamp,
}

impl Response {
    /// Returns the body of a non-empty 200 response, or an error for any other response.
    pub(crate) fn require_body(&self) -> Result<&[u8]> {
        match self.status {
            200 if self.is_empty() => Err(Error::Unavailable("an empty page".into())),
            200 => Ok(&self.body),
            401 => Err(Error::NeedsLogin(None)),
            // Not `AccessDenied`: the forum denies access with a 200, so a 403 is from a gateway.
            403 => Err(Error::Unavailable("status 403".into())),
            407 => Err(Error::Unreachable("status 407: the proxy requires authentication".into())),
            status => Err(build_parse_error(format!("status {status}"))),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.body.trim_ascii().is_empty()
    }
}

impl ForumClient {
    pub(crate) fn send_request(
        &self,
        cancel: &CancellationToken,
        url: &Url,
        request: &Request,
        cookies: &CookieJar,
    ) -> Result<Response> {
        let mut builder = ureq::http::Request::builder().uri(url.as_str());
        let headers = [
            ("Cookie", Some(cookies.to_header_value()).filter(|header| !header.is_empty())),
            ("X-Requested-With", request.is_ajax.then(|| "XMLHttpRequest".into())),
            ("If-Modified-Since", request.if_modified_since.clone()),
            ("Content-Type", request.form.as_ref().map(|_| FORM_CONTENT_TYPE.into())),
        ];
        for (name, value) in headers {
            if let Some(value) = value {
                builder = builder.header(name, value);
            }
        }
        let (agent, form) = (self.get_agent().clone(), request.form.clone());
        let fetched_at = Timestamp::now();
        let run_request = move || {
            let response = match form {
                Some(form) => agent.run(builder.method("POST").body(form)?)?,
                None => agent.run(builder.body(())?)?,
            };
            Ok(read_response(response, fetched_at))
        };
        let result = run_with_timeout(cancel, self.options.timeout * 2, run_request)?;
        result.ok_or_else(build_timeout_error)?.map_err(convert_transport_error)
    }

    fn get_agent(&self) -> &ureq::Agent {
        self.agent.get_or_init(|| {
            // A remote proxy would resolve loopback to its own host, and would see the cookies.
            let is_local = |proxy: &ureq::Proxy| {
                Url::parse(&format!("http://{}", proxy.host()))
                    .is_ok_and(|proxy_url| http::is_loopback(&proxy_url))
            };
            let proxy = http::find_proxy()
                .filter(|proxy| !http::is_loopback(&self.settings.base_url) || is_local(proxy));
            http::build_agent_config(self.options.timeout).proxy(proxy).build().new_agent()
        })
    }
}

const FORM_CONTENT_TYPE: &str = "application/x-www-form-urlencoded";

fn read_response(response: ureq::http::Response<ureq::Body>, fetched_at: Timestamp) -> Response {
    let (head, body) = response.into_parts();
    let get_header = |name| Some(head.headers.get(name)?.to_str().ok()?.to_owned());
    let (body, body_error) = match http::read_limited_body(body.into_reader(), MAX_BODY_BYTES) {
        Ok(body) if body.truncated => {
            (Vec::new(), Some(build_parse_error("it is larger than 4 MiB")))
        }
        Ok(body) => (body.bytes, None),
        Err(error) => (Vec::new(), Some(convert_transport_error(error.into()))),
    };
    Response {
        status: head.status.as_u16(),
        body,
        body_error,
        cookies: CookieJar::from_response_headers(&head.headers),
        location: get_header("location"),
        last_modified: get_header("last-modified"),
        retry_after: http::parse_retry_after(&head.headers),
        fetched_at,
    }
}

fn build_timeout_error() -> Error {
    Error::Unavailable("the request timed out".into())
}

fn convert_transport_error(error: ureq::Error) -> Error {
    use ureq::Timeout::{Connect, Resolve};
    match error {
        ureq::Error::Timeout(Connect | Resolve) => Error::Unreachable("no answer".into()),
        ureq::Error::Timeout(_) => build_timeout_error(),
        ureq::Error::Io(error) => match error.kind() {
            ErrorKind::TimedOut | ErrorKind::WouldBlock => build_timeout_error(),
            ErrorKind::UnexpectedEof
            | ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe => Error::Unavailable("the connection broke".into()),
            _ => Error::Unreachable(error.to_string()),
        },
        // The messages of these errors can quote request or response bytes.
        ureq::Error::Protocol(_)
        | ureq::Error::Http(_)
        | ureq::Error::Decompress(..)
        | ureq::Error::LargeResponseHeader(..) => Error::Unavailable("broken HTTP".into()),
        other => Error::Unreachable(other.to_string()),
    }
}

/// Runs the uninterruptible `task` on a detached thread, and waits until it completes or `cancel`
/// is set. Returns `None` after `timeout`.
pub(crate) fn run_with_timeout<T: Send + 'static>(
    cancel: &CancellationToken,
    timeout: Duration,
    task: impl FnOnce() -> T + Send + 'static,
) -> Result<Option<T>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(task()).is_ok());
    let started_at = Instant::now();
    loop {
        match receiver.recv_timeout(CANCEL_POLL_INTERVAL) {
            Ok(value) => return Ok(Some(value)),
            Err(RecvTimeoutError::Timeout) if started_at.elapsed() < timeout => {
                cancel.check_cancelled()?
            }
            Err(_) => return Ok(None),
        }
    }
}
