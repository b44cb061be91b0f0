//! The syntax tree of HCL, in a form in which two layouts of one file are equal.

use hcl_edit::expr::{Array, FuncArgs, Object};
use hcl_edit::parser;
use hcl_edit::structure::Body;
use hcl_edit::template::Directive;
use hcl_edit::visit_mut::{self, VisitMut};

use crate::expr::syntax::{Origin, Reader, without_empty_heredocs};
use crate::model::{Diagnostics, FileId};

pub fn hcl_tree(text: &str, file: FileId) -> Result<Body, Diagnostics> {
    let mut errors = Vec::new();
    let parsed = parser::parse_body(&without_empty_heredocs(text));
    let mut tree = Reader::new(text, Origin::At(file, 0), &mut errors).parsed(parsed).ok_or(errors)?;
    SpaceRemover.visit_body_mut(&mut tree);
    Ok(tree)
}

/// Clears the white space that the parser's nodes take into account when they are compared.
struct SpaceRemover;

impl VisitMut for SpaceRemover {
    fn visit_array_mut(&mut self, node: &mut Array) {
        node.set_trailing("");
        visit_mut::visit_array_mut(self, node);
    }

    fn visit_object_mut(&mut self, node: &mut Object) {
        node.set_trailing("");
        visit_mut::visit_object_mut(self, node);
    }

    fn visit_func_args_mut(&mut self, node: &mut FuncArgs) {
        node.set_trailing("");
        visit_mut::visit_func_args_mut(self, node);
    }

    fn visit_directive_mut(&mut self, node: &mut Directive) {
        match node {
            Directive::If(choice) => {
                choice.if_expr.set_preamble("");
                if let Some(otherwise) = &mut choice.else_expr {
                    otherwise.set_preamble("");
                    otherwise.set_trailing("");
                }
                choice.endif_expr.set_preamble("");
                choice.endif_expr.set_trailing("");
            }
            Directive::For(each) => {
                each.for_expr.set_preamble("");
                each.endfor_expr.set_preamble("");
                each.endfor_expr.set_trailing("");
            }
        }
        visit_mut::visit_directive_mut(self, node);
    }
}
