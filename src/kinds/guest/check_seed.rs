//! What would keep a cloud-init ISO from being made, or from serving its VM.

use super::check::Checker;
use super::seed_image::Resolver;
use super::seed_storage::{PATH, Placement};
use super::{guest_of, seed};
use crate::kinds::{Case, Desired, Diff};
use crate::pve::Result;
use crate::schema::{Leaves, Problem};

impl Checker<'_> {
    /// `inherited` has the leaves of the VM, or of the guest that a new one clones.
    pub async fn seed(
        &mut self,
        case: &Case<'_>,
        desired: &Desired,
        inherited: Option<&Leaves>,
        node: &str,
        diff: &mut Diff,
    ) -> Result<()> {
        let guest = guest_of(case);
        let is_local = guest.and_then(seed::drive).is_some_and(|drive| drive.is_local_iso(case.cluster));
        let is_uploaded = diff.touches("cloud_init") || diff.touches("node") && is_local;
        if !is_uploaded {
            return Ok(());
        }
        let placement = Placement::of(case, desired, diff, inherited.filter(|_| guest.is_none()));
        let storage = placement.storage();
        self.preflight.storage(PATH, node, storage, "iso");
        // Deleting the ISO later takes more than uploading it.
        for privilege in ["Datastore.AllocateTemplate", "Datastore.Allocate"] {
            self.preflight.privilege("cloud_init", &[&format!("/storage/{storage}")], &[privilege]);
        }
        // The diff reports this for a VM that exists. The disks of a clone are known only with its source.
        if guest.is_none() && (inherited.is_some() || !desired.leaves.has("clone")) {
            self.preflight.problems.extend(placement.ha_problem());
        }
        let is_news =
            diff.leaves.iter().any(|leaf| leaf.is_within("cloud_init") && leaf.remark != Some(seed::SAME_DATA));
        let object = format!("/nodes/{node}");
        if is_news
            && Resolver::is_needed(&desired.leaves, inherited)
            && !self.preflight.permissions.allows(&object, "Sys.Audit")
        {
            let user = self.preflight.reader.user();
            let message = format!("{user} lacks Sys.Audit on {object}, so the VM would not get the node's DNS servers");
            self.refuse(Problem::new("cloud_init", message).hint("grant that, or state `cloud_init.nameservers`"));
        }
        self.reach(node, [storage.to_owned()], diff).await
    }
}
