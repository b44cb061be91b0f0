//! A user's password. Proxmox changes one through a call of its own, which it refuses to every token.

use super::user::realm;
use crate::pve::{CHANGE_PASSWORD, Request};
use crate::resource::preflight::Preflight;
use crate::resource::{Diff, ResourceContext, Step};
use crate::schema::Problem;

const PATH: &str = "password";

/// Whether the user exists and is only now being taken into the stack.
fn is_being_taken(resource: &ResourceContext) -> bool {
    !resource.is_fresh() && !resource.record.is_some_and(|record| record.confirmed)
}

/// Proxmox cannot say whether a user that is being taken has the declared password, so that is believed.
pub fn refine(resource: &ResourceContext, diff: &mut Diff) {
    // The request that made the user carried it, even if its reply was lost.
    let requested = resource.record.and_then(|record| record.requested.get(PATH)).filter(|_| resource.live().is_some());
    let declared = resource.goal.desired().and_then(|desired| desired.attributes.get(PATH));
    if requested.zip(declared).is_some_and(|(sent, declared)| resource.digests.matches(sent, declared)) {
        diff.take(PATH);
    } else if is_being_taken(resource) && diff.take(PATH).is_some() {
        diff.note("its password is left as it is; a later change of `password` is applied".to_owned());
    }
}

/// Has the write that takes a user record its password too, which the next step would otherwise take for new.
pub fn believe(resource: &ResourceContext, step: &mut Step) {
    if let Some(declared) = resource.goal.desired().and_then(|desired| desired.attributes.get(PATH))
        && is_being_taken(resource)
    {
        step.assumes.set(PATH, declared.clone());
    }
}

pub fn check(preflight: &mut Preflight, resource: &ResourceContext, diff: &Diff) {
    let Some(name) = resource.key.map(|key| key.id()).filter(|_| diff.touches(PATH)) else { return };
    if !matches!(realm(name), "pve" | "pam") {
        let problem = Problem::new(PATH, format!("Proxmox keeps no passwords for the realm `{}`", realm(name)));
        return preflight.problems.push(problem.hint("only a user of `pve` or `pam` takes one"));
    }
    if resource.live().is_none() {
        return;
    }
    let caller = preflight.reader.user();
    let message = if caller.contains('!') {
        format!("the password of {name} has changed, and Proxmox lets no API token change one")
    } else if caller == name || preflight.is_root() {
        return;
    } else if realm(name) == "pam" {
        format!("the password of {name} has changed, and only root@pam may change a system user's")
    } else {
        return preflight.privilege(PATH, &[&format!("/access/realm/{}", realm(name))], &["Realm.AllocateUser"]);
    };
    preflight.problems.push(Problem::new(PATH, message).hint(
        "log in with PXCTL_USERNAME and PXCTL_PASSWORD for this run, or change it by hand and add `password` to \
         lifecycle.ignore_changes",
    ));
}

pub fn step(name: &str, diff: &Diff) -> Option<Step> {
    let password = diff.attribute(PATH)?.after.as_ref()?;
    let request = Request::put(CHANGE_PASSWORD).with("userid", name).with(PATH, password.as_str()?);
    let mut step = Step::new("changing its password", request).writing(PATH);
    step.assumes.set(PATH, password.clone());
    Some(step)
}
