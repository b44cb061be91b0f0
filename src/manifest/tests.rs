//! Loading, from files to the tree and its errors.

use std::fs;

use super::*;
use crate::expr::evaluate_constant;
use crate::model::{Diagnostics, Sources};

struct Outcome {
    manifest: Option<Manifest>,
    /// For each error: the text at its place, its message and its hints.
    errors: Vec<String>,
}

fn describe(diagnostics: &Diagnostics, sources: &Sources) -> Vec<String> {
    let text = |span: Span| &sources.get(span.file).unwrap().text[span.range()];
    diagnostics
        .iter()
        .map(|d| format!("<{}> {} | {}", d.span.map_or("", text), d.message, d.advice().join(" | ")))
        .collect()
}

/// Loads a folder with these files.
fn load_all(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let mut sources = Sources::default();
    let mut diagnostics = Vec::new();
    let manifest =
        load(&[folder.path().to_owned()], &Buffers::default(), &["vm", "pool"], &mut sources, &mut diagnostics);
    Outcome { manifest, errors: describe(&diagnostics, &sources) }
}

fn root(name: &str, content: impl AsRef<[u8]>) -> Module {
    let outcome = load_all(&[(name, content)]);
    assert_eq!(outcome.errors, [""; 0]);
    outcome.manifest.unwrap().root
}

fn constant(expr: &Expr) -> String {
    let mut errors = Vec::new();
    let value = evaluate_constant(expr, &mut errors);
    assert_eq!(errors, []);
    value.to_string()
}

/// Each text gives exactly one error, which contains the expected text.
fn assert_errors(name: &str, cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|(text, expected)| {
        let errors = load_all(&[(name, text)]).errors;
        (errors.len() != 1 || !errors[0].contains(expected)).then(|| format!("{text}\n  {errors:?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

const YAML: &str = r#"
x-base: &base { cores: 1, memory: 4G }
variables:
  size:
    type: object({ a = optional(number, 2) })
    sensitive: yes
    validation: { condition: "${var.size.a > 0}", error_message: no }
vm:
  web:
    for_each: ${toset(["a"])}
    depends_on: [pool.team]
    cores: 2
    name: web-${each.key}
    description: |
      $${HOME} %{x}
    rules: [{ dport: 22 }, { dport: 80 }]
    lifecycle:
      ignore_changes: [disks.scsi0.size, tags]
      moved_from: { a: "vm.old[0]" }
    <<: *base
---
outputs:
  id: ${vm.web["a"].vmid}
"#;

const HCL: &str = r#"
variable "size" {
  type      = object({ a = optional(number, 2) })
  sensitive = true
  validation {
    condition     = var.size.a > 0
    error_message = "no"
  }
}
vm "web" {
  for_each    = toset(["a"])
  depends_on  = [pool.team]
  cores       = 2
  name        = "web-${each.key}"
  description = <<-EOT
    $${HOME} %%{x}
  EOT
  rules { dport = 22 }
  rules { dport = 80 }
  lifecycle {
    ignore_changes = [disks.scsi0.size, tags]
    moved_from     = { a = vm.old[0] }
  }
  memory = "4G"
}
output "id" { value = vm.web["a"].vmid }
"#;

#[test]
fn every_format_and_encoding_gives_the_same_tree() {
    let reference = root("a.hcl", HCL);
    for (name, text) in [("a.yaml", YAML), ("a.hcl", HCL)] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), windows.as_bytes(), &little, &big] {
            let Module { variables, resources, outputs, .. } = root(name, bytes);
            let variable = &variables[0];
            let block = &resources[0];
            assert_eq!(block.body, reference.resources[0].body);
            assert_eq!((&variable.ty, variable.sensitive), (&reference.variables[0].ty, true));
            assert_eq!(variable.validations[0].condition, reference.variables[0].validations[0].condition);
            assert_eq!(outputs[0].value, reference.outputs[0].value);
            assert!(matches!(block.repeat, Repeat::ForEach(_)));
            assert_eq!(block.depends_on[0].target.to_string(), "pool.team");
            let moved = &block.moved_from[0];
            assert_eq!((moved.from.to_string(), &moved.to), ("vm.old[0]".into(), &Some(InstanceKey::Name("a".into()))));
        }
    }
    assert!(root("a.yaml", "# nothing\n").resources.is_empty() && root("a.hcl", "").resources.is_empty());
}

#[test]
fn a_plain_scalar_is_typed_only_if_nothing_is_lost() {
    let module = root(
        "a.yaml",
        "locals:\n  a: [007, 1.10, 1.5, -3, on, True, true, ~, 0658:0200, '1', !!str 2, 1e3]\n  b:\n    k${1 + 1}: ${[1]}\n    010:\n",
    );
    assert_eq!(
        constant(&module.locals[0].value),
        r#"["007", "1.10", 1.5, -3, "on", "True", true, null, "0658:0200", "1", "2", "1e3"]"#
    );
    assert_eq!(constant(&module.locals[1].value), "{ 010 = null, k2 = [1] }");
}

#[test]
fn yaml_mistakes_get_their_place_and_a_correction() {
    assert_errors(
        "a.yaml",
        &[
            ("vm:\n  a: { ip: ${var.x}/24, gw: 1 }\n", r#"`a: { ip: "${var.x}/24", gw: 1 }`"#),
            ("vm:\n  a:\n    tags: [${var.x}, b]\n", r#"`tags: ["${var.x}", b]`"#),
            ("vm:\n  a: { dport: 80,443,8006, x: 1 }\n", r#"`a: { dport: "80,443,8006", x: 1 }`"#),
            ("vm:\n  a: { x: 1, size:4G }\n", "`a: { x: 1, size: 4G }`"),
            (
                "locals:\n  a: |\n    é ${1}\n    cd ${HOME}\n",
                "<HOME> unknown name `HOME` | a reference has the form var.NAME, local.NAME or KIND.LABEL, and text needs \
                 double quotes | to keep ${ as it is, double the dollar sign: `cd $${HOME}`",
            ),
            ("locals:\n  a: echo ${A:-b}\n", "`a: echo $${A:-b}`"),
            ("locals:\n  a: ${true ? 1 : 2}\n", r#"`a: "${true ? 1 : 2}"`"#),
            ("locals:\n  a:\n    - ${true ? 1 : 2}\n", r#"`- "${true ? 1 : 2}"`"#),
            ("locals:\n  a: \"${file(\"x\")}\"\n", r#"`a: '${file("x")}'`"#),
            ("locals:\n  a: \"\\t${1} ${nope(1)}\"\n", "<nope(1)> unknown function"),
            ("vm:\n\ta: {}\n", "tabs for indentation | indent with spaces: `  a: {}`"),
            ("vm:\n  a: { x: 1, x: 2 }\n", "<x> duplicate key `x`"),
            ("vm: { a: {} }\n---\nvm: { a: {} }\n", "`vm.a` is declared twice"),
            ("vms: {}\n", "did you mean `vm`?"),
            ("vm: [a]\n", "needs a name"),
            ("vm: { 104: {} }\n", "`vm_104`"),
            ("vm: { a: { count: 1, for_each: [] } }\n", "cannot be used together"),
            ("vm: { a: { depends_on: [web] } }\n", "<web> depends_on takes addresses"),
            ("variables: { a: { defualt: 1 } }\n", "did you mean `default`?"),
            ("variables: { a: { type: list(strng) } }\n", "<strng> `strng` is not a type | did you mean `string`?"),
            ("outputs: { a: { value: 1, sensitve: true } }\n", "did you mean `sensitive`?"),
            ("locals: { a: !vault x }\n", "not supported"),
            ("locals: &a { b: *a }\n", "inside the value"),
            ("- a\n", "a manifest must be a map"),
        ],
    );
}

#[test]
fn terraform_habits_get_a_hint() {
    assert_errors(
        "a.hcl",
        &[
            (r#"resource "proxmox_virtual_environment_vm" "web" {}"#, r#"`vm "web" {`"#),
            (r#"provider "proxmox" {}"#, "cluster {"),
            ("vm {}", r#"`vm "NAME" { … }`"#),
            ("clutser {}", "did you mean `cluster`?"),
            (r#"data "vm" {}"#, "wrong number of labels"),
            ("vm \"a\" {\n dynamic \"rules\" {}\n}", "for expression"),
            ("vm \"a\" {\n cpu = 1\n cpu {}\n}", "duplicate key `cpu`"),
            ("vm \"a\" {\n x = 1\n x = 2\n}", "<x> duplicate key"),
            (r#"vm "a" { node = pve1 }"#, "<pve1> unknown name"),
            (r#"output "a" {}"#, "no value"),
        ],
    );
    let errors = load_all(&[("a.hcl", "module \"m\" {\n source = \"./m\"\n size = 3\n}"), ("m/a.hcl", "")]).errors;
    assert!(errors[0].contains("`inputs = { size = … }`"), "{errors:?}");
}

#[test]
fn modules_are_loaded_once_and_may_not_include_themselves() {
    let outcome = load_all(&[
        ("a.yaml", "modules: { a: { source: ./m }, b: { source: m/../m }, c: { source: ./missing } }"),
        ("m/a.hcl", "stack = \"x\"\nvm \"a\" {}\nmodule \"up\" { source = \"..\" }"),
    ]);
    let calls = outcome.manifest.unwrap().root.calls;
    assert!(Arc::ptr_eq(&calls[0].module, &calls[1].module) && calls[0].module.resources.len() == 1);
    let expected = ["cannot have `stack`", "includes itself", "<./missing> cannot read"];
    assert!(outcome.errors.len() == 3 && outcome.errors.iter().zip(expected).all(|(error, text)| error.contains(text)));
}

#[test]
fn what_would_expand_without_bound_is_refused() {
    let aliases: String = (1..30).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let chain: String = (1..99).map(|n| format!("x-{n}: &a{n} [*a{}]\n", n - 1)).collect();
    assert_errors(
        "a.yaml",
        &[
            (&format!("x-0: &a0 1\n{aliases}"), "aliases of this file expand"),
            (&format!("x-0: &a0 1\n{chain}"), "64 levels"),
            (&format!("x-a: {}", "[".repeat(100_000)), "64 levels"),
            (&"#".repeat((16 << 20) + 1), "larger than 16 MiB"),
        ],
    );
    assert_errors("a.hcl", &[(&format!("vm \"a\" {{\n{}{}", "b {\n".repeat(9999), "}\n".repeat(10_000)), "nesting")]);
    let twice = "modules: { a: { source: ./m }, b: { source: ./m } }";
    let files: Vec<_> =
        (0..=25).map(|n| (format!("{}a.yaml", "m/".repeat(n)), if n < 25 { twice } else { "" })).collect();
    let outcome = load_all(&files);
    assert!(outcome.manifest.is_none() && outcome.errors[0].contains("1,000,000 declarations"));
    assert!(load_all(&[("a.yaml", b"a: \xe9")]).errors[0].contains("neither UTF-8 nor UTF-16"));
}

#[test]
fn utf16_without_a_byte_order_mark_is_refused() {
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let outcome = load_all(&[("a.yaml", YAML.encode_utf16().flat_map(unit).collect::<Vec<_>>())]);
        assert!(outcome.manifest.is_none());
        assert!(matches!(&outcome.errors[..], [error] if error.contains("byte order mark | save it as UTF-8")));
    }
}

/// Loads `path` in a folder that has `a.yaml` and `b.yaml` on disk, and these buffers.
fn load_buffered(path: &str, buffers: &[(&str, &str)]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.yaml"), "vm: { saved: {} }").unwrap();
    fs::write(folder.path().join("b.yaml"), "vm: { other: {} }").unwrap();
    let buffers = buffers.iter().map(|(name, text)| (folder.path().join(name), (*text).to_owned())).collect();
    let mut sources = Sources::default();
    let mut diagnostics = Vec::new();
    let manifest = load(&[folder.path().join(path)], &buffers, &["vm"], &mut sources, &mut diagnostics);
    Outcome { manifest, errors: describe(&diagnostics, &sources) }
}

fn labels(module: &Module) -> Vec<&str> {
    module.resources.iter().map(|block| block.label.as_str()).collect()
}

#[test]
fn a_buffer_replaces_its_file_or_joins_the_folder() {
    let buffers = [
        ("gone/../a.yaml", "\u{feff}vm:\r\n  edited: {}"),
        ("c.hcl", "vm \"new\" {}"),
        (".hidden.yaml", "["),
        ("notes.txt", "["),
        ("below/d.yaml", "["),
    ];
    for (path, expected) in [(".", &["edited", "other", "new"][..]), ("a.yaml", &["edited"]), ("c.hcl", &["new"])] {
        let outcome = load_buffered(path, &buffers);
        assert_eq!(outcome.errors, [""; 0]);
        assert_eq!(labels(&outcome.manifest.unwrap().root), expected);
    }
    assert!(load_buffered("d.yaml", &buffers).errors[0].contains("cannot read"));
}

#[test]
fn a_module_can_exist_only_in_buffers() {
    let call = ("new/main.yaml", "modules: { m: { source: ../module } }");
    let outcome = load_buffered("new", &[call, ("module/main.yaml", "vm: { inner: {} }\nvms: {}")]);
    assert!(matches!(&outcome.errors[..], [error] if error.starts_with("<vms> unknown key")), "{:?}", outcome.errors);
    assert_eq!(labels(&outcome.manifest.unwrap().root.calls[0].module), ["inner"]);

    let circle = load_buffered("new", &[call, ("module/main.yaml", "modules: { m: { source: ../new } }")]);
    assert!(circle.errors[0].contains("includes itself"));
}

#[test]
fn ten_thousand_blocks_load() {
    let yaml: String =
        (0..10_000).map(|n| format!("  v{n}:\n    name: a-${{var.x}}\n    disks: {{ a: {n} }}\n")).collect();
    let hcl: String = (0..10_000)
        .map(|n| format!("vm \"v{n}\" {{\n  name = \"a-${{var.x}}\"\n  disks = {{ a = {n} }}\n}}\n"))
        .collect();
    assert_eq!(root("a.yaml", format!("vm:\n{yaml}")).resources[9999].body, root("a.hcl", hcl).resources[9999].body);
}

#[test]
fn values_of_variables_are_literal_and_never_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let mut sources = Sources::default();
    let mut errors = Vec::new();
    let mut read = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        load_variables(&folder.path().join(name), &Buffers::default(), &mut sources, &mut errors)
    };
    for (name, text) in
        [("a.yaml", "a: ['${b}']"), ("a.json", "{\n\t\"a\":[\"${b}\"]\n}"), ("a.tfvars", r#"a = ["$${b}"]"#)]
    {
        assert_eq!(constant(&read(name, text)[0].value), r#"["${b}"]"#);
    }
    read("b.yaml", "a: { b: x,hunter2 }\nc: !hunter2 x");
    read("b.tfvars", "a = hunter2\nb = hunter2.x\nc = hunter2()\nd = \"${hunter2}\"");
    let list = Type::List(Box::new(Type::Any));
    assert!(parse_variable("a", "[hunter2]", &list, &mut sources, &mut errors).is_none());
    assert!(errors.len() == 7 && !format!("{errors:?}").contains("hunter2"), "{errors:?}");
    assert_eq!(constant(&parse_variable("a", "[1]", &list, &mut sources, &mut errors).unwrap()), "[1]");
    assert_eq!(constant(&parse_variable("a", "[1]", &Type::Any, &mut sources, &mut errors).unwrap()), r#""[1]""#);
    assert!(sources.iter().all(|source| source.confidential));
}

#[test]
fn damaged_text_never_panics_and_errors_stay_within_it() {
    use rand::prelude::*;
    let pieces: Vec<&str> = "${ } { [ ] \" ' \\ é 😀 \t \n : , - & * ! | # %{ ~ << . ( ) $ ? ---".split(' ').collect();
    let mut random = StdRng::seed_from_u64(1);
    for (original, format) in [(YAML, Format::Yaml), (HCL, Format::Hcl)].repeat(1500) {
        let mut text = original.to_owned();
        for _ in 0..random.random_range(1..4) {
            let start = text.floor_char_boundary(random.random_range(0..text.len()));
            let end = text.floor_char_boundary(start + random.random_range(0..3));
            text.replace_range(start..end, pieces.choose(&mut random).unwrap());
        }
        let mut into = declarations::Declarations::default();
        let mut diagnostics = Vec::new();
        let sections = document::sections(&text, Default::default(), format, &mut diagnostics);
        assert!(sections.is_some() || !diagnostics.is_empty(), "{text}");
        let text = text.as_str();
        let resource_kinds = &["vm"];
        let mut reader = declarations::SectionReader {
            into: &mut into,
            level: declarations::Level::Root,
            format,
            text,
            resource_kinds,
            diagnostics: &mut diagnostics,
        };
        sections.iter().flatten().for_each(|entry| reader.section(entry));
        assert!(diagnostics.iter().all(|error| text.get(error.span.unwrap().range()).is_some()), "{text}");
        if let Ok(longer) =
            add_blocks(text.as_bytes(), format, &[("vm".into(), vec![("new".into(), Draft::Map(Vec::new()))])])
        {
            assert!(longer.len() > text.len());
        }
    }
}
