//! Files, paths and templates.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Answer, Arguments, Body, Fault, Function, TemplateSource, whole};

pub const FUNCTIONS: &[Function] = &[
    whole("file", 1..=1, |args| Ok(read_text(args)?.as_ref().into())),
    Function { name: "templatefile", arity: 2..=2, body: Body::Template(template_file) },
    Function { name: "templatestring", arity: 2..=2, body: Body::Template(template_string) },
    Function { name: "try", arity: 1..=super::MANY, body: Body::Try },
    Function { name: "can", arity: 1..=1, body: Body::Can },
];

/// The file that the first argument names.
fn path(args: &Arguments) -> Answer<PathBuf> {
    let text = args.text(0)?;
    if text == "~" || text.starts_with("~/") {
        return Err(Fault::at(0, "~ is not expanded, as it differs between users; pass the path in as a variable"));
    }
    Ok(args.folder.join(&*text))
}

fn unreadable(args: &Arguments, path: &std::path::Path, reason: impl std::fmt::Display) -> Fault {
    Fault::at(0, format!("cannot read {}: {reason}", args.show(&path.to_string_lossy())))
}

pub(super) fn read(args: &Arguments) -> Answer<Arc<[u8]>> {
    let path = path(args)?;
    let bytes = args.files.read(&path).map_err(|error| unreadable(args, &path, error))?;
    args.budget.spend_bytes(bytes.len())?;
    Ok(bytes)
}

fn read_text(args: &Arguments) -> Answer<Arc<str>> {
    match str::from_utf8(&read(args)?) {
        Ok(text) => Ok(text.into()),
        Err(_) => Err(unreadable(args, &path(args)?, "it is not UTF-8 text; filebase64() reads any file")),
    }
}

fn template_file(args: &Arguments) -> Answer<TemplateSource> {
    args.map(1)?;
    Ok(TemplateSource { text: read_text(args)?, path: Some(path(args)?) })
}

fn template_string(args: &Arguments) -> Answer<TemplateSource> {
    args.map(1)?;
    Ok(TemplateSource { text: args.text(0)?.into(), path: None })
}
