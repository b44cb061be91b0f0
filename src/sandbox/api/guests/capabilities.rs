//! What a node's QEMU can do: CPU models, machine versions and migration.

use serde_json::{Value, json};

use crate::sandbox::api::call::{Answer, Call, data, list, sparse};
use crate::sandbox::api::router::{Route, get};
use crate::sandbox::capture::text;
use crate::sandbox::error::Result;
use crate::sandbox::schema::{ABSTRACT_CPU_MODELS, cpu_models};
use crate::sandbox::state::Cluster;

/// The major and the minor number of a QEMU release.
pub type Version = (u32, u32);

pub fn routes() -> Vec<Route> {
    let path = |name: &str| format!("/nodes/{{node}}/capabilities/qemu/{name}");
    vec![
        get(&path("cpu"), cpus).takes("arch@9:x86_64|aarch64"),
        get(&path("machines"), machines).takes("arch@9:x86_64|aarch64"),
        get(&path("migration"), |_, _| data(json!({ "has-dbus-vmstate": true })))
            .needs("/nodes/{node}", "Sys.Audit")
            .since(9),
    ]
}

pub fn qemu_version(cluster: &Cluster) -> Version {
    let version = |machine: &Value| {
        let (major, minor) = machine["version"].as_str()?.split('+').next()?.split_once('.')?;
        major.parse().ok().zip(minor.parse().ok())
    };
    let machines = cluster.captured_rows(&format!("/nodes/{}/capabilities/qemu/machines", cluster.contacted_node()));
    let newest = machines.into_iter().flatten().filter_map(version).max();
    newest.unwrap_or(if cluster.major == 8 { (9, 2) } else { (10, 1) })
}

/// The machine versions that the installed QEMU has, newest first.
pub fn machine_versions(cluster: &Cluster) -> impl Iterator<Item = Version> {
    let newest = qemu_version(cluster);
    let early = (4..=12).map(|minor| (2, minor)).chain([(3, 0), (3, 1)]);
    let regular = (4..=newest.0).flat_map(|major| (0..=2).map(move |minor| (major, minor)));
    early.chain(regular).filter(move |version| *version <= newest).rev()
}

fn cpus(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let built_in = cpu_models().map(|(name, vendor)| {
        let is_abstract = cluster.major >= 9 && ABSTRACT_CPU_MODELS.contains(&name);
        sparse(json!({ "name": name, "vendor": vendor, "custom": 0, "abstract": is_abstract.then_some(1) }))
    });
    let built_in: Vec<Value> = match cluster.captured_rows(&call.path) {
        Some(models) => models.iter().filter(|model| text(model, "custom") != "1").cloned().collect(),
        None => built_in.collect(),
    };
    let is_visible = |name: &String| {
        cluster.may(&call.caller, "/nodes", "Sys.Audit")
            || cluster.may(&call.caller, &format!("/mapping/cpu/{name}"), "Mapping.Audit|Mapping.Use|Mapping.Modify")
    };
    let custom = crate::sandbox::api::cpu_models::names(cluster).into_iter().filter(is_visible);
    list(
        built_in
            .into_iter()
            .chain(custom.map(|name| json!({ "name": format!("custom-{name}"), "vendor": "default", "custom": 1 }))),
    )
}

fn machines(cluster: &mut Cluster, _: &Call) -> Result<Answer> {
    list(machine_versions(cluster).flat_map(|(major, minor)| {
        // Proxmox has a revision of its own of a few versions.
        let revised = matches!((major, minor), (9, 2) | (10, 0)).then(|| format!("{major}.{minor}+pve1"));
        revised.into_iter().chain([format!("{major}.{minor}")]).flat_map(|version| {
            ["i440fx", "q35"]
                .map(|chipset| json!({ "id": format!("pc-{chipset}-{version}"), "type": chipset, "version": version }))
        })
    }))
}
