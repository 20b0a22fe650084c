//! Local, read-only search over the BYR forum.
//!
//! See `docs/architecture.md` for an overview. This crate serves the package's binaries, tests and
//! benches, and is not a stable API.

pub mod cli;
pub mod config;
pub mod forum;
pub mod index;
pub mod mcp;
pub mod model;
pub mod report;
pub mod search;
pub mod servers;
pub mod service;
mod setup;
pub mod store;
pub mod sync;
pub mod text;
pub mod tui;
pub mod util;
