//! The fields that VMs and containers share.

use crate::kinds::names::{BRIDGE, POOL, STORAGE, VOLUME_ID};
use crate::kinds::pool;
use crate::resource::Lifecycle;
use crate::schema::{Cost, Field, FieldMode, Format, GIB, Purpose, Type, When};

pub const OPTIONS: &[&str] = &["VM.Config.Options"];
pub const CPU: &[&str] = &["VM.Config.CPU"];
pub const MEMORY: &[&str] = &["VM.Config.Memory"];
pub const DISK: &[&str] = &["VM.Config.Disk"];
pub const NETWORK: &[&str] = &["VM.Config.Network"];
pub const HARDWARE: &[&str] = &["VM.Config.HWType"];
pub const POWER: &[&str] = &["VM.PowerMgmt"];

pub const ID: Type = Type::Text(Format::Id);
pub const FRACTION: Type = Type::Number(0.0, f64::MAX);

pub const VOLUME: Type = Type::pattern(r"[A-Za-z][\w.-]*:.+|/.*", "a volume as `STORAGE:NAME`, or a path on the host");

pub fn flag(name: &'static str, default: bool, doc: &'static str) -> Field {
    Field::new(name, Type::Bool, doc).default(if default { "1" } else { "0" })
}

pub fn text(name: &'static str, doc: &'static str) -> Field {
    Field::new(name, Type::TEXT, doc)
}

pub fn shaped(name: &'static str, (pattern, what): (&'static str, &'static str), doc: &'static str) -> Field {
    Field::new(name, Type::pattern(pattern, what), doc)
}

pub fn choice(name: &'static str, words: &'static [&'static str], doc: &'static str) -> Field {
    Field::new(name, Type::Enum(words), doc)
}

/// What the guest is and where it stands. `name` is its own table's name field.
pub fn head(name: Field) -> Vec<Field> {
    let clone = vec![
        Field::new("vmid", Type::VMID, "The source's VMID."),
        Field::new("name", Type::Text(Format::DnsName), "The source's name, if only one guest has it."),
        flag("full", true, "Copy the disks. A linked clone on local storage cannot leave its source's node."),
        Field::new("storage", ID, "Where a full clone's disks go.").refers_to(STORAGE).never_sensitive(),
        Field::new("snapshot", ID, "The source's snapshot to start from."),
    ];
    vec![
        Field::new("vmid", Type::VMID, "If not set, a free ID that no manifest declares.").identity().never_sensitive(),
        name.live(),
        Field::new("node", Type::set(ID, ','), "One node, or a list to spread a group over.")
            .mode(FieldMode::Setting)
            .purpose(Purpose::Node),
        Field::new("clone", Type::Object(clone), "Start as a copy, inheriting all that is undeclared.")
            .mode(FieldMode::Origin),
        shaped(
            super::from_archive::PATH,
            (r"[A-Za-z][\w.-]*:backup/\S+", "an archive as `STORAGE:backup/NAME`"),
            "Start from this backup, inheriting all that is undeclared.",
        )
        .mode(FieldMode::Origin)
        .never_sensitive(),
        choice("state", &["running", "stopped"], "If not set, it is started at creation and then left alone.")
            .purpose(Purpose::Power)
            .kept()
            .live()
            .needs(POWER),
        flag("template", false, "Make it a template. This cannot be undone.")
            .kept()
            .live()
            .needs(&["VM.Allocate"])
            .on(When::SwitchedOn, Cost::Interrupts("it has to be shut down for good to become a template")),
        Field::new("pool", pool::name_type(), "The pool that it is in.").live().refers_to(POOL).never_sensitive(),
        super::ha::field(),
        Field::new("description", Type::Text(Format::Lines), "Its notes in the web UI.").live().needs(OPTIONS),
        Field::new(
            "tags",
            Type::set(Type::Text(Format::Tag), ';'),
            "Order and case count only if the cluster's tag style says so.",
        )
        .live()
        .needs(OPTIONS),
    ]
}

/// How the node treats the guest, the escape hatch, and the computed values.
pub fn tail() -> Vec<Field> {
    let startup = vec![
        Field::new("order", Type::COUNT, "Its place in the node's start-up order.").bare(),
        Field::new("up", Type::COUNT, "Seconds to wait before starting the next guest."),
        Field::new("down", Type::COUNT, "Seconds that it may take to shut down."),
    ];
    let mut fields = super::firewall::fields();
    fields.extend([
        flag("onboot", false, "Start it when its node boots.").live().needs(OPTIONS),
        Field::new("startup", Type::Props(startup), "Start-up and shutdown behaviour.").live().needs(OPTIONS),
        flag("protection", false, "Proxmox's own guard against removing it or its disks.")
            .live()
            .needs(OPTIONS)
            .on(When::SwitchedOff, Cost::Loses("Proxmox's guard against removing it or its disks")),
        shaped(
            "hookscript",
            (r"[A-Za-z][\w.-]*:.+", "a script as `STORAGE:snippets/NAME`"),
            "A snippet that the node runs around its start and stop.",
        )
        .live()
        .root_only(),
        Field::new("extra", Type::Open, "Any other Proxmox option, as text."),
        text("ipv4", "Its declared IPv4 address, or else the one that it reports.").costly().mode(FieldMode::Computed),
        text("ipv6", "Its declared IPv6 address, or else the one that it reports.").costly().mode(FieldMode::Computed),
        lifecycle(),
    ]);
    fields
}

/// Where a disk is. `wire` is the key of the volume in its property string.
pub fn volume(wire: &'static str) -> Vec<Field> {
    vec![
        Field::new("storage", ID, "Where it is kept. A change moves it.")
            .kept()
            .live()
            .refers_to(STORAGE)
            .never_sensitive(),
        Field::new("size", Type::Size(GIB), "At least this; it is never shrunk. A bare number is GiB.").kept().live(),
        Field::new("volume", VOLUME, "An existing volume or a host path, instead of `storage` and `size`.")
            .wire(wire)
            .bare()
            .kept()
            .refers_to(VOLUME_ID),
        flag("multi_attach", false, "Attach the volume even if another guest has it attached.")
            .mode(FieldMode::Setting),
    ]
}

/// What a NIC has on either kind of guest. `mac_wire` is the key of its MAC address, and `vlans` an item of its `trunks`.
pub fn nic(mac_wire: &'static str, vlans: Type) -> Vec<Field> {
    vec![
        Field::new("bridge", ID, "The bridge or SDN vnet that it is plugged into.").live().refers_to(BRIDGE),
        Field::new("tag", Type::Int(1, 4094), "Its VLAN.").live(),
        Field::new("trunks", Type::set(vlans, ';'), "VLANs to pass through.").live(),
        Field::new("mac", Type::Text(Format::Mac), "If not set, Proxmox makes one up and pxctl keeps it.")
            .wire(mac_wire)
            .kept()
            .generated(),
        flag("firewall", false, "Filter its traffic by the guest's firewall rules.")
            .live()
            .on(When::SwitchedOff, Cost::Loses("the firewall on {slot}")),
        flag("link_down", false, "Pull the cable.").live(),
        Field::new("rate", FRACTION, "A limit in MB/s.").live(),
    ]
}

pub fn addresses(ipv4_words: &'static [&'static str], ipv6_words: &'static [&'static str]) -> Vec<Field> {
    vec![
        Field::new("ip", Type::Text(Format::Ipv4Config(ipv4_words)), "Its IPv4 address and prefix length, or `dhcp`."),
        Field::new("gw", Type::Text(Format::Ipv4), "Its IPv4 gateway."),
        Field::new(
            "ip6",
            Type::Text(Format::Ipv6Config(ipv6_words)),
            "Its IPv6 address and prefix length, `dhcp` or `auto`.",
        ),
        Field::new("gw6", Type::Text(Format::Ipv6), "Its IPv6 gateway."),
    ]
}

pub fn ssh_keys() -> Type {
    Type::list(Type::Text(Format::SshKey), '\n')
}

pub fn lifecycle() -> Field {
    let condition =
        Type::pattern(r"running|agent|ip|cloud_init|tcp:\d{1,5}", "running, agent, ip, cloud_init or tcp:PORT");
    Lifecycle::field_with(vec![
        Field::new("create_before_destroy", Type::Bool, "Replace it by a guest with a new VMID that is ready first.")
            .default("0"),
        Field::new("max_unavailable", Type::POSITIVE, "How many of its group may be down at once.").default("1"),
        Field::new("wait_for", condition, "What makes it ready after a start.").default("running"),
        Field::new("timeout", Type::TEXT, "How long it may take to shut down, or to be ready.").default("5m"),
        Field::new("removed_disks", Type::Enum(&["detach", "delete"]), "What becomes of a removed disk.")
            .default("detach"),
    ])
}
