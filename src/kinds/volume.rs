//! `volume`: a disk that bears a VMID of its own, and so outlives the guests that attach it.

use async_trait::async_trait;

use super::guest::index::{Attachment, GuestIndex, Reach};
use super::guest::usage;
use super::names::{NODE, STORAGE};
use super::storage::content;
use super::storage::preflight::{local_volid_key, volid_key};
use crate::model::{Address, Key, Record, Stored, Value};
use crate::pve::{Cluster, Error, JsonExt, Plugin, Request, Result, route};
use crate::resource::compare::compare;
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::reader::Freshness;
use crate::resource::rest::default_name;
use crate::resource::{
    Capabilities, Claim, ContextOf, Desired, Diff, Goal, Identity, ImportPolicy, KeyChange, Kind, KindObservation,
    KindQuery, Lifecycle, Links, Live, Lock, Next, Observation, Reader, RequiredPrivileges, SpaceRequest, Step,
};
use crate::schema::{
    Attributes, Field, FieldMode, Format, GIB, MIB, Problem, Purpose, Schema, Type, format_size, parse_size,
};

const FORMATS: &[&str] = &["raw", "qcow2", "vmdk", SUBVOLUME];
/// The format that a container can mount at once. Proxmox makes no file system in any other.
const SUBVOLUME: &str = "subvol";

/// LVM rounds a size up to whole extents, which are 4 MiB by default, and ZFS to 1 MiB.
const LARGEST_ROUNDING: u64 = 4 * MIB;

pub(super) struct Volumes(Schema);

/// The parts of a key.
struct Name<'a> {
    node: &'a str,
    storage: &'a str,
    vmid: &'a str,
    /// Without the `vm-ID-` before it and the format after it.
    name: &'a str,
}

impl<'a> Name<'a> {
    fn of(key: &'a Key) -> Result<Self> {
        match key.id().split('/').collect::<Vec<_>>()[..] {
            [node, storage, vmid, name] => Ok(Self { node, storage, vmid, name }),
            _ => Err(Error::other(format!("`{}` is not NODE/STORAGE/VMID/NAME", key.id()))),
        }
    }

    /// What Proxmox calls it in this format, without any extension.
    fn stem(&self, format: &str) -> String {
        format!("{}-{}-{}", if format == SUBVOLUME { SUBVOLUME } else { "vm" }, self.vmid, self.name)
    }

    /// A listing leaves out the volumes that the caller may not use.
    async fn unlisted(&self, reader: &Reader) -> Result<Observation> {
        let (storage, guest) = (format!("/storage/{}", self.storage), format!("/vms/{}", self.vmid));
        let permissions = Permissions::read(reader).await?;
        if permissions.allows(&storage, "Datastore.Allocate") || permissions.allows(&guest, "VM.Config.Disk") {
            return Ok(Observation::absent());
        }
        let lacks = format!("it lacks Datastore.Allocate on {storage} or VM.Config.Disk on {guest}");
        Ok(Observation::Blocked(format!("{} cannot see volumes of VMID {}: {lacks}", reader.user(), self.vmid)))
    }

    /// The file name and volume ID that a new volume gets, if the caller can see what kind of storage it is.
    fn spelling(&self, cluster: &Cluster, attributes: &Attributes) -> Option<(String, String)> {
        let Self { storage, vmid, .. } = self;
        let format = format_of(attributes);
        let stem = self.stem(format);
        let file = format!("{stem}.{format}");
        Some(match cluster.storage(self.node, storage)?.plugin() {
            plugin if plugin.holds_files() => (file.clone(), format!("{storage}:{vmid}/{file}")),
            Plugin::Lvm if format != "raw" => (file.clone(), format!("{storage}:{file}")),
            _ => (stem.clone(), format!("{storage}:{stem}")),
        })
    }
}

fn format_of(attributes: &Attributes) -> &str {
    attributes.text("format").unwrap_or("raw")
}

fn split_format(name: &str) -> (&str, Option<&str>) {
    name.rsplit_once('.').filter(|(_, format)| FORMATS.contains(format)).map_or((name, None), |(a, b)| (a, Some(b)))
}

impl Volumes {
    pub fn new() -> Self {
        let id = |name, doc| Field::new(name, Type::Text(Format::Id), doc).identity();
        let fields = vec![
            id("node", "A node that has the storage.").required().refers_to(NODE).purpose(Purpose::Node),
            id("storage", "Where it is kept.").required().refers_to(STORAGE).never_sensitive(),
            Field::new("vmid", Type::VMID, "The VMID that it bears. No guest may have it.")
                .identity()
                .never_sensitive()
                .required(),
            id("name", "Proxmox will call it `vm-VMID-NAME`."),
            Field::new("size", Type::Size(GIB), "At least this. A bare number is GiB.").required().kept(),
            Field::new("format", Type::Enum(FORMATS), "`qcow2` and `vmdk` need files. `subvol` is for containers.")
                .default("raw")
                .mode(FieldMode::Fixed),
            Field::new("volid", Type::TEXT, "What a guest's disk gives as its `volume`.").mode(FieldMode::Computed),
            Lifecycle::field(),
        ];
        Self(Schema::new("volume", "A disk that outlives guests. It is never deleted while attached.", fields))
    }

    fn planned_volid(&self, desired: &Desired, cluster: &Cluster) -> Option<String> {
        let Identity::Declared(key) = self.identity(desired) else { return None };
        Some(Name::of(&key).ok()?.spelling(cluster, &desired.attributes)?.1)
    }
}

#[async_trait]
impl Kind for Volumes {
    /// Where it is attached, if it has to grow.
    type Observed = Option<Attachment>;
    type Memory = ();
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { key_change: KeyChange::NeedsConsent, import: ImportPolicy::OnRequest, ..Capabilities::default() }
    }

    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let problems = default_name(&self.0, address, attributes);
        // `vm-9999-pg.raw` and `pg` are the same volume.
        if let (Some(name), Some(vmid)) = (attributes.text("name").map(str::to_owned), attributes.number::<u32>("vmid"))
        {
            let (stem, format) = split_format(&name);
            if let Some(format) = format.filter(|_| !attributes.contains_key("format")) {
                attributes.set("format", format);
            }
            let marks = attributes.value("name").marks;
            attributes
                .set("name", Value::from(stem.strip_prefix(&format!("vm-{vmid}-")).unwrap_or(stem)).marked(marks));
        }
        problems
    }

    fn links(&self, desired: &Desired, cluster: &Cluster) -> Links {
        let mut links = Links::default();
        links.avoids.extend(desired.attributes.number("vmid").map(|vmid| (Key::guest(vmid), "vmid".to_owned())));
        if let Some((volid, node)) = self.planned_volid(desired, cluster).zip(desired.attributes.text("node")) {
            let local = local_volid_key(cluster, node, &volid);
            links.provides = vec![volid_key(&volid), local.clone()];
            links.claims.push(Claim::new("volid", local.id(), "name"));
        }
        links
    }

    /// Proxmox lists a volume only to those who may edit the disks of its VMID.
    fn needs_to_read(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        match desired.attributes.number::<u32>("vmid") {
            Some(vmid) => needs.perhaps(&format!("/vms/{vmid}"), &["VM.Config.Disk"]),
            None => needs.perhaps("/vms", &["VM.Config.Disk"]),
        }
    }

    /// Those that bear a VMID which no guest has. The others are disks of their guests.
    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let cluster = reader.cluster();
        let key = |(node, storage, volid): (String, String, String)| {
            let (stem, _) = split_format(volid.rsplit([':', '/']).next()?);
            let (vmid, name) = stem.strip_prefix("vm-").or_else(|| stem.strip_prefix("subvol-"))?.split_once('-')?;
            let is_loose = !cluster.guests.contains_key(&vmid.parse().ok()?);
            is_loose.then(|| Key::new(self.key_kind(), format!("{node}/{storage}/{vmid}/{name}")))
        };
        Ok(content::stored(reader, "images").await?.into_iter().filter_map(key).collect())
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, ()>) -> Result<KindObservation<Option<Attachment>>> {
        let name = Name::of(query.key)?;
        let volumes = match content::listing(reader, name.node, name.storage, ("vmid", name.vmid)).await? {
            Ok(volumes) => volumes,
            Err(observation) => return Ok(observation.into()),
        };
        let is_it = |volid: &str| {
            volid
                .rsplit([':', '/'])
                .next()
                .is_some_and(|file| FORMATS.iter().any(|it| split_format(file).0 == name.stem(it)))
        };
        let Some((volid, row)) = volumes.iter().find(|(volid, _)| is_it(volid)) else {
            return Ok(name.unlisted(reader).await?.into());
        };
        let size = row.integer("size").unwrap_or_default();
        let mut live = Live { title: format!("{volid} ({})", format_size(size)), ..Live::default() };
        for (path, text) in [("node", name.node), ("storage", name.storage), ("name", name.name), ("volid", volid)] {
            live.attributes.set(path, text);
        }
        live.attributes.set("vmid", Type::VMID.read(name.vmid));
        live.attributes.set("size", format_size(size));
        live.attributes.set("format", row.text("format").unwrap_or("raw"));
        let grows =
            query.goal.desired().and_then(|desired| desired.attributes.bytes("size")).is_some_and(|to| to > size);
        let mut attachment = None;
        if query.goal.destroys() {
            live.dependents = match GuestIndex::users_or_doubt(reader, name.node, volid).await? {
                Ok(users) => users,
                Err(doubt) => return Ok(doubt.into()),
            };
        } else if grows {
            let reach = Reach::of_volumes(&reader.cluster(), name.node, [volid.as_str()].into_iter());
            let (guest_index, cluster) = (GuestIndex::current(reader, reach, Freshness::Now).await?, reader.cluster());
            if let Some(doubt) = guest_index.doubt(&cluster, volid) {
                return Ok(doubt.into());
            }
            attachment = guest_index.attachments(&cluster, name.node, volid).find(|at| at.is_attached()).cloned();
        }
        Ok(KindObservation::present(live, attachment))
    }

    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        let Some(desired) = resource.goal.desired() else {
            let losses = resource.live().filter(|_| resource.goal.destroys()).map(|live| live.title.clone().into());
            return Diff { losses: losses.into_iter().collect(), ..Diff::default() };
        };
        let mut diff = compare(&self.0, resource, desired);
        let Some(live) = resource.live() else {
            diff.planned
                .extend(self.planned_volid(desired, resource.cluster).map(|volid| ("volid".into(), volid.into())));
            return diff;
        };
        if let (Some(wanted), Some(size)) = (desired.attributes.bytes("size"), live.attributes.bytes("size")) {
            let stuck = wanted > size && resource.observed.is_none();
            if (wanted < size || stuck) && diff.take("size").is_some() {
                let why =
                    if stuck { "Proxmox can grow a volume only while it is attached" } else { "it is never shrunk" };
                diff.note(format!("it is {}, not {}: {why}", format_size(size), format_size(wanted)));
            }
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        let Some(name) = resource.key.map(Name::of).transpose()? else { return Ok(()) };
        let mut preflight = Preflight::new(reader, resource.cluster).await?;
        let object = format!("/storage/{}", name.storage);
        match (resource.goal, resource.live()) {
            (Goal::Destroy(_), _) => preflight.privilege("", &[&object], &["Datastore.Allocate"]),
            (Goal::Match(desired), None) if preflight.node("node", name.node) => {
                preflight.storage("storage", name.node, name.storage, "images");
                let format = format_of(&desired.attributes);
                preflight.format("format", name.node, name.storage, format).await;
                let is_folder = format == SUBVOLUME && resource.cluster.plugin(name.storage) == Plugin::Directory;
                match desired.attributes.bytes("size") {
                    Some(0) if format != SUBVOLUME => {
                        preflight.problems.push(Problem::new("size", "a disk cannot be empty"))
                    }
                    Some(1..) if is_folder => {
                        let problem =
                            Problem::new("size", "a subvolume on a directory storage has no limit on its size");
                        preflight.problems.push(problem.hint("set `size: 0`"));
                    }
                    _ => {}
                }
                preflight.privilege("storage", &[&object], &["Datastore.AllocateSpace"]);
                preflight.privilege("storage", &[&object], &["Datastore.Audit"]);
                if name.vmid.parse().is_ok_and(|vmid| resource.cluster.guests.contains_key(&vmid)) {
                    let message = format!(
                        "VMID {} is a guest's, and a volume that bears it goes when that guest does",
                        name.vmid
                    );
                    preflight
                        .problems
                        .push(Problem::new("vmid", message).hint("choose an ID that no guest has, such as 9999"));
                }
                let (node, storage) = (name.node.to_owned(), name.storage.to_owned());
                diff.space_requests.extend(desired.attributes.bytes("size").map(|bytes| SpaceRequest {
                    node,
                    storage,
                    bytes,
                    path: "size".into(),
                }));
            }
            _ => {}
        }
        preflight.finish(diff);
        Ok(())
    }

    async fn consequences(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        usage::add_hidden_guests(reader, resource, diff).await
    }

    /// It is never deleted unasked, whoever made it.
    fn foreign_content(&self, _: &ContextOf<Self>, _: &Record, _: &Live) -> Vec<String> {
        Vec::new()
    }

    fn is_as_requested(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> bool {
        let requested = match record.requested.get("size") {
            Some(Stored::Value(size)) => size.as_str().and_then(|size| parse_size(size, 1)),
            _ => resource.goal.desired().and_then(|desired| desired.attributes.bytes("size")),
        };
        let fits = |(asked, size): (u64, u64)| (asked..asked + LARGEST_ROUNDING).contains(&size);
        requested.zip(live.attributes.bytes("size")).is_some_and(fits)
    }

    async fn needs(&self, Desired { attributes, .. }: &Desired, needs: &mut RequiredPrivileges<'_>) {
        usage::needs(needs);
        needs.below(
            "/storage",
            (attributes, "storage"),
            &["Datastore.Audit", "Datastore.AllocateSpace", "Datastore.Allocate"],
        );
    }

    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next> {
        let Some(name) = resource.key.map(Name::of).transpose()? else { return Ok(Next::Done) };
        let content = route!("/nodes/{}/storage/{}/content", name.node, name.storage);
        let step = match (resource.goal, resource.live(), resource.observed) {
            (Goal::Match(desired), None, _) => {
                let unseen = || Error::other(format!("node {} shows no storage `{}`", name.node, name.storage));
                let (file, _) = name.spelling(resource.cluster, &desired.attributes).ok_or_else(unseen)?;
                let kibibytes = desired.attributes.bytes("size").unwrap_or_default() / 1024;
                let request =
                    Request::post(content).with("vmid", name.vmid).with("filename", file).with("size", kibibytes);
                // The storage's own default may be another.
                let request = request.with("format", format_of(&desired.attributes));
                Step { patient: true, ..Step::new("allocating", request).writing("size") }
            }
            (Goal::Match(desired), Some(_), Some(attachment)) if diff.touches("size") => {
                let request = attachment.resize(desired.attributes.bytes("size").unwrap_or_default());
                Step::new("growing", request).task(&attachment.node, attachment.vmid).writing("size")
            }
            (Goal::Destroy(_), Some(live), _) => {
                content::deletion(name.node, live.attributes.text("volid").unwrap_or_default())
            }
            _ => return Ok(Next::Done),
        };
        Ok(step.lock(Lock::storage(resource.cluster, name.node, name.storage)).into())
    }
}
