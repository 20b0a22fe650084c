//! Validates `alternative_queries` and adds them to a compiled query.

use anyhow::{Result, ensure};

use super::MAX_QUERY_CHARS;
use crate::search::{Matcher, Query};
use crate::service::views::format_count;

pub(crate) const MAX_ALTERNATIVES: usize = 5;

/// Adds the first `MAX_ALTERNATIVES` usable `alternatives`, and a note for each kind left out.
pub(crate) fn add_alternatives(
    matcher: &mut Matcher,
    alternatives: &[String],
    notes: &mut Vec<String>,
) -> Result<()> {
    let (mut added_count, mut unusable_count, mut has_filter) = (0, 0, false);
    let mut remaining = alternatives.iter();
    while added_count < MAX_ALTERNATIVES
        && let Some(text) = remaining.next()
    {
        ensure!(
            text.chars().nth(MAX_QUERY_CHARS).is_none(),
            "an alternative query is over {MAX_QUERY_CHARS} characters; shorten it to its key terms"
        );
        if matcher.add_alternative(text) {
            added_count += 1;
            has_filter |= has_location_filter(&Query::parse(text));
        } else {
            unusable_count += 1;
        }
    }
    if unusable_count > 0 {
        let count = format_count(unusable_count, "empty or repeated alternative");
        notes.push(format!("Ignored {count}."));
    }
    if remaining.len() > 0 {
        let count = format_count(remaining.len() as u64, "alternative");
        notes.push(format!("Ignored the last {count}: at most {MAX_ALTERNATIVES} are searched."));
    }
    if has_filter {
        notes.push("Ignored a board or link in an alternative: put it in the query.".to_owned());
    }
    Ok(())
}

fn has_location_filter(query: &Query) -> bool {
    !(query.boards.is_empty()
        && query.excluded_boards.is_empty()
        && query.threads.is_empty()
        && query.excluded_threads.is_empty())
}
