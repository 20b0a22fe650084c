//! `wiki_ask`: posts a question and polls until the oracle's idle timeout expires.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Deserialize;

use super::WikiService;
use super::answer::{AskResult, PartialAnswer, StopReason};
use super::attribution::select_answer_parts;
use super::discord::error::UNKNOWN_MESSAGE;
use super::discord::{ApiContext, DiscordError, Message, Snowflake};
use super::threads::parse_id;
use crate::mcp::runtime::ToolContext;

/// Discord's limit is in "characters"; UTF-16 code units are the conservative interpretation.
const MAX_MESSAGE_UTF16_UNITS: usize = 2000;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct AskArguments {
    /// One question that stands on its own, of at most about 1,970 characters.
    question: String,
    /// The thread of an earlier answer, to ask a follow-up there. Leave out for a new topic.
    thread_id: Option<String>,
}

/// Threads with a pending question. A second question in one would interleave the answers.
#[derive(Default)]
pub(crate) struct PendingThreads(Mutex<FxHashSet<Snowflake>>);

struct ThreadLockGuard<'a>(&'a PendingThreads, Snowflake);

impl PendingThreads {
    fn try_lock_thread(&self, thread: Snowflake) -> Option<ThreadLockGuard<'_>> {
        let is_acquired = self.0.lock().insert(thread);
        is_acquired.then(|| ThreadLockGuard(self, thread))
    }
}

impl Drop for ThreadLockGuard<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl WikiService {
    pub(super) fn ask_question(
        &self,
        arguments: AskArguments,
        context: &ToolContext,
    ) -> Result<AskResult> {
        let content = self.build_message_content(&arguments.question)?;
        let follow_up_thread =
            arguments.thread_id.map(|id| parse_id("thread_id", &id)).transpose()?;
        let api = self.discord.create_context(self.config.overall_timeout, context.cancel());
        self.ensure_setup_verified(&api)?;
        let guard =
            follow_up_thread.map(|thread| self.lock_follow_up_thread(&api, thread)).transpose()?;

        let posted = api
            .post_message(
                follow_up_thread.unwrap_or(self.config.channel_id),
                &content,
                self.config.oracle_id,
            )
            .map_err(|error| {
                self.invalidate_setup_checks();
                error.into_error_with_hint()
            })?;
        // A thread's id equals the id of its starter message.
        let thread = follow_up_thread.unwrap_or(posted.id);
        let _guard = guard.or_else(|| self.pending_threads.try_lock_thread(thread));

        let mut answer = PartialAnswer {
            thread,
            has_thread: follow_up_thread.is_some(),
            messages: Vec::new(),
            is_ambiguous: false,
        };
        let stop_reason = self
            .poll_answer(&api, context, posted.id, &mut answer)
            .unwrap_or_else(StopReason::Failed);
        if !matches!(stop_reason, StopReason::IdleTimeout)
            || answer.messages.iter().any(Message::is_blank)
        {
            self.invalidate_setup_checks();
        }
        answer.into_answer(stop_reason, self.config.overall_timeout)
    }

    /// Rejects a long `question` instead of splitting it, as each mention triggers an answer.
    fn build_message_content(&self, question: &str) -> Result<String> {
        let is_invisible = |c: char| {
            c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
        };
        let question = question.trim_matches(is_invisible);
        ensure!(!question.is_empty(), "`question` is empty; pass the question text");
        let mention = format!("<@{}> ", self.config.oracle_id);
        let (length, max_length) =
            (question.encode_utf16().count(), MAX_MESSAGE_UTF16_UNITS - mention.len());
        ensure!(
            length <= max_length,
            "the question is too long: it has {length} characters (an emoji counts as two), and a Discord message of \
             {MAX_MESSAGE_UTF16_UNITS} has room for {max_length} after the mention; shorten it"
        );
        ensure!(
            !self.discord.contains_token(question),
            "the question contains the courier's token; leave that out"
        );
        Ok(mention + question)
    }

    fn ensure_setup_verified(&self, api: &ApiContext) -> Result<()> {
        if !self.is_setup_verified.load(Ordering::Relaxed) {
            let status = self.get_status(api);
            let failures: Vec<_> = status.format_failures().collect();
            ensure!(status.ready, "nothing was posted, because {}", failures.join(". Also, "));
        }
        Ok(())
    }

    /// Makes the next question rerun the setup checks before it is posted.
    fn invalidate_setup_checks(&self) {
        self.is_setup_verified.store(false, Ordering::Relaxed);
    }

    fn lock_follow_up_thread(
        &self,
        api: &ApiContext,
        thread: Snowflake,
    ) -> Result<ThreadLockGuard<'_>> {
        ensure!(
            !self.fetch_channel_thread(api, thread)?.thread_metadata.locked,
            "thread {thread} is locked; ask without thread_id to start a new one"
        );
        self.pending_threads.try_lock_thread(thread).with_context(|| {
            format!("a question in thread {thread} is still waiting; ask when it has its answer")
        })
    }

    /// Polls until a timeout expires. `answer` keeps the received messages even after an error.
    fn poll_answer(
        &self,
        api: &ApiContext,
        context: &ToolContext,
        question_id: Snowflake,
        answer: &mut PartialAnswer,
    ) -> Result<StopReason, DiscordError> {
        let mut idle_deadline = None;
        let mut poll_count = 0.0;
        loop {
            // Read before the requests, so that a rate-limit delay never counts as idle time.
            let polled_at = self.clock.now();
            answer.has_thread = answer.has_thread || self.has_thread(api, question_id)?;
            if answer.has_thread {
                let (messages, is_ambiguous) =
                    self.fetch_oracle_messages(api, answer.thread, question_id)?;
                answer.is_ambiguous = is_ambiguous;
                if messages != answer.messages {
                    answer.messages = messages;
                    idle_deadline = answer
                        .may_be_complete()
                        .then(|| self.clock.now() + self.config.idle_timeout);
                }
            }
            if idle_deadline.is_some_and(|time| polled_at >= time) {
                return Ok(StopReason::IdleTimeout);
            }
            if polled_at >= api.deadline {
                return Ok(StopReason::OverallTimeout);
            }
            poll_count += 1.0;
            context.report_progress(poll_count, None, &answer.format_progress());
            let next_poll_at = (self.clock.now() + self.config.poll_interval).min(api.deadline);
            self.clock.sleep_until(
                next_poll_at.min(idle_deadline.unwrap_or(Duration::MAX)),
                context.cancel(),
            )?;
        }
    }

    fn has_thread(&self, api: &ApiContext, question_id: Snowflake) -> Result<bool, DiscordError> {
        match api.fetch_message(self.config.channel_id, question_id) {
            // Some oracles delete the question after creating its thread.
            Err(not_found_error) if not_found_error.get_code() == Some(UNKNOWN_MESSAGE) => {
                api.fetch_channel(question_id).map(|_| true).or(Err(not_found_error))
            }
            message => Ok(message?.has_thread()),
        }
    }

    /// Refetches every message after `question_id`, because bots often stream by editing.
    fn fetch_oracle_messages(
        &self,
        api: &ApiContext,
        thread: Snowflake,
        question_id: Snowflake,
    ) -> Result<(Vec<Message>, bool), DiscordError> {
        let messages = api.fetch_messages(thread, question_id).collect::<Result<Vec<_>, _>>()?;
        Ok(select_answer_parts(messages, question_id, self.config.oracle_id))
    }
}
