//! Collects the responses to a JSON-RPC batch into one array.

use rmcp::model::RequestId;
use rustc_hash::FxHashSet;

pub(super) struct PendingBatch {
    pub pending_ids: FxHashSet<RequestId>,
    /// Each is encoded JSON.
    pub responses: Vec<Vec<u8>>,
}

impl PendingBatch {
    pub(crate) fn new(ids: Vec<RequestId>) -> PendingBatch {
        PendingBatch { pending_ids: ids.into_iter().collect(), responses: Vec::new() }
    }

    /// None if every request was cancelled, because JSON-RPC forbids an empty array.
    pub(crate) fn into_json(self) -> Option<Vec<u8>> {
        (!self.responses.is_empty()).then(|| [b"[", &self.responses.join(&b',')[..], b"]"].concat())
    }
}
