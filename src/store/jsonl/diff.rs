//! Compares an existing backup with the index, before an export replaces that backup.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::de::IgnoredAny;

use super::export::ExportWriter;
use super::lines::{LineReadResult, LineReader, MAX_LINE_BYTES};
use super::parse::parse_line;
use super::records::{ExportLine, TaggedRecord};
use crate::index::Snapshot;
use crate::model::{PostRevision, Thread, ThreadRef, TombstoneScope, TombstoneState, apply_update};
use crate::store::Store;
use crate::util::cancellation::CancellationToken;

/// What a backup holds and the data directory lacks. Forgotten threads do not count.
#[derive(Debug, Default)]
pub struct BackupDiff {
    pub missing_posts: u64,
    /// Other texts of stored posts, which an import would keep.
    pub missing_versions: u64,
    /// Threads that are not stored, counted by their `thread` records.
    pub missing_titles: u64,
    pub missing_tombstones: u64,
    /// Records of `forget --undo` that are newer than the data directory's state.
    pub missing_undo_records: u64,
    missing_user_files: Vec<TaggedRecord>,
}

impl BackupDiff {
    /// Streams the backup at `path`. Fails on a line that does not parse and may hold a post.
    /// Truncation is no error: the missing part is already lost.
    pub fn compute(store: &Store, path: &Path, cancel: &CancellationToken) -> Result<BackupDiff> {
        let snapshot = store.load_snapshot()?;
        let mut comparer = BackupComparer {
            store,
            snapshot: &snapshot,
            cached: None,
            diff: BackupDiff::default(),
        };
        let mut lines = LineReader::new(File::open(path)?)?;
        loop {
            cancel.check_cancelled()?;
            let parsed = match lines.read_line() {
                Ok(None) => break,
                Ok(Some(LineReadResult::Line(bytes))) => match parse_line(bytes) {
                    Err(_) if !bytes.contains(&b'{') || is_truncated_object(bytes) => continue,
                    parsed => parsed,
                },
                Ok(Some(LineReadResult::TooLong)) => {
                    bail!("a line is over {} MB", MAX_LINE_BYTES >> 20)
                }
                Err(error) if is_unexpected_eof(&error) => break,
                Err(error) => return Err(error),
            };
            comparer
                .compare_line(parsed.with_context(|| format!("line {}", lines.line_number))?)?;
        }
        Ok(comparer.diff)
    }

    /// Carries over to the new backup the user files that only the existing one has.
    pub fn write_missing_user_files(&self, output: impl Write) -> Result<()> {
        let mut writer = ExportWriter::new(output);
        self.missing_user_files.iter().try_for_each(|record| writer.write_line(record))
    }
}

fn is_truncated_object(line: &[u8]) -> bool {
    line.starts_with(b"{")
        && serde_json::from_slice::<IgnoredAny>(line).is_err_and(|error| error.is_eof())
}

fn is_unexpected_eof(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::UnexpectedEof)
}

struct BackupComparer<'a> {
    store: &'a Store,
    snapshot: &'a Snapshot,
    /// The stored thread of the previous line; an export keeps a thread's lines together.
    cached: Option<Thread>,
    diff: BackupDiff,
}

impl BackupComparer<'_> {
    fn compare_line(&mut self, line: ExportLine) -> Result<()> {
        match line {
            ExportLine::Post(post) | ExportLine::Other(TaggedRecord::DeletedPost { post, .. }) => {
                self.compare_thread(post.into_thread(None))?;
            }
            ExportLine::Other(TaggedRecord::Edit {
                board,
                thread_id,
                post_id,
                provenance: seen,
                body,
            }) => {
                let edits = vec![PostRevision { post_id, provenance: seen, body }];
                let key = ThreadRef { board, id: thread_id };
                self.compare_thread(Thread { revisions: edits, ..Thread::new(key) })?;
            }
            ExportLine::Other(TaggedRecord::Thread(line)) => {
                let thread =
                    Thread { metadata: line.into(), posts: Vec::new(), revisions: Vec::new() };
                self.compare_thread(thread)?;
            }
            ExportLine::Other(record @ TaggedRecord::UserFile { name, .. })
                if !name.is_erased_by_deletion() && !name.get_path(self.store).exists() =>
            {
                self.diff.missing_user_files.push(record);
            }
            ExportLine::Other(record) => {
                if let Some((scope, state)) = record.to_tombstone() {
                    self.compare_tombstone(&scope, state);
                }
            }
        }
        Ok(())
    }

    fn compare_tombstone(&mut self, scope: &TombstoneScope, backup: TombstoneState) {
        let coverage = &self.snapshot.coverage;
        let stored = coverage.get_tombstone_state(scope);
        // Format 1 kept no record of an undo. Its result is text that is stored again.
        let is_undone = || backup.changed_at.is_none() && self.snapshot.count_threads(scope) > 0;
        if backup > stored && !backup.is_forgotten {
            self.diff.missing_undo_records += 1;
        } else if backup > stored && !stored.is_forgotten && !is_undone() {
            self.diff.missing_tombstones += 1;
        }
    }

    /// `backup` is the content of one line: at most one post or one edit.
    fn compare_thread(&mut self, backup: Thread) -> Result<()> {
        let key = &backup.metadata.key;
        if self.snapshot.coverage.is_forgotten(key) {
            return Ok(());
        }
        if self.cached.as_ref().is_none_or(|cached| cached.metadata.key != *key) {
            self.cached = self.snapshot.read_thread(key)?;
        }
        let has_post = |stored: &Thread, id| {
            stored.posts.binary_search_by_key(&id, |stored_post| stored_post.id).is_ok()
        };
        match (&self.cached, backup.posts.first()) {
            (None, Some(_)) => self.diff.missing_posts += 1,
            (Some(stored), Some(post)) if !has_post(stored, post.id) => {
                self.diff.missing_posts += 1;
            }
            (Some(stored), _) => {
                self.diff.missing_versions += u64::from(has_additional_text(stored, backup))
            }
            (None, None) => {
                self.diff.missing_versions += backup.revisions.len() as u64;
                self.diff.missing_titles += u64::from(!backup.metadata.titles.is_empty());
            }
        }
        Ok(())
    }
}

/// Whether `backup` has a text that `stored` lacks and that the merge rule would keep.
fn has_additional_text(stored: &Thread, backup: Thread) -> bool {
    let post = backup.posts.first().map(|post| (post.id, &post.body));
    let edit = backup.revisions.first().map(|edit| (edit.post_id, &edit.body));
    let Some((post_id, body)) = post.or(edit) else { return false };
    // A preview is a prefix of the full text.
    let prefix = body.trim_end_matches(['…', '.']);
    if get_versions(stored, post_id).any(|version| version.starts_with(prefix)) {
        return false;
    }
    let mut merged = stored.clone();
    apply_update(&mut merged, backup.into());
    let count_bytes = |thread| get_versions(thread, post_id).map(str::len).sum::<usize>();
    count_bytes(&merged) > count_bytes(stored)
}

/// Returns the current text of post `post_id`, and then its earlier texts.
fn get_versions(thread: &Thread, post_id: u64) -> impl Iterator<Item = &str> {
    let index = thread.posts.binary_search_by_key(&post_id, |post| post.id).ok();
    let edits = thread.revisions.iter().filter(move |edit| edit.post_id == post_id);
    let current = index.map(|index| thread.posts[index].body.as_str());
    current.into_iter().chain(edits.map(|edit| edit.body.as_str()))
}
