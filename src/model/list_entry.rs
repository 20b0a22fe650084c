//! A thread's row in a board's list, as evidence of which posts the thread has.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Post, PostTime, Precision, Timestamp};

/// The tolerated difference between this machine's clock and the forum's.
const CLOCK_SKEW_SECONDS: i64 = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ListEntry {
    pub replies: u32,
    /// Absent if the thread consists of its opening post.
    pub last_reply_at: Option<PostTime>,
    /// When the row was fetched. A later duplicate does not advance it.
    pub at: Timestamp,
    /// The row is sticky or lacks its opening post, so it can outlive the thread.
    pub may_be_orphaned: bool,
}

impl ListEntry {
    /// Whether the thread's last post may be another than `last_post`, the last one stored.
    pub fn may_end_after(&self, last_post: &Post) -> bool {
        let fetched_at = last_post.provenance.fetched_at;
        let Some(listed) = self.last_reply_at.filter(|_| fetched_at < Some(self.at)) else {
            return false;
        };
        match last_post.posted_at {
            Some(posted) if !posted.overlaps(listed) => true,
            Some(posted) if posted.precision().min(listed.precision()) == Precision::Second => {
                false
            }
            _ => !fetched_at.is_some_and(|at| has_elapsed(listed, at)),
        }
    }

    /// Whether nothing in `later` shows that the thread has changed.
    pub fn is_consistent_with(&self, later: &ListEntry) -> bool {
        self.replies == later.replies
            && match (self.last_reply_at, later.last_reply_at) {
                (Some(earlier), Some(later)) => earlier.overlaps(later),
                (earlier, later) => earlier == later,
            }
    }

    /// Whether `later` proves that no reply has been posted since this row.
    pub fn is_duplicated_by(&self, later: &ListEntry) -> bool {
        let is_unambiguous =
            |time: PostTime| time.precision() == Precision::Second || has_elapsed(time, self.at);
        (self.replies, self.last_reply_at) == (later.replies, later.last_reply_at)
            && self.last_reply_at.is_none_or(is_unambiguous)
    }
}

/// Whether, at `at`, no further post could get the timestamp `time`.
fn has_elapsed(time: PostTime, at: Timestamp) -> bool {
    at.to_post_time().seconds() >= time.get_end_seconds() + CLOCK_SKEW_SECONDS
}
