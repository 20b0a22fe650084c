//! `web` and `wiki`: each starts its server, or fails with a hint if its feature is disabled.

use anyhow::Result;
use argh::{ArgsInfo, FromArgs};

/// Serve web search and page reading over MCP on STDIO.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "web", help_triggers("--help"))]
#[argh(example = "byr-mcp setup claude-code --server web")]
pub(crate) struct WebCommand {}

/// Serve a team's Discord question bot over MCP on STDIO.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "wiki", help_triggers("--help"))]
#[argh(example = "byr-mcp setup claude-code --server wiki")]
pub(crate) struct WikiCommand {}

impl WebCommand {
    pub(crate) fn run_command(self) -> Result<()> {
        #[cfg(feature = "web")]
        return crate::servers::web::run_server();
        #[cfg(not(feature = "web"))]
        Err(crate::servers::build_missing_feature_error("web"))
    }
}

impl WikiCommand {
    pub(crate) fn run_command(self) -> Result<()> {
        #[cfg(feature = "wiki")]
        return crate::servers::wiki::run_server();
        #[cfg(not(feature = "wiki"))]
        Err(crate::servers::build_missing_feature_error("wiki"))
    }
}
