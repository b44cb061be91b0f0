//! `sdn_zone`, `sdn_vnet` and `sdn_subnet`.

use std::sync::Arc;

use async_trait::async_trait;
use ipnet::IpNet;

use super::config::{Config, Level, Object, subnet_parts};
use super::edit::{self, Move};
use super::fields::ZONE_TYPES;
use super::sdn_apply::{Applies, TOKEN};
use super::users::{self, bridge_key, local_bridge_key};
use super::{sdn_check, validate};
use crate::kinds::export::Omission;
use crate::kinds::permissions::Permissions;
use crate::kinds::plain::default_name;
use crate::kinds::row::{self, Reset};
use crate::kinds::stage::Picture;
use crate::kinds::{
    Case, Desired, Detail, Diff, Identity, Kind, Links, Live, Needs, Next, Query, Reader, Seen, Stage, Step, User,
    usage,
};
use crate::model::{Address, Digests, Facts, Key, Record};
use crate::pve::{Cluster, Json, Request, Result, escape};
use crate::schema::{Leaves, Problem, Schema};

pub struct Sdn(pub Level);

struct Sight {
    object: Object,
    picture: Picture,
}

/// The request for a move, under the lock if there is a `token`.
pub fn step(key: &Key, object: &Object, change: &Move, token: Option<&str>) -> Option<Step> {
    let (level, (vnet, network)) = (Level::of(key), subnet_parts(key));
    let (all, is_subnet) = (level.collection(vnet), level == Level::Subnet);
    let own = format!("{all}/{}", escape(&object.id));
    let (label, request, leaves) = match change {
        Move::None => return None,
        Move::Delete => ("staging its removal", Request::delete(own), &[][..]),
        Move::Create(leaves) => {
            let request = Request::post(all).with(level.parameter(), if is_subnet { network } else { key.id() });
            ("staging it", request.with_some("type", is_subnet.then_some("subnet")), &leaves[..])
        }
        Move::Update(leaves) => {
            ("staging its changes", Request::put(own).with_some("digest", object.digest.as_ref()), &leaves[..])
        }
    };
    let mut step = Step::new(label, request.with_some("lock-token", token));
    let options = leaves.iter().filter(|leaf| !matches!(&*leaf.path, "vnet" | "cidr"));
    row::carry(&mut step, ("", level.schema().fields()), &Json::Null, options, Reset::Delete);
    // Proxmox checks `dnszone` against the request, not against the zone.
    if step.writes.iter().any(|path| path == "dnszone") && !step.writes.iter().any(|path| path == "dns") {
        step.request = step.request.with_some("dns", object.staged.as_ref().and_then(|leaves| leaves.text("dns")));
    }
    Some(step)
}

/// The path at which privileges on the object are granted, as far as it is known.
pub async fn acl_path(reader: &Reader, key: &Key, desired: Option<&Desired>) -> Result<String> {
    let vnet = match Level::of(key) {
        Level::Zone => return Ok(format!("/sdn/zones/{}", key.id())),
        Level::Vnet => key.id(),
        Level::Subnet => subnet_parts(key).0,
    };
    let object = Config::object(reader, &Level::Vnet.key(vnet)).await?;
    let leaves = object.staged.iter().chain(&object.applied).chain(desired.map(|desired| &desired.leaves));
    let zone = leaves.into_iter().find_map(|leaves| leaves.text("zone"));
    Ok(zone.map_or("/sdn/zones".to_owned(), |zone| format!("/sdn/zones/{zone}/{vnet}")))
}

async fn users_of(reader: &Reader, key: &Key) -> Result<Vec<User>> {
    let (children, mut users) = match Level::of(key) {
        Level::Zone => (Config::list(reader, Level::Vnet, "").await?, Vec::new()),
        Level::Vnet => {
            (Config::list(reader, Level::Subnet, key.id()).await?, users::guests(reader, key.id(), None).await?)
        }
        Level::Subnet => return Ok(Vec::new()),
    };
    let is_child = |leaves: &Leaves| leaves.text(Level::of(key).parameter()) == Some(key.id());
    let children = children.iter().filter(|(_, child)| child.staged.as_ref().is_some_and(is_child));
    users.extend(children.map(|(child, _)| User::new(child.clone(), key.clone())));
    Ok(users)
}

#[async_trait]
impl Kind for Sdn {
    fn schema(&self) -> &Schema {
        self.0.schema()
    }

    fn stage(&self) -> Option<&'static dyn Stage> {
        Some(&Applies)
    }

    fn complete(&self, address: &Address, leaves: &mut Leaves) -> Vec<Problem> {
        match self.0 {
            Level::Zone => [default_name(self.schema(), address, leaves), validate::zone(leaves)].concat(),
            Level::Vnet => default_name(self.schema(), address, leaves),
            Level::Subnet => validate::subnet(leaves),
        }
    }

    fn identity(&self, desired: &Desired) -> Identity {
        let paths: &[&str] = if self.0 == Level::Subnet { &["vnet", "cidr"] } else { &["name"] };
        Identity::of(self.name(), &desired.leaves, paths)
    }

    fn links(&self, Desired { leaves, .. }: &Desired, cluster: &Cluster) -> Links {
        let zone = leaves.text("zone");
        let uses = [
            leaves.text("bridge").map(bridge_key),
            zone.map(|zone| Level::Zone.key(zone)),
            leaves.text("vnet").map(|vnet| Level::Vnet.key(vnet)),
        ];
        let tag = leaves.number::<u32>("tag").zip(zone);
        let tag = tag.map(|(tag, zone)| (Key::new("tag", format!("{tag} of zone {zone}")), "tag".to_owned()));
        let vnet = leaves.text("name").filter(|_| self.0 == Level::Vnet);
        let on_nodes = cluster.nodes.keys().filter_map(|node| Some(local_bridge_key(vnet?, node)));
        Links {
            provides: on_nodes.chain(vnet.map(bridge_key)).collect(),
            uses: uses.into_iter().flatten().collect(),
            exclusive: Vec::from_iter(tag),
            ..Links::default()
        }
    }

    fn key(&self, id: &str) -> Option<Key> {
        if self.0 != Level::Subnet {
            return Some(self.0.key(id)).filter(|_| !id.contains('/'));
        }
        let (vnet, network) = id.split_once('/')?;
        Some(self.0.key(&format!("{vnet}/{}", network.parse::<IpNet>().ok()?)))
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let all = Config::all(reader, self.0).await?.into_iter();
        Ok(all.filter(|(_, object)| object.staged.is_some()).map(|(key, _)| key).collect())
    }

    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Seen> {
        let key = query.key;
        let object = match Config::object(reader, key).await {
            Err(error) if error.is_forbidden() => Object::default(),
            object => object?,
        };
        let Some(leaves) = object.staged.clone() else {
            let path = acl_path(reader, key, query.goal.desired()).await?;
            let permissions = Permissions::read(reader).await?;
            if !permissions.allows(&path, "SDN.Audit") && !permissions.allows(&path, "SDN.Allocate") {
                return Ok(Seen::Blocked(format!("{} cannot see {key}: it lacks SDN.Audit on {path}", reader.user())));
            }
            return edit::vacancy(query, users_of(reader, key)).await;
        };
        if let Some(kind) = leaves.text("type").filter(|kind| !ZONE_TYPES.contains(kind)) {
            return Ok(Seen::Blocked(format!("zone {} is of type {kind}, which pxctl does not manage", key.id())));
        }
        let users = if query.goal.destroys() { users_of(reader, key).await? } else { Vec::new() };
        let detail = Detail::new(Sight { picture: edit::picture(reader, &leaves, query.record), object });
        Ok(Seen::Present(Arc::new(Live { title: format!("the {key}"), leaves, users, detail, ..Live::default() })))
    }

    fn diff(&self, case: &Case) -> Diff {
        // Someone may have staged what the manifest states, and not applied it.
        let lags = |applied: &Leaves| {
            let stated = case.goal.desired().into_iter().flat_map(|desired| desired.leaves.keys());
            let staged = |path: &str| case.live().and_then(|live| live.leaves.get(path));
            stated.filter(|path| !case.ignores(path)).any(|path| applied.get(path) != staged(path))
        };
        let object = case.detail::<Sight>().map(|sight| &sight.object).filter(|object| object.pending);
        edit::diff(self.schema(), case, object.is_some_and(|object| object.applied.as_ref().is_none_or(lags)))
    }

    async fn check(&self, reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
        sdn_check::object(reader, case, diff).await
    }

    async fn consequences(&self, reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
        if self.0 == Level::Vnet && case.live().is_some_and(|live| !live.leaves.is_empty()) {
            usage::weigh_hidden_guests(reader, case, diff).await?;
        }
        Ok(())
    }

    fn is_as_requested(&self, record: &Record, live: &Live, _: Option<&Desired>, _: &Digests) -> bool {
        live.detail.get::<Sight>().is_none_or(|sight| sight.object.omissions.is_empty())
            && edit::is_as_requested(self.schema(), record, live, &[])
    }

    /// An apply of SDN puts in force what is staged in every zone, and reloads every node.
    async fn needs(&self, _: &Desired, needs: &mut Needs<'_>) {
        needs.on("/sdn", &["SDN.Audit", "SDN.Allocate"]);
        needs.on("/nodes", &["Sys.Audit"]);
        usage::needs(needs);
    }

    fn next(&self, case: &Case, diff: &Diff) -> Result<Next> {
        let (change, sight, absent) = (Move::of(case, diff), case.detail::<Sight>(), Object::default());
        let token = case.record.and_then(|record| record.shared_fact(TOKEN));
        let step = case.key.and_then(|key| step(key, sight.map_or(&absent, |sight| &sight.object), &change, token));
        Ok(step.map_or(Next::Done, |step| change.record(step, case, sight.map(|sight| &sight.picture)).into()))
    }

    async fn omissions(&self, reader: &Reader, key: &Key, _: &Live) -> Result<Vec<Omission>> {
        Ok(Config::object(reader, key).await?.omissions)
    }

    fn remember(&self, case: &Case) -> Facts {
        case.record.map(Record::staging).unwrap_or_default()
    }
}
