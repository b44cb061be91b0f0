//! The `nodes` of a rule or group: a map of priorities, which Proxmox spells `pve1:2,pve2`.

use std::collections::BTreeMap;

use crate::model::Value;
use crate::resource::preflight::Preflight;
use crate::resource::{Diff, Live, ResourceContext, Step};
use crate::schema::{Attributes, Field, Format, Problem, Type};

pub fn field() -> Field {
    Field::new("nodes", Type::Any, "Nodes with their priorities, such as `{ pve1: 2, pve2: 1 }`. The highest wins.")
}

/// Each node with its priority as text, from a map, a list or Proxmox's spelling.
fn pairs(value: &Value) -> Option<Vec<(String, String)>> {
    if let Some(entries) = value.as_map() {
        let priority = |value: &Value| if value.is_null() { "0".into() } else { value.to_text().unwrap_or_default() };
        return Some(entries.iter().map(|(node, value)| (node.clone(), priority(value))).collect());
    }
    let texts = value.as_items().unwrap_or(std::slice::from_ref(value)).iter().map(Value::to_text);
    let text = texts.collect::<Option<Vec<_>>>()?.join(",");
    let words = text.split([',', ';', ' ']).filter(|word| !word.is_empty());
    Some(words.map(|word| word.split_once(':').unwrap_or((word, "0"))).map(|(n, p)| (n.into(), p.into())).collect())
}

fn parse(value: &Value) -> Result<Value, Problem> {
    let unknown_shape = || Problem::new("nodes", "`nodes`: expected nodes and their priorities, such as { pve1: 2 }");
    let mut nodes = BTreeMap::new();
    for (node, priority) in pairs(value).filter(|pairs| !pairs.is_empty()).ok_or_else(unknown_shape)? {
        // A secret must not turn up in a message about it.
        let path = if value.marks.is_secret() { "nodes".to_owned() } else { format!("nodes.{node}") };
        let expected = |what: &str| Problem::new(&path, format!("`{path}`: expected {what}"));
        if let Some(fault) = Format::Id.fault(&node) {
            return Err(expected(&fault).in_key());
        }
        let priority: u32 = priority.parse().map_err(|_| expected("a priority, which is a whole number from 0"))?;
        if nodes.insert(node, Value::from(i64::from(priority))).is_some() {
            return Err(expected("each node once"));
        }
    }
    Ok(Value::map(nodes).marked(value.marks))
}

/// Gives the attribute its one form, so that spellings compare equal.
pub fn complete(attributes: &mut Attributes) -> Option<Problem> {
    let declared = attributes.get_mut("nodes").filter(|value| !value.is_unknown())?;
    parse(declared).map(|nodes| *declared = nodes).err()
}

pub fn read(live: &mut Live) {
    // What does not fit stays text, and shows as a difference.
    _ = complete(&mut live.attributes);
}

/// Respells the parameter, if the step has it.
pub fn write(resource: &ResourceContext, step: &mut Step) {
    let declared =
        resource.goal.desired().and_then(|desired| pairs(desired.attributes.get("nodes")?)).unwrap_or_default();
    let word = |(node, priority): &(String, String)| match priority.as_str() {
        "0" => node.clone(),
        _ => format!("{node}:{priority}"),
    };
    for (_, text) in step.request.params.iter_mut().filter(|(name, _)| name == "nodes") {
        *text = declared.iter().map(word).collect::<Vec<_>>().join(",");
    }
}

pub fn check(preflight: &mut Preflight, diff: &Diff) {
    let declared =
        diff.attribute("nodes").and_then(|attribute| attribute.after.as_ref()).filter(|nodes| !nodes.marks.is_secret());
    for node in declared.and_then(Value::as_map).into_iter().flat_map(BTreeMap::keys) {
        preflight.node(&format!("nodes.{node}"), node);
    }
}
