//! Whole questions: coverage ranking, `confidence` and `missing`.

use super::*;

/// Returns a long body that has each of `words` twice, far apart.
fn build_long_body(words: &[&str]) -> String {
    let padding = "团队负责平台建设，氛围融洽，欢迎投递。".repeat(5);
    words.iter().chain(words).map(|word| format!("{padding}{word}。")).collect()
}

fn list_confidences(index: &TestIndex, arguments: &SearchArguments) -> Vec<(u64, Confidence)> {
    let hits = index.service.search_posts(arguments).unwrap().hits;
    hits.iter().map(|hit| (hit.thread.thread_id, hit.confidence)).collect()
}

#[test]
fn title_that_covers_the_question_outranks_scattered_words() {
    let index = TestIndex::from_posts([
        build_post(1, 0, "招聘", &build_long_body(&["房东", "押金", "退还", "拒绝"])),
        build_post(2, 0, "房东不退还押金", ""),
    ]);
    assert_eq!(
        list_confidences(&index, &build_arguments("房东拒绝退还押金怎么办")),
        [(2, Confidence::High), (1, Confidence::Low)]
    );
}

#[test]
fn scattered_keywords_have_low_confidence_and_adjacent_ones_high() {
    let index = TestIndex::from_texts(&[
        &build_long_body(&["电梯", "噪声", "夜间"]),
        &build_long_body(&["夜间电梯的噪声"]),
    ]);
    let arguments =
        SearchArguments { sort: Sort::Newest, ..build_arguments("电梯 噪声 夜间") };
    assert_eq!(list_confidences(&index, &arguments), [(2, Confidence::High), (1, Confidence::Low)]);
}

#[test]
fn missing_names_the_content_words_of_a_question() {
    let index = TestIndex::from_texts(&["学八的电梯很慢", "电梯"]);
    let hits = index.search("请问学八电梯怎么样").hits;
    assert_eq!((hits[0].confidence, hits[0].missing.len()), (Confidence::High, 0));
    assert_eq!(hits[1].missing, ["学八"]);
}

#[test]
fn stop_words_produce_no_hit() {
    let index = TestIndex::from_texts(&["天气越来越热了怎么办", "what is this", "键盘进水"]);
    for query in ["键盘越来越卡了怎么办", "what is a good keyboard"] {
        assert_eq!(index.format_hits(query), "~3", "{query}");
    }
    assert_eq!(index.format_hits("越来越"), "1");
}

#[test]
fn colloquial_query_matches_related_forum_term() {
    let index = TestIndex::from_texts(&["失眠求助", "食堂"]);
    for query in ["整夜没睡怎么办", "why am I sleepless"] {
        assert_eq!(index.format_hits(query), "~1", "{query}");
        assert_eq!(index.search(query).hits[0].snippet.to_string(), "**失眠**求助");
    }
    assert_eq!(index.format_hits("\"整夜没睡\""), "");
}

#[test]
fn incidental_substring_has_low_confidence_in_every_order() {
    let index = TestIndex::from_texts(&["和同学一起", "我住学一"]);
    for sort in [Sort::Relevance, Sort::Newest] {
        let arguments = SearchArguments { sort, ..build_arguments("学一") };
        assert_eq!(
            list_confidences(&index, &arguments),
            [(2, Confidence::High), (1, Confidence::Low)]
        );
    }
}

#[test]
fn group_member_in_title_outranks_body_match() {
    let index = TestIndex::from_posts([
        build_post(1, 0, "微软招实习生", "详情见官网"),
        build_post(2, 0, "小厂招实习生", &build_long_body(&["会用微软的办公软件"])),
    ]);
    assert_eq!(
        list_confidences(&index, &build_arguments("外企 实习")),
        [(1, Confidence::High), (2, Confidence::Low)]
    );
}

#[test]
fn absent_subject_has_no_high_hit_and_gets_a_note() {
    let index = TestIndex::from_texts(&["学校附近的饭馆", "学校放假", "附近散步"]);
    let result = index.search("学校附近哪里可以修理竖琴");
    assert_eq!(result.hits.iter().map(|hit| hit.confidence).min(), Some(Confidence::Low));
    assert!(result.notes.concat().contains("alternative_queries"), "{:?}", result.notes);
    assert_eq!(index.search("学校").notes, [""; 0]);
}

#[test]
fn hit_that_lacks_one_of_a_few_keywords_has_low_confidence() {
    let mut posts = vec![build_post(1, 0, "悄悄说一句", ""), build_post(2, 0, "悄悄去兼职", "")];
    posts.extend((3..40).map(|id| build_post(id, 0, &format!("兼职信息{id}"), "")));
    let confidences =
        list_confidences(&TestIndex::from_posts(posts), &build_arguments("悄悄 兼职"));
    assert_eq!(confidences[..2], [(2, Confidence::High), (1, Confidence::Low)]);
}
