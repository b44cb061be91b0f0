//! Completing an attribute's value.

use std::rc::Rc;

use super::{Suggestion, SuggestionKind};
use crate::editor::Project;
use crate::editor::declarations::Declaration;
use crate::editor::document::Document;
use crate::editor::language::Position;
use crate::kinds;
use crate::schema::{Reference, Type};

const BOOLEANS: [&str; 2] = ["true", "false"];

impl Project {
    /// The choices that the attribute at `path` has, and the names of the declared objects that it could name.
    pub(super) fn values(&self, document: &Rc<Document>, path: &[&str]) -> Vec<Suggestion> {
        let Some(Position { field, .. }) = Position::of(path) else { return Vec::new() };
        let mut suggestions: Vec<Suggestion> =
            choices(&field.ty).iter().map(|word| Suggestion::new(*word, SuggestionKind::Value, "")).collect();
        if let Some(reference) = &field.reference {
            for declared in self.declarations(document) {
                let name = object_name(&declared, reference);
                suggestions.extend(name.map(|name| Suggestion::new(name, SuggestionKind::Value, declared.markdown())));
            }
        }
        suggestions
    }
}

fn choices(ty: &Type) -> &'static [&'static str] {
    match ty {
        Type::Bool => &BOOLEANS,
        Type::Enum(words) => words,
        Type::Set(item, _) | Type::List(item, _) => choices(item),
        // A property string may be just the value of one of its properties.
        Type::Props(fields) => fields.iter().find(|field| field.bare).map_or(&[], |field| choices(&field.ty)),
        _ => &[],
    }
}

/// The name of a block's object, if `reference` can name it and it is written out.
fn object_name<'a>(declared: &'a Declaration, reference: &Reference) -> Option<&'a str> {
    let kind = kinds::by_name(&declared.address[0]).filter(|kind| reference.is_to(&kind.key_kind()))?;
    let is_named = kind.schema().identity().any(|field| field.name == "name");
    let name = declared.scalar("name").unwrap_or(&declared.address[1]);
    (is_named && !declared.repeats() && !name.contains('$')).then_some(name)
}

/// A value as an HCL expression.
pub fn quoted(value: Suggestion) -> Suggestion {
    if BOOLEANS.contains(&value.label.as_str()) {
        return value;
    }
    Suggestion { text: format!("\"{}\"", value.label), ..value }
}
