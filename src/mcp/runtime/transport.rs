//! The rmcp transport over the input and output streams.
//!
//! tokio's stdin and stdout delegate every read, write and flush to another thread. Here messages
//! arrive already parsed, and each response is written synchronously, in one call.

use std::future::{pending, ready};
use std::io::{self, Write};
use std::sync::mpsc::SyncSender;

use rmcp::model::{
    CallToolResult, ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage, ServerResult,
};
use rmcp::{ErrorData, RoleServer};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;

use super::batch::PendingBatch;
use super::input::IncomingMessage;

/// Marks a result whose first text block is JSON, to be sent as `structuredContent` as well. The
/// text is copied verbatim. A `Value` would round numbers past 64 bits, which `fetch_json` keeps,
/// and takes twice as long to encode: 47 against 20 µs for 20 hits.
pub(super) fn mark_result_structured(mut result: CallToolResult) -> CallToolResult {
    result.structured_content = Some(serde_json::Map::new().into());
    result
}

pub(super) struct StdioTransport {
    /// Each message comes with its reservation of the input budget, which bounds the channel.
    pub input: UnboundedReceiver<(IncomingMessage, OwnedSemaphorePermit)>,
    pub output: Box<dyn Write + Send>,
    /// Signaled after each response, and closed on shutdown.
    pub response_signal: SyncSender<()>,
    pub pending_requests: FxHashMap<RequestId, OwnedSemaphorePermit>,
    pub batches: Vec<PendingBatch>,
}

impl StdioTransport {
    fn write_message(&mut self, message: ServerJsonRpcMessage) -> io::Result<()> {
        let id = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        let Some(id) = id.cloned() else { return self.write_line(encode_message(message)?) };
        // One waiting signal says all that a second would.
        let _ = self.response_signal.try_send(());
        self.finish_request(&id, Some(encode_message(message)?))
    }

    /// Writes `response`, or adds it to the request's batch. A cancelled request has no response.
    fn finish_request(&mut self, id: &RequestId, response: Option<Vec<u8>>) -> io::Result<()> {
        self.pending_requests.remove(id);
        let line = match self.batches.iter_mut().position(|batch| batch.pending_ids.remove(id)) {
            Some(index) => {
                self.batches[index].responses.extend(response);
                let is_complete = self.batches[index].pending_ids.is_empty();
                is_complete.then(|| self.batches.remove(index)).and_then(PendingBatch::into_json)
            }
            None => response,
        };
        line.map_or(Ok(()), |line| self.write_line(line))
    }

    /// Blocks the runtime while stdout is full, so that no further call starts.
    fn write_line(&mut self, mut line: Vec<u8>) -> io::Result<()> {
        line.push(b'\n');
        self.output.write_all(&line)?;
        self.output.flush()
    }

    fn accept_message(
        &mut self,
        incoming: IncomingMessage,
        reservation: OwnedSemaphorePermit,
    ) -> Option<ClientJsonRpcMessage> {
        let message = match incoming {
            IncomingMessage::Message(message) => *message,
            IncomingMessage::Malformed(id) => {
                let error = ErrorData::invalid_request("this is not a JSON-RPC request", None);
                let _ = self.write_message(JsonRpcMessage::error(error, Some(id)));
                return None;
            }
            IncomingMessage::Rejected(id, reason) => {
                let error = ErrorData::invalid_request(reason, None);
                let _ = self.write_message(JsonRpcMessage::error(error, Some(id)));
                return None;
            }
            IncomingMessage::BatchStart(mut ids) => {
                // rmcp answers a duplicate id only once, so the batch would never complete.
                ids.retain(|id| !self.pending_requests.contains_key(id));
                self.batches.extend((!ids.is_empty()).then(|| PendingBatch::new(ids)));
                return None;
            }
        };
        match &message {
            JsonRpcMessage::Request(request) => {
                self.pending_requests.insert(request.id.clone(), reservation);
            }
            JsonRpcMessage::Notification(notification) => {
                if let ClientNotification::CancelledNotification(cancellation) =
                    &notification.notification
                    && let Some(id) = &cancellation.params.request_id
                {
                    let _ = self.finish_request(id, None);
                }
            }
            // The server sends no requests, and rmcp exits on a response before the first request.
            _ => return None,
        }
        Some(message)
    }
}

impl rmcp::transport::Transport<RoleServer> for StdioTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        ready(self.write_message(message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        // Lets finished responses be written first, so that they do not accumulate in rmcp.
        tokio::task::yield_now().await;
        while let Some((incoming, reservation)) = self.input.recv().await {
            if let Some(message) = self.accept_message(incoming, reservation) {
                return Some(message);
            }
        }
        // On EOF, rmcp drops requests that are still pending after 5 seconds, so EOF is withheld
        // until none is pending. rmcp calls `receive` again after each response.
        if self.pending_requests.is_empty() { None } else { pending().await }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn encode_message(mut message: ServerJsonRpcMessage) -> serde_json::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct JsonRpcResponse<'a> {
        jsonrpc: &'static str,
        id: &'a RequestId,
        result: StructuredResult<'a>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct StructuredResult<'a> {
        #[serde(flatten)]
        rest: &'a CallToolResult,
        structured_content: &'a RawValue,
    }

    if let JsonRpcMessage::Response(response) = &mut message
        && let ServerResult::CallToolResult(result) = &mut response.result
        && result.structured_content.take().is_some()
        && let Some(json) = result.content.first().and_then(|block| block.as_text())
    {
        let mut line = Vec::with_capacity(json.text.len() * 9 / 4 + 256);
        let result = StructuredResult {
            rest: result,
            structured_content: serde_json::from_str(&json.text)?,
        };
        serde_json::to_writer(
            &mut line,
            &JsonRpcResponse { jsonrpc: "2.0", id: &response.id, result },
        )?;
        return Ok(line);
    }
    serde_json::to_vec(&message)
}
