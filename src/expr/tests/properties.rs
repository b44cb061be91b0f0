//! The two rules of evaluation, on random expressions over every operator and function.

use rand::prelude::*;

use super::{run, value};
use crate::expr::functions;
use crate::expr::types::unmarked;
use crate::model::{Data, Marks, Value};

const CASES: usize = 12_000;
const SECRET: &str = "hunter2";

const INPUTS: &[&str] = &[
    "0",
    "1",
    "2",
    "-1",
    "1.5",
    "true",
    "false",
    "null",
    r#""""#,
    r#""a""#,
    r#""b""#,
    r#""1""#,
    r#""%s""#,
    r#""hunter2""#,
    r#""10.0.0.0/8""#,
    "[]",
    "[1, 2]",
    r#"["a", "hunter2"]"#,
    r#"[["a"], []]"#,
    r#"toset(["a", "b"])"#,
    "{}",
    "{ a = 1, b = 2 }",
    r#"{ a = ["b"], hunter2 = [] }"#,
    "[{ a = true }]",
];

/// Each `_` is replaced by a smaller expression.
const FORMS: &[&str] = &[
    "[_, _]",
    "{ a = _, b = _ }",
    "{ (_) = _ }",
    "(_ + _)",
    "(_ / _)",
    "(_ < _)",
    "(_ == _)",
    "(_ != null)",
    "(_ && _)",
    "(_ || _)",
    "(!_)",
    "(_ ? _ : _)",
    "(_ == _ ? _ : _)",
    "(_)[_]",
    "[_, _][0]",
    "(_).a",
    "(_)[*]",
    "(_)[*].a",
    r#""a${_}""#,
    r#""%{ if _ }${_}%{ endif }""#,
    r#""%{ for x in _ }${x}${_}%{ endfor }""#,
    "[for x in _ : _]",
    "[for k, x in _ : k if x != _]",
    "{ for k, x in _ : k => _ }",
    "{ for x in [_, _] : x => _... }",
    "try(_, _)",
    "can(_)",
    "merge(_...)",
    "coalesce(_, _...)",
    "tolist([_, _])",
    "lookup({ a = _ }, _, _)",
    "flatten([_, _])",
    r#"templatestring("$${a}", { a = _, b = _ })"#,
    "zipmap([_], [_])",
];

fn expression(random: &mut StdRng, names: &[&str], depth: usize) -> String {
    let form = match random.random_range(0..10) {
        choice if depth == 0 || choice == 0 => return format!("var.{}", ["a", "a", "b", "c"].choose(random).unwrap()),
        1..4 => {
            let name = names.choose(random).unwrap();
            let counts: Vec<usize> =
                (1..4).filter(|n| functions::find(name).unwrap().check_arity(*n).is_ok()).collect();
            format!("{name}({})", vec!["_"; *counts.choose(random).unwrap()].join(", "))
        }
        _ => (*FORMS.choose(random).unwrap()).to_owned(),
    };
    form.chars().map(|c| if c == '_' { expression(random, names, depth - 1) } else { c.to_string() }).collect()
}

/// Whether `partial` could turn out to be `full`.
fn could_become(partial: &Value, full: &Value) -> bool {
    match (&partial.data, &full.data) {
        (Data::Unknown(_), _) => true,
        (Data::List(left), Data::List(right)) => {
            left.len() == right.len() && left.iter().zip(right.iter()).all(|(left, right)| could_become(left, right))
        }
        (Data::Map(left), Data::Map(right)) => {
            left.keys().eq(right.keys())
                && left.values().zip(right.values()).all(|(left, right)| could_become(left, right))
        }
        _ => unmarked(partial) == unmarked(full),
    }
}

/// Whether the two differ only in parts that one of them marks as ephemeral.
fn differ_only_in_secret(left: &Value, right: &Value) -> bool {
    match (&left.data, &right.data) {
        _ if left.marks.ephemeral || right.marks.ephemeral => true,
        (Data::List(left), Data::List(right)) => {
            left.len() == right.len() && left.iter().zip(right.iter()).all(|(l, r)| differ_only_in_secret(l, r))
        }
        (Data::Map(left), Data::Map(right)) => {
            left.keys().eq(right.keys()) && left.values().zip(right.values()).all(|(l, r)| differ_only_in_secret(l, r))
        }
        (left, right) => left == right,
    }
}

/// Calls `check` with random expressions and four random inputs.
fn for_random_cases(mut check: impl FnMut(&str, [&Value; 4]) -> bool) {
    // These exist to look at marks, or to remove them.
    let is_ordinary = |name: &&str| !matches!(*name, "issensitive" | "ephemeralasnull");
    let names: Vec<&str> = functions::all().map(|function| function.name).filter(is_ordinary).collect();
    let inputs: Vec<Value> = INPUTS.iter().map(|text| value(text)).collect();
    let mut random = StdRng::seed_from_u64(1);
    let meaningful = (0..CASES).filter(|case| {
        let text = expression(&mut random, &names, 1 + case % 3);
        check(&text, std::array::from_fn(|_| inputs.choose(&mut random).unwrap()))
    });
    assert!(meaningful.count() > CASES / 10, "too many of the random expressions fail");
}

#[test]
fn an_unknown_input_never_changes_what_stays_known() {
    for_random_cases(|text, [a, b, c, _]| {
        let with = |a: Value| run(text, &[("a", a), ("b", b.clone()), ("c", c.clone())]);
        let (full, errors) = with(a.clone());
        if !errors.is_empty() {
            return false;
        }
        let (partial, errors) = with(Value::unknown("vm.web.vmid"));
        let case = format!("{text} with a = {a}, b = {b}, c = {c}");
        assert_eq!(errors, [], "{case}");
        assert!(could_become(&partial, &full), "{case}: {partial} but {full}");
        assert!(partial.awaits().is_none_or(|name| &**name == "vm.web.vmid"), "{case}");
        true
    });
}

#[test]
fn what_depends_on_a_marked_input_is_marked() {
    for_random_cases(|text, [a, other, b, c]| {
        let with = |a: &Value, b: &Value| {
            run(text, &[("a", a.clone().marked(Marks::EPHEMERAL)), ("b", b.clone()), ("c", c.clone())])
        };
        let ((first, errors), (second, more_errors)) = (with(a, b), with(other, b));
        let case = format!("{text} with a = {a} or {other}, b = {b}, c = {c}");
        if !format!("{b}{c}").contains(SECRET) {
            assert!(!format!("{errors:?}{first}").contains(SECRET), "{case}: {errors:?}");
        }
        if !errors.is_empty() || !more_errors.is_empty() {
            return false;
        }
        assert!(differ_only_in_secret(&first, &second), "{case}: {first} or {second}");
        // That `try` or `can` met no error is not itself a secret, so `first` may differ yet have no mark.
        let needs_mark = first.deep_marks().ephemeral && unmarked(&first) != unmarked(&second);
        let unknown = Value::unknown("ephemeral.env.x.value");
        let (early, _) = with(&unknown, b);
        assert!(!needs_mark || early.deep_marks().ephemeral, "{case}: an unknown loses the mark");
        let (early, _) = with(a, &unknown);
        assert!(!needs_mark || early.deep_marks().ephemeral, "{case}: another unknown loses the mark");
        true
    });
}
