//! A provider's value as pxctl spells it: without sentinels, in pxctl's words, and with the provider's default.

use super::code::{self, choice, operand};
use super::table::{Applies, Rule, Sentinel};

/// `may_be_null` says that the code may well give null, which most operations would refuse.
pub fn converted(rule: &Rule, code: &str, may_be_null: bool) -> String {
    if code::is_literal(code) {
        return literal(rule, code);
    }
    // These are never blank, and never null.
    let has_value = code::is_composed(code) || code::first_argument(code, "coalesce").is_some() || is_id(code);
    let may_be_null = may_be_null && !has_value;
    let default = rule.default.filter(|_| may_be_null && rule.applies == Applies::WithBlock);
    let code = &default.map_or(code.to_owned(), |default| format!("coalesce({}, {default})", code::argument(code)));
    let may_be_null = may_be_null && default.is_none();
    let tight = operand(code);
    let is_switch = matches!(rule.words[..], [("true", _), ("false", _)]);
    let value = match &rule.words[..] {
        [(_, on), (_, off)] if is_switch => choice(code, on, off),
        _ if code.starts_with('"') && code::is_composed(code) => code.clone(),
        words if words.len() > 3 => {
            let entries: Vec<String> = words.iter().map(|(theirs, ours)| format!("{theirs} = {ours}")).collect();
            format!("try({{ {} }}[{code}], null)", entries.join(", "))
        }
        words => words
            .iter()
            .rfold(code.clone(), |otherwise, (theirs, ours)| choice(&format!("{tight} == {theirs}"), ours, &otherwise)),
    };
    let mut value = templated(rule, &value);
    let is_counted = matches!(rule.sentinel, Some(Sentinel::BelowOne | Sentinel::BelowZero));
    if may_be_null && !is_counted && (is_switch || rule.template.is_some()) {
        value = choice(&format!("{tight} == null"), "null", &value);
    }
    let or = |none: &str| if has_value { tight.clone() } else { format!("coalesce({code}, {none})") };
    match rule.sentinel {
        Some(Sentinel::Blank) if !has_value => choice(&format!("{tight} == \"\""), "null", &value),
        Some(Sentinel::BelowOne) if !is_arithmetic(code) && !is_id(code) => {
            choice(&format!("{} > 0", or("0")), &value, "null")
        }
        Some(Sentinel::BelowZero) => choice(&format!("{} >= 0", or("-1")), &value, "null"),
        _ => value,
    }
}

/// Whether it is an attribute of another Proxmox resource.
fn is_id(code: &str) -> bool {
    code.starts_with("proxmox_") && code::branches(code).is_none()
}

/// A sum such as `100 + count.index` is never meant as a sentinel.
fn is_arithmetic(code: &str) -> bool {
    code::is_composed(code) && !code.contains(" - ")
}

fn literal(rule: &Rule, code: &str) -> String {
    let code = rule.default.filter(|_| code == "null" && rule.applies == Applies::WithBlock).unwrap_or(code);
    let is_none = match (rule.sentinel, code::number(code)) {
        (Some(Sentinel::BelowOne), Some(number)) => number <= 0.0,
        (Some(Sentinel::BelowZero), Some(number)) => number < 0.0,
        (Some(_), _) => code == "\"\"",
        (None, _) => false,
    };
    let unquoted = |word: &'_ str| word.trim_matches('"').to_owned();
    match rule.words.iter().find(|(theirs, _)| unquoted(theirs) == unquoted(code)) {
        _ if is_none || code == "null" => "null".to_owned(),
        Some((_, ours)) => (*ours).to_owned(),
        None => templated(rule, code),
    }
}

fn templated(rule: &Rule, code: &str) -> String {
    let Some(template) = rule.template else { return code.to_owned() };
    if let Some((before, after)) = template.split_once("${$}") {
        return format!("{before}{}{after}", code::interpolated(code));
    }
    let (before, after) = template.split_once('$').unwrap_or((template, ""));
    let code = if after.starts_with(" :") { operand(code) } else { code::argument(code) };
    format!("{before}{code}{after}")
}
