//! `export`: writes a JSON Lines backup, and protects the backup that it would replace.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::service::Service;
use crate::service::views::format_count;
use crate::store::Store;
pub use crate::store::jsonl::ExportReport;
use crate::store::jsonl::{self, BackupDiff};
use crate::util::cancellation::{CancellationToken, CancelledError};

const BUFFER_BYTES: usize = 1 << 18;

#[derive(Clone, Copy, Debug, Default)]
pub struct ExportOptions {
    /// Exports what is readable of a corrupt index.
    pub salvage: bool,
    /// Replaces a file even if it holds data that the index lacks.
    pub force: bool,
}

impl Service {
    /// `on_progress` receives the exported and total thread counts.
    pub fn export_to_writer(
        &self,
        output: &mut dyn Write,
        options: ExportOptions,
        cancel: &CancellationToken,
        on_progress: &mut dyn FnMut(u64, u64),
    ) -> Result<ExportReport> {
        let output = BufWriter::with_capacity(BUFFER_BYTES, output);
        match options.salvage {
            true => jsonl::salvage_jsonl(&self.store, output, cancel),
            false => jsonl::export_jsonl(&self.store, output, cancel, on_progress),
        }
    }

    /// Replaces `path` atomically and, without `options.force`, only if that loses nothing.
    pub fn export_to_file(
        &self,
        path: &Path,
        options: ExportOptions,
        cancel: &CancellationToken,
        on_progress: &mut dyn FnMut(u64, u64),
    ) -> Result<ExportReport> {
        ensure!(
            path.extension().is_none_or(|extension| extension != "sqlite3"),
            "{} may be the Python tool's database; name a .jsonl file",
            path.display()
        );
        let mut write_backup = |file: &mut File, diff: BackupDiff| {
            compress_by_extension(path, file, |output| {
                let exported = self.export_to_writer(output, options, cancel, on_progress)?;
                diff.write_missing_user_files(output)?;
                Ok(exported)
            })
        };
        // A symbolic link is followed. A pipe or a device is written to, not replaced.
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        if target.exists() && !target.is_file() {
            let mut device = File::options().write(true).open(&target)?;
            return write_backup(&mut device, BackupDiff::default());
        }
        let is_protected =
            !options.force && target.metadata().is_ok_and(|metadata| metadata.len() > 0);
        let diff = match is_protected {
            true => check_replaceable(&self.store, path, cancel)?,
            false => BackupDiff::default(),
        };
        let directory = target.parent().context("the path has no parent directory")?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        let exported = write_backup(file.as_file_mut(), diff)?;
        ensure!(
            !is_protected || exported.losses.is_empty(),
            "some posts are lost, so {} is left as it was; name a new file",
            path.display()
        );
        file.as_file().sync_data()?;
        file.persist(&target).map_err(|failure| failure.error)?;
        Ok(exported)
    }
}

/// Fails if the file at `path` holds, or may hold, data that an export of `store` would lack.
fn check_replaceable(store: &Store, path: &Path, cancel: &CancellationToken) -> Result<BackupDiff> {
    let name = path.display();
    let diff = match BackupDiff::compute(store, path, cancel) {
        Err(error) if !error.is::<CancelledError>() => bail!(
            "{name} is left as it was, because it cannot be compared with the index ({error:#}); \
             name a new file, or add --force to replace it"
        ),
        result => result?,
    };
    let counts = [
        (diff.missing_posts, "post"),
        (diff.missing_versions, "post version"),
        (diff.missing_titles, "thread title"),
        (diff.missing_tombstones, "tombstone"),
        (diff.missing_undo_records, "undo record"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let missing: Vec<_> = counts.map(|(count, noun)| format_count(count, noun)).collect();
    ensure!(
        missing.is_empty(),
        "{name} is left as it was, because it holds data that the index in {} lacks ({}); run \
         `byr-mcp import {name}` first, name a new file, or add --force to discard that data",
        store.path().display(),
        missing.join(", ")
    );
    Ok(diff)
}

/// Calls `write_output` with `file`, behind a gzip encoder if `path` ends in `.gz`.
fn compress_by_extension(
    path: &Path,
    file: &mut File,
    write_output: impl FnOnce(&mut dyn Write) -> Result<ExportReport>,
) -> Result<ExportReport> {
    if path.extension().is_none_or(|extension| extension != "gz") {
        return write_output(file);
    }
    let mut encoder = GzEncoder::new(file, Compression::new(2));
    let exported = write_output(&mut encoder)?;
    encoder.finish()?;
    Ok(exported)
}
