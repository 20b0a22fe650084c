//! Offers to download the top-ten archive into an unpopulated index.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;

use super::CommandContext;
use super::sync::SyncReporter;
use crate::service::admin::sync::ArchiveSource;

/// Asks on a terminal, and does nothing otherwise. A failed download is only a warning, because
/// the command that makes the offer has succeeded.
pub(crate) fn offer_archive(context: &CommandContext) {
    let is_interactive = io::stdin().is_terminal() && io::stderr().is_terminal() && !context.json;
    if is_interactive && let Err(error) = download_if_accepted(context) {
        anstream::eprintln!("The archive was not stored: {error}.");
    }
}

fn download_if_accepted(context: &CommandContext) -> Result<()> {
    let service = context.open_service()?;
    let Some(source) = service.find_missing_archive()? else { return Ok(()) };
    if !prompt_for_download(&source)? {
        anstream::eprintln!("Skipped. Your agent's first question downloads it.");
        return Ok(());
    }
    let reporter = SyncReporter::new(context);
    let on_progress = |progress| reporter.handle_archive_progress(progress);
    let report =
        service.import_archive(&source, &context.install_signal_handler()?, on_progress)?;
    reporter.print_archive_report(report)
}

fn prompt_for_download(source: &ArchiveSource) -> Result<bool> {
    write!(
        io::stderr(),
        "\nThe top-ten archive has the titles of the hottest threads of 2018 to 2024.\n\
         It is at {source}\n\
         Download it now? [Y/n] "
    )?;
    let mut answer = String::new();
    let is_end_of_input = io::stdin().read_line(&mut answer)? == 0;
    Ok(!is_end_of_input && matches!(answer.trim().to_lowercase().as_str(), "" | "y" | "yes"))
}
