//! Markdown reports. The only links and markup are the program's own.

use std::fmt::{self, Display, Formatter};

use super::{describe_top10_source, format_thread_time, format_time};
use crate::model::Completeness;
use crate::search::MatchKind;
use crate::service::{
    CountResult, FullThreadView, GatherResult, HitView, PostView, SavedSearchesResult,
    SearchResult, ThreadCounts, ThreadView, Top10Result, format_count,
};
use crate::text::sanitize_text;

pub trait ToMarkdown {
    fn write_body(&self, f: &mut Formatter) -> fmt::Result;

    /// Returns a document under the heading `title`, which is plain text.
    fn to_markdown(&self, title: &str) -> String {
        let body = fmt::from_fn(|f| self.write_body(f)).to_string();
        format!("# {}\n\n{}\n", escape_line(title.trim()), body.trim_end())
    }
}

/// Escapes `text` for any inline position, including the start of a line and a table cell.
fn escape_line(text: &str) -> String {
    let text = sanitize_text(text);
    let mut escaped = String::with_capacity(text.len());
    for (offset, c) in text.char_indices() {
        let (before, after) = (&text[..offset], &text[offset + c.len_utf8()..]);
        let needs_backslash = match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '(' | ')' | '{' | '}' | '#' | '|' | '~' | '$'
            | '^' | '=' | '@' => true,
            // List markers and rules.
            '-' | '+' => before.is_empty(),
            // A numbered list, or an automatic link.
            '.' => {
                before.bytes().all(|byte| byte.is_ascii_digit())
                    || before
                        .as_bytes()
                        .last_chunk()
                        .is_some_and(|end: &[u8; 3]| end.eq_ignore_ascii_case(b"www"))
            }
            ':' => before.is_empty() || after.starts_with("//"),
            _ => false,
        };
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\n' | '\t' => escaped.push(' '),
            _ => escaped.extend(needs_backslash.then_some('\\').into_iter().chain([c])),
        }
    }
    escaped
}

fn format_link(thread: &ThreadView) -> String {
    let title = Some(thread.title.trim()).filter(|title| !title.is_empty());
    format!("[{}]({})", escape_line(title.unwrap_or("(no title)")), thread.url)
}

fn format_labels(thread: &ThreadView, kind: MatchKind) -> String {
    let labels = [
        Some(thread.board.to_string()),
        Some(format_thread_time(thread)).filter(|time| !time.is_empty()),
        thread.author.clone(),
        thread.replies.map(|replies| format_count(replies.into(), "reply")),
        thread.deleted.then(|| "deleted".to_owned()),
        (kind == MatchKind::Partial).then(|| "partial match".to_owned()),
    ];
    escape_line(&labels.into_iter().flatten().collect::<Vec<_>>().join(" · "))
}

/// Writes a list item. `excerpt` is plain text.
fn write_item(
    f: &mut Formatter,
    number: impl Display,
    (thread, kind): (&ThreadView, MatchKind),
    excerpt: &str,
) -> fmt::Result {
    let marker = format!("{number}. ");
    writeln!(f, "{marker}{} · {}", format_link(thread), format_labels(thread, kind))?;
    if !excerpt.trim().is_empty() && excerpt != thread.title {
        writeln!(f, "{:1$}> {2}", "", marker.len(), escape_line(excerpt.trim()))?;
    }
    writeln!(f)
}

fn write_hits(f: &mut Formatter, hits: &[HitView], empty_message: &str) -> fmt::Result {
    if hits.is_empty() {
        return writeln!(f, "{empty_message}\n");
    }
    (1..).zip(hits).try_for_each(|(number, hit): (u32, _)| {
        write_item(f, number, (&hit.thread, hit.kind), &hit.snippet.text)
    })
}

fn write_post(f: &mut Formatter, post: &PostView) -> fmt::Result {
    write!(f, "[Floor {}]({})", post.floor, post.url)?;
    let truncation_label = post.truncated.then(|| "cut".to_owned());
    let labels = [post.author.clone(), post.posted_at.map(format_time), truncation_label];
    labels.iter().flatten().try_for_each(|label| write!(f, " · {}", escape_line(label)))?;
    writeln!(f, "\n")?;
    for line in post.text.lines().chain(post.attachments.iter().map(String::as_str)) {
        match line.trim() {
            "" => writeln!(f, ">")?,
            // Two trailing spaces keep the line break.
            line => writeln!(f, "> {}  ", escape_line(line))?,
        }
    }
    writeln!(f)
}

/// `coverage` is the program's own text, whose backticks mark commands.
fn write_footer(f: &mut Formatter, notes: &[String], coverage: &str) -> fmt::Result {
    notes.iter().try_for_each(|note| writeln!(f, "Note: {}\n", escape_line(note)))?;
    writeln!(f, "Coverage: {coverage}")
}

/// The hits of one or more result pages.
pub struct HitReport<'a> {
    pub hits: &'a [HitView],
    pub notes: &'a [String],
    pub coverage: &'a str,
}

impl ToMarkdown for HitReport<'_> {
    fn write_body(&self, f: &mut Formatter) -> fmt::Result {
        write_hits(f, self.hits, "No hits.")?;
        write_footer(f, self.notes, self.coverage)
    }
}

impl ToMarkdown for SearchResult {
    fn write_body(&self, f: &mut Formatter) -> fmt::Result {
        HitReport { hits: &self.hits, notes: &self.notes, coverage: &self.coverage }.write_body(f)
    }
}

impl ToMarkdown for SavedSearchesResult {
    fn write_body(&self, f: &mut Formatter) -> fmt::Result {
        for search in &self.searches {
            writeln!(f, "## {}\n", escape_line(&search.name))?;
            write_hits(f, &search.hits, "Nothing is new.")?;
        }
        write_footer(f, &self.notes, &self.coverage)
    }
}

impl ToMarkdown for GatherResult {
    fn write_body(&self, f: &mut Formatter) -> fmt::Result {
        for gathered in &self.threads {
            let labels = format_labels(&gathered.thread, gathered.kind);
            writeln!(f, "## {}\n\n{labels}\n", format_link(&gathered.thread))?;
            gathered.posts.iter().try_for_each(|post| write_post(f, post))?;
        }
        if self.threads.is_empty() {
            writeln!(f, "No hits.\n")?;
        }
        write_footer(f, &self.notes, &self.coverage)
    }
}

impl ToMarkdown for FullThreadView {
    fn write_body(&self, f: &mut Formatter) -> fmt::Result {
        let labels = format_labels(&self.thread, MatchKind::Exact);
        writeln!(f, "{} · {labels}\n", format_link(&self.thread))?;
        self.posts.iter().try_for_each(|post| write_post(f, post))?;
        let extent = match self.thread.body {
            Completeness::Complete => "All posts were stored",
            _ => "Posts may be missing",
        };
        let time = self.fetched_at.map_or_default(|time| format!(" as of {}", format_time(time)));
        write_footer(f, &self.notes, &format!("{extent}{time}."))
    }
}

impl ToMarkdown for Top10Result {
    fn write_body(&self, f: &mut Formatter) -> fmt::Result {
        for entry in &self.entries {
            let preview = entry.preview.as_deref().unwrap_or_default();
            write_item(f, entry.rank, (&entry.thread, MatchKind::Exact), preview)?;
        }
        if self.entries.is_empty() {
            writeln!(f, "No entries.\n")?;
        }
        write_footer(f, &self.notes, describe_top10_source(self))
    }
}

impl ToMarkdown for CountResult {
    fn write_body(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{}\n", self.counts)?;
        if !self.groups.is_empty() {
            writeln!(f, "| Group | Threads | Distinct | Incidental | Indexed |")?;
            writeln!(f, "|---|--:|--:|--:|--:|")?;
            for group in &self.groups {
                let ThreadCounts { threads, distinct_threads, incidental_threads } = group.counts;
                let (key, indexed_threads) = (escape_line(&group.key), group.indexed_threads);
                writeln!(
                    f,
                    "| {key} | {threads} | {distinct_threads} | {incidental_threads} | {indexed_threads} |"
                )?;
            }
            writeln!(f)?;
        }
        write_footer(f, &self.notes, &self.coverage)
    }
}
