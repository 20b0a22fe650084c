//! Builds the result of `wiki_ask`, or an error with a hint, from the oracle's messages.

use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use super::UNTRUSTED_CONTENT_NOTICE;
use super::config::OVERALL_TIMEOUT_VARIABLE;
use super::discord::{DiscordError, Message, Snowflake};
use super::placeholder::is_placeholder;
use super::status::ENABLE_INTENT_HINT;

/// Keeps a result, even in Chinese, within the clients' limit on tool output.
const MAX_ANSWER_CHARS: usize = 16_000;

#[derive(Serialize, JsonSchema)]
pub(crate) struct AskResult {
    notice: &'static str,
    /// The oracle's messages, oldest first.
    answer: String,
    /// False if some of the answer may be missing. The notes say why.
    complete: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    /// For a follow-up with wiki_ask, or for wiki_read_thread.
    thread_id: String,
}

/// The reason that polling stopped.
pub(crate) enum StopReason {
    IdleTimeout,
    OverallTimeout,
    Failed(DiscordError),
}

/// The oracle's messages received so far for one question.
pub(crate) struct PartialAnswer {
    pub thread: Snowflake,
    pub has_thread: bool,
    pub messages: Vec<Message>,
    /// Some of `parts` may answer another user's question.
    pub is_ambiguous: bool,
}

/// Returns a note about the Message Content intent if any of `messages` is blank.
pub(crate) fn build_blank_message_note<'a>(
    messages: impl IntoIterator<Item = &'a Message>,
) -> Option<String> {
    let blank_count = messages.into_iter().filter(|message| message.is_blank()).count();
    (blank_count > 0).then(|| {
        format!(
            "{blank_count} of the messages arrived blank; most likely you must {ENABLE_INTENT_HINT}"
        )
    })
}

impl PartialAnswer {
    /// Whether there is text and the last message is not loading, so the idle timeout can start.
    pub(crate) fn may_be_complete(&self) -> bool {
        !self.messages.last().is_some_and(Message::is_loading)
            && self.iter_texts().last().is_some_and(|(_, text)| !is_placeholder(&text))
    }

    pub(crate) fn format_progress(&self) -> String {
        match (self.has_thread, self.iter_texts().count()) {
            (false, _) => "waiting for the oracle to open a thread".to_owned(),
            (true, 0) => format!("waiting for an answer in thread {}", self.thread),
            (true, message_count) => {
                format!("waiting for more after part {message_count} of the answer")
            }
        }
    }

    pub(crate) fn into_answer(
        self,
        stop_reason: StopReason,
        timeout: Duration,
    ) -> Result<AskResult> {
        let thread = self.thread;
        let retry_hint = format!("call wiki_read_thread with thread_id {thread} later");
        let blank_note = build_blank_message_note(&self.messages);
        if self.iter_texts().next().is_none() {
            let cause = match (stop_reason, blank_note) {
                (StopReason::Failed(error), _) => error.into_error_with_hint().to_string(),
                (_, Some(blank_note)) => blank_note,
                _ if self.has_thread => {
                    format!(
                        "its thread has no answer after {timeout:?}, which {OVERALL_TIMEOUT_VARIABLE} can extend"
                    )
                }
                _ => format!(
                    "no thread was opened within {timeout:?}; the oracle must be online, accept \
                     mentions from bots and answer in a thread"
                ),
            };
            bail!("the question was posted, but {cause}. Do not ask again: {retry_hint}");
        }

        let mut notes = Vec::from_iter(blank_note);
        match stop_reason {
            StopReason::IdleTimeout => {}
            StopReason::OverallTimeout if !self.may_be_complete() => notes.push(format!(
                "incomplete: after {timeout:?} the last message still looks like a placeholder; \
                 {retry_hint}"
            )),
            StopReason::OverallTimeout => notes.push(format!(
                "incomplete: the limit of {timeout:?} came before the oracle fell silent; {retry_hint}"
            )),
            StopReason::Failed(error) => notes.push(format!("incomplete: {error}; {retry_hint}")),
        }
        if self.is_ambiguous {
            notes.push(format!(
                "another user also asked the oracle, so some of this may answer their question; \
                 wiki_read_thread with thread_id {thread} shows the order"
            ));
        }
        let mut included: Vec<(Snowflake, String)> = Vec::new();
        let mut char_count = 0;
        for (id, text) in self.iter_texts() {
            char_count += text.chars().count();
            if let Some((last_id, _)) = included.last().filter(|_| char_count > MAX_ANSWER_CHARS) {
                notes.push(format!(
                    "cut for length; wiki_read_thread with after {last_id} continues"
                ));
                break;
            }
            included.push((id, text));
        }
        Ok(AskResult {
            notice: UNTRUSTED_CONTENT_NOTICE,
            answer: included.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join("\n\n"),
            complete: notes.is_empty(),
            notes,
            thread_id: thread.to_string(),
        })
    }

    fn iter_texts(&self) -> impl Iterator<Item = (Snowflake, String)> {
        (self.messages.iter())
            .filter(|message| !message.is_loading())
            .map(|message| (message.id, message.extract_text()))
            .filter(|(_, text)| !text.is_empty())
    }
}
