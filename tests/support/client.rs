//! A raw JSON-RPC client on STDIO. It fails the test on any stdout line that is not JSON-RPC.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};

use super::ProcessOutput;

/// Maximum wait for one stdout line.
const RESPONSE_TIMEOUT: Duration = Duration::from_mins(1);

pub(crate) struct Client {
    input: Option<Box<dyn Write + Send>>,
    lines: Receiver<String>,
    process: Option<(Child, JoinHandle<String>)>,
    last_id: u64,
    /// Notifications and responses not yet consumed by `wait_for_message`.
    pub pending_messages: Vec<Value>,
}

/// Builds the `_meta` that replaces the handshake from protocol 2026-07-28 on.
pub(crate) fn build_request_meta() -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
    })
}

impl Client {
    /// Spawns a server and performs the handshake.
    pub(crate) fn start(command: Command) -> Client {
        let mut client = Client::spawn(command);
        client.initialize();
        client
    }

    /// Spawns a server without the handshake.
    pub(crate) fn spawn(mut command: Command) -> Client {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut client =
            Client::from_streams(child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let stderr = child.stderr.take().unwrap();
        let stderr_reader = thread::spawn(move || {
            let lines = BufReader::new(stderr).lines().map(|line| line.unwrap() + "\n");
            lines.inspect(|line| eprint!("{line}")).collect()
        });
        client.process = Some((child, stderr_reader));
        client
    }

    /// Connects to an in-process server.
    pub(crate) fn from_streams(
        input: impl Write + Send + 'static,
        output: impl Read + Send + 'static,
    ) -> Client {
        let (sender, lines) = channel();
        thread::spawn(move || {
            BufReader::new(output).lines().try_for_each(|line| sender.send(line.unwrap()))
        });
        let input: Box<dyn Write + Send> = Box::new(input);
        Client {
            input: Some(input),
            lines,
            process: None,
            last_id: 0,
            pending_messages: Vec::new(),
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().0.id()
    }

    pub(crate) fn initialize(&mut self) -> Value {
        let client = json!({"name": "test", "version": "0"});
        let params =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        let result = self.request_result("initialize", params);
        self.send_notification("notifications/initialized", json!({}));
        result
    }

    pub(crate) fn send_line(&mut self, line: impl AsRef<[u8]>) {
        self.input.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub(crate) fn send_notification(&mut self, method: &str, params: Value) {
        self.send_line(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends a request and returns its id, for [`Client::wait_for_response`].
    pub(crate) fn send_request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.send_line(request.to_string());
        id
    }

    /// Sends `tools/call` with the request id as `progressToken`.
    pub(crate) fn send_call(&mut self, tool: &str, arguments: Value) -> u64 {
        let meta = json!({"progressToken": self.last_id + 1});
        self.send_request(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": meta}),
        )
    }

    pub(crate) fn cancel_request(&mut self, id: u64) {
        self.send_notification("notifications/cancelled", json!({"requestId": id}));
    }

    /// Returns the JSON-RPC response to request `id`.
    #[track_caller]
    pub(crate) fn wait_for_response(&mut self, id: u64) -> Value {
        self.wait_for_message(|message| message["id"] == id)
    }

    #[track_caller]
    pub(crate) fn wait_for_message(&mut self, predicate: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.pending_messages.iter().position(&predicate) {
                return self.pending_messages.remove(index);
            }
            assert!(self.receive_message(), "the server closed its output");
        }
    }

    /// Returns the JSON-RPC response, with either `result` or `error`.
    #[track_caller]
    pub(crate) fn request_response(&mut self, method: &str, params: Value) -> Value {
        let id = self.send_request(method, params);
        self.wait_for_response(id)
    }

    #[track_caller]
    pub(crate) fn request_result(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.request_response(method, params);
        assert!(response["result"].is_object(), "{response}");
        response["result"].take()
    }

    pub(crate) fn list_tools(&mut self) -> Value {
        self.request_result("tools/list", json!({}))["tools"].take()
    }

    /// Returns the tool result; asserts that its text equals `structuredContent`, if present.
    #[track_caller]
    pub(crate) fn call_tool_raw(&mut self, tool: &str, arguments: Value) -> Value {
        let result =
            self.request_result("tools/call", json!({"name": tool, "arguments": arguments}));
        if let Some(structured) = result.get("structuredContent") {
            let text = result["content"][0]["text"].as_str().unwrap();
            assert_eq!(&serde_json::from_str::<Value>(text).unwrap(), structured);
        }
        result
    }

    /// Asserts that the call succeeds and returns `structuredContent`.
    #[track_caller]
    pub(crate) fn call_tool(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.call_tool_raw(tool, arguments);
        assert!(result["isError"] != true && result["structuredContent"].is_object(), "{result}");
        result["structuredContent"].take()
    }

    /// Asserts `isError` and returns the error text.
    #[track_caller]
    pub(crate) fn call_tool_expecting_error(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call_tool_raw(tool, arguments);
        assert_eq!(result["isError"], true, "{result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// Closes the server's stdin and drains its stdout into `pending_messages`.
    #[track_caller]
    pub(crate) fn close_input(&mut self) {
        self.input = None;
        while self.receive_message() {}
    }

    /// Closes stdin and waits for the exit. `stdout` contains `pending_messages`.
    #[track_caller]
    pub(crate) fn wait_for_exit(mut self) -> ProcessOutput {
        self.close_input();
        let (mut child, stderr_reader) = self.process.take().unwrap();
        ProcessOutput {
            code: child.wait().unwrap().code(),
            stdout: self.pending_messages.iter().map(|message| format!("{message}\n")).collect(),
            stderr: stderr_reader.join().unwrap(),
        }
    }

    #[track_caller]
    fn receive_message(&mut self) -> bool {
        let line = match self.lines.recv_timeout(RESPONSE_TIMEOUT) {
            Ok(line) => line,
            Err(RecvTimeoutError::Disconnected) => return false,
            Err(RecvTimeoutError::Timeout) => {
                panic!("no server output within {RESPONSE_TIMEOUT:?}")
            }
        };
        let message: Value = serde_json::from_str(&line).unwrap_or_default();
        let message_keys =
            ["result", "error", "method"].iter().filter(|key| message.get(key).is_some());
        assert!(message["jsonrpc"] == "2.0" && message_keys.count() == 1, "not JSON-RPC: {line}");
        self.pending_messages.push(message);
        true
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some((child, _)) = &mut self.process {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
