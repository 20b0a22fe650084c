//! Message channel for the Chrome DevTools Protocol.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::TcpStream;
use std::process::{ChildStdin, ChildStdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use serde_json::{Value, json};
use tungstenite::Message;
use tungstenite::protocol::WebSocketConfig;

const SOCKET_POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
pub(crate) enum DevToolsTransport {
    /// Unix only. Other users cannot connect, and the browser exits if this process is killed.
    Pipes,
    Socket,
}

impl DevToolsTransport {
    pub(crate) const PLATFORM_DEFAULT: DevToolsTransport =
        if cfg!(unix) { DevToolsTransport::Pipes } else { DevToolsTransport::Socket };
}

pub(crate) struct DevToolsChannel {
    pub sender: CommandSender,
    /// Responses and events. Disconnects when the browser exits.
    pub incoming: Receiver<Value>,
}

#[derive(Clone)]
pub(crate) struct CommandSender {
    outgoing: Sender<String>,
    last_id: Arc<AtomicU64>,
}

impl CommandSender {
    /// Returns the command's id. If `session_id` is `None`, the command targets the browser.
    pub(crate) fn send_command(
        &self,
        session_id: Option<&str>,
        method: &str,
        params: Value,
    ) -> u64 {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let mut message = json!({"id": id, "method": method});
        message["params"] = params;
        if let Some(session_id) = session_id {
            message["sessionId"] = session_id.into();
        }
        // A browser exit is reported through `incoming`.
        let _ = self.outgoing.send(message.to_string());
        id
    }
}

/// The transport side of a `DevToolsChannel`, not yet connected to a browser.
pub(crate) struct ChannelEndpoints(Receiver<String>, Sender<Value>);

impl DevToolsChannel {
    pub(crate) fn new() -> (DevToolsChannel, ChannelEndpoints) {
        let ((outgoing, to_browser), (from_browser, incoming)) = (unbounded(), bounded(64));
        let sender = CommandSender { outgoing, last_id: Arc::default() };
        (DevToolsChannel { sender, incoming }, ChannelEndpoints(to_browser, from_browser))
    }
}

impl ChannelEndpoints {
    pub(crate) fn connect_pipes(self, mut input: ChildStdin, output: ChildStdout) {
        let ChannelEndpoints(outgoing, incoming) = self;
        thread::spawn(move || {
            outgoing.iter().try_for_each(|message| input.write_all((message + "\0").as_bytes()))
        });
        thread::spawn(move || {
            let mut messages = BufReader::new(output).split(0).map_while(io::Result::ok);
            messages.try_for_each(|message| incoming.send(parse_message(&message)).ok())
        });
    }

    pub(crate) fn connect_websocket(self, address: &str) -> anyhow::Result<()> {
        let ChannelEndpoints(outgoing, incoming) = self;
        let stream = TcpStream::connect(&*url::Url::parse(address)?.socket_addrs(|| None)?)?;
        let config = WebSocketConfig::default().max_frame_size(None).max_message_size(None);
        let (mut socket, _) =
            tungstenite::client::client_with_config(address, stream, Some(config))?;
        // A WebSocket cannot be split between threads, so one thread alternates writes and reads.
        socket.get_ref().set_read_timeout(Some(SOCKET_POLL_INTERVAL))?;
        thread::spawn(move || {
            while outgoing.try_iter().all(|message| socket.send(Message::text(message)).is_ok()) {
                let is_open = match socket.read() {
                    Ok(message) => incoming.send(parse_message(&message.into_data())).is_ok(),
                    Err(tungstenite::Error::Io(error)) => {
                        matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
                    }
                    Err(_) => false,
                };
                if !is_open {
                    break;
                }
            }
        });
        Ok(())
    }
}

fn parse_message(message: &[u8]) -> Value {
    serde_json::from_slice(message).unwrap_or_default()
}
