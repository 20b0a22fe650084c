//! The integration tests, as one binary so that the crate is linked once.

mod archive;
mod forum;
#[cfg(unix)]
mod reliability;
mod search;
mod server;
mod service;
mod setup;
mod stdio;
mod store;
mod support;
mod sync;
mod tui;
#[cfg(feature = "web")]
mod web;
#[cfg(feature = "wiki")]
mod wiki;
