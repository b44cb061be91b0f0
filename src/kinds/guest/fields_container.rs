//! The field table of `container`.

use super::fields::{self, CPU, DISK, MEMORY, NETWORK, OPTIONS, choice, flag, shaped, text};
use crate::kinds::names::VOLUME_ID;
use crate::schema::{Cost, Field, FieldMode, Format, MIB, Purpose, Schema, Type, When};

#[rustfmt::skip]
const DISTRIBUTIONS: &[&str] = &[
    "alpine", "archlinux", "centos", "debian", "devuan", "fedora", "gentoo", "nixos", "opensuse", "ubuntu", "unmanaged",
];
const ARCHITECTURES: &[&str] = &["amd64", "arm64", "armhf", "i386", "riscv32", "riscv64"];
const MOUNT_OPTIONS: &[&str] = &["discard", "lazytime", "noatime", "nodev", "noexec", "nosuid"];

pub fn schema() -> Schema {
    let hostname = Field::new("hostname", Type::Text(Format::DnsName), "If not set, it comes from the address.");
    let features = vec![
        flag("nesting", false, "Allow containers within it.").needs(&["VM.Allocate"]),
        flag("keyctl", false, "Allow the keyctl() call.").root_only(),
        flag("fuse", false, "Allow FUSE mounts.").root_only(),
        flag("mknod", false, "Allow making device nodes.").root_only(),
        flag("force_rw_sys", false, "Mount /sys writable.").root_only(),
        Field::new(
            "mount",
            Type::set(Type::pattern(r"\w+", "a file system type such as `nfs`"), ';'),
            "File system types that it may mount.",
        )
        .root_only(),
    ];
    let own = vec![
        shaped(
            "ostemplate",
            (r"[A-Za-z][\w.-]*:.{1,200}|/.{1,254}", "a template as `STORAGE:vztmpl/NAME`"),
            "The template to unpack: `local:vztmpl/NAME`.",
        )
        .refers_to(VOLUME_ID)
        .mode(FieldMode::Origin),
        Field::new("password", Type::Text(Format::Exact), "root's password.").write_only().mode(FieldMode::Origin),
        Field::new("ssh_keys", fields::ssh_keys(), "root's public keys.")
            .wire("ssh-public-keys")
            .mode(FieldMode::Origin)
            .grants_access(),
        flag("unprivileged", false, "Map its root to an ordinary user of the host.")
            .initial("1")
            .mode(FieldMode::Fixed),
        Field::new("cores", Type::Int(1, 8192), "If not set, it may use all.").live().needs(CPU),
        Field::new("cpulimit", Type::Number(0.0, 8192.0), "CPU time, in cores. 0 is no limit.")
            .default("0")
            .live()
            .needs(CPU),
        Field::new("cpuunits", Type::Int(1, 10_000), "Its weight against other guests.").live().needs(CPU),
        Field::new("memory", Type::Size(MIB), "A bare number is MiB.").default("512").kept().live().needs(MEMORY),
        Field::new("swap", Type::Size(MIB), "A bare number is MiB.").default("512").live().needs(MEMORY),
        Field::new("disks", Type::Slots(disks()), "The root file system and mount points.").needs(DISK),
        Field::new("networks", Type::Slots(vec![nic()]), "Network interfaces, by slot.")
            .purpose(Purpose::Network)
            .live()
            .needs(NETWORK),
        Field::new("devices", Type::Slots(vec![device()]), "Device nodes of the host, by slot.").root_only(),
        Field::new("features", Type::Props(features), "What it may do beyond the usual."),
        Field::new("nameserver", Type::list(Type::Text(Format::ScopedIp), ' '), "DNS servers. If not set, the host's.")
            .needs(NETWORK),
        Field::new("searchdomain", Type::list(Type::Text(Format::DnsName), ' '), "DNS search domains.").needs(NETWORK),
        shaped(
            "timezone",
            (r"[\w+-]+(/[\w+-]+)*", "a zone such as Europe/Oslo, or `host`"),
            "A zone such as Europe/Oslo, or `host`.",
        )
        .needs(OPTIONS),
        choice("ostype", DISTRIBUTIONS, "The distribution, which Proxmox detects.").kept().generated().needs(OPTIONS),
        choice("arch", ARCHITECTURES, "The architecture, which Proxmox detects.")
            .default("amd64")
            .kept()
            .needs(OPTIONS),
        flag("console", true, "Give it /dev/console.").needs(OPTIONS),
        choice("cmode", &["tty", "console", "shell"], "What the console attaches to.").default("tty").needs(OPTIONS),
        Field::new("tty", Type::Int(0, 6), "The number of terminals.").default("2").needs(OPTIONS),
        text("entrypoint", "The command that it runs as init.").since(9, 1).needs(OPTIONS),
        Field::new(
            "env",
            Type::list(Type::Text(Format::Variable), '\0'),
            "The environment of that command, as `NAME=value`.",
        )
        .since(9, 1)
        .needs(OPTIONS),
    ];
    Schema::new("container", "An LXC container.", [fields::head(hostname.needs(NETWORK)), own, fields::tail()].concat())
}

fn disks() -> Vec<Field> {
    let ids = Type::pattern(r"passthrough|[ug]:\d+:\d+:[1-9]\d*", "`passthrough`, or a range such as u:1000:2000:1");
    let options = vec![
        Field::new("acl", Type::Bool, "Turn ACLs on or off."),
        Field::new("mountoptions", Type::set(Type::Enum(MOUNT_OPTIONS), ';'), "Options such as noatime."),
        Field::new("idmap", Type::list(ids, ';'), "Maps its owners to those on the disk.").since(9, 2),
        flag("quota", false, "Allow user quotas."),
        flag("replicate", true, "Include it in replication.")
            .on(When::SwitchedOff, Cost::Loses("the replication of {slot}")),
        flag("ro", false, "Read-only."),
        flag("shared", false, "Every node has this volume."),
    ];
    let root = [fields::volume("volume"), options].concat();
    let mount = vec![
        Field::new("mp", Type::pattern("/.*", "an absolute path"), "Where it appears in the container.").kept(),
        flag("keepattrs", false, "Give it the owner and mode of the folder that it covers.").since(9, 1),
        flag("backup", false, "Include it in backups.").on(When::SwitchedOff, Cost::Loses("future backups of {slot}")),
    ];
    vec![
        Field::new("rootfs", Type::Props(root.clone()), "The root file system.").kept(),
        Field::new("mp", Type::Props([root, mount].concat()), "A mount point.").slots(256),
    ]
}

fn nic() -> Field {
    let own = vec![
        Field::new("name", Type::Text(Format::Id), "Its name in the container. If not set, ethN.").kept(),
        Field::new("mtu", Type::Int(64, 65_535), "The largest packet."),
        Field::new("host_managed", Type::Bool, "The host sets its addresses.").wire("host-managed").since(9, 1),
    ];
    let addresses = fields::addresses(&["dhcp", "manual"], &["dhcp", "auto", "manual"]);
    Field::new(
        "net",
        Type::Props(
            [
                fields::nic("hwaddr", Type::pattern(r"\d+", "a VLAN ID, since a container takes no range")),
                addresses,
                own,
            ]
            .concat(),
        ),
        "A network interface.",
    )
    .slots(32)
}

fn device() -> Field {
    let parts = vec![
        Field::new("path", Type::pattern("/dev/.+", "a path below /dev"), "The device.").bare().required(),
        Field::new("mode", Type::pattern("0[0-7]{3}", "an octal mode such as 0660"), "Its access mode."),
        Field::new("uid", Type::COUNT, "Its owner in the container."),
        Field::new("gid", Type::COUNT, "Its group in the container."),
        flag("deny_write", false, "Forbid writing to it.").wire("deny-write"),
    ];
    Field::new("dev", Type::Props(parts), "A device node of the host.").slots(256).since(8, 1)
}
