//! `byr-search` tests: the TUI on ratatui's test backend, and the binary in pipes and in tmux.

mod binary;
mod forum_search;
mod harness;
mod saved;
mod search;
mod thread_pane;
#[cfg(unix)]
mod tmux;
