//! The approximation phase of the two-phase match: document sets for conditions and filters.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tantivy::DocId;

use super::postings_cursor::PostingsCursor;
use crate::index::schema::encode_date_range;
use crate::index::{DocAddress, DocBitSet, DocKind, Segment, Snapshot};
use crate::model::{BoardName, ThreadRef};
use crate::search::Request;
use crate::search::query::{Condition, ConditionId, FeatureSource, IndexTerm, Pattern, Plan};

/// `None` is the empty set.
type MatchingDocs = Option<Rc<DocBitSet>>;

/// The direction in which an approximation may be wrong. Negation reverses it.
#[derive(Clone, Copy, PartialEq)]
enum ApproximationDirection {
    Superset,
    Subset,
}

pub(crate) struct CandidateGenerator<'a> {
    pub snapshot: &'a Snapshot,
    pub plan: &'a Plan,
    pub request: &'a Request,
    /// The time values that pass the date filter, if there is one.
    time_range: Option<Range<u64>>,
    /// Keyed by condition and segment ordinal.
    doc_cache: RefCell<FxHashMap<(ConditionId, usize), MatchingDocs>>,
}

impl<'a> CandidateGenerator<'a> {
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        plan: &'a Plan,
        request: &'a Request,
    ) -> CandidateGenerator<'a> {
        let time_range = encode_date_range(request.dates);
        CandidateGenerator { snapshot, plan, request, time_range, doc_cache: RefCell::default() }
    }

    /// Returns the documents whose own text may match a non-negated pattern of `condition`.
    pub(crate) fn get_matching_docs(
        &self,
        condition: ConditionId,
        segment_ord: usize,
    ) -> Result<MatchingDocs> {
        if let Some(cached) = self.doc_cache.borrow().get(&(condition, segment_ord)) {
            return Ok(cached.clone());
        }
        let mut union: MatchingDocs = None;
        match self.plan.get_condition(condition) {
            Condition::Patterns(patterns) => {
                self.request.cancel.check_cancelled()?;
                let segment = &self.snapshot.segments[segment_ord];
                for pattern in patterns.iter() {
                    let docs = find_pattern_docs(pattern, segment)?;
                    if !docs.is_empty() {
                        let bits =
                            union.get_or_insert_with(|| Rc::new(DocBitSet::new(segment.max_doc())));
                        let bits = Rc::make_mut(bits);
                        docs.into_iter().for_each(|doc| bits.insert(doc));
                    }
                }
            }
            Condition::Any(operands) | Condition::All(operands) => {
                for &operand in operands {
                    match (&mut union, self.get_matching_docs(operand, segment_ord)?) {
                        (Some(union), Some(docs)) => Rc::make_mut(union).union_with(&docs),
                        (Some(_), None) => {}
                        (None, docs) => union = docs,
                    }
                }
            }
            Condition::Not(_) => {}
        }
        self.doc_cache.borrow_mut().insert((condition, segment_ord), union.clone());
        Ok(union)
    }

    pub(crate) fn count_feature_docs(&self, source: &FeatureSource) -> Result<usize> {
        let count_in_segment = |segment_ord: usize| match source {
            FeatureSource::Term(field, term) => {
                let info = self.snapshot.segments[segment_ord].get_term_info(*field, term)?;
                Ok(info.map_or(0, |info| info.doc_freq as usize))
            }
            FeatureSource::Condition(condition) | FeatureSource::Clause(condition) => {
                Ok(self.get_matching_docs(*condition, segment_ord)?.map_or(0, |docs| docs.count()))
            }
        };
        (0..self.snapshot.segments.len()).map(count_in_segment).sum()
    }

    /// Whether the leaf `condition` may match `post` or its thread's titles.
    pub(crate) fn is_candidate(&self, condition: ConditionId, post: DocAddress) -> Result<bool> {
        let parent_doc = self.snapshot.segments[post.segment_ord].find_parent_doc(post.doc_id);
        let docs = self.get_matching_docs(condition, post.segment_ord)?;
        Ok(docs.is_some_and(|docs| docs.contains(post.doc_id) || docs.contains(parent_doc)))
    }

    /// Whether a spelling variant or synonym of any clause may occur in the segment. If none does,
    /// a clause's `equivalent` shares the document set of its `literal`.
    pub(crate) fn has_variants(&self, segment_ord: usize) -> Result<bool> {
        let get_pointer = |condition| {
            anyhow::Ok(self.get_matching_docs(condition, segment_ord)?.as_ref().map(Rc::as_ptr))
        };
        for clause in &self.plan.clauses {
            if get_pointer(clause.equivalent)? != get_pointer(clause.literal)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the documents that may satisfy every `required` condition and pass the board and
    /// thread filters. The caller applies [`CandidateGenerator::passes_filters`] to each.
    pub(crate) fn find_candidates(
        &self,
        required: &[ConditionId],
        segment_ord: usize,
    ) -> Result<Option<DocBitSet>> {
        let segment = &self.snapshot.segments[segment_ord];
        let (min_time, max_time) = (segment.times.min_value(), segment.times.max_value());
        if self
            .time_range
            .as_ref()
            .is_some_and(|range| max_time < range.start || range.end <= min_time)
        {
            return Ok(None);
        }
        let mut candidates = self.filter_threads(segment_ord);
        for &condition in required {
            if candidates.next_set_bit(0).is_none() {
                return Ok(None);
            }
            match self.approximate_condition(
                condition,
                segment_ord,
                ApproximationDirection::Superset,
            )? {
                Some(docs) => candidates.intersect_with(&docs),
                None => return Ok(None),
            }
        }
        let excluded = self.approximate_condition(
            self.plan.exclusion,
            segment_ord,
            ApproximationDirection::Subset,
        )?;
        excluded.inspect(|docs| candidates.subtract(docs));
        Ok(candidates.next_set_bit(0).map(|_| candidates))
    }

    /// Returns the eligible documents that pass the board and thread filters.
    fn filter_threads(&self, segment_ord: usize) -> DocBitSet {
        let (segment, query) = (&self.snapshot.segments[segment_ord], &self.plan.query);
        let is_match_all = query.clauses.is_empty() && query.excluded.is_empty();
        let mut docs = match &self.request.doc_filter {
            Some(filter) => match filter.get_docs(segment_ord) {
                Some(docs) => docs.clone(),
                None => return DocBitSet::new(segment.max_doc()),
            },
            None if is_match_all => segment.leading_docs.clone(),
            None => segment.eligible_docs.clone(),
        };
        let list_board_ranges = |boards: &[BoardName]| -> Vec<_> {
            boards.iter().filter_map(|board| segment.boards.get(board).cloned()).collect()
        };
        let list_thread_ranges = |threads: &[ThreadRef]| -> Vec<_> {
            let parents = threads.iter().filter_map(|thread| self.snapshot.find_thread(thread));
            let parents = parents.filter(|parent| parent.segment_ord == segment_ord);
            parents.map(|parent| segment.get_block_range(parent.doc_id)).collect()
        };
        let mut retain_ranges = |ranges: Vec<Range<DocId>>| {
            let mut retained = DocBitSet::new(segment.max_doc());
            ranges.into_iter().for_each(|range| retained.insert_range(range));
            docs.intersect_with(&retained);
        };
        if !self.request.boards.is_empty() {
            retain_ranges(list_board_ranges(&self.request.boards));
        }
        if !query.threads.is_empty() {
            retain_ranges(list_thread_ranges(&query.threads));
        }
        let excluded = list_board_ranges(&self.request.excluded_boards).into_iter();
        excluded
            .chain(list_thread_ranges(&query.excluded_threads))
            .for_each(|range| docs.remove_range(range));
        docs
    }

    /// Approximates the posts that satisfy `condition` through their own text or their titles.
    fn approximate_condition(
        &self,
        condition: ConditionId,
        segment_ord: usize,
        approximation: ApproximationDirection,
    ) -> Result<Option<DocBitSet>> {
        let segment = &self.snapshot.segments[segment_ord];
        let approximate = |operand| self.approximate_condition(operand, segment_ord, approximation);
        Ok(match self.plan.get_condition(condition) {
            Condition::Patterns(patterns)
                if approximation == ApproximationDirection::Subset
                    && patterns.iter().any(Pattern::needs_verification) =>
            {
                None
            }
            Condition::Patterns(_) => self
                .get_matching_docs(condition, segment_ord)?
                .map(|docs| expand_parent_matches(&docs, segment)),
            Condition::Any(operands) => {
                let mut union: Option<DocBitSet> = None;
                for &operand in operands {
                    match (&mut union, approximate(operand)?) {
                        (Some(union), Some(docs)) => union.union_with(&docs),
                        (Some(_), None) => {}
                        (None, docs) => union = docs,
                    }
                }
                union
            }
            Condition::All(operands) => {
                let mut intersection = segment.eligible_docs.clone();
                for &operand in operands {
                    let Some(docs) = approximate(operand)? else { return Ok(None) };
                    intersection.intersect_with(&docs);
                }
                Some(intersection)
            }
            Condition::Not(operand) => {
                let reversed = match approximation {
                    ApproximationDirection::Superset => ApproximationDirection::Subset,
                    ApproximationDirection::Subset => ApproximationDirection::Superset,
                };
                let mut complement = segment.eligible_docs.clone();
                let docs = self.approximate_condition(*operand, segment_ord, reversed)?;
                docs.inspect(|docs| complement.subtract(docs));
                Some(complement)
            }
        })
    }

    #[inline]
    pub(crate) fn passes_filters(&self, segment: &Segment, doc: DocId) -> bool {
        (!self.plan.query.only_op
            || matches!(segment.doc_kind(doc), DocKind::Thread | DocKind::FirstPost))
            && self
                .time_range
                .as_ref()
                .is_none_or(|range| range.contains(&segment.times.get_val(doc)))
    }
}

/// Block join: a match in a parent document, which has the titles, extends to its posts.
fn expand_parent_matches(docs: &DocBitSet, segment: &Segment) -> DocBitSet {
    let mut expanded = docs.clone();
    docs.intersection(&segment.parent_docs)
        .for_each(|parent_doc| expanded.insert_range(segment.get_block_range(parent_doc)));
    expanded
}

/// Returns the documents that have a term of each of the pattern's groups, rarest group first.
pub(crate) fn find_pattern_docs(pattern: &Pattern, segment: &Segment) -> Result<Vec<DocId>> {
    let look_up = |(field, term): &IndexTerm| {
        segment.get_term_info(*field, term).map(|info| info.map(|info| (*field, info))).transpose()
    };
    let mut groups = Vec::new();
    for terms in pattern.get_term_groups() {
        let group: Vec<_> = terms.iter().filter_map(look_up).collect::<Result<_>>()?;
        if group.is_empty() {
            return Ok(Vec::new());
        }
        groups.push(group);
    }
    groups.sort_by_key(|group| group.iter().map(|(_, info)| u64::from(info.doc_freq)).sum::<u64>());
    let Some(([(field, info), alternatives @ ..], other_groups)) =
        groups.split_first().map(|(rarest, others)| (&rarest[..], others))
    else {
        return Ok(Vec::new());
    };
    let mut docs = segment.read_doc_ids(*field, info)?;
    for (field, info) in alternatives {
        docs.extend(segment.read_doc_ids(*field, info)?);
        // The stable sort merges two sorted runs in linear time.
        docs.sort();
        docs.dedup();
    }
    if pattern.title_only {
        docs.retain(|&doc| segment.doc_kind(doc) == DocKind::Thread);
    }
    for group in other_groups {
        if docs.is_empty() {
            break;
        }
        let postings = group.iter().map(|(field, info)| segment.read_postings(*field, info));
        let mut cursors: Vec<_> =
            postings.map(|postings| postings.map(PostingsCursor::new)).collect::<Result<_>>()?;
        docs.retain(|&doc| cursors.iter_mut().any(|cursor| cursor.seek_frequency(doc) > 0));
    }
    Ok(docs)
}
