//! Reading SDN objects: as staged, as running, or as the difference between the two.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::checks::subnet_parts;
use super::objects::{SdnType, file_digest};
use crate::sandbox::api::call::{Answer, Call, data, list, merged};
use crate::sandbox::error::Result;
use crate::sandbox::schema::Fields;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sdn::{key, of_kind};
use crate::sandbox::text::{Map, value_of};

const READING: &str = "SDN.Audit|SDN.Allocate";

/// The running values, with the staged ones that differ under `pending`.
pub fn difference(fields: &Fields, running: Option<&Map>, staged: Option<&Map>) -> Option<Value> {
    let none = Map::new();
    let old = running.unwrap_or(&none);
    let mut row = fields.row(running.unwrap_or(&none));
    let Some(new) = staged else {
        return running.map(|_| merged(row, json!({ "state": "deleted", "pending": {} })));
    };
    let (names, mut changes): (Map, Map) = new.clone().into_iter().partition(|(key, _)| key == "type" || key == "vnet");
    if old != new {
        changes.retain(|key, value| old.get(key) != Some(value));
        let deleted = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key, "deleted"));
        row["pending"] = merged(fields.row(&changes), Value::from_iter(deleted));
        row["state"] = if running.is_some() { "changed" } else { "new" }.into();
    }
    Some(merged(row, json!(names)))
}

/// An object in the view that the call asks for, and its ACL path.
fn view(cluster: &Cluster, call: &Call, kind: SdnType, id: &str, digest: &str) -> Option<(Value, String)> {
    let [running, staged] = [&cluster.sdn.running, &cluster.sdn.staged].map(|all| all.get(&key(kind.plural(), id)));
    let fields = cluster.option_group(kind.plural());
    let (mut row, options) = match (call.flag("pending"), call.flag("running")) {
        (true, _) => (difference(&fields, running, staged)?, staged.or(running)?),
        (_, true) => (fields.row(running?), running?),
        _ => (merged(fields.row(staged?), json!({ "digest": digest })), staged?),
    };
    row[kind.name()] = id.into();
    if kind == SdnType::Subnet {
        let [zone, network, mask] = subnet_parts(id);
        let range = cluster.option_group("dhcp-range");
        let ranges = row["dhcp-range"].as_array().into_iter().flatten();
        let ranges: Vec<_> = ranges.filter_map(|text| range.parse(text.as_str()?).ok()).collect();
        let parts = json!({
            "id": id, "zone": zone, "network": network, "mask": mask, "cidr": format!("{network}/{mask}"),
            "dhcp-range": ranges,
        });
        row = merged(row, parts);
    }
    let wanted = kind != SdnType::Subnet || value_of(options, "vnet") == call.text("vnet");
    wanted.then(|| (row, kind.path(cluster, id, options)))
}

pub fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let kind = SdnType::of(call);
    let sdn = &cluster.sdn;
    if kind == SdnType::Subnet && !sdn.staged.contains_key(&key("vnets", call.text("vnet"))) {
        return Err(SdnType::Vnet.missing(call.text("vnet")));
    }
    let ids: BTreeSet<_> =
        [&sdn.running, &sdn.staged].into_iter().flat_map(|all| of_kind(all, kind.plural()).into_keys()).collect();
    let digest = file_digest(cluster, kind);
    let rows = ids.into_iter().filter_map(|id| view(cluster, call, kind, id, &digest));
    let visible = rows.filter(|(_, path)| cluster.may(&call.caller, path, READING)).map(|(row, _)| row);
    list(visible.filter(|row| call.get("type").is_none_or(|wanted| row["type"] == wanted)))
}

pub fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let kind = SdnType::of(call);
    let id = call.text(kind.name());
    let (row, path) = view(cluster, call, kind, id, &file_digest(cluster, kind)).ok_or_else(|| kind.missing(id))?;
    cluster.require(
        &call.caller,
        &path,
        if matches!(kind, SdnType::Zone | SdnType::Controller) { "SDN.Allocate" } else { READING },
    )?;
    data(row)
}
