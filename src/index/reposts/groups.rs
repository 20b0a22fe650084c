//! Partitions the threads of a snapshot into groups of reposts, from columns only.
//!
//! Similarity is not transitive, but membership in a group is. So a search in any order, on any
//! page, and a count all agree on which threads are distinct.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::RepostSignature;
use crate::index::{DocAddress, Segment};

/// Bounds the comparisons per band and per group, so that templated posts take linear time.
const MAX_COMPARISONS: usize = 32;

/// Every address is that of a thread's parent document.
#[derive(Default)]
pub struct RepostGroups {
    /// The groups of two or more threads, each sorted from oldest to newest.
    groups: Vec<Vec<DocAddress>>,
    group_ids: FxHashMap<DocAddress, usize>,
}

impl RepostGroups {
    pub fn new(segments: &[Arc<Segment>]) -> RepostGroups {
        let mut threads = list_similar_threads(segments);
        // This order does not depend on the segment layout, so neither do the groups.
        threads.sort_by_cached_key(|&(DocAddress { segment_ord, doc_id }, signature)| {
            let segment = &segments[segment_ord];
            (segment.times.get_val(doc_id), segment.thread_ids.get_val(doc_id), signature)
        });
        let signatures: Vec<_> = threads.iter().map(|&(_, signature)| signature).collect();
        let mut matches = vec![Vec::new(); threads.len()];
        for_each_similar_pair(&signatures, |earlier, later, distance| {
            matches[later].push((distance, earlier));
        });

        // Each thread joins the group of its closest earlier match, unless titles conflict.
        let (mut groups, mut group_ids) = (Vec::<Vec<usize>>::new(), Vec::<usize>::new());
        for (index, mut matches) in matches.into_iter().enumerate() {
            matches.sort_unstable();
            let accepts_thread = |&(_, earlier): &(u32, usize)| {
                let mut members = groups[group_ids[earlier]].iter().rev().take(MAX_COMPARISONS);
                signatures[earlier] == signatures[index]
                    || !members
                        .any(|&member| signatures[member].has_title_conflict(&signatures[index]))
            };
            let closest = matches.into_iter().find(accepts_thread);
            let group_id = closest.map_or(groups.len(), |(_, earlier)| group_ids[earlier]);
            groups.resize_with(groups.len().max(group_id + 1), Vec::new);
            groups[group_id].push(index);
            group_ids.push(group_id);
        }

        let mut result = RepostGroups::default();
        for members in groups.into_iter().filter(|members| members.len() > 1) {
            let addresses: Vec<_> = members.into_iter().map(|index| threads[index].0).collect();
            let group_id = result.groups.len();
            result.group_ids.extend(addresses.iter().map(|&address| (address, group_id)));
            result.groups.push(addresses);
        }
        result
    }

    fn get_group(&self, thread: DocAddress) -> &[DocAddress] {
        self.group_ids.get(&thread).map_or(&[], |&group_id| &self.groups[group_id])
    }

    /// Returns the oldest thread of the group of `thread`, or `thread` if it has no repost. This is
    /// the key by which threads are deduplicated.
    #[inline]
    pub fn find_original_thread(&self, thread: DocAddress) -> DocAddress {
        self.get_group(thread).first().copied().unwrap_or(thread)
    }

    /// Whether `left` and `right` are the same thread or reposts of each other.
    pub fn are_reposts(&self, left: DocAddress, right: DocAddress) -> bool {
        self.find_original_thread(left) == self.find_original_thread(right)
    }

    /// Iterates over the other threads of the group of `thread`, from newest to oldest.
    pub fn iter_reposts(&self, thread: DocAddress) -> impl Iterator<Item = DocAddress> {
        self.get_group(thread).iter().rev().copied().filter(move |&other| other != thread)
    }

    /// Counts `threads`, which has no repeated address, with each group counted once.
    pub fn count_distinct(&self, threads: impl IntoIterator<Item = DocAddress>) -> usize {
        let mut counted_groups = FxHashSet::default();
        let is_distinct = |thread: &DocAddress| {
            self.group_ids.get(thread).is_none_or(|&group_id| counted_groups.insert(group_id))
        };
        threads.into_iter().filter(is_distinct).count()
    }
}

/// Returns the live threads whose signature matches that of another one.
fn list_similar_threads(segments: &[Arc<Segment>]) -> Vec<(DocAddress, RepostSignature)> {
    let (mut addresses, mut signatures) = (Vec::new(), Vec::new());
    for (segment_ord, segment) in segments.iter().enumerate() {
        for (doc_id, signature) in segment.iter_repost_signatures() {
            addresses.push(DocAddress { segment_ord, doc_id });
            signatures.push(signature);
        }
    }
    let mut has_match = vec![false; signatures.len()];
    for_each_similar_pair(&signatures, |earlier, later, _| {
        (has_match[earlier], has_match[later]) = (true, true);
    });
    let indexes = (0..signatures.len()).filter(|&index| has_match[index]);
    indexes.map(|index| (addresses[index], signatures[index])).collect()
}

/// Calls `visit` with the indexes and the distance of matching pairs, found by locality-sensitive
/// hashing. A pair is visited once for each band that it shares.
fn for_each_similar_pair(signatures: &[RepostSignature], mut visit: impl FnMut(usize, usize, u32)) {
    const END_OF_CHAIN: u32 = u32::MAX;
    let bucket_count = (2 * signatures.len()).next_power_of_two();
    // A chained hash table: the last index of each bucket, and the predecessor of each index.
    let (mut heads, mut predecessors) = (vec![0; bucket_count], vec![0; signatures.len()]);
    for band in 0..RepostSignature::BAND_COUNT {
        heads.fill(END_OF_CHAIN);
        for (index, signature) in signatures.iter().enumerate() {
            let head = &mut heads[signature.hash_band(band) as usize & (bucket_count - 1)];
            predecessors[index] = std::mem::replace(head, index as u32);
        }
        for (later, signature) in signatures.iter().enumerate() {
            let mut earlier = predecessors[later] as usize;
            for _ in 0..MAX_COMPARISONS {
                let Some(other) = signatures.get(earlier) else { break };
                // Bucket collisions depend on the table size, so they may not produce a match.
                if let Some(distance) = signature.measure_distance(other)
                    && signature.hash_band(band) == other.hash_band(band)
                {
                    visit(earlier, later, distance);
                }
                earlier = predecessors[earlier] as usize;
            }
        }
    }
}
