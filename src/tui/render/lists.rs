//! Renders the hit list and menu items.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::primitives::{prepend_gutter, render_lines};
use crate::search::{Confidence, MatchKind};
use crate::service::HitView;
use crate::tui::hits::{HitList, HitRow};
use crate::tui::menu::Menu;
use crate::tui::saved::OpenSavedSearch;
use crate::tui::text_layout::{measure_width, truncate_line};
use crate::tui::theme;

/// Labels are dropped until the title has at least this many columns.
const MIN_TITLE_COLUMNS: usize = 28;

/// Returns the estimated number of hits that fill `area`, plus 1.
pub(crate) fn render_hits(
    frame: &mut Frame,
    area: Rect,
    hits: &mut HitList,
    saved_search: Option<&OpenSavedSearch>,
) -> usize {
    let (rows, height) = (&hits.rows, usize::from(area.height));
    hits.selection.scroll_to_selection(rows.len(), height, |row| rows[row].height());
    let visible_range = hits.selection.visible_range.clone();
    let columns = usize::from(area.width.saturating_sub(3));
    let lines = visible_range.clone().flat_map(|index| {
        let (row, is_selected) = (&rows[index], index == hits.selection.selected);
        let is_unread =
            saved_search.is_some_and(|it| it.unread_threads.contains(&row.hit.thread_key()));
        let mut passage =
            truncate_line(&row.passage.text, &row.passage.highlights, columns.saturating_sub(2));
        passage.spans.insert(0, Span::raw("  "));
        let passage = passage.style(theme::DIM);
        let lines = [build_heading(row, is_selected, is_unread, columns), passage]
            .into_iter()
            .take(row.height());
        lines.map(move |line| prepend_gutter(line, is_selected))
    });
    render_lines(frame, area, lines);
    let used_rows: usize = rows[visible_range.clone()].iter().map(HitRow::height).sum();
    visible_range.len() + height.saturating_sub(used_rows).div_ceil(2) + 1
}

fn build_heading(
    row: &HitRow,
    is_selected: bool,
    is_unread: bool,
    columns: usize,
) -> Line<'static> {
    let mut labels = build_hit_labels(&row.hit);
    if is_unread {
        labels.insert(0, Span::styled(" new", theme::NOTICE.bold()));
    }
    let available_width = |labels: &[Span]| {
        columns.saturating_sub(labels.iter().map(|label| measure_width(&label.content)).sum())
    };
    while available_width(&labels) < MIN_TITLE_COLUMNS && labels.pop().is_some() {}
    let title = if row.title.text.is_empty() { "(no title)" } else { &row.title.text };
    let style = match row.hit.confidence {
        _ if is_selected => theme::BOLD,
        Confidence::High => theme::PLAIN,
        Confidence::Low => theme::DIM,
    };
    let title = truncate_line(title, &row.title.highlights, available_width(&labels));
    let padding = available_width(&labels)
        .saturating_sub(title.iter().map(|span| measure_width(&span.content)).sum());
    let title = title.into_iter().map(|span| span.patch_style(style));
    title.chain([Span::raw(" ".repeat(padding))]).chain(labels).collect()
}

/// Returns labels by descending priority; a narrow terminal drops the last first.
fn build_hit_labels(hit: &HitView) -> Vec<Span<'static>> {
    let kind = match hit.kind {
        MatchKind::Exact => None,
        MatchKind::Equivalent => Some("related"),
        MatchKind::Partial => Some("partial"),
    };
    let labels = [
        (hit.thread.deleted.then(|| "deleted".to_owned()), theme::NOTICE),
        ((hit.confidence == Confidence::Low).then(|| "low-confidence".to_owned()), theme::DIM),
        (kind.map(str::to_owned), theme::NOTICE),
        (Some(hit.thread.board.to_string()), theme::ACCENT),
        (hit.thread.day().map(|day| day.to_string()), theme::DIM),
    ];
    let to_span =
        |(label, style): (Option<String>, _)| Some(Span::styled(format!(" {}", label?), style));
    labels.into_iter().filter_map(to_span).collect()
}

pub(crate) fn render_menu(frame: &mut Frame, area: Rect, menu: &mut Menu) {
    menu.selection.scroll_to_selection(menu.items.len(), area.height.into(), |_| 1);
    let lines = menu.selection.visible_range.clone().map(|index| {
        let (item, is_selected) = (&menu.items[index], index == menu.selection.selected);
        let style = if menu.is_marked(item) { theme::ACCENT.underlined() } else { theme::PLAIN };
        let label = Span::styled(&item.label, if is_selected { style.bold() } else { style });
        prepend_gutter(Line::from(vec![label, Span::styled(&item.detail, theme::DIM)]), is_selected)
    });
    render_lines(frame, area, lines);
}
