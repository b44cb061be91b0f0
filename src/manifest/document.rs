//! The shape that both formats are brought into before anything is made of them: YAML's.

use super::Format;
use crate::expr::syntax::{Dialect, parse_yaml};
use crate::expr::{Entry, Expr, quote};
use crate::model::{Diagnostic, Diagnostics, FileId, Span};

/// The top-level entries of a file, or `None` if it cannot be parsed. A key may repeat, since each
/// HCL block and each YAML document adds its own.
pub fn sections(text: &str, file: FileId, format: Format, diagnostics: &mut Diagnostics) -> Option<Vec<Entry>> {
    match format {
        Format::Hcl => super::hcl::sections(text, file, diagnostics),
        Format::Yaml => {
            let documents = parse_yaml(text, file, Dialect::Manifest, diagnostics)?;
            Some(documents.iter().flat_map(|root| entries(root, "a manifest", diagnostics)).cloned().collect())
        }
    }
}

/// The entries of what must be a map that is written out. Null is an empty one.
pub fn entries<'e>(expr: &'e Expr, what: &str, diagnostics: &mut Diagnostics) -> &'e [Entry] {
    expr.as_object().unwrap_or_else(|| {
        if !expr.is_null() && !expr.is_invalid() {
            let error = Diagnostic::error(format!("{what} must be a map")).at(expr.span);
            let is_computed = expr.as_literal().is_none() && expr.as_list().is_none();
            diagnostics.push(if is_computed {
                error.hint("write its keys out; each value may be an expression")
            } else {
                error
            });
        }
        &[]
    })
}

/// An entry whose key is plain text.
#[derive(Clone, Copy)]
pub struct Field<'e> {
    pub name: &'e str,
    /// The place of the name.
    pub span: Span,
    pub value: &'e Expr,
}

impl<'e> Field<'e> {
    pub fn of(entry: &'e Entry, diagnostics: &mut Diagnostics) -> Option<Self> {
        if entry.key.as_str().is_none() && !entry.key.is_invalid() {
            let error = Diagnostic::error("this key cannot be an expression").at(entry.key.span);
            diagnostics.push(error.hint("to make several of something, use for_each or count"));
        }
        Some(Self { name: entry.key.as_str()?, span: entry.key.span, value: &entry.value })
    }

    pub fn unknown(self, place: &str, known: &[&str]) -> Diagnostic {
        let error = Diagnostic::error(format!("unknown key {} in {place}", quote(self.name))).at(self.span);
        let error = error.suggest(self.name, known.iter().copied());
        if error.hints.is_empty() { error.hint(format!("the keys are {}", known.join(", "))) } else { error }
    }
}

pub fn fields<'e>(expr: &'e Expr, what: &str, diagnostics: &mut Diagnostics) -> Vec<Field<'e>> {
    entries(expr, what, diagnostics).iter().filter_map(|entry| Field::of(entry, diagnostics)).collect()
}

/// The values of a map that may have only the `known` keys, in their order.
pub fn known_fields<'e, const N: usize>(
    expr: &'e Expr,
    what: &str,
    known: [&str; N],
    diagnostics: &mut Diagnostics,
) -> [Option<&'e Expr>; N] {
    let mut values = [None; N];
    for field in fields(expr, what, diagnostics) {
        match known.iter().position(|name| *name == field.name) {
            Some(at) => values[at] = Some(field.value),
            None => diagnostics.push(field.unknown(what, &known)),
        }
    }
    values
}

/// The items of a list; anything else is a list of one, and null of none.
pub fn one_or_many(expr: &Expr) -> &[Expr] {
    expr.as_list().unwrap_or(if expr.is_null() { &[] } else { std::slice::from_ref(expr) })
}
