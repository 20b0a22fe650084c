//! JSON Schemas in the subset that every client accepts: no references, no unions with null,
//! no type arrays and no numeric formats.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

type JsonObject = Map<String, Value>;

/// Returns the deserialization schema of `T`. An `Option` field is not `required`.
pub fn generate_input_schema<T: JsonSchema>() -> JsonObject {
    let mut schema = generate_schema::<T>(SchemaSettings::draft2020_12().for_deserialize());
    let properties = schema.entry("properties").or_insert_with(|| json!({}));
    if *properties == json!({}) {
        schema.insert("additionalProperties".into(), false.into());
    }
    schema
}

/// Returns the serialization schema of `T`. An `Option` should have `skip_serializing_if`; one
/// that serializes as `null` gets no `type`, the only way to allow null in this subset.
pub fn generate_output_schema<T: JsonSchema>() -> JsonObject {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    generate_schema::<T>(
        settings.with_transform(RecursiveTransform(remove_nullable_required_types)),
    )
}

/// Widens `schema` so that it also accepts objects that match `other`.
pub(super) fn widen_schema(schema: &mut JsonObject, other: &JsonObject) {
    let other_properties = other.get("properties").and_then(Value::as_object);
    if let Value::Object(properties) = schema.entry("properties").or_insert_with(|| json!({})) {
        for (name, other_property) in other_properties.into_iter().flatten() {
            let property = properties.entry(name).or_insert_with(|| other_property.clone());
            if let Value::Object(property) = property {
                property.retain(|key, value| {
                    key == "description" || other_property.get(key) == Some(value)
                });
            }
        }
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| get_array_items(other.get("required")).contains(name));
    }
}

/// Returns the items of an array keyword such as `required` or `enum`; empty if it is absent.
pub(super) fn get_array_items(keyword: Option<&Value>) -> &[Value] {
    keyword.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn generate_schema<T: JsonSchema>(mut settings: SchemaSettings) -> JsonObject {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let generator = settings.with_transform(RecursiveTransform(simplify_schema)).into_generator();
    let mut root = std::mem::take(generator.into_root_schema_for::<T>().ensure_object());
    // These are the Rust type's name and doc comment; the tool has its own.
    root.shift_remove("title");
    root.shift_remove("description");
    root.insert("type".into(), "object".into());
    root
}

fn remove_nullable_required_types(schema: &mut Schema) {
    let required = get_array_items(schema.get("required")).to_vec();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    for (name, property) in properties {
        let nullable = get_array_items(property.get("type")).contains(&json!("null"))
            || get_array_items(property.get("anyOf")).iter().any(is_null_schema);
        if let Value::Object(property) = property
            && nullable
            && required.iter().any(|required| required == name)
        {
            property.retain(|key, _| key == "description");
        }
    }
}

fn is_null_schema(schema: &Value) -> bool {
    schema["type"] == "null"
}

fn simplify_schema(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    remove_null_type(schema);
    flatten_enum_variants(schema);
    if schema.get("type").is_some_and(|type_name| type_name == "integer" || type_name == "number") {
        schema.shift_remove("format");
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    // The schema `true` accepts any value, but some clients support only object schemas.
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties
            .values_mut()
            .filter(|subschema| **subschema == true)
            .for_each(|subschema| *subschema = json!({}));
    }
    if let Some(subschema @ Value::Bool(true)) = schema.get_mut("items") {
        *subschema = json!({});
    }
}

fn remove_null_type(schema: &mut JsonObject) {
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        branches.retain(|branch| !is_null_schema(branch));
        if let [Value::Object(branch)] = branches.as_mut_slice() {
            for (key, value) in std::mem::take(branch) {
                schema.entry(key).or_insert(value);
            }
            schema.shift_remove("anyOf");
        }
    }
    if let Some(Value::Array(type_names)) = schema.get("type") {
        match type_names.iter().filter(|type_name| *type_name != "null").collect::<Vec<_>>()[..] {
            [type_name] => schema.insert("type".into(), type_name.clone()),
            _ => schema.shift_remove("type"),
        };
    }
    if let Some(Value::Array(variants)) = schema.get_mut("enum") {
        variants.retain(|variant| !variant.is_null());
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.shift_remove("default");
    }
}

/// An enum whose variants have doc comments is derived as a `oneOf` of constants.
fn flatten_enum_variants(schema: &mut JsonObject) {
    let mut variants = Vec::new();
    for branch in get_array_items(schema.get("oneOf")) {
        match (branch.get("const"), get_array_items(branch.get("enum"))) {
            (Some(variant), _) => variants.push(variant.clone()),
            (None, []) => return,
            (None, values) => variants.extend_from_slice(values),
        }
    }
    if !variants.is_empty() && variants.iter().all(Value::is_string) {
        schema.shift_remove("oneOf");
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), variants.into());
    }
}
