//! Relative dates, excluded boards, and board lookup by subject.

use byr_mcp::model::Day;
use serde_json::{Value, json};

use crate::support::Sandbox;

/// Each thread's id is its age in days, plus 1.
pub(crate) fn create_dated_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let threads = [("Job", 0), ("JobInfo", 3), ("Job", 20), ("Talking", 200), ("JobInfo", 500)];
    let lines = threads.map(|(board, age_days)| {
        let post = json!({
            "board": board, "thread_id": age_days + 1, "post_id": age_days + 1, "floor": 0,
            "title": format!("实习第{age_days}篇"), "body": format!("c++ 见闻 {age_days}"),
            "posted_at": Day::today().add_days(-age_days),
        });
        format!("{post}\n")
    });
    std::fs::write(sandbox.home().join("posts.jsonl"), lines.concat()).unwrap();
    sandbox.run_cli(&["import", "posts.jsonl"]).expect_success();
    sandbox
}

/// Returns the sorted thread ids of a search or gather result.
pub(crate) fn list_thread_ids(result: &Value) -> Vec<u64> {
    let threads = result.get("hits").unwrap_or(&result["threads"]).as_array().unwrap();
    let mut ids: Vec<_> = threads.iter().map(|hit| hit["thread_id"].as_u64().unwrap()).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn accepts_relative_dates() {
    let sandbox = create_dated_sandbox();
    let mut client = sandbox.start_server(&[]);
    for (name, date, expected) in [
        ("start_date", "7d", &[1, 4][..]),
        ("start_date", "昨天", &[1]),
        ("start_date", "3m", &[1, 4, 21]),
        ("start_date", "1y", &[1, 4, 21, 201]),
        ("end_date", "2w", &[21, 201, 501]),
    ] {
        for tool in ["search_posts", "gather_posts"] {
            let result =
                client.call_tool(tool, json!({"query": "实习", name: date, "fetch": false}));
            assert_eq!(list_thread_ids(&result), expected, "{tool} {name} {date}");
        }
    }
    let error = client.call_tool_expecting_error("search_posts", json!({"start_date": "7x"}));
    assert!(error.contains("7x") && error.contains("7d"), "{error}");
    client.call_tool("get_top10", json!({"start_date": "2w", "end_date": "yesterday"}));
}

#[test]
fn excluded_boards_leave_hits_and_coverage() {
    let sandbox = create_dated_sandbox();
    let mut client = sandbox.start_server(&[]);
    for tool in ["search_posts", "gather_posts"] {
        let arguments = json!({"query": "实习", "exclude_board": ["jobinfo"], "fetch": false});
        let result = client.call_tool(tool, arguments);
        assert_eq!(list_thread_ids(&result), [1, 21, 201]);
        let coverage = result["coverage"].as_str().unwrap();
        assert!(coverage.starts_with("The index has 3 threads outside JobInfo"), "{coverage}");
    }
    for (arguments, expected) in [
        (json!({"board": "Job,JobInfo", "exclude_board": "Job"}), "2 threads on JobInfo,"),
        (json!({"query": "-board:Job", "start_date": "3m"}), "1 thread outside Job begun"),
        (json!({"exclude_board": "Job,JobInfo,Talking"}), "has 0 threads"),
        (json!({"board": "Job", "exclude_board": "Job"}), "no thread was searched"),
    ] {
        let result = client.call_tool("search_posts", arguments);
        assert!(result["coverage"].as_str().unwrap().contains(expected), "{result}");
    }
    let error = client.call_tool_expecting_error("search_posts", json!({"exclude_board": "Jbo"}));
    assert!(error.contains("did you mean Job"), "{error}");
    for command in [&["search"][..], &["gather", "--no-fetch"]] {
        let options = ["实习", "--json", "--exclude-board", "Job", "--exclude-board=JobInfo"];
        let result = sandbox.run_cli(&[command, &options].concat()).expect_json();
        assert_eq!(list_thread_ids(&result), [201]);
    }
}

#[test]
fn finds_boards_by_subject() {
    let sandbox = Sandbox::new();
    for (subject, expected) in [
        ("保研", &["AimGraduate"][..]),
        ("考公", &["CivilServant"]),
        ("想在学校附近租房", &["House", "House_Agent"]),
        ("二手", &["BookTrade", "Advertising", "ComputerTrade"]),
        ("LeetCode", &["ACM_ICPC"]),
    ] {
        let result = sandbox.run_cli(&["boards", subject, "--json"]).expect_json();
        let boards = result["boards"].as_array().unwrap().iter().take(6);
        let names: Vec<_> = boards.map(|board| board["name"].as_str().unwrap()).collect();
        assert!(expected.iter().all(|name| names.contains(name)), "{subject}: {names:?}");
    }
    let error = sandbox.run_cli(&["search", "加分", "-b", "推免"]).expect_failure();
    assert!(error.contains("did you mean AimGraduate"), "{error}");
}
