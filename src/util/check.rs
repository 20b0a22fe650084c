//! The result of a diagnostic check.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    Ok,
    Failed,
    Skipped,
    /// Should be fixed, but no data is corrupt. Only `doctor`, which has no schema, reports it.
    #[schemars(skip)]
    Warning,
}

#[derive(Clone, Debug, Serialize)]
pub struct CheckResult {
    pub name: &'static str,
    #[serde(rename = "outcome")]
    pub status: CheckStatus,
    pub detail: String,
}

impl CheckResult {
    pub fn new(name: &'static str, status: CheckStatus, detail: impl ToString) -> CheckResult {
        CheckResult { name, status, detail: detail.to_string() }
    }
}
