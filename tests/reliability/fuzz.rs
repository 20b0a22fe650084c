//! Seeded mutation fuzzing of each parser. `tests/forum/mutation.rs` covers the page parsers.

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};

use byr_mcp::config::Settings;
use byr_mcp::model::{BoardName, DateRange, PostTime, ThreadUrl, Timestamp};
use byr_mcp::search::{Matcher, Query, SynonymMap};
use byr_mcp::service::{SearchArguments, Service};
use byr_mcp::store::jsonl;
use byr_mcp::text;
use fastrand::Rng;

use super::*;

const SPLICES: &str = "\"|“|”|-| OR |title:|board:|is:op|:|：|/|.|..|%2f|%5F|?p=|#a|#!|@|\\|\n|\r|\t| |\
    \u{3000}|\0|\x1b[|\u{202E}|\u{FEFF}|\u{301}|\u{200D}|㍿|ﷺ|İ|ß|𠀀|🍟|學|年|月|日|T|Z|+08:00|pm|0|-1|\
    9999|4294967295|18446744073709551615|1e308|null|[|]|{|}|=|>|,|C++|#|\n--\n|\n: |【 在 |※ 来源:";

fn mutate_sample(rng: &mut Rng, samples: &[&str]) -> String {
    let splices: Vec<_> = SPLICES.split('|').collect();
    let mut text = rng.choice(samples).unwrap().to_string();
    for _ in 0..rng.usize(1..5) {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let end = text.floor_char_boundary(start + rng.usize(..5));
        let replacement = match rng.u8(..8) {
            0 => rng.char(..).to_string(),
            1 => rng.digit(10).to_string(),
            2 => rng.choice(samples).unwrap().to_string(),
            3 => String::new(),
            _ => rng.choice(&splices).unwrap().to_string(),
        };
        text.replace_range(start..end, &replacement);
    }
    text
}

/// A long run lasts two minutes.
fn fuzz_parser(parser: &str, quick_rounds: usize, samples: &[&str], mut check: impl FnMut(&str)) {
    let (mut rng, started_at, mut rounds) = (Rng::with_seed(8), Instant::now(), 0);
    while select_scale(rounds < quick_rounds, started_at.elapsed().as_secs() < 120) {
        let text = mutate_sample(&mut rng, samples);
        assert!(catch_unwind(AssertUnwindSafe(|| check(&text))).is_ok(), "{text:?}");
        rounds += 1;
    }
    eprintln!("{parser}: {rounds} inputs");
}

#[test]
fn parsed_dates_round_trip() {
    let samples = [
        "2024-03-05T10:00:00.25+08:00",
        "1900年1月1日 0:00 AM",
        "99981231",
        "Mon, 04 Mar 2024 17:00:00 GMT",
        "Tue Mar  5 01:00:00 2024",
    ];
    fuzz_parser("dates", 20_000, &samples, |text| {
        if let Ok(time) = text.parse::<PostTime>() {
            assert_eq!(time.to_string().parse::<PostTime>().unwrap(), time);
            let timestamp: Timestamp = text.parse().unwrap();
            assert_eq!(timestamp.to_string().parse::<Timestamp>().unwrap(), timestamp);
        }
        if let Ok(range) = DateRange::parse(Some(text), Some(text)) {
            assert!(range.start <= range.end);
        }
    });
}

#[test]
fn links_and_boards_cannot_inject_url_parts() {
    let samples =
        ["https://bbs.byr.cn/#!article/ML%5FDM/7?p=2#a12", "m.byr.cn/n/article/a.b/7", "Job"];
    fuzz_parser("links", 20_000, &samples, |text| {
        let board = text.parse::<BoardName>().ok();
        let of_board = board.map(|board| byr_mcp::model::ThreadRef { board, id: 1 });
        for thread in of_board.into_iter().chain(text.parse::<ThreadUrl>().map(|link| link.thread))
        {
            let url: url::Url = thread.url().parse().unwrap();
            assert_eq!(
                (url.host_str(), url.query(), url.fragment()),
                (Some("bbs.byr.cn"), None, None)
            );
            let segments = ["article", thread.board.as_str(), &thread.id.to_string()];
            assert!(url.path_segments().unwrap().eq(segments));
            assert_eq!(
                thread.format_floor_url(u32::MAX).parse::<ThreadUrl>().unwrap().thread,
                thread
            );
        }
    });
}

#[test]
fn search_accepts_any_query() {
    let sandbox = Sandbox::from_jsonl(DEMO);
    let base_url = crate::support::CLOSED_URL.parse().unwrap();
    let service = Service::new(Settings {
        database: sandbox.data_directory(),
        delay: Duration::ZERO,
        base_url,
    });
    let samples =
        ["学六 宿舍 -暖气", "\"秋招 时间\" OR title:offer is:op", "RTX4090跑C++吗？", "27届 国企"];
    fuzz_parser("queries", 1500, &samples, |text| {
        let result =
            service.search_posts(&SearchArguments { query: text.into(), ..Default::default() });
        // A filter may name a board that does not exist.
        assert!(result.is_ok() || text::fold(text).contains("board:"), "{result:?}");
        let _ = result.map(|result| serde_json::to_string(&result).unwrap());
    });
}

#[test]
fn text_pipeline_accepts_any_input() {
    let samples = [
        "发信人: u1 (昵称), 信区: Job\n标  题: Re: 題\n发信站: 北邮人论坛\n\n正文\n--\n签名",
        "【 在 u2 的大作中提到: 】\n: 引文\n: : 更早\n: ...\n回复[b]ＧＰＡ[/b][bbsemoji55356,57183]",
        "甲 = 乙 = C# # 注释\n丙 > 甲, 丁",
    ];
    fuzz_parser("posts and vocabularies", 5000, &samples, |post| {
        let own_text = text::extract_own_text(&text::decode_emoji(post)).to_string();
        text::is_filler(&own_text);
        assert!(!text::sanitize_text(&text::shorten_quotations(post)).contains(['\x1b', '\0']));
        let folded = text::fold(&own_text);
        assert!(
            text::split_unigrams(&folded)
                .all(|unigram| folded.get(unigram.start..unigram.end).is_some())
        );
        let mut synonyms = SynonymMap::default();
        synonyms.add_lines(post);
        Matcher::new(&Query::parse(&text::truncate_chars(post, 30)), &synonyms.into());
    });
}

#[test]
fn imported_records_round_trip() {
    let samples: Vec<_> = include_str!("../../fixtures/format-1/contents.jsonl").lines().collect();
    let round_trip = |lines: Vec<u8>| {
        let (sandbox, cancel, mut export) =
            (Sandbox::new(), CancellationToken::default(), Vec::new());
        let imported =
            jsonl::import_jsonl(&sandbox.open_store(), Cursor::new(lines), &cancel, &mut || {});
        let store = sandbox.open_store();
        jsonl::export_jsonl(&store, &mut export, &cancel, &mut |_, _| {}).unwrap();
        (export, imported.unwrap().bad_line_count)
    };
    let mut batch = Vec::new();
    fuzz_parser("JSON Lines", 20_000, &samples, |line| {
        batch.push(line.to_owned());
        if batch.len() == 1000 {
            let file = format!("{}\n{}", samples[1], std::mem::take(&mut batch).join("\n"));
            let (backup, _) = round_trip(file.into());
            let (second_export, bad_lines) = round_trip(backup.clone());
            let lines =
                |bytes| String::from_utf8(bytes).unwrap().lines().map(String::from).collect();
            assert_same_lines(&lines(second_export), &lines(backup));
            assert_eq!(bad_lines, 0);
        }
    });
}
