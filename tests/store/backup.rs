//! Backups and tombstones in any order of export, import and `forget`, through the real binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use byr_mcp::model::{Post, Provenance, Source};
use byr_mcp::store::WriteBatch;

use super::*;
use crate::support::{ProcessOutput, Sandbox};

const HISTORY: &str = "search-history.txt";
const VOCABULARY: &str = "vocabulary.txt";

/// A sandbox with helpers for its data directory and for files in its home directory.
struct Fixture(Sandbox);

impl Fixture {
    fn new(posts: impl IntoIterator<Item = Value>) -> Fixture {
        let fixture = Fixture(Sandbox::new());
        fixture.import_posts(posts);
        fixture
    }

    fn run(&self, command_line: &str) -> ProcessOutput {
        self.0.run_cli(&Vec::from_iter(command_line.split(' ')))
    }

    fn import_posts(&self, posts: impl IntoIterator<Item = Value>) {
        self.write_file("input.jsonl", join_lines(posts));
        self.run("import input.jsonl").expect_success();
    }

    fn forget_thread(&self, id: u64) -> String {
        self.run(&format!("forget /article/Job/{id} --yes")).expect_success()
    }

    fn export_text(&self) -> String {
        self.run("export").expect_success()
    }

    fn delete_data_directory(&self) {
        fs::remove_dir_all(self.0.data_directory()).unwrap();
    }

    fn read_file(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.home().join(name)).unwrap()
    }

    fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.home().join(name), content).unwrap();
    }

    fn read_user_file(&self, name: &str) -> String {
        fs::read_to_string(self.0.data_directory().join(name)).unwrap()
    }

    fn write_user_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.data_directory().join(name), content).unwrap();
    }
}

fn build_post_json(board: &str, thread_id: u64, floor: u64, body: &str) -> Value {
    let mut line = build_post(thread_id, floor, "标题", body);
    line["board"] = board.into();
    line
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in {text:?}");
}

#[test]
fn export_refuses_to_discard_data_that_only_the_backup_has() {
    let first_post = build_post_json("Job", 10, 0, "出售台灯，九成新");
    let title_only = json!({
        "kind": "thread", "board": "Job", "thread_id": 30,
        "titles": [{"text": "只有标题", "seen": {"source": "archive", "at": null}}],
    });
    for (extra_line, expected) in [
        (build_post_json("Job", 20, 0, "另一帖"), "1 post"),
        (build_post_json("Job", 10, 1, "回复"), "1 post"),
        (build_post_json("Job", 10, 0, "已售出"), "1 post version"),
        (title_only, "1 thread title"),
        (json!({"kind": "forgotten", "board": "Friends"}), "1 tombstone"),
    ] {
        let fixture = Fixture::new([first_post.clone(), extra_line]);
        fixture.run("export backup.jsonl.gz").expect_success();
        let (backup, expected_export) =
            (fixture.read_file("backup.jsonl.gz"), fixture.export_text());
        fixture.delete_data_directory();
        fixture.import_posts([first_post.clone()]);
        for command_line in ["export backup.jsonl.gz", "export --salvage backup.jsonl.gz"] {
            assert_contains(&fixture.run(command_line).expect_failure(), &format!("({expected})"));
            assert_eq!(fixture.read_file("backup.jsonl.gz"), backup);
        }
        fixture.run("import backup.jsonl.gz").expect_success();
        fixture.run("export backup.jsonl.gz").expect_success();
        assert_eq!(fixture.export_text(), expected_export);
    }
}

#[test]
fn export_replaces_unparsable_posts_only_with_force() {
    let fixture = Fixture::new([build_post_json("Job", 10, 0, "正文")]);
    for content in [
        join_lines([build_post_json("bad board", 20, 0, "正文")]),
        format!("[{}]", build_post_json("Job", 20, 0, "数组")),
    ] {
        fixture.write_file("backup.jsonl", &content);
        assert_contains(&fixture.run("export backup.jsonl").expect_failure(), "--force");
        assert_eq!(fixture.read_file("backup.jsonl"), content.as_bytes());
        fixture.run("export backup.jsonl --force").expect_success();
        assert_eq!(fixture.read_file("backup.jsonl"), fixture.export_text().as_bytes());
    }
}

#[test]
fn repeated_export_succeeds_after_routine_changes() {
    let fixture = Fixture::new([
        build_post_json("Job", 10, 0, "初稿…"),
        build_post_json("Job", 20, 0, "秘密"),
    ]);
    let assert_export_succeeds = || {
        fixture.run("export backup.jsonl").expect_success();
        assert_eq!(fixture.read_file("backup.jsonl"), fixture.export_text().as_bytes());
    };
    fixture.write_user_file(HISTORY, "初稿\n");
    assert_export_succeeds();
    fs::remove_file(fixture.0.data_directory().join(HISTORY)).unwrap();
    for body in ["初稿的全文", "改写"] {
        fixture.import_posts([build_post_json("Job", 10, 0, body)]);
        assert_export_succeeds();
    }
    for arguments in ["/article/Job/20 --yes", "/article/Job/20 --undo", "--board Job --yes"] {
        fixture.run(&format!("forget {arguments}")).expect_success();
        assert_export_succeeds();
    }
    assert_eq!(fixture.export_text().lines().count(), 2);
}

#[test]
fn export_replaces_a_truncated_backup() {
    let fixture =
        Fixture::new((1..200).map(|id| build_post_json("Job", id, 0, &format!("正文{id}"))));
    for name in ["backup.jsonl", "backup.jsonl.gz"] {
        fixture.run(&format!("export {name}")).expect_success();
        let backup = fixture.read_file(name);
        fixture.write_file(name, &backup[..backup.len() - 30]);
        fixture.run(&format!("export {name}")).expect_success();
        assert_eq!(fixture.read_file(name), backup);
    }
}

#[test]
fn imported_tombstones_apply_in_a_used_directory() {
    let forgotten_posts =
        [build_post_json("NewBoard", 10, 0, "秘密"), build_post_json("Job", 20, 0, "秘密")];
    let fixture = Fixture::new(forgotten_posts.clone());
    fixture.run("forget --board NewBoard --yes").expect_success();
    fixture.forget_thread(20);
    fixture.run("export backup.jsonl").expect_success();
    fixture.delete_data_directory();
    fixture.import_posts([build_post_json("Job", 30, 0, "正文")]);

    assert_eq!(fixture.run("import backup.jsonl --json").expect_json()["new_tombstones"], 2);
    fixture.import_posts(forgotten_posts);
    assert!(!fixture.export_text().contains("秘密"));
    assert_eq!(fixture.run("forget --board NewBoard --undo --json").expect_json()["undone"], 1);
}

#[test]
fn imported_tombstones_erase_stored_text_only_after_confirmation() {
    let fixture = Fixture::new([
        build_post_json("Friends", 10, 0, "秘密"),
        build_post_json("Job", 20, 0, "秘密"),
    ]);
    fixture.write_user_file(HISTORY, "秘密\n");
    let backup = [
        build_post_json("Job", 30, 0, "正文"),
        json!({"kind": "forgotten", "board": "Friends"}),
        json!({"kind": "forgotten", "board": "Job", "thread_id": 20}),
    ];
    fixture.write_file("backup.jsonl", join_lines(backup));
    assert_contains(&fixture.run("import backup.jsonl").expect_failure(), "--yes");
    assert_eq!(
        fixture.run("search 秘密 --exact --json").expect_json()["hits"][1]["match"],
        "exact"
    );

    assert_eq!(
        fixture.run("import backup.jsonl --yes --json").expect_json()["erased"]["threads"],
        2
    );
    let exported = fixture.export_text();
    assert!(!exported.contains("秘密") && exported.contains("正文"), "{exported}");
    fixture.run("import backup.jsonl").expect_success();
}

#[test]
fn the_latest_forget_or_undo_wins_in_either_import_order() {
    for target in ["/article/Job/10", "--board Job"] {
        let post = build_post_json("Job", 10, 0, "仅存的副本");
        let fixture = Fixture::new([post.clone()]);
        let run_successfully = |command_line: &str| fixture.run(command_line).expect_success();
        run_successfully(&format!("forget {target} --yes"));
        run_successfully("export first");
        run_successfully(&format!("forget {target} --undo"));
        run_successfully("import first");
        fixture.import_posts([post]);
        run_successfully("export second");
        run_successfully(&format!("forget {target} --yes"));
        run_successfully("export third");
        for (names, expected) in [
            (["first", "second"], true),
            (["second", "first"], true),
            (["second", "third"], false),
            (["third", "second"], false),
        ] {
            fixture.delete_data_directory();
            names.iter().for_each(|name| _ = run_successfully(&format!("import {name} --yes")));
            assert_eq!(fixture.export_text().contains("仅存的副本"), expected, "{names:?}");
        }
        fixture.delete_data_directory();
        run_successfully("import first");
        assert_contains(&fixture.run("export second").expect_failure(), "1 undo record");
    }
}

#[test]
fn concatenated_backups_do_not_restore_forgotten_text() {
    let fixture = Fixture::new([build_post_json("Job", 10, 0, "电话13900001111")]);
    fixture.write_user_file(HISTORY, "13900001111\n");
    let old_backup = fixture.export_text();
    fixture.forget_thread(10);
    fixture.write_file("both.jsonl", old_backup + &fixture.export_text());
    fixture.delete_data_directory();
    fixture.import_posts([build_post_json("Job", 30, 0, "正文")]);
    fixture.run("import both.jsonl").expect_success();
    assert!(!fixture.export_text().contains("13900001111"));
}

#[test]
fn forget_removes_queries_for_forgotten_text_and_an_old_backup_does_not_restore_them() {
    let fixture = Fixture::new([
        build_post_json("Job", 10, 0, "旧号码 13700002222"),
        build_post_json("Job", 10, 0, "王小明 出租 主卧 电话13900001111"),
        build_post_json("Job", 20, 0, "出租 次卧 电话 是谁的"),
        build_post_json("Job", 30, 0, "求租 主卧"),
    ]);
    let removed = "13900001111\n13700002222\n王小明\n电话13900001111是谁的\n出租 -13900001111\n";
    fixture.write_user_file(HISTORY, format!("出租\n{removed}出租 主卧\nxylophone\n"));
    fixture.run("export old.jsonl").expect_success();
    assert_contains(&fixture.forget_thread(10), "Removed 6 lines");
    assert_eq!(fixture.read_user_file(HISTORY), "出租\nxylophone\n");

    fixture.run("import old.jsonl").expect_success();
    let history = fixture.read_user_file(HISTORY);
    assert!(!history.contains("0000") && !history.contains("王小明"), "{history}");
}

#[test]
fn backup_restores_user_files_byte_for_byte() {
    let large: String =
        (0..40_000).map(|index| format!("词{index} = word{index}\r\n\r\n")).collect();
    for vocabulary in
        ["# 注\n干饭 = 食堂".as_bytes(), b"\xb8\xc9\xb7\xb9 = gbk\n", large.as_bytes()]
    {
        let fixture = Fixture::new([build_post_json("Job", 10, 0, "食堂")]);
        fixture.write_user_file(VOCABULARY, vocabulary);
        fixture.write_user_file(HISTORY, "食堂\n没有结果\n食堂\n");
        for command_line in ["export backup.jsonl", "export --salvage backup.jsonl"] {
            fixture.run(command_line).expect_success();
            fixture.delete_data_directory();
            fixture.run("import backup.jsonl").expect_success();
            assert!(fixture.read_file("data/vocabulary.txt") == vocabulary);
            assert_eq!(fixture.read_user_file(HISTORY), "食堂\n没有结果\n食堂\n");
        }
    }
}

#[test]
fn restore_keeps_lines_written_since_the_backup() {
    let fixture = Fixture::new([build_post_json("Job", 10, 0, "食堂")]);
    fixture.write_user_file(VOCABULARY, "干饭 = 食堂\n甲 = 乙\n");
    fixture.write_user_file(HISTORY, "old\nshared\n");
    fixture.run("export backup.jsonl").expect_success();
    fixture.write_user_file(VOCABULARY, "甲 = 乙\r\n丙 = 丁");
    fixture.write_user_file(HISTORY, "shared\nnew\n");
    for expected in [json!([VOCABULARY, HISTORY]), Value::Null] {
        assert_eq!(
            fixture.run("import backup.jsonl --json").expect_json()["restored_files"],
            expected
        );
        assert_eq!(fixture.read_user_file(VOCABULARY), "甲 = 乙\r\n丙 = 丁\n干饭 = 食堂\n");
        assert_eq!(fixture.read_user_file(HISTORY), "old\nshared\nnew\n");
    }
}

#[test]
fn export_keeps_a_vocabulary_that_only_the_backup_has() {
    let fixture = Fixture::new([build_post_json("Job", 10, 0, "食堂")]);
    fixture.write_user_file(VOCABULARY, "干饭 = 食堂\n");
    fixture.run("export backup.jsonl").expect_success();
    let backup = fixture.read_file("backup.jsonl");
    fs::remove_file(fixture.0.data_directory().join(VOCABULARY)).unwrap();
    fixture.run("export backup.jsonl").expect_success();
    assert_eq!(fixture.read_file("backup.jsonl"), backup);
}

#[test]
fn import_rejects_an_unknown_user_file() {
    let fixture = Fixture::new([]);
    fixture.write_file(
        "in",
        join_lines([json!({"kind": "user_file", "name": "../x", "content": "x"})]),
    );
    assert_contains(&fixture.run("import in").expect_failure(), "line 1");
    assert!(!fixture.0.home().join("x").exists());
}

#[test]
fn forget_rejects_a_mistyped_board_with_a_suggestion() {
    let fixture = Fixture::new([build_post_json("Job", 10, 0, "正文")]);
    let before = fixture.export_text();
    for (board, expected) in [("Jbo", "did you mean Job"), ("JobInfo", "/article/Job/10?")] {
        let error = fixture.run(&format!("forget /article/{board}/10 --yes")).expect_failure();
        assert_contains(&error, expected);
    }
    assert_eq!(fixture.export_text(), before);
    assert_contains(&fixture.forget_thread(99), "no text was erased");
    fixture.run("forget /article/JobInfo/10 --yes --force").expect_success();
    assert_eq!(fixture.export_text().matches("forgotten").count(), 2);
}

#[test]
fn forget_resolves_a_reply_id_to_its_thread() {
    let fixture = Fixture::new([
        build_post_json("Job", 10, 0, "秘密"),
        build_post_json("Job", 10, 5, "秘密"),
        build_post_json("Job", 12, 0, "正文"),
    ]);
    assert_contains(&fixture.run("forget /article/Job/15").expect_failure(), "/article/Job/10 ");
    assert_contains(&fixture.forget_thread(15), "/article/Job/10 ");
    let exported = fixture.export_text();
    assert!(!exported.contains("秘密") && exported.contains("正文"), "{exported}");
}

#[test]
fn corrupt_spool_file_is_reported_and_kept_until_a_forget() {
    let fixture = Fixture::new([build_post_json("Job", 10, 0, "正文")]);
    let spool_directory = fixture.0.data_directory().join("spool");
    fs::create_dir(&spool_directory).unwrap();
    fixture.write_user_file("spool/1-a.findings", r#"{"sightings":[{"body":"秘密"#);
    assert_contains(&fixture.run("export --salvage saved.jsonl").stdout, "1-a.findings");

    assert_contains(&fixture.run("import input.jsonl").stderr, "1-a.corrupt-findings");
    assert_contains(&fixture.read_user_file("spool/1-a.corrupt-findings"), "秘密");
    assert_contains(&fixture.run("doctor").stdout, "1-a.corrupt-findings");
    fixture.forget_thread(10);
    assert_eq!(spool_directory.read_dir().unwrap().count(), 0);
}

/// The expected content of a data directory or a backup. Thread `id` is on `BOARDS[id / 100 % 2]`.
#[derive(Clone, Debug, Default)]
struct Model {
    post_ids: BTreeSet<u64>,
    /// A board's index, and a thread's id or `None` for the whole board.
    tombstones: BTreeSet<(usize, Option<u64>)>,
    /// The step of the latest `forget` or undo of each scope.
    change_steps: BTreeMap<(usize, Option<u64>), usize>,
}

const BOARDS: [&str; 2] = ["Job", "Talking"];

fn get_board_index(post_id: u64) -> usize {
    (post_id / 100 % 2) as usize
}

/// Unique to the post, and not a substring of another post's marker.
fn format_marker(post_id: u64) -> String {
    format!("marker{post_id}x")
}

/// An export has timestamps instead of `change_steps`.
impl PartialEq for Model {
    fn eq(&self, other: &Model) -> bool {
        self.post_ids == other.post_ids && self.tombstones == other.tombstones
    }
}

impl Model {
    /// Adopts each `forget` and undo of `backup` that is later than this model's.
    fn merge_tombstones(&mut self, backup: &Model) {
        for (&scope, &step) in &backup.change_steps {
            if self.change_steps.get(&scope) < Some(&step) {
                self.change_steps.insert(scope, step);
                self.tombstones.remove(&scope);
                self.tombstones.extend(backup.tombstones.get(&scope));
            }
        }
    }

    fn parse(export: &str) -> Model {
        let mut model = Model::default();
        for line in export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            if line["kind"] == "forgotten" {
                let board_index = BOARDS.iter().position(|board| line["board"] == *board).unwrap();
                model.tombstones.insert((board_index, line["thread_id"].as_u64()));
            }
            model.post_ids.extend(line["post_id"].as_u64());
        }
        model
    }

    fn is_forgotten(&self, post_id: u64) -> bool {
        let scopes = [None, Some(post_id / 100 * 100)];
        scopes.iter().any(|&scope| self.tombstones.contains(&(get_board_index(post_id), scope)))
    }

    fn purge_forgotten(&mut self) {
        self.post_ids =
            self.post_ids.iter().copied().filter(|&id| !self.is_forgotten(id)).collect();
    }
}

/// Stores a post as a tool does, and records a query that finds only that post.
fn save_post_and_query(fixture: &Fixture, post_id: u64) {
    let board = BOARDS[get_board_index(post_id)].parse().unwrap();
    let mut thread = Thread::new(ThreadRef { board, id: post_id / 100 * 100 });
    let (floor, body) = ((post_id % 100) as u32, format_marker(post_id));
    let seen = Provenance::now(Source::Page);
    thread.posts.push(Post { id: post_id, floor, body, provenance: seen, ..Post::default() });
    let store = Store::new(&fixture.0.data_directory());
    let key = thread.metadata.key.clone();
    store.save_batch(WriteBatch { updates: vec![thread.into()], ..WriteBatch::default() }).unwrap();
    if store.load_snapshot().unwrap().find_thread(&key).is_some() {
        let history =
            fs::read_to_string(fixture.0.data_directory().join(HISTORY)).unwrap_or_default();
        fixture.write_user_file(HISTORY, history + &format_marker(post_id) + "\n");
    }
}

fn run_random_operations(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let fixture = Fixture::new([]);
    let (mut model, mut backups) = (Model::default(), [None::<Model>, None]);
    for step in 0..40 {
        let thread_id = rng.u64(1..=4) * 100;
        let (board_index, backup_index) = (get_board_index(thread_id), rng.usize(..2));
        let (tombstone, target) = match rng.u8(..3) {
            0 => ((board_index, None), format!("--board {}", BOARDS[board_index])),
            _ => (
                (board_index, Some(thread_id)),
                format!("/article/{}/{thread_id}", BOARDS[board_index]),
            ),
        };
        let (file_name, operation) = (format!("backup{backup_index}.jsonl"), rng.u8(..16));
        let context = format!("seed {seed}, step {step}, operation {operation}");
        match (operation, &backups[backup_index]) {
            (0..4, _) => {
                let post_id = thread_id + rng.u64(..3);
                save_post_and_query(&fixture, post_id);
                model.post_ids.insert(post_id);
            }
            (4..6, _) => {
                fixture.run(&format!("forget {target} --yes")).expect_success();
                model.tombstones.insert(tombstone);
                model.change_steps.insert(tombstone, step);
            }
            (6..8, _) => {
                if fixture.run(&format!("forget {target} --undo")).code == Some(0)
                    && model.tombstones.remove(&tombstone)
                {
                    model.change_steps.insert(tombstone, step);
                }
            }
            (8, _) => {
                fixture.delete_data_directory();
                fixture.import_posts([]);
                model = Model::default();
            }
            (9..12, Some(backup)) => {
                model.merge_tombstones(backup);
                let erases_text = model.post_ids.iter().any(|&id| model.is_forgotten(id));
                let exit_code = fixture.run(&format!("import {file_name}")).code;
                assert_eq!(exit_code, Some(erases_text.into()), "{context}");
                if erases_text {
                    let stored = Model::parse(&fixture.export_text());
                    assert!(stored.post_ids.is_superset(&model.post_ids), "{context}");
                    fixture.run(&format!("import {file_name} --yes")).expect_success();
                }
                model.post_ids.extend(&backup.post_ids);
            }
            (_, backup) => {
                let backup = backup.clone().unwrap_or_default();
                let mut merged = model.clone();
                merged.merge_tombstones(&backup);
                let loses_post = (backup.post_ids.difference(&model.post_ids))
                    .any(|&id| !merged.is_forgotten(id));
                let is_replaced = fixture.run(&format!("export {file_name}")).code == Some(0);
                assert!(!(is_replaced && loses_post), "{context}");
                assert!(!is_replaced || merged == model, "{context}");
                let lacks_change = merged.change_steps != model.change_steps;
                assert!(is_replaced || loses_post || lacks_change, "{context}");
                let expected = if is_replaced { model.clone() } else { backup };
                let content = String::from_utf8(fixture.read_file(&file_name)).unwrap();
                assert_eq!(Model::parse(&content), expected, "{context}");
                backups[backup_index] = Some(expected);
            }
        }
        model.purge_forgotten();
        let exported = fixture.export_text();
        assert_eq!(Model::parse(&exported), model, "{context}");
        // The export includes the query history.
        for post_id in (100..500).filter(|&id| model.is_forgotten(id)) {
            assert!(!exported.contains(&format_marker(post_id)), "{context}: {exported}");
        }
    }
}

#[test]
fn random_operations_lose_no_post_and_restore_no_forgotten_text() {
    (0..if is_long_run() { 200 } else { 2 }).for_each(run_random_operations);
}
