//! Diagnoses a search with no hits by relaxing each constraint in turn until one matches.

use std::sync::Arc;

use anyhow::Result;

use crate::model::DateRange;
use crate::search::{self, Expression, Matcher, Query, Request, Sort, SynonymMap, Term};
use crate::service::SearchOutput;

const MAX_TESTED_TERMS: usize = 8;

pub(crate) fn diagnose_no_hits(
    output: &SearchOutput,
    synonyms: &Arc<SynonymMap>,
) -> Result<String> {
    let (query, snapshot) = (&output.query, &output.snapshot);
    let request = Request { offset: 0, limit: 0, ..output.request.clone() };
    let has_hits = |matcher: &Matcher, request| {
        anyhow::Ok(search::execute_search(snapshot, matcher, &request)?.has_more)
    };
    let has_hits_with_request = |relaxed: Request| has_hits(&output.matcher, relaxed);
    let has_hits_with_query = |relaxed: Query| {
        let mut matcher = Matcher::new(&relaxed, synonyms);
        output.matcher.list_alternatives().for_each(|(text, _)| _ = matcher.add_alternative(text));
        has_hits(&matcher, request.clone())
    };
    let unfiltered = Request {
        boards: Vec::new(),
        excluded_boards: Vec::new(),
        dates: DateRange::default(),
        ..request.clone()
    };
    let (has_boards, has_dates) = (!request.boards.is_empty(), !request.dates.is_unbounded());

    if output.request.offset > 0 && has_hits_with_request(request.clone())? {
        return Ok("The offset is past the last hit.".to_owned());
    }
    if request.doc_filter.is_some() {
        return Ok("No matching post is new since that cursor.".to_owned());
    }
    if has_dates
        && has_hits_with_request(Request { dates: DateRange::default(), ..request.clone() })?
    {
        return Ok(format!("Nothing matches {}, but other dates do; widen them.", request.dates));
    }
    if has_boards && has_hits_with_request(Request { boards: Vec::new(), ..request.clone() })? {
        return Ok("Nothing matches on that board, but other boards do; drop the board.".to_owned());
    }
    if has_boards && has_dates && has_hits_with_request(unfiltered.clone())? {
        return Ok("There are matches only on other boards at other dates; drop both.".to_owned());
    }
    if !request.excluded_boards.is_empty()
        && has_hits_with_request(Request { excluded_boards: Vec::new(), ..request.clone() })?
    {
        return Ok("Every match is on an excluded board; drop the exclusion.".to_owned());
    }
    if !query.threads.is_empty()
        && has_hits_with_query(Query { threads: Vec::new(), ..query.clone() })?
    {
        return Ok("Nothing matches in the linked thread; drop the link.".to_owned());
    }
    if query.only_op && has_hits_with_query(Query { only_op: false, ..query.clone() })? {
        return Ok("Only replies match; drop is:op.".to_owned());
    }
    if !query.excluded.is_empty()
        && has_hits_with_query(Query { excluded: Vec::new(), ..query.clone() })?
    {
        let terms: Vec<_> = query.excluded.iter().map(|term| format!("-{term}")).collect();
        return Ok(format!("Every match is removed by {}.", terms.join(" ")));
    }

    if output.similar_to.is_some() {
        return Ok("No other stored thread on that subject matches.".to_owned());
    }

    let mut absent_terms = Vec::new();
    for clause in query.clauses.iter().take(MAX_TESTED_TERMS) {
        let single_clause_query = Query { clauses: vec![clause.clone()], ..Query::default() };
        if !has_hits(
            &Matcher::new(&single_clause_query, synonyms),
            Request { sort: Sort::Newest, ..unfiltered.clone() },
        )? {
            absent_terms.push(format_clause(clause));
        }
    }
    let cause = match &absent_terms[..] {
        [] if query.clauses.is_empty() => return Ok("No thread passes the filters.".to_owned()),
        [] if query.clauses.len() > MAX_TESTED_TERMS => {
            "No post holds all the terms; drop some".into()
        }
        [] => "Each term is in the index, but no post holds them all; drop one".to_owned(),
        terms => {
            format!("The index has no {}; try a shorter or another word", terms.join(" and no "))
        }
    };
    let is_strict = request.exact_only || request.sort != Sort::Relevance;
    if is_strict
        && has_hits_with_request(Request {
            exact_only: false,
            sort: Sort::Relevance,
            ..request.clone()
        })?
    {
        return Ok(format!("{cause}, or see near matches: sort by relevance, and not exact only."));
    }
    Ok(format!("{cause}, or sync what the coverage lacks."))
}

fn format_clause(clause: &Expression) -> String {
    let format_term = |term: &Term| {
        format!("{:?}{}", term.raw_text, if term.title_only { " in a title" } else { "" })
    };
    let operands = match clause {
        Expression::Or(operands) => &operands[..],
        _ => std::slice::from_ref(clause),
    };
    let format_operand =
        |operand: &Expression| operand.as_term().map_or_else(|| operand.to_string(), format_term);
    operands.iter().map(format_operand).collect::<Vec<_>>().join(" or ")
}
