//! The subset of Discord's API objects that the server deserializes.

use std::fmt;

use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A Discord id. As an integer, it is safe in a URL path and sorts by creation time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Snowflake(pub u64);

impl Snowflake {
    pub(crate) fn parse(text: &str) -> Option<Snowflake> {
        let digits = text.trim();
        digits.parse().ok().filter(|_| !digits.starts_with('+')).map(Snowflake)
    }

    fn get_creation_time(self) -> Timestamp {
        const DISCORD_EPOCH_MS: i64 = 1_420_070_400_000;
        let seconds = ((self.0 >> 22) as i64 + DISCORD_EPOCH_MS) / 1000;
        Timestamp::from_second(seconds).expect("42 bits of milliseconds are only 139 years")
    }
}

impl fmt::Display for Snowflake {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<'de> Deserialize<'de> for Snowflake {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Snowflake, D::Error> {
        deserialize_from_str(deserializer).map(Snowflake)
    }
}

/// Discord serializes large integers and timestamps as strings.
fn deserialize_from_str<'de, D: Deserializer<'de>, T: std::str::FromStr<Err: fmt::Display>>(
    deserializer: D,
) -> Result<T, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(crate) struct IsoTimestamp(#[serde(deserialize_with = "deserialize_from_str")] pub Timestamp);

#[derive(PartialEq, Deserialize)]
pub(crate) struct User {
    pub id: Snowflake,
    #[serde(default)]
    pub username: String,
    #[serde(default)]
    pub bot: bool,
}

#[derive(Deserialize)]
pub(crate) struct Application {
    #[serde(default)]
    flags: u64,
}

impl Application {
    /// Checks flag 18, for verified bots, and flag 19, which unverified bots can enable.
    pub(crate) fn has_message_content_intent(&self) -> bool {
        self.flags & (1 << 18 | 1 << 19) != 0
    }
}

#[derive(Deserialize)]
pub(crate) struct Guild {
    pub id: Snowflake,
    pub owner_id: Snowflake,
    pub roles: Vec<Role>,
}

#[derive(Deserialize)]
pub(crate) struct Role {
    pub id: Snowflake,
    #[serde(deserialize_with = "deserialize_from_str")]
    pub permissions: u128,
}

#[derive(Deserialize)]
pub(crate) struct Member {
    pub user: User,
    pub roles: Vec<Snowflake>,
    communication_disabled_until: Option<IsoTimestamp>,
}

impl Member {
    pub(crate) fn is_timed_out(&self) -> bool {
        self.communication_disabled_until.is_some_and(|until| until.0 > Timestamp::now())
    }
}

#[derive(Deserialize)]
pub(crate) struct PermissionOverwrite {
    pub id: Snowflake,
    #[serde(rename = "type")]
    kind: u8,
    #[serde(deserialize_with = "deserialize_from_str")]
    pub allow: u128,
    #[serde(deserialize_with = "deserialize_from_str")]
    pub deny: u128,
}

impl PermissionOverwrite {
    pub(crate) fn is_for_role(&self) -> bool {
        self.kind == 0
    }
}

/// A channel or a thread.
#[derive(Deserialize)]
pub(crate) struct Channel {
    pub id: Snowflake,
    #[serde(rename = "type")]
    kind: u8,
    pub name: Option<String>,
    pub guild_id: Option<Snowflake>,
    parent_id: Option<Snowflake>,
    #[serde(default)]
    pub permission_overwrites: Vec<PermissionOverwrite>,
    #[serde(default)]
    pub thread_metadata: ThreadMetadata,
    #[serde(default)]
    pub message_count: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ThreadMetadata {
    pub archived: bool,
    pub locked: bool,
    create_timestamp: Option<IsoTimestamp>,
}

impl Channel {
    pub(crate) fn is_text_or_announcement(&self) -> bool {
        matches!(self.kind, 0 | 5)
    }

    pub(crate) fn is_thread_of(&self, channel: Snowflake) -> bool {
        matches!(self.kind, 10..=12) && self.parent_id == Some(channel)
    }

    /// Prefers `create_timestamp`: a thread's id is its starter message's, which may be older.
    pub(crate) fn get_creation_time(&self) -> Timestamp {
        self.thread_metadata
            .create_timestamp
            .map_or_else(|| self.id.get_creation_time(), |time| time.0)
    }
}

#[derive(Deserialize)]
pub(crate) struct ThreadList {
    pub threads: Vec<Channel>,
    #[serde(default)]
    pub has_more: bool,
}

#[derive(PartialEq, Deserialize)]
pub(crate) struct Message {
    pub id: Snowflake,
    #[serde(rename = "type")]
    kind: u8,
    pub author: User,
    edited_timestamp: Option<IsoTimestamp>,
    #[serde(default)]
    flags: u64,
    #[serde(default)]
    content: String,
    #[serde(default)]
    embeds: Vec<Value>,
    #[serde(default)]
    components: Vec<Value>,
    #[serde(default)]
    attachments: Vec<Value>,
    #[serde(default)]
    sticker_items: Vec<Value>,
    /// Forwarded messages.
    #[serde(default)]
    message_snapshots: Vec<Value>,
    poll: Option<Value>,
    thread: Option<Value>,
    message_reference: Option<MessageReference>,
    #[serde(default)]
    mentions: Vec<User>,
}

#[derive(PartialEq, Deserialize)]
struct MessageReference {
    message_id: Option<Snowflake>,
}

impl Message {
    /// Whether the type is `DEFAULT` or `REPLY`, as opposed to a system message.
    pub(crate) fn is_user_message(&self) -> bool {
        matches!(self.kind, 0 | 19)
    }

    /// The message that this one replies to.
    pub(crate) fn get_reply_target(&self) -> Option<Snowflake> {
        self.message_reference.as_ref().filter(|_| self.kind == 19)?.message_id
    }

    pub(crate) fn mentions_user(&self, user: Snowflake) -> bool {
        self.mentions.iter().any(|mentioned| mentioned.id == user)
            || self.content.contains(&format!("<@{user}>"))
    }

    pub(crate) fn has_thread(&self) -> bool {
        self.thread.is_some() || self.flags & 1 << 5 != 0
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.flags & 1 << 7 != 0
    }

    /// Without the Message Content intent, other users' messages have no content.
    pub(crate) fn is_blank(&self) -> bool {
        !self.is_loading() && self.extract_text().is_empty()
    }

    pub(crate) fn get_creation_time(&self) -> Timestamp {
        self.id.get_creation_time()
    }

    /// Returns the content, embeds and components as text, with attachment names and URLs.
    pub(crate) fn extract_text(&self) -> String {
        let mut lines = vec![self.content.clone()];
        for embed in &self.embeds {
            lines.push(join_strings(" ", [&embed["author"]["name"]]));
            lines.push(join_strings(" ", [&embed["title"], &embed["url"]]));
            lines.push(join_strings(" ", [&embed["description"]]));
            for field in embed["fields"].as_array().into_iter().flatten() {
                lines.push(join_strings(": ", [&field["name"], &field["value"]]));
            }
            lines.push(join_strings("\n", [&embed["image"]["url"], &embed["footer"]["text"]]));
        }
        self.components.iter().for_each(|component| collect_component_lines(component, &mut lines));
        let mut push_labeled_line =
            |kind: &str, description: String| lines.push(format!("[{kind}: {description}]"));
        for file in &self.attachments {
            push_labeled_line("attachment", join_strings(" ", [&file["filename"], &file["url"]]));
        }
        for sticker in &self.sticker_items {
            push_labeled_line("sticker", join_strings(" ", [&sticker["name"]]));
        }
        for snapshot in &self.message_snapshots {
            push_labeled_line("forwarded", join_strings(" ", [&snapshot["message"]["content"]]));
        }
        if let Some(poll) = &self.poll {
            push_labeled_line("poll", join_strings(" ", [&poll["question"]["text"]]));
        }
        lines.retain(|line| !line.trim().is_empty());
        crate::text::sanitize_text(&lines.join("\n")).into_owned()
    }
}

/// Appends the text, links and media of a component tree to `lines`. Skips non-link buttons.
fn collect_component_lines(component: &Value, lines: &mut Vec<String>) {
    lines.push(join_strings(" ", [&component["content"]]));
    if component["url"].is_string() {
        lines.push(join_strings(" ", [&component["label"], &component["url"]]));
    }
    for key in ["components", "items", "accessory", "media", "file"] {
        match &component[key] {
            Value::Array(parts) => {
                parts.iter().for_each(|part| collect_component_lines(part, lines))
            }
            part @ Value::Object(_) => collect_component_lines(part, lines),
            _ => {}
        }
    }
}

fn join_strings<const N: usize>(separator: &str, parts: [&Value; N]) -> String {
    parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(separator)
}
