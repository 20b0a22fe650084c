//! The order of title searches.

use byr_mcp::forum::{TitleSearch, TitleSearchPlan, TitleSearchSummary, Wording};

/// Runs a plan over two required boards to its end. `is_truncated` answers each search.
fn run_plan(wordings: &[&str], is_truncated: fn(&TitleSearch) -> bool) -> Vec<String> {
    let build_wording = |text: &&str| {
        let share = 1.0 / text.split(' ').count() as f32;
        let keywords = text.split(' ').map(|word| (word.to_owned(), share)).collect();
        Wording { weight: 1.0, keywords }
    };
    let boards = [("Job".parse().unwrap(), 0.99), ("Home".parse().unwrap(), 0.01)];
    let mut plan = TitleSearchPlan::new(wordings.iter().map(build_wording).collect(), boards, 2);
    let mut searches = Vec::new();
    while let Some(search) = plan.select_next_search() {
        let second_word = search.second_word.as_deref().unwrap_or("-");
        let text = format!("{} {} {second_word} {}", search.board, search.word, search.page);
        assert!(!searches.contains(&text), "{text} is repeated");
        searches.push(text);
        let summary = TitleSearchSummary { row_count: 1, has_next_page: is_truncated(&search) };
        plan.record_result(search, summary);
    }
    searches
}

#[test]
fn shared_word_goes_first_to_every_required_board_and_subsumes_longer_words() {
    let searches = run_plan(&["北京 户口", "户口 指标", "集体户口"], |_| false);
    assert_eq!(searches[..2], ["Job 户口 - 1", "Home 户口 - 1"]);
    assert_eq!(searches.len(), 6, "{searches:?}");
}

#[test]
fn truncated_result_is_refined_and_paged_up_to_a_limit() {
    let searches = run_plan(&["户口 指标"], |search| search.second_word.is_none());
    assert!(searches.contains(&"Job 户口 指标 1".to_owned()), "{searches:?}");
    assert!(searches.contains(&"Job 户口 - 3".to_owned()), "{searches:?}");
    assert!(!searches.contains(&"Job 户口 - 4".to_owned()), "{searches:?}");
}
