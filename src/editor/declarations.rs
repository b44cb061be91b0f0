//! What a module declares, and what a reference leads to. It goes by outlines, so no file has to parse.

use std::ops::Range;
use std::rc::Rc;

use super::cursor::INDEX;
use super::document::Document;
use super::language::{self, Position};
use super::{Location, Project};
use crate::kinds;
use crate::manifest::{KeyId, is_name_character};
use crate::model::is_identifier;

/// A variable, a local, a block, a module or an output.
#[derive(Clone)]
pub struct Declaration {
    /// As a reference spells it: `var`, `size`. An output's starts with `output`.
    pub address: Vec<String>,
    pub document: Rc<Document>,
    pub key: KeyId,
}

/// The part of a declared thing that a reference names.
pub struct Referent {
    pub declaration: Declaration,
    /// The names of the steps after the declaration's address, and after any that picks a member of its group.
    pub attributes: Vec<String>,
    /// It is a group, of which no member has been picked.
    pub is_group: bool,
}

pub fn declarations_in(document: &Rc<Document>) -> Vec<Declaration> {
    let outline = &document.outline;
    let mut found = Vec::new();
    let mut add = |prefix: &[&str], parent: KeyId| {
        for (key, label) in outline.children(Some(parent)).filter(|(_, key)| !key.name.is_empty() && key.name != "<<") {
            let address = prefix.iter().map(ToString::to_string).chain([label.name.clone()]).collect();
            found.push(Declaration { address, document: document.clone(), key });
        }
    };
    for (id, section) in outline.children(None) {
        match section.name.as_str() {
            "variables" => add(&["var"], id),
            "locals" => add(&["local"], id),
            "modules" => add(&["module"], id),
            "outputs" => add(&["output"], id),
            name @ ("data" | "ephemeral") => {
                outline.children(Some(id)).for_each(|(id, kind)| add(&[name, &kind.name], id))
            }
            name if kinds::by_name(name).is_some() => add(&[name], id),
            _ => {}
        }
    }
    found
}

impl Declaration {
    pub fn parts(&self) -> Vec<&str> {
        self.address.iter().map(String::as_str).collect()
    }

    /// Whether it stands for a group of instances.
    pub fn repeats(&self) -> bool {
        let has = |name: &str| self.document.outline.child(self.key, name).is_some();
        self.address[0] != "local" && (has("count") || has("for_each"))
    }

    /// The plain text that one of its keys has.
    pub fn scalar(&self, name: &str) -> Option<&str> {
        self.document.outline.scalar(self.key, name)
    }

    /// The place of the innermost key along `path` that it has, or else of its label.
    pub fn location(&self, path: &[String]) -> Location {
        let outline = &self.document.outline;
        let keys = path.iter().scan(self.key, |key, name| outline.child(*key, name).inspect(|child| *key = *child));
        self.document.location(outline.keys[keys.last().unwrap_or(self.key)].range.clone())
    }
}

impl Referent {
    /// Where it is in its block's field table, if it has one.
    pub fn position(&self) -> Option<Position> {
        let schema = language::schema(self.declaration.parts().split_last()?.1)?;
        Position::at(schema.root()).descend(&self.attributes.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// The keys that are written out within it.
    pub fn written_keys(&self) -> Vec<&str> {
        let Declaration { address, document, key } = &self.declaration;
        let outline = &document.outline;
        let value = if address[0] == "var" { outline.child(*key, "default") } else { Some(*key) };
        let inner = value.and_then(|key| self.attributes.iter().try_fold(key, |key, name| outline.child(key, name)));
        let keys = inner.into_iter().flat_map(|key| outline.children(Some(key)));
        keys.map(|(_, key)| key.name.as_str()).filter(|name| is_identifier(name)).collect()
    }
}

impl Project {
    /// All that the module of `document` declares.
    pub(super) fn declarations(&self, document: &Rc<Document>) -> Vec<Declaration> {
        self.module_of(document).iter().flat_map(declarations_in).collect()
    }

    /// The variables (`var`) or the outputs (`output`) of the module that is called at this key.
    pub(super) fn interface(&self, document: &Document, module: KeyId, root: &str) -> Vec<Declaration> {
        let files = document.source(module).map(|source| self.manifests_at(&source)).unwrap_or_default();
        files.iter().flat_map(declarations_in).filter(|declared| declared.address[0] == root).collect()
    }

    /// The variable that a key within a module's `inputs` gives a value to.
    pub(super) fn input(&self, document: &Document, key: Option<KeyId>) -> Option<Declaration> {
        let ["modules", _, "inputs", name] = document.outline.path(key)[..] else { return None };
        let variables = self.interface(document, document.outline.chain(key)[1], "var");
        variables.into_iter().find(|variable| variable.address[1] == name)
    }

    /// What these steps lead to. Those into a module lead on to its output.
    pub(super) fn resolve(&self, document: &Rc<Document>, steps: &[&str]) -> Option<Referent> {
        let declaration =
            self.declarations(document).into_iter().find(|declared| steps.starts_with(&declared.parts()))?;
        let repeats = declaration.repeats();
        let rest = &steps[declaration.address.len()..];
        let names = rest.iter().skip(usize::from(repeats)).filter(|step| **step != INDEX);
        let attributes: Vec<String> = names.map(ToString::to_string).collect();
        if let (["module", ..], [name, attributes @ ..]) = (steps, &attributes[..]) {
            let outputs = self.interface(&declaration.document, declaration.key, "output");
            let declaration = outputs.into_iter().find(|output| output.address[1] == *name)?;
            return Some(Referent { declaration, attributes: attributes.to_vec(), is_group: false });
        }
        Some(Referent { declaration, attributes, is_group: repeats && rest.is_empty() })
    }

    /// The same for the name at `range` after `steps`. On `vm` in `vm.web`, that is `vm.web`.
    pub(super) fn referent_at(
        &self,
        document: &Rc<Document>,
        steps: &[&str],
        range: &Range<usize>,
    ) -> Option<Referent> {
        let rest = &document.text[range.start..];
        let length = rest.find(|c| c != '.' && !is_name_character(c)).unwrap_or(rest.len());
        let mut steps = steps.to_vec();
        rest[..length].split('.').take(3).find_map(|name| {
            steps.push(name);
            self.resolve(document, &steps)
        })
    }
}
