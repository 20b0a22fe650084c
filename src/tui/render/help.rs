//! Renders the help screen and the key hints in the footer.

use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};

use super::primitives::{MAX_LINE_COLUMNS, render_lines};
use crate::tui::keys::{SEARCH_KEYS, THREAD_KEYS};
use crate::tui::menu::{Menu, MenuKind};
use crate::tui::state::{AppState, ViewMode};
use crate::tui::text_layout::{measure_width, pad_to_width, wrap_paragraph};
use crate::tui::theme;

const QUERY_SYNTAX: [(&str, &str); 6] = [
    ("\"学六 暖气\"", "exactly this run"),
    ("实习 -社招", "without a term"),
    ("沙河 OR 本部", "either term"),
    ("title:保研", "in the title"),
    ("board:Job", "on a board"),
    ("is:op", "in opening posts"),
];
const KEY_COLUMNS: usize = 16;
const TABLE_COLUMNS: usize = 39;

pub(crate) fn render_help(
    frame: &mut Frame,
    area: Rect,
    scroll_offset: &mut usize,
    coverage: Option<&str>,
) {
    let area = area.inner(Margin::new(1, 0));
    let columns = usize::from(area.width).min(MAX_LINE_COLUMNS);
    let mut lines = build_table("Searching", &SEARCH_KEYS);
    let second_column =
        [build_table("Reading a thread", &THREAD_KEYS), build_table("In a query", &QUERY_SYNTAX)]
            .concat();
    if columns >= 2 * TABLE_COLUMNS {
        lines.resize(second_column.len().max(lines.len()), Line::default());
        for (line, right_line) in lines.iter_mut().zip(second_column) {
            line.push_span(" ".repeat((TABLE_COLUMNS + 1).saturating_sub(line.width())));
            line.extend(right_line);
        }
    } else {
        lines.extend(second_column);
    }
    if let Some(coverage) = coverage {
        lines.push(Line::styled("Coverage", theme::BOLD));
        lines.extend(wrap_paragraph(coverage, theme::PLAIN, columns, usize::MAX));
    }
    *scroll_offset = lines.len().saturating_sub(area.height.into()).min(*scroll_offset);
    render_lines(frame, area, lines.into_iter().skip(*scroll_offset));
}

fn build_table(heading: &'static str, rows: &[(&str, &'static str)]) -> Vec<Line<'static>> {
    let rows = rows.iter().map(|&(key, description)| {
        Line::from(vec![
            Span::styled(pad_to_width(key, KEY_COLUMNS), theme::ACCENT),
            description.into(),
        ])
    });
    let heading = Line::from(Span::styled(heading, theme::BOLD));
    std::iter::once(heading).chain(rows).chain([Line::default()]).collect()
}

/// Key hints for the current mode, fitted to `columns`. The last hint is never dropped.
pub(crate) fn build_key_hints(state: &AppState, columns: usize) -> Line<'static> {
    let hints: &[(&str, &str)] = match &state.mode {
        _ if state.help_scroll.is_some() => &[("↑↓", "scroll"), ("Esc", "back")],
        ViewMode::Menu(Menu { kind: MenuKind::Boards, .. }) => {
            &[("Enter", "choose"), ("Tab", "mark several"), ("Esc", "back")]
        }
        ViewMode::Menu(_) => &[("Enter", "choose"), ("Esc", "back")],
        ViewMode::Thread => &[
            ("Esc", "back"),
            ("↑↓", "scroll"),
            ("←→", "post"),
            ("Tab", "next match"),
            ("^O", "open"),
            ("^Y", "copy"),
            ("F1", "help"),
        ],
        ViewMode::Search if state.archive_import.is_some() || state.forum_search.is_running() => {
            &[("Esc", "stop")]
        }
        ViewMode::Search if state.is_index_empty() => {
            &[("Enter", "fetch the archive"), ("Esc", "quit"), ("F1", "help")]
        }
        ViewMode::Search if state.similar_search.is_some() => {
            &[("Enter", "read"), ("F4", "similar"), ("Esc", "back"), ("F1", "help")]
        }
        ViewMode::Search => &[
            ("Enter", "read"),
            ("^O", "open"),
            ("^Y", "copy"),
            ("Tab", "board"),
            ("^T", "dates"),
            ("^S", "sort"),
            ("Esc", "quit"),
            ("F5", "forum"),
            ("^R", "history"),
            ("^X", "exact"),
            ("F2", "save"),
            ("F3", "saved"),
            ("F1", "help"),
        ],
    };
    let mut hints = hints.to_vec();
    let hint_width =
        |&(key, description): &(&str, &str)| measure_width(key) + measure_width(description) + 3;
    while hints.len() > 1 && hints.iter().map(hint_width).sum::<usize>() > columns + 2 {
        hints.remove(hints.len() - 2);
    }
    let to_spans = |(key, description): (&'static str, &str)| {
        [Span::styled(key, theme::ACCENT), Span::styled(format!(" {description}  "), theme::DIM)]
    };
    hints.into_iter().flat_map(to_spans).collect()
}
