//! `lifecycle.replace_with`. A record holds the token of each object that its own is replaced along with, so that a
//! replacement which is owed outlasts a killed run, a failure and `--target`.

use super::{Action, Change, Context, Reason, Waiting};
use crate::eval::Stack;
use crate::model::{Address, Diagnostic, Diagnostics, InstanceKey, Record, Selector};

/// Stands for the token of an object that is gone, since one that is made again in its place keeps its record's.
const GONE: &str = "gone";

/// Whether the object of `companion` is gone, as it is too when a run ends halfway through its replacement.
fn is_gone(context: &Context, companion: &Change) -> bool {
    let record = companion.key.as_ref().and_then(|key| context.records.at(key));
    companion.action == Action::Create && record.is_some_and(|record| record.confirmed)
}

/// Whether `companion` ends up with another object than the one that had `token`. One that was only adopted anew
/// has another token too, and is the same object.
fn is_renewed(context: &Context, companion: &Change, token: Option<&String>) -> bool {
    let record = companion.key.as_ref().and_then(|key| context.records.at(key));
    match (companion.action, record) {
        (Action::Replace, _) => true,
        (Action::Create, None) => token.is_some(),
        (_, Some(record)) => {
            (record.is_created() || record.memory.is_replacement) && token.is_some_and(|token| *token != record.token)
        }
        (_, None) => false,
    }
}

/// Finds the companions of `change` among the `earlier` changes, and has it replaced if one of them is.
/// `record` is its own.
pub fn follow(context: &Context, stack: &Stack, earlier: &[Change], record: Option<&Record>, change: &mut Change) {
    let block = change.block.and_then(|node| stack.item(node).block());
    let Some(block) = block.filter(|block| !block.replace_with.is_empty() && !change.only_moves()) else { return };
    let selectors: Vec<Selector> = block.replace_with.iter().map(|it| it.selector_for(&change.address)).collect();
    let is_named = |address: &Address| selectors.iter().any(|selector| selector.matches(address));
    let mut baseline = record.cloned();
    for companion in earlier.iter().filter(|it| is_named(&it.address)) {
        let addresses = || [&companion.address].into_iter().chain(&companion.from);
        let present = addresses().find_map(|address| context.records.of(address, companion.key.as_ref()));
        let present = present.map(|record| &record.token);
        let remembered = addresses().find_map(|address| record?.companions.get(address));
        let is_gone = is_gone(context, companion);
        let known = if is_gone { Some(GONE.to_owned()) } else { remembered.or(present).cloned() };
        if change.induced.is_none() && (is_gone || is_renewed(context, companion, known.as_ref())) {
            change.induced = Some(Box::new(Reason::ReplaceWith(companion.address.clone())));
        }
        if let Some((baseline, token)) = baseline.as_mut().zip(known) {
            baseline.companions.insert(companion.address.clone(), token);
        }
        change.companions.insert(companion.address.clone(), present.cloned());
    }
    change.baseline = baseline.filter(|baseline| Some(baseline) != record).map(Box::new);
}

/// An error for each entry that names a member or a module's block which does not exist.
pub fn unmatched(stack: &Stack, changes: &[Change], waiting: &[Waiting]) -> Diagnostics {
    let mut diagnostics = Vec::new();
    for change in changes {
        let block = change.block.and_then(|node| stack.item(node).block());
        for companion in block.into_iter().flat_map(|block| &block.replace_with) {
            let selector = companion.selector_for(&change.address);
            let Some(address) = selector.to_address() else { continue };
            let may_exist = match address.key {
                _ if change.companions.keys().any(|known| selector.matches(known)) => continue,
                InstanceKey::None => true,
                _ => !waiting.is_empty() || change.only_moves(),
            };
            if !may_exist || !stack.declares(&address) {
                let message = format!("{} is to be replaced with {address}, which is not declared", change.address);
                diagnostics.push(Diagnostic::error(message).at(companion.span));
            }
        }
    }
    diagnostics
}
