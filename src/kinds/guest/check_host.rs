//! What a guest needs of its node: a CPU model, a machine version, mapped devices and a bridge's MTU.

use super::check::Checker;
use super::config::family;
use super::consistency::Power;
use super::{GuestType, slot_name};
use crate::kinds::names::{BRIDGE, MAPPING};
use crate::model::Key;
use crate::pve::{Json, JsonExt, Request, route};
use crate::resource::preflight::choices;
use crate::resource::{Diff, Reader};
use crate::schema::{Attributes, Problem, Properties};

const DEFAULT_MTU: u64 = 1500;
/// A VM's NIC with this MTU takes that of its bridge.
const INHERITED_MTU: u64 = 1;
const LEAST_MTU: u64 = 576;

/// The type of mapping that the device at `path` names.
pub fn mapping_type(path: &str) -> &'static str {
    match path.split('.').nth(1).map(family) {
        Some("virtiofs") => "dir",
        Some("hostpci") => "pci",
        _ => "usb",
    }
}

/// Whether the mapping of this type and name has an entry for `node`, if the caller can see the mapping.
pub async fn is_mapped_on(reader: &Reader, kind: &str, name: &str, node: &str) -> Option<bool> {
    let mappings = reader.index(Request::get(route!("/cluster/mapping/{}", kind)), "id").await.ok()?;
    let is_here = |entry: &Json| Properties::parse(entry.as_str().unwrap_or_default(), "").get("node") == Some(node);
    Some(mappings.get(name)?.get("map")?.rows().iter().any(is_here))
}

/// The text at `path`, unless it is a secret and so must not turn up in a message.
fn public<'a>(attributes: &'a Attributes, path: &str) -> Option<&'a str> {
    attributes.text(path).filter(|_| !attributes.value(path).marks.is_secret())
}

impl Checker<'_> {
    /// Checks the attributes `after` that the guest will have on `node`, as far as `diff` gives a reason to.
    pub async fn host(&mut self, after: &Attributes, diff: &Diff, node: &str, power: Power) {
        let must_run = |path: &str| match power {
            Power::StaysOff => false,
            Power::StaysOn => diff.touches(path) || diff.touches("node"),
            Power::Starts => true,
        };
        if let Some(model) = public(after, "cpu.cputype").filter(|_| diff.touches("cpu.cputype") && !after.has("arch"))
        {
            self.cpu_model(model, node).await;
        }
        if let Some(machine) = public(after, "machine.type").filter(|_| must_run("machine.type") && !after.has("arch"))
        {
            self.machine_version(machine, node).await;
        }
        for device in after.slots("devices").filter(|device| must_run(device)) {
            for path in ["mapping", "dirid"].map(|key| format!("{device}.{key}")) {
                if let Some(name) = public(after, &path) {
                    self.mapped_on(&path, name, node).await;
                }
            }
        }
        for nic in after.slots("networks") {
            let is_checked = must_run(nic) || self.kind.guest_type == GuestType::Container && diff.touches(nic);
            let mtu = after.number::<u64>(&format!("{nic}.mtu")).filter(|mtu| is_checked && *mtu != INHERITED_MTU);
            if let Some((mtu, bridge)) = mtu.zip(public(after, &format!("{nic}.bridge"))) {
                self.mtu(nic, mtu, bridge, node).await;
            }
        }
    }

    async fn cpu_model(&mut self, model: &str, node: &str) {
        const PATH: &str = "cpu.cputype";
        if let Some(name) = model.strip_prefix("custom-") {
            // Proxmox has moved custom models from the one privilege to the other.
            let permissions = &self.preflight.permissions;
            let object = format!("/mapping/cpu/{name}");
            if !permissions.allows(&object, "Mapping.Use") && !permissions.allows("/nodes", "Sys.Audit") {
                return self.preflight.lacks(PATH, &object, "Mapping.Use");
            }
        }
        let request = Request::get(route!("/nodes/{}/capabilities/qemu/cpu", node));
        let Ok(models) = self.preflight.reader.index(request, "name").await else { return };
        if !models.is_empty() && !models.contains_key(model) {
            let problem = Problem::new(PATH, format!("node {node} offers no CPU model `{model}`"));
            let problem = problem.hint(choices(model, "models", models.keys().map(String::as_str)));
            self.refuse(Problem { unless: crate::kinds::cpu_model::key_of(model).map(Box::new), ..problem });
        }
    }

    async fn machine_version(&mut self, machine: &str, node: &str) {
        let version = machine.split('+').next().unwrap_or(machine).trim_end_matches(".pxe");
        if !version.starts_with("pc-q35-") && !version.starts_with("pc-i440fx-") {
            return;
        }
        let request = Request::get(route!("/nodes/{}/capabilities/qemu/machines", node));
        let Ok(machines) = self.preflight.reader.index(request, "id").await else { return };
        if !machines.is_empty() && !machines.contains_key(version) {
            let problem = Problem::new("machine", format!("it could not start: node {node} has no machine {version}"));
            self.refuse(problem.hint(choices(version, "machines", machines.keys().map(String::as_str))));
        }
    }

    async fn mapped_on(&mut self, path: &str, name: &str, node: &str) {
        if is_mapped_on(self.preflight.reader, mapping_type(path), name, node).await == Some(false) {
            let problem = Problem::new(path, format!("the mapping `{name}` has no entry for node {node}"));
            self.refuse(problem.unless(Key::new(MAPPING, name)));
        }
    }

    async fn mtu(&mut self, nic: &str, mtu: u64, bridge: &str, node: &str) {
        let path = format!("{nic}.mtu");
        if self.kind.guest_type == GuestType::Vm && mtu < LEAST_MTU {
            return self
                .refuse(Problem::new(path, format!("it could not start: an MTU is 1, or at least {LEAST_MTU}")));
        }
        let request = Request::get(route!("/nodes/{}/network", node));
        let Ok(interfaces) = self.preflight.reader.index(request, "iface").await else { return };
        let Some(row) = interfaces.get(bridge) else { return };
        // A bridge without an MTU of its own has the least of its ports'.
        let ports = row.text("bridge_ports").unwrap_or_default().split_whitespace();
        let of_ports = ports.map(|port| interfaces.get(port).and_then(|it| it.integer("mtu")).unwrap_or(DEFAULT_MTU));
        let limit = row.integer("mtu").or(of_ports.min()).unwrap_or(DEFAULT_MTU);
        if mtu > limit {
            let message = format!("the MTU of {} is more than the {limit} of {bridge} on {node}", slot_name(nic));
            self.refuse(Problem::new(path, message).unless(Key::new(BRIDGE, format!("{bridge} on {node}"))));
        }
    }
}
