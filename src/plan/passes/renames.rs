//! A block that was renamed plans as a destroy beside a create. Where the two are alike, a note says how to keep the
//! object.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::{Address, InstanceKey, Remedy, Stored};
use crate::plan::{Action, Change};
use crate::schema::FieldMode;

/// A declared value, as its path and its JSON.
type Trait = (String, String);
/// Two objects are alike if they share at least half of theirs.
type Traits = BTreeSet<Trait>;

/// The members of one group that are created, or those that are destroyed.
struct Side {
    /// Indices into the plan's changes.
    members: Vec<usize>,
    /// Those of its first member.
    traits: Traits,
}

/// Secrets and unknown values count by their paths alone.
fn traits(change: &Change) -> Traits {
    let mut traits = Traits::new();
    if let Some(desired) = &change.desired {
        for (path, value) in desired.attributes.iter() {
            if change.kind.schema().mode(path) != FieldMode::Setting && !desired.lifecycle.ignores(path) {
                let is_hidden = value.deep_marks().is_secret() || value.awaits().is_some();
                traits.insert((
                    path.clone(),
                    if is_hidden { String::new() } else { value.to_redacted_json().to_string() },
                ));
            }
        }
    } else if let Some(outgoing) = &change.outgoing {
        for (path, kept) in &outgoing.record.attributes {
            let text = if let Some(Stored::Value(json)) = &kept.value { json.to_string() } else { String::new() };
            traits.insert((path.clone(), text));
        }
    }
    traits
}

fn sides(changes: &[Change], is_wanted: impl Fn(&Change) -> bool) -> Vec<Side> {
    let mut groups: BTreeMap<Address, Vec<usize>> = BTreeMap::new();
    for (index, change) in changes.iter().enumerate().filter(|(_, change)| change.selected && is_wanted(change)) {
        groups.entry(change.address.with_key(InstanceKey::None)).or_default().push(index);
    }
    let side = |mut members: Vec<usize>| {
        members.sort_by_key(|index| &changes[*index].address);
        Side { traits: traits(&changes[members[0]]), members }
    };
    groups.into_values().map(side).collect()
}

/// The pairs of a created and a destroyed side that are alike, by their indices, the most alike first.
fn candidates(changes: &[Change], created: &[Side], destroyed: &[Side]) -> Vec<(usize, usize)> {
    /// So many sides that have one trait are told apart by their other traits, and the search stays linear.
    const MOST_COMPARED: usize = 50;
    let kind = |side: &Side| changes[side.members[0]].kind.name();
    let mut having: HashMap<(&str, Option<&Trait>), Vec<usize>> = HashMap::new();
    for (index, side) in destroyed.iter().enumerate() {
        for it in side.traits.iter().map(Some).chain([None]) {
            having.entry((kind(side), it)).or_default().push(index);
        }
    }
    let mut scored = Vec::new();
    for (new, side) in created.iter().enumerate() {
        let lists = side.traits.iter().map(Some).chain([None]).filter_map(|it| having.get(&(kind(side), it)));
        let others: BTreeSet<usize> = lists.flat_map(|list| list.iter().take(MOST_COMPARED).copied()).collect();
        for old in others {
            let shared = side.traits.intersection(&destroyed[old].traits).count();
            let most = side.traits.len().max(destroyed[old].traits.len());
            let percent = (100 * shared).checked_div(most).unwrap_or(100);
            if percent >= 50 {
                scored.push((100 - percent, new, old));
            }
        }
    }
    scored.sort_unstable();
    scored.into_iter().map(|(_, new, old)| (new, old)).collect()
}

/// `from` as the block of `to` has to write it.
fn relative(from: &Address, to: &Address) -> Address {
    let shared = from.module.iter().zip(&to.module).take_while(|(left, right)| left == right).count();
    Address { module: from.module[shared..].to_vec(), ..from.clone() }
}

fn add_note(changes: &mut [Change], created: &Side, destroyed: &Side) {
    let address = |index: usize| &changes[index].address;
    let by_key: HashMap<&InstanceKey, usize> = destroyed.members.iter().map(|it| (&address(*it).key, *it)).collect();
    let same_key = created.members.iter().find_map(|new| Some((*new, *by_key.get(&address(*new).key)?)));
    let (new, old) = same_key.unwrap_or((created.members[0], destroyed.members[0]));
    let from = relative(address(old), address(new));
    let remedy = match &address(new).key {
        _ if same_key.is_some() => Remedy::ConfirmMove(from.with_key(InstanceKey::None)),
        InstanceKey::None => Remedy::ConfirmMove(from),
        to => Remedy::ConfirmMemberMove { to: to.clone(), from },
    };
    let mut text = format!("it is much like {}, which this plan destroys", address(old));
    if let Some(key) = changes[old].key.as_ref().filter(|_| changes[new].key.is_some()) {
        text += &format!(", and could stay only as {key}");
    }
    changes[new].diff.note_with(text, remedy);
}

/// Suggests `moved_from` for what is new and much like something whose destruction loses data.
pub fn suggest(changes: &mut [Change]) {
    let destroyed = sides(changes, |change| change.action == Action::Destroy && !change.diff.losses.is_empty());
    if destroyed.is_empty() {
        return;
    }
    // An address that is destroyed under one key and made under another has not been renamed.
    let leaving: BTreeSet<&Address> =
        destroyed.iter().flat_map(|side| &side.members).map(|index| &changes[*index].address).collect();
    let created = sides(changes, |change| {
        change.action == Action::Create && change.record.is_none() && !leaving.contains(&change.address)
    });
    let (mut heirs, mut renamed) = (BTreeSet::new(), BTreeSet::new());
    for (new, old) in candidates(changes, &created, &destroyed) {
        if !heirs.contains(&new) && renamed.insert(old) {
            heirs.insert(new);
            add_note(changes, &created[new], &destroyed[old]);
        }
    }
}
