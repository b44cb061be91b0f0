//! Aliases, and the entries of IP sets.

use serde_json::{Value, json};

use super::verify::{alias_version, literal_version};
use super::{NAME, change, load, with_digest};
use crate::sandbox::api::call::{Answer, Call, data, list, sparse};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::api::sections::{check_digest, digest};
use crate::sandbox::error::{Error, Result, failure};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::firewall::Firewall;
use crate::sandbox::text::{Map, map_of, value_of};

pub fn routes(base: &str) -> Vec<Route> {
    let [aliases, alias, set, entry] =
        ["aliases", "aliases/{name}", "ipset/{name}", "ipset/{name}/{*cidr}"].map(|rest| format!("{base}/{rest}"));
    vec![
        get(&aliases, alias_index),
        get(&alias, |cluster, call| data(alias_row(&take_alias(&mut load(cluster, call), call)?))),
        post(&aliases, save_alias).takes(&format!("!name:{NAME} !cidr:ip-or-cidr comment")),
        put(&alias, save_alias).takes(&format!("rename:{NAME} !cidr:ip-or-cidr comment digest")),
        delete(&alias, remove_alias).takes("digest"),
        get(&set, entry_index),
        get(&entry, |cluster, call| {
            data(entry_row(&take_entry(entries(&mut load(cluster, call), call)?, call.text("cidr"))?))
        }),
        post(&set, save_entry).takes("!cidr comment nomatch:bool"),
        put(&entry, save_entry).takes("comment digest nomatch:bool"),
        delete(&entry, remove_entry).takes("digest"),
    ]
}

/// A network of one address reads back as that address.
fn cidr(call: &Call) -> &str {
    let sent = call.text("cidr");
    sent.strip_suffix(if sent.contains(':') { "/128" } else { "/32" }).unwrap_or(sent)
}

fn alias_row(alias: &Map) -> Value {
    let mut row = sparse(json!(alias));
    row["ipversion"] = json!(literal_version(value_of(alias, "cidr")));
    row
}

fn alias_index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let aliases = load(cluster, call).aliases;
    list(with_digest(aliases.values().map(alias_row), json!(aliases)))
}

fn take_alias(firewall: &mut Firewall, call: &Call) -> Result<Map> {
    check_digest(call, &digest(json!(firewall.aliases)))?;
    firewall.aliases.remove(&call.text("name").to_lowercase()).ok_or_else(|| Error::parameter("name", "no such alias"))
}

/// An update replaces the alias, so a comment that is left out is lost.
fn save_alias(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    change(cluster, call, |_, firewall| {
        if call.method == "PUT" {
            take_alias(firewall, call)?;
        }
        let name = call.get("rename").unwrap_or(call.text("name"));
        let alias = map_of([("name", name), ("cidr", cidr(call)), ("comment", call.text("comment"))]);
        match firewall.aliases.insert(name.to_lowercase(), alias) {
            Some(_) => Err(Error::parameter("name", format!("alias '{name}' already exists"))),
            None => Ok(()),
        }
    })
}

fn remove_alias(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    change(cluster, call, |_, firewall| {
        check_digest(call, &digest(json!(firewall.aliases)))?;
        firewall.aliases.remove(&call.text("name").to_lowercase());
        Ok(())
    })
}

fn entries<'a>(firewall: &'a mut Firewall, call: &Call) -> Result<&'a mut Vec<Map>> {
    let name = call.text("name");
    let set = firewall.ipsets.get_mut(&name.to_lowercase()).ok_or_else(|| failure!("no such IPSet '{name}'"))?;
    check_digest(call, &digest(json!(set.entries)))?;
    Ok(&mut set.entries)
}

fn entry_row(entry: &Map) -> Value {
    let nomatch = (value_of(entry, "nomatch") == "1").then_some(1);
    sparse(json!({ "cidr": entry.get("cidr"), "comment": entry.get("comment"), "nomatch": nomatch }))
}

fn entry_index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let mut firewall = load(cluster, call);
    let entries = entries(&mut firewall, call)?;
    list(with_digest(entries.iter().map(entry_row), json!(entries)))
}

/// A new entry loses the bits after its prefix. Other calls find it only by that spelling.
fn cleaned(call: &Call) -> String {
    match call.text("cidr").parse::<ipnet::IpNet>() {
        Ok(net) if net.prefix_len() == net.max_prefix_len() => net.addr().to_string(),
        Ok(net) => net.trunc().to_string(),
        Err(_) => call.text("cidr").to_owned(),
    }
}

fn take_entry(entries: &mut Vec<Map>, cidr: &str) -> Result<Map> {
    let found = entries.iter().position(|entry| value_of(entry, "cidr") == cidr);
    found.map(|at| entries.remove(at)).ok_or_else(|| Error::parameter("cidr", "no such IP/Network"))
}

fn save_entry(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    change(cluster, call, |cluster, firewall| {
        let cidr = &if call.method == "POST" { cleaned(call) } else { call.text("cidr").to_owned() };
        let entries = entries(firewall, call)?;
        let refuse = |problem: String| Err(Error::parameter("cidr", problem));
        match (take_entry(entries, cidr), call.method.as_str()) {
            (Err(error), "PUT") => return Err(error),
            (Ok(_), "POST") => return refuse(format!("address '{cidr}' already exists")),
            _ if cidr.ends_with("/0") => return refuse("a zero prefix is not allowed in ipset entries".into()),
            _ if literal_version(cidr)
                .filter(|_| !cidr.contains('-'))
                .or(alias_version(cluster, call, cidr))
                .is_none() =>
            {
                return refuse(format!("no such alias '{cidr}'"));
            }
            _ => {}
        }
        entries.push(map_of([("cidr", cidr), ("comment", call.text("comment")), ("nomatch", call.text("nomatch"))]));
        entries.sort_by(|one, other| one.get("cidr").cmp(&other.get("cidr")));
        Ok(())
    })
}

fn remove_entry(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    change(cluster, call, |_, firewall| {
        entries(firewall, call)?.retain(|entry| value_of(entry, "cidr") != call.text("cidr"));
        Ok(())
    })
}
