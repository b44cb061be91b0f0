//! Types, marks and errors.

use super::collection::unified;
use super::{Arguments, CallError, CallResult, Function, Implementation, MANY, raw, special, whole};
use crate::expr::types::{set_of, to_bool};
use crate::model::{Data, Marks, Value};

pub const FUNCTIONS: &[Function] = &[
    special("can", 1..=1, Implementation::Can),
    special("try", 1..=MANY, Implementation::Try),
    whole("tobool", 1..=1, |args| unless_null(args, tobool)),
    whole("tonumber", 1..=1, |args| unless_null(args, |args| Ok(args.number(0)?.into()))),
    whole("tostring", 1..=1, |args| unless_null(args, |args| Ok(args.text(0)?.as_ref().into()))),
    special("tolist", 1..=1, Implementation::Provisional(|args| unless_null(args, tolist))),
    special("tomap", 1..=1, Implementation::Provisional(|args| unless_null(args, tomap))),
    whole("toset", 1..=1, |args| unless_null(args, |args| Ok(set_of(unified(0, args.items(0)?)?)))),
    raw("sensitive", 1..=1, |args| Ok(args.values[0].clone().marked(Marks::SENSITIVE))),
    raw("nonsensitive", 1..=1, nonsensitive),
    raw("issensitive", 1..=1, issensitive),
    raw("ephemeralasnull", 1..=1, ephemeralasnull),
];

fn unless_null(args: &Arguments, convert: super::Run) -> CallResult {
    if args.values[0].is_null() { Ok(Value::NULL) } else { convert(args) }
}

fn members(args: &Arguments, items: &[Value]) -> CallResult<Vec<Value>> {
    args.reserve(items.len())?;
    unified(0, items)
}

fn tobool(args: &Arguments) -> CallResult {
    to_bool(&args.values[0]).map(Value::from).ok_or_else(|| CallError::expected(0, "true or false", &args.values[0]))
}

fn tolist(args: &Arguments) -> CallResult {
    Ok(Value::list(members(args, args.items(0)?)?))
}

fn tomap(args: &Arguments) -> CallResult {
    let map = args.map(0)?;
    args.budget.spend_bytes(map.keys().map(String::len).sum())?;
    Ok(Value::map(map.keys().zip(members(args, &map.values().cloned().collect::<Vec<_>>())?)))
}

/// An ephemeral value stays as it is: nothing may make it fit to be shown or stored.
fn nonsensitive(args: &Arguments) -> CallResult {
    let value = &args.values[0];
    Ok(if value.marks.ephemeral { value.clone() } else { Value::new(value.data.clone()) })
}

fn issensitive(args: &Arguments) -> CallResult {
    let value = &args.values[0];
    Ok(if value.is_unknown() { Value::new(value.data.clone()) } else { value.marks.sensitive.into() })
}

fn ephemeralasnull(args: &Arguments) -> CallResult {
    fn without_ephemerals(value: &Value) -> Value {
        match &value.data {
            // Once known, it may be a collection of which only a part is ephemeral.
            Data::Unknown(_) if value.marks.ephemeral => Value::new(value.data.clone()).marked(Marks::SENSITIVE),
            _ if value.marks.ephemeral => Value::NULL,
            Data::List(items) => Value::list(items.iter().map(without_ephemerals)).marked(value.marks),
            Data::Map(entries) => {
                Value::map(entries.iter().map(|(k, v)| (k, without_ephemerals(v)))).marked(value.marks)
            }
            _ => value.clone(),
        }
    }
    args.reserve(args.budget.summarize(args.values)?.values)?;
    Ok(without_ephemerals(&args.values[0]))
}
