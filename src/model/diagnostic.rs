//! Problems to report, with their places.

use super::{Remedy, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub span: Option<Span>,
    pub severity: Severity,
    pub message: String,
    /// Other places that explain it, each with a label.
    pub related: Vec<(Span, String)>,
    pub hints: Vec<String>,
    /// A last hint, which each front end words in its own way.
    pub remedy: Option<Box<Remedy>>,
    /// The path of the attribute or variable at fault, for a caller that has no files to point into.
    pub attribute: Option<Box<str>>,
}

pub type Diagnostics = Vec<Diagnostic>;

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            span: None,
            severity: Severity::Error,
            message: message.into(),
            related: Vec::new(),
            hints: Vec::new(),
            remedy: None,
            attribute: None,
        }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    pub fn at(mut self, span: Span) -> Self {
        self.span = Some(span);
        self
    }

    pub fn see(mut self, span: Span, label: impl Into<String>) -> Self {
        self.related.push((span, label.into()));
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Adds the nearest spelling of `word` as a hint, if there is one.
    pub fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(word, known) {
            Some(name) => self.hint(format!("did you mean `{name}`?")),
            None => self,
        }
    }

    /// Its hints, and the corrected line if it has one.
    #[cfg(test)]
    pub fn advice(&self) -> Vec<String> {
        let mut advice = self.hints.clone();
        if let Some(Remedy::Rewrite { advice: how, line }) = self.remedy.as_deref() {
            advice.push(format!("{how}: `{line}`"));
        }
        advice
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// The known word that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORD: usize = 128;
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = word.to_lowercase();
    let limit = word.chars().count().div_ceil(3);
    known
        .into_iter()
        .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= limit)
        .min()
        .map(|(_, name)| name)
}
