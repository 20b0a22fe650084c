//! Top-k collection of threads, each ranked by its highest-scoring post.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tantivy::DocId;

use crate::index::{DocAddress, Snapshot};

#[derive(Clone, Copy, Debug)]
pub(crate) struct ScoredDoc {
    /// Higher keys rank first.
    pub key: u64,
    pub parent_doc: DocId,
    pub post: DocAddress,
}

/// Retains every post whose key reaches that of the k-th thread, because a thread's top post may
/// fail verification.
pub(crate) struct TopThreadsCollector {
    limit: usize,
    /// A min-heap of the top thread keys, excluding the current thread.
    top_keys: BinaryHeap<Reverse<u64>>,
    /// The top document of the current thread.
    current: Option<ScoredDoc>,
    docs: Vec<ScoredDoc>,
    threshold: u64,
}

impl TopThreadsCollector {
    pub(crate) fn new(limit: usize) -> TopThreadsCollector {
        TopThreadsCollector {
            limit,
            top_keys: BinaryHeap::new(),
            current: None,
            docs: Vec::new(),
            threshold: 0,
        }
    }

    /// Documents with a lower key can be pruned.
    #[inline]
    pub(crate) fn threshold(&self) -> u64 {
        self.threshold
    }

    /// A thread's posts must be collected consecutively.
    #[inline]
    pub(crate) fn collect_doc(&mut self, doc: ScoredDoc) {
        if doc.key < self.threshold {
            return;
        }
        match &mut self.current {
            Some(top_doc)
                if (top_doc.parent_doc, top_doc.post.segment_ord)
                    == (doc.parent_doc, doc.post.segment_ord) =>
            {
                top_doc.key = top_doc.key.max(doc.key);
            }
            _ => {
                self.finish_thread();
                self.current = Some(doc);
            }
        }
        self.docs.push(doc);
    }

    fn finish_thread(&mut self) {
        self.top_keys.extend(self.current.take().map(|top_doc| Reverse(top_doc.key)));
        if self.top_keys.len() > self.limit {
            self.top_keys.pop();
        }
        if self.top_keys.len() == self.limit {
            self.threshold = self.top_keys.peek().map_or(0, |min_key| min_key.0);
        }
    }

    /// Returns the documents in rank order, and whether none was pruned.
    pub(crate) fn into_sorted_docs(mut self, snapshot: &Snapshot) -> (Vec<ScoredDoc>, bool) {
        self.finish_thread();
        self.docs.retain(|doc| doc.key >= self.threshold);
        self.docs.sort_by_cached_key(|doc| {
            let thread_id =
                snapshot.segments[doc.post.segment_ord].thread_ids.get_val(doc.parent_doc);
            (Reverse(doc.key), Reverse(thread_id), doc.post)
        });
        (self.docs, self.top_keys.len() < self.limit)
    }
}
