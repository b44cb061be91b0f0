//! Creating a guest. Its VMID is claimed before the reply, and its real config is written when the task ends.

use super::capabilities::qemu_version;
use super::privileges::{ContainerMode, PrivilegeCheck};
use super::{archives, checks, drives, job, options, power};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::api::storage::check_volume_access;
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::generate::{now, uuid};
use crate::sandbox::jobs::JobOutcome;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{BUSES, Guest, GuestType, is_cdrom, print_boot_order};
use crate::sandbox::state::ha::{Resource, sid_of};
use crate::sandbox::state::tasks::Claims;
use crate::sandbox::text::{Map, is_slot, map_of, split_slot};

const DISTRIBUTIONS: [&str; 10] =
    ["debian", "devuan", "ubuntu", "centos", "fedora", "opensuse", "archlinux", "alpine", "gentoo", "nixos"];

pub fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    if archives::is_restore(call) {
        return archives::restore(cluster, call);
    }
    let kind = call.kind();
    let vmid = call.vmid();
    let prefix = format!("unable to create {} {vmid} - ", kind.label());
    let privileges = PrivilegeCheck::for_guest(cluster, call, vmid);
    privileges.check_creation()?;
    if call.flag("ha-managed") {
        cluster.require(&call.caller, "/", "Sys.Console")?;
    }

    let mut config = options::sent(cluster, call)?;
    let mode = ContainerMode::from_option(call.optional_flag("unprivileged").unwrap_or(cluster.major >= 9));
    for (key, value) in config.iter().filter(|(key, _)| *key != "unprivileged") {
        privileges.check_option(key, None, Some(value), mode)?;
    }
    if kind == GuestType::Container {
        prepare_container(cluster, call, &mut config, mode)?;
    }
    let locations = drives::check(cluster, call, &config)?;
    checks::cpu_model(cluster, call, None, call.get("cpu"))?;
    let claimed = cluster.claim(kind, call.node(), vmid, "create");
    claimed.map_err(|error| error.prefixed(kind.pick(&prefix, "")))?;

    let job = job(call, move |cluster, call| cluster.all_or_nothing(|cluster| finish(cluster, call, config)));
    let job = job.using(locations).claiming(Claims { stub: Some(vmid), locked: None }).failing_as(prefix);
    Ok(Answer::Task(job.task(call.node(), kind.task("create"), vmid)))
}

fn prepare_container(cluster: &Cluster, call: &Call, config: &mut Map, mode: ContainerMode) -> Result<()> {
    if let Some(tags) = call.get("tags") {
        PrivilegeCheck::for_guest(cluster, call, call.vmid()).check_tags(None, Some(tags))?;
    }
    if mode == ContainerMode::Privileged && cluster.major >= 9 {
        cluster.require(&call.caller, "/", "Sys.Modify")?;
    }
    let ostemplate = call.text("ostemplate");
    let misplaced = cluster.parse_volume(ostemplate).is_ok_and(|volume| volume.name.content != "vztmpl");
    refuse_if!(misplaced, "unable to use volume {ostemplate} - content type needs to be 'vztmpl'");
    check_volume_access(cluster, &call.caller, ostemplate)?;
    options::check_ssh_keys(call.text("ssh-public-keys"))?;
    let has_mounts = config.keys().any(|key| is_slot(key, "mp"));
    refuse_if!(
        has_mounts && !config.contains_key("rootfs"),
        "mount points configured, but 'rootfs' not set - aborting"
    );
    let empty = Guest::new(GuestType::Container, call.node(), call.vmid(), Map::new());
    config.iter().try_for_each(|(key, value)| checks::option(cluster, &empty, key, value))?;

    config.retain(|key, _| key != "unprivileged" && !is_slot(key, "unused"));
    if mode == ContainerMode::Unprivileged {
        config.insert("unprivileged".into(), "1".into());
    }
    let ostype = DISTRIBUTIONS.into_iter().find(|name| ostemplate.contains(name)).unwrap_or("unmanaged");
    for (key, value) in [
        ("rootfs", format!("{}:4", call.get("storage").unwrap_or("local"))),
        ("hostname", format!("CT{}", call.vmid())),
        ("memory", "512".into()),
        ("swap", "512".into()),
        ("arch", "amd64".into()),
        ("ostype", ostype.into()),
    ] {
        config.entry(key.into()).or_insert(value);
    }
    Ok(())
}

fn finish(cluster: &mut Cluster, call: &Call, mut config: Map) -> Result<JobOutcome> {
    let kind = call.kind();
    config.retain(|_, value| !value.is_empty());
    let mut guest = Guest::new(kind, call.node(), call.vmid(), config);
    if kind == GuestType::Container {
        unpack_template(cluster, call, &mut guest)?;
    }
    // Version 8 stores a new VM's tags as they were sent.
    if let Some(tags) = call.get("tags").filter(|_| kind == GuestType::Container || cluster.major >= 9) {
        PrivilegeCheck::for_guest(cluster, call, guest.vmid).check_tags(None, Some(tags))?;
        guest.set("tags", options::tags(cluster, tags));
    }
    let mut wanted: Vec<_> = guest.drives().map(|(key, drive)| (key.to_owned(), drive.to_owned())).collect();
    wanted.sort_by_key(|(key, _)| key != "rootfs");
    if kind == GuestType::Vm {
        guest.config.iter().try_for_each(|(key, value)| checks::option(cluster, &guest, key, value))?;
    }
    for (key, drive) in wanted {
        let drive = drives::allocate_or_find(cluster, &guest, &key, &drive)?;
        if let Some(volid) = drives::stored_volume(&drive).filter(|_| kind == GuestType::Container) {
            drives::check_mountable(cluster.volume(&guest.node, volid)?)?;
        }
        guest.set(&key, drive);
    }
    if kind == GuestType::Vm {
        add_generated(cluster, &mut guest);
    }
    guest.pool = call.get("pool").filter(|pool| cluster.pools.contains_key(*pool)).map(Into::into);
    if call.flag("ha-managed") {
        let options = map_of([("state", if call.flag("start") { "started" } else { "stopped" })]);
        cluster.save_resource(&sid_of(&guest), Resource { options, ..Resource::default() });
    }
    let next = (call.flag("start") && !call.flag("ha-managed")).then(|| power::start_task(call));
    cluster.record("create", &guest);
    cluster.save(guest);
    Ok(JobOutcome { next, ..JobOutcome::default() })
}

fn unpack_template(cluster: &Cluster, call: &Call, container: &mut Guest) -> Result<()> {
    let Some(image) = &cluster.volume(call.node(), call.text("ostemplate"))?.image else { return Ok(()) };
    image.impose(&mut container.config);
    for (key, nic) in container.config.iter_mut().filter(|(key, _)| is_slot(key, "net")) {
        *nic = cluster.fields(GuestType::Container).reprint(key, nic, |_| {});
    }
    Ok(())
}

fn add_generated(cluster: &Cluster, vm: &mut Guest) {
    if let Some(machine) = options::pinned_machine(cluster, vm.get("ostype").unwrap_or_default(), vm.get("machine")) {
        vm.set("machine", machine);
    }
    let (major, minor) = qemu_version(cluster);
    for (key, value) in [
        ("boot", default_boot_order(vm)),
        ("smbios1", format!("uuid={}", uuid())),
        ("vmgenid", uuid()),
        ("meta", format!("creation-qemu={major}.{minor}.0,ctime={}", now())),
    ] {
        vm.config.entry(key.into()).or_insert(value);
    }
}

/// The first disk, the first CD-ROM and the first NIC.
fn default_boot_order(vm: &Guest) -> String {
    let first = |family, is_wanted: fn(&str) -> bool| {
        let slots = vm.slots(family).filter(|(_, value)| is_wanted(value));
        slots.map(|(key, _)| key).min_by_key(|key| split_slot(key).1)
    };
    let disk = BUSES.into_iter().find_map(|bus| first(bus, |drive| !is_cdrom(drive)));
    let cdrom = BUSES.into_iter().find_map(|bus| first(bus, is_cdrom));
    let nic = first("net", |_| true);
    print_boot_order(&[disk, cdrom, nic].into_iter().flatten().collect::<Vec<_>>())
}
