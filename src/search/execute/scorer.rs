//! Term-at-a-time MaxScore over one segment.
//!
//! Essential posting lists are accumulated in full; non-essential lists are probed only for
//! candidates whose upper bound still reaches the threshold.

use std::rc::Rc;

use anyhow::Result;
use tantivy::DocId;
use tantivy::postings::TermInfo;

use super::bm25::Bm25;
use super::candidates::CandidateGenerator;
use super::collector::{ScoredDoc, TopThreadsCollector};
use super::postings_cursor::PostingsCursor;
use crate::index::schema::IndexedField;
use crate::index::{DocAddress, DocBitSet, DocKind, FieldNorm, Segment};
use crate::search::query::{Feature, FeatureSource};

/// Only this many features, those with the highest weights, are scored.
const MAX_FEATURES: usize = 48;

/// The documents of a feature in one segment.
enum FeatureDocs {
    Postings(IndexedField, TermInfo),
    Set(Rc<DocBitSet>, usize),
}

impl FeatureDocs {
    fn len(&self) -> usize {
        match self {
            FeatureDocs::Postings(_, info) => info.doc_freq as usize,
            FeatureDocs::Set(_, count) => *count,
        }
    }
}

struct WeightedFeature {
    /// The upper bound of its score. The sum of all weights fits in a `u16`.
    weight: u16,
    /// Indexed by segment ordinal.
    lists: Vec<Option<FeatureDocs>>,
}

#[derive(Clone, Copy)]
struct Candidate {
    doc: DocId,
    parent_doc: DocId,
    score: u16,
}

pub(crate) struct Scorer<'a> {
    generator: &'a CandidateGenerator<'a>,
    bm25: &'a Bm25,
    /// Sorted by descending weight.
    features: Vec<WeightedFeature>,
    /// Scratch space: a score for each document of a segment.
    sums: Vec<u16>,
    candidates: Vec<Candidate>,
}

impl<'a> Scorer<'a> {
    pub(crate) fn new(
        generator: &'a CandidateGenerator<'a>,
        bm25: &'a Bm25,
        features: &[Feature],
    ) -> Result<Scorer<'a>> {
        let mut weighted_lists = Vec::new();
        for feature in features {
            let list = |segment_ord: usize| match &feature.source {
                FeatureSource::Term(field, term) => {
                    let info =
                        generator.snapshot.segments[segment_ord].get_term_info(*field, term)?;
                    anyhow::Ok(info.map(|info| FeatureDocs::Postings(*field, info)))
                }
                FeatureSource::Condition(condition) | FeatureSource::Clause(condition) => {
                    Ok(generator
                        .get_matching_docs(*condition, segment_ord)?
                        .map(|bits| FeatureDocs::Set(bits.clone(), bits.count())))
                }
            };
            let lists: Vec<_> =
                (0..generator.snapshot.segments.len()).map(list).collect::<Result<_>>()?;
            let doc_freq: usize = lists.iter().flatten().map(FeatureDocs::len).sum();
            if doc_freq > 0 {
                weighted_lists.push((feature.weight * bm25.compute_idf(doc_freq), lists));
            }
        }
        weighted_lists.sort_by(|a, b| b.0.total_cmp(&a.0));
        weighted_lists.truncate(MAX_FEATURES);
        let scale = 65_000.0 / weighted_lists.iter().map(|(weight, _)| weight).sum::<f32>();
        let quantize_weight =
            |(weight, lists): (f32, _)| WeightedFeature { weight: (weight * scale) as u16, lists };
        let features = weighted_lists.into_iter().map(quantize_weight).collect();
        Ok(Scorer { generator, bm25, features, sums: Vec::new(), candidates: Vec::new() })
    }

    /// Collects the `candidate_docs` that score at least `min_score`.
    pub(crate) fn collect_segment(
        &mut self,
        segment_ord: usize,
        candidate_docs: &DocBitSet,
        min_score: u16,
        collector: &mut TopThreadsCollector,
    ) -> Result<()> {
        let segment = &*self.generator.snapshot.segments[segment_ord];
        let segment_features = self
            .features
            .iter()
            .filter_map(|feature| Some((feature.weight, feature.lists[segment_ord].as_ref()?)));
        let segment_features: Vec<(u16, &FeatureDocs)> = segment_features.collect();
        let sum_weights = |features: &[(u16, &FeatureDocs)]| {
            features.iter().map(|(weight, _)| weight).sum::<u16>()
        };
        let max_boost = self.bm25.get_max_boost(segment);
        let min_score = min_score.max(Bm25::compute_min_score(collector.threshold(), max_boost));
        let Some(span) = candidate_docs
            .compute_doc_range()
            .filter(|_| sum_weights(&segment_features) >= min_score)
        else {
            return Ok(());
        };

        // Non-essential weights above half of `min_score` would leave too many candidates to probe.
        let split = (0..segment_features.len())
            .find(|&index| sum_weights(&segment_features[index..]) <= min_score / 2);
        let (essential, mut non_essential) =
            segment_features.split_at(split.unwrap_or(segment_features.len()));
        let postings: usize = essential.iter().map(|(_, list)| list.len()).sum();
        let postings = postings * span.len() / segment.max_doc() as usize;
        self.candidates.clear();
        if candidate_docs.count() * segment_features.len() * 2 <= postings + span.len() / 32 {
            self.candidates.extend(candidate_docs.iter().map(|doc| Candidate {
                doc,
                parent_doc: 0,
                score: 0,
            }));
            non_essential = &segment_features;
        } else {
            self.sums.clear();
            self.sums.resize(candidate_docs.words().len() * 64, 0);
            let first = segment.find_parent_doc(span.start);
            for &(weight, list) in essential {
                let mut accumulator = TermAccumulator {
                    segment,
                    bm25: self.bm25,
                    sums: &mut self.sums,
                    weight,
                    last_title_match: (0, 0),
                };
                accumulator.add_list(list, first..span.end)?;
            }
            select_candidates(
                &self.sums,
                candidate_docs,
                min_score - sum_weights(non_essential),
                &mut self.candidates,
            );
        }
        self.candidates.retain_mut(|candidate| {
            candidate.parent_doc = segment.find_parent_doc(candidate.doc);
            self.generator.passes_filters(segment, candidate.doc)
        });

        while let Some((&(weight, list), rest)) = non_essential.split_first() {
            if self.candidates.is_empty() {
                return Ok(());
            }
            let mut non_essential_scorer =
                NonEssentialScorer { segment, bm25: self.bm25, candidates: &mut self.candidates };
            let min_score_so_far = min_score.saturating_sub(sum_weights(rest));
            match list {
                FeatureDocs::Set(bits, _) => {
                    non_essential_scorer
                        .score_candidates(weight, min_score_so_far, |doc| bits.contains(doc).into())
                }
                FeatureDocs::Postings(field, info) => {
                    let mut cursor = PostingsCursor::new(segment.read_postings(*field, info)?);
                    non_essential_scorer.score_candidates(weight, min_score_so_far, |doc| {
                        cursor.seek_frequency(doc)
                    });
                }
            }
            non_essential = rest;
        }

        for thread in self.candidates.chunk_by(|a, b| a.parent_doc == b.parent_doc) {
            let mut cached_boost = None;
            for &Candidate { doc, parent_doc, score } in thread {
                let boosted_score = Bm25::apply_kind_boost(score, segment.doc_kind(doc));
                if score >= min_score
                    && Bm25::compute_key(boosted_score, max_boost) >= collector.threshold()
                {
                    let boost = *cached_boost
                        .get_or_insert_with(|| self.bm25.get_thread_boost(segment, parent_doc));
                    let post = DocAddress { segment_ord, doc_id: doc };
                    collector.collect_doc(ScoredDoc {
                        key: Bm25::compute_key(boosted_score, boost),
                        parent_doc,
                        post,
                    });
                }
            }
        }
        Ok(())
    }
}

/// Adds an essential feature to the sum of every document in its posting list.
struct TermAccumulator<'a> {
    segment: &'a Segment,
    bm25: &'a Bm25,
    sums: &'a mut [u16],
    weight: u16,
    /// The score in the last matching title, and the end of that thread's block.
    last_title_match: (u16, DocId),
}

impl TermAccumulator<'_> {
    fn add_list(&mut self, list: &FeatureDocs, docs: std::ops::Range<DocId>) -> Result<()> {
        match list {
            FeatureDocs::Set(bits, _) => self.add_postings(bits.iter().map(|doc| (doc, 1))),
            FeatureDocs::Postings(field, info) => {
                let mut postings = self.segment.read_postings(*field, info)?;
                postings.seek(docs.start);
                while postings.docs().first().is_some_and(|&first| first < docs.end) {
                    self.add_postings(
                        postings.docs().iter().copied().zip(postings.freqs().iter().copied()),
                    );
                    postings.advance();
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn add_postings(&mut self, postings: impl Iterator<Item = (DocId, u32)>) {
        let fieldnorms = self.segment.fieldnorms();
        let (mut title_score, mut thread_end) = self.last_title_match;
        for (doc, frequency) in postings {
            let fieldnorm = fieldnorms[doc as usize];
            let term_score = self.bm25.score_term(self.weight, fieldnorm, frequency);
            if FieldNorm(fieldnorm).kind() == DocKind::Thread {
                (title_score, thread_end) = (term_score, self.segment.get_block_range(doc).end);
                self.sums[doc as usize..thread_end as usize]
                    .iter_mut()
                    .for_each(|sum| *sum += term_score);
            } else {
                let inherited_score = if doc < thread_end { title_score } else { 0 };
                self.sums[doc as usize] +=
                    Bm25::combine_field_scores(inherited_score, term_score) - inherited_score;
            }
        }
        self.last_title_match = (title_score, thread_end);
    }
}

/// Appends the `candidate_docs` whose sums reach `min_score`.
fn select_candidates(
    sums: &[u16],
    candidate_docs: &DocBitSet,
    min_score: u16,
    candidates: &mut Vec<Candidate>,
) {
    for ((index, &word), chunk) in (0..).zip(candidate_docs.words()).zip(sums.as_chunks::<64>().0) {
        if word == 0 {
            continue;
        }
        // The comparison auto-vectorizes, and the multiplication packs eight flags into a byte.
        let flags: [u8; 64] = std::array::from_fn(|index| u8::from(chunk[index] >= min_score));
        let packed = flags.as_chunks::<8>().0.iter().rev().fold(0, |mask, &bytes| {
            mask << 8 | u64::from_le_bytes(bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56
        });
        for doc in DocBitSet::iter_word_docs(index, word & packed) {
            candidates.push(Candidate { doc, parent_doc: 0, score: chunk[doc as usize % 64] });
        }
    }
}

/// Adds a non-essential feature to the score of each candidate.
struct NonEssentialScorer<'a> {
    segment: &'a Segment,
    bm25: &'a Bm25,
    candidates: &'a mut Vec<Candidate>,
}

impl NonEssentialScorer<'_> {
    /// Retains the candidates that then reach `min_score_so_far`.
    #[inline]
    fn score_candidates(
        &mut self,
        weight: u16,
        min_score_so_far: u16,
        mut frequency: impl FnMut(DocId) -> u32,
    ) {
        let fieldnorms = self.segment.fieldnorms();
        let mut score_doc = |doc: DocId| match frequency(doc) {
            0 => 0,
            frequency => self.bm25.score_term(weight, fieldnorms[doc as usize], frequency),
        };
        let (mut parent_doc, mut title_score) = (DocId::MAX, 0);
        self.candidates.retain_mut(|candidate| {
            if candidate.parent_doc != parent_doc {
                (parent_doc, title_score) = (candidate.parent_doc, score_doc(candidate.parent_doc));
            }
            let body_score = if candidate.doc == parent_doc { 0 } else { score_doc(candidate.doc) };
            candidate.score += Bm25::combine_field_scores(title_score, body_score);
            candidate.score >= min_score_so_far
        });
    }
}
