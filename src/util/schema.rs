//! JSON Schema annotations that the MCP runtime reads.

use schemars::Schema;

/// An internal schema keyword, which is removed from the published schema.
pub const COMMA_SEPARATED: &str = "x-comma-separated";

/// Declares a string argument to be a list: `#[schemars(transform = mark_comma_separated)]`.
pub fn mark_comma_separated(schema: &mut Schema) {
    schema.insert(COMMA_SEPARATED.into(), true.into());
}
