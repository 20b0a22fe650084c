//! `byr-search`.

use std::io::{self, IsTerminal};

use anyhow::Result;
use argh::{ArgsInfo, CommandInfoWithArgs, EarlyExit, FromArgs};

use super::CommandContext;
use super::search::SearchCommand;
use crate::{config, tui};

const ABOUT: &str = "\
Search the BYR forum on a full screen: hits change as you type, Enter reads a
thread, and F1 lists the keys. In a pipe, or with --json, it prints the hits.";
const DEMO_EXAMPLE: &str = "Examples:\n  byr-search --demo\n";

/// The options of `search`, with different help text.
pub(crate) struct InteractiveCommand(SearchCommand);

impl ArgsInfo for InteractiveCommand {
    fn get_args_info() -> CommandInfoWithArgs {
        SearchCommand::get_args_info()
    }
}

impl FromArgs for InteractiveCommand {
    fn from_args(
        command_name: &[&str],
        arguments: &[&str],
    ) -> Result<InteractiveCommand, EarlyExit> {
        SearchCommand::from_args(command_name, arguments).map(InteractiveCommand).map_err(
            |mut early_exit| {
                if early_exit.status.is_ok() {
                    let help = early_exit.output.replacen("\n\n", &format!("\n\n{ABOUT}\n\n"), 1);
                    early_exit.output = help.replacen("Examples:\n", DEMO_EXAMPLE, 1);
                }
                early_exit
            },
        )
    }
}

pub(crate) fn run_interactive(
    InteractiveCommand(search): InteractiveCommand,
    context: &CommandContext,
) -> Result<()> {
    let is_dumb_terminal = config::get_env_var("TERM").is_some_and(|name| name == "dumb");
    if context.json
        || search.format.is_some()
        || is_dumb_terminal
        || !io::stdin().is_terminal()
        || !io::stdout().is_terminal()
    {
        return search.run_command(context);
    }
    // Install the signal handler before the demo creates its temporary directory.
    let signal_token = context.install_signal_handler()?;
    let mut service = search.open_service(context)?;
    // A migration prints its progress before the full screen opens, and a later rebuild none.
    service.migrate_index(&signal_token)?;
    service.set_rebuild_callback(|_, _| {});
    let _verifier = service.spawn_verifier();
    let request = search.into_request(&service)?;
    tui::run_tui(service, request, signal_token)
}
