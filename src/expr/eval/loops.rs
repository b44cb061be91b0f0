//! `for` expressions.

use std::collections::BTreeMap;

use super::{At, Evaluator, INVALID, Outcome, repeated_key};
use crate::expr::budget::{STEP, check_count};
use crate::expr::tree::For;
use crate::model::{Data, Marks, Span, Value};

/// The result of a `for` so far.
#[derive(Default)]
struct Harvest {
    items: Vec<Value>,
    groups: BTreeMap<String, Vec<Value>>,
    /// The marks of what decides the result's shape: the collection, conditions and keys.
    marks: Marks,
    /// Set once the shape cannot be known.
    unknown: Option<Value>,
}

impl Evaluator<'_> {
    pub(super) fn each(&mut self, each: &For, span: Span) -> Outcome {
        let collection = self.eval(&each.collection)?;
        let mut harvest = Harvest { marks: collection.marks, ..Harvest::default() };
        let members: Vec<(Value, Value)> = match &collection.data {
            Data::List(items) => (0..).map(Value::from).zip(items.iter().cloned()).collect(),
            Data::Set(items) => items.iter().map(|item| (item.clone(), item.clone())).collect(),
            Data::Map(entries) => entries.iter().map(|(key, value)| (key.as_str().into(), value.clone())).collect(),
            Data::Unknown(_) => return self.each_of_unknown(each, &collection),
            _ => return Ok(self.mistyped("a list, set or map to go through", &collection, each.collection.span)),
        };
        let key_bytes = collection.as_map().map_or(0, |entries| entries.keys().map(String::len).sum());
        self.budget.spend_bytes(key_bytes).and(self.budget.spend(members.len() * STEP)).at(span)?;
        let errors = self.errors.len();
        for (key, value) in members {
            let outer = self.bind(each, key.marked(collection.marks), value.marked(collection.marks));
            self.turn(each, &mut harvest)?;
            self.names.truncate(outer);
            check_count(harvest.items.len()).at(span)?;
            // Later members would mostly repeat the same error.
            if self.errors.len() > errors {
                harvest.unknown = Some(Value::unknown(INVALID));
                break;
            }
        }
        let group = |mut values: Vec<Value>| if each.grouped { Value::list(values) } else { values.swap_remove(0) };
        let result = match each.key {
            Some(_) => Value::map(harvest.groups.into_iter().map(|(key, values)| (key, group(values)))),
            None => Value::list(harvest.items),
        };
        match harvest.unknown {
            Some(unknown) => Ok(unknown.marked(harvest.marks | self.marks_within(&result, span)?)),
            None => Ok(result.marked(harvest.marks)),
        }
    }

    /// Returns the length to cut `names` back to.
    fn bind(&mut self, each: &For, key: Value, value: Value) -> usize {
        let outer = self.names.len();
        self.names.extend(each.key_name.clone().map(|name| (name, key)));
        self.names.push((each.value_name.clone(), value));
        outer
    }

    fn each_of_unknown(&mut self, each: &For, collection: &Value) -> Outcome {
        let outer = self.bind(each, collection.clone(), collection.clone());
        let mut marks = Marks::NONE;
        for part in each.condition.iter().chain(&each.key).chain([&each.value]) {
            marks = marks | self.possible_marks(part)?;
        }
        self.names.truncate(outer);
        Ok(self.postpone(collection, marks))
    }

    fn turn(&mut self, each: &For, harvest: &mut Harvest) -> Outcome<()> {
        if let Some(condition) = &each.condition {
            let test = self.eval(condition)?;
            harvest.marks = harvest.marks | test.marks;
            match self.truth(&test, condition.span) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(unknown) => {
                    harvest.unknown.get_or_insert(unknown);
                    for part in each.key.iter().chain([&each.value]) {
                        harvest.marks = harvest.marks | self.possible_marks(part)?;
                    }
                    return Ok(());
                }
            }
        }
        let Some(key_expr) = &each.key else {
            harvest.items.push(self.eval(&each.value)?);
            return Ok(());
        };
        let (key, value) = (self.eval(key_expr)?, self.eval(&each.value)?);
        harvest.marks = harvest.marks | key.marks;
        match self.key(&key, key_expr.span)? {
            Ok(name) if !each.grouped && harvest.groups.contains_key(&name) => {
                let error = repeated_key(&key, harvest.marks, key_expr.span);
                self.fail(
                    error.hint("to collect the values of each key in a list, put ... after the value"),
                    harvest.marks,
                );
            }
            Ok(name) => harvest.groups.entry(name).or_default().push(value),
            Err(unknown) => {
                harvest.unknown.get_or_insert(unknown);
                harvest.marks = harvest.marks | self.marks_within(&value, each.value.span)?;
            }
        }
        Ok(())
    }
}
