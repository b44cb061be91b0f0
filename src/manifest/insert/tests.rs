use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn entry(key: &str, value: Draft) -> (String, Draft) {
    (key.to_owned(), value)
}

fn add_resource(
    existing: &[u8],
    format: Format,
    kind: &str,
    label: &str,
    body: &[(String, Draft)],
) -> Result<Vec<u8>, String> {
    add_blocks(existing, format, &[(kind.to_owned(), vec![entry(label, Draft::Map(body.to_vec()))])])
}

fn add(existing: &str, format: Format, body: &[(String, Draft)]) -> String {
    String::from_utf8(add_resource(existing.as_bytes(), format, "vm", "new", body).unwrap()).unwrap()
}

#[test]
fn a_block_is_short_and_idiomatic() {
    let text = |text: &str| Draft::Text(text.to_owned());
    let disk = Draft::Map(vec![entry("size", text("4G")), entry("volume", text("local:vm-1"))]);
    let body = [
        entry("vmid", Draft::Number(104.into())),
        entry("tags", Draft::List(vec![text("web"), text("007")])),
        entry("disks", Draft::Map(vec![entry("scsi0", disk)])),
        entry("description", text("one\n  two\n")),
    ];
    let yaml = r#"vm:
  new:
    vmid: 104
    tags: [web, "007"]
    disks:
      scsi0: { size: 4G, volume: local:vm-1 }
    description: |
      one
        two
"#;
    let hcl = r#"vm "new" {
  vmid = 104
  tags = ["web", "007"]
  disks = {
    scsi0 = { size = "4G", volume = "local:vm-1" }
  }
  description = <<-EOT
    one
      two
  EOT
}
"#;
    assert_eq!(add("", Format::Yaml, &body), yaml);
    assert_eq!(add("", Format::Hcl, &body), hcl);
}

#[test]
fn a_block_joins_the_section_that_is_there() {
    // `@` marks where the text is added.
    for (layout, added) in [
        ("vm:\n    a:\n        b: 1 # c\n@\n# d\npool: {}\n", "    new:\n        x: true\n"),
        ("vm:\r\n  a: {}\r\n@pool: {}\r\n", "  new:\r\n    x: true\r\n"),
        ("vm: # none yet\n@pool: {}\n", "  new:\n    x: true\n"),
        ("vm:@", "\n  new:\n    x: true\n"),
        ("vm: {@}\n", " new: { x: true } "),
        ("vm: { a: { b: [1] }@ } # c\n", ", new: { x: true }"),
        ("{ stack: a@ }", ", vm: { new: { x: true } }"),
        ("stack: a@", "\n\nvm:\n  new:\n    x: true\n"),
        ("stack: a\n@...\n", "\nvm:\n  new:\n    x: true\n"),
        ("# only a comment\n@", "\nvm:\n  new:\n    x: true\n"),
        ("vm:\n  a:\n    b: |\n      # text\n@# comment\n", "  new:\n    x: true\n"),
        ("vm:\n  a:\n    b: |+\n      kept\n\n@pool: {}\n", "  new:\n    x: true\n"),
        ("vm: null\n@", "---\nvm:\n  new:\n    x: true\n"),
    ] {
        assert_eq!(
            add(&layout.replace('@', ""), Format::Yaml, &[entry("x", Draft::Bool(true))]),
            layout.replace('@', added)
        );
    }
}

#[test]
fn the_encoding_and_its_byte_order_mark_are_kept() {
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for encode in encodings {
        let added = add_resource(&encode("\u{feff}vm:\r\n  é: {}\r\npool: # 🦀\r\n"), Format::Yaml, "vm", "b", &[]);
        assert_eq!(added.unwrap(), encode("\u{feff}vm:\r\n  é: {}\r\n  b: {}\r\npool: # 🦀\r\n"));
    }
}

#[test]
fn a_taken_label_or_a_broken_file_is_refused() {
    assert!(add_resource(b"vm \"a\" {}", Format::Hcl, "vm", "a", &[]).unwrap_err().contains("already declares vm.a"));
    assert!(add_resource(b"vm: [", Format::Yaml, "vm", "a", &[]).unwrap_err().contains("has an error"));
}

fn awkward_text() -> impl Strategy<Value = String> {
    let pieces = "$ % { } ${ %{ $$ ~ \n \n \r \t \\ \" ' # : , - [ a 0 . true null EOT << \u{85} \u{a0} é".split(' ');
    let piece = prop_oneof![
        8 => proptest::sample::select(pieces.chain([" "]).map(String::from).collect::<Vec<_>>()),
        1 => any::<char>().prop_map(String::from),
    ];
    proptest::collection::vec(piece, 0..6).prop_map(|pieces| pieces.concat())
}

fn draft() -> impl Strategy<Value = Draft> {
    let attribute =
        prop_oneof![4 => awkward_text().prop_map(Draft::Text), 1 => any::<i64>().prop_map(|n| Draft::Number(n.into()))];
    attribute.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..3).prop_map(Draft::List),
            proptest::collection::btree_map(awkward_text(), inner, 0..3)
                .prop_map(|map| Draft::Map(map.into_iter().collect())),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_value_reads_back_exactly(value in draft()) {
        let body = [entry("x", value)];
        for (existing, format) in [("vm:\n  a: {}\n", Format::Yaml), ("vm: {}\n", Format::Yaml), ("stack = 1\r\n", Format::Hcl)] {
            let text = add(existing, format, &body);
            let (_, block) = members(&text, format).unwrap().pop().unwrap();
            prop_assert_eq!(evaluate_constant(&block, &mut Vec::new()), Draft::Map(body.to_vec()).to_value().unwrap());
        }
    }
}
