//! Pulumi's names for kinds and attributes: `pxctl:index:HaRule`, `cloudInit.sshKeys`.

use super::PACKAGE;
use super::wire::Properties;
use crate::model::{Data, Marks, Value};
use crate::schema::{Field, Schema, Type};

pub const MODULE: &str = "pxctl:index:Module";
pub const RESTART: &str = "pxctl:index:Module/restart";

pub fn pascal(name: &str) -> String {
    let word =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect::<String>();
    name.split('_').map(word).collect()
}

pub fn camel(name: &str) -> String {
    name.split_once('_').map_or(name.to_owned(), |(first, rest)| format!("{first}{}", pascal(rest)))
}

pub fn resource_token(schema: &Schema) -> String {
    format!("{PACKAGE}:index:{}", pascal(schema.name()))
}

pub fn function_token(schema: &Schema) -> String {
    format!("{PACKAGE}:index:get{}", pascal(schema.name()))
}

/// The fields that a map of this type has as keys. None for one whose keys are the user's.
fn fields(ty: &Type) -> &[Field] {
    match ty {
        Type::Props(fields) | Type::Object(fields) | Type::Slots(fields) | Type::Rows(fields) => fields,
        _ => &[],
    }
}

/// The field that a key in either spelling means, and the key as a manifest spells it.
fn member<'a>(fields: &'a [Field], key: &str) -> Option<(&'a Field, String)> {
    let field =
        fields.iter().find(|field| field.answers_to(key) || field.slots.is_none() && camel(field.name) == key)?;
    Some((field, if field.slots.is_some() { key } else { field.name }.to_owned()))
}

/// Whose names a value is converted to.
#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    /// To a manifest's names.
    Manifest,
    /// To Pulumi's, as they were given.
    Inputs,
    /// To Pulumi's, in the very shapes that the schema promises.
    Outputs,
}

fn entries(fields: &[Field], value: &Value, spelling: Spelling) -> Value {
    let entry = |(key, item): (&String, &Value)| match member(fields, key) {
        Some((field, name)) => {
            (if spelling == Spelling::Manifest { name } else { camel(&name) }, convert(field, item, spelling))
        }
        None => (key.clone(), item.clone()),
    };
    match value.as_map() {
        Some(map) => {
            Value::map(map.iter().map(entry).filter(|(_, item)| spelling == Spelling::Manifest || !item.is_null()))
                .marked(value.marks)
        }
        None => value.clone(),
    }
}

/// Whether a field that takes a list of nodes shows the one that was chosen.
pub fn is_choice_of_node(field: &Field) -> bool {
    field.name == "node" && matches!(field.ty, Type::List(..) | Type::Set(..))
}

fn convert(field: &Field, value: &Value, spelling: Spelling) -> Value {
    let is_list = matches!(field.ty, Type::List(..) | Type::Set(..)) && !is_choice_of_node(field);
    let converted = match (&field.ty, &value.data) {
        (_, Data::Null | Data::Unknown(_)) => value.clone(),
        (Type::Rows(columns), Data::List(rows)) => Value::list(rows.iter().map(|row| entries(columns, row, spelling))),
        (Type::Keyed(_, columns), Data::Map(rows)) => {
            Value::map(rows.iter().map(|(key, row)| (key, entries(columns, row, spelling))))
        }
        (ty, Data::Map(_)) if !fields(ty).is_empty() => entries(fields(ty), value, spelling),
        (Type::Open, Data::Map(_)) => value.clone(),
        _ if spelling == Spelling::Outputs && field.is_branch() => Value::NULL,
        _ if spelling == Spelling::Outputs && is_list && value.as_items().is_none() => Value::list([value.clone()]),
        _ => value.clone(),
    };
    let is_secret = field.write_only && !converted.is_null();
    converted.marked(value.marks).marked(if is_secret { Marks::SENSITIVE } else { Marks::NONE })
}

fn whole(schema: &Schema, value: &Value, spelling: Spelling) -> Properties {
    entries(schema.fields(), value, spelling).as_map().cloned().unwrap_or_default()
}

/// A block's body. Keys that start with `__` are Pulumi's and the provider's own.
pub fn body(schema: &Schema, properties: &Properties) -> Value {
    let declared = properties.iter().filter(|(key, _)| !key.starts_with("__")).map(|(key, value)| (key, value.clone()));
    entries(schema.fields(), &Value::map(declared), Spelling::Manifest)
}

pub fn inputs(schema: &Schema, body: &Value) -> Properties {
    whole(schema, body, Spelling::Inputs)
}

pub fn outputs(schema: &Schema, value: &Value) -> Properties {
    whole(schema, value, Spelling::Outputs)
}

/// An attribute's path as Pulumi spells it: `cloudInit.user`, `firewall.rules[0]`, `extra["a-b"]`.
pub fn property_path(schema: &Schema, path: &str) -> String {
    let mut spelt = String::new();
    let mut known = schema.fields();
    // The key of an open map may have dots of its own.
    let is_open = schema.field(path).is_some_and(|field| matches!(field.ty, Type::Open));
    for part in path.splitn(if is_open { schema.chain(path).count() + 1 } else { usize::MAX }, '.') {
        match member(known, part) {
            Some((field, name)) => {
                spelt += &format!("{}{}", if spelt.is_empty() { "" } else { "." }, camel(&name));
                known = fields(&field.ty);
            }
            None if spelt.is_empty() => spelt += part,
            None if part.parse::<usize>().is_ok() => spelt += &format!("[{part}]"),
            None if part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => spelt += &format!(".{part}"),
            None => spelt += &format!("[{}]", serde_json::Value::from(part)),
        }
    }
    spelt
}

/// The attribute or branch that one of Pulumi's paths lies in.
pub fn attribute_path(schema: &Schema, path: &str) -> Option<String> {
    let mut names = Vec::new();
    let mut parent = schema.root();
    for part in path.split(['.', '[', ']', '"']).filter(|part| !part.is_empty()) {
        match member(parent.children(), part) {
            Some((field, name)) => {
                names.push(name);
                parent = field;
            }
            None if matches!(parent.ty, Type::Open) && part != "*" => names.push(part.to_owned()),
            None => break,
        }
    }
    (!names.is_empty()).then(|| names.join("."))
}
