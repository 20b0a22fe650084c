//! The filter that search and gather share, and its resolution from user input.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::boards::resolve_board_list;
use super::{IndexCursor, Service};
use crate::model::{BoardName, DateRange};
use crate::search::Request;

/// Restricts a query to some boards and dates. The default matches every thread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SearchFilter {
    /// Empty means all boards.
    pub boards: Vec<BoardName>,
    pub excluded_boards: Vec<BoardName>,
    pub dates: DateRange,
    /// Disables synonyms, partial matches and repost collapsing.
    pub exact_only: bool,
    /// Restricts the query to the posts that are new since this commit.
    pub since_cursor: Option<IndexCursor>,
}

impl From<&Request> for SearchFilter {
    fn from(request: &Request) -> SearchFilter {
        SearchFilter {
            boards: request.boards.clone(),
            excluded_boards: request.excluded_boards.clone(),
            dates: request.dates,
            exact_only: request.exact_only,
            since_cursor: None,
        }
    }
}

/// A [`SearchFilter`] as the user wrote it, in tool arguments or command-line options.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FilterArguments {
    /// Each item is a comma-separated list of board names or Chinese titles.
    pub boards: Vec<String>,
    pub excluded_boards: Vec<String>,
    pub start_date: Option<String>,
    pub end_date: Option<String>,
    pub exact_only: bool,
    pub since_cursor: Option<String>,
}

impl Service {
    /// Parses the dates of `arguments`, and resolves its boards against the index.
    pub fn resolve_filter(&self, arguments: &FilterArguments) -> Result<SearchFilter> {
        let dates =
            DateRange::parse(arguments.start_date.as_deref(), arguments.end_date.as_deref())?;
        Ok(SearchFilter {
            boards: self.resolve_boards(&arguments.boards)?,
            excluded_boards: self.resolve_boards(&arguments.excluded_boards)?,
            dates,
            exact_only: arguments.exact_only,
            since_cursor: arguments.since_cursor.as_deref().map(str::parse).transpose()?,
        })
    }

    /// Resolves comma-separated `lists` of names or Chinese titles to sorted, distinct boards.
    pub fn resolve_boards(&self, lists: &[String]) -> Result<Vec<BoardName>> {
        if lists.is_empty() {
            return Ok(Vec::new());
        }
        resolve_board_list(&*self.store.load_snapshot()?, &lists.join(","))
    }
}
