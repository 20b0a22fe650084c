//! Spelling variants and normalization.

use proptest::prelude::*;

use super::*;

/// Each group has the spellings of one term.
const SPELLING_GROUPS: [&[&str]; 12] = [
    &["UI设计", "UI 设计", "ui 设 计"],
    &["考研", "考 研"],
    &["vuejs", "Vue.js", "vue-js", "Vue JS"],
    &["aspnetcore", "ASP.NET Core"],
    &["tcp/ip", "TCP IP", "tcpip"],
    &["gpt4", "GPT-4", "gpt 4"],
    &["四级", "4级", "4 级"],
    &["两个月", "2个月", "2 个月"],
    &["25000", "25,000", "2.5万", "两万五"],
    &["GPU", "GPUs"],
    &["library", "libraries"],
    &["25届", "2025届", "2025 届", "2025校招", "25校招"],
];

#[test]
fn variant_is_equivalent_and_removed_by_exclusion() {
    for (query, text, snippet) in [
        ("Rust后端", "招 Rust 后端", "招 **Rust 后端**"),
        ("24届", "招 24 届", "招 **24 届**"),
        ("考研", "招 考 研 伙 伴", "招 **考 研** 伙 伴"),
        ("nextjs", "招Next.js", "招**Next.js**"),
        ("e-mail", "招email", "招**email**"),
        ("八级", "招专业8级", "招专业**8级**"),
        ("VLMs", "招VLM方向", "招**VLM**方向"),
        ("28届", "招2028校招", "招**2028校招**"),
    ] {
        let index = TestIndex::from_texts(&[text, "招人"]);
        let hit = &index.search(query).hits[0];
        assert_eq!((hit.kind, &*hit.snippet.to_string()), (MatchKind::Equivalent, snippet));
        assert_eq!(index.search_full_ids(query), [1], "{query}");
        assert_eq!(index.format_hits(&format!("招 -{query}")), "2");
        assert_eq!(index.format_hits(&format!("\"{query}\"")), "");
        let count_exact = |query: &str| {
            index.search_ids(SearchArguments { exact_only: true, ..build_arguments(query) }).len()
        };
        assert_eq!([count_exact(query), count_exact(&format!("招 -{query}"))], [0, 2], "{query}");
    }
}

#[test]
fn similar_text_is_not_full_match() {
    for (query, text) in [
        ("8k", "月租1.8k"),
        ("沙河", "长沙 河南"),
        ("5天", "十五天"),
        ("五天", "15天"),
        ("学一", "大学1年级"),
        ("38", "3.8"),
        ("new", "news"),
        ("百度", "100度"),
    ] {
        let index = TestIndex::from_texts(&[text]);
        assert_eq!(index.search_full_ids(query), [0; 0], "{query}");
        assert_eq!(index.search_full_ids(&format!("-{query}")), [1], "{query}");
    }
}

#[test]
fn spaced_terms_match_joined_spelling() {
    let index = TestIndex::from_texts(&["用SpringCloud", "spring", "2026届"]);
    assert_eq!(index.search_full_ids("spring cloud"), [1]);
    assert_eq!(index.search_full_ids("26 届"), [3]);
}

#[test]
fn variant_of_one_term_is_partial_hit() {
    let index = TestIndex::from_texts(&["会Vue.js", "会Vue.js和别的", "鹦鹉"]);
    assert_eq!(index.format_hits("vuejs 鹦鹉"), "~3 ~1 ~2");
}

#[test]
fn normalized_text_is_exact_match() {
    for (query, text, snippet) in [
        ("resume", "写résumé吧", "写**résumé**吧"),
        ("resume", "写resume\u{301}吧", "写**resume\u{301}**吧"),
        ("马车", "坐⻢⻋去", "坐**⻢⻋**去"),
        ("考研", "去考\u{2060}研", "去**考\u{2060}研**"),
        ("⭕", "选⭕\u{FE0F}的", "选**⭕**\u{FE0F}的"),
        ("rust", "\x1b[1;33mRust\x1b[m好", "**Rust**好"),
        ("停水公告", "[u]停水[/u][size=5]公告[/size]", "**停水公告**"),
    ] {
        let hits = TestIndex::from_texts(&[text, "无关"]).search(query).hits;
        let hits: Vec<_> = hits.iter().map(|hit| (hit.kind, hit.snippet.to_string())).collect();
        assert_eq!(hits, [(MatchKind::Exact, snippet.to_owned())]);
    }
}

#[test]
fn respelling_preserves_full_hits_and_highlights() {
    let generate_spelling = || {
        (0..SPELLING_GROUPS.len(), any::<prop::sample::Index>())
            .prop_map(|(group, index)| (group, *index.get(SPELLING_GROUPS[group])))
    };
    let posts = prop::collection::vec(prop::collection::vec(generate_spelling(), 1..6), 40);
    let separator = prop::sample::select(&[" ", "，", "、", "; ", " AND "][..]);
    let queries = prop::collection::vec((generate_spelling(), generate_spelling(), separator), 25);
    let check_corpus = |(posts, queries): (Vec<Vec<(usize, &str)>>, Vec<_>)| {
        let index = TestIndex::from_posts((1..).zip(&posts).map(|(id, spellings)| {
            let spellings: Vec<_> = spellings.iter().map(|(_, spelling)| *spelling).collect();
            build_post(id, 0, "", &format!("ＮＯ{id}。{}", spellings.join("；")))
        }));
        let filter_ids = |predicate: &dyn Fn(&[usize]) -> bool| -> Vec<u64> {
            let groups =
                posts.iter().map(|post| Vec::from_iter(post.iter().map(|(group, _)| *group)));
            (1..).zip(groups).filter(|(_, groups)| predicate(groups)).map(|(id, _)| id).collect()
        };
        for ((a, left), (b, right), separator) in queries {
            let (left, right): (&str, &str) = (left, right);
            // A space in a query separates terms.
            let (left, right) = (left.replace(' ', ""), right.replace(' ', ""));
            let expected = filter_ids(&|groups| groups.contains(&a) && groups.contains(&b));
            let query = format!("{left}{separator}{right}");
            prop_assert_eq!(index.search_full_ids(&query), expected, "{}", query);
            let expected = filter_ids(&|groups| groups.contains(&a) && !groups.contains(&b));
            let query = format!("《{left}》 -{right}");
            prop_assert_eq!(index.search_full_ids(&query), expected, "{}", query);
            for hit in index.search(&left).hits.iter().filter(|hit| hit.kind != MatchKind::Partial)
            {
                prop_assert!(!hit.snippet.highlights.is_empty());
                for range in &hit.snippet.highlights {
                    let text = &hit.snippet.text[range.clone()];
                    prop_assert!(SPELLING_GROUPS[a].contains(&text), "{}: {}", left, text);
                }
            }
        }
        Ok(())
    };
    build_runner(4).run(&(posts, queries), check_corpus).unwrap();
}
