//! A live object's attributes as the body of a manifest block.

use crate::manifest::Draft;
use crate::model::{Data, Value};
use crate::schema::{Attributes, Field, Schema, Type};

/// In the order of the field table, and as short as the syntax allows.
pub fn draft(schema: &Schema, attributes: &Attributes) -> Vec<(String, Draft)> {
    let mut paths: Vec<(&str, &Value)> = attributes.iter().map(|(path, value)| (path.as_str(), value)).collect();
    paths.sort_by_cached_key(|(path, _)| schema.rank(path));
    entries(schema.root(), &paths)
}

fn head(path: &str) -> &str {
    path.split_once('.').map_or(path, |(head, _)| head)
}

fn entries(parent: &Field, paths: &[(&str, &Value)]) -> Vec<(String, Draft)> {
    let entry = |group: &[(&str, &Value)]| {
        let name = head(group[0].0);
        let Some(field) = parent.child(name).filter(|field| field.is_branch()) else {
            let columns = parent.child(name).map_or(&[][..], |field| field.ty.columns());
            return (name.to_owned(), if columns.is_empty() { scalar(group[0].1) } else { rows(columns, group[0].1) });
        };
        let inner: Vec<(&str, &Value)> =
            group.iter().filter_map(|(path, value)| Some((path.split_once('.')?.1, *value))).collect();
        // `cpu: host` says the same as `cpu: { cputype: host }`.
        let draft = match (&field.ty, &inner[..]) {
            (Type::Props(_), [(key, value)])
                if field.slots.is_none() && field.child(key).is_some_and(|child| child.bare) =>
            {
                scalar(value)
            }
            // Its keys may have dots.
            (Type::Open, _) => {
                Draft::Map(inner.iter().map(|(key, value)| ((*key).to_owned(), scalar(value))).collect())
            }
            _ => Draft::Map(entries(field, &inner)),
        };
        (name.to_owned(), draft)
    };
    paths.chunk_by(|a, b| head(a.0) == head(b.0)).map(entry).collect()
}

fn rows(columns: &[Field], value: &Value) -> Draft {
    let row = |row: &Value| {
        let cell = |field: &Field| {
            let (value, inner) = (row.as_map()?.get(field.name)?, field.ty.columns());
            Some((field.name.to_owned(), if inner.is_empty() { scalar(value) } else { rows(inner, value) }))
        };
        Draft::Map(columns.iter().filter_map(cell).collect())
    };
    match value.as_map() {
        Some(rows) => Draft::Map(rows.iter().map(|(key, value)| (key.clone(), row(value))).collect()),
        None => Draft::List(value.as_items().unwrap_or_default().iter().map(row).collect()),
    }
}

pub fn scalar(value: &Value) -> Draft {
    match &value.data {
        Data::Bool(flag) => Draft::Bool(*flag),
        Data::Number(number) => Draft::Number(number.clone()),
        Data::List(items) | Data::Set(items) => Draft::List(items.iter().map(scalar).collect()),
        Data::Map(entries) => Draft::Map(entries.iter().map(|(key, value)| (key.clone(), scalar(value))).collect()),
        _ => Draft::Text(value.to_text().unwrap_or_default()),
    }
}
