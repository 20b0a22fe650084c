//! Tombstones as last-writer-wins registers, so that backups merge alike in any order.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::{BoardName, Coverage, ParseError, ThreadRef, Timestamp, impl_string_serde};

/// What a tombstone covers: a thread or, with no `thread_id`, a board.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TombstoneScope {
    pub board: BoardName,
    pub thread_id: Option<u64>,
}

/// The result of the latest `forget` or `forget --undo` of a scope. The greater state wins a merge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TombstoneState {
    /// Absent for a tombstone of format 1.
    pub changed_at: Option<Timestamp>,
    pub is_forgotten: bool,
}

pub type TombstoneStates = BTreeMap<TombstoneScope, TombstoneState>;

impl TombstoneScope {
    pub fn to_thread_ref(&self) -> Option<ThreadRef> {
        Some(ThreadRef { board: self.board.clone(), id: self.thread_id? })
    }
}

impl From<&ThreadRef> for TombstoneScope {
    fn from(thread: &ThreadRef) -> TombstoneScope {
        TombstoneScope { board: thread.board.clone(), thread_id: Some(thread.id) }
    }
}

impl From<&BoardName> for TombstoneScope {
    fn from(board: &BoardName) -> TombstoneScope {
        TombstoneScope { board: board.clone(), thread_id: None }
    }
}

impl fmt::Display for TombstoneScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_thread_ref() {
            Some(thread) => thread.fmt(f),
            None => self.board.fmt(f),
        }
    }
}

impl FromStr for TombstoneScope {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<TombstoneScope, ParseError> {
        let (board, id) =
            text.split_once('/').map_or((text, None), |(board, id)| (board, Some(id)));
        let thread_id = id.map(str::parse::<u64>).transpose();
        let thread_id = thread_id.map_err(|error| ParseError(format!("thread id: {error}")))?;
        Ok(TombstoneScope { board: board.parse()?, thread_id })
    }
}

impl_string_serde!(TombstoneScope);

impl Coverage {
    pub fn get_tombstone_state(&self, scope: &TombstoneScope) -> TombstoneState {
        let is_forgotten = match scope.to_thread_ref() {
            Some(thread) => self.forgotten_threads.contains(&thread),
            None => self.forgotten_boards.contains(&scope.board),
        };
        TombstoneState { changed_at: self.tombstone_times.get(scope).copied(), is_forgotten }
    }

    /// Records a `forget` or its undo at the current time, which wins even if the clock is behind.
    pub fn set_tombstone(&mut self, scope: &TombstoneScope, is_forgotten: bool) {
        let previous = self.tombstone_times.get(scope);
        let earliest = previous.map(|time| Timestamp::from_millis(time.millis() + 1));
        let changed_at = earliest.max(Some(Timestamp::now()));
        self.merge_tombstone(scope, TombstoneState { changed_at, is_forgotten });
    }

    /// Adopts `state` if it is the greater one. Returns whether that added or removed a tombstone.
    /// The next commit purges the threads under a new tombstone.
    pub fn merge_tombstone(&mut self, scope: &TombstoneScope, state: TombstoneState) -> bool {
        let previous = self.get_tombstone_state(scope);
        if state <= previous {
            return false;
        }
        self.tombstone_times.extend(state.changed_at.map(|time| (scope.clone(), time)));
        if state.is_forgotten == previous.is_forgotten {
            return false;
        }
        let board = scope.board.clone();
        match (scope.to_thread_ref(), state.is_forgotten) {
            (Some(thread), true) => {
                self.boards.entry(board).and_modify(|it| _ = it.unforgotten.remove(&thread.id));
                self.forgotten_threads.insert(thread)
            }
            (Some(thread), false) => {
                self.boards.entry(board).or_default().unforgotten.insert(thread.id);
                self.forgotten_threads.remove(&thread)
            }
            (None, true) => {
                // The entry stays, so that `forget --undo` can resolve the board's name.
                self.boards.entry(board.clone()).or_default().clear_sync_state();
                self.forgotten_boards.insert(board)
            }
            (None, false) => self.forgotten_boards.remove(&board),
        }
    }

    /// Returns a `Coverage` with only the tombstones and their times.
    pub fn into_tombstones(self) -> Coverage {
        let Coverage { forgotten_threads, forgotten_boards, tombstone_times, .. } = self;
        Coverage { forgotten_threads, forgotten_boards, tombstone_times, ..Coverage::default() }
    }
}
