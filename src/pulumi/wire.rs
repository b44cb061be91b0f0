//! Values as Pulumi's protocol spells them. Unknowns and secrets travel both ways.

use std::collections::{BTreeMap, BTreeSet};

use prost_types::value::Kind;
use prost_types::{ListValue, Struct, Value as Wire};

use crate::model::{Data, Marks, Number, Value};

/// The key that makes a map stand for something else, and its values.
const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";
const OUTPUT: &str = "d0e6a833031e9bbcd3f4e8bde6ca49a4";
const RESOURCE: &str = "5cf8f73096256a8f31e491e813e4eb8e";
/// What stands for an unknown string, boolean, number, list, map, asset and archive. The first serves for all.
const UNKNOWNS: [&str; 7] = [
    "04da6b54-80e4-46f7-96ec-b56ff0331ba9",
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
    "030794c1-ac77-496b-92df-f27374a8bd58",
    "e48ece36-62e2-4504-bad9-02848725956a",
];

pub fn unknown() -> Value {
    Value::unknown("another resource's output")
}

fn text(wire: Option<&Wire>) -> Option<&str> {
    if let Kind::StringValue(text) = wire?.kind.as_ref()? { Some(text) } else { None }
}

fn read_map(Struct { fields }: &Struct) -> Value {
    let member = |name: &str| fields.get(name).map(read);
    let first = |names: &[&str]| {
        names.iter().filter_map(|name| member(name)).find(|it| !it.is_null() && it.as_str() != Some(""))
    };
    match text(fields.get(SIGNATURE)) {
        None => Value::map(fields.iter().map(|(name, wire)| (name, read(wire)))),
        Some(SECRET) => member("value").unwrap_or(Value::NULL).marked(Marks::SENSITIVE),
        Some(OUTPUT) => {
            let is_secret = member("secret").and_then(|flag| flag.as_bool()) == Some(true);
            member("value").unwrap_or_else(unknown).marked(if is_secret { Marks::SENSITIVE } else { Marks::NONE })
        }
        // A resource's ID is empty while it is unknown, and a component has none.
        Some(RESOURCE) if fields.contains_key("id") => first(&["id"]).unwrap_or_else(unknown),
        Some(RESOURCE) => first(&["urn"]).unwrap_or(Value::NULL),
        // An asset or an archive.
        Some(_) => first(&["path", "uri", "text"]).unwrap_or(Value::NULL),
    }
}

fn read(wire: &Wire) -> Value {
    match &wire.kind {
        None | Some(Kind::NullValue(_)) => Value::NULL,
        Some(Kind::BoolValue(flag)) => (*flag).into(),
        Some(Kind::NumberValue(number)) => {
            Number::from_f64(*number).map_or_else(|| number.to_string().into(), Value::from)
        }
        Some(Kind::StringValue(text)) if UNKNOWNS.contains(&text.as_str()) => unknown(),
        Some(Kind::StringValue(text)) => text.as_str().into(),
        Some(Kind::ListValue(list)) => Value::list(list.values.iter().map(read)),
        Some(Kind::StructValue(map)) => read_map(map),
    }
}

pub type Properties = BTreeMap<String, Value>;

pub fn properties(wire: Option<&Struct>) -> Properties {
    wire.into_iter().flat_map(|map| &map.fields).map(|(name, wire)| (name.clone(), read(wire))).collect()
}

fn map(entries: impl IntoIterator<Item = (impl Into<String>, Wire)>) -> Wire {
    Kind::StructValue(Struct { fields: entries.into_iter().map(|(name, wire)| (name.into(), wire)).collect() }).into()
}

pub fn write(value: &Value) -> Wire {
    let plain: Wire = match &value.data {
        Data::Null => return Kind::NullValue(0).into(),
        Data::Unknown(_) => UNKNOWNS[0].into(),
        Data::Bool(flag) => (*flag).into(),
        Data::Number(number) => number.to_f64().into(),
        Data::String(text) => (&**text).into(),
        Data::List(items) | Data::Set(items) => {
            Kind::ListValue(ListValue { values: items.iter().map(write).collect() }).into()
        }
        Data::Map(entries) => map(entries.iter().map(|(name, value)| (name, write(value)))),
    };
    if value.marks.is_secret() { map([(SIGNATURE, SECRET.into()), ("value", plain)]) } else { plain }
}

pub fn structure(properties: &Properties) -> Struct {
    Struct { fields: properties.iter().map(|(name, value)| (name.clone(), write(value))).collect() }
}

fn members(wire: &Wire) -> Option<&BTreeMap<String, Wire>> {
    if let Kind::StructValue(map) = wire.kind.as_ref()? { Some(&map.fields) } else { None }
}

/// The resources that the outputs within a value come from.
fn dependencies(wire: &Wire) -> BTreeSet<String> {
    match (&wire.kind, members(wire)) {
        (Some(Kind::ListValue(list)), _) => list.values.iter().flat_map(dependencies).collect(),
        (_, Some(fields)) if text(fields.get(SIGNATURE)) == Some(OUTPUT) => {
            let urns = fields.get("dependencies").map(read).unwrap_or(Value::NULL);
            let urns = urns.as_items().unwrap_or_default().iter().filter_map(Value::to_text);
            urns.chain(fields.get("value").into_iter().flat_map(dependencies)).collect()
        }
        (_, fields) => fields.into_iter().flat_map(BTreeMap::values).flat_map(dependencies).collect(),
    }
}

/// Those of each member of a map. Returns `None` if the map holds no outputs, or is one as a whole.
pub fn member_dependencies(wire: &Wire) -> Option<BTreeMap<String, BTreeSet<String>>> {
    let fields = members(wire).filter(|fields| !fields.contains_key(SIGNATURE) && !dependencies(wire).is_empty())?;
    Some(fields.iter().map(|(name, wire)| (name.clone(), dependencies(wire))).collect())
}

/// A map of values that each say what they come from.
pub fn outputs<'a>(entries: impl Iterator<Item = (&'a String, &'a (Value, BTreeSet<String>))>) -> Wire {
    let output = |(value, urns): &(Value, BTreeSet<String>)| {
        let urns = write(&Value::list(urns.iter().map(|urn| Value::from(urn.as_str()))));
        let known = (!value.is_unknown()).then(|| ("value", write(&Value { marks: Marks::NONE, ..value.clone() })));
        let parts = [(SIGNATURE, OUTPUT.into()), ("secret", value.marks.is_secret().into()), ("dependencies", urns)];
        map(parts.into_iter().chain(known))
    };
    map(entries.map(|(name, entry)| (name, output(entry))))
}
