//! Runs a query and its alternatives, and takes one page of the result.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::bm25::Bm25;
use super::candidates::CandidateGenerator;
use super::executor::QueryExecutor;
use super::fusion::{FUSION_DEPTH, MergedRanking, RankFusion, SortedUnion};
use super::verifier::{RankedHit, Verifier};
use crate::index::Snapshot;
use crate::search::{Hit, Matcher, Page, Request, Snippet, Sort};
use crate::text::{NormalizedText, extract_own_text};

pub fn execute_search(snapshot: &Snapshot, matcher: &Matcher, request: &Request) -> Result<Page> {
    let is_scored = request.sort == Sort::Relevance
        && matcher.list_plans().any(|plan| !plan.clauses.is_empty());
    let bm25 = is_scored.then(|| Bm25::new(snapshot));
    let generators: Vec<_> =
        matcher.list_plans().map(|plan| CandidateGenerator::new(snapshot, plan, request)).collect();
    let page_ranks = request.offset..request.offset + request.limit;
    let is_single = generators.len() == 1;
    // One hit past the page decides `has_more`.
    let expected_count = if is_scored && !is_single { FUSION_DEPTH } else { page_ranks.end + 1 };
    let mut executors: Vec<_> = (generators.iter())
        .map(|generator| {
            let snippet_ranks = if is_single { page_ranks.clone() } else { 0..0 };
            let verifier = Verifier::new(generator, bm25.as_ref());
            QueryExecutor::new(verifier, request, expected_count, snippet_ranks)
        })
        .collect();
    let mut ranking: Box<dyn MergedRanking> = match executors.pop_if(|_| is_single) {
        Some(executor) => Box::new(executor),
        None if is_scored => Box::new(RankFusion::new(executors)?),
        None => Box::new(SortedUnion::new(executors)),
    };

    let (mut page, mut rank) = (Page::default(), 0);
    let mut seen_originals = FxHashSet::default();
    while let Some(ranked) = ranking.next_hit()? {
        if !seen_originals.insert(ranked.original) {
            continue;
        }
        if rank == page_ranks.end {
            page.has_more = true;
            break;
        }
        if page_ranks.contains(&rank) {
            page.hits.push(add_snippet(ranked, matcher));
        }
        rank += 1;
    }
    Ok(page)
}

fn add_snippet(ranked: RankedHit, matcher: &Matcher) -> Hit {
    let mut hit = ranked.hit;
    if !ranked.has_snippet {
        let own_text = hit.post.as_ref().map_or_default(|post| extract_own_text(&post.body));
        let plan = matcher.get_plan(hit.matched_query.as_deref());
        hit.snippet =
            Snippet::new(plan, hit.kind, &hit.record.metadata, &NormalizedText::new(&own_text));
    }
    hit
}
