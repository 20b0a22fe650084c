//! Registering a server with an MCP client.
//!
//! `entry` computes the server's entry, `config` reads and edits the client's file, and `check`
//! starts the registered server. No secret is ever written or printed.

mod check;
mod client;
mod config;
mod entry;
mod environment;
mod location;
mod server;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::service::admin::auth::get_default_state_directory;
use crate::util::fs;
pub(crate) use check::StartupCheck;
pub(crate) use client::McpClient;
use config::ConfigFile;
use entry::ServerEntry;
pub(crate) use location::ConfigScope;
pub(crate) use server::ServerKind;

pub(crate) struct SetupRequest {
    pub client: McpClient,
    pub server: ServerKind,
    pub scope: ConfigScope,
    /// Raw value of `--database`.
    pub database: Option<String>,
    /// Raw value of `--delay`.
    pub delay: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum EntryChange {
    Added,
    Updated,
    Unchanged,
}

/// A computed registration. Nothing is written until [`SetupPlan::apply_changes`].
pub(crate) struct SetupPlan {
    client: McpClient,
    server: ServerKind,
    scope: ConfigScope,
    config: ConfigFile,
    entry: ServerEntry,
    pub change: EntryChange,
    /// Warnings and required manual steps.
    pub notes: Vec<String>,
}

impl SetupPlan {
    pub(crate) fn new(request: &SetupRequest) -> Result<SetupPlan> {
        let &SetupRequest { client, server, scope, .. } = request;
        server.ensure_feature_enabled()?;
        let config = ConfigFile::read(location::find_config_location(
            client,
            scope,
            server.get_entry_name(),
        )?)?;
        let mut notes = Vec::from_iter(client.check_config_syntax(config.path(), config.text()));
        let entry = ServerEntry::new(request, config.entry(), &mut notes)?;
        let change = match config.entry() {
            None => EntryChange::Added,
            Some(_) if config.render_with_fields(&entry.to_fields())? == config.text() => {
                EntryChange::Unchanged
            }
            Some(_) => EntryChange::Updated,
        };
        Ok(SetupPlan { client, server, scope, config, entry, change, notes })
    }

    pub(crate) fn config_path(&self) -> &Path {
        self.config.path()
    }

    /// Renders the managed fields in the file's syntax, omitting others, which may be secret.
    pub(crate) fn render_snippet(&self) -> Result<String> {
        self.config.render_snippet(&self.entry.to_fields())
    }

    pub(crate) fn apply_changes(&mut self) -> Result<()> {
        if self.server == ServerKind::Forum {
            self.create_directories()?;
        }
        if let Some(command) = self.find_client_executable() {
            self.client.run_mcp_add(
                &command,
                self.scope,
                self.server.get_entry_name(),
                &self.entry,
            )?;
        }
        // `mcp add` cannot set every field, so the file is always updated afterwards.
        self.config.write_fields(&self.entry.to_fields())
    }

    /// Starts the server from its entry on disk, as the client would.
    pub(crate) fn check_startup(&self) -> Result<StartupCheck> {
        check::check_startup(self.client, &self.config.entry().cloned().unwrap_or_default())
    }

    /// Windows redirects directories that a packaged (MSIX) client's server creates under AppData to
    /// private storage. The server would then share neither index nor rate limit with a terminal.
    fn create_directories(&self) -> Result<()> {
        for directory in self.entry.data_directory.iter().chain(&get_default_state_directory()) {
            fs::create_directory(directory).with_context(|| {
                format!(
                    "cannot create the directory {}; check its permissions",
                    directory.display()
                )
            })?;
        }
        Ok(())
    }

    /// Returns the client's executable if it is installed and its `mcp add` is safe to run.
    fn find_client_executable(&self) -> Option<PathBuf> {
        // No client's `mcp add` updates an entry without dropping user-defined fields.
        let is_safe = self.change == EntryChange::Added
            && match self.client {
                McpClient::ClaudeCode => self
                    .client
                    .check_config_syntax(self.config_path(), self.config.text())
                    .is_none(),
                // Both rewrite the entire file. Codex changes its line endings and permissions.
                // Gemini replaces a symlink, and expands other servers' `${SECRET}` references.
                // Neither is reliable for a project: Codex's command has no scope option, and
                // Gemini's requires that the directory is already trusted.
                McpClient::Codex | McpClient::Gemini => {
                    self.scope == ConfigScope::User && self.config.is_missing()
                }
                McpClient::ClaudeDesktop | McpClient::Cursor => false,
            };
        is_safe.then(|| which::which(self.client.get_executable_name()?).ok())?
    }
}

/// Returns the choice whose name equals `input`, ignoring ASCII case.
fn parse_choice<T: Copy>(input: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let matched = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(input));
    matched.map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("choose one of {}", names.join(", "))
    })
}
