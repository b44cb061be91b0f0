//! Where an expression's own text is, so that a secret that is written out can be hidden when its line is quoted.

use super::tree::{Expr, Kind};
use crate::model::Redaction;

impl Expr {
    /// Hides the literal values in this expression. Its keys, references and operators stay readable.
    pub fn conceal(&self, redactions: &mut Vec<Redaction>) {
        match &*self.kind {
            Kind::Literal(_) | Kind::Invalid => redactions.push(Redaction::Hide(self.span)),
            Kind::Template(parts) => {
                redactions.push(Redaction::Hide(self.span));
                // A part whose exact place is not known reaches to the template's end, and stays hidden.
                for part in parts.iter().filter(|part| part.as_literal().is_none() && part.span.end < self.span.end) {
                    redactions.push(Redaction::Show(part.span));
                    if !part.is_invalid() {
                        part.conceal(redactions);
                    }
                }
            }
            Kind::Object(object) => object.entries.iter().for_each(|entry| entry.value.conceal(redactions)),
            Kind::Traversal(base, _) => base.conceal(redactions),
            _ => self.each_child(&mut |child| child.conceal(redactions)),
        }
    }

    /// Hides the literal values in each call of `sensitive`.
    pub fn conceal_sensitive_calls(&self, redactions: &mut Vec<Redaction>) {
        match &*self.kind {
            Kind::Call(call) if call.function.name == "sensitive" => self.conceal(redactions),
            _ => self.each_child(&mut |child| child.conceal_sensitive_calls(redactions)),
        }
    }
}
