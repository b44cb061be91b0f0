//! Physical ports. One is always there, so it is made by an update, and removed by unsetting what its block declared.

use super::INTERFACE;
use super::edit::Move;
use super::node::{self, Network};
use crate::model::Record;
use crate::resource::{AttributeDiff, Diff, Member, ResourceContext};
use crate::schema::{Attributes, FieldMode};

pub fn is_physical(attributes: &Attributes) -> bool {
    attributes.text("type") == Some("eth")
}

/// The changes that take back what the block of `record` declared. Proxmox decides `autostart` for a port that is in a
/// bond or an OVS bridge, so that stays.
pub fn resets(record: Option<&Record>, present: &Attributes) -> Vec<AttributeDiff> {
    let declared = record.into_iter().flat_map(|record| record.attributes.keys());
    let settings = declared.filter(|path| INTERFACE.mode(path) == FieldMode::Managed && *path != "autostart");
    settings.filter_map(|path| Some(AttributeDiff::new(path, Some(present.get(path)?.clone()), None))).collect()
}

/// What brings a port nearer to its goal.
pub fn next_move(resource: &ResourceContext, diff: &Diff) -> Move {
    let changes = match (Move::of(resource, diff), resource.live()) {
        (Move::Create(changes) | Move::Update(changes), _) => changes,
        (Move::Delete, Some(live)) => resets(resource.record, &live.attributes),
        _ => Vec::new(),
    };
    if changes.is_empty() { Move::None } else { Move::Update(changes) }
}

/// For each member that is a physical port and goes, the edit that this really is.
pub struct Removals(Vec<Option<Diff>>);

impl Removals {
    pub fn of(network: &Network, members: &[Member]) -> Self {
        let edit = |member: &Member| {
            let present = &network.interfaces.get(node::split(member.key).1)?.attributes;
            let is_reset = member.goes && is_physical(present);
            is_reset.then(|| Diff { attributes: resets(member.record, present), ..Diff::default() })
        };
        Self(members.iter().map(edit).collect())
    }

    /// The same members, with those edits in place of the removals.
    pub fn as_edits<'a>(&'a self, members: &[Member<'a>]) -> Vec<Member<'a>> {
        let edited = |(member, edit): (&Member<'a>, &'a Option<Diff>)| match edit {
            Some(diff) => Member { diff, goes: false, returns: false, ..*member },
            None => Member { ..*member },
        };
        members.iter().zip(&self.0).map(edited).collect()
    }
}
