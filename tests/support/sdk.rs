//! Drives a server with the official SDKs, through the scripts in `tests/sdk`.
//!
//! `BYR_SDK_PYTHON` is an interpreter that has `tests/sdk/requirements.txt` (default `python3`).
//! `BYR_SDK_NODE` is a directory in which `tests/sdk/package.json` is installed (default `tests/sdk`).
//!
//! `calls` is an array of `{"tool", "arguments", "is_error"?}` that covers every listed tool.

use std::env::var_os;
use std::ffi::OsStr;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Map, Value, json};

use super::ProcessOutput;

/// Makes the calls twice, on fresh servers: under protocol 2026-07-28, then with the handshake.
/// Returns each run's `{"protocol", "tools", "results"}`.
pub(crate) fn run_python_client(server: &Command, calls: Value) -> [Value; 2] {
    let mut script = Command::new(var_os("BYR_SDK_PYTHON").unwrap_or("python3".into()));
    script.arg("tests/sdk/call_tools.py");
    run_with_both_protocols(script, server, calls)
}

/// Like [`run_python_client`], with the TypeScript SDK.
pub(crate) fn run_typescript_client(server: &Command, calls: Value) -> [Value; 2] {
    // A module passed with `--eval` resolves imports from the working directory.
    let mut script = Command::new("node");
    script.args(["--input-type=module", "--eval", include_str!("../sdk/call_tools.mjs")]);
    script.current_dir(var_os("BYR_SDK_NODE").unwrap_or("tests/sdk".into()));
    run_with_both_protocols(script, server, calls)
}

fn run_with_both_protocols(mut script: Command, server: &Command, calls: Value) -> [Value; 2] {
    let text = |text: &OsStr| text.to_str().unwrap().to_owned();
    let env: Map<_, _> = server
        .get_envs()
        .filter_map(|(name, value)| Some((text(name), text(value?).into())))
        .collect();
    script.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    [("auto", "2026-07-28"), ("legacy", "2025-11-25")].map(|(mode, protocol)| {
        let plan = json!({
            "command": text(server.get_program()),
            "args": server.get_args().map(text).collect::<Vec<_>>(),
            "env": env,
            "cwd": server.get_current_dir().unwrap_or(".".as_ref()),
            "mode": mode,
            "calls": calls,
        });
        let mut child = script.spawn().expect("the SDK's interpreter should be installed");
        child.stdin.take().unwrap().write_all(plan.to_string().as_bytes()).unwrap();
        let output = ProcessOutput::from(child.wait_with_output().unwrap());
        assert_eq!(output.code, Some(0), "{}", output.stderr);
        let report = output.expect_json();
        assert_eq!(report["protocol"], protocol);
        report
    })
}
