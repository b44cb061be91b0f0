//! What `validate` says about the open files' stacks.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::document::Document;
use super::{Location, Project, StackFiles};
use crate::engine::{self, Event, Frontend, Listener, Manifests};
use crate::eval::{Inputs, Variables};
use crate::manifest::{self, Role, canonical};
use crate::model::{Diagnostic, Diagnostics, Remedy, Secrets, Sources, Span};
use crate::render::{CommandLine, remedy_text};

/// More would only slow the editor down.
const MOST_PER_STACK: usize = 500;

/// A diagnostic in words that hold no secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Problem {
    pub location: Location,
    pub is_error: bool,
    /// With a line for each hint.
    pub message: String,
    pub related: Vec<(Location, String)>,
}

/// The outcome of validating one stack.
pub struct Checked {
    /// The canonical paths of all that was read.
    pub files: HashSet<PathBuf>,
    problems: Vec<Problem>,
}

/// Keeps the sources and the warnings of one validation.
#[derive(Default)]
struct Collector(Mutex<(Sources, Diagnostics)>);

impl Listener for Collector {
    fn notice(&self, event: Event) {
        let mut collected = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Loaded(sources) => collected.0.clone_from(sources),
            Event::Warning(warning) => collected.1.push(warning.clone()),
            _ => {}
        }
    }
}

impl Project {
    /// The problems of the open files and of the rest of their stacks, by the canonical path of their file.
    pub fn problems(&mut self) -> BTreeMap<PathBuf, Vec<Problem>> {
        let mut found = Vec::new();
        let mut reported = HashSet::new();
        for document in self.open.values() {
            if self.manifest(&document.path).is_none() {
                found.extend(self.check_alone(document));
                continue;
            }
            let stack = self.stack_of(document);
            if !self.checked.contains_key(&stack) {
                let checked = self.validate(&stack, document);
                self.checked.insert(stack.clone(), checked);
            }
            if reported.insert(stack.clone()) {
                found.extend(self.checked[&stack].problems.iter().cloned());
            }
        }
        self.checked.retain(|stack, _| reported.contains(stack));
        let mut by_file: BTreeMap<PathBuf, Vec<Problem>> = BTreeMap::new();
        for problem in found {
            let problems = by_file.entry(canonical(&problem.location.path)).or_default();
            // Each instance of a block, and each stack that calls a module, finds the same fault.
            if !problems.iter().any(|it| it.location.range == problem.location.range && it.message == problem.message) {
                problems.push(problem);
            }
        }
        by_file
    }

    /// A problem that has no place is put at the start of `document`.
    fn validate(&self, stack: &StackFiles, document: &Document) -> Checked {
        let collector = Arc::new(Collector::default());
        let frontend = Frontend {
            environment: Arc::default(),
            secrets: Secrets::default(),
            person: String::new(),
            listener: collector.clone(),
            interrupt: Default::default(),
            abort: Default::default(),
        };
        let manifests = Manifests {
            paths: stack.manifests.clone(),
            buffers: self.buffers(),
            inputs: Inputs { files: stack.variables.clone(), home: self.home.clone(), ..Inputs::default() },
            variables: Variables::Optional,
        };
        let errors = engine::validate(&frontend, &manifests).err().map(|error| error.diagnostics());
        let (sources, mut diagnostics) =
            std::mem::take(&mut *collector.0.lock().unwrap_or_else(PoisonError::into_inner));
        diagnostics.extend(errors.into_iter().flatten());
        let files = sources.iter().map(|file| canonical(&file.path)).chain([canonical(&document.path)]).collect();
        Checked { files, problems: problems(diagnostics, &sources, &frontend.secrets, document) }
    }

    /// The faults of a file that is no manifest, as far as they show without its stack.
    fn check_alone(&self, document: &Document) -> Vec<Problem> {
        let (mut sources, mut diagnostics) = (Sources::default(), Vec::new());
        match document.role {
            Role::Variables => {
                _ = manifest::load_variables(&document.path, &self.buffers(), &mut sources, &mut diagnostics)
            }
            Role::Test => _ = manifest::load_test(&document.path, &self.buffers(), &mut sources, &mut diagnostics),
            _ => {}
        }
        problems(diagnostics, &sources, &Secrets::default(), document)
    }
}

fn problems(mut diagnostics: Diagnostics, sources: &Sources, secrets: &Secrets, document: &Document) -> Vec<Problem> {
    diagnostics.sort();
    diagnostics.dedup_by(|a, b| (a.span, &a.message) == (b.span, &b.message));
    diagnostics.truncate(MOST_PER_STACK);
    let related = |(span, label): &(Span, String)| Some((location(*span, sources)?, secrets.scrub(label)));
    let problem = |diagnostic: &Diagnostic| Problem {
        location: diagnostic.span.and_then(|span| location(span, sources)).unwrap_or_else(|| document.location(0..0)),
        is_error: diagnostic.is_error(),
        message: secrets.scrub(&message(diagnostic)),
        related: diagnostic.related.iter().filter_map(related).collect(),
    };
    diagnostics.iter().map(problem).collect()
}

fn message(diagnostic: &Diagnostic) -> String {
    let remedy = diagnostic.remedy.as_deref().map(|remedy| match remedy {
        // Its line may hold a secret, and editors log what they are sent.
        Remedy::Rewrite { advice, .. } => (*advice).to_owned(),
        remedy => remedy_text(remedy, &CommandLine),
    });
    let hints: String = diagnostic.hints.iter().chain(&remedy).map(|hint| format!("\nhelp: {hint}")).collect();
    format!("{}{hints}", diagnostic.message)
}

/// The first line of `span`, so that a fault of a block does not underline all of it.
fn location(span: Span, sources: &Sources) -> Option<Location> {
    let file = sources.get(span.file)?;
    let start = file.text.floor_char_boundary(span.range().start);
    let end_of_line = file.text[start..].find('\n').map_or(file.text.len(), |at| start + at);
    let end = file.text.floor_char_boundary(span.range().end).clamp(start, end_of_line);
    Some(Location { path: file.path.clone(), text: file.text.clone(), range: start..end })
}
