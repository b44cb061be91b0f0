//! Which privilege each guest option needs, and which are kept for root.

use std::collections::BTreeSet;

use crate::sandbox::api::call::Call;
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{GuestType, is_cdrom, is_cloudinit, volume_of};
use crate::sandbox::text::{default_property, is_slot, property, split_list, split_slot};

/// Whether a container runs in a user namespace. It makes no difference for a VM.
#[derive(Clone, Copy, PartialEq)]
pub enum ContainerMode {
    Privileged,
    Unprivileged,
}

impl ContainerMode {
    /// The mode that a value of the option `unprivileged` selects.
    pub fn from_option(unprivileged: bool) -> Self {
        if unprivileged { Self::Unprivileged } else { Self::Privileged }
    }
}

/// Checks the caller's privileges on one guest.
pub struct PrivilegeCheck<'a> {
    cluster: &'a Cluster,
    call: &'a Call,
    path: String,
}

impl<'a> PrivilegeCheck<'a> {
    pub fn for_guest(cluster: &'a Cluster, call: &'a Call, vmid: u32) -> Self {
        Self { cluster, call, path: format!("/vms/{vmid}") }
    }

    /// A guest that is being made also counts as part of the pool that the call names.
    fn require(&self, any_of: &str) -> Result<()> {
        let by_pool = self
            .call
            .get("pool")
            .is_some_and(|pool| self.cluster.may(&self.call.caller, &format!("/pool/{pool}"), any_of));
        if by_pool { Ok(()) } else { self.require_on(&self.path, any_of) }
    }

    fn require_on(&self, path: &str, any_of: &str) -> Result<()> {
        self.cluster.require(&self.call.caller, path, any_of)
    }

    pub fn check_creation(&self) -> Result<()> {
        if let Some(pool) = self.call.get("pool").filter(|pool| !self.cluster.pools.contains_key(*pool)) {
            return Err(Error::forbidden(format_args!("pool '{pool}' does not exist")));
        }
        let starts_vm = self.call.flag("start") && self.call.kind() == GuestType::Vm;
        if starts_vm && self.cluster.major >= 9 {
            self.require("VM.PowerMgmt")?;
        }
        self.require("VM.Allocate").map_err(|_| Error::denied())
    }

    /// Checks a change from `old` to `new`. Either may be absent.
    pub fn check_option(&self, key: &str, old: Option<&str>, new: Option<&str>, mode: ContainerMode) -> Result<()> {
        if self.call.caller.is_root() {
            return Ok(());
        }
        match self.call.kind() {
            GuestType::Vm if old.or(new).is_none() => self.check_vm_option(key, "")?,
            GuestType::Vm => [old, new].into_iter().flatten().try_for_each(|value| self.check_vm_option(key, value))?,
            GuestType::Container => self.check_container_option(key, old, new, mode)?,
        }
        if key == "startup" {
            self.require_on("/", "Sys.Modify")?;
        }
        [old, new].into_iter().flatten().try_for_each(|value| self.check_attachment(key, value))
    }

    /// Checks the use of the bridge or the mapped device that an option names.
    pub fn check_attachment(&self, key: &str, value: &str) -> Result<()> {
        let (path, privilege) = match (split_slot(key).0, property(value, "bridge"), property(value, "mapping")) {
            ("net", Some(bridge), _) => {
                let vlan = property(value, "tag").map(|tag| format!("/{tag}")).unwrap_or_default();
                (format!("{}{vlan}", self.cluster.bridge_path(bridge)), "SDN.Use")
            }
            ("hostpci", _, Some(id)) => (format!("/mapping/pci/{id}"), "Mapping.Use"),
            ("usb", _, Some(id)) => (format!("/mapping/usb/{id}"), "Mapping.Use"),
            ("virtiofs", ..) => {
                (format!("/mapping/dir/{}", default_property(value, "dirid").unwrap_or_default()), "Mapping.Use")
            }
            _ => return Ok(()),
        };
        self.require_on(&path, privilege)
    }

    fn check_vm_option(&self, key: &str, value: &str) -> Result<()> {
        let host = default_property(value, "host");
        let privilege = match key {
            "tags" => return Ok(()),
            "cores" | "cpu" | "cpulimit" | "cpuunits" | "numa" | "sockets" | "vcpus" => "VM.Config.CPU",
            "memory" | "balloon" | "shares" | "allow-ksm" => "VM.Config.Memory",
            "acpi" | "hotplug" | "kvm" | "machine" | "scsihw" | "smbios1" | "tablet" | "vga" | "watchdog"
            | "audio0" | "rng0" => "VM.Config.HWType",
            "agent" | "autostart" | "bios" | "description" | "keyboard" | "localtime" | "migrate_downtime"
            | "migrate_speed" | "name" | "onboot" | "ostype" | "protection" | "reboot" | "startdate" | "startup"
            | "tdf" | "template" => "VM.Config.Options",
            "freeze" => "VM.PowerMgmt",
            "vmstate" => {
                self.require("VM.Config.Disk")?;
                "VM.PowerMgmt"
            }
            "boot" | "bootdisk" | "vmstatestorage" => "VM.Config.Disk",
            _ if super::cloudinit::is_option(key) => "VM.Config.Cloudinit|VM.Config.Network",
            _ if GuestType::Vm.is_drive(key) && is_cloudinit(value) => {
                self.require("VM.Config.Cloudinit")?;
                "VM.Config.CDROM"
            }
            _ if GuestType::Vm.is_drive(key) && is_cdrom(value) => "VM.Config.CDROM",
            _ if GuestType::Vm.is_drive(key) => "VM.Config.Disk",
            _ => match split_slot(key).0 {
                "unused" => "VM.Config.Disk",
                "numa" => "VM.Config.CPU",
                "net" => "VM.Config.Network",
                "virtiofs" => "VM.Config.Disk",
                "hostpci" => {
                    refuse_if!(host.is_some(), "only root can set '{key}' config for non-mapped devices");
                    refuse_if!(
                        !value.is_empty() && property(value, "mapping").is_none(),
                        "either 'host' or 'mapping' must be set."
                    );
                    if property(value, "romfile").is_some() {
                        return Err(Error::parameter(key, "only root@pam can set 'romfile' option"));
                    }
                    "VM.Config.HWType"
                }
                "usb" | "serial" => {
                    let real = host.is_some_and(|host| host != "socket" && !host.eq_ignore_ascii_case("spice"));
                    refuse_if!(real, "only root can set '{key}' config for real devices");
                    "VM.Config.HWType"
                }
                _ => return Err(failure!("only root can set '{key}' config")),
            },
        };
        self.require(privilege)
    }

    fn check_container_option(
        &self,
        key: &str,
        old: Option<&str>,
        new: Option<&str>,
        mode: ContainerMode,
    ) -> Result<()> {
        let root_only = |what: &str| Err(Error::forbidden(format_args!("{what} is only allowed for root@pam")));
        let privilege = match key {
            "tags" => return Ok(()),
            "cores" | "cpulimit" | "cpuunits" => "VM.Config.CPU",
            "memory" | "swap" => "VM.Config.Memory",
            "hostname" | "nameserver" | "searchdomain" => "VM.Config.Network",
            "hookscript" => return root_only("changing the hookscript"),
            "features" if mode == ContainerMode::Privileged => {
                return root_only("changing feature flags for privileged container");
            }
            "features" if self.root_only_features(old) != self.root_only_features(new) => {
                return root_only("changing feature flags (except nesting)");
            }
            "features" => "VM.Allocate",
            _ if is_slot(key, "net") => "VM.Config.Network",
            _ if is_slot(key, "dev") => return root_only("configuring device passthrough"),
            _ if GuestType::Container.is_drive(key) => match new.map(volume_of) {
                Some(path) if path.starts_with("/dev/") => return root_only("mount point type device"),
                Some(path) if path.starts_with('/') => return root_only("mount point type bind"),
                _ => "VM.Config.Disk",
            },
            _ => "VM.Config.Options",
        };
        self.require(privilege)
    }

    fn root_only_features(&self, features: Option<&str>) -> String {
        let fields = self.cluster.fields(GuestType::Container);
        fields.reprint("features", features.unwrap_or_default(), |features| {
            features.remove("nesting");
        })
    }

    /// Tags are checked on the guest's own path, so privileges on a pool do not help before it is a member.
    pub fn check_tags(&self, old: Option<&str>, new: Option<&str>) -> Result<()> {
        self.require_on(&self.path, "VM.Config.Options")?;
        let [old, new] = [old, new].map(|tags| split_list(tags.unwrap_or_default()).collect::<BTreeSet<_>>());
        let option = |key: &str| self.cluster.datacenter_option(key);
        let lists = |list: &str, tag: &str| split_list(list).any(|listed| listed == tag);
        let policy = |key| property(option("user-tag-access"), key).unwrap_or_default();
        let restricted = |tag: &&str| {
            let allowed = match policy("user-allow") {
                "none" => false,
                "list" => lists(policy("user-allow-list"), tag),
                "existing" => {
                    let mut in_use = self.cluster.guests.values().filter_map(|guest| guest.get("tags"));
                    lists(policy("user-allow-list"), tag) || in_use.any(|tags| lists(tags, tag))
                }
                _ => true,
            };
            !allowed || lists(option("registered-tags"), tag)
        };
        if old.symmetric_difference(&new).any(restricted) { self.require_on("/", "Sys.Modify") } else { Ok(()) }
    }
}
