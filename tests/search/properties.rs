//! Seeded properties, over segments of different sizes with deleted documents and score ties.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

/// A small alphabet, so that terms recur. Normalization does not change it.
const FRAGMENTS: [&str; 20] = [
    "学", "六", "一", "同", "宿舍", "保研", "推免", "很", "好", "的", "go", "c", "c++", "rtx",
    "torch", "6", "40", "%", " ", ":",
];
const SORTS: [Sort; 4] = [Sort::Relevance, Sort::Newest, Sort::Oldest, Sort::Replies];

fn generate_text(random: &mut Rng, max_count: usize) -> String {
    let fragments =
        (0..random.usize(..=max_count)).map(|_| FRAGMENTS[random.usize(..FRAGMENTS.len())]);
    // A line that starts with a colon is a quotation.
    fragments
        .collect::<String>()
        .trim_start_matches([':', ' '])
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

pub(crate) struct Corpus {
    pub(super) index: TestIndex,
    /// By thread and floor.
    pub posts: BTreeMap<(u64, u64), Value>,
}

pub(crate) fn build_corpus(seed: u64) -> Corpus {
    let mut random = Rng::with_seed(seed);
    let mut corpus = Corpus { index: TestIndex::from_posts([]), posts: BTreeMap::new() };
    let mut titles = BTreeMap::new();
    // Each batch is much smaller than the last, so that it stays a segment of its own.
    for (threads, max_length) in [(1..800, 40), (770..900, 4), (1..12, 12)] {
        let mut batch = Vec::new();
        for thread in threads {
            let title: &String =
                titles.entry(thread).or_insert_with(|| generate_text(&mut random, 5));
            let first = corpus.posts.range((thread, 0)..(thread + 1, 0)).count() as u64;
            for floor in first..first + random.u64(1..4) {
                let post =
                    build_post(thread, floor, title, &generate_text(&mut random, max_length));
                let post =
                    with_field(post, "board", ["Job", "Talking", "Food"][thread as usize % 3]);
                let post = with_field(
                    post,
                    "posted_at",
                    &format!("202{}-01-01", thread % 4 + floor.min(2)),
                );
                corpus.posts.insert((thread, floor), post.clone());
                batch.push(post);
            }
        }
        corpus.index.import_posts(batch);
    }
    let snapshot = Store::new(corpus.index.service.data_directory()).load_snapshot().unwrap();
    assert_eq!(snapshot.segments.len(), 3);
    assert!(snapshot.segments.iter().any(|segment| segment.live_doc_count() < segment.max_doc()));
    corpus
}

/// An independent implementation of the documented exact match.
pub(crate) fn scan_for_term(text: &str, term: &str) -> bool {
    let chars: Vec<char> = text.chars().collect();
    let is_letter = |offset: usize| chars.get(offset).is_some_and(char::is_ascii_alphabetic);
    let is_digit = |offset: usize| chars.get(offset).is_some_and(char::is_ascii_digit);
    let is_plus_plus = |offset: usize| {
        is_letter(offset)
            && !is_letter(offset.wrapping_sub(1))
            && chars[offset + 1..].starts_with(&['+', '+'])
    };
    let splits_token = |offset: usize| {
        let before = offset.wrapping_sub(1);
        is_letter(before) && is_letter(offset)
            || is_digit(before) && is_digit(offset)
            || is_plus_plus(before)
            || is_plus_plus(offset.wrapping_sub(2))
    };
    let term: Vec<char> = term.chars().collect();
    (0..chars.len()).any(|offset| {
        chars[offset..].starts_with(&term)
            && !splits_token(offset)
            && !splits_token(offset + term.len())
    })
}

impl Corpus {
    /// Returns a substring of a stored post or of random text.
    pub(crate) fn sample_term(&self, random: &mut Rng) -> String {
        loop {
            let post = self.posts.values().nth(random.usize(..self.posts.len())).unwrap();
            let source = if random.u8(..4) == 0 {
                generate_text(random, 3)
            } else {
                post["body"].as_str().unwrap().to_owned()
            };
            let max_length = if random.u8(..5) == 0 { 14 } else { 4 };
            let term: String =
                source.chars().skip(random.usize(..6)).take(random.usize(1..max_length)).collect();
            let term = term.trim_matches(' ');
            if term.contains(char::is_alphanumeric) {
                return term.to_owned();
            }
        }
    }

    fn collect_pages(
        &self,
        arguments: &SearchArguments,
        limit: u32,
        max_count: usize,
    ) -> Vec<(u64, Option<u32>, MatchKind)> {
        let (mut hits, mut next_offset) = (Vec::new(), Some(0));
        while let Some(offset) = next_offset.filter(|_| hits.len() < max_count) {
            let page = SearchArguments { offset, limit, ..arguments.clone() };
            let page = self.index.service.search_posts(&page).unwrap();
            hits.extend(page.hits.iter().map(|hit| (hit.thread.thread_id, hit.floor, hit.kind)));
            next_offset = page.next_offset;
        }
        hits.truncate(max_count);
        hits
    }

    /// Ranks with a `limit` above the thread count, which disables pruning.
    pub(crate) fn rank_exhaustively(
        &self,
        arguments: &SearchArguments,
    ) -> Vec<(u64, Option<u32>, MatchKind)> {
        let search = arguments.to_request(&self.index.service).unwrap();
        let output =
            self.index.service.execute_search(&search, &CancellationToken::default()).unwrap();
        let request = byr_mcp::search::Request { limit: 100_000, ..output.request };
        let hits = byr_mcp::search::execute_search(&output.snapshot, &output.matcher, &request)
            .unwrap()
            .hits;
        hits.iter()
            .map(|hit| {
                (hit.record.metadata.key.id, hit.post.as_ref().map(|post| post.floor), hit.kind)
            })
            .collect()
    }
}

#[test]
fn exact_hits_equal_linear_scan() {
    let (corpus, mut random) = (build_corpus(1), Rng::with_seed(2));
    let mut nonempty_count = 0;
    for _ in 0..150 {
        let [a, b, c] = [(); 3].map(|()| corpus.sample_term(&mut random));
        let format_term = |term: &str| {
            if term.contains([' ', ':', '+']) { format!("\"{term}\"") } else { term.to_owned() }
        };
        let (form, board, year) = (random.u8(..8), random.u8(..4) == 0, random.u8(..4) == 0);
        let (x, y, z) = (format_term(&a), format_term(&b), format_term(&c));
        let query = match form {
            0 => format!("{x} {y}"),
            1 => format!("{x} -{y}"),
            2 => format!("{x} OR {y} {z}"),
            3 => format!("title:{x} OR {y}"),
            4 => format!("{x} is:op -title:{y}"),
            _ => x,
        };
        let matches = |post: &&Value| {
            let field = |name: &str| post[name].as_str().unwrap();
            let in_title = |term: &str| scan_for_term(field("title"), term);
            let has_term = |term: &str| in_title(term) || scan_for_term(field("body"), term);
            let is_match = match form {
                0 => has_term(&a) && has_term(&b),
                1 => has_term(&a) && !has_term(&b),
                2 => (has_term(&a) || has_term(&b)) && has_term(&c),
                3 => in_title(&a) || has_term(&b),
                4 => has_term(&a) && post["floor"] == 0 && !in_title(&b),
                _ => has_term(&a),
            };
            is_match
                && (!board || field("board") == "Job")
                && (!year || field("posted_at").starts_with("2022"))
        };
        let expected: BTreeSet<_> = corpus
            .posts
            .values()
            .filter(matches)
            .map(|post| post["thread_id"].as_u64().unwrap())
            .collect();
        let year = year.then(|| "2022".to_owned());
        let arguments = SearchArguments {
            board: board.then(|| "Job".into()),
            start_date: year.clone(),
            end_date: year,
            sort: SORTS[random.usize(..4)],
            exact_only: true,
            ..build_arguments(&query)
        };
        let hits = corpus.rank_exhaustively(&arguments);
        let actual: BTreeSet<_> = hits.iter().map(|hit| hit.0).collect();
        let mismatch = actual.symmetric_difference(&expected).next();
        let mismatch =
            mismatch.map(|&id| corpus.posts.range((id, 0)..(id + 1, 0)).collect::<Vec<_>>());
        assert_eq!(mismatch, None, "{arguments:?}");
        assert_eq!(hits.len(), expected.len(), "{arguments:?}");
        for (thread, floor, _) in &hits {
            assert!(matches(&&corpus.posts[&(*thread, floor.unwrap().into())]), "{arguments:?}");
        }
        nonempty_count += usize::from(!hits.is_empty());
    }
    assert!(nonempty_count > 60, "only {nonempty_count} queries had hits");
}

#[test]
fn pruned_pages_equal_an_exhaustive_ranking() {
    let (corpus, mut random) = (build_corpus(3), Rng::with_seed(4));
    for _ in 0..80 {
        let terms: Vec<_> =
            (0..random.usize(1..4)).map(|_| corpus.sample_term(&mut random)).collect();
        let sort = if random.bool() { Sort::Relevance } else { SORTS[random.usize(..4)] };
        let arguments = SearchArguments { sort, ..build_arguments(&terms.join(" ")) };
        let mut expected = corpus.rank_exhaustively(&arguments);
        assert_eq!(expected.iter().map(|hit| hit.0).collect::<BTreeSet<_>>().len(), expected.len());
        assert!(sort != Sort::Relevance || expected.is_sorted_by_key(|hit| hit.2), "{arguments:?}");
        expected.truncate(40);
        assert_eq!(
            corpus.collect_pages(&arguments, random.u32(1..15), 40),
            expected,
            "{arguments:?}"
        );
    }
}

#[test]
fn pagination_has_no_duplicates_or_gaps() {
    let corpus = build_corpus(5);
    for (query, sort) in ["保研 很好", "", "torch6", "同学一"].into_iter().zip(SORTS) {
        let arguments = SearchArguments { sort, ..build_arguments(query) };
        assert_eq!(
            corpus.collect_pages(&arguments, 97, usize::MAX),
            corpus.rank_exhaustively(&arguments)
        );
    }
}

#[test]
fn fused_pages_have_no_duplicates_or_gaps() {
    let (corpus, mut random) = (build_corpus(8), Rng::with_seed(9));
    for sort in SORTS {
        let wordings = [(); 3].map(|()| corpus.sample_term(&mut random));
        let rank_alone = |query: &String| {
            corpus.rank_exhaustively(&SearchArguments { sort, ..build_arguments(query) })
        };
        let arguments = SearchArguments {
            sort,
            alternative_queries: wordings[1..].to_vec(),
            ..build_arguments(&wordings[0])
        };
        let expected = corpus.rank_exhaustively(&arguments);
        let union: BTreeSet<_> = wordings.iter().flat_map(rank_alone).map(|hit| hit.0).collect();
        assert_eq!(union, expected.iter().map(|hit| hit.0).collect(), "{arguments:?}");
        assert_eq!(expected.len(), union.len(), "{arguments:?}");
        for (limit, max_count) in [(7, 70), (100, 300)] {
            let pages = corpus.collect_pages(&arguments, limit, max_count);
            assert_eq!(pages, expected[..max_count.min(expected.len())], "{arguments:?}");
        }
    }
}

#[test]
fn accepts_arbitrary_queries() {
    let (corpus, mut random) = (build_corpus(6), Rng::with_seed(7));
    let special_tokens = [
        "\"", "“", "-", "OR", " ", " ", "title:", "board:", "is:op", "\0", "\n", "㍿", "İ", "🍟",
        "\u{301}", "+", "#", "*", "(", ")", "|", "NOT ", " AND ", "《", "，", "万", "零", "两",
        ".", "届", "或", "[b]", "https://",
    ];
    for _ in 0..300 {
        let sample_token = |_| {
            if random.bool() {
                special_tokens[random.usize(..special_tokens.len())]
            } else {
                FRAGMENTS[random.usize(..FRAGMENTS.len())]
            }
        };
        let query: String = (0..9).map(sample_token).collect();
        corpus
            .index
            .service
            .search_posts(&SearchArguments { limit: 3, ..build_arguments(&query) })
            .unwrap();
    }
    let max_length_query = "学六宿舍很好 go ".repeat(100);
    assert!(!corpus.index.search(&max_length_query).hits.is_empty());
    assert!(
        corpus.index.service.search_posts(&build_arguments(&(max_length_query + "x"))).is_err()
    );
}
