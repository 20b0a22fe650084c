//! Writes the hits or the open thread to a Markdown file.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::menu::{MenuItem, MenuKind, MenuSelection};
use super::state::{AppState, ViewMode};
use super::text_layout::format_error;
use crate::config::expand_home;
use crate::report::{HitReport, ToMarkdown};
use crate::util::fs;

const MAX_STEM_CHARS: usize = 30;

/// A document that waits for its path.
pub(crate) struct PendingExport {
    markdown: String,
    default_path: PathBuf,
    /// The view to return to.
    pub is_thread: bool,
}

impl AppState {
    pub(crate) fn start_export(&mut self) {
        let is_thread = matches!(self.mode, ViewMode::Thread);
        let (subject, markdown) = match (&self.hits, &self.pane) {
            (_, Some(pane)) if is_thread => {
                let title = &pane.content.thread.title;
                (title.clone(), pane.content.to_markdown(title))
            }
            (Some(list), _) if !list.rows.is_empty() => {
                let hits: Vec<_> = list.rows.iter().map(|row| row.hit.clone()).collect();
                let report =
                    HitReport { hits: &hits, notes: &list.notes, coverage: &list.coverage };
                let request = self.build_search_request(0, 1);
                let title = format!("BYR forum search: {}", request.describe());
                (request.query, report.to_markdown(&title))
            }
            _ => return self.message = Some("There is no hit to write.".to_owned()),
        };
        let default_path = find_unused_path(&subject);
        self.show_menu(MenuKind::Export(PendingExport { markdown, default_path, is_thread }));
    }

    /// Keeps the menu open after a failure, so that another path can be typed.
    pub(crate) fn finish_export(&mut self, path: &Path) {
        let ViewMode::Menu(menu) = &self.mode else { return };
        let MenuKind::Export(export) = &menu.kind else { return };
        match write_new_file(path, &export.markdown) {
            Ok(()) => {
                let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
                self.message = Some(format!("Wrote {}", path.display()));
                self.close_menu();
            }
            Err(error) => self.message = Some(format_error(&error)),
        }
    }
}

/// Derives a file name from the letters and digits of `subject`, which may be forum text.
fn find_unused_path(subject: &str) -> PathBuf {
    let words = subject.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let stem = Vec::from_iter(["byr"].into_iter().chain(words)).join("-");
    let stem: String = stem.chars().take(MAX_STEM_CHARS).collect();
    let (mut path, mut suffix) = (PathBuf::from(format!("{stem}.md")), 1);
    while path.exists() {
        suffix += 1;
        path = format!("{stem}-{suffix}.md").into();
    }
    path
}

fn write_new_file(path: &Path, text: &str) -> Result<()> {
    let file = fs::build_open_options().write(true).create_new(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => anyhow!("the file already exists; type another name"),
        _ => anyhow!("the file {} cannot be written: {error}", path.display()),
    })
}

pub(crate) fn build_path_items(export: &PendingExport, input: &str) -> Vec<MenuItem> {
    let path = if input.is_empty() { export.default_path.clone() } else { expand_home(input) };
    let subject = if export.is_thread { "this thread" } else { "the listed hits" };
    let label = format!("Write {subject} to {}", path.display());
    vec![MenuItem { label, detail: String::new(), value: MenuSelection::ExportPath(path) }]
}
