//! `count_posts`: its totals and groups, against a linear scan.

use std::collections::{BTreeMap, BTreeSet};

use byr_mcp::service::{CountArguments, CountResult, GroupBy};
use fastrand::Rng;

use super::properties::{build_corpus, scan_for_term};
use super::*;

fn count_threads(index: &TestIndex, arguments: &CountArguments) -> anyhow::Result<CountResult> {
    let request = arguments.to_request(&index.service)?;
    index.service.count_posts(&request, &CancellationToken::default())
}

fn list_groups(result: &CountResult) -> Vec<(&str, u64, u64)> {
    result.groups.iter().map(|it| (&*it.key, it.counts.threads, it.indexed_threads)).collect()
}

fn get_field<'a>(post: &'a Value, name: &str) -> &'a str {
    post[name].as_str().unwrap()
}

fn quote_term(term: &str) -> String {
    if term.contains([' ', ':', '+']) { format!("\"{term}\"") } else { term.to_owned() }
}

#[test]
fn counts_equal_linear_scan() {
    let (corpus, mut random) = (build_corpus(11), Rng::with_seed(12));
    let mut nonempty_count = 0;
    for _ in 0..120 {
        let [a, b, c, d] = [(); 4].map(|()| corpus.sample_term(&mut random));
        let [x, y] = [&a, &b].map(|term| quote_term(term));
        let (form, has_board, has_dates) = (random.u8(..7), random.u8(..3) == 0, random.bool());
        let group_by = [GroupBy::Year, GroupBy::Month, GroupBy::Board, GroupBy::Term];
        let group_by = group_by[random.usize(..4)];
        let query = match form {
            0 => format!("{x} {y}"),
            1 => format!("{x} -{y}"),
            2 => format!("title:{x} OR {y}"),
            3 => format!("{x} is:op"),
            4 => String::new(),
            _ => x,
        };
        let has_term = |post: &Value, term: &str| {
            ["title", "body"].iter().any(|name| scan_for_term(get_field(post, name), term))
        };
        let passes_filters = |post: &&Value| {
            (!has_board || get_field(post, "board") == "Job")
                && (!has_dates || ("2021".."2023").contains(&get_field(post, "posted_at")))
        };
        let is_match = |post: &&Value, has_terms: bool| match form {
            0 => has_term(post, &a) && has_term(post, &b),
            1 => has_term(post, &a) && !has_term(post, &b),
            2 => scan_for_term(get_field(post, "title"), &a) || has_term(post, &b),
            3 => has_term(post, &a) && post["floor"] == 0,
            4 => has_terms || post["floor"] == 0,
            _ => has_term(post, &a),
        };
        let get_key = |post: &Value| match group_by {
            GroupBy::Year => get_field(post, "posted_at")[..4].to_owned(),
            GroupBy::Month => get_field(post, "posted_at")[..7].to_owned(),
            _ => get_field(post, "board").to_owned(),
        };
        let posts = || corpus.posts.values().filter(passes_filters);
        let mut first_matches = BTreeMap::new();
        for post in posts().filter(|post| is_match(post, false)) {
            first_matches.entry(post["thread_id"].as_u64()).or_insert(post);
        }
        let mut expected = BTreeMap::<String, u64>::new();
        let terms = if group_by == GroupBy::Term { vec![c, d] } else { Vec::new() };
        for term in &terms {
            let matches = posts().filter(|post| is_match(post, true) && has_term(post, term));
            let threads: BTreeSet<_> = matches.map(|post| post["thread_id"].as_u64()).collect();
            expected.insert(quote_term(term), threads.len() as u64);
        }
        for post in first_matches.values().filter(|_| terms.is_empty()) {
            *expected.entry(get_key(post)).or_default() += 1;
        }
        expected.retain(|_, thread_count| *thread_count > 0);

        let arguments = CountArguments {
            query,
            board: has_board.then(|| "Job".into()),
            start_date: has_dates.then(|| "2021".into()),
            end_date: has_dates.then(|| "2022".into()),
            exact_only: true,
            group_by: Some(group_by),
            terms: terms.iter().map(|term| quote_term(term)).collect(),
            ..CountArguments::default()
        };
        let result = count_threads(&corpus.index, &arguments).unwrap();
        assert_eq!(result.counts.threads, first_matches.len() as u64, "{arguments:?}");
        let groups = result.groups.iter().filter(|group| group.counts.threads > 0);
        let actual: BTreeMap<_, _> = groups.map(|it| (it.key.clone(), it.counts.threads)).collect();
        assert_eq!(actual, expected, "{arguments:?}");
        for group in &result.groups {
            let is_in_group = |post: &Value| !terms.is_empty() || get_key(post) == group.key;
            let threads = posts().filter(|post| post["floor"] == 0 && is_in_group(post));
            assert_eq!(group.indexed_threads, threads.count() as u64, "{arguments:?}");
        }
        nonempty_count += usize::from(!expected.is_empty());
    }
    assert!(nonempty_count > 50, "only {nonempty_count} queries had matches");
}

#[test]
fn equivalent_counts_equal_the_hits_of_a_search() {
    let (corpus, mut random) = (build_corpus(13), Rng::with_seed(14));
    for _ in 0..60 {
        let [a, b] = [(); 2].map(|()| corpus.sample_term(&mut random));
        let query = [format!("{a} {b}"), format!("{a} -{b}"), a][random.usize(..3)].clone();
        let search = SearchArguments { sort: Sort::Newest, ..build_arguments(&query) };
        let arguments = CountArguments { query, ..CountArguments::default() };
        let counts = count_threads(&corpus.index, &arguments).unwrap().counts;
        let hit_count = corpus.rank_exhaustively(&search).len() as u64;
        assert_eq!(counts.distinct_threads, hit_count, "{arguments:?}");
    }
}

#[test]
fn counts_reposts_and_incidental_substrings_separately() {
    let advert = "本单位面向应届毕业生招聘若干名工程师，欢迎打算考公，或者考研的同学同时投递简历，工作地点在北京，待遇从优，有意者请站内联系。";
    let index =
        TestIndex::from_texts(&[advert, advert, "想考公共营养师", "今年国考报名了", "食堂"]);
    let arguments = CountArguments { query: "考公".into(), ..CountArguments::default() };
    let counts = count_threads(&index, &arguments).unwrap().counts;
    assert_eq!((counts.threads, counts.distinct_threads, counts.incidental_threads), (4, 3, 1));
}

#[test]
fn lists_empty_periods_that_the_index_covers() {
    let posts = [("2019", "滑板"), ("2020", "食堂"), ("2022", "滑板"), ("2023", "食堂")];
    let index = TestIndex::from_posts((1..).zip(posts).map(|(id, (year, body))| {
        with_field(
            build_post(id, 0, "", body),
            "posted_at",
            &format!("{year}-12-31T23:59:59+08:00"),
        )
    }));
    let group_by = Some(GroupBy::Year);
    let arguments =
        CountArguments { query: "滑板".into(), group_by, ..CountArguments::default() };
    let result = count_threads(&index, &arguments).unwrap();
    assert_eq!(list_groups(&result), [("2019", 1, 1), ("2020", 0, 1), ("2022", 1, 1)]);
}

#[test]
fn a_vocabulary_group_stands_for_its_members() {
    let index = TestIndex::from_texts(&["农行校招", "农业银行笔试", "腾讯内推", "食堂"]);
    let arguments =
        CountArguments { terms: vec!["用人单位".into()], ..CountArguments::default() };
    let result = count_threads(&index, &arguments).unwrap();
    assert_eq!(list_groups(&result), [("农业银行", 2, 4), ("腾讯", 1, 4)]);
    let result = count_threads(&index, &CountArguments { limit: Some(1), ..arguments }).unwrap();
    assert_eq!(result.groups.len(), 1);
    assert!(result.notes.join(" ").contains("1 smaller group"), "{:?}", result.notes);
}

#[test]
fn rejects_invalid_terms() {
    let index = TestIndex::from_texts(&["食堂"]);
    for (group_by, terms, expected) in [
        (None, vec!["词".to_owned(); 51], "at most 50"),
        (None, vec!["长".repeat(101)], "over 100 characters"),
        (None, vec!["!!".into()], "no word"),
        (None, vec!["a board:Job".into()], "move that to the query"),
        (Some(GroupBy::Term), Vec::new(), "needs terms"),
        (Some(GroupBy::Year), vec!["食堂".into()], "only when grouping by term"),
    ] {
        let arguments = CountArguments { group_by, terms, ..CountArguments::default() };
        let error = count_threads(&index, &arguments).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn alternatives_are_united_in_the_total_and_in_each_term() {
    let index =
        TestIndex::from_texts(&["滑板 北京", "轮滑 北京", "滑板 轮滑 上海", "轮滑 广告", "北京"]);
    let arguments = CountArguments {
        query: "滑板 -广告".into(),
        alternative_queries: vec!["轮滑".into()],
        terms: vec!["北京".into(), "上海".into()],
        ..CountArguments::default()
    };
    let result = count_threads(&index, &arguments).unwrap();
    assert_eq!(result.counts.threads, 3);
    assert_eq!(list_groups(&result), [("北京", 2, 5), ("上海", 1, 5)]);
}
