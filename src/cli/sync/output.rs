//! Sync output: progress and estimates on stderr, reports on stdout.

use std::io::{self, Write};

use anyhow::{Result, bail};
use parking_lot::{Mutex, MutexGuard};

use crate::cli::CommandContext;
use crate::cli::progress::{ProgressReporter, format_duration};
use crate::model::AccessRestriction;
use crate::service::admin::sync::{
    ArchiveImportReport, ArchiveProgress, CommitStats, SkippedItem, SyncEvent, SyncJob, SyncReport,
};
use crate::service::{format_board_list, format_count};
use crate::text::sanitize_text;

/// Limit for text output; `--json` lists every item.
const MAX_LISTED_ITEMS: usize = 20;

pub(crate) struct SyncReporter<'a> {
    context: &'a CommandContext,
    progress: Mutex<ProgressReporter>,
}

impl<'a> SyncReporter<'a> {
    pub(crate) fn new(context: &'a CommandContext) -> SyncReporter<'a> {
        SyncReporter { context, progress: Mutex::default() }
    }

    fn lock_progress(&self) -> MutexGuard<'_, ProgressReporter> {
        self.progress.lock()
    }

    pub(crate) fn handle_archive_progress(&self, progress: ArchiveProgress) {
        match progress {
            ArchiveProgress::Downloading { bytes, total } => {
                self.lock_progress().update_progress(
                    "Downloading",
                    bytes >> 10,
                    total.map(|total_bytes| total_bytes >> 10),
                    "KB",
                );
            }
            ArchiveProgress::Reading { days } => {
                self.lock_progress().update_progress("Reading", days as u64, None, "days");
            }
        }
    }

    /// Ignores write errors, so that a closed output stream does not stop a sync.
    pub(crate) fn handle_event(&self, event: SyncEvent) {
        let _ = match event {
            SyncEvent::Progress { stage, done, total, unit } => {
                return self.lock_progress().update_progress(stage, done, Some(total), unit);
            }
            SyncEvent::Estimate { requests: 0, .. } => Ok(()),
            SyncEvent::Estimate { requests, duration: time, marks_as_read } => {
                self.lock_progress().clear_line();
                let (requests, hours) =
                    (format_count(requests, "request"), time.as_secs_f64() / 3600.0);
                let read_marker_note = match marks_as_read {
                    true => " The forum will mark the posts as read for your account.",
                    false => "",
                };
                writeln!(
                    io::stderr(),
                    "From here, expect about {requests} and {hours:.1} hours.{read_marker_note}\n\
                     Ctrl-C stops it, and the same command goes on from there."
                )
            }
            SyncEvent::Finished(report) => {
                self.lock_progress().clear_line();
                self.print_watch_report(report)
            }
        };
    }

    /// Prints one report of `sync watch`; with `--json`, as a single line.
    fn print_watch_report(&self, report: &SyncReport) -> io::Result<()> {
        let started_at = report.started_at.to_post_time();
        if let Some(error) = &report.stop_error {
            writeln!(
                io::stderr(),
                "{started_at} Waiting, because {}.",
                sanitize_text(&format!("{error:#}"))
            )?;
        }
        let job_label = match report.job {
            SyncJob::Backlog => "Older threads",
            SyncJob::BusyFeeds => "Busy boards",
            _ => "Round",
        };
        match self.context.json {
            true => writeln!(io::stdout(), "{}", serde_json::to_string(report)?),
            false if is_stopped_without_progress(report) => Ok(()),
            false => writeln!(io::stdout(), "{started_at} {job_label}: {}", format_report(report)),
        }
    }

    pub(crate) fn print_archive_report(&self, history: ArchiveImportReport) -> Result<()> {
        self.lock_progress().clear_line();
        let (threads, boards) = (history.threads as u64, history.boards as u64);
        let mut lines = vec![format!(
            "The archive has {} on {}{}. {}.",
            format_count(threads, "thread"),
            format_count(boards, "board"),
            (history.first_day.zip(history.last_day))
                .map_or(String::new(), |(first, last)| format!(", {first} to {last}")),
            format_commit_stats(&history.changes)
        )];
        lines.push("It holds only titles; `byr-mcp sync query WORDS` fetches their posts.".into());
        lines.extend(format_skipped_items(&history.skipped));
        self.context.print_report(&history, lines.join("\n"))?;
        match history.skipped.len() {
            0 => Ok(()),
            count => bail!(
                "skipped {} of the archive, and stored the rest",
                format_count(count as u64, "part")
            ),
        }
    }

    /// Fails if the sync stopped early or skipped anything.
    pub(crate) fn print_report(&self, report: SyncReport) -> Result<()> {
        self.lock_progress().clear_line();
        if !is_stopped_without_progress(&report) {
            self.context.print_report(&report, format_report(&report))?;
        }
        match (report.stop_error, &report.skipped[..]) {
            (Some(error), _) => Err(error),
            (None, []) => Ok(()),
            (None, [item]) => bail!("skipped {item}"),
            (None, skipped_items) => {
                bail!(
                    "skipped {} pages or boards; the same command tries them again",
                    skipped_items.len()
                )
            }
        }
    }
}

/// Whether the sync stopped before doing any work, in which case only its error is printed.
fn is_stopped_without_progress(report: &SyncReport) -> bool {
    report.stop_error.is_some()
        && report.boards_read + report.threads_read == 0
        && report.changes == CommitStats::default()
        && report.skipped.is_empty()
}

fn format_commit_stats(stats: &CommitStats) -> String {
    let parts = [(stats.new_threads, "new thread"), (stats.new_posts, "new post")];
    let parts = parts.into_iter().filter(|&(count, _)| count > 0);
    let parts: Vec<_> = parts.map(|(count, noun)| format_count(count, noun)).collect();
    match (parts.is_empty(), stats.updated_threads) {
        (true, 0) => "Nothing was new".to_owned(),
        (true, updated) => format!("Updated {}", format_count(updated, "thread")),
        (false, _) => format!("Stored {}", parts.join(" and ")),
    }
}

fn format_report(report: &SyncReport) -> String {
    let (requests, time) =
        (format_count(report.requests, "request"), format_duration(report.seconds));
    let mut lines = vec![format!("{} ({requests}, {time}).", format_commit_stats(&report.changes))];
    lines.extend(report.threads_left.map(|remaining_count| {
        format!("Still to read: {}.", format_count(remaining_count, "thread"))
    }));
    for (access, label) in [
        (AccessRestriction::NeedsLogin, "Not open to guests"),
        (AccessRestriction::Refused, "Refused by the forum"),
    ] {
        let boards =
            report.unreadable_boards.iter().filter(|(_, board_access)| **board_access == access);
        let boards = format_board_list(boards.map(|(board, _)| board), MAX_LISTED_ITEMS);
        lines.extend(boards.map(|boards| format!("{label}: {boards}.")));
    }
    lines.extend(report.gaps.iter().map(|(board, gap)| {
        format!(
            "{board} has a gap from {} to {}, as its feed overflowed; a sync with a login fills it.",
            gap.from, gap.to
        )
    }));
    lines.extend(report.notes.iter().cloned());
    lines.extend(format_skipped_items(&report.skipped));
    sanitize_text(&lines.join("\n")).into_owned()
}

fn format_skipped_items(skipped_items: &[SkippedItem]) -> impl Iterator<Item = String> {
    let omitted_count = skipped_items
        .len()
        .checked_sub(MAX_LISTED_ITEMS)
        .filter(|&omitted_count| omitted_count > 0);
    let listed =
        skipped_items.iter().take(MAX_LISTED_ITEMS).map(|skipped| format!("Skipped {skipped}"));
    listed.chain(
        omitted_count
            .map(|omitted_count| format!("Skipped {omitted_count} more, which --json lists.")),
    )
}
