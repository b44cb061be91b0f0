//! The folders of `src/` import only from the layers above them, only front ends talk to the user, and the
//! engine knows no kind.

use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// A folder may import from the lines above its own.
const LAYERS: &[&[&str]] = &[
    &["model"],
    &["schema", "expr", "pve"],
    &["resource"],
    &["kinds"],
    &["data", "ephemeral"],
    &["convert"],
    &["manifest", "state"],
    &["eval"],
    &["plan"],
    &["apply"],
    &["engine"],
    &["render"],
    &["editor"],
    FRONT_ENDS,
];
const FRONT_ENDS: &[&str] = &["cli", "pulumi"];
/// Stands apart, so that its mistakes cannot cancel the client's.
const SANDBOX: &str = "sandbox";

/// These go by what kinds declare, and never by their names or attributes.
const ENGINE: &[&str] = &["resource", "eval", "plan", "apply", "engine"];
/// All that the engine may take from `kinds`.
const REGISTRY: &[&str] = &["all", "by_name", "for_keys", "marker_searches", "names", "one_per_key_kind", "remote"];
/// Attributes that kinds of any sort have, and that the framework therefore knows.
const COMMON_ATTRIBUTES: &[&str] = &["name", "lifecycle"];
/// In the files that begin thus, the text means something else than a kind or a guest's attribute.
const HOMONYMS: &[(&str, &str)] = &[
    // The verb, and not the attribute that makes a guest from an archive.
    ("engine/state_edits.rs", r#"add_to_history("restore""#),
    ("engine/import/adopt.rs", r#"Error::io("restore""#),
    ("plan/change.rs", r#"Self::Restore => "restore""#),
    // The login to the cluster.
    ("eval/cluster_block.rs", r#""password""#),
    ("engine/login.rs", r#""password""#),
    ("engine/simulator.rs", r#""password""#),
    ("engine/objects/cluster.rs", r#""password""#),
    // pxctl's own state, as the doctor titles its check.
    ("engine/doctor/", r#""state""#),
    // The endpoint's certificate, likewise.
    ("engine/doctor/", r#""certificate""#),
    // Where another stack keeps that state, as its data source names it.
    ("engine/other_stacks.rs", r#"Problem::new("state""#),
    // A value of `lifecycle.wait_for`.
    ("resource/lifecycle.rs", r#""agent""#),
    // Proxmox's file.
    ("resource/step.rs", r#""user.cfg""#),
];

fn layer(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|folders| folders.contains(&folder))
}

fn may_import(folder: &str, other: &str) -> bool {
    match (layer(folder), layer(other)) {
        _ if folder == other => true,
        (Some(own), Some(theirs)) => theirs < own,
        _ => ["cli", "engine"].contains(&folder) && other == SANDBOX,
    }
}

/// The first name of each path in `a::b` or `{a::b, c::{d, e}}`.
fn first_names(paths: &str) -> Vec<&str> {
    fn name(path: &str) -> &str {
        path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
    }
    let Some(group) = paths.strip_prefix('{') else { return vec![name(paths)] };
    let (mut names, mut depth) = (vec![name(group)], 0);
    for (at, character) in group.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => names.push(name(&group[at + 1..])),
            _ => {}
        }
    }
    names
}

/// Where code names a kind or a guest's attribute: in a string, or by reaching past the registry.
fn mentions_of_kinds(code: &str) -> Vec<String> {
    let mut words =
        [pxctl::testing::kind_names(), pxctl::testing::local_kind_names(), pxctl::testing::guest_attributes()].concat();
    words.retain(|word| !COMMON_ATTRIBUTES.contains(word));
    let named = format!(r#""({})("|\.[a-z_{{])|\.vmid\b|Key::guest\b|KindName::GUEST\b|\.guests\b"#, words.join("|"));
    let mut found: Vec<String> = Regex::new(&named).unwrap().find_iter(code).map(|it| it.as_str().to_owned()).collect();
    for prefix in Regex::new(r"\bkinds::").unwrap().find_iter(code) {
        let rest = &code[prefix.end()..];
        let is_allowed = |name: &&str| REGISTRY.contains(name) && !rest.starts_with("names::");
        found.extend(
            first_names(rest).into_iter().filter(|name| !is_allowed(name)).map(|name| format!("kinds::{name}")),
        );
    }
    found
}

/// What is wrong with the file at this path below `src/`.
fn violations(path: &str, text: &str) -> Vec<String> {
    let Some((folder, _)) = path.split_once('/') else { return Vec::new() };
    if layer(folder).is_none() && folder != SANDBOX {
        return vec![format!("{path}: {folder} has no layer")];
    }
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    let mut found = Vec::new();

    let depth = path.matches('/').count() + usize::from(!path.ends_with("/mod.rs"));
    let root = Regex::new(&format!(r"\b(crate::|(super::){{{depth},}})")).unwrap();
    for other in root.find_iter(&code).flat_map(|prefix| first_names(&code[prefix.end()..])) {
        if (layer(other).is_some() || other == SANDBOX) && !may_import(folder, other) {
            found.push(format!("{path}: {folder} imports {other}"));
        }
    }

    let is_test = path.contains("/tests/") || path.ends_with("/tests.rs") || path.ends_with("/testing.rs");
    if ENGINE.contains(&folder) && !is_test {
        let product = code.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
        let homonyms = HOMONYMS.iter().filter(|(file, _)| path.starts_with(file));
        let product = homonyms.fold(product.to_owned(), |code, (_, text)| code.replace(text, ""));
        found.extend(mentions_of_kinds(&product).iter().map(|mention| format!("{path}: {folder} names {mention}")));
    }
    if !FRONT_ENDS.contains(&folder) && code.contains(r#"feature = "pulumi""#) {
        found.push(format!("{path}: {folder} depends on the feature pulumi"));
    }
    if !FRONT_ENDS.contains(&folder) && !is_test {
        let user = Regex::new(r"\b(e?print(ln)?!|dbg!|std(in|out|err)\(\)|env::(vars?|args)(_os)?\b)").unwrap();
        found.extend(user.find_iter(&code).map(|call| format!("{path}: {folder} uses {}", call.as_str())));
    }
    found
}

#[test]
fn the_source_keeps_to_its_layers() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path());
    let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect();
    assert!(files.len() > LAYERS.len());
    let check = |file: &Path| {
        let path = file.strip_prefix(&source).unwrap().to_str().unwrap().replace('\\', "/");
        violations(&path, &fs::read_to_string(file).unwrap())
    };
    let found: Vec<_> = files.iter().flat_map(|file| check(file)).collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn a_violation_is_caught() {
    for (path, text, complaint) in [
        ("plan/mod.rs", "use crate::apply::Journal;", "plan imports apply"),
        ("kinds/pool.rs", "use crate::{model::{Key, Value},\n state::Store};", "kinds imports state"),
        ("model/value.rs", "fn f() { super::super::pve::get() }", "model imports pve"),
        ("sandbox/api/mod.rs", "use crate::model::Value;", "sandbox imports model"),
        ("pulumi/mod.rs", "use super::sandbox;", "pulumi imports sandbox"),
        ("render/text.rs", "eprintln!(\"hello\");", "render uses eprintln!"),
        ("pve/auth.rs", "std::env::var_os(\"HOME\")", "pve uses env::var_os"),
        ("resource/diff.rs", "use crate::kinds;", "resource imports kinds"),
        ("apply/mod.rs", "use crate::engine::Event;", "apply imports engine"),
        ("plan/mod.rs", r#"if kind.name() == "vm" {}"#, r#"plan names "vm""#),
        ("engine/mod.rs", r#"kinds::by_name("ceph_pool")"#, r#"engine names "ceph_pool""#),
        ("apply/run.rs", r#"live.text("vmid")"#, r#"apply names "vmid""#),
        ("eval/mod.rs", r#"path.starts_with("disks.scsi")"#, r#"eval names "disks.s"#),
        ("plan/mod.rs", "key.vmid()", "plan names .vmid"),
        ("engine/mod.rs", "use crate::kinds::{all, guest::Guests};", "engine names kinds::guest"),
        ("engine/mod.rs", "kinds::names::POOL", "engine names kinds::names"),
        ("plan/mod.rs", r#"#[cfg(feature = "pulumi")]"#, "plan depends on the feature pulumi"),
        ("util/mod.rs", "", "util has no layer"),
    ] {
        assert_eq!(violations(path, text), [format!("{path}: {complaint}")]);
    }
}

#[test]
fn what_is_allowed_passes() {
    for (path, text) in [
        ("cli/mod.rs", "use crate::{apply, sandbox}; println!();"),
        ("apply/mod.rs", "use crate::{model::{plan, render}, plan::Plan};\n// See crate::cli."),
        ("plan/mod.rs", r#"kinds::all().map(|kind| kind.text("name"))"#),
        ("sandbox/api/mod.rs", "use super::state; use crate::sandbox::schema;"),
    ] {
        assert_eq!(violations(path, text), [""; 0]);
    }
}
