//! Errors from reading and writing index files.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use tantivy::TantivyError;
use tantivy::directory::error::OpenWriteError;

/// Error context for any failure to read a stored file; holds the file's path.
#[derive(Debug, thiserror::Error)]
#[error("{} cannot be read (`byr-mcp doctor` says how to save the rest)", .0.display())]
pub struct CorruptionError(pub PathBuf);

/// A caught panic. Searches skip checksums for speed, so tantivy may panic on a corrupt byte.
#[derive(Debug, thiserror::Error)]
#[error("stopped by a bug or a damaged file; if `byr-mcp doctor` finds nothing, please report it")]
pub struct PanicError;

#[derive(Debug, thiserror::Error)]
#[error("its checksum is wrong")]
pub struct ChecksumError;

/// Calls `read` and converts a panic to an error: tantivy and sled may panic on corrupt data.
pub fn catch_panic<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str);
        let message = message.or(payload.downcast_ref().copied()).unwrap_or("no message");
        Err(anyhow!("panic while reading: {message}"))
    })
}

/// Returns the kind of the I/O error that caused `error`. tantivy and sled omit it from `source`.
pub fn get_io_error_kind(error: &anyhow::Error) -> Option<io::ErrorKind> {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(TantivyError::IoError(cause)), _) => Some(cause.kind()),
        (Some(TantivyError::OpenWriteError(OpenWriteError::IoError { io_error, .. })), _) => {
            Some(io_error.kind())
        }
        (_, Some(sled::Error::Io(cause))) => Some(cause.kind()),
        _ => error.chain().find_map(|cause| cause.downcast_ref().map(io::Error::kind)),
    }
}
