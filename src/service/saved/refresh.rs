//! Refreshes the boards that saved searches cover.

use anyhow::Result;

use crate::service::admin::sync::SyncSession;
use crate::service::format_count;

impl SyncSession<'_> {
    /// Runs a round of `sync recent` on the boards of the search `name`, or of all saved searches.
    /// A failure becomes a note, because what is stored can still be checked.
    pub fn refresh_saved_searches(self, name: Option<&str>) -> Result<Vec<String>> {
        let boards = self.service.list_saved_search_boards(name)?;
        if boards.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Vec::new());
        }
        let result = self.create_syncer(&boards.unwrap_or_default()).sync_recent();
        self.cancel.check_cancelled()?;
        let (skipped, error) = match result {
            Ok(report) => (report.skipped, report.stop_error),
            Err(error) => (Vec::new(), Some(error)),
        };
        let skipped_note = skipped.first().map(|first| {
            let count = format_count(skipped.len() as u64, "item");
            format!("The refresh skipped {count}, such as {first}.")
        });
        let error_note = error.map(|error| {
            format!("The boards were not refreshed, so only stored posts were checked: {error:#}.")
        });
        Ok(error_note.into_iter().chain(skipped_note).collect())
    }
}
