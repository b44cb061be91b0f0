//! Hints for those who write a Terraform provider's names in a block.

use crate::convert::attribute_hint;
use crate::model::Value;
use crate::schema::{Problem, Schema};

/// `block` is the value whose decoding found the `problems`.
pub fn add_hints(schema: &Schema, block: &Value, problems: &mut [Problem]) {
    for problem in problems {
        let is_unknown_key = problem.in_key && schema.field(&problem.path).is_none();
        // As in `memory { dedicated = 2048 }`.
        let is_block = block.as_map().and_then(|block| block.get(&problem.path)?.as_map()).is_some()
            && schema.field(&problem.path).is_some_and(|field| !field.is_branch());
        if (is_unknown_key || is_block)
            && let Some(hint) = attribute_hint(schema.name(), &problem.path)
        {
            problem.hint = Some(hint);
        }
    }
}
