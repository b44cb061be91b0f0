//! The configurations that OpenTofu applies in the tests set each attribute of bpg's that the table converts.

use std::collections::BTreeSet;

use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::Body;

use super::table::{self, Fate};

const SAMPLES: [&str; 2] = ["tests/data/terraform/bpg", "tests/data/terraform/bpg-8"];

/// What the samples cannot set, by the start of its path.
const LEFT_OUT: &[&str] = &[
    // The provider sets these over SSH.
    "snippet.",
    "vm.disk.file_id",
    // Only its older versions have this.
    "vm.initialization.dns.server",
    // This is Telmate's name for `pool_id`.
    "pool.poolid",
    // It names a repository by its place in a file, which only the node can turn into a handle.
    "apt_repository.",
    // It crashes on this.
    "cloned_vm.disk.import_from",
    // Proxmox refuses these within a security group.
    "cluster_firewall_security_group.rule.security_group",
    "cluster_firewall_security_group.rule.iface",
];

fn add_expression(expression: &Expression, path: &str, paths: &mut BTreeSet<String>) {
    paths.insert(path.to_owned());
    match expression {
        Expression::Array(items) => items.iter().for_each(|item| add_expression(item, path, paths)),
        Expression::Object(members) => {
            for (key, value) in members.iter() {
                if let ObjectKey::Ident(name) = key {
                    add_expression(value.expr(), &format!("{path}.{}", name.as_str()), paths);
                }
                // The key may name a slot, which is no part of a path in the table.
                if value.expr().is_object() {
                    add_expression(value.expr(), path, paths);
                }
            }
        }
        _ => {}
    }
}

fn add_body(body: &Body, path: &str, paths: &mut BTreeSet<String>) {
    for attribute in body.attributes() {
        add_expression(&attribute.value, &format!("{path}.{}", attribute.key.as_str()), paths);
    }
    for block in body.blocks() {
        let inner = match block.ident.as_str() {
            "dynamic" => format!("{path}.{}", block.labels[0].as_str()),
            "content" => path.to_owned(),
            name => format!("{path}.{name}"),
        };
        add_body(&block.body, &inner, paths);
    }
}

#[test]
fn the_samples_set_every_attribute() {
    let mut paths = BTreeSet::new();
    for entry in SAMPLES.into_iter().flat_map(walkdir::WalkDir::new).map(Result::unwrap) {
        if entry.path().extension().is_some_and(|extension| extension == "tf") {
            let body: Body = std::fs::read_to_string(entry.path()).unwrap().parse().unwrap();
            for block in body.get_blocks("resource") {
                let section = table::section("resource", &block.labels[0]).unwrap();
                add_body(&block.body, section.name, &mut paths);
            }
        }
    }
    let mut missing = Vec::new();
    for section in table::all().iter().filter(|section| section.keyword == "resource" && section.provider == "bpg") {
        let converted = section.rules.iter().filter(|rule| rule.fate == Fate::Attribute);
        missing.extend(converted.map(|rule| format!("{}.{}", section.name, rule.source)));
    }
    missing.retain(|path| !paths.contains(path) && !LEFT_OUT.iter().any(|start| path.starts_with(start)));
    assert_eq!(missing, [""; 0]);
}
