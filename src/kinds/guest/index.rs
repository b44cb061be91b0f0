//! Reading every guest in the cluster, for the questions that no listing answers: who is marked as what, and who
//! uses a volume, a storage or a bridge. Guests that are hidden from the caller cannot be counted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde_json::json;

use super::config::{Config, Drive, family, owner, storage_of};
use super::duplicate::Candidate;
use super::{GuestType, cloud_init};
use crate::kinds::storage::preflight::volid_key;
use crate::model::{Address, Key};
use crate::pve::{Cluster, Json, JsonExt, Request, Result, route};
use crate::resource::reader::{ALL_GUESTS, Freshness};
use crate::resource::{Dependent, Hold, Marker, Observation, Reader};

#[derive(Clone)]
pub struct Attachment {
    pub vmid: u32,
    pub node: String,
    guest_type: GuestType,
    slot: String,
    digest: String,
    /// It is not the volume itself that is attached, but a linked clone of it.
    linked: bool,
    hold: Hold,
}

impl Attachment {
    /// Whether the guest has the volume itself in one of its disk slots.
    pub fn is_attached(&self) -> bool {
        !self.linked && !self.slot.starts_with("unused")
    }

    pub fn resize(&self, bytes: u64) -> Request {
        let path = route!("/nodes/{}/{}/{}/resize", self.node, self.guest_type.api(), self.vmid);
        Request::put(path)
            .with("disk", &self.slot)
            .with("size", crate::schema::format_size(bytes))
            .with("digest", &self.digest)
    }
}

/// An option of a guest that can name a storage, a bridge, a mapping or a CPU model: in force, pending, or in a snapshot.
pub struct Device {
    pub vmid: u32,
    pub option: String,
    pub text: String,
    pub hold: Hold,
}

#[derive(Default)]
pub struct GuestIndex {
    pub(super) markers: BTreeMap<u32, Marker>,
    by_address: HashMap<(String, String), u32>,
    by_volume: HashMap<String, Vec<Attachment>>,
    pub devices: Vec<Device>,
    /// The guests without a marker of their own.
    pub(super) unmarked: Vec<Candidate>,
    /// The guests on offline nodes.
    pub unread: Vec<u32>,
}

/// Which configs of each guest an index reads.
#[derive(Clone, Copy)]
enum View {
    Current,
    Snapshots,
}

/// Which guests an index reads.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    Cluster,
    Node(&'a str),
}

impl<'a> Reach<'a> {
    /// The guests that could be using any of these volumes of `node`. A storage that the caller cannot see might be
    /// shared, and a guest keeps its disks on a shared one even while its node is left out of that.
    pub fn of_volumes<'v>(cluster: &Cluster, node: &'a str, mut volids: impl Iterator<Item = &'v str>) -> Self {
        let may_be_shared = |name: &str| cluster.is_shared(name) || !cluster.storages.contains_key(name);
        if volids.any(|volid| storage_of(volid).is_some_and(may_be_shared)) { Self::Cluster } else { Self::Node(node) }
    }

    fn has(self, node: &str) -> bool {
        match self {
            Self::Cluster => true,
            Self::Node(own) => own == node,
        }
    }
}

/// Where a guest is.
struct Place {
    vmid: u32,
    node: String,
    guest_type: GuestType,
}

impl Place {
    fn of(cluster: &Cluster, vmid: u32) -> Option<Self> {
        let listed = cluster.guests.get(&vmid)?;
        Some(Self { vmid, node: listed.node.clone(), guest_type: GuestType::of(listed.is_container) })
    }

    /// Each config with the name of its snapshot, if it is one.
    async fn configs(&self, reader: &Reader, view: View) -> Result<Vec<(Option<String>, Config)>> {
        let path = route!("/nodes/{}/{}/{}", self.node, self.guest_type.api(), self.vmid);
        if matches!(view, View::Current) {
            return Ok(vec![(None, Config::parse(&reader.get(format!("{path}/pending")).await?, self.vmid))]);
        }
        // A guest without a `parent` can have snapshots all the same, so each is asked.
        let (list, mut configs) = (reader.get(format!("{path}/snapshot")).await?, Vec::new());
        for name in list.rows().iter().filter_map(|row| row.text("name")).filter(|name| *name != "current") {
            let options = match reader.query(format!("{path}/config"), "snapshot", name).await {
                Err(error) if error.is_missing() => continue,
                options => options?,
            };
            let rows =
                options.as_object().into_iter().flatten().map(|(key, value)| json!({"key": key, "value": value}));
            configs.push((Some(name.to_owned()), Config::parse(&rows.collect::<Json>(), self.vmid)));
        }
        Ok(configs)
    }
}

/// How a guest's option holds on to what it names. `None` if it can name nothing.
fn hold(vmid: u32, option: &str, text: &str) -> Option<Hold> {
    Some(match (Drive::parse(option, text), family(option)) {
        (Some(drive), _) if drive.is_unused() => Hold::Fixed,
        (Some(drive), _) if drive.is_cloud_init() || cloud_init::is_own_iso(&drive.volume) => {
            Hold::Attribute("cloud_init".to_owned())
        }
        (Some(drive), _) if owner(&drive.volume) == Some(vmid) => Hold::Disk(format!("disks.{option}")),
        (Some(_), _) => Hold::Attribute(format!("disks.{option}")),
        (None, "cpu") if text.contains("custom-") => Hold::Attribute("cpu.cputype".to_owned()),
        (None, "net") => Hold::Attribute(format!("networks.{option}")),
        (None, "hostpci" | "usb" | "virtiofs") => Hold::Attribute(format!("devices.{option}")),
        (None, "hookscript" | "ipconfig" | "cicustom" | "vmstate" | "vmstatestorage") => Hold::Name,
        _ => return None,
    })
}

/// The base of a linked clone's volume: `local:200/base-200-disk-0.qcow2` of `…qcow2/201/vm-201-disk-0.qcow2`.
pub(super) fn base_of(volume: &str) -> Option<&str> {
    let base = volume.find("/base").or_else(|| volume.find(":base"))? + 1;
    Some(&volume[..base + volume[base..].find('/')?])
}

impl GuestIndex {
    /// The present configs, pending changes included.
    pub async fn take(reader: &Reader) -> Result<Arc<Self>> {
        Self::current(reader, Reach::Cluster, Freshness::Now).await
    }

    pub(in crate::kinds) async fn current(
        reader: &Reader,
        reach: Reach<'_>,
        freshness: Freshness,
    ) -> Result<Arc<Self>> {
        Self::of(reader, View::Current, reach, freshness).await
    }

    /// The present configs, and those of every snapshot.
    pub(in crate::kinds) async fn with_snapshots(
        reader: &Reader,
        reach: Reach<'_>,
        freshness: Freshness,
    ) -> Result<[Arc<Self>; 2]> {
        let of = |view| Self::of(reader, view, reach, freshness);
        Ok(tokio::try_join!(of(View::Current), of(View::Snapshots))?.into())
    }

    async fn of(reader: &Reader, view: View, reach: Reach<'_>, freshness: Freshness) -> Result<Arc<Self>> {
        let name = match view {
            View::Current => ALL_GUESTS,
            View::Snapshots => "all snapshots",
        };
        let name = match reach {
            Reach::Cluster => name.to_owned(),
            Reach::Node(node) => format!("{name} on {node}"),
        };
        reader.of_all_guests(&name, freshness, Self::read(reader, view, reach)).await
    }

    async fn read(reader: &Reader, view: View, reach: Reach<'_>) -> Result<Self> {
        let cluster = if reader.is_applying() { reader.relist().await? } else { reader.cluster() };
        let vmids = cluster.guests.iter().filter(|(_, guest)| reach.has(&guest.node)).map(|(vmid, _)| *vmid).collect();
        let mut guest_index = Self::default();
        let missing = guest_index.visit(reader, &cluster, vmids, view).await?;
        // One that is not where the listing had it may have migrated.
        if !missing.is_empty() {
            guest_index.visit(reader, &*reader.relist().await?, missing, view).await?;
        }
        Ok(guest_index)
    }

    /// Adds these guests, and returns those that were not on their node.
    async fn visit(&mut self, reader: &Reader, cluster: &Cluster, vmids: Vec<u32>, view: View) -> Result<Vec<u32>> {
        let places = vmids.into_iter().filter_map(|vmid| Place::of(cluster, vmid));
        let (offline, reachable): (Vec<Place>, Vec<Place>) = places.partition(|place| cluster.is_offline(&place.node));
        self.unread.extend(offline.iter().map(|place| place.vmid));
        let read = |place: Place| async move {
            let configs = place.configs(reader, view).await;
            (place, configs)
        };
        let (mut replies, mut missing) = (stream::iter(reachable).map(read).buffered(64), Vec::new());
        while let Some((place, configs)) = replies.next().await {
            match configs {
                Ok(configs) => configs.into_iter().for_each(|(snapshot, config)| self.add(&place, snapshot, &config)),
                Err(error) if error.is_node_down() => self.unread.push(place.vmid),
                Err(error) if error.is_missing() => missing.push(place.vmid),
                Err(error) if error.is_forbidden() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(missing)
    }

    fn add(&mut self, place: &Place, snapshot: Option<String>, config: &Config) {
        let Place { vmid, guest_type, .. } = *place;
        match &config.marker {
            _ if snapshot.is_some() => {}
            Some(marker) => {
                self.by_address.entry((marker.stack.clone(), marker.address.clone())).or_insert(vmid);
                self.markers.insert(vmid, marker.clone());
            }
            None => self.unmarked.push(Candidate::of(vmid, guest_type, config)),
        }
        let replaced = config.in_force.iter().flatten().filter(|(name, text)| config.options.get(*name) != Some(text));
        for (option, text) in config.options.iter().chain(replaced) {
            let Some(hold) = hold(vmid, option, text) else { continue };
            let hold = snapshot.clone().map_or(hold, Hold::Snapshot);
            if let Some(Drive { volume, .. }) = Drive::parse(option, text) {
                let attachment = |linked| Attachment {
                    vmid,
                    node: place.node.clone(),
                    guest_type,
                    slot: option.clone(),
                    digest: config.get("digest").unwrap_or_default().to_owned(),
                    linked,
                    hold: hold.clone(),
                };
                if let Some(base) = base_of(&volume) {
                    self.by_volume.entry(base.to_owned()).or_default().push(attachment(true));
                }
                self.by_volume.entry(volume).or_default().push(attachment(false));
            }
            self.devices.push(Device { vmid, option: option.clone(), text: text.clone(), hold });
        }
    }

    pub fn marked(&self, stack: &str, address: &Address) -> Option<u32> {
        self.by_address.get(&(stack.to_owned(), address.to_string())).copied()
    }

    /// Where the volume that `node` knows as `volid` is attached.
    pub fn attachments(&self, cluster: &Cluster, node: &str, volid: &str) -> impl Iterator<Item = &Attachment> {
        let is_everywhere = matches!(Reach::of_volumes(cluster, node, [volid].into_iter()), Reach::Cluster);
        self.by_volume.get(volid).into_iter().flatten().filter(move |at| is_everywhere || at.node == node)
    }

    /// Why a volume's users cannot all be known now, if they cannot.
    pub fn doubt(&self, cluster: &Cluster, volid: &str) -> Option<Observation> {
        let vmid = self.unread.first().filter(|_| storage_of(volid).is_some_and(|name| cluster.is_shared(name)))?;
        Some(Observation::Unavailable {
            reason: format!("VMID {vmid} is on an offline node, and might be using {volid}"),
            passing: false,
        })
    }

    /// The volumes that the snapshots of the guest `vmid` name.
    pub async fn in_snapshots_of(reader: &Reader, vmid: u32) -> Result<Vec<String>> {
        let Some(place) = Place::of(&reader.cluster(), vmid) else { return Ok(Vec::new()) };
        let snapshots = place.configs(reader, View::Snapshots).await?;
        Ok(snapshots.iter().flat_map(|(_, config)| config.volumes()).map(|drive| drive.volume).collect())
    }

    /// Whether anything needs a volume that the guest `vmid` no longer has: another guest, or anyone's snapshot.
    pub async fn is_used_by_others(reader: &Reader, vmid: u32, node: &str, volid: &str) -> Result<bool> {
        // Its own snapshots keep one for long, and asking them spares each plan a read of every guest.
        if Self::in_snapshots_of(reader, vmid).await.is_ok_and(|volumes| volumes.iter().any(|it| it == volid)) {
            return Ok(true);
        }
        let is_other = |user: &Dependent| user.key != Key::guest(vmid) || matches!(user.hold, Hold::Snapshot(_));
        Ok(!Self::all_users(reader, node, &[volid.to_owned()], is_other).await?.is_empty())
    }

    /// The guests and snapshots that have one of these volumes, as far as each `counts`.
    pub async fn all_users(
        reader: &Reader,
        node: &str,
        volids: &[String],
        counts: impl Fn(&Dependent) -> bool,
    ) -> Result<Vec<Dependent>> {
        if volids.is_empty() {
            return Ok(Vec::new());
        }
        let counts = &counts;
        let reach = Reach::of_volumes(&reader.cluster(), node, volids.iter().map(String::as_str));
        let find = |freshness| async move {
            let (both, cluster) = (Self::with_snapshots(reader, reach, freshness).await?, reader.cluster());
            let users_of =
                |volid: &String| both.iter().flat_map(|it| it.users(&cluster, node, volid)).collect::<Vec<_>>();
            Ok(volids.iter().flat_map(users_of).filter(counts).collect())
        };
        reader.confirmed(find).await
    }

    /// The same for a volume that is to be deleted, or why they cannot all be known now.
    pub async fn users_or_doubt(
        reader: &Reader,
        node: &str,
        volid: &str,
    ) -> Result<std::result::Result<Vec<Dependent>, Observation>> {
        let reach = Reach::of_volumes(&reader.cluster(), node, [volid].into_iter());
        let find = |freshness| async move {
            let (both, cluster) = (Self::with_snapshots(reader, reach, freshness).await?, reader.cluster());
            let doubts = both.iter().filter_map(|guest_index| guest_index.doubt(&cluster, volid)).map(Err);
            Ok(doubts
                .chain(both.iter().flat_map(|guest_index| guest_index.users(&cluster, node, volid)).map(Ok))
                .collect())
        };
        Ok(reader.confirmed(find).await?.into_iter().collect())
    }

    pub fn users(&self, cluster: &Cluster, node: &str, volid: &str) -> Vec<Dependent> {
        let user =
            |at: &Attachment| Dependent { key: Key::guest(at.vmid), uses: volid_key(volid), hold: at.hold.clone() };
        self.attachments(cluster, node, volid).map(user).collect()
    }
}
