//! Tool errors: a machine-readable kind, and a message with the next step.

use schemars::JsonSchema;
use serde::Serialize;

use crate::util::cancellation::CancelledError;

pub(crate) type Result<T, E = WebError> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    InvalidInput,
    AddressRefused,
    Robots,
    RateLimited,
    Blocked,
    LayoutChanged,
    Timeout,
    Connect,
    HttpStatus,
    TooLarge,
    NotJson,
    UnsupportedType,
    Browser,
}

impl ErrorKind {
    pub fn into_error(self, message: impl Into<String>) -> WebError {
        WebError { kind: self, message: message.into(), retry_after: None }
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct WebError {
    #[serde(rename = "error")]
    pub kind: ErrorKind,
    pub message: String,
    /// Seconds until the call is worth repeating.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
}

impl WebError {
    pub fn with_retry_after(self, seconds: u64) -> WebError {
        WebError { retry_after: Some(seconds), ..self }
    }
}

/// A canceled call gets no response, so the client never sees this kind.
impl From<CancelledError> for WebError {
    fn from(cancelled: CancelledError) -> WebError {
        ErrorKind::Timeout.into_error(cancelled.to_string())
    }
}
