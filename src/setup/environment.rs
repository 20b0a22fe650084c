//! How each client builds a server's environment.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

use super::McpClient;

/// The only variables guaranteed by clients that do not forward their own environment.
const BASE_VARIABLES: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "USERNAME",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]
};

/// Gemini CLI drops a variable whose name contains one of these, or whose value has a password.
const SECRET_NAME_PATTERNS: &[&str] = &[
    "AUTH",
    "CERT",
    "CREDENTIAL",
    "CREDS",
    "KEY",
    "PASSWD",
    "PASSWORD",
    "PRIVATE",
    "SECRET",
    "TOKEN",
];

/// Returns the environment that the server inherits before its entry's `env` is applied.
pub(crate) fn get_inherited_environment(client: McpClient) -> BTreeMap<OsString, OsString> {
    let is_inherited = |(name, value): &(OsString, OsString)| {
        let name = name.to_string_lossy().to_uppercase();
        match client {
            McpClient::ClaudeCode => true,
            McpClient::Gemini => {
                !SECRET_NAME_PATTERNS.iter().any(|pattern| name.contains(pattern))
                    && !has_credentials(&value.to_string_lossy())
            }
            McpClient::ClaudeDesktop | McpClient::Codex | McpClient::Cursor => {
                BASE_VARIABLES.contains(&&*name)
            }
        }
    };
    env::vars_os().filter(is_inherited).collect()
}

/// Whether `value` may be a URL with `user:password@`. No URL parser is used, as a proxy URL may
/// lack a scheme and its password may be unescaped.
pub(crate) fn has_credentials(value: &str) -> bool {
    value.contains('@')
}

/// Returns the reference that `client` expands to the value of the variable `name`, if any.
pub(crate) fn format_variable_reference(client: McpClient, name: &str) -> Option<String> {
    match client {
        // Without the empty default, an unset variable would arrive as the reference itself.
        McpClient::ClaudeCode => Some(format!("${{{name}:-}}")),
        McpClient::Cursor => Some(format!("${{env:{name}}}")),
        McpClient::Gemini => Some(format!("${{{name}}}")),
        McpClient::ClaudeDesktop | McpClient::Codex => None,
    }
}

/// Expands variable references in `text` as `client` would, from this process's environment.
pub(crate) fn expand_variables(client: McpClient, text: &str) -> String {
    let mut parts = text.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match resolve_reference(client, part) {
            Some((value, rest)) => expanded.extend([&value, rest]),
            None => expanded.extend(["$", part]),
        }
    }
    expanded
}

/// Resolves the reference at the start of `text`, after a `$`. Returns its value and the suffix.
fn resolve_reference(client: McpClient, text: &str) -> Option<(String, &str)> {
    let (expression, rest) = match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None if client == McpClient::Gemini => {
            let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let (name, rest) = text.split_at(end.unwrap_or(text.len()));
            return Some((env::var(name).ok()?, rest));
        }
        None => return None,
    };
    let (name, default) = match (client, expression.split_once(":-")) {
        (McpClient::ClaudeDesktop | McpClient::Codex, _) => return None,
        (McpClient::Cursor, _) => (expression.strip_prefix("env:")?, Some("")),
        (_, Some((name, default))) => (name, Some(default)),
        (McpClient::Gemini, None) => (expression, Some("")),
        (McpClient::ClaudeCode, None) => (expression, None),
    };
    Some((env::var(name).ok().or(default.map(str::to_owned))?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_each_client_reference_syntax() {
        let path = env::var("PATH").unwrap();
        for client in [McpClient::ClaudeCode, McpClient::Cursor, McpClient::Gemini] {
            assert_eq!(
                expand_variables(client, &format_variable_reference(client, "PATH").unwrap()),
                path
            );
            assert_eq!(
                expand_variables(
                    client,
                    &format_variable_reference(client, "BYR_NEVER_SET").unwrap()
                ),
                ""
            );
        }
        assert_eq!(expand_variables(McpClient::Gemini, "<$PATH>"), format!("<{path}>"));
    }

    #[test]
    fn keeps_other_dollar_signs_literal() {
        for (client, text) in [
            (McpClient::ClaudeCode, "$PATH ${BYR_NEVER_SET} ${ $"),
            (McpClient::Gemini, "5$ $BYR_NEVER_SET ${"),
            (McpClient::Cursor, "${PATH}"),
            (McpClient::Codex, "${PATH}"),
        ] {
            assert_eq!(expand_variables(client, text), text);
        }
    }
}
