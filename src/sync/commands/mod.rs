//! One module for each `sync` subcommand.

pub(crate) mod full;
pub(crate) mod history;
pub(crate) mod query;
pub(crate) mod recent;
pub(crate) mod watch;
