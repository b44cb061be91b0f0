//! `mapping`: one name for a PCI device, a USB device or a directory on each of several nodes.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::guest::usage;
use super::names::{MAPPING, NODE};
use super::text;
use crate::model::{Key, Value};
use crate::pve::{Cluster, JsonExt, Method, Result, Version};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, Parent, Privileges, RestContext, Rows, Table};
use crate::resource::{Dependent, Diff, Lifecycle, Links, Live, Query, Reader, RequiredPrivileges, Step, row};
use crate::schema::{Attributes, Field, Format, Problem, Schema, Type, Variant};

const TYPES: &[&str] = &["pci", "usb", "dir"];
const DIRECTORIES_SINCE: Version = Version(8, 4);

pub struct Mappings;

const PCI_PATH: &str = r"[a-f0-9]{4,}(:[a-f0-9]{2}){2}(\.[a-f0-9])?(;[a-f0-9]{4,}(:[a-f0-9]{2}){2}(\.[a-f0-9])?)*";

/// The order of the entries means nothing.
fn sort(attributes: &mut Attributes) {
    if let Some(mut entries) = attributes.value("map").as_items().map(<[Value]>::to_vec) {
        entries.sort();
        attributes.set("map", Value::list(entries).marked(attributes.value("map").marks));
    }
}

/// What is wrong with one entry of a mapping of this type.
fn fault(kind: &str, entry: &Value) -> Option<String> {
    let (needed, unknown, path): (&[&str], &[&str], _) = match kind {
        "pci" => (&["id", "path"], &[], Format::Pattern(PCI_PATH, "0000:00:02.0")),
        "usb" => (&["id"], &["iommugroup", "subsystem_id"], Format::Pattern(r"[0-9]+-[0-9]+(\.[0-9]+)*", "1-2.3")),
        _ => (
            &["path"],
            &["id", "iommugroup", "subsystem_id", "description"],
            Format::Pattern("/[^;=()][^;=]*", "/srv/media"),
        ),
    };
    let entry = entry.as_map()?;
    if let Some((key, _)) = entry.iter().find(|(_, value)| value.as_str().is_some_and(|text| text.contains(','))) {
        return Some(format!("`{key}`: expected one line without a comma"));
    }
    let lacking = needed.iter().find(|key| !entry.contains_key(**key)).map(|key| format!("needs `{key}`"));
    let surplus = unknown.iter().find(|key| entry.contains_key(**key)).map(|key| format!("has no `{key}`"));
    let misspelt = || Some(format!("has a `path` such as {}", path.fault(entry.get("path")?.as_str()?)?));
    Some(format!("an entry of a {kind} mapping {}", lacking.or(surplus).or_else(misspelt)?))
}

/// The types that the cluster has.
fn types(cluster: &Cluster) -> Vec<&str> {
    TYPES.iter().copied().filter(|name| *name != "dir" || cluster.version >= DIRECTORIES_SINCE).collect()
}

/// What a mapping stands for, each with its node.
fn targets(map: Option<&Value>) -> impl Iterator<Item = (&str, [Option<String>; 2])> {
    let entries = map.and_then(Value::as_items).into_iter().flatten().filter_map(Value::as_map);
    entries.filter_map(|entry| {
        let target = ["id", "path"].map(|column| Some(entry.get(column)?.as_str()?.to_owned()));
        Some((entry.get("node")?.as_str()?, target))
    })
}

#[async_trait]
impl Table for Mappings {
    const ENDPOINT: Endpoint = Endpoint {
        parent: Parent::Each(types),
        privileges: Privileges { see: "Mapping.Audit", change: "Mapping.Modify" },
        acl: "/mapping/{id}",
        ..Endpoint::new("/cluster/mapping/{parent}", "id")
    };

    fn schema() -> Schema {
        let ids = || Type::pattern("[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}", "a vendor and device ID, such as 8086:46d1");
        let entry = vec![
            Field::new("node", Type::Text(Format::Id), "The node that has it.").required().refers_to(NODE),
            Field::new("id", ids(), "The device's vendor and device ID."),
            Field::new("path", text::LATIN1, "The PCI address, the USB port or the directory."),
            Field::new("iommugroup", Type::COUNT, "The IOMMU group that it must be in."),
            Field::new("subsystem_id", ids(), "The subsystem ID that it must have.").wire("subsystem-id"),
            Field::new("description", text::latin1(4096), "A description of this node's device."),
        ];
        let fields = vec![
            Field::new("type", Type::Enum(TYPES), "`dir` needs Proxmox VE 8.4.").identity().required(),
            Field::new("name", Type::CONFIG_ID, "What guests call it.").wire(Self::ENDPOINT.id).identity(),
            Field::new("description", text::latin1(4096), "A description."),
            Field::new("map", Type::Rows(entry), "What it stands for on each node.").required().kept(),
            Field::new("mdev", Type::Bool, "The PCI devices provide mediated devices.").default("0"),
            Field::new("live_migration_capable", Type::Bool, "A VM that has the PCI device can migrate live.")
                .wire("live-migration-capable")
                .default("0")
                .since(8, 4),
            Lifecycle::field(),
        ];
        let variants = vec![
            Variant::new("pci", "", &["mdev live_migration_capable"]),
            Variant::new("usb", "", &[]),
            Variant::new("dir", "", &[]).since(DIRECTORIES_SINCE.0, DIRECTORIES_SINCE.1),
        ];
        Schema::new("mapping", "A resource mapping. It is not deleted while a guest uses it.", fields)
            .variants(variants)
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let Some(kind) = attributes.text("type") else { return Vec::new() };
        let entries = attributes.value("map").as_items().unwrap_or_default().iter().enumerate();
        let mut problems: Vec<Problem> = entries
            .filter_map(|(index, entry)| Some(Problem::new(format!("map.{index}"), fault(kind, entry)?)))
            .collect();
        let nodes: Vec<&str> = targets(attributes.get("map")).map(|(node, _)| node).collect();
        if kind == "dir" && nodes.iter().collect::<BTreeSet<_>>().len() < nodes.len() {
            problems.push(Problem::new("map", "a dir mapping has one entry for each node at most"));
        }
        sort(attributes);
        problems
    }

    fn links(attributes: &Attributes) -> Links {
        Links {
            provides: Vec::from_iter(attributes.text("name").map(|name| Key::new(MAPPING, name))),
            ..Links::default()
        }
    }

    async fn enrich(_: &Reader, _: &Query<'_>, _: &Rows, live: &mut Live) -> Result<()> {
        sort(&mut live.attributes);

        Ok(())
    }

    /// Proxmox wants a mapping's entries in every update.
    fn amend(resource: &RestContext, step: &mut Step) {
        if step.request.method == Method::PUT && !step.writes.iter().any(|path| path == "map") {
            let entries = resource.observed.json.get("map").map(JsonExt::rows).unwrap_or_default();
            step.request.params.extend(entries.iter().filter_map(|entry| Some(("map".to_owned(), row::text(entry)?))));
        }
    }

    async fn consequences(reader: &Reader, resource: &RestContext<'_>, diff: &mut Diff) -> Result<()> {
        let (Some(key), Some(map)) = (resource.key, diff.attribute("map").filter(|map| !map.is_unknown())) else {
            return Ok(());
        };
        let is_kept = |old: &_| targets(map.after.as_ref()).any(|new| new == *old);
        let dropped: Vec<&str> =
            targets(map.before.as_ref()).filter(|old| !is_kept(old)).map(|(node, _)| node).collect();
        if !dropped.is_empty() {
            let guest = |user: &Dependent| resource.cluster.guests.get(&user.key.vmid()?);
            let mut affected = usage::of_mapping(reader, key).await?;
            affected.retain(|user| guest(user).is_some_and(|guest| dropped.contains(&guest.node.as_str())));
            diff.interruption = usage::interruption(reader, resource, &affected, "the mapping").await?;
        }
        Ok(())
    }

    /// Only an update makes do with a privilege on the mapping itself.
    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, _: &Diff) -> Result<()> {
        let id = resource.key.filter(|_| resource.live().is_none() || resource.goal.destroys()).map(Key::id);
        if let Some((kind, _)) = id.and_then(|id| id.split_once('/')) {
            preflight.privilege("", &[&Self::ENDPOINT.acl_path(kind)], &[Self::ENDPOINT.privileges.change]);
        }
        Ok(())
    }

    fn needs(attributes: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        needs.below("/mapping", (attributes, "type"), &[Self::ENDPOINT.privileges.change]);
    }
}
