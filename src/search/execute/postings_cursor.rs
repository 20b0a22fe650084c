//! Forward-only lookups in a posting list.

use tantivy::DocId;
use tantivy::postings::BlockSegmentPostings;

/// Beyond this distance, a search of the block is faster than a linear scan.
const MAX_LINEAR_SCAN_DOCS: usize = 6;

pub(crate) struct PostingsCursor {
    postings: BlockSegmentPostings,
    /// The index within the decoded block.
    block_offset: usize,
    is_exhausted: bool,
}

impl PostingsCursor {
    pub(crate) fn new(postings: BlockSegmentPostings) -> PostingsCursor {
        PostingsCursor { postings, block_offset: 0, is_exhausted: false }
    }

    /// Returns the term frequency in `doc`. Successive values of `doc` must not decrease.
    #[inline]
    pub(crate) fn seek_frequency(&mut self, doc: DocId) -> u32 {
        let docs = self.postings.docs();
        if docs
            .get(self.block_offset + MAX_LINEAR_SCAN_DOCS)
            .is_some_and(|&lookahead_doc| lookahead_doc >= doc)
        {
            while docs[self.block_offset] < doc {
                self.block_offset += 1;
            }
        } else if self.is_exhausted {
            return 0;
        } else {
            self.block_offset = self.postings.seek(doc);
            self.is_exhausted = self.block_offset >= self.postings.block_len();
        }
        match self.postings.docs().get(self.block_offset) {
            Some(&current_doc) if current_doc == doc => self.postings.freq(self.block_offset),
            _ => 0,
        }
    }
}
