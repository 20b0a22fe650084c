//! The tantivy index: schema, stored records and readers.
//!
//! A thread is a block of documents in one segment: a parent document with the titles, followed by
//! its posts in order. Blocks are sorted by board and thread id, so a board is a doc id range.
//! `store` writes segments, and `search` ranks their documents.

mod doc_bitset;
mod doc_filter;
mod error;
pub mod format;
mod reposts;
pub mod schema;
mod segment;
mod snapshot;
mod stats;
mod timeline;

pub use doc_bitset::DocBitSet;
pub use doc_filter::{DocFilter, PostSelection};
pub use error::{ChecksumError, CorruptionError, PanicError, catch_panic, get_io_error_kind};
pub use format::directory::PrivateDirectory;
pub use format::fieldnorm::{DocKind, FieldNorm};
pub use format::manifest::{FORMAT, Manifest, OutdatedFormat, SegmentEntry};
pub use reposts::{RepostGroups, RepostSignature};
pub use segment::{Segment, ThreadFastFields};
pub use snapshot::{DocAddress, Snapshot};
pub use stats::{IndexStats, ThreadStats};
