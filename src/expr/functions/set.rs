//! Sets.

use std::collections::BTreeSet;

use super::collection::unified;
use super::{Arguments, CallResult, Function, MANY, whole};
use crate::expr::types::set_of;
use crate::model::{Data, Value};

pub const FUNCTIONS: &[Function] = &[
    whole("setintersection", 1..=MANY, |args| combine(args, |all, next| all.retain(|item| next.contains(item)))),
    whole("setproduct", 2..=MANY, setproduct),
    whole("setsubtract", 2..=2, |args| combine(args, |all, next| all.retain(|item| !next.contains(item)))),
    whole("setunion", 1..=MANY, |args| combine(args, |all, next| all.extend(next))),
];

/// Folds the arguments, after giving all their members one type.
fn combine(args: &Arguments, fold: fn(&mut BTreeSet<Value>, BTreeSet<Value>)) -> CallResult {
    let lists = args.each(Arguments::items)?;
    let mut members = unified(0, &lists.concat())?.into_iter();
    let sets = lists.iter().map(|list| members.by_ref().take(list.len()).collect::<BTreeSet<_>>());
    let result = sets.reduce(|mut all, next| {
        fold(&mut all, next);
        all
    });
    Ok(set_of(result.into_iter().flatten().collect()))
}

/// A list if every argument is one, and otherwise a set.
fn setproduct(args: &Arguments) -> CallResult {
    let lists = args.each(|args, at| unified(at, args.items(at)?))?;
    let rows = lists.iter().fold(1_usize, |rows, list| rows.saturating_mul(list.len()));
    args.reserve(rows.saturating_mul(lists.len()))?;
    let row = |number: usize| {
        let mut period = rows;
        Value::list(lists.iter().map(|list| {
            period /= list.len();
            list[number / period % list.len()].clone()
        }))
    };
    let product = Value::list((0..rows).map(row));
    if args.values.iter().all(|value| matches!(value.data, Data::List(_))) {
        return Ok(product);
    }
    args.budget.summarize([&product])?;
    Ok(set_of(product.as_items().unwrap_or_default().to_vec()))
}
