//! Finding the place of each drifted value in the manifests, and what is to stand there.

use std::collections::HashMap;

use super::spelling::{respelled, respelled_property};
use super::{Left, Why};
use crate::engine::Workspace;
use crate::engine::sensitive::Sensitive;
use crate::expr::{Entry, Expr};
use crate::manifest::{Draft, Editor, Format, Splice};
use crate::model::{Digests, FileId, Record, Value};
use crate::plan::{OwnedObject, Records};
use crate::resource::{AttributeDiff, Desired, Live};
use crate::schema::{Schema, Type, is_within};

/// A change to one place of a manifest.
pub struct Edit<'a> {
    pub object: &'a OwnedObject,
    /// The path of what stands at that place.
    pub path: String,
    /// The drift that it takes in.
    pub attributes: Vec<&'a AttributeDiff>,
    pub file: FileId,
    pub splices: Vec<Splice>,
}

/// An edit before it is spelt out.
struct Rewrite<'a> {
    entry: &'a Entry,
    path: String,
    /// `None` takes the entry out.
    wanted: Option<Draft>,
    /// It answers for all that is within its path.
    is_whole: bool,
    attributes: Vec<&'a AttributeDiff>,
}

/// The innermost entry of `body` on the way to `path`, and its own path.
fn locate<'e>(body: &'e Expr, path: &str) -> Option<(&'e Entry, String)> {
    // A key may have dots of its own, as an address does.
    let on_the_way = |entry: &'e Entry| Some((entry, entry.key.as_str().filter(|key| is_within(path, key))?));
    let (entry, key) = body.as_object()?.iter().filter_map(on_the_way).max_by_key(|(_, key)| key.len())?;
    match path.get(key.len() + 1..).and_then(|rest| locate(&entry.value, rest)) {
        Some((inner, rest)) => Some((inner, format!("{key}.{rest}"))),
        None => Some((entry, key.to_owned())),
    }
}

/// What is to stand at `entry`, whose path is `path` and which says `written`, and whether that covers all within it.
fn wanted(
    schema: &Schema,
    (path, written): (&str, &Draft),
    attribute: &AttributeDiff,
    declared: &Desired,
) -> Result<(Option<Draft>, bool), Why> {
    let field = schema.field(&attribute.path).ok_or(Why::NotWrittenOut)?;
    let (value, live) = (declared.attributes.value(&attribute.path), attribute.before.as_ref());
    if path == attribute.path {
        return match written {
            _ if field.slots.is_some() && live.is_none() => Ok((None, true)),
            // The manifest lets the object be on any of these, and the cluster says only where it is.
            Draft::List(items)
                if items.len() > 1 && field.has_members() && live.is_some_and(|it| it.as_str().is_some()) =>
            {
                Err(Why::NotWrittenOut)
            }
            _ => Ok((respelled(field, written, value, live), false)),
        };
    }
    let is_property = attribute.path.rsplit_once('.').is_some_and(|(parent, _)| parent == path)
        && schema.field(path).is_some_and(|parent| matches!(parent.ty, Type::Props(_)));
    match written {
        Draft::Map(_) if is_property && field.implied => Ok((Some(Draft::Bool(false)), true)),
        Draft::Map(_) => Err(Why::NotWrittenOut),
        _ if is_property => Ok((respelled_property(field, written, value, live), false)),
        _ => Err(Why::NotWrittenOut),
    }
}

/// Works out the edits of one stack.
pub struct Planner<'a> {
    pub workspace: &'a Workspace,
    pub records: &'a Records,
    pub digests: &'a Digests,
    pub sensitive: Sensitive<'a>,
    /// How many instances have the block at each place. A module's blocks serve all its calls.
    pub instances: HashMap<crate::model::Span, usize>,
    pub editors: HashMap<FileId, Editor<'a>>,
}

impl<'a> Planner<'a> {
    /// The edits that take in the drift of `object`. What they leave is added to `left`.
    pub fn edits(&mut self, object: &'a OwnedObject, left: &mut Vec<Left>) -> Vec<Edit<'a>> {
        let stack = &self.workspace.stack;
        let Some(inspection) = object.inspection().filter(|inspection| !inspection.drift.is_empty()) else {
            return Vec::new();
        };
        let (Some((declared, node)), Some(record)) = (&inspection.instance, self.records.at(&object.key)) else {
            return Vec::new();
        };
        let Some(block) = stack.item(*node).block() else { return Vec::new() };
        let file = block.span.file;
        let Some((source, format)) = stack.sources.get(file).and_then(|it| Some((it, Format::of(&it.path)?))) else {
            return Vec::new();
        };
        self.editors.entry(file).or_insert_with(|| Editor::new(&source.text, file, format));
        let editor = &self.editors[&file];
        let sharers = self.instances.get(&block.span).copied().unwrap_or(1);
        let mut leave = |attribute: &AttributeDiff, why: Why, entry: Option<&Entry>| {
            let is_said = |it: &Left| {
                it.address == object.address && it.path.as_ref().is_some_and(|path| is_within(&attribute.path, path))
            };
            if !left.iter().rev().take(inspection.drift.len()).any(is_said) {
                let (address, path) = (object.address.clone(), Some(attribute.path.clone()));
                left.push(Left { address, path, place: Some(entry.map_or(block.span, |it| it.key.span)), why });
            }
        };
        let mut rewrites: Vec<Rewrite> = Vec::new();
        for attribute in &inspection.drift {
            if let Some(whole) = rewrites.iter_mut().find(|it| it.is_whole && attribute.is_within(&it.path)) {
                whole.attributes.push(attribute);
                continue;
            }
            let place = locate(&block.body, &attribute.path);
            let entry = place.as_ref().map(|(entry, _)| *entry);
            let earlier = rewrites.iter().position(|it| place.as_ref().is_some_and(|(_, path)| *path == it.path));
            let rewrite = self.check(object, record, declared, attribute).and_then(|()| {
                let (entry, path) = place.ok_or(Why::NotWrittenOut)?;
                let written = Draft::of(&entry.value).ok_or(Why::Computed)?;
                if sharers > 1 {
                    return Err(Why::Shared);
                }
                if editor.is_aliased(&entry.value) {
                    return Err(Why::Aliased);
                }
                let written = earlier.and_then(|at| rewrites[at].wanted.as_ref()).unwrap_or(&written);
                let (wanted, is_whole) = wanted(object.kind.schema(), (&path, written), attribute, declared)?;
                Ok(Rewrite { entry, path, wanted, is_whole, attributes: vec![attribute] })
            });
            match (rewrite, earlier) {
                (Ok(rewrite), Some(at)) => {
                    rewrites[at].wanted = rewrite.wanted;
                    rewrites[at].attributes.push(attribute);
                }
                (Ok(rewrite), None) => rewrites.push(rewrite),
                (Err(why), _) => leave(attribute, why, entry),
            }
        }
        let mut edits = Vec::new();
        for Rewrite { entry, path, wanted, attributes, .. } in rewrites {
            match wanted.map_or_else(|| Some(editor.remove(entry)), |wanted| editor.set(entry, &wanted)) {
                Some(splices) => edits.push(Edit { object, path, attributes, file, splices }),
                None => attributes.iter().for_each(|attribute| leave(attribute, Why::Unwritable, Some(entry))),
            }
        }
        edits
    }

    /// Fails if the value may not be written, wherever it stands.
    fn check(
        &self,
        object: &OwnedObject,
        record: &Record,
        declared: &Desired,
        attribute: &AttributeDiff,
    ) -> Result<(), Why> {
        let (path, now) = (&attribute.path, declared.attributes.get(&attribute.path));
        let mut live = Live::default();
        live.attributes.extend(attribute.before.clone().map(|value| (path.clone(), value)));
        let is_marked = attribute.before.iter().chain(now).any(|value| value.deep_marks().is_secret());
        if is_marked || !self.sensitive.withhold(object.kind, &object.key, &mut live).is_empty() {
            return Err(Why::Secret);
        }
        let is_as_applied = |now: &Value| match record.attributes.get(path).and_then(|kept| kept.value.as_ref()) {
            Some(stored) => now.awaits().is_some() || self.digests.matches(stored, now),
            None => true,
        };
        // What no apply can put back is no edit that waits for one.
        let is_tolerated = object.inspection().is_some_and(|inspection| !inspection.differing.contains(path));
        if is_tolerated || now.is_some_and(is_as_applied) { Ok(()) } else { Err(Why::Edited) }
    }
}
