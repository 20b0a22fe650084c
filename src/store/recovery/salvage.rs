//! Export from a corrupt data directory. Needs only the `.store` files, and verifies each record.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use tantivy::Directory;
use tantivy::directory::ManagedDirectory;
use tantivy::fastfield::AliveBitSet;

use crate::index::format::{record, scan};
use crate::index::{CorruptionError, Manifest, PrivateDirectory, catch_panic};
use crate::model::{Coverage, Thread};
use crate::store::checkpoint_db::CheckpointDb;
use crate::store::jsonl::export::{ExportReport, ExportWriter};
use crate::store::{Store, spool};
use crate::util::cancellation::CancellationToken;

/// Exports all readable threads. Without a manifest this may include superseded versions.
pub fn salvage_jsonl(
    store: &Store,
    output: impl Write,
    cancel: &CancellationToken,
) -> Result<ExportReport> {
    // Only a newer format version, or a path that is a regular file, stops a salvage.
    if let Err(error) = store.data_directory.check_format() {
        ensure!(error.is::<CorruptionError>(), error);
    }
    let index_directory = store.data_directory.get_index_path();
    let directory = PrivateDirectory::open(&index_directory)
        .and_then(|files| Ok(ManagedDirectory::wrap(Box::new(files))?));
    let directory = directory.map_err(|_| {
        anyhow!("{} holds no index to save; move it aside and start again", store.path().display())
    })?;
    let (segments, coverage) = find_segments_and_coverage(store)?;
    let mut losses = Vec::from_iter(
        coverage.is_none().then(|| "the record of what `forget` removed, if anything".to_owned()),
    );
    let coverage = coverage.unwrap_or_default();
    let mut writer = ExportWriter::new(output);
    writer.write_undo_records(&coverage)?;
    let mut export_thread = |thread: Thread| {
        cancel.check_cancelled()?;
        if coverage.is_forgotten(&thread.metadata.key) {
            Ok(())
        } else {
            writer.write_thread(thread)
        }
    };
    for files in segments {
        let (threads, loss) = catch_panic(|| read_segment(&index_directory, &directory, &files))
            .unwrap_or_else(|error| {
                (Vec::new(), Some(format!("all of it ({})", error.root_cause())))
            });
        threads.into_iter().try_for_each(&mut export_thread)?;
        losses.extend(loss.map(|loss| format!("{}: {loss}", files[0].display())));
    }
    for path in spool::list_pending_files(&store.data_directory.spool_path()) {
        let Ok(batch) = spool::parse_file(&path) else {
            losses.push(format!("{}: all of it", path.display()));
            continue;
        };
        batch.updates.into_iter().try_for_each(|update| export_thread(update.thread))?;
    }
    writer.report.losses = losses;
    // Coverage may be invalid after data loss, so only the tombstones are exported.
    writer.write_coverage(coverage.into_tombstones())?;
    writer.write_user_files(store)?;
    writer.finish()
}

/// Returns each segment's files, oldest segment first, and the coverage if it is recoverable.
fn find_segments_and_coverage(store: &Store) -> Result<(Vec<Vec<PathBuf>>, Option<Coverage>)> {
    let index_directory = store.data_directory.get_index_path();
    if let Ok(manifest) = Manifest::read(&index_directory) {
        return Ok((
            manifest.segments.iter().map(|entry| entry.list_files()).collect(),
            Some(manifest.coverage),
        ));
    }
    let mut files: Vec<_> = index_directory.read_dir()?.flatten().collect();
    files.sort_by_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok());
    let names: Vec<PathBuf> = files.iter().map(|file| file.file_name().into()).collect();
    let filter_by_extension = |extension| {
        names.iter().filter(move |path| path.extension().is_some_and(|actual| actual == extension))
    };
    // A `.term` file with no `.store` file indicates a lost segment.
    let missing_stores = filter_by_extension("term")
        .map(|path| path.with_extension("store"))
        .filter(|path| !names.contains(path));
    let segments = filter_by_extension("store").cloned().chain(missing_stores).map(|store_file| {
        let deletes = filter_by_extension("del")
            .rfind(|deletes| deletes.file_prefix() == store_file.file_prefix());
        [store_file].into_iter().chain(deletes.cloned()).collect()
    });
    let db_path =
        Some(store.data_directory.get_checkpoint_db_path()).filter(|db_path| db_path.exists());
    let coverage = db_path.and_then(|db_path| CheckpointDb::open(&db_path).ok()?.get_tombstones());
    Ok((segments.collect(), coverage))
}

/// Returns the segment's readable live threads, and a description of any data loss.
fn read_segment(
    index_directory: &Path,
    directory: &ManagedDirectory,
    files: &[PathBuf],
) -> Result<(Vec<Thread>, Option<String>)> {
    let is_intact = |file: &&PathBuf| PrivateDirectory::verify_checksum(directory, file).is_ok();
    let deletes =
        files.last().filter(|file| file.extension().is_some_and(|extension| extension == "del"));
    let alive_docs = deletes
        .filter(is_intact)
        .map(|file| anyhow::Ok(AliveBitSet::open(directory.open_read(file)?.read_bytes()?)));
    let alive_docs = alive_docs.transpose()?;
    let mut threads = Vec::new();
    for run in scan::scan_runs(&std::fs::read(index_directory.join(&files[0]))?)? {
        let alive_docs = alive_docs.as_ref().filter(|_| run.is_at_file_start);
        let docs = (0..run.doc_count)
            .filter(|&doc| alive_docs.is_none_or(|alive_docs| alive_docs.is_alive(doc)));
        // `read_thread` fails on post documents, which are skipped.
        threads.extend(docs.flat_map(|doc| record::read_thread(&run.store, doc, |_| Ok(()))));
    }
    let loss = format!("some of it; {} of its threads were saved", threads.len());
    Ok((threads, (!is_intact(&&files[0])).then_some(loss)))
}
