//! BM25 and boosts. Scores are integers, so sums do not depend on the order of addition.

use tantivy::DocId;

use crate::index::schema::{TIME_BITS, encode_time};
use crate::index::{DocKind, FieldNorm, Segment, Snapshot};
use crate::model::{Day, PostTime};

/// Low, because term frequency is weak evidence in short posts.
const K1: f32 = 0.4;
const B: f32 = 0.75;
/// Caps the average length, so long posts are penalized even in an index of job adverts.
const MAX_AVERAGE_LENGTH: f32 = 100.0;
/// Lowers the saturation limit of a long field, which would otherwise reach it by repetition.
const LENGTH_PENALTY_EXPONENT: f32 = 0.15;
const TITLE_WEIGHT: f32 = 1.1;
/// Dis-max over title and body: the lower field score is divided by this.
const TIE_BREAK_DIVISOR: u32 = 4;
/// The maximum score of a feature, as a multiple of its weight.
const MAX_TERM_SCORE: f32 = (K1 + 1.0) * (TITLE_WEIGHT + 1.0 / TIE_BREAK_DIVISOR as f32);
/// Term frequencies are clamped below this.
const FREQUENCY_BUCKETS: usize = 8;

const FIRST_POST_BOOST: f32 = 1.08;
const FILLER_BOOST: f32 = 0.5;
const RECENCY_BOOST: f32 = 0.04;
const ACTIVITY_BOOST: f32 = 0.04;
/// The fixed-point scale of boosted scores.
const SCORE_SCALE: f32 = 256.0;

/// A thread's recency and activity boost, with its time as the tie-breaker.
#[derive(Clone, Copy)]
pub(crate) struct ThreadBoost {
    boost: f32,
    time: u64,
}

pub(crate) struct Bm25 {
    doc_count: f32,
    /// By field norm and term frequency, the fraction of [`MAX_TERM_SCORE`] in units of 2⁻¹⁶.
    score_table: Box<[[u16; FREQUENCY_BUCKETS]; 256]>,
    /// Ages are relative to the newest post, so ranking does not depend on the clock.
    newest_time: u64,
}

impl Bm25 {
    pub(crate) fn new(snapshot: &Snapshot) -> Bm25 {
        let mut counts = [0.0; 256];
        for segment in &snapshot.segments {
            counts
                .iter_mut()
                .zip(*segment.fieldnorm_counts)
                .for_each(|(sum, count)| *sum += count as f32);
        }
        let mut score_table = Box::new([[0; FREQUENCY_BUCKETS]; 256]);
        let lengths: [f32; FieldNorm::LENGTH_BUCKET_COUNT] =
            std::array::from_fn(|bucket| FieldNorm(bucket as u8).length());
        let average = |counts: &[f32]| {
            let total: f32 = counts
                .iter()
                .zip(lengths.iter().cycle())
                .map(|(count, length)| count * length)
                .sum();
            (total / counts.iter().sum::<f32>()).clamp(1.0, MAX_AVERAGE_LENGTH)
        };
        let (title_counts, post_counts) = counts.split_at(FieldNorm::LENGTH_BUCKET_COUNT);
        let (title_length, post_length) = (average(title_counts), average(post_counts));
        // First posts have their own average length, as they are longer than replies.
        let first_post_length =
            average(&post_counts[..FieldNorm::LENGTH_BUCKET_COUNT]).max(post_length);
        let kinds = [
            (title_length, TITLE_WEIGHT),
            (first_post_length, 1.0),
            (post_length, 1.0),
            (post_length, 1.0),
        ];
        for ((average, weight), score_table) in
            kinds.into_iter().zip(score_table.chunks_mut(FieldNorm::LENGTH_BUCKET_COUNT))
        {
            for (by_frequency, length) in score_table.iter_mut().zip(lengths) {
                let norm = K1 * (1.0 - B + B * length / average);
                let weight = weight * (average / length).min(1.0).powf(LENGTH_PENALTY_EXPONENT);
                *by_frequency = std::array::from_fn(|frequency| {
                    let saturation = frequency as f32 * (K1 + 1.0) / (frequency as f32 + norm);
                    (weight * saturation / MAX_TERM_SCORE * 65535.0) as u16
                });
            }
        }
        let tomorrow = encode_time(Some(PostTime::from_day(Day::today().add_days(1))));
        let newest_time = snapshot.segments.iter().map(|segment| segment.times.max_value()).max();
        let doc_count = snapshot.segments.iter().map(|segment| segment.max_doc() as f32).sum();
        Bm25 { doc_count, score_table, newest_time: newest_time.unwrap_or(0).min(tomorrow) }
    }

    pub(crate) fn compute_idf(&self, doc_freq: usize) -> f32 {
        (1.0 + (self.doc_count - doc_freq as f32 + 0.5).max(0.5) / (doc_freq as f32 + 0.5)).ln()
    }

    /// The weight of a word in coverage. Unlike the plain IDF, it is nearly uniform in a small
    /// index, whose document frequencies mean little.
    pub(crate) fn compute_smoothed_idf(&self, doc_freq: usize) -> f32 {
        const PRIOR_DOC_COUNT: f32 = 1000.0;
        ((self.doc_count + PRIOR_DOC_COUNT) / (doc_freq as f32 + 0.5)).ln()
    }

    /// A feature's score in one field.
    #[inline]
    pub(crate) fn score_term(&self, weight: u16, fieldnorm: u8, frequency: u32) -> u16 {
        let fraction = self.score_table[usize::from(fieldnorm)]
            [(frequency as usize).min(FREQUENCY_BUCKETS - 1)];
        ((u32::from(weight) * u32::from(fraction)) >> 16) as u16
    }

    /// A feature's score for a post, which never exceeds its weight.
    #[inline]
    pub(crate) fn combine_field_scores(title_score: u16, body_score: u16) -> u16 {
        title_score.max(body_score) + title_score.min(body_score) / TIE_BREAK_DIVISOR as u16
    }

    pub(crate) fn get_thread_boost(&self, segment: &Segment, parent_doc: DocId) -> ThreadBoost {
        self.compute_boost(segment.times.get_val(parent_doc), segment.activity.get_val(parent_doc))
    }

    /// An upper bound on the boosts in `segment`.
    pub(crate) fn get_max_boost(&self, segment: &Segment) -> ThreadBoost {
        self.compute_boost(segment.times.max_value(), segment.activity.max_value())
    }

    #[inline]
    fn compute_boost(&self, time: u64, activity: u64) -> ThreadBoost {
        const HALF_BOOST_AGE_SECONDS: f32 = 2.0 * 365.0 * 86_400.0;
        let recency = HALF_BOOST_AGE_SECONDS
            / (HALF_BOOST_AGE_SECONDS + self.newest_time.saturating_sub(time) as f32);
        let activity = (activity + 1).ilog2().min(8) as f32 / 8.0;
        ThreadBoost { boost: 1.0 + RECENCY_BOOST * recency + ACTIVITY_BOOST * activity, time }
    }

    /// Multiplies `score` by the boost of the document kind.
    #[inline]
    pub(crate) fn apply_kind_boost(score: u16, kind: DocKind) -> f32 {
        f32::from(score) * [FIRST_POST_BOOST, FIRST_POST_BOOST, 1.0, FILLER_BOOST][kind as usize]
    }

    /// The sort key of a post. Ties go to the newer thread.
    #[inline]
    pub(crate) fn compute_key(score: f32, thread: ThreadBoost) -> u64 {
        u64::from((score * thread.boost * SCORE_SCALE) as u32) << TIME_BITS | thread.time
    }

    /// Returns a lower bound on the raw score whose sort key can reach `threshold`, given the
    /// segment's `max_boost`.
    pub(crate) fn compute_min_score(threshold: u64, max_boost: ThreadBoost) -> u16 {
        const ROUNDING_MARGIN: f32 = 1.001;
        ((threshold >> TIME_BITS) as f32
            / (SCORE_SCALE * FIRST_POST_BOOST * max_boost.boost * ROUNDING_MARGIN)) as u16
    }
}
