//! Lists and reads the configured channel's threads, and denies access to all others.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::build_blank_message_note;
use super::discord::error::{MISSING_ACCESS, UNKNOWN_CHANNEL, UNKNOWN_MESSAGE};
use super::discord::{ApiContext, Channel, DiscordError, Message, Snowflake};
use super::{UNTRUSTED_CONTENT_NOTICE, WikiService};

const MAX_ARCHIVED_THREADS: usize = 25;
const MAX_LISTED_THREADS: usize = 100;
/// Approximate JSON size of a message's fields other than `text`.
const MESSAGE_OVERHEAD_CHARS: usize = 100;

#[derive(Serialize, JsonSchema)]
pub(crate) struct ThreadListResult {
    notice: &'static str,
    threads: Vec<ThreadSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct ThreadSummary {
    thread_id: String,
    name: String,
    archived: bool,
    /// A locked thread takes no follow-up.
    locked: bool,
    /// Without the opening question.
    message_count: u64,
    created_at: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ReadThreadArguments {
    /// From wiki_ask or wiki_threads.
    thread_id: String,
    /// Continue after this message: the next_after of the last reply.
    after: Option<String>,
    /// The size at which the reply is cut, between messages.
    #[serde(default = "default_max_chars")]
    #[schemars(range(min = 500, max = 100_000))]
    max_chars: usize,
}

fn default_max_chars() -> usize {
    16_000
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ThreadTranscript {
    notice: &'static str,
    #[serde(flatten)]
    thread: ThreadSummary,
    messages: Vec<MessageView>,
    /// Present if there is more: pass it as after.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_after: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct MessageView {
    message_id: String,
    role: AuthorRole,
    author: String,
    posted_at: String,
    text: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum AuthorRole {
    Courier,
    Oracle,
    Other,
}

impl From<Channel> for ThreadSummary {
    fn from(thread: Channel) -> ThreadSummary {
        ThreadSummary {
            thread_id: thread.id.to_string(),
            created_at: format!("{:.0}", thread.get_creation_time()),
            name: thread.name.unwrap_or_default(),
            archived: thread.thread_metadata.archived,
            locked: thread.thread_metadata.locked,
            message_count: thread.message_count,
        }
    }
}

pub(crate) fn parse_id(argument_name: &str, text: &str) -> Result<Snowflake> {
    Snowflake::parse(text).with_context(|| {
        format!(
            "`{argument_name}` must be a Discord id, digits only; copy it from an earlier result"
        )
    })
}

impl WikiService {
    /// Fails unless `id` is a thread of the configured channel. Every caller-supplied id must pass.
    pub(super) fn fetch_channel_thread(&self, api: &ApiContext, id: Snowflake) -> Result<Channel> {
        match api.fetch_channel(id) {
            Ok(thread) if thread.is_thread_of(self.config.channel_id) => Ok(thread),
            Err(error) if error.get_code() == Some(UNKNOWN_CHANNEL) => bail!(
                "there is no thread {id}, or the oracle has not opened it yet; wiki_threads lists \
                 those that exist"
            ),
            Err(error) if error.get_code() != Some(MISSING_ACCESS) => {
                Err(error.into_error_with_hint())
            }
            _ => bail!(
                "{id} is not a thread that the courier can see in the configured channel; \
                 wiki_threads lists those that are"
            ),
        }
    }

    pub(super) fn list_threads(&self, api: &ApiContext) -> Result<ThreadListResult> {
        let active = api
            .fetch_active_threads(self.config.guild_id)
            .map_err(DiscordError::into_error_with_hint)?;
        let archived = api
            .fetch_archived_threads(self.config.channel_id, MAX_ARCHIVED_THREADS)
            .map_err(DiscordError::into_error_with_hint)?;
        let mut notes = Vec::new();
        if archived.has_more {
            notes.push(format!("only the {MAX_ARCHIVED_THREADS} threads archived last are listed"));
        }
        // A thread archived between the two requests is in both lists; the archived entry wins.
        let mut threads = archived.threads;
        threads.extend(active.threads);
        threads.retain(|thread| thread.is_thread_of(self.config.channel_id));
        threads.sort_by_key(|thread| Reverse((thread.get_creation_time(), thread.id)));
        threads.dedup_by_key(|thread| thread.id);
        if threads.len() > MAX_LISTED_THREADS {
            notes.push(format!(
                "only the newest {MAX_LISTED_THREADS} of {} are listed",
                threads.len()
            ));
        }
        let threads =
            threads.into_iter().take(MAX_LISTED_THREADS).map(ThreadSummary::from).collect();
        Ok(ThreadListResult { notice: UNTRUSTED_CONTENT_NOTICE, threads, notes })
    }

    pub(super) fn read_thread(
        &self,
        arguments: ReadThreadArguments,
        api: &ApiContext,
    ) -> Result<ThreadTranscript> {
        let id = parse_id("thread_id", &arguments.thread_id)?;
        let after = arguments.after.map(|after| parse_id("after", &after)).transpose()?;
        let thread = self.fetch_channel_thread(api, id)?;
        let courier_id = self.get_courier_id(api).map_err(DiscordError::into_error_with_hint)?;
        let mut notes = Vec::new();

        // The starter message is in the parent channel, and has the thread's id.
        let starter_message =
            match after.is_none().then(|| api.fetch_message(self.config.channel_id, id)) {
                Some(Err(error)) if error.get_code() == Some(UNKNOWN_MESSAGE) => {
                    notes
                        .push("the opening message was deleted, or there never was one".to_owned());
                    None
                }
                starter_message => starter_message,
            };
        let messages =
            starter_message.into_iter().chain(api.fetch_messages(id, after.unwrap_or(id)));
        let (messages, truncated) = collect_messages(messages, arguments.max_chars)
            .map_err(DiscordError::into_error_with_hint)?;

        notes.extend(build_blank_message_note(&messages));
        let has_no_replies = messages.iter().all(|message| message.id == id);
        if after.is_none() && !truncated && has_no_replies && thread.message_count > 0 {
            // Without that permission, Discord returns an empty list instead of an error.
            notes.push("no replies came; the courier may lack Read Message History".to_owned());
        }
        let to_view = |message: &Message| MessageView {
            message_id: message.id.to_string(),
            role: match message.author.id {
                author if author == courier_id => AuthorRole::Courier,
                author if author == self.config.oracle_id => AuthorRole::Oracle,
                _ => AuthorRole::Other,
            },
            author: message.author.username.clone(),
            posted_at: message.get_creation_time().to_string(),
            text: message.extract_text(),
        };
        Ok(ThreadTranscript {
            notice: UNTRUSTED_CONTENT_NOTICE,
            thread: thread.into(),
            next_after: messages.last().filter(|_| truncated).map(|last| last.id.to_string()),
            messages: messages.iter().map(to_view).collect(),
            notes,
        })
    }
}

/// Returns the user messages that fit in `max_chars` (at least one), and whether more remain.
fn collect_messages(
    messages: impl Iterator<Item = Result<Message, DiscordError>>,
    max_chars: usize,
) -> Result<(Vec<Message>, bool), DiscordError> {
    let mut included = Vec::new();
    let mut char_count = 0;
    for message in messages {
        let message = message?;
        if message.is_user_message() {
            char_count += message.extract_text().chars().count() + MESSAGE_OVERHEAD_CHARS;
            if char_count > max_chars && !included.is_empty() {
                return Ok((included, true));
            }
            included.push(message);
        }
    }
    Ok((included, false))
}
