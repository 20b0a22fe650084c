//! `forget`.

use std::path::Path;

use byr_mcp::model::{DeletionMark, Thread, ThreadRef, Timestamp};

use super::fixture::SyncFixture;

const THREAD_URL: &str = "https://bbs.byr.cn/article/ML_DM/7";

fn directory_contains_text(directory: &Path, text: &str) -> bool {
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).any(|path| {
        if path.is_dir() {
            return directory_contains_text(&path, text);
        }
        let bytes = std::fs::read(path).unwrap();
        [text.as_bytes(), &utf16]
            .iter()
            .any(|encoded| memchr::memmem::find(&bytes, encoded).is_some())
    })
}

#[test]
fn purges_thread_and_skips_it_until_undo() {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    fixture.forum.edit_thread("ML_DM", 7, |thread| thread.posts[0].body = "请忘掉这句话".into());
    fixture.run_for_report("sync full");
    assert!(
        fixture.run_command(&format!("forget {THREAD_URL}")).expect_failure().contains("--yes")
    );
    assert!(directory_contains_text(&fixture.sandbox.data_directory(), "请忘掉这句话"));
    assert_eq!(fixture.run_for_report(&format!("forget {THREAD_URL} --yes"))["posts"], 1);

    fixture.forum.add_reply("ML_DM", 7, "新回复");
    for sync in ["sync public", "sync recent", "sync full", "sync query 旧帖7"] {
        assert_eq!(fixture.collect_requests(sync, "/article/ML_DM/7?"), [""; 0]);
    }
    assert!(!directory_contains_text(&fixture.sandbox.data_directory(), "请忘掉这句话"));

    assert_eq!(fixture.run_for_report(&format!("forget {THREAD_URL} --undo"))["undone"], 1);
    assert!(!directory_contains_text(&fixture.sandbox.data_directory(), "请忘掉这句话"));
    fixture.modify_store(|transaction| transaction.checkpoints_mut().unwrap().clear());
    fixture.run_for_report("sync recent");
    fixture.assert_synced();
    assert!(fixture.load_board_coverage("ML_DM").unforgotten.is_empty());
}

#[test]
fn purges_board_coverage_and_recrawls_after_undo() {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    fixture.run_for_report("sync full");
    assert_eq!(fixture.run_for_report("forget --board ml_dm --yes")["threads"], 100);
    for sync in ["sync public", "sync recent", "sync full"] {
        assert!(!fixture.collect_requests(sync, "/").iter().any(|target| target.contains("ML_DM")));
    }
    let board = fixture.load_board_coverage("ML_DM");
    assert_eq!((board.catalogued_at, board.checked_at), (None, None));
    assert!(
        !directory_contains_text(&fixture.sandbox.data_directory(), "旧帖内容")
            && !directory_contains_text(&fixture.sandbox.data_directory(), "显存不够")
    );
    assert!(fixture.run_command("sync full --board ML_DM").expect_failure().contains("--undo"));
    assert!(
        fixture
            .run_command(&format!("forget {THREAD_URL} --undo"))
            .expect_failure()
            .contains("--board ML_DM")
    );

    fixture.run_for_report("forget --board ML_DM --undo");
    fixture.run_for_report("sync full");
    fixture.assert_synced();
}

#[test]
fn deleted_flag_requires_confirmation_on_two_days() {
    let fixture = SyncFixture::new_logged_in();
    let yesterday = Timestamp::from_millis(Timestamp::now().millis() - 86_400_000);
    let line = r#"{"board":"Job","thread_id":5,"post_id":5,"floor":0,"title":"昨天没了","author":"u","posted_at":"2020-01-01","body":"正文"}"#;
    std::fs::write(fixture.sandbox.home().join("old.jsonl"), line).unwrap();
    fixture.run_for_report("import old.jsonl");
    fixture.modify_store(|transaction| {
        let mut deleted_thread = Thread::new(ThreadRef { board: "Job".parse().unwrap(), id: 5 });
        deleted_thread.metadata.deleted =
            Some(DeletionMark { first: yesterday, latest: yesterday });
        transaction.add_updates([deleted_thread.into()]);
    });
    assert_eq!(fixture.run_for_report("forget --deleted --yes")["threads"], 0);

    fixture.run_for_report("sync full");
    fixture.forum.delete_thread("Friends", 100);
    fixture.run_for_report("sync query 周末爬山");
    let report = fixture.run_for_report("forget --deleted --yes");
    assert_eq!((&report["threads"], &report["unconfirmed_threads"]), (&1.into(), &1.into()));
    assert!(!directory_contains_text(&fixture.sandbox.data_directory(), "昨天没了"));
    assert_eq!(fixture.run_for_report("search 周末爬山")["hits"][0]["deleted"], true);
}

#[test]
fn a_restored_tombstone_stops_syncs_in_a_used_directory() {
    let fixture = SyncFixture::new_guest();
    fixture.run_for_report("sync public");
    assert!(directory_contains_text(&fixture.sandbox.data_directory(), "显存不够"));
    fixture.run_for_report("forget --board ML_DM --yes");
    fixture.run_for_report("export backup.jsonl");
    std::fs::remove_dir_all(fixture.sandbox.data_directory()).unwrap();
    fixture.run_for_report("read Job 200");
    fixture.run_for_report("import backup.jsonl");
    fixture.run_for_report("sync public");
    assert!(!directory_contains_text(&fixture.sandbox.data_directory(), "显存不够"));
}

#[test]
fn repeated_export_succeeds_while_the_forum_changes() {
    let mut fixture = SyncFixture::new_guest();
    fixture.run_for_report("sync public");
    fixture.run_for_report("export backup.jsonl.gz");
    fixture = fixture.log_in();
    fixture.run_for_report("sync full");
    fixture.run_for_report("export backup.jsonl.gz");
    fixture.forum.edit_thread("Job", 100, |thread| {
        (thread.title, thread.posts[0].body) = ("改名".into(), "改写".into());
        thread.posts.remove(3);
    });
    fixture.forum.delete_thread("Friends", 100);
    for command_line in ["sync recent", "sync query 周末爬山", "sync public"] {
        fixture.run_for_report(command_line);
        fixture.run_for_report("export backup.jsonl.gz");
    }
    assert_eq!(fixture.run_for_report("import backup.jsonl.gz")["updated_threads"], 0);
}

#[test]
fn requires_exactly_one_target() {
    let fixture = SyncFixture::new_guest();
    for line in
        ["forget --yes", "forget --deleted --board Job", &format!("forget {THREAD_URL} --deleted")]
    {
        assert!(fixture.run_command(line).expect_failure().contains("give one of"));
    }
    assert!(
        fixture
            .run_command("forget https://example.com/1 --yes")
            .expect_failure()
            .contains("not on the BYR")
    );
    assert!(!fixture.sandbox.data_directory().exists());
}
