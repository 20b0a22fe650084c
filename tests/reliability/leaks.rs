//! Purged text is erased, secrets do not leak, and forum text cannot inject control sequences.

use std::assert_matches;
use std::os::unix::fs::PermissionsExt;

use byr_mcp::index::schema::{IndexedField, RECORD_FIELD};
use byr_mcp::model::{Post, Thread, ThreadRef};
use byr_mcp::store::{SaveOutcome, WriteBatch};
use tantivy::schema::Value as _;

use super::*;

const SECRET: &str = "龘靐quixotic";

fn contains_text(bytes: &[u8], text: &str) -> bool {
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.as_bytes(), &utf16].iter().any(|form| memchr::memmem::find(bytes, form).is_some())
}

/// Returns every stored document, including superseded ones, every term, sled entry and file.
fn dump_all_contents(directory: &Path) -> Vec<Vec<u8>> {
    let mut contents: Vec<_> =
        list_files_recursively(directory).iter().map(|file| fs::read(file).unwrap()).collect();
    let index = tantivy::Index::open(
        byr_mcp::index::PrivateDirectory::open(&directory.join("index")).unwrap(),
    );
    for segment in index.unwrap().searchable_segments().unwrap() {
        let reader = tantivy::SegmentReader::open(&segment).unwrap();
        let store = reader.get_store_reader(0).unwrap();
        for doc in 0..reader.max_doc() {
            let document: tantivy::TantivyDocument = store.get(doc).unwrap();
            contents.push(document.get_first(RECORD_FIELD).unwrap().as_bytes().unwrap().to_vec());
        }
        for field in IndexedField::ALL {
            let inverted = reader.inverted_index(field.field()).unwrap();
            let mut terms = inverted.terms().stream().unwrap();
            while let Some((term, _)) = terms.next() {
                contents.push(term.to_vec());
            }
        }
    }
    let copied = tempfile::tempdir().unwrap();
    copy_directory(&directory.join("ledger"), &copied.path().join("ledger"));
    for entry in sled::open(copied.path().join("ledger")).unwrap().iter() {
        contents.extend(<[_; 2]>::from(entry.unwrap()).map(|bytes| bytes.to_vec()));
    }
    contents
}

fn contains_secret(sandbox: &Sandbox) -> bool {
    // Two UTF-16 bytes occur by chance, so a fragment counts only as a complete term.
    let is_part = |bytes: &Vec<u8>| {
        contains_text(bytes, SECRET)
            || ["龘", "靐", "quixotic"].map(str::as_bytes).contains(&&bytes[..])
    };
    dump_all_contents(&sandbox.data_directory()).iter().any(is_part)
}

fn build_write_batch(id: u64, body: &str) -> WriteBatch {
    let posts = vec![Post { id, body: body.into(), ..Post::default() }];
    let thread = Thread { posts, ..Thread::new(ThreadRef { board: "Job".parse().unwrap(), id }) };
    WriteBatch { updates: vec![thread.into()], ..WriteBatch::default() }
}

#[test]
fn forget_purges_all_storage() {
    let forum = MockForum::start();
    let sandbox = Sandbox::from_jsonl(get_small_corpus()).with_forum_session(&forum);
    let line = |line: &str| sandbox.run_cli(&split_arguments(line)).expect_success();
    // Stores `SECRET` as a former title, a revision and a deleted post; in a superseded document
    // and in the spool.
    forum.edit_thread("Job", 200, |thread| {
        (thread.title, thread.posts[0].body) = (SECRET.into(), SECRET.into())
    });
    forum.add_reply("Job", 200, SECRET);
    line("sync full");
    sandbox.import_jsonl(&generate_corpus(1500));
    forum.edit_thread("Job", 200, |thread| {
        (thread.title, thread.posts[0].body) = ("改名".into(), "已删".into());
        thread.posts.pop();
    });
    line("read Job 200");
    let (store, key) = (sandbox.open_store(), ThreadRef { board: "Job".parse().unwrap(), id: 200 });
    assert_eq!(store.load_snapshot().unwrap().find_thread_versions(&key).count(), 2);
    let transaction = store.begin_transaction(&CancellationToken::default()).unwrap();
    assert_matches!(
        sandbox.open_store().save_batch(build_write_batch(200, SECRET)).unwrap(),
        SaveOutcome::Spooled { .. }
    );
    drop(transaction);
    assert!(contains_secret(&sandbox));

    line("forget https://bbs.byr.cn/article/Job/200 --yes");
    assert!(!contains_secret(&sandbox));
    sandbox.import_jsonl(&build_post_line(200, 0, SECRET).replace("Test", "Job"));
    sandbox.open_store().save_batch(build_write_batch(200, SECRET)).unwrap();
    assert!(!contains_secret(&sandbox));
}

#[test]
fn forget_purges_concurrently_spooled_thread() {
    let sandbox = Sandbox::from_jsonl(
        &(generate_corpus(5000) + &build_post_line(7, 0, "正文").replace("Test", "Job")),
    );
    let index = sandbox.data_directory().join("index");
    let files = list_files_recursively(&index);
    let mut forget = sandbox.spawn_cli("forget https://bbs.byr.cn/article/Job/7 --yes");
    wait_until(|| list_files_recursively(&index) != files);
    forget.send_signal("STOP");
    let mut batch = build_write_batch(7, SECRET);
    batch.updates.extend(build_write_batch(999_999, "留下").updates);
    sandbox.open_store().save_batch(batch).unwrap();
    forget.send_signal("CONT");
    assert!(forget.0.wait().unwrap().success());
    assert!(!contains_secret(&sandbox) && sandbox.export_jsonl().contains("留下"));
}

#[test]
fn leaks_no_secret_and_files_are_owner_only() {
    let forum = MockForum::start();
    let sandbox = Sandbox::new().with_forum_session(&forum).with_env("BYR_LOG", "trace");
    forum.inject_fault("/article/Friends", 9, crate::support::mock_forum::Fault::TruncatedBody);
    let mut outputs = Vec::new();
    for line in ["auth status", "sync full", "read Job 100", "top10", "doctor --live", "export out"]
    {
        forum.rotate_session_keys();
        let output = sandbox.run_cli(&split_arguments(line));
        outputs.push((line.to_owned(), (output.stdout + &output.stderr).into_bytes()));
    }
    assert!(sandbox.export_jsonl().contains("显存不够"));
    for file in list_files_recursively(sandbox.home()) {
        for path in file.ancestors().take_while(|path| *path != sandbox.home()) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
        outputs.push((file.display().to_string(), fs::read(&file).unwrap()));
    }
    for (source, bytes) in outputs {
        assert_eq!(
            crate::support::mock_forum::CANARIES
                .iter()
                .find(|canary| contains_text(&bytes, canary)),
            None,
            "{source}"
        );
    }
}

#[test]
fn output_strips_terminal_control_sequences() {
    const CONTROL_SEQUENCES: &str = "\x1b]0;x\x07\u{9b}2J\u{9d}\r\x08\u{202E}";
    let text = format!("宿舍{CONTROL_SEQUENCES}暖气");
    let mut line: Value = serde_json::from_str(&build_post_line(1, 0, &text)).unwrap();
    (line["title"], line["author"], line["attachments"]) =
        (json!(text), json!(text), json!([text]));
    let top10 = json!([{"day": "2024-03-05", "rank": 1, "count": 1}]);
    let metadata =
        json!({"kind": "thread", "board": "Test", "thread_id": 1, "titles": [], "top10": top10});
    let board =
        json!({"kind": "board", "board": "Test", "coverage": {"title": text, "section": text}});
    let sandbox = Sandbox::from_jsonl(&format!("{line}\n{metadata}\n{board}\n"))
        .with_env("CLICOLOR_FORCE", 1);
    sandbox.write_file("bad", format!("{}\n{{{text}\n", json!({"kind": text})));
    let mut unsanitized_commands = Vec::new();
    for line in [
        "search 宿舍",
        "search X",
        "search --board X",
        "search --start-date X",
        "gather 宿舍",
        "read Test 1",
        "read X",
        "top10 --start-date 2024",
        "boards Test",
        "boards X",
        "status",
        "status --database X",
        "doctor --database X",
        "import bad",
        "import X",
        "export",
        "forget --board Test",
        "X",
    ] {
        for option in ["", " --json"] {
            let line = format!("{line}{option}");
            let output = sandbox.run_cli(&split_arguments(&line.replace('X', &text)));
            let text_output = output.stdout + &output.stderr;
            // The program's own color codes start with ESC [.
            if text_output.replace("\x1b[", "").contains(|c| {
                c > '\x7f' && CONTROL_SEQUENCES.contains(c) || c < ' ' && c != '\n' && c != '\t'
            }) {
                unsanitized_commands.push(line);
            }
        }
    }
    assert_eq!(unsanitized_commands, [""; 0]);
}

#[test]
fn query_cannot_inject_request_parameters() {
    let forum = MockForum::start();
    let sandbox = Sandbox::new().with_forum_session(&forum);
    let query = "a&au=u1#/../../user%26au%3Du2\r\nX-Added:1";
    sandbox.run_cli(&["sync", "query", query, "--board", "Job"]).expect_success();
    let searches = forum.take_requests().into_iter().filter(|target| target.contains("t1="));
    let searches: Vec<_> =
        searches.map(|target| url::Url::parse(&(forum.url.clone() + &target))).collect();
    assert!(!searches.is_empty());
    for url in searches.into_iter().map(Result::unwrap) {
        let authors: Vec<_> = url.query_pairs().filter(|(name, _)| name == "au").collect();
        assert!(url.path() == "/s/article" && authors == [("au".into(), "".into())], "{url}");
    }
}
