//! Keeps `docs/reference.md` equal to the field tables.

use std::fmt::Write;

use super::explain::{default, traits, type_name};
use crate::eval::catalogue;
use crate::kinds;
use crate::schema::{Field, FieldMode, Schema};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");
const INTRODUCTION: &str = "# Reference

Generated from the field tables, as is what `pxctl explain` prints. A default is what Proxmox assumes when the option is absent. An attribute marked *origin*
matters only at creation, a *fixed* one cannot change in place, a *computed* one can only be referred to, and a *root* one
needs `root@pam` with a password.
";

fn row(path: &str, field: &Field) -> String {
    let traits: String = traits(field).iter().map(|word| format!(" *{word}*")).collect();
    let default = default(field).map(|text| format!("`{text}`")).unwrap_or_default();
    format!("| `{path}` | {} | {default} | {}{traits} |\n", type_name(&field.ty), field.doc)
}

fn columns(page: &mut String, path: &str, field: &Field) {
    for column in field.ty.columns() {
        let path = format!("{path}[].{}", column.name);
        page.push_str(&row(&path, column));
        columns(page, &path, column);
    }
}

fn rows(page: &mut String, prefix: &str, parent: &Field) {
    let slots = parent.children();
    for (index, field) in slots.iter().enumerate() {
        let path = format!("{prefix}{}", field.label());
        page.push_str(&row(&path, field));
        columns(page, &path, field);
        // What a slot has in common with the first of its map is not listed again.
        let first = slots.first().filter(|_| index > 0 && parent.name == "disks");
        let shared = |child: &Field| first.is_some_and(|first| first.child(child.name).is_some());
        if let Some(first) = first {
            let lacks: Vec<&str> =
                first.children().iter().map(|c| c.name).filter(|name| field.child(name).is_none()).collect();
            let has: Vec<&str> =
                field.children().iter().filter(|child| shared(child)).map(|child| child.name).collect();
            let (how, names) = if has.len() < lacks.len() { ("only", has) } else { ("without", lacks) };
            let names = if names.is_empty() { String::new() } else { format!(", {how} `{}`", names.join("`, `")) };
            writeln!(page, "| `{path}.…` | | | As `{}`{names}. |", first.label()).unwrap();
            field
                .children()
                .iter()
                .filter(|child| !shared(child))
                .for_each(|c| page.push_str(&row(&format!("{path}.{}", c.name), c)));
        } else if field.name != "lifecycle" {
            rows(page, &format!("{path}."), field);
        }
    }
}

fn section(page: &mut String, name: &str, schema: &Schema) {
    writeln!(page, "\n## `{name}`\n\n{}", schema.root().doc).unwrap();
    if name == schema.name() || kinds::by_name(schema.name()).is_none() {
        page.push_str("\n| Attribute | Type | Default | Meaning |\n|---|---|---|---|\n");
        rows(page, "", schema.root());
        if !schema.variants.is_empty() {
            page.push_str("\n| With `type` | It needs | It may have, besides what all types have |\n|---|---|---|\n");
        }
        for variant in &schema.variants {
            let [required, optional] = [&variant.required, &variant.optional]
                .map(|names| names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", "));
            writeln!(page, "| `{}` | {required} | {optional} |", variant.name).unwrap();
        }
    } else {
        page.push_str("It has the attributes that can be read of the resource, without its secrets.\n");
        let of_resource = |field: &Field| kinds::by_name(schema.name())?.schema().field(field.name);
        let is_own = |field: &&Field| {
            field.mode != FieldMode::Computed || of_resource(field).is_none_or(|it| it.doc != field.doc)
        };
        let own: String = schema.fields().iter().filter(is_own).map(|field| row(field.name, field)).collect();
        if !own.is_empty() {
            page.push_str("\n| Attribute | Type | Default | Meaning |\n|---|---|---|---|\n");
            page.push_str(&own);
        }
    }
}

#[test]
fn the_reference_page_is_current() {
    let mut page = INTRODUCTION.to_owned();
    catalogue().for_each(|(name, schema)| section(&mut page, &name, schema));
    if option_env!("PXCTL_BLESS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).is_ok_and(|text| text == page),
        "run PXCTL_BLESS=1 cargo test --lib reference"
    );
}
