//! The `PYTHIA_*` variables. Errors omit values, as the token may be in the wrong variable.

use std::time::Duration;

use anyhow::{Result, bail};
use url::Url;

use super::discord::Snowflake;
use crate::config;
use crate::util::http;

pub(super) const TOKEN_VARIABLE: &str = "PYTHIA_COURIER_TOKEN";
pub(super) const GUILD_VARIABLE: &str = "PYTHIA_GUILD_ID";
pub(super) const CHANNEL_VARIABLE: &str = "PYTHIA_ORACLE_CHANNEL_ID";
pub(super) const ORACLE_VARIABLE: &str = "PYTHIA_ORACLE_BOT_ID";
pub(super) const OVERALL_TIMEOUT_VARIABLE: &str = "PYTHIA_OVERALL_TIMEOUT_SECONDS";
pub(super) const API_BASE_VARIABLE: &str = "PYTHIA_API_BASE";
const IDLE_TIMEOUT_VARIABLE: &str = "PYTHIA_SILENCE_TIMEOUT_SECONDS";
const POLL_INTERVAL_VARIABLE: &str = "PYTHIA_POLL_INTERVAL_SECONDS";

/// Does not implement `Debug`, because it contains the token.
pub struct WikiConfig {
    pub(super) token: String,
    pub(super) guild_id: Snowflake,
    pub(super) channel_id: Snowflake,
    pub(super) oracle_id: Snowflake,
    pub(super) poll_interval: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) overall_timeout: Duration,
    pub(super) api_base: Url,
}

impl WikiConfig {
    /// Reads every variable through `get_variable`, and reports all errors together.
    pub fn from_variables(get_variable: impl Fn(&str) -> Option<String>) -> Result<WikiConfig> {
        let mut reader =
            VariableReader { get_variable: &get_variable, missing: Vec::new(), errors: Vec::new() };
        let token = reader.read_variable(
            TOKEN_VARIABLE,
            None,
            "the token from the bot's page",
            parse_token,
        );
        let [guild_id, channel_id, oracle_id] = [GUILD_VARIABLE, CHANNEL_VARIABLE, ORACLE_VARIABLE]
            .map(|name| {
                reader.read_variable(
                    name,
                    None,
                    "a Discord id, which is digits only",
                    Snowflake::parse,
                )
            });
        let [poll_interval, idle_timeout, overall_timeout] = [
            (POLL_INTERVAL_VARIABLE, "2"),
            (IDLE_TIMEOUT_VARIABLE, "10"),
            (OVERALL_TIMEOUT_VARIABLE, "180"),
        ]
        .map(|(name, default)| {
            let parse_positive_seconds =
                |text: &str| config::parse_seconds(text).filter(|duration| !duration.is_zero());
            reader.read_variable(
                name,
                Some(default),
                "a positive number of seconds",
                parse_positive_seconds,
            )
        });
        let api_base = reader.read_variable(
            API_BASE_VARIABLE,
            Some("https://discord.com/api/v10"),
            "an https address, or an http one on loopback",
            |text| http::parse_service_url(API_BASE_VARIABLE, text).ok(),
        );

        let VariableReader { missing, mut errors, .. } = reader;
        if !missing.is_empty() {
            errors.insert(0, format!("{} must be set", missing.join(", ")));
        }
        if let Some((poll_interval, idle_timeout)) = poll_interval
            .zip(idle_timeout)
            .filter(|(poll_interval, idle_timeout)| poll_interval > idle_timeout)
        {
            errors.push(format!("{POLL_INTERVAL_VARIABLE} ({poll_interval:?}) must not exceed {IDLE_TIMEOUT_VARIABLE} ({idle_timeout:?})"));
        }
        if let Some((idle_timeout, overall_timeout)) =
            idle_timeout.zip(overall_timeout).filter(|(idle, total)| idle >= total)
        {
            errors.push(format!("{IDLE_TIMEOUT_VARIABLE} ({idle_timeout:?}) must be below {OVERALL_TIMEOUT_VARIABLE} ({overall_timeout:?})"));
        }
        let build_config = || {
            Some(WikiConfig {
                token: token?,
                guild_id: guild_id?,
                channel_id: channel_id?,
                oracle_id: oracle_id?,
                poll_interval: poll_interval?,
                idle_timeout: idle_timeout?,
                overall_timeout: overall_timeout?,
                api_base: api_base?,
            })
        };
        match build_config() {
            Some(config) if errors.is_empty() => Ok(config),
            _ => bail!("{}; see docs/wiki.md", errors.join("; ")),
        }
    }
}

struct VariableReader<'a> {
    get_variable: &'a dyn Fn(&str) -> Option<String>,
    missing: Vec<&'static str>,
    errors: Vec<String>,
}

impl VariableReader<'_> {
    fn read_variable<T>(
        &mut self,
        name: &'static str,
        default: Option<&str>,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        // A client passes `${NAME}` unexpanded if the variable is unset in its environment.
        let raw_value = (self.get_variable)(name).filter(|text| !text.starts_with("${"));
        let Some(text) = raw_value.as_deref().or(default) else {
            self.missing.push(name);
            return None;
        };
        let value = parse(text);
        if value.is_none() {
            self.errors.push(format!("{name} must be {expected}"));
        }
        value
    }
}

fn parse_token(text: &str) -> Option<String> {
    let token = text.trim_prefix("Bot ");
    token.bytes().all(|byte| byte.is_ascii_graphic()).then(|| token.to_owned())
}
