//! Software-defined networks: applying what is staged, and the lock that version 9 has for it.

mod checks;
mod fabrics;
mod ipam;
mod objects;
mod servers;
mod views;

pub use self::servers::{DNS_SERVERS, IPAMS};
use super::call::{Answer, Call, data, nothing};
use super::router::{Route, delete, get, post, put};
use super::sections::failed;
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::generate::uuid;
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sdn::{Lock, of_kind};

pub fn routes() -> Vec<Route> {
    let releasing = "lock-token@9 release-lock@9:bool";
    let own = [
        put("/cluster/sdn", apply).takes(releasing),
        post("/cluster/sdn/rollback", roll_back).takes(releasing).since(9),
        post("/cluster/sdn/lock", lock).takes("allow-pending:bool").since(9),
        delete("/cluster/sdn/lock", unlock).takes("force:bool lock-token").since(9),
    ];
    own.into_iter()
        .map(|route| route.needs("/sdn", "SDN.Allocate"))
        .chain([get("/cluster/sdn/ipams/{ipam}/status", ipam::status)])
        .chain(fabrics::routes())
        .chain(objects::routes())
        .collect()
}

fn check_lock(cluster: &Cluster, call: &Call) -> Result<()> {
    let held = cluster.sdn.lock.get(&Lock);
    refuse_if!(held.is_some_and(|token| token != call.text("lock-token")), "invalid lock token provided!");
    Ok(())
}

/// Proxmox documents a default of 1 for `release-lock`, and does not apply it.
fn release_if_asked(cluster: &mut Cluster, call: &Call) {
    if call.flag("release-lock") {
        cluster.sdn.lock.remove(&Lock);
    }
}

fn lock(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let refusal = "could not acquire lock for SDN config";
    refuse_if!(!cluster.sdn.lock.is_empty(), "{refusal}: invalid lock token provided!");
    // Proxmox overlooks staged fabrics here.
    let differs = |kind: &&str| of_kind(&cluster.sdn.staged, kind) != of_kind(&cluster.sdn.running, kind);
    let pending = ["zones", "vnets", "subnets", "controllers"].iter().any(differs);
    refuse_if!(pending && !call.flag("allow-pending"), "{refusal}: configuration has pending changes");
    let token = uuid();
    cluster.sdn.lock.insert(Lock, token.clone());
    data(token)
}

fn unlock(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    if !call.flag("force") {
        check_lock(cluster, call).map_err(|error| error.prefixed("could not release lock: "))?;
    }
    cluster.sdn.lock.remove(&Lock);
    nothing()
}

fn roll_back(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_lock(cluster, call).map_err(failed("rollback"))?;
    cluster.sdn.staged.replace_rows(cluster.sdn.running.clone());
    release_if_asked(cluster, call);
    nothing()
}

/// Commits at once. The task then reloads every node, which applies whatever anyone has staged there.
fn apply(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_lock(cluster, call).map_err(|error| error.prefixed("could not commit SDN config: "))?;
    cluster.sdn.running.replace_rows(cluster.sdn.staged.clone());
    release_if_asked(cluster, call);
    let job = Job::new(|cluster| {
        // Each node has a task of its own. Neither its failure nor a node out of reach shows in this one's status.
        for node in Vec::from_iter(cluster.nodes.keys().filter(|node| cluster.is_online(node)).cloned()) {
            let task = cluster.tasks.draft(&node, "srvreload", "networking", "root@pam");
            let number = task.number;
            cluster.tasks.add(task);
            let status = cluster.reload_network(&node).map_or_else(|error| error.to_string(), |()| "OK".to_owned());
            cluster.tasks.end(number, status);
        }
        Ok(JobOutcome::default())
    });
    Ok(Answer::Task(job.task(call.contacted_node(cluster), "reloadnetworkall", "")))
}
