//! Correction of homophone typos and pinyin.

use super::*;

fn build_index() -> TestIndex {
    TestIndex::from_texts(&[
        "今年保研加分的细则出来了",
        "学六宿舍的空调很吵",
        "图书馆周末几点开门",
        "其中一门课要交论文",
        "嫦娥奔月的故事，还有我们养的狗",
        "银行的笔试难吗",
        "打羽毛球怎么预约，女生多吗",
        "简历模板分享",
        "建立一个读书群，建立联系",
        "建立新的社团",
        "张晓明老师的课",
        "西安的旅游攻略",
    ])
}

#[test]
fn corrects_typos_and_pinyin() {
    let index = build_index();
    for (query, expected_query, expected_id) in [
        ("保妍 加分", "保研 加分", 1),
        ("寶妍", "保研", 1),
        ("学六宿社的空调吵不吵？", "学六宿舍的空调吵不吵？", 2),
        ("请问图书管周末开门吗", "请问图书馆周末开门吗", 3),
        ("羽毛求", "羽毛球", 7),
        ("银航 笔试", "银行 笔试", 6),
        ("baoyan", "保研", 1),
        ("BaoYan加分", "保研加分", 1),
        ("bao yan", "保研", 1),
        ("baoyanjiafen", "保研加分", 1),
        ("xueliu sushe", "学六 宿舍", 2),
        ("sushedekongtiao", "宿舍的空调", 2),
        ("yinhang", "银行", 6),
        ("nvsheng", "女生", 7),
        ("xi'an lvyou", "西安 旅游", 12),
        ("jianli 模板", "简历 模板", 8),
        ("(baoyan OR 保妍) -宿社 board:Talking", "(保研 OR 保研) -宿社 board:Talking", 1),
    ] {
        let result = index.search(query);
        assert_eq!(result.corrected_query.as_deref(), Some(expected_query), "{query}");
        assert_eq!(result.hits[0].thread.thread_id, expected_id, "{query}");
        assert!(result.notes.iter().any(|note| note.contains(expected_query)), "{query}");
    }
    assert_eq!(index.search("baoyan").hits[0].matched_query.as_deref(), Some("保研"));
}

#[test]
fn leaves_real_words_names_and_quoted_terms_unchanged() {
    let index = build_index();
    for query in [
        "期中",
        "期中一门课",
        "期中课",
        "go",
        "gou",
        "change",
        "women",
        "\"保妍\"",
        "\"baoyan\"",
        "baoyan.com",
        "baoyan2024",
        "空调 -保妍",
        "张小明",
        "保研 加分",
        "宿舍的猫丢了怎么办",
    ] {
        assert_eq!(index.search(query).corrected_query, None, "{query}");
    }
}

#[test]
fn exact_only_is_not_corrected() {
    let arguments = SearchArguments { exact_only: true, ..build_arguments("保妍") };
    let result = build_index().service.search_posts(&arguments).unwrap();
    assert_eq!((result.corrected_query, result.hits.len()), (None, 0));
}

#[test]
fn corrects_only_rare_spellings_and_keeps_their_hits() {
    let index = TestIndex::from_texts(&["保研名额"; 40]);
    index.import_posts([build_post(41, 0, "", "保妍名额")]);
    assert_eq!(index.search_full_ids("保妍").len(), 41);
    index.import_posts((42..45).map(|id| build_post(id, 0, "", "保妍面霜")));
    assert_eq!(index.search_full_ids("保妍"), [41, 42, 43, 44]);
}

#[test]
fn accepts_arbitrary_queries() {
    let index = build_index();
    let fragments = [
        "bao", "yan", "'", " ", "妍", "保", "㍿", "ǎ", "\u{200B}", "-", "\"", "(", "𠮷", "[b]", "ﬁ",
    ];
    let strategy = proptest::collection::vec(proptest::sample::select(fragments.to_vec()), 0..12);
    let result = build_runner(300).run(&strategy, |fragments| {
        let corrected_query = index.search(&fragments.concat()).corrected_query;
        assert_ne!(corrected_query, Some(fragments.concat()));
        Ok(())
    });
    result.unwrap();
    assert!(index.search(&"baoyan ".repeat(142)).corrected_query.is_some());
}
