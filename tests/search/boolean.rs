//! The query grammar: separators, wrapping marks, Boolean operators, boards and thread URLs.

use proptest::prelude::*;

use super::*;

#[test]
fn punctuation_separates_terms() {
    let index = TestIndex::from_texts(&["转让台灯和椅子", "转让台灯", "会Rust也会Go", "只会Go"]);
    for query in
        ["台灯，椅子", "台灯、椅子", "台灯+椅子", "台灯；椅子。", "台灯/椅子", "台灯：椅子"]
    {
        assert_eq!(index.format_hits(query), "1 ~2", "{query}");
    }
    assert_eq!(index.format_hits("rust,go"), "3 ~4");
}

#[test]
fn question_with_comma_ranks_complete_post_first() {
    let index = TestIndex::from_texts(&["学九浴室水温怎么样", "学九浴室在装修", "大家好"]);
    assert_eq!(index.format_hits("学九浴室，水温怎么样？"), "1 ~2");
    assert!(index.format_hits("大家好，学九浴室的水温如何？").starts_with("~1"));
}

#[test]
fn wrapping_marks_affect_only_ranking() {
    let index =
        TestIndex::from_texts(&["围城", "刚读完《围城》，很有意思的一本书", "城墙", "学 vue"]);
    assert_eq!(index.format_hits("《围城》"), "2 1 ~3");
    for query in ["【围城】", "#围城", "#围城#", "'围城'", "围城*", "+围城", "(围城)"]
    {
        assert_eq!(index.search_full_ids(query), [1, 2], "{query}");
    }
    assert_eq!(index.search_full_ids("vue."), [4]);
}

#[test]
fn rejected_candidate_is_considered_for_later_tiers() {
    // The first post has every bigram of the query, but not in sequence.
    let index = TestIndex::from_texts(&["博物馆的事，馆开门了", "博物"]);
    assert_eq!(index.format_hits("博物馆开门"), "~1 ~2");
}

#[test]
fn boolean_operators_apply_to_all_hits() {
    let index =
        TestIndex::from_texts(&["杭州的岗位", "成都的岗位", "西安的岗位，派遣", "杭州真美"]);
    for query in [
        "岗位 NOT 派遣",
        "岗位 (杭州 OR 成都)",
        "岗位 杭州 or 成都",
        "岗位 杭州|成都",
        "岗位 杭州或成都",
        "岗位 AND （杭州 或 成都）",
        "岗位 -(西安 OR 派遣)",
        "(岗位 杭州) OR (成都 -派遣)",
    ] {
        assert_eq!(index.search_full_ids(query), [1, 2], "{query}");
    }
    assert_eq!(index.format_hits("岗位 AND 杭州"), "1");
    assert_eq!(index.format_hits("\"岗位 NOT 派遣\""), "");
}

#[test]
fn excludes_boards() {
    let job_post = with_field(build_post(1, 0, "", "岗位"), "board", "Job");
    let index = TestIndex::from_posts([job_post, build_post(2, 0, "", "岗位")]);
    assert_eq!(
        ["岗位 -board:job", "NOT board:Talking"].map(|query| index.format_hits(query)),
        ["2", "1"]
    );
    assert!(index.search("岗位 -board:Job,Talking").notes[0].contains("excluded board"));
    assert!(index.search("岗位 -board:Jbo").notes[0].contains("did you mean Job"));
}

#[test]
fn thread_url_selects_thread() {
    let url = "https://bbs.byr.cn/article/Talking/1";
    let index = TestIndex::from_posts([
        build_post(1, 0, "问路", "怎么走"),
        build_post(1, 1, "问路", "坐地铁"),
        build_post(2, 0, "", &format!("地铁 {url}")),
    ]);
    for query in [url, "bbs.byr.cn/#!article/Talking/1?p=1", &format!("<{url}>")] {
        let result = index.search(query);
        assert_eq!((index.format_hits(query), result.notes), ("1".to_owned(), vec![]), "{query}");
    }
    assert_eq!(index.format_hits(&format!("{url} 地铁")), "1#1");
    assert_eq!(index.format_hits(&format!("-{url} 地铁")), "2");
    assert_eq!(index.format_hits(&format!("\"{url}\"")), "2");
    let result = index.search(&format!("{url}99"));
    assert!(result.hits.is_empty() && result.notes.concat().contains("get_thread"), "{result:?}");
}

/// Terms that the index resolves exactly, and terms that need verification.
const TERMS: [&str; 6] = ["猫", "苹果", "自行车", "rust", "42", "红绿灯坏了"];
const POST_COUNT: u64 = 1 << TERMS.len();

/// Generates a query with the set of posts that match it. Post `n` has the terms whose bits are set
/// in `n`, and is bit `n` of the set.
fn generate_boolean_query() -> impl Strategy<Value = (String, u64)> {
    let term = (0..TERMS.len()).prop_map(|index| {
        let posts = (0..POST_COUNT).filter(|post| post >> index & 1 == 1);
        (TERMS[index].to_owned(), posts.map(|post| 1u64 << post).sum::<u64>())
    });
    term.prop_recursive(4, 12, 2, |operand| {
        (operand.clone(), operand, 0..7).prop_map(|((left, a), (right, b), form)| match form {
            0 => (format!("({left} {right})"), a & b),
            1 => (format!("({left} AND {right})"), a & b),
            2 => (format!("（{left}，{right}）"), a & b),
            3 => (format!("({left} OR {right})"), a | b),
            4 => (format!("({left}|{right})"), a | b),
            5 => (format!("({left} NOT {right})"), a & !b),
            _ => (format!("-({left})"), !a),
        })
    })
}

#[test]
fn boolean_queries_equal_brute_force_evaluation() {
    let index = TestIndex::from_posts((0..POST_COUNT).map(|post| {
        let join_terms = |parity: u64| {
            let indexes = (0..TERMS.len()).filter(|&index| post >> index & 1 == 1);
            let indexes = indexes.filter(|&index| (index as u64 + post / 3) % 2 == parity);
            indexes.map(|index| TERMS[index]).collect::<Vec<_>>().join("。")
        };
        // The suffix makes every post a false positive in the index.
        let line = build_post(post + 1, 0, &join_terms(0), &(join_terms(1) + "。自行。行车。1.42"));
        // Similar posts of one author would be folded as reposts.
        with_field(line, "author", &format!("u{post}"))
    }));
    let check_query = |(query, posts): (String, u64)| {
        let expected: Vec<_> = (1..=POST_COUNT).filter(|id| posts >> (id - 1) & 1 == 1).collect();
        prop_assert_eq!(index.search_full_ids(&query), expected);
        Ok(())
    };
    build_runner(120).run(&generate_boolean_query(), check_query).unwrap();
}
