//! Computes a server's entry from the options, the environment and the existing entry.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::config::FieldMap;
use super::environment::{expand_variables, format_variable_reference, has_credentials};
use super::server::{VariableKind, WIKI_TIMEOUT_VARIABLE};
use super::{McpClient, ServerKind, SetupRequest};
use crate::config::{self, Settings, get_env_var};

const DATABASE_VARIABLE: &str = "BYR_DATABASE";
const DELAY_VARIABLE: &str = "BYR_DELAY";

/// The fields that `setup` manages. Other fields of the existing entry are preserved.
#[derive(Default)]
pub(crate) struct ServerEntry {
    /// `None`, like `args`, if the existing entry starts the server through a wrapper program.
    pub command: Option<String>,
    pub args: Option<Vec<String>>,
    pub env: BTreeMap<&'static str, String>,
    /// The forum server's data directory. None if it depends on the client's working directory.
    pub data_directory: Option<PathBuf>,
    /// Codex only: the names of the variables to forward, and the tool call timeout.
    env_vars: Vec<Value>,
    tool_timeout_sec: Option<u64>,
}

impl ServerEntry {
    pub(crate) fn new(
        request: &SetupRequest,
        existing: Option<&FieldMap>,
        notes: &mut Vec<String>,
    ) -> Result<ServerEntry> {
        let &SetupRequest { client, server, .. } = request;
        let existing = Value::from(existing.cloned().unwrap_or_default());
        let name = server.get_entry_name();
        ensure!(
            existing["url"].is_null() && existing["httpUrl"].is_null(),
            "{client} already has a remote server named {name}; rename or remove it first"
        );
        if existing["enabled"] == false || existing["disabled"] == true {
            notes.push(format!("{name} is switched off in {client}, and was left so."));
        }

        let mut entry = ServerEntry::default();
        entry.set_command(server, &existing, notes)?;
        if server == ServerKind::Forum {
            entry.set_forum_settings(request, &existing)?;
        }
        let mut missing_variables = Vec::new();
        for (name, kind) in server.list_variables() {
            let value = get_env_var(name);
            let existing_value = existing["env"][name].as_str().filter(|text| !text.is_empty());
            if matches!(kind, VariableKind::DiscordId | VariableKind::Token)
                && value.is_none()
                && existing_value.is_none()
            {
                missing_variables.push(name);
            }
            notes.extend(entry.forward_variable(client, name, kind, value, existing_value)?);
        }
        if !missing_variables.is_empty() {
            let missing_variables = missing_variables.join(", ");
            notes.push(format!(
                "Not set: {missing_variables}. Export what is missing, and run this again."
            ));
        }
        if client == McpClient::Codex {
            entry.apply_codex_settings(server, &existing);
        }
        Ok(entry)
    }

    pub(crate) fn to_fields(&self) -> FieldMap {
        let fields = [
            ("command", json!(self.command)),
            ("args", json!(self.args)),
            ("env_vars", json!(Some(&self.env_vars).filter(|names| !names.is_empty()))),
            ("tool_timeout_sec", json!(self.tool_timeout_sec)),
            ("env", json!(Some(&self.env).filter(|env| !env.is_empty()))),
        ];
        let present_fields = fields.into_iter().filter(|(_, value)| !value.is_null());
        present_fields.map(|(key, value)| (key.to_owned(), value)).collect()
    }

    fn set_command(
        &mut self,
        server: ServerKind,
        existing: &Value,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let program = find_executable_path()?;
        // An argument may be an unquoted number.
        let word = |word: &Value| word.as_str().map_or_else(|| word.to_string(), str::to_owned);
        let old_args: Vec<_> =
            existing["args"].as_array().into_iter().flatten().map(word).collect();
        if old_args.contains(&program) {
            return Ok(());
        }
        let old_command = existing["command"].as_str();
        let is_own_command = old_command.is_some_and(|command| {
            command == program
                || Path::new(command).file_stem().is_some_and(|stem| stem == "byr-mcp")
        });
        if let Some(other_command) = old_command.filter(|_| !is_own_command) {
            let other_command = other_command.split_whitespace().next().unwrap_or(other_command);
            notes.push(format!(
                "The entry ran `{other_command}`; its command and arguments are replaced."
            ));
        }
        let subcommand = server.get_subcommand().to_owned();
        // Options without a subcommand start the forum server.
        let starts_with_option =
            old_args.first().is_some_and(|argument| argument.starts_with("--"));
        let runs_same_server =
            old_args.contains(&subcommand) || server == ServerKind::Forum && starts_with_option;
        self.args =
            Some(if is_own_command && runs_same_server { old_args } else { vec![subcommand] });
        self.command = Some(program);
        Ok(())
    }

    /// Precedence: an option or environment variable, then the existing entry, then the default.
    fn set_forum_settings(&mut self, request: &SetupRequest, existing: &Value) -> Result<()> {
        let settings = Settings::resolve(request.database.clone(), request.delay.clone())?;
        let directory =
            settings.database.to_str().context("the data directory's path is not UTF-8")?;
        let directory = validate_literal(request.client, directory)?;
        ensure!(
            !settings.database.is_file(),
            "{directory} is a file, not a directory; pass a directory with --database DIR"
        );
        // A regular file is the database of the Python tool, whose entry had the same name.
        let is_usable = |path: &str| {
            Settings::resolve(Some(path.to_owned()), request.delay.clone())
                .is_ok_and(|existing| !existing.database.is_file())
        };
        let is_explicit = request.database.is_some() || get_env_var(DATABASE_VARIABLE).is_some();
        let option = self.args.as_deref().and_then(|args| find_option(args, "--database"));
        let keeps_option = option.as_ref().is_some_and(|(_, path)| !is_explicit && is_usable(path));
        let option_value = option.filter(|_| keeps_option).map(|(_, path)| path.to_owned());
        if !keeps_option {
            self.remove_option("--database");
            let existing_path = existing["env"][DATABASE_VARIABLE]
                .as_str()
                .filter(|path| !is_explicit && is_usable(path));
            self.env.insert(DATABASE_VARIABLE, existing_path.map_or(directory, str::to_owned));
        }
        let configured_path = option_value.as_ref().or(self.env.get(DATABASE_VARIABLE));
        self.data_directory = configured_path
            .map(|path| config::expand_home(&expand_variables(request.client, path)))
            .filter(|path| path.is_absolute());
        if let Some(delay) = request.delay.clone().or_else(|| get_env_var(DELAY_VARIABLE)) {
            self.remove_option("--delay");
            self.env.insert(DELAY_VARIABLE, delay);
        }
        Ok(())
    }

    /// Removes option `name` from `args`, where it would override the environment variable.
    fn remove_option(&mut self, name: &str) {
        if let Some(args) = &mut self.args
            && let Some((range, _)) = find_option(args, name)
        {
            args.drain(range);
        }
    }

    /// Forwards the variable `name` to the server. Returns a note if it cannot, or if it expires.
    fn forward_variable(
        &mut self,
        client: McpClient,
        name: &'static str,
        kind: VariableKind,
        value: Option<String>,
        existing_value: Option<&str>,
    ) -> Result<Option<String>> {
        let reference = format_variable_reference(client, name);
        let is_secret = match kind {
            VariableKind::Secret | VariableKind::Token => true,
            // Paths and user agents have an `@` too.
            _ if name.ends_with("_PATH") || name.ends_with("_AGENT") => false,
            VariableKind::Keyring => false,
            _ => value.as_deref().is_some_and(has_credentials),
        };
        // A per-login D-Bus address has a `guid`; systemd's persistent one does not.
        let is_session_scoped = kind == VariableKind::Keyring
            && value.as_ref().is_some_and(|bus| bus.contains("guid="));
        let is_passed_by_name = is_secret || is_session_scoped || kind == VariableKind::Proxy;

        if client == McpClient::Codex && (is_passed_by_name || kind == VariableKind::Keyring) {
            self.env_vars.push(name.into());
            return Ok(None);
        }
        let is_user_defined = existing_value.is_some() && existing_value != reference.as_deref();
        if is_user_defined && (is_secret || kind == VariableKind::Proxy) {
            return Ok(None);
        }
        if value.is_none() && kind != VariableKind::Token {
            return Ok(None);
        }
        if let Some(reference) = reference.filter(|_| is_passed_by_name) {
            self.env.insert(name, reference);
            return Ok(None);
        }
        let Some(value) = value.filter(|_| !is_secret) else {
            return Ok(Some(format!(
                "{name} is a secret, so it is not written, and {client} cannot take it from your \
                 shell. If the server needs it, add it to the entry's \"env\" yourself."
            )));
        };
        // The error omits the value, which may be the token set in the wrong variable.
        ensure!(
            kind != VariableKind::DiscordId || value.parse::<u64>().is_ok(),
            "{name} must be a Discord id, which is digits only; copy it in Developer Mode"
        );
        self.env.insert(name, validate_literal(client, &value)?);
        Ok(is_session_scoped.then(|| {
            format!("{name} lasts until you log out of this computer; run this again after that.")
        }))
    }

    fn apply_codex_settings(&mut self, server: ServerKind, existing: &Value) {
        let mut names = existing["env_vars"].as_array().cloned().unwrap_or_default();
        self.env_vars.retain(|name| {
            !names.iter().any(|existing| existing == name || existing["name"] == *name)
        });
        names.append(&mut self.env_vars);
        self.env_vars = names;

        // Codex's default tool timeout may be 60 seconds, which is less than the wiki's.
        if server == ServerKind::Wiki {
            let timeout =
                get_env_var(WIKI_TIMEOUT_VARIABLE).and_then(|text| config::parse_seconds(&text));
            let required_seconds = timeout.map_or(180, |timeout| timeout.as_secs()) + 30;
            let is_sufficient = existing["tool_timeout_sec"]
                .as_f64()
                .is_some_and(|configured| configured >= required_seconds as f64);
            self.tool_timeout_sec = (!is_sufficient).then_some(required_seconds);
        }
    }
}

/// Returns the index range of `--name value` or `--name=value` in `args`, and the value.
fn find_option<'a>(args: &'a [String], name: &str) -> Option<(std::ops::Range<usize>, &'a str)> {
    args.iter().enumerate().find_map(|(index, argument)| match argument.strip_prefix(name)? {
        "" => Some((index..index + 2, args.get(index + 1)?.as_str())),
        suffix => Some((index..index + 1, suffix.strip_prefix('=')?)),
    })
}

/// Fails if `client` would expand a variable in `value`; no client can escape `$`.
fn validate_literal(client: McpClient, value: &str) -> Result<String> {
    ensure!(
        expand_variables(client, value) == value,
        "{client} would expand part of {value:?} as a variable; use a name without `$`"
    );
    Ok(value.to_owned())
}

/// Returns this executable's path, preferring a symlink on PATH, which an upgrade retargets.
fn find_executable_path() -> Result<String> {
    let current_executable = env::current_exe().context("cannot find this program's own path")?;
    let canonical_path = current_executable.canonicalize().ok();
    let mut path_candidates = which::which_all("byr-mcp").into_iter().flatten();
    let link = path_candidates
        .find(|path| path.is_absolute() && path.canonicalize().ok() == canonical_path);
    let path = link.unwrap_or(current_executable).into_os_string().into_string();
    path.ok()
        .context("the executable's path is not UTF-8; move it to a directory with a UTF-8 path")
}
