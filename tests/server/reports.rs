//! The chart of `count`, and `--format markdown` and `csv`.

use serde_json::json;

use super::create_demo_sandbox;
use crate::support::Sandbox;

const HOSTILE_TEXTS: [&str; 7] = [
    "=1+1",
    " @SUM(A1),\"x\"",
    "-2+3",
    "](javascript:alert(1))",
    "<img src=x onerror=alert(1)> ![a](http://example.com/a.png)",
    "# a | **b** `c` www.example.com",
    "1. \u{1b}[31m&lt;b&gt;\n\n---\n[a]: http://example.com",
];

fn create_hostile_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let lines = (1..).zip(HOSTILE_TEXTS).map(|(id, text): (u64, _)| {
        let post = json!({
            "board": "Job", "thread_id": id, "post_id": id, "floor": 0, "title": text,
            "author": text, "posted_at": "2024-03-05T10:00:00+08:00", "body": format!("{text} 滑板"),
        });
        let top10 = json!([{"day": "2024-03-05", "rank": id, "count": 5}]);
        let thread =
            json!({"kind": "thread", "board": "Job", "thread_id": id, "titles": [], "top10": top10});
        format!("{post}\n{thread}\n")
    });
    std::fs::write(sandbox.home().join("posts.jsonl"), lines.collect::<String>()).unwrap();
    sandbox.run_cli(&["import", "posts.jsonl"]).expect_success();
    sandbox
}

const COMMANDS: [&[&str]; 3] =
    [&["search", "滑板"], &["gather", "滑板", "--no-fetch"], &["top10", "--end-date", "2024"]];

#[test]
fn csv_has_a_byte_order_mark_and_no_formula() {
    let sandbox = create_hostile_sandbox();
    for command in COMMANDS {
        let output = sandbox.run_cli(&[command, &["--format", "csv"]].concat()).expect_success();
        assert!(output.starts_with('\u{FEFF}') && output.ends_with("\r\n"), "{output}");
        let mut reader = csv::Reader::from_reader(output.as_bytes());
        let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
        assert_eq!(rows.len(), HOSTILE_TEXTS.len(), "{output}");
        assert!(rows[0].iter().next_back().unwrap().contains("index"), "{output}");
        let cells: Vec<_> = rows.iter().flatten().collect();
        assert!(!cells.iter().any(|cell| cell.starts_with(['=', '+', '-', '@', ' '])), "{output}");
        for expected in ["'=1+1", "https://bbs.byr.cn/article/Job/1", "2024-03-05 10:00:00"] {
            assert!(cells.contains(&expected), "{expected} is not in {output}");
        }
    }
}

#[test]
fn markdown_has_only_forum_links_and_no_markup_from_posts() {
    let sandbox = create_hostile_sandbox();
    for command in COMMANDS {
        let output = sandbox.run_cli(&[command, &["--format=markdown"]].concat()).expect_success();
        assert!(output.contains(r"[\=1+1](https://bbs.byr.cn/article/Job/1)"), "{output}");
        assert!(output.contains("2024-03-05") && output.contains("Coverage: "), "{output}");
        let without_links = output.replace("](https://bbs.byr.cn/article/Job/", "");
        for markup in ["](", "<", "![", "**", "http:/", "www.", "\u{1b}", "> #", "> ---", "&lt;b"] {
            assert!(!without_links.contains(markup), "{markup:?} is in {output}");
        }
    }
}

#[test]
fn count_gives_the_same_numbers_in_every_format() {
    let sandbox = create_demo_sandbox();
    let run_count = |option| sandbox.run_cli(&["count", "宿舍", "--group-by", "year", option]);
    let result = run_count("--json").expect_json();
    let arguments = json!({"query": "宿舍", "group_by": "year"});
    assert_eq!(sandbox.start_server(&[]).call_tool("count_posts", arguments), result);
    let [chart, markdown, csv] = ["--format=text", "--format=markdown", "--format=csv"]
        .map(|it| run_count(it).expect_success());
    let groups = result["groups"].as_array().unwrap();
    assert!(groups.len() > 1 && chart.contains('█'), "{chart}");
    for group in groups {
        let (key, threads) = (group["key"].as_str().unwrap(), &group["threads"]);
        let row = chart.lines().find(|line| line.starts_with(key)).unwrap();
        assert_eq!(row.split_whitespace().nth(1).unwrap(), threads.to_string());
        assert!(row.chars().count() < 80, "{row}");
        assert!(markdown.contains(&format!("| {key} | {threads} |")), "{markdown}");
        assert!(csv.contains(&format!("\n{key},{threads},")), "{csv}");
    }
    let error = sandbox.run_cli(&["count", "--json", "--format", "csv"]).expect_failure();
    assert!(error.contains("mutually exclusive"), "{error}");
}

#[test]
fn a_compact_count_omits_only_derivable_numbers() {
    let sandbox = create_demo_sandbox();
    let mut client = sandbox.start_server(&[]);
    let mut count_groups = |compact: bool| {
        let arguments =
            json!({"terms": ["宿舍", "实习"], "exclude_board": "Job", "compact": compact});
        client.call_tool("count_posts", arguments)["groups"].take()
    };
    let (full_groups, mut compact_groups) = (count_groups(false), count_groups(true));
    assert!(compact_groups.to_string().len() < full_groups.to_string().len());
    for group in compact_groups.as_array_mut().unwrap() {
        let thread_count = group["threads"].clone();
        let group = group.as_object_mut().unwrap();
        group.entry("distinct_threads").or_insert(thread_count);
        group.entry("incidental_threads").or_insert(json!(0));
    }
    assert_eq!(compact_groups, full_groups);
}
