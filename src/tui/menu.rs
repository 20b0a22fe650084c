//! Menus. Each replaces the input line and lists the items that match its input.

use std::path::PathBuf;

use anyhow::Result;

use super::editor::LineEditor;
use super::export::{PendingExport, build_path_items};
use super::list::ListState;
use super::saved::{build_name_items, build_saved_items};
use super::text_layout::{format_error, pad_to_width};
use crate::config::expand_home;
use crate::model::{BoardName, DateRange, Day};
use crate::service::admin::sync::ArchiveSource;
use crate::service::{
    ListBoardsArguments, SavedSearchView, SearchDefinition, Service, format_count,
};
use crate::text::fold;

pub(crate) enum MenuKind {
    Boards,
    Dates,
    /// Queries, newest first.
    History(Vec<String>),
    Archive,
    /// Asks for the name under which to save this search.
    SavedName(SearchDefinition),
    SavedSearches,
    Export(PendingExport),
}

#[derive(Clone)]
pub(crate) enum MenuSelection {
    /// Empty for all boards.
    Boards(Vec<BoardName>),
    Dates(DateRange),
    Query(String),
    Archive(ArchiveSource),
    SavedName(String),
    SavedSearch(SavedSearchView),
    ExportPath(PathBuf),
}

pub(crate) struct MenuItem {
    pub label: String,
    pub detail: String,
    pub value: MenuSelection,
}

pub(crate) struct Menu {
    pub kind: MenuKind,
    pub editor: LineEditor,
    pub items: Vec<MenuItem>,
    pub selection: ListState,
    /// Error message shown instead of `items`.
    pub error: Option<String>,
    pub marked_boards: Vec<BoardName>,
}

impl Menu {
    pub(crate) fn new(kind: MenuKind, service: &Service) -> Menu {
        let (editor, selection, items, marked_boards) = Default::default();
        let mut menu = Menu { kind, editor, items, selection, error: None, marked_boards };
        menu.refresh_items(service);
        menu
    }

    pub(crate) fn refresh_items(&mut self, service: &Service) {
        let input = self.editor.text().trim();
        let items = match &self.kind {
            MenuKind::Boards => build_board_items(service, input),
            MenuKind::Dates => build_date_items(service, input),
            MenuKind::History(queries) => build_history_items(queries, input),
            MenuKind::Archive => build_archive_items(input),
            MenuKind::SavedName(definition) => build_name_items(definition, input),
            MenuKind::SavedSearches => build_saved_items(service, input),
            MenuKind::Export(export) => Ok(build_path_items(export, input)),
        };
        self.error = items.as_ref().err().map(format_error);
        self.items = items.unwrap_or_default();
        self.selection = ListState::default();
    }

    /// Toggles the selected board in `marked_boards`, and clears the input.
    pub(crate) fn toggle_selected_board(&mut self, service: &Service) {
        let item = self.items.get(self.selection.selected);
        let Some(MenuSelection::Boards(boards)) = item.map(|item| &item.value) else { return };
        match boards.first() {
            None => self.marked_boards.clear(),
            Some(board) if self.marked_boards.contains(board) => {
                self.marked_boards.retain(|marked_board| marked_board != board)
            }
            Some(board) => self.marked_boards.push(board.clone()),
        }
        if !self.editor.text().is_empty() {
            self.editor = LineEditor::default();
            self.refresh_items(service);
        }
    }

    pub(crate) fn is_marked(&self, item: &MenuItem) -> bool {
        let MenuSelection::Boards(boards) = &item.value else { return false };
        boards.iter().any(|board| self.marked_boards.contains(board))
    }

    /// Returns `marked_boards` plus the board that the input selects, or else the selected item.
    pub(crate) fn get_selection(&self) -> Option<MenuSelection> {
        let item = self.items.get(self.selection.selected)?;
        let MenuSelection::Boards(selected_boards) = &item.value else {
            return Some(item.value.clone());
        };
        let mut boards = self.marked_boards.clone();
        if boards.is_empty() || !self.editor.text().is_empty() && !self.is_marked(item) {
            boards.extend_from_slice(selected_boards);
        }
        Some(MenuSelection::Boards(boards))
    }
}

fn create_item(
    label: impl Into<String>,
    detail: impl Into<String>,
    value: MenuSelection,
) -> MenuItem {
    MenuItem { label: label.into(), detail: detail.into(), value }
}

fn build_board_items(service: &Service, input: &str) -> Result<Vec<MenuItem>> {
    let mut result = service.list_boards(&ListBoardsArguments { query: input.to_owned() })?;
    anyhow::ensure!(!result.boards.is_empty(), result.notes.join(" "));
    let exact_match = service.resolve_boards(&[input.to_owned()]).unwrap_or_default();
    result.boards.sort_by_key(|board| !exact_match.contains(&board.name));
    let all_boards_item =
        input.is_empty().then(|| create_item("All boards", "", MenuSelection::Boards(Vec::new())));
    let board_items = result.boards.into_iter().map(|board| {
        let label = format!("{:17} {}", board.name, pad_to_width(&board.title, 22));
        let detail = format!("{:>15}  {}", format_count(board.threads, "thread"), board.section);
        create_item(label, detail, MenuSelection::Boards(vec![board.name]))
    });
    Ok(all_boards_item.into_iter().chain(board_items).collect())
}

fn build_date_items(service: &Service, input: &str) -> Result<Vec<MenuItem>> {
    let to_selection = |dates: DateRange| MenuSelection::Dates(dates);
    if !input.is_empty() {
        let dates = parse_date_range(input)?;
        return Ok(vec![create_item(format!("Threads begun {dates}"), "", to_selection(dates))]);
    }
    let mut items = vec![create_item("Any date", "", to_selection(DateRange::default()))];
    for (label, days) in [("The past week", 7), ("The past month", 30), ("The past year", 365)] {
        let dates = DateRange::from_days(Some(Day::today().add_days(-days)), None);
        items.push(create_item(pad_to_width(label, 16), dates.to_string(), to_selection(dates)));
    }
    for (year, threads) in service.count_threads_by_year()?.into_iter().rev() {
        let year = year.to_string();
        let dates = parse_date_range(&year)?;
        items.push(create_item(
            pad_to_width(&year, 16),
            format_count(threads, "thread"),
            to_selection(dates),
        ));
    }
    Ok(items)
}

/// Parses a single period, or a range in which either bound may be omitted.
fn parse_date_range(input: &str) -> Result<DateRange> {
    const RANGE_SEPARATORS: [&str; 9] = ["..", "。。", "~", "～", "至", "到", " to ", " - ", " "];
    // A single value may contain a space, as `7 days` does.
    let single_value = DateRange::parse_single_period(input);
    let bounds = RANGE_SEPARATORS.iter().find_map(|separator| input.split_once(separator));
    let Some(bounds) = bounds.filter(|_| single_value.is_err()) else { return Ok(single_value?) };
    let [start, end] =
        <[&str; 2]>::from(bounds).map(|end| Some(end.trim()).filter(|end| !end.is_empty()));
    Ok(DateRange::parse(start, end)?)
}

fn build_history_items(queries: &[String], input: &str) -> Result<Vec<MenuItem>> {
    let normalized_input = fold(input);
    let matches = queries.iter().filter(|query| fold(query).contains(&normalized_input));
    let items: Vec<_> =
        matches.map(|query| create_item(query, "", MenuSelection::Query(query.clone()))).collect();
    anyhow::ensure!(!queries.is_empty(), "There are no earlier queries yet.");
    anyhow::ensure!(!items.is_empty(), "No earlier query contains {input:?}.");
    Ok(items)
}

fn build_archive_items(input: &str) -> Result<Vec<MenuItem>> {
    // A drag-and-dropped path is quoted, and no shell has expanded `~`.
    let source = match input.trim_matches(['\'', '"']) {
        "" => ArchiveSource::resolve_default()?,
        input if input.starts_with('~') => ArchiveSource::Path(expand_home(input)),
        input => input.parse()?,
    };
    let verb = if matches!(source, ArchiveSource::Url(_)) { "Download" } else { "Read" };
    Ok(vec![create_item(format!("{verb} {source}"), "", MenuSelection::Archive(source))])
}
