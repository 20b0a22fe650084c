//! Detection and repair of corrupt or outdated files.

mod rebuild;
mod repair;
pub(crate) mod salvage;
pub mod verify;

pub use repair::{
    BackgroundVerifier, ProgressCallback, ReindexReport, VERIFY_DELAY, VERIFY_INTERVAL,
};
