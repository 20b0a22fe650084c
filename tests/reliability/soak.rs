//! Soak tests of the data directory and the server.

use byr_mcp::config::Settings;
use byr_mcp::model::{Post, Thread, ThreadRef};
use byr_mcp::service::{SearchArguments, Service};
use byr_mcp::store::WriteBatch;

use super::*;

/// Returns the mean query time, using the minimum of ten runs per query to reduce noise.
fn measure_query_times(sandboxes: [&Sandbox; 2]) -> [Duration; 2] {
    let queries = corpus::CorpusGenerator::new(2).generate_queries();
    let queries = Vec::from_iter(queries.lines().map(|line| SearchArguments {
        query: line.split('\t').nth(1).unwrap().to_owned(),
        ..SearchArguments::default()
    }));
    let services = sandboxes.map(|sandbox| {
        let base_url = crate::support::CLOSED_URL.parse().unwrap();
        Service::new(Settings {
            database: sandbox.data_directory(),
            delay: Duration::ZERO,
            base_url,
        })
    });
    let mut totals = [Duration::ZERO; 2];
    for query in &queries {
        for (service, total) in services.iter().zip(&mut totals) {
            let time = |_| {
                let started_at = Instant::now();
                service.search_posts(query).unwrap();
                started_at.elapsed()
            };
            *total += (0..10).map(time).min().unwrap();
        }
    }
    totals.map(|total| total / queries.len() as u32)
}

/// Half the writes add a reply to a stored thread and half a new thread, as tools do.
#[test]
fn incremental_writes_match_import_size() {
    let writes = select_scale(120, 10_000);
    let aged = Sandbox::from_jsonl(&generate_corpus(select_scale(500, 100_000)));
    let (store, mut rng) = (aged.open_store(), fastrand::Rng::with_seed(3));
    let snapshot = store.load_snapshot().unwrap();
    let thread_metadata =
        snapshot.stats().boards.keys().flat_map(|board| snapshot.list_board_threads(board));
    let threads: Vec<_> =
        thread_metadata.map(|metadata| snapshot.read_thread_at(metadata).unwrap()).collect();
    drop(snapshot);
    let started_at = Instant::now();
    for id in (1_000_000..).take(writes) {
        let [template, target] = [(); 2].map(|()| rng.choice(&threads).unwrap());
        let (key, floor) = match id % 2 {
            0 => (ThreadRef { id, ..target.metadata.key.clone() }, 0),
            _ => (target.metadata.key.clone(), target.posts.len() as u32),
        };
        let posts = vec![Post { id, floor, ..rng.choice(&template.posts).unwrap().clone() }];
        let updates = vec![Thread { posts, ..Thread::new(key) }.into()];
        store.save_batch(WriteBatch { updates, ..WriteBatch::default() }).unwrap();
    }
    let mean_write_time = started_at.elapsed() / writes as u32;

    let fresh = Sandbox::from_jsonl(&aged.export_jsonl());
    let sizes = [&aged, &fresh].map(|sandbox| get_directory_size(&sandbox.data_directory()));
    let segments =
        [&aged, &fresh].map(|sandbox| sandbox.open_store().load_snapshot().unwrap().segments.len());
    eprintln!(
        "{writes} writes of {mean_write_time:.1?}; aged and fresh: {sizes:?} bytes, {segments:?} segments"
    );
    assert!(sizes[0] * 2 <= sizes[1] * 3 && segments[0] <= segments[1] + 10);
    if is_long_run() {
        let times = measure_query_times([&aged, &fresh]);
        eprintln!("mean query time, aged and fresh: {times:.1?}");
        assert!(times[0] * 2 <= times[1] * 3);
    }
}

#[test]
fn checkpoint_db_size_is_bounded() {
    let (sandbox, commits) = (Sandbox::new(), select_scale(150, 10_000));
    let (store, started_at, mut max_bytes) = (sandbox.open_store(), Instant::now(), 0);
    for commit in 0..commits {
        let mut transaction = store.begin_transaction(&CancellationToken::default()).unwrap();
        let checkpoints = transaction.checkpoints_mut().unwrap();
        assert_eq!(checkpoints.len(), commit.min(300) as usize);
        checkpoints.insert(format!("board/{}", commit % 300), json!([commit, "x".repeat(200)]));
        // Over 128 KiB in total, and different in every commit.
        let job = transaction.coverage.boards.entry("Job".parse().unwrap()).or_default();
        job.unforgotten = (0..20_000).map(|id| 1_000_000 + u64::from(commit) + id).collect();
        transaction.commit().unwrap();
        max_bytes = max_bytes.max(get_directory_size(&sandbox.data_directory().join("ledger")));
    }
    eprintln!(
        "{commits} checkpoints of {:.1?}: at most {max_bytes} bytes",
        started_at.elapsed() / commits
    );
    assert!(max_bytes < 8 << 20);
}

#[test]
#[cfg(target_os = "linux")]
fn server_memory_and_files_are_bounded() {
    let forum = MockForum::start();
    let sandbox =
        Sandbox::from_jsonl(&generate_corpus(select_scale(500, 20_000))).with_forum_session(&forum);
    let (mut server, queries) =
        (sandbox.start_server(&["serve"]), corpus::CorpusGenerator::new(2).generate_queries());
    let mut queries = queries.lines().map(|line| line.split('\t').nth(1).unwrap()).cycle();
    let (calls, mut samples) = (select_scale(1000, 100_000), Vec::new());
    for call in 1..=calls {
        match call % 100 {
            0 => server.call_tool("get_index_status", json!({})),
            1 => server.call_tool("list_boards", json!({})),
            2 => server.call_tool("get_thread", json!({"board": "Job", "thread_id": 100})),
            3 => server.call_tool_raw("search_posts", json!({"board": format!("Absent{call}")})),
            _ => server.call_tool("search_posts", json!({"query": queries.next()})),
        };
        if call % (calls / 5) == 0 {
            let process = format!("/proc/{}", server.pid());
            let open = Path::new(&process).join("fd").read_dir().unwrap().count();
            let maps = fs::read_to_string(format!("{process}/maps")).unwrap();
            let mapped = maps.lines().filter(|line| line.contains("/index/")).count();
            samples.push((read_status_kilobytes(server.pid(), "RssAnon").unwrap(), open + mapped));
        }
    }
    eprintln!("{calls} calls; private kB and open or mapped files after each fifth: {samples:?}");
    let (first, last) = (samples[0], samples[4]);
    // Under load the runtime starts a few more workers, each with its own allocator heap.
    let worker_heap_kilobytes = 30_000;
    assert!(last.0 <= first.0 * 5 / 4 + worker_heap_kilobytes && last.1 <= first.1 + 7);
}
