//! `import`: reads a JSON Lines backup from a file or standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, anyhow, ensure};
use flate2::read::MultiGzDecoder;

use crate::service::Service;
use crate::store::jsonl;
pub use crate::store::jsonl::{ImportReport, UserFile};
use crate::util::cancellation::CancellationToken;

/// Input past this offset is read only after the gzip checksum has been verified.
const MAX_UNVERIFIED_BYTES: usize = 1 << 20;

impl Service {
    /// Imports the file at `path`, or standard input if it is `None`. `on_progress` receives the
    /// bytes read and the input size, which is 0 if unknown.
    pub fn import_backup(
        &self,
        path: Option<&Path>,
        cancel: &CancellationToken,
        on_progress: &mut dyn FnMut(u64, u64),
    ) -> Result<ImportReport> {
        let (input, total_bytes) = open_input(path)?;
        let byte_count = Arc::new(AtomicU64::new(0));
        let input = CountingReader { inner: input, byte_count: byte_count.clone() };
        jsonl::import_jsonl(&self.store, input, cancel, &mut || {
            on_progress(byte_count.load(Ordering::Relaxed), total_bytes);
        })
    }
}

fn open_input(path: Option<&Path>) -> Result<(Box<dyn Read + Send>, u64)> {
    let Some(path) = path else { return Ok((Box::new(io::stdin()), 0)) };
    let name = path.display();
    ensure!(!path.is_dir(), "{name} is a directory; name a JSON Lines file");
    let file = File::open(path)
        .map_err(|error| anyhow!("{name} cannot be opened ({error}); check the path"))?;
    let total_bytes = file.metadata().map_or(0, |metadata| metadata.len());
    Ok((Box::new(GzipVerifyingReader::new(file, path)), total_bytes))
}

/// Publishes the number of bytes read to the thread that draws progress.
struct CountingReader<R> {
    inner: R,
    byte_count: Arc<AtomicU64>,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.byte_count.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}

/// gzip's checksum is at the end of the stream, by when an import has committed most of a large
/// file. This reader verifies the checksum in a separate pass after [`MAX_UNVERIFIED_BYTES`].
struct GzipVerifyingReader {
    file: File,
    path: PathBuf,
    /// `None` once verified, and for a pipe, which cannot be read twice.
    bytes_until_verification: Option<usize>,
}

impl GzipVerifyingReader {
    fn new(file: File, path: &Path) -> GzipVerifyingReader {
        let bytes_until_verification = path.is_file().then_some(MAX_UNVERIFIED_BYTES);
        GzipVerifyingReader { file, path: path.to_owned(), bytes_until_verification }
    }

    fn verify_checksum(&self) -> io::Result<()> {
        let mut decoder = MultiGzDecoder::new(File::open(&self.path)?);
        if decoder.header().is_none() {
            return Ok(());
        }
        match io::copy(&mut decoder, &mut io::sink()) {
            // The prefix of a truncated file is valid.
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            _ => Ok(()),
        }
    }
}

impl Read for GzipVerifyingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes_until_verification.take_if(|remaining| *remaining == 0).is_some() {
            self.verify_checksum()?;
        }
        let length = self.file.read(buffer)?;
        if let Some(remaining) = &mut self.bytes_until_verification {
            *remaining = remaining.saturating_sub(length);
        }
        Ok(length)
    }
}
