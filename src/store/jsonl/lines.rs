//! Reads lines from plain or gzipped input in bounded memory.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

pub(crate) const MAX_LINE_BYTES: u64 = 4 << 20;
/// Maximum number of bytes to skip when looking for the end of an oversized line.
const MAX_SKIP_BYTES: u64 = 64 << 20;

/// The gzip stream is corrupt, so bytes that were already returned may be invalid.
#[derive(Debug, thiserror::Error)]
#[error("it is damaged, so get the file again")]
pub(crate) struct GzipCorruptionError;

fn wrap_read_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::InvalidData => {
            anyhow::Error::new(error).context(GzipCorruptionError)
        }
        _ => anyhow::Error::new(error)
            .context("the rest is missing or cannot be read, so get the file again"),
    }
}

pub(crate) struct LineReader<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    line: Vec<u8>,
    is_inside_long_line: bool,
    is_format_checked: bool,
    /// 1-based number of the line last returned.
    pub line_number: u64,
}

pub(crate) enum LineReadResult<'a> {
    Line(&'a [u8]),
    TooLong,
}

impl<'a> LineReader<'a> {
    pub(crate) fn new(input: impl Read + 'a) -> Result<LineReader<'a>> {
        let mut input = BufReader::new(input);
        let is_gzip = input.fill_buf()?.starts_with(b"\x1f");
        let bytes: Box<dyn Read> =
            if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let input = BufReader::with_capacity(1 << 18, Box::new(text) as Box<dyn Read>);
        Ok(LineReader {
            input,
            line: Vec::new(),
            is_inside_long_line: false,
            is_format_checked: false,
            line_number: 0,
        })
    }

    /// Returns the next non-blank line, or `None` at the end of the input.
    pub(crate) fn read_line(&mut self) -> Result<Option<LineReadResult<'_>>> {
        if std::mem::take(&mut self.is_inside_long_line) {
            let skipped = (&mut self.input).take(MAX_SKIP_BYTES).skip_until(b'\n');
            ensure!(
                (skipped.map_err(wrap_read_error)? as u64) < MAX_SKIP_BYTES,
                "line {} does not end, so this is not JSON Lines; write one post a line",
                self.line_number
            );
        }
        loop {
            self.line.clear();
            let read_result =
                (&mut self.input).take(MAX_LINE_BYTES + 2).read_until(b'\n', &mut self.line);
            if read_result.map_err(wrap_read_error)? == 0 {
                return Ok(None);
            }
            self.line_number += 1;
            let is_complete =
                self.line.ends_with(b"\n") || self.line.len() as u64 <= MAX_LINE_BYTES + 1;
            let length = self.line.trim_ascii().len() as u64;
            if length > 0 && !std::mem::replace(&mut self.is_format_checked, true) {
                reject_other_formats(self.line.trim_ascii())?;
            }
            if !is_complete || length > MAX_LINE_BYTES {
                self.is_inside_long_line = !is_complete;
                return Ok(Some(LineReadResult::TooLong));
            }
            if length > 0 {
                // Files joined with `cat` have a byte-order mark at the start of each.
                let line = self.line.trim_ascii();
                return Ok(Some(LineReadResult::Line(line.trim_prefix(b"\xEF\xBB\xBF"))));
            }
        }
    }
}

fn reject_other_formats(first_line: &[u8]) -> Result<()> {
    ensure!(
        !first_line.starts_with(b"["),
        "it is a JSON array, and not one post a line; convert it with `jq -c '.[]'`"
    );
    ensure!(
        !first_line.contains(&0),
        "it is not UTF-8 text; give JSON Lines in that encoding, plain or gzipped"
    );
    ensure!(
        memchr::memmem::find(first_line, b"}\r{").is_none(),
        "its lines end in CR alone; save it with LF or CRLF line ends"
    );
    Ok(())
}
