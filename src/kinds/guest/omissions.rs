//! What a guest has that its exported block cannot say.

use super::config::{Drive, Guest, nic_of};
use super::{GuestType, Guests, cloud_init, firewall, ha};
use crate::kinds::ha::resources;
use crate::pve::{Json, JsonExt, Result};
use crate::resource::export::{Omission, Reason, unknown_options, unknown_properties};
use crate::resource::permissions::Permissions;
use crate::resource::{Live, Reader};
use crate::schema::Field;

impl Guests {
    pub(super) async fn left_out(&self, reader: &Reader, live: &Live, guest: &Guest) -> Result<Vec<Omission>> {
        let mut omissions = self.left_out_of_config(guest);
        if guest.ha.manages {
            omissions.push(Omission::new("node", Reason::ChosenByHa));
            omissions.extend(self.left_out_of_ha(reader, live, guest).await?);
        }
        if !live.attributes.has("pool") && !Permissions::read(reader).await?.allows("/pool/any", "Pool.Audit") {
            omissions.push(Omission::new("any pool", Reason::Hidden));
        }
        if self.guest_type == GuestType::Container {
            omissions.extend(["ostemplate", "password", "ssh_keys"].map(|it| Omission::new(it, Reason::CreationOnly)));
            // Only this call shows the raw `lxc.*` lines, each as a name and a value.
            let config = reader.get(guest.path("/config")).await?;
            let lines = config.get("lxc").map(JsonExt::rows).unwrap_or_default();
            let names = lines.iter().filter_map(|line| line.get(0)?.as_str());
            omissions.extend(names.map(|name| Omission::new(name, Reason::NoAttribute)));
        }
        if live.attributes.has("firewall") {
            let options = reader.get(guest.path("/firewall/options")).await?;
            let unknown = firewall::fields().into_iter().flat_map(|it| unknown_options(it.children(), &options, &[]));
            omissions.extend(unknown.map(|it| Omission::new(format!("firewall.{}", it.name), it.reason)));
        }
        Ok(omissions)
    }

    async fn left_out_of_ha(&self, reader: &Reader, live: &Live, guest: &Guest) -> Result<Vec<Omission>> {
        if !live.attributes.has("ha") {
            return Ok(vec![Omission::new("ha", Reason::Hidden)]);
        }
        let resources = resources(reader).await?;
        let entry = resources.get(&ha::sid(self.guest_type, guest.vmid)).unwrap_or(&Json::Null);
        let unknown = unknown_options(ha::field().children(), entry, &["sid", "state"]);
        Ok(unknown.into_iter().map(|it| Omission::new(format!("ha.{}", it.name), it.reason)).collect())
    }

    fn left_out_of_config(&self, guest: &Guest) -> Vec<Omission> {
        let mut omissions = Vec::new();
        for (option, text) in &guest.config.options {
            let drive = Drive::parse(option, text);
            if option == "parent" {
                omissions.push(Omission::new("its snapshots", Reason::NotConfiguration));
            } else if drive.as_ref().is_some_and(Drive::is_unused) {
                omissions.push(Omission::new(option, Reason::NotConfiguration));
            } else if drive.as_ref().is_some_and(|drive| cloud_init::is_own_iso(&drive.volume)) {
                omissions.push(Omission::new("cloud_init.user_data", Reason::Secret));
            } else if let Some((path, field)) = self.attribute(&nic_of(option).unwrap_or(option.clone())) {
                omissions.extend(self.left_out_of_option(&path, field, text));
            }
        }
        omissions
    }

    fn left_out_of_option(&self, path: &str, field: &Field, text: &str) -> Vec<Omission> {
        if field.write_only {
            return vec![Omission::new(path, Reason::Secret)];
        }
        if !field.is_branch() {
            return Vec::new();
        }
        let mut properties = self.properties(field, text);
        // `cdrom` stands for the one, and a container's NIC has no other type.
        properties.remove("media");
        if properties.get("type") == Some("veth") {
            properties.remove("type");
        }
        let unknown = unknown_properties(path, field.children(), &properties);
        unknown.into_iter().map(|name| Omission::new(name, Reason::NoAttribute)).collect()
    }
}
