//! `status` and `boards`.

use std::fmt::{self, Display};

use anyhow::Result;
use argh::{ArgsInfo, FromArgs};

use super::CommandContext;
use super::style::{self, DIM, TITLE, apply_style, pad_to_width};
use crate::model::AccessRestriction;
use crate::service::{self, BoardView, ListBoardsArguments, format_count};
use crate::text::sanitize_text;

const HISTOGRAM_COLUMNS: u64 = 40;
const MAX_STATUS_BOARDS: usize = 15;

/// Show what the index covers, by year and by board, and how fresh it is.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "status", help_triggers("--help"), example = "{command_name} --json")]
pub(crate) struct StatusCommand {}

/// List the boards, and what the index holds of each.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "boards", help_triggers("--help"), example = "{command_name} 招聘")]
pub(crate) struct BoardsCommand {
    /// part of a name, a Chinese title or a section, or a subject such as 保研
    #[argh(positional)]
    text: Vec<String>,
}

impl StatusCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let service = context.open_service()?;
        let status = service.get_status()?;
        let mut boards = service.list_boards(&ListBoardsArguments::default())?.boards;
        boards.retain(|board| board.threads > 0 || board.access.is_some());
        context.print_report(&status, format_status(&status, &boards))
    }
}

impl BoardsCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let result = context
            .open_service()?
            .list_boards(&ListBoardsArguments { query: self.text.join(" ") })?;
        let text = fmt::from_fn(|f| {
            write_boards(f, &result.boards)?;
            style::write_notes(f, &result.notes)
        });
        context.print_report(&result, text)
    }
}

fn format_status(status: &service::IndexStatus, boards: &[BoardView]) -> impl Display {
    fmt::from_fn(move |f| {
        writeln!(f, "Data directory: {}", sanitize_text(&status.database))?;
        let (threads, posts) =
            (format_count(status.threads, "thread"), format_count(status.posts, "post"));
        writeln!(f, "{threads} and {posts} on {}", format_count(status.boards, "board"))?;
        match status.recent_sync_at {
            Some(timestamp) => writeln!(f, "Last round of `sync recent`: {timestamp}\n")?,
            None => writeln!(f, "Last round of `sync recent`: never\n")?,
        }
        if let Some(&max_threads) = status.threads_by_year.values().max() {
            writeln!(f, "{}", apply_style(TITLE, "Threads by year"))?;
            for (year, &threads) in &status.threads_by_year {
                let bar = "█".repeat((threads * HISTOGRAM_COLUMNS).div_ceil(max_threads) as usize);
                writeln!(f, "{year} {bar} {threads}")?;
            }
            writeln!(f)?;
        }
        if !boards.is_empty() {
            let (listed_boards, omitted_boards) =
                boards.split_at(MAX_STATUS_BOARDS.min(boards.len()));
            write_boards(f, listed_boards)?;
            if !omitted_boards.is_empty() {
                writeln!(
                    f,
                    "`byr-mcp boards` lists {}.",
                    format_count(omitted_boards.len() as u64, "more board")
                )?;
            }
            writeln!(f)?;
        }
        style::write_notes(f, &status.notes)?;
        writeln!(f, "{}", status.coverage)
    })
}

fn write_boards(f: &mut fmt::Formatter, boards: &[BoardView]) -> fmt::Result {
    if !boards.is_empty() {
        let heading = format!(
            "{:17} {:>8} {:>9} {:>8} {:>8}  Title",
            "Board", "Threads", "With body", "Complete", "Posts"
        );
        writeln!(f, "{}", apply_style(TITLE, heading))?;
    }
    for board in boards {
        let BoardView {
            name,
            threads,
            threads_with_body: body_count,
            complete_threads: complete_count,
            posts,
            ..
        } = board;
        let status_labels = [
            board.catalogued_at.map(|timestamp| format!("catalogued {}", timestamp.day())),
            board.checked_at.map(|timestamp| format!("checked {}", timestamp.day())),
            (board.replies_checked_at != board.checked_at).then(|| {
                match board.replies_checked_at {
                    Some(checked_at) => format!("replies checked {}", checked_at.day()),
                    None => "replies not checked".to_owned(),
                }
            }),
            (!board.gaps.is_empty()).then(|| format_count(board.gaps.len() as u64, "gap")),
            board.access.map(|access| match access {
                AccessRestriction::NeedsLogin => "needs a login".to_owned(),
                AccessRestriction::Refused => "refused".to_owned(),
            }),
        ];
        let status_labels: Vec<_> = status_labels.into_iter().flatten().collect();
        write!(f, "{name:17} {threads:8} {body_count:9} {complete_count:8} {posts:8}  ")?;
        match status_labels.is_empty() {
            true => writeln!(f, "{}", board.title)?,
            false => writeln!(
                f,
                "{} {}",
                pad_to_width(&board.title, 18),
                apply_style(DIM, status_labels.join(", "))
            )?,
        }
    }
    Ok(())
}
