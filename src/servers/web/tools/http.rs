//! `http_request`, `fetch_json` and `batch_http_request`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ureq::http::{self, HeaderMap};

use super::exact_json::ExactJson;
use super::paging::{self, PaginationInfo, TRUNCATION_NOTE, default_length};
use super::{SuccessEnvelope, WebService, wrap_success};
use crate::mcp::runtime::ToolContext;
use crate::servers::web::error::{ErrorKind, Result, WebError};
use crate::servers::web::net::{HttpRequest, Response, ResponseBody, ResponseHead, parse_url};
use crate::servers::web::parallel;
use crate::text::truncate_chars;

const MAX_BODY_CHARS: usize = 100_000;
const MAX_BATCH_CHARS: usize = 40_000;
const MAX_HEADER_CHARS: usize = 8000;
const MAX_BATCH_HEADER_CHARS: usize = 1500;

type Headers = BTreeMap<String, String>;

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum HttpMethod {
    #[default]
    Get,
    Post,
    Put,
    Patch,
    Delete,
    Head,
    Options,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct RequestArguments {
    /// An http or https address.
    url: String,
    #[serde(default)]
    method: HttpMethod,
    headers: Option<Headers>,
    /// A body to send as JSON.
    json_data: Option<Value>,
    /// A body to send as it is, instead of `json_data`.
    body: Option<String>,
    /// Seconds for the whole exchange, normally 30.
    #[schemars(range(min = 1, max = 120))]
    timeout: Option<f64>,
    /// The most characters of the body to return.
    #[serde(default = "default_length")]
    #[schemars(range(min = 100, max = MAX_BODY_CHARS))]
    max_length: usize,
    /// The `next_start_index` of the same request, to read on.
    #[serde(default)]
    start_index: usize,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct FetchJsonArguments {
    /// An http or https address.
    url: String,
    /// Seconds for the whole exchange, normally 30.
    #[schemars(range(min = 1, max = 120))]
    timeout: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct BatchArguments {
    #[schemars(length(min = 1, max = 20))]
    urls: Vec<String>,
    #[serde(default)]
    method: HttpMethod,
    /// Sent to every address.
    headers: Option<Headers>,
    /// Seconds for each exchange, normally 30.
    #[schemars(range(min = 1, max = 120))]
    timeout: Option<f64>,
    #[serde(default = "default_max_concurrent")]
    #[schemars(range(min = 1, max = 20))]
    max_concurrent: usize,
}

fn default_max_concurrent() -> usize {
    5
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ResponseView {
    status_code: u16,
    /// Where redirects led.
    #[serde(skip_serializing_if = "Option::is_none")]
    final_url: Option<String>,
    headers: Headers,
    body: String,
    #[serde(flatten)]
    extent: PaginationInfo,
    /// Stands in for a body that is not text.
    #[serde(skip_serializing_if = "Option::is_none")]
    binary: Option<BinaryBodyInfo>,
}

#[derive(Serialize, JsonSchema)]
struct BinaryBodyInfo {
    content_type: String,
    /// In bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct BatchItem {
    url: String,
    success: bool,
    #[serde(flatten)]
    response: Option<ResponseView>,
    #[serde(flatten)]
    error: Option<WebError>,
}

pub(crate) fn send_http_request(
    web: &WebService,
    arguments: RequestArguments,
    context: &ToolContext,
) -> Result<SuccessEnvelope<ResponseView>> {
    let invalid_input_error = |message| Err(ErrorKind::InvalidInput.into_error(message));
    let request = build_request(arguments.method, &arguments.url, &arguments.headers)?;
    let request = match (arguments.json_data, arguments.body) {
        (None, None) => request,
        (Some(_), Some(_)) => {
            return invalid_input_error("a request has one body; give `json_data` or `body`");
        }
        // Models that set every argument send an empty `json_data` with a GET.
        (Some(json), None) if request.method.is_safe() && json == serde_json::json!({}) => request,
        _ if request.method.is_safe() => {
            return invalid_input_error("this method sends no body; use POST, PUT or PATCH");
        }
        (Some(json), None) => request.with_body("application/json", serialize_json_body(json)),
        (None, Some(text)) => request.with_body("text/plain; charset=utf-8", text),
    };
    let build_result = |(head, body): &Response| {
        let response = build_response_view(
            &request,
            head,
            body,
            arguments.start_index,
            arguments.max_length,
            MAX_HEADER_CHARS,
        );
        let truncated = matches!(body, ResponseBody::Text { truncated: true, .. });
        wrap_success(response?, truncated.then(|| TRUNCATION_NOTE.into()).into_iter().collect())
    };
    if arguments.start_index > 0 {
        if let Some(cached) = web.response_cache.get(&request) {
            return build_result(&cached);
        } else if !request.method.is_safe() {
            return invalid_input_error(
                "the response is no longer cached, and `start_index` > 0 would repeat the request; omit `start_index` to send it again",
            );
        }
    }
    let raw_response = fetch_response(web, request.clone(), arguments.timeout, context)?;
    let result = build_result(&raw_response);
    cache_response(web, request.clone(), raw_response);
    result
}

pub(crate) fn fetch_json(
    web: &WebService,
    arguments: FetchJsonArguments,
    context: &ToolContext,
) -> Result<SuccessEnvelope<ExactJson>> {
    let request = HttpRequest::get(parse_url(&arguments.url)?)
        .with_header("accept", "application/json, */*;q=0.5")?;
    let (head, body) = fetch_response(web, request, arguments.timeout, context)?;
    head.require_success()?;
    let description = match body {
        ResponseBody::Text { truncated: true, .. } => {
            let message = "the reply is larger than MCP_MAX_RESPONSE_BYTES; ask the API for less";
            return Err(ErrorKind::TooLarge.into_error(message));
        }
        ResponseBody::Text { text, .. } => match ExactJson::parse(&text) {
            Ok(json) if json.as_str().chars().nth(MAX_BODY_CHARS).is_some() => {
                return Err(ErrorKind::TooLarge.into_error(format!(
                    "the JSON is over {MAX_BODY_CHARS} characters; ask the API for less, or read it in parts with http_request"
                )));
            }
            Ok(json) => return wrap_success(json, Vec::new()),
            Err(cause) => format!("not JSON ({cause})"),
        },
        ResponseBody::Binary { size } => head.describe_binary(size),
    };
    Err(ErrorKind::NotJson
        .into_error(format!("the reply is {description}; http_request shows what came")))
}

pub(crate) fn send_batch_request(
    web: &WebService,
    arguments: BatchArguments,
    context: &ToolContext,
) -> Result<SuccessEnvelope<Vec<BatchItem>>> {
    let raw_responses =
        parallel::map_concurrently(&arguments.urls, arguments.max_concurrent, |url| {
            let request = build_request(arguments.method, url, &arguments.headers)?;
            fetch_response(web, request.clone(), arguments.timeout, context)
                .map(|raw_response| (request, raw_response))
        });
    let texts = raw_responses.iter().flatten().map(|(_, (_, body))| get_body_text(body).0);
    let max_chars = paging::compute_fair_limit(texts, default_length(), MAX_BATCH_CHARS);
    let build_item = |(url, raw_response): (&String, Result<(HttpRequest, Response)>)| {
        let result = raw_response.and_then(|(request, raw_response)| {
            let response = build_response_view(
                &request,
                &raw_response.0,
                &raw_response.1,
                0,
                max_chars,
                MAX_BATCH_HEADER_CHARS,
            );
            cache_response(web, request, raw_response);
            response
        });
        let (url, error) = (truncate_chars(url, 2000).into_owned(), result.as_ref().err().cloned());
        BatchItem { url, success: error.is_none(), response: result.ok(), error }
    };
    let items: Vec<_> = arguments.urls.iter().zip(raw_responses).map(build_item).collect();
    let mut responses = items.iter().flat_map(|item| &item.response);
    let has_more = responses.any(|response| response.extent.next_start_index.is_some());
    let note = has_more
        .then(|| "Long bodies are cut; http_request reads on from `next_start_index`.".into());
    wrap_success(items, note.into_iter().collect())
}

fn build_request(method: HttpMethod, url: &str, headers: &Option<Headers>) -> Result<HttpRequest> {
    let method = match method {
        HttpMethod::Get => http::Method::GET,
        HttpMethod::Post => http::Method::POST,
        HttpMethod::Put => http::Method::PUT,
        HttpMethod::Patch => http::Method::PATCH,
        HttpMethod::Delete => http::Method::DELETE,
        HttpMethod::Head => http::Method::HEAD,
        HttpMethod::Options => http::Method::OPTIONS,
    };
    let request = HttpRequest::new(method, parse_url(url)?);
    headers
        .iter()
        .flatten()
        .try_fold(request, |request, (name, value)| request.with_header(name, value))
}

/// Some clients send an untyped argument as a string of JSON, which is passed through as is.
fn serialize_json_body(json: Value) -> String {
    let is_document = |text: &str| {
        serde_json::from_str(text).is_ok_and(|inner: Value| inner.is_object() || inner.is_array())
    };
    match json {
        Value::String(text) if is_document(&text) => text,
        other => other.to_string(),
    }
}

fn fetch_response(
    web: &WebService,
    request: HttpRequest,
    timeout: Option<f64>,
    context: &ToolContext,
) -> Result<Response> {
    web.config.http_limiter.acquire_permit(context.cancel())?;
    web.client.fetch_response(request, &web.create_deadline(timeout, context))?.read_body()
}

/// The cache is read only when `start_index` > 0, so polling an API always gets a fresh response.
fn cache_response(web: &WebService, request: HttpRequest, raw_response: Response) {
    let bytes = get_body_text(&raw_response.1).0.len() + request.body.as_ref().map_or(0, Vec::len);
    web.response_cache.insert(request, bytes, raw_response);
}

fn get_body_text(body: &ResponseBody) -> (&str, bool) {
    match body {
        ResponseBody::Text { text, truncated } => (text, *truncated),
        ResponseBody::Binary { .. } => ("", false),
    }
}

fn build_response_view(
    request: &HttpRequest,
    head: &ResponseHead,
    body: &ResponseBody,
    start_index: usize,
    max_chars: usize,
    max_header_chars: usize,
) -> Result<ResponseView> {
    let binary = match *body {
        ResponseBody::Binary { size } => {
            Some(BinaryBodyInfo { content_type: head.get_media_type(), size })
        }
        ResponseBody::Text { .. } => None,
    };
    let (text, truncated) = get_body_text(body);
    let (body, pagination) = paging::slice_text(text, truncated, start_index, max_chars)?;
    Ok(ResponseView {
        status_code: head.status.as_u16(),
        final_url: (head.url != request.url).then(|| head.url.to_string()),
        headers: format_headers(&head.headers, max_header_chars),
        body,
        extent: pagination,
        binary,
    })
}

/// Joins repeated headers, and truncates the longest values so that all fit in `max_chars`.
fn format_headers(headers: &HeaderMap, max_chars: usize) -> Headers {
    let joined = headers.keys().map(|name| {
        let values =
            headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        (truncate_chars(name.as_str(), 60).into_owned(), values.collect::<Vec<_>>().join(", "))
    });
    let mut formatted: Headers = joined.collect();
    let value_limit =
        paging::compute_fair_limit(formatted.values().map(String::as_str), max_chars, max_chars);
    formatted
        .values_mut()
        .for_each(|value| *value = truncate_chars(value, value_limit).into_owned());
    formatted
}
