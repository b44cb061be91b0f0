//! The one layout of manifests. Each result is parsed again, and is given out only if it says what the input did.

mod hcl;
mod hcl_spelling;
mod hcl_tree;
mod yaml;
mod yaml_scalars;

#[cfg(test)]
mod tests;

use hcl_edit::structure::Body;

use self::hcl_tree::hcl_tree;
use super::document::sections;
use super::{Format, splice_text};
use crate::expr::syntax::{Dialect, parse_yaml};
use crate::expr::{Entry, Expr};
use crate::model::{Diagnostic, Diagnostics, FileId, Span};

/// `text` in the usual layout, or its syntax errors. Both texts have `\n` line ends.
pub fn formatted(text: &str, format: Format, file: FileId) -> Result<String, Diagnostics> {
    let result = match format {
        Format::Hcl => {
            let respelt = respelt(text, &hcl_tree(text, file)?, file);
            keeping_tree(&respelt, |text| Some(hcl::layout(text)), |text| hcl_tree(text, file))?
        }
        Format::Yaml => keeping_tree(text, yaml::layout, |text| yaml_tree(text, file))?,
    };
    result.ok_or_else(|| {
        let error =
            Diagnostic::error("this file cannot be laid out without changing its meaning, so it is left as it is");
        vec![error.at(Span::new(file, 0..0)).hint("the file is valid; please report this as a bug of pxctl")]
    })
}

/// The result of `layout`, unless it parses to another tree than `text` does.
fn keeping_tree<T: PartialEq>(
    text: &str,
    layout: impl Fn(&str) -> Option<String>,
    parse: impl Fn(&str) -> Result<T, Diagnostics>,
) -> Result<Option<String>, Diagnostics> {
    let before = parse(text)?;
    Ok(layout(text).filter(|result| result == text || parse(result).is_ok_and(|after| after == before)))
}

/// Each `${…}` stays text in it, so that a faulty one is compared too.
fn yaml_tree(text: &str, file: FileId) -> Result<Vec<Expr>, Diagnostics> {
    let mut errors = Vec::new();
    parse_yaml(text, file, Dialect::Values, &mut errors).filter(|_| errors.is_empty()).ok_or(errors)
}

/// HCL without its old spellings. They stay if the manifest would read otherwise, as it does where a bare `vm.web` is an
/// address and `"${vm.web}"` a value.
fn respelt(text: &str, tree: &Body, file: FileId) -> String {
    let meaning = |text: &str| -> Option<Vec<Entry>> { sections(text, file, Format::Hcl, &mut Vec::new()) };
    let mut splices = hcl_spelling::labels_and_values(tree, text);
    if !splices.is_empty() && splice_text(text, &splices).and_then(|new| meaning(&new)) != meaning(text) {
        splices.clear();
    }
    splices.extend(hcl_spelling::types(tree));
    splice_text(text, &splices)
        .filter(|new| splices.is_empty() || hcl_tree(new, file).is_ok())
        .unwrap_or_else(|| text.to_owned())
}
