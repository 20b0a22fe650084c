//! Every assumption about tantivy's on-disk bytes and hidden API.

pub(crate) mod directory;
pub(crate) mod fieldnorm;
pub(crate) mod manifest;
pub mod record;
pub(crate) mod scan;
