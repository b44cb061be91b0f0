//! A schematic as the factory prints it before hashing: its fields in a fixed order, without the empty ones.

use serde_json::Map;

use crate::model::{Value, nearest};
use crate::pve::Json;
use crate::schema::{Attributes, Problem};

enum Shape {
    Text,
    /// One of these in any case. The first is the same as none.
    Word(&'static [&'static str]),
    Flag,
    Number,
    List(&'static Shape),
    Record(&'static [(&'static str, Shape)]),
    Free,
}

const OVERLAY: Shape = Shape::Record(&[("image", Shape::Text), ("name", Shape::Text), ("options", Shape::Free)]);
const CUSTOMIZATION: Shape = Shape::Record(&[
    ("embeddedMachineConfiguration", Shape::Text),
    ("extraKernelArgs", Shape::List(&Shape::Text)),
    ("meta", Shape::List(&Shape::Record(&[("key", Shape::Number), ("value", Shape::Text)]))),
    ("systemExtensions", Shape::Record(&[("officialExtensions", Shape::List(&Shape::Text))])),
    ("bootloader", Shape::Word(&["none", "dual-boot", "sd-boot", "grub"])),
    ("secureboot", Shape::Record(&[("enrollKeys", Shape::Text), ("includeWellKnownCertificates", Shape::Flag)])),
    ("diskImage", Shape::Record(&[("sectorSize", Shape::Number)])),
]);
const SCHEMATIC: Shape = Shape::Record(&[("overlay", OVERLAY), ("customization", CUSTOMIZATION)]);

/// The schematic as JSON, checked against the factory's fields. Unknown parts are left out.
pub fn document(attributes: &Attributes) -> Result<Json, Problem> {
    let parts = ["overlay", "customization"].into_iter().filter_map(|name| Some((name, attributes.get(name)?.clone())));
    let mut document = read(&SCHEMATIC, &Value::map(parts), "")?;
    if document.get("customization").is_none() {
        document["customization"] = Json::Object(Map::new());
    }
    Ok(document)
}

fn is_empty(json: &Json) -> bool {
    json.is_null()
        || *json == ""
        || *json == false
        || *json == 0
        || json.as_array().is_some_and(Vec::is_empty)
        || json.as_object().is_some_and(Map::is_empty)
}

fn read(shape: &Shape, value: &Value, path: &str) -> Result<Json, Problem> {
    let expected = |what: &str| Problem::new(path, format!("`{path}`: expected {what}, found {}", value.type_name()));
    let within = |name: &dyn std::fmt::Display| format!("{path}.{name}").trim_start_matches('.').to_owned();
    match shape {
        _ if value.is_null() || value.is_unknown() => Ok(Json::Null),
        Shape::Free => Ok(value.to_redacted_json()),
        Shape::Text => value.to_text().map(Json::from).ok_or_else(|| expected("text")),
        Shape::Word(words) => {
            let text = value.to_text().unwrap_or_default();
            match words.iter().position(|word| word.eq_ignore_ascii_case(&text)) {
                Some(0) => Ok(Json::Null),
                Some(index) => Ok(words[index].into()),
                None if value.as_str() == Some("") => Ok(Json::Null),
                None => Err(Problem::new(path, format!("`{path}`: expected one of {}", words.join(", ")))),
            }
        }
        Shape::Flag => value.as_bool().map(Json::from).ok_or_else(|| expected("true or false")),
        Shape::Number => value.as_i64().map(Json::from).ok_or_else(|| expected("a whole number")),
        Shape::List(item) => {
            // One block in HCL is an object, where several are a list.
            let items = value
                .as_items()
                .or(value.as_map().map(|_| std::slice::from_ref(value)))
                .ok_or_else(|| expected("a list"))?;
            items.iter().enumerate().map(|(index, value)| read(item, value, &within(&index))).collect()
        }
        Shape::Record(fields) => {
            let mut record = Map::new();
            for (key, value) in value.as_map().ok_or_else(|| expected("a map"))? {
                let same = |name: &str| name.eq_ignore_ascii_case(&key.replace('_', ""));
                let Some((name, shape)) = fields.iter().find(|(name, _)| same(name)) else {
                    let hint = nearest(key, fields.iter().map(|(name, _)| *name))
                        .map(|name| format!("did you mean `{name}`?"));
                    return Err(Problem {
                        hint,
                        ..Problem::new(within(key), format!("unknown key `{key}` in `{path}`")).in_key()
                    });
                };
                record.extend(
                    Some(read(shape, value, &within(key))?)
                        .filter(|json| !is_empty(json))
                        .map(|json| ((*name).to_owned(), json)),
                );
            }
            Ok(Json::Object(record))
        }
    }
}

/// The canonical text, unless it depends on choices of the factory's YAML writer that are not known for certain.
pub fn text(document: &Json) -> Option<String> {
    // The factory prints these two even when they are empty.
    if document.get("overlay").is_some_and(|overlay| ["image", "name"].iter().any(|key| overlay.get(key).is_none())) {
        return None;
    }
    Some(lines(&SCHEMATIC, document)?.join("\n") + "\n")
}

/// Text that any YAML writer leaves unquoted.
fn plain(text: &str) -> Option<String> {
    let is_keyword =
        ["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&text.to_lowercase().as_str());
    let simple = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_./=,+-".contains(c));
    (simple && !is_keyword).then(|| text.to_owned())
}

fn lines(shape: &Shape, json: &Json) -> Option<Vec<String>> {
    let indent = |first: &'static str, rest: &'static str, lines: Vec<String>| {
        lines
            .into_iter()
            .enumerate()
            .map(move |(index, line)| format!("{}{line}", if index == 0 { first } else { rest }))
    };
    let mut all = Vec::new();
    match shape {
        Shape::Free => return None,
        Shape::Text | Shape::Word(_) => all.push(plain(json.as_str()?)?),
        Shape::Flag | Shape::Number => all.push(json.to_string()),
        Shape::List(item) => {
            for member in json.as_array()? {
                // Whether an empty field of a list's member is printed is not known.
                if matches!(item, Shape::Record(fields) if member.as_object()?.len() < fields.len()) {
                    return None;
                }
                all.extend(indent("- ", "  ", lines(item, member)?));
            }
        }
        Shape::Record(fields) => {
            for (name, shape, value) in fields.iter().filter_map(|(name, shape)| Some((name, shape, json.get(name)?))) {
                match (shape, lines(shape, value)?) {
                    (Shape::Record(_), inner) if inner.is_empty() => all.push(format!("{name}: {{}}")),
                    (Shape::Record(_) | Shape::List(_), inner) => {
                        all.extend([format!("{name}:")].into_iter().chain(indent("    ", "    ", inner)))
                    }
                    (_, inner) => all.push(format!("{name}: {}", inner.concat())),
                }
            }
        }
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn id(schematic: Json) -> Option<String> {
        let mut attributes = Attributes::default();
        attributes
            .extend(schematic.as_object().unwrap().iter().map(|(name, part)| (name.clone(), Value::from_json(part))));
        super::super::predicted_id(&attributes)
    }

    /// IDs that the factory's own tests and public repositories give.
    #[test]
    fn ids_are_those_of_the_factory() {
        let extensions = json!({ "systemExtensions": { "officialExtensions": ["siderolabs/qemu-guest-agent"] } });
        for (schematic, start) in [
            (json!({}), "376567988ad370138ad8b2698212367b"),
            (
                json!({ "customization": { "extraKernelArgs": [], "secureboot": {} } }),
                "376567988ad370138ad8b2698212367b",
            ),
            (json!({ "customization": extensions }), "ce4c980550dd2ab1b17bbf2b08801c7e"),
            (
                json!({ "customization": { "extra_kernel_args": ["noapic", "nolapic"] } }),
                "9cba8e32753f91a16c1837ab8abf356a",
            ),
            (
                json!({ "customization": { "meta": [{ "key": 10, "value": "foo" }] } }),
                "d308a2a5ee2277bed5fbaa104fcbc8d5",
            ),
            (
                json!({ "overlay": { "name": "rpi_generic", "image": "siderolabs/sbc-raspberrypi" } }),
                "ee21ef4a5ef808a9b7484cc0dda0f250",
            ),
            (
                json!({ "customization": { "secureboot": { "includeWellKnownCertificates": true } } }),
                "fa8e05f142a851d3ee568eb0a8e5841e",
            ),
            (json!({ "customization": { "diskImage": { "sectorSize": 4096 } } }), "92833e9ddd9bb9e11b2464fa5525429f"),
        ] {
            assert_eq!(&id(schematic.clone()).unwrap()[..32], start, "{schematic}");
        }
    }

    #[test]
    fn an_id_in_doubt_is_left_to_the_factory() {
        assert_eq!(id(json!({ "customization": { "extraKernelArgs": ["-console"] } })), None);
        assert_eq!(id(json!({ "overlay": { "name": "a", "options": { "b": 1 } } })), None);
        assert_eq!(id(json!({ "factory": "https://factory.example.net" })), None);
    }
}
