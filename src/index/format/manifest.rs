//! tantivy's `meta.json`, which lists the segments of a commit.
//!
//! The file starts with the commit's opstamp and a checksum, so a server detects a new commit by
//! reading a fixed-length prefix.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tantivy::index::SegmentId;
use tantivy::store::Compressor;
use tantivy::{Directory, Index, IndexSettings};

use crate::index::schema::get_schema;
use crate::index::{ChecksumError, CorruptionError};
use crate::model::{Coverage, Timestamp};

/// Incremented whenever an earlier release could not read or safely write what this one stores.
/// The derived files of an earlier format are rebuilt from its records, which must still decode.
pub const FORMAT: u32 = 2;

#[derive(Debug, thiserror::Error)]
#[error("the index is in format {0}, and this release uses format {FORMAT}")]
pub struct OutdatedFormat(u32);

#[derive(Clone, Debug)]
pub struct Manifest {
    /// The format of the segments, which lags the `FORMAT` file during a migration.
    pub format: u32,
    /// Increases with each commit.
    pub opstamp: u64,
    pub segments: Vec<SegmentEntry>,
    pub coverage: Coverage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SegmentEntry {
    segment_id: SegmentId,
    max_doc: u32,
    deletes: Option<DeleteMeta>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct DeleteMeta {
    num_deleted_docs: u32,
    opstamp: u64,
}

impl SegmentEntry {
    pub fn new(segment_id: SegmentId, max_doc: u32) -> SegmentEntry {
        SegmentEntry { segment_id, max_doc, deletes: None }
    }

    pub fn with_deletes(&self, num_deleted_docs: u32, opstamp: u64) -> SegmentEntry {
        SegmentEntry { deletes: Some(DeleteMeta { num_deleted_docs, opstamp }), ..*self }
    }

    pub fn to_segment(&self, index: &Index) -> tantivy::Segment {
        let meta = index.new_segment_meta(self.segment_id, self.max_doc);
        index.segment(match &self.deletes {
            Some(deletes) => meta.with_delete_meta(deletes.num_deleted_docs, deletes.opstamp),
            None => meta,
        })
    }

    /// Returns the segment's file names, with the `.store` file first.
    pub fn list_files(&self) -> Vec<PathBuf> {
        let required_extensions = ["store", "term", "idx", "pos", "fast", "fieldnorm"];
        required_extensions
            .into_iter()
            .map(|extension| self.build_path(extension))
            .chain(self.get_deletes_file_path())
            .collect()
    }

    pub fn get_deletes_file_path(&self) -> Option<PathBuf> {
        self.deletes.as_ref().map(|deletes| self.build_path(&format!("{}.del", deletes.opstamp)))
    }

    /// Whether a file of the index can be rebuilt from its segment's records.
    pub fn is_derived_file(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension != "store" && extension != "json")
    }

    pub fn max_doc(&self) -> u32 {
        self.max_doc
    }

    fn build_path(&self, extension: &str) -> PathBuf {
        format!("{}.{extension}", self.segment_id.uuid_string()).into()
    }
}

impl Manifest {
    pub const FILE_NAME: &str = "meta.json";
    /// Length of the prefix: the opstamp and the checksum, both padded to a fixed width.
    const PREFIX_BYTES: usize = r#"{"opstamp":,"crc":,"#.len() + 20 + 10;

    /// A manifest with no segments, for the commit that follows `previous_opstamp`.
    pub fn after(previous_opstamp: u64, coverage: Coverage) -> Manifest {
        let opstamp = (previous_opstamp + 1).max(Timestamp::now().millis().unsigned_abs());
        Manifest { format: FORMAT, opstamp, segments: Vec::new(), coverage }
    }

    pub fn check_format(&self) -> Result<(), OutdatedFormat> {
        if self.format < FORMAT { Err(OutdatedFormat(self.format)) } else { Ok(()) }
    }

    fn format_prefix(opstamp: u64, rest: &[u8]) -> String {
        format!(r#"{{"opstamp":{opstamp:20},"crc":{:10},"#, crc32fast::hash(rest))
    }

    /// Reads the first `PREFIX_BYTES` of the manifest, which change with every commit.
    pub fn read_prefix(index_directory: &Path) -> std::io::Result<Vec<u8>> {
        let mut prefix = vec![0; Manifest::PREFIX_BYTES];
        File::open(index_directory.join(Manifest::FILE_NAME))?.read_exact(&mut prefix)?;
        Ok(prefix)
    }

    pub fn read(index_directory: &Path) -> Result<Manifest> {
        #[derive(Deserialize)]
        struct MetaJson {
            /// Absent in format 1.
            format: Option<u32>,
            opstamp: u64,
            segments: Vec<SegmentEntry>,
            payload: String,
        }
        let path = index_directory.join(Manifest::FILE_NAME);
        let read_manifest = || {
            let bytes = std::fs::read(&path)?;
            let MetaJson { format, opstamp, segments, payload } = serde_json::from_slice(&bytes)?;
            let parts = bytes.split_at_checked(Manifest::PREFIX_BYTES);
            let is_intact =
                |(prefix, rest)| Manifest::format_prefix(opstamp, rest).as_bytes() == prefix;
            ensure!(parts.is_some_and(is_intact), ChecksumError);
            Ok(Manifest {
                format: format.unwrap_or(1),
                opstamp,
                segments,
                coverage: serde_json::from_str(&payload)?,
            })
        };
        read_manifest().with_context(|| CorruptionError(path.clone()))
    }

    /// Serializes tantivy's fields and ours, except the opstamp and the checksum.
    pub(crate) fn to_json(&self) -> serde_json::Result<serde_json::Value> {
        Ok(serde_json::json!({
            "format": self.format,
            "index_settings": IndexSettings {
                docstore_compression: Compressor::None,
                ..IndexSettings::default()
            },
            "segments": self.segments,
            "schema": get_schema(),
            "payload": serde_json::to_string(&self.coverage)?,
        }))
    }

    /// Commits: the files that it names must be complete.
    pub fn write(&self, directory: &impl Directory) -> Result<()> {
        let object = serde_json::to_vec(&self.to_json()?)?;
        let rest = &object[1..];
        let bytes = [Manifest::format_prefix(self.opstamp, rest).as_bytes(), rest].concat();
        directory.sync_directory()?;
        directory.atomic_write(Path::new(Manifest::FILE_NAME), &bytes)?;
        Ok(directory.sync_directory()?)
    }
}
