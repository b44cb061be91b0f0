//! Taking a block's attributes through the table.

use super::configuration::Resource;
use super::pass::{Attempt, Pass};
use super::references::Scope;
use super::slots::{Position, Repeat};
use super::source::{Comments, Dynamic, Item};
use super::table::{Applies, Fate, Rule, Section};
use super::tree::{Entry, Map};
use super::{Concern, code, values};

/// What Terraform itself reads of a block.
const META: &[&str] = &["count", "for_each", "depends_on", "lifecycle", "provider", "provisioner", "connection"];
/// With a part of one of these or of a data source missing, the rest would do something else.
const ALL_OR_NOTHING: &[&str] =
    &["acl", "firewall", "firewall_group", "firewall_alias", "firewall_ipset", "local", "local_file"];
/// Without one of these, pxctl would choose a value.
const CHOSEN_IF_MISSING: &[&str] = &["name", "hostname", "vmid", "node"];

/// Where an item is, in the provider's block and in pxctl's.
#[derive(Clone, Default)]
pub struct Trail {
    /// As the table has it: `disk.speed`.
    pub path: String,
    /// With the position of each block: `disk.1.speed.0`.
    pub indexed: String,
    /// The slot that targets start from, or the map of slots if the slot is computed.
    pub slot: String,
    pub is_slot_computed: bool,
    /// The attribute that names the slot.
    pub key_attribute: Option<&'static str>,
}

pub fn joined(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

pub struct Walk<'w, 'a> {
    pub pass: &'w mut Pass<'a>,
    pub section: &'static Section,
    block: &'w Item,
    /// The scope of the block's own attributes.
    scope: &'w Scope,
    /// Each indexed path of the provider that was met, with its place in pxctl.
    pub places: Vec<(String, String)>,
}

impl<'w, 'a> Walk<'w, 'a> {
    pub fn new(pass: &'w mut Pass<'a>, section: &'static Section, block: &'w Item, scope: &'w Scope) -> Self {
        Self { pass, section, block, scope, places: Vec::new() }
    }

    pub fn attributes(&mut self) -> Attempt<Map> {
        let mut map = Map::default();
        for (name, value) in &self.section.constants {
            map.set(name, *value);
        }
        self.body(self.block, &Trail::default(), self.scope, &mut map)?;
        for rule in self.section.rules.iter().filter(|rule| rule.applies == Applies::EvenWithoutBlock) {
            let is_sure = self.block.get(rule.parent()).is_some_and(|parent| parent.dynamics.is_empty());
            if let Some(default) = rule.default.filter(|_| !is_sure)
                && let Some(value) = self.unless_cloned(default)?
            {
                map.set(rule.target, value);
                self.places.push((rule.source.replace('.', ".0."), rule.target.to_owned()));
            }
        }
        Ok(map)
    }

    pub fn body(&mut self, block: &Item, trail: &Trail, scope: &Scope, into: &mut Map) -> Attempt<()> {
        let mut positions: Vec<(String, Position)> = Vec::new();
        let is_read_elsewhere = |item: &Item| match trail.path.as_str() {
            "" => META.contains(&item.name.as_str()),
            _ => trail.key_attribute == Some(&item.name),
        };
        for item in &block.items {
            if is_read_elsewhere(item) {
                if !trail.path.is_empty() {
                    into.close_with(
                        &[item.comments.above.clone(), Vec::from_iter(item.comments.beside.clone())].concat(),
                    );
                }
                continue;
            }
            let known = positions.iter().position(|(name, _)| *name == item.name).unwrap_or_else(|| {
                positions.push((item.name.clone(), Position::default()));
                positions.len() - 1
            });
            let (notes, position) = (self.pass.outcome.notes.len(), &mut positions[known].1);
            if let Err(reason) = self.item(item, trail, scope, position, into) {
                let is_data = self.section.keyword == "data";
                if is_data || ALL_OR_NOTHING.contains(&self.section.kind) || trail.slot.ends_with("[]") {
                    return Err(format!("`{}`: {reason}", item.name));
                }
                self.pass.outcome.notes.truncate(notes);
                into.push(self.pass.leave_out(Concern::NotConverted, item, &reason));
                position.skip(item);
            }
        }
        self.add_defaults(block, trail, into)?;
        into.close_with(&block.closing);
        Ok(())
    }

    fn item(
        &mut self,
        item: &Item,
        trail: &Trail,
        scope: &Scope,
        position: &mut Position,
        into: &mut Map,
    ) -> Attempt<()> {
        let path = joined(&trail.path, &item.name);
        let rule = self.section.rule(&path);
        match rule.map(|rule| (rule, rule.fate)) {
            Some((rule, Fate::Needless)) => into.push(self.pass.leave_out(Concern::NotNeeded, item, rule.target)),
            Some((_, Fate::Unsupported))
                if matches!(item.code.as_deref(), Some("null" | "[]" | "{}" | "\"\"" | "0")) =>
            {
                into.push(self.pass.leave_out(Concern::NotNeeded, item, "it has no value"));
            }
            Some((rule, Fate::Unsupported)) => return Err(rule.target.to_owned()),
            Some((rule, Fate::Attribute)) if item.code.is_some() => self.attribute(item, rule, trail, scope, into)?,
            _ if self.section.below(&path).next().is_none() => return Err("pxctl has no attribute for it".to_owned()),
            _ => {
                self.pass.unless_rejected(item)?;
                let slot = rule.filter(|rule| rule.fate == Fate::Slot);
                for block in self.as_blocks(item, &path, slot) {
                    let indexed = joined(&trail.indexed, &format!("{}.{}", item.name, position.blocks));
                    let inner = Trail { path: path.clone(), indexed, key_attribute: None, ..trail.clone() };
                    match slot {
                        Some(rule) => self.slot(&block, rule, inner, scope, position, into)?,
                        None => self.plain_block(&block, &inner, scope, into)?,
                    }
                }
            }
        }
        Ok(())
    }

    /// A block that only groups attributes.
    fn plain_block(&mut self, block: &Item, trail: &Trail, scope: &Scope, into: &mut Map) -> Attempt<()> {
        let (repeats, scope) = self.repeats(block, scope)?;
        let mut map = Map::default();
        self.body(block, trail, &scope, &mut map)?;
        repeats.iter().rev().for_each(|repeat| repeat.guard(&mut map));
        let Comments { follows_blank_line, above, beside } = block.comments.clone();
        match map.entries.first_mut() {
            Some(first) => {
                first.comments.above.splice(0..0, above);
                first.comments.follows_blank_line = follows_blank_line;
            }
            None => map.close_with(&above),
        }
        map.close_with(&Vec::from_iter(beside));
        map.entries.iter_mut().for_each(|entry| _ = entry.origin.get_or_insert(block.place));
        into.absorb(map);
        Ok(())
    }

    fn attribute(&mut self, item: &Item, rule: &Rule, trail: &Trail, scope: &Scope, into: &mut Map) -> Attempt<()> {
        let mut code = item.code.clone().unwrap_or_default();
        if rule.target == "mac" && code::mentions(&code, "macaddress") {
            let reason = "pxctl keeps the address that a NIC has, and Proxmox makes one up for a new NIC";
            let Some([condition, then, otherwise]) = code::branches(&code) else {
                into.push(self.pass.leave_out(Concern::NotNeeded, item, reason));
                return Ok(());
            };
            let [then, otherwise] =
                [&then, &otherwise].map(|it| if code::mentions(it, "macaddress") { "null" } else { it });
            code = code::choice(&condition, then, otherwise);
            self.pass.note(Concern::Differs, item, reason);
        }
        let is_snippet = |(address, it): (&String, &Resource)| it.is_snippet() && code::mentions(&code, address);
        let snippet_target = rule.snippet_target.filter(|_| self.pass.module().resources.iter().any(is_snippet));
        let (target, converted) = match snippet_target {
            Some(target) => (target, code),
            None => (rule.target, values::converted(rule, &code, self.pass.configuration.may_be_null(&code))),
        };
        let scope = Scope { reads_snippets: snippet_target.is_some(), ..scope.clone() };
        let value = self.pass.unless_rejected(item).and_then(|()| self.pass.rewrite(&converted, item.place, &scope));
        let value = match value {
            Err(reason) if trail.slot.is_empty() && CHOSEN_IF_MISSING.contains(&target) && scope.is_needed => {
                into.push(self.pass.leave_out(Concern::NotConverted, item, &reason));
                let original = format!("{}.{}", self.pass.subject, item.name);
                let variable = self.pass.stand_in(&format!("{} {target}", self.block.label(1)), &original, item.place);
                let key = super::configuration::Repetition::of(self.block).key();
                into.set(target, key.map_or(variable.clone(), |key| format!("{variable}[{key}]")));
                return Ok(());
            }
            value => value?,
        };
        if let Some(remark) = rule.remark.filter(|_| value != "null") {
            self.pass.note(Concern::Differs, item, remark);
        }
        self.record(trail, &item.name, target);
        let mut entry = Entry::new("", value).of(item);
        entry.comments.follows_blank_line &= !target.contains('.');
        into.put(target, entry);
        Ok(())
    }

    fn record(&mut self, trail: &Trail, name: &str, target: &str) {
        let place = if trail.is_slot_computed { trail.slot.clone() } else { joined(&trail.slot, target) };
        self.places.push((joined(&trail.indexed, name), place));
    }

    fn add_defaults(&mut self, block: &Item, trail: &Trail, into: &mut Map) -> Attempt<()> {
        let section = self.section;
        for rule in section.rules.iter().filter(|rule| rule.fate == Fate::Attribute && rule.parent() == trail.path) {
            let is_given = block.code_of(rule.name()).is_some() || into.get(rule.target).is_some();
            let Some(default) = rule.default.filter(|_| !is_given) else { continue };
            let value = values::converted(rule, default, false);
            let value = match rule.applies {
                Applies::WithBlockUnlessCloned => self.unless_cloned(&value)?,
                Applies::WithBlockIfCloned if self.block.get("clone").or(self.block.get("clone_id")).is_none() => None,
                Applies::FromVersion3 if super::telmate::is_version_2(self.pass.configuration, self.block) => None,
                _ => Some(value),
            };
            if let Some(value) = value {
                self.record(trail, rule.name(), rule.target);
                into.set(rule.target, value);
            }
        }
        Ok(())
    }

    /// `value`, for a guest that is not a clone.
    fn unless_cloned(&mut self, value: &str) -> Attempt<Option<String>> {
        let Some(clone) = self.block.get("clone") else { return Ok(Some(value.to_owned())) };
        Ok(match &self.repeats(clone, self.scope)?.0[..] {
            [Repeat::When(condition)] => Some(code::choice(condition, "null", value)),
            [repeat] => Some(code::choice(&format!("{} > 0", repeat.length()), "null", value)),
            _ => None,
        })
    }

    /// The blocks that an item stands for. Newer providers write them as objects.
    fn as_blocks(&self, item: &Item, path: &str, slot: Option<&Rule>) -> Vec<Item> {
        let Some(code) = &item.code else { return vec![item.clone()] };
        let block = |entries: Vec<(String, String)>| Item {
            items: entries.iter().map(|(name, code)| item.derived(name, code)).collect(),
            code: None,
            comments: Comments::default(),
            ..item.clone()
        };
        let is_keyed = slot.is_some_and(|rule| rule.is_keyed);
        let is_list = slot.is_some_and(|rule| !rule.is_single && rule.target.contains(['#', '[']));
        let keyed = |(key, object): (String, String)| {
            Some([vec![("slot".to_owned(), code::quoted(&key))], code::entries(&object)?].concat())
        };
        let written: Option<Vec<Vec<(String, String)>>> = match code.as_str() {
            "null" => Some(Vec::new()),
            _ if is_keyed => code::entries(code).and_then(|entries| entries.into_iter().map(keyed).collect()),
            _ if is_list => {
                code::members(code).and_then(|members| members.iter().map(|it| code::entries(it)).collect())
            }
            _ => code::entries(code).map(|entries| vec![entries]),
        };
        let mut blocks: Vec<Item> = match written {
            Some(written) => written.into_iter().map(block).collect(),
            None => {
                let is_carried = |rule: &&Rule| rule.fate == Fate::Attribute && rule.parent() == path;
                let read = |rule: &Rule| (rule.name().to_owned(), format!("try(it.value.{}, null)", rule.name()));
                let mut entries: Vec<(String, String)> =
                    self.section.below(path).filter(is_carried).map(read).collect();
                entries.extend(is_keyed.then(|| ("slot".to_owned(), "it.key".to_owned())));
                let all = if is_keyed || is_list { code.clone() } else { format!("[{code}]") };
                let collection = code::choice(&format!("{} == null", code::operand(code)), "[]", &all);
                vec![Item { dynamics: vec![Dynamic { collection, iterator: "it".to_owned() }], ..block(entries) }]
            }
        };
        if let Some(first) = blocks.first_mut() {
            first.comments = item.comments.clone();
            let inner = code.lines().filter_map(|line| {
                line.find("# ").filter(|at| line[..*at].matches('"').count() % 2 == 0).map(|at| &line[at..])
            });
            first.comments.above.extend(inner.map(str::to_owned));
        }
        blocks
    }
}
