//! Drawing primitives that all screens share.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::text::{Line, Span};

use crate::tui::text_layout::{measure_width, truncate_line, wrap_paragraph};
use crate::tui::theme;

/// Longer lines are hard to read.
pub(crate) const MAX_LINE_COLUMNS: usize = 120;

pub(crate) fn render_message(frame: &mut Frame, area: Rect, text: &str) {
    let area = area.inner(Margin::new(2, 1));
    let columns = usize::from(area.width).min(MAX_LINE_COLUMNS);
    render_lines(frame, area, wrap_paragraph(text, theme::PLAIN, columns, area.height.into()));
}

/// Renders a horizontal rule across `area`, with the labels `left` and `right`.
pub(crate) fn render_separator(frame: &mut Frame, area: Rect, left: Line<'static>, right: &str) {
    let dim_span = |text: String| Span::styled(text, theme::DIM);
    let right = if right.is_empty() { String::new() } else { format!(" {right} ─") };
    let [start, end] =
        Layout::horizontal([Fill(1), Length(measure_width(&right) as u16)]).areas(area);
    let padding = if left.width() == 0 { "─" } else { " " };
    let mut line = Line::from(dim_span(format!("─{padding}")));
    line.extend(left.spans);
    line.push_span(dim_span(format!("{padding}{}", "─".repeat(area.width.into()))));
    render_lines(frame, start, [line]);
    render_lines(frame, end, [dim_span(right).into()]);
}

/// Prefixes `line` with a 2-column gutter that indicates `is_selected`.
pub(crate) fn prepend_gutter(line: Line<'_>, is_selected: bool) -> Line<'_> {
    let gutter = if is_selected { Span::styled("▌ ", theme::ACCENT) } else { Span::raw("  ") };
    let spans = line.spans.into_iter().map(|span| {
        let style = line.style.patch(span.style);
        span.style(style)
    });
    std::iter::once(gutter).chain(spans).collect()
}

pub(crate) fn build_dim_line(text: &str, columns: usize) -> Line<'static> {
    truncate_line(text, &[], columns).style(theme::DIM)
}

pub(crate) fn indent_area(area: Rect, columns: u16) -> Rect {
    let columns = columns.min(area.width);
    Rect { x: area.x + columns, width: area.width - columns, ..area }
}

/// The single output path for text; `set_line` keeps control characters out of the buffer.
pub(crate) fn render_lines<'a>(
    frame: &mut Frame,
    area: Rect,
    lines: impl IntoIterator<Item = Line<'a>>,
) {
    for (row, line) in area.intersection(frame.area()).rows().zip(lines) {
        frame.buffer_mut().set_line(row.x, row.y, &line, row.width);
    }
}
