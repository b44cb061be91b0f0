//! `certificate`: what a node's API and web UI serve in place of the certificate from the cluster's own authority.
//!
//! It is uploaded, or ordered by ACME. The client sees to it that the run's connection outlives either.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{acme_domains, config_lock, node_field, read_on};
use crate::kinds::names::{ACME_ACCOUNT, ACME_PLUGIN, NODE_SETTINGS};
use crate::model::{Address, Key, KindName, Record, Stored, Value};
use crate::pve::{CUSTOM_CERTIFICATE, Chain, Cluster, Error, Json, JsonExt, OWN_CERTIFICATE, Request, Result, route};
use crate::resource::compare::{compare, worth_declaring};
use crate::resource::export::{Omission, Reason};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::rest::Rows;
use crate::resource::{
    AttributeDiff, Capabilities, ContextOf, DataLoss, Dependent, Desired, Diff, Goal, ImportPolicy, Kind,
    KindObservation, KindQuery, Lifecycle, Links, Live, Next, Query, Reader, RequiredPrivileges, ResourceContext, Step,
    TargetEvent, outside_edits,
};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Schema, Type};

const PEM: &str = "certificate";

pub struct Certificates(Schema);

#[derive(Default)]
pub struct Observed {
    /// What the node says of its custom certificate. Null if it has none.
    custom: Json,
    /// That of the certificate which it serves otherwise.
    own_fingerprint: String,
    config: Json,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The fingerprint of a certificate from another account, which an order has yet to replace.
    superseded: Option<String>,
}

async fn files_of(reader: &Reader, node: &str) -> Result<Rows> {
    reader.index(Request::get(route!("/nodes/{}/certificates/info", node)), "filename").await
}

async fn config_of(reader: &Reader, node: &str) -> Result<Arc<Json>> {
    let path = route!("/nodes/{}/config", node);
    reader.per_plan(&path, reader.get(path.clone())).await
}

fn is_acme_object(kind: &KindName) -> bool {
    [ACME_ACCOUNT, ACME_PLUGIN].contains(kind)
}

fn chain_in(value: &Value) -> Option<Chain> {
    Chain::parse(value.as_str()?).ok()
}

/// Gives an uploaded certificate one spelling, and checks it against its key.
fn complete_upload(attributes: &mut Attributes) -> Option<Problem> {
    let chain = match Chain::parse(attributes.text(PEM)?) {
        Ok(chain) => chain,
        Err(fault) => return Some(Problem::new(PEM, format!("`{PEM}` {fault}")).in_key()),
    };
    attributes.set(PEM, Value::from(chain.to_pem()).marked(attributes.value(PEM).marks));
    let fault = chain.key_as_pem(attributes.text("key")?).err()?;
    Some(Problem::new("key", format!("`key` {fault}")).in_key())
}

impl Observed {
    fn fingerprint(&self) -> Option<&str> {
        self.custom.text("fingerprint")
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.custom["san"].rows().iter().filter_map(Json::as_str)
    }

    fn expiry(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.custom.integer("notafter")?.try_into().ok()?).ok()
    }

    /// Proxmox shows only the first certificate of a chain. The declared or recorded chain that starts with that one
    /// stands for the whole.
    fn chain(&self, query: &Query) -> Option<Value> {
        let recorded = query.record.into_iter().flat_map(|record| {
            [record.requested.get(PEM), record.attributes.get(PEM).and_then(|kept| kept.value.as_ref())]
        });
        let recorded = recorded.filter_map(|stored| match stored? {
            Stored::Value(json) => Some(Value::from_json(json)),
            Stored::Digest(_) => None,
        });
        let declared = query.goal.desired().map(|desired| desired.attributes.value(PEM).unmarked());
        let is_served =
            |value: &Value| chain_in(value).is_some_and(|it| Some(&*it.fingerprint()) == self.fingerprint());
        let known = declared.into_iter().chain(recorded).find(is_served);
        known.or_else(|| Some(self.custom.text("pem")?.trim_end().into()))
    }

    fn attributes(&self, query: &Query) -> Attributes {
        let mut attributes = acme_domains::read(&self.config);
        let Some(chain) = self.chain(query) else { return attributes };
        attributes.set(PEM, chain);
        for name in ["fingerprint", "subject", "issuer"] {
            attributes.set(name, self.custom.text(name).unwrap_or_default());
        }
        attributes.set("names", Value::list(self.names().map(Value::from)));
        if let Some(expiry) = self.expiry() {
            attributes.set("not_after", expiry.to_string());
        }
        attributes
    }
}

/// Whether the certificate that the node has is not from the account that it will have.
fn changes_account(resource: &ResourceContext, diff: &Diff) -> bool {
    diff.touches("account") || resource.live().is_some_and(|live| !live.attributes.has("domains"))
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

    /// Adds what an upload needs. Returns whether the node gets another certificate.
    fn diff_upload(resource: &ContextOf<Self>, desired: &Desired, diff: &mut Diff) -> bool {
        let wanted = desired.attributes.value(PEM);
        let recorded = resource.record.and_then(|record| record.attributes.get(PEM)?.value.as_ref());
        // Only the record shows that the rest of the chain has changed.
        if let Some(recorded) = recorded.filter(|it| !resource.digests.matches(it, wanted))
            && !diff.touches(PEM)
            && !resource.ignores(PEM)
        {
            diff.attributes.push(AttributeDiff::new(PEM, Some(recorded.shown(wanted.marks)), Some(wanted.clone())));
        }
        // With these, Proxmox would order a certificate over this one when it is about to expire.
        for path in ["domains", "account"] {
            if let Some(present) = resource.live().and_then(|live| live.attributes.get(path))
                && !diff.touches(path)
            {
                diff.attributes.push(AttributeDiff::new(path, Some(present.clone()), None));
            }
        }
        // A certificate has only one key, so that never changes alone.
        if !diff.touches(PEM) {
            diff.take("key");
            return false;
        }
        let Some(chain) = chain_in(wanted) else { return true };
        let present = resource.observed.custom.text("pem").and_then(|pem| Chain::parse(pem).ok());
        if !desired.attributes.has("key") && !present.is_some_and(|present| present.has_key_of(&chain)) {
            diff.problems.push(Problem::new(PEM, "the node lacks the key of this certificate: set `key`").in_key());
        }
        let fingerprint = chain.fingerprint();
        if resource.observed.fingerprint() == Some(&fingerprint) {
            return false;
        }
        diff.note(format!("its fingerprint will be {fingerprint}, which whatever pins the present one has to get"));
        diff.planned.set("fingerprint", fingerprint);
        true
    }

    /// Adds an order if one is due. Returns whether it is.
    fn diff_order(resource: &ContextOf<Self>, diff: &mut Diff) -> bool {
        let observed = resource.observed;
        let after = diff.outcome(resource.live().map_or(&Attributes::default(), |live| &live.attributes));
        let is_due = observed.fingerprint().is_none()
            || observed.fingerprint() == resource.memory.superseded.as_deref()
            || changes_account(resource, diff)
            || acme_domains::names(&after) != observed.names().collect::<BTreeSet<_>>()
            || observed.expiry().is_some_and(|expiry| expiry < Timestamp::now());
        if is_due {
            diff.pending_work.push("order a certificate".to_owned());
            diff.note("it gets a new fingerprint, which the apply prints once the authority has issued it");
        }
        is_due
    }

    fn upload(node: &str, desired: &Desired, diff: &Diff) -> Result<Step> {
        let chain = chain_in(desired.attributes.value(PEM));
        let chain = chain.ok_or_else(|| Error::other(format!("`{PEM}` is not known")))?;
        let key = desired.attributes.text("key").map(|key| chain.key_as_pem(key)).transpose();
        let request = Request::post(route!("/nodes/{}/certificates/custom", node))
            .with("certificates", chain.to_pem())
            .with_some("key", key.map_err(|fault| Error::other(format!("`key` {fault}")))?)
            .with("restart", 1);
        let mut step = Step::new("uploading", request);
        for path in [PEM, "key"].into_iter().filter(|path| diff.touches(path)) {
            step.assumes.set(path, desired.attributes.value(path).clone());
            step = step.writing(path);
        }
        Ok(step)
    }

    fn set_domains(node: &str, resource: &ContextOf<Self>, diff: &Diff) -> Step {
        let config = &resource.observed.config;
        let request = acme_domains::write(node, config, &diff.outcome(&acme_domains::read(config)));
        let mut step = Step { overwrites: true, ..Step::new("setting its domains", request) };
        step.writes.extend(["domains", "account"].into_iter().filter(|path| diff.touches(path)).map(str::to_owned));
        if changes_account(resource, diff) {
            let present = resource.observed.fingerprint().map(str::to_owned);
            step = step.remember(move |memory: &mut Memory| memory.superseded.clone_from(&present));
        }
        step.lock(config_lock(node))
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
            (true, false) => stray("account", "domains").or_else(|| complete_upload(attributes)),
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
            Self::diff_upload(resource, desired, &mut diff)
        } else {
            Self::diff_order(resource, &mut diff)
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
                Self::set_domains(node, resource, diff)
            }
            Goal::Match(desired) if diff.touches(PEM) => forced(Self::upload(node, desired, diff)?),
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
