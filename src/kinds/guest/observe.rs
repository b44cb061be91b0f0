//! Finding a guest and reading it: one request in a plan, beside listings that all guests share.

use std::collections::HashMap;
use std::sync::Arc;

use super::cloud_init_iso::Resolver;
use super::config::{Config, Guest, static_address};
use super::ha::{self, Ha};
use super::index::GuestIndex;
use super::lock::{self, Place, Stub};
use super::oci_image::ImageDefaults;
use super::readiness::WaitFor;
use super::sleep::{self, Sleep};
use super::storage::listed_owners;
use super::tags::TagStyle;
use super::{GuestMemory, GuestQuery, GuestType, Guests, Observed, attach, boot_order, cloud_init, disks, migration};
use crate::model::{Key, Stored, Value};
use crate::pve::{Cluster, Error, Json, JsonExt, Request, Result, route};
use crate::resource::permissions::Permissions;
use crate::resource::{
    Dependent, FirstReads, Goal, Hold, KindObservation, Live, Observation, Query, Reader, Successor,
};
use crate::schema::{Attributes, Properties};

/// A guest that keeps moving or reappearing is given up on after this many listings.
const MOST_LOOKS: usize = 3;

/// Asks the one call that sees every guest, hidden ones too.
pub async fn is_free(reader: &Reader, vmid: u32) -> Result<bool> {
    match reader.query("/cluster/nextid", "vmid", vmid).await {
        Ok(_) => Ok(true),
        Err(error) if error.is_taken() => Ok(false),
        Err(error) => Err(error),
    }
}

/// The nodes that a guest is replicated to, as far as the caller can see.
pub async fn replication_targets(reader: &Reader, vmid: u32) -> Result<Vec<String>> {
    let read = async {
        match reader.get("/cluster/replication").await {
            Err(error) if error.is_forbidden() => Ok(Json::Null),
            reply => reply,
        }
    };
    let jobs = reader.once("replication", read).await?;
    let own = jobs.rows().iter().filter(|job| job.integer("guest") == Some(vmid.into()));
    Ok(own.map(|job| job.text("target").unwrap_or_default().to_owned()).collect())
}

/// Each guest's row in its node's list, which unlike the cluster's listing is current.
pub async fn node_list(reader: &Reader, guest_type: GuestType, node: &str) -> Result<Arc<HashMap<String, Json>>> {
    reader.index(node_list_request(guest_type, node), "vmid").await
}

fn node_list_request(guest_type: GuestType, node: &str) -> Request {
    // Only the full list says that a VM is paused.
    Request::get(route!("/nodes/{}/{}", node, guest_type.api())).with_some("full", guest_type.pick(Some(1), None))
}

impl FirstReads for Guests {
    fn first_reads(&self, cluster: &Cluster, key: &Key) -> Vec<Request> {
        let Some((vmid, listed)) = key.vmid().and_then(|vmid| cluster.guests.get_key_value(&vmid)) else {
            return Vec::new();
        };
        if GuestType::of(listed.is_container) != self.guest_type || cluster.is_offline(&listed.node) {
            return Vec::new();
        }
        let pending = Request::get(route!("/nodes/{}/{}/{}/pending", listed.node, self.guest_type.api(), vmid));
        vec![node_list_request(self.guest_type, &listed.node), pending]
    }
}

impl Guests {
    /// Reads a guest of which the state knows nothing.
    pub async fn look_up(&self, reader: &Reader, key: &Key, goal: Goal<'_>) -> Result<KindObservation<Observed>> {
        self.look(reader, &GuestQuery { query: Query { key, goal, record: None }, memory: &GuestMemory::default() })
            .await
    }

    pub(super) async fn look(&self, reader: &Reader, query: &GuestQuery<'_>) -> Result<KindObservation<Observed>> {
        let vmid = query.key.vmid().ok_or_else(|| Error::other(format!("{} is no guest", query.key)))?;
        let mut cluster = reader.cluster();
        for look in 0..MOST_LOOKS {
            let listed = cluster.guests.get(&vmid);
            if let Some(other) = listed.map(|guest| GuestType::of(guest.is_container)).filter(|f| *f != self.guest_type)
                && (look > 0 || !reader.is_applying())
            {
                return Ok(Observation::Blocked(format!("VMID {vmid} is taken by a {}", other.noun())).into());
            }
            // The listing of an apply is as old as its plan, and the record knows where pxctl has since put the guest.
            let recorded = query.memory.node.as_deref().filter(|_| look == 0 && reader.is_applying());
            let recorded = recorded.filter(|node| cluster.nodes.get(*node) == Some(&true));
            if let Some(node) = recorded.or(listed.map(|guest| guest.node.as_str())) {
                if cluster.is_offline(node) {
                    return Ok(Observation::offline(node).into());
                }
                match self.read(reader, query, node, vmid).await {
                    Err(error) if error.is_node_down() => return Ok(Observation::offline(node).into()),
                    Err(error) if error.is_missing() || error.is_forbidden() => {}
                    outcome => return outcome,
                }
            }
            if is_free(reader, vmid).await? {
                return self.vacancy(reader, query).await;
            }
            if listed.is_none() && (look > 0 || !reader.is_applying()) {
                break;
            }
            cluster = reader.relist().await?;
        }
        if query.memory.left_stub {
            return Ok(lock::hidden_stub(self.guest_type, vmid).into());
        }
        let user = reader.user();
        Ok(Observation::Blocked(format!(
            "VMID {vmid} is taken by a guest that {user} cannot see: it lacks VM.Audit on /vms/{vmid}"
        ))
        .into())
    }

    /// The request for a clone or a restore depends on its source, so an apply reads that here.
    async fn vacancy(&self, reader: &Reader, query: &GuestQuery<'_>) -> Result<KindObservation<Observed>> {
        if query.goal.destroys() {
            return Ok(match cloud_init::idle(reader, query, None).await? {
                Ok(idle) => KindObservation::absent(Observed::Leftovers(idle)),
                Err(unreachable) => Observation::from(unreachable).into(),
            });
        }
        attach::confirm(self.guest_type, reader, query, None).await?;
        let source = match query.goal.desired().filter(|_| reader.is_applying()) {
            Some(desired) if desired.attributes.has(super::from_archive::PATH) => {
                let ready = self.ready_to_restore(reader, desired, query.key.vmid()).await?;
                return Ok(KindObservation::absent(Observed::Archive(Box::new(ready))));
            }
            Some(desired) => self.source(reader, &desired.attributes).await?,
            None => None,
        };
        let source = source.and_then(std::result::Result::ok).map(Box::new);
        Ok(KindObservation::absent(source.map_or(Observed::Nothing, Observed::CloneSource)))
    }

    pub async fn node_list(&self, reader: &Reader, node: &str) -> Result<Arc<HashMap<String, Json>>> {
        node_list(reader, self.guest_type, node).await
    }

    async fn read(
        &self,
        reader: &Reader,
        query: &GuestQuery<'_>,
        node: &str,
        vmid: u32,
    ) -> Result<KindObservation<Observed>> {
        let path = route!("/nodes/{}/{}/{}", node, self.guest_type.api(), vmid);
        let pending = || reader.get(format!("{path}/pending"));
        let status = || reader.get(format!("{path}/status/current"));
        // In an apply the status comes first, so that the marker and the digest are the last things read before a write.
        let (listed, early) = if reader.is_applying() {
            (None, None)
        } else if reader.is_for_few_objects() {
            let (status, rows) = tokio::join!(biased; status(), pending());
            (Some(status?), Some(rows))
        } else {
            let (list, rows) = tokio::join!(biased; self.node_list(reader, node), pending());
            (list?.get(&vmid.to_string()).cloned(), Some(rows))
        };
        let status = match listed {
            Some(row) => row,
            None => status().await?,
        };
        let cluster = reader.cluster();
        let under_ha = cluster.guests.get(&vmid).is_some_and(|listed| listed.under_ha);
        let ha = Ha::read(reader, query, &ha::sid(self.guest_type, vmid), under_ha, &status).await?;
        let rows = match early {
            Some(rows) => rows?,
            None => pending().await?,
        };
        let mut config = Config::parse(&rows, vmid);
        super::operations::recognise_remains(query, &mut config);
        let place = Place { guest_type: self.guest_type, node: node.to_owned(), vmid };
        if let Some(stub) = Stub::find(query, &place, &config) {
            if let Some(obstacle) = stub.obstacle(reader).await? {
                return Ok(obstacle.into());
            }
            return Ok(KindObservation::absent(Observed::Stub(stub)));
        }
        // HA may have brought it here from the node that has the task.
        if let Some(obstacle) = lock::obstacle(reader, query, &place, &config, ha.is_moving()).await? {
            return Ok(obstacle.into());
        }
        let sleep = Sleep::of(&status, &config);
        let wakes = sleep::is_wanted_awake(query.goal);
        if sleep == Some(Sleep::Hibernated) && reader.is_applying() && !wakes && !query.goal.destroys() {
            return Ok(Observation::Unavailable { reason: sleep::hibernated(vmid), passing: false }.into());
        }
        // Writing a marker, or starting a guest again after a failure, must not wait for any storage.
        let is_marking = matches!(query.goal, Goal::Mark) && reader.is_applying();
        let listed_owners = match listed_owners(reader, node, &config).await {
            Err(unreachable) if !is_marking => return Ok(Observation::from(unreachable).into()),
            owners => owners.unwrap_or_default(),
        };
        let source = match self.present_source(reader, query).await {
            Ok(source) => source,
            Err(unreachable) => return Ok(Observation::from(unreachable).into()),
        };
        let image = ImageDefaults::take(query, &mut config);
        let mut guest = Guest {
            guest_type: self.guest_type,
            vmid,
            node: node.to_owned(),
            running: status.text("status") == Some("running") || sleep.is_some() && wakes,
            sleep,
            is_frozen: status.text("qmpstatus") == Some("prelaunch"),
            tag_style: TagStyle::read(reader, query.goal, &config).await?,
            boot_repair: boot_order::repair(reader, query, &config).await?,
            migrates_connections: false,
            process: status.integer("pid").unwrap_or_default().to_string(),
            ha,
            config,
            listed_owners,
            resolver: Resolver::read(reader, query, node).await?,
            replicated: false,
            source,
            image,
            idle_isos: Default::default(),
            firewall: Default::default(),
            reported: Vec::new(),
            unready: None,
        };
        guest.migrates_connections = migration::carries_connections(reader, query, &guest).await;
        let mut attributes = self.flatten(&guest.config.options, &guest.config.notes);
        disks::read_sizes_in_force(guest.config.current(), &mut attributes);
        attributes.set("vmid", i64::from(vmid));
        attributes.set("node", node);
        attributes.set("state", if guest.running { "running" } else { "stopped" });
        guest.ha.add_attributes(&self.schema, &mut attributes);
        attributes.extend(pool(reader, query, vmid).await?.map(|pool| ("pool".to_owned(), pool)));
        if let Some(desired) = query.goal.declared().filter(|_| guest.running && guest.sleep.is_none()) {
            self.probe(reader, query, desired, &attributes, &mut guest).await;
        }
        for (attribute, remembered) in [("ipv4", &query.memory.ipv4), ("ipv6", &query.memory.ipv6)] {
            // An agent that is silent now leaves the address as it was, so that nothing changes over it.
            let learned = guest.learned(attribute).or_else(|| remembered.clone()).map(Value::from);
            let address = static_address(&attributes, attribute).or(learned);
            attributes.extend(address.map(|ip| (attribute.to_owned(), ip)));
        }
        let mut live = self.describe(query, attributes, &guest);
        let endangered = disks::endangered(query, &cluster, &live.attributes, &guest);
        // Its own snapshots go or move along with it, but keep a single disk from being deleted.
        let holds = |user: &Dependent| {
            user.key != *query.key || matches!(user.hold, Hold::Snapshot(_)) && disks::is_deleted(query, user.uses.id())
        };
        live.dependents = GuestIndex::all_users(reader, node, &endangered, holds).await?;
        // Reading every guest takes time, and the marker has to be the last thing read before a write.
        if reader.is_applying() && !endangered.is_empty() {
            let again = Config::parse(&pending().await?, vmid);
            if again.get("digest") != guest.config.get("digest") {
                return Ok(
                    Observation::Unavailable { reason: format!("VMID {vmid} is being changed"), passing: true }.into()
                );
            }
        }
        guest.firewall = super::firewall::observe(reader, query, &guest, &mut live).await?;
        live.dependents.extend(guest.ha.users(reader, vmid).await?);
        guest.idle_isos = match cloud_init::idle(reader, query, Some(&guest)).await? {
            Err(unreachable) if !matches!(query.goal, Goal::Mark) => return Ok(Observation::from(unreachable).into()),
            idle => idle.unwrap_or_default(),
        };
        attach::confirm(self.guest_type, reader, query, Some(&guest)).await?;
        if matches!(query.goal, Goal::Destroy(Successor::SameKey)) {
            guest.replicated = !replication_targets(reader, vmid).await?.is_empty();
        }
        Ok(KindObservation::present(live, Observed::Guest(Box::new(guest))))
    }

    fn describe(&self, query: &GuestQuery, attributes: Attributes, guest: &Guest) -> Live {
        let is_template = attributes.flag("template") == Some(true);
        let power = guest.sleep.map_or(attributes.text("state").unwrap_or_default(), |sleep| sleep.word());
        let condition = if is_template { "a template" } else { power };
        let name = attributes
            .get(self.guest_type.name())
            .map_or(format!("an unnamed {}", self.guest_type.noun()), Value::to_string);
        let meant_off =
            is_template || query.goal.declared().is_some_and(|d| d.attributes.text("state") == Some("stopped"));
        let is_probed = query.goal.declared().is_some_and(|desired| WaitFor::of(desired) != WaitFor::Running);
        let unproven = is_probed && query.memory.owed_up;
        // A container has no UUID or creation time, so its generated MACs are the best there is.
        let uuid =
            guest.config.get("smbios1").and_then(|text| Some(Properties::parse(text, "").get("uuid")?.to_owned()));
        let traits = || {
            let macs = attributes.slots("networks").filter_map(|nic| attributes.text(&format!("{nic}.mac")));
            format!("{name} {:?} {}", attributes.text("disks.rootfs.volume"), macs.collect::<String>())
        };
        Live {
            title: format!("{name} ({condition})"),
            occupant: uuid.unwrap_or_else(traits),
            marker: guest.config.marker.clone(),
            is_stopped: !guest.running,
            down: !meant_off && (!guest.running || guest.sleep.is_some() || unproven),
            attributes,
            ..Live::default()
        }
    }
}

/// The listing leaves out a pool that the caller may not audit. Then the record is all there is.
async fn pool(reader: &Reader, query: &GuestQuery<'_>, vmid: u32) -> Result<Option<Value>> {
    let cluster = reader.cluster();
    let recorded = query.record.and_then(|record| record.attributes.get("pool")?.value.as_ref());
    let recorded = recorded.and_then(|stored| if let Stored::Value(json) = stored { json.as_str() } else { None });
    let pool = match (cluster.guests.get(&vmid), recorded) {
        (Some(listed), _) if listed.pool.is_some() => listed.pool.as_deref(),
        (None, _) => recorded,
        (_, Some(name)) if !cluster.pools.contains(name) => {
            let visible = Permissions::read(reader).await?.allows(&format!("/pool/{name}"), "Pool.Audit");
            recorded.filter(|_| !visible)
        }
        _ => None,
    };
    Ok(pool.map(Value::from))
}
