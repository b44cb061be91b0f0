//! `mapping`: one name for a PCI device, a USB device or a directory on each of several nodes.

use std::sync::Arc;

use async_trait::async_trait;

use super::guest::usage;
use crate::model::{Key, Value};
use crate::pve::{Json, JsonExt, Method, Request, Result, Version, route};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{RestKind, Rows, Table};
use crate::resource::{
    Dependent, Diff, Kind, Lifecycle, Links, Live, Query, Reader, RequiredPrivileges, ResourceContext, Step, row,
};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Schema, Type};

const TYPES: &[&str] = &["pci", "usb", "dir"];
const DIRECTORIES_SINCE: Version = Version(8, 4);

pub(super) fn kind() -> Box<dyn Kind> {
    RestKind::<Mappings>::boxed()
}

struct Mappings;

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
        "pci" => {
            (&["id", "path"], &[], Format::Pattern(r"([a-f0-9]{4,}(:[a-f0-9]{2}){2}(\.[a-f0-9])?;?)+", "0000:00:02.0"))
        }
        "usb" => (&["id"], &["iommugroup", "subsystem_id"], Format::Pattern(r"\d+-\d+(\.\d+)*", "1-2.3")),
        _ => {
            (&["path"], &["id", "iommugroup", "subsystem_id", "description"], Format::Pattern("/[^;=]*", "/srv/media"))
        }
    };
    let entry = entry.as_map()?;
    let lacking = needed.iter().find(|key| !entry.contains_key(**key)).map(|key| format!("needs `{key}`"));
    let surplus = unknown.iter().find(|key| entry.contains_key(**key)).map(|key| format!("has no `{key}`"));
    let misspelt = || Some(format!("has a `path` such as {}", path.fault(entry.get("path")?.as_str()?)?));
    Some(format!("an entry of a {kind} mapping {}", lacking.or(surplus).or_else(misspelt)?))
}

async fn users(reader: &Reader, key: &Key) -> Result<Vec<Dependent>> {
    let Some((kind, name)) = key.id().split_once('/') else { return Ok(Vec::new()) };
    let (slot, prefix) = match kind {
        "pci" => ("hostpci", "mapping="),
        "usb" => ("usb", "mapping="),
        _ => ("virtiofs", "dirid="),
    };
    let names = |option: &str, property: &str| {
        option.starts_with(slot) && (property.strip_prefix(prefix) == Some(name) || kind == "dir" && property == name)
    };
    usage::guests(reader, &Key::new("mapping", name), names).await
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
    const COLLECTION: &str = "/cluster/mapping";
    const ID: &str = "id";
    const PRIVILEGES: (&str, &str) = ("Mapping.Audit", "Mapping.Modify");
    const IDENTITY: &[&str] = &["type", "name"];

    fn schema() -> Schema {
        let ids = || Type::pattern("[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}", "a vendor and device ID, such as 8086:46d1");
        let text = || Type::pattern(r"[^,\n]*", "one line without a comma");
        let entry = vec![
            Field::new("node", Type::Text(Format::Id), "The node that has it.").required(),
            Field::new("id", ids(), "The device's vendor and device ID."),
            Field::new("path", text(), "The PCI address, the USB port or the directory."),
            Field::new("iommugroup", Type::COUNT, "The IOMMU group that it must be in."),
            Field::new("subsystem_id", ids(), "The subsystem ID that it must have.").wire("subsystem-id"),
            Field::new("description", text(), "A description of this node's device."),
        ];
        let fields = vec![
            Field::new("name", Type::CONFIG_ID, "What guests call it.").wire(Self::ID).mode(FieldMode::Setting),
            Field::new("type", Type::Enum(TYPES), "`dir` needs Proxmox VE 8.4.").mode(FieldMode::Setting).required(),
            Field::new("description", Type::TEXT, "A description."),
            Field::new("map", Type::Rows(entry), "What it stands for on each node.").required().kept(),
            Field::new("mdev", Type::Bool, "The PCI devices provide mediated devices.").default("0"),
            Field::new("live_migration_capable", Type::Bool, "A VM that has the PCI device can migrate live.")
                .wire("live-migration-capable")
                .default("0")
                .since(8, 4),
            Lifecycle::field(false),
        ];
        Schema::new("mapping", "A resource mapping. It is not deleted while a guest uses it.", fields)
    }

    fn acl_path(id: &str) -> String {
        format!("/mapping/{id}")
    }

    async fn rows(reader: &Reader) -> Result<Rows> {
        let mut all = std::collections::HashMap::new();
        for kind in TYPES.iter().filter(|kind| **kind != "dir" || reader.cluster().version >= DIRECTORIES_SINCE) {
            let rows = reader.index(Request::get(route!("/cluster/mapping/{}", kind)), Self::ID).await?;
            all.extend(rows.iter().map(|(name, row)| (format!("{kind}/{name}"), row.clone())));
        }
        Ok(Arc::new(all))
    }

    fn request(method: Method, id: &str) -> Request {
        let (kind, name) = id.split_once('/').unwrap_or((id, ""));
        match method {
            Method::POST => Request::post(route!("/cluster/mapping/{}", kind)).with(Self::ID, name),
            _ => Request::new(method, route!("/cluster/mapping/{}/{}", kind, name)),
        }
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let Some(kind) = attributes.text("type") else { return Vec::new() };
        let entries = attributes.value("map").as_items().unwrap_or_default().iter().enumerate();
        let mut problems: Vec<Problem> = entries
            .filter_map(|(index, entry)| Some(Problem::new(format!("map.{index}"), fault(kind, entry)?)))
            .collect();
        let misplaced =
            ["mdev", "live_migration_capable"].into_iter().filter(|path| kind != "pci" && attributes.has(path));
        problems.extend(misplaced.map(|path| Problem::new(path, format!("only a pci mapping has `{path}`")).in_key()));
        sort(attributes);
        problems
    }

    fn links(attributes: &Attributes) -> Links {
        Links {
            provides: Vec::from_iter(attributes.text("name").map(|name| Key::new("mapping", name))),
            ..Links::default()
        }
    }

    async fn enrich(reader: &Reader, query: &Query<'_>, _: &Rows, live: &mut Live) -> Result<()> {
        sort(&mut live.attributes);
        if query.goal.destroys() {
            live.dependents = users(reader, query.key).await?;
        }
        Ok(())
    }

    fn refine(resource: &ResourceContext, diff: &mut Diff) {
        diff.obstacle = usage::doubt(resource);
    }

    /// Proxmox wants a USB mapping's entries in every update.
    fn amend(resource: &ResourceContext, step: &mut Step) {
        if step.request.method == Method::PUT
            && step.request.path.contains("/usb/")
            && !step.writes.iter().any(|path| path == "map")
        {
            let entries =
                resource.detail::<Json>().and_then(|row| row.get("map")).map(JsonExt::rows).unwrap_or_default();
            step.request.params.extend(entries.iter().filter_map(|entry| Some(("map".to_owned(), row::text(entry)?))));
        }
    }

    async fn consequences(reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        usage::weigh_hidden_guests(reader, resource, diff).await?;
        let (Some(key), Some(map)) = (resource.key, diff.attribute("map").filter(|map| !map.is_unknown())) else {
            return Ok(());
        };
        let is_kept = |old: &_| targets(map.after.as_ref()).any(|new| new == *old);
        let dropped: Vec<&str> =
            targets(map.before.as_ref()).filter(|old| !is_kept(old)).map(|(node, _)| node).collect();
        if !dropped.is_empty() {
            let guest = |user: &Dependent| resource.cluster.guests.get(&user.key.vmid()?);
            let mut affected = users(reader, key).await?;
            affected.retain(|user| guest(user).is_some_and(|guest| dropped.contains(&guest.node.as_str())));
            diff.interruption = usage::interruption(reader, resource, &affected, "the mapping").await?;
        }
        Ok(())
    }

    fn needs(attributes: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        usage::needs(needs);
        needs.below("/mapping", (attributes, "type"), &[Self::PRIVILEGES.1]);
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &ResourceContext<'_>, diff: &Diff) -> Result<()> {
        let Some(desired) = resource.goal.desired().filter(|_| diff.touches("map")) else { return Ok(()) };
        if desired.attributes.text("type") == Some("dir") && resource.cluster.version < DIRECTORIES_SINCE {
            let message = format!(
                "a dir mapping needs Proxmox VE {DIRECTORIES_SINCE}, and this cluster runs {}",
                resource.cluster.version
            );
            preflight.problems.push(Problem::new("type", message));
        }
        for entry in desired.attributes.value("map").as_items().unwrap_or_default() {
            _ = entry.as_map().and_then(|entry| Some(preflight.node("map", entry.get("node")?.as_str()?)));
        }
        Ok(())
    }
}
