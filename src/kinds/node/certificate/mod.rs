//! `certificate`: what a node's API and web UI serve in place of the certificate from the cluster's own authority.
//!
//! It is uploaded, or ordered by ACME. The client sees to it that the run's connection outlives either.

mod observed;
mod order;
mod upload;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use self::observed::{Observed, config_of, files_of};
use super::{acme_domains, config_lock, node_field, read_on};
use crate::kinds::names::{ACME_ACCOUNT, ACME_PLUGIN, NODE_SETTINGS};
use crate::model::{Address, Key, KindName, Record, Value};
use crate::pve::{CUSTOM_CERTIFICATE, Cluster, Json, JsonExt, OWN_CERTIFICATE, Request, Result, route};
use crate::resource::compare::{compare, worth_declaring};
use crate::resource::export::{Omission, Reason};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::{
    AttributeDiff, Capabilities, ContextOf, DataLoss, Dependent, Desired, Diff, Goal, ImportPolicy, Kind,
    KindObservation, KindQuery, Lifecycle, Links, Live, Next, Reader, RequiredPrivileges, ResourceContext, Step,
    TargetEvent, outside_edits,
};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Schema, Type};

const PEM: &str = "certificate";

pub struct Certificates(Schema);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The fingerprint of a certificate from another account, which an order has yet to replace.
    superseded: Option<String>,
}

fn is_acme_object(kind: &KindName) -> bool {
    [ACME_ACCOUNT, ACME_PLUGIN].contains(kind)
}

impl Certificates {
    pub fn new() -> Self {
        let computed = |name, ty, doc| Field::new(name, ty, doc).mode(FieldMode::Computed);
        let pem = Type::Text(Format::Lines);
        let mut fields = vec![
            node_field("node", "The node that serves it.").required(),
            Field::new(PEM, pem.clone(), "A certificate to upload, followed by its chain, as PEM.").kept(),
            Field::new("key", pem, "Its private key, as PEM. Without it, the node keeps its own.").write_only().kept(),
        ];
        fields.extend(acme_domains::fields());
        fields.extend([
            computed("fingerprint", Type::TEXT, "Its SHA-256 fingerprint."),
            computed("subject", Type::TEXT, "Whom it is for."),
            computed("issuer", Type::TEXT, "Who signed it."),
            computed("names", Type::list(Type::TEXT, ','), "The names and addresses that it is valid for."),
            computed("not_after", Type::TEXT, "When it expires, as in RFC 3339."),
            Lifecycle::field(),
        ]);
        Self(Schema::new("certificate", "The certificate of a node's API and web UI, uploaded or by ACME.", fields))
    }
}

#[async_trait]
impl Kind for Certificates {
    type Observed = Observed;
    type Memory = Memory;

    fn schema(&self) -> &Schema {
        &self.0
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { import: ImportPolicy::OnRequest, name_attribute: Some("node"), ..Capabilities::default() }
    }

    fn complete(&self, _: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let stray = |path: &str, needed: &str| {
            attributes.has(path).then(|| Problem::new(path, format!("`{path}` goes with `{needed}`")).in_key())
        };
        let problem = match (attributes.has(PEM), attributes.has("domains")) {
            (true, false) => stray("account", "domains").or_else(|| upload::complete(attributes)),
            (false, true) => stray("key", PEM).or_else(|| acme_domains::complete(attributes)),
            _ => Some(Problem::new("", "set either `certificate`, to upload one, or `domains`, to order one").in_key()),
        };
        Vec::from_iter(problem)
    }

    /// An order needs the node's DNS servers.
    fn links(&self, desired: &Desired, _: &Cluster) -> Links {
        let node = desired.attributes.text("node").filter(|_| desired.attributes.has("domains"));
        Links { follows: Vec::from_iter(node.map(|node| Key::new(NODE_SETTINGS, node))), ..Links::default() }
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for node in reader.cluster().online_nodes() {
            let (files, config) = tokio::try_join!(files_of(reader, node), config_of(reader, node))?;
            if files.contains_key(CUSTOM_CERTIFICATE) || acme_domains::read(&config).has("domains") {
                keys.push(Key::new(self.key_kind(), node));
            }
        }
        Ok(keys)
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, Memory>) -> Result<KindObservation<Observed>> {
        let node = query.key.id();
        let read = async { tokio::try_join!(files_of(reader, node), config_of(reader, node)) };
        let (files, config) = match read_on(reader, node, query.key, read).await? {
            Ok(replies) => replies,
            Err(observation) => return Ok(observation.into()),
        };
        let own = files.get(OWN_CERTIFICATE).and_then(|row| row.text("fingerprint"));
        let observed = Observed {
            custom: files.get(CUSTOM_CERTIFICATE).cloned().unwrap_or_default(),
            own_fingerprint: own.unwrap_or("unknown").to_owned(),
            config: Json::clone(&config),
        };
        let mut attributes = observed.attributes(query);
        if attributes.is_empty() {
            return Ok(KindObservation::absent(observed));
        }
        attributes.set("node", node);
        let live = Live { title: format!("the certificate of {node}"), attributes, ..Live::default() };
        Ok(KindObservation::present(live, observed))
    }

    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        let Some(desired) = resource.goal.desired() else { return Diff::default() };
        let mut diff = compare(&self.0, resource, desired);
        // No read shows the key, so only the record can say that it differs.
        let recorded_key = resource.record.and_then(|record| record.attributes.get("key")?.value.as_ref());
        if let Some(change) = diff.take("key") {
            let is_same = recorded_key.is_some_and(|it| resource.digests.matches(it, desired.attributes.value("key")));
            if !is_same || resource.live().is_none() {
                diff.attributes.push(AttributeDiff { drift: false, ..change });
            }
        }
        let is_new = if desired.attributes.has(PEM) {
            upload::add_to_diff(resource, desired, &mut diff)
        } else {
            order::add_to_diff(resource, &mut diff)
        };
        if is_new {
            let follows = |field: &&Field| field.mode == FieldMode::Computed || field.name == PEM;
            for field in self.0.fields().iter().filter(follows).filter(|it| !desired.attributes.has(it.name)) {
                let unknown = Value::unknown(format!("{}.{}", desired.address, field.name));
                diff.planned.entry(field.name.to_owned()).or_insert(unknown);
            }
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        let mut preflight = Preflight::new(reader, resource.cluster).await?;
        let (destroys, observed) = (resource.goal.destroys(), resource.observed);
        if destroys || diff.touches(PEM) || !diff.pending_work.is_empty() {
            preflight.privilege("", &[&format!("/nodes/{}", resource.key.map_or("", Key::id))], &["Sys.Modify"]);
        }
        if diff.touches("domains")
            || diff.touches("account")
            || destroys && acme_domains::read(&observed.config).has("domains")
        {
            preflight.privilege("", &["/"], &["Sys.Modify"]);
        }
        preflight.finish(diff);
        Ok(())
    }

    async fn consequences(&self, _: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        let Observed { custom, own_fingerprint, .. } = resource.observed;
        if let Some(key) = resource.key.filter(|_| resource.goal.destroys() && !custom.is_null()) {
            let detail = format!("it goes back to the cluster's own, whose fingerprint is {own_fingerprint}");
            let name = format!("the certificate of {} and its key", key.id());
            diff.losses.push(DataLoss { detail: Some(detail), ..name.into() });
        }
        Ok(())
    }

    /// Whatever certificate it has by now, renewed or not, is among the consequences.
    fn foreign_content(&self, resource: &ContextOf<Self>, record: &Record, _: &Live) -> Vec<String> {
        let domains = acme_domains::read(&resource.observed.config);
        outside_edits::foreign_content(&self.0, record, &domains, resource.digests)
    }

    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.on("/", &["Sys.Audit"]);
        needs.below("/nodes", (&desired.attributes, "node"), &["Sys.Modify"]);
        if desired.attributes.has("domains") {
            needs.on("/", &["Sys.Modify"]);
        }
    }

    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next> {
        let (node, observed) = (resource.key.map_or("", Key::id), resource.observed);
        let has_custom = !observed.custom.is_null();
        // Without `force`, Proxmox refuses to replace a certificate that someone has put there meanwhile.
        let forced = |mut step: Step| {
            step.request = step.request.with_some("force", has_custom.then_some(1));
            step
        };
        let step = match resource.goal {
            Goal::Match(_) if diff.touches("domains") || diff.touches("account") => {
                order::set_domains(node, resource, diff)
            }
            Goal::Match(desired) if diff.touches(PEM) => forced(upload::step(node, desired, diff)?),
            Goal::Match(_) if !diff.pending_work.is_empty() => {
                let request = Request::post(route!("/nodes/{}/certificates/acme/certificate", node));
                forced(Step::new("ordering", request).task(node, "acmenewcert"))
            }
            Goal::Destroy(_) if acme_domains::read(&observed.config).has("domains") => {
                let request = acme_domains::write(node, &observed.config, &Attributes::default());
                Step::new("removing its domains", request).writing("domains").lock(config_lock(node))
            }
            Goal::Destroy(_) if has_custom => {
                Step::new("deleting", Request::delete(route!("/nodes/{}/certificates/custom", node)).with("restart", 1))
            }
            _ => return Ok(Next::Done),
        };
        Ok(step.into())
    }

    fn remember(&self, resource: &ContextOf<Self>, memory: &mut Memory) {
        memory.superseded.take_if(|old| resource.observed.fingerprint() != Some(old));
    }

    fn export(&self, live: &Live, _: &Observed) -> Attributes {
        let mut attributes = worth_declaring(&self.0, &live.attributes);
        if attributes.has("domains") {
            attributes.remove(PEM);
        }
        attributes
    }

    async fn omissions(&self, _: &Reader, _: &Key, live: &Live, _: &Observed) -> Result<Vec<Omission>> {
        Ok(if live.attributes.has("domains") { Vec::new() } else { vec![Omission::new("key", Reason::Secret)] })
    }

    async fn referrers(&self, reader: &Reader, target: &Key) -> Result<Vec<Dependent>> {
        let mut found = Vec::new();
        if !is_acme_object(target.kind()) || !Permissions::read(reader).await?.allows("/", "Sys.Audit") {
            return Ok(found);
        }
        for node in reader.cluster().online_nodes() {
            let attributes = acme_domains::read(&*config_of(reader, node).await?);
            let named = self.0.named(&attributes).find(|named| named.key == *target);
            found.extend(named.map(|it| Dependent::new(Key::new(self.key_kind(), node), it.key).through(it.path)));
        }
        Ok(found)
    }

    /// Proxmox deletes an account or a plugin under the nodes that renew with it.
    async fn add_referrer_costs(
        &self,
        reader: &Reader,
        target: &ResourceContext<'_>,
        event: TargetEvent,
        diff: &mut Diff,
    ) -> Result<()> {
        if event != TargetEvent::Deleted || !target.key.is_some_and(|key| is_acme_object(key.kind())) {
            return Ok(());
        }
        if !Permissions::read(reader).await?.allows("/", "Sys.Audit") {
            diff.lose("the renewals of any node that uses it, which only Sys.Audit on / could rule out");
        }
        if let Some(node) = target.cluster.nodes.keys().find(|node| target.cluster.is_offline(node)) {
            diff.obstacle = Some(format!("node {node} is offline, and its certificate may depend on this"));
        }
        Ok(())
    }

    fn add_referrer_needs(&self, target: &KindName, needs: &mut RequiredPrivileges<'_>) {
        if *target == ACME_PLUGIN {
            needs.on("/", &["Sys.Audit"]);
        }
    }
}
