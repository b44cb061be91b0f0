//! The kinds that finish the job after a create: files on this machine, and commands.

mod disk;
mod file;
mod run;
mod secret;

use crate::model::KindName;
use crate::resource::{AnyKind, AttributeDiff, Claim, Desired, Identity, Links, erase};
use crate::schema::{Field, Type};

const PATH: &str = "path";

pub(super) fn kinds() -> Vec<Box<dyn AnyKind>> {
    vec![erase(run::Runs::new()), erase(file::LocalFiles::new()), erase(secret::Secrets::new())]
}

fn path_type() -> Type {
    Type::pattern(r"(?:[^\x00]*/)?(?:[^/.\x00][^/\x00]*|\.[^/.\x00][^/\x00]*|\.\.[^/\x00]+)", "the path of a file")
}

fn path_field() -> Field {
    Field::new(PATH, path_type(), "Relative to the manifest. Its folders are made.").identity().required()
}

/// The identity of an object that is the file at its `path`.
fn identity_of(kind: KindName, desired: &Desired) -> Identity {
    let path = desired.attributes.value(PATH);
    match path.as_str() {
        Some(path) => Identity::Declared(crate::model::Key::new(kind, desired.file_id(path))),
        None => Identity::Unknown(path.awaits().cloned().unwrap_or_else(|| PATH.into())),
    }
}

/// Has the plan of a new file say where it goes.
fn showing_path(desired: &Desired) -> AttributeDiff {
    AttributeDiff::new(PATH, None, desired.attributes.get(PATH).cloned())
}

/// No two blocks may write the file that this attribute names.
fn claiming(desired: &Desired, attribute: &str) -> Links {
    let claim = desired.attributes.text(attribute).map(|path| Claim::new("file", desired.file_id(path), attribute));
    Links { claims: Vec::from_iter(claim), ..Links::default() }
}
