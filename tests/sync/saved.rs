//! Saved searches and `since_cursor`: which threads are new.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;
use std::time::Duration;

use byr_mcp::model::{PostTime, Timestamp};
use fastrand::Rng;
use serde_json::{Value, json};

use super::fixture::{SyncFixture, select_scale};
use crate::support::Sandbox;

const ADVERT: &str = "团队招聘量子通信方向的实习生，每周到岗四天，实习期半年以上，有转正机会，工作地点在北京海淀，简历请发到站内信箱。";

fn list_hit_ids(hits: &Value) -> Vec<u64> {
    hits.as_array().unwrap().iter().map(|hit| hit["thread_id"].as_u64().unwrap()).collect()
}

impl SyncFixture {
    /// Runs `saved check` with `options`, and returns the sorted ids of the first search.
    #[track_caller]
    fn check_saved(&self, options: &str) -> Vec<u64> {
        let result = self.run_for_report(format!("saved check {options}").trim());
        BTreeSet::from_iter(list_hit_ids(&result["searches"][0]["hits"])).into_iter().collect()
    }

    fn import_post(&self, (thread_id, post_id): (u64, u64), age_hours: i64, body: &str) {
        let seconds = Timestamp::now().to_post_time().seconds() - age_hours * 3600;
        let post = json!({
            "board": "Talking", "thread_id": thread_id, "post_id": post_id, "title": "",
            "floor": post_id - thread_id, "body": body,
            "posted_at": PostTime::from_unix_seconds(seconds),
        });
        std::fs::write(self.sandbox.home().join("post.jsonl"), format!("{post}\n")).unwrap();
        self.run_for_report("import post.jsonl");
    }
}

#[test]
fn check_refreshes_only_its_boards_and_shows_each_thread_once() {
    let fixture = SyncFixture::new_guest();
    fixture.forum.create_thread("Job", "量子计算岗位", "保存之前就有了");
    fixture.run_for_report("sync public");
    fixture.run_for_report("saved add quantum 量子 --board Job");
    let id = fixture.forum.create_thread("Job", "实习生招聘", ADVERT);
    fixture.forum.create_thread("Job", "食堂", "不相关");
    fixture.forum.create_thread("ML_DM", "量子", "别的版面");
    assert_eq!(fixture.check_saved("--no-fetch"), [0; 0]);
    assert_eq!(fixture.collect_requests("saved check --peek", "/rss/"), ["/rss/board-Job"]);

    let mut client = fixture.sandbox.start_server(&[]);
    let unread = client.call_tool("get_saved_searches", json!({}));
    assert_eq!(list_hit_ids(&unread["searches"][0]["hits"]), [id]);
    assert_eq!(fixture.run_for_report("saved check --no-fetch"), unread);
    assert_eq!(client.call_tool("get_saved_searches", json!({}))["searches"][0]["hits"], json!([]));

    fixture.forum.create_thread("Job", "实习生招聘", ADVERT);
    assert_eq!(fixture.check_saved(""), [0; 0], "a repost is not new");
}

#[test]
fn a_new_matching_reply_is_new_but_a_backfill_or_a_bump_is_not() {
    let fixture = SyncFixture::new_guest();
    fixture.import_post((10, 10), 9000, "很久以前的问题");
    fixture.import_post((20, 20), 1, "量子力学");
    fixture.run_for_report("saved add quantum 量子 OR 顶");
    let cursor = fixture.run_for_report("search 量子")["index_cursor"].take();
    fixture.import_post((10, 11), 0, "量子纠缠");
    fixture.import_post((20, 21), 0, "顶");
    fixture.import_post((30, 30), 24 * 20, "量子旧帖");
    fixture.import_post((40, 40), 20, "量子，昨天发的，刚同步到");
    fixture.run_for_report("reindex");

    let mut client = fixture.sandbox.start_server(&[]);
    let arguments = json!({"query": "量子 OR 顶", "since_cursor": cursor, "fetch": false});
    let mut result = client.call_tool("search_posts", arguments.clone());
    assert_eq!(BTreeSet::from_iter(list_hit_ids(&result["hits"])), [10, 40].into());
    assert_eq!(client.call_tool("count_posts", arguments.clone())["threads"], 2);
    assert_eq!(list_hit_ids(&client.call_tool("gather_posts", arguments)["threads"]).len(), 2);
    let arguments = json!({"since_cursor": result["index_cursor"].take()});
    assert_eq!(client.call_tool("search_posts", arguments)["hits"], json!([]));
    assert_eq!(fixture.check_saved("--no-fetch"), [10, 40]);

    let error = fixture.run_command("search --since-cursor c0000000000000").expect_failure();
    assert!(error.contains("index_cursor of an earlier search"), "{error}");
}

#[test]
fn reports_a_feed_gap_and_an_unreachable_forum() {
    let mut fixture = SyncFixture::new_guest();
    fixture.run_for_report("saved add jobs --board Job");
    assert_eq!(fixture.check_saved(""), [0; 0]);
    (0..25).for_each(|n| _ = fixture.forum.create_thread("Job", &format!("帖{n}"), "内容"));
    let result = fixture.run_for_report("saved check --peek");
    assert!(result["notes"].to_string().contains("Job has a gap"), "{result}");

    fixture.sandbox = fixture.sandbox.with_env("BYR_BASE_URL", crate::support::CLOSED_URL);
    let output = fixture.run_command("saved check").expect_success();
    assert!(
        output.contains("jobs: 20 new threads") && output.contains("not refreshed"),
        "{output}"
    );
}

#[test]
fn invalid_commands_change_nothing() {
    let fixture = SyncFixture::new_guest();
    fixture.run_command("saved remove quantum").expect_failure();
    assert!(!fixture.sandbox.data_directory().exists());
    fixture.run_for_report("saved add quantum 量子 -社招 --board Job --exact");
    let before = fixture.run_command("export").expect_success();
    for (line, expected) in [
        ("saved add quantum 别的", "already exists"),
        ("saved add empty", "needs a term or a board"),
        ("saved add \u{1b}[2J 量子", "printable"),
        ("saved add typo 量子 --board Jbo", "did you mean Job"),
        ("saved add typo 量子 board:Jbo", "can match nothing"),
        ("saved remove quantun", "the names are quantum"),
        ("saved check quantun", "the names are quantum"),
    ] {
        let error = fixture.run_command(line).expect_failure();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(fixture.run_command("export").expect_success(), before);
    assert_eq!(fixture.forum.take_requests(), [""; 0]);
    let list = fixture.run_command("saved list").expect_success();
    assert_eq!(list, "quantum  量子 -社招 --board Job --exact\n");
    fixture.run_for_report("saved remove quantum");
    assert_eq!(fixture.run_for_report("saved list"), json!({"searches": []}));
}

#[test]
fn undelivered_hits_stay_unread() {
    let fixture = SyncFixture::new_guest();
    fixture.run_for_report("saved add quantum 量子");
    fixture.import_post((10, 10), 0, "量子");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = fixture.sandbox.build_cli_command(&["saved", "check", "--no-fetch"]);
    command.stdout(writer).status().unwrap();
    assert_eq!(fixture.check_saved("--no-fetch"), [10]);
}

#[test]
fn import_merges_searches_and_forget_removes_marks() {
    let [source, target] = [(); 2].map(|()| SyncFixture::new_guest());
    source.run_for_report("saved add quantum 量子");
    source.import_post((987654, 987654), 0, "量子");
    assert_eq!(source.check_saved("--no-fetch"), [987654]);
    let backup = source.run_command("export").expect_success();
    std::fs::write(target.sandbox.home().join("backup.jsonl"), backup).unwrap();
    target.run_for_report("saved add quantum 另一个");
    let read_file = || {
        std::fs::read_to_string(target.sandbox.data_directory().join("saved-searches.jsonl"))
            .unwrap()
    };
    (0..2).for_each(|_| _ = target.run_for_report("import backup.jsonl"));
    let list = target.run_command("saved list").expect_success();
    assert_eq!(list, "quantum    另一个\nquantum-2  量子\n");
    assert_eq!(target.check_saved("quantum-2 --no-fetch"), [0; 0]);
    assert!(read_file().contains("987654"));

    target.run_for_report("forget https://bbs.byr.cn/article/Talking/987654 --yes");
    assert!(!read_file().contains("987654") && read_file().contains("quantum-2"));
    target.run_for_report("import backup.jsonl");
    assert!(!read_file().contains("987654"));
}

#[test]
fn each_new_thread_is_reported_and_only_a_kill_repeats_one() {
    for seed in 0..select_scale(2, 30) {
        let (mut fixture, mut random) = (SyncFixture::new_logged_in(), Rng::with_seed(seed));
        fixture.run_for_report("saved add quantum 量子 --board Job --board Talking");
        fixture.forum.add_board("Talking", crate::support::mock_forum::Access::Public);
        let (mut expected, mut killed_reports) = (BTreeSet::new(), BTreeSet::new());
        let mut report_counts = BTreeMap::<u64, u32>::new();
        for step in 1..=30 {
            match random.u8(..9) {
                0 | 1 => _ = expected.insert(fixture.forum.create_thread("Job", "量子", "新帖")),
                2 => {
                    fixture.import_post((step, step), 0, "量子");
                    expected.insert(step);
                }
                3 => fixture.import_post((step, step), 24 * 400, "量子旧帖"),
                4 => _ = fixture.run_for_report(["reindex", "sync recent"][random.usize(..2)]),
                5 => {
                    let backup = fixture.run_command("export").expect_success();
                    fixture.sandbox = Sandbox::new().with_env("BYR_BASE_URL", &fixture.forum.url);
                    fixture = fixture.log_in();
                    std::fs::write(fixture.sandbox.home().join("backup.jsonl"), backup).unwrap();
                    fixture.run_for_report("import backup.jsonl");
                }
                6 => {
                    let arguments = ["saved", "check", "--json", "--no-fetch"];
                    let mut command =
                        fixture.sandbox.build_cli_command(&arguments[..random.usize(3..=4)]);
                    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
                    std::thread::sleep(Duration::from_millis(random.u64(..150)));
                    child.kill().unwrap();
                    let stdout = child.wait_with_output().unwrap().stdout;
                    if let Ok(result) = serde_json::from_slice::<Value>(&stdout) {
                        killed_reports.extend(list_hit_ids(&result["searches"][0]["hits"]));
                    }
                }
                _ => fixture
                    .check_saved("")
                    .into_iter()
                    .for_each(|id| *report_counts.entry(id).or_default() += 1),
            }
        }
        fixture
            .check_saved("")
            .into_iter()
            .for_each(|id| *report_counts.entry(id).or_default() += 1);
        assert!(report_counts.values().all(|&count| count == 1), "seed {seed}: {report_counts:?}");
        killed_reports.extend(report_counts.into_keys());
        assert_eq!(killed_reports, expected, "seed {seed}");
    }
}

#[test]
fn every_cursor_selects_the_threads_stored_after_it() {
    let (fixture, mut random) = (SyncFixture::new_guest(), Rng::with_seed(1));
    let mut client = fixture.sandbox.start_server(&[]);
    let mut search_since = |cursor: &Value| {
        let arguments = json!({"query": "量子", "since_cursor": cursor, "limit": 100});
        client.call_tool("search_posts", arguments)
    };
    let mut cursors = Vec::new();
    for step in 1..=14 {
        cursors.push((search_since(&Value::Null)["index_cursor"].take(), BTreeSet::new()));
        let thread_id = random.u64(1..6) * 100;
        match random.u8(..5) {
            0 => _ = fixture.run_for_report("reindex"),
            1 => fixture.import_post((thread_id, thread_id + step), 24 * 10, "量子旧帖"),
            _ => {
                fixture.import_post((thread_id, thread_id + step), random.i64(0..48), "量子新帖");
                cursors.iter_mut().for_each(|(_, expected)| _ = expected.insert(thread_id));
            }
        }
        for (cursor, expected) in &cursors {
            let actual = BTreeSet::from_iter(list_hit_ids(&search_since(cursor)["hits"]));
            assert_eq!(&actual, expected, "step {step}");
        }
    }
}
