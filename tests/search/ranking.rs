//! The order of hits, and the post selected for each.

use super::*;

#[test]
fn matches_post_together_with_title() {
    let index = TestIndex::from_posts([
        build_post(1, 0, "学八怎么样", "问问"),
        build_post(1, 1, "学八怎么样", "暖气很足"),
    ]);
    assert_eq!([index.format_hits("学八 暖气"), index.format_hits("学八")], ["1#1", "1"]);
    let hit = &index.search("暖气").hits[0];
    assert_eq!(hit.thread.url, "https://bbs.byr.cn/article/Talking/1?p=1#a1");
    assert_eq!(index.search("学八").hits[0].snippet.to_string(), "**学八**怎么样 | 问问");
}

#[test]
fn exact_match_does_not_span_posts() {
    let index =
        TestIndex::from_posts([build_post(1, 0, "问", "电梯"), build_post(1, 1, "问", "维修")]);
    let hits = index.search("电梯 维修").hits;
    assert_eq!((hits.len(), hits[0].kind, hits[0].missing.len()), (1, MatchKind::Partial, 1));
}

#[test]
fn post_count_does_not_inflate_score() {
    let off_topic_posts = (0..50)
        .map(|floor| build_post(1, floor, "闲聊", "今天路过看到有人在说打印机和别的很多事情"));
    let index =
        TestIndex::from_posts(off_topic_posts.chain([build_post(2, 0, "打印机", "打印机在哪")]));
    assert_eq!(index.format_hits("打印机"), "2 1");
}

#[test]
fn ranks_whole_words_above_incidental_substrings() {
    let long_body = format!("{}我住学一", "说点别的。".repeat(80));
    let index = TestIndex::from_posts([
        build_post(1, 0, "和同学一起", ""),
        build_post(2, 0, "", &long_body),
        build_post(3, 0, "学十三停水", ""),
        build_post(4, 0, "", "搬到学十了"),
    ]);
    assert_eq!([index.format_hits("学一"), index.format_hits("学十")], ["2 1", "4 3"]);
}

#[test]
fn prefers_non_filler_post_for_hit() {
    let long_body = format!("{}顶", "这里是正文。".repeat(100));
    let index = TestIndex::from_posts([
        build_post(1, 0, "问", &long_body),
        build_post(1, 1, "问", "顶"),
        build_post(2, 0, "问", "无"),
        build_post(2, 1, "问", "顶"),
    ]);
    let mut hits: Vec<_> = index.format_hits("顶").split(' ').map(String::from).collect();
    hits.sort();
    assert_eq!(hits, ["1", "2#1"]);
}

#[test]
fn boosts_recent_and_active_threads() {
    let old_post = with_field(build_post(3, 0, "班车时刻", ""), "posted_at", "2010-01-01");
    let replies = (1..20).map(|floor| build_post(1, floor, "班车时刻", "好"));
    let index = TestIndex::from_posts(
        [build_post(1, 0, "班车时刻", ""), build_post(2, 0, "班车时刻", ""), old_post]
            .into_iter()
            .chain(replies),
    );
    assert_eq!(index.format_hits("班车"), "1 2 3");
}

#[test]
fn synonyms_are_symmetric_and_groups_are_directed() {
    let index = TestIndex::from_texts(&[
        "推免名单",
        "保研名单",
        "联通招人",
        "国企招人",
        "其中行政岗",
        "学10电梯",
        "2027届",
    ]);
    let formatted_hits = ["保研", "推免", "国企", "联通", "中国银行", "学十 电梯", "27届"]
        .map(|query| index.format_hits(query));
    assert_eq!(formatted_hits, ["2 =1", "1 =2", "4 =3", "3", "", "=6", "=7"]);
    let newest = SearchArguments { sort: Sort::Newest, ..build_arguments("国企") };
    assert_eq!(index.search_ids(newest.clone()), [4, 3]);
    assert_eq!(index.search_ids(SearchArguments { exact_only: true, ..newest }), [4]);
}

#[test]
fn ranks_partial_hits_by_synonym_term_and_rarest_term() {
    let index =
        TestIndex::from_texts(&["隔音怎么样隔音好吗", "学八好吵", "数学第八章", "隔音", "鹦鹉"]);
    assert_eq!(index.format_hits("学八隔音怎么样"), "~2 ~4 ~1");
    let hits = index.search("隔音 鹦鹉").hits;
    assert_eq!((hits[0].thread.thread_id, &hits[0].missing[..]), (5, &["隔音".to_owned()][..]));
}

#[test]
fn personal_name_has_no_partial_hits() {
    assert_eq!(TestIndex::from_texts(&["一张小桌子，明天取"]).format_hits("张小明"), "");
    assert_eq!(TestIndex::from_texts(&["出一本高数教材"]).search("高数书").hits.len(), 1);
}

#[test]
fn deduplicates_reposts_unless_exact_only() {
    let advert = "本组招聘后端实习生两名，负责数据平台的开发与维护，每周至少到岗四天，可以远程，待遇从优，有意者请发站内信。";
    let index = TestIndex::from_posts([
        build_post(1, 0, "招人", advert),
        build_post(2, 0, "再招", advert),
        build_post(3, 0, "招人", "后端"),
        build_post(4, 0, "招人", "后端"),
    ]);
    let hits = index.search("后端").hits;
    assert_eq!(hits.len(), 3);
    let canonical_hit = hits.iter().find(|hit| hit.thread.thread_id == 2).unwrap();
    assert_eq!(canonical_hit.also_at, ["https://bbs.byr.cn/article/Talking/1"]);
    assert_eq!(
        index.search_ids(SearchArguments { exact_only: true, ..build_arguments("后端") }).len(),
        4
    );
}

#[test]
fn matches_former_title() {
    let index = TestIndex::from_posts([build_post(1, 0, "出自行车", "")]);
    index.import_posts([build_post(1, 0, "已出", "")]);
    let hit = &index.search("自行车").hits[0];
    assert_eq!((&*hit.thread.title, &*hit.snippet.to_string()), ("已出", "出**自行车**"));
}

#[test]
fn reloads_user_synonyms_and_reports_errors() {
    let index = TestIndex::from_texts(&["去小白楼办事"]);
    assert_eq!(index.format_hits("信息中心"), "");
    let file = index.service.data_directory().join("vocabulary.txt");
    std::fs::write(&file, "\u{FEFF}# 我的\r\n甲 =\r\n\r\n信息中心＝小白楼").unwrap();
    assert_eq!(index.format_hits("信息中心"), "=1");
    assert!(index.search("信息中心").notes[0].starts_with("Line 2 of"));
    std::fs::write(&file, encoding_rs::GBK.encode("信息中心 = 小白楼").0).unwrap();
    assert!(index.search("小白楼").notes[0].contains("not UTF-8"));
    std::fs::write(&file, ["信息中心 = 小白楼\n".as_bytes(), b"\xff = x"].concat()).unwrap();
    assert_eq!(index.format_hits("信息中心"), "=1");
}
