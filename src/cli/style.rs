//! Helpers for text output. The output stream strips ANSI styles if color is disabled.

use std::fmt::{self, Display};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::model::Completeness;
use crate::service::{ThreadView, format_count};
use crate::text::sanitize_text;

pub(crate) const TITLE: Style = Style::new().bold();
pub(crate) const HIGHLIGHT: Style = AnsiColor::Red.on_default().bold();
pub(crate) const LINK: Style = AnsiColor::Blue.on_default();
pub(crate) const DIM: Style = Style::new().dimmed();

pub(crate) fn apply_style(style: Style, text: impl Display) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{style}{text}{style:#}"))
}

/// Pads `text` to `columns` terminal columns; a Chinese character is 2 columns wide.
pub(crate) fn pad_to_width(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(text.width())))
}

/// Returns the metadata labels of `thread`, for the caller to join with ` · `.
pub(crate) fn format_thread_labels(thread: &ThreadView) -> Vec<String> {
    let date_label = match (thread.posted_at, thread.top10_date) {
        (Some(time), _) => Some(time.day().to_string()),
        (None, day) => day.map(|day| format!("top ten on {day}")),
    };
    let replies = thread.replies.map(|replies| format_count(replies.into(), "reply"));
    let title_only = (thread.body == Completeness::NotIndexed).then(|| "title only".to_owned());
    let deleted = thread.deleted.then(|| "deleted".to_owned());
    let labels = [
        Some(thread.board.to_string()),
        date_label,
        thread.author.clone(),
        replies,
        title_only,
        deleted,
    ];
    labels.into_iter().flatten().chain(thread.partial_reason.clone()).collect()
}

pub(crate) fn write_low_confidence_heading(f: &mut fmt::Formatter) -> fmt::Result {
    writeln!(f, "{}\n", apply_style(DIM, "── Low confidence: these may be about something else ──"))
}

pub(crate) fn write_notes(f: &mut fmt::Formatter, notes: &[String]) -> fmt::Result {
    notes.iter().try_for_each(|note| writeln!(f, "Note: {}", sanitize_text(note)))
}
