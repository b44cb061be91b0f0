//! Reasons and remedies in words.

use super::style::shell_word;
use crate::model::{Address, InstanceKey, Key, Operation, Remedy};
use crate::plan::{Change, Consent, Id, Reason, Stranger, VolumeHolder};
use crate::resource::Note;

/// How many objects a reason lists before it only counts the rest.
const MOST_CLAIMANTS: usize = 4;
const MOST_DEPENDENTS: usize = 5;

/// How the user of one front end gives a consent or runs a command.
pub trait Phrases {
    /// Gives a consent for the object that `id` names: "pass --restart 104".
    fn give(&self, consent: Consent, id: &Id) -> String;

    /// Drops an instance from the state: "run `pxctl state rm vm.web`".
    fn forget(&self, address: &Address) -> String;
}

/// The phrases of the command line.
pub struct CommandLine;

impl Phrases for CommandLine {
    fn give(&self, consent: Consent, id: &Id) -> String {
        format!("pass {} {}", consent.flag(), shell_word(id))
    }

    fn forget(&self, address: &Address) -> String {
        format!("run `pxctl state rm {}`", shell_word(address))
    }
}

pub fn remedy_text(remedy: &Remedy, phrases: &dyn Phrases) -> String {
    let replace = |address: &Address| phrases.give(Consent::Replace, &Id::of(address, None));
    let by_number = |consent, key: &Key| {
        phrases.give(consent, &key.number().map_or_else(|| Id::Word(key.id().to_owned()), Id::Number))
    };
    let beside_it = |recorded: &Option<Address>| {
        let forget = recorded.as_ref().map(|address| format!(" and {}", phrases.forget(address)));
        format!("to make a new one beside it, rename that one{}", forget.unwrap_or_default())
    };
    match remedy {
        Remedy::RevertOrReplace(address) => {
            format!("put the old value back, or {} to destroy it and make it anew", replace(address))
        }
        Remedy::IgnoreOrReplace { path, address } => format!(
            "change it by hand and add `{path}` to lifecycle.ignore_changes, or {} to make it anew",
            replace(address)
        ),
        Remedy::ReplaceToRebuild(address) => {
            format!("to rebuild it, {} or name that in lifecycle.replace_on", replace(address))
        }
        Remedy::ReplaceForSecret(address) => format!("for a new one, {}", replace(address)),
        Remedy::Restart(key) => by_number(Consent::Restart, key),
        Remedy::TakeOver(key) => format!("stop managing it there, or {}", by_number(Consent::TakeOver, key)),
        Remedy::Unprotect(address) => format!("to lift that, apply {address} with `lifecycle.protect: false`"),
        Remedy::ConfirmMove(from) => format!("if it is the same one, set `lifecycle.moved_from: {from}`"),
        Remedy::ConfirmMemberMove { to, from } => {
            let key =
                if let InstanceKey::Name(name) = to { name.clone() } else { to.to_string().replace(['[', ']'], "") };
            let [key, from] = [key, from.to_string()].map(serde_json::Value::from);
            format!(
                "if it is the same one, set `lifecycle.moved_from: {{ {key}: {from} }}`, with an entry for each member"
            )
        }
        Remedy::HandOver(from) => format!("to hand it over, set `lifecycle.moved_from: {from}`"),
        Remedy::ConfirmRenameOrForget(address) => format!(
            "if that is its new name, set `lifecycle.moved_from: {address}`; if not, {}",
            phrases.forget(address)
        ),
        Remedy::KeepFormer { key, address } => {
            format!("to keep {key}, put its ID back, or give it a block with `lifecycle.moved_from: {address}`")
        }
        Remedy::ForgetIfOther(address) => format!("if it is another guest, {}", phrases.forget(address)),
        Remedy::RenameRestored(recorded) => beside_it(recorded),
        Remedy::TakeRestored { key, recorded } => {
            format!("to take that one back, set `vmid: {}`, and {}", key.id(), beside_it(recorded))
        }
        Remedy::RevertKeyOrForget(address) => {
            format!("put its ID back to take it back first, or {}", phrases.forget(address))
        }
        Remedy::DeclareKey => "set a `vmid` to go ahead".to_owned(),
        Remedy::RebuildState(lineage) => {
            format!("if that state was lost, `pxctl state rebuild {lineage}` restores it")
        }
        Remedy::DeclareShared => {
            "two guests that write to one disk corrupt it; if they share it safely, set `multi_attach: true`".to_owned()
        }
        Remedy::Rewrite { advice, line } => format!("{advice}: `{line}`"),
        Remedy::Drain(node) => format!("to move it, run `pxctl drain {}`", shell_word(node)),
        Remedy::UndoDrain(node) => format!("`pxctl drain {} --undo` ends that", shell_word(node)),
        Remedy::DetachFirst => "detach both first".to_owned(),
    }
}

fn is_now(Stranger { key, title, owner }: &Stranger) -> String {
    format!("{key} is now {title}, {owner}")
}

/// The `first` of `count` items, and how many more there are.
fn some_of(first: Vec<String>, count: usize, separator: &str, before_rest: &str) -> String {
    match count - first.len() {
        0 => first.join(separator),
        more => format!("{}{before_rest} {more} more", first.join(separator)),
    }
}

fn cause(reason: &Reason) -> String {
    match reason {
        Reason::DeletedOutside(key) => format!("{key} was deleted outside pxctl"),
        Reason::ReplaceOn(path) => format!("{path} changed, which lifecycle.replace_on names"),
        Reason::Healing => "it is put back to what was last applied".to_owned(),
        Reason::Outdated => "it can only be made anew".to_owned(),
        Reason::ReplaceRequested => "--replace names it".to_owned(),
        Reason::SourceRebuilt(path) => format!("the source in {path} is rebuilt, which lifecycle.replace_on names"),
        Reason::ReplaceWith(address) => format!("{address} is replaced, which lifecycle.replace_with names"),
        Reason::CreatesFirst(key) => format!("its successor comes first, and {key} is destroyed once that is ready"),
        Reason::Placed(text) => text.clone(),
        Reason::Drained(node) => format!("the stack keeps off the drained node {node}"),
        Reason::CannotLeave { node, why } => format!("it cannot leave {node}: {why}"),
        Reason::Superseded { title, successor } => format!("{title} has been replaced by {successor}"),
        Reason::Abandoned { title, predecessor } => {
            format!("{title} was to replace {predecessor}, was never finished, and no longer fits the manifest")
        }
        Reason::KeyChanged { address, key, title } => {
            format!("{address} is {key}, {title}, and the manifest now names another")
        }
        Reason::Removed { title } => title.clone(),
        Reason::LastObject => "nothing would be left of the stack".to_owned(),
        Reason::Retained { title } => format!("{title} is retained: it stays as it is, and is no longer managed"),
        Reason::LeftAsItIs { title } => format!("{title} stays as it is, and is no longer managed"),
        Reason::AlreadyGone(key) => format!("{key} is already gone"),
        Reason::Displaced(text) => format!("{text} now, which is left alone"),
        Reason::PrecededBy(Operation::Backup { storage, .. }) => format!("first it is backed up to {storage}"),
        Reason::PrecededBy(_) => "first a snapshot is taken of it".to_owned(),
        Reason::NoLongerOurs(stranger) => format!("{}; it is left alone", is_now(stranger)),
        Reason::Taken(Stranger { key, title, owner }) if key.number().is_some() => {
            format!("{key} is taken by {title}, {owner}")
        }
        Reason::Taken(Stranger { title, owner, .. }) => format!("there already is {title}, {owner}"),
        Reason::MarkerLost(address) => {
            format!("it seems to be {address} without its marker, so making that again would start a duplicate")
        }
        Reason::Restored(address) => {
            format!(
                "it seems to be {address}, perhaps back from a backup, so making that again would start a duplicate"
            )
        }
        Reason::RestoredElsewhere { address, key, .. } => format!(
            "{address} seems to exist as {key}, perhaps back from a backup, and making it again would start a duplicate"
        ),
        Reason::OtherAddress { key, title, from } => {
            format!("{key} is {title}, which was {from} and differs from this block")
        }
        Reason::FormerUnmarked { stranger, address } => {
            format!(
                "{}; it seems to be {address} without its marker, and a new one would be a duplicate",
                is_now(stranger)
            )
        }
        Reason::BothExist { address, key } => {
            format!("{address} is {key}, and the manifest now names another that exists too")
        }
        Reason::RenamedUnmarked { key, address, heir } => {
            format!("{key} is {address} without its marker, and {heir} could be a duplicate of it")
        }
        Reason::ClaimedTwice { key, claimants } => {
            let names = claimants.iter().take(MOST_CLAIMANTS).map(ToString::to_string).collect();
            format!("{key} is claimed more than once: by {}", some_of(names, claimants.len(), " and ", " and"))
        }
        Reason::ProtectedFromDestroy { title, .. } => format!("{title} is protected, so it cannot be destroyed"),
        Reason::ProtectedFromReplace { title, .. } => format!("{title} is protected, so it cannot be replaced"),
        Reason::StillNamed(address) => format!("it cannot be deleted: it is in use by {address}, which names it"),
        Reason::InUse(dependents) => {
            let mut uses: Vec<String> =
                dependents.iter().map(|it| format!("{} is in use by {it}", it.uses.id())).collect();
            uses.dedup();
            let count = uses.len();
            uses.truncate(MOST_DEPENDENTS);
            format!("it cannot be deleted: {}", some_of(uses, count, "; ", ", and"))
        }
        Reason::VolumeTaken { path, by } => {
            let which = match by {
                VolumeHolder::Deleter(address) => format!("this plan deletes with {address}"),
                VolumeHolder::Rival(address) => format!("{address} attaches too"),
                VolumeHolder::Swapper(key) => format!("is attached to {key}, which takes one in return"),
                VolumeHolder::Keeper(key) => format!("is attached to {key}"),
            };
            format!("`{path}` would attach a volume that {which}")
        }
        Reason::Blocked(text) | Reason::Refused(text) | Reason::Unavailable(text) => text.clone(),
        Reason::MightExist(key) => format!("{key} is on an offline node, and might be this guest already"),
        Reason::NoQuorum => {
            "the cluster has no quorum, and takes no change until most of its nodes are back".to_owned()
        }
        Reason::AwaitsValue(awaits) => format!("it awaits {awaits}"),
        Reason::GroupAwaitsValue { group, awaits } => {
            format!("its object is still one of {group}, which awaits {awaits}")
        }
        Reason::AfterDeferred(name) => format!("it comes after {name}, which is deferred"),
    }
}

/// A reason, followed by its remedy if it has one.
pub fn reason_lines(reason: &Reason, phrases: &dyn Phrases) -> Vec<String> {
    [cause(reason)].into_iter().chain(reason.remedy().map(|remedy| remedy_text(&remedy, phrases))).collect()
}

/// All the reasons of a change, and the ways forward.
pub fn explanation(change: &Change, phrases: &dyn Phrases) -> Vec<String> {
    let reasons = change.reasons.iter().flat_map(|reason| reason_lines(reason, phrases));
    reasons.chain(change.remedy.iter().map(|remedy| remedy_text(remedy, phrases))).collect()
}

pub fn note_text(note: &Note, phrases: &dyn Phrases) -> String {
    match &note.remedy {
        Some(remedy) => format!("{}; {}", note.text, remedy_text(remedy, phrases)),
        None => note.text.clone(),
    }
}
