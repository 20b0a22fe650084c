//! Property tests: random thread histories, observed through every source, checked against a
//! reference model.

use std::collections::BTreeSet;

use byr_mcp::model::*;
use fastrand::Rng;

use super::thread_simulator::{HOUR_MILLIS, ThreadSimulator, reconcile_updates};
use super::*;

fn get_seed_range() -> std::ops::Range<u64> {
    0..if is_long_run() { 200_000 } else { 2000 }
}

/// Returns the final thread state and its updates in chronological order.
fn generate_history(seed: u64, allow_deletions: bool) -> (ThreadSimulator, Vec<ThreadUpdate>) {
    let mut rng = Rng::with_seed(seed);
    let mut simulator = ThreadSimulator::new(1000 * (seed + 1), rng.usize(1..35));
    let mut updates = vec![if rng.bool() {
        simulator.observe_import()
    } else {
        simulator.observe_archive_entry()
    }];
    for step in 0..rng.usize(1..30) {
        let (floor, page) =
            (rng.usize(..simulator.posts.len()), rng.usize(1..=simulator.page_count()));
        simulator.advance_clock(rng.i64(HOUR_MILLIS..9 * HOUR_MILLIS));
        match rng.u8(..14) {
            0 => (0..rng.u8(1..8)).for_each(|_| simulator.add_reply()),
            1 => simulator.posts[floor].2 = format!("第{step}次修改。"),
            2 => simulator.posts[0].2 = format!("第{step}次修改。"),
            3 => simulator.title = format!("第{step}个{}", "标题".repeat(rng.usize(1..20))),
            4..7 if allow_deletions && floor > 0 => _ = simulator.posts.remove(floor),
            4..8 => updates.push(simulator.observe_page(page)),
            8 => updates.push(simulator.observe_mobile_page(page)),
            9 => updates.extend(simulator.observe_all_pages()),
            10 => updates.push(simulator.observe_list_row()),
            11 => updates.push(if rng.bool() {
                simulator.observe_feed_item()
            } else {
                simulator.observe_preview()
            }),
            12 => updates.push(simulator.observe_archive_entry()),
            _ => updates.push(simulator.observe_deletion_message()),
        }
    }
    simulator.advance_clock(HOUR_MILLIS);
    (simulator, updates)
}

fn shuffle_updates(updates: &[ThreadUpdate], seed: u64) -> Vec<ThreadUpdate> {
    let mut updates = updates.to_vec();
    Rng::with_seed(seed).shuffle(&mut updates);
    updates
}

fn iter_posts(updates: &[ThreadUpdate]) -> impl Iterator<Item = &Post> + Clone {
    updates.iter().flat_map(|update| &update.thread.posts)
}

/// Asserts the invariants that hold for any history in any order.
#[track_caller]
fn assert_no_data_loss(thread: &Thread, updates: &[ThreadUpdate], seed: u64) {
    let ids: BTreeSet<_> = iter_posts(updates).map(|post| post.id).collect();
    assert!(thread.posts.iter().map(|post| post.id).eq(ids), "seed {seed}");
    for post in &thread.posts {
        let versions = iter_posts(updates).filter(|other| other.id == post.id);
        let highest_priority = versions.clone().max_by_key(|other| other.provenance).unwrap();
        assert_eq!(post.provenance, highest_priority.provenance, "seed {seed}");
        match highest_priority.body.strip_suffix('…') {
            None => assert_eq!(post.body, highest_priority.body, "seed {seed}"),
            Some(start) => assert!(post.body.starts_with(start), "seed {seed}"),
        }
        let times = versions.clone().filter_map(|other| other.posted_at);
        assert_eq!(post.posted_at, times.max_by_key(|time| time.precision()), "seed {seed}");
        for version in versions.filter(|other| other.provenance.source == Source::Page) {
            let is_edit =
                |edit: &PostRevision| edit.post_id == post.id && edit.body == version.body;
            assert!(
                post.body == version.body || thread.revisions.iter().any(is_edit),
                "seed {seed}"
            );
        }
    }

    let thread_metadata = || updates.iter().map(|update| &update.thread.metadata);
    let titles = || thread_metadata().flat_map(|metadata| &metadata.titles);
    let latest = titles()
        .max_by_key(|title| {
            (title.provenance.source.min(Source::Feed), title.provenance.fetched_at)
        })
        .unwrap();
    let forms = titles().filter(|title| title.text.starts_with(&latest.text));
    let full_title = forms.max_by_key(|title| title.text.len()).unwrap();
    assert_eq!(thread.metadata.title(), full_title.text, "seed {seed}");
    let is_kept = |title: &Title| {
        thread.metadata.titles.iter().any(|stored_title| stored_title.text.starts_with(&title.text))
    };
    assert!(titles().all(is_kept), "seed {seed}");

    let days: BTreeSet<_> = thread_metadata().flat_map(|metadata| &metadata.top10).collect();
    assert!(thread.metadata.top10.iter().eq(days), "seed {seed}");
    let last_deleted_at =
        thread_metadata().filter_map(|metadata| Some(metadata.deleted?.latest)).max();
    let is_deleted =
        last_deleted_at > thread_metadata().filter_map(|metadata| metadata.last_seen_at).max();
    assert_eq!(thread.metadata.deleted.is_some(), is_deleted, "seed {seed}");
    let count = thread_metadata()
        .filter_map(|metadata| metadata.reply_count)
        .max_by_key(|count| count.fetched_at);
    if count.is_none_or(|count| !count.is_lower_bound) {
        assert_eq!(thread.metadata.reply_count, count, "seed {seed}");
    }
}

#[test]
fn reconciliation_is_order_independent() {
    for seed in get_seed_range() {
        let (simulator, updates) = generate_history(seed, false);
        let thread = reconcile_updates(&shuffle_updates(&updates, seed));
        assert_no_data_loss(&thread, &updates, seed);
        for post in &thread.posts {
            let expected = ((post.id - simulator.id) as u32, None);
            assert_eq!((post.floor, post.deleted_at), expected, "seed {seed}");
        }
    }
}

#[test]
fn live_post_is_never_marked_deleted() {
    for seed in get_seed_range() {
        let (simulator, updates) = generate_history(seed, true);
        for thread in
            [reconcile_updates(&updates), reconcile_updates(&shuffle_updates(&updates, seed))]
        {
            assert_no_data_loss(&thread, &updates, seed);
            for post in thread.posts.iter().filter(|post| post.deleted_at.is_some()) {
                assert!(simulator.posts.iter().all(|live| live.0 != post.id), "seed {seed}");
            }
        }
    }
}

#[test]
fn full_fetch_converges_to_forum_state() {
    for seed in get_seed_range() {
        let (mut simulator, updates) = generate_history(seed, true);
        let final_pages = simulator.observe_all_pages();
        let thread = reconcile_updates(shuffle_updates(&updates, seed).iter().chain(&final_pages));
        let live = thread.live_posts().map(|post| (post.floor, post.id, &post.body));
        let visible = (0..).zip(&simulator.posts).map(|(floor, post)| (floor, post.0, &post.2));
        assert!(live.eq(visible), "seed {seed}");
        assert_eq!(
            (thread.completeness(), thread.metadata.title()),
            (Completeness::Complete, &*simulator.title)
        );
    }
}

#[test]
fn reapplying_last_update_is_idempotent() {
    for seed in get_seed_range() {
        let (_, updates) = generate_history(seed, true);
        let last = &updates[updates.len() - 1..];
        assert_eq!(
            reconcile_updates(updates.iter().chain(last)),
            reconcile_updates(&updates),
            "seed {seed}"
        );
    }
}

#[test]
fn store_and_export_match_reconciliation() {
    let histories: Vec<_> = (0..150).map(|seed| generate_history(seed, seed % 2 == 0)).collect();
    let all: Vec<_> = histories.iter().flat_map(|(_, updates)| updates.clone()).collect();
    let (all, temp_store) = (shuffle_updates(&all, 1), TempStore::new());
    // The store discards a deletion message for an unknown thread.
    let first = || histories.iter().map(|(_, updates)| &updates[0]);
    temp_store.commit_updates(first().cloned());
    all.chunks(70).for_each(|batch| _ = temp_store.commit_updates(batch.to_vec()));

    let backup = temp_store.export_jsonl();
    let restored =
        [TempStore::from_jsonl(backup.clone()), TempStore::from_jsonl(shuffle_lines(&backup, 1))];
    for (simulator, _) in &histories {
        let thread_updates =
            first().chain(&all).filter(|update| update.thread.metadata.key.id == simulator.id);
        let expected = reconcile_updates(thread_updates);
        for temp_store in restored.iter().chain([&temp_store]) {
            assert_eq!(temp_store.load_thread(simulator.id), expected);
        }
    }
    assert_eq!(temp_store.import_jsonl(backup.clone()).changes, CommitStats::default());
    assert_eq!(restored[0].import_jsonl(shuffle_lines(&backup, 2)).changes, CommitStats::default());
    assert_eq!(restored[1].export_jsonl(), backup);
}
