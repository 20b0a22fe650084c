//! No input makes a parser panic or hang, and no truncated page parses as complete.

use byr_mcp::forum::parse;
use byr_mcp::model::Timestamp;

use super::*;

type Parser = fn(&[u8], Timestamp) -> Result<String>;

fn format_debug<T: std::fmt::Debug>(value: Result<T>) -> Result<String> {
    value.map(|value| format!("{value:?}"))
}

const PARSERS: [(&str, Parser); 11] = [
    ("/article/Job/100?p=3", |bytes, fetched_at| {
        format_debug(parse::parse_desktop_thread(bytes, &build_thread_ref("Job", 100), fetched_at))
    }),
    ("/n/b/article/Job/100.json?page=3", |bytes, fetched_at| {
        format_debug(parse::parse_mobile_thread(bytes, &build_thread_ref("Job", 100), fetched_at))
    }),
    ("/board/Job", |bytes, fetched_at| format_debug(parse::parse_desktop_list(bytes, fetched_at))),
    ("/n/b/board/Job.json", |bytes, fetched_at| {
        format_debug(parse::parse_mobile_list(bytes, &parse_board("Job"), fetched_at))
    }),
    ("/rss/board-Job", |bytes, fetched_at| {
        format_debug(parse::parse_board_feed(bytes, &parse_board("Job"), fetched_at))
    }),
    ("/rss/topten", |bytes, fetched_at| format_debug(parse::parse_top_ten_feed(bytes, fetched_at))),
    ("/default", |bytes, fetched_at| format_debug(parse::parse_home_page(bytes, fetched_at))),
    ("/section/1", |bytes, _| format_debug(parse::parse_section_page(bytes))),
    ("/n/b/section.json", |bytes, _| format_debug(parse::parse_board_tree(bytes))),
    ("/section/ajax_list.json?root=sec-1", |bytes, _| format_debug(parse::parse_board_list(bytes))),
    ("/user/ajax_session.json", |bytes, _| format_debug(parse::parse_login_response(bytes))),
];

fn fetch_sample_pages() -> impl Iterator<Item = (&'static str, Parser, Vec<u8>)> {
    let mock = MockForum::start();
    let http = ureq::Agent::config_builder().proxy(None).build().new_agent();
    PARSERS.into_iter().map(move |(target, parser)| {
        let mut request = http
            .get(format!("{}{target}", mock.url))
            .header("Cookie", mock.create_session_cookie());
        if !target.starts_with("/rss") {
            request = request.header("X-Requested-With", "XMLHttpRequest");
        }
        (target, parser, request.call().unwrap().body_mut().read_to_vec().unwrap())
    })
}

#[test]
fn truncated_page_is_error_or_complete() {
    let fetched_at = Timestamp::now();
    for (target, parser, page) in fetch_sample_pages() {
        let complete = parser(&page, fetched_at).unwrap();
        for length in (0..page.len()).step_by(3) {
            let truncated = parser(&page[..length], fetched_at);
            assert!(
                truncated.is_err() || truncated.unwrap() == complete,
                "{target} cut at {length}"
            );
        }
    }
}

/// `BYR_FUZZ_ROUNDS` sets the number of mutations per page.
#[test]
fn mutated_pages_cause_no_panic_or_escape_sequence() {
    let rounds = std::env::var("BYR_FUZZ_ROUNDS").map_or(500, |rounds| rounds.parse().unwrap());
    let splices =
        "<|>|\"|\\|&|--|<br>|\x1b[|[bbsemoji27]|4294967295|0|-1|(|)| |:|]]>|</table>|null";
    let splices: Vec<_> = splices.split('|').collect();
    let mut rng = fastrand::Rng::with_seed(3);
    for (target, parser, page) in fetch_sample_pages() {
        for _ in 0..rounds {
            let mut bytes = page.clone();
            for _ in 0..rng.usize(1..5) {
                let start = rng.usize(..=bytes.len());
                let end = (start + rng.usize(..12)).min(bytes.len());
                let copied = rng.usize(..page.len());
                let replacement = match rng.u8(..3) {
                    0 => vec![rng.u8(..)],
                    1 => splices[rng.usize(..splices.len())].into(),
                    _ => page[copied..page.len().min(copied + 60)].to_vec(),
                };
                bytes.splice(start..end, replacement);
            }
            let value = parser(&bytes, Timestamp::now()).unwrap_or_default();
            assert!(!value.contains("\\u{1b}"), "{target}");
        }
    }
}

#[test]
fn rejects_pathological_markup() {
    let attributes: String = (0..200_000).map(|n| format!(" a{n}")).collect();
    let formatting: String = (0..900).map(|n| format!("<div><b id={n}></div>")).collect();
    for page in [
        "<div>".repeat(500_000),
        "<div></x>".repeat(300_000),
        "<div><!--</div>-->".repeat(200_000),
        "<div a='></div>'>".repeat(200_000),
        format!("<p{attributes}>"),
        formatting + &"<p>x</p>".repeat(300_000),
    ] {
        let error = parse::parse_desktop_list(page.as_bytes(), Timestamp::now()).unwrap_err();
        assert!(error.to_string().contains("nested too deeply"));
    }
    assert!(parse::parse_board_tree("[".repeat(1 << 20).as_bytes()).is_err());
    let nested = "<a:b>".repeat(500_000);
    for fields in [format!("<!--<![CDATA[-->{nested}]]>"), nested] {
        let feed = format!("<channel><item><title></title>{fields}</item></channel>");
        assert!(parse::parse_top_ten_feed(feed.as_bytes(), Timestamp::now()).is_err());
    }
}

#[test]
fn feed_parser_isolates_invalid_item() {
    let (.., feed) = fetch_sample_pages().find(|(target, ..)| *target == "/rss/board-Job").unwrap();
    let parse_with_insertion = |before: &[u8], added: &[u8]| {
        let offset = memchr::memmem::find(&feed, before).unwrap();
        let changed = [&feed[..offset], added, &feed[offset..]].concat();
        let parsed =
            parse::parse_board_feed(&changed, &parse_board("Job"), Timestamp::now()).unwrap();
        (parsed.threads.len(), parsed.item_error.is_some())
    };
    assert_eq!(
        [parse_with_insertion(b"]]>", b"\xd6"), parse_with_insertion(b"</author>", b"&x")],
        [(2, false), (1, true)]
    );
}
