//! Which files belong together. An editor has no `-f` to say so.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Project;
use super::declarations::declarations_in;
use super::document::Document;
use crate::manifest::{Role, canonical, files_below};

/// How many folders up from a file, and then down again, its module's caller is looked for.
const REACH: usize = 4;

/// What `-f` and `--var-file` would name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StackFiles {
    pub manifests: Vec<PathBuf>,
    pub variables: Vec<PathBuf>,
}

/// A manifest's use of a module.
#[derive(Clone)]
pub struct Call {
    caller: PathBuf,
    /// The canonical path of the module's folder or file.
    source: PathBuf,
}

fn calls_in(document: &Rc<Document>) -> Vec<Call> {
    let modules = declarations_in(document).into_iter().filter(|declared| declared.address[0] == "module");
    let sources = modules.filter_map(|module| document.source(module.key));
    sources.map(|source| Call { caller: document.path.clone(), source: canonical(&source) }).collect()
}

/// Whether `other` declares most of what `document` does, as `prod.yaml` does beside `dev.yaml`.
fn is_copy(other: &Rc<Document>, document: &Rc<Document>) -> bool {
    let theirs: HashSet<_> = declarations_in(other).into_iter().map(|declared| declared.address).collect();
    let own = declarations_in(document);
    own.iter().filter(|declared| theirs.contains(&declared.address)).count() * 2 > own.len()
}

impl Project {
    /// The stack that a manifest is checked in. For a module's, that is a stack which calls the module.
    pub(super) fn stack_of(&self, document: &Rc<Document>) -> StackFiles {
        let mut root = document.clone();
        let mut visited = HashSet::new();
        while visited.insert(root.path.clone())
            && let Some(caller) = self.call_of(&root).and_then(|call| self.document(&call.caller))
        {
            root = caller;
        }
        self.remembered_stack(&root).unwrap_or_else(|| StackFiles {
            manifests: self.companions(&root).iter().map(|document| document.path.clone()).collect(),
            variables: Vec::new(),
        })
    }

    /// The manifests whose declarations `document` can refer to, starting with itself.
    pub(super) fn module_of(&self, document: &Rc<Document>) -> Vec<Rc<Document>> {
        let paths = self.call_of(document).map_or_else(|| self.stack_of(document).manifests, |call| vec![call.source]);
        let others = paths.iter().flat_map(|path| self.manifests_at(path)).filter(|other| !Rc::ptr_eq(other, document));
        [document.clone()].into_iter().chain(others).collect()
    }

    /// The stack last used in a folder around `document`, if the document is among its root manifests.
    pub(super) fn remembered_stack(&self, document: &Document) -> Option<StackFiles> {
        let is_listed = || files_below(document.folder(), 1).into_iter().flatten().any(|file| file == document.path);
        let (file, folder) = (canonical(&document.path), canonical(document.folder()));
        let includes =
            |path: &PathBuf| canonical(path) == file || canonical(path) == folder && (!file.exists() || is_listed());
        let mut stacks = document.folder().ancestors().filter_map(self.last_used);
        stacks.find(|stack| stack.manifests.iter().any(includes))
    }

    /// `document` and the manifests beside it, but for those that are a module or belong to another stack.
    fn companions(&self, document: &Rc<Document>) -> Vec<Rc<Document>> {
        let mut others = self.manifests_at(document.folder());
        let called: Vec<Call> = others.iter().flat_map(calls_in).collect();
        others.retain(|other| {
            !Rc::ptr_eq(other, document) && called.iter().all(|call| call.source != canonical(&other.path))
        });
        let has_head = document.is_head() || others.iter().any(|other| other.is_head());
        let mut chosen = vec![document.clone()];
        for other in others {
            let is_rival = |ours: &Rc<Document>| {
                let both_have = |name: &str| [ours, &other].iter().all(|it| !it.outline.find(&[name]).is_empty());
                both_have("stack") || both_have("cluster") || !has_head && is_copy(&other, ours)
            };
            if !chosen.iter().any(is_rival) {
                chosen.push(other);
            }
        }
        chosen.sort_by(|a, b| a.path.cmp(&b.path));
        chosen
    }

    /// A call of the module that `document` is part of. One in an open file comes first, and then the nearest.
    fn call_of(&self, document: &Document) -> Option<Call> {
        let sources = [canonical(&document.path), canonical(document.folder())];
        let is_it = |call: &Call| sources.contains(&call.source);
        let open = self.open.values().filter(|open| open.role == Role::Manifest).flat_map(calls_in).find(is_it);
        let is_saved = |call: &Call| !self.open.contains_key(&canonical(&call.caller));
        let saved = document.folder().ancestors().take(REACH).flat_map(|folder| self.calls_below(folder));
        open.or_else(|| saved.filter(is_it).find(is_saved))
    }

    /// Outside the editor's folders, no folder is searched below its own files.
    fn calls_below(&self, folder: &Path) -> Vec<Call> {
        let search = || {
            let depth =
                if self.folders.iter().any(|open| canonical(folder).starts_with(canonical(open))) { REACH } else { 1 };
            let documents = files_below(folder, depth).into_iter().flatten().filter_map(|path| self.document(&path));
            documents.filter(|document| document.role == Role::Manifest).flat_map(|it| calls_in(&it)).collect()
        };
        self.calls.borrow_mut().entry(folder.to_owned()).or_insert_with(search).clone()
    }
}
