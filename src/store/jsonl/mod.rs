//! JSON Lines import and export, for interchange and backups.

mod batch;
mod diff;
pub(super) mod export;
mod import;
mod lines;
mod parse;
mod records;
mod spill;
mod sync_state;
mod user_files;

pub use super::recovery::salvage::salvage_jsonl;
pub use diff::BackupDiff;
pub use export::{ExportReport, export_jsonl};
pub use import::{BadLine, ImportReport, import_jsonl};
pub use records::ExportLine;
pub use user_files::UserFile;
