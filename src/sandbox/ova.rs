//! The VM that an OVA describes.

use roxmltree::{Document, Node};
use serde::{Deserialize, Serialize};

use super::inspector::ReceivedFile;
use super::text::{Map, join, map_of};

const TAR_BLOCK: usize = 512;

// The standard's numbers for the types of hardware.
const PROCESSOR: &str = "3";
const MEMORY: &str = "4";
const NIC: &str = "10";
const DISK: &str = "17";
const BUSES: [(&str, &str); 3] = [("5", "ide"), ("6", "scsi"), ("20", "sata")];

#[derive(Clone, Serialize, Deserialize)]
pub struct Appliance {
    /// The options of a VM like it.
    pub options: Map,
    pub disks: Vec<PackedDisk>,
    pub nic_models: Vec<String>,
    /// Its download was only simulated, so it may hold any disk.
    is_simulated: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PackedDisk {
    pub slot: String,
    pub file: String,
    pub size: Option<u64>,
}

impl Appliance {
    /// Returns `None` unless the start of the file has a description that can be read.
    pub fn of(file: &ReceivedFile) -> Option<Self> {
        if file.start.is_empty() && file.size > 0 {
            return Some(Self::simulated(file.size));
        }
        Some(Self::parse(&Document::parse(description(&file.start)?).ok()?))
    }

    /// One of which only the disks are known.
    pub fn with_disks(disks: Vec<PackedDisk>) -> Self {
        Self { options: Map::new(), disks, nic_models: Vec::new(), is_simulated: false }
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.is_simulated || self.disks.iter().any(|disk| disk.file == name)
    }

    fn simulated(size: u64) -> Self {
        let options = [("name", "appliance"), ("cores", "2"), ("memory", "2048"), ("ostype", "l26")];
        let mut options = map_of(options);
        options.insert("boot".into(), "order=scsi0".into());
        let disk = PackedDisk { slot: "scsi0".into(), file: "disk.vmdk".into(), size: Some(size) };
        Self { options, disks: vec![disk], nic_models: vec!["e1000".into()], is_simulated: true }
    }

    fn parse(document: &Document) -> Self {
        let items = |ty| elements(document, "Item").filter(move |item| child_text(*item, "ResourceType") == Some(ty));
        let quantity = |ty| items(ty).find_map(|item| child_text(item, "VirtualQuantity")).unwrap_or_default();
        let system = elements(document, "OperatingSystemSection").find_map(|it| attribute(it, "id")?.parse().ok());
        let mut options =
            map_of([("cores", quantity(PROCESSOR)), ("memory", quantity(MEMORY)), ("ostype", ostype(system))]);
        if let Some(name) =
            elements(document, "VirtualSystem").find_map(|it| child_text(it, "Name").or(attribute(it, "id")))
        {
            let name = join(name.split_whitespace(), "-");
            options.insert("name".into(), name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), ""));
        }
        if with_attribute(document, "Config", ("key", "firmware")).and_then(|it| attribute(it, "value")) == Some("efi")
        {
            options.insert("bios".into(), "ovmf".into());
        }
        let disks: Vec<PackedDisk> = items(DISK).filter_map(|item| packed_disk(document, item)).collect();
        if !disks.is_empty() {
            options.insert("boot".into(), format!("order={}", join(disks.iter().map(|disk| &disk.slot), ";")));
        }
        let model = |item| {
            let model = child_text(item, "ResourceSubType").unwrap_or_default().to_lowercase();
            if matches!(model.as_str(), "e1000e" | "vmxnet3") { model } else { "e1000".to_owned() }
        };
        Self { options, disks, nic_models: items(NIC).map(model).collect(), is_simulated: false }
    }
}

/// The first `.ovf` in a tar archive.
fn description(mut archive: &[u8]) -> Option<&str> {
    loop {
        let (header, rest) = archive.split_at_checked(TAR_BLOCK)?;
        let field =
            |range: std::ops::Range<usize>| Some(str::from_utf8(&header[range]).ok()?.trim_matches(['\0', ' ']));
        let size = usize::from_str_radix(field(124..136)?, 8).ok()?;
        // An extended header has the name of the file that it precedes.
        if field(0..100)?.ends_with(".ovf") && header[156] != b'x' {
            return str::from_utf8(rest.get(..size)?).ok();
        }
        archive = rest.get(size.next_multiple_of(TAR_BLOCK)..)?;
    }
}

fn elements<'a>(document: &'a Document, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    document.descendants().filter(move |node| node.tag_name().name() == name)
}

fn attribute<'a>(node: Node<'a, 'a>, name: &str) -> Option<&'a str> {
    node.attributes().find(|it| it.name() == name).map(|it| it.value())
}

fn with_attribute<'a>(document: &'a Document, name: &'a str, (key, value): (&str, &str)) -> Option<Node<'a, 'a>> {
    elements(document, name).find(|node| attribute(*node, key) == Some(value))
}

fn child_text<'a>(node: Node<'a, 'a>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.tag_name().name() == name)?.text()
}

fn packed_disk<'a>(document: &'a Document, item: Node<'a, 'a>) -> Option<PackedDisk> {
    let disk = with_attribute(document, "Disk", ("diskId", child_text(item, "HostResource")?.rsplit('/').next()?))?;
    let file = with_attribute(document, "File", ("id", attribute(disk, "fileRef")?))?;
    let parent = child_text(item, "Parent")?;
    let controller = elements(document, "Item").find(|it| child_text(*it, "InstanceID") == Some(parent))?;
    let (_, bus) = BUSES.into_iter().find(|(ty, _)| child_text(controller, "ResourceType") == Some(ty))?;
    let slot = format!("{bus}{}", child_text(item, "AddressOnParent")?);
    Some(PackedDisk { slot, file: attribute(file, "href")?.to_owned(), size: capacity(disk) })
}

/// Proxmox gives a size only if its unit is a power of bytes, such as `byte * 2^30`.
fn capacity(disk: Node) -> Option<u64> {
    let unit = attribute(disk, "capacityAllocationUnits")?.replace(' ', "");
    let (base, exponent) = unit.strip_prefix("byte*")?.split_once('^')?;
    let factor = base.parse::<u64>().ok()?.checked_pow(exponent.parse().ok()?)?;
    attribute(disk, "capacity")?.parse::<u64>().ok()?.checked_mul(factor)
}

/// Proxmox's word for the standard's number of an operating system. Those from before Windows 7 are left out.
fn ostype(id: Option<u32>) -> &'static str {
    match id.unwrap_or_default() {
        36 | 79 | 80 | 82..=85 | 87 | 89..=96 | 99..=101 | 106..=109 => "l26",
        103 | 105 => "win7",
        111..=115 | 117 | 118 => "win8",
        116 | 119..=121 => "win10",
        122 | 123 => "win11",
        _ => "other",
    }
}
