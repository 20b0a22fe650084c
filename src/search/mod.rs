//! Thread search: the query language, ranking with one hit per thread, and highlighting.
//!
//! A query compiles to a plan of conditions, which runs as a sequence of tiers. Each tier is a
//! two-phase match: the index yields candidates, and the top-ranked ones are verified against their
//! stored text.

mod execute;
mod highlight;
mod match_kind;
mod matcher;
mod query;
mod similar;
mod spelling;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::index::format::record::ThreadRecord;
use crate::index::{DocAddress, DocFilter};
use crate::model::{BoardName, DateRange, Post};
use crate::util::cancellation::CancellationToken;
pub use execute::{ThreadMatch, execute_search, find_matching_threads};
pub use highlight::{Snippet, find_best_window};
pub use match_kind::MatchKind;
pub use matcher::{Matcher, NormalizedPost};
pub(crate) use query::is_stop_word;
pub use query::{Expression, Query, SynonymMap, SynonymParseError, Term};
pub use similar::list_subject_queries;
pub use spelling::correct_query;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sort {
    #[default]
    Relevance,
    Newest,
    Oldest,
    Replies,
}

/// Whether a thread is probably about what was asked (high), or overlaps it by chance (low).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    High,
    Low,
}

/// The parameters of a search other than its query.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Empty means all boards.
    pub boards: Vec<BoardName>,
    pub excluded_boards: Vec<BoardName>,
    pub dates: DateRange,
    /// If set, only these posts can match. It must belong to the searched snapshot.
    pub doc_filter: Option<Arc<DocFilter>>,
    pub sort: Sort,
    pub exact_only: bool,
    pub offset: usize,
    pub limit: usize,
    /// Checked before each segment and each candidate.
    pub cancel: CancellationToken,
}

/// A matching thread with its top-ranked post.
#[derive(Clone, Debug)]
pub struct Hit {
    /// The address of the thread's parent document.
    pub address: DocAddress,
    pub record: ThreadRecord,
    /// `None` if only the thread's title is stored.
    pub post: Option<Post>,
    pub kind: MatchKind,
    pub confidence: Confidence,
    /// The fraction of the query that the title and the best passage cover, from 0 to 1.
    pub coverage: f32,
    /// The alternative that `kind`, `missing` and `snippet` refer to; `None` for the query itself.
    pub matched_query: Option<String>,
    /// The terms or content words that a partial hit lacks.
    pub missing: Vec<String>,
    pub snippet: Snippet,
}

#[derive(Debug, Default)]
pub struct Page {
    pub hits: Vec<Hit>,
    pub has_more: bool,
}
