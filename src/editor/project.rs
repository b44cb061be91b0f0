//! The files that an editor has open, over those on disk.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::StackFiles;
use super::diagnostics::Checked;
use super::document::Document;
use super::stacks::Call;
use crate::expr::read_limited;
use crate::manifest::{Buffers, Role, canonical, files_below, with_unix_line_ends};
use crate::model::decode_text;

/// All that is known of the user's files. Every map of files goes by canonical paths.
pub struct Project {
    /// The folders that the editor has open.
    pub folders: Vec<PathBuf>,
    /// Tells which stack was last used in a folder.
    pub(super) last_used: fn(&Path) -> Option<StackFiles>,
    /// What `~` stands for in a path.
    pub(super) home: Option<PathBuf>,
    pub(super) open: BTreeMap<PathBuf, Rc<Document>>,
    /// The other files that have been read since the last edit.
    saved: RefCell<HashMap<PathBuf, Option<Rc<Document>>>>,
    /// For a folder, the calls of modules in and below it.
    pub(super) calls: RefCell<HashMap<PathBuf, Vec<Call>>>,
    /// The stacks that no edit has touched since they were validated.
    pub(super) checked: HashMap<StackFiles, Checked>,
}

impl Project {
    pub fn new(last_used: fn(&Path) -> Option<StackFiles>, home: Option<PathBuf>) -> Self {
        Self {
            folders: Vec::new(),
            last_used,
            home,
            open: BTreeMap::new(),
            saved: RefCell::default(),
            calls: RefCell::default(),
            checked: HashMap::new(),
        }
    }

    /// From now on, `text` stands for the file.
    pub fn edit(&mut self, path: &Path, text: &str) {
        let key = canonical(path);
        self.saved.get_mut().clear();
        self.checked.retain(|_, checked| !checked.files.contains(&key));
        if let Some(document) = Document::new(path, text) {
            self.open.insert(key, Rc::new(document));
        }
    }

    pub fn close(&mut self, path: &Path) {
        self.open.remove(&canonical(path));
        self.forget_disk();
    }

    /// Makes the next answers come from what is on disk now.
    pub fn forget_disk(&mut self) {
        self.saved.get_mut().clear();
        self.calls.get_mut().clear();
        self.checked.clear();
    }

    /// An open file in the usual layout, unless it is not pxctl's or has a syntax error.
    pub fn formatted(&self, path: &Path) -> Option<String> {
        let document = self.open.get(&canonical(path))?;
        let is_ours = matches!(document.role, Role::Test | Role::Variables) || self.manifest(path).is_some();
        if is_ours { document.formatted() } else { None }
    }

    /// An open file, if it is a manifest or may become one.
    pub(super) fn manifest(&self, path: &Path) -> Option<&Rc<Document>> {
        self.open.get(&canonical(path)).filter(|document| match document.role {
            Role::Manifest | Role::Undecided => true,
            Role::Foreign => self.remembered_stack(document).is_some(),
            Role::Test | Role::Variables | Role::Encrypted => false,
        })
    }

    pub(super) fn document(&self, path: &Path) -> Option<Rc<Document>> {
        let key = canonical(path);
        if let Some(document) = self.open.get(&key) {
            return Some(document.clone());
        }
        let read = || {
            let bytes = read_limited(path.is_file().then_some(path)?).ok()?;
            Document::new(path, &with_unix_line_ends(&decode_text(&bytes).ok()?)).map(Rc::new)
        };
        self.saved.borrow_mut().entry(key).or_insert_with(read).clone()
    }

    /// The file itself, or the manifests directly in a folder, whether or not they are saved yet.
    pub(super) fn manifests_at(&self, path: &Path) -> Vec<Rc<Document>> {
        if let Some(document) = self.document(path) {
            return vec![document];
        }
        let folder = canonical(path);
        let mut paths: Vec<PathBuf> = files_below(&folder, 1).into_iter().flatten().collect();
        paths.extend(self.open.keys().filter(|open| open.parent() == Some(&folder) && !open.exists()).cloned());
        paths.sort();
        paths.iter().filter_map(|path| self.document(path)).filter(|document| document.role == Role::Manifest).collect()
    }

    pub(super) fn buffers(&self) -> Buffers {
        self.open.iter().map(|(path, document)| (path.clone(), document.text.to_string())).collect()
    }
}
