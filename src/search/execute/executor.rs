//! Runs the tiers of one query lazily, and yields its verified hits in rank order.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::bm25::Bm25;
use super::candidates::CandidateGenerator;
use super::collector::{ScoredDoc, TopThreadsCollector};
use super::rerank::rerank_hits;
use super::scorer::Scorer;
use super::sort_by_field;
use super::tiers::{Tier, find_rarer_keyword_tier, list_tiers};
use super::verifier::{RankedHit, RejectionReason, Verifier};
use crate::index::format::record::ThreadRecord;
use crate::index::{DocAddress, DocBitSet, DocKind};
use crate::search::query::build_full_match_features;
use crate::search::{MatchKind, Request};

/// Number of threads collected beyond the expected count, so that a few false positives do not
/// force a second collection.
const OVERFETCH_THREADS: usize = 4;
/// The first partial hits by BM25 are reordered by coverage. The count is fixed, so that the order
/// does not depend on the page.
const RERANK_DEPTH: usize = 30;
/// For an alternative or a pair of keywords, whose order coverage seldom changes.
const SHORT_RERANK_DEPTH: usize = 10;

pub(crate) struct QueryExecutor<'a> {
    generator: &'a CandidateGenerator<'a>,
    request: &'a Request,
    /// `None` if hits are sorted by a field.
    bm25: Option<&'a Bm25>,
    verifier: Verifier<'a>,
    /// The tiers that are not finished, the current one first.
    tiers: VecDeque<Tier>,
    /// Built when the current tier first has candidates.
    scorer: Option<Scorer<'a>>,
    /// Collected in the current tier but not verified, in rank order.
    pending_docs: VecDeque<ScoredDoc>,
    /// The current tier has no candidate beyond `pending_docs`.
    is_tier_collected: bool,
    overfetch_count: usize,
    /// `None` until the partial tier starts.
    reranked_hits: Option<VecDeque<RankedHit>>,
    /// The parent documents of the threads that have been ranked or folded as reposts.
    matched_threads: FxHashSet<DocAddress>,
    rejected_posts: Vec<(DocAddress, RejectionReason)>,
    /// The original of each ranked thread's repost group.
    ranked_originals: FxHashSet<DocAddress>,
    ranked_count: usize,
    /// The number of hits that the caller will probably take. It affects only speed.
    expected_count: usize,
    /// Hits at these ranks get a snippet while their text is normalized.
    snippet_ranks: Range<usize>,
}

impl<'a> QueryExecutor<'a> {
    pub(crate) fn new(
        verifier: Verifier<'a>,
        request: &'a Request,
        expected_count: usize,
        snippet_ranks: Range<usize>,
    ) -> QueryExecutor<'a> {
        let (generator, bm25) = (verifier.generator, verifier.bm25);
        QueryExecutor {
            generator,
            request,
            bm25,
            verifier,
            tiers: list_tiers(generator.plan, bm25.is_some(), request.exact_only).into(),
            scorer: None,
            pending_docs: VecDeque::new(),
            is_tier_collected: false,
            overfetch_count: OVERFETCH_THREADS,
            reranked_hits: None,
            matched_threads: FxHashSet::default(),
            rejected_posts: Vec::new(),
            ranked_originals: FxHashSet::default(),
            ranked_count: 0,
            expected_count,
            snippet_ranks,
        }
    }

    pub(crate) fn next_hit(&mut self) -> Result<Option<RankedHit>> {
        self.next_hit_up_to(MatchKind::Partial)
    }

    pub(crate) fn is_alternative(&self) -> bool {
        self.generator.plan.alternative_text.is_some()
    }

    /// Returns `None` rather than start a tier that is looser than `max_kind`.
    pub(crate) fn next_hit_up_to(&mut self, max_kind: MatchKind) -> Result<Option<RankedHit>> {
        while let Some(tier) = self.tiers.front().filter(|tier| tier.kind <= max_kind).cloned() {
            if tier.kind == MatchKind::Partial && self.reranked_hits.is_none() {
                self.reranked_hits = Some(self.start_partial_tiers(tier)?);
                continue;
            }
            let ranked = match self.reranked_hits.as_mut().and_then(VecDeque::pop_front) {
                None => self.next_tier_hit(&tier)?,
                reranked => reranked,
            };
            if ranked.is_some() {
                return Ok(ranked);
            }
            self.tiers.pop_front();
            (self.scorer, self.is_tier_collected) = (None, false);
            self.overfetch_count = OVERFETCH_THREADS;
        }
        Ok(None)
    }

    /// Returns the first partial hits, reranked. `last_tier` is the only tier that remains.
    fn start_partial_tiers(&mut self, last_tier: Tier) -> Result<VecDeque<RankedHit>> {
        let plan = self.generator.plan;
        let keyword_tier = find_rarer_keyword_tier(self.generator)?;
        let is_short = self.is_alternative() || keyword_tier.is_some();
        let depth = if is_short { SHORT_RERANK_DEPTH } else { RERANK_DEPTH };
        if let Some(tier) = keyword_tier.clone() {
            self.tiers.push_front(tier);
        }
        let tier = &keyword_tier.unwrap_or(last_tier);
        self.expected_count = self.expected_count.max(self.ranked_count + depth);
        self.snippet_ranks = 0..0;
        let mut hits = Vec::new();
        while hits.len() < depth
            && let Some(ranked) = self.next_tier_hit(tier)?
        {
            hits.push(ranked);
        }
        Ok(rerank_hits(hits, self.generator.snapshot, plan.get_relaxed_query().is_question))
    }

    /// Returns the next hit of `tier` in the order of its keys.
    fn next_tier_hit(&mut self, tier: &Tier) -> Result<Option<RankedHit>> {
        loop {
            while let Some(candidate) = self.pending_docs.pop_front() {
                if let Some(ranked) = self.rank_candidate(candidate, tier)? {
                    return Ok(Some(ranked));
                }
            }
            if self.is_tier_collected {
                return Ok(None);
            }
            let remaining_count = self.expected_count.saturating_sub(self.ranked_count);
            let mut collector = TopThreadsCollector::new(remaining_count + self.overfetch_count);
            self.collect_segments(tier, &mut collector)?;
            let (scored_docs, is_exhaustive) = collector.into_sorted_docs(self.generator.snapshot);
            (self.pending_docs, self.is_tier_collected) = (scored_docs.into(), is_exhaustive);
            self.overfetch_count *= 8;
        }
    }

    fn collect_segments(&mut self, tier: &Tier, collector: &mut TopThreadsCollector) -> Result<()> {
        let (generator, sort) = (self.generator, self.request.sort);
        let segments = &generator.snapshot.segments;
        let get_max_key =
            |segment_ord: usize| sort_by_field::get_max_key(sort, &segments[segment_ord]);
        // Segments with higher keys go first, as they raise the threshold for the rest.
        let mut segment_ords: Vec<_> = (0..segments.len()).collect();
        segment_ords.sort_by_cached_key(|&segment_ord| Reverse(get_max_key(segment_ord)));
        for segment_ord in segment_ords {
            self.request.cancel.check_cancelled()?;
            if self.bm25.is_none() && get_max_key(segment_ord) < collector.threshold() {
                break;
            }
            let Some(candidates) = self.find_remaining_candidates(tier, segment_ord)? else {
                continue;
            };
            match self.bm25 {
                Some(bm25) => {
                    let min_score = tier.required.is_empty().into();
                    let scorer = self.get_scorer(tier, bm25)?;
                    scorer.collect_segment(segment_ord, &candidates, min_score, collector)?;
                }
                None => sort_by_field::collect_segment(
                    generator,
                    sort,
                    &tier.required,
                    segment_ord,
                    &candidates,
                    collector,
                )?,
            }
        }
        Ok(())
    }

    fn get_scorer(&mut self, tier: &Tier, bm25: &'a Bm25) -> Result<&mut Scorer<'a>> {
        let (generator, plan) = (self.generator, self.generator.plan);
        let scorer = match (self.scorer.take(), tier.kind) {
            (Some(scorer), _) => scorer,
            (None, MatchKind::Partial) => {
                Scorer::new(generator, bm25, &plan.get_relaxed_query().features)?
            }
            (None, _) => {
                Scorer::new(generator, bm25, &build_full_match_features(plan, &tier.required))?
            }
        };
        Ok(self.scorer.insert(scorer))
    }

    fn find_remaining_candidates(
        &self,
        tier: &Tier,
        segment_ord: usize,
    ) -> Result<Option<DocBitSet>> {
        let follows_exact_tier = tier.kind == MatchKind::Equivalent && self.bm25.is_some();
        if follows_exact_tier && !self.generator.has_variants(segment_ord)? {
            return Ok(None);
        }
        let Some(mut candidates) = self.generator.find_candidates(&tier.required, segment_ord)?
        else {
            return Ok(None);
        };
        let segment = &self.generator.snapshot.segments[segment_ord];
        for parent in self.matched_threads.iter().filter(|parent| parent.segment_ord == segment_ord)
        {
            candidates.remove_range(segment.get_block_range(parent.doc_id));
        }
        for (post, rejection) in
            self.rejected_posts.iter().filter(|(post, _)| post.segment_ord == segment_ord)
        {
            let is_rejected = match rejection {
                RejectionReason::Condition(condition) => tier.required.contains(condition),
                RejectionReason::AllTiers => true,
            };
            if is_rejected {
                candidates.remove_range(post.doc_id..post.doc_id + 1);
            }
        }
        Ok(Some(candidates))
    }

    fn rank_candidate(&mut self, candidate: ScoredDoc, tier: &Tier) -> Result<Option<RankedHit>> {
        let (snapshot, request) = (self.generator.snapshot, self.request);
        let parent = DocAddress { doc_id: candidate.parent_doc, ..candidate.post };
        if self.matched_threads.contains(&parent) {
            return Ok(None);
        }
        request.cancel.check_cancelled()?;
        let has_snippet = self.snippet_ranks.contains(&self.ranked_count);
        let record = snapshot.read_thread_record_at(parent)?;
        let ranked = match self.verifier.verify_candidate(candidate, record, tier, has_snippet)? {
            Ok(ranked) => ranked,
            Err(rejection) => {
                self.rejected_posts.push((candidate.post, rejection));
                return Ok(None);
            }
        };
        self.matched_threads.insert(parent);
        let record = &ranked.hit.record;
        if !self.ranked_originals.insert(ranked.original) {
            return Ok(None);
        }
        self.ranked_count += 1;
        if snapshot.segments[parent.segment_ord].doc_kind(candidate.post.doc_id) != DocKind::Filler
        {
            return Ok(Some(ranked));
        }
        Ok(self.find_non_filler_hit(candidate, record, tier)?.or(Some(ranked)))
    }

    /// Returns the first matching post of the thread of `filler` that is not filler.
    fn find_non_filler_hit(
        &self,
        filler: ScoredDoc,
        record: &ThreadRecord,
        tier: &Tier,
    ) -> Result<Option<RankedHit>> {
        let segment_ord = filler.post.segment_ord;
        let segment = &self.generator.snapshot.segments[segment_ord];
        let Some(candidates) = self.generator.find_candidates(&tier.required, segment_ord)? else {
            return Ok(None);
        };
        for doc_id in segment.get_block_range(filler.parent_doc) {
            let candidate = ScoredDoc { post: DocAddress { segment_ord, doc_id }, ..filler };
            if candidates.contains(doc_id)
                && segment.doc_kind(doc_id) != DocKind::Filler
                && self.generator.passes_filters(segment, doc_id)
                && let Ok(ranked) =
                    self.verifier.verify_candidate(candidate, record.clone(), tier, false)?
            {
                return Ok(Some(ranked));
            }
        }
        Ok(None)
    }
}
