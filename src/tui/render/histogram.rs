//! Renders the number of matching threads, with one bar per year.

use std::collections::BTreeMap;

use ratatui::text::{Line, Span};

use crate::service::{CountResult, format_count, format_number};
use crate::tui::theme;

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_YEARS: i16 = 25;

/// Returns the widest form that fits `columns`, or nothing if no thread has every term.
pub(crate) fn build_count_line(count: &CountResult, columns: usize) -> Line<'static> {
    let mut total = format_count(count.counts.threads, "thread");
    if count.counts.distinct_threads < count.counts.threads {
        total += &format!(", {} distinct", format_number(count.counts.distinct_threads));
    }
    let total_line = Line::from(Span::styled(total, theme::DIM));
    let mut full_line = total_line.clone();
    full_line.extend(build_histogram(count));
    let fits = |line: &Line| count.counts.threads > 0 && line.width() <= columns;
    [full_line, total_line].into_iter().find(fits).unwrap_or_default()
}

fn build_histogram(count: &CountResult) -> Vec<Span<'static>> {
    let years =
        count.groups.iter().filter_map(|it| Some((it.key.parse().ok()?, it.counts.threads)));
    let years: BTreeMap<i16, u64> = years.collect();
    let Some((&first, &last)) = years.keys().next().zip(years.keys().next_back()) else {
        return Vec::new();
    };
    if first == last {
        return vec![Span::styled(format!(" · {first}"), theme::DIM)];
    }
    let first = first.max(last - MAX_YEARS + 1);
    let max_threads = years.values().copied().max().unwrap_or(0).max(1);
    let get_bar = |year| BARS[(years.get(&year).unwrap_or(&0) * 8).div_ceil(max_threads) as usize];
    vec![
        Span::styled(format!(" · {first} "), theme::DIM),
        Span::styled(String::from_iter((first..=last).map(get_bar)), theme::ACCENT),
        Span::styled(format!(" {last}"), theme::DIM),
    ]
}
