//! The session's entry in the system keyring.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use keyring_core::Error::{Ambiguous, NoEntry};
use keyring_core::{CredentialStore, Entry};

use crate::config::Settings;
use crate::forum::http::transport::run_with_timeout;
use crate::forum::{Error, Result};
use crate::util::cancellation::CancellationToken;

const SERVICE_NAME: &str = "byr-mcp";
/// Long enough to answer a prompt to unlock the keyring.
const KEYRING_TIMEOUT: Duration = Duration::from_secs(30);
const TIMEOUT_REASON: &str = "it did not answer, and may be locked";

pub(crate) fn read_session(
    settings: &Settings,
    cancel: &CancellationToken,
) -> Result<Option<String>> {
    PendingKeyringRead::start(settings).wait_for_result(cancel)
}

pub(crate) fn write_session(
    settings: &Settings,
    cancel: &CancellationToken,
    cookie: String,
) -> Result<()> {
    with_entry(settings, cancel, move |entry| match entry.set_password(&cookie) {
        Err(Ambiguous(_)) => delete_credentials(&entry).and_then(|()| entry.set_password(&cookie)),
        other => other,
    })
}

pub(crate) fn delete_session(settings: &Settings, cancel: &CancellationToken) -> Result<()> {
    with_entry(settings, cancel, |entry| delete_credentials(&entry))
}

/// A background keyring read that outlives its caller's wait, so callers share one unlock prompt.
#[derive(Clone)]
pub(crate) struct PendingKeyringRead {
    pub started_at: Instant,
    result: Arc<OnceLock<Result<Option<String>>>>,
}

impl PendingKeyringRead {
    pub(crate) fn start(settings: &Settings) -> PendingKeyringRead {
        let pending_read =
            PendingKeyringRead { started_at: Instant::now(), result: Arc::default() };
        let (name, result) = (build_entry_name(settings), pending_read.result.clone());
        std::thread::spawn(move || {
            result
                .set(open_entry(&name).and_then(read_password).map_err(convert_keyring_error))
                .is_ok()
        });
        pending_read
    }

    pub(crate) fn result(&self) -> Option<&Result<Option<String>>> {
        self.result.get()
    }

    pub(crate) fn wait_for_result(&self, cancel: &CancellationToken) -> Result<Option<String>> {
        loop {
            match self.result() {
                Some(result) => return result.clone(),
                None if self.started_at.elapsed() > KEYRING_TIMEOUT => {
                    return Err(build_keyring_error(TIMEOUT_REASON));
                }
                None => cancel.sleep(Duration::from_millis(1))?,
            }
        }
    }
}

/// Writes and deletes a test entry, because a searchable keyring may still be locked.
pub(crate) fn check_writable(settings: &Settings, cancel: &CancellationToken) -> Result<()> {
    let test_settings =
        Settings { database: settings.database.join("(check)"), ..settings.clone() };
    write_session(&test_settings, cancel, "check".into())?;
    delete_session(&test_settings, cancel)
}

/// Reads the first match: concurrent logins or a second collection can create duplicate entries.
fn read_password(entry: Entry) -> keyring_core::Result<Option<String>> {
    match entry.get_password() {
        Err(NoEntry) => Ok(None),
        Err(Ambiguous(entries)) => entries.first().map(Entry::get_password).transpose(),
        other => other.map(Some),
    }
}

fn delete_credentials(entry: &Entry) -> keyring_core::Result<()> {
    match entry.delete_credential() {
        Err(NoEntry) => Ok(()),
        Err(Ambiguous(entries)) => entries.iter().try_for_each(Entry::delete_credential),
        other => other,
    }
}

fn with_entry(
    settings: &Settings,
    cancel: &CancellationToken,
    operation: impl FnOnce(Entry) -> keyring_core::Result<()> + Send + 'static,
) -> Result<()> {
    let name = build_entry_name(settings);
    let result = run_with_timeout(cancel, KEYRING_TIMEOUT, move || operation(open_entry(&name)?))?;
    result.ok_or_else(|| build_keyring_error(TIMEOUT_REASON))?.map_err(convert_keyring_error)
}

/// Connects anew each time, so that a keyring which starts after the server is still found.
fn open_entry(name: &str) -> keyring_core::Result<Entry> {
    // Windows would otherwise copy the session to every machine of a roaming profile.
    let modifiers = cfg!(windows).then(|| HashMap::from([("persistence", "Local")]));
    open_credential_store()?.build(SERVICE_NAME, name, modifiers.as_ref())
}

fn convert_keyring_error(error: keyring_core::Error) -> Error {
    match error {
        keyring_core::Error::TooLong(..) => build_keyring_error("the session is too long"),
        other => build_keyring_error(&other.to_string()),
    }
}

/// Builds a name from the origin and the canonical data directory path, which need not exist.
fn build_entry_name(settings: &Settings) -> String {
    let data_directory = &settings.database;
    let canonical_path = data_directory.ancestors().find_map(|existing| {
        let rest = data_directory.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.components().chain(rest.components()).collect())
    });
    let canonical_path: std::path::PathBuf =
        canonical_path.unwrap_or_else(|| data_directory.clone());
    format!("{} {}", settings.base_url.origin().ascii_serialization(), canonical_path.display())
}

fn build_keyring_error(reason: &str) -> Error {
    let needs_bus = cfg!(all(unix, not(target_os = "macos")))
        && std::env::var_os("DBUS_SESSION_BUS_ADDRESS").is_none();
    let hint = if needs_bus {
        "pass DBUS_SESSION_BUS_ADDRESS on to this program"
    } else {
        "start or unlock it, or create a default one"
    };
    Error::Keyring(format!(
        "the system keyring cannot be used ({reason}); {hint}, or set BYR_SESSION_COOKIE to the Cookie header of a browser that is logged in"
    ))
}

fn open_credential_store() -> keyring_core::Result<Arc<CredentialStore>> {
    Ok(cfg_select! {
        target_os = "macos" => apple_native_keyring_store::keychain::Store::new(),
        windows => windows_native_keyring_store::Store::new(),
        _ => zbus_secret_service_keyring_store::Store::new(),
    }?)
}
