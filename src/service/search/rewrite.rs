//! Wordings that the service derives for a search: a spelling correction, and those of `similar_to`.

use anyhow::{Context, Result, ensure};

use super::SearchRequest;
use crate::index::Snapshot;
use crate::model::{ThreadRef, ThreadUrl};
use crate::search::{self, Matcher, Query};

/// Parses the `similar_to` argument. A blank value is ignored.
pub fn parse_similar_to(url: Option<&str>) -> Result<Option<ThreadRef>> {
    let url = url.map(str::trim).filter(|url| !url.is_empty());
    let parsed = url.map(|url| url.parse::<ThreadUrl>()).transpose();
    Ok(parsed.map_err(|error| anyhow::anyhow!("similar_to: {error}"))?.map(|url| url.thread))
}

/// Returns the corrected spelling of `search.query`, which parses to `query`, and adds a note.
pub(crate) fn correct_spelling(
    snapshot: &Snapshot,
    search: &SearchRequest,
    query: &Query,
    matcher: &Matcher,
    notes: &mut Vec<String>,
) -> Result<Option<String>> {
    if search.filter.exact_only {
        return Ok(None);
    }
    let corrected =
        search::correct_query(snapshot, matcher.get_synonyms(), search.query.trim(), query)?;
    notes.extend(corrected.iter().map(|corrected| {
        format!("Also searched for {corrected}. Put a term in quotes to keep its spelling.")
    }));
    Ok(corrected)
}

/// Replaces `matcher` with one for the subject of `thread`. The terms of `raw_query` are added to
/// every wording, and move out of `query`, which gains `thread` and its reposts as exclusions.
pub(crate) fn compile_similar_query(
    snapshot: &Snapshot,
    thread: &ThreadRef,
    raw_query: &str,
    query: &mut Query,
    matcher: &mut Matcher,
) -> Result<()> {
    let url = thread.url();
    let address = snapshot.find_thread(thread).with_context(|| {
        format!("similar_to: {url} is not stored; fetch it with get_thread or `byr-mcp read {url}`, then try again")
    })?;
    let synonyms = matcher.get_synonyms().clone();
    let subject_queries = search::list_subject_queries(snapshot, &synonyms, address)?;
    ensure!(
        !subject_queries.is_empty(),
        "similar_to: {url} has no keyword to search for; use a query instead"
    );

    query.clauses.clear();
    for excluded in snapshot.get_repost_groups().iter_reposts(address).chain([address]) {
        query.excluded_threads.push(snapshot.read_thread_record_at(excluded)?.metadata.key);
    }
    *matcher = Matcher::new(query, &synonyms);
    let terms: String =
        Query::parse(raw_query).clauses.iter().map(|clause| format!("{clause} ")).collect();
    for subject_query in subject_queries {
        matcher.add_alternative(&format!("{terms}{subject_query}"));
    }
    Ok(())
}
