//! Optional standalone MCP servers, with no access to the forum session or the index.

#[cfg(feature = "web")]
pub mod web;
#[cfg(feature = "wiki")]
pub mod wiki;

pub fn build_missing_feature_error(feature: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "this build has no {feature} server; use a release binary, or run \
         `cargo install --locked --path . --features {feature}` in a clone"
    )
}
