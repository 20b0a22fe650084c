//! `sync history`. `tests/archive` covers archive parsing.

use super::fixture::{SyncFixture, export_records};
use crate::support::Sandbox;
use crate::support::reference_server::resolve_shared_path;

#[test]
fn imports_titles_once_and_reports_skipped_files() {
    let fixture = SyncFixture::new_guest();
    let directory = fixture.sandbox.home().join("archive/json");
    std::fs::create_dir_all(&directory).unwrap();
    let entry = |id| {
        format!(r#"{{"title":"十大{id}","url":"https://bbs.byr.cn/article/Job/{id}","count":9}}"#)
    };
    std::fs::write(directory.join("2020-01-02.json"), format!("[{},{}]", entry(100), entry(7)))
        .unwrap();
    fixture.run_for_report("forget https://bbs.byr.cn/article/Job/7 --yes");
    assert_eq!(fixture.run_for_report("sync history --from archive")["new_threads"], 1);
    let before = export_records(&fixture.sandbox);
    assert!(
        fixture
            .run_command("sync history --from archive")
            .expect_success()
            .contains("Nothing was new")
    );
    assert_eq!(export_records(&fixture.sandbox), before);
    assert_eq!(fixture.run_for_report("sync query 十大100")["new_posts"], 24);

    std::fs::write(directory.join("2020-01-03.json"), "[{").unwrap();
    let partial_result = fixture.run_command("sync history --from archive");
    assert!(partial_result.stdout.contains("2020-01-03"), "{partial_result:?}");
    partial_result.expect_failure();
}

#[test]
#[ignore = "needs ../shared"]
fn real_archive_import_is_idempotent() {
    let (sandbox, archive) = (Sandbox::new(), resolve_shared_path("data/topten/byr-topten.tar.gz"));
    let sync = || {
        sandbox
            .run_cli(&["sync", "history", "--json", "--from", archive.to_str().unwrap()])
            .expect_json()
    };
    let report = sync();
    assert_eq!((&report["new_threads"], &report["boards"]), (&17_326.into(), &158.into()));
    let before = export_records(&sandbox);
    assert_eq!(sync()["updated_threads"], 0);
    assert!(export_records(&sandbox) == before);
}
