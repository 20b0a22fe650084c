//! Lists the threads on the subject of the selected one, and returns to the previous search.

use super::editor::LineEditor;
use super::state::{AppState, ViewMode};
use crate::model::ThreadRef;
use crate::search::Sort;

pub(crate) struct SimilarSearch {
    pub thread: ThreadRef,
    pub title: String,
    /// The query and the sort order that Esc restores.
    previous_search: (String, Sort),
}

impl SimilarSearch {
    /// For `--similar-to`, where no search came before.
    pub(crate) fn from_thread(thread: ThreadRef) -> SimilarSearch {
        SimilarSearch { title: thread.to_string(), thread, previous_search: Default::default() }
    }
}

impl AppState {
    pub(crate) fn start_similar_search(&mut self) {
        let Some(row) = self.hits.as_ref().and_then(|hits| hits.get_selected_row()) else {
            return self.message = Some("Choose a hit first; F4 finds threads like it.".to_owned());
        };
        let previous_search = match self.similar_search.take() {
            Some(similar) => similar.previous_search,
            None => (self.editor.text().to_owned(), self.sort),
        };
        let (thread, title) = (row.hit.thread_key(), row.hit.thread.title.clone());
        self.similar_search = Some(SimilarSearch { thread, title, previous_search });
        self.active_fetch.take().into_iter().for_each(|fetch| fetch.cancel.cancel());
        self.replace_search("", Sort::Relevance);
    }

    pub(crate) fn end_similar_search(&mut self) {
        if let Some(SimilarSearch { previous_search: (query, sort), .. }) =
            self.similar_search.take()
        {
            self.replace_search(&query, sort);
        }
    }

    fn replace_search(&mut self, query: &str, sort: Sort) {
        (self.editor, self.sort, self.mode) = (LineEditor::new(query), sort, ViewMode::Search);
        self.handle_query_change();
    }
}
