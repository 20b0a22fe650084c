//! Sends the browser's requests, so the address policy, proxies and size limits apply to them.
//!
//! Checking a request and then continuing it is unsafe: the browser would resolve the host again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use crossbeam_channel::{Receiver, Sender, unbounded};
use serde_json::{Value, json};

use super::channel::CommandSender;
use crate::servers::web::error::{ErrorKind, Result};
use crate::servers::web::net::{
    Deadline, HttpClient, HttpRequest, ResponseHead, RobotsPolicy, parse_url,
};
use crate::util::http::LimitedBody;

/// Without it, a script on an unresponsive host would block rendering of the page.
const SUBRESOURCE_TIMEOUT: Duration = Duration::from_secs(8);
const WORKER_COUNT: usize = 16;
const MAX_REQUESTS: usize = 500;
const MAX_TOTAL_BYTES: usize = 64 << 20;

/// The result of one intercepted request.
pub(crate) struct RelayResult {
    /// `false` for a subresource.
    pub is_main_document: bool,
    pub result: Result<ResponseHead>,
}

pub(crate) struct RequestRelay {
    jobs: Sender<RelayJob>,
    pub results: Receiver<RelayResult>,
    request_count: usize,
    /// Number of requests whose result has not been received yet.
    pub pending_count: usize,
}

struct RelayJob {
    event_params: Value,
    is_main_document: bool,
    is_over_limit: bool,
}

#[derive(Clone)]
struct RelayWorker {
    client: HttpClient,
    robots: RobotsPolicy,
    deadline: Deadline,
    browser: CommandSender,
    total_bytes: Arc<AtomicUsize>,
}

impl RequestRelay {
    /// Workers are detached. Once the relay is dropped, each exits after its current request.
    pub(crate) fn spawn(
        client: &HttpClient,
        robots: &RobotsPolicy,
        browser: &CommandSender,
        deadline: &Deadline,
    ) -> RequestRelay {
        let ((jobs, queue), (result_sender, results)) = (unbounded::<RelayJob>(), unbounded());
        let worker = RelayWorker {
            client: client.clone(),
            robots: robots.clone(),
            deadline: deadline.clone(),
            browser: browser.clone(),
            total_bytes: Arc::default(),
        };
        for _ in 0..WORKER_COUNT {
            let (worker, queue, result_sender) =
                (worker.clone(), queue.clone(), result_sender.clone());
            std::thread::spawn(move || {
                queue.iter().try_for_each(|job| worker.handle_job(&job, &result_sender))
            });
        }
        RequestRelay { jobs, results, request_count: 0, pending_count: 0 }
    }

    /// `event_params` are the parameters of a `Fetch.requestPaused` event.
    pub(crate) fn submit_request(&mut self, event_params: Value, main_frame_id: &Value) {
        let is_main_document =
            event_params["resourceType"] == "Document" && event_params["frameId"] == *main_frame_id;
        self.request_count += 1;
        self.pending_count += 1;
        let _ = self.jobs.send(RelayJob {
            event_params,
            is_main_document,
            is_over_limit: self.request_count > MAX_REQUESTS,
        });
    }
}

impl RelayWorker {
    /// Returns `None` once the result receiver has been dropped.
    fn handle_job(&self, job: &RelayJob, result_sender: &Sender<RelayResult>) -> Option<()> {
        let id = &job.event_params["requestId"];
        let (method, params, result) = match self.fetch_resource(job) {
            Ok((head, body)) => {
                ("Fetch.fulfillRequest", build_fulfill_params(id, &head, &body), Ok(head))
            }
            Err(error) => {
                let params = json!({"requestId": id, "errorReason": "BlockedByClient"});
                ("Fetch.failRequest", params, Err(error))
            }
        };
        // Send the result first, so that it precedes the browser events that the response causes.
        result_sender.send(RelayResult { is_main_document: job.is_main_document, result }).ok()?;
        self.browser.send_command(None, method, params);
        Some(())
    }

    fn fetch_resource(&self, job: &RelayJob) -> Result<(ResponseHead, Vec<u8>)> {
        if job.is_over_limit || self.total_bytes.load(Ordering::Relaxed) > MAX_TOTAL_BYTES {
            let message =
                format!("the page exceeds the limit of {MAX_REQUESTS} requests or 64 MiB");
            return Err(ErrorKind::TooLarge.into_error(message));
        }
        let request = convert_request(&job.event_params["request"])?;
        let deadline = if job.is_main_document {
            self.robots.check_url(&self.client, &request.url, &self.deadline)?;
            &self.deadline
        } else {
            &Deadline::from_timeout(SUBRESOURCE_TIMEOUT, &self.deadline.cancel)
        };
        // The browser follows redirects itself, and each one is intercepted again.
        let (head, LimitedBody { bytes, truncated }) =
            self.client.send_request(&request, deadline)?.read_bytes()?;
        self.total_bytes.fetch_add(bytes.len(), Ordering::Relaxed);
        if truncated {
            let message = "the file is larger than MCP_MAX_RESPONSE_BYTES; the user can raise that";
            return Err(ErrorKind::TooLarge.into_error(message));
        }
        Ok((head, bytes))
    }
}

fn convert_request(devtools_request: &Value) -> Result<HttpRequest> {
    let to_text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let method = to_text(&devtools_request["method"]).parse().unwrap_or_default();
    let mut request = HttpRequest::new(method, parse_url(&to_text(&devtools_request["url"]))?);
    for (name, value) in devtools_request["headers"].as_object().into_iter().flatten() {
        // Use the client's own `User-Agent`, the one sent for robots.txt.
        if !name.eq_ignore_ascii_case("user-agent") {
            request = request.with_header(name, &to_text(value))?;
        }
    }
    request.body = devtools_request["postDataEntries"].as_array().map(|parts| {
        let decoded =
            parts.iter().filter_map(|part| BASE64_STANDARD.decode(to_text(&part["bytes"])).ok());
        decoded.flatten().collect()
    });
    Ok(request)
}

fn build_fulfill_params(id: &Value, head: &ResponseHead, body: &[u8]) -> Value {
    let framing_headers = ["content-encoding", "content-length", "transfer-encoding"];
    let headers = head.headers.iter().filter(|(name, _)| !framing_headers.contains(&name.as_str()));
    let headers = headers.map(|(name, value)| {
        json!({"name": name.as_str(), "value": String::from_utf8_lossy(value.as_bytes())})
    });
    json!({
        "requestId": id,
        "responseCode": head.status.as_u16(),
        "responsePhrase": head.status.canonical_reason().unwrap_or("Unknown"),
        "responseHeaders": headers.collect::<Vec<_>>(),
        "body": BASE64_STANDARD.encode(body),
    })
}
