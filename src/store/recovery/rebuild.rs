//! Rebuilds segments from their stored records, trusting no derived file.
//!
//! Format migration, repair and `reindex` differ only in which segments they select.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tantivy::fastfield::AliveBitSet;
use tantivy::store::StoreReader;
use tantivy::{Directory, DocId, Index};

use crate::index::format::record;
use crate::index::{CorruptionError, FORMAT, Manifest, PrivateDirectory, SegmentEntry};
use crate::model::Thread;
use crate::store::segment::build::build_segment;
use crate::util::cancellation::CancellationToken;

/// The latest commit, read without opening its segments.
pub(super) struct RebuildSource {
    directory: PathBuf,
    pub(super) index: Index,
    pub(super) manifest: Manifest,
}

impl RebuildSource {
    pub(super) fn open(directory: &Path) -> Result<RebuildSource> {
        let manifest = Manifest::read(directory)?;
        let index = Index::open(PrivateDirectory::open(directory)?)?;
        Ok(RebuildSource { directory: directory.to_owned(), index, manifest })
    }

    /// Returns the ordinals of the segments whose derived files are outdated or fail their
    /// checksums.
    pub(super) fn find_stale_segments(&self, cancel: &CancellationToken) -> Result<Vec<usize>> {
        let mut segment_ords = Vec::new();
        for (segment_ord, entry) in self.manifest.segments.iter().enumerate() {
            cancel.check_cancelled()?;
            let is_corrupt = |file: &PathBuf| {
                PrivateDirectory::verify_checksum(self.index.directory(), file).is_err()
            };
            if self.manifest.format < FORMAT || entry.list_files()[1..].iter().any(is_corrupt) {
                segment_ords.push(segment_ord);
            }
        }
        Ok(segment_ords)
    }

    /// Returns the commit's segments, with those in `segment_ords` rebuilt into `target`. Their
    /// order is kept, so the live copy of a thread stays its last one.
    pub(super) fn rebuild_segments(
        &self,
        segment_ords: &[usize],
        target: &Index,
        cancel: &CancellationToken,
        report_progress: &dyn Fn(u64, u64),
    ) -> Result<Vec<SegmentEntry>> {
        let entries = &self.manifest.segments;
        let count_docs = |&segment_ord: &usize| u64::from(entries[segment_ord].max_doc());
        let total_docs = segment_ords.iter().map(count_docs).sum();
        let (mut segments, mut rebuilt_docs) = (Vec::new(), 0);
        for (segment_ord, entry) in entries.iter().enumerate() {
            if !segment_ords.contains(&segment_ord) {
                segments.push(entry.clone());
                continue;
            }
            report_progress(rebuilt_docs, total_docs);
            let threads = self.read_live_threads(segment_ord)?;
            if !threads.is_empty() {
                segments.push(build_segment(target, threads, cancel)?);
            }
            rebuilt_docs += count_docs(&segment_ord);
        }
        report_progress(total_docs, total_docs);
        Ok(segments)
    }

    fn read_live_threads(&self, segment_ord: usize) -> Result<Vec<Thread>> {
        let entry = &self.manifest.segments[segment_ord];
        let mut threads = self.read_threads(entry)?;
        match entry.get_deletes_file_path() {
            None => {}
            Some(file)
                if PrivateDirectory::verify_checksum(self.index.directory(), &file).is_ok() =>
            {
                let bytes = self.index.directory().open_read(&file)?.read_bytes()?;
                let alive_docs = AliveBitSet::open(bytes);
                threads.retain(|(doc, _)| alive_docs.is_alive(*doc));
            }
            // A copy is deleted exactly when a later segment has another one.
            Some(_) => {
                for later_entry in &self.manifest.segments[segment_ord + 1..] {
                    let later_threads = self.read_threads(later_entry)?.into_iter();
                    let keys: HashSet<_> =
                        later_threads.map(|(_, copy)| copy.metadata.key).collect();
                    threads.retain(|(_, thread)| !keys.contains(&thread.metadata.key));
                }
            }
        }
        Ok(threads.into_iter().map(|(_, thread)| thread).collect())
    }

    /// Returns every thread of a segment with its parent document, deleted copies included.
    fn read_threads(&self, entry: &SegmentEntry) -> Result<Vec<(DocId, Thread)>> {
        let file = &entry.list_files()[0];
        let read_records = || {
            PrivateDirectory::verify_checksum(self.index.directory(), file)?;
            let store = StoreReader::open(self.index.directory().open_read(file)?, 1)?;
            let (mut threads, mut doc) = (Vec::new(), 0);
            while doc < entry.max_doc() {
                let thread = record::read_thread(&store, doc, Err)?;
                let block_length = 1 + thread.live_posts().count() as DocId;
                threads.push((doc, thread));
                doc += block_length;
            }
            anyhow::Ok(threads)
        };
        read_records().with_context(|| CorruptionError(self.directory.join(file)))
    }
}
