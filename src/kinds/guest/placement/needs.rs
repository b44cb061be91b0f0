//! What a guest needs of a node.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::kinds::guest::check_host::{is_mapped_on, mapping_type};
use crate::kinds::guest::cloud_init_snippets as snippets;
use crate::kinds::guest::config::storage_of;
use crate::kinds::guest::create::Source;
use crate::kinds::guest::migration::{Binding, bindings};
use crate::kinds::guest::slot_name;
use crate::kinds::names::{BRIDGE, MAPPING, STORAGE};
use crate::kinds::storage::preflight::{contents, guest_volumes, local_volid_key};
use crate::model::{Key, Value};
use crate::pve::{Cluster, Request, route};
use crate::resource::{Placed, Reader};
use crate::schema::{Attributes, MIB, is_within};

/// What Proxmox gives a guest that declares no memory.
const DEFAULT_MEMORY: u64 = 512 * MIB;

/// Something that not every node may have.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Storage(String),
    Bridge(String),
    Mapping {
        kind: &'static str,
        name: String,
    },
    /// A file on local storage.
    File {
        volid: String,
        content: &'static str,
    },
    /// A snippet for cloud-init.
    Snippet(String),
    /// A volume on local storage.
    Volume(String),
    /// The template of a linked clone, on local storage of this node.
    Base(String),
}

/// Completes "pve1 lacks …".
impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Storage(name) => write!(f, "storage `{name}`"),
            Self::Bridge(name) => write!(f, "bridge `{name}`"),
            Self::Mapping { name, .. } => write!(f, "mapping `{name}`"),
            Self::File { volid, .. } | Self::Volume(volid) | Self::Snippet(volid) => write!(f, "`{volid}`"),
            Self::Base(_) => f.write_str("the template that it is linked to"),
        }
    }
}

impl Need {
    /// Whether `node` has it, or will have once the plan is applied. What cannot be read rules out no node.
    pub async fn is_met(&self, reader: &Reader, placed: &Placed, node: &str) -> bool {
        let cluster = reader.cluster();
        let coming = |key: Key| placed.coming.get(&key).map(|desired| &desired.attributes);
        match self {
            Self::Storage(name) => match coming(Key::new(STORAGE, name)).map(|it| it.texts("nodes")) {
                Some(nodes) if !nodes.is_empty() => nodes.contains(&node),
                _ => cluster.storage(node, name).is_some(),
            },
            Self::Bridge(name) if coming(Key::new(BRIDGE, format!("{name} on {node}"))).is_some() => true,
            Self::Bridge(name) => {
                let request = Request::get(route!("/nodes/{}/network", node)).with("type", "any_bridge");
                reader.index(request, "iface").await.ok().is_none_or(|bridges| bridges.contains_key(name))
            }
            Self::Mapping { name, .. } if let Some(mapping) = coming(Key::new(MAPPING, name)) => {
                let mut entries = mapping.value("map").as_items().into_iter().flatten().filter_map(Value::as_map);
                entries.any(|entry| entry.get("node").and_then(Value::as_str) == Some(node))
            }
            Self::Mapping { kind, name } => is_mapped_on(reader, kind, name, node).await != Some(false),
            Self::File { volid, .. } | Self::Volume(volid)
                if coming(local_volid_key(&cluster, node, volid)).is_some() =>
            {
                true
            }
            Self::File { volid, content } => {
                let files = contents(reader, node, storage_of(volid).unwrap_or_default(), content).await;
                files.ok().is_none_or(|files| files.contains_key(volid))
            }
            Self::Volume(volid) => {
                let volumes = guest_volumes(reader, node, storage_of(volid).unwrap_or_default()).await;
                volumes.ok().is_none_or(|volumes| volumes.contains(volid))
            }
            Self::Snippet(volid) => {
                let has_storage = cluster.storage(node, storage_of(volid).unwrap_or_default()).is_some();
                has_storage && !snippets::is_missing(reader, node, volid).await
            }
            Self::Base(own) => own == node,
        }
    }
}

/// All that decides which nodes could take a guest.
pub struct Needs {
    pub things: BTreeSet<Need>,
    /// In bytes. A template takes none.
    pub memory: u64,
    /// Bytes, by storage.
    pub space: BTreeMap<String, u64>,
    /// Why it would be another guest on another node, if it would.
    pub tie: Option<String>,
}

impl Needs {
    /// For a guest that is to be made. It inherits from `source` what it does not declare.
    pub fn of_new(cluster: &Cluster, declared: &Attributes, source: Option<&Source>) -> Self {
        let mut attributes = source.map(|source| source.attributes.clone()).unwrap_or_default();
        attributes.retain(|path, _| path != "template" && slot_name(path) != "volume");
        if let Some(storage) = declared.get("clone.storage") {
            let inherited = attributes.iter_mut().filter(|(path, _)| slot_name(path) == "storage");
            inherited.for_each(|(_, value)| value.clone_from(storage));
        }
        attributes.overlay(declared);
        let mut needs = Self::of(cluster, &attributes);
        for (path, volid) in public_texts(declared) {
            let is_local = |name: &str| cluster.storages.contains_key(name) && !cluster.is_shared(name);
            if !storage_of(volid).is_some_and(is_local) {
                continue;
            }
            let file = |content| Need::File { volid: crate::kinds::guest::ova::file_of(volid).to_owned(), content };
            needs.things.insert(match slot_name(path) {
                "ostemplate" => file("vztmpl"),
                "restore" => file("backup"),
                "cdrom" => file("iso"),
                "import_from" if volid.contains(":import/") => file("import"),
                "volume" => {
                    needs.tie.get_or_insert_with(|| format!("`{path}` is on local storage"));
                    Need::Volume(volid.to_owned())
                }
                _ => continue,
            });
        }
        if let Some(source) = source.filter(|_| declared.flag("clone.full") == Some(false)) {
            needs.space.clear();
            if !source.is_shared {
                needs.things.insert(Need::Base(source.node.clone()));
            }
        }
        needs
    }

    /// For a guest that has the attributes `present`, and is to migrate.
    pub fn of_existing(cluster: &Cluster, declared: &Attributes, present: &Attributes) -> Self {
        let mut attributes = present.clone();
        let is_moved =
            |path: &str| path.strip_suffix(".volume").is_some_and(|disk| declared.has(&format!("{disk}.storage")));
        attributes.retain(|path, _| !is_moved(path));
        attributes.overlay(declared);
        Self::of(cluster, &attributes)
    }

    fn of(cluster: &Cluster, attributes: &Attributes) -> Self {
        let mut things = BTreeSet::new();
        for (path, text) in public_texts(attributes) {
            let name = text.to_owned();
            things.extend(match slot_name(path) {
                _ if is_within(path, snippets::PATH) => Some(Need::Snippet(name)),
                "storage" | "iso_storage" => Some(Need::Storage(name)),
                "volume" | "cdrom" | "import_from" | "ostemplate" | "restore" => {
                    storage_of(text).map(|it| Need::Storage(it.into()))
                }
                "bridge" => Some(Need::Bridge(name)),
                "mapping" | "dirid" => Some(Need::Mapping { kind: mapping_type(path), name }),
                _ => None,
            });
        }
        let mut space: BTreeMap<String, u64> = BTreeMap::new();
        for disk in attributes.slots("disks") {
            let storage = attributes.text(&format!("{disk}.storage")).filter(|name| !cluster.is_shared(name));
            if let Some((storage, bytes)) = storage.zip(attributes.bytes(&format!("{disk}.size"))) {
                let sum = space.entry(storage.to_owned()).or_default();
                *sum = sum.saturating_add(bytes);
            }
        }
        let memory = match attributes.flag("template") {
            Some(true) => 0,
            _ => attributes.bytes("memory").unwrap_or(DEFAULT_MEMORY),
        };
        Self { things, memory, space, tie: tie(attributes) }
    }
}

/// The attributes that are text. A secret is left out, since it must not turn up in a message.
fn public_texts(attributes: &Attributes) -> impl Iterator<Item = (&str, &str)> {
    let public = attributes.iter().filter(|(path, value)| !value.marks.is_secret() && !path.starts_with("extra."));
    public.filter_map(|(path, value)| Some((path.as_str(), value.as_str()?)))
}

fn tie(attributes: &Attributes) -> Option<String> {
    if let Some((path, _)) = bindings(attributes).into_iter().find(|(_, binding)| *binding == Binding::Host) {
        return Some(format!("`{path}` is hardware of its node; a `mapping` would let it move"));
    }
    let is_host_path = |disk: &&str| {
        attributes.text(&format!("{disk}.volume")).is_some_and(|volume| volume.starts_with('/'))
            && attributes.flag(&format!("{disk}.shared")) != Some(true)
    };
    let disk = attributes.slots("disks").find(is_host_path)?;
    Some(format!("`{disk}` is a path on its node; if every node has it, set `shared: true`"))
}
