//! TOML, edited in place.

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{FieldMap, SyntaxError, get_line_number};

pub(super) fn parse_fields(text: &str) -> Result<FieldMap, SyntaxError> {
    Ok(convert_table_to_json(parse_document(text)?.as_table()))
}

pub(super) fn set_fields(
    text: &str,
    keys: &[String],
    fields: &FieldMap,
) -> Result<String, SyntaxError> {
    let apply_edit = |text: &str| {
        let mut document = parse_document(text)?;
        let root_table: &mut dyn TableLike = document.as_table_mut();
        merge_fields(
            keys.iter().fold(root_table, |table, key| get_or_insert_table(table, key)),
            fields,
        );
        Ok(document.to_string())
    };
    // `toml_edit` writes every line ending as `\n`.
    let uses_crlf = text.split_once('\n').is_some_and(|(first_line, _)| first_line.ends_with('\r'));
    let convert_line_endings = |text: String| match uses_crlf {
        true => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => text,
    };
    // Append a new table at the end, so that trailing comments stay under their own table.
    // The result parses unless the entry, or an inline table of servers, already exists.
    let separator = if text.is_empty() {
        ""
    } else if text.ends_with('\n') {
        "\n"
    } else {
        "\n\n"
    };
    let appended = text.to_owned() + &convert_line_endings(separator.to_owned() + &apply_edit("")?);
    let is_new =
        keys.iter().try_fold(parse_document(text)?.as_item(), |item, key| item.get(key)).is_none();
    if is_new && parse_document(&appended).is_ok() {
        Ok(appended)
    } else {
        apply_edit(text).map(convert_line_endings)
    }
}

fn parse_document(text: &str) -> Result<DocumentMut, SyntaxError> {
    text.parse().map_err(|error: toml_edit::TomlError| SyntaxError {
        line: get_line_number(text.as_bytes(), error.span().map_or(0, |span| span.start)),
        cause: error.message().trim().replace('\n', ", "),
    })
}

fn merge_fields(table: &mut dyn TableLike, fields: &FieldMap) {
    for (key, value) in fields {
        match (value, table.get_mut(key).and_then(Item::as_value_mut)) {
            (Value::Object(fields), _) => merge_fields(get_or_insert_table(table, key), fields),
            (_, None) => drop(table.insert(key, Item::Value(convert_value_to_toml(value)))),
            (_, Some(old)) => update_value(old, value),
        }
    }
}

/// Preserves the comments around a value, and inside an array that is only appended to.
fn update_value(old: &mut toml_edit::Value, new: &Value) {
    match (convert_value_to_json(old), new, old) {
        (Value::Array(old_value), Value::Array(new_items), toml_edit::Value::Array(array))
            if new_items.starts_with(&old_value) =>
        {
            new_items[old_value.len()..]
                .iter()
                .for_each(|item| array.push(convert_value_to_toml(item)));
        }
        (old_value, _, _) if old_value == *new => {}
        (_, _, old) => {
            let decor = old.decor().clone();
            *old = convert_value_to_toml(new);
            *old.decor_mut() = decor;
        }
    }
}

fn get_or_insert_table<'a>(table: &'a mut dyn TableLike, key: &str) -> &'a mut dyn TableLike {
    if !table.get(key).is_some_and(Item::is_table_like) {
        let mut empty_table = Table::new();
        empty_table.set_implicit(true);
        table.insert(key, Item::Table(empty_table));
    }
    table.get_mut(key).and_then(Item::as_table_like_mut).expect("`key` is a table, inserted above")
}

fn convert_table_to_json(table: &dyn TableLike) -> FieldMap {
    let convert_item = |item: &Item| match item {
        Item::Value(value) => convert_value_to_json(value),
        Item::Table(table) => convert_table_to_json(table).into(),
        Item::ArrayOfTables(tables) => {
            tables.iter().map(|table| convert_table_to_json(table)).collect()
        }
        Item::None => Value::Null,
    };
    table.iter().map(|(key, item)| (key.to_owned(), convert_item(item))).collect()
}

fn convert_value_to_json(value: &toml_edit::Value) -> Value {
    match value {
        toml_edit::Value::String(text) => text.value().as_str().into(),
        toml_edit::Value::Integer(number) => (*number.value()).into(),
        toml_edit::Value::Float(number) => (*number.value()).into(),
        toml_edit::Value::Boolean(flag) => (*flag.value()).into(),
        toml_edit::Value::Datetime(time) => time.value().to_string().into(),
        toml_edit::Value::Array(items) => items.iter().map(convert_value_to_json).collect(),
        toml_edit::Value::InlineTable(table) => convert_table_to_json(table).into(),
    }
}

/// Supports the types that `setup` writes: integers, strings and arrays of strings.
fn convert_value_to_toml(value: &Value) -> toml_edit::Value {
    match (value, value.as_i64()) {
        (Value::Array(items), _) => items.iter().map(convert_value_to_toml).collect(),
        (_, Some(number)) => number.into(),
        (text, None) => text.as_str().unwrap_or_default().into(),
    }
}
