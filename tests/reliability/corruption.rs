//! Corruption is reported and never propagated, and intact data can be salvaged.

use byr_mcp::index::SegmentEntry;
use byr_mcp::store::jsonl;

use super::*;

/// Creates two segments; the larger contains a superseded thread.
fn create_populated_sandbox() -> Sandbox {
    let sandbox = Sandbox::from_jsonl(&format!("{DEMO}{}", build_post_line(1, 0, "原文")));
    sandbox.import_jsonl(&build_post_line(1, 1, "回复"));
    sandbox.save_data_directory();
    sandbox
}

fn list_index_files(sandbox: &Sandbox) -> BTreeSet<PathBuf> {
    list_files_recursively(&sandbox.data_directory().join("index"))
}

fn find_largest_file(sandbox: &Sandbox, extension: &str) -> PathBuf {
    let files = list_index_files(sandbox).into_iter();
    let files = files.filter(|file| file.extension().is_some_and(|suffix| suffix == extension));
    files.max_by_key(|file| file.metadata().unwrap().len()).unwrap()
}

fn get_file_name(file: &Path) -> &str {
    file.file_name().unwrap().to_str().unwrap()
}

fn modify_file(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

fn flip_bit(file: &Path) {
    let offset = file.metadata().unwrap().len() as usize / 4;
    modify_file(file, |bytes| bytes[offset] ^= 0x10);
}

/// Keeps the post lines of an export. Thread records change with a sync or a lost first post.
fn filter_posts(lines: BTreeSet<String>) -> BTreeSet<String> {
    lines.into_iter().filter(|line| line.starts_with(r#"{"board""#)).collect()
}

fn run_salvage(sandbox: &Sandbox) -> (BTreeSet<String>, Vec<String>) {
    let mut bytes = Vec::new();
    let report =
        jsonl::salvage_jsonl(&sandbox.open_store(), &mut bytes, &CancellationToken::default())
            .unwrap();
    (normalize_export(str::from_utf8(&bytes).unwrap()), report.losses)
}

#[test]
fn rebuilds_or_names_missing_and_truncated_files() {
    let sandbox = create_populated_sandbox();
    let expected = normalize_export(&sandbox.export_jsonl());
    assert!(list_index_files(&sandbox).iter().any(|file| get_file_name(file).ends_with(".del")));
    for file in list_index_files(&sandbox) {
        for retained in [None, Some(0.0), Some(0.5)] {
            sandbox.restore_data_directory();
            match retained {
                Some(fraction) => modify_file(&file, |bytes| {
                    bytes.truncate((bytes.len() as f64 * fraction) as usize)
                }),
                None => fs::remove_file(&file).unwrap(),
            }
            if SegmentEntry::is_derived_file(&file) {
                sandbox.run_cli(&split_arguments("search 宿舍")).expect_success();
                assert_same_lines(&normalize_export(&sandbox.export_jsonl()), &expected);
                sandbox.run_cli(&["doctor"]).expect_success();
                continue;
            }
            let remaining_files = list_index_files(&sandbox);
            for line in ["search 宿舍", "export", "import lines.jsonl"] {
                let stderr = sandbox.run_cli(&split_arguments(line)).expect_failure();
                assert!(
                    stderr.contains(get_file_name(&file)) && stderr.contains("doctor"),
                    "{line}: {stderr}"
                );
            }
            assert_eq!(list_index_files(&sandbox), remaining_files);
            let (saved, losses) = run_salvage(&sandbox);
            assert!(saved == expected || get_file_name(&file).ends_with(".store"), "{file:?}");
            assert!(saved == expected || !losses.is_empty());
        }
    }
}

#[test]
fn detects_bit_flip_and_does_not_propagate_it() {
    let sandbox = create_populated_sandbox();
    sandbox.write_file("more.jsonl", get_small_corpus());
    for extension in ["store", "json"] {
        sandbox.restore_data_directory();
        let file = find_largest_file(&sandbox, extension);
        flip_bit(&file);
        assert!(sandbox.run_cli(&["export"]).expect_failure().contains(get_file_name(&file)));
        // Large enough to merge with every segment. The import may also fail.
        sandbox.run_cli(&["import", "more.jsonl"]);
        let doctor = sandbox.run_cli(&["doctor"]);
        assert!(
            doctor.stdout.contains(get_file_name(&file))
                && doctor.stdout.contains("export --salvage")
        );
        doctor.expect_failure();
    }
}

/// Flips a bit as a failing disk does, leaving the modification time unchanged.
fn corrupt_file_preserving_mtime(file: &Path) {
    let modified_at = file.metadata().unwrap().modified().unwrap();
    flip_bit(file);
    fs::File::options().write(true).open(file).unwrap().set_modified(modified_at).unwrap();
}

#[test]
fn repairs_bit_flip_in_any_derived_file() {
    let forum = MockForum::start();
    let sandbox = create_populated_sandbox().with_forum_session(&forum);
    let search =
        || sandbox.run_cli(&split_arguments("search 宿舍 --json")).expect_json()["hits"].take();
    let (expected_hits, expected_export) =
        (search(), filter_posts(normalize_export(&sandbox.export_jsonl())));
    let triggers: [&dyn Fn(&Path); 4] = [
        &|file| {
            flip_bit(file);
            search();
        },
        &|file| {
            corrupt_file_preserving_mtime(file);
            let _server = sandbox.start_server(&[]);
            wait_until(|| !file.exists());
        },
        &|file| {
            corrupt_file_preserving_mtime(file);
            // A link to no stored thread has no hit and no board to search, so nothing is requested.
            let command = "sync query https://bbs.byr.cn/article/Job/987654321";
            sandbox.run_cli(&split_arguments(command)).expect_success();
        },
        &|file| {
            corrupt_file_preserving_mtime(file);
            let report = sandbox.run_cli(&["doctor"]).stdout;
            assert!(report.contains(get_file_name(file)) && report.contains("reindex"), "{report}");
            sandbox.run_cli(&["reindex"]).expect_success();
        },
    ];
    for extension in ["term", "idx", "pos", "fast", "fieldnorm", "del"] {
        for trigger in triggers {
            sandbox.restore_data_directory();
            let file = find_largest_file(&sandbox, extension);
            trigger(&file);
            assert!(!file.exists(), "{file:?}");
            assert_eq!(search(), expected_hits, "{file:?}");
            assert!(
                expected_export.is_subset(&normalize_export(&sandbox.export_jsonl())),
                "{file:?}"
            );
        }
    }
}

#[test]
fn corrupt_record_length_is_error() {
    let sandbox = create_populated_sandbox();
    for file in
        list_index_files(&sandbox).iter().filter(|path| get_file_name(path).ends_with(".store"))
    {
        modify_file(file, |bytes| {
            let starts =
                memchr::memmem::find_iter(bytes, &byr_mcp::index::format::record::DOC_PREFIX);
            for start in Vec::from_iter(starts) {
                bytes[start + 6..][..6].copy_from_slice(&[0, 0, 0, 0, 0, 0xff]);
            }
        });
    }
    assert!(sandbox.run_cli(&split_arguments("search 原文")).expect_failure().contains("doctor"));
}

#[test]
fn salvage_recovers_only_intact_records() {
    let sandbox = create_populated_sandbox();
    let (expected, file) = (
        filter_posts(normalize_export(&sandbox.export_jsonl())),
        find_largest_file(&sandbox, "store"),
    );
    let (bytes, mut rng) = (fs::read(&file).unwrap(), fastrand::Rng::with_seed(1));
    let mut max_lost = 0;
    for round in 0..select_scale(150, 10_000) {
        let (mut corrupted, offset) = (bytes.clone(), rng.usize(..bytes.len()));
        let span = [1, 512, usize::MAX][round % 3].min(bytes.len() - offset);
        match round % 3 {
            0 => corrupted[offset] ^= 1 << rng.u8(..8),
            1 => corrupted[offset..offset + span].fill(0),
            _ => corrupted.truncate(offset),
        }
        fs::write(&file, corrupted).unwrap();
        let (saved, losses) = run_salvage(&sandbox);
        let saved = filter_posts(saved);
        let lost = expected.len() - saved.len();
        assert!(saved.is_subset(&expected) && (lost == 0 || !losses.is_empty()), "round {round}");
        assert!(lost <= 40 + expected.len() * span / bytes.len(), "round {round} lost {lost}");
        max_lost = max_lost.max(if span == 1 { lost } else { 0 });
    }
    eprintln!("a flipped bit cost a salvage at most {max_lost} of {} posts", expected.len());
}

#[test]
fn salvage_without_manifest_reports_lost_segment() {
    let sandbox = create_populated_sandbox();
    let records = find_largest_file(&sandbox, "store");
    [&records, &find_largest_file(&sandbox, "json")]
        .iter()
        .for_each(|file| fs::remove_file(file).unwrap());
    let output = sandbox.run_cli(&split_arguments("export --salvage saved.jsonl"));
    assert!(output.code == Some(1) && output.stdout.contains(get_file_name(&records)));
}

#[test]
fn recovery_preserves_tombstones() {
    let sandbox = create_populated_sandbox();
    sandbox.run_cli(&split_arguments("forget --board Talking --yes")).expect_success();
    let expected = normalize_export(&sandbox.export_jsonl());
    fs::remove_file(find_largest_file(&sandbox, "json")).unwrap();
    sandbox.run_cli(&split_arguments("export --salvage saved.jsonl")).expect_success();
    fs::rename(sandbox.data_directory(), sandbox.home().join("aside")).unwrap();
    sandbox.run_cli(&split_arguments("import saved.jsonl")).expect_success();
    sandbox.import_jsonl(DEMO);
    sandbox.run_cli(&["doctor"]).expect_success();
    assert_same_lines(&normalize_export(&sandbox.export_jsonl()), &expected);
}

#[test]
fn ignores_partial_sled_snapshot() {
    let forum = MockForum::start();
    let sandbox = Sandbox::new().with_forum_session(&forum);
    sandbox.run_cli(&split_arguments("sync full")).expect_success();
    let expected = sandbox.export_jsonl();
    fs::write(sandbox.data_directory().join("ledger/snap.00000000FFFFFFFF.generating"), "")
        .unwrap();
    sandbox.run_cli(&["doctor"]).expect_success();
    assert_eq!(sandbox.export_jsonl(), expected);
}

#[test]
fn sync_rebuilds_corrupt_checkpoint_db() {
    let forum = MockForum::start();
    let sandbox = Sandbox::new().with_forum_session(&forum);
    sandbox.run_cli(&split_arguments("sync full")).expect_success();
    sandbox.save_data_directory();
    let (expected, checkpoint_db) =
        (normalize_export(&sandbox.export_jsonl()), sandbox.data_directory().join("ledger"));
    let without_checkpoints = |mut lines: BTreeSet<String>| {
        lines.retain(|line| !line.starts_with(r#"{"kind":"checkpoint""#));
        lines
    };
    let (posts, mut rng) = (without_checkpoints(expected.clone()), fastrand::Rng::with_seed(2));
    for round in 0..select_scale(10, 300) {
        sandbox.restore_data_directory();
        let file = rng.choice(list_files_recursively(&checkpoint_db)).unwrap();
        // sled's log is mostly padding.
        let used = fs::read(&file).unwrap().iter().rposition(|&byte| byte > 4).unwrap_or(0);
        let offset = rng.usize(..=used.min(4000));
        match round % 5 {
            0 => fs::remove_dir_all(&checkpoint_db).unwrap(),
            1 => fs::remove_file(file).unwrap(),
            2 => modify_file(&file, |bytes| bytes.truncate(offset)),
            3 => modify_file(&file, |bytes| {
                bytes.iter_mut().skip(offset).take(1).for_each(|byte| *byte ^= 0x40)
            }),
            _ => modify_file(&file, |bytes| {
                bytes.iter_mut().skip(offset).for_each(|byte| *byte = rng.u8(..))
            }),
        }
        let sync = sandbox.run_cli(&split_arguments("sync full"));
        assert!(sync.code == Some(0) && !sync.stderr.contains("panicked"), "{round}: {sync:?}");
        let actual = normalize_export(&sandbox.export_jsonl());
        if actual != expected {
            // Some corruption is detected only after it has lost a write.
            assert_same_lines(&without_checkpoints(actual), &posts);
            sandbox.run_cli(&split_arguments("sync full")).expect_success();
            assert_same_lines(&normalize_export(&sandbox.export_jsonl()), &expected);
        }
    }
}

#[test]
fn rebuilds_checkpoint_db_after_lost_writes() {
    let sandbox = Sandbox::new();
    let increment_counter = || {
        let store = sandbox.open_store();
        let mut transaction = store.begin_transaction(&CancellationToken::default()).unwrap();
        let count =
            transaction.checkpoints_mut().unwrap().entry("count".into()).or_insert(json!(0));
        let next = count.as_u64().unwrap() + 1;
        *count = json!(next);
        transaction.commit().unwrap();
        next
    };
    assert_eq!([increment_counter(), increment_counter()], [1, 2]);
    // The checksum of the log's first segment.
    modify_file(&sandbox.data_directory().join("ledger/db"), |bytes| bytes[3] ^= 0x40);
    assert_eq!([increment_counter(), increment_counter(), increment_counter()], [1, 2, 3]);
}
