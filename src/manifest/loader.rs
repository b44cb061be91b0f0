//! Finding and reading the files of a stack and of the modules that it calls.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use globset::{Glob, GlobSet};

use super::declarations::{Declarations, Level, SectionReader};
use super::document::sections;
use super::source::{FileKind, canonical, read_source};
use super::{Buffers, Format, Manifest, Module};
use crate::convert::{IGNORE_FILE, conversion_hint};
use crate::expr::{Expr, quote, read_limited};
use crate::model::{Diagnostic, Diagnostics, Sources, decode_text};

const MAX_MODULE_DEPTH: usize = 32;
/// Each call counts all that its module declares, so modules that each call the next twice are refused.
const MAX_CALLED_DECLARATIONS: usize = 1_000_000;

/// Reads files and folders as one root module. A file that has a buffer is read from there, and not from disk.
///
/// Gives `None` only if a file could not be read or parsed. After other errors the tree lacks just
/// the faulty parts, so that the caller can go on to find its own.
pub fn load(
    paths: &[PathBuf],
    buffers: &Buffers,
    resource_kinds: &[&str],
    sources: &mut Sources,
    diagnostics: &mut Diagnostics,
) -> Option<Manifest> {
    let mut loader = Loader {
        buffers,
        resource_kinds,
        sources,
        diagnostics,
        loaded: HashMap::new(),
        ancestors: Vec::new(),
        is_complete: true,
    };
    let mut files = Vec::new();
    for path in paths {
        match manifest_files(path, buffers) {
            Ok(found) => files.extend(found),
            Err(error) => loader.fail(error),
        }
    }
    files.sort();
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(canonical(file)));
    let mut declarations = loader.declarations(&files, Level::Root);
    loader.ancestors.push(files.iter().map(|file| canonical(file)).collect());
    loader.load_calls(&mut declarations);
    let Declarations { stack, cluster, module: root, .. } = declarations;
    loader.is_complete.then_some(Manifest { files, stack, cluster, root })
}

/// The file itself, or a folder's manifests. Hidden ones are other tools' settings or editors' locks.
pub fn manifest_files(path: &Path, buffers: &Buffers) -> Result<Vec<PathBuf>, Diagnostic> {
    let unreadable = |error: io::Error| Diagnostic::error(format!("cannot read {}: {error}", path.display()));
    let mut names: BTreeSet<OsString> = buffers.names_in(path).map(OsString::from).collect();
    let is_file = match fs::metadata(path) {
        Ok(metadata) => !metadata.is_dir(),
        Err(_) if buffers.get(path).is_some() => true,
        Err(error) if error.kind() == io::ErrorKind::NotFound && !names.is_empty() => false,
        Err(error) => return Err(unreadable(error)),
    };
    if is_file {
        let error = Diagnostic::error(format!("cannot tell whether {} is YAML or HCL", path.display()));
        let error = match conversion_hint(path) {
            Some(hint) => {
                Diagnostic::error(format!("{} is Terraform's code, and no manifest", path.display())).hint(hint)
            }
            None => error.hint("name it *.yaml, *.yml or *.hcl"),
        };
        return Format::of(path).map(|_| vec![path.to_owned()]).ok_or(error);
    }
    if names.is_empty() || path.exists() {
        for entry in fs::read_dir(path).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            // A broken link stays in: leaving it out would plan to destroy what it declared.
            let is_special = fs::metadata(entry.path()).is_ok_and(|metadata| !metadata.is_file());
            if !is_special {
                names.insert(entry.file_name());
            }
        }
    }
    let ignored = ignored_names(path)?;
    let visible = names.iter().filter(|name| !name.as_encoded_bytes().starts_with(b".") && !ignored.is_match(name));
    let files: Vec<PathBuf> = visible.map(|name| path.join(name)).filter(|file| Format::of(file).is_some()).collect();
    if files.is_empty() {
        let error = Diagnostic::error(format!("{} holds no *.yaml, *.yml or *.hcl file", path.display()));
        return Err(conversion_hint(path).into_iter().fold(error, Diagnostic::hint));
    }
    Ok(files)
}

/// The names that a folder's `.pxctlignore` lists as no manifests.
pub fn ignored_names(folder: &Path) -> Result<GlobSet, Diagnostic> {
    let path = folder.join(IGNORE_FILE);
    let unusable = |error: &dyn Display| Diagnostic::error(format!("cannot read {}: {error}", path.display()));
    let text = match read_limited(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(GlobSet::empty()),
        bytes => decode_text(&bytes.map_err(|error| unusable(&error))?).map_err(|error| unusable(&error))?,
    };
    let patterns = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let globs = patterns.map(Glob::new).collect::<Result<Vec<_>, _>>();
    globs.and_then(GlobSet::new).map_err(|error| unusable(&error))
}

/// How much a module holds once its calls are expanded.
#[derive(Clone, Copy, Default)]
struct Extent {
    declarations: usize,
    /// How many levels of modules there are.
    levels: usize,
}

#[derive(Clone, Default)]
struct LoadedModule {
    module: Arc<Module>,
    extent: Extent,
}

struct Loader<'a> {
    buffers: &'a Buffers,
    resource_kinds: &'a [&'a str],
    sources: &'a mut Sources,
    diagnostics: &'a mut Diagnostics,
    /// By the canonical path of the source, so that a module's errors are reported once.
    loaded: HashMap<PathBuf, LoadedModule>,
    /// The files of each module from the root to the one being loaded.
    ancestors: Vec<HashSet<PathBuf>>,
    is_complete: bool,
}

impl Loader<'_> {
    fn fail(&mut self, error: Diagnostic) {
        self.diagnostics.push(error);
        self.is_complete = false;
    }

    fn declarations(&mut self, files: &[PathBuf], level: Level) -> Declarations {
        let mut declarations = Declarations::default();
        for (path, format) in files.iter().filter_map(|path| Some((path, Format::of(path)?))) {
            let (file, text) = match read_source(path, FileKind::Manifest, self.buffers, self.sources) {
                Ok(source) => source,
                Err(error) => {
                    self.fail(error);
                    continue;
                }
            };
            let entries = sections(&text, file, format, self.diagnostics);
            self.is_complete &= entries.is_some();
            let mut reader = SectionReader {
                into: &mut declarations,
                level,
                format,
                text: &text,
                resource_kinds: self.resource_kinds,
                diagnostics: self.diagnostics,
            };
            entries.iter().flatten().for_each(|entry| reader.section(entry));
        }
        declarations
    }

    /// Loads the module of each call. Returns the extent of all of them together.
    fn load_calls(&mut self, declarations: &mut Declarations) -> Extent {
        let mut total = Extent::default();
        for (call, source) in declarations.module.calls.iter_mut().zip(&declarations.call_sources) {
            let Some(source) = source else { continue };
            let loaded = self.module(source).unwrap_or_else(|error| {
                self.diagnostics.push(error.at(source.span));
                LoadedModule::default()
            });
            if total.declarations + loaded.extent.declarations > MAX_CALLED_DECLARATIONS {
                let error = Diagnostic::error("with this call, the modules expand to more than 1,000,000 declarations");
                self.fail(error.at(call.span));
                return Extent { declarations: 0, ..total };
            }
            total.declarations += loaded.extent.declarations;
            total.levels = total.levels.max(loaded.extent.levels);
            call.module = loaded.module;
        }
        total
    }

    fn module(&mut self, source: &Expr) -> Result<LoadedModule, Diagnostic> {
        let written = source.as_str().unwrap_or_default();
        if written.contains("://") || written.contains("::") || written.starts_with("git@") {
            return Err(Diagnostic::error(format!("{} is not a local folder", quote(written))).hint(
                "modules are never downloaded; keep a copy beside the manifest, as a Git submodule for example",
            ));
        }
        let caller = self.sources.get(source.span.file).and_then(|file| file.path.parent()).unwrap_or(Path::new(""));
        let path: PathBuf = caller.join(written).components().collect();
        let known = self.loaded.get(&canonical(&path)).cloned();
        if self.ancestors.len() + known.as_ref().map_or(1, |known| known.extent.levels) > MAX_MODULE_DEPTH + 1 {
            return Err(Diagnostic::error(format!("modules are nested more than {MAX_MODULE_DEPTH} levels deep")));
        }
        if let Some(known) = known {
            return Ok(known);
        }
        let files = manifest_files(&path, self.buffers)?;
        let canonical_files: HashSet<PathBuf> = files.iter().map(|file| canonical(file)).collect();
        if self.ancestors.iter().any(|ancestor| !ancestor.is_disjoint(&canonical_files)) {
            return Err(Diagnostic::error(format!("the module {} includes itself", quote(written))));
        }
        let mut declarations = self.declarations(&files, Level::Called);
        self.ancestors.push(canonical_files);
        let called = self.load_calls(&mut declarations);
        self.ancestors.pop();
        let Module { variables, locals, resources, data, ephemerals, calls, outputs, checks } = &declarations.module;
        let blocks = resources.len() + data.len() + ephemerals.len();
        let own = blocks + variables.len() + locals.len() + calls.len() + outputs.len() + checks.len();
        let extent = Extent { declarations: own + called.declarations, levels: called.levels + 1 };
        let loaded = LoadedModule { module: Arc::new(declarations.module), extent };
        self.loaded.insert(canonical(&path), loaded.clone());
        Ok(loaded)
    }
}
