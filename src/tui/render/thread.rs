//! Renders a thread, as a preview or full screen.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};

use super::primitives::{
    MAX_LINE_COLUMNS, build_dim_line, indent_area, prepend_gutter, render_lines, render_message,
    render_separator,
};
use crate::model::Completeness;
use crate::service::format_count;
use crate::tui::pane::ThreadPane;
use crate::tui::text_layout::wrap_paragraph;
use crate::tui::theme;

/// Renders the thread's title and URL, then its posts.
pub(crate) fn render_thread(frame: &mut Frame, area: Rect, pane: &mut ThreadPane, hint: &str) {
    let (thread, columns) = (&pane.content.thread, usize::from(area.width.saturating_sub(3)));
    let mut header_lines = wrap_paragraph(&thread.title, theme::BOLD, columns, 2);
    header_lines.push(build_dim_line(pane.get_current_url(), columns));
    header_lines.truncate(usize::from(area.height / 3));
    let [header_area, body_area] =
        Layout::vertical([Length(header_lines.len() as u16), Fill(1)]).areas(area);
    render_lines(frame, indent_area(header_area, 2), header_lines);
    render_posts(frame, body_area, pane, hint);
}

/// Renders the posts without the title. Shows `hint` if the thread has no stored posts.
pub(crate) fn render_posts(frame: &mut Frame, area: Rect, pane: &mut ThreadPane, hint: &str) {
    let [separator, body] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    let post_count = pane.content.posts.len();
    let position_label = if post_count == 0 {
        String::new()
    } else {
        format!("{}/{post_count}", pane.current_post + 1)
    };
    render_separator(frame, separator, build_thread_labels(pane), &position_label);
    if post_count == 0 {
        let text = format!("Only the title is stored. {hint}Ctrl-O opens it in the browser.");
        return render_message(frame, body, &text);
    }
    let columns = usize::from(body.width.saturating_sub(3)).min(MAX_LINE_COLUMNS);
    let lines = pane.get_visible_lines(columns, body.height.into());
    render_lines(
        frame,
        body,
        lines.into_iter().map(|(line, is_current)| prepend_gutter(line, is_current)),
    );
}

fn build_thread_labels(pane: &ThreadPane) -> Line<'static> {
    let (thread, missing_terms) = (&pane.content.thread, &pane.hit.missing);
    let labels = [
        thread.deleted.then(|| "deleted from the forum".to_owned()),
        (!missing_terms.is_empty()).then(|| format!("lacks {}", missing_terms.join(" "))),
        thread.posted_at.map(|time| time.day().to_string()),
        thread.replies.map(|replies| format_count(replies.into(), "reply")),
        (thread.body == Completeness::Partial).then(|| "posts may be missing".to_owned()),
        (!pane.hit.also_at.is_empty()).then(|| "reposted".to_owned()),
        thread.top10_date.map(|day| format!("top ten on {day}")),
    ];
    let labels =
        labels.into_iter().flatten().map(|label| Span::styled(format!(" · {label}"), theme::DIM));
    std::iter::once(Span::styled(thread.board.to_string(), theme::ACCENT)).chain(labels).collect()
}
