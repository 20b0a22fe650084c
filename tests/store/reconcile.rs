//! Example-based tests of reconciliation.

use byr_mcp::model::*;

use super::thread_simulator::{HOUR_MILLIS, ThreadSimulator, reconcile_updates};
use super::*;

fn collect_deleted_ids(thread: &Thread) -> Vec<u64> {
    thread.posts.iter().filter(|post| post.deleted_at.is_some()).map(|post| post.id).collect()
}

fn has_contiguous_floors(thread: &Thread) -> bool {
    thread.live_posts().zip(0..).all(|(post, floor)| post.floor == floor)
}

#[test]
fn edit_replaces_text_and_keeps_revision() {
    let mut simulator = ThreadSimulator::new(100, 1);
    let before = simulator.observe_page(1);
    simulator.posts[0].2 = "已出".into();
    let after = simulator.observe_page(1);
    for thread in [reconcile_updates([&before, &after]), reconcile_updates([&after, &before])] {
        assert_eq!([&thread.posts[0].body, &thread.revisions[0].body], ["已出", "第100帖的原文。"]);
    }
}

#[test]
fn lower_priority_update_does_not_overwrite_post_or_title() {
    let mut simulator = ThreadSimulator::new(100, 1);
    simulator.title = "长".repeat(40);
    let page = simulator.observe_page(1);
    let lower_priority = [
        simulator.observe_preview(),
        simulator.observe_list_row(),
        simulator.observe_archive_entry(),
        simulator.observe_import(),
    ];
    let thread = reconcile_updates([&page].into_iter().chain(&lower_priority));
    assert_eq!((&thread.posts, thread.metadata.title()), (&page.thread.posts, &*simulator.title));
    assert_eq!(thread.metadata.posted_at, Some(simulator.posts[0].1));
}

#[test]
fn feed_item_preserves_attachments() {
    let mut simulator = ThreadSimulator::new(100, 1);
    let mut imported = simulator.observe_import();
    imported.thread.posts[0].attachments = vec!["https://bbs.byr.cn/att/Job/100/1".into()];
    assert_eq!(
        reconcile_updates([&imported, &simulator.observe_preview()]).posts[0].attachments.len(),
        1
    );
}

#[test]
fn deletion_keeps_text_and_renumbers_floors() {
    let mut simulator = ThreadSimulator::new(100, 25);
    let before = simulator.observe_all_pages();
    simulator.posts.remove(3);
    let thread = reconcile_updates(before.iter().chain([&simulator.observe_page(1)]));
    assert_eq!(
        (collect_deleted_ids(&thread), &*thread.posts[3].body),
        (vec![103], "第103帖的原文。")
    );
    assert!(has_contiguous_floors(&thread) && thread.completeness() == Completeness::Complete);
}

#[test]
fn does_not_renumber_floors_twice() {
    let mut simulator = ThreadSimulator::new(100, 25);
    let before = simulator.observe_all_pages();
    simulator.posts.remove(3);
    let backwards =
        [simulator.observe_page(3), simulator.observe_page(2), simulator.observe_page(1)];
    assert!(has_contiguous_floors(&reconcile_updates(before.iter().chain(&backwards))));
}

#[test]
fn detects_deletion_at_page_boundary() {
    let mut simulator = ThreadSimulator::new(100, 25);
    let before = simulator.observe_all_pages();
    simulator.posts.remove(10);
    assert_eq!(
        collect_deleted_ids(&reconcile_updates(
            before.iter().chain(&simulator.observe_all_pages())
        )),
        [110]
    );
}

#[test]
fn shifted_post_is_not_marked_deleted() {
    let mut simulator = ThreadSimulator::new(100, 25);
    let mut updates = simulator.observe_all_pages();
    updates.push(simulator.observe_page(1));
    simulator.posts.remove(3);
    updates.extend([simulator.observe_page(2), simulator.observe_page(3)]);
    let thread = reconcile_updates(&updates);
    assert_eq!(
        (collect_deleted_ids(&thread), thread.completeness()),
        (vec![], Completeness::Partial)
    );
}

#[test]
fn partial_page_deletes_nothing() {
    let mut simulator = ThreadSimulator::new(100, 8);
    let (complete, mut partial) = (simulator.observe_page(1), simulator.observe_page(1));
    partial.thread.posts.truncate(4);
    partial.page = None;
    assert_eq!(reconcile_updates([&complete, &partial]).live_posts().count(), 8);
}

#[test]
fn stays_complete_after_last_reply_is_deleted() {
    let mut simulator = ThreadSimulator::new(100, 3);
    let before = [simulator.observe_page(1), simulator.observe_list_row()];
    simulator.posts.pop();
    let after =
        [simulator.observe_list_row(), simulator.observe_page(1), simulator.observe_list_row()];
    assert_eq!(
        reconcile_updates(before.iter().chain(&after)).completeness(),
        Completeness::Complete
    );
}

#[test]
fn deletion_is_confirmed_next_day_and_cleared_by_update() {
    let mut simulator = ThreadSimulator::new(100, 1);
    let mut updates = vec![
        simulator.observe_page(1),
        simulator.observe_deletion_message(),
        simulator.observe_deletion_message(),
    ];
    assert!(!reconcile_updates(&updates).metadata.deleted.unwrap().is_confirmed());
    simulator.advance_clock(24 * HOUR_MILLIS);
    updates.extend([
        simulator.observe_deletion_message(),
        simulator.observe_archive_entry(),
        simulator.observe_import(),
    ]);
    assert!(reconcile_updates(&updates).metadata.deleted.unwrap().is_confirmed());
    updates.push(simulator.observe_list_row());
    assert_eq!(reconcile_updates(&updates).metadata.deleted, None);
}

#[test]
fn first_post_determines_title_in_any_order() {
    let titles = ["新标题", "Re: 旧标题", "新标题", "Re: 新标题", "自己起的"];
    let file =
        join_lines((0..).zip(titles).map(|(floor, title)| build_post(100, floor, title, "正文")));
    for seed in 0..12 {
        let thread = TempStore::from_jsonl(shuffle_lines(&file, seed)).load_thread(100);
        assert_eq!(
            (thread.metadata.title(), thread.metadata.titles.len()),
            ("新标题", 3),
            "{seed}"
        );
    }
}

#[test]
fn older_import_does_not_overwrite_newer() {
    let [older, later] = [("旧", "原文"), ("新", "改过")]
        .map(|version| join_lines([build_post(1, 0, version.0, version.1)]));
    let temp_store = TempStore::from_jsonl(older.clone());
    assert_eq!(temp_store.import_jsonl(later).changes.updated_threads, 1);
    assert_eq!(temp_store.import_jsonl(older).changes, CommitStats::default());
    let (thread, backup) = (temp_store.load_thread(1), temp_store.export_jsonl());
    assert_eq!([thread.metadata.title(), &thread.posts[0].body], ["新", "改过"]);
    for seed in 0..8 {
        assert_eq!(TempStore::from_jsonl(shuffle_lines(&backup, seed)).load_thread(1), thread);
    }
}
