//! The coverage and checkpoints of a backup. They assert that its threads are stored.

use std::collections::{BTreeMap, BTreeSet};

use crate::index::Snapshot;
use crate::model::{BoardName, Coverage};
use crate::store::Checkpoints;

#[derive(Default)]
pub(super) struct SyncState {
    pub coverage: Coverage,
    pub checkpoints: Checkpoints,
    /// The number of threads that the export wrote for each board, or 0 if it does not say.
    pub thread_counts: BTreeMap<BoardName, u64>,
}

impl SyncState {
    pub(crate) fn is_empty(&self) -> bool {
        self.coverage == Coverage::default() && self.checkpoints.is_empty()
    }

    /// Discards the state of each board whose threads are not all in `snapshot`, the index after
    /// the import. Returns those boards, except the forgotten ones.
    pub(crate) fn discard_partial_boards(&mut self, snapshot: &Snapshot) -> BTreeSet<BoardName> {
        let is_partial = |board: &BoardName| {
            let stored_count = snapshot.stats().boards.get(board).map_or(0, |it| it.thread_count);
            stored_count < self.thread_counts.get(board).copied().unwrap_or(0)
        };
        let forgotten_boards = &snapshot.coverage.forgotten_boards;
        let mut partial_boards = BTreeSet::new();
        for (board, coverage) in &mut self.coverage.boards {
            if forgotten_boards.contains(board) {
                coverage.clear_sync_state();
            } else if is_partial(board) {
                coverage.clear_sync_state();
                partial_boards.insert(board.clone());
            }
        }
        // A board's checkpoint has the key `kind/board`.
        self.checkpoints.retain(|key, _| {
            let board = key.split_once('/').and_then(|(_, name)| name.parse::<BoardName>().ok());
            board.is_none_or(|board| {
                self.coverage.boards.contains_key(&board)
                    && !partial_boards.contains(&board)
                    && !forgotten_boards.contains(&board)
            })
        });
        if !partial_boards.is_empty() {
            self.coverage.recent_sync_at = None;
        }
        partial_boards
    }
}
