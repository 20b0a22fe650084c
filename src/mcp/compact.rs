//! The `compact` argument: removes the fields that are repeated, derivable or seldom needed.
//!
//! A compact result is a projection of the full one, so the two have the same threads and text.

use std::borrow::Cow;

use anyhow::Result;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::HasNotes;
use crate::service::{SearchFilter, Service};

type JsonObject = Map<String, Value>;

/// The fields of a result that list threads.
const THREAD_LISTS: [&str; 2] = ["hits", "threads"];
/// The only fields that the schema requires of a thread or a post.
const REQUIRED_FIELDS: [&str; 4] = ["title", "url", "posts", "text"];
const REMOVED_THREAD_FIELDS: [&str; 8] =
    ["board", "thread_id", "author", "floor", "replies", "body", "top10_count", "also_at"];
const REMOVED_POST_FIELDS: [&str; 3] = ["post_id", "author", "url"];

/// A search, gather or count result, serialized in full or in compact form.
pub(crate) struct Compactable<T> {
    result: T,
    /// Set if the result is compact.
    coverage_summary: Option<String>,
}

impl<T> Compactable<T> {
    /// `compact_filter` is the filter of `result` if it is to be compact, and otherwise `None`.
    pub(crate) fn new(
        service: &Service,
        compact_filter: Option<SearchFilter>,
        result: T,
    ) -> Result<Compactable<T>> {
        let summary = compact_filter.map(|filter| service.summarize_coverage(&filter));
        Ok(Compactable { result, coverage_summary: summary.transpose()? })
    }

    /// Appends `suffix` to the coverage summary, if the result is compact.
    pub(crate) fn with_coverage_suffix(self, suffix: &str) -> Compactable<T> {
        Compactable { coverage_summary: self.coverage_summary.map(|text| text + suffix), ..self }
    }
}

impl<T: HasNotes> HasNotes for Compactable<T> {
    fn notes_mut(&mut self) -> &mut Vec<String> {
        self.result.notes_mut()
    }
}

impl<T: Serialize> Serialize for Compactable<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some(summary) = &self.coverage_summary else {
            return self.result.serialize(serializer);
        };
        let mut result = serde_json::to_value(&self.result).map_err(S::Error::custom)?;
        result["coverage"] = summary.as_str().into();
        for list in THREAD_LISTS {
            iter_objects(result.get_mut(list)).for_each(compact_thread);
        }
        iter_objects(result.get_mut("groups")).for_each(compact_group);
        result.serialize(serializer)
    }
}

impl<T: JsonSchema> JsonSchema for Compactable<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    /// Relies on `generator` inlining subschemas, as the runtime's does.
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        let mut retain_required = |pointer: String, names: &[&str]| {
            if let Some(Value::Array(required)) = schema.pointer_mut(&pointer) {
                required.retain(|field| names.iter().any(|name| field == name));
            }
        };
        for list in THREAD_LISTS {
            let thread = format!("/properties/{list}/items");
            retain_required(format!("{thread}/required"), &REQUIRED_FIELDS);
            retain_required(format!("{thread}/properties/posts/items/required"), &["text"]);
        }
        retain_required(
            "/properties/groups/items/required".into(),
            &["key", "threads", "indexed_threads"],
        );
        schema
    }
}

fn iter_objects(list: Option<&mut Value>) -> impl Iterator<Item = &mut JsonObject> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

fn compact_thread(thread: &mut JsonObject) {
    iter_objects(thread.get_mut("posts")).for_each(compact_post);
    truncate_to_day(thread);
    let title = thread.get("title").and_then(Value::as_str).unwrap_or_default().to_owned();
    let (has_date, has_missing) =
        (thread.contains_key("posted_at"), thread.contains_key("missing"));
    let first_post_day = thread.get("posts").map(|posts| posts[0]["posted_at"].clone());
    if let Some(Value::String(snippet)) = thread.get_mut("snippet") {
        strip_title(snippet, &title);
    }
    thread.retain(|field, value| match field.as_str() {
        "snippet" => value != "",
        "match" => value == "partial" && !has_missing,
        "confidence" => value == "low",
        "posted_at" => first_post_day.as_ref() != Some(value),
        "top10_date" => !has_date,
        field => !REMOVED_THREAD_FIELDS.contains(&field),
    });
}

fn compact_group(group: &mut JsonObject) {
    let thread_count = group["threads"].clone();
    group.retain(|field, value| match field.as_str() {
        "distinct_threads" => *value != thread_count,
        "incidental_threads" => value != 0,
        _ => true,
    });
}

fn compact_post(post: &mut JsonObject) {
    truncate_to_day(post);
    if let Some(Value::Array(attachments)) = post.shift_remove("attachments") {
        let unlisted_count = post.get("more_attachments").and_then(Value::as_u64).unwrap_or(0);
        post.insert("more_attachments".into(), (unlisted_count + attachments.len() as u64).into());
    }
    post.retain(|field, value| match field.as_str() {
        "floor" => value != 0,
        field => !REMOVED_POST_FIELDS.contains(&field),
    });
}

fn truncate_to_day(object: &mut JsonObject) {
    if let Some(Value::String(time)) = object.get_mut("posted_at") {
        time.truncate(time.find('T').unwrap_or(time.len()));
    }
}

/// Removes `title` from a snippet that is the title, or that starts with it and ` | `.
fn strip_title(snippet: &mut String, title: &str) {
    let is_title = |text: &str| {
        text.replace("**", "").split_whitespace().eq(title.replace("**", "").split_whitespace())
    };
    let mut boundaries = snippet
        .match_indices(" | ")
        .map(|(index, text)| (index, index + text.len()))
        .chain([(snippet.len(), snippet.len())]);
    if let Some((_, passage_start)) =
        boundaries.find(|&(title_end, _)| is_title(&snippet[..title_end]))
    {
        *snippet = snippet[passage_start..].to_owned();
    }
}
