//! The typed count request, and the `count_posts` arguments that resolve to it.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::service::{FilterArguments, SearchRequest, Service};

pub(super) const MAX_TERMS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GroupBy {
    Year,
    Month,
    Board,
    Term,
}

#[derive(Clone, Debug, Default)]
pub struct CountRequest {
    /// Its sort order and page are ignored.
    pub search: SearchRequest,
    /// `None` means [`GroupBy::Term`] if there are `terms`.
    pub group_by: Option<GroupBy>,
    pub terms: Vec<String>,
    /// The maximum number of groups.
    pub limit: Option<u32>,
}

impl CountRequest {
    /// Validates the grouping options, and returns the grouping that they imply.
    pub(super) fn resolve_grouping(&self) -> Result<Option<GroupBy>> {
        let term_count = self.terms.len();
        ensure!(
            term_count <= MAX_TERMS,
            "there are {term_count} terms, and at most {MAX_TERMS} can be counted; split them \
             over several calls"
        );
        ensure!(self.limit != Some(0), "the limit must be 1 or more, but is 0");
        let group_by = self.group_by.or((term_count > 0).then_some(GroupBy::Term));
        match group_by == Some(GroupBy::Term) {
            true => ensure!(term_count > 0, "grouping by term needs terms, such as 用人单位"),
            false => ensure!(
                term_count == 0,
                "terms apply only when grouping by term; move them to the query, or group by term"
            ),
        }
        Ok(group_by)
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CountArguments {
    /// Keywords, with the operators of search_posts. Leave it out to count all threads.
    pub query: String,
    /// Up to five other wordings. A thread that matches several is counted once.
    pub alternative_queries: Vec<String>,
    /// Board names or Chinese titles, with commas between.
    #[schemars(transform = crate::util::schema::mark_comma_separated)]
    pub board: Option<String>,
    /// Boards to leave out.
    #[schemars(transform = crate::util::schema::mark_comma_separated)]
    pub exclude_board: Option<String>,
    /// Inclusive: 2024, 2024-03, 2024-03-05, today, or 7d, 2w, 3m, 1y ago.
    pub start_date: Option<String>,
    /// Inclusive; as start_date.
    pub end_date: Option<String>,
    /// Only posts that hold every term as typed.
    pub exact_only: bool,
    /// An earlier `index_cursor`: only threads with a matching post that is new since then.
    pub since_cursor: Option<String>,
    pub group_by: Option<GroupBy>,
    /// For group_by term: each is counted together with `query`.
    #[schemars(length(max = MAX_TERMS))]
    pub terms: Vec<String>,
    /// The most groups to list. Unless given, 15 members of a vocabulary group, and all others.
    #[schemars(range(min = 1))]
    pub limit: Option<u32>,
    /// Recommended: a group omits distinct_threads if it equals threads, and incidental_threads if 0.
    pub compact: bool,
}

impl CountArguments {
    pub fn to_request(&self, service: &Service) -> Result<CountRequest> {
        let filter = service.resolve_filter(&FilterArguments {
            boards: Vec::from_iter(self.board.clone()),
            excluded_boards: Vec::from_iter(self.exclude_board.clone()),
            start_date: self.start_date.clone(),
            end_date: self.end_date.clone(),
            exact_only: self.exact_only,
            since_cursor: self.since_cursor.clone(),
        })?;
        Ok(CountRequest {
            search: SearchRequest {
                query: self.query.clone(),
                alternatives: self.alternative_queries.clone(),
                filter,
                ..SearchRequest::default()
            },
            group_by: self.group_by,
            terms: self.terms.clone(),
            limit: self.limit,
        })
    }
}
