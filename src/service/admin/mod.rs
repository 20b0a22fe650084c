//! Use cases that inspect or maintain the data directory.

pub mod auth;
pub(crate) mod doctor;
pub mod export;
pub mod forget;
pub(crate) mod history;
pub mod import;
mod maintenance;
pub(crate) mod status;
pub mod sync;
