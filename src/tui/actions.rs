//! State transitions for each action.

use crossterm::event::Event;

use super::editor::LineEditor;
use super::keys::{self, Action, ScrollAmount};
use super::menu::{Menu, MenuKind, MenuSelection};
use super::state::{ActiveFetch, AppState, SideEffect, ViewMode};
use super::workers::Job;
use crate::search::Sort;
use crate::service::SearchDefinition;
use crate::util::cancellation::CancellationToken;

const HELP_PAGE_LINES: usize = 10;

impl AppState {
    pub(crate) fn handle_input(&mut self, event: Event) {
        match self.map_event_to_action(&event) {
            Some(Action::Quit) => self.dispatch_action(Action::Quit),
            _ => self.pending_input.push_back(event),
        }
        self.process_pending_input();
    }

    /// Processes `pending_input` up to the first action that depends on a pending job.
    pub(crate) fn process_pending_input(&mut self) {
        while let Some(event) = self.pending_input.front() {
            let action = self.map_event_to_action(event);
            if action.as_ref().is_some_and(|action| self.should_defer_action(action)) {
                return;
            }
            self.pending_input.pop_front();
            action.into_iter().for_each(|action| self.dispatch_action(action));
        }
    }

    fn map_event_to_action(&self, event: &Event) -> Option<Action> {
        match &self.mode {
            _ if self.help_scroll.is_some() => keys::map_pager_event(event),
            ViewMode::Thread => keys::map_pager_event(event),
            ViewMode::Search => keys::map_editor_event(event, self.editor.text().is_empty()),
            ViewMode::Menu(menu) => keys::map_editor_event(event, menu.editor.text().is_empty()),
        }
    }

    fn should_defer_action(&self, action: &Action) -> bool {
        let needs_next_page = |amount: ScrollAmount| {
            self.hits.as_ref().is_some_and(|hits| {
                hits.next_offset.is_some()
                    && hits.selection.get_target_index(amount) >= hits.rows.len()
            })
        };
        match action {
            _ if self.help_scroll.is_some() || !matches!(self.mode, ViewMode::Search) => false,
            Action::Move(amount) => self.is_searching() || needs_next_page(*amount),
            Action::OpenUrl | Action::CopyUrl | Action::FindSimilar | Action::ExportMarkdown => {
                self.is_searching()
            }
            Action::Accept | Action::ScrollPreview(_) => self.is_searching() || self.is_loading(),
            _ => false,
        }
    }

    fn dispatch_action(&mut self, action: Action) {
        self.message = None;
        match (action, &mut self.help_scroll) {
            (Action::Quit, _) => self.request_quit(),
            (Action::Redraw, _) => {
                self.is_stale |= matches!(self.mode, ViewMode::Search);
                self.effects.push(SideEffect::Redraw);
            }
            (Action::ToggleHelp, None) => self.help_scroll = Some(0),
            (Action::ToggleHelp | Action::Back | Action::Accept, Some(_)) => {
                self.help_scroll = None
            }
            (Action::Move(amount), Some(scroll_offset)) => {
                *scroll_offset =
                    scroll_offset.saturating_add_signed(amount.to_line_delta(HELP_PAGE_LINES));
            }
            (_, Some(_)) => {}
            (action, None) => match self.mode {
                ViewMode::Search => self.handle_search_action(action),
                ViewMode::Thread => self.handle_thread_action(action),
                ViewMode::Menu(_) => self.handle_menu_action(action),
            },
        }
    }

    fn handle_search_action(&mut self, action: Action) {
        let url = self
            .hits
            .as_ref()
            .and_then(|hits| Some(hits.get_selected_row()?.hit.thread.url.clone()));
        if url.is_some()
            && matches!(
                action,
                Action::Move(_) | Action::Accept | Action::OpenUrl | Action::CopyUrl
            )
        {
            self.history.record_query(self.editor.text());
        }
        match action {
            Action::Edit(edit) => {
                let previous_query = self.editor.text().trim().to_owned();
                self.message = self.editor.apply_edit(edit).err().map(|error| error.to_string());
                if self.editor.text().trim() != previous_query {
                    self.handle_query_change();
                }
            }
            Action::Move(amount) => {
                self.hits
                    .iter_mut()
                    .for_each(|hits| hits.selection.move_selection(amount, hits.rows.len()));
            }
            Action::ScrollPreview(amount) => {
                self.pane.iter_mut().for_each(|pane| pane.scroll_by(amount))
            }
            Action::Accept if self.archive_import.is_some() => {}
            Action::Accept if self.is_index_empty() => self.show_menu(MenuKind::Archive),
            Action::Accept => self.open_selected_thread(),
            Action::SearchForum => self.start_forum_search(),
            Action::Back if self.forum_search.is_running() => self.forum_search.stop_search(),
            Action::Back if self.similar_search.is_some() => self.end_similar_search(),
            Action::Back => match &self.archive_import {
                Some((_, cancel)) => cancel.cancel(),
                None => self.request_quit(),
            },
            Action::SelectBoards => self.show_menu(MenuKind::Boards),
            Action::SelectDates => self.show_menu(MenuKind::Dates),
            Action::ShowHistory => self.show_menu(MenuKind::History(self.history.list_queries())),
            Action::FindSimilar => self.start_similar_search(),
            Action::SaveSearch if self.similar_search.is_some() => {
                self.message = Some("Only a query can be saved; Esc goes back to it.".to_owned());
            }
            Action::SaveSearch => {
                let definition = SearchDefinition::from_request(&self.build_search_request(0, 1));
                self.show_menu(MenuKind::SavedName(definition));
            }
            Action::ShowSavedSearches => self.show_menu(MenuKind::SavedSearches),
            Action::ExportMarkdown => self.start_export(),
            Action::CycleSort => {
                self.sort = match self.sort {
                    Sort::Relevance => Sort::Newest,
                    Sort::Newest => Sort::Oldest,
                    Sort::Oldest => Sort::Replies,
                    Sort::Replies => Sort::Relevance,
                };
                self.is_stale = true;
            }
            Action::ToggleExact => {
                self.filter.exact_only ^= true;
                self.is_stale = true;
            }
            Action::OpenUrl => url.into_iter().for_each(|url| self.open_url(url)),
            Action::CopyUrl => url.into_iter().for_each(|url| self.copy_url(url)),
            _ => {}
        }
    }

    fn handle_thread_action(&mut self, action: Action) {
        let Some(pane) = &mut self.pane else { return self.mode = ViewMode::Search };
        let url = pane.get_current_url().to_owned();
        match action {
            Action::Move(amount) => pane.scroll_by(amount),
            Action::MoveByPosts(delta) => pane.move_by_posts(delta),
            Action::MoveToMatch(direction) => {
                let has_match = pane.move_to_match(direction);
                self.message = (!has_match).then(|| "No post's text holds a match.".to_owned());
            }
            Action::OpenUrl => self.open_url(url),
            Action::CopyUrl => self.copy_url(url),
            Action::FindSimilar => self.start_similar_search(),
            Action::ExportMarkdown => self.start_export(),
            Action::Back => {
                self.active_fetch.take().into_iter().for_each(|fetch| fetch.cancel.cancel());
                self.mode = ViewMode::Search;
            }
            _ => {}
        }
    }

    fn handle_menu_action(&mut self, action: Action) {
        let ViewMode::Menu(menu) = &mut self.mode else { return };
        match action {
            Action::Edit(edit) => {
                self.message = menu.editor.apply_edit(edit).err().map(|error| error.to_string());
                menu.refresh_items(&self.service);
            }
            Action::Move(amount) => menu.selection.move_selection(amount, menu.items.len()),
            Action::ShowHistory => {
                menu.selection.move_selection(ScrollAmount::Lines(1), menu.items.len())
            }
            Action::SelectBoards => menu.toggle_selected_board(&self.service),
            Action::Accept => menu
                .get_selection()
                .into_iter()
                .for_each(|selection| self.apply_menu_selection(selection)),
            Action::Back => self.close_menu(),
            _ => {}
        }
    }

    pub(crate) fn handle_query_change(&mut self) {
        (self.is_stale, self.saved_search, self.alternatives) = (true, None, Vec::new());
    }

    pub(crate) fn close_menu(&mut self) {
        self.mode = match &self.mode {
            ViewMode::Menu(Menu { kind: MenuKind::Export(export), .. }) if export.is_thread => {
                ViewMode::Thread
            }
            _ => ViewMode::Search,
        };
    }

    pub(crate) fn show_menu(&mut self, kind: MenuKind) {
        self.mode = ViewMode::Menu(Menu::new(kind, &self.service));
    }

    fn apply_menu_selection(&mut self, selection: MenuSelection) {
        match selection {
            MenuSelection::Boards(boards) => {
                // A selection, including "All boards", replaces `--exclude-board`.
                (self.filter.boards, self.filter.excluded_boards) = (boards, Vec::new());
            }
            MenuSelection::Dates(dates) => self.filter.dates = dates,
            MenuSelection::Query(query) => {
                self.editor = LineEditor::new(&query);
                self.handle_query_change();
            }
            MenuSelection::SavedName(name) => {
                self.save_current_search(name);
                return self.close_menu();
            }
            MenuSelection::SavedSearch(saved) => self.open_saved_search(saved),
            MenuSelection::ExportPath(path) => return self.finish_export(&path),
            MenuSelection::Archive(source) => {
                let cancel = CancellationToken::default();
                self.archive_import = Some((None, cancel.clone()));
                self.jobs.push(Job::ImportArchive(source, cancel));
            }
        }
        (self.mode, self.is_stale) = (ViewMode::Search, true);
    }

    /// Also fetches the thread; moving the selection sends no request.
    fn open_selected_thread(&mut self) {
        let Some(thread) = self.get_selected_thread().filter(|_| self.pane.is_some()) else {
            return;
        };
        self.mode = ViewMode::Thread;
        self.mark_thread_read(&thread);
        if !self.service.is_demo() {
            let cancel = CancellationToken::default();
            self.active_fetch = Some(ActiveFetch {
                thread: thread.clone(),
                cancel: cancel.clone(),
                page_progress: (0, 0),
            });
            self.jobs.push(Job::FetchThread(thread, cancel));
        }
    }

    fn open_url(&mut self, url: String) {
        if self.service.is_demo() {
            self.message = Some("This thread is made up, so there is nothing to open.".to_owned());
        } else {
            self.message = Some(format!("Opening {url}"));
            self.effects.push(SideEffect::OpenUrl(url));
        }
    }

    fn copy_url(&mut self, url: String) {
        // Terminals do not acknowledge a clipboard write, so the message includes the URL.
        self.message = Some(format!("Copied, if the terminal allows it: {url}"));
        self.effects.push(SideEffect::CopyUrl(url));
    }

    fn request_quit(&mut self) {
        self.history.record_query(self.editor.text());
        self.pending_input.clear();
        self.effects.push(SideEffect::Quit);
    }
}
