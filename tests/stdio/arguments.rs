use serde_json::{Value, json};

use super::test_server;
use crate::support::schema::assert_plain_tools;

#[test]
fn schemas_use_portable_keywords() {
    let tools = test_server::start_client().list_tools();
    assert_eq!(tools, test_server::build_server().0.list_tools());
    assert_plain_tools(&tools);
    let echo = &tools[0]["inputSchema"];
    assert_eq!(echo.get("required"), None);
    assert_eq!(
        echo["properties"]["board"],
        json!({"type": "string", "description": "Boards, with commas between them."})
    );
    assert_eq!(
        echo["properties"]["limit"],
        json!({"type": "integer", "minimum": 1, "maximum": 100})
    );
    assert_eq!(echo["properties"]["sort"]["type"], "string");
    assert_eq!(echo["properties"]["sort"]["enum"].as_array().unwrap().len(), 2);
    assert_eq!(tools[0]["outputSchema"]["properties"]["query"]["type"], "string");
    assert_eq!(tools[3]["inputSchema"]["additionalProperties"], false);
}

#[test]
fn output_schema_allows_nulls_and_structured_errors() {
    let tools = test_server::build_server().0.list_tools();
    assert_eq!(tools[1]["outputSchema"]["properties"]["never"], json!({}));
    assert_eq!(tools[2]["outputSchema"]["required"], json!(["success"]));
    assert_eq!(tools[2]["outputSchema"]["properties"]["error"], json!({"type": "string"}));
}

#[test]
fn coerces_argument_types() {
    let mut client = test_server::start_client();
    let mut check = |name: &str, input: Value, expected: Value| {
        assert_eq!(client.call_tool("echo", json!({name: input})), json!({name: expected}));
    };
    for five in [json!(5), json!("5"), json!(5.0), json!(" 5 "), json!("5.0")] {
        check("limit", five, json!(5));
    }
    check("query", json!(123), json!("123"));
    check("query", json!(123.0), json!("123"));
    check("query", json!(3.8), json!("3.8"));
    check("query", json!(1234567890123456789_u64), json!("1234567890123456789"));
    check("query", json!(" \"保研\"\n"), json!(" \"保研\"\n"));
    check("board", json!(["Job", "Go"]), json!("Job,Go"));
    check("sort", json!(" Newest"), json!("newest"));
    check("exact", json!("True"), json!(true));
    check("exact", json!(0), json!(false));
    check("urls", json!("a"), json!(["a"]));
    check("urls", json!("[\"a\", \"b\"]"), json!(["a", "b"]));
    check("headers", json!("{\"n\": 1}"), json!({"n": "1"}));
    check("anything", json!({"a": [null, ""]}), json!({"a": [null, ""]}));
    check("anything", json!([]), json!([]));
}

#[test]
fn treats_empty_values_as_absent() {
    let mut client = test_server::start_client();
    let empty = json!({"query": "", "board": [], "limit": "", "sort": null, "other": null});
    assert_eq!(client.call_tool("echo", empty), json!({}));
    assert_eq!(client.call_tool("echo", Value::Null), json!({}));
    let error = client.call_tool_expecting_error("note", json!({"topic": ""}));
    assert_eq!(error, "`topic` is missing or empty; give a string");
}

#[test]
fn error_names_argument_and_valid_values() {
    let mut client = test_server::start_client();
    let mut check = |name: &str, input: Value, hint: &str| {
        let error = client.call_tool_expecting_error("echo", json!({name: input}));
        assert!(error.contains(&format!("`{name}`")) && error.contains(hint), "{error}");
        assert!(error.len() < 300, "{error}");
    };
    for invalid_value in
        [json!("many"), json!(0), json!(101), json!(-1), json!(2.5), json!([1]), json!(true)]
    {
        check("limit", invalid_value, "a whole number from 1 to 100");
    }
    check("id", json!(1_u64 << 40), "expected u32");
    check("sort", json!("长".repeat(9999)), "one of ");
    check("exact", json!("maybe"), "true or false");
    check("query", json!(["a", "b"]), "a string");
    check("query", json!(1.2345678901234568e18), "a string");
    check("urls", json!(["a", "b", "c"]), "at most 2 items");
    check("headers", json!({"a": {}}), "an object of strings");
    check("limt", json!(5), "the arguments are query, board, limit");
}

#[test]
fn tool_can_report_unknown_arguments() {
    let result =
        test_server::start_client().call_tool("note", json!({"topic": "x", "author": "u1"}));
    assert_eq!(result["notes"], json!(["author"]));
}

#[test]
fn a_list_may_be_a_json_array_inside_a_string() {
    let mut client = test_server::start_client();
    for (name, input, expected) in [
        ("board", r#"["Job"]"#, json!("Job")),
        ("board", r#" ["Job", "\u62db聘", 7] "#, json!("Job,招聘,7")),
        ("board", "[]", Value::Null),
        ("board", "[Job]", json!("[Job]")),
        ("urls", r#" ["a"]"#, json!(["a"])),
        ("urls", "[]", Value::Null),
        ("query", r#"["Job"]"#, json!(r#"["Job"]"#)),
    ] {
        assert_eq!(
            client.call_tool("echo", json!({name: input}))[name],
            expected,
            "{name}: {input}"
        );
    }
    assert!(client.call_tool_expecting_error("echo", json!({"board": "[{}]"})).contains("`board`"));
}
