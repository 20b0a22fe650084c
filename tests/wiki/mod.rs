//! The wiki server against a fake Discord on loopback.

mod ask;
mod binary;
mod fake;
mod faults;
mod status;
mod threads;

use std::io::{BufReader, pipe};
use std::sync::Arc;

use byr_mcp::servers::wiki::{WikiConfig, WikiService};
use serde_json::{Value, json};

use crate::support::client::Client;
use fake::FakeDiscord;

/// Starts an in-process server with default timeouts, on the clock of `fake`.
fn connect_client(fake: &FakeDiscord) -> Client {
    let variables = fake.build_env_variables();
    let variable = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|p| p.1.clone());
    let wiki = WikiService::new(
        WikiConfig::from_variables(variable).unwrap(),
        Arc::new(fake.clock.clone()),
    );
    let ((input, to_server), (from_server, output)) = (pipe().unwrap(), pipe().unwrap());
    std::thread::spawn(move || wiki.into_server().serve_streams(BufReader::new(input), output));
    let mut client = Client::from_streams(to_server, from_server);
    client.initialize();
    client
}

fn build_question() -> Value {
    json!({"question": "How do we deploy?"})
}

fn build_follow_up(thread: impl ToString) -> Value {
    json!({"question": "And roll back?", "thread_id": thread.to_string()})
}

#[track_caller]
fn assert_contains_all(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text}");
    }
}
