//! Key bindings. An IME intercepts letter keys, so every action also has a non-letter binding.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::editor::{CursorMotion, EditOperation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScrollAmount {
    Lines(isize),
    Pages(isize),
    Start,
    End,
}

impl ScrollAmount {
    pub(crate) fn to_line_delta(self, page_lines: usize) -> isize {
        match self {
            ScrollAmount::Lines(lines) => lines,
            ScrollAmount::Pages(pages) => pages * page_lines.max(1).cast_signed(),
            ScrollAmount::Start => isize::MIN,
            ScrollAmount::End => isize::MAX,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Edit(EditOperation),
    /// Moves the list selection, or scrolls the thread or the help.
    Move(ScrollAmount),
    ScrollPreview(ScrollAmount),
    MoveByPosts(isize),
    MoveToMatch(isize),
    Accept,
    Back,
    /// Opens the board menu; inside it, toggles the selected board.
    SelectBoards,
    SelectDates,
    CycleSort,
    ToggleExact,
    ShowHistory,
    SaveSearch,
    ShowSavedSearches,
    FindSimilar,
    ExportMarkdown,
    SearchForum,
    OpenUrl,
    CopyUrl,
    ToggleHelp,
    Redraw,
    Quit,
}

pub(crate) const SEARCH_KEYS: [(&str, &str); 14] = [
    ("↑ ↓ PgUp PgDn", "choose a hit"),
    ("Shift-↑ Shift-↓", "scroll the preview"),
    ("Enter F5", "read, search the forum"),
    ("Ctrl-O Ctrl-Y", "open, copy its link"),
    ("Tab Ctrl-T", "pick boards, dates"),
    ("Ctrl-S", "change the order"),
    ("Ctrl-X", "exact hits only"),
    ("Ctrl-R", "earlier queries"),
    ("F2 F3", "save, saved searches"),
    ("F4 F6", "similar, write a file"),
    ("Ctrl-W Ctrl-U", "erase a word, the line"),
    ("Ctrl-L", "redraw, search again"),
    ("F1 Ctrl-/", "this help"),
    ("Esc Ctrl-C", "quit"),
];

pub(crate) const THREAD_KEYS: [(&str, &str); 7] = [
    ("↑ ↓ j k", "scroll"),
    ("PgUp PgDn Space", "scroll a page"),
    ("Home End g G", "the start, the end"),
    ("← →", "previous, next post"),
    ("Tab Shift-Tab", "next, previous match"),
    ("o y", "open, copy this post"),
    ("Esc q", "back to the hits"),
];

/// Filters out key releases, which Windows also reports.
fn get_key_press(event: &Event) -> Option<KeyEvent> {
    event.as_key_event().filter(|key| key.kind != KeyEventKind::Release)
}

/// Bindings for the modes that have an input line.
pub(crate) fn map_editor_event(event: &Event, is_line_empty: bool) -> Option<Action> {
    use KeyCode::*;
    if let Event::Paste(text) = event {
        return Some(Action::Edit(EditOperation::Insert(text.clone())));
    }
    let key = get_key_press(event)?;
    let [control, alt, shift] = [KeyModifiers::CONTROL, KeyModifiers::ALT, KeyModifiers::SHIFT]
        .map(|modifier| key.modifiers.contains(modifier));
    let move_cursor = |motion| Action::Edit(EditOperation::Move(motion));
    let delete_to = |motion| Action::Edit(EditOperation::Delete(motion));
    Some(match key.code {
        Char('?' | '？') if is_line_empty => Action::ToggleHelp,
        // Windows reports AltGr as Ctrl+Alt.
        Char(c) if control == alt => Action::Edit(EditOperation::Insert(c.into())),
        Char('b') if alt => move_cursor(CursorMotion::WordLeft),
        Char('f') if alt => move_cursor(CursorMotion::WordRight),
        Char('d') if alt => delete_to(CursorMotion::WordRight),
        Char(_) if alt => return None,
        Char('a') | Home => move_cursor(CursorMotion::Start),
        Char('e') | End => move_cursor(CursorMotion::End),
        Left if control || alt => move_cursor(CursorMotion::WordLeft),
        Right if control || alt => move_cursor(CursorMotion::WordRight),
        Char('b') | Left => move_cursor(CursorMotion::Left),
        Char('f') | Right => move_cursor(CursorMotion::Right),
        Char('d') if is_line_empty => Action::Back,
        Backspace if control || alt => delete_to(CursorMotion::WordLeft),
        Char('h') | Backspace => delete_to(CursorMotion::Left),
        Char('d') | Delete => delete_to(CursorMotion::Right),
        Char('w') => delete_to(CursorMotion::WordLeft),
        Char('u') => delete_to(CursorMotion::Start),
        Char('k') => delete_to(CursorMotion::End),
        Up if shift => Action::ScrollPreview(ScrollAmount::Lines(-1)),
        Down if shift => Action::ScrollPreview(ScrollAmount::Lines(1)),
        Tab => Action::SelectBoards,
        Char('t') => Action::SelectDates,
        Char('s') => Action::CycleSort,
        Char('x') => Action::ToggleExact,
        Char('r') => Action::ShowHistory,
        F(5) => Action::SearchForum,
        _ => return map_global_key(key),
    })
}

/// Bindings for the thread view and the help screen.
pub(crate) fn map_pager_event(event: &Event) -> Option<Action> {
    use KeyCode::*;
    let key = get_key_press(event)?;
    Some(match key.code {
        _ if key.modifiers.contains(KeyModifiers::CONTROL) => return map_global_key(key),
        Char('k') => Action::Move(ScrollAmount::Lines(-1)),
        Char('j') => Action::Move(ScrollAmount::Lines(1)),
        Char('b') => Action::Move(ScrollAmount::Pages(-1)),
        Char(' ') => Action::Move(ScrollAmount::Pages(1)),
        Char('g') | Home => Action::Move(ScrollAmount::Start),
        Char('G') | End => Action::Move(ScrollAmount::End),
        Left => Action::MoveByPosts(-1),
        Right => Action::MoveByPosts(1),
        Char('N') | BackTab => Action::MoveToMatch(-1),
        Char('n') | Tab => Action::MoveToMatch(1),
        Char('o') => Action::OpenUrl,
        Char('y') => Action::CopyUrl,
        Char('?' | '？') => Action::ToggleHelp,
        Char('q') | Backspace => Action::Back,
        _ => return map_global_key(key),
    })
}

fn map_global_key(key: KeyEvent) -> Option<Action> {
    use KeyCode::*;
    Some(match key.code {
        Char(_) if !key.modifiers.contains(KeyModifiers::CONTROL) => return None,
        Char('p') | Up => Action::Move(ScrollAmount::Lines(-1)),
        Char('n' | 'j') | Down => Action::Move(ScrollAmount::Lines(1)),
        PageUp => Action::Move(ScrollAmount::Pages(-1)),
        PageDown => Action::Move(ScrollAmount::Pages(1)),
        Enter => Action::Accept,
        Char('g') | Esc => Action::Back,
        Char('o') => Action::OpenUrl,
        Char('y') => Action::CopyUrl,
        // Most terminals send Ctrl-/ as the byte that crossterm calls Ctrl-7.
        Char('/' | '7') | F(1) => Action::ToggleHelp,
        F(2) => Action::SaveSearch,
        F(3) => Action::ShowSavedSearches,
        F(4) => Action::FindSimilar,
        F(6) => Action::ExportMarkdown,
        Char('l') => Action::Redraw,
        Char('c' | 'q') => Action::Quit,
        _ => return None,
    })
}
