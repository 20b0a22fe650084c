//! Groups imported lines by thread into batches, one per commit.

use rustc_hash::FxHashMap;

use crate::model::{Post, Thread, ThreadRef, apply_update};
use crate::store::segment::build::{THREAD_RECORD_BYTES, estimate_record_bytes};
use crate::store::segment::merge_policy::MAX_SEGMENT_BYTES;

/// Slightly below the segment limit, because a batch extends to the end of its last thread.
const BATCH_BYTES: usize = MAX_SEGMENT_BYTES * 15 / 16;
/// Above this post count, out-of-order posts are deferred: inserting each takes quadratic time.
const MAX_DIRECT_INSERT_POSTS: usize = 100;

#[derive(Default)]
pub(crate) struct ImportBatch {
    threads: Vec<Thread>,
    thread_indexes: FxHashMap<ThreadRef, usize>,
    /// Deferred out-of-order replies, keyed by index in `threads`.
    out_of_order_posts: FxHashMap<usize, Vec<Post>>,
    size_bytes: usize,
}

impl ImportBatch {
    pub(crate) fn is_full_before(&self, next_key: &ThreadRef) -> bool {
        let is_same_thread = self.threads.last().is_some_and(|last| last.metadata.key == *next_key);
        self.size_bytes >= if is_same_thread { 2 * BATCH_BYTES } else { BATCH_BYTES }
    }

    /// `line` has at most one post.
    pub(crate) fn add_line(&mut self, mut line: Thread) {
        let index =
            *self.thread_indexes.entry(line.metadata.key.clone()).or_insert_with_key(|key| {
                self.threads.push(Thread::new(key.clone()));
                self.size_bytes += THREAD_RECORD_BYTES;
                self.threads.len() - 1
            });
        let thread = &mut self.threads[index];
        self.size_bytes += estimate_record_bytes(&line) - THREAD_RECORD_BYTES
            + estimate_extra_bytes(&line, thread);
        let last = thread.posts.last().filter(|_| thread.posts.len() > MAX_DIRECT_INSERT_POSTS);
        if last
            .zip(line.posts.first())
            .is_some_and(|(last, post)| post.id <= last.id && post.floor > 0)
            && line.metadata.titles.iter().all(|title| matches_current_title(thread, &title.text))
        {
            self.out_of_order_posts.entry(index).or_default().append(&mut line.posts);
        } else {
            apply_update(thread, line.into());
        }
    }

    pub(crate) fn take_threads(&mut self) -> Vec<Thread> {
        for (index, posts) in self.out_of_order_posts.drain() {
            let thread = &mut self.threads[index];
            apply_update(
                thread,
                Thread { posts, ..Thread::new(thread.metadata.key.clone()) }.into(),
            );
        }
        self.thread_indexes.clear();
        self.size_bytes = 0;
        std::mem::take(&mut self.threads)
    }
}

fn matches_current_title(thread: &Thread, title: &str) -> bool {
    let current = thread.metadata.title();
    title.is_empty() || title == current || title.strip_prefix("Re: ") == Some(current)
}

/// Estimates the bytes that `line` adds beyond its post body; near zero for typical input.
fn estimate_extra_bytes(line: &Thread, thread: &Thread) -> usize {
    const TYPICAL_FIELD_BYTES: usize = 200;
    let titles = line.metadata.titles.iter().map(|title| &title.text);
    let titles = titles
        .filter(|title| title.len() > TYPICAL_FIELD_BYTES && !matches_current_title(thread, title));
    let authors = line.posts.iter().flat_map(|post| &post.author).chain(&line.metadata.author);
    let authors = authors.filter(|author| author.len() > TYPICAL_FIELD_BYTES);
    let attachments = line.posts.iter().flat_map(|post| &post.attachments);
    let revisions = line.revisions.iter().map(|revision| &revision.body);
    titles
        .chain(authors)
        .chain(attachments)
        .chain(revisions)
        .map(|text| size_of::<String>() + text.len())
        .sum()
}
