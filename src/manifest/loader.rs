//! Finding and reading the files of a stack and of the modules that it calls.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::document::sections;
use super::encoding::read_source;
use super::lower::{Declarations, Lowering};
use super::{Format, Manifest, Module};
use crate::expr::{Expr, quote};
use crate::model::{Diagnostic, Diagnostics, Sources};

const MAX_MODULE_DEPTH: usize = 32;
/// Each call counts all that its module declares, so modules that each call the next twice are refused.
const MAX_CALLED_DECLARATIONS: usize = 1_000_000;

/// Reads files and folders as one root module.
///
/// Gives `None` only if a file could not be read or parsed. After other errors the tree lacks just
/// the faulty parts, so that the caller can go on to find its own.
pub fn load(
    paths: &[PathBuf],
    resource_kinds: &[&str],
    sources: &mut Sources,
    diagnostics: &mut Diagnostics,
) -> Option<Manifest> {
    let mut loader =
        Loader { resource_kinds, sources, diagnostics, loaded: HashMap::new(), open: Vec::new(), is_complete: true };
    let mut files = Vec::new();
    for path in paths {
        files.extend(manifest_files(path).map_err(|error| loader.give_up(error)).unwrap_or_default());
    }
    files.sort();
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(identity(file)));
    let mut declarations = loader.declarations(&files, true);
    loader.open.push(files.iter().map(|file| identity(file)).collect());
    loader.link(&mut declarations);
    let Declarations { stack, cluster, module: root, .. } = declarations;
    loader.is_complete.then_some(Manifest { files, stack, cluster, root })
}

/// The same for every path that leads to a file.
fn identity(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// The file itself, or a folder's manifests. Hidden ones are other tools' settings or editors' locks.
fn manifest_files(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let unreadable = |error: io::Error| Diagnostic::error(format!("cannot read {}: {error}", path.display()));
    if !fs::metadata(path).map_err(unreadable)?.is_dir() {
        let error = Diagnostic::error(format!("cannot tell whether {} is YAML or HCL", path.display()));
        return Format::of(path).map(|_| vec![path.to_owned()]).ok_or(error.hint("name it *.yaml, *.yml or *.hcl"));
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let file = entry.path();
        // A broken link stays in: leaving it out would plan to destroy what it declared.
        let is_special = fs::metadata(&file).is_ok_and(|metadata| !metadata.is_file());
        if Format::of(&file).is_some() && !entry.file_name().as_encoded_bytes().starts_with(b".") && !is_special {
            files.push(file);
        }
    }
    if files.is_empty() {
        return Err(Diagnostic::error(format!("{} holds no *.yaml, *.yml or *.hcl file", path.display())));
    }
    files.sort();
    Ok(files)
}

#[derive(Clone, Default)]
struct Loaded {
    module: Arc<Module>,
    /// Its declarations, and those of each of its calls.
    size: usize,
    /// How many levels of modules it has.
    height: usize,
}

struct Loader<'a> {
    resource_kinds: &'a [&'a str],
    sources: &'a mut Sources,
    diagnostics: &'a mut Diagnostics,
    /// By the identity of the source, so that a module's errors are reported once.
    loaded: HashMap<PathBuf, Loaded>,
    /// The files of each module from the root to the one being loaded.
    open: Vec<HashSet<PathBuf>>,
    is_complete: bool,
}

impl Loader<'_> {
    fn give_up(&mut self, error: Diagnostic) {
        self.diagnostics.push(error);
        self.is_complete = false;
    }

    fn declarations(&mut self, files: &[PathBuf], is_root: bool) -> Declarations {
        let mut into = Declarations::default();
        for (path, format) in files.iter().filter_map(|path| Some((path, Format::of(path)?))) {
            let Ok((file, text)) = read_source(path, false, self.sources).map_err(|error| self.give_up(error)) else {
                continue;
            };
            let entries = sections(&text, file, format, self.diagnostics);
            self.is_complete &= entries.is_some();
            let (resource_kinds, diagnostics) = (self.resource_kinds, &mut *self.diagnostics);
            let mut lowering = Lowering { into: &mut into, is_root, format, text: &text, resource_kinds, diagnostics };
            entries.iter().flatten().for_each(|entry| lowering.section(entry));
        }
        into
    }

    /// Loads the module of each call. Returns their total size and their greatest height.
    fn link(&mut self, declarations: &mut Declarations) -> (usize, usize) {
        let (mut size, mut height) = (0, 0);
        for (call, source) in declarations.module.calls.iter_mut().zip(&declarations.call_sources) {
            let Some(source) = source else { continue };
            let loaded = self.module(source).unwrap_or_else(|error| {
                self.diagnostics.push(error.at(source.span));
                Loaded::default()
            });
            if size + loaded.size > MAX_CALLED_DECLARATIONS {
                let error = Diagnostic::error("with this call, the modules expand to more than 1,000,000 declarations");
                self.give_up(error.at(call.span));
                return (0, height);
            }
            (size, height) = (size + loaded.size, height.max(loaded.height));
            call.module = loaded.module;
        }
        (size, height)
    }

    fn module(&mut self, source: &Expr) -> Result<Loaded, Diagnostic> {
        let written = source.as_str().unwrap_or_default();
        if written.contains("://") || written.contains("::") || written.starts_with("git@") {
            return Err(Diagnostic::error(format!("{} is not a local folder", quote(written))).hint(
                "modules are never downloaded; keep a copy beside the manifest, as a Git submodule for example",
            ));
        }
        let caller = self.sources.get(source.span.file).and_then(|file| file.path.parent()).unwrap_or(Path::new(""));
        let path: PathBuf = caller.join(written).components().collect();
        let known = self.loaded.get(&identity(&path)).cloned();
        if self.open.len() + known.as_ref().map_or(1, |known| known.height) > MAX_MODULE_DEPTH + 1 {
            return Err(Diagnostic::error(format!("modules are nested more than {MAX_MODULE_DEPTH} levels deep")));
        }
        if let Some(known) = known {
            return Ok(known);
        }
        let files = manifest_files(&path)?;
        let identities: HashSet<PathBuf> = files.iter().map(|file| identity(file)).collect();
        if self.open.iter().any(|open| !open.is_disjoint(&identities)) {
            return Err(Diagnostic::error(format!("the module {} includes itself", quote(written))));
        }
        let mut declarations = self.declarations(&files, false);
        self.open.push(identities);
        let (called, height) = self.link(&mut declarations);
        self.open.pop();
        let Module { variables, locals, resources, data, ephemerals, calls, outputs } = &declarations.module;
        let blocks = resources.len() + data.len() + ephemerals.len();
        let size = called + blocks + variables.len() + locals.len() + calls.len() + outputs.len();
        let loaded = Loaded { module: Arc::new(declarations.module), size, height: height + 1 };
        self.loaded.insert(identity(&path), loaded.clone());
        Ok(loaded)
    }
}
