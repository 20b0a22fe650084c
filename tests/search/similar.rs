//! `similar_to`, through the service and the real binary.

use super::*;
use crate::support::Sandbox;

const SOURCE_URL: &str = "https://bbs.byr.cn/article/Talking/1";

fn build_posts() -> Vec<Value> {
    let source = ("智齿发炎了，校医院能拔牙吗", "右边的智齿疼了三天，想知道拔牙能不能报销");
    let threads = [
        source,
        source,
        ("拔智齿经历", "在校医院拔牙，智齿半小时就拔完了"),
        ("口腔医院挂号", "智齿发炎要先消炎再拔牙，周末也有号"),
        ("出一辆自行车", "骑了三天，想知道有没有人要"),
        ("食堂", "麻辣烫不错"),
        ("？", "！"),
    ];
    (1..).zip(threads).map(|(id, (title, body))| build_post(id, 0, title, body)).collect()
}

fn build_similar_arguments(url: &str, query: &str) -> SearchArguments {
    SearchArguments { similar_to: Some(url.to_owned()), ..build_arguments(query) }
}

#[test]
fn finds_subject_without_thread_and_its_reposts() {
    let index = TestIndex::from_posts(build_posts());
    for sort in [Sort::Relevance, Sort::Newest] {
        let ids =
            index.search_ids(SearchArguments { sort, ..build_similar_arguments(SOURCE_URL, "") });
        assert!(matches!(ids[..], [3, 4, ..] | [4, 3, ..]), "{sort:?}: {ids:?}");
        assert!(![1, 2, 6].iter().any(|id| ids.contains(id)), "{sort:?}: {ids:?}");
    }
}

#[test]
fn query_narrows_similar_threads() {
    let index = TestIndex::from_posts(build_posts());
    assert_eq!(index.search_ids(build_similar_arguments(SOURCE_URL, "周末"))[0], 4);
    assert_eq!(index.search_ids(build_similar_arguments(SOURCE_URL, "\"半小时\"")), [3]);
    assert!(!index.search_ids(build_similar_arguments(SOURCE_URL, "-周末")).contains(&4));
}

#[test]
fn reports_unusable_threads() {
    let index = TestIndex::from_posts(build_posts());
    let search = |url| index.service.search_posts(&build_similar_arguments(url, ""));
    for (url, expected) in [
        ("https://bbs.byr.cn/article/Talking/99", "get_thread"),
        ("https://bbs.byr.cn/article/Talking/7", "no keyword"),
        ("智齿", "similar_to"),
    ] {
        let message = search(url).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    let result = search("https://bbs.byr.cn/article/Talking/6").unwrap();
    assert!(result.hits.is_empty() && result.notes.concat().contains("No other"), "{result:?}");
}

#[test]
fn commands_and_tools_accept_similar_to_and_correct_spelling() {
    let sandbox = Sandbox::new();
    let lines: String = build_posts().iter().map(|post| format!("{post}\n")).collect();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("posts.jsonl");
    std::fs::write(&path, lines).unwrap();
    sandbox.run_cli(&["import", path.to_str().unwrap()]).expect_success();
    let mut client = sandbox.start_server(&[]);
    let run_json = |arguments: &[&str]| sandbox.run_cli(arguments).expect_json();
    for threads in [
        &run_json(&["search", "--json", "--similar-to", SOURCE_URL])["hits"],
        &run_json(&["gather", "--json", "--no-fetch", "--similar-to", SOURCE_URL])["threads"],
        &client.call_tool("search_posts", json!({"similar_to": SOURCE_URL}))["hits"],
        &client.call_tool("gather_posts", json!({"similar_to": SOURCE_URL, "fetch": false}))["threads"],
    ] {
        assert!(matches!(threads[0]["thread_id"].as_u64(), Some(3 | 4)), "{threads}");
    }
    let result = client.call_tool("gather_posts", json!({"query": "malatang", "fetch": false}));
    assert_eq!(result["corrected_query"], "麻辣烫");
    assert_eq!(result["threads"][0]["matched_query"], "麻辣烫");
    assert_eq!(result["threads"][0]["posts"][0]["text"], "麻辣烫不错");
    assert_eq!(run_json(&["search", "--json", "食糖"])["corrected_query"], Value::Null);
    assert_eq!(run_json(&["search", "--json", "麻辣躺"])["corrected_query"], "麻辣烫");
}
