//! `disk_pool`: a ZFS pool, a volume group, a thin pool or a mounted file system on a node's own disks.
//!
//! Proxmox can make and destroy one, and cannot change it.

mod disks;
mod layout;
mod pool;
pub(super) mod users;

use async_trait::async_trait;
use disks::Disks;
use pool::{Pool, PoolId, PoolType};
use serde::{Deserialize, Serialize};

use super::guest::usage;
use super::names::{DISK_POOL, NODE};
use super::storage;
use super::text::STORAGE_ID;
use crate::model::{Address, Key, Record};
use crate::pve::{Cluster, Json, Request, Result};
use crate::resource::export::{Omission, Reason};
use crate::resource::preflight::Preflight;
use crate::resource::rest::default_name;
use crate::resource::row::{self, Reset};
use crate::resource::{
    Capabilities, Claim, ContextOf, Desired, Diff, Goal, ImportPolicy, KeyChange, Kind, KindObservation, KindQuery,
    Lifecycle, Links, Live, Lock, Next, Observation, Reader, RequiredPrivileges, Step, outside_edits,
};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Schema, Type, Variant};

pub struct DiskPools {
    schema: Schema,
}

/// What is read of a pool besides its attributes.
#[derive(Default)]
pub struct Observed {
    /// The devices of its node. Read only while pxctl's request for the pool is unconfirmed.
    disks: Option<Disks>,
    pool: Option<Pool>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Those that pxctl asked to have the pool made of, with commas between them.
    devices: Option<String>,
}

impl DiskPools {
    pub fn new() -> Self {
        let origin = |name, ty, doc| Field::new(name, ty, doc).mode(FieldMode::Origin);
        let device = Type::pattern("/dev/[[!-~]--[,;]]+", "a device, such as /dev/sdb or /dev/disk/by-id/ata-…");
        let compressions = Type::Enum(&["on", "off", "lz4", "zstd", "gzip", "lzjb", "zle"]);
        let draid = vec![
            Field::new("data", Type::POSITIVE, "Data disks in each group.").required(),
            Field::new("spares", Type::COUNT, "Spare disks.").required(),
        ];
        let fields = vec![
            Field::new("node", Type::Text(Format::Id), "The node that has the disks.")
                .identity()
                .required()
                .refers_to(NODE),
            Field::new("type", Type::Enum(PoolType::NAMES), "What is made of them.").identity().required(),
            Field::new("name", STORAGE_ID, "That of the pool, the volume group, or the folder in /mnt/pve.").identity(),
            origin("devices", Type::list(device, ','), "Unused disks or partitions. Only zfs takes several.")
                .never_sensitive(),
            Field::new("raidlevel", Type::Enum(layout::LEVELS), "zfs: how the disks are combined.")
                .default("single")
                .mode(FieldMode::Fixed),
            origin("ashift", Type::Int(9, 16), "zfs: the size of a sector, as a power of two.").default("12"),
            origin("compression", compressions, "zfs: the compression.").default("on"),
            origin("draid", Type::Props(draid), "zfs: the layout of a dRAID.").wire("draid-config"),
            Field::new("filesystem", Type::Enum(&["ext4", "xfs"]), "directory: the file system.")
                .default("ext4")
                .mode(FieldMode::Fixed),
            Lifecycle::field(),
        ];
        let variants = vec![
            Variant::new("zfs", "", &["raidlevel ashift compression draid"]),
            Variant::new("lvm", "", &[]),
            Variant::new("lvmthin", "", &[]),
            Variant::new("directory", "", &["filesystem"]),
        ];
        let doc = "A pool on a node's own disks. It is not deleted while a storage or a guest uses it.";
        let schema = Schema::new("disk_pool", doc, fields)
            .variants(variants)
            .removal_loses("all the data in the disk pool {id}, whose disks are wiped");
        Self { schema }
    }

    fn create(&self, id: &PoolId, declared: &Attributes, diff: &Diff) -> Step {
        let mut step = Step::new("creating", Request::post(id.collection()).with("name", id.name));
        row::carry(&mut step, ("", self.schema.fields()), &Json::Null, &diff.attributes, Reset::Delete);
        if id.pool_type != PoolType::Zfs {
            for (name, _) in step.request.params.iter_mut().filter(|(name, _)| name == "devices") {
                "device".clone_into(name);
            }
        } else if !declared.has("raidlevel") {
            step.request = step.request.with("raidlevel", "single");
        }
        let devices = Some(declared.texts("devices").join(","));
        step.task(id.node, id.name).remember(move |memory: &mut Memory| memory.devices.clone_from(&devices))
    }
}

/// The disks are wiped, since only root could make them usable again afterwards.
fn destroy(id: &PoolId) -> Step {
    let request = Request::delete(id.path()).with("cleanup-disks", 1);
    match id.pool_type {
        PoolType::LvmThin => {
            Step::new("deleting", request.with("volume-group", id.name)).task(id.node, format!("{0}-{0}", id.name))
        }
        _ => Step::new("deleting", request).task(id.node, id.name),
    }
}

#[async_trait]
impl Kind for DiskPools {
    type Observed = Observed;
    type Memory = Memory;

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { key_change: KeyChange::NeedsConsent, import: ImportPolicy::OnRequest, ..Capabilities::default() }
    }

    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = default_name(&self.schema, address, attributes);
        problems.extend(layout::problems(attributes));
        problems
    }

    fn links(&self, desired: &Desired, _: &Cluster) -> Links {
        let attributes = &desired.attributes;
        let mut links = Links::default();
        if let Some((pool_type, name)) = attributes.text("type").and_then(PoolType::named).zip(attributes.text("name"))
        {
            links.provides.push(users::name_key(pool_type, name));
        }
        if let Some(node) = attributes.text("node") {
            let claim = |device| Claim::new("disk", format!("{device} of {node}"), "devices");
            links.claims.extend(attributes.texts("devices").into_iter().map(claim));
            // Thin pools and volume groups share their names.
            if let (Some("lvm" | "lvmthin"), Some(name)) = (attributes.text("type"), attributes.text("name")) {
                links.claims.push(Claim::new("volume group", format!("{name} of {node}"), "name"));
            }
        }
        links
    }

    fn key(&self, id: &str) -> Option<Key> {
        PoolId::parse(id).map(|_| Key::new(DISK_POOL, id))
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let (cluster, mut keys) = (reader.cluster(), Vec::new());
        for node in cluster.online_nodes() {
            for (pool_type, type_name) in PoolType::ALL.into_iter().zip(PoolType::NAMES) {
                let pools = pool::list(reader, node, pool_type).await?;
                let own = pools.iter().filter(|(_, pool)| pool.off_limits.is_none());
                keys.extend(own.map(|(name, _)| Key::new(DISK_POOL, format!("{node}/{type_name}/{name}"))));
            }
        }
        Ok(keys)
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, Memory>) -> Result<KindObservation<Observed>> {
        let (key, cluster) = (query.key, reader.cluster());
        let Some(id) = PoolId::parse(key.id()) else { return Ok(Observation::absent().into()) };
        if cluster.is_offline(id.node) {
            return Ok(Observation::offline(id.node).into());
        }
        if !cluster.nodes.contains_key(id.node) {
            return Ok(Observation::absent().into());
        }
        let pool = match pool::read(reader, &id).await {
            Ok(Some(pool)) => pool,
            Ok(None) => return Ok(Observation::absent().into()),
            Err(error) if error.is_node_down() => return Ok(Observation::offline(id.node).into()),
            Err(error) if error.is_forbidden() => {
                let reason = format!("{} cannot see {key}: it lacks Sys.Audit on /", reader.user());
                return Ok(Observation::Blocked(reason).into());
            }
            Err(error) => return Err(error),
        };
        if let Some(reason) = pool.off_limits {
            return Ok(Observation::Blocked(format!("{key} {reason}")).into());
        }
        let mut live = Live { title: format!("the {key}"), attributes: pool.attributes.clone(), ..Live::default() };
        live.occupant = pool.members.iter().chain(&pool.mounted).cloned().collect::<Vec<_>>().join(" ");
        for (field, part) in self.schema.identity().zip(key.id().split('/')) {
            live.attributes.set(field.name, part);
        }
        if query.goal.destroys() {
            live.dependents = users::of(reader, key, &id).await?;
        }
        let is_unconfirmed = query.record.is_some_and(|record| !record.confirmed);
        let disks = if is_unconfirmed { Some(Disks::read(reader, id.node).await?) } else { None };
        Ok(KindObservation::present(live, Observed { disks, pool: Some(pool) }))
    }

    async fn check(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        let mut preflight = Preflight::new(reader, resource.cluster).await?;
        let id = resource.key.and_then(|key| PoolId::parse(key.id()));
        if resource.goal.destroys() {
            preflight.privilege("", &["/"], &["Sys.Modify"]);
            storage::require_sight_of_all(&mut preflight);
        } else if let (Some(desired), None) = (resource.goal.desired(), resource.live()) {
            preflight.privilege("", &["/"], &["Sys.Modify"]);
            if !diff.touches("devices") {
                preflight.problems.push(Problem::new("", "a new disk_pool needs `devices`"));
            }
            if let Some(id) = id.filter(|id| resource.cluster.nodes.get(id.node) == Some(&true)) {
                let (disks, replaced) = (Disks::read(reader, id.node).await?, pool::read(reader, &id).await?);
                let problem = |device| disks.problem(id.node, device, replaced.as_ref());
                preflight.problems.extend(desired.attributes.texts("devices").into_iter().filter_map(problem));
            }
        }
        preflight.finish(diff);
        Ok(())
    }

    async fn consequences(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        usage::add_hidden_guests(reader, resource, diff).await
    }

    /// Its attributes say little, so it also has to be on the disks that pxctl asked for.
    fn is_as_requested(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> bool {
        let is_on_them = match (resource.observed, &resource.memory.devices) {
            (Observed { disks: Some(disks), pool: Some(pool) }, Some(devices)) => {
                devices.split(',').all(|device| disks.is_part_of(device, pool))
            }
            _ => false,
        };
        let exported = self.export(live, resource.observed);
        is_on_them && outside_edits::is_as_requested(&self.schema, resource, record, live, &exported)
    }

    async fn needs(&self, _: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.on("/", &["Sys.Audit", "Sys.Modify"]);
        storage::needs_sight_of_all(needs);
        usage::needs(needs);
    }

    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next> {
        let Some(id) = resource.key.and_then(|key| PoolId::parse(key.id())) else { return Ok(Next::Done) };
        let step = match (resource.goal, resource.live()) {
            (Goal::Match(desired), None) => self.create(&id, &desired.attributes, diff),
            (Goal::Destroy(_), Some(_)) => destroy(&id),
            _ => return Ok(Next::Done),
        };
        Ok(step.lock(Lock::new(format!("the disks of {}", id.node), 1)).into())
    }

    async fn omissions(&self, _: &Reader, _: &Key, live: &Live, _: &Observed) -> Result<Vec<Omission>> {
        let names: &[&str] = if live.attributes.text("type") == Some("zfs") {
            &["devices", "ashift", "compression"]
        } else {
            &["devices"]
        };
        Ok(names.iter().map(|name| Omission::new(*name, Reason::CreationOnly)).collect())
    }
}
