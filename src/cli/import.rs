//! `import`.

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use argh::{ArgsInfo, FromArgs};
use serde::Serialize;

use super::progress::ProgressReporter;
use super::{CommandContext, forget};
use crate::service::admin::forget::{PurgePlan, PurgeTarget};
use crate::service::admin::import::{ImportReport, UserFile};
use crate::service::{Service, format_board_list, format_count};
use crate::text::sanitize_text;
use crate::util::cancellation::CancellationToken;
use crate::util::cancellation::CancelledError;

const MAX_LISTED_BOARDS: usize = 5;

/// Add posts from JSON Lines, plain or gzipped. Importing twice changes nothing.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "import", help_triggers("--help"))]
#[argh(example = "{command_name} posts.jsonl.gz")]
pub(crate) struct ImportCommand {
    /// do not ask before erasing stored threads that the file marks as forgotten
    #[argh(switch)]
    yes: bool,
    /// the file, or - for standard input
    #[argh(positional)]
    file: PathBuf,
}

#[derive(Serialize)]
struct ImportSummary {
    #[serde(flatten)]
    imported: ImportReport,
    /// The user files that gained content.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    restored_files: Vec<UserFile>,
    /// The stored text that the input's tombstones erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    erased: Option<PurgePlan>,
}

impl ImportCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let (service, cancel) = (context.open_service()?, context.install_signal_handler()?);
        let input_name = self.format_input_name();
        let imported = match self.import_lines(&service, &cancel) {
            Err(error) if error.is::<CancelledError>() => {
                bail!("stopped; import {input_name} again to finish")
            }
            result => result?,
        };
        for bad_line in &imported.bad_lines {
            let cause = sanitize_text(&bad_line.cause);
            let _ = writeln!(io::stderr(), "line {}: {cause}", bad_line.line);
        }
        let restored_files = service.restore_user_files(&imported)?;
        let (erased, tombstone_error) =
            match self.apply_pending_tombstones(&service, &imported, &cancel) {
                Ok(erased) => (erased, None),
                Err(error) => (None, Some(error)),
            };
        let report = ImportSummary { imported, restored_files, erased };
        let imported = &report.imported;
        if context.json || imported.posts > 0 || imported.stop_reason.is_none() {
            context.print_report(&report, &report)?;
        }
        if let Some(error) = tombstone_error {
            return Err(error.context(format!("{input_name} marks stored threads as forgotten")));
        }
        if let Some(cause) = &imported.stop_reason {
            bail!("{input_name} was not read to its end: {cause}");
        }
        ensure!(
            imported.bad_line_count == 0,
            "{} left out; fix {input_name} and import it again",
            format_count(imported.bad_line_count, "bad line")
        );
        Ok(())
    }

    fn is_stdin(&self) -> bool {
        self.file == Path::new("-")
    }

    fn format_input_name(&self) -> String {
        if self.is_stdin() { "the input".into() } else { self.file.display().to_string() }
    }

    fn import_lines(&self, service: &Service, cancel: &CancellationToken) -> Result<ImportReport> {
        let path = (!self.is_stdin()).then_some(&*self.file);
        let mut progress = ProgressReporter::default();
        service.import_backup(path, cancel, &mut |read_bytes, total_bytes| {
            let total_megabytes = Some(total_bytes >> 20).filter(|&megabytes| megabytes > 0);
            progress.update_progress("Importing", read_bytes >> 20, total_megabytes, "MB");
        })
    }

    /// Applies the tombstones that erase stored text, after the same confirmation as `forget`.
    fn apply_pending_tombstones(
        &self,
        service: &Service,
        imported: &ImportReport,
        cancel: &CancellationToken,
    ) -> Result<Option<PurgePlan>> {
        if imported.pending_tombstones.is_empty() {
            return Ok(None);
        }
        let target = PurgeTarget::Imported(imported.pending_tombstones.clone());
        let plan = service.plan_forget(&target)?;
        ensure!(self.yes || forget::prompt_for_confirmation(&plan)?, "they were not erased");
        // Ctrl-C at the prompt only sets the flag.
        cancel.check_cancelled()?;
        service.forget_threads(&target, cancel).map(Some)
    }
}

impl fmt::Display for ImportSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ImportSummary { imported, restored_files, erased } = self;
        let changes = imported.changes;
        write!(f, "Read {}: ", format_count(imported.posts, "post"))?;
        write!(f, "{}, ", format_count(changes.new_posts, "new post"))?;
        write!(f, "{}, ", format_count(changes.new_threads, "new thread"))?;
        writeln!(f, "{} updated.", format_count(changes.updated_threads, "thread"))?;
        if changes.forgotten_threads > 0 {
            writeln!(
                f,
                "Left out: {}.",
                format_count(changes.forgotten_threads, "forgotten thread")
            )?;
        }
        if imported.records_not_adopted > 0 {
            let records = format_count(imported.records_not_adopted, "record");
            writeln!(
                f,
                "Left out, as the data directory has its own: {records} of syncs and deletions."
            )?;
        }
        for file in restored_files {
            writeln!(f, "Restored {}.", file.get_name())?;
        }
        if imported.new_tombstones > 0 {
            writeln!(
                f,
                "Restored {} of `forget`.",
                format_count(imported.new_tombstones, "tombstone")
            )?;
        }
        if imported.undone_tombstones > 0 {
            let tombstones = format_count(imported.undone_tombstones, "tombstone");
            writeln!(f, "Removed {tombstones}, as the file has a later `forget --undo`.")?;
        }
        if let Some(boards) = format_board_list(&imported.partial_boards, MAX_LISTED_BOARDS) {
            writeln!(f, "The file lacks threads of {boards}, so that sync state was left out.")?;
        }
        erased.iter().try_for_each(|plan| f.write_str(&forget::format_result(plan)))
    }
}
