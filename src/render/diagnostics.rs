//! Diagnostics with their source lines.

use std::collections::{BTreeMap, HashMap};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::masking::masked;
use super::style::{count, safe};
use super::{CommandLine, remedy_text};
use crate::model::Remedy;
use crate::model::{Diagnostic, FileId, Secrets, Sources, Span};

const MOST_SHOWN: usize = 50;

/// Sorted by place, each once, with colours.
pub fn diagnostics(diagnostics: &[Diagnostic], sources: &Sources, secrets: &Secrets) -> String {
    let mut sorted: Vec<&Diagnostic> = diagnostics.iter().collect();
    sorted.sort();
    sorted.dedup_by(|a, b| (a.span, &a.message) == (b.span, &b.message));
    let mut texts = HashMap::new();
    let mut rendered: Vec<String> =
        sorted.iter().take(MOST_SHOWN).map(|diagnostic| one(diagnostic, sources, secrets, &mut texts)).collect();
    rendered.extend(
        (sorted.len() > MOST_SHOWN).then(|| format!("… and {} more", count(sorted.len() - MOST_SHOWN, "problem"))),
    );
    rendered.join("\n\n") + "\n"
}

fn one(diagnostic: &Diagnostic, sources: &Sources, secrets: &Secrets, texts: &mut HashMap<FileId, String>) -> String {
    let clean = |text: &str| secrets.scrub(text).lines().map(safe).collect::<Vec<_>>().join("\n");
    let primary = diagnostic.span.map(|span| (span, None));
    let related = diagnostic.related.iter().map(|(span, label)| (*span, Some(label.as_str())));
    let mut by_file: BTreeMap<(bool, FileId), Vec<_>> = BTreeMap::new();
    for (span, label) in primary.into_iter().chain(related) {
        by_file
            .entry((Some(span.file) != diagnostic.span.map(|span| span.file), span.file))
            .or_default()
            .push((span, label));
        if let Some(file) = sources.get(span.file) {
            texts.entry(span.file).or_insert_with(|| masked(span.file, &file.text, secrets));
        }
    }
    let level = if diagnostic.is_error() { Level::ERROR } else { Level::WARNING };
    let mut group = Group::with_title(level.primary_title(clean(&diagnostic.message)));
    for ((_, id), spans) in &by_file {
        let (Some(file), Some(text)) = (sources.get(*id), texts.get(id)) else { continue };
        let path = safe(file.path.display());
        if file.confidential {
            let place = file.locate(spans[0].0.start);
            group = group.element(Origin::path(path).line(place.line).char_column(place.column));
            continue;
        }
        let annotations = spans.iter().map(|(span, label)| {
            let start = text.floor_char_boundary(span.range().start);
            // Only the first line: the rest of a block is beside the point, and may be user data.
            let end = text
                .floor_char_boundary(span.range().end)
                .clamp(start, text[start..].find('\n').map_or(text.len(), |at| start + at));
            label.map_or(AnnotationKind::Primary, |_| AnnotationKind::Context).span(start..end).label(label.map(safe))
        });
        group = group.element(Snippet::source(text).path(path).annotations(annotations));
    }
    let is_masked = diagnostic.span.is_some_and(|span| line_is_masked(span, sources, texts));
    let remedy = diagnostic.remedy.as_deref().map(|remedy| match remedy {
        Remedy::Rewrite { advice, .. } if is_masked => (*advice).to_owned(),
        remedy => remedy_text(remedy, &CommandLine),
    });
    let group = group.elements(diagnostic.hints.iter().chain(&remedy).map(|hint| Level::HELP.message(clean(hint))));
    let rendered = Renderer::styled().render(&[group]);
    // Without a snippet, the gutter between the title and its hints leads nowhere.
    let is_gutter = |line: &&str| by_file.is_empty() && anstream::adapter::strip_str(line).to_string().trim() == "|";
    rendered.lines().filter(|line| !is_gutter(line)).collect::<Vec<_>>().join("\n")
}

fn line_is_masked(span: Span, sources: &Sources, texts: &HashMap<FileId, String>) -> bool {
    let (Some(file), Some(text)) = (sources.get(span.file), texts.get(&span.file)) else { return false };
    let line = file.locate(span.start).line - 1;
    file.text.split('\n').nth(line) != text.split('\n').nth(line)
}
