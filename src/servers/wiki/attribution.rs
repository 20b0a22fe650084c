//! Separates the oracle's answer to our question from its answers to other users in the thread.

use rustc_hash::FxHashMap;

use super::discord::{Message, Snowflake};

#[derive(Clone, Copy, PartialEq)]
enum Recipient {
    Courier,
    OtherUser,
    Unknown,
}

/// Selects the parts of the answer from `messages`, which follow `question`, oldest first. The flag
/// is true if a selected part may be meant for another user.
pub(crate) fn select_answer_parts(
    messages: Vec<Message>,
    question: Snowflake,
    oracle: Snowflake,
) -> (Vec<Message>, bool) {
    // For each message, the recipient of a reply to it.
    let mut recipients = FxHashMap::from_iter([(question, Recipient::Courier)]);
    let mut default_recipient = Recipient::Courier;
    let (mut parts, mut is_ambiguous) = (Vec::new(), false);
    for message in messages.into_iter().filter(Message::is_user_message) {
        if message.author.id != oracle {
            recipients.insert(message.id, Recipient::OtherUser);
            if message.mentions_user(oracle) {
                default_recipient = Recipient::Unknown;
            }
            continue;
        }
        let recipient = match message.get_reply_target() {
            // An earlier message may be another user's question, or the thread's first.
            Some(target) => recipients.get(&target).copied().unwrap_or(Recipient::Unknown),
            None => default_recipient,
        };
        recipients.insert(message.id, recipient);
        match recipient {
            // Follow-on parts of that reply have no reference of their own.
            Recipient::OtherUser => default_recipient = Recipient::Unknown,
            _ => parts.push(message),
        }
        is_ambiguous |= recipient == Recipient::Unknown;
    }
    (parts, is_ambiguous)
}
