//! Reading a configuration with its local modules, and naming what each block will become.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::hints::terraform_files;
use super::source::{self, Item};
use super::table::{self, Section};
use super::{Error, code, parts, telmate};
use crate::expr::syntax::without_empty_heredocs;
use crate::model::decode_text;

const MOST_FOLDERS_SUGGESTED: usize = 10;

#[derive(Default)]
pub struct Configuration {
    pub folder: PathBuf,
    pub out: PathBuf,
    pub files: Vec<File>,
    /// Each comes before those that call it, so the root is last.
    pub modules: Vec<Module>,
    /// Every name that follows a dot somewhere.
    pub attribute_names: HashSet<String>,
    /// The variables and optional attributes that are null unless they are given.
    nullable_names: HashSet<String>,
    /// It asks for version 2 of Telmate's provider.
    pub is_telmate_2: bool,
}

pub struct File {
    pub path: PathBuf,
    /// Where its manifest goes, within the new folder.
    pub output: PathBuf,
    pub blocks: Item,
}

#[derive(Default)]
pub struct Module {
    pub folder: PathBuf,
    /// Where it goes, within the new folder.
    pub output: PathBuf,
    pub files: Vec<usize>,
    /// The local modules that it calls, by the label of the call.
    pub calls: BTreeMap<String, Call>,
    /// Its resources and data sources, by their addresses.
    pub resources: BTreeMap<String, Resource>,
    pub has_proxmox_resources: bool,
}

pub struct Call {
    pub module: usize,
    pub repetition: Repetition,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Repetition {
    Once,
    Count,
    ForEach,
}

impl Repetition {
    pub fn of(block: &Item) -> Self {
        match (block.get("count"), block.get("for_each")) {
            (Some(_), _) => Self::Count,
            (_, Some(_)) => Self::ForEach,
            _ => Self::Once,
        }
    }

    /// What names the present instance within the block.
    pub fn key(self) -> Option<&'static str> {
        match self {
            Self::Once => None,
            Self::Count => Some("count.index"),
            Self::ForEach => Some("each.key"),
        }
    }
}

pub struct Resource {
    pub block: Item,
    pub section: Option<&'static Section>,
    pub repetition: Repetition,
    /// Its label in pxctl.
    pub label: String,
    /// The labels of the `run` blocks that its provisioners become.
    pub runs: Vec<String>,
    /// The labels of the `acl` blocks that its own `acl` blocks become.
    pub grants: String,
    /// The address of the resource whose block it becomes a part of.
    pub host: Option<String>,
}

impl Resource {
    pub fn kind(&self) -> &'static str {
        self.section.map_or("", |section| section.kind)
    }

    /// Its address in pxctl.
    pub fn target(&self) -> String {
        format!("{}.{}", self.kind(), self.label)
    }

    /// The address of the present instance, within its own block or one that repeats alike.
    pub fn instance(&self, address: &str) -> String {
        self.repetition.key().map_or_else(|| address.to_owned(), |key| format!("{address}[{key}]"))
    }

    pub fn is_proxmox(&self) -> bool {
        self.block.name == "resource" && self.block.label(0).starts_with("proxmox_")
    }

    pub fn is_guest(&self) -> bool {
        matches!(self.kind(), "vm" | "container")
    }

    pub fn is_snippet(&self) -> bool {
        self.section.is_some_and(|section| section.name == "snippet")
    }

    /// Those that run at creation.
    pub fn provisioners(&self) -> impl Iterator<Item = &Item> {
        self.block.all("provisioner").filter(|provisioner| !is_for_destroy(provisioner))
    }
}

pub fn is_for_destroy(provisioner: &Item) -> bool {
    provisioner.code_of("when").is_some_and(|when| when.trim_matches('"') == "destroy")
}

fn section_of(block: &Item) -> Option<&'static Section> {
    let section = table::section(&block.name, block.label(0))?;
    let is_snippet = match block.code_of("content_type") {
        Some(content) => content == "\"snippets\"",
        None => block.get("source_raw").is_some(),
    };
    if section.kind == "file" && is_snippet { table::section("resource", "proxmox_snippet") } else { Some(section) }
}

/// The labels that are taken in a module, each with its kind.
#[derive(Default)]
struct Labels(HashSet<(&'static str, String)>);

impl Labels {
    /// `wanted`, or the first of `wanted_1`, `wanted_2`… that is free.
    fn claim(&mut self, kind: &'static str, wanted: &str) -> String {
        let mut labels = std::iter::once(wanted.to_owned()).chain((1..).map(|number| format!("{wanted}_{number}")));
        labels.find(|label| self.0.insert((kind, label.clone()))).unwrap_or_default()
    }
}

fn resources_of(blocks: &[&Item]) -> BTreeMap<String, Resource> {
    let mut labels = Labels::default();
    let locals = blocks.iter().filter(|block| block.name == "locals").flat_map(|block| &block.items);
    labels.0.extend(locals.map(|local| ("local", local.name.clone())));
    let mut resources = BTreeMap::new();
    for block in blocks.iter().filter(|block| matches!(block.name.as_str(), "resource" | "data")) {
        let section = section_of(block);
        let resource = Resource {
            block: section.map_or_else(|| (*block).clone(), |section| telmate::reshaped(section, block)),
            section,
            repetition: Repetition::of(block),
            label: String::new(),
            runs: Vec::new(),
            grants: String::new(),
            host: None,
        };
        resources.insert(block.address(), resource);
    }
    parts::find_hosts(&mut resources);
    for resource in resources.values_mut().filter(|resource| resource.host.is_none()) {
        let name = resource.block.label(1).to_owned();
        resource.label = match resource.section {
            Some(section) if section.kind == "local" => labels.claim("local", &format!("{name}_{}", section.name)),
            Some(section) if section.kind != "run" => labels.claim(section.kind, &name),
            _ => name,
        };
    }
    for resource in resources.values_mut() {
        let name = resource.block.label(1).to_owned();
        resource.runs = (0..resource.provisioners().count()).map(|_| labels.claim("run", &name)).collect();
        if resource.block.get("acl").is_some() {
            resource.grants = labels.claim("acl", &name);
        }
    }
    resources
}

impl Configuration {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let canonical = folder.canonicalize().map_err(Error::io("read", folder))?;
        if terraform_files(&canonical).is_empty() {
            return Err(Error::NoConfiguration { folder: folder.to_owned(), below: configurations_below(folder) });
        }
        let mut configuration = Self { folder: canonical.clone(), ..Self::default() };
        configuration.read_module(&canonical, &mut Vec::new())?;
        Ok(configuration)
    }

    pub fn root(&self) -> usize {
        self.modules.len() - 1
    }

    pub fn blocks(&self, module: usize) -> impl Iterator<Item = &Item> {
        self.modules[module].files.iter().flat_map(|file| &self.files[*file].blocks.items)
    }

    /// A path as the user would name it from the folder that is converted.
    pub fn shown(&self, path: &Path) -> PathBuf {
        pathdiff::diff_paths(path, &self.folder).unwrap_or_else(|| path.to_owned())
    }

    /// Whether the code may well give null.
    pub fn may_be_null(&self, code: &str) -> bool {
        code::words(code).any(|word| word == "null" || self.nullable_names.contains(word))
    }

    /// A module outside the folder is brought into it.
    fn output_of(&self, folder: &Path, open: &[Module]) -> PathBuf {
        let outer = open.iter().find_map(|outer| Some(outer.output.join(folder.strip_prefix(&outer.folder).ok()?)));
        if let Some(output) = outer.or_else(|| open.is_empty().then(PathBuf::new)) {
            return output.components().collect();
        }
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let names = std::iter::once(name.to_string()).chain((2..).map(|number| format!("{name}-{number}")));
        let is_free = |output: &PathBuf| {
            !self.folder.join(output).exists() && self.modules.iter().chain(open).all(|other| other.output != *output)
        };
        names.map(|name| Path::new("modules").join(name)).find(is_free).unwrap_or_default()
    }

    /// `open` has the modules that are being read, from the root on.
    fn read_module(&mut self, folder: &Path, open: &mut Vec<Module>) -> Result<usize, Error> {
        if let Some(known) = self.modules.iter().position(|module| module.folder == folder) {
            return Ok(known);
        }
        if open.iter().any(|module| module.folder == folder) {
            return Err(Error::Recursive(folder.to_owned()));
        }
        let mut module =
            Module { folder: folder.to_owned(), output: self.output_of(folder, open), ..Module::default() };
        for path in terraform_files(folder) {
            module.files.push(self.read_file(path, &module.output)?);
        }
        let blocks: Vec<&Item> = module.files.iter().flat_map(|file| &self.files[*file].blocks.items).collect();
        module.resources = resources_of(&blocks);
        module.has_proxmox_resources = module.resources.values().any(Resource::is_proxmox);
        let calls: Vec<Item> = blocks.into_iter().filter(|block| block.name == "module").cloned().collect();
        open.push(Module { folder: module.folder.clone(), output: module.output.clone(), ..Module::default() });
        for call in calls {
            let source = call.code_of("source").and_then(code::string).filter(|source| source.starts_with('.'));
            let called = source.and_then(|source| folder.join(source).canonicalize().ok());
            if let Some(called) = called.filter(|called| !terraform_files(called).is_empty()) {
                let index = self.read_module(&called, open)?;
                module.has_proxmox_resources |= self.modules[index].has_proxmox_resources;
                module
                    .calls
                    .insert(call.label(0).to_owned(), Call { module: index, repetition: Repetition::of(&call) });
            }
        }
        open.pop();
        self.modules.push(module);
        Ok(self.modules.len() - 1)
    }

    fn read_file(&mut self, path: PathBuf, output_folder: &Path) -> Result<usize, Error> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if stem == "override" || stem.ends_with("_override") || path.extension().is_some_and(|end| end == "json") {
            return Err(Error::Unreadable(path));
        }
        let bytes = std::fs::read(&path).map_err(Error::io("read", &path))?;
        let text = decode_text(&bytes).map_err(|error| Error::io("read", &path)(std::io::Error::other(error)))?;
        let text = without_empty_heredocs(&text.replace("\r\n", "\n")).into_owned();
        let blocks = source::parse(&text, self.files.len()).map_err(|(line, message)| Error::Syntax {
            path: path.clone(),
            line,
            message,
        })?;
        self.learn_from(&text, &blocks);
        let mut output = output_folder.join(format!("{stem}.hcl"));
        if path.with_extension("hcl").exists() {
            output.set_extension("tf.hcl");
        }
        self.files.push(File { path, output, blocks });
        Ok(self.files.len() - 1)
    }

    fn learn_from(&mut self, text: &str, file: &Item) {
        static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            let attribute = r#"[\w\])*]\.(\w+)|[,\[] ?"(\w+)""#;
            let optional =
                r"(?m)(\w+)\s*=\s*(?:null\b|optional\((?:[\w()]+|[\w()]+,\s*null)\)\s*,?\s*(?:#.*|\}.*|,.*)?$)";
            let version_2 = r#"(?is)\{[^{}]*(?:telmate/proxmox[^{}]*version\s*=\s*"[~>= ]*2\.|version\s*=\s*"[~>= ]*2\.[^{}]*telmate/proxmox)"#;
            [attribute, optional, version_2].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
        });
        let [attribute, optional, version_2] = &*PATTERNS;
        let mut start = 0;
        while let Some(name) = attribute.captures_at(text, start).and_then(|found| found.get(1).or(found.get(2))) {
            self.attribute_names.insert(name.as_str().to_owned());
            start = name.start();
        }
        self.nullable_names.extend(optional.captures_iter(text).map(|found| found[1].to_owned()));
        self.nullable_names.remove("default");
        let nullable = file.all("variable").filter(|variable| variable.code_of("default") == Some("null"));
        self.nullable_names.extend(nullable.map(|variable| variable.label(0).to_owned()));
        self.is_telmate_2 |= version_2.is_match(text);
    }
}

/// The nearest folders that hold Terraform code.
fn configurations_below(folder: &Path) -> Vec<PathBuf> {
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
    let entries = walkdir::WalkDir::new(folder).max_depth(5).sort_by_file_name().into_iter().filter_entry(is_visible);
    let folders = entries.flatten().filter(|entry| entry.file_type().is_dir()).map(walkdir::DirEntry::into_path);
    let mut found: Vec<PathBuf> = folders.filter(|folder| !terraform_files(folder).is_empty()).collect();
    found.sort_by_key(|folder| folder.components().any(|part| part.as_os_str() == "modules"));
    found.truncate(MOST_FOLDERS_SUGGESTED);
    found
}
