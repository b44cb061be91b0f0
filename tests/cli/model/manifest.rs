//! A stack's manifest as the model knows it: how it is edited, how it is written, and what it asks of a guest.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use sha2::{Digest, Sha256};

use super::cluster::{Guest, Snapshot, property};
use super::objects::{Content, Contents, Object};
use crate::support::OSTEMPLATE;

/// What `var.secret0` and `var.secret1` hold.
pub const SECRETS: [&str; 2] = ["first-Zq7hunter", "second-Xk4swordfish"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Disk {
    pub storage: &'static str,
    pub gigabytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub container: bool,
    pub label: char,
    pub moved_from: Option<char>,
    pub vmid: Option<u32>,
    pub node: Option<&'static str>,
    pub memory: Option<u32>,
    pub cores: Option<u32>,
    pub tags: Option<&'static [&'static str]>,
    pub state: Option<&'static str>,
    pub disks: [Option<Disk>; 2],
    /// Whether it has a NIC, and that one's VLAN.
    pub nic: Option<Option<u32>>,
    pub secret: Option<usize>,
    pub deletes_disks: bool,
    pub retain: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Vmid(Option<u32>),
    Node(Option<&'static str>),
    Memory(Option<u32>),
    Cores(Option<u32>),
    Tags(Option<&'static [&'static str]>),
    State(Option<&'static str>),
    Disk(usize, Option<Disk>),
    Nic(Option<Option<u32>>),
    Secret(Option<usize>),
    DeletesDisks(bool),
    Retain(bool),
}

/// A block is picked by its position, counting round, so that an edit makes sense whatever came before it.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Add {
        container: bool,
        label: char,
        settings: Vec<Setting>,
    },
    Set(usize, Setting),
    Remove(usize),
    Rename {
        block: usize,
        label: char,
        declared: bool,
    },
    /// Copies the other stack's manifest, and leaves the VMIDs in.
    Copy,
    Declare(Object, Content),
    Withdraw(Object),
    /// Empties the manifest.
    Clear,
}

impl Block {
    fn address_of(&self, label: char) -> String {
        format!("{}.{label}", if self.container { "container" } else { "vm" })
    }

    pub fn address(&self) -> String {
        self.address_of(self.label)
    }

    pub fn former_address(&self) -> Option<String> {
        self.moved_from.map(|label| self.address_of(label))
    }

    pub fn stated_disks(&self) -> impl Iterator<Item = (&'static str, Disk)> {
        let slots = if self.container { ["rootfs", "mp0"] } else { ["scsi0", "scsi1"] };
        let root = self.container.then_some(Disk { storage: "local-lvm", gigabytes: 1 });
        slots.into_iter().zip([self.disks[0].or(root), self.disks[1]]).filter_map(|(slot, disk)| Some((slot, disk?)))
    }

    /// What it declares, by Proxmox's names: options, and `OPTION.KEY` within a property string.
    pub fn leaves(&self) -> BTreeSet<String> {
        let password = self.secret.is_some() && !self.container;
        let plain = [
            ("memory", self.memory.is_some()),
            ("cores", self.cores.is_some()),
            ("tags", self.tags.is_some()),
            ("net0", self.nic.is_some()),
            ("net0.bridge", self.nic.is_some()),
            ("net0.tag", self.nic.flatten().is_some()),
            ("cipassword", password),
            ("ide2", password),
        ];
        let plain = plain.into_iter().filter(|(_, stated)| *stated).map(|(name, _)| name.to_owned());
        let disks = self.stated_disks().flat_map(|(slot, _)| ["", ".", ".size", ".mp"].map(|key| [slot, key].concat()));
        plain.chain(disks).collect()
    }

    /// The first way in which a guest is not as declared.
    pub fn mismatch(&self, guest: &Guest, cluster: &Snapshot) -> Option<&'static str> {
        let options = guest.options();
        let text = |name: &str| options.get(name).map_or("", String::as_str);
        let number = |name: &str, default: &str, stated: Option<u32>| {
            stated.is_none_or(|stated| stated.to_string() == options.get(name).map_or(default, String::as_str))
        };
        let tags = |tags: &[&str]| BTreeSet::from_iter(text("tags").split(';')) == tags.iter().copied().collect();
        let nic = |vlan: Option<u32>| {
            property(text("net0"), "bridge") == Some("vmbr0")
                && vlan.is_none_or(|vlan| property(text("net0"), "tag") == Some(&vlan.to_string()))
        };
        let password = |secret: usize| {
            let hash = |salt: &str| hex::encode(Sha256::digest([salt, SECRETS[secret]].concat()));
            self.container || text("cipassword").split_once('$').is_some_and(|(salt, stored)| hash(salt) == stored)
        };
        let disk = |(slot, disk): (&str, Disk)| {
            let volid = property(text(slot), "").unwrap_or_default();
            let fits = |size: u64| size >= disk.gigabytes << 30 && volid.starts_with(&format!("{}:", disk.storage));
            cluster.volumes.iter().any(|volume| volume.volid == volid && fits(volume.size))
        };
        let checks = BTreeMap::from([
            ("kind", self.container == guest.is_container()),
            ("vmid", self.vmid.is_none_or(|vmid| vmid == guest.vmid)),
            ("node", self.node.is_none_or(|node| node == guest.node)),
            ("state", self.state.is_none_or(|state| state == guest.status)),
            ("memory", number("memory", "512", self.memory)),
            ("cores", number("cores", if self.container { "" } else { "1" }, self.cores)),
            ("tags", self.tags.is_none_or(tags)),
            ("net0", self.nic.is_none_or(nic)),
            ("password", self.secret.is_none_or(password)),
            ("disks", self.stated_disks().all(disk)),
        ]);
        checks.into_iter().find(|(_, holds)| !holds).map(|(what, _)| what)
    }
}

fn braces(members: impl IntoIterator<Item = Option<String>>) -> String {
    format!("{{ {} }}", members.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let disk = |(slot, Disk { storage, gigabytes })| {
            let path = if slot == "mp0" { ", mp: /data" } else { "" };
            Some(format!("{slot}: {{ storage: {storage}, size: {gigabytes}G{path} }}"))
        };
        let nic = |vlan: Option<u32>| braces([Some("bridge: vmbr0".into()), vlan.map(|vlan| format!("tag: {vlan}"))]);
        let password = |secret: usize| {
            let password = format!("password: \"${{var.secret{secret}}}\"");
            if self.container { password } else { format!("cloud_init: {{ {password}, storage: shared }}") }
        };
        let lifecycle = [
            self.former_address().map(|address| format!("moved_from: {address}")),
            self.deletes_disks.then(|| "removed_disks: delete".into()),
            self.retain.then(|| "retain: true".into()),
        ];
        let attributes = [
            self.vmid.map(|vmid| format!("vmid: {vmid}")),
            self.node.map(|node| format!("node: {node}")),
            self.container.then(|| format!("ostemplate: \"{OSTEMPLATE}\"")),
            self.memory.map(|memory| format!("memory: {memory}")),
            self.cores.map(|cores| format!("cores: {cores}")),
            self.tags.map(|tags| format!("tags: [{}]", tags.join(", "))),
            self.state.map(|state| format!("state: {state}")),
            self.stated_disks().next().map(|_| format!("disks: {}", braces(self.stated_disks().map(disk)))),
            self.nic.map(|vlan| format!("networks: {{ net0: {} }}", nic(vlan))),
            self.secret.map(password),
            lifecycle.iter().any(Option::is_some).then(|| format!("lifecycle: {}", braces(lifecycle.clone()))),
        ];
        write!(f, "{}: {}", self.label, braces(attributes))
    }
}

#[derive(Clone, Default)]
pub struct Manifest {
    pub blocks: Vec<Block>,
    pub objects: Contents,
}

impl Manifest {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty() && self.objects.is_empty()
    }

    pub fn states(&self, vmid: u32) -> bool {
        self.blocks.iter().any(|block| block.vmid == Some(vmid))
    }

    pub fn has_secret(&self) -> bool {
        self.blocks.iter().any(|block| block.secret.is_some())
    }

    /// Frees a label for a block to take, unless one has it.
    fn vacate(&mut self, label: char) -> bool {
        let free = self.blocks.iter().all(|block| block.label != label);
        for block in self.blocks.iter_mut().filter(|block| free && block.moved_from == Some(label)) {
            block.moved_from = None;
        }
        free
    }

    fn set(&mut self, index: usize, setting: &Setting) {
        if matches!(setting, Setting::Vmid(Some(vmid)) if self.states(*vmid)) {
            return;
        }
        let block = &mut self.blocks[index];
        match *setting {
            Setting::Vmid(vmid) => block.vmid = vmid,
            Setting::Node(node) => block.node = node,
            Setting::Memory(memory) => block.memory = memory,
            Setting::Cores(cores) => block.cores = cores,
            Setting::Tags(tags) => block.tags = tags,
            Setting::State(state) => block.state = state,
            Setting::Disk(slot, disk) => block.disks[slot] = disk,
            Setting::Nic(nic) => block.nic = nic,
            Setting::Secret(secret) => block.secret = secret,
            Setting::DeletesDisks(deletes) => block.deletes_disks = deletes,
            Setting::Retain(retain) => block.retain = retain,
        }
    }

    /// An edit that would make the manifest invalid is left out.
    pub fn edit(&mut self, edit: &Edit, other: &Self) {
        let count = self.blocks.len();
        match *edit {
            Edit::Copy if !other.is_empty() => *self = other.clone(),
            Edit::Clear => *self = Self::default(),
            Edit::Declare(object, ref content) => {
                if object == Object::Grant {
                    self.objects.entry(Object::Group).or_insert(Content::Comment("first".into()));
                }
                self.objects.insert(object, content.clone());
            }
            Edit::Withdraw(Object::Group) => self.objects.retain(|it, _| ![Object::Group, Object::Grant].contains(it)),
            Edit::Withdraw(object) => _ = self.objects.remove(&object),
            Edit::Add { container, label, ref settings } if self.vacate(label) => {
                self.blocks.push(Block { container, label, ..Block::default() });
                settings.iter().for_each(|setting| self.set(count, setting));
            }
            Edit::Set(block, ref setting) if count > 0 => self.set(block % count, setting),
            Edit::Remove(block) if count > 0 => _ = self.blocks.remove(block % count),
            Edit::Rename { block, label, declared } if count > 0 && self.vacate(label) => {
                let block = &mut self.blocks[block % count];
                block.moved_from = Some(std::mem::replace(&mut block.label, label)).filter(|_| declared);
            }
            _ => {}
        }
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "cluster: {{ vmid_range: 100-199 }}")?;
        if self.has_secret() {
            writeln!(f, "variables: {{ secret0: {{ sensitive: true }}, secret1: {{ sensitive: true }} }}")?;
        }
        for (kind, container) in [("vm", false), ("container", true)] {
            for (index, block) in self.blocks.iter().filter(|block| block.container == container).enumerate() {
                writeln!(f, "{}  {block}", if index == 0 { format!("{kind}:\n") } else { String::new() })?;
            }
        }
        self.objects.iter().try_for_each(|(object, content)| f.write_str(&object.block(content)))
    }
}
