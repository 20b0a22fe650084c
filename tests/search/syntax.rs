//! Operators, filters, sort orders, and the notes on an empty result.

use super::*;

fn build_job_index() -> TestIndex {
    let with_date = |post, day| with_field(post, "posted_at", day);
    TestIndex::from_posts([
        with_date(with_field(build_post(1, 0, "算法实习", "北京"), "board", "Job"), "2022-01-01"),
        with_date(
            with_field(build_post(1, 1, "算法实习", "远程也行"), "board", "Job"),
            "2025-01-01",
        ),
        with_date(build_post(2, 0, "实习 社招", "上海"), "2023-06-30T23:59:59+08:00"),
        with_date(build_post(3, 0, "闲聊", "实习太累，想远程"), "2023-07-01T00:00:00+08:00"),
    ])
}

#[test]
fn operators_apply_to_every_match_kind() {
    let index = build_job_index();
    let search_sorted_ids = |query| {
        let mut ids = index.search_ids(build_arguments(query));
        ids.sort_unstable();
        ids
    };
    assert_eq!(search_sorted_ids("实习 没有的词 -社招"), [1, 3]);
    assert_eq!(search_sorted_ids("实习 北京 OR 上海"), [1, 2]);
    assert_eq!(search_sorted_ids("title:实习 远程"), [1, 2]);
    assert_eq!(search_sorted_ids("远程 is:op"), [3]);
    assert_eq!(search_sorted_ids("\"远程\" 上海"), [1, 3]);
    assert_eq!(search_sorted_ids("实习 board:job"), [1]);
    assert_eq!(search_sorted_ids("实习 board:谈天说地"), [2, 3]);
}

#[test]
fn sorts_by_selected_post() {
    let index = build_job_index();
    let search_by =
        |query, sort| index.search_ids(SearchArguments { sort, ..build_arguments(query) });
    assert_eq!(
        [search_by("实习", Sort::Newest), search_by("实习", Sort::Oldest)],
        [[3, 2, 1], [1, 2, 3]]
    );
    assert_eq!(
        [search_by("实习", Sort::Replies), search_by("", Sort::Relevance)],
        [[1, 3, 2], [3, 2, 1]]
    );
    assert_eq!(search_by("远程", Sort::Newest), [1, 3]);
}

#[test]
fn dates_are_inclusive_days_in_beijing() {
    let index = build_job_index();
    let search_range = |start: &str, end: &str| {
        index.search_ids(SearchArguments {
            start_date: Some(start.into()),
            end_date: Some(end.into()),
            ..build_arguments("实习")
        })
    };
    assert_eq!(
        [
            search_range("2023", "2023-06"),
            search_range("2023年7月1日", "20230701"),
            search_range("2025", "2025")
        ],
        [[2], [3], [1]]
    );
}

#[test]
fn explains_empty_result() {
    let index = build_job_index();
    let assert_note = |arguments: SearchArguments, expected: &str| {
        let result = index.service.search_posts(&arguments).unwrap();
        assert!(result.hits.is_empty() && result.notes.concat().contains(expected), "{result:?}");
    };
    assert_note(
        SearchArguments { end_date: Some("2010".into()), ..build_arguments("实习") },
        "other dates do",
    );
    assert_note(
        SearchArguments { board: Some("Food".into()), ..build_arguments("实习") },
        "other boards do",
    );
    assert_note(
        SearchArguments { exact_only: true, ..build_arguments("实习 鹦鹉") },
        "has no \"鹦鹉\"",
    );
    assert_note(
        SearchArguments { exact_only: true, ..build_arguments("北京 上海") },
        "no post holds them all",
    );
    assert_note(SearchArguments { offset: 5, ..build_arguments("实习") }, "past the last hit");
    assert_note(build_arguments("上海 -社招"), "removed by -社招");
    assert_note(build_arguments("也行 is:op"), "drop is:op");
    assert_note(build_arguments("实习 board:Jbo"), "did you mean Job");
}

#[test]
fn coverage_reflects_board_and_date_filters() {
    let index = build_job_index();
    let coverage = |arguments| index.service.search_posts(&arguments).unwrap().coverage;
    assert!(
        coverage(build_arguments("x"))
            .starts_with("The index has 3 threads, 2022-01-01 to 2025-01-01")
    );
    let filtered = SearchArguments {
        board: Some("talking".into()),
        start_date: Some("2023-07".into()),
        ..build_arguments("x")
    };
    let filtered = coverage(filtered);
    assert!(
        filtered.starts_with("The index has 1 thread on Talking begun from 2023-07-01 on"),
        "{filtered}"
    );
    assert!(filtered.contains("`byr-mcp sync full --board Talking`"), "{filtered}");
}

#[test]
fn date_filter_applies_time_of_day() {
    let times = ["08:44:00", "12:00:00", "23:30:00"].map(|time| format!("2024-03-05 {time}"));
    let posts = (1..)
        .zip(&times)
        .map(|(id, time)| with_field(build_post(id, 0, "", "班车"), "posted_at", time));
    let index = TestIndex::from_posts(posts);
    let build_range_arguments = |start: &str, end: &str| SearchArguments {
        start_date: Some(start.into()),
        end_date: Some(end.into()),
        ..build_arguments("班车")
    };
    assert_eq!(index.search_ids(build_range_arguments("2024-03-05 23:00", "2024-03-05")), [3]);
    assert_eq!(index.search_ids(build_range_arguments("2024-03-05", "2024-03-05 12:00")), [2, 1]);
    assert_eq!(
        index.search_ids(build_range_arguments("2024-03-05T04:00:00Z", "2024/3/5 1:00 PM")),
        [2]
    );
    let reversed =
        index.service.search_posts(&build_range_arguments("2024-03-05 13:00", "2024-03-05 12:00"));
    assert!(reversed.unwrap_err().to_string().contains("13:00:00+08:00 is after"));
}

#[test]
fn cancellation_stops_search_and_gather() {
    let (index, cancel) = (build_job_index(), CancellationToken::default());
    cancel.cancel();
    for sort in [Sort::Relevance, Sort::Newest] {
        let arguments = SearchArguments { sort, ..build_arguments("实习") };
        let request = arguments.to_request(&index.service).unwrap();
        let error = index.service.search(&request, &cancel).unwrap_err();
        assert!(error.is::<byr_mcp::util::cancellation::CancelledError>(), "{error}");
    }
    let request = byr_mcp::service::GatherRequest {
        query: "实习".into(),
        fetch: false,
        ..Default::default()
    };
    let error = index.service.gather_posts(&request, &cancel, &mut |_, _| {}).unwrap_err();
    assert!(error.is::<byr_mcp::util::cancellation::CancelledError>(), "{error}");
}
