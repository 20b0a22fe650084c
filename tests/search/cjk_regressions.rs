//! Regressions that are common in Chinese search engines.

use super::*;

/// Asserts the snippet of the exact hit on `text`; an empty `expected` means no exact hit.
#[track_caller]
fn assert_exact_snippet(query: &str, text: &str, expected: &str) {
    let hits = TestIndex::from_texts(&[text]).search(query).hits;
    let exact = hits.iter().find(|hit| hit.kind == MatchKind::Exact);
    assert_eq!(exact.map_or_default(|hit| hit.snippet.to_string()), expected);
}

#[test]
fn finds_a_word_inside_a_longer_one() {
    assert_exact_snippet("保研", "我们院保研率不低", "我们院**保研**率不低");
    assert_exact_snippet("教三", "去教三楼自习", "去**教三**楼自习");
}

#[test]
fn finds_han_text_of_any_length() {
    assert_exact_snippet("\"电子工程\"", "光电子工程学院", "光**电子工程**学院");
    assert_exact_snippet("内推", "求一个内推码", "求一个**内推**码");
    assert_exact_snippet("卡", "饭卡不见了", "饭**卡**不见了");
    assert_exact_snippet("学6", "住在学6楼下", "住在**学6**楼下");
    assert_exact_snippet("A区", "实验楼a区", "实验楼**a区**");
}

#[test]
fn phrase_requires_order_and_adjacency() {
    assert_exact_snippet("\"体育馆预约\"", "新的体育馆预约方式", "新的**体育馆预约**方式");
    assert_exact_snippet("\"体育馆预约\"", "预约不上体育馆", "");
    assert_exact_snippet("体育馆", "体育课去了育馆", "");
    assert_exact_snippet("沙河", "买沙发，寄到河南", "");
    assert_exact_snippet("沙河", "黄沙，河水", "");
}

#[test]
fn match_spans_line_wrap_but_not_title_or_quotation() {
    assert_exact_snippet("图书馆", "明天去图书\n馆", "明天去**图书馆**");
    assert_exact_snippet("食堂", "同意\n【 在 u2 的大作中提到: 】\n: 食堂不错", "");
    assert_eq!(
        TestIndex::from_posts([build_post(1, 0, "去图书", "馆里")]).format_hits("\"图书馆\""),
        ""
    );
}

#[test]
fn ranks_partial_hits_after_exact_match_of_unspaced_query() {
    let index = TestIndex::from_texts(&["学八的宿舍网速太差", "问问学八宿舍网速", "食堂"]);
    assert_eq!(index.format_hits("学八宿舍网速"), "2 ~1");
    assert_eq!(index.format_hits("\"学八宿舍网速\""), "2");
}

#[test]
fn matches_latin_words_and_numbers_as_tokens() {
    assert_exact_snippet("rtx3080", "出RTX3080一张", "出**RTX3080**一张");
    assert_exact_snippet("3080", "出RTX3080一张", "出RTX**3080**一张");
    assert_exact_snippet("308", "出RTX3080一张", "");
    let index =
        TestIndex::from_texts(&["要C++开发", "要C#开发", "C语言作业", "要Go开发", "Google面试"]);
    assert_eq!(
        ["C++", "c#", "c", "go"].map(|query| index.format_hits(query)),
        ["1", "2", "3", "4"]
    );
}

#[test]
fn latin_infix_is_partial_match() {
    let index = TestIndex::from_texts(&["装PyTorch", "two offers", "torch", "orchid tor"]);
    assert_eq!([index.format_hits("torch"), index.format_hits("offer")], ["3 ~1", "=2"]);
    assert_eq!(index.search("torch").hits[1].snippet.to_string(), "装Py**Torch**");
}

#[test]
fn no_query_is_a_syntax_error() {
    let index =
        TestIndex::from_texts(&["Re: 提问", "7:45 校车", "24\" 屏幕", "(急 https://example.com/"]);
    for (query, id) in [
        ("Re: 提问", 1),
        ("7:45 校车", 2),
        ("24\" 屏幕", 3),
        ("(急", 4),
        ("https://example.com/", 4),
    ] {
        let first = &index.search(query).hits[0];
        assert_eq!((first.thread.thread_id, first.kind), (id, MatchKind::Exact), "{query}");
    }
    let result = index.search("!?!");
    assert_eq!(result.hits.len(), 4);
    assert!(result.notes.concat().contains("newest threads"), "{:?}", result.notes);
}

#[test]
fn matches_normalized_text_and_highlights_original() {
    assert_exact_snippet("圖書館", "图书馆闭馆", "**图书馆**闭馆");
    assert_exact_snippet("图书馆", "圖書館閉館", "**圖書館**閉館");
    assert_exact_snippet("cet", "过了ＣＥＴ６", "过了**ＣＥＴ**６");
    assert_exact_snippet("学八\u{3000}暖气", "学八没暖气", "**学八**没**暖气**");
    assert_exact_snippet("“学八”", "住学八", "住**学八**");
}

#[test]
fn truncates_snippet_at_char_boundary_without_overlapping_highlights() {
    let text = "“本科生院”公告：".repeat(40);
    let snippet = TestIndex::from_texts(&[&text]).search("本科生").hits[0].snippet.to_string();
    assert!(
        snippet.starts_with("“**本科生**院”公告：“**本科生**院") && snippet.ends_with('…'),
        "{snippet}"
    );
    assert_eq!(snippet.matches("**").count(), 2 * snippet.matches("本科生").count());
    assert!(snippet.replace("**", "").chars().count() < 120);
}

#[test]
fn snippet_selects_window_with_all_terms() {
    let text = format!("暖气{}学八的暖气\x1b[2J **很** 热", "。".repeat(300));
    let snippet = TestIndex::from_texts(&[&text]).search("学八 暖气").hits[0].snippet.to_string();
    assert!(
        snippet.starts_with('…') && snippet.ends_with("**学八**的**暖气** *很* 热"),
        "{snippet}"
    );
}
