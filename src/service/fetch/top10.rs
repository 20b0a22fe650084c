//! `get_top10`: today's ten threads from the forum, or those of past days from the index.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::context::{self, ResultSource};
use crate::index::format::record::ThreadRecord;
use crate::index::{DocAddress, Snapshot};
use crate::model::{DateRange, Day, Post, ThreadUpdate, Top10Entry};
use crate::service::Service;
use crate::service::views::{ThreadView, UNTRUSTED_TEXT_NOTICE, format_count, format_single_line};
use crate::text::extract_own_text;
use crate::util::cancellation::CancellationToken;

const MAX_ENTRIES: u32 = 100;
const MAX_PREVIEW_CHARS: u32 = 2000;
const MAX_LISTED_GAPS: usize = 12;
const BACKFILL_HINT: &str =
    "`byr-mcp sync history` adds 2018 to 2024; later days are kept when they are read";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Top10Arguments {
    #[schemars(range(min = 1, max = MAX_ENTRIES))]
    pub limit: u32,
    /// Of each opening post.
    #[schemars(range(max = MAX_PREVIEW_CHARS))]
    pub preview_chars: u32,
    /// For past days. Inclusive: 2024, 2024-03, 2024-03-05, today, or 7d, 2w, 3m, 1y ago.
    pub start_date: Option<String>,
    /// For one day, give it as both dates.
    pub end_date: Option<String>,
}

impl Default for Top10Arguments {
    fn default() -> Top10Arguments {
        Top10Arguments { limit: 10, preview_chars: 200, start_date: None, end_date: None }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Top10Result {
    pub notice: &'static str,
    pub source: ResultSource,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub entries: Vec<EntryView>,
}

/// A thread whose `top10_date` and `top10_count` are those of the days asked about.
#[derive(Debug, Serialize, JsonSchema)]
pub struct EntryView {
    /// Its place that day or, over several days, by its busiest one.
    pub rank: u32,
    #[serde(flatten)]
    pub thread: ThreadView,
    /// The start of the opening post, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
}

impl Top10Arguments {
    /// Whether the call reads only the index. Invalid dates are rejected without a request.
    pub fn is_local(&self) -> bool {
        let dates = DateRange::parse(self.start_date.as_deref(), self.end_date.as_deref());
        dates.ok().is_none_or(|dates| is_historical(&dates, Day::today()))
    }
}

fn is_historical(dates: &DateRange, today: Day) -> bool {
    !dates.is_unbounded() && dates.start != Some(today)
}

impl Service {
    pub fn get_top10(
        &self,
        arguments: &Top10Arguments,
        cancel: &CancellationToken,
    ) -> Result<Top10Result> {
        ensure!(
            (1..=MAX_ENTRIES).contains(&arguments.limit),
            "the limit must be from 1 to {MAX_ENTRIES}, but is {}",
            arguments.limit
        );
        let dates =
            DateRange::parse(arguments.start_date.as_deref(), arguments.end_date.as_deref())?;
        let today = Day::today();
        ensure!(
            dates.start.is_none_or(|start| start <= today),
            "the start date is in the future; in Beijing it is {today}"
        );
        let (snapshot, mut notes) = (self.store.load_snapshot()?, Vec::new());
        let build_result = |entries, source, notes| Top10Result {
            notice: UNTRUSTED_TEXT_NOTICE,
            source,
            notes,
            entries,
        };
        if is_historical(&dates, today) {
            let last = dates.end.map_or(today, |end| end.min(today));
            let stored_entries = snapshot
                .list_top10_entries(dates.start.unwrap_or(Day::from_unix_seconds(0)), last)?;
            let days: BTreeSet<Day> = stored_entries.iter().map(|&(day, _)| day).collect();
            let first = dates.start.or(days.first().copied()).unwrap_or(last);
            notes.push("The forum shows only today's list, so this is from the index.".to_owned());
            notes.extend(describe_missing_days(&days, first, last));
            let entries = rank_stored_threads(&snapshot, stored_entries, (first, last), arguments)?;
            return Ok(build_result(entries, ResultSource::Local, notes));
        }
        let fetch_result =
            self.with_fetch_context(cancel, self.fetch_timeout, &mut notes, |fetch_context, _| {
                let threads = fetch_context
                    .send_request(|forum, context| forum.fetch_top_ten(context))?
                    .threads;
                fetch_context.batch.updates.clone_from(&threads);
                Ok::<_, context::FetchError>(threads)
            })?;
        match fetch_result {
            Ok(threads) => {
                let ranked = threads.into_iter().zip(1..=arguments.limit);
                let entries = ranked
                    .map(|(update, rank)| build_today_entry(&snapshot, update, rank, arguments));
                Ok(build_result(entries.collect::<Result<_>>()?, ResultSource::Forum, notes))
            }
            Err(reason) => {
                let latest =
                    find_latest_stored_day(&snapshot, today)?.filter(|&day| dates.contains(day));
                let Some(day) = latest else { return Err(reason.into()) };
                notes.push(format!("This is the list stored for {day}, because {reason}."));
                let entries = rank_stored_threads(
                    &snapshot,
                    snapshot.list_top10_entries(day, day)?,
                    (day, day),
                    arguments,
                )?;
                Ok(build_result(entries, ResultSource::Local, notes))
            }
        }
    }
}

fn build_today_entry(
    snapshot: &Snapshot,
    update: ThreadUpdate,
    rank: u32,
    arguments: &Top10Arguments,
) -> Result<EntryView> {
    let today = update.thread.metadata.top10.last().copied();
    let thread = context::load_merged_thread(snapshot, update)?;
    let (top10_date, top10_count) =
        (today.map(|entry| entry.day), today.and_then(|entry| entry.count));
    let preview = thread
        .live_posts()
        .next()
        .and_then(|post| build_preview(post, thread.metadata.key.id, arguments));
    let thread = ThreadView { top10_date, top10_count, ..ThreadView::from_thread(&thread) };
    Ok(EntryView { rank, thread, preview })
}

fn build_preview(first_post: &Post, thread_id: u64, arguments: &Top10Arguments) -> Option<String> {
    let unquoted_text = extract_own_text(&first_post.body);
    let words: Vec<_> = unquoted_text.split_whitespace().collect();
    let text = format_single_line(
        &words.join(" "),
        arguments.preview_chars.min(MAX_PREVIEW_CHARS) as usize,
    );
    (first_post.id == thread_id && !text.is_empty()).then_some(text)
}

/// Searches backwards in growing windows, so that a recent day is found without a full scan.
fn find_latest_stored_day(snapshot: &Snapshot, today: Day) -> Result<Option<Day>> {
    for lookback_days in [0, 32, 1024, today.days_since(Day::from_unix_seconds(0))] {
        let stored_entries = snapshot.list_top10_entries(today.add_days(-lookback_days), today)?;
        if let Some(&(day, _)) = stored_entries.iter().max() {
            return Ok(Some(day));
        }
    }
    Ok(None)
}

/// A thread's top-ten entries, aggregated over a date range.
struct Top10Aggregate {
    address: DocAddress,
    thread_record: ThreadRecord,
    first_day: Day,
    day_count: usize,
    best_rank: u32,
    best_count: Option<u32>,
}

fn rank_stored_threads(
    snapshot: &Snapshot,
    stored_entries: Vec<(Day, DocAddress)>,
    (first, last): (Day, Day),
    arguments: &Top10Arguments,
) -> Result<Vec<EntryView>> {
    let mut aggregates = Vec::new();
    for address in stored_entries.into_iter().map(|(_, address)| address).collect::<BTreeSet<_>>() {
        let thread_record = snapshot.read_thread_record_at(address)?;
        let is_in_range = |entry: &&Top10Entry| (first..=last).contains(&entry.day);
        let entries = thread_record.metadata.top10.iter().filter(is_in_range);
        let (Some(earliest), Some(best_rank)) =
            (entries.clone().next(), entries.clone().map(|entry| entry.rank).min())
        else {
            continue;
        };
        let (first_day, best_count) =
            (earliest.day, entries.clone().filter_map(|entry| entry.count).max());
        let day_count = entries.count();
        aggregates.push(Top10Aggregate {
            address,
            thread_record,
            first_day,
            day_count,
            best_rank,
            best_count,
        });
    }
    let sort_key = |aggregate: &Top10Aggregate| {
        let multi_day_key =
            (first != last).then_some(Reverse((aggregate.best_count, aggregate.day_count)));
        (multi_day_key, aggregate.best_rank, Reverse(aggregate.best_count), aggregate.first_day)
    };
    aggregates.sort_unstable_by(|a, b| {
        sort_key(a)
            .cmp(&sort_key(b))
            .then_with(|| a.thread_record.metadata.key.cmp(&b.thread_record.metadata.key))
    });
    let build_entry = |(aggregate, position): (Top10Aggregate, u32)| {
        let Top10Aggregate { address, thread_record, first_day, best_rank, best_count, .. } =
            aggregate;
        let segment = &snapshot.segments[address.segment_ord];
        let first_post = (thread_record.post_count > 0)
            .then(|| segment.read_post(address.doc_id + 1))
            .transpose()?;
        let (top10_date, top10_count) = (Some(first_day), best_count);
        Ok(EntryView {
            rank: if first == last { best_rank } else { position },
            thread: ThreadView {
                top10_date,
                top10_count,
                ..ThreadView::from_record(&thread_record)
            },
            preview: first_post
                .and_then(|post| build_preview(&post, thread_record.metadata.key.id, arguments)),
        })
    };
    aggregates.into_iter().zip(1..=arguments.limit).map(build_entry).collect()
}

/// Returns a note that lists the days in `first..=last` that are not in `stored_days`.
fn describe_missing_days(stored_days: &BTreeSet<Day>, first: Day, last: Day) -> Option<String> {
    let starts = std::iter::once(first).chain(stored_days.iter().map(|day| day.add_days(1)));
    let ends = stored_days.iter().map(|day| day.add_days(-1)).chain([last]);
    let gaps: Vec<_> = starts.zip(ends).filter(|(start, end)| start <= end).collect();
    let missing_day_count: i32 = gaps.iter().map(|(start, end)| end.days_since(*start) + 1).sum();
    let format_gap = |(start, end): &(Day, Day)| match start == end {
        true => start.to_string(),
        false => format!("{start} to {end}"),
    };
    let mut labels: Vec<_> = gaps.iter().take(MAX_LISTED_GAPS).map(format_gap).collect();
    if let Some(remaining) =
        gaps.len().checked_sub(MAX_LISTED_GAPS).filter(|&remaining| remaining > 0)
    {
        labels.push(format!("and {}", format_count(remaining as u64, "later gap")));
    }
    let count = format_count(missing_day_count as u64, "day");
    (missing_day_count > 0)
        .then(|| format!("No list is stored for {count}: {} ({BACKFILL_HINT}).", labels.join(", ")))
}
