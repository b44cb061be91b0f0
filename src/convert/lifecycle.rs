//! `depends_on`, `lifecycle` and `moved`.

use std::collections::BTreeSet;

use super::checks::is_condition;
use super::configuration::Resource;
use super::pass::{Attempt, Pass};
use super::source::Item;
use super::table::{self, is_within};
use super::tree::{Entry, Map, Node};
use super::{Concern, code};

/// `a.b` of `a.b["key"].c`, and the rest.
fn split_address(reference: &str) -> (&str, &str) {
    let reference = reference.trim_matches('"');
    let steps = if reference.starts_with("data.") { 3 } else { 2 };
    let ends = reference.match_indices(['.', '[']).map(|(at, _)| at);
    reference.split_at(ends.chain([reference.len()]).nth(steps - 1).unwrap_or(reference.len()))
}

/// `["key"]` of `["key"].id`.
fn key_of(rest: &str) -> &str {
    rest.find(']').filter(|_| rest.starts_with('[')).map_or("", |end| &rest[..=end])
}

pub fn list(members: impl IntoIterator<Item = String>) -> Node {
    Node::List(Map { entries: members.into_iter().map(|member| Entry::new("", member)).collect() })
}

/// Where `ignore_changes` finds what the provider has at `path`. `places` are those of the block's attributes.
fn places_of(path: &str, places: &[(String, String)]) -> Vec<String> {
    let path = path.trim_matches('"').replace('[', ".").replace([']', '"'], "");
    let path = match path.as_str() {
        "disks" => "disk".to_owned(),
        _ if let Some(number) = path.strip_prefix("ipconfig") => {
            return places_of(&format!("ipconfig.{number}"), places);
        }
        _ if path.starts_with("disks.") => "disk".to_owned(),
        _ => path,
    };
    // An entry of a map, such as `tags[0]`, stands for all of it.
    let related = places.iter().filter(|(theirs, _)| is_within(theirs, &path));
    let attribute = places.iter().filter(|(theirs, _)| is_within(&path, theirs) && !theirs.ends_with(char::is_numeric));
    let ours = related.chain(attribute).map(|(_, ours)| ours.trim_end_matches("[]"));
    let real = ours.flat_map(|ours| match ours.strip_prefix("_addresses") {
        Some("") => vec!["networks".to_owned()],
        Some(rest) if rest.matches('.').count() == 1 => Vec::new(),
        Some(rest) if let Some(slot) = rest.strip_suffix("_value") => {
            ["ip", "gw", "ip6", "gw6"].map(|name| format!("networks{slot}{name}")).to_vec()
        }
        Some(rest) => vec![format!("networks{rest}")],
        None => match ours.rsplit_once('.').map_or(("", ours), |split| split) {
            (slot, "_path" | "_source") => ["volume", "storage"].map(|name| format!("{slot}.{name}")).to_vec(),
            ("", "_expiry") => vec!["expire".to_owned()],
            (_, name) if name.starts_with('_') => Vec::new(),
            _ => vec![ours.to_owned()],
        },
    });
    real.collect()
}

impl Pass<'_> {
    /// What a block has to wait for in place of the Terraform address: the block, and its last provisioner.
    fn awaited(&self, address: &str) -> Vec<String> {
        if let Some(name) = address.strip_prefix("module.") {
            let is_there = self.module().calls.contains_key(name) && !self.is_dropped(self.index, address);
            return Vec::from_iter(is_there.then(|| address.to_owned()));
        }
        let Some(resource) = self.resource(address).filter(|_| self.is_available(address)) else { return Vec::new() };
        if let Some(host) = &resource.host {
            return self.resource(host).map(Resource::target).into_iter().collect();
        }
        let own = (!matches!(resource.kind(), "run" | "local" | "nothing")).then(|| resource.target());
        own.into_iter().chain(self.last_run(address)).collect()
    }

    fn last_run(&self, address: &str) -> Option<String> {
        let is_there =
            self.is_available(address) && !self.is_dropped(self.index, &format!("provisioners of {address}"));
        self.resource(address)?.runs.last().filter(|_| is_there).map(|label| format!("run.{label}"))
    }

    /// Adds `depends_on` for these blocks, which become one at `own`. Terraform waits for a resource's provisioners too.
    pub fn add_dependencies(&mut self, blocks: &[&Item], own: &str, into: &mut Map) {
        let mut awaited = Vec::new();
        let mut written = None;
        for block in blocks {
            let others = self.module().resources.keys().filter(|address| **address != block.address());
            let read =
                others.filter(|address| block.items.iter().any(|it| it.name != "depends_on" && reads(it, address)));
            awaited.extend(
                read.filter(|address| !blocks.iter().any(|it| it.address() == **address))
                    .filter_map(|it| self.last_run(it)),
            );
            let Some(item) = block.get("depends_on") else { continue };
            if let Err(reason) = self.unless_rejected(item) {
                into.push(self.leave_out(Concern::NotConverted, item, &reason));
                continue;
            }
            written = written.or(Some(item));
            for reference in item.code.as_deref().and_then(code::members).unwrap_or_default() {
                let address = split_address(&reference).0;
                let found = self.awaited(address);
                let is_moot = self.resource(address).is_some_and(|it| matches!(it.kind(), "local" | "nothing"));
                if found.is_empty() && !is_moot && !address.starts_with("var.") && !address.starts_with("local.") {
                    let reason = format!("it no longer waits for {address}, which is not converted");
                    into.close_with(&[format!("# Not converted: {reason}")]);
                    self.note(Concern::NotConverted, item, &reason);
                }
                if !blocks.iter().any(|block| block.address() == address) {
                    awaited.extend(found);
                }
            }
        }
        let mut seen = BTreeSet::from([own.to_owned()]);
        awaited.retain(|address| seen.insert(address.clone()));
        let entry = if awaited.is_empty() { Entry::default() } else { Entry::new("depends_on", list(awaited)) };
        match written {
            Some(item) if entry.value.is_some() || !item.comments.above.is_empty() => into.push(entry.of(item)),
            _ if entry.value.is_some() => into.push(entry),
            _ => {}
        }
    }

    /// The `lifecycle` of a resource whose attributes went to `places`.
    pub fn lifecycle(&mut self, resource: &Resource, places: &[(String, String)], body: &Map) -> Map {
        let mut settings = Map::default();
        let block = resource.block.get("lifecycle");
        for item in block.into_iter().flat_map(|block| &block.items).filter(|item| !is_condition(item)) {
            match self.unless_rejected(item).and_then(|()| self.setting(item, places, body)) {
                Ok(entry) => settings.push(entry),
                Err(reason) => settings.push(self.leave_out(Concern::NotConverted, item, &reason)),
            }
        }
        settings.close_with(block.map_or(&[], |block| &block.closing));
        if super::telmate::has_first_state(resource) && body.code("state").is_some_and(|state| state != "null") {
            let ignored = settings.at("ignore_changes[]");
            if ignored.entries.iter().all(|entry| entry.code() != Some("state")) {
                ignored.push(Entry::new("", "state"));
            }
        }
        settings.entries.extend(self.moved_from(resource));
        settings
    }

    fn setting(&mut self, item: &Item, places: &[(String, String)], body: &Map) -> Attempt<Entry> {
        let code = item.code.as_deref().unwrap_or_default();
        let members = code::members(code).unwrap_or_default();
        let mut entry = match item.name.as_str() {
            "prevent_destroy" => Entry::new("protect", code),
            "create_before_destroy" => {
                return Ok(self.leave_out(Concern::NotNeeded, item, "pxctl replaces nothing unless it is told to"));
            }
            "ignore_changes" => {
                let mut paths: BTreeSet<String> = members.iter().flat_map(|path| places_of(path, places)).collect();
                if code == "all" {
                    let is_declared =
                        |key: &&str| code::is_name(key) && !["count", "for_each", "depends_on"].contains(key);
                    paths.extend(body.keys().filter(is_declared).map(str::to_owned));
                }
                let widest =
                    paths.iter().filter(|path| !paths.iter().any(|other| other != *path && is_within(path, other)));
                let widest: Vec<String> = widest.cloned().collect();
                if widest.is_empty() {
                    return Ok(self.leave_out(
                        Concern::NotNeeded,
                        item,
                        "pxctl leaves alone what a block does not declare",
                    ));
                }
                Entry::new("ignore_changes", list(widest))
            }
            "replace_triggered_by" => {
                let companion = |reference: &String| {
                    let (address, rest) = split_address(reference);
                    let resource = self.resource(address).filter(|it| self.is_available(address) && it.host.is_none());
                    let is_whole = matches!(&rest[key_of(rest).len()..], "" | ".id");
                    let resource = resource.filter(|it| is_whole && !matches!(it.kind(), "run" | "local" | "nothing"));
                    resource.map(|resource| resource.target() + key_of(rest))
                };
                let companions: Option<Vec<String>> = members.iter().map(companion).collect();
                let companions =
                    companions.ok_or("pxctl replaces it along with a whole resource, or with `--replace`")?;
                self.note(
                    Concern::Differs,
                    item,
                    "it is replaced when those are replaced, and not when they only change",
                );
                Entry::new("replace_with", list(companions))
            }
            _ => return Err("pxctl has no such setting".to_owned()),
        }
        .of(item);
        let inner = code.lines().filter_map(|line| Some(line[line.find('#')?..].to_owned()));
        entry.comments.above.extend(inner);
        Ok(entry)
    }

    /// The resource that a `moved` block of `module` leads to, with its module and the key, and its former address.
    pub fn destination(&self, mut module: usize, moved: &Item) -> Attempt<(usize, String, String, String)> {
        let (from, mut to) = moved.code_of("from").zip(moved.code_of("to")).ok_or("it lacks `from` or `to`")?;
        let only_resources = "pxctl moves resources, and not modules. One with a declared VMID or name moves by itself";
        while to.starts_with("module.") {
            let (call, rest) = split_address(to);
            module =
                self.configuration.modules[module].calls.get(&call["module.".len()..]).ok_or(only_resources)?.module;
            to = rest.strip_prefix('.').ok_or(only_resources)?;
        }
        let (address, key) = split_address(to);
        let resource = self.configuration.modules[module].resources.get(address);
        let resource =
            resource.filter(|it| it.section.is_some() && it.host.is_none() && !matches!(it.kind(), "local" | "run"));
        let kind = resource.ok_or("what it leads to is not a resource of pxctl")?.kind();
        let is_type = |word: &str| table::section("resource", word).is_some() || word == "proxmox_vm";
        let former = from.split('.').map(|word| if is_type(word) { kind } else { word }).collect::<Vec<_>>().join(".");
        Ok((module, address.to_owned(), key.trim_matches(['[', ']']).to_owned(), former))
    }

    fn moved_from(&self, resource: &Resource) -> Option<Entry> {
        let (mut whole, mut keyed, mut origin) = (Vec::new(), Map::default(), None);
        for module in self.index..self.configuration.modules.len() {
            for moved in self.configuration.blocks(module).filter(|block| block.name == "moved") {
                let Ok((home, address, key, former)) = self.destination(module, moved) else { continue };
                let is_change = former != resource.target() || !key.is_empty();
                if home == self.index
                    && address == resource.block.address()
                    && is_change
                    && self.unless_rejected(moved).is_ok()
                {
                    if key.is_empty() {
                        whole.push(former)
                    } else {
                        keyed.push(Entry::new(format!("\"{}\"", key.trim_matches('"')), former))
                    }
                    origin = Some(moved.place);
                }
            }
        }
        let value = match whole.len() {
            _ if !keyed.entries.is_empty() => Node::Map(keyed),
            1 => whole.pop()?.into(),
            _ => list(whole),
        };
        Some(Entry { origin: Some(origin?), ..Entry::new("moved_from", value) })
    }
}

fn reads(item: &Item, address: &str) -> bool {
    item.code.as_deref().is_some_and(|code| code::mentions(code, address))
        || item.items.iter().any(|it| reads(it, address))
}
