//! Directories and files with owner-only permissions.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

/// Creates the directory `path` and its missing parents with mode 0700.
pub(crate) fn create_directory(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Sets mode 0700 on the existing directory `path`, unless it has the sticky bit, like `/tmp`.
#[cfg_attr(not(unix), expect(unused_variables))]
pub(crate) fn restrict_directory(path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        const STICKY_BIT: u32 = 0o1000;
        if path.metadata()?.permissions().mode() & STICKY_BIT == 0 {
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o700))?;
        }
    }
    Ok(())
}

/// Recursively sets owner-only permissions on the files a dependency created in `directory`.
#[cfg_attr(not(unix), expect(unused_variables))]
pub(crate) fn restrict_files(directory: &Path) -> io::Result<()> {
    #[cfg(unix)]
    for entry in directory.read_dir()? {
        let entry = entry?;
        let is_directory = entry.file_type()?.is_dir();
        let mode =
            std::os::unix::fs::PermissionsExt::from_mode(if is_directory { 0o700 } else { 0o600 });
        match std::fs::set_permissions(entry.path(), mode) {
            Ok(()) if is_directory => restrict_files(&entry.path())?,
            // The dependency's background thread may delete files concurrently.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            result => result?,
        }
    }
    Ok(())
}

/// Returns `OpenOptions` that create files with mode 0600.
pub(crate) fn build_open_options() -> OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Opens or creates `path` for writing, without truncating it.
pub(crate) fn open_without_truncating(path: &Path) -> io::Result<File> {
    build_open_options().write(true).create(true).truncate(false).open(path)
}

/// Replaces `path` with `bytes` atomically with respect to readers and crashes.
pub(crate) fn replace_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    rename_temporary_file(file, path)
}

/// Moves `file` to `path`, atomically replacing any file there.
pub(crate) fn rename_temporary_file(file: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    // On Windows, `persist` fails while another process has the old file open; `rename` does not.
    let (_, temp_path) = file.keep()?;
    std::fs::rename(&temp_path, path).inspect_err(|_| _ = std::fs::remove_file(&temp_path))
}
