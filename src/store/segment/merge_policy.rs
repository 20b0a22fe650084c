//! Segment sizes, and which segments a commit merges.

/// Maximum record bytes per segment. Larger segments duplicate fewer terms on disk, but building
/// one needs about six times its size in memory.
pub(crate) const MAX_SEGMENT_BYTES: usize = 52 << 20;
/// A segment size that is fast enough to build during a tool call.
pub(crate) const SMALL_SEGMENT_BYTES: usize = 4 << 20;
/// A segment this small is cheaper to rebuild than to search by itself.
const TINY_SEGMENT_BYTES: usize = 16 << 10;

/// Calls `schedule_rewrite` with the ordinal of each segment to merge; it returns false if that
/// segment is corrupt. `segments` holds each one's record bytes and its ratio of live documents.
///
/// Selects up to `budget_bytes` of segments: those at most twice `pending_bytes`, and those over
/// 20% deleted. Sizes then decrease geometrically, which bounds the segment count and write
/// amplification. A segment over 30% deleted is selected regardless of `budget_bytes`, or an index
/// written only by tool calls would never reclaim it.
pub(crate) fn select_merges(
    segments: &[(usize, f64)],
    mut pending_bytes: usize,
    budget_bytes: usize,
    mut schedule_rewrite: impl FnMut(usize) -> bool,
) {
    let live_bytes =
        segments.iter().map(|&(bytes, live_ratio)| (bytes as f64 * live_ratio) as usize);
    // Target eight segments; larger ones would only increase peak memory.
    let target_bytes = (live_bytes.clone().sum::<usize>() / 8).max(SMALL_SEGMENT_BYTES);
    let mut by_size: Vec<(usize, usize)> = live_bytes.zip(0..).collect();
    by_size.sort_unstable();
    for (bytes, segment_ord) in by_size {
        let (merged_bytes, live_ratio) = (pending_bytes + bytes, segments[segment_ord].1);
        let is_small =
            bytes <= TINY_SEGMENT_BYTES.max(2 * pending_bytes) && merged_bytes <= target_bytes;
        let is_selected =
            live_ratio < 0.7 || merged_bytes <= budget_bytes && (is_small || live_ratio < 0.8);
        if is_selected && schedule_rewrite(segment_ord) {
            pending_bytes = merged_bytes;
        }
    }
}
