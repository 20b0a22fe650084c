//! The index schema, and the encoding of terms and column values.

use std::ops::Range;
use std::sync::LazyLock;

use tantivy::schema::{
    FAST, Field, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions,
};

use crate::model::{BoardName, Completeness, DateRange, Day, PostTime, Source, Thread};
use crate::text::{UnigramKind, classify_char, for_each_bigram, split_trigrams};

/// The indexed fields. None has positions: phrases are verified against the stored text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IndexedField {
    /// Single characters, Latin words and numbers.
    Unigrams,
    /// The bigrams of `text::for_each_bigram`, and the trigrams of Latin words.
    Ngrams,
    /// Words from jieba's segmentation.
    Words,
    /// Lookup keys: each board's first document, and top-ten days.
    Keys,
}

impl IndexedField {
    pub const ALL: [IndexedField; 4] =
        [IndexedField::Unigrams, IndexedField::Ngrams, IndexedField::Words, IndexedField::Keys];

    pub fn field(self) -> Field {
        Field::from_field_id(self as u32)
    }

    pub fn record_option(self) -> IndexRecordOption {
        match self {
            IndexedField::Unigrams | IndexedField::Words => IndexRecordOption::WithFreqs,
            IndexedField::Ngrams | IndexedField::Keys => IndexRecordOption::Basic,
        }
    }
}

/// The one stored field. Everything else can be rebuilt from it.
pub const RECORD_FIELD: Field = Field::from_field_id(IndexedField::ALL.len() as u32);

/// A post's time, or its thread's; see [`encode_time`].
pub const TIME_COLUMN: &str = "time";
pub const THREAD_ID_COLUMN: &str = "thread_id";
/// The reply count or, if that is unknown, the top-ten activity count.
pub const ACTIVITY_COLUMN: &str = "activity";
/// The thread's [`ThreadFlags`].
pub const FLAGS_COLUMN: &str = "state";
/// The thread's optional [`RepostSignature`](super::RepostSignature), on the parent document.
pub const SIGNATURE_COLUMNS: [&str; 3] = ["repost_sketch", "repost_title", "repost_attributes"];
/// The columns that have a value for every document.
pub const DENSE_COLUMNS: [&str; 4] = [TIME_COLUMN, THREAD_ID_COLUMN, ACTIVITY_COLUMN, FLAGS_COLUMN];

pub fn list_columns() -> impl Iterator<Item = &'static str> {
    DENSE_COLUMNS.into_iter().chain(SIGNATURE_COLUMNS)
}

pub fn get_schema() -> &'static Schema {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
        let mut builder = Schema::builder();
        for (name, field) in ["atoms", "grams", "words", "keys"].into_iter().zip(IndexedField::ALL)
        {
            let indexing = TextFieldIndexing::default()
                .set_tokenizer("raw")
                .set_fieldnorms(field == IndexedField::Unigrams)
                .set_index_option(field.record_option());
            builder.add_text_field(name, TextOptions::default().set_indexing_options(indexing));
        }
        builder.add_bytes_field("record", STORED);
        for column in list_columns() {
            builder.add_u64_field(column, FAST);
        }
        builder.build()
    });
    &SCHEMA
}

/// Terms are truncated to this length, so only a shorter term proves a match.
pub const MAX_TERM_BYTES: usize = 40;

pub fn truncate_term(term: &str) -> &[u8] {
    &term.as_bytes()[..term.len().min(MAX_TERM_BYTES)]
}

/// Calls `emit` with each [`IndexedField::Ngrams`] term of the normalized `text`.
#[inline]
pub fn for_each_ngram(text: &str, mut emit: impl FnMut(&str)) {
    for_each_bigram(text, |bigram, _| emit(bigram));
    for word in text.split(|c| classify_char(c) != Some(UnigramKind::Letters)) {
        if word.len() > 3 {
            split_trigrams(word).for_each(&mut emit);
        }
    }
}

pub const BOARD_PREFIX: &str = "board:";
pub const DAY_PREFIX: &str = "top10:";

/// Returns the key that is indexed only on the first document of `board`.
pub fn format_board_key(board: &BoardName) -> String {
    format!("{BOARD_PREFIX}{board}")
}

pub fn format_day_key(day: Day) -> String {
    format!("{DAY_PREFIX}{day}")
}

/// Makes times from the year 1900 positive; 0 encodes an unknown time.
const TIME_OFFSET_SECONDS: i64 = 1 << 32;

/// Bit width of an encoded time, up to the year 9999.
pub const TIME_BITS: u32 = 39;

/// Encodes `time` as an order-preserving column value.
pub fn encode_time(time: Option<PostTime>) -> u64 {
    time.map_or(0, |time| (time.seconds() + TIME_OFFSET_SECONDS) as u64)
}

/// Returns the encoded times within `dates`, or `None` if it is unbounded.
pub fn encode_date_range(dates: DateRange) -> Option<Range<u64>> {
    let end = dates.last_second().map_or(u64::MAX, |last| encode_time(Some(last)) + 1);
    (!dates.is_unbounded()).then(|| encode_time(dates.first_second()).max(1)..end)
}

pub fn decode_day(encoded_time: u64) -> Option<Day> {
    (encoded_time != 0).then(|| Day::from_unix_seconds(encoded_time as i64 - TIME_OFFSET_SECONDS))
}

/// Completeness, deletion and source bits, readable without decoding the thread's record.
#[derive(Clone, Copy, Debug)]
pub struct ThreadFlags(pub u64);

impl ThreadFlags {
    const COMPLETENESS_VALUES: [Completeness; 3] =
        [Completeness::Complete, Completeness::Partial, Completeness::NotIndexed];
    /// Every post that the forum serves is stored, even if the body is partial.
    const FULLY_FETCHED: u64 = 1 << 8;
    const OUTDATED: u64 = 1 << 9;

    pub fn from_thread(thread: &Thread) -> ThreadFlags {
        let metadata = &thread.metadata;
        let archive_source = metadata.top10_count().map(|_| Source::Archive);
        let provenance = metadata.titles.iter().map(|title| title.provenance);
        let provenance = provenance.chain(thread.posts.iter().map(|post| post.provenance));
        let sources = provenance.map(|provenance| provenance.source).chain(archive_source);
        let sources = sources.fold(0, |mask, source| mask | 1 << source as u64);
        let flags = if thread.has_unfetched_posts() { 0 } else { ThreadFlags::FULLY_FETCHED }
            | if thread.has_outdated_posts() { ThreadFlags::OUTDATED } else { 0 };
        ThreadFlags(
            thread.completeness() as u64
                | u64::from(metadata.deleted.is_some()) << 2
                | sources << 3
                | flags,
        )
    }

    /// See [`Thread::has_unfetched_posts`].
    pub fn has_unfetched_posts(self) -> bool {
        self.completeness() != Completeness::Complete && self.0 & ThreadFlags::FULLY_FETCHED == 0
    }

    /// See [`Thread::has_outdated_posts`].
    pub fn has_outdated_posts(self) -> bool {
        self.0 & ThreadFlags::OUTDATED != 0
    }

    pub fn completeness(self) -> Completeness {
        ThreadFlags::COMPLETENESS_VALUES[(self.0 as usize & 3).min(2)]
    }

    pub fn is_deleted(self) -> bool {
        self.0 & 4 != 0
    }

    pub fn has_source(self, source: Source) -> bool {
        self.0 >> (3 + source as u64) & 1 == 1
    }
}
