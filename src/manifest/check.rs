//! A check: a condition on a stack's values, and what to say if it does not hold.

use super::Repeat;
use super::block::repeat;
use super::document::{Field, known_fields};
use crate::expr::Expr;
use crate::model::{Diagnostic, Diagnostics, Span};

/// A named condition within a module.
#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub span: Span,
    pub repeat: Repeat,
    pub condition: Expr,
    pub error_message: Expr,
    pub level: CheckLevel,
}

/// Whether a check that fails stops the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckLevel {
    Error,
    Warning,
}

impl CheckLevel {
    pub const ALL: [Self; 2] = [Self::Error, Self::Warning];

    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

impl Check {
    pub const KEYS: [&str; 5] = ["condition", "error_message", "level", "count", "for_each"];

    pub(super) fn read(Field { name, span, value }: Field, diagnostics: &mut Diagnostics) -> Option<Self> {
        let reported = diagnostics.len();
        let [condition, error_message, level, count, for_each] =
            known_fields(value, "a check", Self::KEYS, diagnostics);
        let Some((condition, error_message)) = condition.zip(error_message) else {
            if diagnostics.len() == reported {
                diagnostics.push(Diagnostic::error("a check needs a condition and an error_message").at(span));
            }
            return None;
        };
        Some(Self {
            name: name.to_owned(),
            span,
            repeat: repeat(count, for_each, diagnostics),
            condition: condition.clone(),
            error_message: error_message.clone(),
            level: level.filter(|level| !level.is_null()).map_or(CheckLevel::Error, |it| read_level(it, diagnostics)),
        })
    }
}

fn read_level(expr: &Expr, diagnostics: &mut Diagnostics) -> CheckLevel {
    let level = CheckLevel::ALL.into_iter().find(|level| expr.as_str() == Some(level.name()));
    if level.is_none() && !expr.is_invalid() {
        diagnostics.push(Diagnostic::error("a check's level is `error` or `warning`, written out").at(expr.span));
    }
    level.unwrap_or(CheckLevel::Error)
}
