//! Reading the SDN configuration, as staged and as applied.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use ipnet::IpNet;

use super::{CONTROLLER, FABRIC, SUBNET, VNET, ZONE, fabric};
use crate::model::{Key, KindName};
use crate::pve::{Json, JsonExt, Result, route};
use crate::resource::export::{Omission, unknown_options};
use crate::resource::{Reader, row};
use crate::schema::{Attributes, Schema};

/// What a subnet's row repeats of its ID.
const DERIVED: &[&str] = &["subnet", "id", "zone", "network", "mask"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Zone,
    Vnet,
    Subnet,
    Controller,
    Fabric,
}

#[derive(Clone, Default)]
pub struct Object {
    /// As it stands in a path. A subnet's is `zone-address-prefix`.
    pub id: String,
    pub staged: Option<Attributes>,
    pub applied: Option<Attributes>,
    /// Proxmox says that the two differ, perhaps in an option that no field covers.
    pub pending: bool,
    /// The staged options that no field covers, if they differ from the applied ones.
    pub rest: BTreeMap<String, String>,
    pub digest: Option<String>,
    /// All the staged options that no field covers.
    pub omissions: Vec<Omission>,
}

pub type Objects = BTreeMap<Key, Object>;

impl Level {
    pub const ALL: [Self; 5] = [Self::Zone, Self::Vnet, Self::Subnet, Self::Controller, Self::Fabric];

    pub fn of(key: &Key) -> Self {
        let is_own = |level: &Self| key.kind().as_str() == level.schema().name();
        Self::ALL.into_iter().find(is_own).unwrap_or(Self::Subnet)
    }

    pub fn schema(self) -> &'static Schema {
        match self {
            Self::Zone => &ZONE,
            Self::Vnet => &VNET,
            Self::Subnet => &SUBNET,
            Self::Controller => &CONTROLLER,
            Self::Fabric => &FABRIC,
        }
    }

    /// The parameter that holds the ID.
    pub fn parameter(self) -> &'static str {
        self.schema().name().trim_start_matches("sdn_")
    }

    pub fn key(self, id: &str) -> Key {
        Key::new(KindName::new(self.schema().name()), id)
    }

    /// Where the objects are listed. Only a subnet needs its `vnet`.
    pub fn collection(self, vnet: &str) -> String {
        match self {
            Self::Zone => "/cluster/sdn/zones".to_owned(),
            Self::Vnet => "/cluster/sdn/vnets".to_owned(),
            Self::Subnet => route!("/cluster/sdn/vnets/{}/subnets", vnet),
            Self::Controller => "/cluster/sdn/controllers".to_owned(),
            Self::Fabric => "/cluster/sdn/fabrics/fabric".to_owned(),
        }
    }

    fn parse<'a>(self, vnet: &str, json: &'a Json) -> Option<(Key, &'a str, Attributes)> {
        let (id, mut attributes) = (json.text(self.parameter())?, Attributes::default());
        row::read(&mut attributes, "", self.schema().fields(), json);
        if self != Self::Subnet {
            return Some((self.key(id), id, attributes));
        }
        let network = id.split_once('-')?.1.replace('-', "/").parse::<IpNet>().ok()?;
        attributes.set("cidr", network.to_string());
        Some((self.key(&format!("{vnet}/{network}")), id, attributes))
    }
}

/// The vnet and the network of a subnet's key. For other keys, both are empty.
pub fn subnet_parts(key: &Key) -> (&str, &str) {
    key.id().split_once('/').unwrap_or_default()
}

pub struct Config;

impl Config {
    pub async fn list(reader: &Reader, level: Level, vnet: &str) -> Result<Arc<Objects>> {
        let path = level.collection(vnet);
        if level == Level::Fabric {
            return reader.per_plan(&path, fabric::read(reader)).await;
        }
        let read = async {
            let staged = match reader.get(&path).await {
                // The subnets of a vnet that is not staged cannot be listed.
                Err(error) if level == Level::Subnet && error.is_missing() => return Ok(Objects::new()),
                staged => staged?,
            };
            let mut objects = Objects::new();
            for json in reader.query(&path, "pending", 1).await?.rows() {
                let Some((key, id, attributes)) = level.parse(vnet, json) else { continue };
                let (state, is_field) =
                    (json.text("state"), |name: &str| level.schema().fields().iter().any(|f| f.wire == name));
                let changes = json.get("pending").and_then(Json::as_object).into_iter().flatten();
                let rest = changes.filter(|(name, _)| !is_field(name));
                let rest = rest.filter_map(|(name, value)| Some((name.clone(), row::text(value)?))).collect();
                let applied = (state != Some("new")).then_some(attributes);
                let object = Object { id: id.to_owned(), applied, pending: state.is_some(), rest, ..Object::default() };
                objects.insert(key, object);
            }
            for json in staged.rows() {
                let Some((key, id, attributes)) = level.parse(vnet, json) else { continue };
                let object = objects.entry(key).or_insert(Object { pending: true, ..Object::default() });
                (object.id, object.staged) = (id.to_owned(), Some(attributes));
                object.omissions = unknown_options(level.schema().fields(), json, DERIVED);
                object.digest = json.text("digest").map(str::to_owned);
            }
            Ok(objects)
        };
        reader.per_plan(&path, read).await
    }

    pub async fn object(reader: &Reader, key: &Key) -> Result<Object> {
        Ok(Self::list(reader, Level::of(key), subnet_parts(key).0).await?.get(key).cloned().unwrap_or_default())
    }

    /// Every object of one level that the caller can see.
    pub async fn all(reader: &Reader, level: Level) -> Result<Objects> {
        if level != Level::Subnet {
            return Ok(Objects::clone(&*Self::list(reader, level, "").await?));
        }
        let mut subnets = Objects::new();
        for vnet in Self::list(reader, Level::Vnet, "").await?.keys() {
            subnets.extend(Objects::clone(&*Self::list(reader, level, vnet.id()).await?));
        }
        Ok(subnets)
    }

    /// Every object of every level that the caller can see.
    pub async fn whole(reader: &Reader) -> Result<Objects> {
        let levels = try_join_all(Level::ALL.map(|level| Self::all(reader, level))).await?;
        Ok(levels.into_iter().flatten().collect())
    }
}
