//! Files, paths and templates.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use globset::GlobBuilder;
use walkdir::WalkDir;

use super::{Arguments, CallError, CallResult, Function, Implementation, TemplateSource, special, whole};
use crate::expr::budget::STEP;
use crate::expr::types::set_of;
use crate::model::{Value, decode_text};

pub const FUNCTIONS: &[Function] = &[
    whole("abspath", 1..=2, abspath),
    whole("basename", 1..=1, basename),
    whole("dirname", 1..=1, dirname),
    whole("file", 1..=1, |args| Ok(read_text(args)?.as_ref().into())),
    whole("filebase64", 1..=1, |args| Ok(BASE64_STANDARD.encode(read(args)?).into())),
    whole("fileexists", 1..=1, fileexists),
    whole("fileset", 2..=2, fileset),
    whole("pathexpand", 1..=1, |args| Ok(expanded(args)?.into())),
    special("templatefile", 2..=2, Implementation::Template(template_file)),
    special("templatestring", 2..=2, Implementation::Template(template_string)),
];

/// The file that the first argument names.
fn path(args: &Arguments) -> CallResult<PathBuf> {
    Ok(args.folder.join(expanded(args)?))
}

fn expanded(args: &Arguments) -> CallResult<String> {
    args.files.expanded(&args.text(0)?).map_err(|why| CallError::at(0, why))
}

fn unreadable(args: &Arguments, path: &Path, reason: impl std::fmt::Display) -> CallError {
    CallError::at(0, format!("cannot read {}: {reason}", args.show(&path.to_string_lossy())))
}

pub(super) fn read(args: &Arguments) -> CallResult<Arc<[u8]>> {
    let path = path(args)?;
    let bytes = args.files.read(&path).map_err(|error| unreadable(args, &path, error))?;
    args.budget.spend_bytes(bytes.len())?;
    Ok(bytes)
}

fn read_text(args: &Arguments) -> CallResult<Arc<str>> {
    match decode_text(&read(args)?) {
        Ok(text) => Ok(text.into()),
        Err(error) => Err(unreadable(args, &path(args)?, format!("{error}; filebase64() reads any file"))),
    }
}

fn template_file(args: &Arguments) -> CallResult<TemplateSource> {
    args.map(1)?;
    Ok(TemplateSource { text: read_text(args)?, path: Some(path(args)?) })
}

fn template_string(args: &Arguments) -> CallResult<TemplateSource> {
    args.map(1)?;
    Ok(TemplateSource { text: args.text(0)?.into(), path: None })
}

/// Resolves `.` and `..` without looking at the disk.
fn cleaned(path: &Path) -> Value {
    let mut parts = Vec::new();
    for part in path.components() {
        match (part, parts.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    if parts.is_empty() { ".".into() } else { parts.iter().collect::<PathBuf>().to_string_lossy().as_ref().into() }
}

/// A second argument is the folder that a relative path starts from.
fn abspath(args: &Arguments) -> CallResult {
    let start = if args.values.len() > 1 { args.folder.join(&*args.text(1)?) } else { args.folder.to_owned() };
    let path = Path::new(".").join(start).join(expanded(args)?);
    Ok(cleaned(&std::path::absolute(&path).map_err(|error| unreadable(args, &path, error))?))
}

fn basename(args: &Arguments) -> CallResult {
    let path = args.text(0)?;
    Ok(path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" }).into())
}

fn dirname(args: &Arguments) -> CallResult {
    let path = args.text(0)?;
    Ok(cleaned(Path::new(&path[..path.rfind('/').map_or(0, |at| at + 1)])))
}

fn fileexists(args: &Arguments) -> CallResult {
    let path = path(args)?;
    args.budget.spend(32 * STEP)?;
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(true.into()),
        Ok(_) => Err(unreadable(args, &path, "it is not a regular file")),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(false.into()),
        Err(error) => Err(unreadable(args, &path, error)),
    }
}

fn fileset(args: &Arguments) -> CallResult {
    let root = Path::new(".").join(path(args)?);
    let pattern = args.text(1)?;
    let pattern = pattern.trim_start_matches("./");
    // Only what is below the folders that the pattern spells out needs to be walked.
    let spelt = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
    let (prefix, rest) = pattern.split_at(spelt.rfind('/').map_or(0, |at| at + 1));
    if rest.len() > 1000 || rest.matches('{').count() > 32 {
        return Err(CallError::at(1, "the pattern is too long"));
    }
    args.budget.spend(500 * STEP)?;
    let glob = GlobBuilder::new(rest).literal_separator(true).empty_alternates(true).build();
    let matcher = glob.map_err(|error| args.because(1, "invalid pattern", error.kind()))?.compile_matcher();
    let depth = if rest.contains("**") { usize::MAX } else { rest.matches('/').count() + 1 };
    let start = root.join(prefix.trim_start_matches('/'));
    let mut found = Vec::new();
    for entry in WalkDir::new(&start).follow_links(true).min_depth(1).max_depth(depth) {
        args.budget.spend(32 * STEP)?;
        match entry.map_err(walkdir::Error::into_io_error) {
            Ok(entry) => {
                let relative = entry.path().strip_prefix(&start).unwrap_or(entry.path());
                if entry.file_type().is_file() && matcher.is_match(relative) {
                    found.push(format!("{prefix}{}", relative.display()).into());
                }
            }
            Err(Some(error)) if error.kind() != ErrorKind::NotFound => return Err(unreadable(args, &start, error)),
            // A link that leads nowhere, or in a circle.
            Err(_) => {}
        }
    }
    Ok(set_of(found))
}
