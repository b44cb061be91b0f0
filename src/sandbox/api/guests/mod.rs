//! VMs and containers. One handler serves both wherever they behave alike.

mod addresses;
mod agent;
mod archives;
mod capabilities;
mod checks;
mod clone;
mod cloudinit;
mod create;
mod destroy;
mod devices;
mod disks;
mod drives;
mod hardware;
pub mod migrate;
mod options;
mod pending;
pub mod power;
mod preconditions;
mod privileges;
mod read;
mod snapshots;
mod suspend;
mod template;
mod update;

use super::call::Call;
use super::router::{Route, delete, get, post, put};
use crate::sandbox::error::Result;
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::locks::Lock;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::GuestType;
use crate::sandbox::state::tasks::Claims;

const GUEST: &str = "/vms/{vmid}";

pub fn routes() -> Vec<Route> {
    [
        common_routes(GuestType::Vm),
        common_routes(GuestType::Container),
        own_routes(),
        agent::routes(),
        capabilities::routes(),
        archives::routes(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn common_routes(kind: GuestType) -> Vec<Route> {
    let all = format!("/nodes/{{node}}/{}", kind.name());
    let one = |rest: &str| format!("{all}/{{vmid}}{rest}");
    let power = |verb: &str, handler| post(&one(&format!("/status/{verb}")), handler).needs(GUEST, "VM.PowerMgmt");
    vec![
        get(&one("/pending"), read::pending).needs(GUEST, "VM.Audit"),
        get(&one("/config"), read::config).takes("current:bool snapshot:id").needs(GUEST, "VM.Audit"),
        get(&one("/status/current"), read::status).needs(GUEST, "VM.Audit"),
        get(&all, read::index).takes(kind.pick("full:bool", "")),
        post(&all, create::create)
            .takes("!vmid:vmid bwlimit:num(0..) ha-managed@9:bool pool:pool start:bool storage:storage")
            .takes(kind.pick(
                "+vm archive force>archive:bool unique>archive:bool live-restore:bool import-working-storage:storage",
                "+container !ostemplate:text(..255) force:bool ignore-unpack-errors:bool password:text(5..)
                 restore:bool ssh-public-keys unique>restore:bool",
            )),
        configuring(kind, put(&one("/config"), update::put)),
        delete(&one(""), destroy::destroy)
            .takes("destroy-unreferenced-disks:bool purge:bool")
            .takes(kind.pick("skiplock:bool", "force:bool"))
            .without_quorum()
            .needs(GUEST, "VM.Allocate"),
        power("start", power::start).takes(kind.pick("skiplock:bool timeout:int(0..)", "skiplock:bool debug:bool")),
        power("stop", power::stop)
            .takes("overrule-shutdown:bool skiplock:bool")
            .takes(kind.pick("keepActive:bool timeout:int(0..)", ""))
            .without_quorum(),
        power("shutdown", power::shutdown)
            .takes("forceStop:bool timeout:int(0..)")
            .takes(kind.pick("keepActive:bool skiplock:bool", ""))
            .without_quorum(),
        power("reboot", power::reboot).takes("timeout:int(0..)"),
        post(&one("/clone"), clone::clone)
            .takes("!newid:vmid bwlimit:num(0..) description full:bool pool:pool snapname:id")
            .takes("storage:storage target:node")
            .takes(kind.pick("name:dns format:raw|qcow2|vmdk", "hostname:dns"))
            .needs(GUEST, "VM.Clone"),
        post(&one("/template"), template::convert).needs(GUEST, "VM.Allocate").without_quorum(),
        post(&one("/migrate"), migrate::migrate)
            .takes("!target:node bwlimit:num(0..) online:bool")
            .takes(kind.pick(
                "force:bool migration_network:cidr migration_type:secure|insecure targetstorage
                 with-conntrack-state@9:bool with-local-disks:bool",
                "restart:bool target-storage timeout:int",
            ))
            .needs(GUEST, "VM.Migrate"),
        put(&one("/resize"), disks::resize)
            .takes(r"!disk !size:re(\+?\d+(\.\d+)?[KMGT]?) digest:text(..40)")
            .takes(kind.pick("skiplock:bool", ""))
            .needs(GUEST, "VM.Config.Disk")
            .without_quorum(),
        post(&one(kind.pick("/move_disk", "/move_volume")), disks::relocate)
            .takes("!storage:storage bwlimit:num(0..) delete:bool digest:text(..40)")
            .takes(kind.pick("!disk format:raw|qcow2|vmdk", "!volume"))
            .needs(GUEST, "VM.Config.Disk")
            .without_quorum(),
        get(&one("/snapshot"), snapshots::index).needs(GUEST, "VM.Audit"),
        post(&one("/snapshot"), snapshots::create)
            .takes("!snapname:id description")
            .takes(kind.pick("vmstate:bool", ""))
            .needs(GUEST, "VM.Snapshot")
            .without_quorum(),
        get(&one("/snapshot/{snapname}/config"), snapshots::config)
            .needs(GUEST, "VM.Snapshot|VM.Snapshot.Rollback|VM.Audit"),
        post(&one("/snapshot/{snapname}/rollback"), snapshots::roll_back)
            .takes("start:bool")
            .needs(GUEST, "VM.Snapshot|VM.Snapshot.Rollback")
            .without_quorum(),
        delete(&one("/snapshot/{snapname}"), snapshots::delete)
            .takes("force:bool")
            .needs(GUEST, "VM.Snapshot")
            .without_quorum(),
        get(&one("/feature"), snapshots::feature)
            .takes("!feature:snapshot|clone|copy snapname:id")
            .needs(GUEST, "VM.Audit"),
    ]
}

fn own_routes() -> Vec<Route> {
    let vm = |rest: &str| format!("/nodes/{{node}}/qemu/{{vmid}}{rest}");
    vec![
        configuring(GuestType::Vm, post(&vm("/config"), update::post))
            .takes("background_delay:int(1..30) import-working-storage:storage"),
        get(&vm("/migrate"), preconditions::read).takes("target:node").needs(GUEST, "VM.Migrate"),
        post(&vm("/status/suspend"), suspend::suspend)
            .takes("skiplock:bool statestorage>todisk:storage todisk:bool")
            .needs(GUEST, "VM.PowerMgmt")
            .without_quorum(),
        post(&vm("/status/resume"), suspend::resume)
            .takes("skiplock:bool")
            .needs(GUEST, "VM.PowerMgmt")
            .without_quorum(),
        get(&vm("/cloudinit"), cloudinit::changes).needs(GUEST, "VM.Audit"),
        get(&vm("/cloudinit/dump"), cloudinit::dump).takes("!type:user|network|meta").needs(GUEST, "VM.Audit"),
        put(&vm("/cloudinit"), cloudinit::regenerate).needs(GUEST, "VM.Config.Cloudinit"),
        get(&vm("/agent/network-get-interfaces"), addresses::of_vm),
        get("/nodes/{node}/lxc/{vmid}/interfaces", addresses::of_container).needs(GUEST, "VM.Audit"),
    ]
}

fn configuring(kind: GuestType, route: Route) -> Route {
    let any_of = kind.pick(
        "VM.Config.Disk|VM.Config.CDROM|VM.Config.CPU|VM.Config.Memory|VM.Config.Network|\
         VM.Config.HWType|VM.Config.Options|VM.Config.Cloudinit",
        "VM.Config.Disk|VM.Config.CPU|VM.Config.Memory|VM.Config.Network|VM.Config.Options",
    );
    let route = route.takes("delete:list(id) revert:list(id) digest:text(..40)");
    route.takes(kind.pick("+vm force>delete:bool skiplock:bool", "+container")).needs(GUEST, any_of).without_quorum()
}

/// A job that holds the file lock of the guest that the call names.
fn job(call: &Call, finish: impl FnOnce(&mut Cluster, &Call) -> Result<JobOutcome> + Send + 'static) -> Job {
    let task_call = call.clone();
    let lock = Lock::config(call.kind(), call.node(), call.vmid());
    Job::new(move |cluster| finish(cluster, &task_call)).locking(lock)
}

/// Makes a job put a `lock` key in the guest's config for as long as it runs.
fn with_config_lock(job: Job, call: &Call, lock: &'static str) -> Job {
    let task_call = call.clone();
    let claims = Claims { stub: None, locked: Some(call.vmid()) };
    job.claiming(claims).beginning(move |cluster| {
        update::check_digest(&task_call, task_call.unlocked_guest(cluster)?)?;
        cluster.check_config_writable(task_call.guest(cluster)?)?;
        cluster.set_lock(task_call.vmid(), Some(lock));
        Ok(())
    })
}
