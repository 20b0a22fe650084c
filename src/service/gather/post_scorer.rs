//! Scores a thread's posts for inclusion in a `gather_posts` response.

use std::collections::HashSet;

use super::{CandidateThread, GatheredThread};
use crate::model::{Post, ThreadRef};
use crate::search::{Confidence, Hit, MatchKind, Matcher, NormalizedPost};
use crate::service::views::ThreadView;
use crate::text::{extract_own_text, fold, is_filler};

const BEST_MATCH_SCORE: f32 = 100.0;
const FIRST_POST_SCORE: f32 = 90.0;
const MATCH_SCORE: f32 = 45.0;
const SCORE_PER_TERM: f32 = 10.0;
const FOLLOW_UP_SCORE: f32 = 35.0;
const ANSWER_SCORE: f32 = 25.0;
/// The length bonus reaches this value at `LENGTH_SATURATION_CHARS`.
const MAX_LENGTH_BONUS: f32 = 35.0;
const LENGTH_SATURATION_CHARS: usize = 120;
/// Minimum length of a non-matching reply. The author's minimum is higher, to exclude thanks.
const MIN_ANSWER_CHARS: usize = 5;
const MIN_FOLLOW_UP_CHARS: usize = 12;

/// A thread's view without posts, and its eligible posts in descending score order.
pub(crate) struct RankedPosts<'a> {
    pub thread_view: GatheredThread,
    pub thread_key: &'a ThreadRef,
    pub posts: Vec<(f32, &'a Post)>,
}

impl RankedPosts<'_> {
    pub(crate) fn from_title(hit: &Hit) -> RankedPosts<'_> {
        let thread_view = GatheredThread::new(ThreadView::from_record(&hit.record), hit);
        RankedPosts { thread_view, thread_key: &hit.record.metadata.key, posts: Vec::new() }
    }
}

pub(crate) struct PostScorer<'a> {
    matcher: &'a Matcher,
}

impl<'a> PostScorer<'a> {
    pub(crate) fn new(matcher: &'a Matcher) -> PostScorer<'a> {
        PostScorer { matcher }
    }

    pub(crate) fn rank_posts<'b>(&self, candidate: &'b CandidateThread) -> RankedPosts<'b> {
        let CandidateThread { hit, thread } = candidate;
        let metadata = &thread.metadata;
        let best_post_id = hit.post.as_ref().map(|post| post.id);
        // If the title or first post matches, replies are relevant even without query terms.
        let is_on_topic = best_post_id.is_none_or(|id| id == metadata.key.id)
            || self.matcher.count_distinct_matches(&fold(metadata.title())) > 0;
        let (mut posts, mut seen_texts) = (Vec::new(), HashSet::new());
        for post in thread.live_posts() {
            let unquoted_text = extract_own_text(&post.body);
            if self.matcher.is_excluded(metadata, &unquoted_text) {
                continue;
            }
            let normalized = fold(&unquoted_text);
            let is_first_post = post.id == metadata.key.id;
            let is_by_author = post.author.is_some() && post.author == metadata.author;
            let char_count = normalized
                .chars()
                .filter(|c| c.is_alphanumeric())
                .take(LENGTH_SATURATION_CHARS)
                .count();
            let quotes_match = || {
                unquoted_text.len() < post.body.len()
                    && self.matcher.count_distinct_matches(&fold(&post.body)) > 0
            };
            let base_score = match self.matcher.count_distinct_matches(&normalized) {
                _ if is_first_post => FIRST_POST_SCORE,
                _ if is_filler(&unquoted_text) => continue,
                _ if best_post_id == Some(post.id) => BEST_MATCH_SCORE,
                term_count @ 1.. => MATCH_SCORE + SCORE_PER_TERM * term_count.min(3) as f32,
                _ if is_by_author && char_count < MIN_FOLLOW_UP_CHARS
                    || char_count < MIN_ANSWER_CHARS =>
                {
                    continue;
                }
                _ if is_by_author && is_on_topic => FOLLOW_UP_SCORE,
                _ if is_on_topic || quotes_match() => ANSWER_SCORE,
                _ => continue,
            };
            // A filler first post, such as "rt", ranks below the answers.
            let base_score =
                if is_first_post && is_filler(&unquoted_text) { 0.0 } else { base_score };
            let score = base_score
                + MAX_LENGTH_BONUS * (char_count as f32 / LENGTH_SATURATION_CHARS as f32).sqrt();
            if seen_texts.insert(normalized) {
                posts.push((score, post));
            }
        }
        posts.sort_by(|a, b| b.0.total_cmp(&a.0));
        // Reclassify with newly fetched posts, as `hit.kind` predates the fetch.
        let classify_post = |post: &Post| {
            let own_text = extract_own_text(&post.body);
            let normalized = NormalizedPost::new(metadata, &own_text);
            self.matcher.classify_match(&normalized, hit.matched_query.as_deref())
        };
        let is_new = |post: &&Post| hit.record.metadata.fetched_at < post.provenance.fetched_at;
        let was_refetched =
            hit.kind != MatchKind::Exact && metadata.fetched_at != hit.record.metadata.fetched_at;
        let new_posts =
            posts.iter().map(|&(_, post)| post).filter(|post| was_refetched && is_new(post));
        let kind = new_posts.filter_map(classify_post).fold(hit.kind, MatchKind::min);
        let mut thread_view = GatheredThread::new(ThreadView::from_thread(thread), hit);
        if kind < hit.kind {
            (thread_view.kind, thread_view.confidence) = (kind, Confidence::High);
            thread_view.missing.clear();
        }
        RankedPosts { thread_view, thread_key: &metadata.key, posts }
    }
}
