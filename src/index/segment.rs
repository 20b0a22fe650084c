//! Segment reader with access by board, thread and post.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use tantivy::columnar::ColumnValues;
use tantivy::directory::OwnedBytes;
use tantivy::index::SegmentComponent;
use tantivy::postings::{BlockSegmentPostings, TermInfo};
use tantivy::store::StoreReader;
use tantivy::termdict::TermDictionary;
use tantivy::{Directory, DocId, HasLen, Index, InvertedIndexReader, SegmentReader};

use super::format::fieldnorm::read_fieldnorms;
use super::format::record::{self, ThreadRecord};
use super::schema::{self, IndexedField, ThreadFlags};
use super::timeline::{Timeline, sort_by_last_activity};
use super::{
    CorruptionError, DocBitSet, DocKind, FieldNorm, IndexStats, PrivateDirectory, RepostSignature,
    SegmentEntry, catch_panic,
};
use crate::model::{BoardName, Completeness, Day, Post, Thread};

type Column = Arc<dyn ColumnValues<u64>>;

pub struct Segment {
    pub entry: SegmentEntry,
    /// Size of the `.store` file, including superseded threads.
    pub stored_bytes: usize,
    /// The doc id range of each board.
    pub boards: BTreeMap<BoardName, Range<DocId>>,
    pub parent_docs: DocBitSet,
    /// Documents that can be returned as a hit: posts, and parents of threads with no posts.
    pub eligible_docs: DocBitSet,
    /// The first eligible document of each thread.
    pub leading_docs: DocBitSet,
    /// Document count for each `FieldNorm` byte.
    pub fieldnorm_counts: Box<[u32; 256]>,
    pub times: Column,
    pub thread_ids: Column,
    pub activity: Column,
    flags: Column,
    /// All parent doc ids in ascending order, including superseded ones.
    parent_doc_ids: Vec<DocId>,
    timeline: OnceLock<Timeline>,
    threads_by_activity: OnceLock<Vec<(u64, DocId)>>,
    fieldnorms: OwnedBytes,
    inverted_indexes: Vec<Arc<InvertedIndexReader>>,
    store: StoreReader,
    store_path: PathBuf,
    reader: SegmentReader,
    signatures: [tantivy::columnar::Column<u64>; 3],
    stats: OnceLock<IndexStats>,
}

/// A thread's fast-field values.
#[derive(Clone, Copy, Debug)]
pub struct ThreadFastFields {
    pub id: u64,
    /// The posting day, or else the first top-ten day.
    pub day: Option<Day>,
    /// The day of the newest stored post.
    pub last_day: Option<Day>,
    /// The reply count or, if that is unknown, the top-ten activity count.
    pub activity: u32,
    pub stored_post_count: u32,
    pub completeness: Completeness,
    pub is_deleted: bool,
    pub flags: ThreadFlags,
}

impl Segment {
    pub fn open(index: &Index, index_directory: &Path, entry: &SegmentEntry) -> Result<Segment> {
        // tantivy ignores some missing files, and does not report the path of a truncated one.
        for file in entry.list_files() {
            let open_result = match file.extension().is_some_and(|extension| extension == "del") {
                true => PrivateDirectory::verify_checksum(index.directory(), &file),
                false => catch_panic(|| Ok(index.directory().open_read(&file).map(drop)?)),
            };
            // tantivy misreports a truncated file as an older format version.
            let path = index_directory.join(file);
            let diagnose_error = |_| {
                File::open(&path).map_or_else(Into::into, |_| anyhow!("it is truncated or corrupt"))
            };
            open_result.map_err(diagnose_error).with_context(|| CorruptionError(path.clone()))?;
        }
        let store_path = index_directory.join(&entry.list_files()[0]);
        catch_panic(|| Segment::open_readers(index, entry, store_path.clone()))
            .with_context(|| CorruptionError(store_path.with_extension("*")))
    }

    fn open_readers(index: &Index, entry: &SegmentEntry, store_path: PathBuf) -> Result<Segment> {
        let segment = entry.to_segment(index);
        let reader = SegmentReader::open(&segment)?;
        let max_doc = reader.max_doc();
        let fieldnorms = read_fieldnorms(&reader, IndexedField::Unigrams.field())?;
        let is_parent = |fieldnorm: u8| FieldNorm(fieldnorm).kind() == DocKind::Thread;
        ensure!(
            fieldnorms.len() == max_doc as usize && is_parent(fieldnorms[0]),
            "invalid fieldnorm data"
        );
        let open_column = |name| anyhow::Ok(reader.fast_fields().u64(name)?.values);
        let inverted_indexes = IndexedField::ALL
            .iter()
            .map(|inverted_indexes| reader.inverted_index(inverted_indexes.field()));
        let [sketches, title_filters, attributes] =
            schema::SIGNATURE_COLUMNS.map(|name| reader.fast_fields().u64(name));
        let mut segment = Segment {
            entry: entry.clone(),
            stored_bytes: segment.open_read(SegmentComponent::Store)?.len(),
            boards: BTreeMap::new(),
            parent_docs: DocBitSet::new(max_doc),
            eligible_docs: DocBitSet::new(max_doc),
            leading_docs: DocBitSet::new(max_doc),
            fieldnorm_counts: Box::new([0; 256]),
            times: open_column(schema::TIME_COLUMN)?,
            thread_ids: open_column(schema::THREAD_ID_COLUMN)?,
            activity: open_column(schema::ACTIVITY_COLUMN)?,
            flags: open_column(schema::FLAGS_COLUMN)?,
            parent_doc_ids: (0..max_doc)
                .filter(|&doc| is_parent(fieldnorms[doc as usize]))
                .collect(),
            signatures: [sketches?, title_filters?, attributes?],
            inverted_indexes: inverted_indexes.collect::<Result<_, _>>()?,
            store: reader.get_store_reader(0)?,
            store_path,
            timeline: OnceLock::new(),
            threads_by_activity: OnceLock::new(),
            fieldnorms,
            reader,
            stats: OnceLock::new(),
        };
        segment.load_blocks();
        segment.load_board_ranges()?;
        Ok(segment)
    }

    fn load_blocks(&mut self) {
        self.fieldnorms
            .iter()
            .for_each(|&fieldnorm| self.fieldnorm_counts[usize::from(fieldnorm)] += 1);
        let ends = self.parent_doc_ids[1..].iter().copied().chain([self.max_doc()]);
        for (&parent_doc, end) in self.parent_doc_ids.iter().zip(ends) {
            self.parent_docs.insert(parent_doc);
            if !self.reader.is_deleted(parent_doc) {
                let first = (parent_doc + 1).min(end - 1);
                self.leading_docs.insert(first);
                self.eligible_docs.insert_range(first..end);
            }
        }
    }

    fn load_board_ranges(&mut self) -> Result<()> {
        let prefix = schema::BOARD_PREFIX;
        let mut starts = Vec::new();
        self.for_each_key(prefix, &format!("{prefix}~"), |key, doc| {
            starts.push((doc, key[prefix.len()..].parse()?));
            Ok(())
        })?;
        starts.sort_unstable();
        let mut end = self.max_doc();
        for (start, board) in starts.into_iter().rev() {
            self.boards.insert(board, start..std::mem::replace(&mut end, start));
        }
        Ok(())
    }

    /// Calls `visit` for each document of each key in `first..=last`, including superseded ones.
    pub fn for_each_key(
        &self,
        first: &str,
        last: &str,
        mut visit: impl FnMut(&str, DocId) -> Result<()>,
    ) -> Result<()> {
        let dictionary = self.get_term_dictionary(IndexedField::Keys);
        let mut keys = dictionary.range().ge(first).le(last).into_stream()?;
        while let Some((key, term_info)) = keys.next() {
            let key = str::from_utf8(key)?;
            self.read_doc_ids(IndexedField::Keys, term_info)?
                .into_iter()
                .try_for_each(|doc| visit(key, doc))?;
        }
        Ok(())
    }

    pub fn get_term_dictionary(&self, field: IndexedField) -> &TermDictionary {
        self.inverted_indexes[field as usize].terms()
    }

    pub fn get_term_info(&self, field: IndexedField, text: &str) -> Result<Option<TermInfo>> {
        Ok(self.get_term_dictionary(field).get(schema::truncate_term(text))?)
    }

    /// Opens the postings for `term_info`, with term frequencies if `field` indexes them.
    pub fn read_postings(
        &self,
        field: IndexedField,
        term_info: &TermInfo,
    ) -> Result<BlockSegmentPostings> {
        let inverted_index = &self.inverted_indexes[field as usize];
        Ok(inverted_index.read_block_postings_from_terminfo(term_info, field.record_option())?)
    }

    pub fn read_doc_ids(&self, field: IndexedField, term_info: &TermInfo) -> Result<Vec<DocId>> {
        let mut postings = self.read_postings(field, term_info)?;
        let mut docs = Vec::with_capacity(term_info.doc_freq.min(self.max_doc()) as usize);
        while !postings.docs().is_empty() {
            docs.extend_from_slice(postings.docs());
            postings.advance();
        }
        Ok(docs)
    }

    /// The exclusive upper bound of doc ids.
    pub fn max_doc(&self) -> DocId {
        self.reader.max_doc()
    }

    pub fn live_doc_count(&self) -> u32 {
        self.reader.num_docs()
    }

    /// False once a newer copy of the thread is in another segment.
    pub fn is_live(&self, doc: DocId) -> bool {
        !self.reader.is_deleted(doc)
    }

    /// One [`FieldNorm`] byte per document.
    pub fn fieldnorms(&self) -> &[u8] {
        &self.fieldnorms
    }

    #[inline]
    pub fn doc_kind(&self, doc: DocId) -> DocKind {
        FieldNorm(self.fieldnorms[doc as usize]).kind()
    }

    #[inline]
    pub fn find_parent_doc(&self, doc: DocId) -> DocId {
        self.parent_docs.prev_set_bit(doc).unwrap_or(0)
    }

    /// Returns the doc id range of `parent_doc` and its posts.
    #[inline]
    pub fn get_block_range(&self, parent_doc: DocId) -> Range<DocId> {
        parent_doc..self.parent_docs.next_set_bit(parent_doc + 1).unwrap_or(self.max_doc())
    }

    fn get_parents_in_range(&self, docs: &Range<DocId>) -> &[DocId] {
        let lower_bound = |doc| self.parent_doc_ids.partition_point(|&parent_doc| parent_doc < doc);
        &self.parent_doc_ids[lower_bound(docs.start)..lower_bound(docs.end)]
    }

    pub fn iter_live_parents(&self, docs: &Range<DocId>) -> impl Iterator<Item = DocId> + use<'_> {
        self.get_parents_in_range(docs)
            .iter()
            .copied()
            .filter(|&parent_doc| self.is_live(parent_doc))
    }

    /// Finds the parent document of thread `id` in `board_range`, even if it is superseded.
    pub fn find_thread(&self, board_range: &Range<DocId>, id: u64) -> Option<DocId> {
        let parent_docs = self.get_parents_in_range(board_range);
        parent_docs
            .binary_search_by_key(&id, |&parent_doc| self.thread_ids.get_val(parent_doc))
            .ok()
            .map(|i| parent_docs[i])
    }

    pub fn read_fast_fields(&self, parent_doc: DocId) -> ThreadFastFields {
        let (block, flags) =
            (self.get_block_range(parent_doc), ThreadFlags(self.flags.get_val(parent_doc)));
        ThreadFastFields {
            id: self.thread_ids.get_val(parent_doc),
            day: schema::decode_day(self.times.get_val(parent_doc)),
            last_day: schema::decode_day(self.times.get_val(block.end - 1)),
            activity: self.activity.get_val(parent_doc) as u32,
            stored_post_count: block.len() as u32 - 1,
            completeness: flags.completeness(),
            is_deleted: flags.is_deleted(),
            flags,
        }
    }

    /// Iterates over the live parent documents that have a repost signature.
    pub fn iter_repost_signatures(&self) -> impl Iterator<Item = (DocId, RepostSignature)> {
        self.iter_live_parents(&(0..self.max_doc())).filter_map(|parent_doc| {
            // The columns have values for the same documents, so they share row ids.
            let row_id = self.signatures[0].index.value_row_ids(parent_doc).next()?;
            let values = self.signatures.each_ref().map(|column| column.values.get_val(row_id));
            Some((parent_doc, RepostSignature::from_columns(values)))
        })
    }

    pub fn stats(&self) -> &IndexStats {
        self.stats.get_or_init(|| IndexStats::from_segment(self))
    }

    pub fn read_thread_record(&self, parent_doc: DocId) -> Result<ThreadRecord> {
        record::read_thread_record(&self.store, parent_doc)
            .with_context(|| self.build_corruption_error())
    }

    pub fn read_post(&self, doc: DocId) -> Result<Post> {
        record::read_post(&self.store, doc).with_context(|| self.build_corruption_error())
    }

    /// Returns the id of the post at `doc`, or the thread's id for a parent document.
    pub fn read_post_id(&self, doc: DocId) -> Result<u64> {
        match self.doc_kind(doc) {
            DocKind::Thread => Ok(self.thread_ids.get_val(doc)),
            _ => Ok(self.read_post(doc)?.id),
        }
    }

    pub fn get_timeline(&self) -> &Timeline {
        self.timeline.get_or_init(|| Timeline::from_segment(self))
    }

    /// Iterates over the live parent documents of threads with a post at `min_time` or later.
    pub fn iter_threads_active_since(&self, min_time: u64) -> impl Iterator<Item = DocId> {
        let threads = (self.times.max_value() >= min_time)
            .then(|| self.threads_by_activity.get_or_init(|| sort_by_last_activity(self)));
        threads
            .into_iter()
            .flatten()
            .map_while(move |&(time, doc)| (time >= min_time).then_some(doc))
    }

    pub fn read_thread(&self, parent_doc: DocId) -> Result<Thread> {
        record::read_thread(&self.store, parent_doc, Err)
            .with_context(|| self.build_corruption_error())
    }

    fn build_corruption_error(&self) -> CorruptionError {
        CorruptionError(self.store_path.clone())
    }

    /// Verifies the checksum of every segment file.
    pub fn verify_checksums(&self) -> Result<()> {
        let index = self.reader.index();
        self.entry.list_files().into_iter().try_for_each(|file| {
            PrivateDirectory::verify_checksum(index.directory(), &file)
                .with_context(|| CorruptionError(self.store_path.with_file_name(file)))
        })
    }
}
