//! A server with one tool for each case that the runtime must handle.

use std::collections::BTreeMap;
use std::io::{BufReader, pipe};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use byr_mcp::mcp::runtime::{
    InvalidArgumentsError, McpServer, NoArguments, Prompt, Tool, ToolContext,
};
use byr_mcp::util::schema::mark_comma_separated;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::client::Client;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Sort {
    /// A documented variant is derived differently.
    Newest,
    Oldest,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct EchoArguments {
    /// Not a list, though its description has "comma" and "command".
    #[serde(skip_serializing_if = "Option::is_none")]
    query: Option<String>,
    /// Boards, with commas
    /// between them.
    #[schemars(transform = mark_comma_separated)]
    #[serde(skip_serializing_if = "Option::is_none")]
    board: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    limit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sort: Option<Sort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exact: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2))]
    urls: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anything: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
struct TopicArguments {
    /// What it is about.
    topic: String,
}

#[derive(Default, Serialize, JsonSchema)]
struct ToolOutput {
    success: bool,
    notes: Vec<String>,
    never: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct ToolError {
    success: bool,
    error: &'static str,
}

fn build_tool<A: serde::de::DeserializeOwned + JsonSchema>(
    name: &'static str,
    handler: impl Fn(A, &ToolContext) -> Result<ToolOutput> + Send + Sync + 'static,
) -> Tool {
    Tool::new(name, "Toy", "A made-up tool.", handler)
}

/// Returns the server and a channel that receives one message per cancelled `stall` call.
pub(crate) fn build_server() -> (McpServer, Receiver<()>) {
    let (cancellation_sender, cancellations) = channel();
    let stall = move |_: NoArguments, call: &ToolContext| {
        call.report_progress(1.0, Some(2.0), "stalling");
        let slept = call.cancel().sleep(Duration::from_mins(10));
        let _ = cancellation_sender.send(());
        Ok(slept.map(|()| ToolOutput::default())?)
    };
    let uncancellable = |_: NoArguments, _: &ToolContext| loop {
        std::thread::park();
    };
    let slow = |_: NoArguments, call: &ToolContext| {
        call.cancel().sleep(Duration::from_millis(1500))?;
        Ok(ToolOutput::default())
    };
    let note = |_: TopicArguments, call: &ToolContext| {
        Ok(ToolOutput { notes: call.unknown_arguments().to_vec(), ..ToolOutput::default() })
    };
    let draw = |arguments: TopicArguments, call: &ToolContext| {
        call.attach_image("image/png", b"png");
        (arguments.topic == "cat").then(ToolOutput::default).context("only cats")
    };
    let kind = |error: &anyhow::Error| ToolError {
        success: false,
        error: if error.is::<InvalidArgumentsError>() { "invalid_input" } else { "other" },
    };
    let server = McpServer::new("toy", "Plays.")
        .with_tool(Tool::new(
            "echo",
            "Echo",
            "Echoes.",
            |arguments: EchoArguments, _: &ToolContext| Ok(arguments),
        ))
        .with_tool(build_tool("note", note).with_unknown_arguments_ignored())
        .with_tool(build_tool("draw", draw).with_structured_errors(kind).with_destructive_hint())
        .with_tool(build_tool("fail", |_: NoArguments, _| {
            Err(anyhow!("no disk").context("cannot save"))
        }))
        .with_tool(build_tool("panic", |_: NoArguments, _| panic!("on purpose")))
        .with_tool(build_tool("stall", stall).with_open_world_hint())
        .with_tool(build_tool("deaf", uncancellable).with_open_world_hint())
        .with_tool(build_tool("slow", slow))
        .with_prompt(Prompt::new("ask", "Ask", "Asks.", |arguments: TopicArguments| {
            format!("On {}?", arguments.topic)
        }));
    (server, cancellations)
}

/// Connects a client without the handshake.
pub(crate) fn connect_client(server: McpServer) -> (Client, std::thread::JoinHandle<Result<()>>) {
    let ((input, to_server), (from_server, output)) = (pipe().unwrap(), pipe().unwrap());
    let server_thread =
        std::thread::spawn(move || server.serve_streams(BufReader::new(input), output));
    (Client::from_streams(to_server, from_server), server_thread)
}

pub(crate) fn start_client() -> Client {
    let mut client = connect_client(build_server().0).0;
    client.initialize();
    client
}
