//! Reads arguments as models really send them, guided by the input schema.
//!
//! Null and `""` mean absent. Numbers and booleans may be quoted, a whole float is an integer, a
//! number is a string, a choice may be in any letter case, and an array or object may come as JSON
//! text. A string marked with `mark_comma_separated` may come as an array, or as the JSON text of
//! one. The schema's ranges and lengths are enforced here, so that no tool repeats them.

use std::cell::RefCell;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;
use serde_json::{Map, Number, Value};

use super::schema::{generate_input_schema, get_array_items};
use crate::util::schema::COMMA_SEPARATED;

type JsonObject = Map<String, Value>;

/// 2^53 - 1: every integer up to this magnitude is exact as an `f64`.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// The arguments of a tool that takes none.
#[derive(Deserialize, JsonSchema)]
pub struct NoArguments {}

/// The arguments do not match the tool's input schema.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidArgumentsError(String);

pub(super) struct ParameterSchema(JsonObject);

impl ParameterSchema {
    pub(crate) fn from_type<Args: JsonSchema>() -> ParameterSchema {
        ParameterSchema(generate_input_schema::<Args>())
    }

    pub(crate) fn to_published_schema(&self) -> JsonObject {
        let mut as_object = self.0.clone();
        let properties = as_object["properties"].as_object_mut().into_iter().flatten();
        for property in properties.filter_map(|(_, property)| property.as_object_mut()) {
            property.shift_remove(COMMA_SEPARATED);
        }
        as_object
    }

    pub(crate) fn iter_properties(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0["properties"].as_object().into_iter().flatten()
    }

    pub(crate) fn is_required(&self, name: &str) -> bool {
        get_array_items(self.0.get("required")).iter().any(|required| required == name)
    }

    pub(crate) fn find_unknown_arguments(
        &self,
        arguments: &JsonObject,
    ) -> impl Iterator<Item = String> {
        let is_unknown = |name: &str| self.0["properties"].get(name).is_none();
        arguments
            .iter()
            .filter(move |(name, value)| is_unknown(name) && !is_absent(value))
            .map(|(name, _)| truncate_for_error(name))
    }

    pub(crate) fn reject_unknown_arguments(
        &self,
        arguments: &JsonObject,
    ) -> Result<(), InvalidArgumentsError> {
        let Some(unknown_name) = self.find_unknown_arguments(arguments).next() else {
            return Ok(());
        };
        let names: Vec<_> = self.iter_properties().map(|(name, _)| name.as_str()).collect();
        let hint = match names[..] {
            [] => "leave all arguments out".to_owned(),
            _ => format!("the arguments are {}", names.join(", ")),
        };
        Err(InvalidArgumentsError(format!("there is no argument `{unknown_name}`; {hint}")))
    }

    pub(crate) fn parse_arguments<Args: DeserializeOwned>(
        &self,
        mut arguments: JsonObject,
    ) -> Result<Args, InvalidArgumentsError> {
        let mut coerced_fields = Vec::new();
        for (name, schema) in self.iter_properties() {
            let is_empty_list =
                |value: &Value| schema["type"] == "string" && *value == Value::Array(Vec::new());
            let value = arguments.swap_remove(name).map(|value| decode_list(value, schema));
            let reason = match value.filter(|value| !is_absent(value) && !is_empty_list(value)) {
                Some(value) => match coerce_value(&value, schema)
                    .filter(|value| is_within_bounds(value, schema))
                {
                    Some(value) => {
                        coerced_fields.push((name.as_str(), value));
                        continue;
                    }
                    None => format!("cannot be {}", truncate_for_error(&value.to_string())),
                },
                None if self.is_required(name) => "is missing or empty".to_owned(),
                None => continue,
            };
            return Err(InvalidArgumentsError(format!(
                "`{name}` {reason}; give {}",
                describe_expected_value(schema)
            )));
        }
        deserialize_fields(coerced_fields)
    }
}

/// Tracks the current field, because serde's errors do not name it.
fn deserialize_fields<Args: DeserializeOwned>(
    fields: Vec<(&str, Value)>,
) -> Result<Args, InvalidArgumentsError> {
    let current_field = RefCell::new(None);
    let mut fields = fields.into_iter();
    let tracked_fields = std::iter::from_fn(|| {
        let field = fields.next();
        current_field.replace(field.as_ref().map(|(name, _)| *name));
        field
    });
    Args::deserialize(MapDeserializer::new(tracked_fields)).map_err(|error: serde_json::Error| {
        InvalidArgumentsError(match current_field.take() {
            Some(name) => format!("`{name}` is not valid: {error}"),
            None => format!("the arguments are not valid: {error}"),
        })
    })
}

fn is_absent(value: &Value) -> bool {
    value.is_null() || value == ""
}

fn is_comma_separated(schema: &Value) -> bool {
    schema[COMMA_SEPARATED] == true
}

/// Parses the JSON text of an array, if the argument is a comma-separated list.
fn decode_list(value: Value, schema: &Value) -> Value {
    let json = value.as_str().filter(|_| is_comma_separated(schema));
    json.and_then(|json| serde_json::from_str(json).ok()).map_or(value, Value::Array)
}

fn coerce_value(value: &Value, schema: &Value) -> Option<Value> {
    match (schema["type"].as_str(), value) {
        (Some("string"), _) => {
            let text = coerce_to_string(value, schema)?;
            let variants = get_array_items(schema.get("enum"));
            if variants.is_empty() {
                return Some(text.into());
            }
            let matches_text = |variant: &str| variant.eq_ignore_ascii_case(text.trim());
            variants.iter().find(|variant| variant.as_str().is_some_and(matches_text)).cloned()
        }
        (Some("integer"), _) => coerce_to_integer(&coerce_to_number(value)?).map(Value::Number),
        (Some("number"), _) => coerce_to_number(value).map(Value::Number),
        (Some("boolean"), _) => {
            match coerce_to_string(value, schema)?.trim().to_lowercase().as_str() {
                "true" | "1" => Some(true.into()),
                "false" | "0" => Some(false.into()),
                _ => None,
            }
        }
        (Some("array"), Value::Array(items)) => {
            items.iter().map(|item| coerce_value(item, &schema["items"])).collect()
        }
        (Some("array" | "object"), Value::String(json))
            if json.trim_start().starts_with(['[', '{']) =>
        {
            coerce_value(&serde_json::from_str(json).ok()?, schema)
        }
        (Some("array"), single_item) => {
            Some(vec![coerce_value(single_item, &schema["items"])?].into())
        }
        (Some("object"), Value::Object(fields)) => {
            let coerce_field = |(name, value): (&String, &Value)| {
                let schema =
                    schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                Some((name.clone(), coerce_value(value, schema)?))
            };
            fields.iter().map(coerce_field).collect::<Option<JsonObject>>().map(Value::Object)
        }
        (Some(_), _) => None,
        (None, _) => Some(value.clone()),
    }
}

fn coerce_to_string(value: &Value, schema: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Number(number) => match coerce_to_integer(number) {
            Some(integer) => Some(integer.to_string()),
            // An id above `MAX_SAFE_INTEGER` that was sent as a float has lost precision.
            None => (number.as_f64()?.abs() <= MAX_SAFE_INTEGER).then(|| number.to_string()),
        },
        Value::Array(items) if items.len() == 1 || is_comma_separated(schema) => {
            let items: Option<Vec<_>> =
                items.iter().map(|item| coerce_to_string(item, schema)).collect();
            Some(items?.join(","))
        }
        _ => None,
    }
}

fn coerce_to_number(value: &Value) -> Option<Number> {
    match value {
        Value::Number(number) => Some(number.clone()),
        Value::String(text) => text.trim().parse().ok(),
        _ => None,
    }
}

fn coerce_to_integer(number: &Number) -> Option<Number> {
    if !number.is_f64() {
        return Some(number.clone());
    }
    let float = number.as_f64()?;
    (float.fract() == 0.0 && float.abs() <= MAX_SAFE_INTEGER).then(|| (float as i64).into())
}

/// Returns the minimum, maximum and unit that `schema` sets for its type.
fn get_bounds(schema: &Value) -> (Option<f64>, Option<f64>, &'static str) {
    let (min, max, unit) = match schema["type"].as_str() {
        Some("string") => ("minLength", "maxLength", " characters"),
        Some("array") => ("minItems", "maxItems", " items"),
        _ => ("minimum", "maximum", ""),
    };
    (schema[min].as_f64(), schema[max].as_f64(), unit)
}

fn is_within_bounds(value: &Value, schema: &Value) -> bool {
    let size = match value {
        Value::String(text) => text.chars().count() as f64,
        Value::Array(items) => items.len() as f64,
        other => other.as_f64().unwrap_or_default(),
    };
    let (min, max, _) = get_bounds(schema);
    min.is_none_or(|min| size >= min) && max.is_none_or(|max| size <= max)
}

fn describe_expected_value(schema: &Value) -> String {
    let variants: Vec<_> =
        get_array_items(schema.get("enum")).iter().filter_map(Value::as_str).collect();
    if !variants.is_empty() {
        return format!("one of {}", variants.join(", "));
    }
    let type_description = match schema["type"].as_str() {
        Some("integer") => "a whole number",
        Some("number") => "a number",
        Some("boolean") => "true or false",
        Some("string") => "a string",
        Some("array") if schema["items"]["type"] == "string" => "an array of strings",
        Some("array") => "an array",
        Some("object") if schema["additionalProperties"]["type"] == "string" => {
            "an object of strings"
        }
        Some("object") => "an object",
        _ => "a value",
    };
    match get_bounds(schema) {
        (Some(min), Some(max), "") => format!("{type_description} from {min} to {max}"),
        (Some(min), Some(max), unit) => format!("{type_description} with {min} to {max}{unit}"),
        (Some(min), None, unit) => format!("{type_description}, at least {min}{unit}"),
        (None, Some(max), unit) => format!("{type_description}, at most {max}{unit}"),
        (None, None, _) => type_description.to_owned(),
    }
}

/// Truncates `text` to 60 characters, for quoting in an error message.
fn truncate_for_error(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
