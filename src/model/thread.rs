//! Threads, posts and their provenance.
//!
//! Index records serialize these types field by field, so changing one changes the index format.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ArrivalLog, Day, ListEntry, PostTime, ThreadRef, Timestamp};

/// Number of posts per forum page.
pub const PAGE_SIZE: u32 = 10;
/// The most posts of one thread that the forum's engine serves by default. A list counts them all.
pub const DEFAULT_POST_LIMIT: u32 = 5120;
/// Incremented when the post cleaner starts to keep text that it dropped, so that stored posts are
/// fetched again.
pub const CLEANER_VERSION: u8 = 1;

/// Where knowledge came from, from poor to rich.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Archive,
    #[default]
    Import,
    Feed,
    List,
    Page,
}

impl Source {
    pub const ALL: [Source; 5] =
        [Source::Archive, Source::Import, Source::Feed, Source::List, Source::Page];
}

/// Richer sources order after poorer ones, and then later observations after earlier ones.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[schemars(rename = "Seen")]
pub struct Provenance {
    pub source: Source,
    /// An import does not say when its text was read.
    #[serde(rename = "at")]
    pub fetched_at: Option<Timestamp>,
}

impl Provenance {
    pub fn now(source: Source) -> Provenance {
        Provenance { source, fetched_at: Some(Timestamp::now()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Title {
    pub text: String,
    #[serde(rename = "seen")]
    pub provenance: Provenance,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    pub id: u64,
    /// Position in the thread. Not stable: it decreases when an earlier reply is deleted.
    pub floor: u32,
    pub author: Option<String>,
    pub posted_at: Option<PostTime>,
    /// Quotations included; no header, signature or markup.
    pub body: String,
    /// Attachment URLs on the forum.
    pub attachments: Vec<String>,
    /// Fetched with a session, from a board not known to be public.
    pub behind_login: bool,
    /// Fetch time of a page whose range includes this post but which did not contain it.
    pub deleted_at: Option<Timestamp>,
    #[serde(rename = "seen")]
    pub provenance: Provenance,
    /// The [`CLEANER_VERSION`] that produced `body`; 0 for format 1 and for imported text.
    #[serde(default)]
    pub cleaner_version: u8,
}

impl Post {
    /// Whether an earlier cleaner produced `body`, which may therefore lack text.
    pub fn is_outdated(&self) -> bool {
        self.provenance.source > Source::Import && self.cleaner_version < CLEANER_VERSION
    }

    pub fn get_page_number(&self) -> u32 {
        self.floor / PAGE_SIZE + 1
    }
}

/// An earlier version of an edited post's body.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PostRevision {
    pub post_id: u64,
    #[serde(rename = "seen")]
    pub provenance: Provenance,
    pub body: String,
}

/// A day in the top ten.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[schemars(rename = "Appearance")]
pub struct Top10Entry {
    pub day: Day,
    /// From 1.
    pub rank: u32,
    /// That day's activity, which is not the number of replies. Feeds do not give it.
    pub count: Option<u32>,
}

/// The number of replies, as the forum gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReplyCount {
    pub replies: u32,
    /// Only the number of pages was given, and `replies` is the least that would fill them.
    #[serde(rename = "at_least")]
    pub is_lower_bound: bool,
    #[serde(rename = "at")]
    pub fetched_at: Timestamp,
}

/// The first and the latest time that the forum said the thread was gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Deletion")]
pub struct DeletionMark {
    pub first: Timestamp,
    pub latest: Timestamp,
}

impl DeletionMark {
    pub fn is_confirmed(&self) -> bool {
        self.latest.day() > self.first.day()
    }
}

/// Thread-level fields, excluding the posts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadMetadata {
    pub key: ThreadRef,
    /// Title history, with the current title last.
    pub titles: Vec<Title>,
    pub author: Option<String>,
    pub posted_at: Option<PostTime>,
    #[serde(rename = "count")]
    pub reply_count: Option<ReplyCount>,
    /// Time of the last reply, from the board listing.
    pub last_reply_at: Option<PostTime>,
    /// Sorted by day.
    pub top10: Vec<Top10Entry>,
    /// When the thread last appeared in any forum response.
    #[serde(rename = "sighted_at")]
    pub last_seen_at: Option<Timestamp>,
    /// When a page of the thread was last fetched.
    pub fetched_at: Option<Timestamp>,
    pub deleted: Option<DeletionMark>,
    /// Its most recent row in a board's list.
    #[serde(default)]
    pub list_entry: Option<ListEntry>,
    /// The ids of stored posts that an unfetched post may follow; 0 is the thread's start.
    #[serde(default)]
    pub gaps_after: BTreeSet<u64>,
    /// The number of posts that the forum serves, if the thread has more.
    #[serde(default)]
    pub post_limit: Option<u32>,
    /// Records encode it separately, and only if it is not empty.
    #[serde(skip)]
    pub arrivals: ArrivalLog,
}

impl ThreadMetadata {
    pub fn new(key: ThreadRef) -> ThreadMetadata {
        ThreadMetadata {
            key,
            titles: Vec::new(),
            author: None,
            posted_at: None,
            reply_count: None,
            last_reply_at: None,
            top10: Vec::new(),
            last_seen_at: None,
            fetched_at: None,
            deleted: None,
            list_entry: None,
            gaps_after: BTreeSet::new(),
            post_limit: None,
            arrivals: ArrivalLog::default(),
        }
    }

    pub fn title(&self) -> &str {
        self.titles.last().map_or("", |title| &title.text)
    }

    /// Format 1 has no `list_entry`, but a count that is newer than every page came from a list.
    pub fn get_list_entry(&self) -> Option<ListEntry> {
        let listed_count =
            self.reply_count.filter(|count| Some(count.fetched_at) > self.fetched_at);
        self.list_entry.or(listed_count.map(|count| ListEntry {
            replies: count.replies,
            last_reply_at: self.last_reply_at,
            at: count.fetched_at,
            may_be_orphaned: false,
        }))
    }

    /// Format 1 has no `post_limit`, but a page's count of exactly the default limit implies it.
    pub fn get_post_limit(&self) -> Option<u32> {
        let is_at_limit = self.get_list_entry().is_none()
            && self.reply_count.is_some_and(|count| count.replies == DEFAULT_POST_LIMIT - 1);
        self.post_limit.or(is_at_limit.then_some(DEFAULT_POST_LIMIT))
    }

    /// The date for filtering and sorting: `posted_at`, or else the first top-ten day.
    pub fn date(&self) -> Option<PostTime> {
        self.posted_at.or_else(|| self.top10.first().map(|entry| PostTime::from_day(entry.day)))
    }

    /// The maximum activity `count` among the `top10` entries.
    pub fn top10_count(&self) -> Option<u32> {
        self.top10.iter().filter_map(|entry| entry.count).max()
    }
}

/// How much of a thread's text is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Completeness {
    Complete,
    Partial,
    NotIndexed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    #[serde(rename = "head")]
    pub metadata: ThreadMetadata,
    /// Sorted by id, which is chronological. Includes deleted posts.
    pub posts: Vec<Post>,
    #[serde(rename = "edits")]
    pub revisions: Vec<PostRevision>,
}

impl Thread {
    pub fn new(key: ThreadRef) -> Thread {
        Thread { metadata: ThreadMetadata::new(key), posts: Vec::new(), revisions: Vec::new() }
    }

    /// Iterates over the posts whose `deleted_at` is unset.
    pub fn live_posts(&self) -> impl DoubleEndedIterator<Item = &Post> {
        self.posts.iter().filter(|post| post.deleted_at.is_none())
    }

    /// The forum's count, or else the last floor of imported replies, which is a lower bound.
    pub fn reply_count(&self) -> Option<u32> {
        if let Some(limit) = self.metadata.get_post_limit() {
            return self
                .metadata
                .list_entry
                .map(|entry| entry.replies)
                .filter(|&count| count >= limit);
        }
        let last_floor = self.live_posts().map(|post| post.floor).max();
        match self.metadata.reply_count {
            Some(count) if count.is_lower_bound => None,
            Some(count) => Some(count.replies),
            None => last_floor
                .filter(|&floor| floor > 0)
                .filter(|_| self.posts.iter().any(|post| post.provenance.source == Source::Import)),
        }
    }

    pub fn completeness(&self) -> Completeness {
        if self.posts.is_empty() {
            Completeness::NotIndexed
        } else if self.metadata.get_post_limit().is_some() || self.has_unfetched_posts() {
            Completeness::Partial
        } else {
            Completeness::Complete
        }
    }

    /// Whether the forum may serve a post that is not stored. Only its own count can exclude that.
    pub fn has_unfetched_posts(&self) -> bool {
        let metadata = &self.metadata;
        let exact_count = metadata.reply_count.filter(|count| !count.is_lower_bound);
        let post_count =
            metadata.get_post_limit().or(exact_count.map(|it| it.replies.saturating_add(1)));
        let has_every_floor = |count| self.live_posts().map(|post| post.floor).eq(0..count);
        !post_count.is_some_and(has_every_floor)
            || !metadata.gaps_after.is_empty()
            || metadata.get_post_limit().is_none() && self.may_lack_last_reply()
    }

    /// A reply and a deletion leave the count unchanged, so the last reply's time is compared too.
    fn may_lack_last_reply(&self) -> bool {
        let entry = self.metadata.get_list_entry();
        let last_post = self.live_posts().next_back();
        entry.zip(last_post).is_some_and(|(entry, post)| entry.may_end_after(post))
    }

    /// The time up to which a complete thread is known to hold every post. The count alone does not
    /// show that: on a page before the last, a deletion can offset a reply.
    pub fn get_verified_at(&self) -> Option<Timestamp> {
        let (count, last_post) = (self.metadata.reply_count?, self.live_posts().next_back()?);
        let fetched_at =
            last_post.provenance.fetched_at.filter(|_| last_post.provenance.source == Source::Page);
        let listed_at = self.metadata.get_list_entry().map(|entry| entry.at);
        let posted_at =
            last_post.posted_at.map(|time| Timestamp::from_millis(time.seconds() * 1000));
        Some(
            fetched_at
                .max(listed_at)
                .or(posted_at)
                .map_or(count.fetched_at, |time| time.min(count.fetched_at)),
        )
    }

    pub fn has_outdated_posts(&self) -> bool {
        self.metadata.deleted.is_none() && self.live_posts().any(Post::is_outdated)
    }
}

/// Marks an update's posts as one complete page: a stored post that is within the page's id range
/// but absent from it has been deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageSpan {
    pub is_first: bool,
    pub is_last: bool,
    #[serde(rename = "at")]
    pub fetched_at: Timestamp,
}

/// A partial thread from one source, applied as an upsert. Fields the source omits are empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadUpdate {
    pub thread: Thread,
    pub page: Option<PageSpan>,
}

impl From<Thread> for ThreadUpdate {
    fn from(thread: Thread) -> ThreadUpdate {
        ThreadUpdate { thread, page: None }
    }
}
