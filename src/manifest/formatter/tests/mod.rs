mod generated;
mod opentofu;

use super::*;

fn format(text: &str, format: Format) -> String {
    formatted(text, format, FileId::default()).unwrap_or_else(|errors| panic!("{errors:?} for\n{text}"))
}

#[track_caller]
fn assert_becomes(language: Format, cases: &[(&str, &str)]) {
    for (before, after) in cases {
        assert_eq!(format(before, language), *after, "{before:?}");
        assert_eq!(format(after, language), *after);
    }
}

#[test]
fn hcl_is_indented_spaced_and_aligned() {
    assert_becomes(
        Format::Hcl,
        &[
            ("", ""),
            (
                "vm web{\n\tcores=2 # few\n memory= \"4G\"// much\n}",
                "vm \"web\" {\n  cores  = 2    # few\n  memory = \"4G\" // much\n}\n",
            ),
            ("a=1\nlong={\nb=[ 1,-2 ]\n}\n", "a = 1\nlong = {\n  b = [1, -2]\n}\n"),
            ("a=f ([{\nb=1\n}])\n", "a = f([{\n  b = 1\n}])\n"),
            ("a={for k,v in [1]:k=>v ... if ! x [0] . y}\n", "a = { for k, v in [1] : k => v... if !x[0].y }\n"),
            ("a=<<-E\n   ${ b+1 }  $${ c }  \n E\nbb=<<E\nE\n", "a  = <<-E\n   ${b + 1}  $${ c }  \n E\nbb = <<E\nE\n"),
            ("a=\"x  =  ${{b=1}.b} \\\" # y\"\n", "a = \"x  =  ${ { b = 1 }.b} \\\" # y\"\n"),
        ],
    );
}

#[test]
fn old_spellings_of_hcl_are_replaced_where_they_mean_the_same() {
    assert_becomes(
        Format::Hcl,
        &[
            ("a = \"${ var.a }\"\n", "a = var.a\n"),
            ("a = \"${\"${var.a}\"}\"\n", "a = var.a\n"),
            ("a = \"${var.a ?\n1 : 2}\"\n", "a = (var.a ?\n1 : 2)\n"),
            ("variable \"a\" { type = \"string\" }\n", "variable \"a\" { type = string }\n"),
            ("variable \"a\" { type = list }\n", "variable \"a\" { type = list(any) }\n"),
        ],
    );
    // OpenTofu changes each of these, and with that its meaning or a comment.
    for kept in [
        "variable \"a\" { type = \"list\" }\n",
        "vm \"a\" {\n  lifecycle { moved_from = \"${vm.b}\" }\n}\n",
        "vm /* why */ \"a\" {}\n",
    ] {
        assert_eq!(format(kept, Format::Hcl), kept);
    }
}

#[test]
fn yaml_is_indented_and_spaced() {
    assert_becomes(
        Format::Yaml,
        &[
            ("", ""),
            ("\n\n# only\n\n", "# only\n"),
            ("\na :   1   # one  \n\n\n\nb:\n      c:    [ 1,2 ]", "a: 1 # one\n\nb:\n  c: [1, 2]\n"),
            (
                "a:\n-   b: {c: 1,d: {  }}\n    e:\n    - - 1\n      - 2\nf: 1\n",
                "a:\n  - b: { c: 1, d: {} }\n    e:\n      - - 1\n        - 2\nf: 1\n",
            ),
            (
                "a:\n    b: [\n    1, # one\n          # two\n     {c: 2},\n      ]\n",
                "a:\n  b: [\n    1, # one\n    # two\n    { c: 2 },\n  ]\n",
            ),
            ("%YAML 1.2\n---\na:   1\n...\n---   # next\nb:   2\n", "%YAML 1.2\n---\na: 1\n...\n--- # next\nb: 2\n"),
            ("?   a\n:   - 1\n    - [b: 2]\n", "? a\n: - 1\n  - [b: 2]\n"),
        ],
    );
}

#[test]
fn yaml_values_keep_their_spelling() {
    assert_becomes(
        Format::Yaml,
        &[
            (
                "a:  [1.10, on, 'on', \"\\x41\", 010, ~]\nb:  ${ x  +  1 }\n",
                "a: [1.10, on, 'on', \"\\x41\", 010, ~]\nb: ${ x  +  1 }\n",
            ),
            (
                "x-a:   &a\n    b:  &k 1\nc:\n    <<:   *a\n    *k :  !!str   2\n",
                "x-a: &a\n  b: &k 1\nc:\n  <<: *a\n  *k : !!str 2\n",
            ),
            (
                "a:\n    b: |   # why\n            x  \n\n\n              # y\n\n\n    c: 1\n",
                "a:\n  b: | # why\n    x  \n\n\n      # y\n\n  c: 1\n",
            ),
            ("a: |+\n    x\n\n\nb: >4-\n      y\n    z\n", "a: |+\n  x\n\n\nb: >2-\n    y\n  z\n"),
            (
                "a: one\n        two\n\n     three\nb: \"x \\\n      y\"\n",
                "a: one\n  two\n\n  three\nb: \"x \\\n  y\"\n",
            ),
            ("a: |\n    x", "a: |\n  x"),
        ],
    );
}

#[test]
fn a_yaml_comment_stays_with_what_it_is_about() {
    let before =
        "a:\n    b:\n        c: 1\n        # d: 2\n    # about e\n    e:\n        # f: 3\n#    g: 4\n    h: 5\n";
    let after = "a:\n  b:\n    c: 1\n    # d: 2\n  # about e\n  e:\n    # f: 3\n#    g: 4\n  h: 5\n";
    assert_becomes(Format::Yaml, &[(before, after)]);
}

#[test]
fn a_layout_that_changes_the_tree_is_not_given_out() {
    let file = FileId::default();
    let yaml = |result: &str| keeping_tree("a: 1.10", |_| Some(result.into()), |text| yaml_tree(text, file));
    assert_eq!(yaml("a: 1.10\n"), Ok(Some("a: 1.10\n".into())));
    assert_eq!([yaml("a: 1.1"), yaml("a: [")], [Ok(None), Ok(None)]);
    let hcl = |result: &str| keeping_tree("a = b - c", |_| Some(result.into()), |text| hcl_tree(text, file));
    assert_eq!(hcl("a=b -c"), Ok(Some("a=b -c".into())));
    assert_eq!([hcl("a = b-c"), hcl("a = b -")], [Ok(None), Ok(None)]);
}
