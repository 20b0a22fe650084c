//! CSV that Excel opens correctly: UTF-8 with a byte order mark, CRLF, and no formulas.

use anyhow::Result;
use csv::{QuoteStyle, Terminator, WriterBuilder};

use super::{format_thread_time, format_time};
use crate::service::{
    CountResult, GatherResult, HitView, SavedSearchesResult, SearchResult, ThreadCounts,
    ThreadView, Top10Result,
};
use crate::text::sanitize_text;

const BYTE_ORDER_MARK: &str = "\u{FEFF}";
/// A spreadsheet evaluates a cell that starts with one of these, in either width.
const FORMULA_PREFIXES: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
const THREAD_COLUMNS: [&str; 6] = ["title", "url", "board", "posted_at", "author", "replies"];
const HIT_COLUMNS: [&str; 4] = ["floor", "match", "confidence", "snippet"];

pub trait ToCsv {
    fn list_columns(&self) -> Vec<&'static str>;
    fn list_rows(&self) -> Vec<Vec<String>>;
    /// The coverage statement, followed by the notes.
    fn describe_coverage(&self) -> String;

    /// The last column has the coverage in its first row, which keeps the table rectangular.
    fn to_csv(&self) -> Result<String> {
        let mut writer = WriterBuilder::new()
            .terminator(Terminator::CRLF)
            // In some locales Excel would split an unquoted cell at a semicolon.
            .quote_style(QuoteStyle::NonNumeric)
            .from_writer(Vec::from(BYTE_ORDER_MARK));
        writer.write_record(self.list_columns().into_iter().chain(["coverage"]))?;
        let mut coverage = self.describe_coverage();
        for row in self.list_rows() {
            let cells = row.into_iter().chain([std::mem::take(&mut coverage)]);
            writer.write_record(cells.map(|cell| escape_cell(&cell)))?;
        }
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}

fn escape_cell(text: &str) -> String {
    let text = sanitize_text(text);
    let text = text.trim_start();
    if text.starts_with(FORMULA_PREFIXES) { format!("'{text}") } else { text.to_owned() }
}

fn format_optional(value: Option<impl ToString>) -> String {
    value.map_or_default(|value| value.to_string())
}

fn join_sentences(coverage: &str, notes: &[String]) -> String {
    format!("{coverage} {}", notes.join(" ")).trim().to_owned()
}

fn list_thread_cells(thread: &ThreadView) -> Vec<String> {
    vec![
        thread.title.clone(),
        thread.url.clone(),
        thread.board.to_string(),
        format_thread_time(thread),
        format_optional(thread.author.as_ref()),
        format_optional(thread.replies),
    ]
}

fn list_hit_cells(hit: &HitView) -> Vec<String> {
    let [kind, confidence] =
        [format!("{:?}", hit.kind), format!("{:?}", hit.confidence)].map(|it| it.to_lowercase());
    let hit_cells = vec![format_optional(hit.floor), kind, confidence, hit.snippet.text.clone()];
    [list_thread_cells(&hit.thread), hit_cells].concat()
}

impl ToCsv for SearchResult {
    fn list_columns(&self) -> Vec<&'static str> {
        [&THREAD_COLUMNS[..], &HIT_COLUMNS].concat()
    }

    fn list_rows(&self) -> Vec<Vec<String>> {
        self.hits.iter().map(list_hit_cells).collect()
    }

    fn describe_coverage(&self) -> String {
        join_sentences(&self.coverage, &self.notes)
    }
}

impl ToCsv for SavedSearchesResult {
    fn list_columns(&self) -> Vec<&'static str> {
        [&["search"][..], &THREAD_COLUMNS, &HIT_COLUMNS].concat()
    }

    fn list_rows(&self) -> Vec<Vec<String>> {
        let hits = self.searches.iter().flat_map(|it| it.hits.iter().map(|hit| (&it.name, hit)));
        hits.map(|(name, hit)| [vec![name.clone()], list_hit_cells(hit)].concat()).collect()
    }

    fn describe_coverage(&self) -> String {
        join_sentences(&self.coverage, &self.notes)
    }
}

/// One row per post, and one for a thread that has no stored post.
impl ToCsv for GatherResult {
    fn list_columns(&self) -> Vec<&'static str> {
        [&THREAD_COLUMNS[..], &["floor", "text"]].concat()
    }

    fn list_rows(&self) -> Vec<Vec<String>> {
        let mut rows = Vec::new();
        for gathered in &self.threads {
            let thread = &gathered.thread;
            if gathered.posts.is_empty() {
                rows.push([list_thread_cells(thread), vec![String::new(); 2]].concat());
            }
            rows.extend(gathered.posts.iter().map(|post| {
                vec![
                    thread.title.clone(),
                    post.url.clone(),
                    thread.board.to_string(),
                    post.posted_at.map_or_default(format_time),
                    format_optional(post.author.as_ref()),
                    format_optional(thread.replies),
                    post.floor.to_string(),
                    post.text.clone(),
                ]
            }));
        }
        rows
    }

    fn describe_coverage(&self) -> String {
        join_sentences(&self.coverage, &self.notes)
    }
}

impl ToCsv for Top10Result {
    fn list_columns(&self) -> Vec<&'static str> {
        [&["rank"][..], &THREAD_COLUMNS, &["top10_date", "preview"]].concat()
    }

    fn list_rows(&self) -> Vec<Vec<String>> {
        let rows = self.entries.iter().map(|entry| {
            let day = format_optional(entry.thread.top10_date);
            let details = vec![day, format_optional(entry.preview.as_ref())];
            [vec![entry.rank.to_string()], list_thread_cells(&entry.thread), details].concat()
        });
        rows.collect()
    }

    fn describe_coverage(&self) -> String {
        join_sentences(super::describe_top10_source(self), &self.notes)
    }
}

/// One row per group or, with no groups, one for the total.
impl ToCsv for CountResult {
    fn list_columns(&self) -> Vec<&'static str> {
        vec!["key", "threads", "distinct_threads", "incidental_threads", "indexed_threads"]
    }

    fn list_rows(&self) -> Vec<Vec<String>> {
        let build_row = |key: &str, counts: ThreadCounts, indexed_threads: Option<u64>| {
            let counts = [counts.threads, counts.distinct_threads, counts.incidental_threads];
            let numbers = counts.map(Some).into_iter().chain([indexed_threads]);
            [key.to_owned()].into_iter().chain(numbers.map(format_optional)).collect()
        };
        if self.groups.is_empty() {
            return vec![build_row("total", self.counts, None)];
        }
        self.groups
            .iter()
            .map(|it| build_row(&it.key, it.counts, Some(it.indexed_threads)))
            .collect()
    }

    fn describe_coverage(&self) -> String {
        join_sentences(&self.coverage, &self.notes)
    }
}
