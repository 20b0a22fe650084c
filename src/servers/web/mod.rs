//! The web server: web search, HTTP requests, content extraction and screenshots.
//!
//! `tools` declares the MCP tools. `search`, `page` and `browser` implement them, and access the
//! network only through `net`.

mod browser;
mod cache;
mod config;
mod error;
mod html;
mod net;
mod page;
mod parallel;
mod rate_limiter;
mod search;
mod tools;

/// Exported for benchmarks.
pub use net::decode;
pub use page::extract_page;

pub fn run_server() -> anyhow::Result<()> {
    let config = config::WebConfig::from_environment()?;
    let policy = config.invalid_input_policy;
    tools::build_server(config).with_invalid_input_policy(policy).serve_stdio()
}
