//! Settings from command-line options and the environment.

use std::path::{PathBuf, is_separator};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use url::Url;

pub use crate::util::env::get_env_var;
use crate::util::http;

/// The forum's public URL. Links in output always use it, regardless of `BYR_BASE_URL`.
pub const FORUM_URL: &str = "https://bbs.byr.cn";
const MIN_CRAWL_DELAY: Duration = Duration::from_millis(300);

#[derive(Clone, Debug)]
pub struct Settings {
    /// Absolute path of the data directory, which may not exist yet.
    pub database: PathBuf,
    /// Minimum interval between the starts of two forum requests.
    pub delay: Duration,
    pub base_url: Url,
}

impl Settings {
    /// `database` and `delay` are the command-line options, which override the environment.
    pub fn resolve(database: Option<String>, delay: Option<String>) -> Result<Settings> {
        let base_url = get_env_var("BYR_BASE_URL").unwrap_or_else(|| FORUM_URL.to_owned());
        let base_url = http::parse_service_url("BYR_BASE_URL", &base_url)?;
        let delay = match delay.or_else(|| get_env_var("BYR_DELAY")) {
            Some(text) => parse_seconds(&text).with_context(|| {
                format!("the delay {text:?} is not a number of seconds; try --delay 1")
            })?,
            None => Duration::from_secs(1),
        };
        ensure!(
            delay >= MIN_CRAWL_DELAY || http::is_loopback(&base_url),
            "the forum is run by volunteers, so the delay must be 0.3 seconds or more; try --delay 1"
        );
        let database = match database.or_else(|| get_env_var("BYR_DATABASE")) {
            Some(path) => expand_home(&path),
            None => get_default_data_directory()?,
        };
        let database = std::path::absolute(database)
            .context("the data directory's name is empty; give one with --database DIR")?;
        Ok(Settings { database, delay, base_url })
    }
}

/// `byr-mcp` in the platform's local data directory.
pub fn get_default_data_directory() -> Result<PathBuf> {
    let local_data_directory =
        dirs::data_local_dir().context("no home directory is known; give --database DIR")?;
    Ok(local_data_directory.join("byr-mcp"))
}

/// Parses `text` as a number of seconds, up to one year.
pub fn parse_seconds(text: &str) -> Option<Duration> {
    let duration = Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()?;
    Some(duration).filter(|duration| duration.as_secs() <= 365 * 86_400)
}

/// For a path that no shell has seen, as in an MCP client's configuration. Windows has `~\` too.
pub fn expand_home(path: &str) -> PathBuf {
    let relative_path = path.strip_prefix('~').filter(|rest| rest.starts_with(is_separator));
    match (relative_path, std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest.trim_start_matches(is_separator)),
        _ => path.into(),
    }
}
