//! Validated domain types. No I/O.

mod arrivals;
mod board;
mod board_topics;
mod clock;
mod coverage;
mod list_entry;
mod page_accumulator;
mod reconcile;
mod relative_date;
mod thread;
mod thread_ref;
mod time;
mod tombstone;

pub use arrivals::{ArrivalLog, MAX_NEW_POST_AGE_SECONDS, SYNC_LAG_SECONDS};
pub use board::{ANONYMOUS_BOARD, BoardInfo, BoardName, get_built_in_boards};
pub use board_topics::find_boards_by_topic;
pub use clock::{advance_clock, inherit_clock, set_clock};
pub use coverage::{AccessRestriction, BoardCoverage, Coverage, CoverageGap};
pub use list_entry::ListEntry;
pub use page_accumulator::PageAccumulator;
pub use reconcile::{apply_update, find_import_gaps};
pub use thread::{
    CLEANER_VERSION, Completeness, DEFAULT_POST_LIMIT, DeletionMark, PAGE_SIZE, PageSpan, Post,
    PostRevision, Provenance, ReplyCount, Source, Thread, ThreadMetadata, ThreadUpdate, Title,
    Top10Entry,
};
pub use thread_ref::{ThreadRef, ThreadUrl};
pub use time::{DateRange, Day, PostTime, Precision, Timestamp};
pub use tombstone::{TombstoneScope, TombstoneState, TombstoneStates};

/// A string that failed to parse. The message describes the expected format.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

/// Implements serde and `JsonSchema` through `Display` and `FromStr`. If `fields` is given, binary
/// formats serialize those fields instead.
macro_rules! impl_string_serde {
    ($type:ident $(, fields { $($field:tt: $name:ident),+ })?) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $(if !serializer.is_human_readable() {
                    return ($(self.$field,)+).serialize(serializer);
                })?
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                $(if !input.is_human_readable() {
                    let ($($name,)+) = serde::Deserialize::deserialize(input)?;
                    return Ok($type { $($field: $name),+ });
                })?
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }
    };
}
use impl_string_serde;

/// Quotes and escapes the first 60 characters of `text` for an error message.
fn quote_input(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}
