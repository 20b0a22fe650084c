//! The three servers, and the variables that each reads.

use std::str::FromStr;

use anyhow::Result;
use serde::Serialize;

use crate::servers::build_missing_feature_error;
use crate::service::admin::auth::SESSION_COOKIE_ENV_VAR;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ServerKind {
    Forum,
    Web,
    Wiki,
}

/// How an environment variable is forwarded to the server.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum VariableKind {
    /// Written by value, unless it is a URL with credentials.
    Setting,
    /// A required numeric setting.
    DiscordId,
    /// May change or contain a password, so it is forwarded by name if the client supports that.
    Proxy,
    /// Locates the keyring. Written by value, unless it is valid for one login session only.
    Keyring,
    /// Forwarded by name only; the value is never written.
    Secret,
    /// A required secret.
    Token,
}

impl ServerKind {
    /// Returns the entry's key in the client's configuration. Gemini CLI allows no underscore.
    pub(crate) fn get_entry_name(self) -> &'static str {
        match self {
            ServerKind::Forum => "byr",
            ServerKind::Web => "byr-web",
            ServerKind::Wiki => "byr-wiki",
        }
    }

    pub(super) fn get_subcommand(self) -> &'static str {
        match self {
            ServerKind::Forum => "serve",
            ServerKind::Web => "web",
            ServerKind::Wiki => "wiki",
        }
    }

    pub(super) fn ensure_feature_enabled(self) -> Result<()> {
        match self {
            ServerKind::Web if cfg!(not(feature = "web")) => {
                Err(build_missing_feature_error("web"))
            }
            ServerKind::Wiki if cfg!(not(feature = "wiki")) => {
                Err(build_missing_feature_error("wiki"))
            }
            _ => Ok(()),
        }
    }

    /// Excludes `BYR_DATABASE` and `BYR_DELAY`, which are also command-line options.
    pub(super) fn list_variables(self) -> impl Iterator<Item = (&'static str, VariableKind)> {
        let server_groups = match self {
            ServerKind::Forum => FORUM_VARIABLES,
            ServerKind::Web => WEB_VARIABLES,
            ServerKind::Wiki => WIKI_VARIABLES,
        };
        let groups = server_groups.iter().chain([&PROXY_VARIABLES]);
        groups.flat_map(|&(kind, names)| names.iter().map(move |&name| (name, kind)))
    }
}

impl FromStr for ServerKind {
    type Err = String;

    fn from_str(input: &str) -> Result<ServerKind, String> {
        super::parse_choice(
            input,
            &[("forum", ServerKind::Forum), ("web", ServerKind::Web), ("wiki", ServerKind::Wiki)],
        )
    }
}

type VariableGroup = (VariableKind, &'static [&'static str]);

pub(crate) const WIKI_TIMEOUT_VARIABLE: &str = "PYTHIA_OVERALL_TIMEOUT_SECONDS";

const FORUM_VARIABLES: &[VariableGroup] = &[
    (VariableKind::Setting, &["BYR_BASE_URL", "BYR_ARCHIVE_URL"]),
    (
        VariableKind::Keyring,
        if cfg!(any(windows, target_os = "macos")) {
            &[]
        } else {
            &["DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"]
        },
    ),
    (VariableKind::Secret, &[SESSION_COOKIE_ENV_VAR]),
];

// Listed explicitly, as the prefix `MCP_` also matches the clients' own settings and secrets.
const WEB_VARIABLES: &[VariableGroup] = &[(
    VariableKind::Setting,
    &[
        "MCP_ALLOW_HOSTS",
        "MCP_BAIDU_DOMAIN",
        "MCP_BING_DOMAIN",
        "MCP_BROWSER_PATH",
        "MCP_DEFAULT_TIMEOUT",
        "MCP_DUCKDUCKGO_DOMAIN",
        "MCP_HTTPS_PROXY",
        "MCP_HTTP_PROXY",
        "MCP_IGNORE_ROBOTS",
        "MCP_LOG_LEVEL",
        "MCP_MAX_RESPONSE_BYTES",
        "MCP_RATE_LIMIT_EXTRACT",
        "MCP_RATE_LIMIT_HTTP",
        "MCP_RATE_LIMIT_SEARCH",
        "MCP_SEARCH_ENGINE",
        "MCP_SSRF_CHECK_DISABLED",
        "MCP_STDIN_INVALID_INPUT_POLICY",
        "MCP_USER_AGENT",
    ],
)];

const WIKI_VARIABLES: &[VariableGroup] = &[
    (VariableKind::Token, &["PYTHIA_COURIER_TOKEN"]),
    (
        VariableKind::DiscordId,
        &["PYTHIA_GUILD_ID", "PYTHIA_ORACLE_CHANNEL_ID", "PYTHIA_ORACLE_BOT_ID"],
    ),
    (
        VariableKind::Setting,
        &[
            "PYTHIA_API_BASE",
            WIKI_TIMEOUT_VARIABLE,
            "PYTHIA_POLL_INTERVAL_SECONDS",
            "PYTHIA_SILENCE_TIMEOUT_SECONDS",
        ],
    ),
];

// Variable names are case-insensitive on Windows.
const PROXY_VARIABLES: VariableGroup = (
    VariableKind::Proxy,
    if cfg!(windows) {
        &["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"]
    } else {
        &[
            "ALL_PROXY",
            "HTTPS_PROXY",
            "HTTP_PROXY",
            "NO_PROXY",
            "all_proxy",
            "https_proxy",
            "http_proxy",
            "no_proxy",
        ]
    },
);
