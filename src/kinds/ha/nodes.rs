//! The `nodes` of a rule or group: a map of priorities, which Proxmox spells `pve1:2,pve2`.

use std::collections::BTreeMap;

use crate::kinds::preflight::Preflight;
use crate::kinds::{Case, Diff, Live, Step};
use crate::model::Value;
use crate::schema::{Field, Format, Leaves, Problem, Type};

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
    let shapeless = || Problem::new("nodes", "`nodes`: expected nodes and their priorities, such as { pve1: 2 }");
    let mut nodes = BTreeMap::new();
    for (node, priority) in pairs(value).filter(|pairs| !pairs.is_empty()).ok_or_else(shapeless)? {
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

/// Gives the leaf its one form, so that spellings compare equal.
pub fn complete(leaves: &mut Leaves) -> Option<Problem> {
    let stated = leaves.get_mut("nodes").filter(|value| !value.is_unknown())?;
    parse(stated).map(|nodes| *stated = nodes).err()
}

pub fn read(live: &mut Live) {
    // What does not fit stays text, and shows as a difference.
    _ = complete(&mut live.leaves);
}

/// Respells the parameter, if the step has it.
pub fn write(case: &Case, step: &mut Step) {
    let stated = case.goal.desired().and_then(|desired| pairs(desired.leaves.get("nodes")?)).unwrap_or_default();
    let word = |(node, priority): &(String, String)| match priority.as_str() {
        "0" => node.clone(),
        _ => format!("{node}:{priority}"),
    };
    for (_, text) in step.request.params.iter_mut().filter(|(name, _)| name == "nodes") {
        *text = stated.iter().map(word).collect::<Vec<_>>().join(",");
    }
}

pub fn check(preflight: &mut Preflight, diff: &Diff) {
    let stated = diff.leaf("nodes").and_then(|leaf| leaf.after.as_ref()).filter(|nodes| !nodes.marks.is_secret());
    for node in stated.and_then(Value::as_map).into_iter().flat_map(BTreeMap::keys) {
        preflight.node(&format!("nodes.{node}"), node);
    }
}
