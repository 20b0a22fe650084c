//! Logging to stderr; a server's stdout is reserved for the protocol.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use super::env::get_env_var;

/// Below `info`, these crates log raw traffic, which contains passwords, cookies and pages.
const SENSITIVE_LOG_TARGETS: [&str; 9] = [
    "ureq",
    "rustls",
    "zbus",
    "secret_service",
    "keyring",
    "html5ever",
    "selectors",
    "rmcp",
    "tungstenite",
];

/// Reads `BYR_LOG` (a level, or `target=level` pairs), or else `MCP_LOG_LEVEL` (Python's levels).
fn read_log_filter() -> Option<String> {
    get_env_var("BYR_LOG").or_else(|| {
        let level = get_env_var("MCP_LOG_LEVEL")?.to_lowercase();
        Some(format!("byr_mcp={}", level.replace("warning", "warn").replace("critical", "error")))
    })
}

pub(crate) fn init_logging() {
    let default_filter = || Targets::new().with_target("byr_mcp", LevelFilter::WARN);
    let configured_filter = read_log_filter().map(|filter| filter.parse::<Targets>());
    let sensitive_log_filter = filter_fn(|event| {
        *event.level() <= tracing::Level::INFO
            || !SENSITIVE_LOG_TARGETS.iter().any(|name| event.target().starts_with(name))
    });
    let is_malformed = matches!(configured_filter, Some(Err(_)));
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .with(configured_filter.and_then(Result::ok).unwrap_or_else(default_filter))
        .with(sensitive_log_filter)
        .init();
    if is_malformed {
        tracing::warn!("the log filter was not understood; try `debug` or `byr_mcp=trace`");
    }
}
