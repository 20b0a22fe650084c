//! Index maintenance: migration, reindexing and background verification.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::service::Service;
use crate::store::{BackgroundVerifier, ReindexReport, VERIFY_DELAY};
use crate::util::cancellation::CancellationToken;

impl Service {
    /// Sets the callback that receives the rebuilt and total record counts during a rebuild.
    pub fn set_rebuild_callback(&mut self, on_progress: impl Fn(u64, u64) + Send + Sync + 'static) {
        self.store.on_rebuild_progress = Arc::new(on_progress);
    }

    /// Limits how long a read waits for a rebuild in another thread or process.
    pub fn set_rebuild_timeout(&mut self, timeout: Duration) {
        self.store.rebuild_timeout = Some(timeout);
    }

    /// Migrates an index in an older format now, instead of on the first read.
    pub fn migrate_index(&self, cancel: &CancellationToken) -> Result<()> {
        if self.store.is_outdated() {
            self.store.repair(cancel);
            cancel.check_cancelled()?;
        }
        Ok(())
    }

    /// Verifies and repairs the index periodically, until the returned guard is dropped.
    pub fn spawn_verifier(&self) -> BackgroundVerifier {
        self.store.spawn_verifier(VERIFY_DELAY)
    }

    /// Rebuilds the derived files from the stored records.
    pub fn reindex(&self, cancel: &CancellationToken) -> Result<ReindexReport> {
        self.store.reindex(cancel)
    }
}
