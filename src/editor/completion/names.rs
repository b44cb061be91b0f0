//! Completing references and functions.

use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;

use super::{Suggestion, SuggestionKind};
use crate::editor::Project;
use crate::editor::cursor::Cursor;
use crate::editor::declarations::Referent;
use crate::editor::document::Document;
use crate::editor::language;
use crate::expr::all_functions;
use crate::render::field_markdown;
use crate::schema::Field;

impl Project {
    /// What may follow `steps` at the cursor, which is in a `draft` of `document`.
    pub(super) fn names(
        &self,
        document: &Rc<Document>,
        draft: &Document,
        cursor: &Cursor,
        steps: &[&str],
    ) -> Vec<Suggestion> {
        if let Some(referent) = self.resolve(document, steps) {
            return self.attributes(&referent);
        }
        let is_address = language::takes_addresses(&draft.outline.path(cursor.key));
        let declared = self.declarations(document).into_iter().filter(|declared| declared.address[0] != "output");
        let mut known: Vec<(String, String)> = declared.map(|it| (it.address.join("."), it.markdown())).collect();
        if is_address {
            known.retain(|(address, _)| !address.starts_with("var.") && !address.starts_with("local."));
        } else {
            known.extend(built_in(draft, cursor));
        }
        let typed: String = steps.iter().map(|step| format!("{step}.")).collect();
        let next_step = |(address, doc): (String, String)| {
            let rest = address.strip_prefix(&typed)?;
            let (name, doc) = rest.split_once('.').map_or((rest, doc), |(name, _)| (name, String::new()));
            Some(Suggestion::new(name, SuggestionKind::Reference, doc))
        };
        let mut suggestions: Vec<Suggestion> = known.into_iter().filter_map(next_step).collect();
        if steps.is_empty() && !is_address {
            suggestions
                .extend(all_functions().map(|it| Suggestion::new(it.name, SuggestionKind::Function, it.usage())));
        }
        suggestions
    }

    fn attributes(&self, referent: &Referent) -> Vec<Suggestion> {
        let attribute = |name: &str, doc: String| Suggestion::new(name, SuggestionKind::Attribute, doc);
        let declared = &referent.declaration;
        let written = referent.written_keys();
        match declared.address[0].as_str() {
            _ if referent.is_group => Vec::new(),
            "output" => Vec::new(),
            "var" | "local" => written.iter().map(|name| attribute(name, String::new())).collect(),
            "module" => {
                let outputs = self.interface(&declared.document, declared.key, "output");
                outputs.iter().map(|output| attribute(&output.address[1], output.markdown())).collect()
            }
            _ => {
                let fields = referent.position().map_or(&[][..], |position| position.members()).iter();
                let offer = |field: &Field| -> Vec<Suggestion> {
                    spellings(field, &written).iter().map(|name| attribute(name, field_markdown(field))).collect()
                };
                fields.filter(|field| field.name != "lifecycle").flat_map(offer).collect()
            }
        }
    }
}

/// A field's name. For a numbered one, those that the block has, or else the first.
fn spellings(field: &Field, written: &[&str]) -> Vec<String> {
    let names: Vec<String> = written.iter().filter(|name| field.answers_to(name)).map(ToString::to_string).collect();
    match field.slots {
        None => vec![field.name.to_owned()],
        Some(_) if names.is_empty() => vec![format!("{}0", field.name)],
        Some(_) => names,
    }
}

/// The names that need no declaration at the cursor, each with its description.
fn built_in(draft: &Document, cursor: &Cursor) -> Vec<(String, String)> {
    static LOOP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bfor\s+(\w+)(?:\s*,\s*(\w+))?\s+in\b").expect("the pattern is valid"));
    let outline = &draft.outline;
    let (chain, path) = (outline.chain(cursor.key), outline.path(cursor.key));
    let block = language::split_at_block(&path).map(|(block, _)| chain[block.len() - 1]);
    let has = |name: &str| block.is_some_and(|block| outline.child(block, name).is_some());
    let mut names = vec![("path.module", "This module's folder."), ("path.root", "The stack's folder.")];
    if has("count") {
        names.push(("count.index", "This instance's number, from 0."));
    }
    if has("for_each") {
        names.extend([("each.key", "This instance's key."), ("each.value", "The value at this instance's key.")]);
    }
    let start = block.map_or(cursor.range.start, |block| outline.keys[block].range.start);
    for found in LOOP.captures_iter(draft.text.get(start..cursor.range.start).unwrap_or_default()) {
        names.extend(found.iter().skip(1).flatten().map(|name| (name.as_str(), "A variable of a `for`.")));
    }
    names.into_iter().map(|(name, doc)| (name.to_owned(), doc.to_owned())).collect()
}
