//! `byr-mcp search`, which is also the non-interactive output of `byr-search`.

use std::fmt::{self, Display};

use anyhow::Result;
use argh::{ArgsInfo, FromArgs};

use super::CommandContext;
use super::format::OutputFormat;
use super::style::{self, DIM, HIGHLIGHT, LINK, TITLE, apply_style};
use crate::search::{Confidence, MatchKind, Sort};
use crate::service::{
    FilterArguments, HitView, SearchRequest, SearchResult, Service, parse_similar_to,
};
use crate::text::sanitize_text;

/// Search the index. Operators: "an exact run", -without, a OR b, title:term, board:Job, is:op.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "search", help_triggers("--help"))]
#[argh(example = "{command_name} 学六宿舍怎么样")]
#[argh(example = "{command_name} 实习 -社招 --board JobInfo --start-date 2025 --sort newest")]
#[argh(note = "--database DIR names the data directory, and --json prints the result as JSON.")]
pub(crate) struct SearchCommand {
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
    /// relevance (the default), newest, oldest or replies
    #[argh(option, default = "Sort::Relevance", from_str_fn(parse_sort))]
    sort: Sort,
    /// only posts that hold every term as typed
    #[argh(switch)]
    exact: bool,
    /// how many threads: 10 unless given, and up to 100
    #[argh(option, short = 'n')]
    limit: Option<u32>,
    /// how many threads to skip
    #[argh(option, default = "0")]
    offset: u32,
    /// only what is new since the search that gave this index_cursor
    #[argh(option)]
    since_cursor: Option<String>,
    /// text (the default), json, markdown or csv
    #[argh(option)]
    pub format: Option<OutputFormat>,
    /// search a few dozen made-up threads, with no set-up
    #[argh(switch)]
    demo: bool,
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

fn parse_sort(name: &str) -> Result<Sort, String> {
    let parsed = serde_json::from_value(name.to_ascii_lowercase().into());
    parsed.map_err(|_| "choose relevance, newest, oldest or replies".to_owned())
}

impl SearchCommand {
    pub(crate) fn open_service(&self, context: &CommandContext) -> Result<Service> {
        if self.demo {
            Service::new_demo(context.resolve_settings()?)
        } else {
            context.open_service()
        }
    }

    pub(crate) fn into_request(self, service: &Service) -> Result<SearchRequest> {
        let filter = service.resolve_filter(&FilterArguments {
            boards: self.board,
            excluded_boards: self.exclude_board,
            start_date: self.start_date,
            end_date: self.end_date,
            exact_only: self.exact,
            since_cursor: self.since_cursor,
        })?;
        Ok(SearchRequest {
            query: self.query.join(" "),
            alternatives: self.alternative,
            similar_to: parse_similar_to(self.similar_to.as_deref())?,
            filter,
            sort: self.sort,
            offset: self.offset,
            limit: self.limit.unwrap_or(SearchRequest::default().limit),
        })
    }

    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let format = context.resolve_format(self.format)?;
        // A signal cancels the search instead of ending the process, so the demo is cleaned up.
        let cancel =
            self.demo.then(|| context.install_signal_handler()).transpose()?.unwrap_or_default();
        let service = self.open_service(context)?;
        let request = self.into_request(&service)?;
        let mut result = service.search(&request, &cancel)?;
        if format == OutputFormat::Text && context.is_terminal_output() {
            result.coverage = service.summarize_coverage(&result.filter)?;
        }
        drop(service);
        cancel.check_cancelled()?;
        let title = format!("BYR forum search: {}", request.describe());
        format.print_result(&result, &title, format_search_result(&result, request.offset))
    }
}

fn format_search_result(result: &SearchResult, offset: u32) -> impl Display {
    fmt::from_fn(move |f| {
        write_hits(f, &result.hits, u64::from(offset) + 1)?;
        if result.hits.is_empty() {
            writeln!(f, "No hits.")?;
        }
        result
            .next_offset
            .iter()
            .try_for_each(|next_offset| writeln!(f, "More: --offset {next_offset}"))?;
        style::write_notes(f, &result.notes)?;
        writeln!(f, "{}", apply_style(DIM, &result.coverage))
    })
}

pub(crate) fn write_hits(f: &mut fmt::Formatter, hits: &[HitView], first_rank: u64) -> fmt::Result {
    let has_color =
        anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
    let (high_hits, low_hits): (Vec<_>, Vec<_>) =
        (first_rank..).zip(hits).partition(|(_, hit)| hit.confidence == Confidence::High);
    high_hits.iter().try_for_each(|&(rank, hit)| write_hit(f, rank, hit, has_color))?;
    if !low_hits.is_empty() {
        style::write_low_confidence_heading(f)?;
    }
    low_hits.iter().try_for_each(|&(rank, hit)| write_hit(f, rank, hit, has_color))
}

fn write_hit(f: &mut fmt::Formatter, rank: u64, hit: &HitView, has_color: bool) -> fmt::Result {
    let snippet = fmt::from_fn(|f| {
        hit.snippet.split_at_highlights().try_for_each(|(text, is_highlighted)| {
            match (is_highlighted, has_color) {
                (true, true) => write!(f, "{}", apply_style(HIGHLIGHT, text)),
                (true, false) => write!(f, "**{text}**"),
                (false, _) => f.write_str(text),
            }
        })
    });
    let mut labels = style::format_thread_labels(&hit.thread);
    labels.extend(hit.floor.filter(|&floor| floor > 0).map(|floor| format!("floor {floor}")));
    match hit.kind {
        MatchKind::Exact => {}
        MatchKind::Equivalent => labels.push("by a related word".to_owned()),
        MatchKind::Partial => labels.push("partial match".to_owned()),
    }
    labels.extend(hit.matched_query.iter().map(|query| format!("found by {query}")));
    if !hit.missing.is_empty() {
        labels.push(format!("lacks {}", hit.missing.join(" ")));
    }
    let is_title_snippet = hit.snippet.text == hit.thread.title;
    match is_title_snippet {
        true => writeln!(f, "{rank:2}. {snippet}")?,
        false => writeln!(f, "{rank:2}. {}", apply_style(TITLE, &hit.thread.title))?,
    }
    writeln!(f, "    {}", apply_style(DIM, sanitize_text(&labels.join(" · "))))?;
    if !is_title_snippet && !hit.snippet.text.is_empty() {
        writeln!(f, "    {snippet}")?;
    }
    writeln!(f, "    {}", apply_style(LINK, &hit.thread.url))?;
    hit.also_at
        .iter()
        .try_for_each(|url| writeln!(f, "    {}", apply_style(DIM, format!("also at {url}"))))?;
    writeln!(f)
}
