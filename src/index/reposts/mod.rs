//! Near-duplicate detection: a stored signature per thread, and the groups that signatures form.

mod groups;
mod keywords;
mod signature;

pub use groups::RepostGroups;
pub use signature::RepostSignature;
