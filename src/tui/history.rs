//! Query history, one query per line in an owner-only file. I/O errors are ignored.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use crate::service::{MAX_QUERY_CHARS, Service, format_single_line};
use crate::util::fs;

const MAX_HISTORY_ENTRIES: usize = 500;

pub(crate) struct QueryHistory {
    /// `None` in demo mode.
    path: Option<PathBuf>,
    /// Those of this run that could not be saved, the oldest first.
    session_queries: Vec<String>,
    last_query: String,
    service: Arc<Service>,
    /// The number of tombstones when `last_query` was recorded, or at launch.
    tombstone_count: usize,
}

impl QueryHistory {
    pub(crate) fn new(service: &Arc<Service>) -> QueryHistory {
        QueryHistory {
            path: service.get_history_path(),
            session_queries: Vec::new(),
            last_query: String::new(),
            service: service.clone(),
            tombstone_count: service.count_tombstones(),
        }
    }

    /// Returns distinct queries, newest first, including those of other processes.
    pub(crate) fn list_queries(&self) -> Vec<String> {
        let contents = self.read_file();
        let session_queries = self.session_queries.iter().map(String::as_str);
        let unsaved = session_queries.filter(|query| !contents.lines().any(|line| line == *query));
        let all_queries: Vec<_> = contents.lines().chain(unsaved).collect();
        let mut queries = Vec::new();
        for query in all_queries
            .into_iter()
            .rev()
            .map(|line| format_single_line(line.trim(), MAX_QUERY_CHARS))
        {
            if queries.len() < MAX_HISTORY_ENTRIES && !query.is_empty() && !queries.contains(&query)
            {
                queries.push(query);
            }
        }
        queries
    }

    pub(crate) fn record_query(&mut self, query: &str) {
        let query = query.trim();
        if query.is_empty() || query == self.last_query {
            return;
        }
        query.clone_into(&mut self.last_query);
        // If `forget` has run meanwhile, `query` may have been typed to find the forgotten text.
        let previous_count =
            std::mem::replace(&mut self.tombstone_count, self.service.count_tombstones());
        if previous_count != self.tombstone_count
            && !self.service.is_query_text_stored(query).unwrap_or(false)
        {
            return;
        }
        if self.path.is_none() || self.append_to_file(query).is_err() {
            self.session_queries.push(query.to_owned());
        }
    }

    fn read_file(&self) -> String {
        let bytes = self.path.as_ref().and_then(|path| std::fs::read(path).ok());
        encoding_rs::UTF_8.decode(&bytes.unwrap_or_default()).0.into_owned()
    }

    /// Appends, so concurrent processes keep their entries. Compacts at twice the entry limit.
    fn append_to_file(&self, query: &str) -> std::io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let contents = self.read_file();
        let separator = if contents.is_empty() || contents.ends_with('\n') { "" } else { "\n" };
        let mut file = fs::build_open_options().append(true).create(true).open(path)?;
        file.write_all(format!("{separator}{query}\n").as_bytes())?;
        drop(file);
        if contents.lines().count() < 2 * MAX_HISTORY_ENTRIES {
            return Ok(());
        }
        let compacted: String =
            self.list_queries().into_iter().rev().map(|query| query + "\n").collect();
        fs::replace_atomically(path, compacted.as_bytes())
    }
}
