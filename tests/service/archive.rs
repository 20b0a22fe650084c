//! The archive download of the first `gather_posts`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::routing::{run_gather, start_forum};
use super::*;

/// Serves a tarball that lists Job/100, or else status 503, and counts the requests.
fn serve_archive(is_available: bool) -> (String, Arc<AtomicUsize>) {
    let entries =
        json!([{"title": "秋招面经", "url": "https://bbs.byr.cn/article/Job/100", "count": 9}]);
    let (content, mut header) = (entries.to_string(), tar::Header::new_ustar());
    header.set_size(content.len() as u64);
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_data(&mut header, "archive/json/2020-01-02.json", content.as_bytes()).unwrap();
    let (tarball, status) = (builder.into_inner().unwrap(), if is_available { 200 } else { 503 });
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let (url, request_count) =
        (format!("http://{}/archive.tar", server.server_addr()), Arc::new(AtomicUsize::new(0)));
    let counter = request_count.clone();
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            counter.fetch_add(1, Relaxed);
            let response = tiny_http::Response::from_data(tarball.clone());
            request.respond(response.with_status_code(status)).unwrap();
        }
    });
    (url, request_count)
}

#[test]
fn concurrent_first_questions_download_once() {
    let (forum, (url, request_count)) = (start_forum(), serve_archive(true));
    let sandbox = create_guest_sandbox(&forum).with_env("BYR_ARCHIVE_URL", url);
    sandbox.run_cli(&["gather", "面经", "--no-fetch"]).expect_success();
    assert_eq!(request_count.load(Relaxed), 0);
    sandbox.run_cli(&["read", "ML_DM", "100"]).expect_success();
    let results = std::thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(|| run_gather(&sandbox, "面经")))
            .map(|call| call.join().unwrap())
    });
    assert_eq!(request_count.load(Relaxed), 1);
    assert_contains(json!(results), "Downloaded the top-ten archive");
    for result in results {
        assert_eq!(result["threads"][0]["top10_date"], "2020-01-02");
        assert_contains(&result["threads"][0]["posts"], "第0楼");
    }
}

#[test]
fn failed_download_is_reported_and_not_repeated() {
    let (forum, (url, request_count)) = (start_forum(), serve_archive(false));
    let url = url.replace("//", "//user:hunter2@");
    let sandbox = create_logged_in_sandbox(&forum).with_env("BYR_ARCHIVE_URL", url);
    for expected_note in ["503", "did not finish"] {
        let result = run_gather(&sandbox, "智齿");
        assert_contains(&result["threads"], "转诊单");
        assert_contains(&result["notes"], expected_note);
        assert!(!result.to_string().contains("hunter2"));
    }
    assert_eq!(request_count.load(Relaxed), 1);
}

#[test]
fn invalid_archive_url_costs_only_the_archive() {
    let forum = start_forum();
    let sandbox = create_guest_sandbox(&forum).with_env("BYR_ARCHIVE_URL", "ftp://127.0.0.1/a");
    let result = run_gather(&sandbox, "智齿");
    assert_contains(&result["threads"], "转诊单");
    assert_contains(&result["notes"], "BYR_ARCHIVE_URL");
    assert_contains(sandbox.run_cli(&["sync", "history"]).expect_failure(), "BYR_ARCHIVE_URL");
}

#[test]
fn nothing_is_downloaded_for_another_forum_or_a_populated_index() {
    let (forum, (url, request_count)) = (start_forum(), serve_archive(true));
    let sandbox = create_guest_sandbox(&forum);
    assert!(!run_gather(&sandbox, "智齿").to_string().contains("archive"));
    assert!(!sandbox.data_directory().join("archive-attempt.json").exists());

    let sandbox = sandbox.with_env("BYR_ARCHIVE_URL", url);
    import_lines(&sandbox, &build_import_lines(1, "旧帖", &["内容"]));
    run_gather(&sandbox, "面经");
    assert_eq!(request_count.load(Relaxed), 0);
    sandbox.run_cli(&["sync", "history"]).expect_success();
    assert_eq!(request_count.load(Relaxed), 1);
}
