//! The top-ten archive: one `json/YYYY-MM-DD.json` a day, each a list of titles and links.
//!
//! It is read in memory from a download, a tarball or a directory. Nothing is unpacked to disk.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Result, anyhow, bail, ensure};
use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use url::Url;

use crate::config::{FORUM_URL, Settings, get_env_var};
use crate::model::{
    Day, Provenance, Source, Thread, ThreadRef, ThreadUrl, Timestamp, Title, Top10Entry,
};
use crate::text::{decode_emoji, sanitize_text, truncate_chars};
use crate::util::cancellation::CancellationToken;
use crate::util::http::{self};

pub const DEFAULT_ARCHIVE_URL: &str =
    "https://codeload.github.com/chyroc/byr-topten/tar.gz/refs/heads/master";
const ARCHIVE_URL_ENV_VAR: &str = "BYR_ARCHIVE_URL";

const MAX_DOWNLOAD_MB: u64 = 64;
const MAX_UNPACKED_MB: u64 = 128;
const MAX_DAY_FILE_KB: usize = 64;
const MAX_ENTRIES_PER_DAY: usize = 50;
const TAR_BLOCK_BYTES: usize = 512;
/// Maximum wait for the first or the next chunk of a download.
const DOWNLOAD_IDLE_TIMEOUT: Duration = Duration::from_secs(14);

/// Where the archive is read from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArchiveSource {
    Url(Url),
    /// A tarball, the unpacked archive or its `json` directory.
    Path(PathBuf),
}

impl ArchiveSource {
    /// Returns `BYR_ARCHIVE_URL`, or else `DEFAULT_ARCHIVE_URL`.
    pub fn resolve_default() -> Result<ArchiveSource> {
        let text = get_env_var(ARCHIVE_URL_ENV_VAR);
        let source = text.as_deref().unwrap_or(DEFAULT_ARCHIVE_URL).parse();
        source.map_err(|_| anyhow!("{ARCHIVE_URL_ENV_VAR} is not an http(s) address or a path"))
    }

    /// The source for a download that the user has not requested. The default archive describes
    /// only the real forum, so with another base URL this needs `BYR_ARCHIVE_URL`.
    pub fn resolve_automatic(settings: &Settings) -> Result<Option<ArchiveSource>> {
        let is_default_forum =
            get_env_var("BYR_BASE_URL").is_none() && settings.base_url == FORUM_URL.parse()?;
        let is_allowed = is_default_forum || get_env_var(ARCHIVE_URL_ENV_VAR).is_some();
        is_allowed.then(ArchiveSource::resolve_default).transpose()
    }
}

impl FromStr for ArchiveSource {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<ArchiveSource> {
        match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(ArchiveSource::Url(url)),
            _ if !text.contains("://") => Ok(ArchiveSource::Path(text.into())),
            _ => {
                bail!("{text:?} is not a web address; give an https:// one, a file or a directory")
            }
        }
    }
}

impl fmt::Display for ArchiveSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // The text reaches agents, so it omits credentials and any signed query string.
            ArchiveSource::Url(url) => {
                write!(f, "{}{}", url.origin().ascii_serialization(), url.path())
            }
            ArchiveSource::Path(path) => path.display().fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArchiveProgress {
    Downloading { bytes: u64, total: Option<u64> },
    Reading { days: usize },
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Top10Archive {
    /// Sorted by board and id, with only `titles` and `top10` set.
    pub threads: Vec<Thread>,
    /// Sorted days with at least one thread. Some days are missing from the archive, or empty.
    pub days: Vec<Day>,
    pub skipped: Vec<SkippedItem>,
}

/// A skipped file, entry or page. Both fields are sanitized for printing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct SkippedItem {
    #[serde(rename = "place")]
    pub location: String,
    pub cause: String,
}

impl fmt::Display for SkippedItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.location, self.cause)
    }
}

/// Reads the archive at `source`. Fails with a one-line message or [`http::CancelledError`].
pub fn read_archive(
    source: &ArchiveSource,
    cancel: &CancellationToken,
    mut on_progress: impl FnMut(ArchiveProgress),
) -> Result<Top10Archive> {
    let result = read_days(source, cancel, &mut on_progress).and_then(ArchiveBuilder::into_archive);
    cancel.check_cancelled()?;
    result.map_err(|cause| {
        let hint = match source {
            ArchiveSource::Url(_) => "download it another way".to_owned(),
            ArchiveSource::Path(_) => format!("check the path or download {DEFAULT_ARCHIVE_URL}"),
        };
        anyhow!(
            "cannot read the top-ten archive at {source}: {}; {hint}, then run \
             `byr-mcp sync history --from FILE`",
            format_error_line(&cause)
        )
    })
}

fn read_days(
    source: &ArchiveSource,
    cancel: &CancellationToken,
    on_progress: &mut dyn FnMut(ArchiveProgress),
) -> Result<ArchiveBuilder> {
    let downloaded = match source {
        ArchiveSource::Url(url) => download_archive(url, cancel, on_progress)?,
        ArchiveSource::Path(_) => Vec::new(),
    };
    let mut builder = ArchiveBuilder::default();
    let on_file: &mut FileVisitor = &mut |name, file| {
        cancel.check_cancelled()?;
        builder.add_day_file(name, file);
        on_progress(ArchiveProgress::Reading { days: builder.entries_by_day.len() });
        Ok(())
    };
    match source {
        ArchiveSource::Url(_) => walk_tarball(&downloaded[..], on_file)?,
        ArchiveSource::Path(path) if path.is_dir() => walk_directory(path, on_file)?,
        ArchiveSource::Path(path) => walk_tarball(File::open(path)?, on_file)?,
    }
    Ok(builder)
}

/// Formats `cause` as one sanitized line, as it may quote bytes from the archive.
fn format_error_line(cause: &anyhow::Error) -> String {
    truncate_chars(&sanitize_text(&cause.to_string()), 200).replace('\n', " ")
}

/// Downloaded bytes, and the `Content-Length` if known. An empty chunk marks the end.
type DownloadChunk = (Vec<u8>, Option<u64>);

/// Downloads `url` on a separate thread, because a blocking socket read cannot be cancelled.
fn download_archive(
    url: &Url,
    cancel: &CancellationToken,
    on_progress: &mut dyn FnMut(ArchiveProgress),
) -> Result<Vec<u8>> {
    cancel.check_cancelled()?;
    let (sender, chunks) = mpsc::sync_channel(4);
    let url = url.clone();
    thread::spawn(move || {
        stream_download(&url, &sender).or_else(|error| sender.send(Err(error))).ok()
    });

    let (mut body, mut last_chunk_at) = (Vec::new(), Instant::now());
    loop {
        cancel.check_cancelled()?;
        let (chunk, total) = match chunks.recv_timeout(Duration::from_millis(50)) {
            Ok(chunk) => chunk?,
            Err(RecvTimeoutError::Timeout) if last_chunk_at.elapsed() < DOWNLOAD_IDLE_TIMEOUT => {
                continue;
            }
            Err(_) => bail!("nothing arrived for {} seconds", DOWNLOAD_IDLE_TIMEOUT.as_secs()),
        };
        if chunk.is_empty() {
            return Ok(body);
        }
        last_chunk_at = Instant::now();
        body.extend(chunk);
        let bytes = body.len() as u64;
        let size = total.unwrap_or(0).max(bytes);
        ensure!(size <= MAX_DOWNLOAD_MB << 20, "it is larger than {MAX_DOWNLOAD_MB} MB");
        on_progress(ArchiveProgress::Downloading { bytes, total });
    }
}

fn stream_download(url: &Url, chunks: &SyncSender<Result<DownloadChunk>>) -> Result<()> {
    // No credentials are sent, so cross-origin redirects are safe to follow.
    let mut config = http::build_agent_config(Duration::from_hours(1))
        .max_redirects(5)
        .timeout_per_read(Some(DOWNLOAD_IDLE_TIMEOUT * 2));
    if http::is_loopback(url) {
        config = config.proxy(None);
    }
    let request = config.build().new_agent().get(url.as_str());
    let response =
        request.call().map_err(|error| anyhow!("the download did not start ({error})"))?;
    ensure!(response.status().is_success(), "the server answered {}", response.status());
    let total = response.body().content_length();
    let mut body = response.into_body().into_reader();
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length =
            body.read(&mut buffer).map_err(|error| anyhow!("the download broke off ({error})"))?;
        if chunks.send(Ok((buffer[..length].to_vec(), total))).is_err() || length == 0 {
            return Ok(());
        }
    }
}

/// Callback that receives the name and contents of each day's file.
type FileVisitor<'a> = dyn FnMut(&str, io::Result<&mut dyn Read>) -> Result<()> + 'a;

/// Returns the file name of `path` if it matches `YYYY-MM-DD.json`.
fn get_day_file_name(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    let pattern = name.chars().map(|c| if c.is_ascii_digit() { '0' } else { c });
    pattern.eq("0000-00-00.json".chars()).then_some(name)
}

fn walk_directory(root: &Path, on_file: &mut FileVisitor) -> Result<()> {
    let candidates = ["json", "byr-topten-master/json"].map(|candidates| root.join(candidates));
    let directory =
        candidates.iter().find(|subdirectory| subdirectory.is_dir()).map_or(root, PathBuf::as_path);
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let Some(name) = get_day_file_name(&path) else { continue };
        // Opening a named pipe would block.
        match path.is_file().then(|| File::open(&path)) {
            Some(Ok(mut file)) => on_file(name, Ok(&mut file))?,
            Some(Err(error)) => on_file(name, Err(error))?,
            None => on_file(name, Err(io::Error::other("it is not a file")))?,
        }
    }
    Ok(())
}

fn walk_tarball(mut input: impl Read, on_file: &mut FileVisitor) -> Result<()> {
    let mut first_block = Vec::new();
    input.by_ref().take(TAR_BLOCK_BYTES as u64).read_to_end(&mut first_block)?;
    let input = first_block.as_slice().chain(input);
    let unpacked: Box<dyn Read + '_> = match first_block[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(input)),
        // Safari decompresses what it downloads.
        _ if first_block.get(257..262) == Some(b"ustar") => Box::new(input),
        [b'P', b'K', ..] => bail!("it is a zip file, which must be unpacked first"),
        _ => bail!("it is not a tar.gz file"),
    };
    let limit = MAX_UNPACKED_MB << 20;
    let build_size_error = || anyhow!("it unpacks to more than {MAX_UNPACKED_MB} MB");
    let build_corruption_error = || anyhow!("it is damaged, cut short or not a tar.gz file");

    let mut unpacked = unpacked.take(limit);
    for entry in tar::Archive::new(&mut unpacked).entries()? {
        let mut entry = entry.map_err(|_| build_corruption_error())?;
        if entry.raw_file_position().saturating_add(entry.size()) >= limit - TAR_BLOCK_BYTES as u64
        {
            return Err(build_size_error());
        }
        let Ok(path) = entry.path().map(|path| path.into_owned()) else { continue };
        let is_in_json_directory =
            path.parent().and_then(Path::file_name) == Some(OsStr::new("json"));
        if let Some(name) = get_day_file_name(&path).filter(|_| is_in_json_directory) {
            on_file(name, Ok(&mut entry))?;
        }
    }
    // Read to the end to verify gzip's checksum and the tar file's second end-of-archive block.
    match io::copy(&mut unpacked, &mut io::sink()) {
        _ if unpacked.limit() == 0 => Err(build_size_error()),
        Ok(trailing_bytes) if trailing_bytes >= TAR_BLOCK_BYTES as u64 => Ok(()),
        _ => Err(build_corruption_error()),
    }
}

#[derive(Deserialize)]
struct RawArchiveEntry {
    title: String,
    url: String,
    count: Option<u32>,
}

struct ArchiveEntry {
    thread: ThreadRef,
    title: String,
    rank: u32,
    count: Option<u32>,
}

/// Accumulates the entries of day files, which may be read in any order.
#[derive(Default)]
struct ArchiveBuilder {
    entries_by_day: BTreeMap<Day, Vec<ArchiveEntry>>,
    skipped: Vec<SkippedItem>,
}

impl ArchiveBuilder {
    fn add_day_file(&mut self, name: &str, file: io::Result<&mut dyn Read>) {
        if let Err(cause) = self.try_add_day_file(name, file) {
            self.skipped
                .push(SkippedItem { location: name.to_owned(), cause: format_error_line(&cause) });
        }
    }

    fn try_add_day_file(&mut self, name: &str, file: io::Result<&mut dyn Read>) -> Result<()> {
        let day = name.trim_end_matches(".json").parse().map_err(|_| anyhow!("no such day"))?;
        let Slot::Vacant(slot) = self.entries_by_day.entry(day) else {
            bail!("the day is given twice")
        };
        let content = http::read_limited_body(file?, MAX_DAY_FILE_KB << 10)?;
        ensure!(!content.truncated, "it is larger than {MAX_DAY_FILE_KB} KB");
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&content.bytes);
        ensure!(!is_malformed, "it is not UTF-8");
        let values = serde_json::from_str::<Option<Vec<serde_json::Value>>>(&text)
            .map_err(|error| anyhow!("it is not a JSON list ({error})"))?
            .unwrap_or_default();
        ensure!(values.len() <= MAX_ENTRIES_PER_DAY, "it has over {MAX_ENTRIES_PER_DAY} entries");

        let entries = slot.insert(Vec::new());
        for (rank, value) in (1..).zip(values) {
            match parse_entry(value, rank, entries) {
                Ok(entry) => entries.push(entry),
                Err(cause) => self.skipped.push(SkippedItem {
                    location: format!("{name}, entry {rank}"),
                    cause: format_error_line(&cause),
                }),
            }
        }
        recover_counts(entries);
        Ok(())
    }

    fn into_archive(mut self) -> Result<Top10Archive> {
        self.skipped.sort();
        self.entries_by_day.retain(|_, entries| !entries.is_empty());
        match self.skipped.first() {
            _ if !self.entries_by_day.is_empty() => {}
            Some(first) => bail!("none of its days can be used ({first})"),
            None => bail!("it has no json/YYYY-MM-DD.json file that lists a thread"),
        }
        let days = self.entries_by_day.keys().copied().collect();
        let mut threads = BTreeMap::new();
        for (day, entries) in self.entries_by_day {
            let fetched_at = Some(Timestamp::from_millis(day.start_seconds() * 1000));
            for ArchiveEntry { thread, title, rank, count } in entries {
                let thread =
                    threads.entry(thread).or_insert_with_key(|key| Thread::new(key.clone()));
                let metadata = &mut thread.metadata;
                metadata.top10.push(Top10Entry { day, rank, count });
                if !title.is_empty() {
                    metadata.titles.retain(|existing| existing.text != title);
                    metadata.titles.push(Title {
                        text: title,
                        provenance: Provenance { source: Source::Archive, fetched_at },
                    });
                }
            }
        }
        Ok(Top10Archive { threads: threads.into_values().collect(), days, skipped: self.skipped })
    }
}

fn parse_entry(
    value: serde_json::Value,
    rank: u32,
    previous_entries: &[ArchiveEntry],
) -> Result<ArchiveEntry> {
    let RawArchiveEntry { title, url, count } = serde_json::from_value(value)?;
    let thread = url.parse::<ThreadUrl>()?.thread;
    ensure!(
        previous_entries.iter().all(|entry| entry.thread != thread),
        "{thread} is listed twice"
    );
    Ok(ArchiveEntry { thread, title: clean_title(title), rank, count })
}

fn clean_title(mut title: String) -> String {
    // The archive's Markdown renderer generated these from `*` and `_`. Other `<` are literal.
    for tag in ["<em>", "</em>", "<strong>", "</strong>"] {
        title = title.replace(tag, "");
    }
    decode_emoji(&html_escape::decode_html_entities(&title)).trim().to_owned()
}

/// If all `entries` have the same count, recovers the real ones from title suffixes like `(137)`.
fn recover_counts(entries: &mut [ArchiveEntry]) {
    if entries.len() < 2 || entries.iter().any(|entry| entry.count != entries[0].count) {
        return;
    }
    let split_count_suffix = |entry: &ArchiveEntry| {
        let (title, count) = entry.title.strip_suffix(')')?.rsplit_once('(')?;
        Some((title.trim_end().len(), count.parse().ok()?))
    };
    let repairs: Option<Vec<(usize, u32)>> = entries.iter().map(split_count_suffix).collect();
    for (entry, (length, count)) in entries.iter_mut().zip(repairs.unwrap_or_default()) {
        entry.title.truncate(length);
        entry.count = Some(count);
    }
}
