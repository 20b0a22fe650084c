//! Saved searches: adding, listing and removing them, and their part in `forget` and `import`.

mod refresh;
mod unread;

use std::fmt;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::{FilterArguments, SearchFilter, SearchRequest, Service, format_single_line};
use crate::model::{DateRange, ThreadRef, Timestamp};
use crate::search::Sort;
pub use crate::store::saved_searches::SearchDefinition;
use crate::store::saved_searches::{ReadMarks, SavedSearch, merge_searches, parse_searches};
use crate::text::sanitize_text;
use crate::util::cancellation::CancellationToken;
pub use unread::{SavedSearchesArguments, SavedSearchesResult, UnreadSearch};

const MAX_SAVED_SEARCHES: usize = 200;
const MAX_NAME_CHARS: usize = 60;
const MAX_LISTED_NAMES: usize = 10;

#[derive(Clone, Debug, Serialize)]
pub struct SavedSearchView {
    pub name: String,
    #[serde(flatten)]
    pub definition: SearchDefinition,
}

impl SearchDefinition {
    /// Returns the definition of `request`, with its dates as absolute ones.
    pub fn from_request(request: &SearchRequest) -> SearchDefinition {
        let filter = &request.filter;
        SearchDefinition {
            query: request.query.trim().to_owned(),
            alternative_queries: request.alternatives.clone(),
            boards: filter.boards.clone(),
            excluded_boards: filter.excluded_boards.clone(),
            start_date: filter.dates.start_bound().map(|start| start.to_string()),
            end_date: filter.dates.end_bound().map(|end| end.to_string()),
            exact_only: filter.exact_only,
        }
    }

    /// Returns the request for its matches, newest first.
    pub fn to_request(&self) -> Result<SearchRequest> {
        let filter = SearchFilter {
            boards: self.boards.clone(),
            excluded_boards: self.excluded_boards.clone(),
            dates: DateRange::parse(self.start_date.as_deref(), self.end_date.as_deref())?,
            exact_only: self.exact_only,
            since_cursor: None,
        };
        Ok(SearchRequest {
            query: self.query.clone(),
            alternatives: self.alternative_queries.clone(),
            filter,
            sort: Sort::Newest,
            ..SearchRequest::default()
        })
    }
}

/// Writes the query, followed by the command-line options of the filters.
impl fmt::Display for SearchDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = vec![self.query.clone()];
        words.extend(self.alternative_queries.iter().map(|it| format!("--alternative {it:?}")));
        words.extend(self.boards.iter().map(|board| format!("--board {board}")));
        words.extend(self.excluded_boards.iter().map(|board| format!("--exclude-board {board}")));
        words.extend(self.start_date.iter().map(|date| format!("--start-date {date}")));
        words.extend(self.end_date.iter().map(|date| format!("--end-date {date}")));
        words.extend(self.exact_only.then(|| "--exact".to_owned()));
        f.write_str(&format_single_line(words.join(" ").trim(), usize::MAX))
    }
}

fn validate_name(name: &str) -> Result<()> {
    ensure!(
        (1..=MAX_NAME_CHARS).contains(&name.chars().count())
            && sanitize_text(name) == name
            && !name.contains(['\n', '\t']),
        "the name of a saved search must be one line of 1 to {MAX_NAME_CHARS} printable characters"
    );
    Ok(())
}

/// Returns the index of the search called `name`, or an error that lists the names.
fn find_search(searches: &[SavedSearch], name: &str) -> Result<usize> {
    if let Some(index) = searches.iter().position(|search| search.name == name.trim()) {
        return Ok(index);
    }
    let names = searches.iter().take(MAX_LISTED_NAMES).map(|search| search.name.as_str());
    let hint = match searches.len() {
        0 => "add one with `byr-mcp saved add NAME QUERY`".to_owned(),
        1..=MAX_LISTED_NAMES => format!("the names are {}", Vec::from_iter(names).join(", ")),
        _ => "`byr-mcp saved list` shows the names".to_owned(),
    };
    bail!("there is no saved search named {:?}; {hint}", format_single_line(name, MAX_NAME_CHARS))
}

impl Service {
    /// Resolves `filter` to a definition, keeping its dates as typed.
    pub fn define_search(
        &self,
        query: &str,
        alternatives: Vec<String>,
        filter: FilterArguments,
    ) -> Result<SearchDefinition> {
        let request = SearchRequest {
            query: query.to_owned(),
            alternatives,
            filter: self.resolve_filter(&filter)?,
            ..SearchRequest::default()
        };
        let FilterArguments { start_date, end_date, .. } = filter;
        Ok(SearchDefinition { start_date, end_date, ..SearchDefinition::from_request(&request) })
    }

    /// Saves `definition`, whose stored matches are not new. Also returns notes on its query.
    pub fn add_saved_search(
        &self,
        name: &str,
        definition: SearchDefinition,
    ) -> Result<(SavedSearchView, Vec<String>)> {
        let name = name.trim();
        validate_name(name)?;
        let mut search =
            self.prepare_search(&definition.to_request()?, &CancellationToken::default())?;
        ensure!(search.has_boards, "the search can match nothing. {}", search.notes.join(" "));
        ensure!(
            !(search.query.clauses.is_empty()
                && definition.alternative_queries.is_empty()
                && search.query.threads.is_empty()
                && search.request.boards.is_empty()),
            "a saved search needs a term or a board, as in `byr-mcp saved add jobs 实习 北京`"
        );
        let now = Timestamp::now();
        let view = SavedSearchView { name: name.to_owned(), definition: definition.clone() };
        let mut saved = SavedSearch {
            name: name.to_owned(),
            definition,
            created_at: now,
            checked_at: now,
            marks: ReadMarks::default(),
        };
        unread::mark_stored_matches(&mut saved, &mut search)?;
        let mut transaction = self.store.lock_saved_searches(&CancellationToken::default())?;
        ensure!(
            transaction.searches.iter().all(|existing| existing.name != name),
            "a saved search named {name:?} already exists; choose another name, or remove it first"
        );
        ensure!(
            transaction.searches.len() < MAX_SAVED_SEARCHES,
            "there are already {MAX_SAVED_SEARCHES} saved searches; remove one first"
        );
        transaction.searches.push(saved);
        transaction.commit()?;
        Ok((view, search.notes))
    }

    pub fn list_saved_searches(&self) -> Result<Vec<SavedSearchView>> {
        let to_view = |SavedSearch { name, definition, .. }: SavedSearch| SavedSearchView {
            name,
            definition,
        };
        Ok(self.store.read_saved_searches()?.into_iter().map(to_view).collect())
    }

    pub fn remove_saved_search(&self, name: &str) -> Result<SavedSearchView> {
        // An unknown name must not create the data directory or the lock file.
        find_search(&self.store.read_saved_searches()?, name)?;
        let mut transaction = self.store.lock_saved_searches(&CancellationToken::default())?;
        let index = find_search(&transaction.searches, name)?;
        let SavedSearch { name, definition, .. } = transaction.searches.remove(index);
        transaction.commit()?;
        Ok(SavedSearchView { name, definition })
    }

    /// Removes from every saved search the marks of the threads for which `is_forgotten` holds.
    pub(crate) fn purge_read_marks(&self, is_forgotten: impl Fn(&ThreadRef) -> bool) -> Result<()> {
        if self.store.has_saved_searches() {
            let mut transaction = self.store.lock_saved_searches(&CancellationToken::default())?;
            transaction.searches.iter_mut().for_each(|it| it.marks.remove_matching(&is_forgotten));
            transaction.commit()?;
        }
        Ok(())
    }

    /// Merges the exported file `content`, and returns whether the saved searches changed.
    pub(crate) fn restore_saved_searches(&self, content: &[u8]) -> Result<bool> {
        let mut restored = parse_searches(content)
            .map_err(|error| error.context("the saved searches in the input are invalid"))?;
        let coverage = &self.store.load_snapshot()?.coverage;
        for search in &mut restored {
            search.name = format_single_line(&search.name, usize::MAX);
            search.marks.remove_matching(|thread| coverage.is_forgotten(thread));
        }
        let mut transaction = self.store.lock_saved_searches(&CancellationToken::default())?;
        merge_searches(&mut transaction.searches, restored);
        transaction.commit()
    }
}
