//! Reading, writing and deleting one file of this machine.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use crate::pve::{Error, Method, Request, Result};
use crate::resource::machine::Machine;
use crate::resource::{ExternalCall, MemoryEdit, Reader, Step};

/// The mode of a file that holds a secret.
pub const PRIVATE: u32 = 0o600;
pub const LARGEST: u64 = 16 << 20;

/// A file as it is.
pub struct Found {
    pub bytes: Vec<u8>,
    pub mode: u32,
    /// Differs once the file has been written again, and says nothing of what it holds.
    pub version: String,
}

/// Returns `None` if there is nothing at all, and the reason if what is there cannot be managed.
pub fn read(machine: &Machine, id: &str) -> std::result::Result<Option<Found>, String> {
    let path = machine.source_of(id)?;
    let unreadable = |error: io::Error| format!("cannot read {id}: {error}");
    let metadata = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata.map_err(unreadable)?,
    };
    if !metadata.is_file() {
        return Err(format!("{id} is a folder, a link or a device, and not a plain file"));
    }
    if metadata.len() > LARGEST {
        return Err(format!("{id} is larger than 16 MiB"));
    }
    let version = format!("{} {} {}", metadata.ino(), metadata.mtime(), metadata.mtime_nsec());
    Ok(Some(Found { bytes: fs::read(path).map_err(unreadable)?, mode: metadata.mode() & 0o777, version }))
}

/// Why the file could not be made, if that can be told without making anything.
pub fn obstacle(machine: &Machine, id: &str) -> Option<String> {
    let path = machine.path_of(id).ok()?;
    let nearest = path.ancestors().skip(1).find(|folder| folder.exists())?;
    tempfile::tempfile_in(nearest).err().map(|error| format!("cannot write {id}: {}", error.kind()))
}

/// What a write may find at its path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Over {
    Nothing,
    Own,
}

/// A file is written under this name first. It is always the same, so that what a killed run leaves is found again.
fn draft_name(path: &Path) -> String {
    let digest = Sha256::digest(path.file_name().unwrap_or_default().as_encoded_bytes());
    format!(".pxctl-draft-{}", hex::encode(&digest[..6]))
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn delete(machine: &Machine, id: &str) -> Result<()> {
    let path = machine.path_of(id).map_err(Error::other)?;
    let removed = remove(&path.with_file_name(draft_name(&path))).and_then(|()| remove(&path));
    let removed = removed.and_then(|()| match machine.tombstone_of(id) {
        Some(tombstone) => fs::create_dir_all(tombstone.with_file_name("")).and_then(|()| fs::write(tombstone, "")),
        None => Ok(()),
    });
    removed.map_err(|error| Error::other(format!("cannot delete {id}: {error}")))
}

/// Puts the whole file in place at once, and makes it last.
pub fn write(machine: &Machine, id: &str, bytes: &[u8], mode: u32, over: Over) -> Result<()> {
    let path = machine.path_of(id).map_err(Error::other)?;
    let folder = path.parent().unwrap_or(Path::new("."));
    let draft = draft_name(&path);
    let write = || {
        fs::create_dir_all(folder)?;
        remove(&folder.join(&draft))?;
        let mut file = tempfile::Builder::new().prefix(&draft).rand_bytes(0).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        match over {
            Over::Nothing => file.persist_noclobber(&path)?,
            Over::Own => file.persist(&path)?,
        };
        fs::File::open(folder)?.sync_all()
    };
    write().map_err(|error| Error::other(format!("cannot write {id}: {error}")))
}

enum Change {
    Write { bytes: Vec<u8>, mode: u32, over: Over },
    Delete,
}

struct FileCall {
    id: String,
    change: Change,
}

#[async_trait]
impl ExternalCall for FileCall {
    async fn run(&self, reader: &Reader) -> Result<MemoryEdit> {
        let Self { id, change } = self;
        match change {
            Change::Write { bytes, mode, over } => write(&reader.machine, id, bytes, *mode, *over)?,
            Change::Delete => delete(&reader.machine, id)?,
        }
        Ok(MemoryEdit::new(|_| {}))
    }
}

fn step(label: &str, method: Method, id: &str, change: Change) -> Step {
    let call = FileCall { id: id.to_owned(), change };
    Step { external_call: Some(Arc::new(call)), ..Step::new(format!("{label} {id}"), Request::new(method, id)) }
}

pub fn writing(id: &str, bytes: Vec<u8>, mode: u32, over: Over) -> Step {
    // A step that has had to wait for its turn looks at the file again.
    Step { overwrites: true, ..step("writing", Method::PUT, id, Change::Write { bytes, mode, over }) }
}

pub fn deleting(id: &str) -> Step {
    step("deleting", Method::DELETE, id, Change::Delete)
}
