//! Manifests: YAML and HCL files, read into one tree of modules and blocks.

mod block;
mod check;
mod companion;
mod declarations;
mod document;
mod edit;
mod formatter;
mod hcl;
mod hcl_tokens;
mod insert;
mod loader;
mod outline;
mod role;
mod search;
mod source;
mod test_file;
mod variables;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use check::{Check, CheckLevel};
pub use companion::Companion;
pub use edit::{Editor, Splice, splice_file, splice_text};
pub use formatter::formatted;
pub use hcl_tokens::is_name_character;
pub use insert::{Draft, Section, add_blocks, line_end};
pub use loader::{load, manifest_files};
pub use outline::{Form, KeyId, Outline, SINGULAR_SECTIONS};
pub use role::Role;
pub use search::files_below;
pub use source::{Buffers, FileKind, add_source, canonical, with_unix_line_ends};
pub use test_file::{TESTS_FOLDER, TestCommand, TestCondition, TestFile, TestStep, Text, load_test};
pub use variables::{Assignment, automatic_variable_files, load_variables, parse_variable};

use crate::expr::{Expr, Reference, Type};
use crate::model::{Address, InstanceKey, Span};

/// The language that a manifest is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Hcl,
}

impl Format {
    /// The format that the file's extension stands for.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "yaml" | "yml" => Some(Self::Yaml),
            "hcl" => Some(Self::Hcl),
            _ => None,
        }
    }
}

/// All that a stack's files declare, before anything is evaluated.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// The root module's files, with folders expanded, sorted.
    pub files: Vec<PathBuf>,
    pub stack: Option<Expr>,
    /// An object literal.
    pub cluster: Option<Expr>,
    pub root: Module,
}

/// The declarations of one module. Each list is in source order, and no name occurs in it twice.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub variables: Vec<Variable>,
    pub locals: Vec<Local>,
    pub resources: Vec<Block>,
    pub data: Vec<Block>,
    pub ephemerals: Vec<Block>,
    pub calls: Vec<Call>,
    pub outputs: Vec<Output>,
    pub checks: Vec<Check>,
}

/// An input of a module.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub span: Span,
    pub ty: Type,
    pub default: Option<Expr>,
    pub sensitive: bool,
    /// If not, a null that is given stands for the default.
    pub nullable: bool,
    pub validations: Vec<Validation>,
}

/// A condition on a variable's value, and the error to show if it fails.
#[derive(Clone, Debug)]
pub struct Validation {
    pub condition: Expr,
    pub error_message: Expr,
}

/// A named expression within a module.
#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    pub span: Span,
    pub value: Expr,
}

/// A value that a module gives to its caller, or the stack to the user.
#[derive(Clone, Debug)]
pub struct Output {
    pub name: String,
    pub span: Span,
    pub value: Expr,
    pub sensitive: bool,
}

/// How many instances a block or a module call has.
#[derive(Clone, Debug)]
pub enum Repeat {
    Once,
    Count(Expr),
    ForEach(Expr),
}

/// A resource, a data source or an ephemeral.
#[derive(Clone, Debug)]
pub struct Block {
    pub kind: String,
    pub label: String,
    /// The place of the label.
    pub span: Span,
    pub repeat: Repeat,
    pub depends_on: Vec<Reference>,
    pub moved_from: Vec<Move>,
    /// Each is in `depends_on` too.
    pub replace_with: Vec<Companion>,
    /// An object literal without what the fields above hold.
    pub body: Expr,
}

/// One entry of `lifecycle.moved_from`.
#[derive(Clone, Debug)]
pub struct Move {
    /// Relative to the block's module.
    pub from: Address,
    /// The instance that it became, if only one of a group moved.
    pub to: Option<InstanceKey>,
}

/// The use of a module.
#[derive(Clone, Debug)]
pub struct Call {
    pub label: String,
    pub span: Span,
    pub repeat: Repeat,
    pub depends_on: Vec<Reference>,
    pub inputs: Option<Expr>,
    pub module: Arc<Module>,
}
