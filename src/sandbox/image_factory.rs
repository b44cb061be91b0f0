//! A stand-in for the Talos Image Factory: it stores schematics, and serves a token image for each.

use serde_json::json;
use serde_yaml::{Mapping, Value};
use sha2::{Digest, Sha256};

use super::error::{Error, Result};
use super::http::Reply;
use super::inspector::qcow2_header;
use super::state::Cluster;
use super::text::GIB;

/// What a part of a schematic may hold. The order of a record's fields is the order in which they are hashed.
enum Shape {
    Text,
    Number,
    Flag,
    List(&'static Shape),
    Record(&'static [(&'static str, Shape)]),
    Any,
}

use Shape::{Any, Flag, List, Number, Record, Text};

const SCHEMATIC: Shape = Record(&[
    ("owner", Text),
    ("overlay", Record(&[("image", Text), ("name", Text), ("options", Any)])),
    (
        "customization",
        Record(&[
            ("embeddedMachineConfiguration", Text),
            ("extraKernelArgs", List(&Text)),
            ("meta", List(&Record(&[("key", Number), ("value", Text)]))),
            ("systemExtensions", Record(&[("officialExtensions", List(&Text))])),
            ("bootloader", Text),
            ("secureboot", Record(&[("enrollKeys", Text), ("includeWellKnownCertificates", Flag)])),
            ("diskImage", Record(&[("sectorSize", Number)])),
        ]),
    ),
]);

pub fn answer(cluster: &mut Cluster, method: &str, path: &[&str], body: &[u8]) -> Result<Reply> {
    let missing = || Error::with_status(404, "not found");
    match (method, path) {
        ("POST", ["schematics"]) => {
            let text = canonical(body).map_err(|problem| Error::with_status(400, problem))?;
            let id = hex::encode(Sha256::digest(&text));
            cluster.schematics.insert(id.clone(), text.clone());
            Ok(Reply::json(201, &json!({ "id": id, "schematic": text })))
        }
        ("GET", ["schematics", id]) => Ok(Reply::bytes(cluster.schematics.get(*id).ok_or_else(missing)?.clone())),
        ("GET" | "HEAD", ["image", id, version, file]) if cluster.schematics.contains_key(*id) => {
            let header = if file.ends_with(".qcow2") { qcow2_header(GIB) } else { Vec::new() };
            Ok(Reply::bytes([header, format!("{id} {version} {file}\n").into_bytes()].concat()))
        }
        _ => Err(missing()),
    }
}

/// The text whose hash is the schematic's ID.
fn canonical(body: &[u8]) -> Result<String, String> {
    let sent: Value = serde_yaml::from_slice(body).map_err(|error| error.to_string())?;
    let Value::Mapping(mut schematic) = conform(&sent, &SCHEMATIC, "schematic")? else {
        return Err("a schematic is a map".into());
    };
    schematic.entry("customization".into()).or_insert(Mapping::new().into());
    Ok(lines(&schematic.into(), 4).into_iter().map(|line| line + "\n").collect())
}

/// Checks a value against its shape, puts fields in order and leaves out the empty ones.
fn conform(value: &Value, shape: &Shape, name: &str) -> Result<Value, String> {
    Ok(match (shape, value) {
        (Record(_), Value::Null) => Mapping::new().into(),
        (_, Value::Null) | (Text, Value::String(_)) | (Number, Value::Number(_)) | (Flag, Value::Bool(_)) => {
            value.clone()
        }
        (Text, Value::Number(_) | Value::Bool(_)) => scalar(value).into(),
        (List(item), Value::Sequence(items)) => {
            Value::Sequence(items.iter().map(|value| conform(value, item, name)).collect::<Result<_, _>>()?)
        }
        (Record(fields), Value::Mapping(sent)) => {
            if let Some(key) = sent.keys().find(|key| fields.iter().all(|(known, _)| key.as_str() != Some(known))) {
                return Err(format!("field {} not found in {name}", scalar(key)));
            }
            let mut record = Mapping::new();
            for (key, shape) in *fields {
                let field = conform(sent.get(key).unwrap_or(&Value::Null), shape, key)?;
                if !is_empty(&field) {
                    record.insert((*key).into(), field);
                }
            }
            record.into()
        }
        (Any, Value::Mapping(sent)) => {
            let mut entries: Vec<_> = sent.iter().collect();
            entries.sort_by_key(|(key, _)| scalar(key));
            let entries = entries.into_iter().map(|(key, value)| Ok((key.clone(), conform(value, &Any, name)?)));
            Value::Mapping(entries.collect::<Result<_, String>>()?)
        }
        (Any, _) => value.clone(),
        _ => return Err(format!("{name} has the wrong type")),
    })
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Sequence(items) => items.is_empty(),
        Value::Mapping(entries) => entries.is_empty(),
        _ => false,
    }
}

/// Lays a value out as Go's YAML writer does, which indents to the next multiple of four columns.
fn lines(value: &Value, indent: usize) -> Vec<String> {
    let mut out = Vec::new();
    match value {
        Value::Mapping(entries) if !entries.is_empty() => {
            for (key, value) in entries {
                if matches!(value, Value::Mapping(_) | Value::Sequence(_)) && !is_empty(value) {
                    out.push(format!("{}:", scalar(key)));
                    out.extend(lines(value, 4).iter().map(|line| format!("{:indent$}{line}", "")));
                } else {
                    out.push(format!("{}: {}", scalar(key), scalar(value)));
                }
            }
        }
        Value::Sequence(items) if !items.is_empty() => {
            let item_lines = items.iter().flat_map(|item| lines(item, 2).into_iter().enumerate());
            out.extend(item_lines.map(|(row, line)| format!("{} {line}", if row == 0 { '-' } else { ' ' })));
        }
        _ => out.push(scalar(value)),
    }
    out
}

fn scalar(value: &Value) -> String {
    let written = serde_yaml::to_string(value).unwrap_or_default().trim_end().to_owned();
    let Value::String(text) = value else { return written };
    // Go uses double quotes for text that would read as another type, and single ones for awkward punctuation.
    let retyped =
        serde_yaml::from_str(text).is_ok_and(|read| matches!(read, Value::Null | Value::Bool(_) | Value::Number(_)));
    let old_boolean = matches!(text.to_lowercase().as_str(), "y" | "n" | "yes" | "no" | "on" | "off");
    if retyped || old_boolean || written.contains('\n') { json!(text).to_string() } else { written }
}
