//! `file`: an ISO, container template or disk image on a storage.

mod download;
mod fetch;
mod naming;
mod oci;

use std::sync::Arc;

use async_trait::async_trait;
use fetch::{Checksum, Fetch, Origin, Stamp};
use naming::Compression;
use serde::{Deserialize, Serialize};

use super::guest::index::GuestIndex;
use super::guest::usage;
use super::names::{NODE, STORAGE};
use super::storage::content::{deletion, listing, stored};
use super::storage::preflight::{local_volid_key, volid_key};
use crate::model::{Address, Key, Record, Stored, Value, stored_as};
use crate::pve::{Cluster, Error, JsonExt, Request, Result, route};
use crate::resource::export::{Omission, Reason};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::{
    AttributeDiff, Capabilities, Claim, ContextOf, Desired, Diff, Goal, Identity, ImportPolicy, Kind, KindObservation,
    KindQuery, Lifecycle, Links, Live, Lock, Next, Observation, Payload, Reader, RequiredPrivileges, Step,
};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Purpose, Schema, Type};

const CONTENTS: &[&str] = &["import", "iso", "vztmpl"];
/// A file has one of these.
const SOURCES: [&str; 3] = ["url", "source", oci::PATH];

pub(super) struct Files(Schema);

/// How the file got there.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Transfer {
    /// pxctl put the file there, so deleting it loses nothing that the manifest cannot bring back.
    #[serde(with = "stored_as::flag")]
    fetched: bool,
    /// The size and time of the file that pxctl put there.
    version: Option<String>,
    /// An upload began and is not known to have ended. Proxmox lists a partial upload like a whole one.
    #[serde(with = "stored_as::flag")]
    uploading: bool,
    /// A pull from a registry began and is not known to have ended.
    #[serde(with = "stored_as::flag")]
    pulling: bool,
    /// That of the local file that was uploaded.
    #[serde(with = "stored_as::text")]
    stamp: Option<Stamp>,
}

#[derive(Default)]
pub(super) struct Findings {
    node_may_download: bool,
    stamp: Option<Stamp>,
    /// In bytes.
    size: Option<u64>,
    /// Read only after a download that was never confirmed: where the file that is there came from.
    downloaded_from: Option<String>,
    /// Read only after a pull that was never confirmed: the caller itself pulled the file that is there.
    was_pulled: bool,
}

/// The node, storage, content type and name in a key.
fn parts(key: &Key) -> Result<[&str; 4]> {
    let parts: Vec<&str> = key.id().split('/').collect();
    parts.try_into().map_err(|_| Error::other(format!("`{}` is not NODE/STORAGE/CONTENT/NAME", key.id())))
}

fn volid(key: &Key) -> Option<String> {
    parts(key).ok().map(|[_, storage, content, name]| format!("{storage}:{content}/{name}"))
}

impl Files {
    pub fn new() -> Self {
        let identity = |name, ty, doc| Field::new(name, ty, doc).identity();
        let origin = |name, ty, doc| Field::new(name, ty, doc).mode(FieldMode::Origin);
        let fields = vec![
            identity("node", Type::Text(Format::Id), "A node that has the storage.")
                .required()
                .refers_to(NODE)
                .purpose(Purpose::Node),
            identity("storage", Type::Text(Format::Id), "A file-based storage.")
                .required()
                .refers_to(STORAGE)
                .never_sensitive(),
            identity("content", Type::Enum(CONTENTS), "A disk image, an ISO or a container template.")
                .required()
                .never_sensitive(),
            identity("name", Type::Text(Format::Id), "Its name there. By default that of the source, once unpacked."),
            origin("url", Type::Text(Format::Url), "Where to download it from."),
            origin("source", Type::TEXT, "A local file to upload, relative to the manifest.").local_path(),
            oci::field(),
            origin(
                "checksum",
                Type::pattern(Checksum::PATTERN, "a checksum such as sha256:9f86…"),
                "Of the file as published.",
            ),
            Field::new("volid", Type::TEXT, "What guests call it: `local:import/NAME`.").mode(FieldMode::Computed),
            Lifecycle::field(),
        ];
        Self(Schema::new("file", "An ISO, a container template or a disk image to import.", fields))
    }

    fn fetch(desired: &Desired, key: &Key) -> Result<Fetch> {
        let [_, _, content, name] = parts(key)?;
        let origin = Origin::of(desired).ok_or_else(|| Error::other("neither `url` nor `source` is declared"))?;
        let checksum = desired.attributes.text("checksum").and_then(Checksum::parse);
        Ok(Fetch {
            compression: Compression::to_undo(&origin.file_name(), content),
            origin,
            checksum,
            name: name.to_owned(),
        })
    }

    fn transfer(desired: &Desired, key: &Key, findings: &Findings) -> Result<Step> {
        let [node, storage, _, name] = parts(key)?;
        let mut step = match desired.attributes.text(oci::PATH) {
            Some(reference) => {
                oci::pull(node, storage, name, reference).remember(|transfer: &mut Transfer| transfer.pulling = true)
            }
            None => Self::download_or_upload(desired, key, findings)?,
        };
        step.writes = SOURCES.into_iter().chain(["checksum"]).map(str::to_owned).collect();
        Ok(Step { patient: true, ..step.remember(|transfer: &mut Transfer| transfer.fetched = true) })
    }

    fn download_or_upload(desired: &Desired, key: &Key, findings: &Findings) -> Result<Step> {
        let [node, storage, content, name] = parts(key)?;
        let fetch = Self::fetch(desired, key)?;
        let Fetch { origin, checksum, compression, .. } = fetch.clone();
        let base = route!("/nodes/{}/storage/{}", node, storage);
        // A node unpacks only ISOs, and never xz.
        let node_can_unpack = compression.is_none_or(|compression| content == "iso" && compression != Compression::Xz);
        let mut step = match &origin {
            Origin::Url(url) if findings.node_may_download && node_can_unpack => {
                let request = Request::post(format!("{base}/download-url"))
                    .with("content", content)
                    .with("filename", name)
                    .with("url", url)
                    .with_some("compression", compression.map(Compression::extension))
                    .with_some("checksum-algorithm", checksum.as_ref().map(|checksum| &checksum.algorithm))
                    .with_some("checksum", checksum.as_ref().map(|checksum| &checksum.hex));
                Step::new(format!("downloading {name}"), request).task(node, name)
            }
            _ => {
                let request = Request::post(format!("{base}/upload")).with("content", content);
                let step = Step::new(format!("uploading {name}"), request).task(node, "");
                // Each of these may spool a whole image on this machine.
                Step { payload: Some(Arc::new(fetch)), ..step.lock(Lock::new("uploads", 2)) }
                    .remember(|transfer: &mut Transfer| transfer.uploading = true)
                    .then_remember(|transfer: &mut Transfer| transfer.uploading = false)
            }
        };
        if let Some(stamp) = findings.stamp.clone() {
            step = step.remember(move |transfer: &mut Transfer| transfer.stamp = Some(stamp.clone()));
        }
        Ok(step)
    }
}

#[async_trait]
impl Kind for Files {
    type Observed = Findings;
    type Memory = Transfer;
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { import: ImportPolicy::OnRequest, ..Capabilities::default() }
    }

    fn complete(&self, _: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        if let Some(second) = SOURCES.into_iter().filter(|path| attributes.has(path)).nth(1) {
            return vec![Problem::new(second, "a file has either a `url` or a `source` or an `oci`").in_key()];
        }
        oci::conflict(attributes).map_or_else(|| naming::complete(attributes), |problem| vec![problem])
    }

    fn links(&self, desired: &Desired, cluster: &Cluster) -> Links {
        let Identity::Declared(key) = self.identity(desired) else { return Links::default() };
        let (Ok([node, ..]), Some(volid)) = (parts(&key), volid(&key)) else { return Links::default() };
        let local = local_volid_key(cluster, node, &volid);
        Links {
            provides: vec![volid_key(&volid), local.clone()],
            claims: vec![Claim::new("volid", local.id(), "name")],
            ..Links::default()
        }
    }

    async fn omissions(&self, _: &Reader, _: &Key, _: &Live, _: &Self::Observed) -> Result<Vec<Omission>> {
        Ok(vec![Omission::new("its url or source", Reason::CreationOnly)])
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for content in CONTENTS {
            for (node, storage, volid) in stored(reader, content).await? {
                let name = volid.rsplit('/').next().unwrap_or_default();
                keys.push(Key::new(self.key_kind(), format!("{node}/{storage}/{content}/{name}")));
            }
        }
        Ok(keys)
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, Transfer>) -> Result<KindObservation<Findings>> {
        let [node, storage, content, name] = parts(query.key)?;
        let volid = volid(query.key).unwrap_or_default();
        let files = match listing(reader, node, storage, ("content", content)).await? {
            Ok(files) => files,
            Err(observation) => return Ok(observation.into()),
        };
        let row = files.get(&volid);
        let size = row.and_then(|row| row.integer("size"));
        let sent = query.record.and_then(|record| record.memory.upload_size);
        if query.memory.uploading && size.is_some() && size != sent && !query.goal.destroys() {
            let what = "it is either part of an upload that broke off, or someone else's";
            return Ok(Observation::Blocked(format!(
                "{volid} on {node} is not the size that pxctl sent: {what}; delete it, or set another `name`"
            ))
            .into());
        }
        let mut findings = Findings { size, ..Findings::default() };
        match query.goal.desired().and_then(Origin::of) {
            Some(Origin::Path(path)) if reader.is_applying() || row.is_some() => {
                findings.stamp = Stamp::of(path, query.memory.stamp.clone()).await;
            }
            Some(Origin::Url(_)) if row.is_none() => {
                let permissions = Permissions::read(reader).await?;
                findings.node_may_download = permissions.allows(&format!("/nodes/{node}"), "Sys.AccessNetwork")
                    || permissions.allows("/", "Sys.Audit") && permissions.allows("/", "Sys.Modify");
            }
            _ => {}
        }
        let Some(row) = row else { return Ok(KindObservation::absent(findings)) };
        if query.record.is_some_and(|record| !record.confirmed) && !query.memory.uploading {
            if query.memory.pulling {
                findings.was_pulled = download::task(reader, node, oci::TASK, name, row).await?.is_some();
            }
            findings.downloaded_from = download::source(reader, node, name, row).await?;
        }
        let mut live = Live { title: format!("{volid} on {node}"), ..Live::default() };
        live.occupant = format!("{:?} {:?}", row.integer("size"), row.integer("ctime"));
        for (path, text) in
            [("node", node), ("storage", storage), ("content", content), ("name", name), ("volid", &volid)]
        {
            live.attributes.set(path, text);
        }
        // Only an ISO stays in use. An image or a template is copied from.
        if query.goal.destroys() && content == "iso" {
            live.dependents = match GuestIndex::users_or_doubt(reader, node, &volid).await? {
                Ok(users) => users,
                Err(doubt) => return Ok(doubt.into()),
            };
        }
        Ok(KindObservation::present(live, findings))
    }

    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        let mut diff = Diff::default();
        match (resource.goal, resource.live()) {
            (Goal::Match(desired), None) => {
                diff = crate::resource::compare::compare(&self.0, resource, desired);
                diff.planned.extend(resource.key.and_then(volid).map(|volid| ("volid".to_owned(), volid.into())));
                if !SOURCES.iter().any(|path| desired.attributes.has(path)) {
                    diff.problems.push(Problem::new(
                        "",
                        "the file is not there, and has neither a `url` nor a `source` nor an `oci`",
                    ));
                }
            }
            // Proxmox keeps neither a file's origin nor its checksum, so the record is all there is to compare with.
            (Goal::Match(desired), Some(_)) => {
                for path in ["url", oci::PATH, "checksum"].into_iter().filter(|path| !resource.ignores(path)) {
                    let stored = resource.record.and_then(|record| record.attributes.get(path)?.value.as_ref());
                    let changed = |(stored, wanted): &(&Stored, &Value)| !resource.digests.matches(stored, wanted);
                    if let Some((stored, wanted)) = stored.zip(desired.attributes.get(path)).filter(changed) {
                        diff.attributes.push(AttributeDiff::new(
                            path,
                            Some(stored.shown(wanted.marks)),
                            Some(wanted.clone()),
                        ));
                    }
                }
                let stamps = resource.memory.stamp.as_ref().zip(resource.observed.stamp.as_ref());
                if stamps.is_some_and(|(was, is)| was.sha256 != is.sha256) && !resource.ignores("source") {
                    let source = desired.attributes.get("source").cloned();
                    let change = AttributeDiff::new("source", source.clone(), source);
                    diff.attributes.push(AttributeDiff { remark: Some("its content changed"), ..change });
                }
                diff.outdated = !diff.attributes.is_empty();
            }
            _ => {}
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        let Some([node, storage, content, _]) = resource.key.map(parts).transpose()? else { return Ok(()) };
        let mut preflight = Preflight::new(reader, resource.cluster).await?;
        let object = format!("/storage/{storage}");
        match (resource.goal, resource.live()) {
            (Goal::Destroy(_), _) => preflight.privilege("", &[&object], &["Datastore.Allocate"]),
            (Goal::Match(desired), None) if preflight.node("node", node) => {
                preflight.storage("storage", node, storage, content);
                preflight.privilege("storage", &[&object], &["Datastore.AllocateTemplate"]);
                preflight.versions(&self.0, diff);
                if desired.attributes.has(oci::PATH) {
                    oci::check(&mut preflight, node, &desired.attributes).await?;
                } else if let Some(key) = resource.key.filter(|_| reader.is_applying()) {
                    // An apply asks this only before it deletes the old file, which must not go for a bad new one.
                    Self::fetch(desired, key)?.prepare(&reader.outside, Arc::new(|_, _, _| {})).await?;
                }
                if let Some(Origin::Path(path)) =
                    Origin::of(desired).filter(|_| !desired.attributes.value("source").marks.is_secret())
                    && let Err(error) = fetch::readable(&path)
                {
                    preflight.problems.push(Problem::new("source", format!("cannot read {}: {error}", path.display())));
                }
            }
            _ => {}
        }
        preflight.finish(diff);
        Ok(())
    }

    async fn consequences(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        match resource.live().and_then(|live| live.attributes.text("content")) {
            Some("iso") => usage::add_hidden_guests(reader, resource, diff).await,
            _ => Ok(()),
        }
    }

    fn foreign_content(&self, resource: &ContextOf<Self>, _: &Record, live: &Live) -> Vec<String> {
        match resource.memory {
            Transfer { fetched: false, .. } => vec![format!("{}, which pxctl did not fetch", live.title)],
            Transfer { version: Some(version), .. } if *version != live.occupant => {
                vec![format!("{}, which was written over outside pxctl", live.title)]
            }
            _ => Vec::new(),
        }
    }

    fn is_as_requested(&self, resource: &ContextOf<Self>, record: &Record, _: &Live) -> bool {
        if resource.memory.uploading {
            return resource.observed.size == record.memory.upload_size;
        }
        if resource.observed.was_pulled {
            return true;
        }
        let requested = record.attributes.get("url").and_then(|recorded| recorded.value.as_ref());
        let found = resource.observed.downloaded_from.as_deref();
        requested.zip(found).is_some_and(|(url, found)| resource.digests.matches(url, &found.into()))
    }

    async fn needs(&self, Desired { attributes, .. }: &Desired, needs: &mut RequiredPrivileges<'_>) {
        if attributes.text("content") == Some("iso") {
            usage::needs(needs);
        }
        needs.below(
            "/storage",
            (attributes, "storage"),
            &["Datastore.Audit", "Datastore.AllocateTemplate", "Datastore.Allocate"],
        );
        if attributes.has(oci::PATH) {
            needs.below("/nodes", (attributes, "node"), &[oci::PRIVILEGE]);
        }
        // Without it, the file comes by way of this machine.
        if let Some(node) = attributes.text("node").filter(|_| attributes.has("url")) {
            needs.perhaps(&format!("/nodes/{node}"), &["Sys.AccessNetwork"]);
        }
    }

    fn next(&self, resource: &ContextOf<Self>, _: &Diff) -> Result<Next> {
        Ok(match (resource.goal, resource.live(), resource.key) {
            (Goal::Match(desired), None, Some(key)) => Self::transfer(desired, key, resource.observed)?.into(),
            (Goal::Destroy(_), Some(_), Some(key)) => deletion(parts(key)?[0], &volid(key).unwrap_or_default()).into(),
            _ => Next::Done,
        })
    }

    fn remember(&self, resource: &ContextOf<Self>, transfer: &mut Transfer) {
        transfer.uploading = false;
        transfer.pulling = false;
        // A file that was only touched gets its new time recorded, so that it is not read again.
        let is_unchanged = |stamp: &&Stamp| transfer.stamp.as_ref().is_none_or(|was| was.sha256 == stamp.sha256);
        if let Some(stamp) = resource.observed.stamp.as_ref().filter(is_unchanged) {
            transfer.stamp = Some(stamp.clone());
        }
        if let Some(live) = resource.live().filter(|_| transfer.fetched)
            && (resource.is_fresh() || transfer.version.is_none())
        {
            transfer.version = Some(live.occupant.clone());
        }
    }
}
