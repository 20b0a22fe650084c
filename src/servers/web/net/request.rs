//! A validated HTTP request, and its transformation on a redirect.

use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::Url;

use crate::servers::web::error::{ErrorKind, Result};
use crate::text::truncate_chars;

const MAX_URL_BYTES: usize = 16 << 10;
const MAX_HEADER_BYTES: usize = 32 << 10;

/// Connection and framing headers, which only the HTTP client may set.
const RESERVED_HEADERS: [&str; 7] = [
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// API key headers have no standard name, so a name containing one of these is a credential.
const CREDENTIAL_NAME_PATTERNS: [&str; 8] =
    ["auth", "cookie", "credential", "key", "password", "secret", "session", "token"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HttpRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Vec<u8>>,
}

pub(crate) fn parse_url(text: &str) -> Result<Url> {
    let invalid_input_error = |reason: &str| {
        ErrorKind::InvalidInput.into_error(format!("{:?} {reason}", truncate_chars(text, 100)))
    };
    if text.len() > MAX_URL_BYTES {
        return Err(invalid_input_error("is longer than 16 KiB; send long data as a body"));
    }
    match Url::parse(text.trim()) {
        Ok(url) if is_http_url(&url) => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(invalid_input_error(
            "is not an http(s) URL; pass one that starts with http:// or https://",
        )),
        Err(cause) => {
            Err(invalid_input_error(&format!("is not a valid URL ({cause}); check its spelling")))
        }
    }
}

pub(crate) fn is_http_url(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

impl HttpRequest {
    pub(crate) fn new(method: Method, mut url: Url) -> HttpRequest {
        url.set_fragment(None);
        HttpRequest { method, url, headers: HeaderMap::new(), body: None }
    }

    pub(crate) fn get(url: Url) -> HttpRequest {
        HttpRequest::new(Method::GET, url)
    }

    pub(crate) fn with_header(mut self, name: &str, value: &str) -> Result<HttpRequest> {
        let invalid_input_error = |reason| {
            ErrorKind::InvalidInput
                .into_error(format!("the header {:?} {reason}", truncate_chars(name, 60)))
        };
        let name = HeaderName::try_from(name.trim())
            .map_err(|_| invalid_input_error("has an invalid character in its name; remove it"))?;
        let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
            invalid_input_error("has a line break or control character in its value; remove it")
        })?;
        let all_headers = self.headers.iter().chain([(&name, &value)]);
        let total_bytes: usize =
            all_headers.map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
        if total_bytes > MAX_HEADER_BYTES {
            return Err(invalid_input_error(
                "exceeds the total header limit of 32 KiB; send long data as a body",
            ));
        }
        if !RESERVED_HEADERS.contains(&name.as_str()) {
            self.headers.insert(name, value);
        }
        Ok(self)
    }

    /// Sets the body, and sets `Content-Type` to `media_type` unless it is already set.
    pub(crate) fn with_body(
        mut self,
        media_type: &'static str,
        body: impl Into<Vec<u8>>,
    ) -> HttpRequest {
        self.headers.entry("content-type").or_insert(HeaderValue::from_static(media_type));
        HttpRequest { body: Some(body.into()), ..self }
    }

    pub(super) fn into_redirect(self, status: u16, target: Url) -> HttpRequest {
        let HttpRequest { mut method, url, mut headers, mut body } = self;
        if status == 303 && method != Method::HEAD || status <= 302 && !method.is_safe() {
            (method, body) = (Method::GET, None);
            headers.remove("content-type");
        }
        if target.origin() != url.origin() {
            let is_forwarded = |name: &str| {
                name != "host"
                    && !CREDENTIAL_NAME_PATTERNS.iter().any(|pattern| name.contains(pattern))
            };
            let forwarded = headers.iter().filter(|(name, _)| is_forwarded(name.as_str()));
            headers = forwarded.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        HttpRequest { headers, body, ..HttpRequest::new(method, target) }
    }
}
