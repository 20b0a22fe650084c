//! When to poll a busy board's feed between rounds, so that it does not overflow.

use std::time::Duration;

use crate::index::Snapshot;
use crate::index::schema::encode_time;
use crate::model::{BoardName, Timestamp};
use crate::sync::frontier::FEED_ITEM_COUNT;

/// A poll is due after the time in which this many threads have arrived. A quarter of the feed
/// leaves room for the rate to quadruple.
const THREADS_PER_POLL: usize = FEED_ITEM_COUNT / 4;
/// A burst's interval grows by its age divided by this, so that polling slows once a board is quiet.
const BURST_DECAY_DIVISOR: u64 = 16;
/// Older bursts would give an interval longer than any useful round.
const LOOKBACK_SECONDS: u64 = 24 * 3600;

/// Returns the polling interval of each board with enough recent threads to estimate one.
pub(crate) fn estimate_poll_intervals(snapshot: &Snapshot) -> Vec<(BoardName, Duration)> {
    let now = encode_time(Some(Timestamp::now().to_post_time()));
    let min_time = now - LOOKBACK_SECONDS;
    let mut threads = Vec::new();
    for segment in &snapshot.segments {
        threads.extend(segment.iter_threads_active_since(min_time).map(|parent_doc| {
            let board = &segment.get_timeline().find_board(parent_doc).name;
            (board, segment.times.get_val(parent_doc))
        }));
    }
    threads.retain(|&(_, time)| time >= min_time);
    threads.sort_unstable();
    let estimate_interval = |board_threads: &[(&BoardName, u64)]| {
        let intervals = board_threads.windows(THREADS_PER_POLL + 1).map(|window| {
            let (first_time, last_time) = (window[0].1, window[THREADS_PER_POLL].1);
            last_time - first_time + now.saturating_sub(last_time) / BURST_DECAY_DIVISOR
        });
        Some((board_threads[0].0.clone(), Duration::from_secs(intervals.min()?)))
    };
    threads.chunk_by(|left, right| left.0 == right.0).filter_map(estimate_interval).collect()
}
