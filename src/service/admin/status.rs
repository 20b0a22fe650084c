//! Index statistics and sync status.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::{Day, PostTime, Source};
use crate::service::{SearchFilter, Service};

#[derive(Debug, Serialize, JsonSchema)]
pub struct IndexStatus {
    /// The data directory.
    pub database: String,
    /// Those with threads.
    pub boards: u64,
    pub threads: u64,
    pub threads_with_body: u64,
    pub posts: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earliest: Option<Day>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest: Option<Day>,
    /// How many threads each source has told of: archive, import, feed, list or page.
    #[schemars(with = "BTreeMap<String, u64>")]
    pub sources: BTreeMap<Source, u64>,
    #[schemars(with = "BTreeMap<String, u64>")]
    pub threads_by_year: BTreeMap<i16, u64>,
    /// When the last finished round of `sync recent` over all boards began, or null if there has been none.
    #[schemars(with = "serde_json::Value")]
    pub recent_sync_at: Option<PostTime>,
    pub coverage: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Service {
    pub fn is_index_empty(&self) -> Result<bool> {
        Ok(self.store.load_snapshot()?.is_empty())
    }

    pub fn count_threads_by_year(&self) -> Result<BTreeMap<i16, u64>> {
        Ok(self.store.load_snapshot()?.stats().threads_by_year.clone())
    }

    pub fn get_status(&self) -> Result<IndexStatus> {
        let snapshot = self.store.load_snapshot()?;
        let stats = snapshot.stats();
        let total = &stats.total;
        let sources = Source::ALL.into_iter().zip(total.source_counts);
        let backoff = self
            .forum
            .get_active_backoff()
            .map(|backoff| crate::forum::Error::BackoffActive(backoff).to_string());
        Ok(IndexStatus {
            database: self.store.path().display().to_string(),
            boards: stats.boards.len() as u64,
            threads: total.thread_count,
            threads_with_body: total.with_body_count,
            posts: total.post_count,
            earliest: total.earliest_day,
            latest: total.latest_day,
            sources: sources.filter(|&(_, threads)| threads > 0).collect(),
            threads_by_year: stats.threads_by_year.clone(),
            recent_sync_at: snapshot
                .coverage
                .recent_sync_at
                .map(|timestamp| timestamp.to_post_time()),
            coverage: self.describe_coverage(&snapshot, &SearchFilter::default()),
            notes: backoff.into_iter().chain(self.get_synonyms().1).collect(),
        })
    }
}
