//! The typed gather request, and the `gather_posts` arguments that resolve to it.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::ThreadRef;
use crate::service::budget::{DEFAULT_RESPONSE_CHARS, MAX_RESPONSE_CHARS, MIN_RESPONSE_CHARS};
use crate::service::{FilterArguments, SearchFilter, SearchRequest, Service, parse_similar_to};

pub(super) const MAX_THREADS: u32 = 20;

#[derive(Clone, Debug)]
pub struct GatherRequest {
    pub query: String,
    /// Other wordings of `query`, as given.
    pub alternatives: Vec<String>,
    /// The stored thread whose subject is searched for.
    pub similar_to: Option<ThreadRef>,
    pub filter: SearchFilter,
    pub max_threads: u32,
    /// The budget for the serialized result.
    pub max_chars: u32,
    /// Whether missing and stale threads are fetched from the forum.
    pub fetch: bool,
}

impl Default for GatherRequest {
    fn default() -> GatherRequest {
        GatherRequest {
            query: String::new(),
            alternatives: Vec::new(),
            similar_to: None,
            filter: SearchFilter::default(),
            max_threads: default_max_threads(),
            max_chars: default_max_chars(),
            fetch: default_fetch(),
        }
    }
}

impl GatherRequest {
    pub fn to_search_request(&self, limit: usize) -> SearchRequest {
        SearchRequest {
            query: self.query.clone(),
            alternatives: self.alternatives.clone(),
            similar_to: self.similar_to.clone(),
            filter: self.filter.clone(),
            limit: limit as u32,
            ..SearchRequest::default()
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct GatherArguments {
    /// The question as asked, or keywords. The operators of search_posts work here too.
    #[serde(default)]
    pub query: String,
    /// Up to 5 other wordings, searched in the same call. Send them with every question: each is 1
    /// to 3 short Chinese keywords that a thread's title would use, such as ["失眠", "睡眠 质量"] for
    /// 躺床上翻来覆去怎么办. The filters and exclusions of `query` apply to all.
    #[serde(default)]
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
    /// Only threads with a post that holds every term as typed.
    #[serde(default)]
    pub exact_only: bool,
    /// An earlier `index_cursor`: only threads with a matching post that is new since then.
    pub since_cursor: Option<String>,
    #[serde(default = "default_max_threads")]
    #[schemars(range(min = 1, max = MAX_THREADS))]
    pub max_threads: u32,
    /// For the whole reply.
    #[serde(default = "default_max_chars")]
    #[schemars(range(min = MIN_RESPONSE_CHARS, max = MAX_RESPONSE_CHARS))]
    pub max_chars: u32,
    /// Read the threads that are missing or stale from the forum.
    #[serde(default = "default_fetch")]
    pub fetch: bool,
    /// Recommended: only titles, links, dates and text. Confidence is then high unless given.
    #[serde(default)]
    pub compact: bool,
}

fn default_max_threads() -> u32 {
    8
}

fn default_max_chars() -> u32 {
    DEFAULT_RESPONSE_CHARS
}

fn default_fetch() -> bool {
    true
}

impl GatherArguments {
    pub fn new(query: String) -> GatherArguments {
        GatherArguments {
            query,
            alternative_queries: Vec::new(),
            similar_to: None,
            board: None,
            exclude_board: None,
            start_date: None,
            end_date: None,
            exact_only: false,
            since_cursor: None,
            max_threads: default_max_threads(),
            max_chars: default_max_chars(),
            fetch: default_fetch(),
            compact: false,
        }
    }

    pub fn to_request(&self, service: &Service) -> Result<GatherRequest> {
        let filter = service.resolve_filter(&FilterArguments {
            boards: Vec::from_iter(self.board.clone()),
            excluded_boards: Vec::from_iter(self.exclude_board.clone()),
            start_date: self.start_date.clone(),
            end_date: self.end_date.clone(),
            exact_only: self.exact_only,
            since_cursor: self.since_cursor.clone(),
        })?;
        Ok(GatherRequest {
            query: self.query.clone(),
            alternatives: self.alternative_queries.clone(),
            similar_to: parse_similar_to(self.similar_to.as_deref())?,
            filter,
            max_threads: self.max_threads,
            max_chars: self.max_chars,
            fetch: self.fetch,
        })
    }
}
