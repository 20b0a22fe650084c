//! Cache of the built-in synonyms plus the user's `vocabulary.txt`, reloaded when it changes.

use std::io::{ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use crate::search::SynonymMap;
use crate::service::Service;
use crate::store::jsonl::UserFile;

const SYNONYM_FILE: &str = UserFile::Vocabulary.get_name();
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_REPORTED_ERRORS: usize = 5;

#[derive(Default)]
pub(crate) struct SynonymCache {
    /// The modification time and size of the user's file when it was loaded.
    version: Option<(SystemTime, u64)>,
    loaded: Option<(Arc<SynonymMap>, Vec<String>)>,
}

impl Service {
    /// Returns the synonym map, and notes on errors in the user's file.
    pub(crate) fn get_synonyms(&self) -> (Arc<SynonymMap>, Vec<String>) {
        let path = self.store.path().join(SYNONYM_FILE);
        let version = path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok();
        let mut cache = self.synonym_cache.lock();
        if std::mem::replace(&mut cache.version, version) != version {
            cache.loaded = None;
        }
        cache.loaded.get_or_insert_with(|| load_synonyms(&path)).clone()
    }
}

fn load_synonyms(path: &Path) -> (Arc<SynonymMap>, Vec<String>) {
    let mut synonyms = SynonymMap::load_built_in_synonyms();
    let mut bytes = Vec::new();
    let read_result = std::fs::File::open(path);
    let read_result =
        read_result.and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let name = path.display();
    let notes = match read_result {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => vec![format!("{name} was left out: {error}.")],
        Ok(size) if size as u64 > MAX_FILE_BYTES => {
            vec![format!("{name} was left out: it is over 1 MB.")]
        }
        Ok(_) if text.contains('\0') => {
            vec![format!("{name} was left out: it is not UTF-8; save it in that encoding.")]
        }
        Ok(_) => (synonyms.add_lines(&text).iter().take(MAX_REPORTED_ERRORS))
            .map(|error| format!("Line {} of {name} was left out: {}.", error.line, error.cause))
            .collect(),
    };
    (Arc::new(synonyms), notes)
}
