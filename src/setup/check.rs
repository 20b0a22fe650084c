//! Starts a server from its entry as a client would, and requests `tools/list`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::McpClient;
use super::client::extract_last_line;
use super::config::FieldMap;
use super::environment::{expand_variables, get_inherited_environment};

/// The shortest known startup timeout of any client.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(10);
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize)]
pub(crate) struct StartupCheck {
    pub tools: Vec<String>,
    pub milliseconds: u64,
}

#[derive(Deserialize)]
struct LaunchConfig {
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, Value>,
    #[serde(default)]
    env_vars: Vec<Value>,
    cwd: Option<String>,
}

pub(crate) fn check_startup(client: McpClient, entry: &FieldMap) -> Result<StartupCheck> {
    let mut command = build_command(client, entry)?;
    let started_at = Instant::now();
    let mut child = command.spawn().with_context(|| match command.get_current_dir() {
        Some(directory) => format!("cannot run it in {}, the entry's \"cwd\"", directory.display()),
        None => format!("cannot run {}", command.get_program().display()),
    })?;
    let (Some(input), Some(output), Some(mut stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("all three are piped");
    };
    let stderr_receiver = spawn_with_receiver(move || {
        let mut bytes = Vec::new();
        stderr.read_to_end(&mut bytes).ok().and_then(|_| extract_last_line(&bytes))
    });
    let response = spawn_with_receiver(|| list_tools(input, output)).recv_timeout(STARTUP_TIMEOUT);
    let milliseconds = started_at.elapsed().as_millis() as u64;
    // Unless the server hangs, its stdin is closed by now, and its stderr closes when it exits.
    let stderr_line = stderr_receiver.recv_timeout(EXIT_TIMEOUT).ok().flatten();
    kill_child(child);
    match (response, stderr_line) {
        (Ok(Ok(tools)), _) => Ok(StartupCheck { tools, milliseconds }),
        (Ok(Err(_)), Some(stderr_line)) => {
            Err(anyhow!("{}", stderr_line.trim_start_matches("byr-mcp: ")))
        }
        (Ok(Err(error)), None) => Err(error),
        (Err(_), _) => {
            bail!("the server did not answer within {} seconds", STARTUP_TIMEOUT.as_secs())
        }
    }
}

fn build_command(client: McpClient, entry: &FieldMap) -> Result<Command> {
    let launch =
        LaunchConfig::deserialize(entry).ok().context("its entry has a field of the wrong type")?;
    let mut command = Command::new(expand_variables(client, &launch.command));
    command.args(launch.args.iter().map(|argument| expand_variables(client, argument)));
    command.env_clear().envs(get_inherited_environment(client));
    for name in launch.env_vars.iter().filter_map(|item| item.as_str().or(item["name"].as_str())) {
        command.envs(env::var_os(name).map(|value| (name, value)));
    }
    for (name, value) in &launch.env {
        let value = value.as_str().with_context(|| format!("{name} in its entry needs quotes"))?;
        command.env(name, expand_variables(client, value));
    }
    if let Some(directory) =
        launch.cwd.filter(|_| matches!(client, McpClient::Codex | McpClient::Gemini))
    {
        command.current_dir(expand_variables(client, &directory));
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

fn list_tools(mut input: ChildStdin, output: ChildStdout) -> Result<Vec<String>> {
    const EXITED_MESSAGE: &str = "the server exited without an answer";
    let mut lines = BufReader::new(output).lines();
    let mut send_message =
        |message: Value| writeln!(input, "{message}").ok().context(EXITED_MESSAGE);
    let mut read_result = |id: u32| loop {
        let line = lines.next().and_then(Result::ok).context(EXITED_MESSAGE)?;
        let message = serde_json::from_str::<Value>(&line)
            .ok()
            .context("the server's stdout is not JSON-RPC")?;
        if message["id"] == id {
            let format_error =
                || format!("the server returned the error {}", message["error"]["message"]);
            return message.get("result").cloned().with_context(format_error);
        }
    };

    send_message(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "byr-mcp setup", "version": env!("CARGO_PKG_VERSION")},
    }}))?;
    read_result(1)?;
    send_message(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
    send_message(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}))?;
    let tool_list = read_result(2)?;
    let tools =
        tool_list["tools"].as_array().context("the `tools/list` result has no `tools` array")?;
    Ok(tools.iter().filter_map(|tool| Some(tool["name"].as_str()?.to_owned())).collect())
}

fn spawn_with_receiver<T: Send + 'static>(
    task: impl FnOnce() -> T + Send + 'static,
) -> Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(task()).ok());
    receiver
}

fn kill_child(mut child: Child) {
    // Both calls fail only if the process has already exited.
    let _ = child.kill();
    let _ = child.wait();
}
