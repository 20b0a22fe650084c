//! A bit set of one segment's doc ids, with range operations for thread blocks.

use std::ops::Range;

use tantivy::DocId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DocBitSet(Vec<u64>);

impl DocBitSet {
    /// Creates an empty set for doc ids below `max_doc`.
    pub fn new(max_doc: DocId) -> DocBitSet {
        DocBitSet(vec![0; max_doc.div_ceil(64) as usize])
    }

    #[inline]
    pub fn insert(&mut self, doc: DocId) {
        self.0[doc as usize / 64] |= 1 << (doc % 64);
    }

    #[inline]
    pub fn contains(&self, doc: DocId) -> bool {
        self.0[doc as usize / 64] >> (doc % 64) & 1 == 1
    }

    pub fn insert_range(&mut self, docs: Range<DocId>) {
        self.update_words(docs, |word, mask| *word |= mask);
    }

    pub fn remove_range(&mut self, docs: Range<DocId>) {
        self.update_words(docs, |word, mask| *word &= !mask);
    }

    #[inline]
    fn update_words(&mut self, docs: Range<DocId>, apply_mask: impl Fn(&mut u64, u64)) {
        let mut doc = docs.start;
        while doc < docs.end {
            let bit_count = (64 - doc % 64).min(docs.end - doc);
            apply_mask(&mut self.0[doc as usize / 64], u64::MAX >> (64 - bit_count) << (doc % 64));
            doc += bit_count;
        }
    }

    pub fn intersect_with(&mut self, other: &DocBitSet) {
        self.0.iter_mut().zip(&other.0).for_each(|(left, right)| *left &= right);
    }

    pub fn union_with(&mut self, other: &DocBitSet) {
        self.0.iter_mut().zip(&other.0).for_each(|(left, right)| *left |= right);
    }

    pub fn subtract(&mut self, other: &DocBitSet) {
        self.0.iter_mut().zip(&other.0).for_each(|(left, right)| *left &= !right);
    }

    pub fn count(&self) -> usize {
        self.0.iter().filter(|&&word| word != 0).map(|word| word.count_ones() as usize).sum()
    }

    /// The smallest half-open range that contains all members; `None` for an empty set.
    pub fn compute_doc_range(&self) -> Option<Range<DocId>> {
        let last_word = self.0.iter().rposition(|&word| word != 0)?;
        Some(self.next_set_bit(0)?..(last_word as u32 + 1) * 64 - self.0[last_word].leading_zeros())
    }

    #[inline]
    pub fn next_set_bit(&self, doc: DocId) -> Option<DocId> {
        let mut index = doc as usize / 64;
        let mut word = self.0.get(index)? & u64::MAX << (doc % 64);
        while word == 0 {
            index += 1;
            word = *self.0.get(index)?;
        }
        Some(index as u32 * 64 + word.trailing_zeros())
    }

    #[inline]
    pub fn prev_set_bit(&self, doc: DocId) -> Option<DocId> {
        let mut index = doc as usize / 64;
        let mut word = self.0[index] & u64::MAX >> (63 - doc % 64);
        while word == 0 {
            index = index.checked_sub(1)?;
            word = self.0[index];
        }
        Some(index as u32 * 64 + 63 - word.leading_zeros())
    }

    pub fn iter(&self) -> impl Iterator<Item = DocId> {
        (0..).zip(&self.0).flat_map(|(index, &word)| DocBitSet::iter_word_docs(index, word))
    }

    /// Iterates over the doc ids in both `self` and `other`.
    pub fn intersection(&self, other: &DocBitSet) -> impl Iterator<Item = DocId> {
        let words = self.0.iter().zip(&other.0).map(|(left, right)| left & right);
        (0..).zip(words).flat_map(|(index, word)| DocBitSet::iter_word_docs(index, word))
    }

    /// The backing words, with 64 doc ids each.
    pub fn words(&self) -> &[u64] {
        &self.0
    }

    /// Iterates over the doc ids set in `word`, the backing word at `index`.
    #[inline]
    pub fn iter_word_docs(index: u32, mut word: u64) -> impl Iterator<Item = DocId> {
        std::iter::from_fn(move || {
            let bit = (word != 0).then(|| word.trailing_zeros())?;
            word &= word - 1;
            Some(index * 64 + bit)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::bool::ANY;

    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::util::build_proptest_config(50))]

        #[test]
        fn matches_btree_set(
            steps in proptest::collection::vec((0..300u32, 0..=300u32, 0..300u32, ANY), 1..30),
        ) {
            let (mut bits, mut expected) = (DocBitSet::new(300), BTreeSet::new());
            for (start, end, probe, is_insert) in steps {
                let range = start.min(end)..start.max(end);
                if is_insert {
                    bits.insert_range(range.clone());
                    expected.extend(range);
                } else {
                    bits.remove_range(range.clone());
                    expected.retain(|doc| !range.contains(doc));
                }
                assert!(bits.iter().eq(expected.iter().copied()));
                assert_eq!(
                    bits.compute_doc_range(),
                    expected.first().zip(expected.last()).map(|(first, last)| *first..last + 1)
                );
                assert_eq!(bits.next_set_bit(probe), expected.range(probe..).next().copied());
                assert_eq!(bits.prev_set_bit(probe), expected.range(..=probe).next_back().copied());
            }
        }
    }
}
