//! Evaluating the manifests as they would be with some edits, and holding that against what the edits are for.

use std::collections::{BTreeMap, HashMap};

use super::Why;
use super::edits::Edit;
use crate::engine::Workspace;
use crate::eval::{Stack, Survey};
use crate::manifest::{Buffers, Splice, splice_text};
use crate::model::{Address, FileId, Secrets, Value};
use crate::resource::{AttributeDiff, Desired};
use crate::schema::{Schema, is_within};

/// The splices of these edits, for each file.
pub fn by_file(edits: &[&Edit]) -> BTreeMap<FileId, Vec<Splice>> {
    let mut files: BTreeMap<FileId, Vec<Splice>> = BTreeMap::new();
    for edit in edits {
        files.entry(edit.file).or_default().extend(edit.splices.iter().cloned());
    }
    files
}

fn instances(survey: &Survey) -> impl Iterator<Item = &Desired> {
    survey.instances.iter().map(|(desired, _)| desired).chain(&survey.stand_ins)
}

/// Whether the cluster's value of `attribute` is what `desired` asks for.
fn is_taken_in(schema: &Schema, desired: &Desired, attribute: &AttributeDiff) -> bool {
    let (Some(field), Some(value)) = (schema.field(&attribute.path), desired.attributes.get(&attribute.path)) else {
        return attribute.before.is_none();
    };
    let as_list = |live: &Value| Value::list([live.clone()]);
    let only_member =
        attribute.before.as_ref().filter(|live| field.has_members() && live.as_str().is_some()).map(as_list);
    field.satisfied_by(value, only_member.as_ref().or(attribute.before.as_ref()))
}

/// The manifests with `edits` made, if they then declare the cluster's values there and all else as before.
pub fn evaluate(workspace: &Workspace, edits: &[&Edit]) -> Result<Survey, Why> {
    let buffer = |(file, splices): (FileId, Vec<Splice>)| {
        let source = workspace.stack.sources.get(file)?;
        Some((source.path.clone(), splice_text(&source.text, &splices)?))
    };
    let buffers: Buffers = by_file(edits).into_iter().map(buffer).collect::<Option<_>>().ok_or(Why::Unwritable)?;
    let manifests = &workspace.spec.manifests;
    // The run's own secrets have places in the files as they are now.
    let secrets = Secrets::default();
    let stack = Stack::load(&manifests.paths, &buffers, &manifests.inputs, secrets.clone());
    let survey = stack.survey(manifests.variables).map_err(|error| match &error {
        crate::eval::Error::Invalid(errors) if let Some(first) = errors.first() => {
            Why::Invalid(secrets.scrub(&first.message))
        }
        _ => Why::Unwritable,
    })?;
    if let Some(duplicate) = survey.duplicates.get(workspace.survey.duplicates.len()) {
        return Err(Why::Invalid(duplicate.message.clone()));
    }
    let mut by_address: HashMap<&Address, Vec<&Edit>> = HashMap::new();
    for edit in edits {
        let (declared, _) = edit.object.inspection().and_then(|it| it.instance.as_ref()).ok_or(Why::Unwritable)?;
        by_address.entry(&declared.address).or_default().push(edit);
    }
    if !instances(&workspace.survey).map(|it| &it.address).eq(instances(&survey).map(|it| &it.address)) {
        return Err(Why::ChangesInstances);
    }
    for (before, after) in instances(&workspace.survey).zip(instances(&survey)) {
        let own = by_address.remove(&before.address).unwrap_or_default();
        let does_its_job =
            |edit: &&Edit| edit.attributes.iter().all(|it| is_taken_in(edit.object.kind.schema(), after, it));
        if !own.iter().all(does_its_job) {
            return Err(Why::Unwritable);
        }
        let is_unmeant = |path: &&String| {
            let is_edited = |edit: &&Edit| {
                let has_gone = is_within(path, &edit.path) && !after.attributes.contains_key(*path);
                has_gone || edit.attributes.iter().any(|attribute| attribute.path == **path)
            };
            before.attributes.get(*path) != after.attributes.get(*path) && !own.iter().any(is_edited)
        };
        let unmeant = before.attributes.keys().chain(after.attributes.keys()).find(is_unmeant);
        if let Some(path) = unmeant.map(String::as_str).or((before.lifecycle != after.lifecycle).then_some("lifecycle"))
        {
            return Err(Why::AlsoChanges { address: before.address.clone().into(), path: path.to_owned() });
        }
    }
    // An instance that only a cluster's answer brings about has not been evaluated.
    if by_address.is_empty() { Ok(survey) } else { Err(Why::Unwritable) }
}

/// Adds those of `edits` to `accepted` that hold beside it. Returns the others, each with why it does not.
pub fn sift<'e, 'a>(
    workspace: &Workspace,
    accepted: &mut Vec<&'e Edit<'a>>,
    edits: &[&'e Edit<'a>],
) -> Vec<(&'e Edit<'a>, Why)> {
    match (evaluate(workspace, &[accepted, edits].concat()), edits) {
        (Ok(_), _) => {
            accepted.extend(edits);
            Vec::new()
        }
        (Err(_), []) => Vec::new(),
        (Err(why), [only]) => vec![(only, why)],
        (Err(_), _) => {
            // The edits of one object may hold only together, as an address and its gateway do.
            let objects: Vec<&[&Edit]> = edits.chunk_by(|a, b| a.object.address == b.object.address).collect();
            let middle = objects[..objects.len() / 2].iter().map(|edits| edits.len()).sum::<usize>();
            let (first, second) = edits.split_at(if middle == 0 { edits.len() / 2 } else { middle });
            let mut rejected = sift(workspace, accepted, first);
            rejected.extend(sift(workspace, accepted, second));
            rejected
        }
    }
}
