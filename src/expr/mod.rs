//! The expression language: HCL's syntax with OpenTofu's meaning, plus unknown values and marks.
//!
//! Every message here puts text that came from the user between backticks, which is what lets
//! [`withhold`] take it out again.

mod budget;
mod eval;
mod files;
mod functions;
mod redaction;
mod reference;
pub mod syntax;
mod tree;
mod types;

#[cfg(test)]
mod tests;

pub use eval::{Context, Scope, evaluate, evaluate_constant};
pub use files::{Files, read_limited};
pub use functions::all as all_functions;
pub use reference::{Reference, Target};
pub use tree::{Entry, Expr};
pub use types::Type;

use crate::model::Diagnostic;

/// Removes the user's text from a diagnostic about a confidential source.
pub fn withhold(diagnostic: &mut Diagnostic) {
    if let Some(start) = diagnostic.message.find('`') {
        let end = diagnostic.message.rfind('`').filter(|end| *end > start);
        diagnostic.message.replace_range(start..end.map_or(diagnostic.message.len(), |end| end + 1), "(withheld)");
    }
    diagnostic.remedy = None;
    diagnostic.hints.retain(|hint| !hint.contains('`'));
}

/// `text` between backticks, cut short if it is long.
pub fn quote(text: &str) -> String {
    const LONGEST: usize = 120;
    let shown = &text[..text.floor_char_boundary(LONGEST)];
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    format!("`{}{}`", shown.chars().map(escape).collect::<String>(), if shown.len() < text.len() { "…" } else { "" })
}
