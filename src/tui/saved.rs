//! Saving the current search, and opening a saved one with its unread hits marked.

use std::collections::BTreeSet;

use anyhow::Result;

use super::editor::LineEditor;
use super::menu::{MenuItem, MenuSelection};
use super::state::AppState;
use super::text_layout::{format_error, measure_width, pad_to_width};
use super::workers::{Job, JobResult};
use crate::model::ThreadRef;
use crate::service::{
    SavedSearchView, SavedSearchesArguments, SearchDefinition, Service, format_count,
};
use crate::text::fold;
use crate::util::cancellation::CancellationToken;

const MAX_MARKED_HITS: u32 = 1000;

pub(crate) struct OpenSavedSearch {
    pub name: String,
    pub unread_threads: BTreeSet<ThreadRef>,
}

/// Runs on a worker, because a concurrent `saved check` may hold the lock.
pub(crate) enum SavedSearchJob {
    Add(String, SearchDefinition),
    LoadUnread(String),
    MarkRead(String, ThreadRef),
}

impl SavedSearchJob {
    pub(crate) fn run_job(self, service: &Service, cancel: &CancellationToken) -> JobResult {
        JobResult::SavedSearch(match self {
            SavedSearchJob::Add(name, definition) => {
                service.add_saved_search(&name, definition).map(|_| SavedSearchOutcome::Added(name))
            }
            SavedSearchJob::LoadUnread(name) => {
                let arguments =
                    SavedSearchesArguments { name: Some(name.clone()), limit: MAX_MARKED_HITS };
                service.get_saved_searches(&arguments, cancel).map(|result| {
                    let hits = result.searches.iter().flat_map(|search| &search.hits);
                    SavedSearchOutcome::Unread(name, hits.map(|hit| hit.thread_key()).collect())
                })
            }
            SavedSearchJob::MarkRead(name, thread) => {
                service.mark_thread_read(&name, &thread).map(|()| SavedSearchOutcome::Marked)
            }
        })
    }
}

pub(crate) enum SavedSearchOutcome {
    Added(String),
    Unread(String, BTreeSet<ThreadRef>),
    Marked,
}

impl AppState {
    fn enqueue_saved_search_job(&mut self, job: SavedSearchJob) {
        self.saved_job_count += 1;
        self.jobs.push(Job::SavedSearch(job));
    }

    pub(crate) fn save_current_search(&mut self, name: String) {
        let definition = SearchDefinition::from_request(&self.build_search_request(0, 1));
        self.enqueue_saved_search_job(SavedSearchJob::Add(name, definition));
    }

    pub(crate) fn open_saved_search(&mut self, saved: SavedSearchView) {
        let request = match saved.definition.to_request() {
            Ok(request) => request,
            Err(error) => return self.message = Some(format_error(&error)),
        };
        self.editor = LineEditor::new(&request.query);
        (self.filter, self.sort) = (request.filter, request.sort);
        (self.alternatives, self.similar_search) = (request.alternatives, None);
        self.enqueue_saved_search_job(SavedSearchJob::LoadUnread(saved.name.clone()));
        self.saved_search =
            Some(OpenSavedSearch { name: saved.name, unread_threads: BTreeSet::new() });
    }

    /// Does nothing unless `thread` is unread in the open saved search.
    pub(crate) fn mark_thread_read(&mut self, thread: &ThreadRef) {
        if let Some(saved) = &mut self.saved_search
            && saved.unread_threads.remove(thread)
        {
            let job = SavedSearchJob::MarkRead(saved.name.clone(), thread.clone());
            self.enqueue_saved_search_job(job);
        }
    }

    pub(crate) fn handle_saved_search_result(&mut self, result: Result<SavedSearchOutcome>) {
        self.saved_job_count -= 1;
        match result {
            Ok(SavedSearchOutcome::Added(name)) => {
                self.message = Some(format!("Saved as {name}. F3 opens it, with what is new."));
            }
            Ok(SavedSearchOutcome::Unread(name, threads)) => {
                if let Some(saved) = self.saved_search.as_mut().filter(|saved| saved.name == name) {
                    let count = format_count(threads.len() as u64, "unread thread");
                    self.message = Some(format!("{name} has {count}. Enter marks one as read."));
                    saved.unread_threads = threads;
                }
            }
            Ok(SavedSearchOutcome::Marked) => {}
            Err(error) => self.message = Some(format_error(&error)),
        }
    }
}

pub(crate) fn build_saved_items(service: &Service, input: &str) -> Result<Vec<MenuItem>> {
    let mut searches = service.list_saved_searches()?;
    anyhow::ensure!(!searches.is_empty(), "No search is saved yet. F2 saves the current one.");
    searches.retain(|it| fold(&format!("{} {}", it.name, it.definition)).contains(&fold(input)));
    anyhow::ensure!(!searches.is_empty(), "No saved search contains {input:?}.");
    let name_columns = searches.iter().map(|it| measure_width(&it.name)).max().unwrap_or(0);
    let to_item = |saved: SavedSearchView| MenuItem {
        label: pad_to_width(&saved.name, name_columns + 2),
        detail: saved.definition.to_string(),
        value: MenuSelection::SavedSearch(saved),
    };
    Ok(searches.into_iter().map(to_item).collect())
}

/// An empty `input` offers the query as the name.
pub(crate) fn build_name_items(
    definition: &SearchDefinition,
    input: &str,
) -> Result<Vec<MenuItem>> {
    let name = if input.is_empty() { &definition.query } else { input };
    anyhow::ensure!(!name.is_empty(), "Type a name for this search.");
    Ok(vec![MenuItem {
        label: format!("Save as {name}  "),
        detail: definition.to_string(),
        value: MenuSelection::SavedName(name.to_owned()),
    }])
}
