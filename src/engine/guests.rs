//! Which of the stack's own guests an `ID` names: a VMID, an address, a group, a module or the stack.

use super::{Error, Result};
use crate::kinds;
use crate::model::{Address, Diagnostic, Key, Record};
use crate::plan::{Id, Records, Subject};

/// How many addresses a misspelt ID is compared with.
const MOST_COMPARED: usize = 2000;

/// Whether `id` names the object with this address and key, alone or among others.
pub fn names(id: &Id, stack: &str, address: &Address, key: Option<&Key>) -> bool {
    id.covers(Subject { stack, address, keys: [key, None] })
}

fn is_guest(record: &Record) -> bool {
    kinds::by_name(&record.address.kind).is_some_and(|kind| kind.capabilities().operations.is_some())
}

/// The records of the guests that `id` names, in the order of their addresses. It is an error if there are none.
/// Without an ID, they are all that the stack has, which may be none.
///
/// A record does not prove that the guest at its VMID is still the stack's. Only its marker does.
pub fn resolve<'a>(stack: &str, records: &'a Records, id: Option<&Id>) -> Result<Vec<&'a Record>> {
    let is_named = |record: &&Record| id.is_none_or(|id| names(id, stack, &record.address, Some(&record.key)));
    let (mut guests, others): (Vec<&Record>, Vec<&Record>) =
        records.iter().filter(is_named).partition(|record| is_guest(record));
    guests.sort_by(|a, b| a.address.cmp(&b.address));
    let Some(id) = id.filter(|_| guests.is_empty()) else { return Ok(guests) };
    let all = records.iter().filter(|record| is_guest(record));
    let known: Vec<String> = all.take(MOST_COMPARED).map(|record| record.address.to_string()).collect();
    let error = match id {
        _ if known.is_empty() => Diagnostic::error(format!("stack {stack} owns no guest")),
        _ if !others.is_empty() => Diagnostic::error(format!("{id} names no guest")),
        Id::Number(_) => Diagnostic::error(format!("stack {stack} owns no guest with VMID {id}")),
        _ => Diagnostic::error(format!("stack {stack} owns no {id}"))
            .suggest(&id.to_string(), known.iter().map(String::as_str).chain([stack])),
    };
    Err(Error::Failed(vec![error.hint("`pxctl state list` shows what it owns")]))
}
