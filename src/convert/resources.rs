//! A `resource` or `data` block as a whole.

use super::attributes::Walk;
use super::configuration::{Repetition, Resource};
use super::lifecycle::list;
use super::pass::{Attempt, Pass};
use super::references::{Binding, Scope};
use super::slots::as_key;
use super::source::{Comments, Item};
use super::table::{self, Section};
use super::tree::{Entry, Map, Node};
use super::{Concern, code, finish, provisioners};

fn why_unknown(block: &Item) -> &'static str {
    match block.label(0) {
        name if let Some(reason) = table::reason_for_none(&block.name, name) => reason,
        "terraform_remote_state" => "read another stack's outputs with `data \"stack\"`",
        "macaddress" => "pxctl keeps the address that a NIC has",
        name if name.starts_with("proxmox_") => "pxctl has no such kind",
        _ => "it is another provider's, and can stay with Terraform",
    }
}

impl<'a> Pass<'a> {
    /// What a block becomes. That is a comment if it cannot be converted.
    pub fn resource_block(&mut self, block: &Item) -> Vec<Entry> {
        let address = block.address();
        let Some(resource) = self.resource(&address) else { return Vec::new() };
        let converted = self.attempt(|pass| pass.convert_resource(resource));
        self.outcome.proxmox_blocks += usize::from(resource.is_proxmox());
        self.outcome.converted_blocks += usize::from(resource.is_proxmox() && converted.is_ok());
        converted.unwrap_or_else(|reason| {
            self.drop(self.index, &address);
            vec![self.leave_out(Concern::NotConverted, block, &reason)]
        })
    }

    fn convert_resource(&mut self, resource: &'a Resource) -> Attempt<Vec<Entry>> {
        let block = &resource.block;
        let section = resource.section.ok_or_else(|| why_unknown(block))?;
        self.unless_rejected(block)?;
        if section.is_proxmox() {
            self.require_own_cluster(block.code_of("provider"))?;
        }
        if let Some(host) = &resource.host {
            let target = self.resource(host).filter(|_| self.is_available(host)).map(Resource::target);
            let target = target.ok_or_else(|| format!("it is part of {host}, which is not converted"))?;
            self.attempt(|pass| pass.part(resource, section, &Scope { is_needed: true, ..Scope::default() }))?;
            let line = format!("# {} is part of {target}.", block.address());
            return Ok(vec![Entry::comment([block.comments.above.clone(), vec![line]].concat())]);
        }
        match section.kind {
            "nothing" => Ok(vec![self.leave_out(Concern::NotNeeded, block, section.rules[0].target)]),
            "guest" => Err("pxctl has it in the guest's own block, and that is not beside it".to_owned()),
            _ if resource.is_fabric_node() => {
                Err("pxctl has it in the block of its fabric, and that is not beside it".to_owned())
            }
            "local" => Ok(vec![self.local_value(resource, section)?]),
            "run" if resource.runs.is_empty() => Err("it runs nothing at creation".to_owned()),
            "run" => {
                let mut runs = self.runs(resource)?;
                runs[0].comments.above.splice(0..0, block.comments.above.iter().cloned());
                runs.extend(self.resource_checks(resource));
                Ok(runs)
            }
            _ => self.object(resource, section),
        }
    }

    fn scope_of(&self, resource: &Resource) -> Scope {
        let is_needed = resource.is_proxmox() || self.is_needed(self.index, &resource.block.address());
        Scope { is_needed, ..Scope::default() }
    }

    /// Adds `count` or `for_each`, and returns the scope of the rest of the block.
    pub fn add_repetition(&mut self, block: &Item, scope: &Scope, into: &mut Map) -> Attempt<Scope> {
        let Some(item) = block.get("count").or(block.get("for_each")) else { return Ok(scope.clone()) };
        let code = item.code.as_deref().unwrap_or_default();
        if let Some(group) =
            self.resource(code).filter(|it| self.is_available(code) && it.host.is_none() && it.kind() != "run")
        {
            self.unless_rejected(item)?;
            if scope.is_needed {
                self.need(self.index, code);
            }
            into.push(Entry::new(&item.name, group.target()).of(item));
            return Ok(scope.with("each", Binding::EachInstance(code.to_owned())));
        }
        let value = self.value_of(item, scope).map_err(|reason| format!("`{}`: {reason}", item.name))?;
        into.push(Entry::new(&item.name, value).of(item));
        Ok(scope.clone())
    }

    /// The attributes that a resource adds to the block of its host.
    fn part(&mut self, part: &Resource, section: &'static Section, scope: &Scope) -> Attempt<Map> {
        // What says whose part it is may read the host, which the host's own block cannot.
        let mut block = part.block.clone();
        let owners = ["node_name", "vm_id", "container_id", "resource_id", "fabric_id"];
        block.items.retain(|item| !owners.contains(&&*item.name));
        // The other parts repeat along with their hosts.
        let (scope, head) = if part.is_fabric_node() { self.as_loop(part, scope)? } else { (scope.clone(), None) };
        let mut map = Walk::new(self, section, &block, &scope).attributes()?;
        if let Some(path) = part.map_in_host() {
            map = as_entry_of(path, map, head)?;
        }
        if let Some(lifecycle) = block.get("lifecycle") {
            map.push(self.leave_out(Concern::NotConverted, lifecycle, "its host's `lifecycle` covers it"));
        }
        Ok(map)
    }

    fn object(&mut self, resource: &'a Resource, section: &'static Section) -> Attempt<Vec<Entry>> {
        let (block, address) = (&resource.block, resource.block.address());
        let mut body = Map::default();
        let scope = self.add_repetition(block, &self.scope_of(resource), &mut body)?;
        let repetition = body.clone();
        let mut walk = Walk::new(self, section, block, &scope);
        body.entries.extend(walk.attributes()?.entries);
        let places = walk.places;
        finish::resource(self, resource, &mut body)?;

        let mut blocks = vec![block];
        for (part_address, part) in &self.module().resources {
            let is_here = part.host.as_ref() == Some(&address) && self.is_available(part_address);
            let Some(section) = part.section.filter(|_| is_here) else { continue };
            self.subject.clone_from(part_address);
            let attributes = self.attempt(|pass| pass.part(part, section, &scope));
            self.subject.clone_from(&address);
            if let Ok(mut attributes) = attributes {
                attributes.entries.iter_mut().for_each(|entry| _ = entry.origin.get_or_insert(part.block.place));
                body.at(if part.kind() == "firewall" && resource.is_guest() { "firewall" } else { "" })
                    .absorb(attributes);
                blocks.push(&part.block);
            }
        }
        if resource.is_guest() {
            finish::high_availability(self, &blocks, &mut body);
        }
        let grants = body.take("_grants").and_then(|entry| entry.value);
        self.add_dependencies(&blocks, &resource.target(), &mut body);

        let runs = self.attempt(|pass| pass.runs(resource));
        let mut settings = self.lifecycle(resource, &places, &body);
        if runs.is_ok() && provisioners::awaits_cloud_init(resource, &body) {
            settings.push(Entry::new("wait_for", "\"cloud_init\""));
        }
        let lifecycle = block.get("lifecycle").map(|lifecycle| lifecycle.comments.clone()).unwrap_or_default();
        if settings.keys().next().is_some() {
            body.push(Entry { comments: lifecycle, ..Entry::new("lifecycle", Node::Body(settings)) });
        } else {
            body.close_with(&lifecycle.above);
            body.entries.extend(settings.entries);
        }
        let header = match section.kind.strip_prefix("data.") {
            Some(source) => format!("data \"{source}\" {}", code::quoted(&resource.label)),
            None => format!("{} {}", section.kind, code::quoted(&resource.label)),
        };
        let mut entries = vec![Entry::new(header, Node::Body(body)).of(block)];
        entries.extend(grants.map(|grants| acl_of(resource, repetition, grants)));
        entries.extend(self.resource_checks(resource));
        match runs {
            Ok(runs) => entries.extend(runs),
            Err(reason) => {
                self.drop(self.index, &format!("provisioners of {address}"));
                let left_out = block.items.iter().filter(|item| matches!(&*item.name, "provisioner" | "connection"));
                entries.extend(left_out.map(|item| self.leave_out(Concern::NotConverted, item, &reason)));
            }
        }
        if let Some(connection) = block.get("connection").filter(|_| block.get("provisioner").is_none()) {
            entries.push(self.leave_out(Concern::NotNeeded, connection, "no provisioner uses it"));
        }
        Ok(entries)
    }

    /// A block's repetition as the head of a `for` expression, if it has any, and the scope within that.
    fn as_loop(&mut self, resource: &Resource, outer: &Scope) -> Attempt<(Scope, Option<String>)> {
        let mut repetition = Map::default();
        let scope = self.add_repetition(&resource.block, outer, &mut repetition)?;
        let collection = repetition.entries.first().and_then(Entry::code).map(code::operand).unwrap_or_default();
        let members = |members: &[(&'static str, &str)]| {
            Binding::Members(members.iter().map(|(name, code)| (*name, (*code).to_owned())).collect())
        };
        Ok(match resource.repetition {
            Repetition::Once => (scope, None),
            Repetition::Count => {
                (scope.with("count", members(&[("index", "index")])), Some(format!("for index in range({collection})")))
            }
            Repetition::ForEach => (
                scope.with("each", members(&[("key", "each_key"), ("value", "each_value")])),
                Some(format!("for each_key, each_value in {collection}")),
            ),
        })
    }

    /// A block that only holds or reads a value becomes a local.
    fn local_value(&mut self, resource: &Resource, section: &'static Section) -> Attempt<Entry> {
        let block = &resource.block;
        let (scope, head) = self.as_loop(resource, &self.scope_of(resource))?;
        let (before, after) = match (head, resource.repetition) {
            (None, _) => (String::new(), ""),
            (Some(head), Repetition::Count) => (format!("[{head} : "), "]"),
            (Some(head), _) => (format!("{{ {head} : each_key => "), " }"),
        };
        let mut attributes = Walk::new(self, section, block, &scope).attributes()?;
        finish::resource(self, resource, &mut attributes)?;
        for item in block.items.iter().filter(|item| ["depends_on", "lifecycle", "provisioner"].contains(&&*item.name))
        {
            attributes.push(self.leave_out(Concern::NotConverted, item, "its block is a plain value now"));
        }
        let local = Entry::new(&resource.label, Node::between(before, Node::Map(attributes), after));
        Ok(Entry::new("locals", Node::Body(Map { entries: vec![local] })).of(block))
    }
}

/// The attributes of a part as one entry of the map at `path`, under its name, or as one for each turn of a loop.
fn as_entry_of(path: &str, mut attributes: Map, loop_head: Option<String>) -> Attempt<Map> {
    let name = attributes.take_code("_name").or_else(|| attributes.take_code("name"));
    let key = as_key(&name.ok_or_else(|| "it has no name".to_owned())?);
    let value = attributes.take("_node").and_then(|entry| entry.value).unwrap_or(Node::Map(attributes));
    let mut host = Map::default();
    host.at(path).push(match loop_head {
        None => Entry::new(key, value),
        Some(head) => {
            let key = if code::is_name(&key) { code::quoted(&key) } else { key };
            Entry { is_spread: true, ..Entry::new("", Node::between(format!("{{ {head} : {key} => "), value, " }")) }
        }
    });
    Ok(host)
}

/// The `acl` blocks of a user or a group, as an `acl` of their own.
fn acl_of(resource: &Resource, repetition: Map, grants: Node) -> Entry {
    let subjects = format!("{}s", resource.kind());
    let subject = format!("{}.name", resource.instance(&resource.target()));
    let mut body = repetition;
    body.entries.iter_mut().for_each(|entry| entry.comments = Comments::default());
    match grants {
        Node::List(Map { mut entries }) if entries.len() == 1 && !entries[0].is_spread => {
            if let Some(Node::Map(grant)) = entries.pop().and_then(|entry| entry.value) {
                body.entries.extend(grant.entries);
            }
            body.push(Entry::new(subjects, list([subject])));
        }
        grants => {
            let all = Node::between("[for grant in ", grants, format!(" : merge(grant, {{ subject = {subject} }})]"));
            let all = match (body.entries.pop().as_ref().and_then(Entry::code), resource.repetition) {
                (Some(count), Repetition::Count) => Node::between(
                    format!("flatten([for count in [for index in range({count}) : {{ index = index }}] : "),
                    all,
                    "])",
                ),
                (Some(members), _) => {
                    let each =
                        format!("[for key, value in {} : {{ key = key, value = value }}]", code::operand(members));
                    Node::between(format!("flatten([for each in {each} : "), all, "])")
                }
                (None, _) => all,
            };
            let keyed = Node::between(
                "{ for grant in ",
                all,
                " : \"${grant.subject} ${grant.path} ${grant.roles[0]}\" => grant }",
            );
            body.push(Entry::new("for_each", keyed));
            ["path", "roles", "propagate"]
                .iter()
                .for_each(|name| body.push(Entry::new(*name, format!("each.value.{name}"))));
            body.push(Entry::new(subjects, "[each.value.subject]"));
        }
    }
    let origin = resource.block.get("acl").map(|acl| acl.place);
    Entry { origin, ..Entry::new(format!("acl {}", code::quoted(&resource.grants)), Node::Body(body)) }
}
