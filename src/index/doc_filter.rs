//! A subset of a snapshot's posts, to which a search can be restricted.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::Result;
use tantivy::DocId;

use super::schema::encode_time;
use super::{DocAddress, DocBitSet, DocKind, Segment, Snapshot};
use crate::model::PostTime;

/// One set per segment ordinal; `None` is the empty set.
#[derive(Debug)]
pub struct DocFilter(Vec<Option<DocBitSet>>);

/// The posts of one thread that a [`DocFilter`] may include.
pub enum PostSelection {
    None,
    All,
    IdsAbove(u64),
    Ids(Vec<RangeInclusive<u64>>),
}

impl DocFilter {
    /// Includes the posts dated `earliest` or later that `select` returns for their segment and
    /// parent document. Filler is omitted, so that bumping a thread does not make it recent.
    pub fn from_recent_posts(
        snapshot: &Snapshot,
        earliest: PostTime,
        mut select: impl FnMut(&Segment, DocId) -> Result<PostSelection>,
    ) -> Result<DocFilter> {
        let min_time = encode_time(Some(earliest));
        let mut doc_sets = Vec::new();
        for segment in &snapshot.segments {
            let mut docs = None;
            for parent_doc in segment.iter_threads_active_since(min_time) {
                let selection = select(segment, parent_doc)?;
                if matches!(selection, PostSelection::None) {
                    continue;
                }
                for doc in segment.get_block_range(parent_doc) {
                    if segment.eligible_docs.contains(doc)
                        && segment.doc_kind(doc) != DocKind::Filler
                        && segment.times.get_val(doc) >= min_time
                        && selection.contains(segment, doc)?
                    {
                        docs.get_or_insert_with(|| DocBitSet::new(segment.max_doc())).insert(doc);
                    }
                }
            }
            doc_sets.push(docs);
        }
        Ok(DocFilter(doc_sets))
    }

    /// Returns the subset in the threads at `parents`.
    pub fn retain_threads(&self, snapshot: &Snapshot, parents: &BTreeSet<DocAddress>) -> DocFilter {
        let retain_docs = |(segment_ord, docs): (usize, &Option<DocBitSet>)| {
            let (docs, segment) = (docs.as_ref()?, &snapshot.segments[segment_ord]);
            let mut retained = DocBitSet::new(segment.max_doc());
            for parent in parents.iter().filter(|parent| parent.segment_ord == segment_ord) {
                retained.insert_range(segment.get_block_range(parent.doc_id));
            }
            retained.intersect_with(docs);
            Some(retained)
        };
        DocFilter(self.0.iter().enumerate().map(retain_docs).collect())
    }

    pub fn get_docs(&self, segment_ord: usize) -> Option<&DocBitSet> {
        self.0[segment_ord].as_ref()
    }
}

impl PostSelection {
    fn contains(&self, segment: &Segment, doc: DocId) -> Result<bool> {
        Ok(match self {
            PostSelection::None => false,
            PostSelection::All => true,
            PostSelection::IdsAbove(id) => segment.read_post_id(doc)? > *id,
            PostSelection::Ids(ranges) => {
                let id = segment.read_post_id(doc)?;
                ranges.iter().any(|range| range.contains(&id))
            }
        })
    }
}
