use super::*;
use crate::expr::syntax::{Dialect, parse_yaml};

fn draft(yaml: &str) -> Draft {
    Draft::of(&parse_yaml(yaml, FileId::default(), Dialect::Values, &mut Vec::new()).unwrap()[0]).unwrap()
}

/// The entry `a` of a file. In HCL it stands in `locals`.
fn entry(text: &str, format: Format) -> Entry {
    let mut errors = Vec::new();
    let top = sections(text, FileId::default(), format, &mut errors).unwrap_or_else(|| panic!("{text}\n{errors:?}"));
    let entries = if format == Format::Hcl { top[0].value.as_object().unwrap().to_vec() } else { top };
    entries.into_iter().find(|entry| entry.key.as_str() == Some("a")).unwrap()
}

#[track_caller]
fn assert_edits(format: Format, cases: &[(&str, &str, &str)]) {
    let whole = |text: &str| if format == Format::Hcl { format!("locals {{\n{text}\n}}\n") } else { text.to_owned() };
    for (before, wanted, after) in cases {
        let (text, wanted) = (whole(before), draft(wanted));
        let splices = Editor::new(&text, FileId::default(), format).set(&entry(&text, format), &wanted).unwrap();
        assert_eq!(splice_text(&text, &splices).unwrap(), whole(after), "{before}");
        entry(&whole(after), format);
    }
}

#[test]
fn a_yaml_scalar_keeps_its_quotes_and_its_comment() {
    assert_edits(
        Format::Yaml,
        &[
            ("a:   2 # two", "4", "a:   4 # two"),
            ("a: &n 2", "4", "a: &n 4"),
            ("a: '2'", "4", "a: '4'"),
            ("a: 22", "'2222'", "a: 2222"),
            ("a: 'x'", "it's ${x}", "a: 'it''s $${x}'"),
            ("a: \"x\"", "y", "a: \"y\""),
            ("{ a: x, b: 1 }", "'y, z: #'", "{ a: \"y, z: #\", b: 1 }"),
            ("a: x", "'true'", "a: \"true\""),
            ("a: 'x'", "\"y\\nz\"", "a: \"y\\nz\""),
            ("a: | # notes\n  x\n  y\n\nb: 1", "\"p\\n\\n q\"", "a: | # notes\n  p\n\n   q\n\nb: 1"),
            ("a: >-\n    \"x\"\nb: 1", "\"p\\nq\"", "a: |-\n    p\n    q\nb: 1"),
            ("a: | # notes\n  x\nb: 1", "''", "a: \"\" # notes\nb: 1"),
        ],
    );
}

#[test]
fn a_yaml_list_or_map_changes_member_by_member() {
    assert_edits(
        Format::Yaml,
        &[
            ("a: ['x',  y]", "[x, y, z]", "a: ['x',  y, z]"),
            ("a: [x, y, z]", "[x]", "a: [x]"),
            ("a: [x, y, z]", "[w, x, z]", "a: [w, x, z]"),
            ("a: [x, y]", "[y]", "a: [y]"),
            ("a: []", "[x]", "a: [x]"),
            ("a: x", "[x, y]", "a: [x, y]"),
            ("a: [\n  x, # why\n  y\n]", "[x, y, z]", "a: [\n  x, # why\n  y,\n  z\n]"),
            ("a:\n  - x # why\n  # more\n  - y\nb: 1", "[y, z]", "a:\n  # more\n  - y\n  - z\nb: 1"),
            ("a:\n- x", "[w, x, y]", "a:\n- w\n- x\n- y"),
            ("a: # none\n- x\n- y\nb: 1", "[]", "a: [] # none\nb: 1"),
            ("a:\n  - p: 1 # why\n    q: 2\n", "[{ p: 1, q: 3, r: 4 }]", "a:\n  - p: 1 # why\n    q: 3\n    r: 4\n"),
            ("a:\n  - p: 1\n    q: 2\n", "[{ q: 2 }]", "a:\n  - q: 2\n"),
            ("a:\n  - p: 1\n  - p: 2\n    q: 2\n", "[{ p: 1 }]", "a:\n  - p: 1\n"),
            ("a:\n  - { p: 1 }\n", "[{ p: 1 }, { p: 2 }]", "a:\n  - { p: 1 }\n  - { p: 2 }\n"),
            ("a: { p: 1, q: 2 }", "{ p: 1, r: 3 }", "a: { p: 1, r: 3 }"),
            ("a:\n  p:\n  q:\n", "{ p: { r: 1 }, s: {} }", "a:\n  p: { r: 1 }\n  s: {}\n"),
        ],
    );
}

#[test]
fn hcl_keeps_its_layout_too() {
    assert_edits(
        Format::Hcl,
        &[
            ("a   = 2 // two", "4", "a   = 4 // two"),
            ("a = \"x\"", "'%{y} ${z}'", "a = \"%%{y} $${z}\""),
            ("a = <<-EOT\n    x\n  EOT", "\"p\\nq\"", "a = <<-EOT\n    p\n    q\n  EOT"),
            ("a = <<EOT\nx\nEOT", "EOT", "a = \"EOT\""),
            ("a = [\"x\"]", "[x, y]", "a = [\"x\", \"y\"]"),
            ("a = [\n  \"x\", # why\n  \"y\",\n]", "[x, z, w]", "a = [\n  \"x\", # why\n  \"z\",\n  \"w\",\n]"),
            ("a = {\n  p = 1\n}", "{ p: 1, q: 2 }", "a = {\n  p = 1\n  q = 2\n}"),
            ("a {\n  p = 1\n}", "[{ p: 1 }, { p: 2 }]", "a {\n  p = 1\n}\na {\n  p = 2\n}"),
            ("a {\n  p = 1\n}\nb = 1\na {\n  p = 2\n}", "[{ p: 1 }]", "a {\n  p = 1\n}\nb = 1"),
            ("a {\n  p = 1\n}\nb = 1\na {\n  p = 2\n}", "[]", "a = []\nb = 1"),
        ],
    );
}

#[test]
fn only_an_anchor_that_is_used_counts_as_aliased() {
    for (text, is_aliased) in [
        ("a: &n 1", false),
        ("a:\n- x", false),
        ("a: &n 1\nb: *n", true),
        ("b: &n x\na: [*n, y]", true),
        ("x-base: &m { p: 1 }\na: { <<: *m }", true),
    ] {
        let editor = Editor::new(text, FileId::default(), Format::Yaml);
        assert_eq!(editor.is_aliased(&entry(text, Format::Yaml).value), is_aliased, "{text}");
    }
}

#[test]
fn a_file_keeps_its_mark_its_encoding_and_each_line_end() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let (before, after) = ("\u{feff}# ü\r\nb: 1\na: 2\r\n", "\u{feff}# ü\r\nb: 1\na: 4\r\nc: 5\r\n");
    let source = "# ü\nb: 1\na: 2\n";
    let splices = [Splice::new(13..14, "4"), Splice::insert(15, "c: 5\n")];
    assert_eq!(splice_file(before.as_bytes(), source, &splices).unwrap(), after.as_bytes());
    assert_eq!(splice_file(&utf16(before), source, &splices).unwrap(), utf16(after));
    assert_eq!(splice_file(b"a: 3\n", source, &splices), None);
}
