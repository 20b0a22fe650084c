//! A 24-byte summary of a thread's title, opening post and author, compared without its text.

use super::keywords::{KeywordKind, get_keywords};
use crate::text::{UnigramKind, split_unigrams};

/// A shorter opening post is compared together with its title, and only to its author's threads.
const MIN_LONG_BODY_CHARS: usize = 50;
/// A thread with fewer unigrams in its title and opening post has no signature.
const MIN_UNIGRAMS: usize = 12;

const SKETCH_BINS: usize = 32;
/// A text that leaves more bins empty has too few distinct shingles to outweigh its numbers.
const MAX_EMPTY_BINS: usize = 13;
/// The most sketch bins in which reposts differ. A Jaccard similarity J changes 24 (1 - J) bins.
const MAX_DISTANCE_SAME_AUTHOR: u32 = 9;
const MAX_DISTANCE_OTHER_AUTHOR: u32 = 4;
const MAX_DISTANCE_SHORT_BODY: u32 = 5;

// The bit fields of `RepostSignature::attributes`.
/// A hash of what reposts must agree on: locations, roles and, in a short text, numbers.
const FACETS_MASK: u64 = 0x1F_FFFF;
/// The set of contract types in the title.
const CONTRACT_TYPES_SHIFT: u32 = 21;
const CONTRACT_TYPES_MASK: u64 = 0b111 << CONTRACT_TYPES_SHIFT;
/// A hash of the author, or 0 if unknown.
const AUTHOR_MASK: u64 = 0x3F_FFFF << 24;
const IS_SHORT_FLAG: u64 = 1 << 46;
const IS_ADVERT_FLAG: u64 = 1 << 47;
/// An order-independent hash of the title's content unigrams.
const TITLE_HASH_MASK: u64 = 0x3FF << 48;
/// The top 6 bits hold the number of those unigrams.
const TITLE_LENGTH_SHIFT: u32 = 58;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RepostSignature {
    /// A one-permutation MinHash of the text's 3-unigram shingles, with 2 bits per bin.
    sketch: u64,
    /// A Bloom filter of the title's unigrams, without boilerplate.
    title_filter: u64,
    attributes: u64,
}

impl RepostSignature {
    pub const BAND_COUNT: usize = 4;

    /// `title` and `body` are normalized. `body` is empty if the opening post is not stored.
    pub fn new(title: &str, body: &str, author: Option<&str>) -> Option<RepostSignature> {
        let is_short = body.chars().nth(MIN_LONG_BODY_CHARS - 1).is_none();
        let mut sketch = SketchBuilder::new();
        let (title_facets, body_facets) =
            (KeywordFacets::from_text(title), KeywordFacets::from_text(body));
        let title_hashes = hash_title_content(title, |hash| {
            if is_short {
                sketch.add_unigram(hash);
            }
        });
        // In a short text, a different number is a different item, date or issue.
        let mut numbers_hash = 0;
        for unigram in split_unigrams(body) {
            let hash = hash_text(&body[unigram.start..unigram.end]);
            sketch.add_unigram(hash);
            if unigram.kind == UnigramKind::Digits {
                numbers_hash = mix_bits(numbers_hash ^ hash);
            }
        }
        let is_too_short =
            || split_unigrams(title).count() + split_unigrams(body).count() < MIN_UNIGRAMS;
        if is_short && (author.is_none() || title.is_empty() || is_too_short()) {
            return None;
        }
        // A title that names a role identifies it, whichever others the body mentions.
        let facets = [
            u64::from(is_short),
            title_facets.locations | body_facets.locations,
            title_facets.roles,
            if title_facets.roles == 0 { body_facets.roles } else { body_facets.first_role },
            if is_short || sketch.count_empty_bins() > MAX_EMPTY_BINS { numbers_hash } else { 0 },
        ];
        let facets_hash = facets.into_iter().fold(0, |hash, facet| mix_bits(hash ^ facet));
        let author_hash = author.map_or(0, |author| (hash_text(author) & AUTHOR_MASK).max(1 << 24));
        Some(RepostSignature {
            sketch: sketch.finish()?,
            title_filter: title_hashes.iter().fold(0, |filter, hash| filter | 1 << (hash % 64)),
            attributes: facets_hash & FACETS_MASK
                | title_facets.contract_types << CONTRACT_TYPES_SHIFT
                | author_hash
                | if is_short { IS_SHORT_FLAG } else { 0 }
                | if title_facets.is_advert { IS_ADVERT_FLAG } else { 0 }
                | title_hashes.iter().fold(0, |sum, hash| sum ^ hash) & TITLE_HASH_MASK
                | (title_hashes.len().min(63) as u64) << TITLE_LENGTH_SHIFT,
        })
    }

    pub fn from_columns([sketch, title_filter, attributes]: [u64; 3]) -> RepostSignature {
        RepostSignature { sketch, title_filter, attributes }
    }

    pub fn to_columns(self) -> [u64; 3] {
        [self.sketch, self.title_filter, self.attributes]
    }

    /// Returns a locality-sensitive hash. Reposts very probably share it in at least one band.
    #[inline]
    pub(super) fn hash_band(&self, band: usize) -> u64 {
        mix_bits((self.attributes & FACETS_MASK) << 16 | self.sketch >> (16 * band) & 0xFFFF)
    }

    /// Returns the number of differing sketch bins, or `None` if the threads are not reposts.
    #[inline]
    pub(super) fn measure_distance(&self, other: &RepostSignature) -> Option<u32> {
        let difference = self.sketch ^ other.sketch;
        let distance = ((difference | difference >> 1) & 0x5555_5555_5555_5555).count_ones();
        let is_same_author =
            self.attributes & AUTHOR_MASK != 0 && self.has_equal_field(other, AUTHOR_MASK);
        let max_distance = match (self.attributes & IS_SHORT_FLAG != 0, is_same_author) {
            (false, true) => MAX_DISTANCE_SAME_AUTHOR,
            (false, false) => MAX_DISTANCE_OTHER_AUTHOR,
            (true, true) => MAX_DISTANCE_SHORT_BODY,
            (true, false) => return None,
        };
        (distance <= max_distance
            && self.has_equal_field(other, FACETS_MASK)
            && !self.has_title_conflict(other))
        .then_some(distance)
    }

    /// Whether the titles name different contract types, or each has content that the other lacks,
    /// such as another role or item. Except in adverts, identical long texts override the latter.
    pub(super) fn has_title_conflict(&self, other: &RepostSignature) -> bool {
        let is_subset = |inner: &RepostSignature, outer: &RepostSignature| {
            inner.title_filter & !outer.title_filter == 0
                && (inner.attributes >> TITLE_LENGTH_SHIFT < outer.attributes >> TITLE_LENGTH_SHIFT
                    || inner.has_equal_field(outer, TITLE_HASH_MASK))
        };
        let ignores_titles = self.sketch == other.sketch
            && (self.attributes | other.attributes) & IS_SHORT_FLAG == 0
            && self.attributes & other.attributes & IS_ADVERT_FLAG == 0;
        let [left_types, right_types] = [self, other].map(|it| it.attributes & CONTRACT_TYPES_MASK);
        left_types != 0 && right_types != 0 && left_types & right_types == 0
            || !(ignores_titles || is_subset(self, other) || is_subset(other, self))
    }

    fn has_equal_field(&self, other: &RepostSignature, mask: u64) -> bool {
        (self.attributes ^ other.attributes) & mask == 0
    }
}

/// The keywords of a text, as bit sets.
#[derive(Default)]
struct KeywordFacets {
    locations: u64,
    roles: u64,
    first_role: u64,
    contract_types: u64,
    is_advert: bool,
}

impl KeywordFacets {
    fn from_text(text: &str) -> KeywordFacets {
        let (keywords, mut facets) = (get_keywords(), KeywordFacets::default());
        let mut previous_start = 0;
        for unigram in split_unigrams(text) {
            let bigram_start = std::mem::replace(&mut previous_start, unigram.start);
            let is_character = unigram.kind == UnigramKind::Character;
            let start = if is_character { bigram_start } else { unigram.start };
            let Some(keyword) = keywords.get(&text[start..unigram.end]) else { continue };
            match keyword.kind {
                KeywordKind::Location => facets.locations |= keyword.mask,
                KeywordKind::Role => facets.roles |= keyword.mask,
                KeywordKind::ContractType => facets.contract_types |= keyword.mask,
                KeywordKind::Recruiting => facets.is_advert = true,
                KeywordKind::Boilerplate => {}
            }
            if facets.first_role == 0 {
                facets.first_role = facets.roles;
            }
        }
        facets.is_advert |= facets.contract_types != 0;
        facets
    }
}

/// Returns the distinct hashes of the unigrams of `title` that are not boilerplate, and calls
/// `visit` with each in text order.
fn hash_title_content(title: &str, mut visit: impl FnMut(u64)) -> Vec<u64> {
    let is_boilerplate = |word: &str| {
        get_keywords().get(word).is_some_and(|keyword| {
            !matches!(keyword.kind, KeywordKind::Location | KeywordKind::Role)
        })
    };
    let (mut hashes, mut unigrams) = (Vec::new(), split_unigrams(title).peekable());
    while let Some(unigram) = unigrams.next() {
        let text = &title[unigram.start..unigram.end];
        if unigrams.next_if(|next| is_boilerplate(&title[unigram.start..next.end])).is_none()
            && !is_boilerplate(text)
            && !(unigram.kind == UnigramKind::Digits && title[unigram.end..].starts_with("更新"))
        {
            // A class year is written as 2027 or 27.
            let year = text.strip_prefix("20").filter(|year| year.len() == 2);
            let hash = hash_text(year.unwrap_or(text));
            visit(hash);
            hashes.push(hash);
        }
    }
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}

struct SketchBuilder {
    /// The minimum shingle hash of each bin, or `u64::MAX` for an empty bin.
    minima: [u64; SKETCH_BINS],
    previous_hashes: [u64; 2],
}

impl SketchBuilder {
    fn new() -> SketchBuilder {
        SketchBuilder { minima: [u64::MAX; SKETCH_BINS], previous_hashes: [0; 2] }
    }

    #[inline]
    fn add_unigram(&mut self, hash: u64) {
        let [first, second] = self.previous_hashes;
        self.previous_hashes = [second, hash];
        let shingle = mix_bits(first.rotate_left(2) ^ second.rotate_left(1) ^ hash);
        let minimum = &mut self.minima[shingle as usize % SKETCH_BINS];
        *minimum = shingle.min(*minimum);
    }

    fn count_empty_bins(&self) -> usize {
        self.minima.iter().filter(|&&minimum| minimum == u64::MAX).count()
    }

    /// An empty bin takes the minimum of the next non-empty one. Returns `None` if all are empty.
    fn finish(self) -> Option<u64> {
        (0..SKETCH_BINS).try_fold(0, |sketch, bin| {
            let mut minima = self.minima[bin..].iter().chain(&self.minima[..bin]);
            let minimum = minima.find(|&&minimum| minimum != u64::MAX)?;
            Some(sketch << 2 | mix_bits(minimum ^ bin as u64) & 3)
        })
    }
}

/// FNV-1a, because a stored hash may not change with a library's version.
#[inline]
fn hash_text(text: &str) -> u64 {
    let hash_byte = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    mix_bits(text.bytes().fold(0xcbf2_9ce4_8422_2325, hash_byte))
}

/// One step of SplitMix64.
#[inline]
fn mix_bits(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}
