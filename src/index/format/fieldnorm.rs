//! The per-document scoring byte, stored as tantivy's fieldnorm.

use anyhow::{Context, Result};
use tantivy::SegmentReader;
use tantivy::directory::OwnedBytes;
use tantivy::schema::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DocKind {
    /// A thread's parent document, which indexes its titles.
    Thread,
    FirstPost,
    Reply,
    Filler,
}

/// A document's kind (2 bits) and its log-quantized length in unigrams (6 bits).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldNorm(pub u8);

const BUCKETS_PER_DOUBLING: f32 = 5.0;

impl FieldNorm {
    /// Number of consecutive byte values for each `DocKind`.
    pub const LENGTH_BUCKET_COUNT: usize = 64;

    pub fn new(kind: DocKind, length: usize) -> FieldNorm {
        let bucket = ((length as f32 + 1.0).log2() * BUCKETS_PER_DOUBLING).round() as u8;
        FieldNorm((kind as u8) << 6 | bucket.min(63))
    }

    #[inline]
    pub fn kind(self) -> DocKind {
        match self.0 >> 6 {
            0 => DocKind::Thread,
            1 => DocKind::FirstPost,
            2 => DocKind::Reply,
            _ => DocKind::Filler,
        }
    }

    pub fn length(self) -> f32 {
        (f32::from(self.0 & 63) / BUCKETS_PER_DOUBLING).exp2() - 1.0
    }
}

/// Returns the mapped bytes of `field`'s fieldnorms, one for each document.
pub(crate) fn read_fieldnorms(reader: &SegmentReader, field: Field) -> Result<OwnedBytes> {
    let file = reader.fieldnorms_readers().get_inner_file().open_read(field);
    Ok(file.context("missing fieldnorm data")?.read_bytes()?)
}
