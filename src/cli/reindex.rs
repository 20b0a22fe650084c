//! `byr-mcp reindex`.

use anyhow::Result;
use argh::{ArgsInfo, FromArgs};

use super::CommandContext;
use crate::service::format_count;

/// Rebuild the index's derived files from the stored posts.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "reindex", help_triggers("--help"))]
#[argh(example = "{command_name}")]
pub(crate) struct ReindexCommand {}

impl ReindexCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let report = context.open_service()?.reindex(&context.install_signal_handler()?)?;
        let (threads, posts) =
            (format_count(report.threads, "thread"), format_count(report.posts, "post"));
        context.print_report(&report, format!("Reindexed {threads} and {posts}."))
    }
}
