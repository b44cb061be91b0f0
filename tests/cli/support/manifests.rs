//! The manifests that most tests start from.

pub const NOTHING: &str = "vm: {}";
/// With a disk, a simulated VM has an operating system and obeys a shutdown.
pub const DISK: &str = "disks: { scsi0: { storage: local-lvm, size: 8G } }";
pub const NIC: &str = "networks: { net0: { bridge: vmbr0 } }";
pub const ROOTFS: &str = "disks: { rootfs: { storage: local-lvm, size: 4G } }";
/// What `Lab::add_ostemplate` downloads.
pub const OSTEMPLATE: &str = "shared:vztmpl/debian.tar.zst";

/// `vm.web`, with VMID 104 on pve1.
pub fn vm(attributes: &[&str]) -> String {
    block("vm", "web", &[&["vmid: 104", "node: pve1"], attributes].concat())
}

/// `container.dns`, with VMID 110 on pve1.
pub fn container(attributes: &[&str]) -> String {
    let ostemplate = format!("ostemplate: {OSTEMPLATE}");
    block("container", "dns", &[&["vmid: 110", "node: pve1", &ostemplate], attributes].concat())
}

/// One resource, with each attribute on a line of its own.
pub fn block(kind: &str, label: &str, attributes: &[&str]) -> String {
    format!("{kind}:\n  {label}:\n    {}\n", attributes.join("\n    "))
}

/// Removes the indentation that all lines share.
pub fn dedent(text: &str) -> String {
    let text = text.trim_start_matches('\n').trim_end();
    let indents = text.lines().filter(|line| !line.trim().is_empty()).map(|line| line.len() - line.trim_start().len());
    let shared = indents.min().unwrap_or(0);
    text.lines().map(|line| format!("{}\n", line.get(shared..).unwrap_or_default())).collect()
}
