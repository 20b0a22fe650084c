//! Simulates a forum thread and the update that each source yields for it.

use byr_mcp::model::*;

use super::build_thread_ref;

pub(crate) const HOUR_MILLIS: i64 = 3_600_000;

#[derive(Clone)]
pub(crate) struct ThreadSimulator {
    pub id: u64,
    pub title: String,
    /// (id, time, text) of each post. A post's floor is its index.
    pub posts: Vec<(u64, PostTime, String)>,
    pub now: Timestamp,
    last_id: u64,
}

impl ThreadSimulator {
    pub(crate) fn new(id: u64, posts: usize) -> ThreadSimulator {
        let now = Timestamp::from_millis(1_709_604_000_000);
        let mut simulator =
            ThreadSimulator { id, title: "标题".into(), posts: Vec::new(), now, last_id: id - 1 };
        (0..posts).for_each(|_| simulator.add_reply());
        simulator
    }

    pub(crate) fn advance_clock(&mut self, millis: i64) {
        self.now = Timestamp::from_millis(self.now.millis() + millis);
    }

    pub(crate) fn add_reply(&mut self) {
        self.advance_clock(1000);
        self.last_id += 1;
        self.posts.push((
            self.last_id,
            self.now.to_post_time(),
            format!("第{}帖的原文。", self.last_id),
        ));
    }

    pub(crate) fn page_count(&self) -> usize {
        self.posts.len().div_ceil(10)
    }

    fn observe_metadata(&mut self, source: Source) -> Thread {
        self.advance_clock(1000);
        let fetched_at = (source != Source::Import).then_some(self.now);
        let mut thread = Thread::new(build_thread_ref(self.id));
        thread.metadata.titles.push(Title {
            text: self.title.clone(),
            provenance: Provenance { source, fetched_at },
        });
        thread.metadata.last_seen_at = fetched_at.filter(|_| source != Source::Archive);
        thread
    }

    fn observe_posts(&mut self, source: Source, floors: std::ops::Range<usize>) -> Thread {
        let mut thread = self.observe_metadata(source);
        let provenance = thread.metadata.titles[0].provenance;
        let posts = self.posts.iter().zip(0..).take(floors.end).skip(floors.start);
        thread.posts = Vec::from_iter(posts.map(|((id, time, body), floor)| Post {
            id: *id,
            floor,
            author: Some(format!("u{id}")),
            posted_at: Some(*time),
            body: body.clone(),
            provenance,
            cleaner_version: if source > Source::Import { CLEANER_VERSION } else { 0 },
            ..Post::default()
        }));
        thread
    }

    fn get_reply_count(&self) -> ReplyCount {
        ReplyCount {
            replies: self.posts.len() as u32 - 1,
            is_lower_bound: false,
            fetched_at: self.now,
        }
    }

    /// `page` is 1-based.
    pub(crate) fn observe_page(&mut self, page: usize) -> ThreadUpdate {
        let mut thread = self.observe_posts(Source::Page, page * 10 - 10..page * 10);
        (thread.metadata.reply_count, thread.metadata.fetched_at) =
            (Some(self.get_reply_count()), Some(self.now));
        let span = PageSpan {
            is_first: page == 1,
            is_last: page == self.page_count(),
            fetched_at: self.now,
        };
        ThreadUpdate { thread, page: Some(span) }
    }

    pub(crate) fn observe_all_pages(&mut self) -> Vec<ThreadUpdate> {
        (1..=self.page_count()).map(|page| self.observe_page(page)).collect()
    }

    /// Mobile pages have day precision, and an exact reply count only on the last page.
    pub(crate) fn observe_mobile_page(&mut self, page: usize) -> ThreadUpdate {
        let mut update = self.observe_page(page);
        for post in &mut update.thread.posts {
            post.posted_at = post.posted_at.map(|time| PostTime::from_day(time.day()));
        }
        if page < self.page_count() {
            let responses = self.get_reply_count().replies / 10 * 10;
            update.thread.metadata.reply_count =
                Some(ReplyCount { replies: responses, is_lower_bound: true, fetched_at: self.now });
        }
        update
    }

    pub(crate) fn observe_list_row(&mut self) -> ThreadUpdate {
        let mut thread = self.observe_metadata(Source::List);
        thread.metadata.titles[0].text = self.title.chars().take(29).collect();
        thread.metadata.reply_count = Some(self.get_reply_count());
        thread.metadata.posted_at = Some(PostTime::from_day(self.posts[0].1.day()));
        thread.metadata.last_reply_at = self.posts.last().map(|post| post.1);
        thread.metadata.list_entry = Some(ListEntry {
            replies: self.get_reply_count().replies,
            last_reply_at: thread.metadata.last_reply_at,
            at: self.now,
            may_be_orphaned: false,
        });
        thread.into()
    }

    /// As the forum shows it: with only the day of a last reply before today.
    pub(crate) fn render_list_row(&mut self) -> ThreadUpdate {
        let mut row = self.observe_list_row();
        let metadata = &mut row.thread.metadata;
        if let Some(time) = metadata.last_reply_at.as_mut().filter(|it| it.day() < self.now.day()) {
            *time = PostTime::from_day(time.day());
        }
        metadata.list_entry.as_mut().unwrap().last_reply_at = metadata.last_reply_at;
        row
    }

    pub(crate) fn observe_feed_item(&mut self) -> ThreadUpdate {
        self.observe_posts(Source::Feed, 0..1).into()
    }

    pub(crate) fn observe_preview(&mut self) -> ThreadUpdate {
        let mut item = self.observe_feed_item();
        let body = &mut item.thread.posts[0].body;
        *body = body.chars().take(2).chain(['…']).collect();
        item
    }

    pub(crate) fn observe_import(&mut self) -> ThreadUpdate {
        self.observe_posts(Source::Import, 0..usize::MAX).into()
    }

    pub(crate) fn observe_archive_entry(&mut self) -> ThreadUpdate {
        let mut thread = self.observe_metadata(Source::Archive);
        thread.metadata.top10.push(Top10Entry { day: self.now.day(), rank: 3, count: Some(40) });
        thread.into()
    }

    pub(crate) fn observe_deletion_message(&mut self) -> ThreadUpdate {
        self.advance_clock(1000);
        let mut thread = Thread::new(build_thread_ref(self.id));
        thread.metadata.deleted = Some(DeletionMark { first: self.now, latest: self.now });
        thread.into()
    }
}

pub(crate) fn reconcile_updates<'a>(updates: impl IntoIterator<Item = &'a ThreadUpdate>) -> Thread {
    let mut updates = updates.into_iter().peekable();
    let mut thread = Thread::new(updates.peek().unwrap().thread.metadata.key.clone());
    updates.for_each(|update| byr_mcp::model::apply_update(&mut thread, update.clone()));
    thread
}
