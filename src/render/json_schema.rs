//! The field tables as a JSON Schema (draft 7) of YAML manifests.
//!
//! It is for editors, so it errs towards accepting: any value may be an expression, and `validate` has the last word.

use serde_json::{Map, Value as Json, json};

use super::explain::described;
use crate::eval::catalogue;
use crate::manifest::{Check, CheckLevel};
use crate::schema::{Field, FieldMode, Schema, Type, Variant};

/// How many of each numbered option an editor offers. All are accepted.
const SLOTS_OFFERED: u32 = 4;
const SIZE: &str = r"^\s*(current=)?[0-9.]+\s*[A-Za-z]*\s*$";
const NUMBER: &str = r"^\s*[-+]?[0-9.]+([eE][-+]?[0-9]+)?\s*$";

#[derive(Default)]
struct Builder {
    definitions: Map<String, Json>,
}

fn reference(name: &str) -> Json {
    json!({ "$ref": format!("#/definitions/{name}") })
}

/// One of `forms`, or an expression, or null.
fn open(forms: impl IntoIterator<Item = Json>) -> Json {
    json!({ "anyOf": forms.into_iter().chain([reference("expression")]).collect::<Json>() })
}

fn map_of(values: Json) -> Json {
    json!({ "type": ["object", "null"], "additionalProperties": values })
}

fn record(properties: Json) -> Json {
    json!({ "type": ["object", "null"], "properties": properties, "additionalProperties": false })
}

/// Matches these words in any case, without offering each spelling.
fn caseless(words: &[&str]) -> Json {
    let letter = |c: char| match c {
        _ if c.is_ascii_alphabetic() => format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase()),
        _ if c.is_ascii_digit() => c.to_string(),
        _ => format!("[{c}]"),
    };
    let words: Vec<String> = words.iter().map(|word| word.chars().map(letter).collect()).collect();
    json!({ "type": "string", "pattern": format!("^({})$", words.join("|")) })
}

fn scalar() -> Json {
    json!({ "type": ["string", "number", "boolean"] })
}

impl Builder {
    fn forms(&mut self, path: &str, ty: &Type) -> Vec<Json> {
        let spelt = |pattern: &str| json!({ "type": "string", "pattern": pattern });
        match ty {
            Type::Bool => vec![json!({ "type": "boolean" }), reference("switch")],
            Type::Int(least, i64::MAX) => vec![json!({ "type": "integer", "minimum": least }), spelt(NUMBER)],
            Type::Int(least, most) => {
                vec![json!({ "type": "integer", "minimum": least, "maximum": most }), spelt(NUMBER)]
            }
            Type::Number(least, _) => vec![json!({ "type": "number", "minimum": least }), spelt(NUMBER)],
            Type::Text(_) => vec![scalar()],
            Type::Enum(words) => {
                // YAML may read a word as a number, and YAML 1.1 reads `on` as a boolean.
                let read = |word: &&str| if *word == "on" { Some(true.into()) } else { word.parse::<Json>().ok() };
                let others = words.iter().filter_map(read).map(|value| json!({ "const": value, "doNotSuggest": true }));
                [json!({ "enum": words }), caseless(words)].into_iter().chain(others).collect()
            }
            Type::Size(_) => vec![spelt(SIZE), json!({ "type": "number", "minimum": 0 })],
            Type::Set(item, _) | Type::List(item, _) => {
                vec![json!({ "type": "array", "items": open(self.forms(path, item)) }), scalar()]
            }
            Type::Props(fields) => {
                let lists = fields.iter().any(|field| matches!(field.ty, Type::List(..)));
                [self.object(path, fields), scalar()]
                    .into_iter()
                    .chain(lists.then(|| json!({ "type": "array" })))
                    .collect()
            }
            Type::Object(fields) | Type::Slots(fields) => vec![self.object(path, fields)],
            Type::Rows(columns) => {
                let row = self.object(path, columns);
                vec![json!({ "type": "array", "items": open([row.clone(), json!({ "type": "string" })]) }), row]
            }
            Type::Keyed(_, columns) => vec![map_of(open([self.object(path, columns), json!({ "type": "string" })]))],
            Type::Open => vec![map_of(open([scalar()]))],
            Type::Any => vec![json!({})],
        }
    }

    fn field(&mut self, path: &str, field: &Field) -> Json {
        let mut schema = open(self.forms(path, &field.ty));
        schema["description"] = field.doc.into();
        if let Some(default) = field.default.filter(|_| !field.is_branch()) {
            schema["default"] = field.ty.read(default).to_redacted_json();
        }
        schema
    }

    fn object(&mut self, path: &str, fields: &[Field]) -> Json {
        let (mut named, mut numbered) = (Map::new(), Map::new());
        for field in fields.iter().filter(|field| field.mode != FieldMode::Computed) {
            let path = format!("{path}.{}", field.name);
            let schema = self.field(&path, field);
            let Some(slots) = field.slots else {
                named.insert(field.name.to_owned(), schema);
                continue;
            };
            self.definitions.insert(path.clone(), schema);
            named.extend((0..slots.min(SLOTS_OFFERED)).map(|slot| (format!("{}{slot}", field.name), reference(&path))));
            numbered.extend((slots > SLOTS_OFFERED).then(|| (format!("^{}[0-9]+$", field.name), reference(&path))));
        }
        let required: Vec<&str> = fields.iter().filter(|field| field.required).map(|field| field.name).collect();
        let mut object = json!({ "type": "object", "properties": named, "additionalProperties": false });
        if !numbered.is_empty() {
            object["patternProperties"] = numbered.into();
        }
        if !required.is_empty() {
            object["required"] = required.into();
        }
        object
    }
}

/// What a block of this variant needs, and may not have. An expression may turn out null, so it passes.
fn variant(schema: &Schema, variant: &Variant) -> Json {
    let foreign: Map<String, Json> =
        schema.foreign_to(variant).map(|field| (field.name.to_owned(), reference("expression"))).collect();
    json!({
        "if": { "properties": { Variant::FIELD: { "const": variant.name } }, "required": [Variant::FIELD] },
        "then": { "required": variant.required, "properties": foreign },
    })
}

/// `properties` with those that every block and module takes.
fn repeatable(mut properties: Json) -> Json {
    let addresses = json!({ "type": ["array", "string", "null"], "items": { "type": "string" } });
    properties["count"] = described("count", open([json!({ "type": "integer", "minimum": 0 })]));
    properties["for_each"] = described("for_each", open([json!({ "type": ["object", "array"] })]));
    properties["depends_on"] = described("depends_on", addresses);
    properties
}

pub fn json_schema() -> Json {
    let (mut builder, text, flag) = (Builder::default(), json!({ "type": "string" }), json!({ "type": "boolean" }));
    let variable = json!({
        "type": { "type": "string", "examples": ["string", "number", "bool", "list(string)", "map(string)"] },
        "default": {}, "description": text, "sensitive": flag, "nullable": flag, "validation": { "type": ["object", "array"] },
    });
    let mut module = record(repeatable(json!({ "source": text, "inputs": open([json!({ "type": "object" })]) })));
    module["required"] = json!(["source"]);
    let mut check = record(repeatable(json!({
        "condition": open([flag]), "error_message": text, "level": { "enum": CheckLevel::ALL.map(CheckLevel::name) },
    })));
    if let Some(properties) = check["properties"].as_object_mut() {
        properties.retain(|key, _| Check::KEYS.contains(&key.as_str()));
    }
    check["required"] = json!(["condition", "error_message"]);
    let mut sections = json!({
        "stack": described("stack", json!({ "type": ["string", "number", "null"] })),
        "variables": described("variables", map_of(record(variable))),
        "locals": described("locals", map_of(json!({}))),
        "modules": described("modules", map_of(module)),
        "outputs": described("outputs", map_of(json!({}))),
        "checks": described("checks", map_of(check)),
        "data": record(json!({})),
        "ephemeral": record(json!({})),
    });
    for (name, schema) in catalogue() {
        let mut block = builder.object(&name, schema.fields());
        block["type"] = json!(["object", "null"]);
        if !schema.variants.is_empty() {
            block["allOf"] = schema.variants.iter().map(|it| variant(schema, it)).collect();
        }
        if name != "cluster" {
            block["properties"] = repeatable(block["properties"].take());
            block = map_of(block);
        }
        block["description"] = schema.root().doc.into();
        match name.split_once('.') {
            Some((section, kind)) => sections[section]["properties"][kind] = block,
            None => sections[&name] = block,
        }
    }
    let words = caseless(&["true", "false", "yes", "no", "on", "off", "0", "1"]);
    let mut definitions = builder.definitions;
    definitions.insert("switch".into(), json!({ "anyOf": [words, { "type": "integer", "minimum": 0, "maximum": 1 }] }));
    definitions
        .insert("expression".into(), json!({ "type": ["string", "null"], "pattern": r"\$\{", "doNotSuggest": true }));
    let mut root = record(sections);
    root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    root["title"] = "pxctl manifest".into();
    root["patternProperties"] = json!({ "^x-": {} });
    root["definitions"] = definitions.into();
    root
}
