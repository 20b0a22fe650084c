//! Groups by term: one count for each term, and for each member of a vocabulary group.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::groups::{IndexScope, sort_by_size};
use super::{CountGroup, ThreadCounts};
use crate::search::Query;
use crate::service::search::PreparedSearch;
use crate::service::{Service, format_count, format_single_line};
use crate::text::fold;

const MAX_TERM_CHARS: usize = 100;
/// Limits the work that a user's vocabulary group can cause.
const MAX_EXPANDED_TERMS: usize = 1000;

impl Service {
    pub(super) fn group_by_term(
        &self,
        search: &PreparedSearch,
        terms: &[String],
        notes: &mut Vec<String>,
    ) -> Result<Vec<CountGroup>> {
        let synonyms = self.get_synonyms().0;
        // Maps a normalized term to its key, and to whether it is listed even with no match.
        let mut keys = BTreeMap::new();
        for term in terms.iter().map(|term| term.trim()) {
            ensure!(
                term.chars().nth(MAX_TERM_CHARS).is_none(),
                "a term is over {MAX_TERM_CHARS} characters; shorten it"
            );
            let members = synonyms.list_members(&fold(term));
            if !members.is_empty() {
                notes.push(format!(
                    "{term} is a vocabulary group of {}; those with a match are listed.",
                    format_count(members.len() as u64, "member")
                ));
            }
            // Beside other terms, a group such as 考公 is also a subject of the comparison.
            if members.is_empty() || terms.len() > 1 {
                keys.insert(fold(term), (term, true));
            }
            for member in members {
                keys.entry(member.to_owned()).or_insert((member, false));
            }
        }
        ensure!(
            keys.len() <= MAX_EXPANDED_TERMS,
            "the terms stand for {} words, and at most {MAX_EXPANDED_TERMS} can be counted; \
             use a smaller vocabulary group",
            keys.len()
        );
        let indexed_threads = IndexScope::new(search).count_threads(0..u64::MAX);
        let mut groups = Vec::new();
        for (term, is_always_listed) in keys.into_values() {
            let matches =
                search.find_matches(&search.matcher.intersect_with(&parse_term(term)?))?;
            let counts = ThreadCounts::from_matches(&search.snapshot, &matches);
            if counts.threads > 0 || is_always_listed {
                let key = format_single_line(term, MAX_TERM_CHARS);
                groups.push(CountGroup { key, counts, indexed_threads });
            }
        }
        Ok(sort_by_size(groups))
    }
}

fn parse_term(term: &str) -> Result<Query> {
    let query = Query::parse(term);
    ensure!(
        query.boards.is_empty()
            && query.excluded_boards.is_empty()
            && query.threads.is_empty()
            && query.excluded_threads.is_empty(),
        "the term {term:?} has a board or a link; move that to the query"
    );
    ensure!(!query.clauses.is_empty(), "the term {term:?} has no word to count; remove it");
    Ok(query)
}
