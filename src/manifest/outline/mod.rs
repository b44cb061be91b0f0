//! The keys of a manifest and how they nest, found without a parser, so that a file that is half typed has them too.

mod hcl;
mod yaml;

use std::ops::Range;

use super::Format;
use super::hcl_tokens::{Class, Token};

/// A position in [`Outline::keys`].
pub type KeyId = usize;

/// A key of a map, or the type or a label of a block. A map in a list has a key without a name.
#[derive(Debug)]
pub struct Key {
    /// As YAML has it: an HCL `variable` is under `variables`.
    pub name: String,
    pub range: Range<usize>,
    pub parent: Option<KeyId>,
    /// Its value as it is written, unless that is a list or a map. An expression is within `${…}`.
    pub scalar: Option<String>,
}

/// A piece of a value.
#[derive(Debug)]
pub struct Word {
    pub range: Range<usize>,
    /// The key that it is the value of.
    pub key: Option<KeyId>,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Text,
    /// A name in an expression.
    Name,
}

/// Both lists are in the order of the text.
#[derive(Debug, Default)]
pub struct Outline {
    pub keys: Vec<Key>,
    pub words: Vec<Word>,
}

impl Outline {
    pub fn of(text: &str, format: Format) -> Self {
        match format {
            Format::Hcl => hcl::outline(text),
            Format::Yaml => yaml::outline(text),
        }
    }

    /// The keys that are directly within `parent`, or at the top.
    pub fn children(&self, parent: Option<KeyId>) -> impl Iterator<Item = (KeyId, &Key)> {
        let later = self.keys.iter().enumerate().skip(parent.map_or(0, |id| id + 1));
        later.take_while(move |(_, key)| key.parent >= parent).filter(move |(_, key)| key.parent == parent)
    }

    pub fn child(&self, parent: KeyId, name: &str) -> Option<KeyId> {
        self.children(Some(parent)).find(|(_, key)| key.name == name).map(|(id, _)| id)
    }

    /// The text that a key within `parent` has for its value.
    pub fn scalar(&self, parent: KeyId, name: &str) -> Option<&str> {
        self.keys[self.child(parent, name)?].scalar.as_deref()
    }

    /// The keys with a name that lead to `key`, from the top down to itself.
    pub fn chain(&self, key: Option<KeyId>) -> Vec<KeyId> {
        let upwards = std::iter::successors(key, |id| self.keys[*id].parent);
        let mut chain: Vec<KeyId> = upwards.filter(|id| !self.keys[*id].name.is_empty()).collect();
        chain.reverse();
        chain
    }

    /// The names of those keys.
    pub fn path(&self, key: Option<KeyId>) -> Vec<&str> {
        self.chain(key).into_iter().map(|id| self.keys[id].name.as_str()).collect()
    }

    /// Every key with this path. HCL has one `vm` for each such block.
    pub fn find(&self, path: &[&str]) -> Vec<KeyId> {
        let step = |parents: Vec<Option<KeyId>>, name: &&str| {
            let children = parents.into_iter().flat_map(|parent| self.children(parent));
            children.filter(|(_, key)| key.name == *name).map(|(id, _)| Some(id)).collect()
        };
        path.iter().fold(vec![None], step).into_iter().flatten().collect()
    }

    fn add_key(&mut self, name: &str, range: Range<usize>, parent: Option<KeyId>) -> KeyId {
        self.keys.push(Key { name: name.to_owned(), range, parent, scalar: None });
        self.keys.len() - 1
    }

    /// Adds a token of a value, if it is a name or text. Its place counts from `offset`.
    fn add_word(&mut self, token: &Token, offset: usize, key: Option<KeyId>) {
        let form = match token.class {
            Class::Name => Form::Name,
            Class::Text => Form::Text,
            _ => return,
        };
        self.words.push(Word { range: offset + token.start..offset + token.range().end, key, form });
    }
}

/// The sections that HCL declares one by one, each by the type of its blocks and by its name in YAML.
pub const SINGULAR_SECTIONS: [(&str, &str); 5] =
    [("variable", "variables"), ("module", "modules"), ("output", "outputs"), ("check", "checks"), ("step", "steps")];
