//! The alerts of `sync watch`: prints the new threads of the saved searches, and notifies the
//! desktop.

use std::fmt;
use std::io::{self, Write};

use anyhow::Result;
use crossbeam_channel::Sender;
use notify_rust::Notification;
use serde_json::json;

use super::{MAX_CHECKED_HITS, format_heading, write_search};
use crate::service::{
    SavedSearchesArguments, SavedSearchesResult, Service, UnreadSearch, format_single_line,
};
use crate::text::{sanitize_json, sanitize_text};
use crate::util::cancellation::CancellationToken;

const MAX_NOTIFIED_TITLES: usize = 4;
const MAX_TITLE_CHARS: usize = 60;
const MAX_QUEUED_NOTIFICATIONS: usize = 256;

pub(crate) struct Alerter {
    is_json: bool,
    notifications: Option<Sender<Notification>>,
}

impl Alerter {
    /// Notifications go out on their own thread, so that a stalled desktop cannot stall the sync.
    pub(crate) fn new(is_json: bool, should_notify: bool) -> Alerter {
        let notifications = should_notify.then(|| {
            let (sender, receiver) =
                crossbeam_channel::bounded::<Notification>(MAX_QUEUED_NOTIFICATIONS);
            std::thread::spawn(move || {
                for error in receiver.iter().filter_map(|notification| notification.show().err()) {
                    tracing::info!("no desktop notification was shown: {error}");
                }
            });
            sender
        });
        Alerter { is_json, notifications }
    }

    /// Reports a failure on stderr. The threads then stay unread for the next round.
    pub(crate) fn check_saved_searches(&self, service: &Service, cancel: &CancellationToken) {
        let arguments = SavedSearchesArguments { name: None, limit: MAX_CHECKED_HITS };
        let result = service.check_saved_searches(&arguments, cancel, |it| self.deliver_hits(it));
        if let (Err(error), Ok(())) = (result, cancel.check_cancelled()) {
            let error = format!("{error:#}");
            let message = sanitize_text(&error);
            let _ = writeln!(io::stderr(), "The saved searches were not checked: {message}.");
        }
    }

    fn deliver_hits(&self, result: &mut SavedSearchesResult) -> Result<()> {
        result.searches.retain(|search| !search.hits.is_empty());
        if result.searches.is_empty() {
            return Ok(());
        }
        let mut stdout = anstream::stdout().lock();
        if self.is_json {
            let mut line = json!(result);
            line["job"] = "saved".into();
            writeln!(stdout, "{}", sanitize_json(line.to_string()))?;
        } else {
            for search in &result.searches {
                write!(stdout, "{}", fmt::from_fn(|f| write_search(f, search)))?;
            }
        }
        stdout.flush()?;
        if let Some(sender) = &self.notifications {
            result
                .searches
                .iter()
                .for_each(|search| _ = sender.try_send(build_notification(search)));
        }
        Ok(())
    }
}

fn build_notification(search: &UnreadSearch) -> Notification {
    let hits = search.hits.iter().take(MAX_NOTIFIED_TITLES);
    let titles: Vec<_> =
        hits.map(|hit| format_single_line(&hit.thread.title, MAX_TITLE_CHARS)).collect();
    let mut body = titles.join("\n");
    // A freedesktop server reads the body as markup. The other systems take plain text.
    if cfg!(all(unix, not(target_os = "macos"))) {
        body = html_escape::encode_text(&body).into_owned();
    }
    Notification::new().appname("byr-mcp").summary(&format_heading(search)).body(&body).finalize()
}
