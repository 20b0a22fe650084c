//! The second phase of a match: checks a candidate against its stored text, and assesses it.

use std::cell::OnceCell;
use std::ops::Range;

use anyhow::Result;

use super::bm25::Bm25;
use super::candidates::CandidateGenerator;
use super::collector::ScoredDoc;
use super::coverage::{MatchEvidence, compute_coverage, compute_min_coverage};
use super::tiers::Tier;
use crate::index::format::record::ThreadRecord;
use crate::index::{DocAddress, DocKind};
use crate::search::matcher::has_partial_match;
use crate::search::query::{ConditionId, FeatureSource, Pattern};
use crate::search::{Confidence, Hit, MatchKind, NormalizedPost, Snippet};
use crate::text::{extract_own_text, find_term};

/// In a longer body, a member of a vocabulary group is a passing mention.
const MAX_SHORT_BODY_BYTES: usize = 450;
/// The coverage of a full match by an incidental substring or a passing mention.
const INCIDENTAL_COVERAGE: f32 = 0.2;
/// The coverage at which a full match has high confidence.
const MIN_FULL_COVERAGE: f32 = 0.75;
/// In a query of at most this many content words, a hit that lacks one has low confidence.
const MAX_ESSENTIAL_KEYWORDS: usize = 3;
const MAX_ESSENTIAL_QUESTION_WORDS: usize = 2;

/// The reason that a candidate failed verification.
#[derive(Clone, Copy)]
pub(crate) enum RejectionReason {
    /// It remains a candidate in the tiers that do not require this condition.
    Condition(ConditionId),
    /// It is excluded or has no part of the query, so it matches in no tier.
    AllTiers,
}

/// A hit with what is needed to order it among other hits.
pub(crate) struct RankedHit {
    pub hit: Hit,
    /// The sort key within its tier.
    pub key: u64,
    /// Hits with the same original are one thread or its reposts, and take one rank.
    pub original: DocAddress,
    /// `hit.snippet` is empty unless this is set.
    pub has_snippet: bool,
}

pub(crate) struct Verifier<'a> {
    pub generator: &'a CandidateGenerator<'a>,
    /// `None` if hits are sorted by a field.
    pub bm25: Option<&'a Bm25>,
    /// One per content word of the relaxed query.
    word_weights: OnceCell<Vec<f32>>,
}

struct MatchAssessment {
    coverage: f32,
    confidence: Confidence,
    missing: Vec<String>,
}

impl MatchAssessment {
    fn new(coverage: f32, is_high: bool) -> MatchAssessment {
        let confidence = if is_high { Confidence::High } else { Confidence::Low };
        MatchAssessment { coverage, confidence, missing: Vec::new() }
    }
}

/// A candidate post with its text.
struct PostText<'a> {
    address: DocAddress,
    normalized: &'a NormalizedPost<'a>,
}

impl<'a> Verifier<'a> {
    pub(crate) fn new(
        generator: &'a CandidateGenerator<'a>,
        bm25: Option<&'a Bm25>,
    ) -> Verifier<'a> {
        Verifier { generator, bm25, word_weights: OnceCell::new() }
    }

    pub(crate) fn verify_candidate(
        &self,
        candidate: ScoredDoc,
        record: ThreadRecord,
        tier: &Tier,
        has_snippet: bool,
    ) -> Result<Result<RankedHit, RejectionReason>> {
        let (plan, address) = (self.generator.plan, candidate.post);
        let segment = &self.generator.snapshot.segments[address.segment_ord];
        let post = (segment.doc_kind(address.doc_id) != DocKind::Thread)
            .then(|| segment.read_post(address.doc_id))
            .transpose()?;
        let own_text = post.as_ref().map_or_default(|post| extract_own_text(&post.body));
        let normalized = NormalizedPost::new(&record.metadata, &own_text);
        let text = PostText { address, normalized: &normalized };
        for &condition in &tier.required {
            if !self.is_match(condition, &text)? {
                return Ok(Err(RejectionReason::Condition(condition)));
            }
        }
        if self.is_match(plan.exclusion, &text)? {
            return Ok(Err(RejectionReason::AllTiers));
        }
        let mut kind = tier.kind;
        if kind == MatchKind::Equivalent {
            kind = MatchKind::Exact;
            for clause in &plan.clauses {
                if !self.is_match(clause.literal, &text)? {
                    kind = MatchKind::Equivalent;
                }
            }
        }
        let MatchAssessment { coverage, confidence, missing } = match kind {
            MatchKind::Partial => self.assess_partial_match(&text)?,
            _ => self.assess_full_match(&text)?,
        };
        if coverage == 0.0 && tier.is_unconstrained() && !has_partial_match(plan, &normalized) {
            return Ok(Err(RejectionReason::AllTiers));
        }
        let snippet = match has_snippet {
            true => Snippet::new(plan, kind, &record.metadata, &normalized.text),
            false => Snippet::default(),
        };
        let parent = DocAddress { doc_id: candidate.parent_doc, ..address };
        let original = match self.generator.request.exact_only {
            true => parent,
            false => self.generator.snapshot.get_repost_groups().find_original_thread(parent),
        };
        let hit = Hit {
            address: parent,
            record,
            post,
            kind,
            confidence,
            coverage,
            matched_query: plan.alternative_text.clone(),
            missing,
            snippet,
        };
        Ok(Ok(RankedHit { hit, key: candidate.key, original, has_snippet }))
    }

    fn is_match(&self, condition: ConditionId, text: &PostText) -> Result<bool> {
        // Word boundaries are known only to the index, so a leaf must match in both.
        self.generator.plan.evaluate_condition(condition, &|leaf, patterns: &[Pattern]| {
            Ok(self.generator.is_candidate(leaf, text.address)?
                && text.normalized.contains_any(patterns))
        })
    }

    /// Assesses a post that has every clause. All clauses have equal weight.
    fn assess_full_match(&self, text: &PostText) -> Result<MatchAssessment> {
        let plan = self.generator.plan;
        let mut evidence = Vec::new();
        for clause in plan.clauses.iter().filter(|clause| !clause.is_stop_word) {
            let mut item = MatchEvidence::new(evidence.len()..evidence.len() + 1, 1.0);
            self.add_occurrences(&mut item, plan.list_leaves(clause.whole_word), text)?;
            if !item.is_present() {
                let literals = plan.list_leaves(clause.literal);
                let mut variants = plan.list_leaves(clause.equivalent);
                if variants.is_empty() {
                    continue;
                }
                variants.retain(|(leaf, _)| literals.iter().all(|(literal, _)| literal != leaf));
                self.add_occurrences(&mut item, variants, text)?;
                let is_passing_member = clause.is_group
                    && !item.is_in_title
                    && text.normalized.text.text.len() > MAX_SHORT_BODY_BYTES;
                // A clause with no occurrence matches only as an incidental substring.
                if !item.is_present() || is_passing_member {
                    return Ok(MatchAssessment::new(INCIDENTAL_COVERAGE, false));
                }
            }
            evidence.push(item);
        }
        if evidence.is_empty() {
            return Ok(MatchAssessment::new(1.0, true));
        }
        let word_weights = vec![1.0; evidence.len()];
        let coverage = compute_coverage(&word_weights, &evidence, text.normalized.text.text.len());
        // Terms that stand together are no chance overlap, however long the post is.
        let is_high = coverage >= MIN_FULL_COVERAGE
            || compute_coverage(&word_weights, &evidence, 0) >= MIN_FULL_COVERAGE;
        Ok(MatchAssessment::new(coverage, is_high))
    }

    /// Assesses a post by the query's content words, weighted by their rarity.
    fn assess_partial_match(&self, text: &PostText) -> Result<MatchAssessment> {
        let relaxed = self.generator.plan.get_relaxed_query();
        let mut evidence = Vec::new();
        for (index, word) in relaxed.content_words.iter().enumerate() {
            evidence.push(self.find_match_evidence(&word.source, index..index + 1, 1.0, text)?);
        }
        let mut is_present: Vec<_> = evidence.iter().map(MatchEvidence::is_present).collect();
        for substitute in &relaxed.substitutes {
            let indexes = substitute.word_indexes.clone();
            if evidence[indexes.clone()].iter().all(|item| item.is_in_title) {
                continue;
            }
            let item = self.find_match_evidence(
                &substitute.source,
                indexes.clone(),
                substitute.strength,
                text,
            )?;
            if substitute.is_related_term && item.is_present() {
                is_present[indexes].fill(true);
            }
            evidence.push(item);
        }
        let body_bytes = text.normalized.text.text.len();
        let coverage = compute_coverage(self.get_word_weights()?, &evidence, body_bytes);
        let min_coverage = compute_min_coverage(self.get_word_weights()?, &is_present);
        let missing = self.list_missing_words(&is_present);
        let max_essential_words =
            if relaxed.is_question { MAX_ESSENTIAL_QUESTION_WORDS } else { MAX_ESSENTIAL_KEYWORDS };
        let lacks_essential_word = is_present.len() <= max_essential_words && !missing.is_empty();
        let is_high = coverage >= min_coverage && !lacks_essential_word;
        Ok(MatchAssessment { missing, ..MatchAssessment::new(coverage, is_high) })
    }

    /// A term that is one content word is named as typed. Two adjacent single characters are
    /// joined, as they are often a word that jieba lacks.
    fn list_missing_words(&self, is_present: &[bool]) -> Vec<String> {
        let plan = self.generator.plan;
        let words: Vec<_> = plan.get_relaxed_query().content_words.iter().zip(is_present).collect();
        let runs = words.chunk_by(|(left, _), (right, _)| {
            left.range.end == right.range.start && left.is_single_char() && right.is_single_char()
        });
        let mut missing = Vec::new();
        for run in runs {
            if let [(left, false), (right, false)] = run {
                missing.push([&*left.text, &right.text].concat());
                continue;
            }
            for (word, _) in run.iter().filter(|(_, is_present)| !**is_present) {
                let term = plan.query.clauses[word.clause_index].as_term();
                let term = term.filter(|term| term.text == word.text);
                missing.push(term.map_or(&word.text, |term| &term.raw_text).clone());
            }
        }
        missing
    }

    fn get_word_weights(&self) -> Result<&[f32]> {
        if let Some(weights) = self.word_weights.get() {
            return Ok(weights);
        }
        let mut weights = Vec::new();
        for word in &self.generator.plan.get_relaxed_query().content_words {
            let doc_freq = self.generator.count_feature_docs(&word.source)?;
            let idf = self.bm25.map_or(1.0, |bm25| bm25.compute_smoothed_idf(doc_freq));
            weights.push(word.weight * idf);
        }
        Ok(self.word_weights.get_or_init(|| weights))
    }

    fn find_match_evidence(
        &self,
        source: &FeatureSource,
        word_indexes: Range<usize>,
        strength: f32,
        text: &PostText,
    ) -> Result<MatchEvidence> {
        let mut evidence = MatchEvidence::new(word_indexes, strength);
        match source {
            FeatureSource::Term(_, word) => {
                let (titles, body) = (&text.normalized.titles, &text.normalized.text.text);
                evidence.is_in_title =
                    titles.iter().any(|title| find_term(title, word).next().is_some());
                evidence.add_body_matches(find_term(body, word));
            }
            FeatureSource::Condition(condition) | FeatureSource::Clause(condition) => {
                let leaves = self.generator.plan.list_leaves(*condition);
                self.add_occurrences(&mut evidence, leaves, text)?;
            }
        }
        Ok(evidence)
    }

    fn add_occurrences(
        &self,
        evidence: &mut MatchEvidence,
        leaves: Vec<(ConditionId, &[Pattern])>,
        text: &PostText,
    ) -> Result<()> {
        let (titles, body) = (&text.normalized.titles, &text.normalized.text.text);
        let DocAddress { segment_ord, doc_id } = text.address;
        let parent_doc = self.generator.snapshot.segments[segment_ord].find_parent_doc(doc_id);
        for (leaf, patterns) in leaves {
            let Some(docs) = self.generator.get_matching_docs(leaf, segment_ord)? else { continue };
            evidence.is_in_title |= docs.contains(parent_doc)
                && patterns.iter().any(|pattern| {
                    titles.iter().any(|title| pattern.find_matches(title).next().is_some())
                });
            if docs.contains(doc_id) {
                let patterns = patterns.iter().filter(|pattern| !pattern.title_only);
                evidence.add_body_matches(patterns.flat_map(|pattern| pattern.find_matches(body)));
            }
        }
        Ok(())
    }
}
