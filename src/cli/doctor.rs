//! `byr-mcp doctor`.

use std::fmt::{self, Display};

use anyhow::{Result, ensure};
use argh::{ArgsInfo, FromArgs};

use super::CommandContext;
use crate::service::{CheckStatus, DoctorReport, format_count};
use crate::text::sanitize_text;
use crate::util::cancellation::CancellationToken;

/// Check the data directory, every checksum and the keyring. The report is safe to paste.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "doctor", help_triggers("--help"))]
#[argh(example = "{command_name}\n{command_name} --live")]
pub(crate) struct DoctorCommand {
    /// also try each of the forum's pages once, in about fifteen requests
    #[argh(switch)]
    live: bool,
}

impl DoctorCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        // Never canceled: the command is read-only, so Ctrl-C may terminate the process.
        let (service, cancel) = (context.open_service()?, CancellationToken::default());
        let report = if self.live {
            service.run_live_diagnostics(&cancel)?
        } else {
            service.run_diagnostics(&cancel)
        };
        let print_result = context.print_report(&report, format_doctor_report(&report));
        let failed_checks =
            report.health.checks.iter().filter(|check| check.status == CheckStatus::Failed);
        let failed_count = format_count(failed_checks.count() as u64, "check");
        ensure!(report.ok, "{failed_count} failed; see the report for the next steps");
        print_result
    }
}

fn format_doctor_report(report: &DoctorReport) -> impl Display {
    fmt::from_fn(move |f| {
        writeln!(f, "byr-mcp {} on {}", report.version, report.platform)?;
        for check in &report.health.checks {
            let status_label = match check.status {
                CheckStatus::Ok => "ok",
                CheckStatus::Skipped => "skipped",
                CheckStatus::Warning => "warning",
                CheckStatus::Failed => "FAILED",
            };
            writeln!(f, "{status_label:<8}{}: {}", check.name, sanitize_text(&check.detail))?;
        }
        report.health.hint.iter().try_for_each(|hint| writeln!(f, "\n{hint}"))
    })
}
