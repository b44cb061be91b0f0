//! What would keep a cloud-init ISO from being made, or from serving its VM.

use super::check::Checker;
use super::cloud_init_iso::Resolver;
use super::cloud_init_storage::{PATH, Placement};
use super::{GuestContext, cloud_init, guest_of};
use crate::pve::Result;
use crate::resource::{Desired, Diff};
use crate::schema::{Attributes, Problem};

impl Checker<'_> {
    /// `inherited` has the attributes of the VM, or of the guest that a new one clones.
    pub async fn iso(
        &mut self,
        resource: &GuestContext<'_>,
        desired: &Desired,
        inherited: Option<&Attributes>,
        node: &str,
        diff: &mut Diff,
    ) -> Result<()> {
        let guest = guest_of(resource);
        let is_local = guest.and_then(cloud_init::drive).is_some_and(|drive| drive.is_local_iso(resource.cluster));
        let is_uploaded = diff.touches("cloud_init") || diff.touches("node") && is_local;
        if !is_uploaded {
            return Ok(());
        }
        let placement = Placement::of(resource, desired, diff, inherited.filter(|_| guest.is_none()));
        let storage = placement.storage();
        self.preflight.storage(PATH, node, storage, "iso");
        // Deleting the ISO later takes more than uploading it.
        for privilege in ["Datastore.AllocateTemplate", "Datastore.Allocate"] {
            self.preflight.privilege("cloud_init", &[&format!("/storage/{storage}")], &[privilege]);
        }
        // The diff reports this for a VM that exists. The disks of a clone are known only with its source.
        if guest.is_none() && (inherited.is_some() || !super::is_copy(&desired.attributes)) {
            self.preflight.problems.extend(placement.ha_problem());
        }
        let is_news = diff
            .attributes
            .iter()
            .any(|attribute| attribute.is_within("cloud_init") && attribute.remark != Some(cloud_init::SAME_DATA));
        let object = format!("/nodes/{node}");
        if is_news
            && Resolver::is_needed(&desired.attributes, inherited)
            && !self.preflight.permissions.allows(&object, "Sys.Audit")
        {
            let user = self.preflight.reader.user();
            let message = format!("{user} lacks Sys.Audit on {object}, so the VM would not get the node's DNS servers");
            self.refuse(Problem::new("cloud_init", message).hint("grant that, or set `cloud_init.nameservers`"));
        }
        self.reach(node, [storage.to_owned()], diff).await
    }
}
