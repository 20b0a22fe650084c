//! The index's tantivy `Directory`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use tantivy::Directory;
use tantivy::directory::error::{DeleteError, OpenReadError, OpenWriteError};
use tantivy::directory::{
    AntiCallToken, FileHandle, ManagedDirectory, MmapDirectory, TerminatingWrite, WatchCallback,
    WatchHandle, WritePtr,
};

use super::manifest::Manifest;
use crate::index::error::{ChecksumError, catch_panic};
use crate::util::fs;

/// A memory-mapped directory that creates files with owner-only permissions.
///
/// It writes no `.managed.json`, which becomes stale across processes: the write lock's owner
/// collects garbage by listing the directory.
#[derive(Clone, Debug)]
pub struct PrivateDirectory {
    root: PathBuf,
    mmap_directory: MmapDirectory,
}

impl PrivateDirectory {
    pub fn open(root: &Path) -> Result<PrivateDirectory> {
        Ok(PrivateDirectory { root: root.to_owned(), mmap_directory: MmapDirectory::open(root)? })
    }

    /// Reads all of `file` and verifies it against the checksum in its footer.
    pub fn verify_checksum(directory: &ManagedDirectory, file: &Path) -> Result<()> {
        ensure!(catch_panic(|| Ok(directory.validate_checksum(file)?))?, ChecksumError);
        Ok(())
    }
}

impl Directory for PrivateDirectory {
    fn get_file_handle(&self, path: &Path) -> Result<Arc<dyn FileHandle>, OpenReadError> {
        self.mmap_directory.get_file_handle(path)
    }

    fn delete(&self, path: &Path) -> Result<(), DeleteError> {
        self.mmap_directory.delete(path)
    }

    fn exists(&self, path: &Path) -> Result<bool, OpenReadError> {
        self.mmap_directory.exists(path)
    }

    fn open_write(&self, path: &Path) -> Result<WritePtr, OpenWriteError> {
        let file = fs::build_open_options().write(true).create_new(true).open(self.root.join(path));
        let file = file.map_err(|error| OpenWriteError::wrap_io_error(error, path.to_owned()))?;
        Ok(BufWriter::new(Box::new(SyncingWriter(BufWriter::with_capacity(1 << 17, file)))))
    }

    fn atomic_read(&self, path: &Path) -> Result<Vec<u8>, OpenReadError> {
        if path != Manifest::FILE_NAME {
            return self.mmap_directory.atomic_read(path);
        }
        // tantivy needs only the settings and the schema. They are always this release's, so that
        // new segments can be built beside those of an earlier format.
        let mut meta = Manifest::after(0, Default::default())
            .to_json()
            .map_err(|error| OpenReadError::wrap_io_error(error.into(), path.to_owned()))?;
        meta["opstamp"] = 0.into();
        Ok(meta.to_string().into_bytes())
    }

    fn atomic_write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        if path == ".managed.json" {
            return Ok(());
        }
        fs::replace_atomically(&self.root.join(path), bytes)
    }

    fn sync_directory(&self) -> io::Result<()> {
        self.mmap_directory.sync_directory()
    }

    fn watch(&self, _: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }
}

/// A buffered file writer that calls `sync_data` on termination.
struct SyncingWriter(BufWriter<File>);

impl Write for SyncingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl TerminatingWrite for SyncingWriter {
    fn terminate_ref(&mut self, _: AntiCallToken) -> io::Result<()> {
        self.0.flush()?;
        self.0.get_ref().sync_data()
    }
}
