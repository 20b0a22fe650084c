//! The five supported MCP clients, and their client-specific behavior.

use std::fmt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::IgnoredAny;

use super::{ConfigScope, ServerEntry, config};
use crate::text::truncate_chars;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum McpClient {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    Gemini,
}

impl McpClient {
    /// Returns the instruction that makes the client load a new entry.
    pub(crate) fn get_reload_hint(self) -> &'static str {
        match self {
            McpClient::ClaudeCode => {
                "Start `claude` in a directory that you trust; /mcp lists its servers."
            }
            McpClient::ClaudeDesktop => "Quit Claude Desktop, from its menu, and open it again.",
            McpClient::Codex => {
                "Start `codex` in a directory that you trust; /mcp lists its servers."
            }
            McpClient::Cursor => "Restart Cursor; its settings list the server under MCP.",
            McpClient::Gemini => {
                "Start `gemini` in a directory that you trust; /mcp lists its servers."
            }
        }
    }

    pub(super) fn get_executable_name(self) -> Option<&'static str> {
        match self {
            McpClient::ClaudeCode => Some("claude"),
            McpClient::Codex => Some("codex"),
            McpClient::Gemini => Some("gemini"),
            McpClient::ClaudeDesktop | McpClient::Cursor => None,
        }
    }

    /// Runs the client's own `mcp add`.
    pub(super) fn run_mcp_add(
        self,
        program: &Path,
        scope: ConfigScope,
        name: &str,
        entry: &ServerEntry,
    ) -> Result<()> {
        let mut command = Command::new(program);
        command.args(["mcp", "add"]);
        match (self, scope) {
            (McpClient::Codex, _) => &mut command,
            (_, ConfigScope::User) => command.args(["--scope", "user"]),
            (_, ConfigScope::Local) => command.args(["--scope", "local"]),
        };
        let env =
            entry.env.iter().flat_map(|(name, value)| ["--env".into(), format!("{name}={value}")]);
        match self {
            McpClient::Gemini => command.args(env).arg(name),
            _ => command.arg(name).args(env).arg("--"),
        };
        command.args(&entry.command).args(entry.args.iter().flatten());

        let hint = "to add the server by hand, run this again with --print";
        let output = (command.stdin(Stdio::null()).output())
            .with_context(|| format!("cannot run {} ({hint})", program.display()))?;
        ensure!(
            output.status.success(),
            "`{} mcp add` failed ({}); {hint}",
            program.display(),
            extract_last_line(&[output.stdout, output.stderr].concat())
                .unwrap_or(output.status.to_string())
        );
        Ok(())
    }

    /// Returns a warning if `text` has syntax that `setup` accepts but the client may reject.
    pub(super) fn check_config_syntax(self, file: &Path, text: &str) -> Option<String> {
        let text = match self {
            McpClient::ClaudeCode => text.trim_start_matches(config::BOM),
            McpClient::ClaudeDesktop | McpClient::Gemini => text,
            McpClient::Codex | McpClient::Cursor => return None,
        };
        let (cause, line) = if text.trim().is_empty() {
            return None;
        } else if text.starts_with(config::BOM) {
            ("byte order mark", 1)
        } else if let Some(line) = config::find_trailing_comma_line(text) {
            ("trailing comma", line)
        } else if self == McpClient::Gemini {
            return None;
        } else {
            ("comment", serde_json::from_str::<IgnoredAny>(text).err()?.line())
        };
        let file = file.display();
        Some(format!("{self} may refuse {file} until you remove the {cause} on line {line}."))
    }
}

/// Returns the last non-empty line of `output`, which is usually the error message.
pub(super) fn extract_last_line(output: &[u8]) -> Option<String> {
    let output = anstream::adapter::strip_str(&String::from_utf8_lossy(output)).to_string();
    let line = output.lines().map(str::trim).rfind(|line| !line.is_empty())?;
    Some(truncate_chars(line, 400).into_owned())
}

impl FromStr for McpClient {
    type Err = String;

    fn from_str(input: &str) -> Result<McpClient, String> {
        let clients = [
            ("claude-code", McpClient::ClaudeCode),
            ("claude-desktop", McpClient::ClaudeDesktop),
            ("codex", McpClient::Codex),
            ("cursor", McpClient::Cursor),
            ("gemini", McpClient::Gemini),
        ];
        super::parse_choice(input, &clients)
    }
}

impl fmt::Display for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            McpClient::ClaudeCode => "Claude Code",
            McpClient::ClaudeDesktop => "Claude Desktop",
            McpClient::Codex => "Codex",
            McpClient::Cursor => "Cursor",
            McpClient::Gemini => "Gemini CLI",
        })
    }
}
