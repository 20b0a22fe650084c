//! In-process tests of reconciliation, JSON Lines and the on-disk format.

mod backup;
mod completeness;
mod files;
mod format;
mod model;
mod reconcile;
mod round_trip;
mod thread_simulator;

use std::io::Cursor;

use byr_mcp::model::{Thread, ThreadRef, ThreadUpdate};
use byr_mcp::store::jsonl::{self, ImportReport};
use byr_mcp::store::{CommitStats, Store};
use byr_mcp::util::cancellation::CancellationToken;
use serde_json::{Value, json};

use crate::support::is_long_run;

struct TempStore {
    store: Store,
    _directory: tempfile::TempDir,
}

impl TempStore {
    fn new() -> TempStore {
        let directory = tempfile::tempdir().unwrap();
        TempStore { store: Store::new(directory.path()), _directory: directory }
    }

    fn from_jsonl(lines: impl Into<Vec<u8>>) -> TempStore {
        let temp_store = TempStore::new();
        let report = temp_store.import_jsonl(lines);
        assert!(report.bad_lines.is_empty() && report.stop_reason.is_none(), "{report:?}");
        temp_store
    }

    fn import_jsonl(&self, lines: impl Into<Vec<u8>>) -> ImportReport {
        let input = Cursor::new(lines.into());
        jsonl::import_jsonl(&self.store, input, &CancellationToken::default(), &mut || {}).unwrap()
    }

    fn export_jsonl(&self) -> String {
        let mut bytes = Vec::new();
        jsonl::export_jsonl(&self.store, &mut bytes, &CancellationToken::default(), &mut |_, _| {})
            .unwrap();
        String::from_utf8(bytes).unwrap()
    }

    fn commit_updates(&self, updates: impl IntoIterator<Item = ThreadUpdate>) -> CommitStats {
        let mut transaction = self.store.begin_transaction(&CancellationToken::default()).unwrap();
        transaction.add_updates(updates);
        transaction.commit().unwrap()
    }

    fn load_thread(&self, id: u64) -> Thread {
        self.store.load_snapshot().unwrap().read_thread(&build_thread_ref(id)).unwrap().unwrap()
    }
}

fn build_thread_ref(id: u64) -> ThreadRef {
    ThreadRef { board: "Job".parse().unwrap(), id }
}

fn build_post(thread: u64, floor: u64, title: &str, body: &str) -> Value {
    json!({
        "board": "Job", "thread_id": thread, "post_id": thread + floor, "floor": floor,
        "title": title, "author": "u1", "posted_at": "2024-03-05T10:00:00+08:00", "body": body,
    })
}

fn join_lines(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    lines.into_iter().map(|line| format!("{line}\n")).collect()
}

fn shuffle_lines(text: &str, seed: u64) -> String {
    let mut all: Vec<_> = text.lines().collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut all);
    join_lines(all)
}

fn compress_gzip(text: &str) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut gzip, text.as_bytes()).unwrap();
    gzip.finish().unwrap()
}
