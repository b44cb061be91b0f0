//! Rule lists. A rule has a position and no ID.

use serde_json::{Value, json};

use super::{change, load, verify, with_digest};
use crate::sandbox::api::call::{Answer, Call, data, list, merged, sparse};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::api::sections::{check_digest, digest};
use crate::sandbox::error::{Error, Result, failure};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::firewall::Firewall;
use crate::sandbox::text::Map;

pub fn routes(all: &str) -> Vec<Route> {
    let one = format!("{all}/{{pos}}");
    let routes = [
        get(&one, read),
        post(all, create).takes(r"+rule !action:re([A-Za-z][\w-]{1,19}) !type:in|out|forward|group digest"),
        put(&one, update).takes("+rule +edit moveto:int(0..)"),
        delete(&one, remove).takes("digest"),
    ];
    let placed = routes.into_iter().map(|route| route.takes("pos:int(0..)"));
    placed.chain([get(all, |cluster, call| list(rows(cluster, call)?))]).collect()
}

/// The firewall's own rules, or those of the security group that the path names.
fn rules<'a>(firewall: &'a mut Firewall, call: &Call) -> Result<&'a mut Vec<Map>> {
    let Some(name) = call.get("group") else { return Ok(&mut firewall.rules) };
    let group = firewall.groups.get_mut(&name.to_lowercase());
    group.map(|group| &mut group.entries).ok_or_else(|| failure!("no such security group '{name}'"))
}

fn rows(cluster: &Cluster, call: &Call) -> Result<Vec<Value>> {
    let mut firewall = load(cluster, call);
    let fields = cluster.option_group("rule");
    let rules = rules(&mut firewall, call)?;
    let rows = rules.iter().enumerate().map(|(pos, rule)| {
        let version = verify::ip_version(cluster, call, rule).ok().flatten();
        merged(fields.row(rule), sparse(json!({ "pos": pos, "ipversion": version })))
    });
    Ok(with_digest(rows, json!(rules)))
}

fn position(call: &Call, count: usize) -> Result<usize> {
    call.number("pos").filter(|pos| *pos < count).ok_or_else(|| failure!("no rule at position {}", call.text("pos")))
}

/// Proxmox echoes the position as the path gave it, so here it is text and in the list a number.
fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let mut rows = rows(cluster, call)?;
    let mut row = rows.swap_remove(position(call, rows.len())?);
    row["pos"] = json!(call.text("pos"));
    data(row)
}

fn edited(cluster: &Cluster, call: &Call, mut rule: Map) -> Result<Map> {
    rule.extend(call.among(&cluster.option_group("rule")));
    for key in call.list("delete") {
        if matches!(key, "type" | "action") {
            return Err(Error::parameter("delete", format!("unable to delete required property '{key}'")));
        }
        rule.remove(key);
    }
    rule.retain(|_, value| !matches!(value.as_str(), "" | "0"));
    let enabled = rule.get("enable").is_some_and(|enable| enable != "0");
    rule.insert("enable".into(), u8::from(enabled).to_string());
    verify::rule(cluster, call, &mut rule).map(|()| rule)
}

/// Proxmox accepts `pos` and `digest` here, and ignores both.
fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    change(cluster, call, |cluster, firewall| {
        rules(firewall, call)?.insert(0, edited(cluster, call, Map::new())?);
        Ok(())
    })
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    change(cluster, call, |cluster, firewall| {
        let rules = rules(firewall, call)?;
        check_digest(call, &digest(json!(rules)))?;
        let pos = position(call, rules.len())?;
        let rule = rules.remove(pos);
        // `moveto` counts in the list as it was, and overrides every other field.
        match call.number::<usize>("moveto").filter(|before| *before != pos) {
            Some(before) => rules.insert((before - usize::from(before > pos)).min(rules.len()), rule),
            None => rules.insert(pos, edited(cluster, call, rule)?),
        }
        Ok(())
    })
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    change(cluster, call, |_, firewall| {
        let rules = rules(firewall, call)?;
        check_digest(call, &digest(json!(rules)))?;
        rules.remove(position(call, rules.len())?);
        Ok(())
    })
}
