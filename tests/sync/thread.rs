//! Thread fetching: page selection, and completeness under concurrent changes.

use std::time::{Duration, Instant};

use byr_mcp::forum::{ForumClient, RequestContext};
use byr_mcp::model::apply_update;
use byr_mcp::model::{Completeness, Coverage, Thread, ThreadRef};
use byr_mcp::service::ResultSource;
use byr_mcp::sync::{ThreadFetchResult, refresh_thread};
use byr_mcp::util::cancellation::CancellationToken;

use super::fixture::{SyncFixture, select_scale};
use super::installation::{Installation, User};
use crate::support::mock_forum::{Fault, MockForum};

struct FetchFixture {
    fixture: SyncFixture,
    client: ForumClient,
}

impl FetchFixture {
    /// Creates thread Friends/300 with `posts` posts.
    fn with_post_count(posts: u64) -> FetchFixture {
        let fixture = SyncFixture::new_guest();
        fixture.add_old_thread("Friends", 300, posts);
        FetchFixture {
            client: fixture
                .forum
                .create_client(fixture.sandbox.home(), Some(fixture.forum.create_session_cookie())),
            fixture,
        }
    }

    fn build_empty_thread() -> Thread {
        Thread::new(ThreadRef { board: "Friends".parse().unwrap(), id: 300 })
    }

    /// Also asserts that applying the write batch to `stored` yields the returned thread.
    fn fetch_thread(&self, mut stored: Thread, max_pages: u32) -> ThreadFetchResult {
        // Updates are ordered by millisecond timestamps.
        std::thread::sleep(std::time::Duration::from_millis(2));
        let (cancel, coverage) = (CancellationToken::default(), Coverage::default());
        let call = RequestContext::for_background(&cancel);
        let outcome = refresh_thread(&self.client, call, &coverage, stored.clone(), max_pages);
        outcome.batch.updates.iter().for_each(|update| apply_update(&mut stored, update.clone()));
        assert_eq!(stored, outcome.thread);
        assert!(outcome.pages_requested <= max_pages);
        outcome
    }

    fn take_requested_pages(&self) -> Vec<u32> {
        let requests = self.fixture.forum.take_requests();
        requests.iter().map(|target| target.split_once("?p=").unwrap().1.parse().unwrap()).collect()
    }

    fn add_replies(&self, times: usize) {
        (0..times).for_each(|_| _ = self.fixture.forum.add_reply("Friends", 300, "新回复"));
    }

    fn delete_post(&self, floor: usize) {
        self.fixture.forum.edit_thread("Friends", 300, |thread| _ = thread.posts.remove(floor));
    }

    fn get_post_ids(&self) -> Vec<u64> {
        let state = self.fixture.forum.lock_state();
        state.boards["Friends"].threads[&300].posts.iter().map(|post| post.id).collect()
    }

    #[track_caller]
    fn assert_complete(&self, thread: &Thread, case: impl std::fmt::Display) {
        let stored: Vec<_> = thread.live_posts().map(|post| (post.id, post.floor)).collect();
        assert_eq!(stored, self.get_post_ids().into_iter().zip(0..).collect::<Vec<_>>(), "{case}");
        assert_eq!(thread.completeness(), Completeness::Complete, "{case}");
    }
}

#[test]
fn refetches_first_and_trailing_pages() {
    let fetcher = FetchFixture::with_post_count(50);
    let stored = fetcher.fetch_thread(FetchFixture::build_empty_thread(), 99).thread;
    assert_eq!(fetcher.take_requested_pages(), [1, 2, 3, 4, 5]);
    fetcher.add_replies(12);
    fetcher.assert_complete(&fetcher.fetch_thread(stored, 99).thread, "");
    assert_eq!(fetcher.take_requested_pages(), [1, 5, 6, 7]);
}

#[test]
fn finds_deletion_by_binary_search() {
    let fetcher = FetchFixture::with_post_count(640);
    let stored = fetcher.fetch_thread(FetchFixture::build_empty_thread(), 99).thread;
    fetcher.take_requested_pages();
    fetcher.delete_post(25);
    fetcher.assert_complete(&fetcher.fetch_thread(stored, 99).thread, "");
    assert!(fetcher.take_requested_pages().len() <= 9);
}

#[test]
fn deletion_between_pages_loses_no_post() {
    let fetcher = FetchFixture::with_post_count(45);
    let read = || fetcher.fetch_thread(FetchFixture::build_empty_thread(), 99);
    let outcome = fetcher.fixture.run_with_concurrent_change(
        "/article/Friends/300?p=2",
        || fetcher.delete_post(3),
        read,
    );
    fetcher.assert_complete(&outcome.thread, "");
}

#[test]
fn only_deletion_message_marks_thread_deleted() {
    let fetcher = FetchFixture::with_post_count(3);
    let stored = fetcher.fetch_thread(FetchFixture::build_empty_thread(), 9).thread;
    for fault in [Fault::Status(404), Fault::Status(500), Fault::Text("系统维护中".into())] {
        fetcher.fixture.forum.inject_fault("/", 8, fault);
        let outcome = fetcher.fetch_thread(stored.clone(), 9);
        assert!(outcome.error.is_some() && !outcome.is_finished);
        assert_eq!(outcome.thread, stored);
        fetcher.fixture.forum.clear_faults();
    }
    fetcher.fixture.forum.delete_thread("Friends", 300);
    let outcome = fetcher.fetch_thread(stored, 9);
    assert!(outcome.is_finished && outcome.thread.metadata.deleted.is_some());
    assert_eq!(outcome.thread.posts.len(), 3);
}

#[test]
fn converges_after_random_changes_and_failures() {
    for seed in 0..select_scale(25, 1500) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let fetcher = FetchFixture::with_post_count(rng.u64(1..70));
        let mut stored = FetchFixture::build_empty_thread();
        for round in 0..8 {
            for _ in 0..rng.usize(..4) {
                let posts = fetcher.get_post_ids().len();
                match rng.bool() && posts > 1 {
                    true => fetcher.delete_post(rng.usize(..posts)),
                    false => fetcher.add_replies(rng.usize(1..8)),
                }
            }
            let budget = if rng.bool() { rng.u32(1..5) } else { 99 };
            if rng.u8(..5) == 0 {
                let page = format!("/article/Friends/300?p={}", rng.u8(2..6));
                fetcher.fixture.forum.inject_fault(&page, 2, Fault::TruncatedBody);
            }
            let outcome = fetcher.fetch_thread(stored, budget);
            fetcher.fixture.forum.clear_faults();
            if outcome.is_finished {
                fetcher.assert_complete(&outcome.thread, format!("seed {seed}, round {round}"));
            }
            stored = outcome.thread;
        }
        fetcher.assert_complete(&fetcher.fetch_thread(stored, 99).thread, format!("seed {seed}"));
    }
}

#[test]
fn time_in_the_call_queue_counts_toward_the_fetch_timeout() {
    let forum = MockForum::start();
    let installation = Installation::new(&forum);
    let service = installation.open_service(User::Member);
    let arguments = serde_json::json!({"board": "Job", "thread_id": 200});
    let arguments = serde_json::from_value(arguments).unwrap();
    for (queued_seconds, expected) in [(0, ResultSource::Forum), (25, ResultSource::Local)] {
        let received_at = Instant::now() - Duration::from_secs(queued_seconds);
        let cancel = CancellationToken::for_call(received_at, false);
        let result = service.get_thread(&arguments, &cancel, &mut |_, _| {}).unwrap();
        assert_eq!(result.source, expected);
        assert_eq!(forum.take_requests().is_empty(), expected == ResultSource::Local);
    }
}
