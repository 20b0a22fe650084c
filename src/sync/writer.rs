//! The thread that indexes and commits while the next pages are fetched.

use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use serde_json::Value;

use crate::model::{BoardCoverage, BoardName, ThreadUpdate, Timestamp};
use crate::store::{CommitStats, Store};
use crate::util::cancellation::CancellationToken;

/// Maximum time to accumulate a batch, which bounds the work lost in a crash.
const COMMIT_INTERVAL: Duration = Duration::from_secs(2);
/// Maximum messages per batch, and the capacity of the writer's channel.
pub(crate) const MAX_BATCH_UPDATES: usize = 512;

/// Applied in send order, so a checkpoint is never committed before the posts it covers.
pub(crate) enum WriterMessage {
    ThreadUpdates(Vec<ThreadUpdate>),
    Board(BoardName, Box<dyn FnOnce(&mut BoardCoverage) + Send>),
    /// A `value` of `None` removes the checkpoint.
    Checkpoint {
        board: Option<BoardName>,
        key: String,
        value: Option<Value>,
    },
    RoundFinished {
        started_at: Timestamp,
    },
    /// Acknowledged once all earlier messages are committed.
    Flush(Sender<()>),
}

/// Commits in batches until the sender is dropped.
pub(crate) fn run_writer(
    store: &Store,
    receiver: Receiver<WriterMessage>,
    cancel: &CancellationToken,
    commit_stats: &mut CommitStats,
) -> Result<()> {
    while let Ok(first) = receiver.recv() {
        let (mut batch, deadline) = (vec![first], Instant::now() + COMMIT_INTERVAL);
        while batch.len() < MAX_BATCH_UPDATES
            && !matches!(batch.last(), Some(WriterMessage::Flush(_)))
        {
            let Ok(next) = receiver.recv_deadline(deadline) else { break };
            batch.push(next);
        }
        let flush_request = batch.pop_if(|last| matches!(last, WriterMessage::Flush(_)));
        if !batch.is_empty() {
            *commit_stats += commit_batch(store, batch, cancel)?;
        }
        if let Some(WriterMessage::Flush(ack_sender)) = flush_request {
            let _ = ack_sender.send(());
        }
    }
    Ok(())
}

fn commit_batch(
    store: &Store,
    batch: Vec<WriterMessage>,
    cancel: &CancellationToken,
) -> Result<CommitStats> {
    let mut transaction = store.begin_transaction(cancel)?;
    for message in batch {
        match message {
            WriterMessage::Board(board, _)
            | WriterMessage::Checkpoint { board: Some(board), .. }
                if transaction.coverage.forgotten_boards.contains(&board) => {}
            WriterMessage::ThreadUpdates(updates) => transaction.add_updates(updates),
            WriterMessage::Board(board, mutate) => {
                mutate(transaction.coverage.boards.entry(board).or_default())
            }
            WriterMessage::Checkpoint { key, value, .. } => match value {
                Some(value) => _ = transaction.checkpoints_mut()?.insert(key, value),
                None => _ = transaction.checkpoints_mut()?.remove(&key),
            },
            WriterMessage::RoundFinished { started_at } => {
                transaction.coverage.recent_sync_at = Some(started_at)
            }
            WriterMessage::Flush(_) => {}
        }
    }
    transaction.commit()
}
