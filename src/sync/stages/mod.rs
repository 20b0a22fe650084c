//! The steps that sync commands are composed of.

pub(crate) mod discover_boards;
pub(crate) mod feeds;
pub(crate) mod fetch_threads;
pub(crate) mod list_cursor;
pub(crate) mod listing;
