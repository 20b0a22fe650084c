//! Input file variants: encodings, line endings, BOMs and compression.

use super::*;
use crate::support::Sandbox;

fn build_canonical_jsonl() -> String {
    join_lines([build_post(7, 0, "秋招", "第一行\n第二行"), build_post(7, 1, "秋招", "回复")])
}

fn encode_utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn accepts_encoding_and_format_variants() {
    let (canonical, time) = (build_canonical_jsonl(), "\"2024-03-05T10:00:00+08:00\"");
    let expected = TempStore::from_jsonl(canonical.clone()).export_jsonl();
    let mut texts = vec![
        format!("\u{FEFF}{canonical}"),
        format!("\u{FEFF}{canonical}").repeat(2),
        canonical.replace("}\n", "}\r\n"),
        format!("\n \t\n{}", canonical.replace("}\n", "}\n\n")),
        canonical.trim_end().to_owned(),
        canonical.replace(":7,", ":\" 7\",").replace(":8,", ":8.0,"),
        canonical.replace("Job", " JOB"),
        canonical.replace("{\"", "{\"likes\":[{}],\""),
    ];
    let times = ["\"2024/3/5 10:00\"", "\"2024-03-05T02:00:00.000Z\"", "1709604000.0"];
    texts.extend(times.map(|other| canonical.replace(time, other)));
    let others = [
        encode_utf16(&format!("\u{FEFF}{canonical}")),
        [compress_gzip(&canonical), compress_gzip(&canonical)].concat(),
    ];
    for (index, file) in texts.into_iter().map(String::into_bytes).chain(others).enumerate() {
        assert_eq!(TempStore::from_jsonl(file).export_jsonl(), expected, "variant {index}");
    }
}

#[test]
fn reports_cause_of_invalid_input() {
    let canonical = build_canonical_jsonl();
    for (file, expected_error) in [
        (encoding_rs::GBK.encode(&canonical).0.into_owned(), "not UTF-8"),
        (encode_utf16(&canonical), "not UTF-8"),
        (format!("\n[{}]", build_post(7, 0, "", "")).into(), "JSON array"),
        (format!("{:#}", build_post(7, 0, "", "")).into(), "on one line"),
        (canonical.replace("}\n", "}\r").into(), "CR alone"),
        (canonical.replace("\"u1\"", "NaN").into(), "`NaN"),
        (canonical.replace("2024-03-05T", "03/05/2024 ").into(), "year first"),
        (canonical.replace("2024-03-05T10:00:00+08:00", "2024030510").into(), "`posted_at`"),
        (
            join_lines([build_post(7, 0, "", "")]).replace("\"floor\":0", "\"floor\":1").into(),
            "count from 0",
        ),
        (canonical.replace("Job", "Job.").into(), "not a board name"),
        (canonical.replace(":7,", ":-7,").into(), "`thread_id`"),
        (canonical.replace("body", "text").into(), "no `body`"),
    ] {
        let report = TempStore::new().import_jsonl(file);
        let error = report
            .stop_reason
            .or(report.bad_lines.first().map(|invalid_line| invalid_line.cause.clone()));
        assert!(
            error.as_ref().is_some_and(|error| error.contains(expected_error)),
            "{expected_error}: {error:?}"
        );
        assert_eq!(report.changes, CommitStats::default());
    }
}

#[test]
fn reports_invalid_line_and_imports_rest() {
    let sandbox = Sandbox::new();
    std::fs::write(
        sandbox.home().join("in"),
        build_canonical_jsonl().replacen("}\n", "}\n\n{}\n", 1),
    )
    .unwrap();
    assert!(
        sandbox
            .run_cli(&["import", "in"])
            .expect_failure()
            .starts_with("line 3: it has no `board`")
    );
    assert_eq!(sandbox.run_cli(&["status", "--json"]).expect_json()["posts"], 2);
    assert!(sandbox.run_cli(&["import", "absent"]).expect_failure().contains("check the path"));
}

#[test]
fn corrupt_gzip_imports_nothing() {
    for posts in [2, 20_000] {
        let file = join_lines((0..posts).map(|floor| build_post(1, floor, "", "right")));
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        std::io::Write::write_all(&mut gzip, file.as_bytes()).unwrap();
        let mut bytes = gzip.finish().unwrap();
        let offset = memchr::memmem::find(&bytes, b"right").unwrap();
        bytes[offset] = b'n';
        let sandbox = Sandbox::new();
        std::fs::write(sandbox.home().join("in.gz"), bytes).unwrap();
        assert!(sandbox.run_cli(&["import", "in.gz"]).expect_failure().contains("it is damaged"));
        assert_eq!(sandbox.run_cli(&["export"]).expect_success(), "");
    }
}

#[test]
fn accepts_windows_encoded_synonym_file() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.home().join("in"), build_canonical_jsonl()).unwrap();
    sandbox.run_cli(&["import", "in"]).expect_success();
    let search = |synonyms: &[u8]| {
        std::fs::write(sandbox.data_directory().join("vocabulary.txt"), synonyms).unwrap();
        sandbox.run_cli(&["search", "金九银十", "--json"]).expect_json()
    };
    let text = "\u{FEFF}金九银十＝秋招\r\n\r\n# 注释";
    for file in [text.as_bytes(), &encode_utf16(text)] {
        assert_eq!(search(file)["hits"][0]["match"], "equivalent");
    }
    let notes = &search(&encoding_rs::GBK.encode("金九银十=秋招").0)["notes"];
    assert!(notes.to_string().contains("not UTF-8"));
}
