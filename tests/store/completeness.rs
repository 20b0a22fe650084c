//! When a thread counts as complete, and which posts count as outdated.

use byr_mcp::model::apply_update;
use byr_mcp::model::*;

use super::format::ALL_RECORD_KINDS;
use super::thread_simulator::{HOUR_MILLIS, ThreadSimulator, reconcile_updates};
use super::*;

fn replace_last_reply(forum: &mut ThreadSimulator) {
    forum.advance_clock(HOUR_MILLIS);
    forum.posts.pop();
    forum.add_reply();
}

#[test]
fn a_row_that_cannot_be_ordered_against_the_last_fetch_makes_a_thread_partial_once() {
    for is_changed in [true, false] {
        let mut forum = ThreadSimulator::new(100, 3);
        let mut observations =
            vec![forum.render_list_row(), forum.observe_page(1), forum.render_list_row()];
        assert_eq!(reconcile_updates(&observations).completeness(), Completeness::Complete);
        if is_changed {
            replace_last_reply(&mut forum);
        }
        forum.advance_clock(24 * HOUR_MILLIS);
        observations.push(forum.render_list_row());
        assert_eq!(reconcile_updates(&observations).completeness(), Completeness::Partial);
        observations.push(forum.observe_page(1));
        forum.advance_clock(24 * HOUR_MILLIS);
        observations.push(forum.render_list_row());
        assert_eq!(reconcile_updates(&observations).completeness(), Completeness::Complete);
    }
}

#[test]
fn a_guests_fetch_covers_only_the_replies_before_it() {
    let mut forum = ThreadSimulator::new(100, 3);
    forum.advance_clock(HOUR_MILLIS);
    let mut observations = vec![forum.observe_mobile_page(1), forum.render_list_row()];
    assert_eq!(reconcile_updates(&observations).completeness(), Completeness::Complete);
    replace_last_reply(&mut forum);
    observations.push(forum.render_list_row());
    assert_eq!(reconcile_updates(&observations).completeness(), Completeness::Partial);
}

#[test]
fn fetching_the_first_page_does_not_account_for_a_new_last_reply() {
    for is_format_1 in [false, true] {
        let mut forum = ThreadSimulator::new(100, 25);
        let mut observations = forum.observe_all_pages();
        replace_last_reply(&mut forum);
        let mut row = forum.render_list_row();
        row.thread.metadata.list_entry.take_if(|_| is_format_1);
        observations.extend([row, forum.observe_page(1)]);
        assert_eq!(reconcile_updates(&observations).completeness(), Completeness::Partial);
        observations.push(forum.observe_page(3));
        assert_eq!(reconcile_updates(&observations).completeness(), Completeness::Complete);
    }
}

#[test]
fn a_post_that_moves_onto_a_fetched_page_is_a_gap_that_an_export_keeps() {
    let mut forum = ThreadSimulator::new(100, 15);
    let first_page = forum.observe_page(1);
    forum.advance_clock(HOUR_MILLIS);
    forum.posts.remove(3);
    let index = TempStore::new();
    index.commit_updates([first_page, forum.observe_page(2)]);
    let restored = TempStore::from_jsonl(index.export_jsonl());
    assert_eq!(restored.load_thread(100).live_posts().count(), forum.posts.len());
    assert_eq!(restored.load_thread(100).completeness(), Completeness::Partial);
    restored.commit_updates([forum.observe_page(1)]);
    assert_eq!(restored.load_thread(100).completeness(), Completeness::Complete);
}

#[test]
fn a_complete_thread_has_every_post_that_existed_at_its_last_listing() {
    let mut complete_count = 0;
    for seed in 0..if is_long_run() { 200_000 } else { 3000 } {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut forum = ThreadSimulator::new(100, random.usize(1..35));
        let mut thread = Thread::new(build_thread_ref(100));
        for step in 0..40 {
            forum.advance_clock(random.i64(HOUR_MILLIS..9 * HOUR_MILLIS));
            let (floor, page) =
                (random.usize(..forum.posts.len()), random.usize(1..=forum.page_count()));
            match random.u8(..10) {
                0..2 => forum.add_reply(),
                2..4 if floor > 0 => _ = forum.posts.remove(floor),
                2..6 => apply_update(&mut thread, forum.observe_page(page)),
                6 => apply_update(&mut thread, forum.observe_mobile_page(page)),
                7 => forum
                    .observe_all_pages()
                    .into_iter()
                    .for_each(|page| apply_update(&mut thread, page)),
                _ => {
                    apply_update(&mut thread, forum.render_list_row());
                    if thread.completeness() == Completeness::Complete {
                        complete_count += 1;
                        let is_stored = |id| thread.live_posts().any(|post| post.id == id);
                        let has_all = forum.posts.iter().all(|post| is_stored(post.0));
                        assert!(has_all, "seed {seed}, step {step}");
                    }
                }
            }
        }
    }
    assert!(complete_count > 1000, "{complete_count}");
}

#[test]
fn imported_posts_are_complete_only_with_the_forums_count_and_every_floor() {
    let build_file =
        |floors: &[u64]| join_lines(floors.iter().map(|&it| build_post(1, it, "标题", "正文")));
    let count = json!({"replies": 2, "at_least": false, "at": "2024-04-01T00:00:00+08:00"});
    let head =
        json!({"kind": "thread", "board": "Job", "thread_id": 1, "titles": [], "count": count});
    for (file, expected) in [
        (build_file(&[0]), (Completeness::Partial, None)),
        (build_file(&[0, 1, 2]), (Completeness::Partial, Some(2))),
        (build_file(&[0, 1, 3]) + &join_lines([&head]), (Completeness::Partial, Some(2))),
        (build_file(&[0, 1, 2]) + &join_lines([&head]), (Completeness::Complete, Some(2))),
    ] {
        let thread = TempStore::from_jsonl(TempStore::from_jsonl(file.clone()).export_jsonl())
            .load_thread(1);
        assert_eq!((thread.completeness(), thread.reply_count()), expected, "{file}");
    }
}

#[test]
fn an_export_of_format_1_restores_completeness_and_its_crawled_posts_are_outdated() {
    let index = TempStore::from_jsonl(ALL_RECORD_KINDS);
    assert_eq!(index.load_thread(100).completeness(), Completeness::Complete);
    let outdated = Vec::from_iter(index.load_thread(100).posts.iter().map(Post::is_outdated));
    assert_eq!(outdated, [true, false, true], "the second post was imported");
}

#[test]
fn deletion_between_listing_and_fetch_does_not_set_post_limit() {
    let mut forum = ThreadSimulator::new(100, 21);
    let mut observations = vec![forum.render_list_row()];
    forum.posts.remove(5);
    observations.extend(forum.observe_all_pages());
    assert_eq!(reconcile_updates(&observations).completeness(), Completeness::Complete);
}

#[test]
fn any_post_limit_is_detected_by_the_second_listing() {
    let mut forum = ThreadSimulator::new(100, 40);
    let mut observations = vec![forum.render_list_row()];
    let unserved = forum.posts.split_off(25);
    observations.extend(forum.observe_all_pages());
    forum.posts.extend(unserved);
    observations.push(forum.render_list_row());
    let thread = reconcile_updates(&observations);
    assert_eq!((thread.completeness(), thread.reply_count()), (Completeness::Partial, Some(39)));
    assert!(!thread.has_unfetched_posts());
}

#[test]
fn a_format_1_thread_that_ends_at_the_default_post_limit_is_partial() {
    let mut forum = ThreadSimulator::new(100, 5120);
    let mut thread = forum.observe_import().thread;
    thread.metadata = forum.observe_page(512).thread.metadata;
    assert_eq!((thread.completeness(), thread.reply_count()), (Completeness::Partial, None));
    assert!(!thread.has_unfetched_posts());
}

#[test]
fn only_a_real_edit_keeps_the_previous_cleaners_text_in_the_history() {
    for (old_text, expected_edit_count) in [("出台灯", 0), ("出书架", 1)] {
        let mut forum = ThreadSimulator::new(100, 1);
        let mut old = forum.observe_page(1);
        (old.thread.posts[0].body, old.thread.posts[0].cleaner_version) = (old_text.into(), 0);
        forum.posts[0].2 = "出台灯\n--\n已送人".into();
        let new = forum.observe_page(1);
        for thread in [reconcile_updates([&old, &new]), reconcile_updates([&new, &old])] {
            assert_eq!(thread.posts, new.thread.posts);
            assert_eq!(thread.revisions.len(), expected_edit_count);
        }
    }
}
