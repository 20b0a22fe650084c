//! The location of each client's server configuration.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::McpClient;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ConfigScope {
    User,
    /// The project in the current directory.
    Local,
}

impl FromStr for ConfigScope {
    type Err = String;

    fn from_str(input: &str) -> Result<ConfigScope, String> {
        super::parse_choice(input, &[("user", ConfigScope::User), ("local", ConfigScope::Local)])
    }
}

#[derive(Clone)]
pub(crate) struct ConfigLocation {
    pub file: PathBuf,
    /// The key path from the document root to the server's entry.
    pub keys: Vec<String>,
}

pub(crate) fn find_config_location(
    client: McpClient,
    scope: ConfigScope,
    name: &str,
) -> Result<ConfigLocation> {
    // Unlike `dirs`, this respects USERPROFILE on Windows, as the clients do.
    let home = env::home_dir().context("cannot determine the home directory; set HOME")?;
    let get_current_directory =
        || env::current_dir().context("cannot read the current directory; change to another");
    let table = if client == McpClient::Codex { "mcp_servers" } else { "mcpServers" };
    let mut keys = vec![table.to_owned(), name.to_owned()];
    let file = match (client, scope) {
        (McpClient::ClaudeCode, _) => {
            if scope == ConfigScope::Local {
                keys.splice(
                    ..0,
                    ["projects".to_owned(), get_claude_project_key(&get_current_directory()?)],
                );
            }
            get_directory_from_env("CLAUDE_CONFIG_DIR").unwrap_or(home).join(".claude.json")
        }
        (McpClient::ClaudeDesktop, ConfigScope::User) => {
            get_claude_desktop_directory(&home).join("claude_desktop_config.json")
        }
        (McpClient::ClaudeDesktop, ConfigScope::Local) => {
            bail!("Claude Desktop has no settings for one project; leave out --scope local")
        }
        (McpClient::Codex, ConfigScope::User) => {
            get_directory_from_env("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml")
        }
        (McpClient::Codex, ConfigScope::Local) => {
            get_current_directory()?.join(".codex").join("config.toml")
        }
        (McpClient::Cursor, ConfigScope::User) => home.join(".cursor").join("mcp.json"),
        (McpClient::Cursor, ConfigScope::Local) => {
            get_current_directory()?.join(".cursor").join("mcp.json")
        }
        (McpClient::Gemini, ConfigScope::User) => get_directory_from_env("GEMINI_CLI_HOME")
            .unwrap_or(home)
            .join(".gemini")
            .join("settings.json"),
        (McpClient::Gemini, ConfigScope::Local) => {
            get_current_directory()?.join(".gemini").join("settings.json")
        }
    };
    Ok(ConfigLocation { file, keys })
}

fn get_directory_from_env(variable: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(variable)?).ok()
}

fn get_claude_desktop_directory(home: &Path) -> PathBuf {
    let config_directory = if cfg!(windows) {
        // The packaged app has its own Roaming directory, which shadows `APPDATA`.
        let package = r"Packages\Claude_pzs8sxrjxfjjc\LocalCache\Roaming";
        let packaged = get_directory_from_env("LOCALAPPDATA")
            .map(|local_app_data| local_app_data.join(package));
        let packaged = packaged.filter(|roaming| roaming.join("Claude").is_dir());
        packaged
            .or_else(|| get_directory_from_env("APPDATA"))
            .unwrap_or(home.join(r"AppData\Roaming"))
    } else if cfg!(target_os = "macos") {
        home.join("Library/Application Support")
    } else {
        get_directory_from_env("XDG_CONFIG_HOME").unwrap_or(home.join(".config"))
    };
    config_directory.join("Claude")
}

/// Claude Code keys a project by the path of its git repository's main worktree.
fn get_claude_project_key(current_directory: &Path) -> String {
    let checkout = current_directory
        .ancestors()
        .find(|directory| directory.join(".git").exists())
        .unwrap_or(current_directory);
    let project = find_main_worktree(checkout).unwrap_or_else(|| checkout.to_owned());
    project.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// A linked worktree's `.git` is a file that reads `gitdir: MAIN/.git/worktrees/NAME`.
fn find_main_worktree(checkout: &Path) -> Option<PathBuf> {
    let git_file = fs::read_to_string(checkout.join(".git")).ok()?;
    let mut git_directory = PathBuf::from(git_file.strip_prefix("gitdir:")?.trim());
    if git_directory.is_relative() {
        // On Windows, `canonicalize` adds a `\\?\` prefix that the client's key does not have.
        let path = checkout.join(git_directory);
        git_directory =
            if cfg!(windows) { std::path::absolute(path) } else { path.canonicalize() }.ok()?;
    }
    let worktrees =
        git_directory.parent().filter(|directory| directory.ends_with(".git/worktrees"))?;
    Some(worktrees.parent()?.parent()?.to_owned())
}
