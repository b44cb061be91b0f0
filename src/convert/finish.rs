//! What takes more than one row of the table: the places that start with `_`, and attributes that depend on each other.

use super::code::{self, choice, interpolated, operand};
use super::configuration::Resource;
use super::pass::{Attempt, Pass};
use super::source::Item;
use super::tree::{Entry, Map, Node};
use super::{Concern, telmate};

/// The options that only some buses take. The providers do not send them for the others.
const BUS_OPTIONS: &[(&str, &[&str])] = &[
    ("ssd", &["scsi", "sata", "ide"]),
    ("iothread", &["scsi", "virtio"]),
    ("ro", &["scsi", "virtio"]),
    ("queues", &["scsi"]),
];
const RAW_DATA: [&str; 3] = ["cloud_init.user_data", "cloud_init.vendor_data", "cloud_init.network_config"];
/// The content of a file, by how its name ends.
const CONTENTS: &[(&str, &str)] = &[
    (".iso", "iso"),
    (".img", "iso"),
    (".qcow2", "import"),
    (".raw", "import"),
    (".vmdk", "import"),
    (".tar.", "vztmpl"),
];

/// Takes an entry out, and returns its code unless that is null.
fn take(map: &mut Map, path: &str) -> Option<String> {
    map.take_code(path).filter(|code| code != "null")
}

/// Moves an entry to another path, with its code changed.
fn rename(map: &mut Map, from: &str, to: &str, change: impl FnOnce(&str) -> String) {
    if let Some(entry) = map.take(from) {
        let value = change(entry.code().unwrap_or("null"));
        map.put(to, Entry { value: Some(value.into()), ..entry });
    }
}

/// Makes an entry count only under a condition.
fn only_if(map: &mut Map, path: &str, condition: &str) {
    if map.code(path).is_some_and(|code| code != "null") {
        rename(map, path, path, |code| choice(condition, code, "null"));
    }
}

/// The value of a slot in `container`. `key` is the code of its name.
pub fn slot(mut map: Map, container: &str, key: &str) -> Node {
    if let Some(value) = map.take_code("_value") {
        return value.into();
    }
    if let Some(group) = take(&mut map, "_group") {
        if map.get("action").is_none() {
            map.entries.splice(0..0, [Entry::new("type", "\"group\""), Entry::new("action", group)]);
        } else {
            let is_plain = format!("try(coalesce({group}), null) == null");
            rename(&mut map, "action", "action", |action| choice(&is_plain, action, &group));
            rename(&mut map, "type", "type", |direction| choice(&is_plain, direction, "\"group\""));
        }
    }
    // Passing ACLs through implies it, and the provider then does not send it.
    match map.code("expose_acl").map(str::to_owned).as_deref() {
        None | Some("false") => {}
        Some("true") => _ = map.take("expose_xattr"),
        Some(acl) => only_if(&mut map, "expose_xattr", &format!("{} != true", operand(acl))),
    }
    if container == "disks" {
        disk(&mut map, key);
    }
    Node::Map(map)
}

fn disk(map: &mut Map, key: &str) {
    let sized = ["storage", "size", "format"];
    if let Some(path) = take(map, "_path") {
        let storage = map.code("storage").unwrap_or("\"\"").to_owned();
        let stored = format!("\"{}:{}\"", interpolated(&storage), interpolated(&path));
        let volume = match code::string(&storage) {
            Some(storage) if storage.is_empty() => path.clone(),
            Some(_) => stored,
            None => choice(&format!("{} == \"\"", operand(&storage)), &path, &stored),
        };
        if code::is_literal(&path) || code::is_composed(&path) {
            map.set("volume", volume);
        } else {
            let is_new = format!("try(coalesce({path}), null) == null");
            sized.iter().for_each(|name| only_if(map, name, &is_new));
            map.set("volume", choice(&is_new, "null", &volume));
        }
    }
    if let Some(source) = take(map, "_source") {
        // A mount point's source is a storage, or else a volume or a folder of the host.
        let written = if source.starts_with('"') { source.split("${").next().unwrap_or_default() } else { "" };
        if written.contains([':', '/']) || code::is_composed(&source) && source.contains(':') {
            map.set("volume", source);
        } else if code::is_literal(&source) {
            map.set("storage", source);
        } else {
            let is_new = format!("!can(regex(\"[:/]\", {source}))");
            map.set("storage", choice(&is_new, &source, "null"));
            only_if(map, "size", &is_new);
            map.set("volume", choice(&is_new, "null", &source));
        }
    }
    if take(map, "_type").as_deref() == Some("\"cdrom\"") {
        map.set("cdrom", "\"none\"");
        map.take("replicate");
    }
    if map.code("volume").is_some_and(|volume| !code::mentions(volume, "null")) {
        sized.iter().for_each(|name| _ = map.take(name));
    }
    let written = key.strip_prefix('"').and_then(|key| key.split(|it: char| !it.is_ascii_alphabetic()).next());
    for (option, buses) in BUS_OPTIONS {
        match written.filter(|bus| !bus.is_empty() && code::branches(key).is_none()) {
            Some(bus) if ["scsi", "sata", "ide", "virtio"].contains(&bus) && !buses.contains(&bus) => {
                _ = map.take(option)
            }
            None if map.get("mp").is_none() => {
                only_if(map, option, &format!("can(regex(\"^({})\", {key}))", buses.join("|")))
            }
            _ => {}
        }
    }
}

/// A provider's addresses are a list beside its NICs. pxctl has them on the NIC.
fn join_addresses(pass: &mut Pass, block: &Item, map: &mut Map) {
    let Some(Node::Map(addresses)) = map.take("_addresses").and_then(|entry| entry.value) else { return };
    let is_clone = map.get("clone").is_some();
    let nics = map.at("networks");
    let is_map = |entry: &Entry| matches!(entry.value, None | Some(Node::Map(_)));
    let is_written_out = nics.keys().chain(addresses.keys()).all(code::is_name) && nics.entries.iter().all(is_map);
    let inherits_nics = is_clone && nics.keys().next().is_none();
    if inherits_nics && !addresses.entries.iter().all(is_map) {
        // A slot without addresses would declare a NIC.
        let end = " : slot => addresses if length(addresses) > 0 }";
        let given = Node::between("{ for slot, addresses in ", Node::Map(addresses), end);
        return nics.push(Entry { is_spread: true, ..Entry::new("", given) });
    }
    if inherits_nics || is_written_out {
        let mut kept = Map::default();
        for entry in addresses.entries {
            if inherits_nics || entry.value.is_none() || is_map(&entry) && nics.get(&entry.key).is_some() {
                kept.push(entry);
            } else if nics.get(&entry.key).is_some() {
                nics.at(&entry.key.clone()).push(Entry { key: String::new(), is_spread: true, ..entry });
            } else {
                let reason = format!("the addresses for {} are left out, since there is no such NIC", entry.key);
                kept.close_with(&[format!("# Not converted: {reason}")]);
                pass.note(Concern::NotConverted, block, &reason);
            }
        }
        return nics.absorb(kept);
    }
    let lines = [
        Node::between("for slot, nic in ", Node::Map(std::mem::take(nics)), " :"),
        Node::between("slot => merge(nic, lookup(", Node::Map(addresses.clone()), ", slot, {})) if nic != null"),
    ];
    let own = Node::Body(Map { entries: lines.map(|line| Entry::new("", line)).to_vec() });
    if is_clone {
        pass.note(
            Concern::Differs,
            block,
            "only the NICs that it declares get addresses, and not one that it inherits",
        );
    }
    nics.push(Entry { is_spread: true, ..Entry::new("", own) });
}

fn guest(pass: &mut Pass, resource: &Resource, map: &mut Map) {
    let block = &resource.block;
    join_addresses(pass, block, map);
    match map.code("template").map(str::to_owned).as_deref() {
        Some("true") => _ = map.take("state"),
        None | Some("false" | "null") => {}
        Some(template) => only_if(map, "state", &format!("{} != true", operand(template))),
    }
    let source = ["clone.vmid", "clone.name"].iter().filter_map(|path| map.code(path)).find(|code| *code != "null");
    if source.is_none() {
        map.take("clone");
    } else if map.code("clone.full") == Some("false") {
        map.take("clone.storage");
    }
    // Telmate's options of a clone count only if there is a source.
    let sources: Vec<&str> = ["clone", "clone_id"].iter().filter_map(|name| block.code_of(name)).collect();
    if !sources.is_empty() && !sources.iter().any(|source| code::is_literal(source) || code::is_composed(source)) {
        let given = ["clone.vmid", "clone.name"].iter().filter_map(|path| map.code(path));
        let condition = given.map(|source| format!("{} != null", operand(source))).collect::<Vec<_>>().join(" || ");
        ["clone.full", "clone.storage"].iter().for_each(|path| only_if(map, path, &condition));
    }
    if let Some((storage, file)) = take(map, "_template_storage").zip(take(map, "_template_file")) {
        map.set("ostemplate", format!("\"{}:vztmpl/{}\"", interpolated(&storage), interpolated(&file)));
    }
    telmate::add_defaults(pass.configuration, resource, map);
    if RAW_DATA.iter().any(|path| map.get(path).is_some()) {
        raw_data(pass, block, map);
    }
}

/// Any map turns HA on, so `ha` is one only where the provider had it on.
pub fn high_availability(pass: &mut Pass, blocks: &[&Item], map: &mut Map) {
    let states = blocks.iter().flat_map(|block| block.get("hastate").or(block.get("state")));
    for state in states.filter(|state| matches!(state.code.as_deref(), Some("\"disabled\"" | "\"ignored\""))) {
        pass.note(Concern::Differs, state, "pxctl leaves the HA resource as it is, and makes none for a new guest");
    }
    match map.code("ha.enabled").map(str::to_owned).as_deref() {
        Some("true") => {}
        None | Some("null") => _ = map.take("ha"),
        Some(enabled) => {
            map.take("ha.enabled");
            let options = Node::Map(std::mem::take(map.at("ha")));
            map.take("ha");
            map.set(
                "ha",
                Node::between(
                    format!("{} == true ? merge(", operand(enabled)),
                    options,
                    ", { enabled = true }) : null",
                ),
            );
        }
    }
}

/// Raw data goes on an ISO that pxctl makes, so what was for Proxmox's own drive goes.
fn raw_data(pass: &mut Pass, block: &Item, map: &mut Map) {
    let replaces_user = map.code(RAW_DATA[0]).is_some_and(|data| !code::words(data).any(|word| word == "null"));
    let ignored: &[&str] = if replaces_user { &["user", "password", "ssh_keys", "upgrade"] } else { &[] };
    let reasons = [
        (ignored, Concern::NotNeeded, "Proxmox ignored it beside the user data"),
        (&["storage", "type"], Concern::NotNeeded, "raw data goes on an ISO, in `iso_storage`"),
        (&["custom"], Concern::NotConverted, "the ISO with the raw data cannot hold other snippets"),
    ];
    for (names, concern, reason) in reasons {
        for name in names {
            let Some(Entry { origin, value: Some(value), .. }) = map.take(&format!("cloud_init.{name}")) else {
                continue;
            };
            if origin.is_none() && matches!(value, Node::Code(_)) {
                // It is only the provider's default.
                continue;
            }
            let item = Item { place: origin.unwrap_or(block.place), ..block.derived(name, value.text()) };
            let comment = pass.leave_out(concern, &item, reason);
            map.at("cloud_init").push(comment);
        }
    }
}

fn file(pass: &mut Pass, block: &Item, map: &mut Map) -> Attempt<()> {
    if let Some(sum) = take(map, "_checksum") {
        let algorithm = take(map, "_algorithm").ok_or("its checksum has no algorithm")?;
        let both = format!("\"{}:{}\"", interpolated(&algorithm), interpolated(&sum));
        let may_lack = !code::is_literal(&sum) && pass.configuration.may_be_null(&sum);
        map.set("checksum", if may_lack { choice(&format!("{} == null", operand(&sum)), "null", &both) } else { both });
    }
    map.take("_algorithm");
    if let Some(location) = map.code("_location").map(str::to_owned) {
        if location.starts_with("\"http://") || location.starts_with("\"https://") {
            rename(map, "_location", "url", str::to_owned);
        } else if location.starts_with('"') && !location.starts_with("\"${") || location.starts_with("\"${path.") {
            rename(map, "_location", "source", |path| pass.rooted(path));
        } else {
            let is_url = format!("can(regex(\"^https?://\", {location}))");
            rename(map, "_location", "url", |url| choice(&is_url, url, "null"));
            map.set("source", choice(&is_url, "null", &pass.rooted(&location)));
        }
    }
    if map.get("content").is_none() {
        let name = ["name", "url", "source"].iter().find_map(|path| map.code(path)).unwrap_or_default();
        let content = CONTENTS.iter().filter_map(|(end, content)| Some((name.rfind(end)?, content))).max();
        map.set("content", code::quoted(content.ok_or("it needs a `content_type`")?.1));
    }
    if let Some(algorithm) = block.code_of("decompression_algorithm").and_then(code::string)
        && map.code("url").is_some_and(|url| !url.ends_with(&format!(".{algorithm}\"")))
    {
        pass.note(Concern::Differs, block, &format!("it is unpacked only if its URL ends in .{algorithm}"));
    }
    Ok(())
}

fn secret(pass: &mut Pass, resource: &Resource, map: &mut Map) -> Attempt<()> {
    if map.get("length").is_none() && map.code("type") != Some("\"ed25519\"") {
        return Err("pxctl makes only passwords and ED25519 keys".to_owned());
    }
    map.set("path", secret_path(pass, resource, ""));
    Ok(())
}

fn secret_path(pass: &mut Pass, resource: &Resource, end: &str) -> String {
    let key = resource.repetition.key().map(|key| format!(".${{{key}}}")).unwrap_or_default();
    format!("\"{}{}{key}{end}\"", pass.secret_prefix(), resource.label)
}

/// A time as Proxmox counts it.
fn expiry(code: &str) -> Attempt<String> {
    let time = code::string(code).and_then(|time| chrono::DateTime::parse_from_rfc3339(&time).ok());
    time.map(|time| time.timestamp().to_string())
        .ok_or_else(|| "write it as `expire`, in seconds since 1970".to_owned())
}

/// Completes what the table made of a resource's attributes.
pub fn resource(pass: &mut Pass, resource: &Resource, map: &mut Map) -> Attempt<()> {
    let block = &resource.block;
    if let Some(date) = take(map, "_expiry") {
        // Without it, a new account would never end.
        map.set("expire", expiry(&date).map_err(|reason| format!("`expiration_date`: {reason}"))?);
    }
    match resource.kind() {
        "vm" | "container" => guest(pass, resource, map),
        "file" => file(pass, block, map)?,
        "data.list" => super::filters::to_conditions(map)?,
        "secret" => secret(pass, resource, map)?,
        "api_token" => {
            map.set("secret_file", secret_path(pass, resource, ".token"));
            pass.note(Concern::Differs, block, "a new token's secret goes to its `secret_file`, and that of an existing one stays in Terraform's state");
        }
        "certificate" => {
            if let Some(chain) = take(map, "_chain") {
                rename(map, "certificate", "certificate", |own| format!("join(\"\\n\", compact([{own}, {chain}]))"));
            }
        }
        "local_file" => rename(map, "_location", "path", |path| pass.rooted(path)),
        "firewall" if map.code("guest").is_some() => _ = map.take("node"),
        "talos_schematic" => {
            let text = take(map, "_schematic").unwrap_or_else(|| "\"{}\"".to_owned());
            let decoded = code::first_argument(&text, "yamlencode");
            let decoded = decoded.unwrap_or_else(|| format!("yamldecode({})", code::argument(&text)));
            match code::entries(&decoded) {
                Some(entries) => entries.into_iter().for_each(|(name, value)| map.set(&name, value)),
                None => {
                    ["customization", "overlay"].iter().for_each(|it| map.set(it, format!("try({decoded}.{it}, null)")))
                }
            }
        }
        "local" if resource.is_snippet() && map.get("file_name").is_none() => {
            let path = map.code("data").and_then(|data| code::first_argument(data, "file"));
            map.set("file_name", format!("basename({})", path.ok_or("it has no `file_name`")?));
        }
        _ => {}
    }
    Ok(())
}

/// Telmate's token is in two parts.
pub fn cluster(map: &mut Map) {
    if let (Some(id), Some(secret)) = (take(map, "_token_id"), take(map, "_token_secret")) {
        map.set("token", format!("\"{}={}\"", interpolated(&id), interpolated(&secret)));
    }
}
