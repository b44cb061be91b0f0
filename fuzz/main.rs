//! Coverage-guided fuzzing of the parsers that pxctl has of its own. `fuzz/run` builds and starts it.
//!
//! The library exports none of them, so their source is compiled in here.

#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../src/apply/mod.rs"]
mod apply;
#[path = "../src/expr/mod.rs"]
mod expr;
#[path = "../src/kinds/mod.rs"]
mod kinds;
#[path = "../src/manifest/mod.rs"]
mod manifest;
#[path = "../src/model/mod.rs"]
mod model;
#[path = "../src/plan/mod.rs"]
mod plan;
#[path = "../src/pve/mod.rs"]
mod pve;
#[path = "../src/render/mod.rs"]
mod render;
#[path = "../src/schema/mod.rs"]
mod schema;
#[path = "../src/state/mod.rs"]
mod state;

use std::sync::LazyLock;

use expr::syntax::{Origin, parse_expression};
use kinds::Marker;
use model::{Secrets, SourceFile, Sources};
use regex::Regex;
use schema::{Field, Leaves, Properties};

type Target = fn(&str);

static TARGET: LazyLock<Target> = LazyLock::new(|| match std::env::var("PXCTL_FUZZ_TARGET").as_deref() {
    Ok("manifest") => manifest,
    Ok("expression") => expression,
    Ok("properties") => properties,
    Ok("marker") => marker,
    Ok("task") => task,
    _ => panic!("PXCTL_FUZZ_TARGET is none of manifest, expression, properties, marker and task"),
});

libfuzzer_sys::fuzz_target!(|text: &str| TARGET(text));

/// Such an input would depend on this machine's files.
fn reads_files(text: &str) -> bool {
    static READS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"file\w*\s*\(|source").unwrap());
    READS.is_match(text)
}

/// All that `validate` does, in both formats, down to printing the errors.
fn manifest(text: &str) {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir_in(".").unwrap());
    for name in ["a.yaml", "a.hcl"].into_iter().filter(|_| !reads_files(text)) {
        let path = FOLDER.path().join(name);
        std::fs::write(&path, text).unwrap();
        let stack = plan::Stack::load(&[path], &plan::Inputs::default(), Secrets::default());
        if let Err(plan::Error::Invalid(errors)) = stack.survey(true) {
            assert!(!errors.is_empty());
            render::diagnostics(&errors, &stack.sources, &stack.secrets);
        }
    }
}

fn expression(text: &str) {
    let (mut sources, mut errors) = (Sources::default(), Vec::new());
    let file = sources.add(SourceFile { path: "a.hcl".into(), text: text.into(), confidential: false });
    let parsed = parse_expression(text, Origin::At(file, 0), &mut errors);
    if !reads_files(text) {
        expr::evaluate_constant(&parsed, &mut errors).to_redacted_json();
    }
    render::diagnostics(&errors, &sources, &Secrets::default());
}

/// What is written reads the same, and any field of any kind takes any text from the cluster.
fn properties(text: &str) {
    fn gather(field: &'static Field, all: &mut Vec<&'static Field>) {
        all.push(field);
        field.children().iter().for_each(|child| gather(child, all));
    }
    static FIELDS: LazyLock<Vec<&Field>> = LazyLock::new(|| {
        let mut all = Vec::new();
        kinds::all().flat_map(|kind| kind.schema().fields()).for_each(|field| gather(field, &mut all));
        all
    });
    let sorted = |properties: &Properties| {
        let mut pairs: Vec<_> = properties.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        pairs.retain(|(_, value)| !value.is_empty());
        pairs.sort();
        pairs
    };
    let parsed = Properties::parse(text, "file");
    assert_eq!(sorted(&Properties::parse(&parsed.to_string(), "file")), sorted(&parsed));

    let mut characters = text.chars();
    let choice = characters.by_ref().take(2).fold(0, |sum, character| sum * 128 + character as usize);
    let (field, mut leaves) = (FIELDS[choice % FIELDS.len()], Leaves::default());
    leaves.read("it", field, characters.as_str());
    field.ty.write_row(&field.ty.parse_row(characters.as_str()));
    leaves.values().for_each(|value| _ = (field.ty.write(value), field.satisfied_by(value, Some(value))));
}

/// Whatever the notes and the names hold, a marker is found again, and the notes hold none.
fn marker(text: &str) {
    let (notes, _) = Marker::split(text, 104);
    assert_eq!(Marker::split(&notes, 104), (notes.clone(), None));
    let (stack, address) = text.split_once('\n').unwrap_or((text, text));
    let marker = Marker { stack: stack.into(), address: address.into(), vmid: Some(104), ..Marker::default() };
    assert_eq!(Marker::split(&Marker::join(&notes, Some(&marker)), 104), (notes, Some(marker)));
}

/// A task's ID survives, and stays one segment of the path that asks for its status.
fn task(text: &str) {
    if let Some(task) = pve::Upid::parse(text) {
        assert_eq!(task.to_string(), text);
        assert_eq!(pve::route!("/nodes/{}/tasks/{}", task.node, task).matches('/').count(), 4);
    }
}
