//! Keeps the files in `schema/` equal to what the code generates.

use std::path::Path;

use serde_json::Value;

/// Compares `actual` with `schema/<file>`, or rewrites that file under `UPDATE_SCHEMAS=1`.
#[track_caller]
pub(crate) fn check_file(file: &str, actual: &Value) {
    // Cargo runs tests in the package's root.
    let path = Path::new("schema").join(file);
    if std::env::var("UPDATE_SCHEMAS").is_ok_and(|value| value == "1") {
        std::fs::create_dir_all("schema").unwrap();
        std::fs::write(&path, format!("{actual:#}\n")).unwrap();
    }
    let saved = std::fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
    assert!(
        saved.as_ref() == Some(actual),
        "schema/{file} is out of date; run this test with UPDATE_SCHEMAS=1"
    );
}

/// Runs [`check_file`] on a tool list, and asserts that its schemas use only portable keywords.
#[track_caller]
pub(crate) fn check_tools(file: &str, tools: &Value) {
    assert_plain_tools(tools);
    check_file(file, tools);
}

pub(crate) fn assert_plain_tools(tools: &Value) {
    for tool in tools.as_array().unwrap() {
        for schema_key in ["inputSchema", "outputSchema"] {
            assert_eq!(tool[schema_key]["type"], "object");
            assert_plain_schema(&tool[schema_key], &format!("{}.{schema_key}", tool["name"]));
        }
    }
}

fn assert_plain_schema(schema: &Value, path: &str) {
    assert!(schema.is_object(), "{path} is {schema}");
    for keyword in ["$ref", "$defs", "anyOf", "oneOf", "allOf"] {
        assert!(schema.get(keyword).is_none(), "{path} has {keyword}");
    }
    let kind = &schema["type"];
    assert!(!kind.is_array() && kind != "null", "{path} has the type {kind}");
    assert!(kind == "string" || schema.get("format").is_none(), "{path} has a format");
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        assert_plain_schema(property, &format!("{path}.{name}"));
    }
    for keyword in ["items", "additionalProperties"] {
        if schema[keyword].is_object() {
            assert_plain_schema(&schema[keyword], path);
        }
    }
}
