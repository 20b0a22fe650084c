//! robots.txt (RFC 9309), fetched once a day for all of a user's processes.

use std::time::{Duration, SystemTime};

use super::request::{CookieSource, Request};
use crate::forum::error::build_parse_error;
use crate::forum::{ForumClient, Priority, RequestContext, Result};
use crate::util::fs;

pub(crate) const ROBOTS_PATH: &str = "/robots.txt";
const CACHE_FILE: &str = "robots.txt";
const CACHE_TTL: Duration = Duration::from_hours(24);
const PRODUCT_TOKEN: &str = "byr-mcp";
/// RFC 9309 recommends following at least five redirects.
pub(crate) const MAX_REDIRECTS: usize = 5;
/// User pages and attachments, which are never requested, regardless of robots.txt.
const ALWAYS_DISALLOWED_PATHS: [&str; 5] =
    ["/user/query", "/n/b/user/", "/att/", "/files/", "/uploadFace/"];

pub(crate) struct RobotsRules {
    rules: robotxt::Robots,
    fetched_at: SystemTime,
}

impl RobotsRules {
    fn parse(bytes: &[u8], fetched_at: SystemTime) -> RobotsRules {
        RobotsRules { rules: robotxt::Robots::parse(bytes, PRODUCT_TOKEN), fetched_at }
    }

    fn is_allowed(&self, target: &str) -> bool {
        !is_always_disallowed(target) && self.rules.is_allowed(target)
    }

    /// Formats the rules that apply to this client as a robots.txt file. The built-in ones are
    /// omitted, so that the avatars' path is in no file of ours.
    fn format_rules(&self) -> String {
        let mut text = "User-agent: *\n".to_owned();
        for rule in self.rules.rules().iter().filter(|rule| !is_always_disallowed(rule.pattern())) {
            let directive = if rule.is_allow() { "Allow" } else { "Disallow" };
            text += &format!("{directive}: {}\n", rule.pattern());
        }
        text
    }

    fn is_fresh(&self) -> bool {
        self.fetched_at.elapsed().is_ok_and(|age| age < CACHE_TTL)
    }
}

pub(crate) fn is_always_disallowed(target: &str) -> bool {
    ALWAYS_DISALLOWED_PATHS.iter().any(|path| target.starts_with(path))
}

impl ForumClient {
    pub(crate) fn is_allowed_by_robots(
        &self,
        context: RequestContext,
        target: &str,
    ) -> Result<bool> {
        if let Some(robots) = self.robots.lock().as_ref().filter(|robots| robots.is_fresh()) {
            return Ok(robots.is_allowed(target));
        }
        // Sync workers start concurrently; only one of them fetches robots.txt.
        let _fetch_guard = loop {
            match self.robots_fetch_lock.try_lock() {
                None if context.priority == Priority::Background => {
                    context.cancel.sleep(Duration::from_millis(5))?;
                }
                guard => break guard,
            }
        };
        let robots = match self.load_cached_robots() {
            Some(cached) => cached,
            None => self.fetch_robots(context)?,
        };
        Ok(self.robots.lock().insert(robots).is_allowed(target))
    }

    fn load_cached_robots(&self) -> Option<RobotsRules> {
        let path = self.state_file.resolve_path(CACHE_FILE).ok()?;
        let fetched_at = path.metadata().and_then(|file| file.modified()).ok()?;
        Some(RobotsRules::parse(&std::fs::read(path).ok()?, fetched_at))
            .filter(RobotsRules::is_fresh)
    }

    pub(crate) fn fetch_robots(&self, context: RequestContext) -> Result<RobotsRules> {
        let request = Request::new(ROBOTS_PATH, CookieSource::None);
        let robots =
            self.fetch_with_retry(context, &request, |response| match response.status {
                200 => Ok(RobotsRules::parse(&response.body, SystemTime::now())),
                // A redirect arrives here only if it cannot be followed; the file then counts as absent.
                300..500 => Ok(RobotsRules::parse(b"", SystemTime::now())),
                status => Err(build_parse_error(format!("status {status} for robots.txt"))),
            })?;
        fs::replace_atomically(
            &self.state_file.resolve_path(CACHE_FILE)?,
            robots.format_rules().as_bytes(),
        )
        .map_err(|error| self.state_file.wrap_io_error(&error))?;
        Ok(robots)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(text: &str, target: &str) -> bool {
        let robots = RobotsRules::parse(text.as_bytes(), SystemTime::now());
        let cached = RobotsRules::parse(robots.format_rules().as_bytes(), SystemTime::now());
        assert_eq!(cached.is_allowed(target), robots.is_allowed(target));
        robots.is_allowed(target)
    }

    #[test]
    fn prefers_more_specific_pattern() {
        let text = "User-agent: *\nDisallow: /s/ # search\nAllow: /s/article\nDisallow: /*.json$";
        assert!(is_allowed(text, "/s/article?b=Job") && is_allowed(text, "/a.json?page=1"));
        assert!(!is_allowed(text, "/s/board") && !is_allowed(text, "/n/b/section.json"));
    }

    #[test]
    fn agent_group_overrides_wildcard_group() {
        let text = "User-agent: *\nDisallow: /\n\nUser-agent: x\nUser-agent: BYR-MCP\nDisallow: /s";
        assert!(is_allowed(text, "/board/Job") && !is_allowed(text, "/s/article"));
        assert!(is_allowed("User-agent: Baiduspider\nDisallow: /", "/board/Job"));
    }

    #[test]
    fn always_disallows_attachments_and_user_pages() {
        assert!(
            !is_allowed("", "/att/Job/1/2")
                && !is_allowed("User-agent: *\nAllow: /", "/user/query/a")
        );
    }
}
