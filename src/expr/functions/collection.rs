//! Lists and maps.

use std::collections::{BTreeMap, BTreeSet};

use unicode_segmentation::UnicodeSegmentation;

use super::arguments::text_of;
use super::{Arguments, CallError, CallResult, Function, MANY, raw, shape, whole};
use crate::expr::types::to_bool;
use crate::model::{Data, Marks, Number, Value};

/// As many as a stack may have instances.
const LONGEST_RANGE: usize = 100_000;

pub const FUNCTIONS: &[Function] = &[
    whole("alltrue", 1..=1, |args| Ok(truths(args)?.iter().all(|truth| *truth).into())),
    whole("anytrue", 1..=1, |args| Ok(truths(args)?.contains(&true).into())),
    shape("chunklist", 2..=2, chunklist),
    raw("coalesce", 1..=MANY, coalesce),
    shape("coalescelist", 1..=MANY, coalescelist),
    whole("compact", 1..=1, compact),
    shape("concat", 1..=MANY, concat),
    whole("contains", 2..=2, |args| Ok(args.items(0)?.contains(&args.values[1]).into())),
    whole("distinct", 1..=1, distinct),
    shape("element", 2..=2, element),
    shape("flatten", 1..=1, flatten),
    whole("index", 2..=2, index),
    shape("keys", 1..=1, |args| Ok(Value::list(copied_map(args, 0)?.keys().map(|key| key.as_str().into())))),
    shape("length", 1..=1, length),
    raw("lookup", 2..=3, lookup),
    whole("matchkeys", 3..=3, matchkeys),
    shape("merge", 0..=MANY, merge),
    shape("one", 1..=1, one),
    whole("range", 1..=3, range),
    shape("reverse", 1..=1, |args| copy(args, args.items(0)?.iter().rev())),
    shape("slice", 3..=3, slice),
    whole("sort", 1..=1, sort),
    whole("transpose", 1..=1, transpose),
    shape("values", 1..=1, |args| copy(args, args.map(0)?.values())),
    shape("zipmap", 2..=2, zipmap),
];

fn copy<'v>(args: &Arguments, items: impl ExactSizeIterator<Item = &'v Value>) -> CallResult {
    args.reserve(items.len())?;
    Ok(Value::list(items.cloned()))
}

/// A map argument, with the copying of its keys paid for.
fn copied_map<'a>(args: &Arguments<'a>, at: usize) -> CallResult<&'a BTreeMap<String, Value>> {
    let map = args.map(at)?;
    args.reserve(map.len())?;
    args.budget.spend_bytes(map.keys().map(String::len).sum())?;
    Ok(map)
}

fn count(count: usize) -> Value {
    i64::try_from(count).unwrap_or(i64::MAX).into()
}

fn truths(args: &Arguments) -> CallResult<Vec<bool>> {
    let truth = |item: &Value| to_bool(item).or(item.is_null().then_some(false));
    args.items(0)?.iter().map(|item| truth(item).ok_or_else(|| CallError::expected(0, "booleans", item))).collect()
}

fn chunklist(args: &Arguments) -> CallResult {
    let items = args.items(0)?;
    let size = args.natural(1)?;
    args.reserve(items.len())?;
    let size = if size == 0 { usize::MAX } else { size };
    Ok(Value::list(items.chunks(size).map(|chunk| Value::list(chunk.iter().cloned()))))
}

/// Later arguments may be unknown without making the result so.
fn coalesce(args: &Arguments) -> CallResult {
    let mut marks = Marks::NONE;
    for value in args.values {
        marks = marks | value.marks;
        if value.is_unknown() {
            return Err(CallError::Awaits(value.clone()));
        }
        if !value.is_null() && value.as_str() != Some("") {
            return Ok(value.clone().marked(marks));
        }
    }
    Err(CallError::whole("every argument is null or an empty string"))
}

fn coalescelist(args: &Arguments) -> CallResult {
    let lists = args.each(|args, at| if args.values[at].is_null() { Ok(&[][..]) } else { args.list(at) })?;
    let first =
        lists.iter().position(|items| !items.is_empty()).ok_or_else(|| CallError::whole("every list is empty"))?;
    Ok(args.values[first].clone())
}

fn compact(args: &Arguments) -> CallResult {
    let kept = args.items(0)?.iter().filter(|item| !item.is_null() && item.as_str() != Some(""));
    Ok(Value::list(kept.map(|item| Ok(text_of(0, item)?.as_ref().into())).collect::<CallResult<Vec<_>>>()?))
}

fn concat(args: &Arguments) -> CallResult {
    let lists = args.each(Arguments::list)?;
    args.reserve(lists.iter().map(|items| items.len()).sum())?;
    Ok(Value::list(lists.concat()))
}

fn distinct(args: &Arguments) -> CallResult {
    let items = unified(0, args.items(0)?)?;
    let mut seen = BTreeSet::new();
    Ok(Value::list(items.iter().filter(|item| seen.insert(*item)).cloned()))
}

/// Gives the members one type, as a list or set in OpenTofu has: among strings, numbers and
/// booleans become strings.
pub(super) fn unified(argument: usize, items: &[Value]) -> CallResult<Vec<Value>> {
    let typed = || items.iter().filter(|item| !item.is_null() && !item.is_unknown());
    let has_text = typed().any(|item| item.as_str().is_some());
    // An unknown member may turn out to be the string that changes the others.
    let deciding = items.iter().find(|item| item.as_str().is_some()).or(items.iter().find(|item| item.is_unknown()));
    let marks = items.iter().filter(|item| item.as_str().is_some() || item.is_unknown());
    let marks = marks.fold(Marks::NONE, |marks, item| marks | item.marks);
    let family = |item: &Value| match item.data {
        Data::Bool(_) | Data::Number(_) if deciding.is_some() => "a string",
        Data::Set(_) => "a list",
        _ => item.type_name(),
    };
    if typed().zip(typed().skip(1)).any(|(left, right)| family(left) != family(right)) {
        return Err(CallError::at(argument, "the members must all have the same type"));
    }
    let convert = |item: &Value| match (&item.data, deciding) {
        (Data::Bool(_) | Data::Number(_), Some(deciding)) => {
            let converted = item.to_text().filter(|_| has_text).map_or_else(|| deciding.clone(), Value::from);
            converted.marked(item.marks | marks)
        }
        _ => item.clone(),
    };
    Ok(items.iter().map(convert).collect())
}

fn element(args: &Arguments) -> CallResult {
    let items = args.list(0)?;
    let index = args.integer(1)?;
    let index = index.checked_rem_euclid(i64::try_from(items.len()).unwrap_or(i64::MAX));
    let item = index.and_then(|index| items.get(usize::try_from(index).ok()?));
    item.cloned().ok_or_else(|| CallError::at(0, "the list is empty"))
}

fn flatten(args: &Arguments) -> CallResult {
    fn gather(items: &[Value], flat: &mut Vec<Value>, marks: &mut Marks) -> CallResult<()> {
        for item in items {
            match item.as_items() {
                Some(inner) => {
                    *marks = *marks | item.marks;
                    gather(inner, flat, marks)?;
                }
                None if item.is_unknown() => return Err(CallError::Awaits(item.clone())),
                None => flat.push(item.clone()),
            }
        }
        Ok(())
    }
    args.reserve(args.budget.summarize(args.values)?.values)?;
    let mut flat = Vec::new();
    let mut marks = Marks::NONE;
    gather(args.items(0)?, &mut flat, &mut marks)?;
    Ok(Value::list(flat).marked(marks))
}

fn index(args: &Arguments) -> CallResult {
    let position = args.list(0)?.iter().position(|item| *item == args.values[1]);
    position.map(count).ok_or_else(|| CallError::at(1, "the list does not hold this value"))
}

fn length(args: &Arguments) -> CallResult {
    Ok(count(match &args.values[0].data {
        Data::List(items) | Data::Set(items) => items.len(),
        Data::Map(entries) => entries.len(),
        Data::String(text) => args.budget.spend(text.len()).map(|()| text.graphemes(true).count())?,
        _ => return Err(CallError::expected(0, "a string, list, set or map", &args.values[0])),
    }))
}

/// The default matters only if the key is absent, so until then it may be unknown or marked.
fn lookup(args: &Arguments) -> CallResult {
    let map = args.map(0)?;
    let key = args.text(1)?;
    let marks = args.values[0].marks | args.values[1].marks;
    match map.get(&*key).or(args.values.get(2)) {
        Some(value) => Ok(value.clone().marked(marks)),
        None => Err(CallError::at(
            1,
            format!("there is no key {}", Arguments { secret: marks.is_secret(), ..*args }.show(&key)),
        )),
    }
}

fn matchkeys(args: &Arguments) -> CallResult {
    let values = args.items(0)?;
    let keys = args.items(1)?;
    if values.len() != keys.len() {
        return Err(CallError::at(1, "there must be as many keys as values"));
    }
    let all = unified(2, &[keys, args.items(2)?].concat())?;
    let wanted: BTreeSet<&Value> = all[keys.len()..].iter().collect();
    Ok(Value::list(values.iter().zip(&all).filter(|(_, key)| wanted.contains(key)).map(|(value, _)| value.clone())))
}

fn merge(args: &Arguments) -> CallResult {
    let mut merged = BTreeMap::new();
    for at in (0..args.values.len()).filter(|at| !args.values[*at].is_null()) {
        merged.extend(copied_map(args, at)?.clone());
    }
    Ok(Value::new(Data::Map(merged.into())))
}

fn one(args: &Arguments) -> CallResult {
    match args.items(0)? {
        [] => Ok(Value::NULL),
        [only] => Ok(only.clone()),
        _ => Err(CallError::at(0, "expected a list of at most one item")),
    }
}

fn range(args: &Arguments) -> CallResult {
    let (mut next, end, step) = match args.each(Arguments::number)?.as_slice() {
        [start, end, step @ ..] => (start.clone(), end.clone(), step.first().cloned()),
        _ => (0.into(), args.number(0)?, None),
    };
    let step = step.unwrap_or_else(|| Number::from(if end < next { -1 } else { 1 }));
    let direction = step.cmp(&0.into());
    if direction.is_eq() || end.cmp(&next) == direction.reverse() {
        return Err(CallError::at(2, "the step must lead from the start towards the end"));
    }
    let mut items = Vec::new();
    while end.cmp(&next) == direction {
        if items.len() == LONGEST_RANGE {
            return Err(crate::expr::budget::LimitExceeded("range() makes at most 100,000 numbers").into());
        }
        args.budget.spend(1 + (next.extra_words() + step.extra_words()).pow(2) * 8)?;
        let after = next.checked_add(&step).ok_or_else(|| CallError::whole("the result is out of range"))?;
        items.push(std::mem::replace(&mut next, after).into());
    }
    Ok(Value::list(items))
}

fn slice(args: &Arguments) -> CallResult {
    let items = args.list(0)?.get(args.natural(1)?..args.natural(2)?);
    copy(args, items.ok_or_else(|| CallError::whole("the start and end must be in order, and within the list"))?.iter())
}

fn sort(args: &Arguments) -> CallResult {
    let mut texts = args.items(0)?.iter().map(|item| text_of(0, item)).collect::<CallResult<Vec<_>>>()?;
    texts.sort();
    Ok(Value::list(texts.iter().map(|text| text.as_ref().into())))
}

fn transpose(args: &Arguments) -> CallResult {
    let mut owners: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for (key, list) in args.map(0)? {
        let key = Value::from(key.as_str());
        for item in list.as_items().ok_or_else(|| CallError::expected(0, "lists as the map's values", list))? {
            owners.entry(text_of(0, item)?.into_owned()).or_default().push(key.clone());
        }
    }
    Ok(Value::map(owners.into_iter().map(|(item, keys)| (item, Value::list(keys)))))
}

fn zipmap(args: &Arguments) -> CallResult {
    let keys = args.items(0)?;
    let values = args.list(1)?;
    if keys.len() != values.len() {
        return Err(CallError::at(1, "there must be as many values as keys"));
    }
    let marks = args.budget.summarize(keys)?.marks;
    args.reserve(keys.len())?;
    let keys = keys.iter().map(|key| text_of(0, key)).collect::<CallResult<Vec<_>>>()?;
    Ok(Value::map(keys.into_iter().zip(values.iter().cloned())).marked(marks))
}
