//! A pending commit: threads to upsert and segments to rewrite.
//!
//! A merge rebuilds segments from their stored records, together with the new threads.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tantivy::directory::TerminatingWrite;
use tantivy::fastfield::write_alive_bitset;
use tantivy::index::SegmentComponent;
use tantivy::{BitSet, DocId, Index};

use super::build::{build_segment, estimate_record_bytes};
use super::merge_policy::{self, MAX_SEGMENT_BYTES};
use crate::index::{DocAddress, Manifest, PrivateDirectory, Segment, SegmentEntry, Snapshot};
use crate::model::{Coverage, Thread};
use crate::util::cancellation::CancellationToken;

pub(crate) struct PendingCommit<'a> {
    base: &'a Snapshot,
    threads: Vec<Thread>,
    /// Parent documents superseded by `threads`, keyed by segment ordinal.
    replaced_docs: BTreeMap<usize, BTreeSet<DocId>>,
    segments_to_rewrite: BTreeSet<usize>,
}

impl<'a> PendingCommit<'a> {
    pub(crate) fn new(base: &'a Snapshot) -> PendingCommit<'a> {
        PendingCommit {
            base,
            threads: Vec::new(),
            replaced_docs: BTreeMap::new(),
            segments_to_rewrite: BTreeSet::new(),
        }
    }

    pub(crate) fn upsert_thread(&mut self, thread: Thread, previous_address: Option<DocAddress>) {
        self.threads.push(thread);
        if let Some(address) = previous_address {
            self.replaced_docs.entry(address.segment_ord).or_default().insert(address.doc_id);
        }
    }

    /// Schedules a rebuild of `segment_ord`, which drops its superseded and tombstoned threads.
    pub(crate) fn schedule_rewrite(&mut self, segment_ord: usize) -> Result<()> {
        self.base.segments[segment_ord].verify_checksums()?;
        self.segments_to_rewrite.insert(segment_ord);
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.threads.is_empty() && self.segments_to_rewrite.is_empty()
    }

    /// Returns the fraction of the segment's documents that remain live after this commit.
    fn compute_live_ratio(&self, segment_ord: usize) -> f64 {
        let segment = &self.base.segments[segment_ord];
        let replaced_docs = self.replaced_docs.get(&segment_ord).into_iter().flatten();
        let replaced_count: usize =
            replaced_docs.map(|&parent_doc| segment.get_block_range(parent_doc).len()).sum();
        (segment.live_doc_count() as usize - replaced_count) as f64 / f64::from(segment.max_doc())
    }

    /// Schedules the rewrites that the merge policy selects within `budget_bytes`.
    pub(crate) fn select_merges(&mut self, budget_bytes: usize) {
        let candidates = self.base.segments.iter().enumerate().map(|(segment_ord, segment)| {
            (segment.stored_bytes, self.compute_live_ratio(segment_ord))
        });
        let candidates: Vec<_> = candidates.collect();
        let pending_bytes = self.threads.iter().map(estimate_record_bytes).sum();
        merge_policy::select_merges(&candidates, pending_bytes, budget_bytes, |segment_ord| {
            let result = self.schedule_rewrite(segment_ord);
            result.inspect_err(|error| tracing::warn!("{error:#}")).is_ok()
        });
    }

    /// Writes the segments, then makes them visible atomically by replacing the manifest.
    pub(crate) fn commit(
        mut self,
        index_directory: &Path,
        coverage: Coverage,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let directory = PrivateDirectory::open(index_directory)?;
        let index = Index::open(directory.clone())?;
        let mut manifest = Manifest::after(self.base.opstamp, coverage);
        let result = self.write_segments(&index, &mut manifest, cancel);
        let result = result.and_then(|()| manifest.write(&directory));
        // After a failure this deletes partially written files, which matters on a full disk.
        if let Ok(manifest) = Manifest::read(index_directory) {
            garbage_collect_files(index_directory, &manifest.segments);
        }
        result
    }

    fn write_segments(
        &mut self,
        index: &Index,
        manifest: &mut Manifest,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let mut new_segments = Vec::new();
        let mut pending = std::mem::take(&mut self.threads);
        for (segment_ord, segment) in self.base.segments.iter().enumerate() {
            let replaced_docs = self.replaced_docs.remove(&segment_ord).unwrap_or_default();
            if self.segments_to_rewrite.contains(&segment_ord) {
                let pending_bytes: usize = pending.iter().map(estimate_record_bytes).sum();
                if pending_bytes + segment.stored_bytes > MAX_SEGMENT_BYTES {
                    new_segments.extend(build_segments(
                        index,
                        std::mem::take(&mut pending),
                        cancel,
                    )?);
                }
                for parent_doc in segment.iter_live_parents(&(0..segment.max_doc())) {
                    if !replaced_docs.contains(&parent_doc) {
                        pending.push(segment.read_thread(parent_doc)?);
                    }
                }
                pending.retain(|thread| !manifest.coverage.is_forgotten(&thread.metadata.key));
            } else if replaced_docs.is_empty() {
                manifest.segments.push(segment.entry.clone());
            } else {
                manifest.segments.push(write_deletes(
                    index,
                    segment,
                    &replaced_docs,
                    manifest.opstamp,
                )?);
            }
        }
        new_segments.extend(build_segments(index, pending, cancel)?);
        manifest.segments.append(&mut new_segments);
        Ok(())
    }
}

fn write_deletes(
    index: &Index,
    segment: &Segment,
    replaced_docs: &BTreeSet<DocId>,
    opstamp: u64,
) -> Result<SegmentEntry> {
    // Fieldnorms delimit thread blocks: a corrupt byte would also delete the adjacent thread.
    let fieldnorm_path =
        segment.entry.to_segment(index).meta().relative_path(SegmentComponent::FieldNorms);
    PrivateDirectory::verify_checksum(index.directory(), &fieldnorm_path)
        .or_else(|_| segment.verify_checksums())?;
    let mut alive_docs = BitSet::with_max_value(segment.max_doc());
    let parent_docs = segment
        .iter_live_parents(&(0..segment.max_doc()))
        .filter(|parent_doc| !replaced_docs.contains(parent_doc));
    parent_docs
        .flat_map(|parent_doc| segment.get_block_range(parent_doc))
        .for_each(|doc| _ = alive_docs.insert(doc));
    let entry = segment.entry.with_deletes(segment.max_doc() - alive_docs.len() as u32, opstamp);
    let mut file = entry.to_segment(index).open_write(SegmentComponent::Delete)?;
    write_alive_bitset(&alive_docs, &mut file)?;
    file.terminate()?;
    Ok(entry)
}

/// Partitions `threads` evenly into the fewest segments within `MAX_SEGMENT_BYTES`.
fn build_segments(
    index: &Index,
    threads: Vec<Thread>,
    cancel: &CancellationToken,
) -> Result<Vec<SegmentEntry>> {
    let total_bytes: usize = threads.iter().map(estimate_record_bytes).sum();
    let segment_count = total_bytes.div_ceil(MAX_SEGMENT_BYTES);
    let mut partitions = vec![Vec::new(); segment_count];
    let mut offset_bytes = 0;
    for thread in threads {
        let partition_index = offset_bytes / total_bytes.div_ceil(segment_count);
        offset_bytes += estimate_record_bytes(&thread);
        partitions[partition_index].push(thread);
    }
    let partitions = partitions.into_iter().filter(|partition| !partition.is_empty());
    partitions.map(|partition| build_segment(index, partition, cancel)).collect()
}

/// Deletes every file not referenced by `segments`, which must be those of the latest commit.
/// Requires the write lock. Returns whether all were deleted.
pub(crate) fn garbage_collect_files<'a>(
    index_directory: &Path,
    segments: impl IntoIterator<Item = &'a SegmentEntry>,
) -> bool {
    remove_unreferenced_files(
        index_directory,
        segments.into_iter().flat_map(SegmentEntry::list_files),
    )
    .inspect_err(|error| tracing::debug!("old files stay until the next write: {error:#}"))
    .is_ok()
}

fn remove_unreferenced_files(
    index_directory: &Path,
    referenced: impl Iterator<Item = PathBuf>,
) -> Result<()> {
    let referenced: HashSet<_> = referenced.chain([Manifest::FILE_NAME.into()]).collect();
    let mut result = Ok(());
    for file in index_directory.read_dir()? {
        let file = file?;
        if !referenced.contains(Path::new(&file.file_name())) && !file.file_type()?.is_dir() {
            // Windows cannot delete a file that any process has mapped.
            result = result.and(std::fs::remove_file(file.path()));
        }
    }
    Ok(result?)
}
