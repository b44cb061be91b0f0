//! The ephemeral `guest_file`: the text of a file in a VM, read through its guest agent.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::{GuestSource, Leases, Source, duration, secret_text, value_field};
use crate::model::Value;
use crate::pve::{FileRead, JsonExt, file_read_privileges, route};
use crate::resource::{Desired, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Field, Problem, Schema, Type};

pub struct GuestFile(Schema);

impl GuestFile {
    pub fn new() -> Self {
        // Proxmox cuts short a request with other characters, after which the agent no longer answers.
        let path = Type::pattern(r"(/|[A-Za-z]:[\\/])[ -~]+", "an absolute path in ASCII");
        let fields = vec![
            Field::new("guest", Type::VMID, "The VM, as `vm.NAME.vmid`. It needs a guest agent.").required(),
            Field::new("path", path, "In the guest.").required(),
            Field::new("timeout", Type::TEXT, "How long an apply waits for the agent.").default("5m"),
            value_field("Its text, without a final line end."),
        ];
        Self(Schema::new("guest_file", "A file in a VM.", fields))
    }
}

fn timeout(attributes: &Attributes) -> Result<Duration, Problem> {
    duration(attributes, "timeout", Duration::from_secs(300))
}

#[async_trait]
impl Source for GuestFile {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn check(&self, attributes: &Attributes) -> Vec<Problem> {
        Vec::from_iter(timeout(attributes).err())
    }

    fn in_guest(&self) -> Option<&dyn GuestSource> {
        Some(self)
    }

    async fn open(&self, _: &Desired, _: &Leases) -> Result<Value, Problem> {
        Err(Problem::new("", "the `cluster` block cannot depend on a file that is read through the cluster"))
    }
}

/// What came of one try, if it found no fault.
enum Attempt {
    Read(Value),
    /// With the cause.
    GuestIsDown(String),
    AgentIsSilent,
}

#[async_trait]
impl GuestSource for GuestFile {
    fn needs(&self, needs: &mut RequiredPrivileges<'_>) {
        // If all of the stack's VMs are in one pool, a grant on that is enough.
        let pool = |vm: &&Desired| {
            let name = vm.attributes.get("pool").filter(|pool| !pool.marks.is_secret())?.as_str()?;
            Some(format!("/pool/{name}"))
        };
        let pools: BTreeSet<Option<String>> = needs.declared("vm").iter().map(pool).collect();
        let mut paths = if pools.len() == 1 { pools.into_iter().flatten().collect() } else { Vec::new() };
        paths.push("/vms".to_owned());
        needs.any(&paths, &["VM.Audit"]);
        needs.any(&paths, file_read_privileges(needs.reader.map_or(9, |reader| reader.cluster().version.0)));
    }

    async fn read(&self, instance: &Desired, reader: &Reader) -> Result<Value, Problem> {
        let Desired { address, attributes, .. } = instance;
        let (limit, began) = (timeout(attributes)?, Instant::now());
        let silent = format!("the guest agent of VM {} does not answer", attributes.value("guest"));
        let cause = loop {
            match attempt(attributes, reader).await? {
                Attempt::Read(text) => return Ok(text),
                Attempt::GuestIsDown(cause) => break cause,
                Attempt::AgentIsSilent if !reader.is_applying() => break silent,
                Attempt::AgentIsSilent if began.elapsed() >= limit => {
                    break format!("{silent} within {}", humantime::format_duration(limit));
                }
                Attempt::AgentIsSilent => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        };
        let message = format!("ephemeral.{address} cannot be read: {cause}");
        if reader.is_applying() { Err(Problem::new("guest", message)) } else { Ok(Value::unknown(message)) }
    }
}

async fn attempt(attributes: &Attributes, reader: &Reader) -> Result<Attempt, Problem> {
    let (guest, path) = (attributes.value("guest"), attributes.value("path"));
    let vmid = attributes.number("guest").unwrap_or_default();
    // The listing of an apply is as old as its plan.
    let cluster = if reader.is_applying() { reader.relist().await } else { Ok(reader.cluster()) };
    let cluster = cluster.map_err(|error| Problem::new("guest", format!("cannot find VM {guest}: {error}")))?;
    let node = match cluster.guests.get(&vmid) {
        Some(listed) if listed.is_container => {
            return Err(Problem::new("guest", format!("VMID {guest} is a container, which has no guest agent")));
        }
        Some(listed) => &listed.node,
        None => {
            let problem = Problem::new("guest", format!("{} sees no VM {guest}", reader.user()));
            return Err(problem.hint("name a VM of this stack as `vm.NAME.vmid`, so that it is made first"));
        }
    };
    if cluster.is_offline(node) {
        return Ok(Attempt::GuestIsDown(format!("node {node} is offline")));
    }
    let failed = |cause: &str| Problem::new("path", format!("cannot read {path} in VM {guest}: {cause}"));
    match reader.guest_file(node, vmid, path.as_str().unwrap_or_default()).await {
        FileRead::Content(bytes) => secret_text(bytes, "path").map(Attempt::Read),
        FileRead::Truncated => Err(failed("Proxmox cut it off, since it reads 16 MiB at most")),
        FileRead::Missing => Err(failed("there is no such file")
            .hint("put the `run` that writes it in `depends_on`, or give the VM `wait_for: cloud_init`")),
        FileRead::Refused(error) if error.is_forbidden() => {
            let privilege = file_read_privileges(cluster.version.0)[0];
            Err(failed(&format!("{} lacks {privilege} on /vms/{guest}", reader.user())))
        }
        FileRead::Refused(error) => Err(failed(&error.to_string())),
        FileRead::Unanswered(error) => {
            tracing::info!("{error}");
            let status = reader.get(route!("/nodes/{}/qemu/{}/status/current", node, vmid)).await;
            if status.is_ok_and(|status| status.text("status") == Some("stopped")) {
                return Ok(Attempt::GuestIsDown(format!("VM {guest} is not running")));
            }
            Ok(Attempt::AgentIsSilent)
        }
    }
}
