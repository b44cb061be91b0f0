//! What would make HA refuse a change to a guest.

use super::steps::in_error;
use super::{GROUP, is_wanted, misdirected};
use crate::kinds::guest::check::Checker;
use crate::kinds::guest::config::Guest;
use crate::kinds::guest::diff::stays_up;
use crate::kinds::guest::{GuestContext, is_owed_up};
use crate::kinds::ha::{Placement, foresee_move, group_key};
use crate::pve::{JsonExt, Result};
use crate::resource::preflight::choices;
use crate::resource::{Desired, Diff};
use crate::schema::Problem;

impl Checker<'_> {
    pub async fn ha(
        &mut self,
        resource: &GuestContext<'_>,
        desired: &Desired,
        guest: Option<&Guest>,
        diff: &mut Diff,
    ) -> Result<()> {
        let leaving = guest.is_some_and(|guest| guest.ha.leaving);
        let writes = diff.touches("ha") && (guest.is_some() || is_wanted(&desired.attributes))
            || guest.is_some_and(|guest| misdirected(resource, desired, guest).is_some());
        if writes {
            self.preflight.privilege("ha", &["/"], &["Sys.Console"]);
        }
        if writes && !leaving {
            self.preflight.privilege("ha", &["/"], &["Sys.Audit"]);
        }
        let group = diff
            .attribute(GROUP)
            .and_then(|attribute| attribute.after.as_ref())
            .filter(|group| !group.marks.is_secret());
        if let Some(group) = group {
            self.ha_group(group.as_str()).await?;
        }
        if let Some(guest) = guest.filter(|guest| guest.ha.places())
            && self.is_in_error(guest).await
        {
            if writes || diff.touches("state") || diff.interruption.is_some() || is_owed_up(resource) {
                diff.obstacle = Some(in_error(guest));
            } else {
                diff.note(in_error(guest));
            }
        }
        if let Some(guest) = guest.filter(|guest| guest.running && writes && stays_up(resource, desired)) {
            foresee_move(self.preflight.reader, resource, guest.vmid, diff).await?;
        }
        Ok(())
    }

    /// A guest that runs has to be stopped through HA before it is destroyed.
    pub async fn ha_stop(&mut self, guest: &Guest) {
        if guest.ha.manages && self.is_in_error(guest).await {
            self.refuse(Problem::new("", in_error(guest)));
        }
    }

    async fn is_in_error(&self, guest: &Guest) -> bool {
        let status = self.preflight.reader.get(guest.path("/status/current")).await.unwrap_or_default();
        status.get("ha").and_then(|ha| ha.text("state")) == Some("error")
    }

    /// Proxmox takes a missing group without complaint when a resource is added.
    async fn ha_group(&mut self, name: Option<&str>) -> Result<()> {
        match (Placement::read(self.preflight.reader).await?, name) {
            (Placement::Rules, _) => self.refuse(Placement::no_groups(GROUP).in_key()),
            (Placement::Groups(groups), Some(name)) if !groups.contains_key(name) => {
                let hint = choices(name, "HA groups", groups.keys().map(String::as_str));
                let problem = Problem::new(GROUP, format!("the cluster has no HA group `{name}`"));
                self.refuse(problem.hint(hint).unless(group_key(name)));
            }
            _ => {}
        }
        Ok(())
    }
}
