//! The table against the kinds, and the page of the manual that is made from it.

use std::fmt::Write;

use super::hints::{attribute_hint, place};
use super::table::{self, Applies, Fate, Rule, Section, Sentinel};
use crate::schema::Schema;

const PAGE: &str = "docs/terraform-attributes.md";
const INTRODUCTION: &str = "# Terraform's names

Generated from the table that [`pxctl convert`](terraform.md) goes by. But for its VM, bpg's types are the same with and
without `virtual_environment_`. A default is written into the manifest where the provider would have sent it.
";

/// The fields of a kind, or of `data.NAME`.
pub(super) fn schema_of(name: &str) -> Option<&'static Schema> {
    match name.strip_prefix("data.") {
        Some(name) => crate::data::sources().map(|source| source.schema()).find(|schema| schema.name() == name),
        None => crate::kinds::by_name(name).map(|kind| kind.schema()),
    }
}

fn remarks(rule: &Rule) -> String {
    let mut remarks: Vec<String> = Vec::new();
    match rule.sentinel {
        Some(Sentinel::Blank) => remarks.push("`\"\"` is null".into()),
        Some(Sentinel::BelowOne) => remarks.push("0 and -1 are null".into()),
        Some(Sentinel::BelowZero) => remarks.push("-1 is null".into()),
        None => {}
    }
    remarks.extend(rule.words.iter().map(|(theirs, ours)| format!("`{theirs}` is `{ours}`")));
    remarks
        .extend(rule.template.map(|template| format!("as `{}`", template.replace("${$}", "…").replacen('$', "…", 1))));
    let when = match rule.applies {
        Applies::WithBlock => "",
        Applies::WithBlockUnlessCloned | Applies::EvenWithoutBlock => ", unless it is a clone",
        Applies::WithBlockIfCloned => " for a clone",
        Applies::FromVersion3 => ", from version 3 on",
    };
    remarks.extend(rule.default.map(|default| format!("`{default}` by default{when}")));
    remarks.extend(rule.snippet_target.map(|target| format!("`{target}` for a snippet that the code makes")));
    remarks.extend(rule.remark.map(str::to_owned));
    remarks.join("; ")
}

fn section_text(section: &Section) -> String {
    let name = match section.name {
        "snippet" => "proxmox_file` with `snippets".to_owned(),
        "vm" if section.keyword == "resource" => "proxmox_virtual_environment_vm".to_owned(),
        name if section.is_proxmox() && section.keyword != "provider" => format!("proxmox_{name}"),
        name => name.to_owned(),
    };
    let outcome = match section.kind {
        "local" => "It becomes a local.".to_owned(),
        "guest" => "It becomes part of the guest's block.".to_owned(),
        "nothing" => "It is not needed.".to_owned(),
        kind => format!("It becomes `{kind}`."),
    };
    let mut text = format!("\n## {} `{name}` ({})\n\n{outcome}\n", section.keyword, section.provider);
    if section.rules.is_empty() {
        return text;
    }
    text.push_str("\n| There | Here | Remarks |\n|---|---|---|\n");
    let is_alike = |one: &Rule, next: &Rule| {
        let keeps_name = |rule: &Rule| rule.source == rule.target && remarks(rule).is_empty();
        one.fate == next.fate
            && (keeps_name(one) && keeps_name(next) || one.target == next.target && one.target.contains(' '))
    };
    for rules in section.rules.chunk_by(is_alike) {
        let rule = &rules[0];
        let names: Vec<String> = rules.iter().map(|rule| format!("`{}`", rule.source)).collect();
        let (here, remarks) = match (rule.fate, place(section, rule)) {
            (Fate::Needless, _) => ("Not needed".to_owned(), rule.target.to_owned()),
            (Fate::Unsupported, _) => ("Not converted".to_owned(), rule.target.to_owned()),
            (_, Some(place)) if place == rule.source => ("The same".to_owned(), remarks(rule)),
            (_, Some(place)) => (format!("`{place}`"), remarks(rule)),
            (_, None) => ("Decides which block or slot is written".to_owned(), remarks(rule)),
        };
        writeln!(text, "| {} | {here} | {remarks} |", names.join(", ")).unwrap();
    }
    text
}

#[test]
fn the_reference_of_terraforms_names_is_current() {
    let page = INTRODUCTION.to_owned() + &table::all().iter().map(section_text).collect::<String>();
    if option_env!("PXCTL_BLESS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(PAGE).is_ok_and(|text| text == page);
    assert!(is_current, "run PXCTL_BLESS=1 cargo test --lib reference");
}

#[test]
fn every_place_in_the_table_is_an_attribute_of_its_kind() {
    let mut missing = Vec::new();
    for section in table::all() {
        let name = if section.kind == "guest" { "vm" } else { section.kind };
        let Some(schema) = schema_of(name) else { continue };
        for rule in section.rules.iter().filter(|rule| matches!(rule.fate, Fate::Attribute | Fate::Slot)) {
            let Some(place) = place(section, rule).filter(|place| !place.starts_with("acl")) else { continue };
            // The columns of rows have no paths of their own.
            let list = place.split("[]").next().unwrap().split(".SLOT").next().filter(|it| *it == "entries");
            let path = list.unwrap_or(place.split("[]").next().unwrap()).replace('N', "0");
            let slots = ["scsi0", "mp0", "net0", "hostpci0", "numa0"];
            if !slots.iter().any(|slot| schema.field(&path.replace("SLOT", slot)).is_some()) {
                missing.push(format!("{}: {place}", section.name));
            }
        }
    }
    assert_eq!(missing, [""; 0]);
}

#[test]
fn a_providers_name_leads_to_ours() {
    for (kind, path, advice) in [
        ("vm", "node_name", "name for `node`"),
        ("vm", "target_node", "Telmate provider's name for `node`"),
        ("vm", "cpu.cores", "name for `cores`"),
        ("vm", "disks.scsi0.datastore_id", "name for `disks.SLOT.storage`"),
        ("vm", "network_device", "name for `networks.netN`"),
        ("vm", "memory", "`memory.dedicated` is `memory`"),
        ("vm", "stop_on_destroy", "remove it"),
        ("pool", "pool_id", "name for `name`"),
    ] {
        let hint = attribute_hint(kind, path).unwrap_or_default();
        assert!(hint.contains(advice), "{path}: {hint}");
    }
    assert_eq!(attribute_hint("vm", "colour"), None);
}
