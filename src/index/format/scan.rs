//! Scans a `.store` file for `DOC_PREFIX`, without relying on its footer or block index.
//!
//! tantivy's reader needs an intact footer, and may panic on a corrupt byte.

use std::path::Path;

use anyhow::Result;
use memchr::memmem::Finder;
use tantivy::directory::RamDirectory;
use tantivy::store::{Compressor, StoreReader, StoreWriter};
use tantivy::{Directory, DocId};

use super::record::{DOC_PREFIX, find_payload_range};

/// Consecutive documents with no gaps, so that each post follows its own parent document.
pub(crate) struct DocumentRun {
    pub store: StoreReader,
    pub doc_count: DocId,
    /// Whether the run starts at offset 0, so that its doc ids equal those in the segment.
    pub is_at_file_start: bool,
}

pub(crate) fn scan_runs(file: &[u8]) -> Result<Vec<DocumentRun>> {
    let finder = Finder::new(&DOC_PREFIX);
    let mut runs: Vec<(usize, Vec<&[u8]>)> = Vec::new();
    let mut end = None;
    for start in finder.find_iter(file) {
        let document =
            find_payload_range(&file[start..]).and_then(|range| file.get(start..start + range.end));
        // A document that contains another `DOC_PREFIX` has a corrupt length.
        let document = document.filter(|bytes| finder.find(&bytes[1..]).is_none());
        let Some(document) = document else { continue };
        let is_contiguous =
            end.and_then(|end| file.get(end..start)).is_some_and(is_document_separator);
        match runs.last_mut().filter(|_| is_contiguous) {
            Some((_, run)) => run.push(document),
            None => runs.push((start, vec![document])),
        }
        end = Some(start + document.len());
    }
    let build_run = |(start, documents): (usize, Vec<&[u8]>)| {
        let doc_count = documents.len() as DocId;
        Ok(DocumentRun {
            store: build_in_memory_store(&documents)?,
            doc_count,
            is_at_file_start: start == 0,
        })
    };
    runs.into_iter().map(build_run).collect()
}

/// Whether `bytes` is empty or a block trailer: one offset per document, then the count.
fn is_document_separator(bytes: &[u8]) -> bool {
    match bytes.as_chunks() {
        ([], []) => true,
        ([offsets @ .., count], []) => u32::from_le_bytes(*count) as usize == offsets.len(),
        _ => false,
    }
}

fn build_in_memory_store(documents: &[&[u8]]) -> Result<StoreReader> {
    let (directory, name) = (RamDirectory::create(), Path::new("run"));
    let mut writer = StoreWriter::new(directory.open_write(name)?, Compressor::None, 0, false)?;
    documents.iter().try_for_each(|document| writer.store_bytes(document))?;
    writer.close()?;
    Ok(StoreReader::open(directory.open_read(name)?, 0)?)
}
