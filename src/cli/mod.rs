//! Command-line front end: parses arguments and formats results, with no business logic.

mod archive_offer;
mod arguments;
mod auth;
mod context;
mod count;
mod doctor;
mod export;
mod forget;
mod format;
mod import;
mod interactive;
mod progress;
mod read;
mod reindex;
mod saved;
mod search;
mod servers;
mod setup;
mod status;
mod style;
mod suggestions;
mod sync;

use std::io::{self, IsTerminal, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use argh::{ArgsInfo, FromArgs};

use crate::service::PanicError;
use crate::text::sanitize_text;
use crate::util::logging;
use arguments::NormalizedArguments;
pub use context::CommandContext;

/// How long a tool call waits for a migration; clients time out after 30 seconds or more.
const REBUILD_TIMEOUT: Duration = Duration::from_secs(25);

/// Local, read-only search over the BYR forum. With no command, serves MCP on STDIO.
#[derive(ArgsInfo, FromArgs)]
#[argh(help_triggers("--help"), example = "{command_name} sync history")]
#[argh(example = "{command_name} search 学六宿舍怎么样")]
#[argh(note = "These options may stand anywhere:
  --database DIR   the data directory (or BYR_DATABASE)
  --delay SECONDS  the least time between two forum requests (or BYR_DELAY); 1 unless given
  --json           print the result as JSON
  --version        print the version")]
struct RootCommand {
    #[argh(subcommand)]
    command: Option<Subcommand>,
}

#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand)]
enum Subcommand {
    Serve(ServeCommand),
    Search(search::SearchCommand),
    Read(read::ReadCommand),
    Gather(read::GatherCommand),
    Count(count::CountCommand),
    Saved(saved::SavedCommand),
    Top10(read::Top10Command),
    Boards(status::BoardsCommand),
    Status(status::StatusCommand),
    Auth(auth::AuthCommand),
    Sync(sync::SyncCommand),
    Import(import::ImportCommand),
    Export(export::ExportCommand),
    Forget(forget::ForgetCommand),
    Reindex(reindex::ReindexCommand),
    Doctor(doctor::DoctorCommand),
    Setup(setup::SetupCommand),
    Web(servers::WebCommand),
    Wiki(servers::WikiCommand),
}

/// Serve the forum's tools over MCP on STDIO.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "serve", help_triggers("--help"))]
#[argh(example = "claude mcp add byr -- byr-mcp serve")]
struct ServeCommand {}

pub fn run_byr_mcp() -> ExitCode {
    run_program("byr-mcp", |root: RootCommand, context| match root.command {
        Some(Subcommand::Search(command)) => command.run_command(context),
        Some(Subcommand::Read(command)) => command.run_command(context),
        Some(Subcommand::Gather(command)) => command.run_command(context),
        Some(Subcommand::Count(command)) => command.run_command(context),
        Some(Subcommand::Saved(command)) => command.run_command(context),
        Some(Subcommand::Top10(command)) => command.run_command(context),
        Some(Subcommand::Boards(command)) => command.run_command(context),
        Some(Subcommand::Status(command)) => command.run_command(context),
        Some(Subcommand::Sync(command)) => command.run_command(context),
        Some(Subcommand::Import(command)) => command.run_command(context),
        Some(Subcommand::Export(command)) => command.run_command(context),
        Some(Subcommand::Forget(command)) => command.run_command(context),
        Some(Subcommand::Reindex(command)) => command.run_command(context),
        Some(Subcommand::Doctor(command)) => command.run_command(context),
        Some(Subcommand::Auth(command)) => command.run_command(context),
        Some(Subcommand::Setup(command)) => command.run_command(context),
        Some(Subcommand::Web(command)) => command.run_command(),
        Some(Subcommand::Wiki(command)) => command.run_command(),
        Some(Subcommand::Serve(_)) | None => serve_mcp(context),
    })
}

pub fn run_byr_search() -> ExitCode {
    run_program("byr-search", interactive::run_interactive)
}

fn serve_mcp(context: &CommandContext) -> Result<()> {
    if io::stdin().is_terminal() {
        eprintln!("Serving MCP on STDIO; Ctrl-D ends it. For the other commands, see --help.");
    }
    let mut service = context.open_service()?;
    service.set_rebuild_timeout(REBUILD_TIMEOUT);
    let _verifier = service.spawn_verifier();
    crate::mcp::build_server(service).serve_stdio()
}

fn run_program<T: ArgsInfo + FromArgs>(
    program: &str,
    command: impl FnOnce(T, &CommandContext) -> Result<()>,
) -> ExitCode {
    logging::init_logging();
    let parse_and_run = || {
        let raw_arguments = std::env::args_os().skip(1).map(|argument| argument.into_string());
        let raw_arguments: Result<Vec<_>, _> = raw_arguments.collect();
        let arguments = NormalizedArguments::new(
            &T::get_args_info(),
            raw_arguments.map_err(|argument| anyhow!("{argument:?} is not UTF-8"))?,
        )?;
        let remaining: Vec<_> = arguments.remaining.iter().map(String::as_str).collect();
        if remaining.first() == Some(&"--version") {
            return Ok(writeln!(io::stdout(), "{program} {}", env!("CARGO_PKG_VERSION"))?);
        }
        // `help` is not a help trigger, as it may be a query, but argh lists it as a subcommand.
        let parsed =
            T::from_args(&[program], &remaining).or_else(|early_exit| match &remaining[..] {
                [preceding @ .., "help"] => {
                    T::from_args(&[program], &[preceding, &["--help"]].concat())
                }
                _ => Err(early_exit),
            });
        match parsed {
            Ok(parsed) => command(parsed, &CommandContext::new(&arguments)),
            Err(help) if help.status.is_ok() => Ok(write!(io::stdout(), "{}", help.output)?),
            Err(early_exit) => {
                let words: Vec<_> = early_exit.output.split_whitespace().collect();
                bail!("{}; see --help", words.join(" ").trim_end_matches('.'))
            }
        }
    };
    match catch_unwind(AssertUnwindSafe(parse_and_run)).unwrap_or_else(|_| bail!(PanicError)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if get_output_error_kind(&error) == Some(io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "{program}: {}", sanitize_text(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

/// An `io::Error` without context comes only from writing output; all others have a context.
fn get_output_error_kind(error: &anyhow::Error) -> Option<io::ErrorKind> {
    error.chain().next()?.downcast_ref::<io::Error>().map(io::Error::kind)
}
