//! Building, merging and committing segments.

pub(crate) mod build;
pub(crate) mod commit;
pub(crate) mod merge_policy;
