//! `count_posts`: exact numbers of matching threads, in total and by group.

mod groups;
mod request;
mod terms;

use std::fmt;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{SearchFilter, SearchRequest, Service, format_count, format_number};
use crate::index::Snapshot;
use crate::search::{Sort, ThreadMatch};
use crate::util::cancellation::CancellationToken;
pub use request::{CountArguments, CountRequest, GroupBy};

/// The default limit on the members of a vocabulary group.
const DEFAULT_TERM_GROUPS: usize = 15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ThreadCounts {
    /// Exact and equivalent matches, with every repost counted.
    pub threads: u64,
    /// With reposts counted once.
    pub distinct_threads: u64,
    /// How many of `threads` have a term only across a word boundary (考公 in 想考公共营养师).
    pub incidental_threads: u64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CountGroup {
    pub key: String,
    #[serde(flatten)]
    pub counts: ThreadCounts,
    /// All stored threads of this group within the board and date filters.
    pub indexed_threads: u64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CountResult {
    /// What the index holds and lacks. It comes first so that a cut reply keeps it.
    pub coverage: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub counts: ThreadCounts,
    /// Periods in order; boards and terms from the largest.
    pub groups: Vec<CountGroup>,
    /// The filter, including the query's operators.
    #[serde(skip)]
    pub filter: SearchFilter,
}

impl ThreadCounts {
    fn from_matches(snapshot: &Snapshot, matches: &[ThreadMatch]) -> ThreadCounts {
        let parents = matches.iter().map(|thread| thread.parent);
        ThreadCounts {
            threads: matches.len() as u64,
            distinct_threads: snapshot.get_repost_groups().count_distinct(parents) as u64,
            incidental_threads: matches.iter().filter(|it| it.is_incidental).count() as u64,
        }
    }
}

/// Writes a sentence, which omits the counts that add nothing.
impl fmt::Display for ThreadCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", format_count(self.threads, "thread"))?;
        if self.distinct_threads < self.threads {
            write!(f, ", or {} with reposts counted once", format_number(self.distinct_threads))?;
        }
        if self.incidental_threads > 0 {
            write!(
                f,
                "; {} only by an incidental substring",
                format_number(self.incidental_threads)
            )?;
        }
        f.write_str(".")
    }
}

impl Service {
    /// Fails with `Cancelled` soon after `cancel` is set.
    pub fn count_posts(
        &self,
        request: &CountRequest,
        cancel: &CancellationToken,
    ) -> Result<CountResult> {
        let group_by = request.resolve_grouping()?;
        let unsorted = SearchRequest { sort: Sort::Newest, ..request.search.clone() };
        let mut search = self.prepare_search(&unsorted, cancel)?;
        let mut notes = std::mem::take(&mut search.notes);
        let matches = search.find_matches(&search.matcher)?;
        let counts = ThreadCounts::from_matches(&search.snapshot, &matches);
        let mut groups = match group_by {
            None => Vec::new(),
            Some(GroupBy::Year) => groups::group_by_period(&search, matches, groups::YEAR),
            Some(GroupBy::Month) => groups::group_by_period(&search, matches, groups::MONTH),
            Some(GroupBy::Board) => groups::group_by_board(&search, matches),
            Some(GroupBy::Term) => self.group_by_term(&search, &request.terms, &mut notes)?,
        };
        let default_limit = match group_by {
            Some(GroupBy::Term) => DEFAULT_TERM_GROUPS + request.terms.len() - 1,
            _ => usize::MAX,
        };
        let limit = request.limit.map_or(default_limit, |limit| limit as usize);
        let omitted_count = groups.len().saturating_sub(limit);
        if omitted_count > 0 {
            let is_period = matches!(group_by, Some(GroupBy::Year | GroupBy::Month));
            groups.drain(if is_period { 0..omitted_count } else { limit..groups.len() });
            let noun = if is_period { "earlier group" } else { "smaller group" };
            let omitted = format_count(omitted_count as u64, noun);
            notes.push(format!("Not listed: {omitted}; raise the limit to see them."));
        }
        if counts.threads == 0 && !search.query.clauses.is_empty() && !search.snapshot.is_empty() {
            notes.push("Only threads with every term are counted; try fewer keywords.".to_owned());
        }
        let filter = SearchFilter::from(&search.request);
        let coverage = self.describe_coverage(&search.snapshot, &filter);
        Ok(CountResult { coverage, notes, counts, groups, filter })
    }
}
