//! Top-ten archive reading, on synthetic archives as files, directories and loopback downloads.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::{fs, io, thread};

use byr_mcp::model::{Source, Thread};
use byr_mcp::sync::archive::{self, ArchiveProgress, ArchiveSource, Top10Archive};
use byr_mcp::util::cancellation::CancellationToken;
use byr_mcp::util::cancellation::CancelledError;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

fn build_entry(id: u64, title: &str, count: u32) -> Value {
    json!({"title": title, "url": format!("https://bbs.byr.cn/article/Talking/{id}"), "count": count})
}

fn build_day_file(date: &str, entries: &[Value]) -> (String, String) {
    build_file(date, &json!(entries).to_string())
}

fn build_file(date: &str, content: &str) -> (String, String) {
    (format!("byr-topten-master/json/{date}.json"), content.to_owned())
}

fn build_sample_files() -> Vec<(String, String)> {
    vec![
        build_day_file("2020-01-03", &[build_entry(1, "甲", 5)]),
        build_day_file("2020-01-01", &[build_entry(2, "丙", 30), build_entry(1, "甲", 20)]),
        build_day_file("2020-01-02", &[build_entry(1, "乙", 0)]),
        build_file("2020-01-04", "null"),
        build_file("2020-01-05", "\u{FEFF}[]\r\n"),
        build_file("._2020-01-01", "a resource fork"),
        ("byr-topten-master/other/2020-01-06.json".into(), "not a day".into()),
    ]
}

fn build_tar(files: &[(String, String)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, path, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn read_archive(origin: &ArchiveSource) -> anyhow::Result<Top10Archive> {
    archive::read_archive(origin, &CancellationToken::default(), |_| {})
}

fn read_archive_bytes(bytes: &[u8]) -> anyhow::Result<Top10Archive> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    read_archive(&ArchiveSource::Path(file.path().into()))
}

fn read_archive_files(files: &[(String, String)]) -> Top10Archive {
    read_archive_bytes(&compress_gzip(&build_tar(files))).unwrap()
}

#[track_caller]
fn assert_rejected(outcome: anyhow::Result<Top10Archive>, expected_error: &str) {
    let message = format!("{:#}", outcome.unwrap_err());
    assert!(message.contains(expected_error), "{message}");
    assert!(message.contains("https://") || message.contains("http://127.0.0.1"), "{message}");
    assert!(message.ends_with("`byr-mcp sync history --from FILE`"), "{message}");
    assert!(!message.contains(char::is_control), "{message:?}");
}

/// Sends each response on a separate connection. An empty response stalls the connection.
fn serve_responses(responses: Vec<Vec<u8>>) -> ArchiveSource {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}/archive", listener.local_addr().unwrap()).parse().unwrap();
    thread::spawn(move || {
        for response in responses {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            if response.is_empty() {
                io::copy(&mut stream, &mut io::sink()).ok();
            }
            stream.write_all(&response).ok();
        }
    });
    origin
}

fn build_response(response_head: &str, length: usize, body: &[u8]) -> Vec<u8> {
    let response_head = format!(
        "HTTP/1.1 {response_head}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
    );
    [response_head.as_bytes(), body].concat()
}

#[test]
fn aggregates_days_and_titles_in_order() {
    let archive = read_archive_files(&build_sample_files());
    let days: Vec<_> = archive.days.iter().map(ToString::to_string).collect();
    assert_eq!(days, ["2020-01-01", "2020-01-02", "2020-01-03"]);
    assert_eq!((archive.threads.len(), archive.skipped.len()), (2, 0));

    let (metadata, days) = (&archive.threads[0].metadata, &archive.days);
    let top10: Vec<_> = metadata
        .top10
        .iter()
        .map(|top10_entry| (top10_entry.day, top10_entry.rank, top10_entry.count))
        .collect();
    assert_eq!(top10, [(days[0], 2, Some(20)), (days[1], 1, Some(0)), (days[2], 1, Some(5))]);
    let titles: Vec<_> = metadata
        .titles
        .iter()
        .map(|title| (&*title.text, title.provenance.fetched_at.unwrap().day()))
        .collect();
    assert_eq!(titles, [("乙", days[1]), ("甲", days[2])]);
    assert!(metadata.titles.iter().all(|title| title.provenance.source == Source::Archive));

    let mut rest = archive.threads[0].clone();
    (rest.metadata.titles, rest.metadata.top10) = Default::default();
    assert_eq!(rest, Thread::new(metadata.key.clone()));
}

#[test]
fn strips_only_markup_from_titles() {
    for (raw, clean) in [
        (" 问&amp;答 &quot;好&quot; ", "问&答 \"好\""),
        ("<em>很</em><strong>好</strong>", "很好"),
        ("vector<int> 和 &lt;em&gt; 和 &amp;lt;", "vector<int> 和 <em> 和 &lt;"),
        ("饿了[bbsemoji55356,57183]", "饿了🍟"),
        ("年度总结(2020)", "年度总结(2020)"),
    ] {
        let archive =
            read_archive_files(&[build_day_file("2020-01-01", &[build_entry(1, raw, 1)])]);
        assert_eq!(archive.threads[0].metadata.title(), clean);
    }
}

#[test]
fn parses_counts_from_titles_only_if_all_are_wrong() {
    let check = |entries: &[Value], expected: [(&str, u32); 2]| {
        let archive = read_archive_files(&[build_day_file("2022-02-02", entries)]);
        let thread_metadata = archive.threads.iter().map(|thread| &thread.metadata);
        let actual: Vec<_> = thread_metadata
            .map(|metadata| (metadata.title(), metadata.top10_count().unwrap()))
            .collect();
        assert_eq!(actual, expected);
    };
    check(
        &[build_entry(1, "甲(1)(80)", 9), build_entry(2, "乙(7)", 9)],
        [("甲(1)", 80), ("乙", 7)],
    );
    check(
        &[build_entry(1, "甲(80)", 9), build_entry(2, "乙(7)", 8)],
        [("甲(80)", 9), ("乙(7)", 8)],
    );
    check(&[build_entry(1, "甲(80)", 9), build_entry(2, "乙", 9)], [("甲(80)", 9), ("乙", 9)]);
}

#[test]
fn skips_and_reports_invalid_entries() {
    let foreign_entry = json!({"title": "乙", "url": "https://example.com/\u{1b}[2J", "count": 1});
    let archive = read_archive_files(&[
        build_day_file(
            "2020-01-01",
            &[foreign_entry, json!({}), build_entry(1, "甲", 1), build_entry(1, "甲", 1)],
        ),
        build_day_file("2020-01-01", &[build_entry(2, "乙", 1)]),
        build_file("2020-01-02", "[{"),
        build_file("2020-01-03", &" ".repeat(70_000)),
        build_day_file("2020-01-04", &vec![build_entry(3, "丙", 1); 51]),
        build_day_file("2020-02-30", &[build_entry(4, "丁", 1)]),
    ]);
    assert_eq!((archive.threads.len(), archive.threads[0].metadata.top10[0].rank), (1, 3));
    let expected = [
        ("2020-01-01.json", "twice"),
        ("2020-01-01.json, entry 1", "not on the BYR forum"),
        ("2020-01-01.json, entry 2", "title"),
        ("2020-01-01.json, entry 4", "twice"),
        ("2020-01-02.json", "not a JSON list"),
        ("2020-01-03.json", "64 KB"),
        ("2020-01-04.json", "50 entries"),
        ("2020-02-30.json", "no such day"),
    ];
    assert_eq!(archive.skipped.len(), expected.len());
    for (skipped, (location, expected_error)) in archive.skipped.iter().zip(expected) {
        assert!(
            skipped.location == location && skipped.cause.contains(expected_error),
            "{skipped}"
        );
        assert!(!skipped.cause.contains(char::is_control), "{skipped:?}");
    }
}

#[test]
fn reads_directory_tar_and_tarball_identically() {
    let expected = read_archive_files(&build_sample_files());
    assert_eq!(read_archive_bytes(&build_tar(&build_sample_files())).unwrap(), expected);
    let root = tempfile::tempdir().unwrap();
    for (path, content) in build_sample_files() {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    for directory in ["", "byr-topten-master", "byr-topten-master/json"] {
        assert_eq!(
            read_archive(&ArchiveSource::Path(root.path().join(directory))).unwrap(),
            expected,
            "{directory}"
        );
    }
}

#[test]
fn rejects_non_archive_input() {
    let directory = tempfile::tempdir().unwrap();
    assert_rejected(
        read_archive(&ArchiveSource::Path(directory.path().join("absent.tar.gz"))),
        "absent.tar.gz",
    );
    assert_rejected(
        read_archive(&ArchiveSource::Path(directory.path().into())),
        "no json/YYYY-MM-DD.json",
    );
    assert_rejected(read_archive_bytes(b""), "not a tar.gz");
    assert_rejected(read_archive_bytes(b"<html>"), "not a tar.gz");
    assert_rejected(read_archive_bytes(&compress_gzip(&[b'x'; 2000])), "not a tar.gz");
    assert_rejected(read_archive_bytes(b"PK\x03\x04"), "zip");
    assert_rejected(
        read_archive_bytes(&build_tar(&[build_file("2020-01-01", "{")])),
        "2020-01-01.json",
    );
    assert!("ftp://127.0.0.1/a".parse::<ArchiveSource>().is_err());
    assert_eq!(
        r"C:\a.tar.gz".parse::<ArchiveSource>().unwrap(),
        ArchiveSource::Path(r"C:\a.tar.gz".into())
    );
}

#[test]
fn rejects_truncated_or_corrupt_archive() {
    let plain = build_tar(&build_sample_files());
    let mut compressed = compress_gzip(&plain);
    for length in 2..compressed.len() {
        assert_rejected(read_archive_bytes(&compressed[..length]), "cut short");
    }
    for length in (512..plain.len()).step_by(256) {
        assert_rejected(read_archive_bytes(&plain[..length]), "cut short");
    }
    let checksum = compressed.len() - 8;
    compressed[checksum] ^= 1;
    assert_rejected(read_archive_bytes(&compressed), "damaged");
}

#[test]
fn rejects_oversized_archive() {
    let mut header = tar::Header::new_gnu();
    header.set_path("huge").unwrap();
    header.set_size(1 << 40);
    header.set_cksum();
    assert_rejected(read_archive_bytes(&compress_gzip(header.as_bytes())), "128 MB");

    let padding = compress_gzip(&vec![0; 1 << 20]).repeat(129);
    assert_rejected(
        read_archive_bytes(&[compress_gzip(&build_tar(&build_sample_files())), padding].concat()),
        "128 MB",
    );
}

#[test]
fn download_follows_redirects_and_reports_progress() {
    let body = compress_gzip(&build_tar(&build_sample_files()));
    let moved = build_response("302 Found\r\nLocation: /moved", 0, b"");
    let origin = serve_responses(vec![moved, build_response("200 OK", body.len(), &body)]);
    let mut steps = Vec::new();
    let archive =
        archive::read_archive(&origin, &CancellationToken::default(), |step| steps.push(step))
            .unwrap();
    assert_eq!(archive, read_archive_files(&build_sample_files()));
    let bytes = body.len() as u64;
    assert!(
        steps.contains(&ArchiveProgress::Downloading { bytes, total: Some(bytes) }),
        "{steps:?}"
    );
    assert_eq!(steps.last(), Some(&ArchiveProgress::Reading { days: 5 }));
}

#[test]
fn failed_download_suggests_local_file() {
    for (response, expected_error) in [
        (build_response("404 Not Found", 0, b""), "404"),
        (build_response("200 OK", 6, b"<html>"), "not a tar.gz"),
        (build_response("200 OK", 100, b"\x1f\x8b"), "broke off"),
        (build_response("200 OK", 1 << 30, b"\x1f\x8b"), "64 MB"),
        (b"nonsense\r\n\r\n".to_vec(), "did not start"),
    ] {
        assert_rejected(read_archive(&serve_responses(vec![response])), expected_error);
    }
}

#[test]
fn download_times_out() {
    assert_rejected(
        read_archive(&serve_responses(vec![Vec::new()])),
        "nothing arrived for 14 seconds",
    );
}

#[test]
fn cancellation_stops_download_and_parsing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    let cancel = CancellationToken::default();
    let on_request = cancel.clone();
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        on_request.cancel();
        stream.read_to_end(&mut Vec::new()).ok();
    });
    assert!(archive::read_archive(&origin, &cancel, |_| {}).unwrap_err().is::<CancelledError>());

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, build_tar(&build_sample_files())).unwrap();
    let (cancel, mut steps) = (CancellationToken::default(), 0);
    let outcome = archive::read_archive(&ArchiveSource::Path(file.path().into()), &cancel, |_| {
        steps += 1;
        cancel.cancel();
    });
    assert!(outcome.unwrap_err().is::<CancelledError>());
    assert_eq!(steps, 1);
}

#[test]
#[ignore = "needs the real archive in ../shared"]
fn reads_real_archive() {
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/topten/byr-topten.tar.gz");
    let archive = read_archive(&ArchiveSource::Path(path)).unwrap();
    let thread_metadata = || archive.threads.iter().map(|thread| &thread.metadata);
    let boards: BTreeSet<_> = thread_metadata().map(|metadata| &metadata.key.board).collect();
    assert_eq!((archive.threads.len(), boards.len(), archive.days.len()), (17_326, 158, 2_409));
    assert_eq!(thread_metadata().map(|metadata| metadata.top10.len()).sum::<usize>(), 24_088);
    assert_eq!(archive.skipped, []);

    for title in thread_metadata().flat_map(|metadata| &metadata.titles) {
        let markup = ["&amp;", "&quot;", "&lt;", "&gt;", "em>", "strong>", "[bbsemoji"];
        assert!(!markup.iter().any(|markup| title.text.contains(markup)), "{}", title.text);
    }
    let wrong_day = "2018-11-29".parse().unwrap();
    let counts = thread_metadata()
        .flat_map(|metadata| &metadata.top10)
        .filter(|top10_entry| top10_entry.day == wrong_day);
    assert_eq!(counts.filter_map(|top10_entry| top10_entry.count).max(), Some(137));
}
