//! Keeps `docs/reference.md` equal to the field tables.

use std::fmt::Write;

use crate::kinds;
use crate::schema::{Access, Field, Role, Schema, Type};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");
const INTRODUCTION: &str = "# Reference

Generated from the field tables. A default is what Proxmox assumes when the option is absent. An attribute marked *origin*
matters only at creation, a *fixed* one cannot change in place, a *computed* one can only be referred to, and a *root* one
needs `root@pam` with a password.
";

fn type_name(ty: &Type) -> String {
    match ty {
        Type::Bool => "boolean".into(),
        Type::Int(..) | Type::Number(..) => "number".into(),
        Type::Text(_) => "text".into(),
        Type::Enum(words) => words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", "),
        Type::Size(_) => "size".into(),
        Type::Set(item, _) | Type::List(item, _) => format!("list of {}", type_name(item)),
        Type::Props(_) | Type::Object(_) | Type::Slots(_) | Type::Open => "map".into(),
        Type::Rows(_) => "list of maps".into(),
        Type::Keyed(..) => "map of maps".into(),
        Type::Any => "any".into(),
    }
}

fn row(path: &str, field: &Field) -> String {
    let since = field.since.filter(|since| *since > (8, 0)).map(|(major, minor)| format!("since {major}.{minor}"));
    let traits = [
        (field.required, "required"),
        (field.write_only, "write-only"),
        (field.role == Role::Origin, "origin"),
        (field.role == Role::Fixed, "fixed"),
        (field.role == Role::Computed, "computed"),
        (field.access == Some(Access::Root), "root"),
    ];
    let traits = traits.iter().filter(|(applies, _)| *applies).map(|(_, word)| (*word).to_owned()).chain(since);
    let traits: String = traits.map(|word| format!(" *{word}*")).collect();
    let default =
        field.default.map(|text| format!("`{}`", super::values::inline(&field.ty.read(text)))).unwrap_or_default();
    format!("| `{path}` | {} | {default} | {}{traits} |\n", type_name(&field.ty), field.doc)
}

fn rows(page: &mut String, prefix: &str, parent: &Field) {
    let slots = parent.children();
    for (index, field) in slots.iter().enumerate() {
        let path = format!("{prefix}{}", field.label());
        page.push_str(&row(&path, field));
        field.ty.columns().iter().for_each(|column| page.push_str(&row(&format!("{path}[].{}", column.name), column)));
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

fn section(page: &mut String, prefix: &str, schema: &Schema) {
    writeln!(page, "\n## `{prefix}{}`\n\n{}", schema.name(), schema.root().doc).unwrap();
    if prefix.is_empty() || kinds::by_name(schema.name()).is_none_or(|kind| !kind.is_marked()) {
        page.push_str("\n| Attribute | Type | Default | Meaning |\n|---|---|---|---|\n");
        rows(page, "", schema.root());
    } else {
        page.push_str("It has the attributes of the resource.\n");
    }
}

#[test]
fn the_reference_page_is_current() {
    let mut page = INTRODUCTION.to_owned();
    kinds::all().for_each(|kind| section(&mut page, "", kind.schema()));
    kinds::sources().for_each(|source| section(&mut page, "data.", source.schema()));
    if option_env!("PXCTL_BLESS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).is_ok_and(|text| text == page),
        "run PXCTL_BLESS=1 cargo test --lib reference"
    );
}
