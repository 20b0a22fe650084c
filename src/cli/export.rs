//! `export`.

use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use argh::{ArgsInfo, FromArgs};

use super::CommandContext;
use super::progress::ProgressReporter;
use crate::service::admin::export::{ExportOptions, ExportReport};
use crate::service::format_count;

/// Write everything stored as JSON Lines: a personal backup, which `import` restores.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "export", help_triggers("--help"))]
#[argh(example = "{command_name} backup.jsonl.gz")]
pub(crate) struct ExportCommand {
    /// save what can still be read of a damaged data directory
    #[argh(switch)]
    salvage: bool,
    /// replace the file even if it holds posts that the index lacks
    #[argh(switch)]
    force: bool,
    /// the file, gzipped if it ends in .gz; standard output unless given
    #[argh(positional)]
    file: Option<PathBuf>,
}

impl ExportCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let (service, cancel) = (context.open_service()?, context.install_signal_handler()?);
        let options = ExportOptions { salvage: self.salvage, force: self.force };
        let exported = match self.file.as_deref().filter(|path| *path != "-") {
            None => {
                let result = service.export_to_writer(
                    &mut io::stdout().lock(),
                    options,
                    &cancel,
                    &mut create_progress_callback(),
                );
                let exported = result.map_err(|error| describe_write_error("the output", error))?;
                writeln!(io::stderr(), "{}", format_summary(&exported))?;
                exported
            }
            Some(path) => {
                let result =
                    service.export_to_file(path, options, &cancel, &mut create_progress_callback());
                let exported =
                    result.map_err(|error| describe_write_error(path.display(), error))?;
                context.print_report(&exported, format_summary(&exported))?;
                exported
            }
        };
        ensure!(
            exported.losses.is_empty(),
            "not all could be saved; a sync can fetch what is lost"
        );
        Ok(())
    }
}

fn create_progress_callback() -> impl FnMut(u64, u64) {
    let mut progress = ProgressReporter::default();
    move |exported, total| progress.update_progress("Exporting", exported, Some(total), "threads")
}

fn format_summary(exported: &ExportReport) -> String {
    let mut summary = format!(
        "Exported {} in {}; {} from behind the login.",
        format_count(exported.posts, "post"),
        format_count(exported.threads, "thread"),
        format_count(exported.posts_behind_login, "post")
    );
    summary.extend(exported.losses.iter().map(|loss| format!("\nLost: {loss}")));
    summary
}

/// Adds `destination` to an I/O error. A broken pipe, as from `head`, is passed through.
fn describe_write_error(destination: impl fmt::Display, error: anyhow::Error) -> anyhow::Error {
    match super::get_output_error_kind(&error) {
        None | Some(io::ErrorKind::BrokenPipe) => error,
        Some(cause) => anyhow!("{destination} cannot be written ({cause}); choose another path"),
    }
}
