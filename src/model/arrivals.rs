//! The commits that first stored a thread's recent posts, from which `since_cursor` is answered.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{PostTime, Thread, Timestamp};

/// A post that is older than this when first stored is a backfill, and is never new.
pub const MAX_NEW_POST_AGE_SECONDS: i64 = 30 * 24 * 3600;
/// A post stored after a cursor or a saved search is new even if it was posted this long before
/// it, because its board may not have been synced yet.
pub const SYNC_LAG_SECONDS: i64 = 3 * 24 * 3600;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Arrival {
    /// Greater than the opstamp of every earlier commit, and at most that of the storing one.
    sequence: u64,
    first_post_id: u64,
    /// The last id minus the first, which encodes shorter than the last id.
    id_span: u64,
}

/// Valid only in one data directory: it is not exported, and equality ignores it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ArrivalLog(Vec<Arrival>);

impl PartialEq for ArrivalLog {
    fn eq(&self, _: &ArrivalLog) -> bool {
        true
    }
}

impl Eq for ArrivalLog {}

impl ArrivalLog {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the id ranges of the posts first stored after the commit `opstamp`.
    pub fn list_ids_after(&self, opstamp: u64) -> Vec<RangeInclusive<u64>> {
        let arrivals = self.0.iter().filter(|arrival| arrival.sequence > opstamp);
        arrivals.map(|it| it.first_post_id..=it.first_post_id + it.id_span).collect()
    }
}

impl Thread {
    /// Logs the recent posts that `stored` lacks under `sequence`. A new thread with only a title
    /// is logged under its own id.
    pub fn record_arrivals(&mut self, stored: Option<&Thread>, sequence: u64) {
        let min_seconds = Timestamp::now().to_post_time().seconds() - MAX_NEW_POST_AGE_SECONDS;
        let is_recent = |time: Option<PostTime>| {
            time.or(self.metadata.date()).is_some_and(|time| time.seconds() >= min_seconds)
        };
        let stored_posts = stored.map_or(&[][..], |stored| &stored.posts);
        let new_posts = self.posts.iter().filter(|post| {
            is_recent(post.posted_at)
                && stored_posts.binary_search_by_key(&post.id, |stored| stored.id).is_err()
        });
        let is_new_title = stored.is_none() && self.posts.is_empty() && is_recent(None);
        let ids = new_posts.map(|post| post.id).chain(is_new_title.then_some(self.metadata.key.id));
        if let Some((first_post_id, last_post_id)) = ids.clone().min().zip(ids.max()) {
            let id_span = last_post_id - first_post_id;
            self.metadata.arrivals.0.push(Arrival { sequence, first_post_id, id_span });
        }
    }
}
