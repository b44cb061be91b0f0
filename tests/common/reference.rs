//! The attributes of each kind, as the generated reference page lists them.

use std::path::Path;

use serde_json::{Value, json};

pub struct Attribute {
    /// A family of slots is its first slot, and `rules[]` the first of the list.
    pub path: Vec<String>,
    /// Of the attribute, or of its items if it is a list.
    pub ty: String,
    pub default: String,
    pub meaning: String,
}

/// A kind's table of attributes, and that of its types.
fn tables_of(kind: &str) -> (String, String) {
    let reference = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference.md")).unwrap();
    let section = reference.split("\n## `").find(|section| section.starts_with(&format!("{kind}`"))).unwrap();
    let (attributes, types) = section.split_once("| With `type`").unwrap_or((section, ""));
    (attributes.to_owned(), types.to_owned())
}

/// The top-level attributes that only the other types of a kind have.
pub fn foreign_to(kind: &str, its_type: &str) -> Vec<String> {
    let (_, types) = tables_of(kind);
    let rows = types.lines().filter(|line| line.starts_with("| `"));
    let rows = rows.map(|row| row.split('`').skip(1).step_by(2).collect::<Vec<_>>());
    let (own, others): (Vec<_>, Vec<_>) = rows.partition(|names| names[0] == its_type);
    let names = others.iter().flat_map(|names| &names[1..]);
    names.filter(|name| !own.iter().any(|own| own[1..].contains(name))).map(|name| (*name).to_owned()).collect()
}

pub fn attributes_of(kind: &str) -> Vec<Attribute> {
    let read = |line: &str| {
        let cells: Vec<&str> = line.splitn(5, '|').map(str::trim).collect();
        let first_slot = |name: &str| name.split('-').next().unwrap().to_owned();
        Attribute {
            path: cells[1].trim_matches('`').split('.').map(first_slot).collect(),
            ty: cells[2].trim_start_matches("list of ").to_owned(),
            default: cells[3].trim_matches('`').to_owned(),
            meaning: cells[4].to_owned(),
        }
    };
    tables_of(kind).0.lines().filter(|line| line.starts_with("| `")).map(read).collect()
}

impl Attribute {
    pub fn name(&self) -> String {
        self.path.join(".")
    }

    /// The map in a resource's `body` that holds it, which is made if need be.
    pub fn parent<'a>(&self, body: &'a mut Value) -> &'a mut Value {
        self.path[..self.path.len() - 1].iter().fold(body, |place, name| match name.strip_suffix("[]") {
            Some(list) => {
                if place[list].is_null() {
                    place[list] = json!([{}]);
                }
                match &mut place[list] {
                    Value::Object(members) => members.values_mut().next().unwrap(),
                    items => &mut items[0],
                }
            }
            None => &mut place[name],
        })
    }

    pub fn place<'a>(&self, body: &'a mut Value) -> &'a mut Value {
        &mut self.parent(body)[self.path.last().unwrap()]
    }
}
