//! JSON with comments and trailing commas, edited in place.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::{FieldMap, SyntaxError, get_line_number};

/// The parser's defaults accept syntax errors that every client rejects.
const PARSE_OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_bare_decimal_point_numbers: false,
    allow_extended_string_escapes: false,
    allow_hexadecimal_numbers: false,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_non_finite_numbers: false,
    allow_single_quoted_strings: false,
    allow_unary_plus_numbers: false,
};

pub(super) fn parse_fields(text: &str) -> Result<FieldMap, SyntaxError> {
    let (_root, root_object) = parse_document(text)?;
    match root_object.to_serde_value() {
        Some(Value::Object(fields)) => Ok(fields),
        _ => Err(build_non_object_error(text)),
    }
}

pub(super) fn set_fields(
    text: &str,
    keys: &[String],
    fields: &FieldMap,
) -> Result<String, SyntaxError> {
    let (root, root_object) = parse_document(text)?;
    merge_fields(
        &keys.iter().fold(root_object, |object, key| get_or_insert_object(&object, key)),
        fields,
    );
    Ok(root.to_string())
}

/// Returns the line number of the first trailing comma; `text` must be otherwise valid.
pub(crate) fn find_trailing_comma_line(text: &str) -> Option<usize> {
    let options = ParseOptions { allow_trailing_commas: false, ..PARSE_OPTIONS };
    Some(CstRootNode::parse(text, &options).err()?.line_display())
}

fn parse_document(text: &str) -> Result<(CstRootNode, CstObject), SyntaxError> {
    let root = CstRootNode::parse(text, &PARSE_OPTIONS).map_err(|error| SyntaxError {
        line: error.line_display(),
        cause: error.kind().to_string().to_lowercase(),
    })?;
    let root_object = root.object_value_or_create().ok_or_else(|| build_non_object_error(text))?;
    Ok((root, root_object))
}

fn build_non_object_error(text: &str) -> SyntaxError {
    let line = get_line_number(text.as_bytes(), text.len() - text.trim_start().len());
    SyntaxError { line, cause: "expected settings between { and }".into() }
}

fn merge_fields(object: &CstObject, fields: &FieldMap) {
    for (key, value) in fields {
        match (value, find_property(object, key)) {
            (Value::Object(fields), _) => merge_fields(&get_or_insert_object(object, key), fields),
            (_, None) => drop(object.append(key, to_cst_value(value))),
            (_, Some(existing)) if existing.to_serde_value().as_ref() == Some(value) => {}
            (_, Some(existing)) => existing.set_value(to_cst_value(value)),
        }
    }
}

fn get_or_insert_object(object: &CstObject, key: &str) -> CstObject {
    let append_empty = || object.append(key, CstInputValue::Object(Vec::new()));
    find_property(object, key).unwrap_or_else(append_empty).object_value_or_set()
}

/// Returns the last property named `key`, as clients do for duplicate keys.
fn find_property(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    object
        .properties()
        .into_iter()
        .rfind(|property| property.decoded_name().as_deref() == Some(key))
}

fn to_cst_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst_value).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(key, value)| (key.clone(), to_cst_value(value))).collect(),
        ),
    }
}
