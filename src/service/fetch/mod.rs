//! Use cases that read from the forum and fall back to the stored copy.

pub(crate) mod board;
pub(crate) mod context;
pub(crate) mod top10;
