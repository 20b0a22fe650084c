//! `extract_webpage_content` and `screenshot_webpage`.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::paging::{self, PaginationInfo, TRUNCATION_NOTE, default_length};
use super::{SuccessEnvelope, WebService, wrap_success};
use crate::mcp::runtime::ToolContext;
use crate::servers::web::browser::{Browser, Viewport};
use crate::servers::web::error::Result;
use crate::servers::web::net::{HttpRequest, ResponseBody, parse_url};
use crate::servers::web::page::{self, ExtractedPage, Heading, Link};
use crate::text::sanitize_text;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ExtractArguments {
    /// An http or https address.
    url: String,
    /// Also list up to 50 links, those of the main text first.
    #[serde(default)]
    include_links: bool,
    /// The most characters to return.
    #[serde(default = "default_length")]
    #[schemars(range(min = 100, max = 100_000))]
    max_length: usize,
    /// The `next_start_index` of an earlier call, to read on.
    #[serde(default)]
    start_index: usize,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ExtractResult {
    /// After redirects.
    url: String,
    title: String,
    /// Markdown.
    content: String,
    #[serde(flatten)]
    extent: PaginationInfo,
    headings: Vec<Heading>,
    #[serde(skip_serializing_if = "Option::is_none")]
    links: Option<Vec<Link>>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ScreenshotArguments {
    /// An http or https address.
    url: String,
    /// Take the page's whole height, not only the window's.
    #[serde(default)]
    full_page: bool,
    #[serde(default = "default_width")]
    #[schemars(range(min = 320, max = 7680))]
    width: u32,
    #[serde(default = "default_height")]
    #[schemars(range(min = 240, max = 4320))]
    height: u32,
}

fn default_width() -> u32 {
    1280
}

fn default_height() -> u32 {
    720
}

/// The PNG itself follows as image content.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ScreenshotResult {
    /// After redirects.
    url: String,
    status_code: u16,
    width: u32,
    height: u32,
}

pub(crate) fn extract_content(
    web: &WebService,
    arguments: ExtractArguments,
    context: &ToolContext,
) -> Result<SuccessEnvelope<ExtractResult>> {
    let request = HttpRequest::get(parse_url(&arguments.url)?);
    let fetched = match web.page_cache.get(&request.url).filter(|_| arguments.start_index > 0) {
        Some(cached) => cached,
        None => {
            web.config.extract_limiter.acquire_permit(context.cancel())?;
            fetch_page(web, request, context)?
        }
    };
    let (url, page) = &*fetched;
    let (content, pagination) = paging::slice_text(
        &page.markdown,
        page.truncated,
        arguments.start_index,
        arguments.max_length,
    )?;
    let result = ExtractResult {
        url: url.to_string(),
        title: page.title.clone(),
        content,
        extent: pagination,
        headings: page.headings.clone(),
        links: arguments.include_links.then(|| page.links.clone()),
    };
    wrap_success(result, page.notes.clone())
}

/// Fetches and extracts a page, bypassing the cache, then caches it for pagination.
pub(crate) fn fetch_page(
    web: &WebService,
    request: HttpRequest,
    context: &ToolContext,
) -> Result<Arc<(Url, ExtractedPage)>> {
    let (requested_url, deadline) = (request.url.clone(), web.create_deadline(None, context));
    let request = request.with_header("accept", "text/html, application/xhtml+xml, */*;q=0.8")?;
    let check_robots = |url: &Url| web.robots.check_url(&web.client, url, &deadline);
    let response = web.client.fetch_with_url_check(request, &deadline, check_robots)?;
    response.head.require_success()?;
    let (head, text, truncated) = match response.read_body()? {
        (head, ResponseBody::Text { text, truncated }) => (head, text, truncated),
        (head, ResponseBody::Binary { size }) => {
            return Err(head.build_unsupported_type_error(size));
        }
    };
    let media_type = head.get_media_type();
    let mut page = match media_type.contains("html")
        || media_type.is_empty() && text.trim_start().starts_with('<')
    {
        true => page::extract_page(&text, &head.url)?,
        false => ExtractedPage {
            markdown: sanitize_text(&text).into_owned(),
            ..ExtractedPage::default()
        },
    };
    page.truncated |= truncated;
    page.notes.extend(truncated.then(|| TRUNCATION_NOTE.into()));
    Ok(web.page_cache.insert(requested_url, page.markdown.len(), (head.url, page)))
}

pub(crate) fn take_screenshot(
    web: &WebService,
    program: &Path,
    arguments: ScreenshotArguments,
    context: &ToolContext,
) -> Result<SuccessEnvelope<ScreenshotResult>> {
    let ScreenshotArguments { url, full_page, width, height } = arguments;
    let url = parse_url(&url)?;
    web.config.extract_limiter.acquire_permit(context.cancel())?;
    let browser = Browser { program, client: &web.client, robots: &web.robots };
    let screenshot = browser.capture_screenshot(
        &url,
        &Viewport { width, height, full_page },
        context.cancel(),
    )?;
    context.attach_image("image/png", &screenshot.png);
    let (url, status_code) = (screenshot.head.url.into(), screenshot.head.status.as_u16());
    wrap_success(
        ScreenshotResult { url, status_code, width, height: screenshot.height },
        screenshot.notes,
    )
}
