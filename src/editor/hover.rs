//! What a word means, as Markdown. It never shows a value, since any may be a secret.

use std::ops::Range;
use std::path::Path;

use super::Project;
use super::cursor::{Cursor, Place};
use super::declarations::Declaration;
use super::language::Position;
use crate::expr::all_functions;
use crate::render::field_markdown;

impl Project {
    /// The word at `offset`, and its description.
    pub fn hover(&self, path: &Path, offset: usize) -> Option<(Range<usize>, String)> {
        let document = self.manifest(path)?;
        let Cursor { range, key, place } = document.cursor(offset)?;
        let text = match place {
            Place::Name(_) if document.text[range.end..].starts_with('(') => {
                let function = all_functions().find(|function| *function.name == document.text[range.clone()])?;
                format!("{}.", function.usage())
            }
            Place::Name(steps) => {
                let referent = self.referent_at(document, &steps, &range)?;
                let title = [&referent.declaration.address[..], &referent.attributes].concat().join(".");
                let doc = referent.position().map(|position| field_markdown(position.field));
                titled(&title, &doc.unwrap_or_else(|| referent.declaration.markdown()))
            }
            Place::Key if let Some(variable) = self.input(document, key) => {
                titled(&variable.address.join("."), &variable.markdown())
            }
            Place::Key | Place::Text => {
                let path = document.outline.path(key);
                titled(&path.join("."), &field_markdown(Position::of(&path).filter(|_| key.is_some())?.field))
            }
        };
        Some((range, text))
    }
}

fn titled(title: &str, text: &str) -> String {
    format!("`{}`\n\n{text}", title.replace('`', "'"))
}

impl Declaration {
    /// What its author says about it, and where it is.
    pub(super) fn markdown(&self) -> String {
        let mut paragraphs = Vec::new();
        if self.address[0] != "local" {
            paragraphs.extend(self.scalar("description").filter(|text| !text.contains("${")).map(as_literal));
        }
        if self.address[0] == "var" {
            let ty = self.scalar("type").and_then(|ty| ty.trim_start_matches("${").split(['{', '}']).next());
            // The attributes of an object may have defaults.
            paragraphs.extend(ty.map(|ty| format!("Type: {}", as_literal(&closed(ty)))));
        }
        let file = self.document.path.file_name().unwrap_or_default().to_string_lossy();
        paragraphs.push(format!("Declared in {}.", as_literal(&file)));
        paragraphs.join("\n\n")
    }
}

/// Markdown that shows a user's text as it is, with no link, image or HTML.
fn as_literal(text: &str) -> String {
    let escaped = |c: char| if "\\`*_[]<>&#".contains(c) { format!("\\{c}") } else { c.to_string() };
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().map(escaped).collect()
}

/// The start of a type, with `…` for the rest of it.
fn closed(start: &str) -> String {
    match start.matches('(').count().saturating_sub(start.matches(')').count()) {
        0 => start.to_owned(),
        open => format!("{start}…{}", ")".repeat(open)),
    }
}
