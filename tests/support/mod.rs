//! Helpers shared by the integration tests.

pub(crate) mod client;
pub(crate) mod mock_forum;
pub(crate) mod reference_server;
pub(crate) mod schema;
pub(crate) mod sdk;

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// A loopback URL with no listener: the port is below the ephemeral range.
pub(crate) const CLOSED_URL: &str = "http://127.0.0.1:1";

pub(crate) fn is_long_run() -> bool {
    std::env::var_os("BYR_LONG_TESTS").is_some_and(|value| value == "1")
}

pub(crate) fn select_scale<T>(short: T, long: T) -> T {
    if is_long_run() { long } else { short }
}

#[track_caller]
pub(crate) fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out after 90 s waiting for {description}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A temporary home directory that isolates the binaries from the user's configuration, keyring and
/// forum.
pub(crate) struct Sandbox {
    home: TempDir,
    variables: Vec<(String, String)>,
}

impl Sandbox {
    pub(crate) fn new() -> Sandbox {
        Sandbox { home: TempDir::new().unwrap(), variables: Vec::new() }
    }

    /// Sets an environment variable for every command, overriding the defaults.
    pub(crate) fn with_env(mut self, name: &str, value: impl ToString) -> Sandbox {
        self.variables.push((name.to_owned(), value.to_string()));
        self
    }

    pub(crate) fn home(&self) -> &Path {
        self.home.path()
    }

    /// The data directory, which does not exist initially.
    pub(crate) fn data_directory(&self) -> PathBuf {
        self.home().join("data")
    }

    pub(crate) fn build_cli_command(&self, arguments: &[&str]) -> Command {
        self.build_command(env!("CARGO_BIN_EXE_byr-mcp"), arguments)
    }

    /// Builds a command for `program`, such as `env!("CARGO_BIN_EXE_byr-search")`, in this sandbox.
    pub(crate) fn build_command(
        &self,
        program: impl AsRef<std::ffi::OsStr>,
        arguments: &[&str],
    ) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.home()).stdin(Stdio::null()).env_clear();
        for name in ["PATH", "SYSTEMROOT", "LLVM_PROFILE_FILE"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command
            .env("HOME", self.home())
            .env("USERPROFILE", self.home())
            .env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/no-bus", self.home().display()))
            .env("BYR_DATABASE", self.data_directory())
            .env("BYR_BASE_URL", CLOSED_URL)
            .env("BYR_DELAY", "0")
            .envs(self.variables.iter().cloned());
        command
    }

    /// Runs `byr-mcp` to completion.
    pub(crate) fn run_cli(&self, arguments: &[&str]) -> ProcessOutput {
        self.build_cli_command(arguments).output().unwrap().into()
    }

    /// Starts `byr-mcp` as a server and performs the handshake.
    pub(crate) fn start_server(&self, arguments: &[&str]) -> client::Client {
        client::Client::start(self.build_cli_command(arguments))
    }
}

#[derive(Debug)]
pub(crate) struct ProcessOutput {
    /// None if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for ProcessOutput {
    fn from(output: Output) -> ProcessOutput {
        ProcessOutput {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl ProcessOutput {
    /// Asserts exit code 0 and returns stdout.
    #[track_caller]
    pub(crate) fn expect_success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub(crate) fn expect_json(self) -> Value {
        serde_json::from_str(&self.expect_success()).unwrap()
    }

    /// Asserts a nonzero exit code other than a panic's, and returns stderr.
    #[track_caller]
    pub(crate) fn expect_failure(self) -> String {
        assert!(!matches!(self.code, None | Some(0 | 101)), "{self:#?}");
        self.stderr
    }
}
