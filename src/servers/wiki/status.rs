//! The six setup checks of `wiki_status`, each with a recovery hint.

use std::sync::atomic::Ordering;

use schemars::JsonSchema;
use serde::Serialize;

use super::config::{CHANNEL_VARIABLE, GUILD_VARIABLE, ORACLE_VARIABLE, TOKEN_VARIABLE};
use super::discord::error::{MISSING_ACCESS, UNKNOWN_CHANNEL, UNKNOWN_MEMBER, UNKNOWN_USER};
use super::discord::{ApiContext, Channel, DiscordError, Guild, Snowflake};
use super::{WikiService, permissions};
use crate::util::check::CheckStatus;

pub(crate) const ENABLE_INTENT_HINT: &str =
    "turn on Message Content Intent on the courier's Bot page in the Discord Developer Portal";

#[derive(Serialize, JsonSchema)]
pub(crate) struct StatusReport {
    /// Every check passed, so wiki_ask can be used.
    pub ready: bool,
    checks: Vec<SetupCheck>,
}

#[derive(Serialize, JsonSchema)]
struct SetupCheck {
    name: &'static str,
    status: CheckStatus,
    detail: String,
    /// What to do about a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

struct CheckError {
    detail: String,
    hint: String,
}

/// On success, the value that later checks depend on, and the `detail` text.
type CheckOutcome<T> = Result<(T, String), CheckError>;

fn fail_check<T>(detail: impl ToString, hint: impl ToString) -> Result<T, CheckError> {
    Err(CheckError { detail: detail.to_string(), hint: hint.to_string() })
}

impl From<DiscordError> for CheckError {
    fn from(error: DiscordError) -> CheckError {
        let hint = match error.get_code() {
            Some(MISSING_ACCESS) => {
                format!("check {GUILD_VARIABLE}, and invite the courier to that server")
            }
            _ => error.get_hint(),
        };
        CheckError { detail: error.to_string(), hint }
    }
}

impl StatusReport {
    /// Returns one message per failed check.
    pub(crate) fn format_failures(&self) -> impl Iterator<Item = String> {
        self.checks.iter().filter_map(|SetupCheck { name, detail, remedy, .. }| {
            Some(format!("the {name} check failed: {detail}; {}", remedy.as_ref()?))
        })
    }

    /// `outcome` is `None` if the check was skipped.
    fn record_check<T>(
        &mut self,
        name: &'static str,
        outcome: Option<CheckOutcome<T>>,
    ) -> Option<T> {
        let (value, status, detail, remedy) = match outcome {
            Some(Ok((value, detail))) => (Some(value), CheckStatus::Ok, detail, None),
            Some(Err(CheckError { detail, hint: remedy })) => {
                (None, CheckStatus::Failed, detail, Some(remedy))
            }
            None => (None, CheckStatus::Skipped, "an earlier check must pass first".into(), None),
        };
        self.ready &= status == CheckStatus::Ok;
        self.checks.push(SetupCheck { name, status, detail, remedy });
        value
    }
}

impl WikiService {
    pub(super) fn get_status(&self, api: &ApiContext) -> StatusReport {
        let mut status = StatusReport { ready: true, checks: Vec::new() };
        let courier = status.record_check("connection", Some(self.check_connection(api)));
        let guild = status.record_check("guild", courier.map(|_| self.check_guild(api)));
        let channel = status.record_check("channel", courier.map(|_| self.check_channel(api)));
        status.record_check("oracle", guild.as_ref().map(|_| self.check_oracle(api)));
        let prerequisites = courier.zip(guild.zip(channel));
        status.record_check(
            "permissions",
            prerequisites.map(|(courier, (guild, channel))| {
                check_permissions(api, courier, &guild, &channel)
            }),
        );
        status.record_check("message_content", courier.map(|_| check_intent(api)));
        self.is_setup_verified.store(status.ready, Ordering::Relaxed);
        status
    }

    fn check_connection(&self, api: &ApiContext) -> CheckOutcome<Snowflake> {
        let courier = api.fetch_current_user()?;
        if courier.id == self.config.oracle_id {
            return fail_check(
                format!("{TOKEN_VARIABLE} and {ORACLE_VARIABLE} name the same bot"),
                "use the token of a second bot, and the id of the one that answers",
            );
        }
        Ok((courier.id, format!("logged in as {:?} ({})", courier.username, courier.id)))
    }

    fn check_guild(&self, api: &ApiContext) -> CheckOutcome<Guild> {
        let guild = api.fetch_guild(self.config.guild_id)?;
        Ok((guild, format!("the courier is in server {}", self.config.guild_id)))
    }

    fn check_channel(&self, api: &ApiContext) -> CheckOutcome<Channel> {
        let id = self.config.channel_id;
        let channel = api.fetch_channel(id).or_else(|error| match error.get_code() {
            Some(UNKNOWN_CHANNEL) => fail_check(
                format!("there is no channel {id}"),
                format!("copy the channel's id into {CHANNEL_VARIABLE} again"),
            ),
            Some(MISSING_ACCESS) => fail_check(
                format!("the courier cannot see channel {id}"),
                format!("check {CHANNEL_VARIABLE}, and give the courier View Channel there"),
            ),
            _ => Err(error.into()),
        })?;
        if channel.guild_id != Some(self.config.guild_id) {
            return fail_check(
                format!("channel {id} is not in server {}", self.config.guild_id),
                format!("copy {GUILD_VARIABLE} and {CHANNEL_VARIABLE} from the same server"),
            );
        }
        if !channel.is_text_or_announcement() {
            return fail_check(
                format!("channel {id} is not a text or announcement channel"),
                format!(
                    "set {CHANNEL_VARIABLE} to one that is, not to a forum, thread or category"
                ),
            );
        }
        let detail = format!("questions go to {:?}", channel.name.as_deref().unwrap_or_default());
        Ok((channel, detail))
    }

    fn check_oracle(&self, api: &ApiContext) -> CheckOutcome<()> {
        let id = self.config.oracle_id;
        let oracle =
            api.fetch_member(self.config.guild_id, id).or_else(|error| match error.get_code() {
                Some(UNKNOWN_MEMBER | UNKNOWN_USER) => fail_check(
                    format!("user {id} is not a member of the server"),
                    format!("copy the answering bot's user id into {ORACLE_VARIABLE} again"),
                ),
                _ => Err(error.into()),
            })?;
        let caveat = if oracle.user.bot { "" } else { ", but not a bot" };
        Ok(((), format!("{:?} is a member{caveat}", oracle.user.username)))
    }
}

fn check_permissions(
    api: &ApiContext,
    courier: Snowflake,
    guild: &Guild,
    channel: &Channel,
) -> CheckOutcome<()> {
    let member = api.fetch_member(guild.id, courier)?;
    let missing = permissions::find_missing_permissions(guild, channel, &member).join(", ");
    if missing.is_empty() {
        return Ok(((), "the courier has all four permissions".into()));
    }
    let hint = if member.is_timed_out() {
        "have a moderator lift the courier's time-out".to_owned()
    } else {
        format!("allow the courier {missing} under Edit Channel, Permissions")
    };
    fail_check(format!("the courier lacks {missing}"), hint)
}

fn check_intent(api: &ApiContext) -> CheckOutcome<()> {
    if !api.fetch_current_application()?.has_message_content_intent() {
        return fail_check("answers would arrive blank", ENABLE_INTENT_HINT);
    }
    Ok(((), "Message Content Intent is on".into()))
}
