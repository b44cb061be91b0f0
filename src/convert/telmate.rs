//! Telmate's provider has spelt disks and devices in several ways. They are brought into the one that the table has.

use super::code::{self, interpolated};
use super::configuration::{Configuration, Resource};
use super::source::{Comments, Item};
use super::table::Section;
use super::tree::Map;

const ADDRESS_KEYS: [&str; 4] = ["ip", "gw", "ip6", "gw6"];

/// In version 2, a disk's `type` is its bus.
fn has_bus_as_type(disk: &Item) -> bool {
    let is_medium = |code: &str| ["\"disk\"", "\"cdrom\"", "\"cloudinit\"", "\"ignore\""].contains(&code);
    let is_numbered = disk.code_of("slot").is_none_or(|slot| code::number(slot).is_some());
    disk.name == "disk" && is_numbered && disk.code_of("type").is_some_and(|code| !is_medium(code))
}

pub fn is_version_2(configuration: &Configuration, block: &Item) -> bool {
    let has_numbered_nics = block.all("network").any(|nic| nic.get("id").is_some());
    !has_numbered_nics && configuration.is_telmate_2 || block.all("disk").any(|disk| disk.labels == ["version 2"])
}

/// Version 3 turns off the upgrade that Proxmox would do at the first boot.
pub fn add_defaults(configuration: &Configuration, resource: &Resource, map: &mut Map) {
    let is_vm = resource.section.is_some_and(|section| section.name == "vm_qemu");
    let lacks_it = map.get("cloud_init").is_some() && map.get("cloud_init.upgrade").is_none();
    if is_vm && lacks_it && !is_version_2(configuration, &resource.block) {
        map.set("cloud_init.upgrade", "false");
    }
}

/// Whether its `state` says only if it is started at creation.
pub fn has_first_state(resource: &Resource) -> bool {
    let has = |name| resource.block.get(name).is_some();
    match resource.section.map(|section| section.name) {
        Some("lxc") => resource.block.code_of("start") != Some("true"),
        Some("vm_qemu") => has("oncreate") && !has("vm_state") && !has("power_state"),
        _ => false,
    }
}

pub fn reshaped(section: &Section, block: &Item) -> Item {
    if section.name != "vm_qemu" {
        return block.clone();
    }
    let mut items = Vec::new();
    let mut disks = 0;
    for item in &block.items {
        match item.name.as_str() {
            "disks" => items.extend(leaves(item, 3).into_iter().flat_map(|(names, leaf)| nested_disk(&names, leaf))),
            "pcis" | "usbs" => {
                items.extend(leaves(item, 2).into_iter().map(|(names, leaf)| nested_device(&names, leaf)))
            }
            "disk" if has_bus_as_type(item) => {
                items.push(numbered_disk(item, disks));
                disks += 1;
            }
            "disk" if item.code_of("type") == Some("\"cloudinit\"") => items.push(cloud_init_drive(item.clone())),
            "hostpci" => items.push(Item { name: "pci".to_owned(), ..item.clone() }),
            name if let Some(number) = name.strip_prefix("ipconfig") => items.extend(addresses(item, number)),
            _ => items.push(item.clone()),
        }
    }
    Item { items, ..block.clone() }
}

/// The blocks that lie `depth` levels below `block`, each with the names on the way there. They take the `dynamic`
/// headers and the comments of the blocks around them.
fn leaves(block: &Item, depth: usize) -> Vec<(Vec<String>, Item)> {
    if depth == 0 || block.code.is_some() {
        return vec![(vec![block.name.clone()], block.clone())];
    }
    let mut found: Vec<(Vec<String>, Item)> = block.items.iter().flat_map(|inner| leaves(inner, depth - 1)).collect();
    for (names, leaf) in &mut found {
        names.insert(0, block.name.clone());
        leaf.dynamics.splice(0..0, block.dynamics.iter().cloned());
    }
    if let Some((_, first)) = found.first_mut() {
        let above = block.comments.above.iter().chain(&block.comments.beside).chain(&block.closing);
        first.comments.above.splice(0..0, above.cloned());
        first.comments.follows_blank_line = block.comments.follows_blank_line;
    }
    found
}

/// `disks { scsi { scsi0 { disk { … } } } }`.
fn nested_disk(names: &[String], mut leaf: Item) -> Option<Item> {
    let [_, _, slot, medium] = names else { return Some(leaf) };
    leaf.items.push(leaf.derived("slot", code::quoted(slot)));
    match medium.as_str() {
        "cloudinit" => return Some(cloud_init_drive(leaf)),
        "cdrom" => leaf.items.push(leaf.derived("type", "\"cdrom\"")),
        _ => {}
    }
    Some(Item { name: "disk".to_owned(), ..leaf })
}

fn cloud_init_drive(mut drive: Item) -> Item {
    drive.items.retain(|item| item.name != "type");
    Item { name: "cloudinit".to_owned(), ..drive }
}

/// `pcis { pci0 { mapping { … } } }`, and likewise `usbs`.
fn nested_device(names: &[String], mut leaf: Item) -> Item {
    let [_, slot, sort] = names else { return leaf };
    let (name, number) = slot.split_at(slot.find(|it: char| it.is_ascii_digit()).unwrap_or(slot.len()));
    leaf.items.push(leaf.derived("id", number));
    if sort == "spice" {
        leaf.items.push(leaf.derived("host", "\"spice\""));
    }
    Item { name: name.to_owned(), ..leaf }
}

/// A disk of version 2, whose number is its `slot` or else its position among all disks.
fn numbered_disk(disk: &Item, position: usize) -> Item {
    let by_position = match disk.dynamics.first() {
        Some(dynamic) => {
            let keys = format!("[for key, _ in {} : key]", code::operand(&dynamic.collection));
            let index = format!("index({keys}, {}.key)", dynamic.iterator);
            if position == 0 { index } else { format!("{position} + {index}") }
        }
        None => position.to_string(),
    };
    let number = disk.code_of("slot").unwrap_or(&by_position);
    let slot = format!("\"{}{}\"", interpolated(disk.code_of("type").unwrap_or_default()), interpolated(number));
    let mut numbered = Item { labels: vec!["version 2".to_owned()], ..disk.clone() };
    for replaced in numbered.items.extract_if(.., |item| ["type", "slot"].contains(&item.name.as_str())) {
        numbered.comments.above.extend(replaced.comments.above.into_iter().chain(replaced.comments.beside));
    }
    // Version 2 did not send a 0.
    for item in numbered.items.iter_mut().filter(|item| item.name == "replicate") {
        item.code = item.code.as_deref().map(|code| match code {
            "0" | "false" => "null".to_owned(),
            "1" | "true" => code.to_owned(),
            _ => code::choice(&format!("{} == 1", code::operand(code)), "true", "null"),
        });
    }
    numbered.items.push(disk.derived("slot", slot));
    numbered
}

/// The properties of a string such as `"ip=${local.ip}/24,gw=10.0.0.1"`, if its own text names them all.
fn properties(code: &str) -> Option<Vec<(&str, String)>> {
    let inner = code.strip_prefix('"')?.strip_suffix('"').filter(|inner| !inner.contains("%{"))?;
    let mut depth = 0;
    let is_separator = |character: char| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    };
    let parts = inner.split(is_separator).map(|part| part.trim().split_once('='));
    let property = |(key, value): (_, &str)| {
        let whole = value.strip_prefix("${").and_then(|it| it.strip_suffix('}')).filter(|it| !it.contains(['{', '}']));
        ADDRESS_KEYS.contains(&key).then(|| (key, whole.map_or(format!("\"{value}\""), str::to_owned)))
    };
    parts.map(|part| part.and_then(property)).collect()
}

/// `ipconfig0 = "ip=…,gw=…"` as a block.
fn addresses(attribute: &Item, number: &str) -> Option<Item> {
    let code = attribute.code.as_deref().filter(|code| !matches!(*code, "\"\"" | "null"))?;
    let pairs = format!("regexall(\"(ip6?|gw6?)=([^, ]+)\", {})", code::argument(code));
    let whole = ("whole", format!("try({{ for pair in {pairs} : pair[0] => pair[1] }}, {{}})"));
    let properties = properties(code).filter(|_| code::branches(code).is_none()).unwrap_or_else(|| vec![whole]);
    let mut items: Vec<Item> = properties.into_iter().map(|(key, value)| attribute.derived(key, value)).collect();
    items.push(attribute.derived("id", number));
    let comments = Comments { follows_blank_line: false, ..attribute.comments.clone() };
    Some(Item { name: "ipconfig".to_owned(), code: None, items, comments, ..attribute.clone() })
}
