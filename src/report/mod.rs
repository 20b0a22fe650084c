//! Results as documents to share: Markdown and CSV. Forum text is escaped in both.

mod csv;
mod markdown;

pub use self::csv::ToCsv;
pub use markdown::{HitReport, ToMarkdown};

use crate::model::PostTime;
use crate::service::{ResultSource, ThreadView, Top10Result};

/// Formats `time` as Beijing time, in a form that spreadsheets parse.
fn format_time(time: PostTime) -> String {
    time.to_string().replace('T', " ").replace("+08:00", "")
}

/// The posting time, or else the first top-ten day; empty if neither is known.
fn format_thread_time(thread: &ThreadView) -> String {
    thread.posted_at.or(thread.top10_date.map(PostTime::from_day)).map_or_default(format_time)
}

fn describe_top10_source(result: &Top10Result) -> &'static str {
    match result.source {
        ResultSource::Forum => "The forum's current top ten.",
        ResultSource::Local => "The top-ten days that are stored in the index.",
    }
}
