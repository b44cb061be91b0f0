//! Where the thing that a word names is declared.

use std::path::Path;

use super::cursor::{Cursor, Place};
use super::document::Document;
use super::{Location, Project};
use crate::manifest::Format;

impl Project {
    /// The declaration that a reference, a module's `source`, one of its `inputs` or a YAML alias leads to.
    pub fn definition(&self, path: &Path, offset: usize) -> Option<Location> {
        let document = self.manifest(path)?;
        let Cursor { range, key, place } = document.cursor(offset)?;
        match (place, &document.outline.path(key)[..]) {
            (Place::Name(steps), _) => {
                let referent = self.referent_at(document, &steps, &range)?;
                Some(referent.declaration.location(&referent.attributes))
            }
            (Place::Key, _) => Some(self.input(document, key)?.location(&[])),
            (Place::Text, ["modules", _, "source"]) => {
                let files = self.manifests_at(&document.source(document.outline.chain(key)[1])?);
                let main = files.iter().find(|file| file.path.file_stem().is_some_and(|stem| stem == "main"));
                Some(main.or(files.first())?.location(0..0))
            }
            (Place::Text, _) => anchor(document, &document.text[range.clone()], range.start),
        }
    }
}

/// The last anchor before `offset` that `alias` stands for.
fn anchor(document: &Document, alias: &str, offset: usize) -> Option<Location> {
    let anchor = format!("&{}", alias.strip_prefix('*').filter(|_| document.format == Format::Yaml)?);
    let mut places = document.text[..offset].rmatch_indices(&anchor).map(|(start, _)| start..start + anchor.len());
    Some(document.location(places.find(|range| document.text[range.end..].starts_with(char::is_whitespace))?))
}
