//! The table of what each provider's block and attribute is in pxctl. `table.txt` has the rows and their notation.

use std::collections::HashMap;
use std::sync::LazyLock;

const TABLE: &str = include_str!("table.txt");
/// The heading of the paragraph with the types that have no section.
const UNCONVERTED: &str = "unconverted";

static SECTIONS: LazyLock<Vec<Section>> = LazyLock::new(|| parse(TABLE));

/// The rows for one type of block.
#[derive(Default)]
pub struct Section {
    /// `resource`, `data` or `provider`.
    pub keyword: &'static str,
    pub provider: &'static str,
    /// The type, without the prefixes of a Proxmox provider.
    pub name: &'static str,
    /// A kind of pxctl. Or `local` for a plain value, `guest` for a part of a guest's block, or `nothing`.
    pub kind: &'static str,
    pub rules: Vec<Rule>,
    /// The attributes that the type implies, with their values.
    pub constants: Vec<(&'static str, &'static str)>,
    /// What a reference to a path becomes.
    pub reads: Vec<(&'static str, &'static str)>,
    /// For a data source: the resource whose attributes it reads back.
    pub like: Option<&'static str>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fate {
    #[default]
    Attribute,
    /// Each such block is a slot or a row.
    Slot,
    Needless,
    Unsupported,
}

/// The values by which a provider means "none".
#[derive(Clone, Copy, PartialEq)]
pub enum Sentinel {
    Blank,
    BelowOne,
    BelowZero,
}

/// When a provider sends its default.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Applies {
    #[default]
    WithBlock,
    WithBlockUnlessCloned,
    WithBlockIfCloned,
    /// With the block, and without it unless the guest is a clone.
    EvenWithoutBlock,
    FromVersion3,
}

#[derive(Clone, Default)]
pub struct Rule {
    pub source: &'static str,
    pub fate: Fate,
    /// Its place in pxctl, or why it has none.
    pub target: &'static str,
    pub sentinel: Option<Sentinel>,
    pub words: Vec<(&'static str, &'static str)>,
    pub template: Option<&'static str>,
    pub default: Option<&'static str>,
    pub applies: Applies,
    pub changes_unit: bool,
    pub is_keyed: bool,
    pub is_single: bool,
    pub remark: Option<&'static str>,
    /// Its place if it names a snippet that the configuration makes.
    pub snippet_target: Option<&'static str>,
}

impl Rule {
    fn set_option(&mut self, option: &'static str) {
        let (name, value) = option.split_once(' ').unwrap_or((option, ""));
        match name {
            "blank" => self.sentinel = Some(Sentinel::Blank),
            "positive" => self.sentinel = Some(Sentinel::BelowOne),
            "natural" => self.sentinel = Some(Sentinel::BelowZero),
            "map" => self.words = value.split(' ').filter_map(|pair| pair.split_once('=')).collect(),
            "as" => self.template = Some(value),
            "default" => self.default = Some(value),
            "fresh" => self.applies = Applies::WithBlockUnlessCloned,
            "cloned" => self.applies = Applies::WithBlockIfCloned,
            "always" => self.applies = Applies::EvenWithoutBlock,
            "v3" => self.applies = Applies::FromVersion3,
            "unit" => self.changes_unit = true,
            "keyed" => self.is_keyed = true,
            "single" => self.is_single = true,
            "remark" => self.remark = Some(value),
            "snippet" => self.snippet_target = Some(value),
            _ => debug_assert!(false, "the table has an unknown option: {option}"),
        }
    }

    /// The path of the block that it is in, which is empty at the top.
    pub fn parent(&self) -> &'static str {
        self.source.rsplit_once('.').map_or("", |(parent, _)| parent)
    }

    pub fn name(&self) -> &'static str {
        self.source.rsplit('.').next().unwrap_or_default()
    }

    /// Whether pxctl gives the same value back.
    fn reads_back(&self) -> bool {
        let is_plain = self.words.is_empty() && self.template.is_none() && !self.changes_unit;
        self.fate == Fate::Attribute && is_plain && !self.target.starts_with('_')
    }
}

fn rules_of(line: &'static str) -> Vec<Rule> {
    for (sign, fate) in [(" ~ ", Fate::Needless), (" ! ", Fate::Unsupported)] {
        if let Some((sources, target)) = line.split_once(sign) {
            return sources.split(' ').map(|source| Rule { source, fate, target, ..Rule::default() }).collect();
        }
    }
    let (line, fate) = line.strip_prefix("block ").map_or((line, Fate::Attribute), |line| (line, Fate::Slot));
    let mut columns = line.split(" | ");
    let names = columns.next().unwrap_or_default();
    let mut rule = Rule { fate, ..Rule::default() };
    columns.for_each(|option| rule.set_option(option));
    match names.split_once(" > ") {
        Some((source, target)) => vec![Rule { source, target, ..rule }],
        None => names.split(' ').map(|name| Rule { source: name, target: name, ..rule.clone() }).collect(),
    }
}

fn parse(text: &'static str) -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    let mut parts: HashMap<&str, Vec<&'static str>> = HashMap::new();
    let mut rows: Vec<Vec<&'static str>> = Vec::new();
    for paragraph in text.split("\n\n").filter(|paragraph| !paragraph.starts_with('#')) {
        let mut lines = paragraph.lines();
        match lines.next().unwrap_or_default().split(' ').collect::<Vec<_>>()[..] {
            [keyword, provider, name, ">", kind] => {
                sections.push(Section { keyword, provider, name, kind, ..Section::default() });
                rows.push(lines.collect());
            }
            [UNCONVERTED] => {}
            ["part", name] => _ = parts.insert(name, lines.collect()),
            _ => debug_assert!(false, "the table has a paragraph without a heading: {paragraph}"),
        }
    }
    for (section, rows) in sections.iter_mut().zip(rows) {
        section.add_rows(&rows, &parts);
    }
    sections
}

/// Whether `path` is `ancestor` or lies below it.
pub fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub fn all() -> &'static [Section] {
    &SECTIONS
}

fn short_name(block_type: &str) -> Option<&str> {
    block_type.strip_prefix("proxmox_").map(|name| name.trim_start_matches("virtual_environment_"))
}

/// Why a block of one of bpg's types is not converted, if it has no section.
pub fn reason_for_none(keyword: &str, block_type: &str) -> Option<&'static str> {
    let name = short_name(block_type)?;
    let rows = TABLE.split("\n\n").filter_map(|paragraph| paragraph.strip_prefix(UNCONVERTED)).flat_map(str::lines);
    rows.filter_map(|row| row.strip_prefix(keyword)?.split_once(" ! "))
        .find_map(|(names, reason)| names.split(' ').any(|it| it == name).then_some(reason))
}

/// The section for a block such as `resource "proxmox_virtual_environment_vm"`.
pub fn section(keyword: &str, block_type: &str) -> Option<&'static Section> {
    let short = short_name(block_type);
    let is_it = |section: &&Section| {
        let is_own = section.keyword == "provider" || section.is_proxmox() == short.is_some();
        section.keyword == keyword && is_own && section.name == short.unwrap_or(block_type)
    };
    // `proxmox_vm` is bpg's unfinished successor of `proxmox_virtual_environment_vm`, with other attributes.
    all().iter().find(is_it).filter(|_| keyword != "resource" || block_type != "proxmox_vm")
}

impl Section {
    fn add_rows(&mut self, rows: &[&'static str], parts: &HashMap<&str, Vec<&'static str>>) {
        for row in rows {
            match row.split_once(' ') {
                Some(("use", part)) => self.add_rows(parts.get(part).map_or(&[], Vec::as_slice), parts),
                Some(("like", resource)) => self.like = Some(resource),
                Some(("set", rest)) => self.constants.extend(rest.split_once(" = ")),
                Some(("read", rest)) => self.reads.extend(rest.split_once(" = ")),
                _ => self.rules.extend(rules_of(row)),
            }
        }
    }

    pub fn is_proxmox(&self) -> bool {
        self.provider.contains("bpg") || self.provider == "Telmate"
    }

    pub fn rule(&self, source: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.source == source)
    }

    /// The rules for what is inside the block at `source`, at any depth.
    pub fn below<'a>(&'a self, source: &'a str) -> impl Iterator<Item = &'a Rule> {
        self.rules.iter().filter(move |rule| rule.source != source && is_within(rule.source, source))
    }

    /// The rule of the slot that `rule` is in.
    pub fn slot_of(&self, rule: &Rule) -> Option<&Rule> {
        let has_it = |slot: &&Rule| slot.source != rule.source && is_within(rule.source, slot.source);
        self.rules.iter().filter(|slot| slot.fate == Fate::Slot).find(has_it)
    }

    /// What a reference to `path` becomes, and how many of its steps that stands for.
    pub fn read(&self, path: &[&str]) -> Option<(String, usize)> {
        let own = (1..=path.len()).rev().find_map(|length| {
            let whole = path[..length].join(".");
            if let Some((_, code)) = self.reads.iter().find(|(read, _)| *read == whole) {
                return Some(((*code).to_owned(), length));
            }
            // A single block reads as a list of one.
            let rule = self.rule(&whole.replace(".0.", ".")).filter(|rule| rule.reads_back())?;
            self.slot_of(rule).is_none().then(|| (format!("@.{}", rule.target), length))
        });
        own.or_else(|| self.resource()?.read(path))
    }

    /// The section of the resource that a data source is like.
    pub fn resource(&self) -> Option<&'static Section> {
        all().iter().find(|section| section.keyword == "resource" && Some(section.name) == self.like)
    }
}
