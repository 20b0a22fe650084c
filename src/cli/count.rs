//! `byr-mcp count`, with its bar chart.

use std::fmt::{self, Display};

use anyhow::Result;
use argh::{ArgsInfo, FromArgs};
use unicode_width::UnicodeWidthStr;

use super::CommandContext;
use super::format::OutputFormat;
use super::style::{self, DIM, LINK, TITLE, apply_style, pad_to_width};
use crate::service::{
    CountGroup, CountRequest, CountResult, FilterArguments, GroupBy, SearchRequest, format_number,
    format_single_line,
};
use crate::util::cancellation::CancellationToken;

/// The chart fits an 80-column terminal.
const CHART_COLUMNS: usize = 79;
const MAX_KEY_CHARS: usize = 18;
const NUMBER_COLUMNS: usize = 9;

/// Count the threads that match, in total or by year, month, board or term.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "count", help_triggers("--help"))]
#[argh(example = "{command_name} 考公 --group-by year")]
#[argh(
    example = "{command_name} --term 用人单位 --board JobInfo --start-date 2025 --end-date 2025"
)]
pub(crate) struct CountCommand {
    /// year, month, board or term
    #[argh(option, from_str_fn(parse_group_by))]
    group_by: Option<GroupBy>,
    /// a term to compare, or a vocabulary group such as 用人单位; may be repeated
    #[argh(option)]
    term: Vec<String>,
    /// a board's name or Chinese title; may be repeated
    #[argh(option, short = 'b')]
    board: Vec<String>,
    /// a board to leave out; may be repeated
    #[argh(option, arg_name = "board")]
    exclude_board: Vec<String>,
    /// the first day, also --since: 2024, 2024-03, 2024-03-05, 7d, 2w, 3m, 1y or today
    #[argh(option)]
    start_date: Option<String>,
    /// the last day, also --until
    #[argh(option)]
    end_date: Option<String>,
    /// only what is new since the search that gave this index_cursor
    #[argh(option)]
    since_cursor: Option<String>,
    /// another wording, whose matches are added; may be repeated
    #[argh(option, arg_name = "query")]
    alternative: Vec<String>,
    /// only posts that hold every term as typed
    #[argh(switch)]
    exact: bool,
    /// how many groups: unless given, 15 members of a vocabulary group, and all others
    #[argh(option, short = 'n')]
    limit: Option<u32>,
    /// text (the default), json, markdown or csv
    #[argh(option)]
    format: Option<OutputFormat>,
    /// keywords; leave them out to count all threads
    #[argh(positional)]
    query: Vec<String>,
}

fn parse_group_by(name: &str) -> Result<GroupBy, String> {
    let parsed = serde_json::from_value(name.to_ascii_lowercase().into());
    parsed.map_err(|_| "choose year, month, board or term".to_owned())
}

impl CountCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let (format, service) = (context.resolve_format(self.format)?, context.open_service()?);
        let filter = service.resolve_filter(&FilterArguments {
            boards: self.board,
            excluded_boards: self.exclude_board,
            start_date: self.start_date,
            end_date: self.end_date,
            exact_only: self.exact,
            since_cursor: self.since_cursor,
        })?;
        let request = CountRequest {
            search: SearchRequest {
                query: self.query.join(" "),
                alternatives: self.alternative,
                filter,
                ..Default::default()
            },
            group_by: self.group_by,
            terms: self.term,
            limit: self.limit,
        };
        let mut result = service.count_posts(&request, &CancellationToken::default())?;
        if format == OutputFormat::Text && context.is_terminal_output() {
            result.coverage = service.summarize_coverage(&result.filter)?;
        }
        let title = format!("BYR forum count: {}", request.search.describe());
        format.print_result(&result, &title, format_count_result(&result))
    }
}

fn format_count_result(result: &CountResult) -> impl Display {
    fmt::from_fn(move |f| {
        writeln!(f, "{}\n", apply_style(TITLE, result.counts))?;
        if !result.groups.is_empty() {
            write_chart(f, &result.groups)?;
        }
        style::write_notes(f, &result.notes)?;
        writeln!(f, "{}", apply_style(DIM, &result.coverage))
    })
}

fn write_chart(f: &mut fmt::Formatter, groups: &[CountGroup]) -> fmt::Result {
    let keys: Vec<_> = groups.iter().map(|it| format_single_line(&it.key, MAX_KEY_CHARS)).collect();
    let key_columns = keys.iter().map(|key| key.width()).max().unwrap_or(0);
    let bar_columns = CHART_COLUMNS - key_columns - 3 * (NUMBER_COLUMNS + 1) - 2;
    let max_threads = groups.iter().map(|group| group.counts.threads).max().unwrap_or(0);
    let format_row = |key: &str, cells: [String; 3]| {
        let cells = cells.map(|cell| format!(" {cell:>NUMBER_COLUMNS$}"));
        pad_to_width(key, key_columns) + &cells.concat()
    };
    let header = format_row("", ["threads", "distinct", "indexed"].map(String::from));
    writeln!(f, "{}", apply_style(DIM, header))?;
    for (key, CountGroup { counts, indexed_threads, .. }) in keys.iter().zip(groups) {
        let numbers = [counts.threads, counts.distinct_threads, *indexed_threads];
        let bar = format_bar(counts.threads, max_threads, bar_columns);
        write!(f, "{}", format_row(key, numbers.map(format_number)))?;
        match bar.is_empty() {
            true => writeln!(f)?,
            false => writeln!(f, "  {}", apply_style(LINK, bar))?,
        }
    }
    writeln!(f)
}

/// Scales `value` so that `max_value` fills `columns`. A nonzero value is always visible.
fn format_bar(value: u64, max_value: u64, columns: usize) -> String {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighth_count = (value * columns as u64 * 8).div_ceil(max_value.max(1)) as usize;
    "█".repeat(eighth_count / 8) + EIGHTHS[eighth_count % 8]
}
