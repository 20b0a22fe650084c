//! Screenshots through the locally installed Chromium, Chrome or Edge.

mod channel;
mod process;
mod relay;

use std::path::Path;
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use url::Url;

use super::error::{ErrorKind, Result, WebError};
use super::net::{Deadline, HttpClient, ResponseHead, RobotsPolicy};
use crate::util::cancellation::CancellationToken;
use channel::DevToolsTransport;
use process::BrowserProcess;
pub(crate) use process::find_executable;
use relay::{RelayResult, RequestRelay};

const SCREENSHOT_TIMEOUT: Duration = Duration::from_secs(30);
/// A page that is still loading after this timeout is captured in its current state.
const LOAD_TIMEOUT: Duration = Duration::from_secs(18);
/// Maximum wait after the load event for requests made by scripts.
const NETWORK_IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const NETWORK_IDLE_INTERVAL: Duration = Duration::from_millis(400);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const MAX_HEIGHT_PIXELS: u32 = 16_384;
const MAX_PIXELS: u32 = 7680 * 4320;
/// Keeps the Base64 encoding under the clients' message limit of 16 MiB.
const MAX_PNG_BYTES: usize = 10 << 20;

pub(crate) struct Viewport {
    pub width: u32,
    pub height: u32,
    pub full_page: bool,
}

pub(crate) struct Screenshot {
    pub png: Vec<u8>,
    /// Response head of the main document, after redirects.
    pub head: ResponseHead,
    pub height: u32,
    pub notes: Vec<String>,
}

pub(crate) struct Browser<'a> {
    pub program: &'a Path,
    pub client: &'a HttpClient,
    pub robots: &'a RobotsPolicy,
}

impl Browser<'_> {
    pub(crate) fn capture_screenshot(
        &self,
        url: &Url,
        viewport: &Viewport,
        cancel: &CancellationToken,
    ) -> Result<Screenshot> {
        self.capture_with_transport(DevToolsTransport::PLATFORM_DEFAULT, url, viewport, cancel)
    }

    fn capture_with_transport(
        &self,
        transport: DevToolsTransport,
        url: &Url,
        viewport: &Viewport,
        cancel: &CancellationToken,
    ) -> Result<Screenshot> {
        let deadline = Deadline::from_timeout(SCREENSHOT_TIMEOUT, cancel);
        // Fails early for most rejected URLs, before the browser is launched.
        self.robots.check_url(self.client, url, &deadline)?;
        let process = BrowserProcess::launch(self.program, transport, &deadline)?;
        let relay =
            RequestRelay::spawn(self.client, self.robots, &process.channel.sender, &deadline);
        let mut tab = BrowserTab {
            process,
            relay,
            deadline,
            session_id: None,
            load_state: PageLoadState::default(),
        };
        tab.open_target(viewport)?;
        tab.load_page(url)?;
        tab.capture_png(viewport)
    }
}

struct BrowserTab {
    process: BrowserProcess,
    relay: RequestRelay,
    deadline: Deadline,
    session_id: Option<String>,
    load_state: PageLoadState,
}

#[derive(Default)]
struct PageLoadState {
    main_frame_id: Value,
    document_head: Option<ResponseHead>,
    is_loading: bool,
    last_request_at: Option<Instant>,
    failed_subresource_count: usize,
    first_error: Option<WebError>,
}

impl BrowserTab {
    fn open_target(&mut self, viewport: &Viewport) -> Result<()> {
        // Enabled on the browser target instead of the tab, to intercept frames and workers too.
        self.call_method("Fetch.enable", json!({}))?;
        self.call_method("Browser.setDownloadBehavior", json!({"behavior": "deny"}))?;
        let mut target = self.call_method("Target.createTarget", json!({"url": "about:blank"}))?;
        self.load_state.main_frame_id = target["targetId"].take();
        let attach = json!({"targetId": self.load_state.main_frame_id, "flatten": true});
        self.session_id = self.call_method("Target.attachToTarget", attach)?["sessionId"]
            .as_str()
            .map(Into::into);
        self.call_method("Page.enable", json!({}))?;
        let Viewport { width, height, .. } = viewport;
        let device_metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call_method("Emulation.setDeviceMetricsOverride", device_metrics).map(drop)
    }

    fn load_page(&mut self, url: &Url) -> Result<()> {
        let navigation = self.call_method("Page.navigate", json!({"url": url.as_str()}))?;
        if let Some(reason) = navigation["errorText"].as_str() {
            return Err(match &self.load_state.document_head {
                Some(head) if !head.status.is_success() => head.require_success().unwrap_err(),
                Some(head) if navigation["isDownload"] == true => {
                    head.build_unsupported_type_error(None)
                }
                _ => ErrorKind::Browser
                    .into_error(format!("the page did not open ({reason}); check the address")),
            });
        }
        // The built-in PDF viewer cannot load through the relay, and would render an empty frame.
        if let Some(pdf) = self
            .load_state
            .document_head
            .as_ref()
            .filter(|head| head.get_media_type().ends_with("/pdf"))
        {
            return Err(pdf.build_unsupported_type_error(None));
        }
        self.wait_until(LOAD_TIMEOUT, |tab| !tab.load_state.is_loading)?;
        self.load_state.last_request_at = Some(Instant::now());
        self.wait_until(NETWORK_IDLE_TIMEOUT, |tab| {
            let is_idle = tab
                .load_state
                .last_request_at
                .is_none_or(|requested_at| requested_at.elapsed() > NETWORK_IDLE_INTERVAL);
            is_idle && tab.relay.pending_count == 0 && !tab.load_state.is_loading
        })
    }

    fn capture_png(mut self, viewport: &Viewport) -> Result<Screenshot> {
        let mut notes = Vec::new();
        if self.load_state.is_loading {
            notes.push("The page was still loading when the picture was taken.".into());
            self.call_method("Page.stopLoading", json!({}))?;
        }
        let (mut height, mut options) = (viewport.height, json!({"format": "png"}));
        if viewport.full_page {
            let layout = self.call_method("Page.getLayoutMetrics", json!({}))?;
            let content_height =
                layout["cssContentSize"]["height"].as_f64().unwrap_or_default().ceil() as u32;
            height = content_height
                .min(MAX_HEIGHT_PIXELS)
                .min(MAX_PIXELS / viewport.width)
                .max(viewport.height);
            if height < content_height {
                notes.push(format!(
                    "The page is {content_height} pixels tall; this is its top {height}."
                ));
            }
            let content_width =
                layout["cssContentSize"]["width"].as_f64().unwrap_or_default() as u32;
            if content_width > viewport.width {
                notes.push(format!(
                    "The page is {content_width} pixels wide; raise `width` to see it all."
                ));
            }
            options["captureBeyondViewport"] = true.into();
            options["clip"] =
                json!({"x": 0, "y": 0, "width": viewport.width, "height": height, "scale": 1});
        }
        let capture_result = self.call_method("Page.captureScreenshot", options)?;
        let png =
            capture_result["data"].as_str().and_then(|data| BASE64_STANDARD.decode(data).ok());
        let (Some(png), Some(head)) = (png, self.load_state.document_head.take()) else {
            return Err(
                ErrorKind::Browser.into_error("the browser returned no screenshot; try again")
            );
        };
        if png.len() > MAX_PNG_BYTES {
            return Err(ErrorKind::TooLarge.into_error(
                "the PNG is over 10 MiB; reduce `width` or `height`, or unset `full_page`",
            ));
        }
        if let Some(error) = &self.load_state.first_error {
            let count = self.load_state.failed_subresource_count;
            notes.push(format!("{count} of the page's parts did not load. The first: {error}."));
        }
        Ok(Screenshot { png, head, height, notes })
    }

    fn call_method(&mut self, method: &str, params: Value) -> Result<Value> {
        let id =
            self.process.channel.sender.send_command(self.session_id.as_deref(), method, params);
        loop {
            let Some(mut response) = self.poll_message()?.filter(|response| response["id"] == id)
            else {
                continue;
            };
            return match response["error"]["message"].as_str() {
                Some(reason) => Err(ErrorKind::Browser
                    .into_error(format!("the browser refused {method} ({reason}); try again"))),
                None => Ok(response["result"].take()),
            };
        }
    }

    fn wait_until(
        &mut self,
        timeout: Duration,
        predicate: impl Fn(&BrowserTab) -> bool,
    ) -> Result<()> {
        let started_at = Instant::now();
        while !predicate(self) && started_at.elapsed() < timeout {
            self.poll_message()?;
        }
        Ok(())
    }

    /// Handles relay results and the next DevTools message. Returns it if it is a response.
    fn poll_message(&mut self) -> Result<Option<Value>> {
        let message = self
            .process
            .channel
            .incoming
            .recv_timeout(POLL_INTERVAL.min(self.deadline.get_remaining_time()?));
        while let Ok(relay_result) = self.relay.results.try_recv() {
            self.record_relay_result(relay_result)?;
        }
        let mut message = match message {
            Ok(message) => message,
            Err(error) if error.is_timeout() => return Ok(None),
            Err(_) => return Err(self.process.build_exit_error()),
        };
        let params = message.get_mut("params").map_or_default(Value::take);
        let in_main_frame = params["frameId"] == self.load_state.main_frame_id;
        match message["method"].as_str() {
            None => return Ok(Some(message)),
            Some("Fetch.requestPaused") => {
                self.relay.submit_request(params, &self.load_state.main_frame_id)
            }
            Some("Page.frameStartedLoading") if in_main_frame => self.load_state.is_loading = true,
            Some("Page.frameStoppedLoading") if in_main_frame => self.load_state.is_loading = false,
            Some("Page.javascriptDialogOpening") => {
                let (browser, dismiss) = (&self.process.channel.sender, json!({"accept": false}));
                browser.send_command(
                    self.session_id.as_deref(),
                    "Page.handleJavaScriptDialog",
                    dismiss,
                );
            }
            Some("Inspector.targetCrashed") => {
                return Err(ErrorKind::Browser
                    .into_error("the page crashed the browser; read its text instead"));
            }
            Some(_) => {}
        }
        Ok(None)
    }

    fn record_relay_result(&mut self, relay_result: RelayResult) -> Result<()> {
        self.relay.pending_count -= 1;
        self.load_state.last_request_at = Some(Instant::now());
        match relay_result.result {
            result if relay_result.is_main_document => {
                self.load_state.document_head = Some(result?)
            }
            Ok(_) => {}
            Err(error) => {
                self.load_state.failed_subresource_count += 1;
                self.load_state.first_error.get_or_insert(error);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::servers::web::net::{AddressPolicy, NetworkConfig};

    /// The WebSocket transport is the default only on Windows.
    #[test]
    #[ignore = "needs Chromium"]
    fn captures_screenshot_over_websocket() {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let url = Url::parse(&format!("http://{}/", server.server_addr())).unwrap();
        std::thread::spawn(move || {
            let build_response = || tiny_http::Response::from_string("hello");
            server.incoming_requests().try_for_each(|request| request.respond(build_response()))
        });
        let mut policy = AddressPolicy::default();
        policy.allow_host(&url);
        let client = HttpClient::new(&NetworkConfig {
            address_policy: policy,
            http_proxy: None,
            https_proxy: None,
            environment_proxy: None,
            user_agent: "test".into(),
            max_response_bytes: 1000,
        });
        let (program, robots) = (find_executable().unwrap(), RobotsPolicy::new(false));
        let browser = Browser { program: &program, client: &client, robots: &robots };
        let viewport = Viewport { width: 320, height: 240, full_page: false };
        let screenshot = browser.capture_with_transport(
            DevToolsTransport::Socket,
            &url,
            &viewport,
            &CancellationToken::default(),
        );
        assert!(screenshot.unwrap().png.starts_with(b"\x89PNG"));
    }
}
