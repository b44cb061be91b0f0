//! The fuzzer's targets. Each takes any text, and panics if it has found a bug. `fuzz/main.rs` drives them.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use crate::eval::Variables;
use crate::eval::{self, Inputs, Stack};
use crate::expr::syntax::{Origin, parse_expression};
use crate::manifest::Buffers;
use crate::model::{Secrets, SourceFile, Sources};
use crate::resource::Marker;
use crate::schema::{Attributes, Field, Properties};
use crate::{expr, kinds, pve, render};

/// A check of one parser.
pub type Target = fn(&str);

/// The targets, by the names that `fuzz/run` takes.
pub const TARGETS: [(&str, Target); 5] = [
    ("manifest", manifest),
    ("expression", expression),
    ("properties", properties),
    ("marker", marker),
    ("task", task),
];

/// Whether the outcome for this input would depend on the machine's files.
fn reads_files(text: &str) -> bool {
    static READS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"file\w*\s*\(|source").unwrap());
    READS.is_match(text)
}

/// All that `validate` does, in both formats, down to printing the errors.
fn manifest(text: &str) {
    if reads_files(text) {
        return;
    }
    for path in ["a.yaml", "a.hcl"].map(PathBuf::from) {
        let buffers = Buffers::from_iter([(path.clone(), text.to_owned())]);
        let stack = Stack::load(&[path], &buffers, &Inputs::default(), Secrets::default());
        if let Err(eval::Error::Invalid(errors)) = stack.survey(Variables::Optional) {
            assert!(!errors.is_empty());
            render::diagnostics(&errors, &stack.sources, &stack.secrets);
        }
    }
}

fn expression(text: &str) {
    let mut sources = Sources::default();
    let mut errors = Vec::new();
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
    let field = FIELDS[choice % FIELDS.len()];
    let mut attributes = Attributes::default();
    attributes.read("it", field, characters.as_str());
    field.ty.write_row(&field.ty.parse_row(characters.as_str()));
    attributes.values().for_each(|value| _ = (field.ty.write(value), field.satisfied_by(value, Some(value))));
}

/// Whatever the notes and the names hold, a marker is found again, and the notes hold none.
fn marker(text: &str) {
    let (notes, _) = Marker::split(text, 104);
    assert_eq!(Marker::split(&notes, 104), (notes.clone(), None));
    let (stack, address) = text.split_once('\n').unwrap_or((text, text));
    let marker = Marker { stack: stack.into(), address: address.into(), issued_for: Some(104), ..Marker::default() };
    assert_eq!(Marker::split(&Marker::join(&notes, Some(&marker)), 104), (notes, Some(marker)));
}

/// A task's ID survives, and stays one segment of the path that asks for its status.
fn task(text: &str) {
    if let Some(task) = pve::Upid::parse(text) {
        assert_eq!(task.to_string(), text);
        assert_eq!(pve::route!("/nodes/{}/tasks/{}", task.node, task).matches('/').count(), 4);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_target_holds_for_the_input_of_every_other() {
        for text in [
            "vm: { a: { vmid: 104, memroy: 4G } }",
            "[for a in [1] : \"${a}\"]",
            "local:104/vm-104-disk-0.qcow2,discard=on,size=4G",
            "notes\n\n<!-- pxctl v=1 stack=a lineage=0f address=vm.a vmid=104 -->",
            "UPID:pve1:000A1B2C:00112233:65000000:qmcreate:104:root@pam!ci:",
        ] {
            super::TARGETS.iter().for_each(|(_, target)| target(text));
        }
    }
}
