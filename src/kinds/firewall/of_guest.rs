//! A guest's firewall in a `firewall` block, for when another module than the guest's declares it.

use super::host::KIND;
use super::ruleset::Ruleset;
use crate::kinds::guest::lookup::{self, Lookup};
use crate::model::{Key, KindName, Value};
use crate::pve::Result;
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::{Claim, ContextOf, Goal, KindObservation, Live, Observation, Query, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Field, Problem};

const PRIVILEGE: &str = "VM.Config.Network";

pub fn key(vmid: u32) -> Key {
    Key::new(KindName::new(KIND), format!("guest/{vmid}"))
}

pub fn vmid(key: &Key) -> Option<u32> {
    key.id().strip_prefix("guest/")?.parse().ok()
}

/// Either the guest's block or a `firewall` block declares it.
pub fn claim(vmid: u32, path: &str) -> Claim {
    Claim::new("the firewall of VMID", vmid, path)
}

pub fn not_ours(vmid: u32) -> String {
    format!("this stack has no guest with VMID {vmid}, and sets only the firewalls of its own")
}

/// Observes no ruleset if the guest is gone or is not this stack's, so that nothing can be written to it.
pub async fn observe(
    reader: &Reader,
    query: &Query<'_>,
    vmid: u32,
    fields: &[Field],
) -> Result<KindObservation<Option<Ruleset>>> {
    let is_recorded = query.record.is_some_and(|record| record.confirmed);
    let guest = match lookup::find(reader, vmid).await? {
        Lookup::Found(guest) => guest,
        Lookup::Offline(node) => return Ok(Observation::offline(&node).into()),
        Lookup::Unlisted if is_recorded && !Permissions::read(reader).await?.allows_somewhere("VM.Audit", |_| true) => {
            return Ok(Observation::Blocked(format!("{} cannot see VMID {vmid}", reader.user())).into());
        }
        Lookup::Unlisted => return Ok(Observation::absent().into()),
    };
    // An import reads the firewall before it has marked the guest.
    let is_foreign = !guest.is_own && !matches!(query.goal, Goal::Mark);
    // A plan may take the guest over, and then has to show what its firewall holds.
    if is_foreign && (reader.is_applying() || is_recorded || query.goal.desired().is_none()) {
        return Ok(Observation::absent().into());
    }
    let ruleset = match Ruleset::read_of_guest(reader, format!("{}/firewall", guest.path), "", query).await {
        Err(error) if error.is_node_down() => return Ok(Observation::offline(&guest.node).into()),
        ruleset => ruleset?,
    };
    let is_absent = ruleset.is_untouched() && !is_recorded;
    let mut live = Live { title: format!("the firewall of VMID {vmid}"), ..Live::default() };
    ruleset.flatten(("", fields), query, &mut live.attributes);
    live.attributes.set("guest", Value::from(i64::from(vmid)));
    let writable = Some(ruleset).filter(|_| !is_foreign);
    Ok(if is_absent { KindObservation::absent(writable) } else { KindObservation::present(live, writable) })
}

/// Returns where the guest's own aliases and IP sets are, if it exists.
pub fn check(preflight: &mut Preflight, resource: &ContextOf<super::host::Firewalls>, vmid: u32) -> Option<String> {
    if resource.observed.is_some() {
        preflight.privilege("guest", &[&format!("/vms/{vmid}")], &[PRIVILEGE]);
    } else if resource.goal.desired().is_some() {
        let problem = Problem::new("guest", not_ours(vmid)).unless(Key::guest(vmid));
        preflight.problems.push(Problem { outranks_collision: true, ..problem });
    }
    lookup::path(resource.cluster, vmid).map(|path| format!("{path}/firewall"))
}

pub fn needs(attributes: &Attributes, needs: &mut RequiredPrivileges<'_>) {
    needs.below("/vms", (attributes, "guest"), &["VM.Audit", PRIVILEGE]);
}
