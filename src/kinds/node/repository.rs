//! `apt_repository`: one of Proxmox's standard package repositories on a node. It can be added, and never removed.

use async_trait::async_trait;

use super::{node_field, read_on};
use crate::model::{Address, Key};
use crate::pve::{Error, Json, JsonExt, Request, Result, Version, route};
use crate::resource::preflight::{Preflight, choices};
use crate::resource::{
    Capabilities, ContextOf, Desired, Diff, ImportPolicy, Kind, KindObservation, KindQuery, Lifecycle, Live, Lock,
    Next, Observation, Reader, RequiredPrivileges, Step,
};
use crate::schema::{Attributes, Field, Problem, Schema, Type};

pub struct Repositories(Schema);

/// What a node says of all its repositories.
#[derive(Default)]
pub struct Listing(Json);

/// One entry of a sources file.
struct Entry<'a> {
    path: &'a str,
    index: usize,
    json: &'a Json,
}

/// The node and the handle.
fn place(key: &Key) -> (&str, &str) {
    key.id().split_once('/').unwrap_or((key.id(), ""))
}

impl<'a> Entry<'a> {
    fn words(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.json[name].rows().iter().filter_map(Json::as_str)
    }

    /// Whether Proxmox counts it as the repository of `handle`. Its listing does not say.
    fn provides(&self, handle: &str, version: Version) -> bool {
        let (folders, components) = match handle.strip_prefix("ceph-").and_then(|rest| rest.split_once('-')) {
            Some((release, channel)) => (vec![format!("/ceph-{release}")], [channel.to_owned(), channel.to_owned()]),
            None => (vec!["/pve".to_owned(), String::new()], [format!("pve-{handle}"), format!("pve{handle}")]),
        };
        let is_official = |uri: &str| {
            folders.iter().any(|it| uri.trim_end_matches('/').ends_with(&format!(".proxmox.com/debian{it}")))
        };
        // Quincy's repository without a subscription was once called `main`.
        let is_main = |component: &str| component == "main" && handle == "ceph-quincy-no-subscription";
        let is_current = |suite: &str| match version {
            Version(8, _) => suite == "bookworm",
            Version(9, _) => suite == "trixie",
            _ => true,
        };
        self.words("Types").any(|it| it == "deb")
            && self.words("URIs").any(is_official)
            && self.words("Suites").any(is_current)
            && self.words("Components").any(|it| components.iter().any(|own| own == it) || is_main(it))
    }

    fn has_other_repositories(&self) -> bool {
        ["URIs", "Suites", "Components"].iter().any(|name| self.words(name).count() > 1)
    }
}

impl Listing {
    async fn read(reader: &Reader, node: &str) -> Result<Self> {
        let path = route!("/nodes/{}/apt/repositories", node);
        Ok(Self(Json::clone(&*reader.per_plan(&path, reader.get(path.clone())).await?)))
    }

    fn standard(&self) -> impl Iterator<Item = (&str, &Json)> + Clone {
        self.0["standard-repos"].rows().iter().filter_map(|row| Some((row.text("handle")?, row)))
    }

    /// Whether the repository is on. `None` if no file has it.
    fn status(&self, handle: &str) -> Option<bool> {
        let (_, row) = self.standard().find(|(own, _)| *own == handle)?;
        (!row["status"].is_null()).then(|| row.flag("status"))
    }

    fn enabled_entries(&self, handle: &str, version: Version) -> Vec<Entry<'_>> {
        let mut entries = Vec::new();
        for file in self.0["files"].rows() {
            let path = file.text("path").unwrap_or_default();
            let all = file["repositories"].rows().iter().enumerate().map(|(index, json)| Entry { path, index, json });
            entries.extend(all.filter(|entry| entry.json.flag("Enabled") && entry.provides(handle, version)));
        }
        entries
    }

    /// Why the repository cannot be switched off, if it cannot.
    fn obstacle_to_disabling(&self, handle: &str, version: Version) -> Option<String> {
        let entries = self.enabled_entries(handle, version);
        if entries.is_empty() {
            return Some(format!("pxctl cannot tell which entry of the node's sources is `{handle}`"));
        }
        let shared = entries.iter().find(|entry| entry.has_other_repositories())?;
        Some(format!("an entry of {} has other repositories besides `{handle}`, which would go off too", shared.path))
    }
}

impl Repositories {
    pub fn new() -> Self {
        let handle = Type::pattern("[a-z][a-z0-9-]*", "a handle, such as no-subscription");
        let doc = "`enterprise`, `no-subscription`, `test`, or one of Ceph's, such as `ceph-squid-no-subscription`.";
        let fields = vec![
            node_field("node", "The node that has it.").required(),
            Field::new("handle", handle, doc).identity().predefined().required(),
            Field::new("enabled", Type::Bool, "Take packages from it.").default("1"),
            Lifecycle::field(),
        ];
        let doc = "One of Proxmox's own package repositories, on or off. Removing the block leaves it as it is.";
        Self(Schema::new("apt_repository", doc, fields).singleton())
    }
}

#[async_trait]
impl Kind for Repositories {
    type Observed = Listing;
    type Memory = ();

    fn schema(&self) -> &Schema {
        &self.0
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { import: ImportPolicy::OnRequest, name_attribute: Some("handle"), ..Capabilities::default() }
    }

    fn complete(&self, _: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        attributes.entry("enabled".to_owned()).or_insert(true.into());
        Vec::new()
    }

    fn key(&self, id: &str) -> Option<Key> {
        id.contains('/').then(|| Key::new(self.key_kind(), id))
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for node in reader.cluster().online_nodes() {
            let listing = Listing::read(reader, node).await?;
            let configured = listing.standard().filter(|(handle, _)| listing.status(handle).is_some());
            keys.extend(configured.map(|(handle, _)| Key::new(self.key_kind(), format!("{node}/{handle}"))));
        }
        Ok(keys)
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, ()>) -> Result<KindObservation<Listing>> {
        let (node, handle) = place(query.key);
        let listing = match read_on(reader, node, query.key, Listing::read(reader, node)).await? {
            Ok(listing) => listing,
            Err(observation) => return Ok(observation.into()),
        };
        let status = listing.status(handle);
        if let Some(path) = listing.0["errors"][0].text("path").filter(|_| status != Some(true)) {
            return Ok(Observation::Blocked(format!("{node} cannot parse {path}, which may have `{handle}`")).into());
        }
        // One that no file has is off, so a block that wants just that has nothing to make.
        let is_wanted = query.goal.desired().is_some_and(|it| it.attributes.flag("enabled") != Some(false));
        let is_owned = query.record.is_some_and(|record| record.confirmed);
        let is_known = listing.standard().any(|(own, _)| own == handle);
        if !is_known || status.is_none() && is_wanted && !is_owned {
            return Ok(KindObservation::absent(listing));
        }
        let mut attributes = Attributes::default();
        attributes.set("node", node);
        attributes.set("handle", handle);
        attributes.set("enabled", status == Some(true));
        let live = Live { title: format!("the repository {handle} of {node}"), attributes, ..Live::default() };
        Ok(KindObservation::present(live, listing))
    }

    async fn check(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        let mut preflight = Preflight::new(reader, resource.cluster).await?;
        let ((node, handle), listing) = (resource.key.map_or(("", ""), place), resource.observed);
        preflight.irreplaceable(&self.0, resource.goal);
        if let Some(change) = diff.attribute("enabled") {
            preflight.privilege("", &[&format!("/nodes/{node}")], &["Sys.Modify"]);
            let handles = listing.standard().map(|(handle, _)| handle);
            if !listing.0.is_null() && !handles.clone().any(|own| own == handle) {
                let problem = Problem::new("handle", format!("{node} has no standard repository `{handle}`"));
                preflight.problems.push(problem.hint(choices(handle, "handles", handles)));
            } else if change.after == Some(false.into())
                && listing.status(handle) == Some(true)
                && let Some(why) = listing.obstacle_to_disabling(handle, resource.cluster.version)
            {
                preflight.problems.push(Problem::new("enabled", why).hint("edit the file on the node"));
            }
        }
        preflight.finish(diff);
        Ok(())
    }

    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.below("/nodes", (&desired.attributes, "node"), &["Sys.Audit", "Sys.Modify"]);
    }

    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next> {
        let Some(change) = diff.attribute("enabled") else { return Ok(Next::Done) };
        let ((node, handle), listing) = (resource.key.map_or(("", ""), place), resource.observed);
        let path = route!("/nodes/{}/apt/repositories", node);
        let mut step = if change.after == Some(false.into()) {
            let version = resource.cluster.version;
            if let Some(why) = listing.obstacle_to_disabling(handle, version) {
                return Err(Error::other(why));
            }
            let Some(entry) = listing.enabled_entries(handle, version).pop() else { return Ok(Next::Done) };
            let request = Request::post(path).with("path", entry.path).with("index", entry.index);
            Step::new("switching it off", request.with("enabled", 0))
        } else {
            Step::new("switching it on", Request::put(path).with("handle", handle))
        };
        step.request = step.request.with_some("digest", listing.0.text("digest"));
        Ok(step.writing("enabled").lock(Lock::new(format!("the repositories of {node}"), 1)).into())
    }
}
