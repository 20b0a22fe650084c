//! Parses input lines into JSON-RPC messages, and handles invalid lines.

use std::io::{BufRead, Read};
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, ProtocolVersion, RequestId,
};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

const MAX_LINE_BYTES: u64 = 16 << 20;
/// A batch's responses stay in memory until the last is ready.
const MAX_BATCH_MESSAGES: usize = 100;

/// How to handle a line that is neither blank nor JSON-RPC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InvalidInputPolicy {
    /// Drop the line and log a warning.
    #[default]
    Warn,
    /// Drop it silently.
    Ignore,
    /// Stop serving, with an error that quotes the line's first 120 characters.
    Strict,
}

impl FromStr for InvalidInputPolicy {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<InvalidInputPolicy> {
        match text.trim().to_lowercase().as_str() {
            "warn" => Ok(InvalidInputPolicy::Warn),
            "ignore" => Ok(InvalidInputPolicy::Ignore),
            "strict" => Ok(InvalidInputPolicy::Strict),
            _ => bail!("{text:?} is not one of warn, ignore, strict"),
        }
    }
}

pub(super) enum IncomingMessage {
    Message(Box<ClientJsonRpcMessage>),
    /// An invalid request that has an id, and so needs an error response.
    Malformed(RequestId),
    /// A request that is not served, with the error message.
    Rejected(RequestId, String),
    /// The requests with these ids follow, and are answered in one array.
    BatchStart(Vec<RequestId>),
}

impl IncomingMessage {
    fn get_request_id(&self) -> Option<RequestId> {
        match self {
            IncomingMessage::Message(message) => match &**message {
                JsonRpcMessage::Request(request) => Some(request.id.clone()),
                _ => None,
            },
            IncomingMessage::Malformed(id) | IncomingMessage::Rejected(id, _) => Some(id.clone()),
            IncomingMessage::BatchStart(_) => None,
        }
    }

    /// The protocol version that an `initialize` request specifies.
    fn get_requested_version(&self) -> Option<&ProtocolVersion> {
        let IncomingMessage::Message(message) = self else { return None };
        let JsonRpcMessage::Request(request) = &**message else { return None };
        let ClientRequest::InitializeRequest(initialize) = &request.request else { return None };
        Some(&initialize.params.protocol_version)
    }
}

/// Reads until the input ends or `deliver` returns false. `deliver` also gets each message's share
/// of its line, in bytes.
pub(super) fn read_messages(
    mut input: impl BufRead,
    policy: InvalidInputPolicy,
    mut on_message: impl FnMut(IncomingMessage, usize) -> bool,
) -> Result<()> {
    let mut accepts_batches = false;
    loop {
        let mut line = Vec::new();
        let length = (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
        let length = length.context("stdin could not be read")? as u64;
        if length == 0 {
            return Ok(());
        }
        if length == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            input.skip_until(b'\n').context("stdin could not be read")?;
            reject_line(&line, "is longer than 16 MiB", policy)?;
            continue;
        }
        let line = line.trim_prefix("\u{feff}".as_bytes()).trim_ascii();
        if line.is_empty() {
            continue;
        }
        let incoming = match serde_json::from_slice::<Vec<&RawValue>>(line) {
            Ok(elements) => parse_batch(&elements, accepts_batches),
            Err(_) => {
                Vec::from_iter(parse_message(line).or_else(|| extract_malformed_requests(line)))
            }
        };
        if let [message] = &incoming[..]
            && let Some(version) = message.get_requested_version()
        {
            accepts_batches = *version == ProtocolVersion::V_2025_03_26;
        }
        if incoming.is_empty() {
            reject_line(line, "is not a JSON-RPC message", policy)?;
        }
        let byte_count = line.len() / incoming.len().max(1);
        if !incoming.into_iter().all(|message| on_message(message, byte_count)) {
            return Ok(());
        }
    }
}

fn parse_message(line: &[u8]) -> Option<IncomingMessage> {
    let mut json: Value = serde_json::from_slice(line).ok()?;
    // Clients send `null` for an absent parameter, which rmcp rejects.
    if let Some(Value::Object(params)) = json.get_mut("params") {
        params.retain(|_, value| !value.is_null());
    }
    match ClientJsonRpcMessage::deserialize(&json) {
        Ok(message) => Some(IncomingMessage::Message(Box::new(message))),
        Err(_) if json["jsonrpc"] == "2.0" => {
            RequestId::deserialize(&json["id"]).ok().map(IncomingMessage::Malformed)
        }
        Err(_) => None,
    }
}

/// Only MCP 2025-03-26 has batches. Under other revisions each request gets its own error.
fn parse_batch(elements: &[&RawValue], accepts_batches: bool) -> Vec<IncomingMessage> {
    let lines = elements.iter().map(|element| element.get().as_bytes());
    let messages =
        lines.filter_map(|line| parse_message(line).or_else(|| extract_malformed_requests(line)));
    let reject_requests = |reason: &str| {
        let ids = messages.clone().filter_map(|message| message.get_request_id());
        ids.map(|id| IncomingMessage::Rejected(id, reason.to_owned())).collect()
    };
    if !accepts_batches {
        return reject_requests(
            "batches need protocol version 2025-03-26; send one request a line",
        );
    }
    let mut messages: Vec<_> = if elements.len() > MAX_BATCH_MESSAGES {
        reject_requests(&format!("a batch may have at most {MAX_BATCH_MESSAGES} messages"))
    } else {
        messages.collect()
    };
    let ids: Vec<_> = messages.iter().filter_map(IncomingMessage::get_request_id).collect();
    if !ids.is_empty() {
        messages.insert(0, IncomingMessage::BatchStart(ids));
    }
    messages
}

/// A request whose text can be skipped but not read, such as half an emoji.
fn extract_malformed_requests(line: &[u8]) -> Option<IncomingMessage> {
    #[derive(Deserialize)]
    struct RequestHeader {
        id: RequestId,
        #[serde(rename = "method")]
        _method: IgnoredAny,
    }
    serde_json::from_slice(line)
        .ok()
        .map(|request: RequestHeader| IncomingMessage::Malformed(request.id))
}

fn reject_line(line: &[u8], reason: &str, policy: InvalidInputPolicy) -> Result<()> {
    match policy {
        InvalidInputPolicy::Warn => tracing::warn!("dropped a line of input that {reason}"),
        InvalidInputPolicy::Ignore => {}
        InvalidInputPolicy::Strict => {
            let prefix: String = String::from_utf8_lossy(line).chars().take(120).collect();
            bail!("a line of input {reason}: {prefix:?}; send one JSON-RPC message a line");
        }
    }
    Ok(())
}
