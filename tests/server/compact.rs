//! The `compact` argument of `search_posts` and `gather_posts`.

use serde_json::{Value, json};

use super::create_demo_sandbox;

/// Returns the published output schema of `tool`, its full result and its compact result.
fn call_full_and_compact_tool(tool: &str, mut arguments: Value) -> (Value, Value, Value) {
    let sandbox = create_demo_sandbox();
    let mut client = sandbox.start_server(&[]);
    let tools = client.list_tools();
    let definition = tools.as_array().unwrap().iter().find(|entry| entry["name"] == tool).unwrap();
    let full = client.call_tool(tool, arguments.clone());
    arguments["compact"] = true.into();
    (definition["outputSchema"].clone(), full, client.call_tool(tool, arguments))
}

/// Asserts that `value` has every required field of `schema`, and no undeclared one.
fn assert_matches_schema(value: &Value, schema: &Value) {
    for name in schema["required"].as_array().into_iter().flatten() {
        assert!(value.get(name.as_str().unwrap()).is_some(), "{value} lacks {name}");
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        assert_matches_schema(field, schema["properties"].get(name).expect(name));
    }
    for item in value.as_array().into_iter().flatten() {
        assert_matches_schema(item, &schema["items"]);
    }
}

fn count_content_chars(value: &Value) -> usize {
    let count_field = |(name, field): (&String, &Value)| match name.as_str() {
        "title" | "text" | "snippet" => field.to_string().chars().count() - 2,
        _ => count_content_chars(field),
    };
    match value {
        Value::Object(fields) => fields.iter().map(count_field).sum(),
        Value::Array(items) => items.iter().map(count_content_chars).sum(),
        _ => 0,
    }
}

fn assert_overhead_is_halved(full: &Value, compact: &Value) {
    let [full_chars, compact_chars] =
        [full, compact].map(|value| value.to_string().chars().count() - count_content_chars(value));
    assert!(2 * compact_chars <= full_chars, "{compact_chars} of {full_chars}: {compact}");
}

fn zip_lists<'a>(
    left: &'a Value,
    right: &'a Value,
) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    let (left, right) = (left.as_array().unwrap(), right.as_array().unwrap());
    assert_eq!(left.len(), right.len());
    left.iter().zip(right)
}

#[test]
fn search_keeps_hits_and_paging() {
    let (schema, full, compact) =
        call_full_and_compact_tool("search_posts", json!({"query": "宿舍", "limit": 3}));
    assert_matches_schema(&compact, &schema);
    assert_overhead_is_halved(&full, &compact);
    assert_eq!((&compact["notice"], &compact["next_offset"]), (&full["notice"], &json!(3)));
    let coverage = compact["coverage"].as_str().unwrap();
    assert!(coverage.contains("44 threads") && coverage.contains("incomplete"), "{coverage}");
    for (expected, hit) in zip_lists(&full["hits"], &compact["hits"]) {
        assert_eq!((&hit["title"], &hit["url"]), (&expected["title"], &expected["url"]));
        assert_eq!(hit["posted_at"], expected["posted_at"].as_str().unwrap()[..10]);
        let passage = hit["snippet"].as_str().unwrap_or_default();
        assert!(expected["snippet"].as_str().unwrap().ends_with(passage), "{hit}");
    }
}

#[test]
fn search_keeps_missing_terms() {
    let (_, full, compact) =
        call_full_and_compact_tool("search_posts", json!({"query": "宿舍 暖气 鹦鹉"}));
    assert!(full["hits"][0]["missing"].is_array(), "{full}");
    assert_eq!(compact["hits"][0]["missing"], full["hits"][0]["missing"]);
}

#[test]
fn gather_keeps_text_and_dates() {
    let (schema, full, compact) =
        call_full_and_compact_tool("gather_posts", json!({"query": "学六 宿舍", "fetch": false}));
    assert_matches_schema(&compact, &schema);
    assert_overhead_is_halved(&full, &compact);
    assert!(compact["threads"][0]["posts"][0].is_object(), "{compact}");
    for (expected, thread) in zip_lists(&full["threads"], &compact["threads"]) {
        assert_eq!((&thread["title"], &thread["url"]), (&expected["title"], &expected["url"]));
        for (expected, post) in zip_lists(&expected["posts"], &thread["posts"]) {
            assert_eq!(post["text"], expected["text"]);
            assert_eq!(post["posted_at"], expected["posted_at"].as_str().unwrap()[..10]);
            assert_eq!(post["floor"].as_u64().unwrap_or(0), expected["floor"]);
        }
    }
}
