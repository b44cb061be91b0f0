//! Values for variables, from files and from the command line. Any of them may be a secret.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::document::fields;
use super::source::{FileKind, read_source, with_unix_line_ends};
use super::{Buffers, Format};
use crate::expr::syntax::{Dialect, Origin, parse_expression, parse_yaml};
use crate::expr::{Expr, Type, withhold};
use crate::model::{Diagnostic, Diagnostics, SourceFile, Sources, Span};

/// The value that a variable file gives to one variable.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    /// The place of the name.
    pub span: Span,
    pub value: Expr,
}

/// The `*.auto.tfvars` and `*.auto.tfvars.json` beside these manifests, in the order of their names.
pub fn automatic_variable_files(manifests: &[PathBuf]) -> Vec<PathBuf> {
    let folders: BTreeSet<&Path> = manifests.iter().filter_map(|manifest| manifest.parent()).collect();
    let files_in = |folder: &Path| {
        let entries = Path::new(".").join(folder).read_dir().into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let is_automatic =
            |name: &String| name.trim_end_matches(".json").ends_with(".auto.tfvars") && !name.starts_with('.');
        names.filter(is_automatic).map(|name| folder.join(name)).collect::<BTreeSet<_>>()
    };
    folders.into_iter().flat_map(files_in).collect()
}

/// Reads a `.tfvars` or `.hcl` file as HCL, and any other as YAML, of which JSON is a part.
pub fn load_variables(
    path: &Path,
    buffers: &Buffers,
    sources: &mut Sources,
    diagnostics: &mut Diagnostics,
) -> Vec<Assignment> {
    let (file, text) = match read_source(path, FileKind::Variables, buffers, sources) {
        Ok(source) => source,
        Err(error) => {
            diagnostics.push(error);
            return Vec::new();
        }
    };
    confidentially(diagnostics, |errors| {
        let is_hcl = Format::of(path) == Some(Format::Hcl) || path.extension().is_some_and(|end| end == "tfvars");
        let documents = if is_hcl {
            super::hcl::assignments(&text, file, errors).into_iter().collect()
        } else {
            parse_yaml(&text, file, Dialect::Values, errors).unwrap_or_default()
        };
        let found: Vec<_> = documents.iter().flat_map(|root| fields(root, "a file of variables", errors)).collect();
        let assignments = found.into_iter().filter(|field| !field.name.starts_with("x-")).map(|field| Assignment {
            name: field.name.to_owned(),
            span: field.span,
            value: without_references(field.value.clone(), errors),
        });
        assignments.collect()
    })
}

/// Reads the text of `--var` or of an environment variable: an HCL expression if the variable is a
/// collection, and otherwise the text as it is.
pub fn parse_variable(
    name: &str,
    text: &str,
    ty: &Type,
    sources: &mut Sources,
    diagnostics: &mut Diagnostics,
) -> Option<Expr> {
    let source = with_unix_line_ends(text);
    let path = format!("--var {name}").into();
    let file = sources.add(SourceFile { path, text: source.as_str().into(), confidential: true });
    if matches!(ty, Type::Any | Type::String | Type::Number | Type::Bool) {
        return Some(Expr::string(text, Span::new(file, 0..source.len())));
    }
    confidentially(diagnostics, |errors| {
        let value = without_references(parse_expression(&source, Origin::At(file, 0), errors), errors);
        if let Some(first) = errors.first_mut() {
            first.remedy = None;
            first.hints = vec![r#"a list or map is written in HCL, such as ["a", "b"] or { size = 2 }"#.to_owned()];
        }
        errors.is_empty().then_some(value)
    })
}

fn confidentially<T>(diagnostics: &mut Diagnostics, read: impl FnOnce(&mut Diagnostics) -> T) -> T {
    let mut errors = Vec::new();
    let result = read(&mut errors);
    errors.iter_mut().for_each(withhold);
    diagnostics.append(&mut errors);
    result
}

/// An unquoted `a.b` is a mistake here, and a later message about the reference would show it.
pub(super) fn without_references(value: Expr, errors: &mut Diagnostics) -> Expr {
    let Some(reference) = value.references().into_iter().next() else { return value };
    let error = Diagnostic::error("the value of a variable cannot refer to anything").at(reference.span);
    errors.push(error.hint("text needs double quotes"));
    Expr::invalid(value.span)
}
