//! Pagination of long text by character offset.

use schemars::JsonSchema;
use serde::Serialize;

use crate::servers::web::error::{ErrorKind, Result};

pub(crate) const TRUNCATION_NOTE: &str =
    "The reply went on past MCP_MAX_RESPONSE_BYTES, and the rest was not downloaded.";

pub(crate) fn default_length() -> usize {
    10_000
}

/// Where a part stands in the whole.
#[derive(Serialize, JsonSchema)]
pub(crate) struct PaginationInfo {
    /// In characters.
    total_length: usize,
    /// More follows, or was cut off at the download limit.
    truncated: bool,
    /// The `start_index` that continues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_start_index: Option<usize>,
}

/// Returns `length` characters from `start_index`. Fails if `start_index` is past the end.
pub(crate) fn slice_text(
    text: &str,
    is_source_truncated: bool,
    start_index: usize,
    length: usize,
) -> Result<(String, PaginationInfo)> {
    let total_length = text.chars().count();
    if start_index > total_length {
        let message =
            format!("`start_index` is past the end; the text has {total_length} characters");
        return Err(ErrorKind::InvalidInput.into_error(message));
    }
    let next_start_index = Some(start_index + length).filter(|&next| next < total_length);
    let truncated = is_source_truncated || next_start_index.is_some();
    let slice = text.chars().skip(start_index).take(length).collect();
    Ok((slice, PaginationInfo { total_length, truncated, next_start_index }))
}

/// Returns the largest per-text limit, up to `max_chars`, with which `texts` fit in `total_chars`.
/// The allocation is max-min fair: what short texts do not use goes to longer ones.
pub(crate) fn compute_fair_limit<'a>(
    texts: impl Iterator<Item = &'a str>,
    max_chars: usize,
    total_chars: usize,
) -> usize {
    let mut lengths: Vec<_> = texts.map(|text| text.chars().take(max_chars).count()).collect();
    lengths.sort_unstable();
    let mut remaining = total_chars;
    for (index, &length) in lengths.iter().enumerate() {
        let share = remaining / (lengths.len() - index);
        if length > share {
            return share;
        }
        remaining -= length;
    }
    max_chars
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redistributes_unused_chars_to_long_texts() {
        let limit_for = |total_chars| {
            compute_fair_limit(
                ["学", "学六宿舍网速", "学六宿舍网速很慢"].into_iter(),
                7,
                total_chars,
            )
        };
        assert_eq!(
            [limit_for(100), limit_for(14), limit_for(13), limit_for(9), limit_for(3)],
            [7, 7, 6, 4, 1]
        );
    }
}
