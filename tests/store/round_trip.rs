//! Export and import are lossless, and only an empty store restores sync state.

use byr_mcp::model::Timestamp;

use super::format::ALL_RECORD_KINDS;
use super::thread_simulator::ThreadSimulator;
use super::*;

const DEMO: &str = include_str!("../../fixtures/demo.jsonl");

#[test]
fn backup_round_trips_shuffled_and_gzipped() {
    let backup = TempStore::from_jsonl(format!("{DEMO}{ALL_RECORD_KINDS}")).export_jsonl();
    assert_eq!(backup.lines().count(), DEMO.lines().count() + ALL_RECORD_KINDS.lines().count());
    for file in
        [backup.clone().into_bytes(), shuffle_lines(&backup, 1).into(), compress_gzip(&backup)]
    {
        let temp_store = TempStore::from_jsonl(file);
        assert_eq!(temp_store.export_jsonl(), backup);
        let opstamp = temp_store.store.load_snapshot().unwrap().opstamp;
        assert_eq!(temp_store.import_jsonl(backup.clone()).changes, CommitStats::default());
        assert_eq!(temp_store.store.load_snapshot().unwrap().opstamp, opstamp);
    }
}

#[test]
fn multi_batch_import_is_order_independent() {
    // Post revisions fill batches without indexing cost.
    let long = "x".repeat(300_000);
    let file = join_lines((1..=60).flat_map(|thread| {
        let edit = |post: u64| {
            let provenance = json!({"source": "import", "at": null});
            let id = thread * 100;
            json!({"kind": "edit", "board": "Job", "thread_id": id, "post_id": id + post, "seen": provenance, "body": "LONG"})
        };
        let both = |floor| [build_post(thread * 100, floor, "标题", "正文"), edit(floor)];
        Vec::from_iter((0..4).flat_map(both))
    }));
    let temp_store = TempStore::from_jsonl(shuffle_lines(&file, 1).replace("LONG", &long));
    let expected = TempStore::from_jsonl(file);
    for id in (1..=60).map(|thread| thread * 100) {
        let mut thread = expected.load_thread(id);
        thread.revisions.iter_mut().for_each(|edit| edit.body.clone_from(&long));
        assert!(temp_store.load_thread(id) == thread, "{id}");
    }
}

#[test]
fn long_thread_tolerates_reordering_and_duplicates() {
    let file =
        join_lines((0..1000).map(|floor| build_post(1, floor, "标题", &format!("第{floor}楼"))));
    let edited = join_lines([build_post(1, 500, "标题", "改过")]);
    let expected = TempStore::from_jsonl(format!("{file}{edited}")).load_thread(1);
    assert_eq!((expected.posts.len(), &*expected.posts[500].body), (1000, "改过"));
    assert_eq!(
        TempStore::from_jsonl(shuffle_lines(&file.repeat(2), 1) + &edited).load_thread(1),
        expected
    );
}

#[test]
fn a_used_directory_adopts_no_sync_state_and_no_mark_or_tombstone_of_a_stored_thread() {
    let mut deleted_on_forum = build_post(400, 0, "周末爬香山", "正文");
    deleted_on_forum["board"] = "Talking".into();
    let temp_store = TempStore::from_jsonl(join_lines([
        build_post(900, 0, "别处忘了的", "正文"),
        deleted_on_forum,
    ]));
    let imported = temp_store.import_jsonl(ALL_RECORD_KINDS);
    assert_eq!(imported.records_not_adopted, 4);
    assert!(imported.pending_tombstones.into_keys().eq([(&build_thread_ref(900)).into()]));
    let backup = temp_store.export_jsonl();
    for excluded in [r#""checkpoint""#, r#""deleted":"#, "catalogued_at"] {
        assert!(ALL_RECORD_KINDS.contains(excluded) && !backup.contains(excluded), "{excluded}");
    }
    assert_eq!(temp_store.load_thread(900).posts.len(), 1);
}

#[test]
fn a_used_directory_adopts_the_deletion_mark_of_a_new_thread() {
    let directory = TempStore::from_jsonl(join_lines([build_post(1, 0, "标题", "正文")]));
    directory.import_jsonl(ALL_RECORD_KINDS);
    assert!(directory.export_jsonl().contains(r#""deleted":"#));
}

#[test]
fn import_never_marks_board_public() {
    let coverage = json!({"feed_answered_at": Timestamp::now()});
    let temp_store = TempStore::from_jsonl(join_lines([
        json!({"kind": "board", "board": "Job", "coverage": coverage}),
    ]));
    assert!(
        !temp_store.store.load_snapshot().unwrap().coverage.is_public(&build_thread_ref(1).board)
    );
}

#[test]
fn complete_file_finishes_partial_restore() {
    let complete = format!("{ALL_RECORD_KINDS}{DEMO}");
    let gzip = compress_gzip(&complete);
    for faulty in [gzip[..gzip.len() / 2].to_vec(), complete.replacen("floor", "flor", 1).into()] {
        let temp_store = TempStore::new();
        assert!(temp_store.import_jsonl(faulty).changes.new_posts > 0);
        assert!(!temp_store.export_jsonl().contains("checkpoint"));
        temp_store.import_jsonl(complete.clone());
        assert_eq!(
            temp_store.export_jsonl(),
            TempStore::from_jsonl(complete.clone()).export_jsonl()
        );
    }
}

#[test]
fn partial_restore_ends_at_first_write() {
    let (temp_store, gzip) = (TempStore::new(), compress_gzip(DEMO));
    assert!(temp_store.import_jsonl(&gzip[..gzip.len() / 2]).stop_reason.is_some());
    temp_store.commit_updates([ThreadSimulator::new(900, 1).observe_page(1)]);
    temp_store.import_jsonl(ALL_RECORD_KINDS);
    assert_eq!(temp_store.load_thread(900).posts.len(), 1);
}

#[test]
fn empty_export_does_not_overwrite_backup() {
    let sandbox = crate::support::Sandbox::new();
    let backup = sandbox.home().join("backup.jsonl");
    std::fs::write(&backup, DEMO).unwrap();
    assert!(
        sandbox.run_cli(&["export", "backup.jsonl"]).expect_failure().contains("left as it was")
    );
    assert_eq!(std::fs::read_to_string(backup).unwrap(), DEMO);
}
