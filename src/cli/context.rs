//! Context of every command: settings, cancellation and report output.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::Result;
use parking_lot::Mutex;
use serde::Serialize;

use super::arguments::NormalizedArguments;
use super::progress::ProgressReporter;
use crate::config::Settings;
use crate::service::Service;
use crate::text::sanitize_json;
use crate::util::cancellation::CancellationToken;

pub struct CommandContext {
    /// Raw option values: `Settings` does not distinguish an explicit value from a default.
    pub(super) database: Option<String>,
    pub(super) delay: Option<String>,
    pub json: bool,
}

impl CommandContext {
    pub fn new(arguments: &NormalizedArguments) -> CommandContext {
        let NormalizedArguments { database, delay, json, .. } = arguments;
        CommandContext { database: database.clone(), delay: delay.clone(), json: *json }
    }

    pub fn resolve_settings(&self) -> Result<Settings> {
        Settings::resolve(self.database.clone(), self.delay.clone())
    }

    pub fn open_service(&self) -> Result<Service> {
        let mut service = Service::new(self.resolve_settings()?);
        let progress = Mutex::new(ProgressReporter::default());
        service.set_rebuild_callback(move |rebuilt_docs, total_docs| {
            let mut progress = progress.lock();
            if rebuilt_docs < total_docs {
                progress.update_progress(
                    "Rebuilding the index",
                    rebuilt_docs,
                    Some(total_docs),
                    "records",
                );
            } else {
                progress.clear_line();
            }
        });
        Ok(service)
    }

    /// Returns a token that SIGINT and SIGTERM cancel instead of exiting. Call at most once.
    pub fn install_signal_handler(&self) -> Result<CancellationToken> {
        let cancel = CancellationToken::default();
        let handler_token = cancel.clone();
        ctrlc::set_handler(move || handler_token.cancel())?;
        Ok(cancel)
    }

    /// Whether a person reads the output, rather than a program.
    pub fn is_terminal_output(&self) -> bool {
        !self.json && std::io::stdout().is_terminal()
    }

    /// Prints `value` under `--json`, and otherwise `text`, without its colours where they are
    /// disabled. Forum text in `text` must have been through `text::sanitize_text`.
    pub fn print_report(&self, value: &impl Serialize, text: impl Display) -> Result<()> {
        let output = if self.json {
            sanitize_json(serde_json::to_string_pretty(value)?)
        } else {
            text.to_string()
        };
        match writeln!(anstream::stdout().lock(), "{}", output.trim_end()) {
            // Ignore a closed pipe, so that the command still returns its own exit status.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            write_result => Ok(write_result?),
        }
    }
}
