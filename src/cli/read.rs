//! `read`, `gather` and `top10`.

use std::fmt::{self, Display};

use anyhow::{Context as _, Result, bail};
use argh::{ArgsInfo, FromArgs};

use super::CommandContext;
use super::format::OutputFormat;
use super::progress::ProgressReporter;
use super::style::{self, DIM, LINK, TITLE, apply_style};
use crate::model::PAGE_SIZE;
use crate::search::{Confidence, MatchKind};
use crate::service::{
    FilterArguments, GatherRequest, GatherResult, NextPageArguments, PostView, ThreadArguments,
    ThreadResult, ThreadView, Top10Arguments, Top10Result, parse_similar_to,
};

/// Default for `--max-chars` and `--max-chars-per-post` without `--json`.
const INTERACTIVE_MAX_CHARS: u32 = 100_000;

/// Read a thread from the forum, or the stored copy if the forum cannot be read.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "read", help_triggers("--help"))]
#[argh(example = "{command_name} https://bbs.byr.cn/article/Job/123")]
#[argh(example = "{command_name} Job 123 --query 户口")]
pub(crate) struct ReadCommand {
    /// the forum's page of ten posts
    #[argh(option)]
    page: Option<u32>,
    /// start at this floor; the opening post is floor 0
    #[argh(option)]
    floor: Option<u32>,
    /// start after this post, and run on across pages
    #[argh(option, arg_name = "id")]
    after_post_id: Option<u64>,
    /// continue inside posts that were cut
    #[argh(option)]
    cursor: Option<String>,
    /// only the posts of the thread's author
    #[argh(switch)]
    only_op: bool,
    /// only the posts that match
    #[argh(option)]
    query: Option<String>,
    /// the size of the whole reply: 100,000, or 8,000 with --json
    #[argh(option, arg_name = "n")]
    max_chars: Option<u32>,
    /// where to cut a post: nowhere, or at 2,000 with --json
    #[argh(option, arg_name = "n")]
    max_chars_per_post: Option<u32>,
    /// a thread's link, or its board and its id, as Job/123 or Job 123
    #[argh(positional, arg_name = "url | board id")]
    thread: Vec<String>,
}

impl ReadCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let mut arguments = ThreadArguments::default();
        if !context.json {
            (arguments.max_chars, arguments.max_chars_per_post) =
                (INTERACTIVE_MAX_CHARS, INTERACTIVE_MAX_CHARS);
        }
        match &self.thread[..] {
            [url] => arguments.url = Some(url.clone()),
            [board, id] => {
                let id = id.parse().ok().with_context(|| {
                    format!("{id:?} is not a thread id; pass the number at the end of the URL")
                })?;
                (arguments.board, arguments.thread_id) = (Some(board.clone()), Some(id));
            }
            _ => bail!("expected a thread URL, or a board and a thread id; see --help"),
        }
        if self.page.is_some() && self.floor.is_some() {
            bail!("--page and --floor are mutually exclusive; pass one of them");
        }
        let arguments = ThreadArguments {
            page: self.page.unwrap_or(1),
            // Unlike the MCP default of 1, an explicit `--page 1` overrides the URL's page.
            floor: self.floor.or((self.page == Some(1)).then_some(0)),
            after_post_id: self.after_post_id,
            cursor: self.cursor,
            only_op: self.only_op,
            query: self.query,
            max_chars: self.max_chars.unwrap_or(arguments.max_chars),
            max_chars_per_post: self.max_chars_per_post.unwrap_or(arguments.max_chars_per_post),
            ..arguments
        };
        let (service, cancel) = (context.open_service()?, context.install_signal_handler()?);
        let result = service.get_thread(
            &arguments,
            &cancel,
            &mut create_progress_callback("Reading", "pages"),
        )?;
        context.print_report(&result, format_thread(&result))
    }
}

/// Search, read the best threads, and print their most useful posts.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "gather", help_triggers("--help"))]
#[argh(example = "{command_name} 学六宿舍怎么样")]
#[argh(example = "{command_name} 北京 户口 --board Job --start-date 2024 --no-fetch")]
pub(crate) struct GatherCommand {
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
    /// only threads with a post that holds every term as typed
    #[argh(switch)]
    exact: bool,
    /// how many threads: 8 unless given, and up to 20
    #[argh(option, short = 'n', arg_name = "n")]
    max_threads: Option<u32>,
    /// the size of the whole reply: 8,000 unless given
    #[argh(option, arg_name = "n")]
    max_chars: Option<u32>,
    /// only what is new since the search that gave this index_cursor
    #[argh(option)]
    since_cursor: Option<String>,
    /// text (the default), json, markdown or csv
    #[argh(option)]
    format: Option<OutputFormat>,
    /// use only what is stored
    #[argh(switch)]
    no_fetch: bool,
    /// another wording to search too; up to 5
    #[argh(option, arg_name = "query")]
    alternative: Vec<String>,
    /// find threads on the subject of this stored one
    #[argh(option, arg_name = "url")]
    similar_to: Option<String>,
    /// keywords, or a whole question
    #[argh(positional)]
    query: Vec<String>,
}

impl GatherCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let (service, cancel) = (context.open_service()?, context.install_signal_handler()?);
        let format = context.resolve_format(self.format)?;
        let filter = service.resolve_filter(&FilterArguments {
            boards: self.board,
            excluded_boards: self.exclude_board,
            start_date: self.start_date,
            end_date: self.end_date,
            exact_only: self.exact,
            since_cursor: self.since_cursor,
        })?;
        let defaults = GatherRequest::default();
        let request = GatherRequest {
            query: self.query.join(" "),
            alternatives: self.alternative,
            similar_to: parse_similar_to(self.similar_to.as_deref())?,
            filter,
            max_threads: self.max_threads.unwrap_or(defaults.max_threads),
            max_chars: self.max_chars.unwrap_or(defaults.max_chars),
            fetch: !self.no_fetch,
        };
        let mut result = service.gather_posts(
            &request,
            &cancel,
            &mut create_progress_callback("Reading", "requests"),
        )?;
        if format == OutputFormat::Text && context.is_terminal_output() {
            result.coverage = service.summarize_coverage(&result.filter)? + &result.live_coverage;
        }
        let title = format!("BYR forum posts: {}", request.to_search_request(0).describe());
        format.print_result(&result, &title, format_gather_result(&result))
    }
}

/// Show today's top ten, or the leading threads of past days.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "top10", help_triggers("--help"))]
#[argh(example = "{command_name}\n{command_name} --start-date 2023-06 --end-date 2023-06")]
pub(crate) struct Top10Command {
    /// the first day, also --since: 2024, 2024-03, 2024-03-05, 7d, 2w, 3m, 1y or today
    #[argh(option)]
    start_date: Option<String>,
    /// the last day, also --until
    #[argh(option)]
    end_date: Option<String>,
    /// how many threads: 10 unless given, and up to 100
    #[argh(option, short = 'n')]
    limit: Option<u32>,
    /// text (the default), json, markdown or csv
    #[argh(option)]
    format: Option<OutputFormat>,
}

impl Top10Command {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let (Top10Command { start_date, end_date, limit, format }, defaults) =
            (self, Top10Arguments::default());
        let format = context.resolve_format(format)?;
        let limit = limit.unwrap_or(defaults.limit);
        let arguments = Top10Arguments { start_date, end_date, limit, ..defaults };
        let result =
            context.open_service()?.get_top10(&arguments, &context.install_signal_handler()?)?;
        format.print_result(&result, "BYR forum top ten", format_top10(&result))
    }
}

fn create_progress_callback(stage: &'static str, unit: &'static str) -> impl FnMut(u32, u32) {
    let mut progress = ProgressReporter::default();
    move |completed, total| {
        progress.update_progress(stage, completed.into(), Some(total.into()), unit)
    }
}

fn write_heading(
    f: &mut fmt::Formatter,
    thread: &ThreadView,
    extra_label: Option<String>,
) -> fmt::Result {
    let labels: Vec<_> =
        style::format_thread_labels(thread).into_iter().chain(extra_label).collect();
    writeln!(f, "{}\n{}", apply_style(TITLE, &thread.title), apply_style(DIM, labels.join(" · ")))?;
    writeln!(f, "{}\n", apply_style(LINK, &thread.url))
}

/// Indents the post text, so that it cannot be mistaken for program output.
fn write_post(f: &mut fmt::Formatter, post: &PostView, post_url: Option<&str>) -> fmt::Result {
    let time = post
        .posted_at
        .map(|posted_at| posted_at.to_string().replace('T', " ").replace("+08:00", ""));
    let truncation_label = post.truncated.then(|| "cut".to_owned());
    let labels = [Some(format!("#{}", post.floor)), post.author.clone(), time, truncation_label];
    let labels: Vec<_> = labels.into_iter().flatten().chain(post_url.map(str::to_owned)).collect();
    writeln!(f, "{}", apply_style(DIM, labels.join(" · ")))?;
    post.text.lines().try_for_each(|line| writeln!(f, "{}", format!("  {line}").trim_end()))?;
    post.attachments
        .iter()
        .try_for_each(|attachment_url| writeln!(f, "  {}", apply_style(LINK, attachment_url)))?;
    writeln!(f)
}

fn format_thread(result: &ThreadResult) -> impl Display {
    fmt::from_fn(move |f| {
        let page = format!("page {} of {}", result.page, result.total_pages);
        write_heading(f, &result.thread, Some(page))?;
        result.posts.iter().try_for_each(|post| write_post(f, post, None))?;
        style::write_notes(f, &result.notes)?;
        let has_filters = |next: &NextPageArguments| next.only_op || next.query.is_some();
        match &result.next {
            Some(NextPageArguments { cursor: Some(cursor), .. }) => {
                writeln!(f, "More: --cursor {cursor}")
            }
            Some(next @ NextPageArguments { after_post_id: Some(id), .. }) => {
                let is_page_boundary = result
                    .posts
                    .last()
                    .is_some_and(|last_post| last_post.floor + 1 == result.page * PAGE_SIZE);
                match is_page_boundary && !has_filters(next) {
                    true => writeln!(f, "More: --page {}", result.page + 1),
                    false => writeln!(f, "More: --after-post-id {id}"),
                }
            }
            _ => Ok(()),
        }
    })
}

fn format_gather_result(result: &GatherResult) -> impl Display {
    fmt::from_fn(move |f| {
        let first_low =
            result.threads.iter().position(|thread| thread.confidence == Confidence::Low);
        for (index, gathered_thread) in result.threads.iter().enumerate() {
            if first_low == Some(index) {
                style::write_low_confidence_heading(f)?;
            }
            let partial_label =
                (gathered_thread.kind == MatchKind::Partial).then(|| "partial match".to_owned());
            write_heading(f, &gathered_thread.thread, partial_label)?;
            for post in &gathered_thread.posts {
                write_post(f, post, (post.floor > 0).then_some(&post.url))?;
            }
        }
        if result.threads.is_empty() {
            writeln!(f, "No hits.")?;
        }
        style::write_notes(f, &result.notes)?;
        writeln!(f, "{}", apply_style(DIM, &result.coverage))
    })
}

fn format_top10(result: &Top10Result) -> impl Display {
    fmt::from_fn(move |f| {
        for entry in &result.entries {
            writeln!(f, "{:2}. {}", entry.rank, apply_style(TITLE, &entry.thread.title))?;
            writeln!(
                f,
                "    {}",
                apply_style(DIM, style::format_thread_labels(&entry.thread).join(" · "))
            )?;
            entry.preview.iter().try_for_each(|preview| writeln!(f, "    {preview}"))?;
            writeln!(f, "    {}\n", apply_style(LINK, &entry.thread.url))?;
        }
        if result.entries.is_empty() {
            writeln!(f, "No entries.")?;
        }
        style::write_notes(f, &result.notes)
    })
}
