//! Application state: schedules the jobs that it needs and applies their results.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;

use super::editor::LineEditor;
use super::forum_search::ForumSearchState;
use super::history::QueryHistory;
use super::hits::HitList;
use super::menu::Menu;
use super::pane::ThreadPane;
use super::saved::OpenSavedSearch;
use super::similar::SimilarSearch;
use super::text_layout::format_error;
use super::workers::{Job, JobResult, SearchJob};
use crate::model::ThreadRef;
use crate::search::Sort;
use crate::service::admin::sync::{ArchiveImportReport, ArchiveProgress};
use crate::service::{
    CountResult, FullThreadView, SearchFilter, SearchRequest, Service, format_count,
};
use crate::util::cancellation::CancellationToken;
use crate::util::cancellation::CancelledError;

const NEXT_PAGE_HITS: u32 = 50;
const MAX_PAGE_HITS: usize = 100;

/// An operation that requires the real terminal or the desktop.
#[derive(Debug, PartialEq, Eq)]
pub enum SideEffect {
    OpenUrl(String),
    CopyUrl(String),
    Redraw,
    Quit,
}

#[expect(clippy::large_enum_variant, reason = "there is one value")]
pub(crate) enum ViewMode {
    Search,
    Thread,
    Menu(Menu),
}

pub(crate) struct ActiveFetch {
    pub thread: ThreadRef,
    pub cancel: CancellationToken,
    /// Fetched and total page counts.
    pub page_progress: (u32, u32),
}

pub(crate) struct AppState {
    pub service: Arc<Service>,
    pub mode: ViewMode,
    /// Scroll offset of the help screen; `None` if it is closed.
    pub help_scroll: Option<usize>,
    pub editor: LineEditor,
    /// From the command line or a saved search; dropped when the query changes.
    pub alternatives: Vec<String>,
    pub filter: SearchFilter,
    pub sort: Sort,
    pub history: QueryHistory,
    /// `None` before the first search result, and after an error.
    pub hits: Option<HitList>,
    pub error: Option<String>,
    /// The total for `hits`, which arrives after them. The previous one stays until then, to avoid flicker.
    pub count: Option<CountResult>,
    pub saved_search: Option<OpenSavedSearch>,
    pub similar_search: Option<SimilarSearch>,
    pub saved_job_count: usize,
    /// The sequence number of the search whose count is pending.
    counted_sequence: Option<u64>,
    /// Keeps the previous thread until the selected one is loaded, to avoid flicker.
    pub pane: Option<ThreadPane>,
    /// Status message, displayed until the next key press.
    pub message: Option<String>,
    pub active_fetch: Option<ActiveFetch>,
    pub archive_import: Option<(Option<ArchiveProgress>, CancellationToken)>,
    pub forum_search: ForumSearchState,
    /// Selected in the next hit list, if that has it.
    pub thread_to_reselect: Option<ThreadRef>,
    /// Type-ahead buffer: input events that wait for a pending search or thread load.
    pub pending_input: VecDeque<crossterm::event::Event>,
    pub jobs: Vec<Job>,
    pub effects: Vec<SideEffect>,
    /// Number of hits that fill the list, as of the last frame.
    pub viewport_hit_count: usize,
    /// The query or a filter has changed since the last search was enqueued.
    pub is_stale: bool,
    /// `--offset` until the first search, and `--limit`.
    first_page: (u32, Option<u32>),
    requested_sequence: u64,
    completed_sequence: u64,
    is_paging: bool,
    /// The thread requested for `pane`, and whether it is loaded.
    preview_thread: Option<(ThreadRef, bool)>,
}

impl AppState {
    /// Starts from the query, filter and page of `request`.
    pub(crate) fn new(service: Arc<Service>, request: SearchRequest) -> Result<AppState> {
        request.validate_limit()?;
        let limit = Some(request.limit).filter(|&limit| limit != SearchRequest::default().limit);
        Ok(AppState {
            mode: ViewMode::Search,
            help_scroll: None,
            editor: LineEditor::new(&request.query),
            alternatives: request.alternatives,
            filter: request.filter,
            sort: request.sort,
            history: QueryHistory::new(&service),
            service,
            hits: None,
            error: None,
            count: None,
            saved_search: None,
            similar_search: request.similar_to.map(SimilarSearch::from_thread),
            saved_job_count: 0,
            counted_sequence: None,
            pane: None,
            message: None,
            active_fetch: None,
            archive_import: None,
            forum_search: ForumSearchState::default(),
            thread_to_reselect: None,
            pending_input: VecDeque::new(),
            jobs: Vec::new(),
            effects: Vec::new(),
            viewport_hit_count: 1,
            is_stale: true,
            first_page: (request.offset, limit),
            requested_sequence: 0,
            completed_sequence: 0,
            is_paging: false,
            preview_thread: None,
        })
    }

    /// Whether the search for the current input is still pending.
    pub(crate) fn is_searching(&self) -> bool {
        self.is_stale || self.completed_sequence < self.requested_sequence && !self.is_paging
    }

    /// Whether the selected hit's thread is not loaded yet.
    pub(crate) fn is_loading(&self) -> bool {
        self.get_selected_thread()
            .is_some_and(|selected| self.preview_thread != Some((selected, true)))
    }

    pub(crate) fn is_idle(&self) -> bool {
        let is_fetching = self.active_fetch.is_some()
            || self.archive_import.is_some()
            || self.forum_search.is_running();
        let has_side_jobs = self.counted_sequence.is_some() || self.saved_job_count > 0;
        !(self.is_searching()
            || self.is_paging
            || self.is_loading()
            || is_fetching
            || has_side_jobs)
    }

    pub(crate) fn is_index_empty(&self) -> bool {
        self.hits.as_ref().is_some_and(|hits| hits.is_index_empty)
    }

    pub(crate) fn get_selected_thread(&self) -> Option<ThreadRef> {
        Some(self.hits.as_ref()?.get_selected_row()?.hit.thread_key())
    }

    /// Enqueues the required search and load jobs. Runs once per batch of input events.
    pub(crate) fn schedule_jobs(&mut self) {
        self.refresh_for_new_rows();
        if std::mem::take(&mut self.is_stale) {
            let viewport_hit_count = self.viewport_hit_count.clamp(1, MAX_PAGE_HITS) as u32;
            let offset = std::mem::take(&mut self.first_page.0);
            self.enqueue_search(offset, self.first_page.1.unwrap_or(viewport_hit_count), false);
        }
        if self.is_searching() {
            return;
        }
        if let Some(hits) = &self.hits
            && let Some(offset) = hits.next_offset
            && !self.is_paging
            && (hits.rows.len() < self.viewport_hit_count - 1
                || hits.selection.selected + hits.selection.visible_range.len().max(1)
                    > hits.rows.len()
                || !self.pending_input.is_empty() && !self.is_loading())
        {
            self.enqueue_search(offset, self.first_page.1.unwrap_or(NEXT_PAGE_HITS), true);
        }
        let selected = self.get_selected_thread();
        if selected.as_ref() != self.preview_thread.as_ref().map(|(thread, _)| thread) {
            self.jobs.extend(selected.clone().map(Job::LoadThread));
            self.preview_thread = selected.map(|thread| (thread, false));
        }
    }

    pub(crate) fn build_search_request(&self, offset: u32, limit: u32) -> SearchRequest {
        SearchRequest {
            query: self.editor.text().to_owned(),
            alternatives: self.alternatives.clone(),
            similar_to: self.similar_search.as_ref().map(|similar| similar.thread.clone()),
            filter: self.filter.clone(),
            sort: self.sort,
            offset,
            limit,
        }
    }

    fn enqueue_search(&mut self, offset: u32, limit: u32, is_next_page: bool) {
        let request = self.build_search_request(offset, limit);
        (self.requested_sequence, self.is_paging) = (self.requested_sequence + 1, is_next_page);
        self.jobs.push(Job::Search(SearchJob {
            sequence_number: self.requested_sequence,
            request,
            is_next_page,
        }));
    }

    /// Searches again if another process has filled an empty index. Otherwise does nothing.
    pub(crate) fn handle_tick(&mut self) {
        if self.is_index_empty() && self.is_idle() {
            self.is_stale = self.service.is_index_empty().is_ok_and(|is_empty| !is_empty);
        }
    }

    pub(crate) fn handle_job_result(&mut self, result: JobResult) {
        match result {
            JobResult::Hits(search, hits) => self.handle_hits(&search, hits),
            JobResult::ThreadLoaded(thread, posts) => self.handle_loaded_thread(thread, posts),
            JobResult::ThreadFetched(thread, posts) => self.handle_fetched_thread(&thread, posts),
            JobResult::FetchProgress(page_progress) => {
                self.active_fetch.iter_mut().for_each(|fetch| fetch.page_progress = page_progress);
            }
            JobResult::ArchiveProgress(latest_progress) => {
                self.archive_import
                    .iter_mut()
                    .for_each(|(progress, _)| *progress = Some(latest_progress));
            }
            JobResult::ArchiveImported(result) => self.handle_archive_result(result),
            JobResult::Count(sequence_number, count) => {
                if self.counted_sequence.take_if(|pending| *pending == sequence_number).is_some() {
                    self.count = count;
                }
            }
            JobResult::SavedSearch(result) => self.handle_saved_search_result(result),
            JobResult::ForumRowsStored => self.forum_search.record_new_rows(),
            JobResult::ForumSearched(sequence_number, result) => {
                self.handle_forum_result(sequence_number, result)
            }
            JobResult::Message(message) => self.message = Some(message),
        }
    }

    /// Also applies the result of a superseded search, as it is newer than the displayed hits.
    fn handle_hits(&mut self, search: &SearchJob, result: Result<HitList>) {
        self.completed_sequence = search.sequence_number;
        self.is_paging &= self.completed_sequence < self.requested_sequence;
        match (&mut self.hits, result) {
            (Some(hits), Ok(page)) if search.is_next_page => hits.append_page(page),
            (Some(hits), Err(error)) if search.is_next_page => {
                (hits.next_offset, self.message) = (None, Some(format_error(&error)));
            }
            (_, result) => {
                self.counted_sequence = Some(search.sequence_number);
                self.jobs.push(Job::Count(search.sequence_number, search.request.clone()));
                self.error = result.as_ref().err().map(format_error);
                (self.hits, self.preview_thread) = (result.ok(), None);
                if let Some((hits, thread)) = self.hits.as_mut().zip(self.thread_to_reselect.take())
                {
                    let index = hits.rows.iter().position(|row| row.hit.thread_key() == thread);
                    hits.selection.selected = index.unwrap_or(0);
                }
                if self.get_selected_thread().is_none() {
                    self.pane = None;
                }
            }
        }
    }

    fn handle_loaded_thread(&mut self, thread: ThreadRef, posts: Result<FullThreadView>) {
        let Some(hits) = &self.hits else { return };
        let Some(row) = hits.get_selected_row().filter(|row| row.hit.thread_key() == thread) else {
            return;
        };
        if self.preview_thread != Some((thread.clone(), false)) {
            return;
        }
        self.preview_thread = Some((thread, true));
        if let Err(error) = &posts {
            self.message = Some(format_error(error));
        }
        let create_pane = |posts| ThreadPane::new(posts, row.hit.clone(), hits.matcher.clone());
        self.pane = posts.ok().map(create_pane);
    }

    fn handle_fetched_thread(&mut self, thread: &ThreadRef, posts: Result<FullThreadView>) {
        if self.active_fetch.take_if(|fetch| fetch.thread == *thread).is_some() {
            match (posts, &mut self.pane) {
                (Ok(posts), Some(pane)) => pane.replace_content(posts),
                (Err(error), Some(pane)) => {
                    pane.content.notes = vec![format_error(&error.context("not fetched"))];
                }
                (_, None) => {}
            }
        }
    }

    fn handle_archive_result(&mut self, result: Result<ArchiveImportReport>) {
        (self.archive_import, self.is_stale) = (None, true);
        self.message = Some(match result {
            Ok(report) => {
                let skipped = report.skipped.first().map(|first| {
                    format!(" Skipped {}, the first at {first}.", report.skipped.len())
                });
                let titles = format_count(report.threads as u64, "title");
                format!("Stored {titles}. Type to search them.{}", skipped.unwrap_or_default())
            }
            Err(error) if error.is::<CancelledError>() => "Stopped; nothing was stored.".to_owned(),
            Err(error) => format_error(&error),
        });
    }
}
