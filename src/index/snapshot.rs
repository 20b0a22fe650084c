//! A point-in-time view of the index. Reads take no lock and never block on a writer.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use tantivy::{DocId, Index};

use super::format::record::ThreadRecord;
use super::{
    CorruptionError, IndexStats, Manifest, PrivateDirectory, RepostGroups, Segment, SegmentEntry,
    ThreadFastFields, ThreadStats, schema,
};
use crate::model::{BoardName, Coverage, DateRange, Day, Thread, ThreadRef, TombstoneScope};

#[derive(Default)]
pub struct Snapshot {
    pub opstamp: u64,
    pub segments: Vec<Arc<Segment>>,
    pub coverage: Coverage,
    /// Some segments were rebuilt in memory, so no commit can be based on this snapshot.
    pub is_in_memory: bool,
    stats: OnceLock<IndexStats>,
    repost_groups: OnceLock<RepostGroups>,
}

/// Identifies a document within one snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DocAddress {
    pub segment_ord: usize,
    pub doc_id: DocId,
}

impl Snapshot {
    /// Opens the latest commit, reusing the unchanged segments of `previous`.
    pub fn open(index_directory: &Path, previous: &Snapshot) -> Result<Snapshot> {
        loop {
            let manifest = Manifest::read(index_directory)?;
            manifest.check_format()?;
            let opstamp = manifest.opstamp;
            match Snapshot::from_manifest(manifest, index_directory, previous) {
                // A concurrent commit removed a segment file; retry.
                Err(_) if Manifest::read(index_directory)?.opstamp != opstamp => {}
                result => return result,
            }
        }
    }

    fn from_manifest(
        manifest: Manifest,
        index_directory: &Path,
        previous: &Snapshot,
    ) -> Result<Snapshot> {
        let index = Index::open(PrivateDirectory::open(index_directory)?)?;
        let segments = manifest.segments.iter().map(|entry| {
            match previous.segments.iter().find(|segment| segment.entry == *entry) {
                Some(unchanged) => Ok(unchanged.clone()),
                None => {
                    verify_modified_files(&index, index_directory, entry)?;
                    Segment::open(&index, index_directory, entry).map(Arc::new)
                }
            }
        });
        let segments = segments.collect::<Result<_>>()?;
        Ok(Snapshot::new(manifest, segments))
    }

    pub fn new(manifest: Manifest, segments: Vec<Arc<Segment>>) -> Snapshot {
        Snapshot {
            opstamp: manifest.opstamp,
            segments,
            coverage: manifest.coverage,
            ..Snapshot::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// Counts the documents, including superseded ones, as document frequencies do.
    pub fn count_docs(&self) -> u64 {
        self.segments.iter().map(|segment| u64::from(segment.max_doc())).sum()
    }

    /// Iterates over the parent documents of `thread`: the live one and any superseded ones.
    pub fn find_thread_versions(&self, thread: &ThreadRef) -> impl Iterator<Item = DocAddress> {
        self.segments.iter().enumerate().rev().filter_map(|(segment_ord, segment)| {
            let id_range = segment.thread_ids.min_value()..=segment.thread_ids.max_value();
            let board_range =
                id_range.contains(&thread.id).then(|| segment.boards.get(&thread.board))??;
            Some(DocAddress { segment_ord, doc_id: segment.find_thread(board_range, thread.id)? })
        })
    }

    pub fn find_thread(&self, thread: &ThreadRef) -> Option<DocAddress> {
        self.find_thread_versions(thread)
            .find(|address| self.segments[address.segment_ord].is_live(address.doc_id))
    }

    /// Returns the number of stored threads in `scope`.
    pub fn count_threads(&self, scope: &TombstoneScope) -> u64 {
        match scope.to_thread_ref() {
            Some(thread) => u64::from(self.find_thread(&thread).is_some()),
            None => self.list_board_threads(&scope.board).len() as u64,
        }
    }

    /// Returns the key of the thread at `address` without reading its record.
    pub fn get_thread_key(&self, address: DocAddress) -> ThreadRef {
        let segment = &self.segments[address.segment_ord];
        let board = segment.get_timeline().find_board(address.doc_id).name.clone();
        ThreadRef { board, id: segment.thread_ids.get_val(address.doc_id) }
    }

    pub fn read_thread_record_at(&self, address: DocAddress) -> Result<ThreadRecord> {
        self.segments[address.segment_ord].read_thread_record(address.doc_id)
    }

    pub fn read_thread_at(&self, address: DocAddress) -> Result<Thread> {
        self.segments[address.segment_ord].read_thread(address.doc_id)
    }

    pub fn read_fast_fields_at(&self, address: DocAddress) -> ThreadFastFields {
        self.segments[address.segment_ord].read_fast_fields(address.doc_id)
    }

    pub fn read_thread_record(&self, thread: &ThreadRef) -> Result<Option<ThreadRecord>> {
        self.find_thread(thread).map(|address| self.read_thread_record_at(address)).transpose()
    }

    pub fn read_thread(&self, key: &ThreadRef) -> Result<Option<Thread>> {
        self.find_thread(key).map(|address| self.read_thread_at(address)).transpose()
    }

    /// Returns the parent documents of the threads on `board`, sorted by thread id.
    pub fn list_board_threads(&self, board: &BoardName) -> Vec<DocAddress> {
        let mut addresses = Vec::new();
        for (segment_ord, segment) in self.segments.iter().enumerate() {
            let docs = segment
                .boards
                .get(board)
                .into_iter()
                .flat_map(|docs| segment.iter_live_parents(docs));
            addresses.extend(docs.map(|doc| DocAddress { segment_ord, doc_id: doc }));
        }
        addresses.sort_by_key(|address| {
            self.segments[address.segment_ord].thread_ids.get_val(address.doc_id)
        });
        addresses
    }

    /// Returns each top-ten entry in `first..=last` as its day and its thread's parent document.
    pub fn list_top10_entries(&self, first: Day, last: Day) -> Result<Vec<(Day, DocAddress)>> {
        let mut entries = Vec::new();
        for (segment_ord, segment) in self.segments.iter().enumerate() {
            segment.for_each_key(
                &schema::format_day_key(first),
                &schema::format_day_key(last),
                |key, doc| {
                    if segment.is_live(doc) {
                        entries.push((
                            key[schema::DAY_PREFIX.len()..].parse()?,
                            DocAddress { segment_ord, doc_id: doc },
                        ));
                    }
                    Ok(())
                },
            )?;
        }
        Ok(entries)
    }

    /// Computed on first use.
    pub fn get_repost_groups(&self) -> &RepostGroups {
        self.repost_groups.get_or_init(|| RepostGroups::new(&self.segments))
    }

    pub fn stats(&self) -> &IndexStats {
        self.stats.get_or_init(|| {
            let mut stats = IndexStats::default();
            self.segments.iter().for_each(|segment| stats.merge(segment.stats()));
            stats
        })
    }

    /// Aggregates the threads posted within `dates` on `boards` (all boards if empty).
    pub fn compute_thread_stats(&self, boards: &[BoardName], dates: DateRange) -> ThreadStats {
        if boards.is_empty() && dates.is_unbounded() {
            return self.stats().total.clone();
        }
        let mut total = ThreadStats::default();
        if boards.is_empty() {
            let days = self.segments.iter().flat_map(|segment| &segment.stats().days);
            days.filter(|(day, _)| dates.contains(**day))
                .for_each(|(_, thread_stats)| total.merge(thread_stats));
            return total;
        }
        for segment in &self.segments {
            for (board, thread_stats) in &segment.stats().boards {
                if !boards.contains(board) {
                    continue;
                }
                if dates.is_unbounded() {
                    total.merge(thread_stats);
                } else if thread_stats
                    .earliest_day
                    .zip(thread_stats.latest_day)
                    .is_some_and(|(earliest, latest)| dates.overlaps(earliest, latest))
                {
                    let parent_docs = segment.iter_live_parents(&segment.boards[board]);
                    let get_day =
                        |&parent_doc: &DocId| schema::decode_day(segment.times.get_val(parent_doc));
                    parent_docs
                        .filter(|parent_doc| {
                            get_day(parent_doc).is_some_and(|day| dates.contains(day))
                        })
                        .for_each(|parent_doc| {
                            total.merge(&ThreadStats::from_fast_fields(
                                &segment.read_fast_fields(parent_doc),
                            ))
                        });
                }
            }
        }
        total
    }
}

/// Verifies the derived files that were modified after the commit, as by a restore or a file sync
/// tool. Verifying all of them would slow every launch, so that is done in the background.
fn verify_modified_files(index: &Index, directory: &Path, entry: &SegmentEntry) -> Result<()> {
    let get_mtime = |file: &Path| directory.join(file).metadata().and_then(|m| m.modified()).ok();
    let committed_at = get_mtime(Path::new(Manifest::FILE_NAME));
    for file in entry.list_files()[1..].iter().filter(|file| get_mtime(file) > committed_at) {
        PrivateDirectory::verify_checksum(index.directory(), file)
            .with_context(|| CorruptionError(directory.join(file)))?;
    }
    Ok(())
}
