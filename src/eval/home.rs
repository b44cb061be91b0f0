//! `~` in the attributes that are paths on this machine.

use crate::expr::Files;
use crate::model::Value;
use crate::schema::{Attributes, Problem, Schema};

pub fn expand(schema: &Schema, files: &Files, attributes: &mut Attributes) -> Vec<Problem> {
    let mut problems = Vec::new();
    for field in schema.fields().iter().filter(|field| field.is_local_path) {
        match attributes.text(field.name).map(|path| files.expanded(path)) {
            Some(Ok(path)) => attributes.set(field.name, Value::from(path).marked(attributes.value(field.name).marks)),
            Some(Err(why)) => problems.push(Problem::new(field.name, why)),
            None => {}
        }
    }
    problems
}
