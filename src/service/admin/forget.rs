//! `forget`: purges threads and records tombstones, which `--undo` removes.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::history::Tombstones;
use crate::index::{DocAddress, Snapshot};
use crate::model::{BoardName, ThreadRef, TombstoneScope, TombstoneStates};
use crate::service::routing::RequestCache;
use crate::service::{Service, resolve_board};
use crate::sync;
use crate::util::cancellation::CancellationToken;

const MAX_SUGGESTIONS: usize = 3;

#[derive(Clone, Debug)]
pub enum PurgeTarget {
    Thread(ThreadRef),
    Boards(Vec<BoardName>),
    /// Threads that the forum has reported as deleted on two different days.
    Deleted,
    /// The tombstones of an import.
    Imported(TombstoneStates),
}

/// The threads and boards that `forget` will purge, or has purged.
#[derive(Debug, Default, Serialize)]
pub struct PurgePlan {
    /// Number of threads removed from the index.
    pub threads: u64,
    pub posts: u64,
    pub boards: Vec<BoardName>,
    #[serde(skip)]
    pub keys: BTreeSet<ThreadRef>,
    /// The threads that are removed, in the snapshot of this plan.
    #[serde(skip)]
    addresses: Vec<DocAddress>,
    /// How many queries were removed from the history of `byr-search`.
    #[serde(skip_serializing_if = "is_zero")]
    pub queries: u64,
    /// Number of threads kept because their deletion was reported on only one day.
    #[serde(skip_serializing_if = "is_zero")]
    pub unconfirmed_threads: u64,
    /// Whether segment files that contain purged text could not be deleted yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub old_files_remain: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl PurgePlan {
    pub fn is_empty(&self) -> bool {
        self.boards.is_empty() && self.keys.is_empty()
    }

    /// Plans the purge of `target`. A thread gets a tombstone even if it is not stored.
    fn from_target(target: &PurgeTarget, snapshot: &Snapshot) -> Result<PurgePlan> {
        let mut plan = PurgePlan::default();
        let mut addresses = Vec::new();
        match target {
            PurgeTarget::Thread(key) => {
                plan.keys.insert(key.clone());
                addresses.extend(snapshot.find_thread(key));
            }
            PurgeTarget::Boards(boards) => {
                plan.boards.clone_from(boards);
                addresses
                    .extend(boards.iter().flat_map(|board| snapshot.list_board_threads(board)));
            }
            PurgeTarget::Imported(tombstones) => {
                let (threads, boards): (Vec<_>, Vec<_>) =
                    tombstones.keys().partition(|scope| scope.thread_id.is_some());
                plan.keys.extend(threads.into_iter().filter_map(TombstoneScope::to_thread_ref));
                plan.boards.extend(boards.into_iter().map(|scope| scope.board.clone()));
                let boards = &plan.boards;
                let threads = plan.keys.iter().filter(|key| !boards.contains(&key.board));
                addresses.extend(threads.filter_map(|key| snapshot.find_thread(key)));
                addresses
                    .extend(boards.iter().flat_map(|board| snapshot.list_board_threads(board)));
            }
            PurgeTarget::Deleted => {
                let all_threads = snapshot
                    .stats()
                    .boards
                    .keys()
                    .flat_map(|board| snapshot.list_board_threads(board));
                for address in
                    all_threads.filter(|&address| snapshot.read_fast_fields_at(address).is_deleted)
                {
                    let metadata = snapshot.read_thread_record_at(address)?.metadata;
                    if metadata.deleted.is_some_and(|mark| mark.is_confirmed()) {
                        plan.keys.insert(metadata.key);
                        addresses.push(address);
                    } else {
                        plan.unconfirmed_threads += 1;
                    }
                }
            }
        }
        plan.threads = addresses.len() as u64;
        plan.posts = addresses
            .iter()
            .map(|&address| u64::from(snapshot.read_fast_fields_at(address).stored_post_count))
            .sum();
        plan.addresses = addresses;
        Ok(plan)
    }
}

/// Returns the stored thread that has a reply with the id of `key`.
fn find_parent_thread(snapshot: &Snapshot, key: &ThreadRef) -> Result<Option<ThreadRef>> {
    let addresses = snapshot.list_board_threads(&key.board);
    // A reply's id is greater than its thread's, and usually close to it.
    let end = addresses.partition_point(|address| {
        snapshot.segments[address.segment_ord].thread_ids.get_val(address.doc_id) < key.id
    });
    for &address in addresses[..end].iter().rev() {
        let metadata = snapshot.read_thread_at(address)?;
        if metadata.posts.iter().any(|post| post.id == key.id) {
            return Ok(Some(metadata.metadata.key));
        }
    }
    Ok(None)
}

impl Service {
    /// Returns the thread that the link `key` refers to: a reply's id resolves to its thread.
    /// Fails with a suggestion if the thread is not stored and its board looks mistyped.
    pub fn resolve_thread(&self, key: ThreadRef) -> Result<ThreadRef> {
        let snapshot = self.store.load_snapshot()?;
        if snapshot.find_thread(&key).is_some() || snapshot.coverage.is_forgotten(&key) {
            return Ok(key);
        }
        resolve_board(&snapshot, key.board.as_str())?;
        if let Some(parent) = find_parent_thread(&snapshot, &key)? {
            return Ok(parent);
        }
        let boards = snapshot.stats().boards.keys();
        let candidates = boards.map(|board| ThreadRef { board: board.clone(), id: key.id });
        let stored = candidates.filter(|candidate| snapshot.find_thread(candidate).is_some());
        let suggestions: Vec<_> = stored.take(MAX_SUGGESTIONS).map(|key| key.url()).collect();
        ensure!(
            suggestions.is_empty(),
            "{} is not stored; did you mean {}? To forget the link as typed, add --force",
            key.url(),
            suggestions.join(" or ")
        );
        Ok(key)
    }

    /// Returns what [`Service::forget_threads`] would purge, without writing.
    pub fn plan_forget(&self, target: &PurgeTarget) -> Result<PurgePlan> {
        PurgePlan::from_target(target, &*self.store.load_snapshot()?)
    }

    /// Purges `target` from the index files, and records tombstones that prevent any sync, import
    /// or tool from storing it again.
    pub fn forget_threads(
        &self,
        target: &PurgeTarget,
        cancel: &CancellationToken,
    ) -> Result<PurgePlan> {
        // A corrupt column could hide a stored thread from the purge.
        self.store.repair(cancel);
        let mut transaction = self.store.begin_transaction(cancel)?;
        let mut plan = PurgePlan::from_target(target, &transaction.snapshot)?;
        let boards = plan.boards.iter().cloned().collect();
        let tombstones = Tombstones { threads: plan.keys.clone(), boards };
        // Before the commit: after it, a repeated run could not determine which queries to remove.
        plan.queries = self.purge_history(&transaction.snapshot, &tombstones, &plan.addresses)?;
        let coverage = &mut transaction.coverage;
        if let PurgeTarget::Imported(states) = target {
            states.iter().for_each(|(scope, &state)| _ = coverage.merge_tombstone(scope, state));
        } else {
            let threads = plan.keys.iter().map(TombstoneScope::from);
            let scopes = threads.chain(plan.boards.iter().map(TombstoneScope::from));
            scopes.for_each(|scope| coverage.set_tombstone(&scope, true));
        }
        for board in &plan.boards {
            sync::reset_board_checkpoints(transaction.checkpoints_mut()?, board);
        }
        transaction.commit()?;
        RequestCache::clear(self.store.path());
        self.store.remove_quarantined_spool_files()?;
        // The commit had the old files mapped, which prevents their deletion on Windows.
        plan.old_files_remain = !self.store.begin_transaction(cancel)?.garbage_collect_files();
        self.purge_read_marks(|thread| tombstones.contains(thread))?;
        Ok(plan)
    }

    /// Removes the tombstones of `target` and returns their count. Does not restore any text.
    pub fn undo_forget(&self, target: &PurgeTarget, cancel: &CancellationToken) -> Result<usize> {
        let mut transaction = self.store.begin_transaction(cancel)?;
        let mut removed_count = 0;
        match target {
            PurgeTarget::Thread(ThreadRef { board, .. })
                if transaction.coverage.forgotten_boards.contains(board) =>
            {
                bail!("all of {board} is forgotten; run `byr-mcp forget --board {board} --undo`")
            }
            PurgeTarget::Thread(key) => {
                if transaction.coverage.forgotten_threads.contains(key) {
                    transaction.coverage.set_tombstone(&key.into(), false);
                    removed_count += 1;
                }
            }
            PurgeTarget::Boards(boards) => {
                for board in boards {
                    if transaction.coverage.forgotten_boards.contains(board) {
                        transaction.coverage.set_tombstone(&board.into(), false);
                        sync::reset_board_checkpoints(transaction.checkpoints_mut()?, board);
                        removed_count += 1;
                    }
                }
            }
            PurgeTarget::Imported(_) => bail!("give --undo a link or --board"),
            PurgeTarget::Deleted => {
                bail!("the forum no longer has deleted threads; give --undo a link or --board")
            }
        }
        transaction.commit()?;
        RequestCache::clear(self.store.path());
        Ok(removed_count)
    }
}
