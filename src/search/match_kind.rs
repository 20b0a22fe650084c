//! The closeness of a match.

use schemars::JsonSchema;
use serde::Serialize;

/// How a post matches, from the closest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MatchKind {
    Exact,
    Equivalent,
    Partial,
}
