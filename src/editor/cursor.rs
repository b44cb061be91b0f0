//! What stands at a place in a document.

use std::ops::Range;

use super::document::Document;
use super::language;
use crate::manifest::{Form, Format, KeyId, is_name_character};

/// In the steps of a reference, it stands for any index or splat.
pub const INDEX: &str = "[]";

pub struct Cursor<'d> {
    /// The word there.
    pub range: Range<usize>,
    /// The key that the word is, or whose value it is part of.
    pub key: Option<KeyId>,
    pub place: Place<'d>,
}

pub enum Place<'d> {
    Key,
    /// A value that is plain text.
    Text,
    /// A name in an expression or an address, after these steps.
    Name(Vec<&'d str>),
}

impl Document {
    /// Returns `None` for comments, punctuation and white space.
    pub fn cursor(&self, offset: usize) -> Option<Cursor<'_>> {
        let touches = |range: &Range<usize>| !range.is_empty() && (range.start..=range.end).contains(&offset);
        let word = |form: Form| self.outline.words.iter().find(|word| word.form == form && touches(&word.range));
        if let Some(word) = word(Form::Name) {
            return Some(self.name(word.range.clone(), word.key));
        }
        let (range, key) = match self.outline.keys.iter().enumerate().find(|(_, key)| touches(&key.range)) {
            Some((_, key)) if self.is_value(&key.range, key.parent) => (key.range.clone(), key.parent),
            Some((id, key)) => return Some(Cursor { range: key.range.clone(), key: Some(id), place: Place::Key }),
            None => word(Form::Text).map(|word| (word.range.clone(), word.key))?,
        };
        let around = |is_part: fn(char) -> bool| {
            let before = self.text[range.start..offset].trim_end_matches(is_part);
            range.start + before.len()..range.end - self.text[offset..range.end].trim_start_matches(is_part).len()
        };
        if language::takes_addresses(&self.outline.path(key)) {
            return Some(self.name(around(is_name_character), key));
        }
        Some(Cursor { range: around(|c| !c.is_whitespace() && c != ','), key, place: Place::Text })
    }

    /// In YAML, a word alone on its line is a key that has no colon yet, unless no keys belong there.
    fn is_value(&self, word: &Range<usize>, parent: Option<KeyId>) -> bool {
        let has_members = language::Position::of(&self.outline.path(parent)).is_some_and(|it| !it.members().is_empty());
        let is_item = parent.is_some_and(|id| self.outline.keys[id].name.is_empty());
        self.format == Format::Yaml && is_item && !has_members && !self.text[word.end..].starts_with(':')
    }

    fn name(&self, range: Range<usize>, key: Option<KeyId>) -> Cursor<'_> {
        Cursor { place: Place::Name(steps_at_end(&self.text[..range.start])), range, key }
    }
}

/// The steps of the reference that `text` ends in, such as `vm.web[0].`.
fn steps_at_end(mut text: &str) -> Vec<&str> {
    let mut steps = Vec::new();
    while let Some(mut before) = text.strip_suffix('.') {
        while let Some(rest) = without_index(before) {
            steps.push(INDEX);
            before = rest;
        }
        text = before.trim_end_matches(is_name_character);
        steps.push(&before[text.len()..]);
    }
    steps.reverse();
    steps
}

/// `text` without the `[…]` or `.*` that it ends with.
fn without_index(text: &str) -> Option<&str> {
    if !text.ends_with(']') {
        return text.strip_suffix(".*");
    }
    let mut depth = 0;
    let start = text.rfind(|c| {
        depth += i32::from(c == ']') - i32::from(c == '[');
        depth == 0
    })?;
    Some(&text[..start])
}
