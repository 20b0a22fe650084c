//! Allocates one character budget fairly across threads.
//!
//! The thread with the lowest usage is served next. It adds another post or extends a truncated
//! one, whichever scores higher. Budget that a short thread does not use goes to the others.

use super::GatheredThread;
use super::excerpt::Excerpt;
use super::post_scorer::RankedPosts;
use crate::search::Matcher;
use crate::service::budget::count_json_chars;
use crate::service::views::{PostView, format_count};

/// Number of characters allocated to a post in each step.
const CHUNK_CHARS: usize = 180;
const MIN_CHUNK_CHARS: usize = 40;
/// Each further chunk of a post scores this fraction of the previous one.
const CHUNK_SCORE_DECAY: f32 = 0.55;
/// A thread stops adding posts after this many did not fit in the remaining budget.
const MAX_REJECTED_POSTS: usize = 3;

/// Numbers of threads and posts that did not fit in the budget.
pub(crate) struct OmittedCounts {
    threads: u64,
    posts: u64,
}

impl OmittedCounts {
    pub(crate) const MAX: OmittedCounts = OmittedCounts { threads: 99, posts: 99_999 };

    pub(crate) fn format_note(&self, has_more_hits: bool) -> Option<String> {
        let omitted = [(self.threads, "thread"), (self.posts, "useful post")];
        let omitted = omitted.into_iter().filter(|&(count, _)| count > 0);
        let omitted: Vec<_> = omitted.map(|(count, noun)| format_count(count, noun)).collect();
        let sentences = [
            (!omitted.is_empty())
                .then(|| format!("{} did not fit; get_thread reads on.", omitted.join(" and "))),
            has_more_hits.then(|| "search_posts lists more threads.".to_owned()),
        ];
        let sentences: Vec<_> = sentences.into_iter().flatten().collect();
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}

struct AllocatedPost {
    excerpt: Excerpt,
    view: PostView,
    max_chars: usize,
    cost_chars: usize,
    /// `None` if the post is complete or its next chunk did not fit.
    next_chunk_score: Option<f32>,
}

impl AllocatedPost {
    fn new(excerpt: Excerpt, score: f32, max_chars: usize) -> AllocatedPost {
        let view = excerpt.truncate_to(max_chars);
        let next_chunk_score = view.truncated.then_some(score * CHUNK_SCORE_DECAY);
        AllocatedPost {
            cost_chars: count_json_chars(&view) + 1,
            excerpt,
            view,
            max_chars,
            next_chunk_score,
        }
    }

    /// Extends the excerpt by one chunk if it fits in `available_chars`. Returns the added cost.
    fn add_chunk(&mut self, available_chars: usize) -> usize {
        let view = self.excerpt.truncate_to(self.max_chars + CHUNK_CHARS);
        let added_chars = (count_json_chars(&view) + 1).saturating_sub(self.cost_chars);
        self.next_chunk_score = self
            .next_chunk_score
            .filter(|_| added_chars <= available_chars && view.truncated)
            .map(|score| score * CHUNK_SCORE_DECAY);
        if added_chars > available_chars {
            return 0;
        }
        (self.view, self.max_chars, self.cost_chars) =
            (view, self.max_chars + CHUNK_CHARS, self.cost_chars + added_chars);
        added_chars
    }
}

struct ThreadAllocation<'a> {
    ranked: &'a RankedPosts<'a>,
    allocated_posts: Vec<AllocatedPost>,
    /// Number of `ranked.posts` considered so far.
    tried_count: usize,
    used_chars: usize,
}

impl ThreadAllocation<'_> {
    fn peek_next_score(&self) -> Option<f32> {
        let is_below_reject_limit =
            self.tried_count - self.allocated_posts.len() < MAX_REJECTED_POSTS;
        self.ranked
            .posts
            .get(self.tried_count)
            .filter(|_| is_below_reject_limit)
            .map(|&(score, _)| score)
    }

    fn can_grow(&self) -> bool {
        self.peek_next_score().is_some()
            || self.allocated_posts.iter().any(|post| post.next_chunk_score.is_some())
    }

    fn take_next_post(&mut self, matcher: &Matcher, max_chars: usize) -> Option<AllocatedPost> {
        let &(score, post) = self.ranked.posts.get(self.tried_count)?;
        self.tried_count += 1;
        let excerpt = Excerpt::new(self.ranked.thread_key, post, matcher, max_chars);
        Some(AllocatedPost::new(excerpt, score, max_chars))
    }

    /// Adds the highest-scoring post or chunk if it fits in `available_chars`. Returns its cost.
    fn allocate_next(&mut self, matcher: &Matcher, available_chars: usize) -> usize {
        let next_score = self.peek_next_score();
        let truncated =
            self.allocated_posts.iter_mut().filter_map(|post| Some((post.next_chunk_score?, post)));
        match truncated.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((score, post)) if Some(score) > next_score => post.add_chunk(available_chars),
            _ => {
                let allocated = self
                    .take_next_post(matcher, CHUNK_CHARS)
                    .filter(|allocated| allocated.cost_chars <= available_chars);
                let cost_chars = allocated.as_ref().map_or(0, |post| post.cost_chars);
                self.allocated_posts.extend(allocated);
                cost_chars
            }
        }
    }
}

/// Always includes the first thread and a chunk of its best post, even beyond `available_chars`.
pub(crate) fn allocate_budget(
    ranked_threads: &[RankedPosts],
    matcher: &Matcher,
    mut available_chars: usize,
) -> (Vec<GatheredThread>, OmittedCounts) {
    let first_chunk_chars =
        (available_chars / ranked_threads.len().max(1) / 4).clamp(MIN_CHUNK_CHARS, CHUNK_CHARS);
    let mut allocations = Vec::new();
    for ranked in ranked_threads {
        let mut allocation =
            ThreadAllocation { ranked, allocated_posts: Vec::new(), tried_count: 0, used_chars: 0 };
        let first = allocation.take_next_post(matcher, first_chunk_chars);
        allocation.used_chars = first.as_ref().map_or(0, |post| post.cost_chars);
        allocation.allocated_posts.extend(first);
        let cost_chars = count_json_chars(&ranked.thread_view) + 1 + allocation.used_chars;
        if cost_chars > available_chars && !allocations.is_empty() {
            break;
        }
        available_chars = available_chars.saturating_sub(cost_chars);
        allocations.push(allocation);
    }
    while let Some(allocation) = allocations
        .iter_mut()
        .filter(|allocation| allocation.can_grow())
        .min_by_key(|allocation| allocation.used_chars)
    {
        let cost_chars = allocation.allocate_next(matcher, available_chars);
        (allocation.used_chars, available_chars) =
            (allocation.used_chars + cost_chars, available_chars - cost_chars);
    }
    let omitted = OmittedCounts {
        threads: (ranked_threads.len() - allocations.len()) as u64,
        posts: allocations
            .iter()
            .map(|allocation| {
                (allocation.ranked.posts.len() - allocation.allocated_posts.len()) as u64
            })
            .sum(),
    };
    let build_thread = |allocation: ThreadAllocation| {
        let mut posts: Vec<_> =
            allocation.allocated_posts.into_iter().map(|post| post.view).collect();
        posts.sort_by_key(|post| post.post_id);
        GatheredThread { posts, ..allocation.ranked.thread_view.clone() }
    };
    (allocations.into_iter().map(build_thread).collect(), omitted)
}
