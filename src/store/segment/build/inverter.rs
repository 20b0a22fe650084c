//! Inverts one field's terms, document by document, into posting lists.
//!
//! Terms get ids in order of first occurrence; postings are then counting-sorted by term.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tantivy::DocId;
use tantivy::postings::FieldSerializer;

use crate::index::schema::truncate_term;
use crate::util::cancellation::CancellationToken;

/// Postings sorted per pass. Each extra chunk costs one scan of `tokens` and bounds memory.
const POSTINGS_PER_CHUNK: u32 = 4 << 20;

#[derive(Default)]
pub(crate) struct Inverter {
    /// Terms of at most 8 bytes, packed into integers, which hash much faster than strings.
    short_term_ids: FxHashMap<[u32; 2], u32>,
    long_term_ids: FxHashMap<Box<[u8]>, u32>,
    /// Buffered until `end_document`, so that lookups in a tight loop overlap their cache misses.
    pending_short_terms: Vec<u64>,
    /// The term id of each token.
    tokens: Vec<u32>,
    /// Each document's end offset in `tokens`.
    doc_ends: Vec<u32>,
}

/// Packs the first 8 bytes of `term` into an order-preserving big-endian integer.
#[inline]
fn pack_prefix(term: &[u8]) -> u64 {
    match *term {
        [a, b, c] => u64::from_be_bytes([a, b, c, 0, 0, 0, 0, 0]),
        [a, b, c, d, e, f] => u64::from_be_bytes([a, b, c, d, e, f, 0, 0]),
        _ => term
            .iter()
            .zip((0..8).rev())
            .map(|(&byte, byte_index)| u64::from(byte) << (8 * byte_index))
            .sum(),
    }
}

/// Orders terms by their 8-byte `prefix`, then by `long_term_ord` (1-based; 0 for short terms).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TermSortKey {
    prefix: u64,
    long_term_ord: u32,
    term_id: u32,
}

impl Inverter {
    pub(crate) fn with_capacity(token_capacity: usize) -> Inverter {
        Inverter { tokens: Vec::with_capacity(token_capacity), ..Inverter::default() }
    }

    /// Adds `term`, which must not contain a zero byte, to the current document.
    #[inline]
    pub(crate) fn add_term(&mut self, term: &str) {
        if term.len() <= 8 {
            self.pending_short_terms.push(pack_prefix(term.as_bytes()))
        } else {
            self.add_long_term(truncate_term(term))
        }
    }

    fn add_long_term(&mut self, term: &[u8]) {
        let next_term_id = (self.short_term_ids.len() + self.long_term_ids.len()) as u32;
        let existing_id = self.long_term_ids.get(term).copied();
        self.tokens.push(
            existing_id
                .unwrap_or_else(|| *self.long_term_ids.entry(term.into()).or_insert(next_term_id)),
        );
    }

    pub(crate) fn end_document(&mut self) {
        for key in self.pending_short_terms.drain(..) {
            let next_term_id = (self.short_term_ids.len() + self.long_term_ids.len()) as u32;
            self.tokens.push(
                *self
                    .short_term_ids
                    .entry([(key >> 32) as u32, key as u32])
                    .or_insert(next_term_id),
            );
        }
        self.doc_ends.push(self.tokens.len() as u32);
    }

    pub(crate) fn token_count(&self) -> u64 {
        self.tokens.len() as u64
    }

    /// Iterates over the token count of each document.
    pub(crate) fn iter_doc_lengths(&self) -> impl Iterator<Item = usize> {
        self.doc_ends
            .iter()
            .zip([0].iter().chain(&self.doc_ends))
            .map(|(end, start)| (end - start) as usize)
    }

    pub(crate) fn write_postings(
        self,
        mut field: FieldSerializer<'_>,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let Inverter { short_term_ids, long_term_ids, mut tokens, doc_ends, .. } = self;
        let mut long_terms: Vec<_> = long_term_ids.into_iter().collect();
        long_terms.sort_unstable();
        let short_keys = short_term_ids.into_iter().map(|([high, low], term_id)| TermSortKey {
            prefix: u64::from(high) << 32 | u64::from(low),
            long_term_ord: 0,
            term_id,
        });
        let build_sort_key = |(long_term_ord, (term, term_id)): (u32, &(Box<[u8]>, u32))| {
            TermSortKey { prefix: pack_prefix(&term[..8]), long_term_ord, term_id: *term_id }
        };
        let mut terms: Vec<_> =
            short_keys.chain((1..).zip(&long_terms).map(build_sort_key)).collect();
        terms.sort_unstable();

        // Replace each token's term id with its posting's offset in term order.
        let mut next_offsets = vec![0; terms.len()];
        tokens.iter().for_each(|&term_id| next_offsets[term_id as usize] += 1);
        let mut posting_count = 0;
        for term in &terms {
            posting_count +=
                std::mem::replace(&mut next_offsets[term.term_id as usize], posting_count);
        }
        for token in &mut tokens {
            let offset = &mut next_offsets[*token as usize];
            (*token, *offset) = (*offset, *offset + 1);
        }
        let get_end_offset = |term: &TermSortKey| next_offsets[term.term_id as usize];

        let (mut docs, mut sorted_range, mut start) = (Vec::new(), 0..0, 0);
        for term in &terms {
            let end = get_end_offset(term);
            if end > sorted_range.end {
                cancel.check_cancelled()?;
                sorted_range = start..end.max(start + POSTINGS_PER_CHUNK).min(posting_count);
                sort_chunk(&tokens, &doc_ends, sorted_range.clone(), &mut docs);
            }
            let prefix_bytes = term.prefix.to_be_bytes();
            let text = match term.long_term_ord {
                0 => &prefix_bytes[..8 - term.prefix.trailing_zeros() as usize / 8],
                long_term_ord => &long_terms[long_term_ord as usize - 1].0,
            };
            // The document frequency is only used for block-max scores, which search ignores.
            field.new_term(text, 0, true)?;
            let postings =
                (start - sorted_range.start) as usize..(end - sorted_range.start) as usize;
            for occurrences in docs[postings].chunk_by(DocId::eq) {
                field.write_doc(occurrences[0], occurrences.len() as u32, &[]);
            }
            field.close_term()?;
            start = end;
        }
        Ok(field.close()?)
    }
}

/// Fills `docs` with the doc ids of the postings whose offsets are in `chunk`.
fn sort_chunk(
    offsets: &[u32],
    doc_ends: &[u32],
    chunk: std::ops::Range<u32>,
    docs: &mut Vec<DocId>,
) {
    // Postings outside `chunk` are written to one discard slot, which avoids a branch.
    let discard_slot = chunk.len();
    docs.resize(discard_slot + 1, 0);
    let mut start = 0;
    for (doc, &end) in (0..).zip(doc_ends) {
        for offset in &offsets[std::mem::replace(&mut start, end as usize)..end as usize] {
            docs[(offset.wrapping_sub(chunk.start) as usize).min(discard_slot)] = doc;
        }
    }
}
