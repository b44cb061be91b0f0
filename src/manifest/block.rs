//! What every block takes: `count`, `for_each`, `depends_on` and the addresses in its `lifecycle`.

use super::document::{Field, entries, fields, one_or_many};
use super::{Block, Companion, Move, Repeat};
use crate::expr::syntax::{Origin, parse_expression};
use crate::expr::{Entry, Expr, Reference, Target};
use crate::model::{Diagnostic, Diagnostics, InstanceKey};

/// `source` is the text of the file that `declared` stands in.
pub fn block(kind: &str, declared: Field, source: &str, diagnostics: &mut Diagnostics) -> Block {
    let mut count = None;
    let mut for_each = None;
    let mut depends_on = None;
    let mut moved_from = None;
    let mut replace_with = None;
    let mut body = Vec::new();
    for entry in entries(declared.value, &format!("{kind}.{}", declared.name), diagnostics) {
        match (entry.key.as_str(), entry.value.as_object()) {
            (Some("count"), _) => count = Some(&entry.value),
            (Some("for_each"), _) => for_each = Some(&entry.value),
            (Some("depends_on"), _) => depends_on = Some(&entry.value),
            (Some("lifecycle"), Some(settings)) => {
                let mut rest = Vec::new();
                for setting in settings {
                    match setting.key.as_str() {
                        Some("moved_from") => moved_from = Some(&setting.value),
                        Some("replace_with") => replace_with = Some(&setting.value),
                        _ => rest.push(setting.clone()),
                    }
                }
                body.push(Entry { key: entry.key.clone(), value: Expr::object(rest, entry.value.span) });
            }
            _ => body.push(entry.clone()),
        }
    }
    let repeat = repeat(count, for_each, diagnostics);
    let replace_with = replace_with.map_or_else(Vec::new, |list| Companion::all_of(list, &repeat, diagnostics));
    let mut depends_on = dependencies(depends_on, source, diagnostics);
    depends_on.extend(replace_with.iter().filter_map(Companion::reference));
    Block {
        kind: kind.to_owned(),
        label: declared.name.to_owned(),
        span: declared.span,
        depends_on,
        replace_with,
        moved_from: moved_from.map_or_else(Vec::new, |moved| moves(moved, &repeat, diagnostics)),
        repeat,
        body: Expr::object(body, declared.value.span),
    }
}

pub fn repeat(count: Option<&Expr>, for_each: Option<&Expr>, diagnostics: &mut Diagnostics) -> Repeat {
    match [count, for_each].map(|expr| expr.filter(|expr| !expr.is_null())) {
        [None, None] => Repeat::Once,
        [Some(count), None] => Repeat::Count(count.clone()),
        [count, Some(for_each)] => {
            if let Some(count) = count {
                let error = Diagnostic::error("count and for_each cannot be used together").at(count.span);
                diagnostics.push(error.see(for_each.span, "for_each is given here").hint("remove one of them"));
            }
            Repeat::ForEach(for_each.clone())
        }
    }
}

pub fn dependencies(depends_on: Option<&Expr>, source: &str, diagnostics: &mut Diagnostics) -> Vec<Reference> {
    let is_block =
        |reference: &Reference| !matches!(reference.target, Target::EachKey | Target::EachValue | Target::CountIndex);
    let dependency = |item: &Expr| {
        let parsed =
            item.as_str().map(|text| parse_expression(text, Origin::of_string(text, item.span, source), &mut vec![]));
        let reference = parsed.as_ref().unwrap_or(item).as_reference().filter(is_block);
        if reference.is_none() && !item.is_invalid() {
            diagnostics
                .push(Diagnostic::error("depends_on takes addresses, such as vm.web or module.k8s").at(item.span));
        }
        reference
    };
    depends_on.into_iter().flat_map(one_or_many).filter_map(dependency).collect()
}

fn moves(moved_from: &Expr, repeat: &Repeat, diagnostics: &mut Diagnostics) -> Vec<Move> {
    if moved_from.as_object().is_none() {
        return one_or_many(moved_from).iter().filter_map(|from| one_move(from, None, diagnostics)).collect();
    }
    let keyed = fields(moved_from, "moved_from", diagnostics).into_iter().filter_map(|field| {
        let key = match repeat {
            Repeat::ForEach(_) => Ok(InstanceKey::Name(field.name.to_owned())),
            Repeat::Count(_) => field.name.parse().map(InstanceKey::Index).or(Err("with count, the keys are 0, 1, 2…")),
            Repeat::Once => Err("without count or for_each, moved_from takes one address"),
        };
        let key = key.map_err(|message| diagnostics.push(Diagnostic::error(message).at(field.span))).ok()?;
        one_move(field.value, Some(key), diagnostics)
    });
    keyed.collect()
}

fn one_move(from: &Expr, to: Option<InstanceKey>, diagnostics: &mut Diagnostics) -> Option<Move> {
    let message = match from.as_str().map(str::parse) {
        Some(Ok(address)) => return Some(Move { from: address, to }),
        Some(Err(message)) => message,
        None if from.is_invalid() => return None,
        None => "moved_from takes an address such as vm.web, written without ${}".to_owned(),
    };
    diagnostics.push(Diagnostic::error(message).at(from.span));
    None
}
