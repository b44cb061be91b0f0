//! What `accept` would write into the manifests, and what it leaves.

use similar::{ChangeTag, TextDiff};

use super::drift::{change_text, reason_text};
use super::masking::masked;
use super::style::{BOLD, CYAN, GREEN, RED, paint, safe, table};
use crate::engine::accept::{Acceptance, Left, Why};
use crate::manifest::{Splice, splice_text};
use crate::model::{FileId, Secrets, SourceFile, Sources};

fn why_text(why: &Why, secrets: &Secrets) -> String {
    match why {
        Why::Computed => "it comes from an expression".to_owned(),
        Why::Shared => "a group or a module's calls share it".to_owned(),
        Why::Aliased => "it is shared through a YAML anchor".to_owned(),
        Why::Secret => "it is sensitive, and pxctl writes no secret".to_owned(),
        Why::Edited => "the manifest has a change of its own there, which is not applied yet".to_owned(),
        Why::NotWrittenOut => "no one value in the manifest stands for it".to_owned(),
        Why::AlsoChanges { address, path } => format!("that would also change {path} of {address}"),
        Why::ChangesInstances => "a `count` or `for_each` depends on it".to_owned(),
        Why::Invalid(error) => format!("the manifest would be invalid: {}", secrets.scrub(error)),
        Why::Unwritable => "pxctl finds no edit that would say just that".to_owned(),
        Why::Object(reason) => reason_text(reason, secrets),
    }
}

fn left_row(Left { address, path, place, why }: &Left, sources: &Sources, secrets: &Secrets) -> [String; 4] {
    let place = place.and_then(|span| {
        let file = sources.get(span.file)?;
        Some(format!("{}:{}", file.path.display(), file.locate(span.start).line))
    });
    [address.to_string(), path.clone().unwrap_or_default(), place.unwrap_or_default(), why_text(why, secrets)]
}

/// A unified diff without the lines around a change, since those are no part of it and may hold secrets.
fn file_diff(id: FileId, file: &SourceFile, splices: &[Splice], secrets: &Secrets) -> String {
    let before = masked(id, &file.text, secrets);
    let after = splice_text(&before, splices).unwrap_or_default();
    let path = safe(file.path.display());
    let mut text = format!("{}\n{}\n", paint(BOLD, format!("--- {path}")), paint(BOLD, format!("+++ {path}")));
    let diff = TextDiff::from_lines(&before, &after);
    for hunk in diff.unified_diff().context_radius(0).iter_hunks() {
        text += &format!("{}\n", paint(CYAN, hunk.header()));
        for change in hunk.iter_changes() {
            let line = safe(secrets.scrub(change.value().trim_end_matches('\n')).replace('\t', "    "));
            text += &match change.tag() {
                ChangeTag::Delete => paint(RED, format!("-{line}")),
                ChangeTag::Insert => paint(GREEN, format!("+{line}")),
                ChangeTag::Equal => format!(" {line}"),
            };
            text.push('\n');
        }
    }
    text
}

/// Empty if nothing has drifted.
pub fn acceptance_text(Acceptance { sources, taken, files, left }: &Acceptance, secrets: &Secrets) -> String {
    let mut parts = Vec::new();
    if !taken.is_empty() {
        let rows = taken
            .iter()
            .map(|(object, it)| [object.address.to_string(), it.path.clone(), change_text(object.kind, it, secrets)]);
        parts.push(format!("{}\n{}", paint(BOLD, "To take into the manifests"), table(rows)));
    }
    parts.extend(files.iter().filter_map(|(id, splices)| Some(file_diff(*id, sources.get(*id)?, splices, secrets))));
    if !left.is_empty() {
        let rows = left.iter().map(|left| left_row(left, sources, secrets));
        parts.push(format!("{}\n{}", paint(BOLD, "Left for you to edit"), table(rows)));
    }
    parts.iter().map(|part| format!("{part}\n")).collect()
}
