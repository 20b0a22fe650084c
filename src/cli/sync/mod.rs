//! `sync history`, `public`, `query`, `full`, `recent` and `watch`.

mod output;

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use argh::{ArgsInfo, FromArgs};

use super::CommandContext;
use super::saved::Alerter;
use crate::config;
use crate::model::DateRange;
use crate::service::admin::sync::{ArchiveSource, FullSyncOptions, SyncEvent, SyncSession};
pub(super) use output::SyncReporter;

/// Fetch threads into the index. Every sync can be stopped, and goes on where it was.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "sync", help_triggers("--help"), example = "{command_name} history")]
pub(crate) struct SyncCommand {
    #[argh(subcommand)]
    job: SyncSubcommand,
}

#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand)]
enum SyncSubcommand {
    History(HistoryCommand),
    Public(PublicCommand),
    Query(QueryCommand),
    Full(FullCommand),
    Recent(RecentCommand),
    Watch(WatchCommand),
}

/// Store the titles of the top-ten threads of 2018 to 2024. One download; no login.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "history", help_triggers("--help"))]
#[argh(example = "{command_name}\n{command_name} --from byr-topten.tar.gz")]
struct HistoryCommand {
    /// the archive as a .tar.gz, a directory or an address
    #[argh(option, arg_name = "source")]
    from: Option<String>,
}

/// Store the top ten and the newest twenty threads of each public board. No login.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "public", help_triggers("--help"), example = "{command_name}")]
struct PublicCommand {}

/// Fetch every floor of a query's best hits.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "query", help_triggers("--help"))]
#[argh(example = "{command_name} 学六 宿舍\n{command_name} 农行 --board Job --limit 50")]
struct QueryCommand {
    /// as for `search`
    #[argh(positional)]
    query: Vec<String>,
    /// how many threads, up to 100; 20 unless given
    #[argh(option, short = 'n', default = "20", arg_name = "n")]
    limit: u32,
    /// only this board, instead of the predicted ones; may be repeated
    #[argh(option, short = 'b', arg_name = "b")]
    board: Vec<String>,
}

/// List every board that the account can read, then fetch the threads, the most useful first.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "full", help_triggers("--help"))]
#[argh(example = "{command_name} --board Job --since 2024\n{command_name} --catalog-only")]
struct FullCommand {
    /// only list the threads' titles
    #[argh(switch)]
    catalog_only: bool,
    /// only fetch threads that are already listed; needs no login on public boards
    #[argh(switch)]
    content_only: bool,
    /// only this board; may be repeated
    #[argh(option, short = 'b', arg_name = "b")]
    board: Vec<String>,
    /// only threads last active on or after this date
    #[argh(option, arg_name = "date")]
    since: Option<String>,
    /// list this many more pages of each board
    #[argh(option, arg_name = "n", from_str_fn(parse_positive_count))]
    max_pages_per_board: Option<u32>,
    /// fetch this many more threads
    #[argh(option, short = 'n', arg_name = "n", from_str_fn(parse_positive_count))]
    max_threads: Option<u32>,
    /// fetch only this many pages of a thread
    #[argh(option, arg_name = "n", from_str_fn(parse_positive_count))]
    max_pages_per_thread: Option<u32>,
}

fn parse_positive_count(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| "expected a whole number from 1; omit the option for no limit".to_owned())
}

/// Fetch what is new: all posts with a login, and new threads without.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "recent", help_triggers("--help"))]
#[argh(example = "{command_name}\n{command_name} --board Job --board 兼职实习信息")]
struct RecentCommand {
    /// only this board; may be repeated
    #[argh(option, short = 'b', arg_name = "b")]
    board: Vec<String>,
}

/// Fetch what is new at an interval, and older threads in between, until stopped.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "watch", help_triggers("--help"))]
#[argh(example = "{command_name} --interval 1800")]
struct WatchCommand {
    /// seconds from the start of one round to the next; 900 unless given
    #[argh(option, default = "String::from(\"900\")", arg_name = "seconds")]
    interval: String,
    /// print the new threads of saved searches, but send no desktop notification
    #[argh(switch)]
    no_notify: bool,
    /// only this board; may be repeated
    #[argh(option, short = 'b', arg_name = "b")]
    board: Vec<String>,
}

impl SyncCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let service = context.open_service()?;
        let _verifier = service.prepare_sync();
        let cancel = context.install_signal_handler()?;
        let reporter = SyncReporter::new(context);
        let session = SyncSession {
            service: &service,
            cancel: &cancel,
            observer: &|event| reporter.handle_event(event),
        };
        let report = match self.job {
            SyncSubcommand::History(HistoryCommand { from }) => {
                let source =
                    from.map_or_else(ArchiveSource::resolve_default, |from| from.parse())?;
                let on_progress = |progress| reporter.handle_archive_progress(progress);
                let report = service.import_archive(&source, &cancel, on_progress)?;
                return reporter.print_archive_report(report);
            }
            SyncSubcommand::Public(PublicCommand {}) => session.sync_public()?,
            SyncSubcommand::Query(QueryCommand { query, limit, board }) => {
                session.sync_query(query.join(" "), &board, limit)?
            }
            SyncSubcommand::Full(full) => session.sync_full(&full.board, &full.build_options()?)?,
            SyncSubcommand::Recent(RecentCommand { board }) => session.sync_recent(&board)?,
            SyncSubcommand::Watch(watch) => {
                let alerter = Alerter::new(context.json, !watch.no_notify);
                let observer = &|event: SyncEvent| {
                    let is_finished = matches!(event, SyncEvent::Finished(_));
                    reporter.handle_event(event);
                    if is_finished {
                        alerter.check_saved_searches(&service, &cancel);
                    }
                };
                return SyncSession { observer, ..session }
                    .sync_watch(&watch.board, watch.parse_interval()?);
            }
        };
        reporter.print_report(report)
    }
}

impl FullCommand {
    fn build_options(&self) -> Result<FullSyncOptions> {
        ensure!(
            !(self.catalog_only && self.content_only),
            "--catalog-only and --content-only are mutually exclusive; pass one or neither"
        );
        Ok(FullSyncOptions {
            catalog_only: self.catalog_only,
            content_only: self.content_only,
            since: DateRange::parse(self.since.as_deref(), None)?.start,
            max_pages_per_board: self.max_pages_per_board,
            max_threads: self.max_threads.map(|count| count as usize),
            max_pages_per_thread: self.max_pages_per_thread,
        })
    }
}

impl WatchCommand {
    fn parse_interval(&self) -> Result<Duration> {
        let interval = config::parse_seconds(&self.interval).filter(|duration| !duration.is_zero());
        interval.with_context(|| {
            format!(
                "--interval {:?} is not a positive number of seconds; try --interval 900",
                self.interval
            )
        })
    }
}
