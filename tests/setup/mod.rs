//! `byr-mcp setup`, in a temporary home whose PATH holds only fake clients.

#[cfg(unix)]
mod commands;
mod directories;
mod entries;
mod files;
mod secrets;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{ProcessOutput, Sandbox};
use serde_json::Value;

const CLIENTS: [&str; 5] = ["claude-code", "claude-desktop", "codex", "cursor", "gemini"];
const BINARY: &str = env!("CARGO_BIN_EXE_byr-mcp");

struct SetupSandbox(Sandbox);

impl SetupSandbox {
    fn new() -> SetupSandbox {
        let sandbox = Sandbox::new();
        let programs = sandbox.home().join("bin");
        SetupSandbox(sandbox).with_env("PATH", programs.display())
    }

    fn with_env(self, name: &str, value: impl ToString) -> SetupSandbox {
        SetupSandbox(self.0.with_env(name, value))
    }

    fn resolve_path(&self, relative: &str) -> PathBuf {
        self.0.home().join(relative)
    }

    fn run_setup(&self, arguments: &str) -> ProcessOutput {
        self.run_setup_in("", arguments)
    }

    fn run_setup_in(&self, directory: &str, arguments: &str) -> ProcessOutput {
        fs::create_dir_all(self.resolve_path(directory)).unwrap();
        let mut command = self.0.build_cli_command(&["setup"]);
        command.args(arguments.split(' ')).current_dir(self.resolve_path(directory));
        command.output().unwrap().into()
    }

    fn get_config_path(&self, client: &str) -> PathBuf {
        let settings = match std::env::consts::OS {
            "windows" => "AppData/Roaming",
            "macos" => "Library/Application Support",
            _ => ".config",
        };
        match client {
            "claude-code" => self.resolve_path(".claude.json"),
            "claude-desktop" => {
                self.resolve_path(settings).join("Claude/claude_desktop_config.json")
            }
            "codex" => self.resolve_path(".codex/config.toml"),
            "cursor" => self.resolve_path(".cursor/mcp.json"),
            _ => self.resolve_path(".gemini/settings.json"),
        }
    }

    fn write_config(&self, client: &str, text: impl AsRef<[u8]>) {
        write_file(&self.get_config_path(client), text);
    }

    fn read_config(&self, client: &str) -> String {
        fs::read_to_string(self.get_config_path(client)).unwrap()
    }

    /// The configuration file must be strict JSON.
    fn read_entry(&self, client: &str, name: &str) -> Value {
        read_json(&self.get_config_path(client))["mcpServers"][name].take()
    }
}

fn write_file(file: &Path, text: impl AsRef<[u8]>) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
}

fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
