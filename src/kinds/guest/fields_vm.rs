//! The field table of `vm`.

use super::fields::{
    self, CPU, DISK, FRACTION, HARDWARE, ID, MEMORY, NETWORK, OPTIONS, POWER, choice, flag, shaped, text,
};
use super::smbios;
use crate::kinds::cpu_model;
use crate::kinds::names::{MAPPING, STORAGE, VOLUME_ID};
use crate::kinds::text::KEYBOARDS;
use crate::schema::{Cost, Field, FieldMode, Format, MIB, Purpose, Schema, Strength, Target, Type, When};

const CLOUD_INIT: &[&str] = &["VM.Config.Cloudinit", "VM.Config.Network"];
const OS_TYPES: &[&str] =
    &["other", "wxp", "w2k", "w2k3", "w2k8", "wvista", "win7", "win8", "win10", "win11", "l24", "l26", "solaris"];
const CONTROLLERS: &[&str] = &["lsi", "lsi53c810", "virtio-scsi-pci", "virtio-scsi-single", "megasas", "pvscsi"];
#[rustfmt::skip]
pub const NIC_MODELS: &[&str] = &[
    "virtio", "e1000", "e1000e", "vmxnet3", "rtl8139", "e1000-82540em", "e1000-82544gc", "e1000-82545em", "i82551",
    "i82557b", "i82559er", "ne2k_isa", "ne2k_pci", "pcnet",
];
#[rustfmt::skip]
const DISPLAYS: &[&str] = &[
    "std", "none", "cirrus", "vmware", "virtio", "virtio-gl", "qxl", "qxl2", "qxl3", "qxl4", "serial0", "serial1",
    "serial2", "serial3",
];
#[rustfmt::skip]
const OPERATION_LIMITS: &[&str] = &[
    "iops", "iops_rd", "iops_wr", "iops_max", "iops_rd_max", "iops_wr_max", "iops_max_length", "iops_rd_max_length",
    "iops_wr_max_length", "bps", "bps_rd", "bps_wr", "bps_max_length", "bps_rd_max_length", "bps_wr_max_length",
];
const RATE_LIMITS: &[&str] = &["mbps", "mbps_rd", "mbps_wr", "mbps_max", "mbps_rd_max", "mbps_wr_max"];

const PCI_ID: (&str, &str) = ("0x[0-9A-Fa-f]{4}", "`0x` and four hexadecimal digits");

pub fn schema() -> Schema {
    let name = Field::new("name", Type::Text(Format::DnsName), "If not set, it comes from the address.").needs(OPTIONS);
    let maps = vec![
        Field::new("disks", Type::Slots(disks()), "Disks and CD-ROMs, by slot.").needs(DISK),
        Field::new("networks", Type::Slots(vec![nic()]), "Network interfaces, by slot.")
            .purpose(Purpose::Network)
            .needs(NETWORK),
        Field::new("devices", Type::Slots(devices()), "Other devices, by slot.").needs(HARDWARE),
        Field::new("cloud_init", Type::Object(cloud_init()), "First-boot settings.").needs(CLOUD_INIT),
    ];
    Schema::new(
        "vm",
        "A QEMU virtual machine.",
        [fields::head(name), compute(), maps, machine(), fields::tail()].concat(),
    )
}

fn compute() -> Vec<Field> {
    let cpu_flag = Type::pattern(
        "[+-](aes|amd-no-ssb|amd-ssbd|hv-evmcs|hv-tlbflush|ibpb|md-clear|nested-virt|pcid|pdpe1gb|spec-ctrl|ssbd|virt-ssbd)",
        "a flag that Proxmox lets a VM set, such as +aes, -pcid, +spec-ctrl, +pdpe1gb or +nested-virt",
    );
    let model = text("cputype", "The CPU model.")
        .bare()
        .default("kvm64")
        .initial("x86-64-v2-AES")
        .reference(Target::Parsed(cpu_model::key_of), Strength::Holds)
        .may_be_missing();
    let cpu = [vec![model], super::cpu::options(cpu_flag)].concat();
    vec![
        Field::new("cores", Type::POSITIVE, "Cores per socket.").default("1").needs(CPU),
        Field::new("sockets", Type::POSITIVE, "CPU sockets.").default("1").needs(CPU),
        Field::new("vcpus", Type::POSITIVE, "How many of its CPUs are plugged in.").hotplug("cpu").needs(CPU),
        Field::new("cpu", Type::Props(cpu), "The emulated CPU.").needs(CPU),
        Field::new("cpulimit", Type::Number(0.0, 128.0), "CPU time, in cores. 0 is no limit.")
            .default("0")
            .live()
            .needs(CPU),
        Field::new("cpuunits", Type::Int(1, 10_000), "Its weight against other guests.").live().needs(CPU),
        flag("numa", false, "Show it a NUMA topology.").needs(CPU),
        shaped(
            "affinity",
            (r"\d+(-\d+)?(\s*,\s*\d+(-\d+)?)*", "host cores, such as 0,5,8-11"),
            "The host cores that it may use.",
        )
        .root_only(),
        Field::new("memory", Type::Size(MIB), "A bare number is MiB.").default("512").hotplug("memory").needs(MEMORY),
        Field::new("balloon", Type::Size(MIB), "The least that ballooning leaves it. 0 turns that off.")
            .live()
            .needs(MEMORY),
        Field::new("shares", Type::Int(0, 50_000), "Its weight in auto-ballooning.")
            .default("1000")
            .live()
            .needs(MEMORY),
        flag("allow_ksm", true, "Let the host merge its pages.").wire("allow-ksm").since(9, 1).needs(MEMORY),
        choice("hugepages", &["any", "2", "1024"], "Back its memory by huge pages of this many MiB.").root_only(),
    ]
}

fn machine() -> Vec<Field> {
    let agent = vec![
        flag("enabled", false, "Talk to the guest agent.").bare(),
        flag("fstrim_cloned_disks", false, "Trim after a disk move or a migration.").live(),
        flag("freeze_fs_on_backup", true, "Freeze its file systems for a backup.").wire("freeze-fs-on-backup"),
        choice("type", &["virtio", "isa"], "The agent's channel.").default("virtio"),
    ];
    let device = Type::pattern(r"(ide|sata|scsi|virtio|net|hostpci|usb)\d+", "a slot such as scsi0 or net0");
    let boot = vec![
        Field::new("order", Type::list(device, ';'), "The devices to try, in order.").kept(),
        Field::new("legacy", Type::pattern("[acdn]{1,4}", "`order=scsi0;net0`, or a list of slots"), "The old form.")
            .bare(),
    ];
    let machine = vec![
        Field::new("type", Type::Text(Format::Machine), "`q35` accepts any `pc-q35-N`.").bare().default("pc"),
        choice("viommu", &["intel", "virtio"], "A virtual IOMMU.").since(8, 2),
        Field::new("aw_bits", Type::Int(32, 64), "The address width of that IOMMU.").wire("aw-bits").since(9, 1),
        Field::new("enable_s3", Type::Bool, "Allow suspending to memory.").wire("enable-s3"),
        Field::new("enable_s4", Type::Bool, "Allow suspending to disk.").wire("enable-s4"),
    ];
    let vga = vec![
        choice("type", DISPLAYS, "The graphics card.").bare().default("std"),
        Field::new("memory", Type::Int(4, 512), "Video memory in MiB."),
        choice("clipboard", &["vnc"], "Share the clipboard over VNC.").since(8, 1),
    ];
    let mut smbios = vec![
        shaped("uuid", ("[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}", "a UUID"), "The system's UUID.")
            .kept()
            .generated(),
        flag("base64", false, "The texts are given as Base64. Plain text needs no flag."),
    ];
    smbios.extend(smbios::TEXTS.map(|name| Field::new(name, Type::Text(Format::Exact), "An SMBIOS text.")));
    let watchdog = vec![
        choice("model", &["i6300esb", "ib700"], "The emulated card.").bare(),
        choice("action", &["reset", "shutdown", "poweroff", "pause", "debug", "none"], "What it does when it fires."),
    ];
    let features = Type::set(Type::Enum(&["network", "disk", "usb", "cpu", "memory", "cloudinit", "0", "1"]), ',');
    vec![
        Field::new("boot", Type::Props(boot), "The boot order. A plain list of slots works too.").needs(DISK),
        Field::new("agent", Type::Props(agent), "The QEMU guest agent.").needs(OPTIONS),
        choice("ostype", OS_TYPES, "The family of its operating system.")
            .default("other")
            .initial("l26")
            .needs(OPTIONS),
        choice("bios", &["seabios", "ovmf"], "The firmware.").default("seabios").needs(OPTIONS),
        Field::new("machine", Type::Props(machine), "The emulated chipset.").needs(HARDWARE),
        choice("scsihw", CONTROLLERS, "The SCSI controller.")
            .default("lsi")
            .initial("virtio-scsi-single")
            .needs(HARDWARE),
        Field::new("vga", Type::Props(vga), "The display.").needs(HARDWARE),
        Field::new("hotplug", features, "What may change while it runs. 0 is nothing.")
            .default("network,disk,usb")
            .live()
            .needs(HARDWARE),
        Field::new("smbios1", Type::Props(smbios), "What its firmware says about the system.").needs(HARDWARE),
        Field::new("watchdog", Type::Props(watchdog), "A hardware watchdog.").needs(HARDWARE),
        flag("tablet", true, "A USB tablet as its pointer.").hotplug("usb").needs(HARDWARE),
        flag("acpi", true, "Offer ACPI.").needs(HARDWARE),
        flag("kvm", true, "Use hardware virtualisation.").needs(HARDWARE),
        flag("reboot", true, "Let it reboot. Otherwise it exits.").needs(OPTIONS),
        flag("freeze", false, "Start it paused.").needs(POWER),
        Field::new("localtime", Type::Bool, "Its clock shows local time.").needs(OPTIONS),
        choice("keyboard", KEYBOARDS, "The VNC keyboard layout.").needs(OPTIONS),
        Field::new("migrate_downtime", FRACTION, "Seconds of pause that a migration may cause.").live().needs(OPTIONS),
        Field::new("migrate_speed", Type::COUNT, "A limit for migrations in MB/s.").default("0").live().needs(OPTIONS),
        Field::new("vmstatestorage", ID, "Where its memory is saved.")
            .refers_to(STORAGE)
            .never_sensitive()
            .live()
            .needs(DISK),
        choice("arch", &["x86_64", "aarch64"], "The emulated architecture.").root_only(),
        text("args", "Further arguments for QEMU.").root_only(),
    ]
}

fn disks() -> Vec<Field> {
    let format = choice("format", &["raw", "qcow2", "vmdk"], "A change converts it.").default("raw").kept().live();
    let import = Field::new("import_from", fields::VOLUME, "An image to start from: `import` content, or a volume.")
        .wire("import-from")
        .reference(Target::Parsed(super::ova::file_key), Strength::Holds);
    let stored = [fields::volume("file"), vec![import.mode(FieldMode::Origin), format.generated()]].concat();
    let mut drive = vec![
        shaped(
            "cdrom",
            (r"none|cdrom|[A-Za-z][\w.-]*:.+|/.*", "an ISO as `STORAGE:iso/NAME`, or `none`"),
            "An ISO, or `none` for an empty drive.",
        )
        .refers_to(VOLUME_ID)
        .kept()
        .live()
        .needs(&["VM.Config.CDROM"]),
        choice("cache", &["none", "writethrough", "writeback", "unsafe", "directsync"], "The host's cache mode."),
        choice("discard", &["on", "ignore"], "Pass trims on to the storage.").default("ignore"),
        choice("aio", &["native", "threads", "io_uring"], "How the host does I/O."),
        flag("backup", true, "Include it in backups.")
            .on(When::SwitchedOff, Cost::Loses("future backups of {slot}"))
            .live(),
        flag("replicate", true, "Include it in replication.")
            .on(When::SwitchedOff, Cost::Loses("the replication of {slot}"))
            .live(),
        flag("shared", false, "Every node has this volume.").live(),
        Field::new("detect_zeroes", Type::Bool, "Optimise writes of zeros."),
        shaped(
            "serial",
            ("[A-Za-z0-9%_.!~*'()-]{1,60}", "up to 60 characters, percent-encoded"),
            "The serial number that it reports, percent-encoded.",
        ),
        choice("rerror", &["ignore", "report", "stop"], "What a read error does."),
        choice("werror", &["enospc", "ignore", "report", "stop"], "What a write error does."),
    ];
    let limit = |name: &str| if name.ends_with("_length") { Type::Int(1, i64::MAX) } else { Type::COUNT };
    drive.extend(OPERATION_LIMITS.iter().map(|name| Field::new(name, limit(name), "An I/O limit.").live()));
    drive.extend(RATE_LIMITS.iter().map(|name| Field::new(name, FRACTION, "An I/O limit in MB/s.").live()));
    let emulated = vec![
        flag("ssd", false, "Show it as an SSD."),
        shaped("wwn", ("0x[0-9A-Fa-f]{16}", "`0x` and 16 hexadecimal digits"), "The world-wide name that it reports."),
    ];
    let threaded = vec![flag("iothread", false, "Give it an I/O thread."), flag("ro", false, "Read-only.")];
    let scsi = vec![
        Field::new("queues", Type::Int(2, i64::MAX), "The number of queues."),
        flag("scsiblock", false, "Pass a host block device through whole."),
        shaped(
            "vendor",
            ("[A-Za-z0-9_ -]{1,8}", "up to 8 letters, digits, spaces, `_` and `-`"),
            "The vendor that it reports.",
        ),
        shaped(
            "product",
            ("[A-Za-z0-9_ -]{1,16}", "up to 16 letters, digits, spaces, `_` and `-`"),
            "The product that it reports.",
        ),
    ];
    let efi = vec![
        choice("efitype", &["2m", "4m"], "The size of the store.").default("2m").initial("4m").mode(FieldMode::Fixed),
        flag("pre_enrolled_keys", false, "Start with Secure Boot keys.")
            .wire("pre-enrolled-keys")
            .mode(FieldMode::Fixed),
        choice(
            "ms_cert",
            &["2011", "2023", "2023w", "2023k"],
            "Its newest Microsoft certificates. `2023k` enrols all.",
        )
        .wire("ms-cert")
        .kept()
        .generated()
        .since(9, 1),
    ];
    let tpm = vec![
        choice("version", &["v1.2", "v2.0"], "The TPM's version.")
            .default("v1.2")
            .initial("v2.0")
            .mode(FieldMode::Fixed),
    ];
    // Proxmox decides the size of these two itself.
    let mut tiny = stored.clone();
    tiny.iter_mut().filter(|field| field.name == "size").for_each(|field| field.mode = FieldMode::Setting);
    let slot = |name, count, parts: &[&[Field]], doc| Field::new(name, Type::Props(parts.concat()), doc).slots(count);
    vec![
        slot("scsi", 31, &[&stored, &drive, &emulated, &threaded, &scsi], "A SCSI disk or CD-ROM."),
        slot("virtio", 16, &[&stored, &drive, &threaded], "A VirtIO block device."),
        slot("sata", 6, &[&stored, &drive, &emulated], "A SATA disk or CD-ROM."),
        slot("ide", 4, &[&stored, &drive, &emulated], "An IDE disk or CD-ROM."),
        slot("efidisk", 1, &[&tiny, &efi], "The store for EFI variables."),
        slot("tpmstate", 1, &[&tiny, &tpm], "A TPM and its state."),
    ]
}

fn nic() -> Field {
    let card = vec![
        choice("model", NIC_MODELS, "The emulated card.").bare().kept().initial("virtio"),
        Field::new("mtu", Type::Int(1, 65_520), "1 takes the bridge's."),
        Field::new("queues", Type::Int(0, 64), "The number of packet queues."),
        Field::new("host_tunnel", Type::Bool, "Offload UDP tunnels to the host.").wire("host-tunnel").since(9, 2),
    ];
    let addresses = fields::addresses(&["dhcp"], &["dhcp", "auto"]).into_iter().map(|field| field.needs(CLOUD_INIT));
    let parts = [
        fields::nic("macaddr", Type::pattern(r"\d+(-\d+)?", "a VLAN ID or a range such as 10-20")),
        addresses.collect(),
        card,
    ]
    .concat();
    Field::new("net", Type::Props(parts), "A network card. Its addresses are set through cloud-init.").slots(32)
}

fn devices() -> Vec<Field> {
    let mapping =
        Field::new("mapping", ID, "A resource mapping, which a token can use.").refers_to(MAPPING).may_be_missing();
    let address = Type::pattern(
        r"([0-9A-Fa-f]{4,}:)?[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}(\.[0-9A-Fa-f])?",
        "a PCI address such as 0000:01:00.0",
    );
    let pci = vec![
        Field::new("host", Type::list(address, ';'), "The host's PCI addresses.").bare().root_only(),
        mapping.clone(),
        flag("pcie", false, "Plug it into PCI Express."),
        flag("rombar", true, "Show its ROM."),
        shaped("romfile", ("[^,;]+", "a file name without `;`"), "A ROM file on the host.").root_only(),
        flag("x_vga", false, "Make it the primary GPU.").wire("x-vga"),
        flag("legacy_igd", false, "Pass Intel graphics through in legacy mode.").wire("legacy-igd"),
        choice("driver", &["vfio", "keep"], "`keep` leaves the host's driver bound.").default("vfio").since(9, 1),
        shaped("mdev", (r"[^/.:]+", "a type without `/`, `.` or `:`"), "The type of mediated device."),
        shaped("vendor_id", PCI_ID, "The vendor ID that the guest sees.").wire("vendor-id"),
        shaped("device_id", PCI_ID, "The device ID that the guest sees.").wire("device-id"),
        shaped("sub_vendor_id", PCI_ID, "The subsystem vendor ID that the guest sees.").wire("sub-vendor-id"),
        shaped("sub_device_id", PCI_ID, "The subsystem device ID that the guest sees.").wire("sub-device-id"),
    ];
    let usb = vec![
        shaped(
            "host",
            (
                r"(0x)?[0-9A-Fa-f]{4}:(0x)?[0-9A-Fa-f]{4}|\d+-\d+(\.\d+)*|[Ss][Pp][Ii][Cc][Ee]",
                "a port such as 1-2.3, an ID such as 046d:c52b, or `spice`",
            ),
            "A port, `vendor:product` or `spice`.",
        )
        .bare(),
        mapping,
        flag("usb3", false, "Use USB 3."),
    ];
    let share = vec![
        Field::new("dirid", ID, "A directory mapping.").refers_to(MAPPING).may_be_missing().bare().required(),
        choice("cache", &["auto", "always", "metadata", "never"], "The guest's cache policy.").default("auto"),
        flag("direct_io", false, "Honour O_DIRECT.").wire("direct-io"),
        flag("expose_acl", false, "Pass POSIX ACLs through.").wire("expose-acl"),
        flag("expose_xattr", false, "Pass extended attributes through.").wire("expose-xattr"),
    ];
    let ranges = || Type::list(Type::pattern(r"\d+(-\d+)?", "a number or a range such as 0-3"), ';');
    let numa = vec![
        Field::new("cpus", ranges(), "The CPUs in this node.").required(),
        Field::new("memory", Type::Size(MIB), "The memory in this node."),
        Field::new("hostnodes", ranges(), "The host nodes to use."),
        choice("policy", &["preferred", "bind", "interleave"], "How host memory is allocated."),
    ];
    let audio = vec![
        choice("device", &["ich9-intel-hda", "intel-hda", "AC97"], "The sound card.").required(),
        choice("driver", &["spice", "none"], "Where the sound goes.").default("spice"),
    ];
    let rng = vec![
        choice("source", &["/dev/urandom", "/dev/random", "/dev/hwrng"], "The host's source.").bare().required(),
        Field::new("max_bytes", Type::COUNT, "Bytes per period.").default("1024"),
        Field::new("period", Type::COUNT, "In milliseconds.").default("1000"),
    ];
    vec![
        Field::new("hostpci", Type::Props(pci), "A PCI device of the host.").slots(16),
        Field::new("usb", Type::Props(usb), "A USB device of the host.").slots(14).hotplug("usb"),
        Field::new("serial", Type::pattern("socket|/dev/.+", "`socket` or a host device"), "A serial port.").slots(4),
        Field::new("virtiofs", Type::Props(share), "A shared host directory.").slots(10).since(8, 4).needs(DISK),
        Field::new("numa", Type::Props(numa), "A NUMA node.").slots(8).needs(CPU),
        Field::new("audio", Type::Props(audio), "Sound.").slots(1),
        Field::new("rng", Type::Props(rng), "A random number generator.").slots(1),
    ]
}

fn cloud_init() -> Vec<Field> {
    let raw = |name, doc| Field::new(name, Type::Text(Format::Exact), doc).write_only().mode(FieldMode::Setting);
    let slot = Type::pattern(r"ide[0-3]|sata[0-5]|scsi([0-9]|[12][0-9]|30)", "an IDE, SATA or SCSI slot, such as ide2");
    let snippet = |name, doc| {
        shaped(name, (r"[A-Za-z][\w.-]*:snippets/[^/]+", "a snippet as `STORAGE:snippets/NAME`"), doc)
            .refers_to(VOLUME_ID)
    };
    let custom = vec![
        snippet("user", "User data, in place of `user`, `password`, `ssh_keys` and `upgrade`."),
        snippet("network", "A network configuration, in place of the NICs' addresses."),
        snippet("vendor", "Vendor data."),
        snippet("meta", "Meta data, with the instance ID."),
    ];
    vec![
        text("user", "The user to create.").wire("ciuser"),
        Field::new("password", Type::Text(Format::Exact), "That user's password.").wire("cipassword").write_only(),
        Field::new("ssh_keys", fields::ssh_keys(), "That user's public keys.").wire("sshkeys"),
        Field::new("nameservers", Type::list(Type::Text(Format::Ip), ' '), "DNS servers.").wire("nameserver"),
        text("search_domain", "The DNS search domain.").wire("searchdomain"),
        flag("upgrade", true, "Upgrade packages at first boot.").wire("ciupgrade").since(8, 0),
        choice("type", &["nocloud", "configdrive2", "opennebula"], "The format of the drive.").wire("citype"),
        Field::new("storage", ID, "Where Proxmox's drive is made. By default beside the first disk.")
            .refers_to(STORAGE)
            .never_sensitive()
            .mode(FieldMode::Setting),
        Field::new("slot", slot, "Where the drive goes. By default the first free IDE slot from ide2.")
            .never_sensitive()
            .mode(FieldMode::Setting),
        Field::new("custom", Type::Props(custom), "Existing snippets for Proxmox's drive.").wire("cicustom"),
        raw("user_data", "Raw user data. A declared `user`, `password`, `ssh_keys` and `upgrade` are added to it."),
        raw("network_config", "A raw network configuration. By default it comes from `networks`."),
        raw("vendor_data", "Raw vendor data."),
        Field::new(
            "iso_storage",
            ID,
            "Where the ISO goes. By default a shared storage if the disks are on one, or else `local`.",
        )
        .refers_to(STORAGE)
        .never_sensitive()
        .mode(FieldMode::Setting),
    ]
}
