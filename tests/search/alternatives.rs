//! Alternative queries: fusion, union, filters, paging and trimming.

use super::*;

fn with_alternatives(query: &str, alternatives: &[&str]) -> SearchArguments {
    let alternative_queries = alternatives.iter().map(|&text| text.to_owned()).collect();
    SearchArguments { alternative_queries, ..build_arguments(query) }
}

#[test]
fn alternative_hits_outrank_incidental_matches_and_report_their_query() {
    let index = TestIndex::from_texts(&["窗外的风景", "鹦鹉太吵", "虎皮鹦鹉 噪声", "食堂"]);
    let arguments = with_alternatives("窗外那只鸟叫个不停", &["鹦鹉", "鹦鹉 噪声"]);
    let hits = index.service.search_posts(&arguments).unwrap().hits;
    let summary = hits
        .iter()
        .map(|hit| (hit.thread.thread_id, hit.kind, hit.confidence, hit.matched_query.as_deref()));
    assert_eq!(
        Vec::from_iter(summary),
        [
            (3, MatchKind::Exact, Confidence::High, Some("鹦鹉")),
            (2, MatchKind::Exact, Confidence::High, Some("鹦鹉")),
            (1, MatchKind::Partial, Confidence::Low, None),
        ]
    );
    assert_eq!(hits[1].snippet.to_string(), "**鹦鹉**太吵");
}

#[test]
fn full_match_of_the_query_has_no_matched_query() {
    let index = TestIndex::from_texts(&["鹦鹉和仓鼠"]);
    let hits = index.service.search_posts(&with_alternatives("仓鼠", &["鹦鹉"])).unwrap().hits;
    assert_eq!((hits.len(), &hits[0].matched_query), (1, &None));
}

#[test]
fn other_sort_orders_return_the_union() {
    let posts = (1..).zip(["鹦鹉", "仓鼠", "金鱼", "仓鼠和鹦鹉"]).map(|(id, text)| {
        with_field(build_post(id, 0, text, ""), "posted_at", &format!("202{id}-01-01"))
    });
    let index = TestIndex::from_posts(posts);
    for (sort, expected) in [(Sort::Newest, [4, 2, 1]), (Sort::Oldest, [1, 2, 4])] {
        let arguments = SearchArguments { sort, ..with_alternatives("鹦鹉", &["仓鼠"]) };
        assert_eq!(index.search_ids(arguments), expected);
    }
}

#[test]
fn filters_and_exclusions_bind_alternatives() {
    let index = TestIndex::from_posts([
        build_post(1, 0, "仓鼠", ""),
        build_post(2, 0, "仓鼠", "出售"),
        with_field(build_post(3, 0, "仓鼠", ""), "board", "Job"),
        build_post(4, 0, "闲聊", "无"),
        build_post(4, 1, "闲聊", "仓鼠"),
    ]);
    for query in ["鹦鹉 -出售 board:Talking is:op", "-出售 -board:Job is:op"] {
        assert_eq!(index.search_ids(with_alternatives(query, &["仓鼠"])), [1], "{query}");
    }
}

#[test]
fn trims_empty_repeated_and_excess_alternatives() {
    let index = TestIndex::from_texts(&["aa", "bb", "cc", "dd", "ee", "ff", "gg"]);
    let alternatives = ["", "AA", "bb", " bb ", "?!", "cc", "dd", "ee", "ff board:Job", "gg"];
    let result = index.service.search_posts(&with_alternatives("aa", &alternatives)).unwrap();
    assert_eq!(result.hits.len(), 6);
    let notes = result.notes.concat();
    for expected in ["4 empty or repeated alternatives", "the last 1 alternative:", "a board"] {
        assert!(notes.contains(expected), "{notes}");
    }
    assert!(index.service.search_posts(&with_alternatives("aa", &[&"长".repeat(1001)])).is_err());
}
