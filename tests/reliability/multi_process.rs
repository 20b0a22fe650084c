//! Multiple processes sharing one data directory.

use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use super::*;
use crate::support::client::Client;

const SERVER_COUNT: usize = 8;

fn has_search_hit(server: &mut Client, word: &str) -> bool {
    let result = server.call_tool("search_posts", json!({"query": word, "exact_only": true}));
    result["hits"][0].is_object()
}

/// Starts a command whose stderr can be read while it runs.
fn spawn_with_log(sandbox: &Sandbox, line: &str) -> (ChildGuard, impl Fn() -> String + use<>) {
    let log = sandbox.home().join(format!("{}.log", fastrand::u64(..)));
    let mut command = sandbox.build_cli_command(&split_arguments(line));
    command.stdout(Stdio::null()).stderr(File::create(&log).unwrap());
    (ChildGuard(command.spawn().unwrap()), move || fs::read_to_string(&log).unwrap())
}

#[test]
fn concurrent_processes_see_each_others_writes() {
    let forum = MockForum::start();
    let sandbox = Sandbox::from_jsonl(get_small_corpus()).with_forum_session(&forum);
    // Only the tools write board Job, and only `sync watch` writes ML_DM.
    let (mut watch, watch_log) = spawn_with_log(&sandbox, "sync watch --interval 1 --board ML_DM");
    let end = Instant::now() + Duration::from_secs(select_scale(3, 600));
    let rounds = || (1u64..).take_while(|&round| round == 1 || Instant::now() < end);
    let (written, calls) = (std::sync::Mutex::new(Vec::new()), AtomicU64::new(0));
    let publish = |word: String| written.lock().unwrap().push(word);
    let latest = || written.lock().unwrap().last().cloned();
    let mut servers: Vec<_> = (0..SERVER_COUNT).map(|_| sandbox.start_server(&["serve"])).collect();
    let mut observer = sandbox.start_server(&["serve"]);
    let spooled = std::sync::Mutex::new(Vec::new());

    thread::scope(|scope| {
        for (number, server) in servers.iter_mut().enumerate() {
            let (forum, calls, spooled) = (&forum, &calls, &spooled);
            scope.spawn(move || {
                for round in rounds() {
                    let word = format!("工具{number}号{round}次");
                    let id = forum.create_thread("Job", "工具", &word);
                    let result =
                        server.call_tool("get_thread", json!({"board": "Job", "thread_id": id}));
                    assert_eq!(result["source"], "forum", "{result}");
                    match has_search_hit(server, &word) {
                        true => publish(word),
                        false => spooled.lock().unwrap().push(word),
                    }
                    for _ in 0..10 {
                        assert!(latest().is_none_or(|word| has_search_hit(server, &word)));
                        thread::sleep(Duration::from_millis(100));
                    }
                    calls.fetch_add(12, Relaxed);
                }
            });
        }
        scope.spawn(|| {
            for round in rounds() {
                let word = format!("导入{round}次");
                sandbox.import_jsonl(
                    &(0..50)
                        .map(|floor| build_post_line(round * 100, floor, &word))
                        .collect::<String>(),
                );
                publish(word);
                thread::sleep(Duration::from_millis(500));
            }
        });
        scope.spawn(|| {
            for round in rounds() {
                let word = format!("同步{round}次");
                forum.create_thread("ML_DM", "同步", &word);
                wait_until(|| {
                    thread::sleep(Duration::from_millis(100));
                    has_search_hit(&mut observer, &word)
                });
                publish(word);
            }
        });
        for round in rounds() {
            thread::sleep(Duration::from_millis(500));
            let Some(word) = latest() else { continue };
            let mut search =
                sandbox.build_command(env!("CARGO_BIN_EXE_byr-search"), &["--exact", &word]);
            assert!(
                ProcessOutput::from(search.output().unwrap())
                    .expect_success()
                    .contains("/article/")
            );
            assert!(round % 20 != 2 || sandbox.export_jsonl().contains(&word));
        }
    });

    assert!(watch.0.try_wait().unwrap().is_none(), "{}", watch_log());
    watch.send_signal("TERM");
    watch.0.wait().unwrap();
    // Any write flushes the spool.
    sandbox.import_jsonl("");
    let (written, spooled) = (written.into_inner().unwrap(), spooled.into_inner().unwrap());
    assert!(written.iter().chain(&spooled).all(|word| has_search_hit(&mut observer, word)));
    let logs = servers.into_iter().map(|server| server.wait_for_exit().stderr).chain([watch_log()]);
    for log in logs {
        let is_unexpected_warning =
            |line: &&str| line.contains("WARN") && !line.contains("waiting for");
        assert_eq!(log.lines().find(is_unexpected_warning), None);
    }
    sandbox.run_cli(&["doctor"]).expect_success();
    let (writes, calls) = (written.len() + spooled.len(), calls.into_inner());
    eprintln!(
        "multi-process: {calls} tool calls, {writes} writes, {} of them spooled",
        spooled.len()
    );
}

#[test]
fn stopped_writer_is_reported_and_blocks_no_search() {
    let forum = MockForum::start();
    let sandbox = Sandbox::from_jsonl(DEMO).with_forum_session(&forum);
    sandbox.write_file("large.jsonl", generate_corpus(10_000));
    let (index, mut server) =
        (sandbox.data_directory().join("index"), sandbox.start_server(&["serve"]));
    let files = list_files_recursively(&index);
    let mut stopped = sandbox.spawn_cli("import large.jsonl");
    wait_until(|| list_files_recursively(&index) != files);
    stopped.send_signal("STOP");
    let lock_owner = format!("process {}", stopped.0.id());

    let (mut waiting, log) = spawn_with_log(&sandbox, "import lines.jsonl");
    assert!(has_search_hit(&mut server, "宿舍"));
    sandbox.run_cli(&["search", "宿舍"]).expect_success();
    let result = server.call_tool("get_thread", json!({"board": "ML_DM", "thread_id": 100}));
    assert!(
        result["source"] == "forum" && result["notes"].to_string().contains(&lock_owner),
        "{result}"
    );
    wait_until(|| log().contains(&lock_owner));

    stopped.send_signal("CONT");
    assert!(stopped.0.wait().unwrap().success() && waiting.0.wait().unwrap().success());
    assert!(has_search_hit(&mut server, "显存不够怎么办的第1楼"));
}

#[test]
fn stopped_permit_owner_is_reported_and_blocks_no_local_work() {
    let forum = MockForum::start();
    let sandbox = Sandbox::from_jsonl(DEMO).with_forum_session(&forum);
    forum.inject_fault(
        "/board/Job",
        1,
        crate::support::mock_forum::Fault::Stall(Duration::from_secs(3)),
    );
    let stopped = sandbox.spawn_cli("sync full --board Job");
    wait_until(|| {
        forum.lock_state().log.iter().any(|request| request.target.starts_with("/board/Job"))
    });
    stopped.send_signal("STOP");

    let (mut waiting, log) = spawn_with_log(&sandbox, "sync recent --board ML_DM");
    sandbox.run_cli(&["search", "宿舍"]).expect_success();
    sandbox.import_jsonl(&build_post_line(1, 0, "正文"));
    wait_until(|| log().contains(&format!("process {}", stopped.0.id())));
    drop(stopped);
    assert!(waiting.0.wait().unwrap().success(), "{}", log());
}
