//! The data directory's layout and format version.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use crate::index::{CorruptionError, FORMAT, Manifest, PrivateDirectory, get_io_error_kind};
use crate::util::fs;

#[derive(Clone, Debug)]
pub(crate) struct DataDirectory(PathBuf);

impl DataDirectory {
    pub(crate) fn new(path: &Path) -> DataDirectory {
        DataDirectory(path.to_owned())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn get_index_path(&self) -> PathBuf {
        self.0.join("index")
    }

    pub(crate) fn get_checkpoint_db_path(&self) -> PathBuf {
        self.0.join("ledger")
    }

    pub(crate) fn spool_path(&self) -> PathBuf {
        self.0.join("spool")
    }

    fn format_file_path(&self) -> PathBuf {
        self.0.join("FORMAT")
    }

    /// Returns whether the directory is initialized. Fails on a regular file or a newer format.
    pub(crate) fn check_format(&self) -> Result<bool> {
        let directory = self.0.display();
        ensure!(
            !self.0.is_file(),
            "{directory} is a file, and --database names a directory; the Python tool's forum.sqlite3 is \
             never opened, so carry its posts over as JSON Lines with `byr-mcp import`"
        );
        let build_read_error = |error: io::Error| {
            let hint = get_recovery_hint(Some(error.kind()));
            anyhow!("the data directory {directory} cannot be read ({error}); {hint}")
        };
        let text = match std::fs::read(self.format_file_path()) {
            Ok(bytes) => String::from_utf8_lossy_owned(bytes),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // If only FORMAT is missing, the segments must not be garbage-collected.
                let names = list_file_names(&self.get_index_path()).map_err(build_read_error)?;
                return Ok(names
                    .iter()
                    .any(|name| name == Manifest::FILE_NAME || name.ends_with(".store")));
            }
            Err(error) => return Err(build_read_error(error)),
        };
        let format_version: u32 =
            text.trim().parse().with_context(|| CorruptionError(self.format_file_path()))?;
        ensure!(
            format_version <= FORMAT,
            "the data directory {directory} is in format {format_version}, and this release knows only format \
             {FORMAT}; upgrade byr-mcp"
        );
        Ok(true)
    }

    /// Creates an empty index if none exists. The caller must hold the write lock.
    pub(crate) fn initialize_index(&self) -> Result<()> {
        if !self.check_format()? {
            // Existing files here would be garbage-collected, or read as stale checkpoints.
            for subdirectory in [self.get_index_path(), self.get_checkpoint_db_path()] {
                ensure!(
                    list_file_names(&subdirectory)?.iter().all(|name| name.starts_with(".tmp")),
                    "{} is already there, and belongs to no index of byr-mcp's",
                    subdirectory.display()
                );
            }
            fs::create_directory(&self.get_index_path())?;
            Manifest::after(0, Default::default())
                .write(&PrivateDirectory::open(&self.get_index_path())?)?;
        }
        if !self.format_file_path().exists() {
            fs::restrict_directory(&self.0)?;
            self.write_format()?;
        }
        Ok(())
    }

    pub(crate) fn write_format(&self) -> io::Result<()> {
        fs::replace_atomically(&self.format_file_path(), format!("{FORMAT}\n").as_bytes())
    }

    /// Adds the directory's path and a hint to `error`, unless it is corruption or cancellation.
    pub(crate) fn wrap_write_error(&self, error: anyhow::Error) -> anyhow::Error {
        if error.is::<CorruptionError>() || error.is::<crate::util::cancellation::CancelledError>()
        {
            return error;
        }
        anyhow!(
            "the data directory {} cannot be written ({}); nothing stored is lost, so {}",
            self.0.display(),
            error.root_cause(),
            get_recovery_hint(get_io_error_kind(&error))
        )
    }
}

fn get_recovery_hint(kind: Option<ErrorKind>) -> &'static str {
    match kind {
        Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
            "check its permissions, or choose another with --database"
        }
        Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge) => {
            "check its free space, or choose another with --database"
        }
        _ => "run `byr-mcp doctor`, or choose another with --database",
    }
}

/// Lists the file names in `directory`; empty if it does not exist.
fn list_file_names(directory: &Path) -> io::Result<Vec<String>> {
    match directory.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        files => files?.map(|file| Ok(file?.file_name().to_string_lossy().into_owned())).collect(),
    }
}
