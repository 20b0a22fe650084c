//! `setup CLIENT`.

use std::path::Path;

use anyhow::{Result, anyhow};
use argh::{ArgsInfo, FromArgs};
use serde::Serialize;

use super::CommandContext;
use super::archive_offer::offer_archive;
use crate::setup::{
    ConfigScope, EntryChange, McpClient, ServerKind, SetupPlan, SetupRequest, StartupCheck,
};
use crate::text::sanitize_text;

/// Register a server with an MCP client, and check that it starts.
#[derive(ArgsInfo, FromArgs)]
#[argh(
    subcommand,
    name = "setup",
    help_triggers("--help"),
    example = "{command_name} claude-code\n{command_name} cursor --scope local\n{command_name} codex --server web --print"
)]
pub(crate) struct SetupCommand {
    /// claude-code, claude-desktop, codex, cursor or gemini
    #[argh(positional)]
    client: McpClient,
    /// forum (the default), web or wiki
    #[argh(option, default = "ServerKind::Forum")]
    server: ServerKind,
    /// user (the default), or local for the project in the current directory
    #[argh(option, default = "ConfigScope::User")]
    scope: ConfigScope,
    /// only show what would be written, and where
    #[argh(switch)]
    print: bool,
}

#[derive(Serialize)]
struct SetupReport<'a> {
    client: McpClient,
    server: ServerKind,
    scope: ConfigScope,
    name: &'a str,
    file: &'a Path,
    /// With `--print`, the change that would be applied.
    change: EntryChange,
    snippet: &'a str,
    notes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    started: Option<&'a StartupCheck>,
}

impl SetupCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let SetupCommand { client, server, scope, print } = self;
        let (database, delay) = (context.database.clone(), context.delay.clone());
        let mut plan = SetupPlan::new(&SetupRequest { client, server, scope, database, delay })?;
        let check_result = match print {
            true => None,
            false => Some(plan.apply_changes().map(|()| plan.check_startup())?),
        };
        let report = SetupReport {
            client,
            server,
            scope,
            name: server.get_entry_name(),
            file: plan.config_path(),
            change: plan.change,
            snippet: &plan.render_snippet()?,
            notes: &plan.notes,
            started: check_result.as_ref().and_then(|check_result| check_result.as_ref().ok()),
        };
        if print && !context.json {
            // Only the snippet goes to stdout, so that it can be piped.
            let heading = format!(
                "Nothing was changed. {client} needs this in {}:",
                plan.config_path().display()
            );
            anstream::eprintln!("{}", sanitize_text(&(report.format_notes() + &heading)));
            return context.print_report(&report, report.snippet);
        }
        context.print_report(&report, sanitize_text(&report.format_text()))?;
        match check_result {
            Some(Err(error)) => Err(anyhow!(
                "{} is registered, but does not start: {error:#}",
                server.get_entry_name()
            )),
            Some(Ok(_)) if server == ServerKind::Forum => {
                offer_archive(context);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl SetupReport<'_> {
    fn format_text(&self) -> String {
        let SetupReport { name, client, snippet, .. } = self;
        let file = self.file.display();
        let mut text = match self.change {
            EntryChange::Added => format!("Added {name} to {client}, in {file}:\n\n{snippet}\n"),
            EntryChange::Updated => {
                format!("Updated {name} for {client}, in {file}:\n\n{snippet}\n")
            }
            EntryChange::Unchanged => {
                format!("{client} already has {name}, in {file}; nothing changed.\n")
            }
        };
        text += &self.format_notes();
        if let Some(StartupCheck { tools, milliseconds }) = self.started {
            let tool_count = tools.len();
            text += &format!(
                "The server started in {milliseconds} ms and listed {tool_count} tools.\n"
            );
            text += client.get_reload_hint();
        }
        text
    }

    fn format_notes(&self) -> String {
        self.notes.iter().map(|note| format!("Note: {note}\n")).collect()
    }
}
