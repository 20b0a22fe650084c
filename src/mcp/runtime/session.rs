//! The life of a server: its threads, and how it ends.
//!
//! The calling thread reads, a second runs rmcp and writes, and each call has a pooled thread. The
//! reader also decides when to stop, so a client that no longer reads cannot keep us alive, unless
//! it has also exhausted the input budget.

use std::io::{BufRead, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rmcp::ServiceExt;
use tokio_util::sync::CancellationToken;

use super::handler::RequestHandler;
use super::limits::{CallLimiter, InputBudget};
use super::transport::StdioTransport;
use super::{McpServer, input};

/// EOF within this time of the last message means piped input, whose responses are still read.
/// A later EOF means that the client disconnected.
const PIPED_EOF_TIMEOUT: Duration = Duration::from_millis(100);
/// After piped input, network calls are canceled once no response or network request has been
/// sent for this long.
const NETWORK_DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// Additional time for local calls, which always terminate.
const LOCAL_DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn run_session(
    server: McpServer,
    input: impl BufRead,
    output: Box<dyn Write + Send>,
) -> Result<()> {
    let (policy, get_idle_time) = (server.invalid_input_policy, server.network_idle_time.clone());
    let (message_sender, message_receiver) = tokio::sync::mpsc::unbounded_channel();
    let (response_signal, response_signals) = sync_channel(1);
    let client_disconnected = CancellationToken::new();
    let limiter = CallLimiter::new(server.max_running_network_calls);
    let handler = RequestHandler {
        server: Arc::new(server),
        limiter,
        client_disconnected: client_disconnected.clone(),
    };
    let transport = StdioTransport {
        input: message_receiver,
        output,
        response_signal: response_signal.clone(),
        pending_requests: Default::default(),
        batches: Vec::new(),
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .context("the server could not start")?;
    let runtime_handle = runtime.handle().clone();
    std::thread::spawn(move || {
        runtime.block_on(async {
            match handler.serve(transport).await {
                Ok(service) => drop(service.waiting().await),
                Err(error) => tracing::debug!("no session began: {error}"),
            }
        });
        runtime.shutdown_background();
        // Dropped last, so that the tools' resources are released before the process exits.
        drop(response_signal);
    });

    let mut last_message_at = Instant::now();
    let input_budget = InputBudget::new();
    let read_result = input::read_messages(input, policy, |message, byte_count| {
        let reservation = runtime_handle.block_on(input_budget.reserve_bytes(byte_count));
        last_message_at = Instant::now();
        message_sender.send((message, reservation)).is_ok()
    });
    drop(message_sender);
    let was_piped = last_message_at.elapsed() < PIPED_EOF_TIMEOUT;
    if !(was_piped && wait_for_shutdown(&response_signals, NETWORK_DRAIN_TIMEOUT, &*get_idle_time))
    {
        client_disconnected.cancel();
        wait_for_shutdown(&response_signals, LOCAL_DRAIN_TIMEOUT, || Duration::MAX);
    }
    read_result
}

/// Returns `true` when the server stops, or `false` after `idle_timeout` without activity.
fn wait_for_shutdown(
    response_signals: &Receiver<()>,
    idle_timeout: Duration,
    get_idle_time: impl Fn() -> Duration,
) -> bool {
    let mut remaining = idle_timeout;
    while !remaining.is_zero() {
        remaining = match response_signals.recv_timeout(remaining) {
            Ok(()) => idle_timeout,
            Err(RecvTimeoutError::Timeout) => idle_timeout.saturating_sub(get_idle_time()),
            Err(RecvTimeoutError::Disconnected) => return true,
        };
    }
    false
}
