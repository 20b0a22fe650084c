//! The typed search request, and the `search_posts` arguments that resolve to it.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::ThreadRef;
use crate::search::Sort;
use crate::service::{FilterArguments, SearchDefinition, SearchFilter, Service, parse_similar_to};

const DEFAULT_HITS: u32 = 10;
const MAX_HITS: u32 = 100;

/// One page of a search. Every front end converts its input to this.
#[derive(Clone, Debug)]
pub struct SearchRequest {
    pub query: String,
    /// Other wordings of `query`, as given.
    pub alternatives: Vec<String>,
    /// The stored thread whose subject is searched for.
    pub similar_to: Option<ThreadRef>,
    pub filter: SearchFilter,
    pub sort: Sort,
    pub offset: u32,
    pub limit: u32,
}

impl Default for SearchRequest {
    fn default() -> SearchRequest {
        SearchRequest {
            query: String::new(),
            alternatives: Vec::new(),
            similar_to: None,
            filter: SearchFilter::default(),
            sort: Sort::Relevance,
            offset: 0,
            limit: DEFAULT_HITS,
        }
    }
}

impl SearchRequest {
    /// Describes the query and the filters in one line, as the title of a report.
    pub fn describe(&self) -> String {
        let description = SearchDefinition::from_request(self).to_string();
        match &self.similar_to {
            Some(thread) => format!("threads like {thread} {description}"),
            None if description.is_empty() => "all threads".to_owned(),
            None => description,
        }
    }

    pub fn validate_limit(&self) -> Result<()> {
        ensure!(
            (1..=MAX_HITS).contains(&self.limit),
            "the limit must be from 1 to {MAX_HITS}, but is {}",
            self.limit
        );
        Ok(())
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SearchArguments {
    /// Keywords separated by spaces, or a whole question. Operators: "an exact run", -without,
    /// (a OR b) c, title:term, board:Job, -board:JobInfo, is:op. Leave it out to list the newest
    /// threads.
    pub query: String,
    /// Up to 5 other wordings, searched in the same call. Send them with every question: each is 1
    /// to 3 short Chinese keywords that a thread's title would use, such as ["失眠", "睡眠 质量"] for
    /// 躺床上翻来覆去怎么办. The filters and exclusions of `query` apply to all.
    pub alternative_queries: Vec<String>,
    /// The URL of a stored thread: finds others on its subject. `query` may then be empty.
    pub similar_to: Option<String>,
    /// Board names or Chinese titles, with commas between.
    #[schemars(transform = crate::util::schema::mark_comma_separated)]
    pub board: Option<String>,
    /// Boards to leave out, such as JobInfo,ParttimeJob for no job adverts.
    #[schemars(transform = crate::util::schema::mark_comma_separated)]
    pub exclude_board: Option<String>,
    /// Inclusive: 2024, 2024-03, 2024-03-05, today, or 7d, 2w, 3m, 1y ago.
    pub start_date: Option<String>,
    /// Inclusive; as start_date.
    pub end_date: Option<String>,
    #[schemars(range(min = 1, max = MAX_HITS))]
    pub limit: u32,
    /// The `next_offset` of the page before.
    pub offset: u32,
    pub sort: Sort,
    /// Only posts that hold every term as typed, with reposts listed apart.
    pub exact_only: bool,
    /// Recommended: only titles, links, dates and text. Confidence is then high unless given.
    pub compact: bool,
    /// An earlier `index_cursor`: only threads with a matching post that is new since then.
    pub since_cursor: Option<String>,
}

impl Default for SearchArguments {
    fn default() -> SearchArguments {
        SearchArguments {
            query: String::new(),
            alternative_queries: Vec::new(),
            similar_to: None,
            board: None,
            exclude_board: None,
            start_date: None,
            end_date: None,
            limit: DEFAULT_HITS,
            offset: 0,
            sort: Sort::Relevance,
            exact_only: false,
            compact: false,
            since_cursor: None,
        }
    }
}

impl SearchArguments {
    pub fn to_request(&self, service: &Service) -> Result<SearchRequest> {
        let filter = service.resolve_filter(&FilterArguments {
            boards: Vec::from_iter(self.board.clone()),
            excluded_boards: Vec::from_iter(self.exclude_board.clone()),
            start_date: self.start_date.clone(),
            end_date: self.end_date.clone(),
            exact_only: self.exact_only,
            since_cursor: self.since_cursor.clone(),
        })?;
        Ok(SearchRequest {
            query: self.query.clone(),
            alternatives: self.alternative_queries.clone(),
            similar_to: parse_similar_to(self.similar_to.as_deref())?,
            filter,
            sort: self.sort,
            offset: self.offset,
            limit: self.limit,
        })
    }
}
