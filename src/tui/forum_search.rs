//! Searches the forum for the current query, and refreshes the hits as rows arrive.

use anyhow::Result;

use super::state::{AppState, ViewMode};
use super::text_layout::format_error;
use super::workers::Job;
use crate::service::ForumSearchResult;
use crate::util::cancellation::CancellationToken;

/// About a screen of hits.
const FORUM_SEARCH_THREADS: u32 = 10;

#[derive(Default)]
pub(crate) struct ForumSearchState {
    /// The token of the running search.
    cancel: Option<CancellationToken>,
    /// Identifies the latest search, so that the result of a stopped one is ignored.
    sequence_number: u64,
    /// Rows were stored that the hit list does not show yet.
    has_new_rows: bool,
}

impl ForumSearchState {
    pub(crate) fn is_running(&self) -> bool {
        self.cancel.is_some()
    }

    pub(crate) fn stop_search(&mut self) {
        self.cancel.take().into_iter().for_each(|cancel| cancel.cancel());
        self.sequence_number += 1;
    }

    pub(crate) fn record_new_rows(&mut self) {
        self.has_new_rows = true;
    }
}

impl AppState {
    pub(crate) fn start_forum_search(&mut self) {
        self.forum_search.stop_search();
        if self.editor.text().trim().is_empty() && self.similar_search.is_none() {
            self.message = Some("Type a query first; F5 searches the forum for it.".to_owned());
            return;
        }
        self.history.record_query(self.editor.text());
        let cancel = self.forum_search.cancel.insert(CancellationToken::default()).clone();
        let request = self.build_search_request(0, FORUM_SEARCH_THREADS);
        self.jobs.push(Job::SearchForum(self.forum_search.sequence_number, request, cancel));
    }

    pub(crate) fn handle_forum_result(
        &mut self,
        sequence_number: u64,
        result: Result<ForumSearchResult>,
    ) {
        if sequence_number == self.forum_search.sequence_number {
            self.forum_search.cancel = None;
            let format_notes = |result: ForumSearchResult| result.notes.join(" ");
            self.message = Some(result.map_or_else(|error| format_error(&error), format_notes));
        }
    }

    /// Searches the index again if rows have arrived. An open thread or menu defers that.
    pub(crate) fn refresh_for_new_rows(&mut self) {
        if matches!(self.mode, ViewMode::Search)
            && !self.is_searching()
            && std::mem::take(&mut self.forum_search.has_new_rows)
        {
            // Keep a hit that the user has moved to under the selection.
            let has_moved = self.hits.as_ref().is_some_and(|hits| hits.selection.selected > 0);
            self.thread_to_reselect = self.get_selected_thread().filter(|_| has_moved);
            self.is_stale = true;
        }
    }
}
