//! The members of an attribute that holds a list, a set or keyed rows.

use std::collections::BTreeSet;
use std::fmt;

use super::{Field, Type};
use crate::model::Value;

/// An item of a list or set, or a row with its key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member<'a> {
    key: Option<&'a str>,
    value: &'a Value,
}

impl fmt::Display for Member<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key {
            Some(key) if self.value.as_map().is_some_and(|row| row.is_empty()) => f.write_str(key),
            Some(key) => write!(f, "{key} {}", self.value),
            None => self.value.fmt(f),
        }
    }
}

fn members(value: &Value) -> impl Iterator<Item = Member<'_>> {
    let items = value.as_items().into_iter().flatten().map(|value| Member { key: None, value });
    let rows = value.as_map().into_iter().flatten().map(|(key, value)| Member { key: Some(key), value });
    items.chain(rows)
}

impl Field {
    /// Whether its value is made of members that come and go one by one.
    pub fn has_members(&self) -> bool {
        matches!(self.ty, Type::Set(..) | Type::List(..) | Type::Rows(_) | Type::Keyed(..))
    }

    /// The members of `live` that none of `known` has.
    pub fn members_beyond<'a>(&self, live: &'a Value, known: &[&Value]) -> Vec<Member<'a>> {
        let known: BTreeSet<Member> = known.iter().flat_map(|value| members(value)).collect();
        // Nearly all are spelt alike, so few are compared with every known one.
        let is_known = |member: &Member| {
            known.contains(member)
                || known.iter().any(|other| other.key == member.key && self.is_same(other.value, member.value))
                || self.is_made_of(member, &known)
        };
        members(live).filter(|member| !is_known(member)).collect()
    }

    /// A row that holds keyed rows itself is written one of those at a time. Says whether each of its parts is known.
    fn is_made_of(&self, member: &Member, known: &BTreeSet<Member>) -> bool {
        let columns = self.ty.columns();
        if !columns.iter().any(|column| matches!(column.ty, Type::Keyed(..))) {
            return false;
        }
        let versions: Vec<&Value> = known.iter().filter(|it| it.key == member.key).map(|it| it.value).collect();
        let is_known = |column: &Field| {
            let Some(cell) = member.value.as_map().and_then(|row| row.get(column.name)) else { return true };
            let cells: Vec<&Value> = versions.iter().filter_map(|row| row.as_map()?.get(column.name)).collect();
            if column.has_members() {
                column.members_beyond(cell, &cells).is_empty()
            } else {
                cells.iter().any(|known| column.ty.satisfied_by(known, cell))
            }
        };
        !versions.is_empty() && columns.iter().all(is_known)
    }

    fn is_same(&self, known: &Value, live: &Value) -> bool {
        match (self.same_member, &self.ty) {
            (Some(test), _) => test(known, live),
            (None, Type::Set(item, _) | Type::List(item, _)) => item.satisfied_by(known, live),
            (None, rows) => rows.same_row(known, live),
        }
    }
}
