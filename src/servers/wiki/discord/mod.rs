//! The Discord REST API endpoints that the courier uses.

mod client;
pub(crate) mod error;
mod objects;
mod rate_limits;

use serde_json::json;

pub(crate) use client::{ApiContext, DiscordClient};
pub(crate) use error::DiscordError;
pub(crate) use objects::{
    Application, Channel, Guild, Member, Message, PermissionOverwrite, Snowflake, ThreadList, User,
};

type Result<T> = std::result::Result<T, DiscordError>;

const PAGE_SIZE: usize = 100;

struct Route {
    /// Identifies the route for rate limiting.
    name: &'static str,
    /// The major parameter: the channel or guild for which the rate limit is counted.
    scope: Option<Snowflake>,
    path: String,
}

impl Route {
    fn for_current(name: &'static str) -> Route {
        Route { name, scope: None, path: format!("{name}/@me") }
    }

    fn for_guild(name: &'static str, guild: Snowflake, suffix: &str) -> Route {
        Route { name, scope: Some(guild), path: format!("guilds/{guild}{suffix}") }
    }

    fn for_channel(name: &'static str, channel: Snowflake, suffix: &str) -> Route {
        Route { name, scope: Some(channel), path: format!("channels/{channel}{suffix}") }
    }
}

impl ApiContext<'_> {
    pub(crate) fn fetch_current_user(&self) -> Result<User> {
        self.get_json(Route::for_current("users"))
    }

    pub(crate) fn fetch_current_application(&self) -> Result<Application> {
        self.get_json(Route::for_current("applications"))
    }

    pub(crate) fn fetch_guild(&self, guild: Snowflake) -> Result<Guild> {
        self.get_json(Route::for_guild("guild", guild, ""))
    }

    pub(crate) fn fetch_member(&self, guild: Snowflake, user: Snowflake) -> Result<Member> {
        self.get_json(Route::for_guild("member", guild, &format!("/members/{user}")))
    }

    /// Returns the active threads of every channel in `guild`.
    pub(crate) fn fetch_active_threads(&self, guild: Snowflake) -> Result<ThreadList> {
        self.get_json(Route::for_guild("active threads", guild, "/threads/active"))
    }

    pub(crate) fn fetch_archived_threads(
        &self,
        channel: Snowflake,
        limit: usize,
    ) -> Result<ThreadList> {
        let suffix = format!("/threads/archived/public?limit={limit}");
        self.get_json(Route::for_channel("archived threads", channel, &suffix))
    }

    pub(crate) fn fetch_channel(&self, channel: Snowflake) -> Result<Channel> {
        self.get_json(Route::for_channel("channel", channel, ""))
    }

    pub(crate) fn fetch_message(&self, channel: Snowflake, message: Snowflake) -> Result<Message> {
        self.get_json(Route::for_channel("message", channel, &format!("/messages/{message}")))
    }

    /// Iterates over the messages after the id `after`, oldest first, fetching pages lazily.
    pub(crate) fn fetch_messages(
        &self,
        channel: Snowflake,
        mut after: Snowflake,
    ) -> impl Iterator<Item = Result<Message>> {
        let mut newest_first = Vec::<Message>::new();
        let mut has_more = true;
        std::iter::from_fn(move || {
            if newest_first.is_empty() && std::mem::take(&mut has_more) {
                let suffix = format!("/messages?after={after}&limit={PAGE_SIZE}");
                newest_first = match self.get_json(Route::for_channel("messages", channel, &suffix))
                {
                    Ok(page) => page,
                    Err(error) => return Some(Err(error)),
                };
                has_more = newest_first.len() >= PAGE_SIZE;
                newest_first.retain(|message| message.id > after);
                newest_first.sort_by_key(|message| std::cmp::Reverse(message.id));
                newest_first.dedup_by_key(|message| message.id);
            }
            newest_first.pop().inspect(|message| after = message.id).map(Ok)
        })
    }

    /// Posts `content` idempotently, using a nonce. Only `mentioned_user` can be notified.
    pub(crate) fn post_message(
        &self,
        channel: Snowflake,
        content: &str,
        mentioned_user: Snowflake,
    ) -> Result<Message> {
        let body = json!({
            "content": content,
            "allowed_mentions": {"parse": [], "users": [mentioned_user.to_string()]},
            "nonce": format!("{:016x}", fastrand::u64(..)),
            "enforce_nonce": true,
        });
        self.post_json(Route::for_channel("post", channel, "/messages"), &body)
    }
}
