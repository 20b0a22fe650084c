//! Finds every thread that matches exactly or equivalently, without ranking.
//!
//! Stored text is read only for a candidate that the postings neither prove nor rule out.

use std::cell::OnceCell;
use std::rc::Rc;

use anyhow::Result;
use tantivy::DocId;

use super::candidates::{CandidateGenerator, find_pattern_docs};
use crate::index::format::record::ThreadRecord;
use crate::index::{DocAddress, DocBitSet, DocKind, Segment, Snapshot};
use crate::search::query::{Condition, ConditionId, Pattern, Plan};
use crate::search::{Matcher, NormalizedPost, Request};
use crate::text::{extract_own_text, is_han};

#[derive(Clone, Copy, Debug)]
pub struct ThreadMatch {
    pub parent: DocAddress,
    /// The encoded time of the thread's first matching post.
    pub time: u64,
    /// Every matching post has a term only across a word boundary.
    pub is_incidental: bool,
}

/// Returns the matches of the query and of its alternatives, sorted by `parent`. The sort order
/// and page of `request` are ignored.
pub fn find_matching_threads(
    snapshot: &Snapshot,
    matcher: &Matcher,
    request: &Request,
) -> Result<Vec<ThreadMatch>> {
    let mut matches = Vec::new();
    for plan in matcher.list_plans() {
        collect_plan_matches(snapshot, plan, request, &mut matches)?;
    }
    // The stable sort merges sorted runs in linear time.
    matches.sort_by_key(|thread| (thread.parent, thread.time));
    matches.dedup_by(|duplicate, first| {
        let is_duplicate = duplicate.parent == first.parent;
        first.is_incidental &= !is_duplicate || duplicate.is_incidental;
        is_duplicate
    });
    Ok(matches)
}

fn collect_plan_matches(
    snapshot: &Snapshot,
    plan: &Plan,
    request: &Request,
    matches: &mut Vec<ThreadMatch>,
) -> Result<()> {
    let required = match request.exact_only {
        true => plan.list_conditions(|clause| clause.literal),
        false => plan.list_conditions(|clause| clause.equivalent),
    };
    let mut leaves = Vec::new();
    for &condition in required.iter().chain([&plan.exclusion]) {
        collect_leaves(plan, condition, &mut leaves);
    }
    let generator = CandidateGenerator::new(snapshot, plan, request);
    for segment_ord in 0..snapshot.segments.len() {
        request.cancel.check_cancelled()?;
        if let Some(candidates) = generator.find_candidates(&required, segment_ord)? {
            let verifier = SegmentVerifier::new(&generator, &required, &leaves, segment_ord)?;
            verifier.collect_matches(&candidates, request, matches)?;
        }
    }
    Ok(())
}

/// A leaf condition, with the patterns that are derived from its own.
struct Leaf<'a> {
    patterns: &'a [Pattern],
    /// Their postings prove a match.
    sufficient: Vec<Pattern>,
    /// Set if the leaf can match across a word boundary; this pattern cannot.
    whole_word: Option<Pattern>,
}

/// Stores each leaf under `id` in `leaves`, at the index of its own id.
fn collect_leaves<'a>(plan: &'a Plan, id: ConditionId, leaves: &mut Vec<Option<Leaf<'a>>>) {
    match plan.get_condition(id) {
        Condition::Patterns(patterns) => {
            leaves.resize_with(leaves.len().max(id + 1), || None);
            leaves[id] = Some(Leaf {
                patterns,
                sufficient: patterns.iter().filter_map(Pattern::to_sufficient).collect(),
                whole_word: patterns.first().and_then(Pattern::to_whole_word),
            });
        }
        Condition::Not(operand) => collect_leaves(plan, *operand, leaves),
        Condition::Any(operands) | Condition::All(operands) => {
            operands.iter().for_each(|&operand| collect_leaves(plan, operand, leaves));
        }
    }
}

/// The documents of one segment whose own text may match a leaf, and those where it does.
struct LeafDocs {
    possible: Rc<DocBitSet>,
    /// `None` if it equals `possible`.
    proven: Option<DocBitSet>,
    whole_word: Option<DocBitSet>,
}

struct SegmentVerifier<'a> {
    generator: &'a CandidateGenerator<'a>,
    required: &'a [ConditionId],
    segment: &'a Segment,
    segment_ord: usize,
    /// Indexed by condition id; `None` if the leaf matches nothing in the segment.
    leaf_docs: Vec<Option<LeafDocs>>,
}

impl<'a> SegmentVerifier<'a> {
    fn new(
        generator: &'a CandidateGenerator<'a>,
        required: &'a [ConditionId],
        leaves: &[Option<Leaf>],
        segment_ord: usize,
    ) -> Result<SegmentVerifier<'a>> {
        let segment = &*generator.snapshot.segments[segment_ord];
        let find_docs = |patterns: &[Pattern]| {
            let mut docs = DocBitSet::new(segment.max_doc());
            for pattern in patterns {
                find_pattern_docs(pattern, segment)?.into_iter().for_each(|doc| docs.insert(doc));
            }
            anyhow::Ok(docs)
        };
        let load_leaf = |(id, leaf): (ConditionId, &Option<Leaf>)| {
            let Some(leaf) = leaf else { return Ok(None) };
            let Some(possible) = generator.get_matching_docs(id, segment_ord)? else {
                return Ok(None);
            };
            let needs_verification = leaf.patterns.iter().any(Pattern::needs_verification);
            let whole_word = leaf.whole_word.as_ref().map(std::slice::from_ref);
            anyhow::Ok(Some(LeafDocs {
                possible,
                proven: needs_verification.then(|| find_docs(&leaf.sufficient)).transpose()?,
                whole_word: whole_word.map(find_docs).transpose()?,
            }))
        };
        let leaf_docs = leaves.iter().enumerate().map(load_leaf).collect::<Result<_>>()?;
        Ok(SegmentVerifier { generator, required, segment, segment_ord, leaf_docs })
    }

    fn collect_matches(
        &self,
        candidates: &DocBitSet,
        request: &Request,
        matches: &mut Vec<ThreadMatch>,
    ) -> Result<()> {
        let (segment, plan) = (self.segment, self.generator.plan);
        let may_be_incidental = self.leaf_docs.iter().flatten().any(|it| it.whole_word.is_some());
        let mut next_doc = candidates.next_set_bit(0);
        while let Some(first_doc) = next_doc {
            request.cancel.check_cancelled()?;
            let block = segment.get_block_range(segment.find_parent_doc(first_doc));
            next_doc = candidates.next_set_bit(block.end);
            let (record, mut first_time, mut is_incidental) = (OnceCell::new(), None, true);
            for doc in first_doc..block.end {
                if !candidates.contains(doc) || !self.generator.passes_filters(segment, doc) {
                    continue;
                }
                let own_text = OnceCell::new();
                let post =
                    LazyPost { segment, parent: block.start, doc, record: &record, own_text };
                if !self.has_required(&post, false)?
                    || plan.evaluate_condition(plan.exclusion, &|id, patterns| {
                        self.match_leaf(id, patterns, &post, false)
                    })?
                {
                    continue;
                }
                first_time.get_or_insert_with(|| segment.times.get_val(doc));
                is_incidental = may_be_incidental && !self.has_required(&post, true)?;
                if !is_incidental {
                    break;
                }
            }
            let parent = DocAddress { segment_ord: self.segment_ord, doc_id: block.start };
            matches.extend(first_time.map(|time| ThreadMatch { parent, time, is_incidental }));
        }
        Ok(())
    }

    fn has_required(&self, post: &LazyPost, is_whole_word: bool) -> Result<bool> {
        let match_leaf = |id, patterns: &[_]| self.match_leaf(id, patterns, post, is_whole_word);
        for &condition in self.required {
            if !self.generator.plan.evaluate_condition(condition, &match_leaf)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn match_leaf(
        &self,
        id: ConditionId,
        patterns: &[Pattern],
        post: &LazyPost,
        is_whole_word: bool,
    ) -> Result<bool> {
        let Some(docs) = &self.leaf_docs[id] else { return Ok(false) };
        let is_in = |docs: &DocBitSet| docs.contains(post.doc) || docs.contains(post.parent);
        let whole_word = docs.whole_word.as_ref().filter(|_| is_whole_word);
        if !is_in(&docs.possible) || !whole_word.is_none_or(is_in) {
            return Ok(false);
        }
        Ok(docs.proven.as_ref().is_none_or(is_in)
            || post.contains_any(patterns, docs.possible.contains(post.parent))?)
    }
}

/// A candidate whose records are read on first use.
struct LazyPost<'a> {
    segment: &'a Segment,
    parent: DocId,
    doc: DocId,
    record: &'a OnceCell<ThreadRecord>,
    own_text: OnceCell<String>,
}

fn get_or_load<T>(cell: &OnceCell<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => load().map(|value| cell.get_or_init(|| value)),
    }
}

impl LazyPost<'_> {
    fn get_record(&self) -> Result<&ThreadRecord> {
        get_or_load(self.record, || self.segment.read_thread_record(self.parent))
    }

    fn get_own_text(&self) -> Result<&String> {
        get_or_load(&self.own_text, || match self.segment.doc_kind(self.doc) {
            DocKind::Thread => Ok(String::new()),
            _ => Ok(extract_own_text(&self.segment.read_post(self.doc)?.body).into_owned()),
        })
    }

    fn contains_any(&self, patterns: &[Pattern], may_match_title: bool) -> Result<bool> {
        if may_match_title
            && NormalizedPost::new(&self.get_record()?.metadata, "").contains_any(patterns)
        {
            return Ok(true);
        }
        // Normalization preserves a run of Han characters, so most matches are found without it.
        let own_text = self.get_own_text()?;
        let is_verbatim = |pattern: &Pattern| {
            !pattern.title_only
                && pattern.text.chars().all(is_han)
                && memchr::memmem::find(own_text.as_bytes(), pattern.text.as_bytes()).is_some()
        };
        Ok(patterns.iter().any(is_verbatim)
            || NormalizedPost::new(&self.get_record()?.metadata, own_text).contains_any(patterns))
    }
}
