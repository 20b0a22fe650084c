//! Builds one tantivy segment from complete threads.
//!
//! Calls tantivy's serializers directly, because `IndexWriter` does not keep a thread's documents
//! contiguous through a merge, and cannot be cancelled.

mod inverter;

use std::ffi::c_long;
use std::panic::resume_unwind;
use std::sync::OnceLock;

use anyhow::Result;
use mimalloc::sys::mi_option_purge_delay;
use mimalloc::{option_get, option_set};
use tantivy::columnar::{ColumnType, ColumnarWriter};
use tantivy::directory::TerminatingWrite;
use tantivy::fieldnorm::FieldNormsSerializer;
use tantivy::index::SegmentComponent;
use tantivy::postings::InvertedIndexSerializer;
use tantivy::store::{Compressor, StoreWriter};
use tantivy::{DocId, Index, TantivyDocument};

use crate::index::format::record::{self, ThreadRecord};
use crate::index::schema::{self, IndexedField, ThreadFlags};
use crate::index::{DocKind, FieldNorm, RepostSignature, SegmentEntry};
use crate::model::{BoardName, PostTime, Thread};
use crate::text::{Segmenter, extract_own_text, fold, fold_into, is_filler, split_unigrams};
use crate::util::cancellation::CancellationToken;
use inverter::Inverter;

/// Doc store block size. Small, because reading a record copies its block.
const BLOCK_BYTES: usize = 1024;

pub(crate) const THREAD_RECORD_BYTES: usize = 200;

/// Estimates the size of the records of `thread`, a proxy for build time and memory.
pub(crate) fn estimate_record_bytes(thread: &Thread) -> usize {
    let posts = thread.posts.iter().map(|post| 48 + post.body.len() * 3 / 4);
    THREAD_RECORD_BYTES + posts.sum::<usize>()
}

/// Makes mimalloc return freed memory at once until dropped. Otherwise it retains the memory of
/// each phase of a build, and the peak is a third higher.
struct ImmediatePurgeGuard {
    default_delay: c_long,
}

impl ImmediatePurgeGuard {
    fn new() -> ImmediatePurgeGuard {
        // Read once, so that overlapping builds do not restore each other's zero.
        static DEFAULT_DELAY: OnceLock<c_long> = OnceLock::new();
        let default_delay = *DEFAULT_DELAY.get_or_init(|| option_get(mi_option_purge_delay));
        option_set(mi_option_purge_delay, 0);
        ImmediatePurgeGuard { default_delay }
    }
}

impl Drop for ImmediatePurgeGuard {
    fn drop(&mut self) {
        option_set(mi_option_purge_delay, self.default_delay);
    }
}

/// Builds a segment from `threads`, which must be non-empty and have distinct keys.
pub(crate) fn build_segment(
    index: &Index,
    mut threads: Vec<Thread>,
    cancel: &CancellationToken,
) -> Result<SegmentEntry> {
    let _purge_guard = ImmediatePurgeGuard::new();
    threads.sort_unstable_by(|a, b| a.metadata.key.cmp(&b.metadata.key));
    let segment = index.new_segment();
    let store = segment.open_write(SegmentComponent::Store)?;
    let mut writer = DocumentWriter {
        store: StoreWriter::new(store, Compressor::None, BLOCK_BYTES, false)?,
        columns: ColumnarWriter::default(),
        texts: TextBuffer::default(),
        board: None,
        scratch: String::new(),
    };
    writer
        .texts
        .normalized_text
        .reserve(threads.iter().map(estimate_record_bytes).sum::<usize>() * 4 / 3);
    for column in schema::list_columns() {
        writer.columns.record_column_type(column, ColumnType::U64, false);
    }
    for thread in threads {
        cancel.check_cancelled()?;
        writer.add_thread(thread)?;
    }
    let DocumentWriter { store, mut columns, texts, .. } = writer;
    let doc_count = texts.kinds.len() as DocId;
    store.close()?;
    let mut file = segment.open_write(SegmentComponent::FastFields)?;
    columns.serialize(doc_count, None, &mut file)?;
    file.terminate()?;
    drop(columns);
    texts.write_inverted_index(&segment, cancel)?;
    Ok(SegmentEntry::new(segment.id(), doc_count))
}

struct DocumentWriter {
    store: StoreWriter,
    columns: ColumnarWriter,
    texts: TextBuffer,
    /// The board of the most recently added thread.
    board: Option<BoardName>,
    scratch: String,
}

impl DocumentWriter {
    fn add_thread(&mut self, thread: Thread) -> Result<()> {
        let (thread_record, flags) =
            (ThreadRecord::from_thread(&thread), ThreadFlags::from_thread(&thread));
        let (key, date) = (&thread_record.metadata.key, thread_record.metadata.date());
        let doc = self.texts.kinds.len() as DocId;
        if self.board.as_ref() != Some(&key.board) {
            self.board = Some(key.board.clone());
            self.texts.keys.push((doc, schema::format_board_key(&key.board)));
        }
        let days =
            thread_record.metadata.top10.iter().map(|entry| schema::format_day_key(entry.day));
        self.texts.keys.extend(days.map(|key| (doc, key)));

        let reported_reply_count = thread_record.metadata.reply_count.map(|count| count.replies);
        let activity = thread_record
            .reply_count
            .or(reported_reply_count)
            .or(thread_record.metadata.top10_count())
            .unwrap_or(0);
        let (live_posts, deleted_posts): (Vec<_>, _) =
            thread.posts.into_iter().partition(|post| post.deleted_at.is_none());
        // Dense columns are faster to read, so post documents repeat their thread's values.
        for doc in doc..=doc + thread_record.post_count {
            self.columns.record_numerical(doc, schema::THREAD_ID_COLUMN, key.id);
            self.columns.record_numerical(doc, schema::ACTIVITY_COLUMN, u64::from(activity));
            self.columns.record_numerical(doc, schema::FLAGS_COLUMN, flags.0);
        }

        let titles: Vec<_> =
            thread_record.metadata.titles.iter().map(|title| fold(&title.text)).collect();
        self.scratch = titles.join(" ");
        self.add_document(
            DocKind::Thread,
            date,
            record::encode_thread_record(&thread_record, &(deleted_posts, thread.revisions))?,
        )?;
        let title = fold(thread_record.metadata.title());
        let author = thread_record.metadata.author.as_deref();
        if live_posts.first().is_none_or(|post| post.floor != 0) {
            self.add_signature(doc, RepostSignature::new(&title, "", author));
        }
        for (index, post) in live_posts.into_iter().enumerate() {
            let text = extract_own_text(&post.body);
            let kind = match post.floor {
                0 => DocKind::FirstPost,
                _ if is_filler(&text) => DocKind::Filler,
                _ => DocKind::Reply,
            };
            fold_into(&text, &mut self.scratch);
            if index == 0 && post.floor == 0 {
                let author = post.author.as_deref().or(author);
                self.add_signature(doc, RepostSignature::new(&title, &self.scratch, author));
            }
            self.add_document(kind, post.posted_at.or(date), record::encode_post(post)?)?;
        }
        Ok(())
    }

    fn add_signature(&mut self, parent_doc: DocId, signature: Option<RepostSignature>) {
        let values = signature.into_iter().flat_map(RepostSignature::to_columns);
        for (column, value) in schema::SIGNATURE_COLUMNS.into_iter().zip(values) {
            self.columns.record_numerical(parent_doc, column, value);
        }
    }

    /// Adds a document whose normalized text is in `scratch`.
    fn add_document(
        &mut self,
        kind: DocKind,
        time: Option<PostTime>,
        record: Vec<u8>,
    ) -> Result<()> {
        let doc = self.texts.kinds.len() as DocId;
        self.columns.record_numerical(doc, schema::TIME_COLUMN, schema::encode_time(time));
        self.texts.normalized_text.push_str(&self.scratch);
        self.texts.doc_ends.push(self.texts.normalized_text.len());
        self.texts.kinds.push(kind);
        let mut document = TantivyDocument::with_capacity(record.len() + 8);
        document.add_bytes(schema::RECORD_FIELD, &record);
        Ok(self.store.store(&document, schema::get_schema())?)
    }
}

/// Normalized text and keys, buffered for inversion after the records are written.
#[derive(Default)]
struct TextBuffer {
    normalized_text: String,
    doc_ends: Vec<usize>,
    kinds: Vec<DocKind>,
    keys: Vec<(DocId, String)>,
}

impl TextBuffer {
    /// Runs jieba on a separate thread, as it takes about as long as the other fields together.
    fn write_inverted_index(
        self,
        segment: &tantivy::Segment,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let mut serializer = InvertedIndexSerializer::open(segment)?;
        let mut write_field = |field: IndexedField, inverter: Inverter| {
            cancel.check_cancelled()?;
            let field = serializer.new_field(field.field(), inverter.token_count(), None)?;
            inverter.write_postings(field, cancel)
        };
        let lengths = std::thread::scope(|scope| {
            let words_task = scope.spawn(|| {
                let mut segmenter = Segmenter::default();
                self.tokenize_documents(cancel, |_, text, inverter| {
                    segmenter.for_each_word(text, |word| inverter.add_term(word))
                })
            });
            write_field(
                IndexedField::Ngrams,
                self.tokenize_documents(cancel, |_, text, inverter| {
                    schema::for_each_ngram(text, |ngram| inverter.add_term(ngram));
                })?,
            )?;
            let unigram_inverter = self.tokenize_documents(cancel, |_, text, inverter| {
                split_unigrams(text)
                    .for_each(|unigram| inverter.add_term(&text[unigram.start..unigram.end]));
            })?;
            let lengths: Vec<_> = unigram_inverter.iter_doc_lengths().collect();
            write_field(IndexedField::Unigrams, unigram_inverter)?;
            let mut keys = self.keys.iter().peekable();
            write_field(
                IndexedField::Keys,
                self.tokenize_documents(cancel, |doc, _, inverter| {
                    while let Some((_, key)) = keys.next_if(|(key_doc, _)| *key_doc == doc) {
                        inverter.add_term(key);
                    }
                })?,
            )?;
            write_field(
                IndexedField::Words,
                words_task.join().unwrap_or_else(|panic| resume_unwind(panic))?,
            )?;
            anyhow::Ok(lengths)
        })?;
        serializer.close()?;

        let fieldnorms =
            self.kinds.iter().zip(lengths).map(|(&kind, length)| FieldNorm::new(kind, length).0);
        let file = segment.open_write(SegmentComponent::FieldNorms)?;
        let mut fieldnorm_serializer = FieldNormsSerializer::from_write(file)?;
        fieldnorm_serializer
            .serialize_field(IndexedField::Unigrams.field(), &fieldnorms.collect::<Vec<_>>())?;
        Ok(fieldnorm_serializer.close()?)
    }

    fn tokenize_documents(
        &self,
        cancel: &CancellationToken,
        mut add_terms: impl FnMut(DocId, &str, &mut Inverter),
    ) -> Result<Inverter> {
        let mut inverter = Inverter::with_capacity(self.normalized_text.len() / 3);
        let mut start = 0;
        for (doc, &end) in (0..).zip(&self.doc_ends) {
            if doc % 1024 == 0 {
                cancel.check_cancelled()?;
            }
            add_terms(
                doc,
                &self.normalized_text[std::mem::replace(&mut start, end)..end],
                &mut inverter,
            );
            inverter.end_document();
        }
        Ok(inverter)
    }
}
