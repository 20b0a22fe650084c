//! `saved add`, `list`, `remove` and `check`.

mod alerts;

use std::fmt::{self, Display};

use anyhow::Result;
use argh::{ArgsInfo, FromArgs};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::CommandContext;
use super::format::OutputFormat;
use super::progress::ProgressReporter;
use super::search::write_hits;
use super::style::{self, DIM, TITLE, apply_style, pad_to_width};
use crate::service::admin::sync::{SyncEvent, SyncSession};
use crate::service::{
    FilterArguments, SavedSearchesArguments, SavedSearchesResult, UnreadSearch, format_count,
    format_single_line,
};
pub(crate) use alerts::Alerter;

/// The most hits that one check shows for each search. The rest stay unread.
const MAX_CHECKED_HITS: u32 = 500;

/// Save searches, and see what is new for them.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "saved", help_triggers("--help"))]
#[argh(example = "{command_name} add 实习 后端 实习 --board ParttimeJob\n{command_name} check")]
pub(crate) struct SavedCommand {
    #[argh(subcommand)]
    action: SavedSubcommand,
}

#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand)]
enum SavedSubcommand {
    Add(AddCommand),
    List(ListCommand),
    Remove(RemoveCommand),
    Check(CheckCommand),
}

/// Save a search under a name. What it matches already is not new.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "add", help_triggers("--help"))]
#[argh(example = "{command_name} 实习 后端 实习 -社招 --board ParttimeJob")]
struct AddCommand {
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
    /// another wording, whose matches are added; may be repeated
    #[argh(option, arg_name = "query")]
    alternative: Vec<String>,
    /// only posts that hold every term as typed
    #[argh(switch)]
    exact: bool,
    /// a name of your choice
    #[argh(positional)]
    name: String,
    /// keywords; may be left out with --board
    #[argh(positional)]
    query: Vec<String>,
}

/// List the saved searches.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "list", help_triggers("--help"), example = "{command_name}")]
struct ListCommand {}

/// Remove a saved search.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "remove", help_triggers("--help"), example = "{command_name} 实习")]
struct RemoveCommand {
    /// as in `saved list`
    #[argh(positional)]
    name: String,
}

/// Refresh the boards of the saved searches, and show each new matching thread once.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "check", help_triggers("--help"))]
#[argh(example = "{command_name}\n{command_name} 实习 --peek --format markdown")]
struct CheckCommand {
    /// use only what is stored
    #[argh(switch)]
    no_fetch: bool,
    /// leave the threads unread
    #[argh(switch)]
    peek: bool,
    /// text (the default), json, markdown or csv
    #[argh(option)]
    format: Option<OutputFormat>,
    /// one saved search; all unless given
    #[argh(positional)]
    name: Option<String>,
}

impl SavedCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        match self.action {
            SavedSubcommand::Add(add) => add.run_command(context),
            SavedSubcommand::List(ListCommand {}) => list_searches(context),
            SavedSubcommand::Remove(RemoveCommand { name }) => {
                let removed = context.open_service()?.remove_saved_search(&name)?;
                let text = format!("Removed {}: {}", removed.name, removed.definition);
                context.print_report(&removed, text)
            }
            SavedSubcommand::Check(check) => check.run_command(context),
        }
    }
}

impl AddCommand {
    fn run_command(self, context: &CommandContext) -> Result<()> {
        let service = context.open_service()?;
        let filter = FilterArguments {
            boards: self.board,
            excluded_boards: self.exclude_board,
            start_date: self.start_date,
            end_date: self.end_date,
            exact_only: self.exact,
            since_cursor: None,
        };
        let definition = service.define_search(&self.query.join(" "), self.alternative, filter)?;
        let (saved, notes) = service.add_saved_search(&self.name, definition)?;
        let text = fmt::from_fn(|f| {
            writeln!(f, "Saved {}: {}", saved.name, saved.definition)?;
            style::write_notes(f, &notes)?;
            writeln!(f, "`byr-mcp saved check` shows what is new from now on.")
        });
        let mut value = json!(saved);
        value["notes"] = json!(notes);
        context.print_report(&value, text)
    }
}

fn list_searches(context: &CommandContext) -> Result<()> {
    let searches = context.open_service()?.list_saved_searches()?;
    let name_columns = searches.iter().map(|search| search.name.width()).max().unwrap_or(0);
    let text = fmt::from_fn(|f| {
        if searches.is_empty() {
            writeln!(f, "No search is saved; add one with `byr-mcp saved add NAME QUERY`.")?;
        }
        searches.iter().try_for_each(|search| {
            let name = pad_to_width(&search.name, name_columns);
            writeln!(f, "{}  {}", apply_style(TITLE, name), search.definition)
        })
    });
    context.print_report(&json!({ "searches": searches }), text)
}

impl CheckCommand {
    fn run_command(self, context: &CommandContext) -> Result<()> {
        let (format, service) = (context.resolve_format(self.format)?, context.open_service()?);
        let cancel = context.install_signal_handler()?;
        let mut refresh_notes = Vec::new();
        if !self.no_fetch {
            let progress = parking_lot::Mutex::new(ProgressReporter::default());
            let observer = &|event: SyncEvent| {
                if let SyncEvent::Progress { stage, done, total, unit } = event {
                    progress.lock().update_progress(stage, done, Some(total), unit);
                }
            };
            let session = SyncSession { service: &service, cancel: &cancel, observer };
            refresh_notes = session.refresh_saved_searches(self.name.as_deref())?;
            progress.lock().clear_line();
        }
        let mut print_result = |result: &mut SavedSearchesResult| {
            result.notes.append(&mut refresh_notes);
            format.print_result(result, "New on the BYR forum", format_check_result(result))
        };
        let arguments = SavedSearchesArguments { name: self.name, limit: MAX_CHECKED_HITS };
        match self.peek {
            true => print_result(&mut service.get_saved_searches(&arguments, &cancel)?),
            false => service.check_saved_searches(&arguments, &cancel, print_result),
        }
    }
}

fn format_heading(search: &UnreadSearch) -> String {
    match search.hits.len() {
        0 => format!("{}: nothing new", search.name),
        hit_count => format!("{}: {}", search.name, format_count(hit_count as u64, "new thread")),
    }
}

fn write_search(f: &mut fmt::Formatter, search: &UnreadSearch) -> fmt::Result {
    writeln!(f, "{}", apply_style(TITLE, format_single_line(&format_heading(search), usize::MAX)))?;
    write_hits(f, &search.hits, 1)
}

fn format_check_result(result: &SavedSearchesResult) -> impl Display {
    fmt::from_fn(move |f| {
        result.searches.iter().try_for_each(|search| write_search(f, search))?;
        style::write_notes(f, &result.notes)?;
        writeln!(f, "{}", apply_style(DIM, &result.coverage))
    })
}
