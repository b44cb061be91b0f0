//! What OpenTofu cannot be asked about: unknowns, marks, messages, limits and types.

use super::{Variables, parse, run, value};
use crate::expr::syntax::{Origin, parse_type};
use crate::expr::{Context, Files, Type, evaluate};
use crate::model::{FileId, Marks, SourceFile, Sources, Value};

fn with_unknown(text: &str) -> String {
    let (value, errors) = run(text, &[("id", Value::unknown("vm.web.vmid"))]);
    assert_eq!(errors, [], "{text}");
    value.to_string().replace(Value::UNKNOWN_TEXT, "?")
}

/// Each error, after the text that it points at.
fn errors(text: &str) -> Vec<String> {
    let describe =
        |error: &crate::model::Diagnostic| format!("{}: {}", &text[error.span.unwrap().range()], error.message);
    run(text, &[]).1.iter().map(describe).collect()
}

fn ty(text: &str) -> Type {
    let mut errors = Vec::new();
    let ty = parse_type(text, Origin::At(FileId::default(), 0), &mut errors);
    assert_eq!(errors, []);
    ty
}

#[test]
fn what_an_unknown_cannot_change_stays_known() {
    assert_eq!(with_unknown("{ for k in [\"a\"] : k => var.id + 1 }"), "{ a = ? }");
    assert_eq!(with_unknown("keys(merge({ a = var.id }, { b = 1 }))"), r#"["a", "b"]"#);
    assert_eq!(with_unknown("try({ a = var.id }, {})"), "{ a = ? }");
    assert_eq!(with_unknown("[length([var.id]), var.id && false, [var.id] != null]"), "[1, false, true]");
    assert_eq!(with_unknown("[{ (var.id) = 1 }, toset([var.id]), try([var.id.x, 1][1], 2)]"), "[?, ?, ?]");
}

#[test]
fn a_conversion_that_may_yet_fail_keeps_can_unknown() {
    assert_eq!(with_unknown("[can(tolist([[], var.id])), keys(tomap({ a = var.id }))]"), r#"[?, ["a"]]"#);
}

#[test]
fn nothing_unmarks_an_ephemeral() {
    let (value, _) = run("nonsensitive(upper(var.token))", &[("token", Value::from("a").marked(Marks::EPHEMERAL))]);
    assert_eq!(value.marks, Marks::EPHEMERAL);
}

#[test]
fn sibling_errors_are_all_reported_and_none_cascades() {
    assert_eq!(
        errors("[upper(1 / 0), { size = 1 }.sise + 1, [for x in [1, 2] : x.y], lenght([]), timestamp(), upper()]"),
        [
            "lenght([]): unknown function `lenght`",
            "timestamp(): timestamp() is not available: its result changes on every run",
            "upper(): upper() takes 1 argument, not 0",
            "1 / 0: division by zero",
            ".sise: there is no attribute `sise`",
            ".y: a number has no attribute `y`",
        ]
    );
    assert_eq!(errors("{ a = 1, b = 2, a = 3 }"), ["a: duplicate key"]);
    assert_eq!(errors(r#"{ a = 1, "a" = 2 }"#), [r#""a": duplicate key `a`"#]);
}

#[test]
fn references_skip_loop_variables() {
    let expr = parse(r#"[for vm in vm.web[var.key].disks[*].size : [vm.x, data.vm.base.vmid, "${each.value}"]]"#);
    let found: Vec<String> = expr.references().iter().map(|r| format!("{} {:?}", r.target, r.attributes)).collect();
    assert_eq!(found, [r#"vm.web ["disks", "size"]"#, "var.key []", r#"data.vm.base ["vmid"]"#, "each.value []"]);
    assert!(expr.mentions("size") && parse(r#"lookup(vm.a, "ipv4")"#).mentions("ipv4") && !expr.mentions("ipv4"));
}

#[test]
fn a_path_is_located_as_far_as_literals_go() {
    let text = format!("{{ {} a = [0, {{ b = var.x }}] }}", (0..20).map(|n| format!("k{n} = 0, ")).collect::<String>());
    let expr = parse(&text);
    let path = ["a", "1", "b", "c"].map(String::from);
    assert_eq!((&text[expr.locate(&path).range()], &text[expr.locate_key(&path).range()]), ("var.x", "b"));
}

#[test]
fn runaway_expressions_are_refused_even_within_try() {
    let doubled = |start: &str, step: &str| {
        (0..25).fold(start.to_owned(), |inner, _| format!("[for x in [{inner}] : {step}][0]"))
    };
    for (text, limit) in [
        ("range(1e15)".to_owned(), "100,000"),
        (r#"format("%999999999999s", 1)"#.to_owned(), "16 MiB"),
        (r#"indent(9999999, "\n\n\n")"#.to_owned(), "16 MiB"),
        ("setproduct(range(9999), range(9999))".to_owned(), "1,000,000"),
        ("[for a in range(99999) : [for b in range(99999) : 1]]".to_owned(), "steps"),
        (doubled(r#""ab""#, r#""${x}${x}""#), "16 MiB"),
        (doubled("1", "[x, x]"), "1,000,000"),
        (
            r#"[for t in ["$${templatestring(t, { t = t })}"] : templatestring(t, { t = t })]"#.to_owned(),
            "includes itself",
        ),
    ] {
        let errors = errors(&format!("try({text}, 0)"));
        assert!(errors.len() == 1 && errors[0].contains(limit), "{text}: {errors:?}");
    }
}

#[test]
fn depth_never_overflows_a_small_stack() {
    let check = || {
        let nested = |open: &str, close: &str, depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
        let deepest = format!("{}{}", nested("try(", ")", 60), " + 1".repeat(120));
        assert_eq!(value(&deepest), Value::from(121));
        assert_eq!(value(&nested("\"a${", "}\"", 30)).as_str().unwrap().len(), 31);
        let recursive = format!("$${{{}}}", nested("try(", ")", 55).replace('1', "templatestring(t, { t = t })"));
        for text in [
            nested("[", "]", 10_000),
            nested("-", "", 10_000),
            nested("true ? 1 : ", "", 10_000),
            nested("", " + 1", 100_000),
            nested("", "[*]", 10_000),
            format!("[for t in [\"{recursive}\"] : templatestring(t, {{ t = t }})]"),
            format!("jsondecode(\"{}\")", nested("[", "]", 10_000)),
            format!("yamldecode(\"{}\")", nested("[", "]", 10_000)),
        ] {
            assert_eq!(run(&text, &[]).1.len(), 1, "{}", &text[..40]);
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn files_are_read_once_from_the_manifests_folder() {
    let folder = tempfile::tempdir().unwrap();
    let mut sources = Sources::default();
    let files = Files::default();
    sources.add(SourceFile { path: folder.path().join("a.hcl"), text: "".into(), confidential: false });
    let context = Context { scope: &Variables(&[]), sources: &sources, files: &files };
    for content in ["first\n${x.y}", "second"] {
        std::fs::write(folder.path().join("t"), content).unwrap();
        assert_eq!(evaluate(&parse(r#"file("t")"#), &context, &mut vec![]), Value::from("first\n${x.y}"));
    }
    let mut errors = Vec::new();
    evaluate(&parse(r#"templatefile("t", { x = {} })"#), &context, &mut errors);
    assert!(errors[0].message.ends_with("/t:2:4: there is no attribute `y`"), "{errors:?}");
    assert_eq!(files.read_so_far().into_iter().map(|(path, _)| path).collect::<Vec<_>>(), [folder.path().join("t")]);
}

#[test]
fn conversion_fills_defaults_and_keeps_marks() {
    let ty = ty("map(object({ size = number, on = optional(bool, true), tags = optional(set(string)) }))");
    let converted = ty.convert(value(
        r#"{ a = { size = "04", extra = 1 }, b = { size = sensitive(1), on = "Off", tags = [2, 1, 2] } }"#,
    ));
    assert_eq!(
        converted.unwrap().to_string(),
        r#"{ a = { on = true, size = 4, tags = null }, b = { on = false, size = (sensitive), tags = ["1", "2"] } }"#
    );
    let mismatches = |text| -> Vec<String> {
        ty.convert(value(text)).unwrap_err().iter().map(|m| format!("{}: {}", m.path.join("."), m.message)).collect()
    };
    assert_eq!(
        mismatches(r#"{ a = { size = "x", tag = [] }, b = {} }"#),
        [
            "a.tag: unknown attribute; did you mean `tags`?",
            "a.size: expected a number, found a string",
            "b: the attribute `size` is required"
        ]
    );
    assert_eq!(mismatches("sensitive({ secret = 1 })"), [": expected a map, found a number"]);
}
