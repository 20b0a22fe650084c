//! The files in the data directory that the user authors. Every export includes them.
//!
//! To back up another, add a variant to [`UserFile`] and to [`UserFile::ALL`].

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::records::TaggedRecord;
use crate::store::Store;
use crate::util::fs;

/// Keeps a record under the line limit even if JSON escapes every byte.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum UserFile {
    #[serde(rename = "vocabulary.txt")]
    Vocabulary,
    #[serde(rename = "search-history.txt")]
    SearchHistory,
    #[serde(rename = "saved-searches.jsonl")]
    SavedSearches,
}

/// Whole lines of a file: a string or, if they are not UTF-8, an array of bytes.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum FileContent {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<Vec<u8>> for FileContent {
    fn from(bytes: Vec<u8>) -> FileContent {
        String::from_utf8(bytes)
            .map_or_else(|error| FileContent::Bytes(error.into_bytes()), FileContent::Text)
    }
}

impl From<FileContent> for Vec<u8> {
    fn from(content: FileContent) -> Vec<u8> {
        match content {
            FileContent::Text(text) => text.into_bytes(),
            FileContent::Bytes(bytes) => bytes,
        }
    }
}

impl UserFile {
    pub const ALL: [UserFile; 3] =
        [UserFile::Vocabulary, UserFile::SearchHistory, UserFile::SavedSearches];

    pub const fn get_name(self) -> &'static str {
        match self {
            UserFile::Vocabulary => "vocabulary.txt",
            UserFile::SearchHistory => "search-history.txt",
            UserFile::SavedSearches => "saved-searches.jsonl",
        }
    }

    /// Whether deleting the file also erases its content from the next backup.
    pub(super) fn is_erased_by_deletion(self) -> bool {
        self == UserFile::SearchHistory
    }

    /// Adds to `current` what only `restored` has. Nothing in `current` is changed or removed.
    fn merge_contents(self, current: &[u8], restored: &[u8]) -> Vec<u8> {
        let current_lines: HashSet<_> = split_lines(current).map(<[u8]>::trim_ascii).collect();
        let is_new = |line: &&[u8]| {
            !line.trim_ascii().is_empty() && !current_lines.contains(line.trim_ascii())
        };
        let new_lines = split_lines(restored).filter(is_new).collect::<Vec<_>>().concat();
        let (mut merged, suffix) = match self {
            _ if new_lines.is_empty() => return current.to_vec(),
            // The most recent query is last.
            UserFile::SearchHistory => (new_lines, current),
            _ => (current.to_vec(), &new_lines[..]),
        };
        append_lines(&mut merged, suffix);
        merged
    }

    pub fn get_path(self, store: &Store) -> PathBuf {
        store.path().join(self.get_name())
    }

    /// Returns the content, as UTF-8 unless it cannot be decoded. A missing file is empty.
    pub fn read(self, store: &Store) -> Result<Vec<u8>> {
        let path = self.get_path(store);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound || path.is_dir() => Vec::new(),
            result => result.with_context(|| format!("{} cannot be read", path.display()))?,
        };
        Ok(match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => text.into_owned().into_bytes(),
            _ => bytes,
        })
    }

    pub fn write(self, store: &Store, content: &[u8]) -> Result<()> {
        let path = self.get_path(store);
        // A symbolic link, as into a dotfiles repository, is followed.
        fs::replace_atomically(path.canonicalize().as_ref().unwrap_or(&path), content)
            .with_context(|| format!("{} cannot be written", path.display()))
    }

    /// Merges `restored` into the file line by line, and returns whether the file changed. Saved
    /// searches need `saved_searches::merge_searches` instead.
    pub fn restore(self, store: &Store, restored: &[u8]) -> Result<bool> {
        let current = self.read(store)?;
        let merged = match current.is_empty() {
            true => restored.to_vec(),
            false => self.merge_contents(&current, restored),
        };
        if merged == current {
            return Ok(false);
        }
        self.write(store, &merged).map(|()| true)
    }

    /// Returns the file as export records, split at line ends.
    pub(super) fn read_records(self, store: &Store) -> Result<Vec<TaggedRecord>> {
        let mut chunks: Vec<Vec<u8>> = Vec::new();
        for line in split_lines(&self.read(store)?) {
            match chunks.last_mut().filter(|chunk| chunk.len() + line.len() <= CHUNK_BYTES) {
                Some(chunk) => chunk.extend(line),
                None => chunks.push(line.to_vec()),
            }
        }
        let to_record =
            |chunk: Vec<u8>| TaggedRecord::UserFile { name: self, content: chunk.into() };
        Ok(chunks.into_iter().map(to_record).collect())
    }
}

fn split_lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|&byte| byte == b'\n')
}

/// Appends `lines` to `content`, after a line end if `content` lacks one.
pub(super) fn append_lines(content: &mut Vec<u8>, lines: &[u8]) {
    if content.last().is_some_and(|&byte| byte != b'\n') {
        content.push(b'\n');
    }
    content.extend(lines);
}
