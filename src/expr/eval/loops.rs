//! `for` expressions.

use std::collections::BTreeMap;

use super::{At, Evaluator, INVALID, Outcome, repeated_key};
use crate::expr::budget::{STEP, check_count};
use crate::expr::tree::For;
use crate::model::{Data, Marks, Span, Value};

/// The result of a `for` so far.
#[derive(Default)]
struct ForResult {
    items: Vec<Value>,
    groups: BTreeMap<String, Vec<Value>>,
    /// The marks of what decides the result's shape: the collection, conditions and keys.
    marks: Marks,
    /// Set once the shape cannot be known.
    unknown: Option<Value>,
}

impl Evaluator<'_> {
    pub(super) fn for_expression(&mut self, each: &For, span: Span) -> Outcome {
        let collection = self.eval(&each.collection)?;
        let mut output = ForResult { marks: collection.marks, ..ForResult::default() };
        let members: Vec<(Value, Value)> = match &collection.data {
            Data::List(items) => (0..).map(Value::from).zip(items.iter().cloned()).collect(),
            Data::Set(items) => items.iter().map(|item| (item.clone(), item.clone())).collect(),
            Data::Map(entries) => entries.iter().map(|(key, value)| (key.as_str().into(), value.clone())).collect(),
            Data::Unknown(_) => return self.for_over_unknown(each, &collection),
            _ => return Ok(self.type_error("a list, set or map to go through", &collection, each.collection.span)),
        };
        let key_bytes = collection.as_map().map_or(0, |entries| entries.keys().map(String::len).sum());
        self.budget.spend_bytes(key_bytes).and(self.budget.spend(members.len() * STEP)).at(span)?;
        let errors = self.errors.len();
        for (key, value) in members {
            let outer = self.bind(each, key.marked(collection.marks), value.marked(collection.marks));
            self.add_member(each, &mut output)?;
            self.names.truncate(outer);
            check_count(output.items.len()).at(span)?;
            // Later members would mostly repeat the same error.
            if self.errors.len() > errors {
                output.unknown = Some(Value::unknown(INVALID));
                break;
            }
        }
        let group = |mut values: Vec<Value>| if each.grouped { Value::list(values) } else { values.swap_remove(0) };
        let result = match each.key {
            Some(_) => Value::map(output.groups.into_iter().map(|(key, values)| (key, group(values)))),
            None => Value::list(output.items),
        };
        match output.unknown {
            Some(unknown) => Ok(unknown.marked(output.marks | self.marks_within(&result, span)?)),
            None => Ok(result.marked(output.marks)),
        }
    }

    /// Returns the length to cut `names` back to.
    fn bind(&mut self, each: &For, key: Value, value: Value) -> usize {
        let outer = self.names.len();
        if let Some(name) = &each.key_name {
            self.names.push((name.clone(), key));
        }
        self.names.push((each.value_name.clone(), value));
        outer
    }

    fn for_over_unknown(&mut self, each: &For, collection: &Value) -> Outcome {
        let outer = self.bind(each, collection.clone(), collection.clone());
        let mut marks = Marks::NONE;
        for part in each.condition.iter().chain(&each.key).chain([&each.value]) {
            marks = marks | self.possible_marks(part)?;
        }
        self.names.truncate(outer);
        Ok(self.postpone(collection, marks))
    }

    fn add_member(&mut self, each: &For, output: &mut ForResult) -> Outcome<()> {
        if let Some(condition) = &each.condition {
            let test = self.eval(condition)?;
            output.marks = output.marks | test.marks;
            match self.truth(&test, condition.span) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(unknown) => {
                    output.unknown.get_or_insert(unknown);
                    for part in each.key.iter().chain([&each.value]) {
                        output.marks = output.marks | self.possible_marks(part)?;
                    }
                    return Ok(());
                }
            }
        }
        let Some(key_expr) = &each.key else {
            output.items.push(self.eval(&each.value)?);
            return Ok(());
        };
        let key = self.eval(key_expr)?;
        let value = self.eval(&each.value)?;
        output.marks = output.marks | key.marks;
        match self.key(&key, key_expr.span)? {
            Ok(name) if !each.grouped && output.groups.contains_key(&name) => {
                let error = repeated_key(&key, output.marks, key_expr.span);
                self.fail(
                    error.hint("to collect the values of each key in a list, put ... after the value"),
                    output.marks,
                );
            }
            Ok(name) => output.groups.entry(name).or_default().push(value),
            Err(unknown) => {
                output.unknown.get_or_insert(unknown);
                output.marks = output.marks | self.marks_within(&value, each.value.span)?;
            }
        }
        Ok(())
    }
}
