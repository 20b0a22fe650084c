//! Discord request errors, and a recovery hint for each.

use std::time::Duration;

use crate::servers::wiki::config::{
    API_BASE_VARIABLE, CHANNEL_VARIABLE, GUILD_VARIABLE, TOKEN_VARIABLE,
};
use crate::util::cancellation::CancelledError;

pub(crate) const UNKNOWN_CHANNEL: u64 = 10003;
pub(crate) const UNKNOWN_GUILD: u64 = 10004;
pub(crate) const UNKNOWN_MEMBER: u64 = 10007;
pub(crate) const UNKNOWN_MESSAGE: u64 = 10008;
pub(crate) const UNKNOWN_USER: u64 = 10013;
pub(crate) const MISSING_ACCESS: u64 = 50001;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DiscordError {
    #[error("Discord refused with status {status}, code {code}: {message:?}")]
    Api { status: u16, code: u64, message: String },
    #[error("Discord requires a wait of {:.1} s, which exceeds the remaining timeout", .0.as_secs_f64())]
    RateLimited(Duration),
    #[error("Discord could not be reached ({0})")]
    Network(String),
    #[error("Discord's response could not be parsed ({0})")]
    Parse(String),
    /// A POST failed, and it is unknown whether Discord processed it.
    #[error("{0}, and the message may have been posted all the same")]
    DeliveryUnknown(Box<DiscordError>),
    #[error("the request timed out")]
    Timeout,
    #[error(transparent)]
    Cancelled(#[from] CancelledError),
}

impl DiscordError {
    /// Returns Discord's JSON error code, if the API returned an error.
    pub(crate) fn get_code(&self) -> Option<u64> {
        match self {
            DiscordError::Api { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(crate) fn get_hint(&self) -> String {
        let (status, code) = match self {
            DiscordError::Api { status, code, .. } => (*status, *code),
            DiscordError::Network(_) => {
                return "check the network and HTTPS_PROXY, and try again".into();
            }
            DiscordError::Parse(_) => return format!("check {API_BASE_VARIABLE} and any proxy"),
            DiscordError::DeliveryUnknown(_) => {
                return "look in the channel before asking again".into();
            }
            _ => return "try again later".into(),
        };
        match (status, code) {
            (401, _) => {
                format!("reset the token on the courier's Bot page and put it in {TOKEN_VARIABLE}")
            }
            (_, UNKNOWN_GUILD) => {
                format!("check {GUILD_VARIABLE}, and invite the courier to that server")
            }
            (_, UNKNOWN_CHANNEL | UNKNOWN_MESSAGE) => {
                format!("it may have been deleted; if not, check {CHANNEL_VARIABLE}")
            }
            (_, 40333) => "Cloudflare blocked the request, so try another network or proxy".into(),
            (_, 50083 | 160005) => "the thread is closed, so ask without thread_id".into(),
            (_, 200000 | 240000) => "the server's filter blocked the text, so reword it".into(),
            (300..=399, _) => format!("redirects are not followed, so check {API_BASE_VARIABLE}"),
            (_, 0) => format!(
                "the answer may not be Discord's, so check {API_BASE_VARIABLE} and any proxy"
            ),
            _ => "check the ids and the courier's permissions, as wiki_status does".into(),
        }
    }

    /// Returns an error whose message is the cause followed by the hint.
    pub(crate) fn into_error_with_hint(self) -> anyhow::Error {
        anyhow::anyhow!("{self}; {}", self.get_hint())
    }
}
