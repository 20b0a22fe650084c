//! Matching and ranking, through the service layer.

mod alternatives;
mod boolean;
mod cjk_regressions;
mod confidence;
mod count;
mod properties;
mod ranking;
mod reposts;
mod similar;
mod spelling;
mod syntax;
mod variants;

use std::time::Duration;

use byr_mcp::config::Settings;
use byr_mcp::search::{Confidence, MatchKind, Sort};
use byr_mcp::service::{SearchArguments, SearchResult, Service};
use byr_mcp::store::{Store, jsonl};
use byr_mcp::util::cancellation::CancellationToken;
use serde_json::{Value, json};

struct TestIndex {
    service: Service,
    _directory: tempfile::TempDir,
}

/// Builds a post on Talking, with an id derived from `thread` and `floor`.
fn build_post(thread: u64, floor: u64, title: &str, body: &str) -> Value {
    json!({
        "board": "Talking", "thread_id": thread, "post_id": thread + 1000 * floor, "floor": floor,
        "title": title, "author": "u1", "posted_at": "2024-03-05T10:00:00+08:00", "body": body,
    })
}

fn with_field(mut post: Value, field: &str, value: &str) -> Value {
    post[field] = value.into();
    post
}

fn build_arguments(query: &str) -> SearchArguments {
    SearchArguments { query: query.to_owned(), limit: 100, ..SearchArguments::default() }
}

impl TestIndex {
    fn from_posts(posts: impl IntoIterator<Item = Value>) -> TestIndex {
        let directory = tempfile::tempdir().unwrap();
        let base_url = "http://127.0.0.1:1".parse().unwrap();
        let settings =
            Settings { database: directory.path().into(), delay: Duration::ZERO, base_url };
        let index = TestIndex { service: Service::new(settings), _directory: directory };
        index.import_posts(posts);
        index
    }

    /// One thread for each text, numbered from 1.
    fn from_texts(texts: &[&str]) -> TestIndex {
        TestIndex::from_posts((1..).zip(texts).map(|(id, text)| build_post(id, 0, "", text)))
    }

    fn import_posts(&self, posts: impl IntoIterator<Item = Value>) {
        let lines: String = posts.into_iter().map(|post| format!("{post}\n")).collect();
        let input = std::io::Cursor::new(lines);
        let report = jsonl::import_jsonl(
            &Store::new(self.service.data_directory()),
            input,
            &CancellationToken::default(),
            &mut || {},
        );
        assert_eq!(report.unwrap().bad_line_count, 0);
    }

    fn search(&self, query: &str) -> SearchResult {
        self.service.search_posts(&build_arguments(query)).unwrap()
    }

    fn search_ids(&self, arguments: SearchArguments) -> Vec<u64> {
        self.service
            .search_posts(&arguments)
            .unwrap()
            .hits
            .iter()
            .map(|hit| hit.thread.thread_id)
            .collect()
    }

    /// Returns the sorted ids of the exact and equivalent hits, which every sort order must agree on.
    #[track_caller]
    fn search_full_ids(&self, query: &str) -> Vec<u64> {
        let [by_relevance, by_date] = [Sort::Relevance, Sort::Newest].map(|sort| {
            let result =
                self.service.search_posts(&SearchArguments { sort, ..build_arguments(query) });
            let hits =
                result.unwrap().hits.into_iter().filter(|hit| hit.kind != MatchKind::Partial);
            let mut ids: Vec<_> = hits.map(|hit| hit.thread.thread_id).collect();
            ids.sort_unstable();
            ids
        });
        assert_eq!(by_relevance, by_date, "{query}");
        by_date
    }

    /// Formats the hits in rank order: `=` marks an equivalent hit, `~` a partial one, `#` a floor.
    fn format_hits(&self, query: &str) -> String {
        let labels = self.search(query).hits.into_iter().map(|hit| {
            let kind = match hit.kind {
                MatchKind::Exact => "",
                MatchKind::Equivalent => "=",
                MatchKind::Partial => "~",
            };
            let floor = hit.floor.filter(|&floor| floor > 0).map(|floor| format!("#{floor}"));
            format!("{kind}{}{}", hit.thread.thread_id, floor.unwrap_or_default())
        });
        labels.collect::<Vec<_>>().join(" ")
    }
}

/// Returns a property-test runner with a fixed seed.
fn build_runner(case_count: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
    let config = Config { cases: case_count, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}
