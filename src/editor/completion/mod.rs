//! What may be typed at a place. The editor picks those that fit what is there already.

mod keys;
mod names;
mod values;

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use super::Project;
use super::cursor::Place;
use super::document::Document;
use super::language;
use crate::manifest::Format;

pub struct Suggestion {
    pub label: String,
    /// What takes the place of the word.
    pub text: String,
    pub kind: SuggestionKind,
    /// Markdown, or nothing.
    pub doc: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SuggestionKind {
    Section,
    Attribute,
    Value,
    Reference,
    Function,
}

impl Suggestion {
    fn new(label: impl Into<String>, kind: SuggestionKind, doc: impl Into<String>) -> Self {
        let label = label.into();
        Self { text: label.clone(), label, kind, doc: doc.into() }
    }
}

impl Project {
    /// The word at `offset`, which may be empty, and what may take its place.
    pub fn complete(&self, path: &Path, offset: usize) -> Option<(Range<usize>, Vec<Suggestion>)> {
        let document = self.manifest(path)?;
        // With one more letter typed, there is always a word to place.
        let (before, after) = document.text.split_at_checked(offset)?;
        let draft = Document::new(&document.path, &format!("{before}x{after}"))?;
        let cursor = draft.cursor(offset + 1).filter(|cursor| cursor.range.start <= offset)?;
        let path = draft.outline.path(cursor.key);
        let mut suggestions = match &cursor.place {
            Place::Key => self.keys(&draft, cursor.key?),
            _ if let Some(words) = language::bare_words(&path) => {
                words.into_iter().map(|word| Suggestion::new(word, SuggestionKind::Value, "")).collect()
            }
            Place::Text => self.values(document, &path),
            Place::Name(steps) => {
                let mut suggestions = Vec::new();
                if steps.is_empty() && draft.format == Format::Hcl {
                    suggestions.extend(self.values(document, &path).into_iter().map(values::quoted));
                }
                suggestions.extend(self.names(document, &draft, &cursor, steps));
                suggestions
            }
        };
        let mut seen = HashSet::new();
        suggestions.retain(|suggestion| seen.insert(suggestion.label.clone()));
        Some((cursor.range.start..cursor.range.end - 1, suggestions))
    }
}
