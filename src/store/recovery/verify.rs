//! Read-only checks of the data directory for `doctor`. They work without a readable snapshot.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::Serialize;
use tantivy::Directory;
use tantivy::directory::ManagedDirectory;

use crate::index::{
    ChecksumError, CorruptionError, Manifest, PrivateDirectory, SegmentEntry, Snapshot, catch_panic,
};
use crate::store::write_lock::LOCK_FILE;
use crate::store::{Store, WriteBatch, spool};
use crate::util::cancellation::CancellationToken;
use crate::util::check::{CheckResult, CheckStatus};
use crate::util::file_lock::FileLock;

const SALVAGE_HINT: &str = "To save the rest, run `byr-mcp export --salvage saved.jsonl`, move \
    the data directory aside, and run `byr-mcp import saved.jsonl`.";
const REBUILD_ADVICE: &str = "No post is lost. A server or a sync rebuilds these files from the \
    stored posts; to do it now, run `byr-mcp reindex`.";
const WRITE_LOCK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Default, Serialize)]
pub struct HealthReport {
    pub checks: Vec<CheckResult>,
    /// Paths relative to the data directory.
    #[serde(rename = "damaged_files")]
    pub corrupt_files: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "advice")]
    pub hint: Option<&'static str>,
}

/// A path relative to the data directory, and a description of its corruption.
type CorruptFile = (PathBuf, String);

impl Store {
    pub fn check_health(&self) -> HealthReport {
        let mut report = HealthReport::default();
        let build_result = |status, detail| CheckResult::new("data folder", status, detail);
        let path = self.path().display();
        match self.data_directory.check_format() {
            Ok(true) => report.checks.push(build_result(CheckStatus::Ok, path.to_string())),
            Err(error) if error.is::<CorruptionError>() => {
                report.record_corruption(
                    "data folder",
                    ("FORMAT".into(), "it holds no number".into()),
                );
            }
            other => {
                report.checks.push(match other {
                    Err(error) => build_result(CheckStatus::Failed, format!("{error:#}")),
                    Ok(_) => build_result(
                        CheckStatus::Ok,
                        format!("{path}, where nothing is stored yet"),
                    ),
                });
                return report;
            }
        }
        match self.verify_index() {
            Ok(summary) => report.checks.push(CheckResult::new("index", CheckStatus::Ok, summary)),
            Err(corrupt_files) => {
                corrupt_files.into_iter().for_each(|file| report.record_corruption("index", file))
            }
        }
        let is_derived = |file: &String| SegmentEntry::is_derived_file(Path::new(file));
        report.hint = match &report.corrupt_files[..] {
            [] => None,
            files if files.iter().all(is_derived) => Some(REBUILD_ADVICE),
            _ => Some(SALVAGE_HINT),
        };
        match self.verify_checkpoint_db() {
            Ok((status, detail)) => report.checks.push(CheckResult::new("ledger", status, detail)),
            Err(error) => {
                let hint = "remove it, which costs the next sync only some repeated requests";
                report.record_corruption("ledger", ("ledger".into(), format!("{error}; {hint}")));
            }
        }
        self.verify_spool(&mut report);
        report.checks.extend(check_permissions(self.path()));
        report
    }

    /// Verifies the index, and retries a failure if a concurrent commit changed the manifest.
    fn verify_index(&self) -> Result<String, Vec<CorruptFile>> {
        let index_directory = self.data_directory.get_index_path();
        loop {
            let manifest_prefix = Manifest::read_prefix(&index_directory).ok();
            let result = verify_commit(&index_directory);
            if result.is_ok() || Manifest::read_prefix(&index_directory).ok() == manifest_prefix {
                return result;
            }
        }
    }

    /// Verifies a temporary copy, because sled writes to any database it opens.
    fn verify_checkpoint_db(&self) -> Result<(CheckStatus, String)> {
        let db_path = self.data_directory.get_checkpoint_db_path();
        if !db_path.exists() {
            return Ok((CheckStatus::Ok, "there is none until a sync needs one".into()));
        }
        let Ok(temp_directory) = tempfile::tempdir() else {
            return Ok((CheckStatus::Skipped, "checking it needs a temporary directory".into()));
        };
        let lock = File::open(self.path().join(LOCK_FILE)).and_then(|file| {
            FileLock::acquire(file, WRITE_LOCK_TIMEOUT, &CancellationToken::default())
        });
        if let Ok(None) = lock {
            let detail = format!("{} is writing", self.describe_lock_owner());
            return Ok((CheckStatus::Skipped, detail));
        }
        for path in list_paths_recursively(&db_path).into_iter().filter(|path| path.is_file()) {
            let target = temp_directory.path().join(path.strip_prefix(&db_path)?);
            target.parent().map(fs::create_dir_all).transpose()?;
            fs::write(target, fs::read(path)?)?;
        }
        drop(lock);
        let entry_count = catch_panic(|| {
            Ok(crate::store::checkpoint_db::open_and_load(temp_directory.path())?.0.len())
        });
        Ok((
            CheckStatus::Ok,
            format!("entries: {}", entry_count.map_err(|_| anyhow!("it cannot be read"))?),
        ))
    }

    fn verify_spool(&self, report: &mut HealthReport) {
        let pending_files = spool::list_pending_files(&self.data_directory.spool_path());
        let previous_check_count = report.checks.len();
        for path in &pending_files {
            let cause = match fs::read(path) {
                Ok(bytes) if serde_json::from_slice::<WriteBatch>(&bytes).is_ok() => continue,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Ok(_) => "it is not valid JSON for a write batch".to_owned(),
                Err(error) => error.kind().to_string(),
            };
            let file = path.strip_prefix(self.path()).unwrap_or(path).to_owned();
            report.record_corruption(
                "spool",
                (file, format!("{cause}; remove it, as its page can be read again")),
            );
        }
        for path in spool::list_quarantined_files(&self.data_directory.spool_path()) {
            let detail = format!(
                "{} does not parse, so its page was not stored; remove it and read the page again",
                path.display()
            );
            report.checks.push(CheckResult::new("spool", CheckStatus::Warning, detail));
        }
        if report.checks.len() == previous_check_count {
            let detail = format!("files waiting for the next write: {}", pending_files.len());
            report.checks.push(CheckResult::new("spool", CheckStatus::Ok, detail));
        }
    }
}

impl HealthReport {
    fn record_corruption(&mut self, name: &'static str, (file, cause): CorruptFile) {
        let file = file.display().to_string();
        self.checks.push(CheckResult::new(
            name,
            CheckStatus::Failed,
            format!("{file} is damaged: {cause}"),
        ));
        self.corrupt_files.push(file);
    }
}

fn verify_commit(index_directory: &Path) -> Result<String, Vec<CorruptFile>> {
    let describe_corruption = |file: &Path, error: anyhow::Error| {
        let cause = match File::open(index_directory.join(file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => "it is missing".to_owned(),
            Err(error) => {
                format!("it cannot be opened ({}); check its owner and mode", error.kind())
            }
            Ok(_) if error.is::<ChecksumError>() => "its checksum is wrong".to_owned(),
            Ok(_) => "it is truncated or corrupt".to_owned(),
        };
        (Path::new("index").join(file), cause)
    };
    let mut corrupt_files = Vec::new();
    let files: Vec<PathBuf> = match Manifest::read(index_directory) {
        Ok(manifest) => manifest.segments.iter().flat_map(SegmentEntry::list_files).collect(),
        Err(error) => {
            corrupt_files.push(describe_corruption(Path::new(Manifest::FILE_NAME), error));
            let names = index_directory
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name());
            let is_segment_file =
                |path: &PathBuf| path.extension().is_some() && path != Manifest::FILE_NAME;
            names.map(PathBuf::from).filter(is_segment_file).collect()
        }
    };
    for file in &files {
        let verify_result = catch_panic(|| {
            let directory =
                ManagedDirectory::wrap(Box::new(PrivateDirectory::open(index_directory)?))?;
            directory.open_read(file)?;
            PrivateDirectory::verify_checksum(&directory, file)
        });
        corrupt_files.extend(verify_result.err().map(|error| describe_corruption(file, error)));
    }
    if !corrupt_files.is_empty() {
        return Err(corrupt_files);
    }
    if let Ok(Err(outdated)) =
        Manifest::read(index_directory).map(|manifest| manifest.check_format())
    {
        return Ok(format!("every checksum is right; {outdated}, so its next use migrates it"));
    }
    let total = catch_panic(|| {
        Ok(Snapshot::open(index_directory, &Snapshot::default())?.stats().total.clone())
    });
    let total = total.map_err(|error| vec![("index".into(), error.root_cause().to_string())])?;
    let (file_count, thread_count, post_count) =
        (files.len() + 1, total.thread_count, total.post_count);
    Ok(format!(
        "every checksum is right (files: {file_count}, threads: {thread_count}, posts: {post_count})"
    ))
}

/// Lists the files and directories under `directory` recursively, without following symlinks.
fn list_paths_recursively(directory: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        paths.push(entry.path());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            paths.extend(list_paths_recursively(&entry.path()));
        }
    }
    paths
}

#[cfg(unix)]
fn check_permissions(directory: &Path) -> Option<CheckResult> {
    use std::os::unix::fs::PermissionsExt;
    let get_mode =
        |path: &Path| path.metadata().map_or(0, |metadata| metadata.permissions().mode());
    let subdirectories = ["index", "ledger", "spool"].map(|name| directory.join(name));
    let is_accessible_to_others = subdirectories
        .iter()
        .map(PathBuf::as_path)
        .chain([directory])
        .any(|path| get_mode(path) & 0o077 != 0);
    let lock_file = File::options().write(true).open(directory.join(LOCK_FILE));
    let is_read_only = lock_file.is_err_and(|error| error.kind() != ErrorKind::NotFound);
    let (status, detail) = match (is_accessible_to_others, is_read_only) {
        (true, _) => {
            (CheckStatus::Warning, "others can reach the data directory; run `chmod -R go=` on it")
        }
        (_, true) => {
            (CheckStatus::Warning, "it is read-only: search works, but nothing new is stored")
        }
        _ => (CheckStatus::Ok, "only the owner can reach the data directory"),
    };
    Some(CheckResult::new("permissions", status, detail))
}

#[cfg(not(unix))]
fn check_permissions(_: &Path) -> Option<CheckResult> {
    None
}
