//! Renders a frame. Rendering mutates only scroll positions and viewport sizes in the state.

mod help;
mod histogram;
mod lists;
mod primitives;
mod thread;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders};

use super::editor::LineEditor;
use super::menu::{Menu, MenuKind};
use super::state::{AppState, ViewMode};
use super::text_layout::{measure_width, wrap_paragraph};
use super::theme;
use crate::model::BoardName;
use crate::search::Sort;
use crate::service::admin::sync::ArchiveProgress;
use crate::service::{format_count, format_single_line};
use primitives::{indent_area, render_lines, render_message, render_separator};

/// At this width or more, the preview is to the right of the hit list instead of below it.
const MIN_SIDE_BY_SIDE_COLUMNS: u16 = 120;
const MIN_TWO_PANE_ROWS: u16 = 12;
const MIN_SEPARATOR_ROWS: u16 = 20;

const PLACEHOLDER: &str = "Type to search the BYR forum";
const MAX_SIMILAR_TITLE_CHARS: usize = 12;
const FETCH_HINT: &str = "Enter fetches the thread. ";
const EMPTY_INDEX_MESSAGE: &str = "The index is empty.

Press Enter to fetch the top-ten archive: the titles of the forum's most discussed threads from \
2018 to 2024. It is one small download from GitHub, and needs no login.

To look around first, run `byr-search --demo`.";

pub(crate) fn render_app(frame: &mut Frame, state: &mut AppState) {
    let footer = build_footer(state, frame.area());
    let has_separator = frame.area().height >= MIN_SEPARATOR_ROWS;
    let rows = [Fill(1), Length(has_separator.into()), Length(footer.len() as u16)];
    let [body, separator, footer_area] = Layout::vertical(rows).areas(frame.area());
    render_separator(frame, separator, Line::default(), "");
    render_lines(frame, footer_area.inner(Margin::new(1, 0)), footer);
    let coverage = state.hits.as_ref().map(|hits| hits.coverage.as_str());
    match (&mut state.help_scroll, &mut state.mode, &mut state.pane) {
        (Some(scroll_offset), ..) => help::render_help(frame, body, scroll_offset, coverage),
        (_, ViewMode::Menu(active_menu), _) => render_menu_screen(frame, body, active_menu),
        (_, ViewMode::Thread, Some(pane)) => thread::render_thread(frame, body, pane, ""),
        _ => render_search(frame, body, state),
    }
}

fn render_search(frame: &mut Frame, area: Rect, state: &mut AppState) {
    let [input, separator, body] = Layout::vertical([Length(1), Length(1), Fill(1)]).areas(area);
    let (name, hint) = match state.similar_search {
        Some(_) => ("Similar", "Type to narrow these; Esc goes back"),
        None => ("", PLACEHOLDER),
    };
    render_input_line(frame, input, name, &state.editor, hint);
    if let (Some(count), None) = (&state.count, &state.similar_search) {
        let text = Some(state.editor.text()).filter(|text| !text.is_empty());
        let used_columns = measure_width(text.unwrap_or(PLACEHOLDER)) + 6;
        let line = histogram::build_count_line(
            count,
            usize::from(input.width).saturating_sub(used_columns),
        );
        let start_column = input.width.saturating_sub(line.width() as u16 + 1);
        render_lines(frame, indent_area(input, start_column), [line]);
    }
    let position_label =
        state.hits.as_ref().map(|hits| match (hits.rows.len(), hits.next_offset) {
            (0, _) => "no hits".to_owned(),
            (hit_count, next_offset) => format!(
                "{}/{hit_count}{}",
                hits.selection.selected + 1,
                next_offset.map_or("", |_| "+")
            ),
        });
    render_separator(
        frame,
        separator,
        build_filter_line(state),
        &position_label.unwrap_or_default(),
    );

    let (list, preview) = split_panes(body);
    let Some(hits) = state.hits.as_mut().filter(|hits| !hits.rows.is_empty()) else {
        state.viewport_hit_count = usize::from(list.height) / 2 + 2;
        return render_message(frame, body, &format_empty_message(state));
    };
    state.viewport_hit_count = lists::render_hits(frame, list, hits, state.saved_search.as_ref());
    if preview.x > list.x {
        frame.render_widget(Block::new().borders(Borders::LEFT).border_style(theme::DIM), preview);
    }
    match &mut state.pane {
        Some(pane) if preview.x > list.x => {
            thread::render_thread(frame, indent_area(preview, 1), pane, FETCH_HINT)
        }
        Some(pane) => thread::render_posts(frame, preview, pane, FETCH_HINT),
        None => {}
    }
}

fn split_panes(body: Rect) -> (Rect, Rect) {
    let layout = match body {
        _ if body.width >= MIN_SIDE_BY_SIDE_COLUMNS => {
            Layout::horizontal([Percentage(50), Fill(1)])
        }
        _ if body.height < MIN_TWO_PANE_ROWS => Layout::vertical([Fill(1), Length(0)]),
        _ => Layout::vertical([Length(body.height.div_ceil(4) * 2), Fill(1)]),
    };
    layout.areas::<2>(body).into()
}

fn format_empty_message(state: &AppState) -> String {
    match (&state.hits, &state.archive_import) {
        (_, Some((progress, _))) => match *progress {
            None => "Fetching the archive…".to_owned(),
            Some(ArchiveProgress::Downloading { bytes, .. }) => {
                format!("Downloading the archive: {} kB…", bytes / 1000)
            }
            Some(ArchiveProgress::Reading { days }) => {
                format!("Storing the archive: {}…", format_count(days as u64, "day"))
            }
        },
        (Some(hits), _) if hits.is_index_empty => EMPTY_INDEX_MESSAGE.to_owned(),
        (Some(hits), _) => {
            [&hits.notes[..], std::slice::from_ref(&hits.coverage)].concat().join("\n\n")
        }
        (None, _) => state.error.clone().unwrap_or_default(),
    }
}

fn build_filter_line(state: &AppState) -> Line<'static> {
    let filter = &state.filter;
    let exclusions = filter.excluded_boards.iter().map(|board| format!("not {board}"));
    let boards: Vec<_> = filter.boards.iter().map(BoardName::to_string).chain(exclusions).collect();
    let sort_label = match state.sort {
        Sort::Relevance => None,
        Sort::Newest => Some("newest first"),
        Sort::Oldest => Some("oldest first"),
        Sort::Replies => Some("most replies first"),
    };
    let filter_span = |value: Option<String>, default: &'static str| match value {
        Some(value) => Span::styled(value, theme::ACCENT.bold()),
        None => Span::styled(default, theme::DIM),
    };
    let separator = || Span::styled(" · ", theme::DIM);
    let mut line = Line::from(vec![
        filter_span((!boards.is_empty()).then(|| boards.join(", ")), "all boards"),
        separator(),
        filter_span((!filter.dates.is_unbounded()).then(|| filter.dates.to_string()), "any date"),
        separator(),
        filter_span(sort_label.map(str::to_owned), "by relevance"),
    ]);
    if let Some(similar) = &state.similar_search {
        let label = format!("like {}", format_single_line(&similar.title, MAX_SIMILAR_TITLE_CHARS));
        line.spans.splice(..0, [filter_span(Some(label), ""), separator()]);
    }
    if filter.exact_only {
        line.extend([separator(), filter_span(Some("exact only".to_owned()), "")]);
    }
    line
}

fn render_menu_screen(frame: &mut Frame, area: Rect, menu: &mut Menu) {
    let (name, hint) = match menu.kind {
        MenuKind::Boards => ("Board", "its name, Chinese title or section"),
        MenuKind::Dates => ("Dates", "2024, 2024-03, 2022..2024-06, 2023.. or ..2020"),
        MenuKind::History(_) => ("History", "part of an earlier query"),
        MenuKind::SavedName(_) => ("Name", "a name for this search"),
        MenuKind::SavedSearches => ("Saved", "part of a name or a query"),
        MenuKind::Export(_) => ("File", "Enter writes it; or give another path"),
        MenuKind::Archive => ("Archive", "Enter downloads it; or give a copy's path or address"),
    };
    let [input, separator, body] = Layout::vertical([Length(1), Length(1), Fill(1)]).areas(area);
    render_input_line(frame, input, name, &menu.editor, hint);
    let marked: Vec<_> = menu.marked_boards.iter().map(BoardName::as_str).collect();
    render_separator(
        frame,
        separator,
        Line::from(Span::styled(marked.join(", "), theme::ACCENT.bold())),
        "",
    );
    match &menu.error {
        Some(error) => render_message(frame, body, error),
        None => lists::render_menu(frame, body, menu),
    }
}

/// Places the terminal cursor in the field, as an IME shows its composition at the cursor.
fn render_input_line(
    frame: &mut Frame,
    area: Rect,
    name: &str,
    editor: &LineEditor,
    hint: &'static str,
) {
    let prompt = Line::styled(format!("{name}> "), theme::ACCENT.bold());
    let field = indent_area(area, prompt.width() as u16);
    render_lines(frame, area, [prompt]);
    let (text, column) = editor.get_visible_text(field.width.into());
    let line = if editor.text().is_empty() { Span::styled(hint, theme::DIM) } else { text.into() };
    render_lines(frame, field, [line.into()]);
    if !field.is_empty() {
        frame.set_cursor_position((field.x + column as u16, field.y));
    }
}

/// Builds the notes, the coverage, and the message or key hints, in at most a third of `area`.
fn build_footer(state: &AppState, area: Rect) -> Vec<Line<'static>> {
    let columns = usize::from(area.width.saturating_sub(2));
    let mut lines = Vec::new();
    let max_footer_rows = usize::from(area.height / 3);
    let mut push_paragraph = |text: &str, style, max_lines: usize| {
        lines.extend(wrap_paragraph(text, style, columns, max_lines.min(max_footer_rows)));
    };
    let hits = state.hits.as_ref().filter(|hits| !hits.rows.is_empty());
    match (&state.mode, hits, &state.pane) {
        _ if state.help_scroll.is_some() => {}
        (ViewMode::Search, Some(hits), _) => {
            // Omit the notes for an empty query, which lists the newest threads.
            if !hits.notes.is_empty() && !state.editor.text().trim().is_empty() {
                push_paragraph(&hits.notes.join(" "), theme::NOTICE, 2);
            }
            push_paragraph(&hits.coverage_summary, theme::DIM, 1);
        }
        (ViewMode::Thread, ..) if let Some(fetch) = &state.active_fetch => {
            let (fetched_pages, total_pages) = fetch.page_progress;
            let pages = if total_pages > 1 {
                format!(" page {fetched_pages} of {total_pages}")
            } else {
                String::new()
            };
            push_paragraph(&format!("Fetching the thread from the forum…{pages}"), theme::DIM, 1);
        }
        (ViewMode::Thread, _, Some(pane)) if !pane.content.notes.is_empty() => {
            push_paragraph(&pane.content.notes.join(" "), theme::NOTICE, 4);
        }
        _ => {}
    }
    if state.forum_search.is_running() {
        push_paragraph("Searching the forum…", theme::NOTICE, 1);
    }
    match &state.message {
        Some(message) => push_paragraph(message, theme::NOTICE, 5),
        None => lines.push(help::build_key_hints(state, columns)),
    }
    lines.split_off(lines.len().saturating_sub(max_footer_rows))
}
