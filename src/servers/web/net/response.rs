//! HTTP responses, and reading a body within the size limit and the deadline.

use std::io::{self, Read};

use ureq::http::{HeaderMap, StatusCode};
use url::Url;

use super::{Deadline, convert_transport_error, decode};
use crate::servers::web::error::{ErrorKind, Result, WebError};
use crate::text::truncate_chars;
use crate::util::cancellation::CancellationToken;
use crate::util::http::{self, LimitedBody};

/// A response whose body has not been read yet.
pub(crate) struct StreamingResponse {
    pub head: ResponseHead,
    pub(super) body: ureq::Body,
    pub(super) max_bytes: usize,
    pub(super) deadline: Deadline,
}

pub(crate) type Response = (ResponseHead, ResponseBody);

#[derive(Debug)]
pub(crate) struct ResponseHead {
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
}

#[derive(Debug)]
pub(crate) enum ResponseBody {
    Text { text: String, truncated: bool },
    Binary { size: Option<u64> },
}

impl ResponseHead {
    /// Returns the lowercase `Content-Type` without parameters, or `""` if it is absent.
    pub(crate) fn get_media_type(&self) -> String {
        let value = self.headers.get("content-type").and_then(|value| value.to_str().ok());
        let media_type = value.and_then(|value| value.split([';', ',']).next()).unwrap_or_default();
        truncate_chars(media_type.trim(), 100).to_ascii_lowercase()
    }

    pub(crate) fn get_redirect_target(&self) -> Option<Url> {
        let location = self.headers.get("location")?;
        let target = self.url.join(&String::from_utf8_lossy(location.as_bytes())).ok()?;
        matches!(self.status.as_u16(), 301..=303 | 307 | 308).then_some(target)
    }

    pub(crate) fn require_success(&self) -> Result<()> {
        let hint = match self.status.as_u16() {
            200..=299 => return Ok(()),
            300..=399 => "the redirect was not followed, so try another source",
            401 | 403 | 412 => {
                "the site requires a login or blocks automated clients, so try another source"
            }
            429 | 500.. => "try again later",
            _ => "check the address",
        };
        let host = self.url.host_str().unwrap_or_default();
        let error =
            ErrorKind::HttpStatus.into_error(format!("{host} answered {}; {hint}", self.status));
        Err(WebError {
            retry_after: http::parse_retry_after(&self.headers).map(|delay| delay.as_secs()),
            ..error
        })
    }

    /// Returns a noun phrase with the media type and `size` of a binary body.
    pub(crate) fn describe_binary(&self, size: Option<u64>) -> String {
        let media_type = Some(self.get_media_type()).filter(|media_type| !media_type.is_empty());
        let size = size.map_or_default(|size| format!(", {size} bytes"));
        format!("a binary file ({}{size})", media_type.as_deref().unwrap_or("no type given"))
    }

    /// Returns the error for a binary body in a tool that requires a web page.
    pub(crate) fn build_unsupported_type_error(&self, size: Option<u64>) -> WebError {
        let description = self.describe_binary(size);
        ErrorKind::UnsupportedType
            .into_error(format!("this is {description}, which the user can download"))
    }

    fn has_binary_media_type(&self) -> bool {
        let media_type = self.get_media_type();
        let binary_prefixes = ["image/", "audio/", "video/", "font/"];
        let is_xml = media_type.ends_with("+xml");
        binary_prefixes.iter().any(|prefix| media_type.starts_with(prefix)) && !is_xml
            || ["/pdf", "zip", "/msword"].iter().any(|suffix| media_type.ends_with(suffix))
    }
}

impl StreamingResponse {
    pub(crate) fn read_bytes(self) -> Result<(ResponseHead, LimitedBody)> {
        let StreamingResponse { head, body, max_bytes, deadline } = self;
        let reader = CancellableReader(body.into_reader(), &deadline.cancel);
        match http::read_limited_body(reader, max_bytes) {
            Ok(body) => Ok((head, body)),
            Err(error) => Err(convert_transport_error(error.into(), &head.url, &deadline)),
        }
    }

    /// Reads and decodes the body. A body with a binary media type is not downloaded.
    pub(crate) fn read_body(self) -> Result<Response> {
        let declared_size = self.body.content_length();
        if self.head.has_binary_media_type() {
            return Ok((self.head, ResponseBody::Binary { size: declared_size }));
        }
        let charset = self.body.charset().map(str::to_owned);
        let (head, LimitedBody { bytes, truncated }) = self.read_bytes()?;
        let text = decode(&bytes, &head.get_media_type(), charset.as_deref(), &head.url);
        let body = if text.starts_with("%PDF-") || text.bytes().take(1024).any(|byte| byte == 0) {
            ResponseBody::Binary {
                size: if truncated { declared_size } else { Some(bytes.len() as u64) },
            }
        } else {
            ResponseBody::Text { text, truncated }
        };
        Ok((head, body))
    }
}

struct CancellableReader<'a, R>(R, &'a CancellationToken);

impl<R: Read> Read for CancellableReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check_cancelled().map_err(io::Error::other)?;
        self.0.read(buffer)
    }
}
