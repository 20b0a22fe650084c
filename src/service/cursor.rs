//! `index_cursor` and `since_cursor`: a commit of the index, and the posts that are new since it.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};

use super::format_single_line;
use crate::index::{DocFilter, PostSelection, Snapshot};
use crate::model::{Day, PostTime, SYNC_LAG_SECONDS};

/// The opstamp of a commit, which is also its time in Unix milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexCursor(u64);

/// Opstamps have at most this many hexadecimal digits until the year 2527.
const OPSTAMP_DIGITS: usize = 11;

impl IndexCursor {
    pub fn from_snapshot(snapshot: &Snapshot) -> IndexCursor {
        IndexCursor(match snapshot.opstamp {
            // No commit exists, and the first will be later than this.
            0 => Day::today().start_seconds().unsigned_abs() * 1000,
            opstamp => opstamp,
        })
    }

    /// Selects the posts that were first stored after this commit, except for backfilled ones.
    pub(super) fn select_new_posts(self, snapshot: &Snapshot) -> Result<DocFilter> {
        let earliest = PostTime::from_unix_seconds((self.0 / 1000) as i64 - SYNC_LAG_SECONDS);
        DocFilter::from_recent_posts(snapshot, earliest, |segment, parent_doc| {
            let arrivals = segment.read_thread_record(parent_doc)?.metadata.arrivals;
            let ids = arrivals.list_ids_after(self.0);
            Ok(if ids.is_empty() { PostSelection::None } else { PostSelection::Ids(ids) })
        })
    }
}

/// The last two digits are a checksum, so that a miscopied cursor is rejected.
impl fmt::Display for IndexCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let checksum = crc32fast::hash(&self.0.to_le_bytes()) as u8;
        write!(f, "c{:0OPSTAMP_DIGITS$x}{checksum:02x}", self.0)
    }
}

impl FromStr for IndexCursor {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<IndexCursor> {
        let text = text.trim();
        let opstamp = text.get(1..=OPSTAMP_DIGITS).and_then(|it| u64::from_str_radix(it, 16).ok());
        opstamp.map(IndexCursor).filter(|cursor| cursor.to_string() == text).with_context(|| {
            let text = format_single_line(text, 40);
            format!("since_cursor {text:?} is invalid; pass the index_cursor of an earlier search")
        })
    }
}
