//! Keeps the manual's table of bpg's types equal to `table.txt`.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::table::{self, Section};

/// `resource` or `data`, and a type, on each line.
const TYPES: &str = include_str!("../../tests/data/terraform/bpg-types.txt");
const PAGE: &str = "docs/terraform-types.md";
const INTRODUCTION: &str = "# The bpg provider's types

Every resource and data source of the bpg provider, and what [`pxctl convert`](terraform.md) makes of it. The page is generated from the
table that the command goes by. A name stands for the type after `proxmox_` or `proxmox_virtual_environment_`.
[Terraform's names](terraform-attributes.md) has the attributes.
";

fn counterpart(section: &Section) -> String {
    let settings = section.constants.iter().map(|(name, value)| format!("`{name} = {value}`"));
    let settings = settings.collect::<Vec<_>>().join(" and ");
    match section.kind {
        "local" => "A local".to_owned(),
        "guest" => "Part of the guest's block".to_owned(),
        "nothing" => format!("Not needed: {}", section.rules[0].target),
        kind if settings.is_empty() => format!("`{kind}`"),
        kind => format!("`{kind}` with {settings}"),
    }
}

/// Returns `None` if the table has neither a counterpart nor a reason.
fn fate(keyword: &str, block_type: &str) -> Option<String> {
    match table::section(keyword, block_type) {
        Some(section) => Some(counterpart(section)),
        None => table::reason_for_none(keyword, block_type).map(|reason| format!("Not converted: {reason}")),
    }
}

fn types() -> impl Iterator<Item = (&'static str, &'static str)> {
    TYPES.lines().map(|line| line.split_once(' ').unwrap())
}

#[test]
fn every_type_has_a_counterpart_or_a_reason() {
    let lacking: Vec<_> = types().filter(|(keyword, block_type)| fate(keyword, block_type).is_none()).collect();
    assert_eq!(lacking, []);
}

#[test]
fn every_counterpart_exists() {
    for section in
        table::all().iter().filter(|section| !["local", "guest", "nothing", "cluster"].contains(&section.kind))
    {
        assert!(super::tests::schema_of(section.kind).is_some(), "{}", section.kind);
        assert_eq!(section.like.is_some(), section.resource().is_some(), "{}", section.name);
    }
}

#[test]
fn the_reference_of_bpgs_types_is_current() {
    let mut page = INTRODUCTION.to_owned();
    for (keyword, heading) in [("resource", "Resources"), ("data", "Data sources")] {
        let mut rows = BTreeMap::new();
        for (_, block_type) in types().filter(|(own, _)| *own == keyword) {
            let short = block_type.trim_start_matches("proxmox_").trim_start_matches("virtual_environment_");
            // These two are different resources.
            let name = if keyword == "resource" && short == "vm" { block_type } else { short };
            rows.insert((short, name), fate(keyword, block_type).unwrap_or_default());
        }
        writeln!(page, "\n## {heading}\n\n| There | Here |\n|---|---|").unwrap();
        for ((_, name), fate) in rows {
            writeln!(page, "| `{name}` | {fate} |").unwrap();
        }
    }
    if option_env!("PXCTL_BLESS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(PAGE).is_ok_and(|text| text == page);
    assert!(is_current, "run PXCTL_BLESS=1 cargo test --lib reference");
}
