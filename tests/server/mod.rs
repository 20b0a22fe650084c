//! The forum server and the local commands, through the real binaries.

mod commands;
mod compact;
mod filters;
mod options;
mod reports;
mod tools;

use crate::support::Sandbox;

const DEMO_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/demo.jsonl");

fn create_demo_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run_cli(&["import", DEMO_PATH]).expect_success();
    sandbox
}
