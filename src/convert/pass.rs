//! One pass over the whole configuration, and what passes learn from each other.
//!
//! A value that cannot be converted takes with it whatever reads it, unless a Proxmox resource needs that. Then a new
//! variable stands in for the value. Both depend on blocks further on, so passes repeat until nothing more is learnt.

use std::collections::{HashMap, HashSet};

use super::configuration::{Configuration, Module, Resource};
use super::source::{Comments, Item, Place};
use super::tree::{Entry, Map};
use super::{Concern, Note, code};

/// Converted, or the reason why it cannot be.
pub type Attempt<T> = Result<T, String>;

/// A module, and the address of something in it.
type Symbol = (usize, String);

#[derive(Default)]
pub struct Decisions {
    /// What a Proxmox resource reads, directly or not.
    needed: HashSet<Symbol>,
    dropped: HashSet<Symbol>,
    /// What the check of an earlier attempt refused, and why.
    rejected: HashMap<Place, String>,
}

impl Decisions {
    /// Returns whether that is news.
    pub fn reject(&mut self, place: Place, reason: String) -> bool {
        let is_news = !self.rejected.contains_key(&place);
        self.rejected.entry(place).or_insert(reason);
        is_news
    }
}

/// A variable that takes the place of a value which pxctl cannot compute.
#[derive(Clone)]
pub struct StandIn {
    pub name: String,
    /// The value, as Terraform names it.
    pub original: String,
    pub place: Place,
}

/// What the caller of a converted module has to pass it.
#[derive(Clone, Default)]
pub struct Interface {
    pub stand_ins: Vec<StandIn>,
    pub has_secrets: bool,
}

#[derive(Default)]
pub struct Outcome {
    /// By the index of the file that each is made from.
    pub manifests: Vec<(usize, Map)>,
    pub notes: Vec<Note>,
    pub proxmox_blocks: usize,
    pub converted_blocks: usize,
    pub has_secrets: bool,
}

pub struct Pass<'a> {
    pub configuration: &'a Configuration,
    decisions: &'a mut Decisions,
    /// The index of the module that is being converted.
    pub index: usize,
    pub interfaces: Vec<Interface>,
    /// The snippets of this module whose text a VM takes.
    pub used_snippets: HashSet<String>,
    /// The names that this module's checks have taken.
    pub check_names: HashSet<String>,
    /// The top-level block that is being converted.
    pub subject: String,
    pub outcome: Outcome,
}

/// Repeats the pass until it learns nothing new.
pub fn settle(configuration: &Configuration, decisions: &mut Decisions) -> Outcome {
    loop {
        let (needed, dropped) = (decisions.needed.len(), decisions.dropped.len());
        let mut pass = Pass {
            configuration,
            decisions,
            index: 0,
            interfaces: vec![Interface::default(); configuration.modules.len()],
            used_snippets: HashSet::new(),
            check_names: HashSet::new(),
            subject: String::new(),
            outcome: Outcome::default(),
        };
        for index in 0..configuration.modules.len() {
            pass.index = index;
            pass.convert_module();
        }
        let outcome = pass.outcome;
        if decisions.needed.len() > needed {
            decisions.dropped.clear();
        } else if decisions.dropped.len() == dropped {
            return outcome;
        }
    }
}

impl<'a> Pass<'a> {
    pub fn module(&self) -> &'a Module {
        &self.configuration.modules[self.index]
    }

    pub fn resource(&self, address: &str) -> Option<&'a Resource> {
        self.module().resources.get(address)
    }

    pub fn is_root(&self) -> bool {
        self.index == self.configuration.root()
    }

    pub fn need(&mut self, module: usize, address: &str) {
        self.decisions.needed.insert((module, address.to_owned()));
    }

    pub fn is_needed(&self, module: usize, address: &str) -> bool {
        self.decisions.needed.contains(&(module, address.to_owned()))
    }

    pub fn drop(&mut self, module: usize, address: &str) {
        self.decisions.dropped.insert((module, address.to_owned()));
    }

    pub fn is_dropped(&self, module: usize, address: &str) -> bool {
        self.decisions.dropped.contains(&(module, address.to_owned()))
    }

    /// Fails if an earlier check refused what the item became.
    pub fn unless_rejected(&self, item: &Item) -> Attempt<()> {
        self.decisions.rejected.get(&item.place).map_or(Ok(()), |reason| Err(reason.clone()))
    }

    /// Takes back the notes and variables of an attempt that fails.
    pub fn attempt<T>(&mut self, convert: impl FnOnce(&mut Self) -> Attempt<T>) -> Attempt<T> {
        let (notes, interface) = (self.outcome.notes.len(), self.interfaces[self.index].clone());
        let result = convert(self);
        if result.is_err() {
            self.outcome.notes.truncate(notes);
            self.interfaces[self.index] = interface;
        }
        result
    }

    pub fn note_at(&mut self, concern: Concern, place: Place, subject: String, reason: &str) {
        let file = self.configuration.shown(&self.configuration.files[place.file].path);
        self.outcome.notes.push(Note { concern, file, line: place.line, subject, reason: reason.to_owned() });
    }

    /// A note about the present block, or about an item in it.
    pub fn note(&mut self, concern: Concern, item: &Item, reason: &str) {
        let subject = match item.code.is_none() && item.address() == self.subject {
            true => self.subject.clone(),
            false => format!("{}: {}", self.subject, item.name),
        };
        self.note_at(concern, item.place, subject, reason);
    }

    /// The item as a comment, with the reason. It is listed too.
    pub fn leave_out(&mut self, concern: Concern, item: &Item, reason: &str) -> Entry {
        self.note(concern, item, reason);
        let verdict = if concern == Concern::NotNeeded { "Not needed" } else { "Not converted" };
        let mut above = item.comments.above.clone();
        above.push(format!("# {verdict}: {}", reason.replace(['\n', '\r'], " ")));
        let text = item.comments.beside.iter().fold(item.text.clone(), |text, comment| format!("{text} {comment}"));
        above.extend(text.lines().map(|line| format!("# {line}")));
        Entry { comments: Comments { above, beside: None, ..item.comments }, ..Entry::default() }
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.configuration.blocks(self.index).any(|block| block.name == "variable" && block.label(0) == name)
    }

    /// Declares a variable for a value that pxctl cannot compute, and returns the reference to it.
    pub fn stand_in(&mut self, wanted: &str, original: &str, place: Place) -> String {
        let mut name = code::name_from(wanted);
        while self.has_variable(&name) {
            name.push_str("_value");
        }
        let stand_ins = &mut self.interfaces[self.index].stand_ins;
        if stand_ins.iter().all(|known| known.name != name) {
            stand_ins.push(StandIn { name: name.clone(), original: original.to_owned(), place });
        }
        format!("var.{name}")
    }

    /// The start of the paths of this module's secrets, as part of a template. Each instance of a module has its own.
    pub fn secret_prefix(&mut self) -> &'static str {
        self.interfaces[self.index].has_secrets = true;
        self.outcome.has_secrets = true;
        if self.is_root() { "${path.root}/secrets/" } else { "${var.secret_prefix}" }
    }
}
