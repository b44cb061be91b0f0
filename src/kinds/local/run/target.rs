//! Where a command runs, and whether it may.

use serde::{Deserialize, Serialize};

use super::command;
use super::in_guest::{NOT_ON_WINDOWS, Vm};
use crate::kinds::guest::lookup::{self, FoundGuest, Lookup};
use crate::model::Key;
use crate::pve::{Cluster, JsonExt, Result};
use crate::resource::preflight::Preflight;
use crate::resource::{Desired, Diff, Observation, Reader, RequiredPrivileges};
use crate::schema::{Problem, Properties};

/// What tells a VM from one that takes its place, and outlasts a rollback and a restore.
#[derive(Clone, Serialize, Deserialize)]
pub struct GuestIdentity {
    vmid: u32,
    /// A replacement has another. A VM that is made again after someone deleted it does not.
    token: Option<String>,
    uuid: Option<String>,
    created: Option<String>,
}

impl GuestIdentity {
    pub fn is_same(&self, other: &Self) -> bool {
        // What is missing proves nothing: a VM that has lost its marker may yet be taken back.
        let differ =
            |(one, other): (&Option<String>, &Option<String>)| one.is_some() && other.is_some() && one != other;
        let pairs = [(&self.token, &other.token), (&self.uuid, &other.uuid), (&self.created, &other.created)];
        self.vmid == other.vmid && !pairs.into_iter().any(differ)
    }
}

pub struct Guest {
    pub vm: Vm,
    pub identity: GuestIdentity,
    is_own: bool,
    has_agent: bool,
    /// Only an apply finds these two out.
    is_stopped: bool,
    pub answers: bool,
}

#[derive(Default)]
pub enum Target {
    Machine,
    Guest(Guest),
    /// There is no VM with this VMID.
    Missing(u32),
    /// Its VMID is not known yet.
    #[default]
    Unknown,
}

async fn read_guest(reader: &Reader, found: FoundGuest, vmid: u32) -> Result<Guest> {
    let FoundGuest { path, config, marker, is_own, .. } = found;
    let property = |option: &str, bare: &'static str, key: &str| {
        Properties::parse(&config.get(option)?.as_text()?, bare).get(key).map(str::to_owned)
    };
    let mut guest = Guest {
        is_own,
        identity: GuestIdentity {
            vmid,
            uuid: property("smbios1", "", "uuid"),
            created: property("meta", "", "ctime"),
            token: marker.map(|it| it.token),
        },
        has_agent: property("agent", "enabled", "enabled").is_some_and(|it| ["1", "on", "yes", "true"].contains(&&*it)),
        is_stopped: false,
        answers: true,
        vm: Vm { path, is_windows: config.text("ostype").is_some_and(|ostype| ostype.starts_with('w')) },
    };
    if reader.is_applying() && reader.machine.sandbox.is_none() && guest.is_own && guest.has_agent {
        guest.answers = match reader.get(format!("{}/agent/network-get-interfaces", guest.vm.path)).await {
            Err(error) if error.is_forbidden() => return Err(error),
            reply => reply.is_ok(),
        };
        if !guest.answers {
            guest.is_stopped =
                reader.get(format!("{}/status/current", guest.vm.path)).await?.text("status") != Some("running");
        }
    }
    Ok(guest)
}

impl Target {
    /// The inner error says why the guest cannot be read now.
    pub async fn read(reader: &Reader, desired: &Desired) -> Result<std::result::Result<Self, Observation>> {
        let Some(vmid) = desired.attributes.number("guest") else {
            return Ok(Ok(if desired.attributes.has("guest") { Self::Unknown } else { Self::Machine }));
        };
        let found = match lookup::find(reader, vmid).await? {
            Lookup::Found(found) if !found.is_container => *found,
            Lookup::Found(_) | Lookup::Unlisted => return Ok(Ok(Self::Missing(vmid))),
            Lookup::Offline(node) => return Ok(Err(Observation::offline(&node))),
        };
        let node = found.node.clone();
        match read_guest(reader, found, vmid).await {
            Err(error) if error.is_node_down() => Ok(Err(Observation::offline(&node))),
            guest => Ok(Ok(Self::Guest(guest?))),
        }
    }

    /// Why no command can run there.
    pub fn obstacle(&self) -> Option<String> {
        let (vmid, why) = match self {
            Self::Missing(vmid) => return Some(format!("there is no VM {vmid}, and only a VM has a guest agent")),
            Self::Guest(guest) if !guest.is_own => (guest.identity.vmid, "is not this stack's"),
            Self::Guest(guest) if !guest.has_agent => (guest.identity.vmid, "lacks `agent: true`"),
            Self::Guest(guest) if guest.is_stopped => (guest.identity.vmid, "is stopped"),
            Self::Guest(_) | Self::Machine | Self::Unknown => return None,
        };
        Some(format!("VM {vmid} {why}, so no command is run in it"))
    }
}

fn privilege(cluster: Option<&Cluster>) -> &'static str {
    if cluster.is_some_and(|cluster| cluster.version.0 < 9) { "VM.Monitor" } else { "VM.GuestAgent.Unrestricted" }
}

pub async fn check(reader: &Reader, cluster: &Cluster, desired: &Desired, diff: &mut Diff) -> Result<()> {
    let Some(vmid) = desired.attributes.number::<u32>("guest") else { return Ok(()) };
    let target = match Target::read(reader, desired).await? {
        Ok(target) => target,
        Err(_) => {
            diff.obstacle = Some(format!("the node of VM {vmid} is offline"));
            return Ok(());
        }
    };
    diff.problems.extend(target.obstacle().map(|why| Problem::new("guest", why).unless(Key::guest(vmid))));
    if matches!(&target, Target::Guest(guest) if guest.vm.is_windows) && command::prelude(&desired.attributes).is_some()
    {
        diff.problems.push(Problem::new("args", NOT_ON_WINDOWS));
    }
    // A VM that is yet to be made may get the privilege from its pool.
    let mut preflight = Preflight::new(reader, cluster).await?;
    let privilege = privilege(Some(cluster));
    let by_pool = preflight.permissions.allows_somewhere(privilege, |path| path.starts_with("/pool"));
    if matches!(target, Target::Guest(_)) || !by_pool {
        preflight.privilege("guest", &[&format!("/vms/{vmid}")], &[privilege]);
    }
    preflight.finish(diff);
    Ok(())
}

pub fn needs(desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
    if desired.attributes.has("guest") {
        let own = desired.attributes.number::<u32>("guest").map(|vmid| format!("/vms/{vmid}"));
        let paths: Vec<String> = ["/vms".to_owned()].into_iter().chain(own).collect();
        needs.any(&paths, &[privilege(needs.reader.map(Reader::cluster).as_deref())]);
    }
}
