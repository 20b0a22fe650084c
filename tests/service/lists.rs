//! `get_board` and `get_top10`.

use byr_mcp::model::{Day, Provenance, Thread, ThreadRef, Title, Top10Entry};
use byr_mcp::store::Store;
use byr_mcp::util::cancellation::CancellationToken;

use super::*;

#[test]
fn lists_and_stores_board() {
    let forum = MockForum::start();
    (0..40).for_each(|n| _ = forum.create_thread("Job", &format!("招聘{n}"), "正文"));
    let sandbox = create_logged_in_sandbox(&forum);
    let mut client = sandbox.start_server(&[]);
    let page = client.call_tool("get_board", json!({"board": "job", "page": 2}));
    assert_eq!((as_array(&page["threads"]).len(), &page["total_pages"]), (12, &json!(2)));
    assert_eq!([&page["source"], &page["threads"][0]["body"]], ["forum", "not_indexed"]);
    assert_contains(
        client.call_tool_expecting_error("get_board", json!({"board": "Job", "page": 3})),
        "last is page 2",
    );
    assert_contains(
        client.call_tool_expecting_error("get_board", json!({"board": "Advice"})),
        "does not let",
    );

    let sandbox = disconnect_forum(sandbox);
    let mut client = sandbox.start_server(&[]);
    let local_result = client.call_tool("get_board", json!({"board": "Job"}));
    assert_eq!(
        (as_array(&local_result["threads"]).len(), &local_result["source"]),
        (12, &json!("local"))
    );
    assert_contains(
        client.call_tool_expecting_error("get_board", json!({"board": "ML_DM"})),
        "could not be reached",
    );
}

#[test]
fn guest_lists_public_board_from_feed() {
    let forum = MockForum::start();
    let sandbox = create_guest_sandbox(&forum);
    let mut client = sandbox.start_server(&[]);
    let page = client.call_tool("get_board", json!({"board": "Job"}));
    assert_eq!(collect_numbers(&page["threads"], "thread_id"), [200, 100]);
    assert_contains(&page["notes"], "feed");
    assert_contains(
        client.call_tool_expecting_error("get_board", json!({"board": "Friends"})),
        "login",
    );
}

#[test]
fn serves_stored_top_ten_when_offline() {
    let forum = MockForum::start();
    let sandbox = create_guest_sandbox(&forum);
    let live =
        sandbox.start_server(&[]).call_tool("get_top10", json!({"limit": 2, "preview_chars": 4}));
    assert_eq!(collect_numbers(&live["entries"], "rank"), [1, 2]);
    assert_eq!(live["entries"][0]["preview"].as_str().unwrap().chars().count(), 4);
    assert_eq!(live["entries"][0]["top10_date"], Day::today().to_string());
    let local_result = disconnect_forum(sandbox)
        .start_server(&[])
        .call_tool("get_top10", json!({"limit": 2, "preview_chars": 4}));
    assert_eq!(
        (&local_result["entries"], &local_result["source"]),
        (&live["entries"], &json!("local"))
    );
    assert_contains(Sandbox::new().run_cli(&["top10"]).expect_failure(), "could not be reached");
}

#[test]
fn date_range_ranks_threads_and_lists_missing_days() {
    let forum = MockForum::start();
    let sandbox = create_guest_sandbox(&forum);
    let store = Store::new(&sandbox.data_directory());
    let mut transaction = store.begin_transaction(&CancellationToken::default()).unwrap();
    for (id, day, rank, count) in [
        (1, "2023-05-31", 1, 900),
        (1, "2023-06-01", 2, 10),
        (2, "2023-06-01", 1, 50),
        (3, "2023-06-03", 1, 70),
    ] {
        let mut thread = Thread::new(ThreadRef { board: "Job".parse().unwrap(), id });
        thread
            .metadata
            .titles
            .push(Title { text: format!("话题{id}"), provenance: Provenance::default() });
        thread.metadata.top10.push(Top10Entry {
            day: day.parse().unwrap(),
            rank,
            count: Some(count),
        });
        transaction.add_updates([thread.into()]);
    }
    transaction.commit().unwrap();
    let run_top10 = |start, end| {
        sandbox.run_cli(&["top10", "--start-date", start, "--end-date", end, "--json"])
    };
    let month = run_top10("2023-06", "2023-06").expect_json();
    assert_eq!(collect_numbers(&month["entries"], "thread_id"), [3, 2, 1]);
    assert_eq!(month["entries"][2]["top10_date"], "2023-06-01");
    assert_contains(&month["notes"], "28 days: 2023-06-02, 2023-06-04 to 2023-06-30");
    assert_eq!(
        collect_numbers(
            &run_top10("2023-06-01", "2023-06-01").expect_json()["entries"],
            "thread_id"
        ),
        [2, 1]
    );
    assert_contains(&run_top10("2001", "2001").expect_json()["notes"], "365 days");
    assert_contains(run_top10("2999", "2999").expect_failure(), "in the future");
    assert!(forum.take_requests().is_empty());
}
