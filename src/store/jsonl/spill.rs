//! Spills lines of already committed threads to disk until the end of the input.
//!
//! Each commit rewrites the entire thread, so a shuffled file would otherwise take quadratic time.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

const BUCKET_COUNT: u64 = 128;

/// Anonymous temporary files, partitioned by thread hash. The OS removes them after a crash.
pub(crate) struct SpillFiles {
    directory: PathBuf,
    buckets: std::collections::BTreeMap<u64, BufWriter<File>>,
}

impl SpillFiles {
    pub(crate) fn new(directory: &Path) -> SpillFiles {
        SpillFiles { directory: directory.to_owned(), buckets: Default::default() }
    }

    pub(crate) fn append_line(&mut self, thread_hash: u64, line: &[u8]) -> Result<()> {
        use std::collections::btree_map::Entry;
        let bucket = match self.buckets.entry(thread_hash % BUCKET_COUNT) {
            Entry::Occupied(bucket) => bucket.into_mut(),
            Entry::Vacant(vacant) => {
                vacant.insert(BufWriter::new(tempfile::tempfile_in(&self.directory)?))
            }
        };
        bucket.write_all(line)?;
        Ok(bucket.write_all(b"\n")?)
    }

    pub(crate) fn for_each_line(self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for bucket in self.buckets.into_values() {
            let mut file = bucket.into_inner()?;
            file.rewind()?;
            BufReader::new(file).split(b'\n').try_for_each(|line| visit(&line?))?;
        }
        Ok(())
    }
}
