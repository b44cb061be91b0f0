//! Writing local files.

use std::io::Write;
use std::path::Path;

/// Replaces a file in one step, keeping its owner, its permissions and any link to it.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(Path::new("."));
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return std::fs::write(&path, bytes);
    }
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    #[cfg(unix)]
    if let Some(existing) = &existing {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and for anyone else it is most likely their own already.
        _ = fchown(file.as_file(), Some(existing.uid()), Some(existing.gid()));
    }
    existing.map_or(Ok(()), |existing| file.as_file().set_permissions(existing.permissions()))?;
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}

/// Makes a `.pxctl` folder that keeps itself out of Git.
pub fn make_folder(folder: &Path) -> std::io::Result<()> {
    if !folder.is_dir() {
        std::fs::create_dir_all(folder)?;
        std::fs::write(folder.join(".gitignore"), "*\n")?;
    }
    Ok(())
}
