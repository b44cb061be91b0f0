//! The new folder, and the templates, scripts and variable files that go into it beside the manifests.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::configuration::{Configuration, Module};
use super::hints::terraform_files;
use super::{Concern, Error, IGNORE_FILE, Note, paths};
use crate::model::decode_text;

/// These are Terraform's own, or those of other tools.
const NEVER_COPIED: &[&str] = &[".git", ".terraform", ".terragrunt-cache", ".terraform.lock.hcl", ".pxctl", ".direnv"];
/// Terraform reads `terraform.tfvars` first, and the others by their names.
const FIRST_VARIABLES: &str = "00-terraform.auto.tfvars";

/// Makes the folder, and returns its canonical path.
pub fn prepare(out: &Path) -> Result<PathBuf, Error> {
    fs::create_dir_all(out).map_err(Error::io("create", out))?;
    if fs::read_dir(out).map_err(Error::io("read", out))?.next().is_some() {
        return Err(Error::Occupied(out.to_owned()));
    }
    out.canonicalize().map_err(Error::io("read", out))
}

/// Writes a file that no one can read who could not read `original`.
pub fn write_like(path: &Path, content: &[u8], original: &Path) -> Result<(), Error> {
    let mode = fs::metadata(original).map_err(Error::io("read", original))?.permissions().mode() & 0o777 | 0o200;
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(path)?.write_all(content)
    };
    write().map_err(Error::io("write", path))
}

/// The folder for `secret` blocks, which Git is to leave alone.
pub fn make_secrets_folder(out: &Path) -> Result<(), Error> {
    let folder = out.join("secrets");
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(Error::io("create", &folder))?;
    let ignore = folder.join(".gitignore");
    if ignore.exists() { Ok(()) } else { fs::write(&ignore, "*\n").map_err(Error::io("write", &ignore)) }
}

/// Copies what is not Terraform's own from the folder of each module.
pub fn copy_data(configuration: &Configuration) -> Result<Vec<Note>, Error> {
    let mut notes = Vec::new();
    for module in &configuration.modules {
        copy_module(configuration, module, &mut notes)?;
        write_ignore_file(configuration, module)?;
    }
    Ok(notes)
}

fn copy_module(configuration: &Configuration, module: &Module, notes: &mut Vec<Note>) -> Result<(), Error> {
    let mut note = |concern, path: &Path, reason: String| {
        let file = configuration.shown(path);
        notes.push(Note { concern, subject: file.display().to_string(), file, line: 0, reason });
    };
    let mut other_configurations = Vec::new();
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        if entry.depth() == 0 {
            return true;
        }
        if NEVER_COPIED.contains(&&*name) || name.contains(".tfstate") || entry.path() == configuration.out {
            return false;
        }
        let is_configuration = entry.file_type().is_dir() && !terraform_files(entry.path()).is_empty();
        if is_configuration && configuration.modules.iter().all(|other| !other.folder.starts_with(entry.path())) {
            other_configurations.push(entry.path().to_owned());
        }
        !is_configuration
    };
    let entries: Vec<_> = WalkDir::new(&module.folder).into_iter().filter_entry(is_wanted).collect();
    for folder in other_configurations {
        note(Concern::NotConverted, &folder, "no converted module calls it, so convert it by itself".to_owned());
    }
    for entry in entries {
        let entry = entry.map_err(|error| Error::io("read", &module.folder)(error.into()))?;
        let path = entry.path();
        let Ok(relative) = path.strip_prefix(&module.folder) else { continue };
        let mut copy = configuration.out.join(&module.output).join(relative);
        let extension = path.extension().unwrap_or_default();
        if entry.file_type().is_dir() || extension == "tf" || extension == "tofu" {
            continue;
        }
        fs::create_dir_all(copy.parent().unwrap_or(&copy)).map_err(Error::io("create", &copy))?;
        if entry.path_is_symlink() {
            let target = path.canonicalize().or_else(|_| fs::read_link(path)).map_err(Error::io("read", path))?;
            std::os::unix::fs::symlink(target, &copy).map_err(Error::io("write", &copy))?;
        } else if extension == "tfvars" || relative == Path::new("terraform.tfvars.json") {
            if let Some(end) = relative.to_str().and_then(|name| name.strip_prefix("terraform.tfvars")) {
                copy.set_file_name(format!("{FIRST_VARIABLES}{end}"));
                let reason =
                    format!("pxctl reads it as {FIRST_VARIABLES}{end}; keep that out of Git if it holds secrets");
                note(Concern::Differs, path, reason);
            }
            let bytes = fs::read(path).map_err(Error::io("read", path))?;
            let text = decode_text(&bytes).map(|text| paths::relocated(configuration, module, &text));
            write_like(&copy, text.as_ref().map_or(&bytes, |text| text.as_bytes()), path)?;
        } else if entry.file_type().is_file() {
            fs::copy(path, &copy).map_err(Error::io("copy", path))?;
        }
    }
    Ok(())
}

/// Keeps pxctl from taking a module's YAML and HCL data for manifests, including what its blocks will write.
fn write_ignore_file(configuration: &Configuration, module: &Module) -> Result<(), Error> {
    let entries = fs::read_dir(&module.folder).map_err(Error::io("read", &module.folder))?;
    let names: Vec<String> = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    let visible = || names.iter().filter(|name| !name.starts_with('.'));
    let writes_files = configuration.modules.iter().flat_map(|module| module.resources.values());
    let writes_files =
        writes_files.into_iter().any(|resource| resource.kind() == "local_file" || !resource.runs.is_empty());
    let mut patterns: Vec<String> =
        visible().filter(|name| name.ends_with(".hcl")).map(|name| globset::escape(name)).collect();
    if writes_files || visible().any(|name| name.ends_with(".yaml") || name.ends_with(".yml")) {
        patterns.extend(["*.yaml", "*.yml"].map(str::to_owned));
    }
    if patterns.is_empty() {
        return Ok(());
    }
    let folder = configuration.out.join(&module.output);
    fs::create_dir_all(&folder).map_err(Error::io("create", &folder))?;
    let path = folder.join(IGNORE_FILE);
    fs::write(&path, format!("# These files are not manifests.\n{}\n", patterns.join("\n")))
        .map_err(Error::io("write", &path))
}
