//! Combines the rankings of a query and its alternatives into one order that does not depend on
//! the page.

use std::cmp::Reverse;
use std::collections::VecDeque;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::executor::QueryExecutor;
use super::verifier::RankedHit;
use crate::search::{Confidence, Hit, MatchKind};

/// This many hits of each ranking are fused. Later ones follow in turns.
pub(crate) const FUSION_DEPTH: usize = 15;
/// An alternative with this many full hits adds no partial ones to the fusion, which cost the most.
const SUFFICIENT_FULL_HITS: usize = 4;
/// The `k` of reciprocal rank fusion.
const RANK_OFFSET: f32 = 10.0;
/// The weight of the query's own hits, relative to those of an alternative.
const QUERY_WEIGHT: f32 = 1.5;
const PARTIAL_WEIGHT: f32 = 0.6;
/// A hit on single characters has no coverage, but retains its order.
const MIN_COVERAGE: f32 = 0.05;

/// Yields the hits of several rankings. A thread may be yielded again from another ranking.
pub(crate) trait MergedRanking {
    fn next_hit(&mut self) -> Result<Option<RankedHit>>;
}

impl MergedRanking for QueryExecutor<'_> {
    fn next_hit(&mut self) -> Result<Option<RankedHit>> {
        QueryExecutor::next_hit(self)
    }
}

/// Orders the hits of one thread: the least represents it.
fn get_preference(ranked: &RankedHit) -> impl Ord + use<> {
    let hit = &ranked.hit;
    (hit.confidence, hit.kind == MatchKind::Partial, hit.matched_query.is_some(), hit.kind)
}

/// A k-way merge of rankings that are sorted by a field.
pub(crate) struct SortedUnion<'a> {
    /// Each ranking with its next hit.
    rankings: Vec<(QueryExecutor<'a>, Option<RankedHit>)>,
}

impl<'a> SortedUnion<'a> {
    pub(crate) fn new(executors: Vec<QueryExecutor<'a>>) -> SortedUnion<'a> {
        SortedUnion { rankings: executors.into_iter().map(|executor| (executor, None)).collect() }
    }
}

impl MergedRanking for SortedUnion<'_> {
    fn next_hit(&mut self) -> Result<Option<RankedHit>> {
        for (executor, head) in self.rankings.iter_mut().filter(|(_, head)| head.is_none()) {
            *head = executor.next_hit()?;
        }
        let heads = self.rankings.iter_mut().filter_map(|(_, head)| {
            let ranked = head.as_ref()?;
            let order = Reverse((ranked.key, ranked.hit.record.metadata.key.id));
            Some(((order, get_preference(ranked)), head))
        });
        Ok(heads.min_by(|a, b| a.0.cmp(&b.0)).and_then(|(_, head)| head.take()))
    }
}

/// Reciprocal rank fusion, weighted by coverage. High-confidence hits come first.
pub(crate) struct RankFusion<'a> {
    high_hits: VecDeque<RankedHit>,
    /// The rankings whose last hit had high confidence, which are read before `low_hits`.
    high_rankings: VecDeque<QueryExecutor<'a>>,
    low_hits: VecDeque<RankedHit>,
    low_rankings: VecDeque<QueryExecutor<'a>>,
}

impl<'a> RankFusion<'a> {
    pub(crate) fn new(executors: Vec<QueryExecutor<'a>>) -> Result<RankFusion<'a>> {
        let (mut high_rankings, mut low_rankings) = (VecDeque::new(), VecDeque::new());
        let mut threads: Vec<(f32, RankedHit)> = Vec::new();
        let mut thread_indexes = FxHashMap::default();
        for mut executor in executors {
            let top_hits = take_top_hits(&mut executor)?;
            match top_hits.get(FUSION_DEPTH - 1).map(|ranked| ranked.hit.confidence) {
                Some(Confidence::High) => high_rankings.push_back(executor),
                _ => low_rankings.push_back(executor),
            }
            for (rank, ranked) in top_hits.into_iter().enumerate() {
                let score = compute_weight(&ranked.hit) / (RANK_OFFSET + rank as f32);
                let index = *thread_indexes.entry(ranked.original).or_insert(threads.len());
                match threads.get_mut(index) {
                    None => threads.push((score, ranked)),
                    Some((sum, best)) => {
                        *sum += score;
                        if get_preference(&ranked) < get_preference(best) {
                            *best = ranked;
                        }
                    }
                }
            }
        }
        threads.sort_by(|a, b| b.0.total_cmp(&a.0));
        let hits = threads.into_iter().map(|(_, ranked)| ranked);
        let (high_hits, low_hits) =
            hits.partition(|ranked| ranked.hit.confidence == Confidence::High);
        Ok(RankFusion { high_hits, high_rankings, low_hits, low_rankings })
    }
}

fn take_top_hits(executor: &mut QueryExecutor) -> Result<Vec<RankedHit>> {
    let is_alternative = executor.is_alternative();
    let (mut hits, mut max_kind) = (Vec::new(), MatchKind::Partial);
    while hits.len() < FUSION_DEPTH
        && let Some(ranked) = executor.next_hit_up_to(max_kind)?
    {
        let is_full =
            ranked.hit.kind != MatchKind::Partial && ranked.hit.confidence == Confidence::High;
        hits.push(ranked);
        if is_alternative && is_full && hits.len() >= SUFFICIENT_FULL_HITS {
            max_kind = MatchKind::Equivalent;
        }
    }
    Ok(hits)
}

fn compute_weight(hit: &Hit) -> f32 {
    hit.coverage.max(MIN_COVERAGE).powi(2)
        * if hit.matched_query.is_none() { QUERY_WEIGHT } else { 1.0 }
        * if hit.kind == MatchKind::Partial { PARTIAL_WEIGHT } else { 1.0 }
}

impl MergedRanking for RankFusion<'_> {
    fn next_hit(&mut self) -> Result<Option<RankedHit>> {
        if let Some(ranked) = self.high_hits.pop_front() {
            return Ok(Some(ranked));
        }
        while let Some(mut executor) = self.high_rankings.pop_front() {
            let Some(ranked) = executor.next_hit()? else { continue };
            if ranked.hit.confidence == Confidence::High {
                self.high_rankings.push_back(executor);
                return Ok(Some(ranked));
            }
            self.low_hits.push_back(ranked);
            self.low_rankings.push_back(executor);
        }
        if let Some(ranked) = self.low_hits.pop_front() {
            return Ok(Some(ranked));
        }
        while let Some(mut executor) = self.low_rankings.pop_front() {
            if let Some(ranked) = executor.next_hit()? {
                self.low_rankings.push_back(executor);
                return Ok(Some(ranked));
            }
        }
        Ok(None)
    }
}
