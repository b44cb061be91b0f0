//! A value of the cluster, spelt as nearly as can be like the one that the manifest has.

use crate::engine::import::draft::scalar;
use crate::manifest::Draft;
use crate::model::{Number, Value};
use crate::schema::{Field, Type, parse_size};

/// What an attribute has to say for the cluster to match it. `None` if only leaving it out will do.
///
/// The manifest has `written`, which is read as `declared`, and the cluster has `live`.
pub fn respelled(field: &Field, written: &Draft, declared: &Value, live: Option<&Value>) -> Option<Draft> {
    let default = field.default.map(|text| field.ty.read(text));
    let Some(live) = live.or(default.as_ref()) else {
        return match field.ty {
            Type::Set(..) | Type::List(..) | Type::Rows(_) => Some(Draft::List(Vec::new())),
            Type::Keyed(..) => Some(Draft::Map(Vec::new())),
            Type::Text(format) if format.fault("").is_none() => Some(Draft::Text(String::new())),
            _ => None,
        };
    };
    Some(match (&field.ty, written) {
        (Type::Set(item, _) | Type::List(item, _), _) => list(field, item, written, live),
        (Type::Rows(_), _) => ordered_rows(&field.ty, written, declared, live),
        (Type::Keyed(..), _) => keyed_rows(&field.ty, written, declared, live),
        (Type::Bool, Draft::Number(_)) => Draft::Number(i64::from(live.as_bool() == Some(true)).into()),
        (Type::Size(unit), Draft::Number(_)) => in_units(live, *unit).unwrap_or_else(|| scalar(live)),
        _ => scalar(live),
    })
}

/// A size as a bare number, if it is a whole one.
fn in_units(size: &Value, unit: u64) -> Option<Draft> {
    let bytes = parse_size(size.as_str()?, 1).filter(|bytes| bytes % unit == 0)?;
    Some(Draft::Number(i64::try_from(bytes / unit).ok()?.into()))
}

/// The items of a list. Anything else is a list of one.
fn items(written: &Draft) -> &[Draft] {
    if let Draft::List(items) = written { items } else { std::slice::from_ref(written) }
}

/// Members that stay keep their spelling, and in a set also their order.
fn list(field: &Field, item: &Type, written: &Draft, live: &Value) -> Draft {
    let old = items(written);
    let position = |member: &Value| {
        old.iter().position(|draft| draft.to_text().is_some_and(|text| item.satisfied_by(&item.read(&text), member)))
    };
    let mut members: Vec<&Value> = live.as_items().unwrap_or(std::slice::from_ref(live)).iter().collect();
    if matches!(field.ty, Type::Set(..)) {
        members.sort_by_cached_key(|member| position(member).unwrap_or(usize::MAX));
    }
    let draft = |member: &Value| position(member).map_or_else(|| scalar(member), |at| old[at].clone());
    match members[..] {
        [only] if !matches!(written, Draft::List(_)) => draft(only),
        _ => Draft::List(members.into_iter().map(draft).collect()),
    }
}

/// A row as the manifest writes it, and as that is read.
type OldRow<'a> = (&'a Draft, &'a Value);

/// A cell that the manifest does not have yet. A list of one is its member, and a port is a number.
fn new_cell(live: &Value) -> Draft {
    let number = live.as_str().and_then(|text| Number::parse(text).filter(|number| number.to_string() == text));
    match (live.as_items(), number) {
        (Some([only]), _) => new_cell(only),
        (_, Some(number)) => Draft::Number(number),
        _ => scalar(live),
    }
}

/// The row `live`, with the cells of `old` that still hold.
fn row(ty: &Type, old: Option<OldRow>, live: &Value) -> Draft {
    if let Some((written, _)) = old.filter(|(_, declared)| ty.same_row(declared, live)) {
        return written.clone();
    }
    let entry = |column: &Field| {
        let written = old.and_then(|(written, declared)| {
            let Draft::Map(cells) = written else { return None };
            Some((&cells.iter().find(|(name, _)| name == column.name)?.1, declared))
        });
        let draft = match (written, cell(live, column)) {
            (Some((written, declared)), _) if is_same_cell(column, declared, live) => written.clone(),
            (Some((written, declared)), value @ Some(_)) => respelled(column, written, declared, value)?,
            (_, value) => new_cell(value?),
        };
        Some((column.name.to_owned(), draft))
    };
    Draft::Map(ty.columns().iter().filter_map(entry).collect())
}

fn cell<'a>(row: &'a Value, column: &Field) -> Option<&'a Value> {
    row.as_map()?.get(column.name)
}

fn is_same_cell(column: &Field, declared: &Value, live: &Value) -> bool {
    match (cell(declared, column), cell(live, column)) {
        (Some(declared), Some(live)) => column.ty.satisfied_by(declared, live),
        (declared, live) => declared.is_none() && live.is_none(),
    }
}

/// Each row starts from the written one that it has most in common with, and no written one serves twice.
fn ordered_rows(ty: &Type, written: &Draft, declared: &Value, live: &Value) -> Draft {
    let live = live.as_items().unwrap_or_default();
    let written = items(written).iter().filter(|row| **row != Draft::Null);
    let mut old: Vec<Option<OldRow>> = written.zip(declared.as_items().unwrap_or_default()).map(Some).collect();
    let mut pairs = Vec::new();
    for (from, (_, declared)) in old.iter().flatten().enumerate() {
        for (to, live) in live.iter().enumerate() {
            let differences = ty.columns().iter().filter(|column| !is_same_cell(column, declared, live)).count();
            pairs.push((differences, to, from));
        }
    }
    pairs.sort_unstable();
    let mut origins = vec![None; live.len()];
    for (_, to, from) in pairs {
        if origins[to].is_none() {
            origins[to] = old[from].take();
        }
    }
    Draft::List(live.iter().zip(origins).map(|(live, origin)| row(ty, origin, live)).collect())
}

fn keyed_rows(ty: &Type, written: &Draft, declared: &Value, live: &Value) -> Draft {
    let old = if let Draft::Map(entries) = written { &entries[..] } else { &[] };
    let entry = |(key, live): (&String, &Value)| {
        let is_it = |written: &str| matches!(ty, Type::Keyed(format, _) if format.fold(written) == key.as_str());
        let written = old.iter().find(|(written, _)| is_it(written));
        let from = written.map(|(_, row)| row).zip(declared.as_map().and_then(|rows| rows.get(key)));
        (written.map_or(key, |(key, _)| key).clone(), row(ty, from, live))
    };
    Draft::Map(live.as_map().into_iter().flatten().map(entry).collect())
}

/// The same as [`respelled`] for `child` of a property string that is written in short: `host`, `[scsi0]`, `a=1,b=2`.
pub fn respelled_property(child: &Field, written: &Draft, declared: &Value, live: Option<&Value>) -> Option<Draft> {
    let Some(text) = written.to_text().filter(|text| text.contains('=')) else {
        return respelled(child, written, declared, live);
    };
    let value = live.map(|live| child.ty.write(live));
    let part = |part: &str| match part.split_once('=') {
        Some((key, _)) if key.trim() == child.wire => Some(format!("{key}={}", value.as_ref()?)),
        None if child.bare => value.clone(),
        _ => Some(part.to_owned()),
    };
    Some(Draft::Text(text.split(',').filter_map(part).collect::<Vec<_>>().join(",")))
}
