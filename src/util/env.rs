//! Environment variables.

/// Returns the trimmed environment variable `name`. An empty value, common in MCP client
/// configurations, counts as unset.
pub fn get_env_var(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
